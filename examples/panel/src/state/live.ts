// The one way in which the panel learns what is true. It never patches what it shows: a Live value reads from the
// service, and reads again when the organization's event log has news of it. So it makes no difference whether this
// tab, another tab or a colleague made a change.

import { signal } from "@preact/signals";
import type { Event } from "../../gen/workflow_copilot/v1/event_pb";
import { type Call, eventLog, isUnanswered, persist, QUICK_TIMEOUT_MS, sleep } from "./api";
import { describe } from "./problems";
import { follow, isDeadline } from "./streams";

type Read<T> = (call: Call, before: T | undefined) => Promise<T>;

const REST_MS = { least: 500, most: 2000 };

const shown = new Set<Pick<Live<unknown>, "concerns" | "refresh" | "refreshSoon">>();

/** Something of the service's, which is kept up to date for as long as anything shows it. */
export class Live<T> {
  private readonly answer = signal<{ value?: T; error?: unknown }>(
    {},
    { watched: () => this.show(), unwatched: () => this.hide() },
  );
  private visible = new AbortController();
  private reading: Promise<void> = Promise.resolve();
  private queued?: Promise<void>;
  private restsUntil = 0;
  private isDue = false;

  constructor(
    private readonly read: Read<T>,
    readonly concerns: (event: Event) => boolean,
  ) {}

  /** Undefined until the first answer, and if the service refused the last read. */
  get value(): T | undefined {
    return this.answer.value.value;
  }

  get error(): unknown {
    return this.answer.value.error;
  }

  /** Resolves after a read that began after this call. Reads never overlap, so an old answer cannot win. */
  refresh(): Promise<void> {
    this.queued ??= this.reading.then(() => {
      this.queued = undefined;
      this.reading = this.load(this.visible.signal);
      return this.reading;
    });
    return this.queued;
  }

  /** Rests between reads, so that a flood of events does not become a flood of calls. */
  async refreshSoon() {
    if (this.isDue) return;
    this.isDue = true;
    await this.reading;
    await sleep(this.restsUntil - performance.now());
    this.isDue = false;
    await this.refresh();
  }

  private async load(signal: AbortSignal) {
    const began = performance.now();
    const answer = await persist(() => this.read({ signal }, this.answer.peek().value), signal).then(
      (value) => ({ value }),
      (error) => ({ error }),
    );
    if (!signal.aborted) this.answer.value = answer;
    const now = performance.now();
    this.restsUntil = now + Math.min(Math.max(3 * (now - began), REST_MS.least), REST_MS.most);
  }

  private show() {
    this.visible = new AbortController();
    shown.add(this);
    this.refresh();
  }

  private hide() {
    shown.delete(this);
    this.visible.abort();
  }
}

/** Why the event log cannot be read, if it cannot. Then nothing is kept up to date. */
export const logProblem = signal("");
let cursor: bigint | undefined;

async function readLog(stream: boolean) {
  const request = { cursor, fromNow: cursor === undefined, follow: stream };
  // The first response comes at once, even with no news.
  const silence = new AbortController();
  let answered = false;
  sleep(QUICK_TIMEOUT_MS).then(() => answered || silence.abort());
  try {
    for await (const news of eventLog.streamEvents(request, { signal: silence.signal })) {
      if (cursor === undefined) refreshAll(); // What was read before the log's start may be old already.
      for (const live of shown) if (news.events.some(live.concerns)) live.refreshSoon();
      [cursor, answered, logProblem.value] = [news.cursor, true, ""];
    }
  } catch (error) {
    if (answered && isDeadline(error)) return;
    // Starting afresh mends every break: a long absence, an expired cursor, and a database restored from a backup.
    cursor = undefined;
    if (request.fromNow && !isUnanswered(error)) logProblem.value = describe(error);
    throw error;
  }
}

function refreshAll() {
  for (const live of shown) live.refresh();
}

follow("events", readLog, new AbortController().signal);
// A few things cause no event, such as a good run, which changes the costs.
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
addEventListener("online", refreshAll);

type Kind = NonNullable<Event["kind"]["case"]>;

/** A filter for the events of some kinds, and of one workflow if it is given. */
export function events(kinds: Kind[], workflowId?: string) {
  return (event: Event) => kinds.includes(event.kind.case!) && (!workflowId || event.workflowId === workflowId);
}

export const OF_WORKFLOWS: Kind[] = ["workflowChanged", "workflowPublished", "workflowDeleted"];
export const OF_CHATS: Kind[] = [
  "chatChanged",
  "chatDeleted",
  "proposalMade",
  "proposalDecided",
  "incidentChanged",
  "workflowDeleted",
];
/** An incident's fix follows its chat and its workflow. */
export const OF_INCIDENTS: Kind[] = [...OF_WORKFLOWS, ...OF_CHATS, "incidentUpdated", "rerunChanged", "runDeleted"];
