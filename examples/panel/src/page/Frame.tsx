import type { ComponentChildren } from "preact";
import { CopyButton } from "../parts";
import { Outbox, type Place } from "../state/outbox";
import { type Address, href } from "./address";

interface Props {
  title: string;
  /** What stands beside and below the title. */
  children?: ComponentChildren;
  tabs?: { name: string; to: Address; isOpen: boolean }[];
}

export const focusHeading = () => document.querySelector<HTMLElement>("main h2")?.focus();

export function Head({ title, children, tabs }: Props) {
  return (
    <div class="head stack">
      <div class="row">
        <h2 class="gap" tabIndex={-1} title={title}>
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
  return Outbox.inUse()
    .filter(({ place }) => where(place))
    .map((outbox) => {
      const text = [outbox.typed.text, outbox.typed.correction?.yaml].filter(Boolean).join("\n\n");
      return (
        <>
          {text ? <textarea aria-label="Your unsent message" readOnly value={text} /> : <p>A message was not sent.</p>}
          <div class="row">
            {text && <CopyButton text={text} />}
            <button type="button" onClick={() => outbox.clear()}>
              Discard it
            </button>
          </div>
        </>
      );
    });
}
