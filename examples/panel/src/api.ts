// The generated clients, and what to do when a call fails.

import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";
import { signal } from "@preact/signals";
import { ErrorInfoSchema } from "../gen/google/rpc/error_details_pb";
import { ActivityService } from "../gen/workflow_copilot/v1/activity_pb";
import { CopilotService } from "../gen/workflow_copilot/v1/copilot_pb";
import { EventService } from "../gen/workflow_copilot/v1/event_pb";
import { WorkflowService } from "../gen/workflow_copilot/v1/workflow_pb";

/** True from a lost connection until the next answer. */
export const reconnecting = signal(false);

const noteAnswers: Interceptor = (next) => async (request) => {
  const response = await next(request);
  reconnecting.value = false;
  return response;
};

// There is no key here. The proxy at this origin says who the user is: see docs/guides/embedding-the-panel.md.
const transport = createGrpcWebTransport({ baseUrl: location.origin, interceptors: [noteAnswers] });

export const copilot = createClient(CopilotService, transport);
export const workflows = createClient(WorkflowService, transport);
export const activity = createClient(ActivityService, transport);
export const eventLog = createClient(EventService, transport);

/** For a stream. A connection can die without a word, so the stream ends after this long and is opened again. */
export const RENEW_MS = 30_000;

/** The service's ErrorReason without its prefix, if the error is the service's. */
export function reason(error: unknown): string | undefined {
  return ConnectError.from(error).findDetails(ErrorInfoSchema)[0]?.reason;
}

export function describe(error: unknown): string {
  const { rawMessage, code } = ConnectError.from(error);
  return rawMessage || `The request failed (${Code[code]}).`;
}

/** Repeats a call until the service answers it. Only for calls that are safe to repeat. */
export async function persist<T>(call: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let drops = 0; ; drops++) {
    try {
      const answer = await call();
      signal?.throwIfAborted();
      return answer;
    } catch (error) {
      if (signal?.aborted || !dropped(error)) throw error;
      if (ConnectError.from(error).code === Code.DeadlineExceeded) continue;
      if (!reconnecting.peek()) drops = 0;
      reconnecting.value = true;
      await new Promise((wake) => setTimeout(wake, Math.random() * Math.min(200 * 2 ** drops, 4000)));
    }
  }
}

/** Whether the connection or the replica was lost. */
function dropped(error: unknown): boolean {
  const { code } = ConnectError.from(error);
  const cut = [Code.Unknown, Code.Internal, Code.Canceled, Code.DeadlineExceeded].includes(code) && !reason(error);
  return cut || code === Code.Unavailable;
}

/** Every page of a list. */
export async function allPages<Page extends { nextPageToken: string }>(
  list: (paging: { pageSize: number; pageToken: string }) => Promise<Page>,
): Promise<Page[]> {
  const pages: Page[] = [];
  let pageToken = "";
  do {
    const page = await list({ pageSize: 200, pageToken });
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return pages;
}
