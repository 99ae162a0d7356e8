// Small pieces that the chat and the pages share.

import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Diagnostic, Severity } from "../gen/workflow_copilot/v1/diagnostic_pb";
import { disconnected } from "./state/api";
import { type Live, logProblem } from "./state/live";
import { describe } from "./state/problems";

export type Tone = "plain" | "good" | "warn" | "bad" | "accent";
/** A state in a word or two, with its colour. */
export type Label = readonly [text: string, tone: Tone];

export const plural = (count: number, noun: string) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Spells out what cannot be seen, or can reverse or break a line. Joiners are ordinary in emoji and in some scripts. */
export const visible = (text: string) =>
  text.replace(
    /(?![\t\n]|(?<=\P{ASCII})\p{Join_Control})[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (char) => `<U+${char.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}>`,
  );

/** By a double click's second click, another button may have taken the place of the first. */
export function ignoreSecondClick(event: MouseEvent) {
  if (event.detail > 1 && (event.target as Element).closest("button:not(.link)")) event.stopPropagation();
}

export function Tag({ label }: { label?: Label | false }) {
  return label ? <span class={`tag ${label[1]}`}>{label[0]}</span> : null;
}

export function Note({ kind, tone = "warn", children }: { kind?: string; tone?: Tone; children: ComponentChildren }) {
  return (
    <div class={`note ${tone}`}>
      {kind && <strong>{kind}: </strong>}
      {children}
    </div>
  );
}

export function Problem({ text, onDismiss }: { text?: string; onDismiss: () => void }) {
  return text ? (
    <div class="note bad row">
      <p role="alert">{text}</p>
      <button type="button" onClick={onDismiss}>
        Dismiss
      </button>
    </div>
  ) : null;
}

export function ProblemOf({ action: { problem } }: { action: { problem: Signal<string> } }) {
  return <Problem text={problem.value} onDismiss={() => (problem.value = "")} />;
}

/** Says so while what is shown may no longer be true. */
export function Connection() {
  return (
    <p class="banner" role="status">
      {disconnected.value
        ? "The service is not answering, so this page may be out of date. Reconnecting…"
        : logProblem.value && `This page is not being kept up to date. ${logProblem.value}`}
    </p>
  );
}

/** Stands in for a value that has not come, or that the service refused. */
export function Missing({ live }: { live: Pick<Live<unknown>, "value" | "error" | "refresh"> }) {
  if (live.value !== undefined) return null;
  if (!live.error) return <p class="quiet">Loading…</p>;
  return (
    <div class="note bad row">
      <p role="alert">{describe(live.error)}</p>
      <button type="button" onClick={() => live.refresh()}>
        Look again
      </button>
    </div>
  );
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** It is never relative, since "2 minutes ago" soon stops being true. */
export function Time({ of }: { of?: Timestamp }) {
  return of ? <time dateTime={timestampDate(of).toISOString()}>{TIME.format(timestampDate(of))}</time> : null;
}

/** Draws its content only once it is unfolded, so that a long chat opens quickly. */
export function Fold({ summary, children }: { summary: string; children: ComponentChildren }) {
  const isOpen = useSignal(false);
  return (
    <details onToggle={(event) => (isOpen.value = event.currentTarget.open)}>
      <summary class="quiet">{summary}</summary>
      {isOpen.value && children}
    </details>
  );
}

const MORE_ITEMS = 200;

/** A list that shows its first few items, and more on request. */
export function List<T>(props: {
  items: T[];
  first?: number;
  /** Says which items to show wherever they are in the list. */
  always?: (item: T) => boolean;
  class?: string;
  children: (item: T) => ComponentChildren;
}) {
  const { items, first = 5, always } = props;
  const extra = useSignal(0);
  const shown = items.filter((item, index) => index < first + extra.value || always?.(item));
  const hidden = items.length - shown.length;
  const list = useRef<HTMLUListElement>(null);
  // The keyboard goes on from the first new item, since the button has moved past them all, or has gone.
  useLayoutEffect(() => {
    const item = extra.value
      ? list.current?.querySelectorAll<HTMLElement>(":scope > li")[first + extra.value - MORE_ITEMS]
      : undefined;
    const link = item?.querySelector("a");
    if (item && !link) item.tabIndex = -1;
    (link ?? item)?.focus();
  }, [extra.value]);
  if (!items.length) return null;
  return (
    <ul class={props.class ?? "items"} ref={list}>
      {shown.map(props.children)}
      {hidden > 0 && (
        <li key="more">
          <button type="button" class="link" onClick={() => (extra.value += MORE_ITEMS)}>
            {hidden > MORE_ITEMS ? `Show more (${hidden} left)` : `Show ${hidden} more`}
          </button>
        </li>
      )}
    </ul>
  );
}

export const isError = ({ severity }: Diagnostic) => severity === Severity.ERROR;

export function Diagnostics({ diagnostics }: { diagnostics: Diagnostic[] }) {
  return (
    <List items={diagnostics.toSorted((a, b) => Number(isError(b)) - Number(isError(a)))}>
      {(one) => (
        <li>
          <Note kind={`${isError(one) ? "Error" : "Warning"}, line ${one.line}`} tone={isError(one) ? "bad" : "warn"}>
            {visible(one.message)}
          </Note>
        </li>
      )}
    </List>
  );
}

const LINES: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };
const FIRST_LINES = 300;

/** It scrolls within itself, so that what follows it stays in reach. */
export function Diff({ text, name }: { text: string; name: string }) {
  const isWhole = useSignal(false);
  if (!text) return null;
  const lines = text.split(/\r?\n/).slice(2, -1); // The first two name the files.
  const shown = isWhole.value ? lines : lines.slice(0, FIRST_LINES);
  const count = (sign: string) => lines.filter((line) => line.startsWith(sign)).length;
  return (
    <figure>
      <figcaption>
        {name}: {plural(count("+"), "line")} added, {count("-").toLocaleString("en")} removed{" "}
        {lines.length > FIRST_LINES && (
          <button type="button" class="link" onClick={() => (isWhole.value = !isWhole.value)}>
            {isWhole.value ? "Show only its start" : `This is its start. Show all ${plural(lines.length, "line")}`}
          </button>
        )}
      </figcaption>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard can only scroll what it can focus. */}
      <pre class="diff" tabIndex={0}>
        {shown.map((line) => (
          <span class={LINES[line.charAt(0)]}>{visible(line)}</span>
        ))}
        {shown.length < lines.length && (
          <span class="hunk">… and {plural(lines.length - shown.length, "more line")}</span>
        )}
      </pre>
    </figure>
  );
}

const withLf = (text: string) => text.replace(/\r\n?/g, "\n");

/** A textarea turns every line end into LF. This puts back those of `before`, so that only what was edited changes. */
function withLineEndsOf(before: string, edited: string): string {
  if (!before.includes("\r")) return edited;
  const [old, now] = [before.split(/(?<=\n|\r(?!\n))/), edited.split(/(?<=\n)/)];
  const shared = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shared && withLf(old[head]!) === now[head]) head++;
  while (head + tail < shared && withLf(old.at(-1 - tail)!) === now.at(-1 - tail)) tail++;
  const lineEnd = (old[head]?.match(/\r?\n|\r/) ?? old[head - 1]?.match(/\r?\n|\r/))![0];
  const changed = now.slice(head, now.length - tail).map((line) => line.replace("\n", lineEnd));
  return [...old.slice(0, head), ...changed, ...old.slice(old.length - tail)].join("");
}

/** A workflow's text, to edit or to read. */
export function Yaml({ name, text, onInput }: { name: string; text: string; onInput?: (text: string) => void }) {
  return (
    <textarea
      class="code"
      aria-label={name}
      rows={12}
      spellcheck={false}
      readOnly={!onInput}
      value={withLf(text)}
      onInput={(event) => onInput?.(withLineEndsOf(text, event.currentTarget.value))}
    />
  );
}

export function CopyButton({ text }: { text: string }) {
  const outcome = useSignal({ text: "", words: "" });
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => (outcome.value = { text, words: "Copied." }),
      () => (outcome.value = { text, words: "The browser did not allow it. Select the text, and copy that." }),
    );
  return (
    <>
      <button type="button" onClick={copy}>
        Copy
      </button>
      <small aria-live="polite">{outcome.value.text === text && outcome.value.words}</small>
    </>
  );
}
