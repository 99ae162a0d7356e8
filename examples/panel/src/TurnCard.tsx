import { useSignal } from "@preact/signals";
import { type ChatMessage, Sender, SteeringState } from "../gen/workflow_copilot/v1/copilot_pb";
import { ResponseType, TurnState, UserAction, type UserActionRequired } from "../gen/workflow_copilot/v1/turn_pb";
import type { Conversation } from "./conversation";
import { Diagnostics, Diff, ProposalCard } from "./ProposalCard";
import type { TurnView } from "./turn";

interface Props {
  chat: Conversation;
  turn: TurnView;
}

const isReply = (message: ChatMessage) => message.responseType !== ResponseType.UNSPECIFIED;

export function Bubble({ text, notes }: { text: string; notes: string[] }) {
  return (
    <p class="bubble">
      {text}
      {notes.map((note) => (
        <small key={note}>{note}</small>
      ))}
    </p>
  );
}

/** The user's words, what the copilot did and said, and how the turn stands. */
export function TurnCard({ chat, turn }: Props) {
  const messages = chat.messages.value.filter(({ turnId }) => turnId === turn.turnId);
  const sent = messages.filter(({ sender }) => sender === Sender.USER);
  // An old turn may have no steps.
  const reply = turn.text.size ? [...turn.text.values()] : messages.filter(isReply).map(({ content }) => content);
  const proposal = chat.proposals.value.get(turn.proposalId);
  const showsDraft = [TurnState.RUNNING, TurnState.PAUSED].includes(turn.state);
  return (
    <article>
      {sent.map(({ messageId, content, attachments, steering }) => {
        const notes = attachments.map(({ name, encoding }) =>
          encoding && !encoding.startsWith("utf-") ? `Attached: ${name}, read as ${encoding}` : `Attached: ${name}`,
        );
        if (steering === SteeringState.WAITING && !turn.steered.includes(messageId)) notes.push("Not read yet");
        return <Bubble key={messageId} text={content} notes={notes} />;
      })}
      {turn.warnings?.map((warning) => (
        <p class="note" key={warning}>
          {warning}
        </p>
      ))}
      <ul class="steps">
        {[...turn.steps].map(([id, { summary, state }]) => (
          <li key={id} class={state}>
            {summary}
          </li>
        ))}
      </ul>
      {reply.map((text) => (
        <p class="reply">{text}</p>
      ))}
      {showsDraft && turn.draft && (
        <section class="card" aria-label="Draft">
          <h3>Draft</h3>
          {turn.draft.diffOmitted ? <p>It is too large to show yet.</p> : <Diff text={turn.draft.unifiedDiff} />}
        </section>
      )}
      {proposal && <ProposalCard chat={chat} proposal={proposal} />}
      <Standing chat={chat} turn={turn} />
    </article>
  );
}

function Standing({ chat, turn }: Props) {
  const isLatest = turn.turnId === chat.latest.value?.turnId;
  switch (turn.state) {
    case TurnState.RUNNING:
      return <p class="progress">{turn.progress || "Working"}</p>;
    case TurnState.PAUSED:
      return <Pause key={turn.lastSequence} chat={chat} turn={turn} pause={turn.pause!} />;
    case TurnState.CANCELLED:
      return <p class="quiet">Stopped. The workflow is as it was.</p>;
    case TurnState.FAILED:
      return (
        <section class="card bad" aria-label="Error">
          <p>{turn.error?.message}</p>
          {turn.error?.reference && <small>Reference: {turn.error.reference}</small>}
          {turn.error?.retryable && isLatest && (
            <fieldset disabled={chat.acting.value}>
              <button type="button" class="primary" onClick={() => chat.retry(turn)}>
                Try again
              </button>
            </fieldset>
          )}
        </section>
      );
    default:
      return isLatest && turn.options?.length ? (
        <fieldset aria-label="Options" disabled={chat.acting.value}>
          {turn.options.map((option) => (
            <button type="button" key={option} onClick={() => chat.send(option)}>
              {option}
            </button>
          ))}
        </fieldset>
      ) : null;
  }
}

const ACTIONS: Partial<Record<UserAction, string>> = {
  [UserAction.STOP]: "Stop",
  [UserAction.INTERVENE]: "Intervene",
  [UserAction.CONTINUE]: "Continue",
  [UserAction.PROPOSE]: "Propose it anyway",
};

function Pause({ chat, turn, pause }: Props & { pause: UserActionRequired }) {
  const intervening = useSignal(false);
  const guidance = useSignal("");
  const draft = useSignal<string | undefined>(undefined);
  function choose(action: UserAction) {
    if (action === UserAction.INTERVENE) intervening.value = !intervening.value;
    else chat.resume(turn, action);
  }

  return (
    <section class="card warn" aria-label="Paused">
      <h3>Paused, and waiting for you</h3>
      <p>{pause.lastError}</p>
      <Diagnostics diagnostics={pause.diagnostics} />
      <fieldset disabled={chat.acting.value}>
        {pause.actions
          .filter((action) => action in ACTIONS)
          .map((action) => (
            <button type="button" key={action} onClick={() => choose(action)}>
              {ACTIONS[action]}
            </button>
          ))}
      </fieldset>
      {intervening.value && (
        <>
          <textarea
            aria-label="Guidance"
            placeholder="What should it do instead?"
            ref={focus}
            onInput={(event) => (guidance.value = event.currentTarget.value)}
          />
          <details>
            <summary>Correct the draft yourself</summary>
            <textarea
              class="code"
              aria-label="Corrected draft"
              rows={12}
              value={draft.value ?? pause.draftYaml}
              onInput={(event) => (draft.value = event.currentTarget.value)}
            />
          </details>
          <fieldset disabled={chat.acting.value || (!guidance.value.trim() && draft.value === undefined)}>
            <button
              type="button"
              class="primary"
              onClick={() => chat.resume(turn, UserAction.INTERVENE, guidance.value, draft.value)}
            >
              Go on with this
            </button>
          </fieldset>
        </>
      )}
    </section>
  );
}

function focus(element: HTMLElement | null) {
  element?.focus();
  element?.scrollIntoView({ block: "center" });
}
