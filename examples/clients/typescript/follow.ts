import { setTimeout as sleep } from "node:timers/promises";
import { ClientError, Status } from "nice-grpc";
import { RichClientError } from "nice-grpc-error-details";

import type { CopilotServiceClient } from "./gen/workflow_copilot/v1/copilot.js";
import { TurnEvent } from "./gen/workflow_copilot/v1/turn.js";

const MAX_DROPS = 30;

/**
 * Shows each event after `last` once, whatever happens to the connection, and returns the closing
 * one. It repeats `open` until that has taken effect, and from then on watches the turn.
 */
export async function follow(
  client: CopilotServiceClient,
  open: () => AsyncIterable<TurnEvent>,
  last = TurnEvent.create(),
): Promise<TurnEvent> {
  const watch = () => client.watchTurn({ turnId: last.turnId, afterSequence: last.sequence });
  for (let drops = 0; ; drops++) {
    try {
      for await (const event of open()) {
        show(event);
        [last, open, drops] = [event, watch, 0];
      }
      console.log();
      return last;
    } catch (error) {
      if (reason(error) === "STALE_SEQUENCE") {
        // Someone else was first, or an earlier try of a retry was.
        console.log("[answered already: showing what followed]");
        open = watch;
      } else if (dropped(error) && drops < MAX_DROPS) {
        await sleep(Math.random() * Math.min(200 * 2 ** drops, 4000));
      } else {
        throw error;
      }
    }
  }
}

function show({ event }: TurnEvent): void {
  switch (event?.$case) {
    case "textDelta":
      process.stdout.write(event.value.text);
      break;
    case "textReset": // An editor would erase the segment.
      console.log(" [taken back]");
      break;
    case "toolResult":
      console.log(`[${event.value.summary}]`);
      break;
  }
}

/** Whether the connection or the replica was lost, directly or behind a proxy. */
function dropped(error: unknown): boolean {
  if (!(error instanceof ClientError)) return false;
  const reset = [Status.CANCELLED, Status.INTERNAL, Status.UNKNOWN].includes(error.code) && !reason(error);
  return error.code === Status.UNAVAILABLE || reset;
}

/** The service's ErrorReason without its prefix, if the error is the service's. */
export function reason(error: unknown): string | undefined {
  if (!(error instanceof RichClientError)) return undefined;
  return error.extra.find((detail) => detail.$type === "google.rpc.ErrorInfo")?.reason;
}
