// What is open is in the address, so that a reload, Back and a copied link all lead to it.

import { signal } from "@preact/signals";

export interface Address {
  workflow?: string;
  /** A chat's id, or "new". */
  chat?: string;
  incident?: string;
  view?: "chat" | "chats" | "text" | "costs" | "add";
}

const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1))) as Address;

export const address = signal(read());
addEventListener("hashchange", () => (address.value = read()));

export const href = (to: Address) => `#${new URLSearchParams(Object.entries(to).filter(([, value]) => value))}`;

/** Makes the address more exact, with no new entry in the history. */
export function settle(to: Address) {
  history.replaceState(null, "", href(to));
  address.value = read();
}

/** An incident's chat is always shown under the incident, so that its state is in sight. */
export function chatAddress({
  workflowId,
  chatId,
  incidentId,
}: Partial<Record<`${"workflow" | "chat" | "incident"}Id`, string>>): Address {
  return incidentId ? { incident: incidentId, view: "chat" } : { workflow: workflowId, chat: chatId || "new" };
}
