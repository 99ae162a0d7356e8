// What went wrong, when, in which runs, and what had changed.

import { useMemo } from "preact/hooks";
import {
  type Anomaly,
  FixState,
  type Incident,
  IncidentKind,
  IncidentState,
  QueueReason,
  type ShapeChange,
} from "../../gen/workflow_copilot/v1/activity_pb";
import { List, Missing, Note, Time } from "../parts";
import { activity, type Call } from "../state/api";
import { events, Live } from "../state/live";
import { chatAddress, href } from "./address";
import { Body } from "./Frame";
import { versionName } from "./labels";
import { Reruns } from "./Reruns";

const LISTED_RUNS = 200;

const QUEUES: Record<QueueReason, string> = {
  [QueueReason.UNSPECIFIED]: "",
  [QueueReason.NEXT]: "It starts soon. Incidents with more runs go first.",
  [QueueReason.DAILY_FIX_LIMIT]: "Today's automatic fixes are used up. They are renewed at midnight UTC.",
  [QueueReason.TOKEN_QUOTA_SPENT]: "Today's tokens are used up. They are renewed at midnight UTC.",
  [QueueReason.TOO_MANY_TURNS]: "Your organization has too many chats at work. It starts when one ends.",
  [QueueReason.CHAT_BUSY]: "It starts when the turn in this incident's chat has ended.",
  [QueueReason.SERVICE_BUSY]: "The service is busy. It starts when there is room.",
  [QueueReason.START_FAILED]: "It could not be started, and will be tried again within 15 minutes.",
};

const FIXES: Record<FixState, string> = {
  [FixState.UNSPECIFIED]: "Nobody has begun one.",
  [FixState.QUEUED]: "One is queued.",
  [FixState.DRAFTING]: "The copilot is working on it.",
  [FixState.WAITING]: "A proposal waits for a decision.",
  [FixState.ACCEPTED]:
    "A proposal was accepted. Runs use it once it is published to Skyvern, which this page does not do.",
  [FixState.REJECTED]: "The proposal was rejected.",
  [FixState.NOT_PROPOSED]: "Nothing has been proposed. Its chat says why.",
  [FixState.UNDONE]: "A proposal was accepted, but a later edit or a rollback took it out again.",
  [FixState.FAILED_AGAIN]: "A proposal was accepted, but runs with it went wrong in the same way.",
  [FixState.OUTDATED]: "A proposal waits, but clashes with later changes to the workflow.",
};

export function IncidentDetails({ incident, onAcceptData }: { incident: Incident; onAcceptData: () => void }) {
  const { explanation, anomalies, versionChange, shapeChanges, lastGoodRunId } = incident;
  return (
    <Body name="Incident">
      {incident.state === IncidentState.MUTED && (
        <Note tone="plain">It is muted: its runs are counted, but no new fix is drafted.</Note>
      )}
      {incident.state === IncidentState.RESOLVED && (
        <Note tone="good">
          {resolution(incident)}, <Time of={incident.resolveTime} />.
        </Note>
      )}
      <h3>What went wrong</h3>
      {explanation && !anomalies.length && <p>{explanation.summary}</p>}
      {anomalies.length ? <WrongData anomalies={anomalies} /> : <Cause incident={incident} />}
      {explanation?.nextStep && incident.state !== IncidentState.RESOLVED && <p>{explanation.nextStep}</p>}
      {incident.kind === IncidentKind.WRONG_DATA && !incident.dataAccepted && (
        <details>
          <summary>Is the new data right?</summary>
          <p>Then these become good runs, and runs like them are no longer reported. This cannot be undone.</p>
          <button type="button" onClick={onAcceptData}>
            Accept the data as right
          </button>
        </details>
      )}
      <dl>
        <dt>Block</dt>
        <dd>{incident.failedBlockLabel || "None: the runs failed outside their blocks"}</dd>
        <dt>First seen</dt>
        <dd>
          <Time of={incident.firstTime} />
        </dd>
        <dt>Last seen</dt>
        <dd>
          <Time of={incident.lastTime} />
        </dd>
        <dt>Last good run</dt>
        <dd>{lastGoodRunId || "None is stored"}</dd>
      </dl>

      <h3>The fix</h3>
      <p>
        {FIXES[incident.fixState]} {QUEUES[incident.queueReason]}{" "}
        <a href={href(chatAddress(incident))}>{incident.chatId ? "Open its chat" : "Start a chat about it"}</a>
      </p>

      {lastGoodRunId && <h3>What changed since the last good run</h3>}
      {versionChange && (
        <p>
          The workflow went from {versionName(versionChange.good)} to {versionName(versionChange.failed)}.
        </p>
      )}
      <List items={shapeChanges}>{ShapeLine}</List>
      {lastGoodRunId && !versionChange && !shapeChanges.length && (
        <p class="quiet">
          {incident.explainedRunId
            ? "No change was found in the workflow's version, or in the shape of its data."
            : "No change was found in the workflow's version. The runs' data has not been compared."}
        </p>
      )}

      {!incident.dataAccepted && <Runs incident={incident} />}
    </Body>
  );
}

/** An incident's own cause is shortened, and has # for what differs between its runs. The latest run has it whole. */
function Cause({ incident: { kind, cause, sampleRunIds } }: { incident: Incident }) {
  const runId = kind === IncidentKind.FAILED && sampleRunIds[0];
  const whole = useMemo(() => {
    async function read(call: Call) {
      if (!runId) return "";
      const { blocks, failedBlockLabel, error } = (await activity.getRun({ runId }, call)).run!;
      return blocks.findLast(({ label }) => label === failedBlockLabel)?.failureReason || error;
    }
    return new Live(read, () => false);
  }, [runId]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: The keyboard can only scroll what it can focus.
    <p class="cause" tabIndex={0}>
      {whole.value || cause}
    </p>
  );
}

function resolution({ dataAccepted, resolvingRunId }: Incident): string {
  if (dataAccepted) return "A person said that the data is right";
  return resolvingRunId ? `The good run ${resolvingRunId} resolved it` : "A person resolved it";
}

function ShapeLine({ blockLabel, path, before, after }: ShapeChange) {
  return (
    <li>
      In {blockLabel}, {path ? <code>{path}</code> : "the output"}{" "}
      {before && after ? `went from ${before} to ${after}` : before ? `is gone (${before})` : `is new (${after})`}.
    </li>
  );
}

function WrongData({ anomalies }: { anomalies: Anomaly[] }) {
  return (
    <List items={anomalies}>
      {({ description, found, usual }) => (
        <li class="stack">
          <p>{description}</p>
          {(found || usual) && (
            <div class="beside">
              <Note kind="Latest run" tone="bad">
                {found}
              </Note>
              <Note kind="Usually" tone="plain">
                {usual}
              </Note>
            </div>
          )}
        </li>
      )}
    </List>
  );
}

function Runs({ incident }: { incident: Incident }) {
  const { incidentId, workflowId, runCount } = incident;
  const runs = useMemo(() => {
    const read = async (call: Call) => (await activity.listRuns({ incidentId, pageSize: LISTED_RUNS }, call)).runs;
    return new Live(read, events(["incidentChanged", "incidentUpdated", "runDeleted"], workflowId));
  }, [incidentId]);
  return (
    <>
      <h3>{runCount > LISTED_RUNS ? `The latest ${LISTED_RUNS} of its ${runCount} runs` : `Its runs (${runCount})`}</h3>
      <Missing live={runs} />
      <List items={runs.value ?? []}>
        {({ runId, endTime, startTime, createTime }) => (
          <li key={runId}>
            <Time of={endTime ?? startTime ?? createTime} /> · <code>{runId}</code>
          </li>
        )}
      </List>
      <Reruns incident={incident} />
    </>
  );
}
