// A chat's message, from the first key until the service has stored it. It is on its way whichever page is shown, and
// goes on after a reload, which its request id makes safe. If it is refused, it comes back to the box with the reason.

import { batch, type Signal, signal } from "@preact/signals";
import type { ChatMessage } from "../../gen/workflow_copilot/v1/copilot_pb";
import { UserAction } from "../../gen/workflow_copilot/v1/turn_pb";
import { copilot, firstEvent, infoOf, persist, reasonOf, sleep, TIMEOUT_MS } from "./api";
import { dropFile, holdFile, type KeptFile, kept, keptKeys, readFile, takenOver } from "./kept";
import { describe } from "./problems";

/** Where a message goes. With no chat, it starts one. */
export interface Place {
  workflowId: string;
  chatId?: string;
  incidentId?: string;
}

export interface Typed {
  text: string;
  files: KeptFile[];
  /** The user's correction of the draft of one pause. */
  correction?: { yaml: string; turnId: string; sequence: number };
  /** Why it was not sent. */
  problem?: string;
  /** The last try, if the service may have stored it. */
  unconfirmed?: Sending;
}

/** What the message is to the chat's latest turn, as the user saw it. */
export interface Target extends Place {
  as: "message" | "steering" | "guidance";
  turnId?: string;
  sequence?: number;
}

interface Sending extends Typed, Target {
  requestId: string;
  /** False for a suggested answer, which does not come back to the box. */
  wasTyped: boolean;
}

const UNCONFIRMED = "The service never confirmed this message. You can send it again: it will not be stored twice.";
const ARRIVED = "Your earlier message did arrive, so this one was not sent. Look for it in this workflow's chats.";
const REWORDED = "Your earlier message did arrive. Look at it before you send this one.";
/** How the service refuses a repeat that was changed, or that comes a day late. */
const STORED_BEFORE = ["REQUEST_ID_REUSED", "EVENTS_EXPIRED"];
/** Refusals that say nothing of the tries before them. A proxy's, such as for an expired sign-in, has no reason. */
const INCONCLUSIVE = ["", "UNAUTHENTICATED", "SCOPE_DENIED", "INTERNAL"];
const SLOW_MS = 4000;
const SLOWEST_BYTES_PER_MS = 50;

export class Outbox {
  private static readonly all = signal(new Map<string, Outbox>());

  /** An incident's box is its own, whether or not the incident has a chat yet. */
  static of({ workflowId, chatId = "", incidentId = "" }: Place): Outbox {
    const place = { workflowId, chatId: incidentId ? "" : chatId, incidentId };
    const key = JSON.stringify(place);
    const all = Outbox.all.peek();
    if (!all.has(key)) Outbox.all.value = new Map(all).set(key, new Outbox(place, key));
    return Outbox.all.peek().get(key)!;
  }

  /** The boxes in this tab that hold something. */
  static inUse(): Outbox[] {
    return [...Outbox.all.value.values()].filter((box) => box.saved.value || box.sending.value);
  }

  /** Goes on with what a reload interrupted. What a closed tab left is not sent: it may be old, or another user's. */
  static restore() {
    for (const key of keptKeys()) {
      const [, kind, place] = key.match(/^(typed|sending)\/(.*)/) ?? [];
      const box = place && Outbox.of(JSON.parse(place));
      if (!box || kind !== "sending") continue;
      if (takenOver.has(key)) box.giveBack(UNCONFIRMED, true);
      else box.deliver(box.sending.value!);
    }
  }

  /** Takes out of the boxes what came back unconfirmed, but is among these messages of a chat. */
  static confirm(messages: ChatMessage[]) {
    for (const box of Outbox.inUse()) {
      const { unconfirmed } = box.typed;
      const stored = unconfirmed && messages.find(({ requestId }) => requestId === unconfirmed.requestId);
      if (stored) box.edit({ problem: box.takeOut(unconfirmed, stored) ? "" : REWORDED, unconfirmed: undefined });
    }
  }

  readonly sending: Signal<Sending | undefined>;
  /** Whether the message has been on its way for so long that the user may want it back. */
  readonly isSlow = signal(false);
  /** The chat that is shown sets this. The message is shown as on its way until it resolves. */
  onAnswered?: (startedChatId?: string) => Promise<void>;
  private readonly saved: Signal<Typed | undefined>;
  private delivery = new AbortController();

  private constructor(
    readonly place: Place,
    key: string,
  ) {
    this.saved = kept(`typed/${key}`);
    this.sending = kept(`sending/${key}`);
    for (const each of [this.saved, this.sending]) each.peek()?.files.forEach(holdFile);
  }

  get typed(): Typed {
    return this.saved.value ?? { text: "", files: [] };
  }

  edit(change: Partial<Typed>) {
    const typed = { ...this.typed, ...change };
    this.saved.value = typed.text || typed.files.length || typed.correction || typed.problem ? typed : undefined;
  }

  clear() {
    this.typed.files.forEach(dropFile);
    this.saved.value = undefined;
  }

  /** Sends what is in the box, or else a suggestion. A correction goes only with guidance. */
  send(target: Target, suggestion?: string) {
    if (this.sending.value) return;
    const { text, files, correction, unconfirmed } = this.typed;
    const content = suggestion ? { text: suggestion, files: [] } : { text, files };
    // The same request again is stored once. A changed one keeps its id too, so it is refused if the first arrived.
    const earlier = unconfirmed?.wasTyped === !suggestion ? unconfirmed : undefined;
    const isRepeat = earlier && repeats(earlier, { ...content, correction });
    const request = isRepeat ? earlier : { ...target, requestId: earlier?.requestId ?? crypto.randomUUID() };
    const [sent, left] = request.as === "guidance" ? [correction, undefined] : [undefined, correction];
    const message = { ...request, ...content, correction: sent, wasTyped: !suggestion };
    batch(() => {
      this.sending.value = message;
      if (!suggestion) this.edit({ text: "", files: [], correction: left });
      if (!suggestion || !unconfirmed?.wasTyped) this.edit({ problem: "", unconfirmed: undefined });
    });
    this.deliver(message);
  }

  stopTrying() {
    this.delivery.abort();
    this.giveBack(UNCONFIRMED, true);
  }

  private async deliver(message: Sending) {
    this.delivery = new AbortController();
    const { signal } = this.delivery;
    this.isSlow.value = false;
    const timer = setTimeout(() => (this.isSlow.value ||= !signal.aborted), SLOW_MS);
    try {
      const chatId = await persist(() => transmit(message, signal), signal).finally(() => clearTimeout(timer));
      if (signal.aborted) return;
      this.isSlow.value = false;
      const started = chatId === message.chatId ? undefined : chatId;
      if (started && !message.incidentId) this.moveTo(Outbox.of({ ...this.place, chatId }));
      await Promise.race([this.onAnswered?.(started), sleep(SLOW_MS / 2)]);
      this.sending.value = undefined;
      message.files.forEach(dropFile);
    } catch (error) {
      const hasArrived = STORED_BEFORE.includes(reasonOf(error));
      const stored = hasArrived && (await findStored(message, error, signal));
      if (signal.aborted) return;
      this.giveBack(hasArrived ? ARRIVED : describe(error), INCONCLUSIVE.includes(reasonOf(error)));
      if (stored) this.takeOut(message, stored);
      this.onAnswered?.();
    }
  }

  private giveBack(problem: string, mayBeStored: boolean) {
    const message = this.sending.value!;
    batch(() => {
      if (message.wasTyped) this.prepend(message);
      this.edit({ problem, unconfirmed: this.typed.unconfirmed ?? (mayBeStored ? message : undefined) });
      this.sending.value = undefined;
    });
  }

  /** Leaves only what was typed after a message that is stored. Returns false if its words are no longer there. */
  private takeOut(tried: Sending, { content, attachments }: ChatMessage): boolean {
    if (!tried.wasTyped) return true;
    const { text, files } = this.typed;
    const [first, rest] = [content.trim(), text.trimStart().slice(content.trim().length)];
    if (!text.trimStart().startsWith(first) || !/^ *(\n|$)/.test(rest)) return !text;
    const gone = tried.files.filter(({ name }) => attachments.some((file) => file.name === name));
    this.edit({ text: rest.trimStart(), files: files.filter(({ id }) => !gone.some((file) => file.id === id)) });
    gone.forEach(dropFile);
    return true;
  }

  /** For what was typed before the page knew its place, such as while a chat's first message was on its way. */
  moveTo(other: Outbox) {
    const { problem, unconfirmed } = this.typed;
    other.prepend(this.typed);
    if (problem || unconfirmed) other.edit({ problem, unconfirmed });
    this.saved.value = undefined;
  }

  private prepend({ text, files, correction }: Typed) {
    const later = this.typed;
    const both = [text, later.text].filter(Boolean).join("\n");
    this.edit({ text: both, files: [...files, ...later.files], correction: later.correction ?? correction });
  }
}

function repeats(earlier: Sending, now: Typed): boolean {
  const sent = ({ text, files, correction }: Typed) => [text, files, earlier.as === "guidance" && correction];
  return JSON.stringify(sent(earlier)) === JSON.stringify(sent(now));
}

/** The earlier try for whose sake the service refused this one. */
async function findStored({ chatId, requestId }: Sending, refusal: unknown, signal: AbortSignal) {
  const request = { chatId: infoOf(refusal)?.metadata.chat_id ?? chatId };
  const history = await persist(() => copilot.getChatHistory(request, { signal }), signal).catch(() => undefined);
  return history?.messages.find((message) => message.requestId === requestId);
}

/** Returns the id of the chat that now has the message. */
async function transmit(sending: Sending, signal: AbortSignal): Promise<string | undefined> {
  const { workflowId, chatId, incidentId, turnId, requestId, text: message } = sending;
  if (sending.as === "guidance") {
    const answer = { action: UserAction.INTERVENE, message, workflowYaml: sending.correction?.yaml };
    const request = { ...answer, turnId, expectedSequence: sending.sequence, requestId };
    await firstEvent((signal) => copilot.resumeTurn(request, { signal }), signal);
    return chatId;
  }
  if (sending.as === "steering") {
    try {
      await copilot.steerTurn({ turnId, message, requestId }, { signal });
      return chatId;
    } catch (error) {
      if (reasonOf(error) !== "TURN_ENDED") throw error; // It came too late to steer, so it gets a turn of its own.
    }
  }
  const attachments = await Promise.all(sending.files.map(readFile));
  const request = { workflowId, chatId, incidentId, expectedTurnId: turnId, requestId, message, attachments };
  const bytes = sending.files.reduce((sum, file) => sum + file.size, 0);
  const timeoutMs = 2 * TIMEOUT_MS + Math.round(bytes / SLOWEST_BYTES_PER_MS);
  return (await firstEvent((signal) => copilot.sendMessage(request, { signal, timeoutMs }), signal)).chatId;
}

Outbox.restore();
