// Runs one turn on a workflow file, and offers its proposal.
//
//   npm ci && npm run build && node dist/main.js FILE MESSAGE

import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { Metadata, createChannel, createClientFactory } from "nice-grpc";
import { errorDetailsClientMiddleware } from "nice-grpc-error-details";

import { follow, reason } from "./follow.js";
import serviceConfig from "./gen/service_config.json" with { type: "json" };
import { type CopilotServiceClient, CopilotServiceDefinition } from "./gen/workflow_copilot/v1/copilot.js";
import type { Proposal } from "./gen/workflow_copilot/v1/proposal.js";
import { type TurnCompleted, UserAction } from "./gen/workflow_copilot/v1/turn.js";

const [path, message] = process.argv.slice(2);
if (!path || !message) {
  console.error("usage: node dist/main.js FILE MESSAGE");
  process.exit(1);
}

// HOST:PORT is plain text, for loopback or a sidecar; https://HOST:PORT is TLS.
const channel = createChannel(process.env.WORKFLOW_COPILOT_SERVER || "127.0.0.1:50051", undefined, {
  "grpc.service_config": JSON.stringify(serviceConfig), // Retries the calls that are safe to repeat.
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
});
const client: CopilotServiceClient = createClientFactory()
  .use(errorDetailsClientMiddleware)
  .create(CopilotServiceDefinition, channel, {
    "*": { metadata: Metadata({ "x-api-key": process.env.WORKFLOW_COPILOT_API_KEY ?? "" }) },
  });
const keyboard = createInterface({ input: process.stdin, terminal: false });
const lines = keyboard[Symbol.asyncIterator]();

try {
  const { proposal } = await converse(message, await readFile(path, "utf8"));
  if (proposal && (await ask(`${proposal.unifiedDiff}Accept? [y/N]`)) === "y") await accept(proposal);
} catch (error) {
  console.error(String(error), reason(error) ?? "");
  process.exitCode = 1;
} finally {
  keyboard.close();
  channel.close();
}

/** Sends the message, and answers errors and pauses until the turn is over. */
async function converse(message: string, workflowYaml: string): Promise<TurnCompleted> {
  // With a request id, sending again after a drop cannot start a second turn.
  const request = { message, workflowYaml, requestId: randomUUID() };
  let last = await follow(client, () => client.sendMessage(request));
  for (;;) {
    const { event, turnId, sequence: expectedSequence } = last;
    switch (event?.$case) {
      case "completed":
        return event.value;
      case "error":
        if (!event.value.retryable || (await ask(`${event.value.message}. Retry? [y/N]`)) !== "y") {
          throw new Error(event.value.message);
        }
        last = await follow(client, () => client.retryTurn({ turnId, expectedSequence }), last);
        break;
      case "userActionRequired": {
        const message = await ask(`${event.value.lastError}\nGuidance, or nothing to stop:`);
        const action = message ? UserAction.USER_ACTION_INTERVENE : UserAction.USER_ACTION_STOP;
        const answer = { turnId, expectedSequence, action, message, requestId: randomUUID() };
        last = await follow(client, () => client.resumeTurn(answer), last);
        break;
      }
      default:
        throw new Error("the turn was stopped");
    }
  }
}

async function accept({ proposalId }: Proposal): Promise<void> {
  const options = { signal: AbortSignal.timeout(30_000) };
  const { workflow } = await client.acceptProposal({ proposalId }, options).catch((error: unknown) => {
    if (reason(error) !== "STALE_VERSION" && reason(error) !== "STALE_CASES") throw error;
    console.log("The workflow has changed meanwhile: merging.");
    return client.acceptProposal({ proposalId, merge: true }, options);
  });
  console.log(`Stored as version ${workflow?.version} of ${workflow?.workflowId}.`);
}

async function ask(question: string): Promise<string> {
  process.stdout.write(`${question} `);
  const line = await lines.next();
  return line.done ? "" : line.value.trim();
}
