// One chat as the service has it, and what a user can do in it.

import { computed, effect, signal } from "@preact/signals";
import type { Chat, ChatMessage } from "../../gen/workflow_copilot/v1/copilot_pb";
import type { Event } from "../../gen/workflow_copilot/v1/event_pb";
import { type Proposal, ProposalState } from "../../gen/workflow_copilot/v1/proposal_pb";
import { type Turn, TurnState, type UserAction } from "../../gen/workflow_copilot/v1/turn_pb";
import { Action } from "./action";
import {
  type Call,
  copilot,
  firstEvent,
  latestVersion,
  pagesOf,
  persist,
  QUICK_TIMEOUT_MS,
  reasonOf,
  workflows,
} from "./api";
import { Live, OF_WORKFLOWS } from "./live";
import { acceptMerged } from "./merge";
import { Outbox, type Place, type Target } from "./outbox";
import { follow, isDeadline } from "./streams";
import { type Activity, apply, restore } from "./turn";

export interface Exchange {
  turn: Turn;
  activity: Activity;
  messages: ChatMessage[];
  proposal?: Proposal;
}

interface Snapshot {
  chat?: Chat;
  exchanges: Exchange[];
  hasEarlier?: boolean;
  pending?: Proposal;
  /** The workflow's latest version. */
  version?: number;
  /** Whether the workflow or its cases have changed since the pending proposal was made. */
  isOutdated?: boolean;
}

const PAGE_SIZE = 40;

export class Conversation {
  readonly live = new Live<Snapshot>(
    (call, before) => this.read(call, before),
    (event) => this.concerns(event),
  );
  readonly action = new Action(this.live);
  /** Apart from `action`, so that nothing keeps a user from stopping a turn. */
  readonly cancelling = new Action(this.live);
  readonly outbox: Outbox;
  private readonly streamed = signal<Activity | undefined>(undefined);
  private pageCount = 1;

  /** The stored turns. A running one also has what its stream has brought since it was read. */
  readonly exchanges = computed(() => {
    const streamed = this.streamed.value;
    return (this.live.value?.exchanges ?? []).map((exchange) => {
      const { turnId, lastSequence, state } = exchange.turn;
      const isNewer =
        state === TurnState.RUNNING && streamed?.turnId === turnId && streamed.lastSequence >= lastSequence;
      return isNewer ? { ...exchange, activity: streamed } : exchange;
    });
  });
  readonly latest = computed(() => this.live.value?.exchanges.at(-1)?.turn);
  readonly messages = computed(() => this.live.value?.exchanges.flatMap(({ messages }) => messages) ?? []);
  readonly isGone = computed(() => reasonOf(this.live.error) === "CHAT_NOT_FOUND");

  /** What a message would be now. It names the turn that the user sees, so the service refuses it if that is old. */
  readonly target = computed((): Target => {
    if (this.isGone.value) return { ...this.place, chatId: "", as: "message" };
    const { state, turnId, lastSequence: sequence } = this.latest.value ?? {};
    const as = state === TurnState.RUNNING ? "steering" : state === TurnState.PAUSED ? "guidance" : "message";
    return { ...this.place, as, turnId, sequence };
  });

  constructor(readonly place: Place) {
    this.outbox = Outbox.of(place);
  }

  /** Follows the chat's running turns, until the returned function is called. */
  follow(): () => void {
    const running = computed(() => this.target.value.as === "steering" && this.target.value.turnId);
    return effect(() => {
      if (!running.value) return;
      const stop = new AbortController();
      const { signal } = stop;
      follow("turn", (stream) => this.catchUp(stream, signal), signal);
      return () => stop.abort();
    });
  }

  send(suggestion?: string) {
    this.action.problem.value = this.cancelling.problem.value = "";
    this.outbox.send(this.target.value, suggestion);
  }

  /** A running turn spends tokens, so this tries sooner and for longer than other actions do. */
  cancel({ turnId }: Turn) {
    this.cancelling.run(({ signal }) =>
      persist(() => copilot.cancelTurn({ turnId }, { signal, timeoutMs: QUICK_TIMEOUT_MS }), signal),
    );
  }

  retry({ turnId, lastSequence }: Turn) {
    const request = { turnId, expectedSequence: lastSequence };
    this.action.run(({ signal }) =>
      firstEvent((signal) => copilot.retryTurn(request, { signal }), signal).catch((error) => {
        if (reasonOf(error) !== "STALE_SEQUENCE") throw error; // Whoever was first, the turn has been tried again.
      }),
    );
  }

  resume({ turnId, lastSequence }: Turn, action: UserAction) {
    const request = { turnId, expectedSequence: lastSequence, action, requestId: crypto.randomUUID() };
    this.action.run(({ signal }) => firstEvent((signal) => copilot.resumeTurn(request, { signal }), signal));
  }

  accept({ proposalId }: Proposal) {
    this.action.run((call) => copilot.acceptProposal({ proposalId }, call));
  }

  mergeAndAccept(preview: Proposal) {
    this.action.run((call) => acceptMerged(preview, call));
  }

  reject({ proposalId }: Proposal) {
    this.action.run((call) => copilot.rejectProposal({ proposalId }, call));
  }

  setAutoAccept(autoAccept: boolean) {
    this.action.run((call) => copilot.updateChat({ chatId: this.place.chatId, autoAccept }, call));
  }

  showEarlier() {
    this.pageCount++;
    return this.live.refresh();
  }

  private concerns({ kind, workflowId }: Event): boolean {
    if (workflowId !== this.place.workflowId) return false;
    if (kind.value && "chatId" in kind.value) return kind.value.chatId === this.place.chatId;
    return OF_WORKFLOWS.includes(kind.case!);
  }

  private async read(call: Call, before?: Snapshot): Promise<Snapshot> {
    const { workflowId, chatId } = this.place;
    if (!chatId) return { exchanges: [] };
    const [pages, version] = await Promise.all([
      pagesOf((paging) => copilot.getChatHistory({ chatId, workflowId, ...paging }, call), {
        pageSize: PAGE_SIZE,
        most: this.pageCount,
      }),
      latestVersion(workflowId, call),
    ]);
    const { chat, pendingProposal: pending, latestTurn } = pages[0]!;
    const known = new Map(before?.exchanges.map((exchange) => [exchange.turn.turnId, exchange]));
    const byTurn = Map.groupBy(
      pages.toReversed().flatMap((page) => page.messages),
      (message) => message.turnId,
    );
    byTurn.delete("");
    const exchanges = await Promise.all(
      [...byTurn].map(([turnId, messages]) => readExchange(turnId, messages, known.get(turnId), pending, call)),
    );
    // A turn that stopped between the calls would be shown beside the proposal that it has just replaced.
    const hasStopped = latestTurn?.state === TurnState.RUNNING && exchanges.at(-1)?.turn.state !== TurnState.RUNNING;
    if (hasStopped) return this.read(call, before);
    const isOutdated = pending && (pending.baseVersion !== version || (await hasOldCases(pending, call)));
    return { chat, exchanges, hasEarlier: Boolean(pages.at(-1)!.nextPageToken), pending, version, isOutdated };
  }

  /** Goes on from the last event that is shown, so none is lost or shown twice. */
  private async catchUp(stream: boolean, signal: AbortSignal) {
    if (signal.aborted) return; // The chat may have gone while this waited for a slot.
    let { activity } = this.exchanges.peek().at(-1)!;
    const { turnId, lastSequence: afterSequence } = activity;
    if (!stream) {
      this.streamed.value = (await readTurn(turnId, { signal })).activity;
      return;
    }
    try {
      for await (const event of copilot.watchTurn({ turnId, afterSequence }, { signal })) {
        this.streamed.value = activity = apply(activity, event);
      }
      await this.live.refresh();
    } catch (error) {
      if (!isDeadline(error)) throw error;
    }
  }
}

async function readTurn(turnId: string, call: Call) {
  const { turn, steps } = await copilot.getTurn({ turnId, includeSteps: true }, call);
  return { turn: turn!, activity: restore(turn!, steps!) };
}

/** Reuses what can no longer change: a turn that was completed or cancelled, and a proposal that was decided. */
async function readExchange(
  turnId: string,
  messages: ChatMessage[],
  known: Exchange | undefined,
  pending: Proposal | undefined,
  call: Call,
): Promise<Exchange> {
  const isOver = known && [TurnState.COMPLETED, TurnState.CANCELLED].includes(known.turn.state);
  const { turn, activity } = isOver ? known : await readTurn(turnId, call);
  const { proposalId } = turn;
  if (!proposalId) return { turn, activity, messages };
  if (pending?.proposalId === proposalId) return { turn, activity, messages, proposal: pending };
  const isDecided = known?.proposal && known.proposal.state !== ProposalState.PENDING;
  const { proposal } = isDecided ? known : await copilot.getProposal({ proposalId }, call);
  return { turn, activity, messages, proposal };
}

async function hasOldCases({ workflowId, casesChange }: Proposal, call: Call): Promise<boolean> {
  if (!casesChange) return false;
  return ((await workflows.getCases({ workflowId }, call)).cases?.revision ?? 0) !== casesChange.baseRevision;
}
