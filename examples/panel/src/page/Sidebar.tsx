// The lists: first what waits for a person, and then the incidents and the workflows.

import { useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { FixState, type Incident } from "../../gen/workflow_copilot/v1/activity_pb";
import type { Chat } from "../../gen/workflow_copilot/v1/copilot_pb";
import { type Label, List, Missing, Tag } from "../parts";
import { allWorkflows, mutedIncidents, openIncidents, resolvedIncidents, titleOf, waitingChats } from "../state/lists";
import { Outbox } from "../state/outbox";
import { type Address, address, chatAddress, href } from "./address";
import { causeOf, fixOf, INCIDENT_STATES, matches, runsOf, standingOf } from "./labels";

export interface Entry {
  to: Address;
  title: string;
  about?: string;
  detail?: ComponentChildren;
  label?: Label;
  /** What a search finds besides the words that are shown. */
  ids?: string;
}

const hasWaitingFix = ({ fixState }: Incident) => fixState === FixState.WAITING || fixState === FixState.OUTDATED;

function incidentEntry(incident: Incident, label = fixOf(incident)): Entry {
  const { incidentId, workflowId, failedBlockLabel } = incident;
  const [title, about, detail] = [titleOf(workflowId), causeOf(incident), runsOf(incident)];
  return { to: { incident: incidentId }, title, about, detail, label, ids: `${incidentId} ${failedBlockLabel}` };
}

function chatEntry(chat: Chat): Entry {
  return { to: chatAddress(chat), title: titleOf(chat.workflowId), about: chat.title, label: standingOf(chat) };
}

/** Messages that were not sent, fixes that wait, and the other chats that wait. */
export function needingAttention(): Entry[] {
  const open = openIncidents.value?.incidents ?? [];
  const chats = waitingChats.value ?? [];
  const unsent = Outbox.inUse().filter(({ typed }) => typed.problem && typed.text);
  const openChatIds = new Set(open.filter((one) => !hasWaitingFix(one)).map((one) => one.chatId));
  return [
    ...unsent.map(({ place, typed }): Entry => {
      return {
        to: chatAddress(place),
        title: titleOf(place.workflowId),
        about: typed.problem,
        label: ["Not sent", "bad"],
      };
    }),
    ...open.filter(hasWaitingFix).map((one) => ({ ...incidentEntry(one), to: chatAddress(one) })),
    // The chat of a muted or resolved incident can wait.
    ...chats.filter((chat) => !chat.incidentId || openChatIds.has(chat.chatId)).map(chatEntry),
  ];
}

export function Sidebar() {
  const search = useSignal("");
  const found = (entries: Entry[]) =>
    entries.filter(({ title, about, label, ids }) => matches(search.value, [title, about, label?.[0], ids].join(" ")));

  const open = openIncidents.value?.incidents ?? [];
  const closed = [mutedIncidents, resolvedIncidents].flatMap((list) => list.value?.incidents ?? []);
  const here = address.value;
  const workflows = (allWorkflows.value ?? []).map(({ workflowId, title }): Entry => {
    return { to: workflowId === here.workflow ? here : { workflow: workflowId }, title, ids: workflowId };
  });
  const quiet = found(closed.map((one) => incidentEntry(one, INCIDENT_STATES[one.state])));
  const none = search.value.trim() ? "Nothing matches." : "None.";
  return (
    <nav class="sidebar" aria-label="Workflows and incidents">
      <input
        type="search"
        aria-label="Search"
        placeholder="Search"
        value={search.value}
        onInput={(event) => (search.value = event.currentTarget.value)}
        onKeyDown={({ key, currentTarget }) => {
          if (key === "Enter") currentTarget.parentElement!.querySelector<HTMLElement>(".entries a")?.click();
        }}
      />
      <Group name="Needs you" entries={found(needingAttention())} none={none} live={waitingChats} />
      <Group
        name="Other open incidents"
        entries={found(open.filter((one) => !hasWaitingFix(one)).map((one) => incidentEntry(one)))}
        none={none}
        live={openIncidents}
      />
      <Group name="Workflows" entries={found(workflows)} none={none} live={allWorkflows} first={12}>
        <a href={href({ view: "add" })}>Add a workflow</a>
      </Group>
      <details open={Boolean(search.value.trim() && quiet.length)}>
        <summary>
          Muted and resolved incidents ({quiet.length}
          {resolvedIncidents.value?.hasMore && ", the latest"})
        </summary>
        <Entries entries={quiet} />
      </details>
    </nav>
  );
}

interface GroupProps {
  name: string;
  entries: Entry[];
  none: string;
  live: Parameters<typeof Missing>[0]["live"];
  first?: number;
  children?: ComponentChildren;
}

function Group({ name, entries, none, live, first, children }: GroupProps) {
  return (
    <section aria-label={name}>
      <div class="row">
        <h2 class="gap">
          {name} {live.value !== undefined && `(${entries.length})`}
        </h2>
        {children}
      </div>
      <Missing live={live} />
      {live.value !== undefined && !entries.length && <p class="quiet">{none}</p>}
      <Entries entries={entries} first={first} />
    </section>
  );
}

function isOpen(to: Address): boolean {
  const here = address.value;
  return to.incident
    ? to.incident === here.incident
    : to.workflow === here.workflow && (!to.chat || to.chat === here.chat);
}

export function Entries({ entries, first = 5 }: { entries: Entry[]; first?: number }) {
  return (
    <List items={entries} first={first} class="entries">
      {({ to, title, about, detail, label }) => (
        <li key={`${to.incident ?? to.workflow} ${about ? to.chat : ""} ${label?.[0] === "Not sent"}`}>
          <a href={href(to)} aria-current={isOpen(to)}>
            <span class="title">{title}</span>
            {about && <small class="about">{about}</small>}
            {(detail || label) && (
              <small>
                {detail} <Tag label={label} />
              </small>
            )}
          </a>
        </li>
      )}
    </List>
  );
}
