// The states of incidents and chats in words, the same in every list and on every page.

import {
  FixState,
  type Incident,
  IncidentKind,
  IncidentState,
  type RunVersion,
} from "../../gen/workflow_copilot/v1/activity_pb";
import type { Chat } from "../../gen/workflow_copilot/v1/copilot_pb";
import { TurnState } from "../../gen/workflow_copilot/v1/turn_pb";
import { type Label, plural } from "../parts";
import { isUnpublished, waitingChats } from "../state/lists";

export const INCIDENT_STATES: Partial<Record<IncidentState, Label>> = {
  [IncidentState.OPEN]: ["Open", "warn"],
  [IncidentState.MUTED]: ["Muted", "plain"],
  [IncidentState.RESOLVED]: ["Resolved", "good"],
};

const FIXES: Partial<Record<FixState, Label>> = {
  [FixState.QUEUED]: ["Fix queued", "plain"],
  [FixState.DRAFTING]: ["Drafting a fix", "plain"],
  [FixState.WAITING]: ["Fix waiting", "accent"],
  [FixState.ACCEPTED]: ["Fix accepted", "good"],
  [FixState.REJECTED]: ["Fix rejected", "plain"],
  [FixState.NOT_PROPOSED]: ["No fix proposed", "plain"],
  [FixState.UNDONE]: ["Fix undone", "warn"],
  [FixState.FAILED_AGAIN]: ["Fix did not help", "bad"],
  [FixState.OUTDATED]: ["Fix out of date", "warn"],
};

/** The incident's chat, if it cannot go on without an answer. */
function stalledChatOf({ chatId }: Incident): Chat | undefined {
  return waitingChats.value?.find(
    (chat) => chat.chatId === chatId && (chat.turnState === TurnState.PAUSED || chat.asksQuestion),
  );
}

/** Runs go on failing until someone publishes, so the incident still needs a person. */
const awaitsPublish = ({ fixState, workflowId }: Incident) =>
  fixState === FixState.ACCEPTED && isUnpublished(workflowId);

export function fixOf(incident: Incident): Label | undefined {
  const { fixState, fixDoesHarm } = incident;
  const stalled = stalledChatOf(incident);
  if (stalled && !fixDoesHarm) return standingOf(stalled);
  if (awaitsPublish(incident)) return ["Fix accepted, changes not published", "warn"];
  return fixState === FixState.WAITING && fixDoesHarm ? ["Fix waiting, but does harm", "bad"] : FIXES[fixState];
}

export const needsPerson = (incident: Incident) =>
  [FixState.WAITING, FixState.OUTDATED].includes(incident.fixState) ||
  awaitsPublish(incident) ||
  Boolean(stalledChatOf(incident));

export function runsOf({ kind, runCount, dataAccepted }: Incident): string {
  const runs = plural(runCount, "run");
  if (dataAccepted) return `${runs} with data that proved right`;
  if (kind === IncidentKind.WRONG_DATA) return `${runs} with wrong data`;
  if (kind === IncidentKind.BROKEN_RULE) return `${runs} broke a rule`;
  return kind === IncidentKind.FELL_BACK ? `${runs} fell back to the model` : plural(runCount, "failed run");
}

export const causeOf = ({ explanation, cause }: Incident) => explanation?.summary || cause;

export function versionName(version?: RunVersion): string {
  if (version?.workflowVersion) return `version ${version.workflowVersion}`;
  return version?.engineVersion ? `Skyvern's version ${version.engineVersion}` : "an unknown version";
}

/** Nothing can be decided while a turn runs. */
export const waitsForPerson = ({ turnState, asksQuestion, pendingProposalId }: Chat) =>
  turnState !== TurnState.RUNNING && (turnState === TurnState.PAUSED || asksQuestion || Boolean(pendingProposalId));

export function standingOf({ turnState, asksQuestion, pendingProposalId }: Chat): Label | undefined {
  if (turnState === TurnState.RUNNING) return ["Working", "plain"];
  if (turnState === TurnState.PAUSED) return ["Paused", "warn"];
  if (asksQuestion) return ["Asks a question", "accent"];
  if (pendingProposalId) return ["Proposal waiting", "accent"];
  return turnState === TurnState.FAILED ? ["Failed", "bad"] : undefined;
}

/** Whether the text has every word of the search, whatever its case and accents. */
export function matches(search: string, text: string): boolean {
  const plain = (words: string) => words.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const within = plain(text);
  return plain(search)
    .split(/\s+/)
    .every((word) => within.includes(word));
}
