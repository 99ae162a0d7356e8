// The generated clients, and trying again when a call gets no answer.

import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { signal } from "@preact/signals";
import { ErrorInfoSchema } from "../../gen/google/rpc/error_details_pb";
import { ActivityService } from "../../gen/workflow_copilot/v1/activity_pb";
import { ConversionService } from "../../gen/workflow_copilot/v1/conversion_pb";
import { CopilotService } from "../../gen/workflow_copilot/v1/copilot_pb";
import { EventService } from "../../gen/workflow_copilot/v1/event_pb";
import { WorkflowService } from "../../gen/workflow_copilot/v1/workflow_pb";

/** A connection can die without a word, so every call has a deadline. */
export const TIMEOUT_MS = 15_000;
/** For calls that the service answers at once. A dead connection is then soon given up for the next. */
export const QUICK_TIMEOUT_MS = 5000;
/** For calls that replay runs, or wait for Skyvern. */
export const SLOW_TIMEOUT_MS = 90_000;

/** True from a call that got no answer until the next answer. */
export const disconnected = signal(false);
addEventListener("offline", () => (disconnected.value = true));

const noteAnswers: Interceptor = (next) => async (request) => {
  try {
    const response = await next(request);
    disconnected.value = false;
    return response;
  } catch (error) {
    if (!isUnanswered(ConnectError.from(error))) disconnected.value = false; // A refusal is an answer too.
    throw error;
  }
};

// There is no key here. The proxy at this origin says who the user is: see docs/guides/embedding-the-panel.md.
const transport = createGrpcWebTransport({
  baseUrl: location.origin,
  interceptors: [noteAnswers],
  defaultTimeoutMs: TIMEOUT_MS,
});

export const activity = createClient(ActivityService, transport);
export const conversion = createClient(ConversionService, transport);
export const copilot = createClient(CopilotService, transport);
export const eventLog = createClient(EventService, transport);
export const workflows = createClient(WorkflowService, transport);

/** The options that a read or an action hands on to its calls. */
export type Call = { signal: AbortSignal };

export async function latestVersion(workflowId: string, call: Call): Promise<number> {
  return (await workflows.listWorkflowVersions({ workflowId, pageSize: 1 }, call)).versions[0]!.version;
}

/** The ErrorInfo of an error that is the service's. */
export const infoOf = (error: unknown) => ConnectError.from(error).findDetails(ErrorInfoSchema)[0];
/** The service's ErrorReason, without its prefix. */
export const reasonOf = (error: unknown) => infoOf(error)?.reason ?? "";

const CUT_OFF = [Code.Unknown, Code.Internal, Code.Canceled, Code.DeadlineExceeded, Code.Unavailable];
const PASSING = ["DRAINING", "OVERLOADED", "DATABASE_UNAVAILABLE", "OVER_SHARE"];

/** Whether the connection was lost, or the service could not take the call just now. */
export function isUnanswered(error: unknown): boolean {
  if (!(error instanceof ConnectError)) return false;
  return reasonOf(error) ? PASSING.includes(reasonOf(error)) : CUT_OFF.includes(error.code);
}

/** Repeats a call until the service answers it, or until `signal`. Only for calls that are safe to repeat. */
export async function persist<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || !isUnanswered(error)) throw error;
      if (reasonOf(error) !== "OVER_SHARE") disconnected.value = true;
      await sleep((0.5 + Math.random() / 2) * Math.min(200 * 2 ** tries, 3000));
      if (signal.aborted) throw error;
    }
  }
}

export const sleep = (ms: number) => new Promise<void>((wake) => setTimeout(wake, ms));

/** The pages of a list, up to `most` of them. */
export async function pagesOf<Page extends { nextPageToken: string }>(
  list: (paging: { pageSize: number; pageToken: string }) => Promise<Page>,
  { pageSize = 200, most = Infinity } = {},
): Promise<Page[]> {
  const pages: Page[] = [];
  let pageToken = "";
  do {
    const page = await list({ pageSize, pageToken });
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken && pages.length < most);
  return pages;
}

/** Returns a turn's first event, which says that the request is stored, and hangs up. The turn goes on. */
export async function firstEvent<T>(open: (signal: AbortSignal) => AsyncIterable<T>, signal: AbortSignal): Promise<T> {
  const hangUp = new AbortController();
  try {
    for await (const event of open(AbortSignal.any([signal, hangUp.signal]))) return event;
    throw new ConnectError("The stream ended before its first event.", Code.Unavailable);
  } finally {
    hangUp.abort();
  }
}
