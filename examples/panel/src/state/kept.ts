// Keeps what the user typed or attached, until the service has it.
//
// Each tab has its own text, in sessionStorage, which outlasts a reload. A tab that is closed leaves a copy in
// localStorage, and the next tab that opens takes it over. Files are too large for either, and are in IndexedDB.
// People can share a browser, so each finds only their own.

import { type Signal, signal } from "@preact/signals";
import { createStore, del, get, keys, set } from "idb-keyval";
import { copilot, persist } from "./api";

const user = await persist(() => copilot.getCaller({}), new AbortController().signal).then(
  ({ organization, actor }) => JSON.stringify([organization, actor]),
  () => "not signed in",
);
const ANYONES = "workflow-copilot/";
const PREFIX = `${ANYONES}${user}/`;
const KEPT_MS = 7 * 24 * 3600_000;

const values = new Map<string, Signal>();
/** The values and files that only this page's memory has. While there are any, the browser asks before it leaves. */
const unsaved = new Set<string>();
const namesIn = (storage: Storage, prefix: string) => Object.keys(storage).filter((name) => name.startsWith(prefix));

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
export const keptKeys = () => [...values.keys()].filter((key) => kept(key).peek() !== undefined);

function save(key: string, value: unknown) {
  unsaved.delete(key);
  sessionStorage.removeItem(PREFIX + key); // If the new value does not fit, the old one must not pass for it.
  if (value !== undefined && !write(sessionStorage, key, value)) unsaved.add(key);
}

/** Returns false if the storage is full. */
function write(storage: Storage, name: string, value: unknown): boolean {
  try {
    storage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

const pageId = crypto.randomUUID();
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
// A page cannot tell a reload from the closing of its tab, so it always leaves a copy.
addEventListener("pagehide", () => {
  for (const key of keptKeys()) {
    if (!unsaved.has(key) && !sessionStorage.getItem(PREFIX + key)) continue; // A sign-out has cleared the storage.
    write(localStorage, `${pageId}/${key}`, { key, value: kept(key).peek(), time: Date.now() });
  }
});
// Back can bring the page itself to life again.
addEventListener("pageshow", () => {
  for (const key of keptKeys()) localStorage.removeItem(`${PREFIX}${pageId}/${key}`);
});

/** The keys whose values came from a closed tab. */
export const takenOver = new Set<string>();

function takeOver() {
  for (const name of namesIn(localStorage, ANYONES)) {
    const { key, value, time } = JSON.parse(localStorage.getItem(name) ?? "{}");
    if (Date.now() - time < KEPT_MS) {
      if (!name.startsWith(PREFIX)) continue;
      const own = kept(key);
      if (own.value === undefined) {
        own.value = value;
        takenOver.add(key);
      }
      // If this tab has other text there, the copy waits for the next tab.
      if (JSON.stringify(own.value) !== JSON.stringify(value)) continue;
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
/** The files that were attached on this page. They can be sent at once, even if the browser has no room for them. */
const contents = new Map<string, Promise<ArrayBuffer>>();

export function keepFile(file: File): KeptFile {
  const id = `${Date.now()}/${crypto.randomUUID()}`;
  const content = file.arrayBuffer();
  contents.set(id, content);
  unsaved.add(id);
  holdFile({ id });
  content
    .then((bytes) => (contents.has(id) ? set(id, bytes, files) : undefined))
    .then(() => unsaved.delete(id), console.warn);
  return { id, name: file.name, size: file.size };
}

export async function readFile({ id, name }: KeptFile) {
  const bytes = await (contents.get(id) ?? get<ArrayBuffer>(id, files)).catch(console.warn);
  if (!bytes) throw new Error(`The browser cannot read ${name}. Remove it, and attach it again.`);
  // A browser's media type is a guess from the name. The service reads the content.
  return { name, content: new Uint8Array(bytes) };
}

/** A duplicated tab has the same files, so each page has a lock on those that it needs. These let go of one. */
const holds = new Map<string, () => Promise<unknown>>();

export function holdFile({ id }: { id: string }) {
  if (holds.has(id)) return;
  const needed = Promise.withResolvers<void>();
  const released = navigator.locks.request(PREFIX + id, { mode: "shared" }, () => needed.promise);
  holds.set(id, () => {
    needed.resolve();
    return released;
  });
}

export async function dropFile({ id }: { id: string }) {
  contents.delete(id);
  unsaved.delete(id);
  await holds.get(id)?.();
  holds.delete(id);
  navigator.locks.request(PREFIX + id, { ifAvailable: true }, (lock) => lock && del(id, files)).catch(console.warn);
}

async function dropOldFiles() {
  for (const id of await keys<string>(files)) if (Date.now() - Number.parseInt(id, 10) > KEPT_MS) dropFile({ id });
}

for (const name of namesIn(sessionStorage, PREFIX)) kept(name.slice(PREFIX.length));
takeOver();
dropOldFiles().catch(console.warn);
