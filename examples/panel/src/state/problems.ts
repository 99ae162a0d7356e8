// Errors in words for the person at the panel. The service's own messages are for programmers, and name RPCs and ids.

import { Code, ConnectError } from "@connectrpc/connect";
import { infoOf, isUnanswered } from "./api";

const SIGN_IN = "You are not signed in. Sign in, and try again.";
const NOT_ALLOWED = "You are not allowed to do that here.";
const ANSWERED = "Someone answered this first, here or in another tab, so your answer was not used.";
const CHANGED = "The workflow changed just now, so nothing was stored. Look at it again.";

const BY_REASON: Record<string, string> = {
  WORKFLOW_NOT_FOUND: "This workflow was deleted, or the link is wrong.",
  CHAT_NOT_FOUND: "This chat was deleted, or the link is wrong.",
  CHAT_WORKFLOW_MISMATCH: "This chat is about another workflow.",
  TURN_NOT_FOUND: "This chat was deleted.",
  PROPOSAL_NOT_FOUND: "This chat was deleted.",
  INCIDENT_NOT_FOUND: "This incident was deleted, or the link is wrong.",
  RUN_NOT_FOUND: "That run is no longer stored.",
  STALE_VERSION: CHANGED,
  STALE_CASES: CHANGED,
  MERGE_CONFLICT: "It was not accepted, because of what the workflow's later changes do to it. Look at it again.",
  STALE_SEQUENCE: ANSWERED,
  TURN_NOT_PAUSED: ANSWERED,
  STALE_TURN: "Someone wrote in this chat first, so yours was not sent. Read theirs, and send yours if it still fits.",
  TURN_IN_PROGRESS: "The copilot is working in this chat. Wait until it has finished, or stop it.",
  TURN_NOT_RETRYABLE: "This can no longer be tried again. Send the message once more.",
  PROPOSAL_NOT_PENDING: "This proposal was decided or replaced first, here or in another tab.",
  MODEL_NOT_CONFIGURED: "The copilot has no model yet, so only commands such as /check work.",
  TOO_MANY_TURNS: "Your organization has too many chats at work. Try again in a moment.",
  TOKEN_QUOTA_SPENT: "Your organization has used up today's tokens. They are renewed at midnight UTC.",
  TOO_MANY_VERSIONS: "Your organization has as many workflow versions as it may keep.",
  STORAGE_FULL: "The service's disk is full, so nothing was stored.",
  SKYVERN_NOT_CONFIGURED: "Your organization is not connected to Skyvern.",
  SKYVERN_UNAVAILABLE: "Skyvern is not answering. Try again later.",
  SKYVERN_COPY_CHANGED: "The workflow was changed in Skyvern just now. Look again before you go on.",
  SKYVERN_WORKFLOW_NOT_FOUND: "Skyvern does not have this workflow.",
  UNAUTHENTICATED: SIGN_IN,
  SCOPE_DENIED: NOT_ALLOWED,
};

/** For what a proxy answers by itself. */
const BY_CODE: Partial<Record<Code, string>> = {
  [Code.Unauthenticated]: SIGN_IN,
  [Code.PermissionDenied]: NOT_ALLOWED,
  [Code.Unimplemented]: NOT_ALLOWED,
};

export function describe(error: unknown): string {
  const { rawMessage, code } = ConnectError.from(error);
  const { reason = "", metadata = {} } = infoOf(error) ?? {};
  if (isUnanswered(error)) return "No answer came, so it may not have been done. The page will show it once it knows.";
  if (reason === "INTERNAL")
    return `Something went wrong in the service. Its log has more under ${metadata.reference}.`;
  // The other messages say what is wrong with the user's own input, such as a file.
  return BY_REASON[reason] ?? BY_CODE[code] ?? (rawMessage || "That did not work.");
}
