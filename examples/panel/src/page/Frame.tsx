import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { CopyButton } from "../parts";
import { Outbox, type Place } from "../state/outbox";
import { type Address, href } from "./address";

interface Props {
  title: string;
  /** What stands beside and below the title. */
  children?: ComponentChildren;
  tabs?: { name: string; to: Address; isOpen: boolean }[];
}

/** The head of a page. It takes the focus when the page opens, so the keyboard need not pass the lists. */
export function Head({ title, children, tabs }: Props) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    if (!document.activeElement?.closest("main")) heading.current?.focus();
  }, []);
  return (
    <div class="head stack">
      <div class="row">
        <h2 class="gap" tabIndex={-1} ref={heading} title={title}>
          {title}
        </h2>
        {children}
      </div>
      {tabs && (
        <nav class="tabs" aria-label="Views">
          {tabs.map(({ name, to, isOpen }, index) => (
            <a key={index} href={href(to)} aria-current={isOpen && "page"}>
              {name}
            </a>
          ))}
        </nav>
      )}
    </div>
  );
}

export function Body({ name, children }: { name: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard can only scroll what it can focus.
    <section class="body" aria-label={name} tabIndex={0}>
      <div class="stack">{children}</div>
    </section>
  );
}

/** What was typed for a page that is gone. */
export function Stranded({ where }: { where: (place: Place) => boolean }) {
  const outbox = Outbox.inUse().find(({ place }) => where(place));
  if (!outbox?.typed.text) return null;
  return (
    <>
      <textarea aria-label="Your unsent message" readOnly value={outbox.typed.text} />
      <div class="row">
        <CopyButton text={outbox.typed.text} />
        <button type="button" onClick={() => outbox.edit({ text: "", files: [], correction: undefined, problem: "" })}>
          Discard it
        </button>
      </div>
    </>
  );
}
