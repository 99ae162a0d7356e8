// What is open is in the address, so that a reload, Back and a copied link all lead to it.

import { batch, signal } from "@preact/signals";

export interface Address {
  workflow?: string;
  /** A chat's id, or "new". */
  chat?: string;
  incident?: string;
  view?: "chat" | "chats" | "text" | "costs" | "add";
}

function read(): Address {
  const at: Address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  // An incident has only one workflow and one chat, so a link that names them too is a link to that chat.
  return at.incident && at.workflow ? chatAddress({ incidentId: at.incident }) : at;
}

export const address = signal(read());
/** How often the user has followed a link, or gone Back or Forward. */
export const moves = signal(0);
addEventListener("hashchange", () =>
  batch(() => {
    address.value = read();
    moves.value++;
  }),
);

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
