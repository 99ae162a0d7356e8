import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { FixState, type Incident, IncidentState } from "../gen/workflow_copilot/v1/activity_pb";
import { activity, allPages, describe, eventLog, persist, RENEW_MS } from "./api";
import type { Place } from "./conversation";
import { titleOf } from "./Workflows";

const FIXES: Partial<Record<FixState, string>> = {
  [FixState.QUEUED]: "Fix queued",
  [FixState.DRAFTING]: "Drafting a fix",
  [FixState.WAITING]: "Fix waiting",
  [FixState.ACCEPTED]: "Fix accepted",
  [FixState.REJECTED]: "Fix rejected",
};

/** Reads the list at each word from the event log. A stream speaks as soon as it opens, so a gap hides nothing. */
async function follow(show: (incidents: Incident[]) => void, signal: AbortSignal) {
  for await (const _ of eventLog.streamEvents({ fromNow: true, follow: true }, { signal, timeoutMs: RENEW_MS })) {
    const pages = await allPages((paging) => activity.listIncidents({ state: IncidentState.OPEN, ...paging }));
    show(pages.flatMap((page) => page.incidents));
  }
}

export function Incidents({ current, onOpen }: { current?: string; onOpen: (place: Place) => void }) {
  const incidents = useSignal<Incident[] | undefined>(undefined);
  const problem = useSignal("");
  useEffect(() => {
    const shown = new AbortController();
    persist(() => follow((all) => (incidents.value = all), shown.signal), shown.signal).catch((error) => {
      problem.value = describe(error);
    });
    return () => shown.abort();
  }, []);

  return (
    <nav aria-label="Incidents">
      <h2>Incidents</h2>
      {incidents.value?.length === 0 && <p class="quiet">None is open.</p>}
      <ul class="choices">
        {incidents.value?.map(({ incidentId, workflowId, chatId, runCount, explanation, cause, fixState }) => (
          <li key={incidentId}>
            <button
              type="button"
              aria-current={incidentId === current}
              onClick={() => onOpen({ workflow: workflowId, chat: chatId, incident: incidentId })}
            >
              {titleOf(workflowId)}
              <small class="cause">{explanation?.summary || cause}</small>
              <small>
                {runCount} failed {runCount === 1 ? "run" : "runs"}{" "}
                {FIXES[fixState] && <span class="tag">{FIXES[fixState]}</span>}
              </small>
            </button>
          </li>
        ))}
      </ul>
      {problem.value && <p class="note bad">{problem.value}</p>}
    </nav>
  );
}
