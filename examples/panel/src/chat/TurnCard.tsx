import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren } from "preact";
import { type ChatMessage, Sender, SteeringState } from "../../gen/workflow_copilot/v1/copilot_pb";
import { PauseReason, type Turn, TurnState, UserAction } from "../../gen/workflow_copilot/v1/turn_pb";
import { Diagnostics, Diff, Note, plural, visible } from "../parts";
import type { Conversation, Exchange } from "../state/conversation";
import type { Step } from "../state/turn";
import { ProposalCard } from "./ProposalCard";

interface Props {
  chat: Conversation;
  exchange: Exchange;
}

/** What people said and what the copilot did, in the order in which it happened, and then how the turn stands. */
export function TurnCard({ chat, exchange }: Props) {
  const { turn, activity, messages, proposal } = exchange;
  const isUnderWay = turn.state === TurnState.RUNNING || turn.state === TurnState.PAUSED;
  const sent = messages.filter(({ sender }) => sender === Sender.USER);
  const unread = sent.filter(
    ({ steering, messageId }) =>
      steering === SteeringState.WAITING && !chat.exchanges.value.some((any) => any.activity.steps.has(messageId)),
  );
  const reply = isUnderWay ? "" : correctedReply(exchange);
  const entries = [
    // A steering message stands where the turn read it, so that what follows it is the answer.
    ...sent
      .filter((message) => !unread.includes(message))
      .map((message) => ({
        time: activity.steps.get(message.messageId)?.time ?? timestampMs(message.createTime!),
        view: <Sent key={message.messageId} message={message} />,
      })),
    ...[...activity.steps]
      .filter(([, step]) => !(reply && step.kind === "text"))
      .map(([key, step]) => ({
        time: step.time,
        view: <Done key={key} step={step} isUnderWay={isUnderWay} />,
      })),
  ];
  return (
    <article class="stack">
      {activity.truncated && <small>This turn's first steps are no longer kept.</small>}
      {entries.sort((a, b) => a.time - b.time).map((entry) => entry.view)}
      {reply && <p class="reply">{reply}</p>}
      {proposal && <ProposalCard chat={chat} stored={proposal} />}
      {unread.map((message) => (
        <Sent
          key={message.messageId}
          message={message}
          note={UNREAD[turn.state] ?? "Not read yet. The next turn reads it."}
        />
      ))}
      <Standing chat={chat} exchange={exchange} />
    </article>
  );
}

/** The stored reply, if it is not what was streamed. Then it takes that text's place. */
function correctedReply({ messages, activity }: Exchange): string {
  const stored = messages.findLast(({ sender }) => sender === Sender.ASSISTANT)?.content ?? "";
  const streamed = [...activity.steps.values()].map(({ kind, text }) => (kind === "text" ? text.trim() : ""));
  return stored === streamed.filter(Boolean).join("\n\n") ? "" : stored;
}

const UNREAD: Partial<Record<TurnState, string>> = {
  [TurnState.RUNNING]: "Not read yet",
  [TurnState.PAUSED]: "Not read yet. It is read when the turn goes on.",
};

export function Bubble({ text, notes, children }: { text: string; notes: string[]; children?: ComponentChildren }) {
  return (
    <div class="bubble">
      <p>{text}</p>
      {notes.map((note) => (
        <small>{note}</small>
      ))}
      {children}
    </div>
  );
}

function Sent({ message, note = "" }: { message: ChatMessage; note?: string }) {
  if (message.automatic) {
    return (
      <details class="quiet">
        <summary>The copilot began this by itself, to fix the incident</summary>
        <p class="instructions">{message.content}</p>
      </details>
    );
  }
  const files = message.attachments.map(({ name, encoding }) =>
    encoding && !encoding.startsWith("utf-") ? `Attached: ${name}, read as ${encoding}` : `Attached: ${name}`,
  );
  return <Bubble text={message.content} notes={[...files, message.actor, note].filter(Boolean)} />;
}

const MARKS = { begun: ["…", "Under way"], done: ["✓", "Done"], failed: ["✕", "Failed"], cut: ["–", "Not finished"] };

function Done({ step: { kind, text }, isUnderWay }: { step: Step; isUnderWay: boolean }) {
  if (kind === "steered") return null;
  if (kind === "draft") return isUnderWay ? <Draft diff={text} /> : null;
  if (kind === "text") return text.trim() ? <Reply key={isUnderWay} text={text.trim()} isGrowing={isUnderWay} /> : null;
  if (kind === "notice") return <Note>{text}</Note>;
  const state = kind === "begun" && !isUnderWay ? "cut" : kind;
  const [mark, meaning] = MARKS[state];
  return (
    <p class={`step ${state}`}>
      <span role="img" aria-label={meaning}>
        {mark}
      </span>
      {visible(text)}
    </p>
  );
}

/** A screen reader would start again at each new word. It reads the whole text once, when a new key draws it afresh. */
function Reply({ text, isGrowing }: { text: string; isGrowing: boolean }) {
  return (
    <p class="reply" aria-live={isGrowing ? "off" : undefined}>
      {text}
    </p>
  );
}

function Draft({ diff }: { diff: string }) {
  return (
    <section class="card" aria-label="Draft" aria-live="off">
      {diff ? <Diff name="Draft" text={diff} /> : <p>The draft has too many changes to show until it is proposed.</p>}
    </section>
  );
}

function Standing({ chat, exchange: { turn, activity, messages } }: Props) {
  const isLatest = turn.turnId === chat.latest.value?.turnId;
  const isBusy = chat.action.busy.value || Boolean(chat.outbox.sending.value);
  switch (turn.state) {
    case TurnState.RUNNING:
      return <p class="progress">{activity.progress || "Working"}</p>;
    case TurnState.PAUSED:
      return <Pause chat={chat} turn={turn} isBusy={isBusy} />;
    case TurnState.CANCELLED:
      return <p class="quiet">Stopped. This turn changed nothing.</p>;
    case TurnState.FAILED:
      return (
        <div class="card bad stack">
          <h3>This turn failed, and changed nothing</h3>
          <p>{turn.error?.message}</p>
          {turn.error?.reference && <small>If you ask for help, quote {turn.error.reference}.</small>}
          {turn.error?.retryable && isLatest && (
            <div class="row">
              <button type="button" class="primary" disabled={isBusy} onClick={() => chat.retry(turn)}>
                Try again
              </button>
            </div>
          )}
        </div>
      );
    default: {
      const options = isLatest ? messages.flatMap((message) => message.options) : [];
      return options.length ? (
        <fieldset class="row" aria-label="Options" disabled={isBusy}>
          {options.map((option) => (
            <button type="button" onClick={() => chat.send(option)}>
              {visible(option)}
            </button>
          ))}
        </fieldset>
      ) : null;
    }
  }
}

const ANSWERS = [
  [UserAction.CONTINUE, "Continue"],
  [UserAction.PROPOSE, "Propose it anyway"],
  [UserAction.STOP, "Stop"],
] as const;

/** Guidance is typed in the message box, which also holds a correction of the draft. */
function Pause({ chat, turn, isBusy }: { chat: Conversation; turn: Turn; isBusy: boolean }) {
  const { reason, retryCount, lastError, diagnostics, actions, draftYaml: yaml } = turn.userActionRequired!;
  const correct = () => chat.outbox.edit({ correction: { yaml, turnId: turn.turnId, sequence: turn.lastSequence } });
  return (
    <section class="card warn stack" aria-label="Paused">
      <h3>Paused, and waiting for you</h3>
      <p>
        {reason === PauseReason.FAILED_ATTEMPTS
          ? `It failed ${plural(retryCount, "time")} in a row. The last error: ${visible(lastError)}`
          : `${lastError}, which is its limit. If it goes on, it gets as much again.`}
      </p>
      <Diagnostics diagnostics={diagnostics} />
      <p>Tell it below what to do instead, or choose:</p>
      <fieldset class="row" disabled={isBusy}>
        {ANSWERS.filter(([action]) => actions.includes(action)).map(([action, words]) => (
          <button type="button" key={action} onClick={() => chat.resume(turn, action)}>
            {words}
          </button>
        ))}
        <button type="button" disabled={Boolean(chat.outbox.typed.correction)} onClick={correct}>
          Correct the draft
        </button>
      </fieldset>
    </section>
  );
}
