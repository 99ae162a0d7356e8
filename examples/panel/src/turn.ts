// What to show of a turn, worked out from its events. Live events and stored steps go through the same code.

import type { DraftChanged, Turn, TurnEvent } from "../gen/workflow_copilot/v1/turn_pb";
import { TurnState } from "../gen/workflow_copilot/v1/turn_pb";

export interface Step {
  summary: string;
  state: "running" | "ok" | "failed";
}

export interface TurnView extends Pick<Turn, "turnId" | "state" | "lastSequence" | "proposalId"> {
  steps: Map<string, Step>;
  /** The reply, by segment. */
  text: Map<number, string>;
  /** The ids of the steering messages that it has read. */
  steered: string[];
  progress?: string;
  warnings?: string[];
  draft?: DraftChanged;
  options?: string[];
  error?: Turn["error"];
  pause?: Turn["userActionRequired"];
}

export function restore(turn: Turn, steps: TurnEvent[]): TurnView {
  const { turnId, state, lastSequence, proposalId, error, userActionRequired: pause } = turn;
  const snapshot = { turnId, state, lastSequence, proposalId, error, pause };
  // The steps leave some events out, so the snapshot has the last word on where the turn stands.
  return { ...steps.reduce(apply, { ...snapshot, steps: new Map(), text: new Map(), steered: [] }), ...snapshot };
}

export function apply(before: TurnView, { event, sequence }: TurnEvent): TurnView {
  const turn = { ...before, lastSequence: sequence, steps: new Map(before.steps), text: new Map(before.text) };
  turn.state = TurnState.RUNNING;
  switch (event.case) {
    case "started":
      return { ...turn, warnings: event.value.runWarnings.map((warning) => warning.message) };
    case "progress":
      return { ...turn, progress: event.value.message };
    case "textDelta":
      turn.text.set(event.value.segment, (turn.text.get(event.value.segment) ?? "") + event.value.text);
      return turn;
    case "textReset":
      turn.text.delete(event.value.segment);
      return turn;
    case "toolCall":
      turn.steps.set(event.value.callId, { summary: event.value.summary, state: "running" });
      return turn;
    case "toolResult": {
      const { callId, summary, ok } = event.value;
      const both = [turn.steps.get(callId)?.summary, summary].filter(Boolean).join(" · ");
      turn.steps.set(callId, { summary: both, state: ok ? "ok" : "failed" });
      return turn;
    }
    case "compaction":
      turn.steps.set(`${sequence}`, { summary: event.value.message, state: "ok" });
      return turn;
    case "steered":
      return { ...turn, steered: [...turn.steered, event.value.messageId] };
    case "draftChanged":
      return { ...turn, draft: event.value };
    case "completed": {
      const { message, options, proposal } = event.value;
      const text = new Map([[0, message]]);
      return { ...turn, state: TurnState.COMPLETED, text, options, proposalId: proposal?.proposalId ?? "" };
    }
    case "error":
      return { ...turn, state: TurnState.FAILED, error: event.value };
    case "userActionRequired":
      return { ...turn, state: TurnState.PAUSED, pause: event.value };
    case "cancelled":
      return { ...turn, state: TurnState.CANCELLED };
    default:
      return turn;
  }
}
