// Running an incident's runs again. They act on real sites, so the user first sees what would be started.

import { useSignal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import {
  type Incident,
  type Rerun,
  type RerunIncidentResponse,
  RerunState,
} from "../../gen/workflow_copilot/v1/activity_pb";
import { type Label, List, Note, ProblemOf, plural, Tag } from "../parts";
import { Action } from "../state/action";
import { activity } from "../state/api";
import { versionName } from "./labels";

const MAX_SECONDS = 60;

const STATES: Partial<Record<RerunState, Label>> = {
  [RerunState.READY]: ["ready", "accent"],
  [RerunState.HELD]: ["held", "warn"],
  [RerunState.STARTED]: ["started", "good"],
  [RerunState.STARTED_BEFORE]: ["started before", "plain"],
  [RerunState.UNCONFIRMED]: ["perhaps started", "warn"],
  [RerunState.REFUSED]: ["refused", "bad"],
  [RerunState.NOT_REACHED]: ["not reached yet", "plain"],
};

export function Reruns({ incident: { incidentId, reruns: counts } }: { incident: Incident }) {
  const action = useMemo(() => new Action(), []);
  const answer = useSignal<RerunIncidentResponse | undefined>(undefined);
  const reruns = answer.value?.reruns ?? [];
  const ready = reruns.filter(({ state }) => state === RerunState.READY).map(({ runId }) => runId);
  const ask = (request: { validateOnly?: true; runIds?: string[]; publishedDigest?: string }) =>
    action.run(async (call) => {
      answer.value = await activity.rerunIncident({ incidentId, maxSeconds: MAX_SECONDS, ...request }, call);
    });
  const outcomes = [
    [counts?.running, "under way"],
    [counts?.completed, "completed"],
    [counts?.wrongData, "with wrong data"],
    [counts?.failed, "failed"],
    [counts?.unknown, "unknown"],
  ].filter(([count]) => count);

  return (
    <>
      {outcomes.length > 0 && <p>Runs that were started again: {outcomes.map((pair) => pair.join(" ")).join(", ")}.</p>}
      <div class="row">
        <button type="button" disabled={action.busy.value} onClick={() => ask({ validateOnly: true })}>
          Run again…
        </button>
        <small aria-live="polite">
          {action.busy.value ? "Asking Skyvern…" : "It first shows what would be started."}
        </small>
      </div>
      <ProblemOf action={action} />
      {answer.value && (
        <section class="card stack" aria-label="Runs to start again">
          <p role="status">
            On {versionName(answer.value.publishedVersion)}, which Skyvern runs now:{" "}
            {[...Map.groupBy(reruns, ({ state }) => STATES[state]?.[0])]
              .map(([words, some]) => `${some.length} ${words}`)
              .join(", ")}
            .
          </p>
          {answer.value.warnings.map(({ description }) => (
            <Note key={description}>{description}</Note>
          ))}
          {answer.value.stopReason && <Note tone="bad">{answer.value.stopReason}</Note>}
          <List items={reruns}>{RerunLine}</List>
          {reruns.some(({ holds, held }) => held && !holds.some((hold) => hold.final)) && (
            <small>
              To start a held run anyway, use <code>workflow-copilot rerun {incidentId}</code>.
            </small>
          )}
          {ready.length > 0 && (
            <div class="row">
              <button
                type="button"
                class="primary"
                disabled={action.busy.value}
                // It names the runs and the version that the user saw, so nothing else is started.
                onClick={() => ask({ runIds: ready, publishedDigest: answer.value!.publishedDigest })}
              >
                Start {plural(ready.length, "run")} on the real site
              </button>
            </div>
          )}
        </section>
      )}
    </>
  );
}

function RerunLine({ runId, state, newRunId, holds, problem, inputsJson }: Rerun) {
  return (
    <li key={runId}>
      <Tag label={STATES[state]} /> <code>{runId}</code>
      {newRunId && ` as ${newRunId}`}
      {[inputsJson !== "{}" && inputsJson, ...holds.map(({ description }) => description), problem]
        .filter(Boolean)
        .map((sentence) => (
          <small>{sentence}</small>
        ))}
    </li>
  );
}
