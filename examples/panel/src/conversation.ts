// One chat's state, and all that a user can do in it. Each action tells the service and then calls `load`, so a
// reload, a lost connection and an ordinary message all draw the chat in the same way.

import { create, fromJson, toJson } from "@bufbuild/protobuf";
import type { CallOptions } from "@connectrpc/connect";
import { batch, computed, signal } from "@preact/signals";
import type { Attachment, ChatMessage, SendMessageRequest } from "../gen/workflow_copilot/v1/copilot_pb";
import { SendMessageRequestSchema } from "../gen/workflow_copilot/v1/copilot_pb";
import { type Proposal, ProposalState } from "../gen/workflow_copilot/v1/proposal_pb";
import { type TurnEvent, TurnState, type UserAction } from "../gen/workflow_copilot/v1/turn_pb";
import { allPages, copilot, describe, persist, RENEW_MS, reason, reconnecting } from "./api";
import { apply, restore, type TurnView } from "./turn";

/** With only a workflow, the user's latest chat about it. */
export interface Place {
  workflow: string;
  /** A chat's id, or "new". */
  chat?: string;
  incident?: string;
}

export class Conversation {
  readonly chatId = signal("");
  readonly messages = signal<ChatMessage[]>([]);
  readonly turns = signal<TurnView[]>([]);
  readonly proposals = signal(new Map<string, Proposal>());
  /** The id of a proposal that can only be accepted with a merge. */
  readonly stale = signal("");
  /** A message that the service has not stored yet. */
  readonly unsent = signal<SendMessageRequest | undefined>(undefined);
  /** A message that the service refused, for the user to fix. */
  readonly refused = signal<SendMessageRequest | undefined>(undefined);
  readonly problem = signal("");
  readonly acting = signal(true);
  readonly latest = computed(() => this.turns.value.at(-1));
  readonly underWay = computed(() => [TurnState.RUNNING, TurnState.PAUSED].includes(this.latest.value?.state ?? 0));
  private loading = new AbortController();
  private closed = false;

  constructor(readonly place: Place) {
    if (place.chat !== "new") this.chatId.value = place.chat ?? "";
  }

  async open() {
    await this.act(async () => {});
    const kept = sessionStorage.getItem(this.outbox);
    if (!kept) return;
    const { request, steers } = JSON.parse(kept);
    await this.deliver(fromJson(SendMessageRequestSchema, request), steers);
  }

  close() {
    this.closed = true;
    this.loading.abort();
  }

  /** Starts a turn, or steers the one that is under way. */
  send(message: string, attachments: Attachment[] = []) {
    const request = create(SendMessageRequestSchema, {
      message,
      attachments,
      requestId: crypto.randomUUID(),
      workflowId: this.place.workflow,
      chatId: this.chatId.value,
      incidentId: this.place.incident,
    });
    const steers = this.underWay.value && !attachments.length ? this.latest.value?.turnId : undefined;
    try {
      sessionStorage.setItem(
        this.outbox,
        JSON.stringify({ request: toJson(SendMessageRequestSchema, request), steers }),
      );
    } catch {
      // Its files are too large to keep. It is still sent, unless the page is reloaded during the upload.
    }
    return this.deliver(request, steers);
  }

  cancel({ turnId }: TurnView) {
    return this.act(() => copilot.cancelTurn({ turnId }));
  }

  retry({ turnId, lastSequence }: TurnView) {
    return this.act(() => first((call) => copilot.retryTurn({ turnId, expectedSequence: lastSequence }, call)));
  }

  resume({ turnId, lastSequence }: TurnView, action: UserAction, message?: string, workflowYaml?: string) {
    const request = { turnId, expectedSequence: lastSequence, action, message, workflowYaml };
    return this.act(() => first((call) => copilot.resumeTurn(request, call)));
  }

  accept({ proposalId }: Proposal) {
    return this.act(async () => {
      try {
        await copilot.acceptProposal({ proposalId, merge: this.stale.value === proposalId });
      } catch (error) {
        // After a merge that replays worse, the proposal is the merged text, and a plain accept takes it.
        this.stale.value = reason(error) === "STALE_VERSION" || reason(error) === "STALE_CASES" ? proposalId : "";
        if (!this.stale.value) throw error;
      }
    });
  }

  reject({ proposalId }: Proposal) {
    return this.act(() => copilot.rejectProposal({ proposalId }));
  }

  /** Where an unsent message waits out a reload. Its request id makes it safe to send again. */
  private get outbox() {
    return `workflow-copilot:${this.place.workflow}:${this.place.incident ?? ""}`;
  }

  private async deliver(request: SendMessageRequest, steers?: string) {
    this.unsent.value = request;
    const taken = await this.act(async () => {
      if (steers && (await steer(steers, request))) return;
      this.chatId.value = (await first((call) => copilot.sendMessage(request, call))).chatId;
    });
    sessionStorage.removeItem(this.outbox);
    this.unsent.value = undefined;
    if (!taken) this.refused.value = request;
  }

  /** Returns whether the service took the call. */
  private async act(call: () => Promise<unknown>): Promise<boolean> {
    this.acting.value = true;
    this.problem.value = "";
    let taken = true;
    try {
      await persist(call);
    } catch (error) {
      // This reason means that an earlier try got through, or that someone else has answered.
      taken = reason(error) === "STALE_SEQUENCE";
      if (!taken) this.problem.value = describe(error);
    }
    await this.load();
    this.acting.value = false;
    return taken;
  }

  /** Reads the chat, and follows its turn if that is running. */
  private async load() {
    if (this.closed) return;
    this.loading.abort();
    this.loading = new AbortController();
    const { signal } = this.loading;
    const report = (error: unknown) => {
      if (!signal.aborted) this.problem.value = describe(error);
    };
    await persist(() => this.read(signal), signal).catch(report);
    if (this.latest.value?.state !== TurnState.RUNNING || signal.aborted) return;
    persist(() => this.watch(signal), signal).then(() => this.load(), report);
  }

  private async read(signal: AbortSignal) {
    const chatId = this.chatId.value;
    if (!chatId && (this.place.chat || this.place.incident)) return;
    const which = chatId ? { chatId } : { workflowId: this.place.workflow };
    const pages = await allPages((paging) => copilot.getChatHistory({ ...which, ...paging }, { signal }));
    const messages = pages.toReversed().flatMap((page) => page.messages);
    const turnIds = new Set(messages.map((message) => message.turnId).filter(Boolean));
    const turns = await Promise.all([...turnIds].map((turnId) => this.readTurn(turnId, signal)));
    const proposalIds = turns.map((turn) => turn.proposalId).filter(Boolean);
    const proposals = await Promise.all(proposalIds.map((proposalId) => this.readProposal(proposalId, signal)));
    signal.throwIfAborted();
    batch(() => {
      this.chatId.value = pages[0]?.chat?.chatId ?? "";
      this.messages.value = messages;
      this.turns.value = turns;
      this.proposals.value = new Map(proposals.map((proposal) => [proposal.proposalId, proposal]));
      this.unsent.value = undefined;
    });
  }

  private async readTurn(turnId: string, signal: AbortSignal): Promise<TurnView> {
    const known = this.turns.value.find((turn) => turn.turnId === turnId);
    if (known?.state === TurnState.COMPLETED) return known;
    const { turn, steps } = await copilot.getTurn({ turnId, includeSteps: true }, { signal });
    return restore(turn!, steps?.events ?? []);
  }

  private async readProposal(proposalId: string, signal: AbortSignal): Promise<Proposal> {
    const known = this.proposals.value.get(proposalId);
    if (known && known.state !== ProposalState.PENDING) return known;
    return (await copilot.getProposal({ proposalId }, { signal })).proposal!;
  }

  /** Goes on from the last event that was shown, so none is lost or shown twice. */
  private async watch(signal: AbortSignal) {
    if (reconnecting.peek()) await this.read(signal); // A quiet stream would not show that the connection is back.
    let turn = this.latest.value!;
    if (turn.state !== TurnState.RUNNING) return;
    const from = { turnId: turn.turnId, afterSequence: turn.lastSequence };
    for await (const event of copilot.watchTurn(from, { signal, timeoutMs: RENEW_MS })) {
      signal.throwIfAborted();
      turn = apply(turn, event);
      this.turns.value = this.turns.value.with(-1, turn);
    }
  }
}

/** Returns false if the turn had ended, so that the message needs a turn of its own. */
async function steer(turnId: string, { message, requestId }: SendMessageRequest): Promise<boolean> {
  try {
    await copilot.steerTurn({ turnId, message, requestId });
    return true;
  } catch (error) {
    if (reason(error) === "TURN_ENDED") return false;
    throw error;
  }
}

/** A stream's first event says that the request is stored. Hanging up does not stop the turn. */
async function first(open: (call: CallOptions) => AsyncIterable<TurnEvent>): Promise<TurnEvent> {
  const call = new AbortController();
  try {
    for await (const event of open({ signal: call.signal })) return event;
    throw new Error("The stream ended before its first event.");
  } finally {
    call.abort();
  }
}
