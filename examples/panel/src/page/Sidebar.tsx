// The lists: first what waits for a person, and then the incidents and the workflows.

import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import type { Incident } from "../../gen/workflow_copilot/v1/activity_pb";
import type { Chat } from "../../gen/workflow_copilot/v1/copilot_pb";
import { type Label, List, Missing, Tag } from "../parts";
import { allWorkflows, mutedIncidents, openIncidents, resolvedIncidents, titleOf, waitingChats } from "../state/lists";
import { Outbox } from "../state/outbox";
import { type Address, address, chatAddress, href, moves } from "./address";
import { focusHeading } from "./Frame";
import { causeOf, fixOf, INCIDENT_STATES, matches, needsPerson, runsOf, standingOf, waitsForPerson } from "./labels";

export interface Entry {
  to: Address;
  title: string;
  about?: string;
  detail?: ComponentChildren;
  label?: Label;
  /** What a search finds besides the words that are shown. */
  keywords?: string;
}

function incidentEntry(incident: Incident, label = fixOf(incident)): Entry {
  const { incidentId, workflowId, failedBlockLabel, cause } = incident;
  const [title, about, detail] = [titleOf(workflowId), causeOf(incident), runsOf(incident)];
  return { to: { incident: incidentId }, title, about, detail, label, keywords: `${failedBlockLabel} ${cause}` };
}

function chatEntry(chat: Chat): Entry {
  return { to: chatAddress(chat), title: titleOf(chat.workflowId), about: chat.title, label: standingOf(chat) };
}

/** A message that was refused, or that no other link leads to any more. */
function unsentEntry({ place, typed }: Outbox): Entry[] {
  const isStranded = allWorkflows.value?.every(({ workflowId }) => workflowId !== place.workflowId);
  const isUnlisted =
    place.incidentId &&
    [openIncidents, mutedIncidents, resolvedIncidents].every((list) =>
      list.value?.incidents.every(({ incidentId }) => incidentId !== place.incidentId),
    );
  const about = isStranded ? "Its workflow was deleted." : isUnlisted ? "Its incident is not listed." : typed.problem;
  return about ? [{ to: chatAddress(place), title: titleOf(place.workflowId), about, label: ["Not sent", "bad"] }] : [];
}

/** Messages that were not sent, fixes that wait, and the other chats that wait. */
export function needingAttention(): Entry[] {
  const open = openIncidents.value?.incidents ?? [];
  const chats = waitingChats.value ?? [];
  return [
    ...Outbox.inUse().flatMap(unsentEntry),
    ...open.filter(needsPerson).map((one) => ({ ...incidentEntry(one), to: chatAddress(one) })),
    ...chats.filter((chat) => !chat.incidentId && waitsForPerson(chat)).map(chatEntry),
  ];
}

let lastOpened: HTMLAnchorElement | null = null;

function noteOpened({ target }: MouseEvent) {
  lastOpened = (target as Element).closest("a");
  if (lastOpened?.hash === location.hash) focusHeading(); // It is open already, so the address will not change.
}

/** Puts the focus back on the entry by which the user left the lists, or on the lists if that entry has gone. */
export function returnToLists() {
  if (!moves.peek()) return;
  (lastOpened?.isConnected ? lastOpened : document.querySelector<HTMLElement>(".sidebar"))?.focus();
}

export function Sidebar() {
  const search = useSignal("");
  // An id must be whole, or a search for "Shop 7" would find every id with a 7 in it.
  const found = (entries: Entry[]) =>
    entries.filter(
      ({ to, title, about, label, keywords }) =>
        matches(search.value, [title, about, label?.[0], keywords].join(" ")) ||
        (to.incident ?? to.workflow) === search.value.trim(),
    );
  const unread = (...lists: Loading[]) => lists.find((list) => list.value === undefined);

  const open = openIncidents.value?.incidents ?? [];
  const closed = [mutedIncidents, resolvedIncidents].flatMap((list) => list.value?.incidents ?? []);
  const here = address.value;
  const workflows = (allWorkflows.value ?? []).map(({ workflowId, title }): Entry => {
    return { to: workflowId === here.workflow ? here : { workflow: workflowId }, title };
  });
  const quiet = found(closed.map((one) => incidentEntry(one, INCIDENT_STATES[one.state])));
  const unreadQuiet = unread(mutedIncidents, resolvedIncidents);
  const none = search.value.trim() ? "Nothing matches." : "None.";
  return (
    <nav class="sidebar" aria-label="Workflows and incidents" tabIndex={-1} onClickCapture={noteOpened}>
      <Search name="Search" words={search} />
      <Group
        name="Needs you"
        entries={found(needingAttention())}
        none={none}
        unread={unread(waitingChats, openIncidents)}
      />
      <Group
        name="Other open incidents"
        entries={found(open.filter((one) => !needsPerson(one)).map((one) => incidentEntry(one)))}
        none={none}
        unread={unread(openIncidents)}
      />
      <Group name="Workflows" entries={found(workflows)} none={none} unread={unread(allWorkflows)} first={12}>
        <a href={href({ view: "add" })}>Add a workflow</a>
      </Group>
      <details open={quiet.some(({ to }) => search.value.trim() || isOpen(to))}>
        <summary>
          Muted and resolved incidents{" "}
          {!unreadQuiet && `(${quiet.length}${resolvedIncidents.value?.hasMore ? ", the latest" : ""})`}
        </summary>
        {unreadQuiet && <Missing live={unreadQuiet} />}
        <Entries entries={quiet} />
      </details>
    </nav>
  );
}

/** Enter opens the first entry that follows it. */
export function Search({ name, words }: { name: string; words: Signal<string> }) {
  return (
    <input
      type="search"
      aria-label={name}
      placeholder={name}
      value={words.value}
      onInput={(event) => (words.value = event.currentTarget.value)}
      onKeyDown={({ key, isComposing, currentTarget }) => {
        if (key === "Enter" && !isComposing)
          currentTarget.parentElement!.querySelector<HTMLElement>(".entries a")?.click();
      }}
    />
  );
}

type Loading = Parameters<typeof Missing>[0]["live"];

interface GroupProps {
  name: string;
  entries: Entry[];
  none: string;
  /** A list that the entries come from, and that has not been read. Until it is, a count would be untrue. */
  unread?: Loading;
  first?: number;
  children?: ComponentChildren;
}

function Group({ name, entries, none, unread, first, children }: GroupProps) {
  return (
    <section aria-label={name}>
      <div class="row">
        <h2 class="gap">
          {name} {!unread && `(${entries.length})`}
        </h2>
        {children}
      </div>
      {unread ? <Missing live={unread} /> : !entries.length && <p class="quiet">{none}</p>}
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
    <List items={entries} first={first} always={({ to }) => isOpen(to)} class="entries">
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
