"""People at clients. Each writes down what they were told and what they agreed to, for the audit."""

import asyncio
import contextlib
import random
from collections import Counter
from dataclasses import dataclass, field

import grpc

from tests.chaos import model
from tests.support.calls import eventually
from tests.support.turns import WORKFLOW, kind, waiting
from workflow_copilot.client import CallError, Client
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.event_pb2 import StreamEventsRequest
from workflow_copilot.v1.proposal_pb2 import PROPOSAL_STATE_ACCEPTED
from workflow_copilot.v1.turn_pb2 import ERROR_CODE_INTERNAL, UserAction

TURNS_OF_A_CHAT = 6
TURN_SECONDS = 120


@dataclass
class Sent:
    """One message, with its turn as the clients saw it."""

    request: pb.SendMessageRequest
    guidance: list = field(default_factory=list)
    steering: dict = field(default_factory=dict)
    """Each message that was sent into the turn, and whether that was acknowledged."""
    events: list = field(default_factory=list)
    watched: list = field(default_factory=list)
    """By a second client, over a connection of its own."""
    timed_out: bool = False


@dataclass
class Ledger:
    sent: list = field(default_factory=list)
    accepted: dict = field(default_factory=dict)
    """The text of each proposal that its user, or their auto-accept, accepted."""
    followed: list = field(default_factory=list)
    """For each follower of the event log, the events that it got."""
    read_by_model: Counter = field(default_factory=Counter)
    """For each steering message, the most times that one request to the model held it."""
    runs: dict = field(default_factory=dict)
    """For each of Skyvern's runs, the block and the reason of its failure, or None if it completed."""
    surprises: list = field(default_factory=list)
    tally: Counter = field(default_factory=Counter)


class User:
    """Sends one message at a time. Each connection is to the first of `addresses`, shuffled, that answers."""

    def __init__(self, addresses, ledger, seed, drop_rate=0.25, steer_rate=0.3):
        self._addresses, self._ledger, self._seed, self._drop_rate = addresses, ledger, seed, drop_rate
        self._steer_rate = steer_rate
        self._chat_id, self._turns_left, self._auto_accept = "", 0, False

    async def take_turn(self, number):
        self._random = random.Random(f"{self._seed}/{number}")
        if not self._turns_left:
            self._chat_id, self._turns_left, self._auto_accept = "", TURNS_OF_A_CHAT, self._random.random() < 0.2
        self._turns_left -= 1
        request = pb.SendMessageRequest(
            message=model.message(number, model.PLANS[number % len(model.PLANS)]),
            request_id=f"message-{number}",
            chat_id=self._chat_id,
            workflow_yaml=None if self._chat_id else WORKFLOW,
            auto_accept=self._auto_accept,
        )
        self._ledger.sent.append(sent := Sent(request))
        try:
            async with asyncio.timeout(TURN_SECONDS), asyncio.TaskGroup() as self._beside:
                await self._follow_to_end(sent, number)
        except* TimeoutError:
            sent.timed_out, self._turns_left = True, 0
        except* CallError as errors:
            self._ledger.surprises += [
                f"{request.request_id}: {e.code.name} {e.reason}: {e}" for e in errors.exceptions
            ]
            self._turns_left = 0

    async def _follow_to_end(self, sent, number):
        cancelling = number % 7 == 3
        closing = await self._follow(sent, lambda client: client.send(sent.request), cancelling)
        self._chat_id = closing.chat_id
        while kind(closing) in ("error", "user_action_required"):
            if kind(closing) == "error" and (not closing.error.retryable or closing.error.code == ERROR_CODE_INTERNAL):
                self._ledger.surprises.append(f"{sent.request.request_id}: {closing.error.message}")
                return
            if cancelling and kind(closing) == "error":
                return  # An answer would race with the cancel.
            closing = await self._follow(sent, self._answer(sent, closing, number, cancelling), cancelling)
        self._ledger.tally[f"turns {kind(closing)}"] += 1
        if closing.completed.HasField("proposal"):
            await self._decide(closing.completed.proposal)

    def _answer(self, sent, closing, number, cancelling):
        if kind(closing) == "error":
            self._ledger.tally["errors retried"] += 1
            return lambda client: client.retry(closing)
        self._ledger.tally["pauses answered"] += 1
        guidance = f"Guidance {closing.sequence} for number {number}"
        own_draft = waiting(model.wait_for(number))
        answers = [("CONTINUE", "", None), ("INTERVENE", guidance, None), ("INTERVENE", "", own_draft)]
        action, message, draft = self._random.choice([("STOP", "", None), *([] if cancelling else answers)])
        sent.guidance += filter(None, [message])
        return lambda client: client.resume(closing, UserAction.Value(f"USER_ACTION_{action}"), message, draft)

    async def _follow(self, sent, begin, cancelling=False):
        """Read events until the turn comes to rest. A client may vanish on the way, and then a new one goes on."""
        known, drops = len(sent.events), 0
        while True:
            dropping = drops < 3 and self._random.random() < self._drop_rate
            async with self._connect() as client:
                repeated = drops and len(sent.events) == known
                if len(sent.events) > known:
                    events = client.watch(sent.events[-1].turn_id, sent.events[-1].sequence)
                else:
                    events = begin(client)
                try:
                    async with asyncio.timeout(self._random.random() ** 3 if dropping else None):
                        await self._read(sent, events, cancelling)
                    return sent.events[-1]
                except TimeoutError:
                    drops += 1
                    self._ledger.tally["clients dropped"] += 1
                except CallError as error:
                    if error.reason != "STALE_SEQUENCE" or not (repeated or cancelling):
                        raise
                    # The vanished client's answer got through, or a cancel ended the pause.
                    await self._read(sent, client.watch(sent.events[-1].turn_id, sent.events[-1].sequence))
                    return sent.events[-1]

    async def _read(self, sent, events, cancelling=False):
        async with contextlib.aclosing(events):
            async for event in events:
                sent.events.append(event)
                if len(sent.events) == 1 and self._random.random() < 0.3:
                    self._beside.create_task(self._watch(sent))
                if len(sent.events) in (2, 12) and self._random.random() < self._steer_rate:
                    self._beside.create_task(self._steer(sent, self._random.random() ** 3))
                if len(sent.events) == 3 and cancelling:
                    self._beside.create_task(self._call("CancelTurn", pb.CancelTurnRequest(turn_id=event.turn_id)))

    async def _steer(self, sent, delay):
        await asyncio.sleep(delay)
        text = f"Steering {len(sent.events)} for {sent.request.request_id}."
        if text in sent.steering:
            return
        sent.steering[text] = False
        try:
            await self._call(
                "SteerTurn", pb.SteerTurnRequest(turn_id=sent.events[0].turn_id, message=text, request_id=text)
            )
        except CallError as error:
            if error.reason != "TURN_ENDED":
                raise
        else:
            sent.steering[text] = True
            self._ledger.tally["turns steered"] += 1

    async def _watch(self, sent):
        async with self._connect() as client:
            async for event in client.watch(sent.events[0].turn_id):
                sent.watched.append(event)

    async def _decide(self, proposal):
        luck = self._random.random()
        if self._auto_accept and proposal.state == PROPOSAL_STATE_ACCEPTED:
            self._ledger.accepted[proposal.proposal_id] = proposal.workflow_yaml
        elif luck < 0.5:
            self._ledger.accepted[proposal.proposal_id] = proposal.workflow_yaml
            await self._call("AcceptProposal", pb.AcceptProposalRequest(proposal_id=proposal.proposal_id))
            self._ledger.tally["proposals accepted"] += 1
        elif luck < 0.8:  # The rest stay pending, for the next turn to build on.
            await self._call("RejectProposal", pb.RejectProposalRequest(proposal_id=proposal.proposal_id))
            self._ledger.tally["proposals rejected"] += 1

    async def _call(self, method, request):
        """Make a call until it gets through.

        The service config's retries are over in seconds, and an outage may last longer.
        """
        while True:
            async with self._connect() as client:
                try:
                    return await getattr(client.copilot, method)(request)
                except grpc.aio.AioRpcError as raw:
                    if not (error := CallError(raw)).transient:
                        raise error from None
            await asyncio.sleep(0.2)

    def _connect(self):
        addresses = self._random.sample(self._addresses, len(self._addresses))
        return Client(
            f"ipv4:{','.join(addresses)}",
            patience=TURN_SECONDS,
            on_drop=lambda _: self._ledger.tally.update(["streams attached again"]),
        )


async def follow_log(addresses, ledger):
    """Follow the event log from its start, at whichever replica answers, until cancelled."""
    ledger.followed.append(events := [])
    async with Client(
        f"ipv4:{','.join(addresses)}",
        patience=TURN_SECONDS,
        on_drop=lambda _: ledger.tally.update(["followers attached again"]),
    ) as client:
        try:
            async for event in client.follow_events():
                events.append(event)
        except CallError as error:
            ledger.surprises.append(f"a follower: {error.code.name} {error.reason}: {error}")


async def until_followers_catch_up(address, ledger):
    """Wait until every follower has the log's last event. One that never does is left for the audit to count."""
    async with Client(address) as client:
        last = await anext(aiter(client.events.StreamEvents(StreamEventsRequest(from_now=True), wait_for_ready=True)))
    with contextlib.suppress(AssertionError):
        await eventually(lambda: all(len(events) >= last.cursor for events in ledger.followed))
