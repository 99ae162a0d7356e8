// Errors in words for the person at the panel. The service's own messages are for programmers, and name RPCs and ids.

import { Code, ConnectError } from "@connectrpc/connect";
import { infoOf, isUnanswered } from "./api";

const NOT_ALLOWED = "You are not allowed to do that here.";
const BUSY = "The service cannot take this just now. Try again in a moment.";
const REFUSED = "The service refused that. Reload the page, and try again.";
const WORSE =
  "Merged with the latest changes, it does harm that it did not show, so it was not accepted. Read it again.";
const UNANSWERED = "No answer came, so it may not have been done. The page will show it once it knows.";
const ANSWERED = "Someone answered this first, here or in another tab, so your answer was not used.";
const CHANGED = "The workflow changed just now, so nothing was stored. Look at it again.";

const BY_REASON: Record<string, string> = {
  WORKFLOW_NOT_FOUND: "This workflow was deleted, or the link is wrong.",
  CHAT_NOT_FOUND: "This chat was deleted, or the link is wrong.",
  CHAT_WORKFLOW_MISMATCH: "This chat is about another workflow.",
  TURN_NOT_FOUND: "This chat was deleted.",
  PROPOSAL_NOT_FOUND: "This chat was deleted.",
  INCIDENT_NOT_FOUND: "This incident was deleted, or the link is wrong.",
  VERSION_NOT_FOUND: "That version is no longer stored.",
  RUN_NOT_FOUND: "That run is no longer stored.",
  STALE_VERSION: CHANGED,
  STALE_CASES: CHANGED,
  MERGE_CONFLICT: "It was not accepted, because later changes clash with it.",
  STALE_SEQUENCE: ANSWERED,
  TURN_NOT_PAUSED: ANSWERED,
  STALE_TURN: "Someone wrote in this chat first, so yours was not sent. Read theirs, and send yours if it still fits.",
  TURN_IN_PROGRESS: "A turn in this chat is running or paused. Let it finish, or stop it.",
  TURN_NOT_RETRYABLE: "This can no longer be tried again. Send the message once more.",
  PROPOSAL_NOT_PENDING: "This proposal was decided or replaced first, here or in another tab.",
  MODEL_NOT_CONFIGURED: "The copilot has no model yet, so only commands such as /check work.",
  TOO_MANY_TURNS: "Your organization has too many chats at work. Try again in a moment.",
  TOKEN_QUOTA_SPENT: "Your organization has used up today's tokens. They are renewed at midnight UTC.",
  TOO_MANY_VERSIONS: "Your organization has as many workflow versions as it may keep.",
  STORAGE_FULL: "The service's disk is full, so nothing was stored.",
  SKYVERN_NOT_CONFIGURED: "Your organization is not connected to Skyvern.",
  SKYVERN_UNAVAILABLE: "Skyvern is not answering. Try again later.",
  SKYVERN_REFUSED: "Skyvern refused the request. Ask whoever runs the copilot to check its Skyvern key.",
  ENCRYPTION_NOT_CONFIGURED: "The service cannot read its Skyvern key. Tell whoever runs the copilot.",
  SKYVERN_COPY_CHANGED: "The workflow was changed in Skyvern just now. Look again before you go on.",
  SKYVERN_WORKFLOW_NOT_FOUND: "Skyvern does not have this workflow.",
  UNAUTHENTICATED: "The service does not know who you are. Sign in again, or tell whoever runs the copilot.",
  SCOPE_DENIED: NOT_ALLOWED,
  OVER_SHARE: BUSY,
  OVERLOADED: BUSY,
  DRAINING: BUSY,
  DATABASE_UNAVAILABLE: BUSY,
};

/** For what a proxy answers by itself. */
const BY_CODE: Partial<Record<Code, string>> = {
  [Code.Unauthenticated]: "You are not signed in. Sign in, and try again.",
  [Code.ResourceExhausted]: "That is too large to send.",
  [Code.PermissionDenied]: NOT_ALLOWED,
  [Code.Unimplemented]: NOT_ALLOWED,
};

export function describe(error: unknown): string {
  // The panel's own errors are in words already.
  if (!(error instanceof ConnectError)) return (error instanceof Error && error.message) || "That did not work.";
  const { rawMessage, code } = error;
  const { reason = "", metadata = {} } = infoOf(error) ?? {};
  if (!reason && isUnanswered(error)) return UNANSWERED;
  if (reason === "INTERNAL")
    return `Something went wrong in the service. If you ask for help, quote ${metadata.reference}.`;
  if (reason === "MERGE_CONFLICT" && metadata.proposal_id) return WORSE;
  // These say what is wrong with the user's own text or file, unless they begin with a field's name.
  if (["INVALID_FIELD", "LIMIT_EXCEEDED"].includes(reason) && /^[A-Z]/.test(rawMessage)) return rawMessage;
  return (reason ? BY_REASON[reason] : BY_CODE[code]) ?? REFUSED;
}
