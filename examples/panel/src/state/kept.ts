// Keeps what the user typed or attached, until the service has it.
//
// Each tab has its own text, in sessionStorage, which outlasts a reload. A tab that is closed leaves a copy in
// localStorage, and the next tab that opens takes it over. Files are too large for either, and are in IndexedDB.

import { type Signal, signal } from "@preact/signals";
import { createStore, del, get, keys, set } from "idb-keyval";

const PREFIX = "workflow-copilot/";
const KEPT_MS = 7 * 24 * 3600_000;

const values = new Map<string, Signal>();
const unsaved = new Set<string>();
const ours = (storage: Storage) => Object.keys(storage).filter((name) => name.startsWith(PREFIX));

/** A value that is saved whenever it is set, as JSON. Setting it to undefined erases it. */
export function kept<T>(key: string): Signal<T | undefined> {
  if (!values.has(key)) {
    const value = signal(JSON.parse(sessionStorage.getItem(PREFIX + key) ?? "null") ?? undefined);
    value.subscribe((now) => save(key, now));
    values.set(key, value);
  }
  return values.get(key)!;
}

/** The keys that have a value in this tab. */
export const keptKeys = () => ours(sessionStorage).map((name) => name.slice(PREFIX.length));

function save(key: string, value: unknown) {
  unsaved.delete(key);
  try {
    if (value === undefined) sessionStorage.removeItem(PREFIX + key);
    else sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    unsaved.add(key); // The storage is full, so the browser asks before it leaves the page.
  }
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
addEventListener("pagehide", () => {
  for (const key of keptKeys()) {
    const left = { key, json: sessionStorage.getItem(PREFIX + key), time: Date.now() };
    localStorage.setItem(PREFIX + crypto.randomUUID(), JSON.stringify(left));
  }
});
addEventListener("pageshow", (event) => event.persisted && takeOver());

/** The keys whose values came from a closed tab. */
export const takenOver = new Set<string>();

function takeOver() {
  for (const name of ours(localStorage)) {
    const { key, json, time } = JSON.parse(localStorage.getItem(name) ?? "{}");
    const own = sessionStorage.getItem(PREFIX + key);
    const isRecent = Date.now() - time < KEPT_MS;
    if (isRecent && own !== null && own !== json) continue; // This tab has other text there. The next tab gets it.
    if (isRecent && own === null) {
      kept(key).value = JSON.parse(json);
      takenOver.add(key);
    }
    localStorage.removeItem(name);
  }
}

export interface KeptFile {
  /** It begins with the time at which the file was attached. */
  id: string;
  name: string;
  size: number;
}

const files = createStore("workflow-copilot", "files");

export async function keepFile(file: File): Promise<KeptFile> {
  const id = `${Date.now()}/${crypto.randomUUID()}`;
  await set(id, new Uint8Array(await file.arrayBuffer()), files);
  return { id, name: file.name, size: file.size };
}

export async function readFile({ id, name }: KeptFile) {
  const content = await get<Uint8Array>(id, files);
  if (!content) throw new Error(`The browser no longer has ${name}. Remove it, and attach it again.`);
  return { name, content }; // A browser's media type is a guess from the name. The service reads the content.
}

export const dropFile = ({ id }: { id: string }) => del(id, files);

async function dropOldFiles() {
  for (const id of await keys<string>(files)) if (Date.now() - Number.parseInt(id, 10) > KEPT_MS) dropFile({ id });
}

takeOver();
dropOldFiles();
