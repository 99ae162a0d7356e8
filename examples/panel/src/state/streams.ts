// Keeps streams open without using up the browser's connections.
//
// Over HTTP/1.1 a browser has six connections to a host, for all its tabs together, and a stream holds one. So the tabs
// share two slots for each of the two kinds of stream, which leaves two connections for calls. A tab that finds no free
// slot, or is hidden, polls instead.

import { Code, ConnectError } from "@connectrpc/connect";
import { persist, sleep } from "./api";

const SLOTS = [1, 2];
const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;

/** Calls `read` again and again until `signal`, even if it is refused. With `stream` it may last until its deadline. */
export async function follow(kind: "events" | "turn", read: (stream: boolean) => Promise<void>, signal: AbortSignal) {
  while (!signal.aborted) {
    try {
      if (!document.hidden && (await inSlot(kind, () => persist(() => read(true), signal)))) {
        await sleep(POLL_MS / 10);
        continue;
      }
      await persist(() => read(false), signal);
    } catch (error) {
      if (!(error instanceof ConnectError)) throw error;
    }
    await nextPoll();
  }
}

/** A tab that is shown again does not wait out its long rest. */
async function nextPoll() {
  const rested = new AbortController();
  const shown = new Promise((wake) => document.addEventListener("visibilitychange", wake, { signal: rested.signal }));
  await Promise.race([sleep(document.hidden ? HIDDEN_POLL_MS : POLL_MS), shown]);
  rested.abort();
}

/** Returns false, and does no work, if every slot is taken. */
async function inSlot(kind: string, work: () => Promise<void>): Promise<boolean> {
  for (const slot of SLOTS) {
    const name = `workflow-copilot/${kind}/${slot}`;
    const done = await navigator.locks.request(name, { ifAvailable: true }, (lock) => lock && work().then(() => true));
    if (done) return true;
  }
  return false;
}

/** A stream that reaches its deadline has not failed: it is opened again, in case its connection has died. */
export const isDeadline = (error: unknown) => ConnectError.from(error).code === Code.DeadlineExceeded;
