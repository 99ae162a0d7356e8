// Small pieces that the chat and the pages share.

import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { type Diagnostic, Severity } from "../gen/workflow_copilot/v1/diagnostic_pb";
import type { Live } from "./state/live";
import { describe } from "./state/problems";

export type Tone = "plain" | "good" | "warn" | "bad" | "accent";
/** A state in a word or two, with its colour. */
export type Label = readonly [text: string, tone: Tone];

export const plural = (count: number, noun: string) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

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

/** A list that shows its first few items, and more on request. */
export function List<T>(props: {
  items: T[];
  first?: number;
  class?: string;
  children: (item: T) => ComponentChildren;
}) {
  const { items, first = 5 } = props;
  const extra = useSignal(0);
  const hidden = items.length - first - extra.value;
  const more = Math.min(hidden, 200);
  if (!items.length) return null;
  return (
    <ul class={props.class ?? "items"}>
      {items.slice(0, first + extra.value).map(props.children)}
      {hidden > 0 && (
        <li>
          <button type="button" class="link" onClick={() => (extra.value += more)}>
            Show {more} more{more < hidden && ` of ${hidden}`}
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
            {one.message}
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
  const lines = text.replace(/\n$/, "").split("\n").slice(2); // The first two name the files.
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
        {(isWhole.value ? lines : lines.slice(0, FIRST_LINES)).map((line) => (
          <span class={LINES[line.charAt(0)]}>{line}</span>
        ))}
      </pre>
    </figure>
  );
}

/** A workflow's text, to edit or to read. A textarea turns CRLF into LF, which would change every line. */
export function Yaml({ name, text, onInput }: { name: string; text: string; onInput?: (text: string) => void }) {
  const lineEnd = text.includes("\r\n") ? "\r\n" : "\n";
  return (
    <textarea
      class="code"
      aria-label={name}
      rows={12}
      spellcheck={false}
      readOnly={!onInput}
      value={text.replaceAll("\r\n", "\n")}
      onInput={(event) => onInput?.(event.currentTarget.value.replaceAll("\n", lineEnd))}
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
