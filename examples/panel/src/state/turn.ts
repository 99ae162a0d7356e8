// What a turn did, worked out from its events. Live events and stored steps go through the same code.

import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { DraftChanged, Turn, TurnEvent } from "../../gen/workflow_copilot/v1/turn_pb";

export interface Step {
  kind: "text" | "notice" | "begun" | "done" | "failed";
  text: string;
  time: number;
}

export interface Activity {
  turnId: string;
  lastSequence: number;
  /** In the order in which they began. */
  steps: Map<string, Step>;
  /** The ids of the steering messages that the turn has read. */
  steered: string[];
  progress?: string;
  draft?: DraftChanged;
}

export function restore({ turnId, lastSequence }: Turn, events: TurnEvent[]): Activity {
  const activity: Activity = { turnId, lastSequence, steps: new Map(), steered: [] };
  for (const event of events) record(activity, event);
  return activity;
}

export function apply(before: Activity, event: TurnEvent): Activity {
  const activity = { ...before, lastSequence: event.sequence, steps: new Map(before.steps) };
  record(activity, event);
  return activity;
}

/** A closing event changes little here: where a turn stands is always read from the service. */
function record(activity: Activity, { event, sequence, createTime }: TurnEvent) {
  const { steps } = activity;
  const put = (key: string, kind: Step["kind"], text: string) =>
    steps.set(key, { kind, text, time: steps.get(key)?.time ?? timestampMs(createTime!) });

  switch (event.case) {
    case "started":
      for (const { message } of event.value.runWarnings) put(message, "notice", message);
      break;
    case "progress":
      activity.progress = event.value.message;
      break;
    case "textDelta": {
      const key = `text ${event.value.segment}`;
      put(key, "text", (steps.get(key)?.text ?? "") + event.value.text);
      break;
    }
    case "textReset":
      steps.delete(`text ${event.value.segment}`);
      break;
    case "toolCall":
      put(event.value.callId, "begun", event.value.summary);
      break;
    case "toolResult": {
      const { callId, summary, ok } = event.value;
      put(callId, ok ? "done" : "failed", [steps.get(callId)?.text, summary].filter(Boolean).join(" · "));
      break;
    }
    case "compaction":
      put(`${sequence}`, "done", event.value.message);
      break;
    case "steered":
      activity.steered = [...activity.steered, event.value.messageId];
      break;
    case "draftChanged":
      activity.draft = event.value;
      break;
    case "userActionRequired":
    case "error":
      activity.progress = undefined;
      break;
  }
}
