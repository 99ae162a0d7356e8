import { useMemo } from "preact/hooks";
import { type Incident, IncidentState } from "../../gen/workflow_copilot/v1/activity_pb";
import { Chat } from "../chat/Chat";
import { Missing, ProblemOf, Tag } from "../parts";
import { Action } from "../state/action";
import { activity } from "../state/api";
import { titleOf } from "../state/lists";
import { events, Live, OF_INCIDENTS } from "../state/live";
import { type Address, settle } from "./address";
import { Body, focusHeading, Head, Stranded } from "./Frame";
import { IncidentDetails } from "./IncidentDetails";
import { fixOf, INCIDENT_STATES, runsOf } from "./labels";
import { scriptedMessages } from "./script";

const ASK_FOR_A_FIX = "Why do these runs fail? Fix it if you can.";

const CHANGES = [
  { words: "Mute", to: IncidentState.MUTED, from: [IncidentState.OPEN] },
  { words: "Resolve", to: IncidentState.RESOLVED, from: [IncidentState.OPEN, IncidentState.MUTED] },
  { words: "Reopen", to: IncidentState.OPEN, from: [IncidentState.MUTED, IncidentState.RESOLVED] },
];

export function IncidentPage({ at, incidentId }: { at: Address; incidentId: string }) {
  const live = useMemo(
    () => new Live(async (call) => (await activity.getIncident({ incidentId }, call)).incident!, events(OF_INCIDENTS)),
    [incidentId],
  );
  const action = useMemo(() => new Action(live), [live]);
  function update(change: { state: IncidentState } | { acceptData: true }) {
    focusHeading(); // The button is about to go.
    action.run((call) => activity.updateIncident({ incidentId, ...change }, call));
  }
  const incident = live.value;
  const showsChat = at.view === "chat";
  const tabs = [
    { name: "Incident", to: { incident: incidentId }, isOpen: !showsChat },
    { name: "Chat and fix", to: { incident: incidentId, view: "chat" } as const, isOpen: showsChat },
    { name: "Workflow", to: { workflow: incident?.workflowId }, isOpen: false },
  ];
  return (
    <>
      <Head title={incident ? titleOf(incident.workflowId) : "Incident"} tabs={incident && tabs}>
        {incident && (
          <div class="row whole">
            <div class="row standing" aria-live="polite">
              <Tag label={INCIDENT_STATES[incident.state]} /> <small>{runsOf(incident)}</small>{" "}
              <Tag label={fixOf(incident)} />
            </div>
            {!showsChat &&
              !incident.dataAccepted &&
              CHANGES.filter(({ from }) => from.includes(incident.state)).map(({ words, to }) => (
                <button type="button" key={words} disabled={action.busy.value} onClick={() => update({ state: to })}>
                  {words}
                </button>
              ))}
          </div>
        )}
        <ProblemOf action={action} />
      </Head>
      {!incident ? (
        <Body name="Incident">
          <Missing live={live} />
          {Boolean(live.error) && <Stranded where={(place) => place.incidentId === incidentId} />}
        </Body>
      ) : showsChat ? (
        <IncidentChat incident={incident} live={live} />
      ) : (
        <IncidentDetails incident={incident} onAcceptData={() => update({ acceptData: true })} />
      )}
    </>
  );
}

function IncidentChat({
  incident: { workflowId, chatId, incidentId },
  live,
}: {
  incident: Incident;
  live: Live<Incident>;
}) {
  async function onStarted(started: string) {
    await live.refresh();
    // If someone else began a chat at the same moment, theirs became the incident's.
    if (live.value?.chatId !== started) settle({ workflow: workflowId, chat: started });
  }
  const suggestions = chatId ? scriptedMessages(titleOf(workflowId)) : [ASK_FOR_A_FIX];
  return <Chat {...{ workflowId, chatId, incidentId, onStarted, suggestions }} />;
}
