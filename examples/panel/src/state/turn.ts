// What a turn did, worked out from its events. Live events and stored steps go through the same code.

import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Turn, TurnEvent, TurnSteps } from "../../gen/workflow_copilot/v1/turn_pb";

export interface Step {
  kind: "text" | "notice" | "begun" | "done" | "failed" | "draft" | "steered";
  /** For "draft", its diff, which is empty if it is too large. */
  text: string;
  time: number;
}

export interface Activity {
  turnId: string;
  lastSequence: number;
  /** In the order in which they began. The key of a steering message is its id. */
  steps: Map<string, Step>;
  truncated: boolean;
  progress?: string;
}

export function restore({ turnId, lastSequence }: Turn, { events, truncated }: TurnSteps): Activity {
  const activity: Activity = { turnId, lastSequence, steps: new Map(), truncated };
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
  activity.progress = event.case === "progress" ? event.value.message : undefined;

  switch (event.case) {
    case "started":
      for (const { message } of event.value.runWarnings) put(message, "notice", message);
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
      put(event.value.messageId, "steered", event.value.message);
      break;
    case "draftChanged": {
      const { unifiedDiff, diffOmitted } = event.value;
      steps.delete("draft");
      if (unifiedDiff || diffOmitted) put("draft", "draft", unifiedDiff);
      break;
    }
  }
}
