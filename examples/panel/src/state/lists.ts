// The organization's workflows, incidents and chats.

import { computed } from "@preact/signals";
import { IncidentState } from "../../gen/workflow_copilot/v1/activity_pb";
import type { Chat } from "../../gen/workflow_copilot/v1/copilot_pb";
import { activity, copilot, latestVersion, pagesOf, workflows } from "./api";
import { events, Live, OF_CHATS, OF_INCIDENTS, OF_WORKFLOWS } from "./live";

const UNTITLED = "Untitled workflow";
/** Puts "Shop 9" before "Shop 10". */
const natural = new Intl.Collator(undefined, { numeric: true }).compare;

export const allWorkflows = new Live(async (call) => {
  const pages = await pagesOf((paging) => workflows.listWorkflows(paging, call));
  // One that changes while the pages are read is in two of them.
  const byId = new Map(pages.flatMap((page) => page.workflows).map((one) => [one.workflowId, one]));
  return [...byId.values()]
    .map((one) => ({ ...one, title: one.title || UNTITLED }))
    .sort((a, b) => natural(a.title, b.title) || natural(a.workflowId, b.workflowId));
}, events(OF_WORKFLOWS));

const known = computed(() => new Map(allWorkflows.value?.map((one) => [one.workflowId, one])));
export const titleOf = (workflowId: string) => known.value.get(workflowId)?.title ?? "Workflow";

/** Whether Skyvern's copy of the workflow is known to be an earlier version. */
export function isUnpublished(workflowId: string): boolean {
  const { version = 0, skyvernLink } = known.value.get(workflowId) ?? {};
  return (skyvernLink?.syncedVersion || version) < version;
}

/** A workflow's latest version. Its error tells of a workflow that is gone. */
export function versionOf(workflowId: string): Live<number> {
  return new Live((call) => latestVersion(workflowId, call), events(OF_WORKFLOWS, workflowId));
}

function incidentsThatAre(state: IncidentState, most?: number) {
  return new Live(async (call) => {
    const pages = await pagesOf((paging) => activity.listIncidents({ state, ...paging }, call), { most });
    return { incidents: pages.flatMap((page) => page.incidents), hasMore: Boolean(pages.at(-1)!.nextPageToken) };
  }, events(OF_INCIDENTS));
}

export const openIncidents = incidentsThatAre(IncidentState.OPEN);
export const mutedIncidents = incidentsThatAre(IncidentState.MUTED);
/** These only ever grow, so the list has the latest page of them. */
export const resolvedIncidents = incidentsThatAre(IncidentState.RESOLVED, 1);

/** The chats that wait for a person, or all of one workflow's. */
export function chatsOf(which: { waiting: true } | { workflowId: string }): Live<Chat[]> {
  return new Live(
    async (call) => {
      const pages = await pagesOf((paging) => copilot.listChats({ ...which, ...paging }, call));
      return pages.flatMap((page) => page.chats);
    },
    events(OF_CHATS, "workflowId" in which ? which.workflowId : undefined),
  );
}

export const waitingChats = chatsOf({ waiting: true });

/** The id of the user's latest chat about a workflow, leaving out incidents' chats. It is "" if there is none. */
export function latestChatOf(workflowId: string): Live<string> {
  return new Live(
    async (call) => {
      const { chat } = await copilot.getChatHistory({ workflowId, pageSize: 1 }, call);
      if (!chat?.incidentId) return chat?.chatId ?? "";
      const { chats } = await copilot.listChats({ workflowId, actor: chat.actor, pageSize: 200 }, call);
      return chats.find((one) => !one.incidentId && one.actor === chat.actor)?.chatId ?? "";
    },
    events(OF_CHATS, workflowId),
  );
}
