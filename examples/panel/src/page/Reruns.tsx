// Running an incident's runs again. They act on real sites, so the user first sees what would be started.

import { useSignal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import {
  type Incident,
  type Rerun,
  type RerunIncidentResponse,
  RerunState,
} from "../../gen/workflow_copilot/v1/activity_pb";
import { type Label, Note, ProblemOf, plural, Tag } from "../parts";
import { Action } from "../state/action";
import { activity, SLOW_TIMEOUT_MS } from "../state/api";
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

/** What a preview rests on. The service itself refuses a start if the published version has changed. */
function basisOf({ sampleRunIds, fixState, reruns }: Incident): string {
  const started = reruns && reruns.running + reruns.completed + reruns.wrongData + reruns.failed + reruns.unknown;
  return JSON.stringify([sampleRunIds, fixState, started]);
}

export function Reruns({ incident }: { incident: Incident }) {
  const { incidentId, reruns: counts } = incident;
  const action = useMemo(() => new Action(), []);
  const asked = useSignal<{ answer: RerunIncidentResponse; basis: string } | undefined>(undefined);
  const answer = asked.value?.answer;
  const reruns = answer?.reruns ?? [];
  const reached = reruns.filter(({ state }) => state !== RerunState.NOT_REACHED);
  const ready = reruns.filter(({ state }) => state === RerunState.READY).map(({ runId }) => runId);
  const isOld = ready.length > 0 && asked.value?.basis !== basisOf(incident);
  const ask = (request: { validateOnly?: true; runIds?: string[]; publishedDigest?: string }) =>
    action.run(async (call) => {
      asked.value = undefined; // If this call fails, the last answer may no longer be true.
      const options = { ...call, timeoutMs: SLOW_TIMEOUT_MS };
      const answer = await activity.rerunIncident({ incidentId, maxSeconds: MAX_SECONDS, ...request }, options);
      asked.value = { answer, basis: basisOf(incident) };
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
      {isOld && <Note>The incident has changed since that preview. Ask for a new one.</Note>}
      {answer && !isOld && (
        <section class="card stack" aria-label="Runs to start again" tabIndex={-1} ref={showAnswer}>
          <p role="status">
            On {versionName(answer.publishedVersion)}, which Skyvern runs now:{" "}
            {[...Map.groupBy(reruns, ({ state }) => STATES[state]?.[0])]
              .map(([words, some]) => `${some.length} ${words}`)
              .join(", ")}
            .
          </p>
          {answer.warnings.map(({ description }) => (
            <Note key={description}>{description}</Note>
          ))}
          {answer.stopReason && <Note tone="bad">{answer.stopReason}</Note>}
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard can only scroll what it can focus. */}
          <ul class="items reruns" tabIndex={0}>
            {reached.map(RerunLine)}
          </ul>
          {reached.length < reruns.length && <small>To go on with the others, use “Run again…” after these.</small>}
          {reruns.some(({ holds, held }) => held && !holds.some((hold) => hold.final)) && (
            <small>
              To start a held run anyway, use <code>workflow-copilot rerun {incidentId} --anyway RUN</code>.
            </small>
          )}
          {ready.length > 0 && (
            <div class="row">
              <button
                type="button"
                class="primary"
                // It names the runs and the version that the user saw, so nothing else is started.
                onClick={() => ask({ runIds: ready, publishedDigest: answer.publishedDigest })}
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

/** The button that asked has lost the focus, and the answer may be below the window's edge. */
function showAnswer(card: HTMLElement | null) {
  if (document.activeElement?.matches("body, :disabled, button")) card?.focus();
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
