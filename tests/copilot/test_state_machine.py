"""Random sequences of calls, faults and restarts, judged against the promises after every step."""

import asyncio
import contextlib
import os
import tempfile
from unittest import mock

import grpc
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support import turns as calls
from tests.support.calls import eventually
from tests.support.service import Stubs
from tests.support.turns import DONE, HANG, WORKFLOW, kind, set_wait, waiting
from workflow_copilot.server.app import serve
from workflow_copilot.settings import Settings
from workflow_copilot.store import turns as stored_turns
from workflow_copilot.testing import ScriptedModel, Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TurnState

# What the model does, by the state in which that leaves the turn.
OUTCOMES = st.sampled_from(["reply", "proposal", "paused", "failed", "failed for good", "running"])
CLOSED_BY = {
    "completed": "completed",
    "paused": "user_action_required",
    "failed": "error",
    "failed for good": "error",
    "cancelled": "cancelled",
}


class Chat(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.loop = asyncio.Runner()
        self.stack, self.replica = contextlib.AsyncExitStack(), contextlib.AsyncExitStack()
        self.edits = 100
        # What a client that remembers everything expects.
        self.state, self.rests, self.log = "completed", 1, []
        self.sent, self.texts, self.pending, self.draft_is_broken = ["/help"], [WORKFLOW], None, False
        self.loop.run(self.open())

    async def open(self):
        self.model = await self.stack.enter_async_context(ScriptedModel(record=False))
        self.stack.enter_context(mock.patch.dict(os.environ, ANTHROPIC_BASE_URL=self.model.url))
        self.database = f"sqlite:///{self.stack.enter_context(tempfile.TemporaryDirectory())}/db"
        self.stack.push_async_callback(self.replica.aclose)
        await self.start()
        first = (await calls.send(self.service, "/help"))[0]
        self.chat_id, self.turn_id, self.workflow_id = first.chat_id, first.turn_id, first.started.workflow_id

    async def start(self):
        quick = Settings(database=self.database, listen="127.0.0.1:0", model_backoff_seconds=0.001, max_retries=1)
        self.serving = await self.replica.enter_async_context(serve(quick))
        self.service = Stubs(self.serving.address)
        self.replica.push_async_callback(self.service.channel.close)

    def teardown(self):
        self.loop.run(self.stack.aclose())
        self.loop.close()

    def attempt(self, allowed, call):
        """The call must succeed exactly when the promises allow it."""
        try:
            result = self.loop.run(call)
        except grpc.aio.AioRpcError as error:
            assert not allowed, error
            assert error.code() in (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.ABORTED)
            return None
        assert allowed
        return result or True

    def go(self, allowed, outcome, open_stream):
        self.edits += 1
        edit = set_wait(self.edits)
        steps = {
            "reply": [edit, DONE] if self.draft_is_broken else [DONE],
            "proposal": [edit, DONE],
            "paused": [set_wait(-self.edits)],
            "failed": [Step(text="Hal", fault="cut")] * 4,
            "failed for good": [Step(status=401)],
            "running": [HANG],
        }[outcome]

        async def read():
            if allowed:
                self.model.play(*steps)
            stream = open_stream()
            if outcome == "running":
                events = await calls.read_until(stream, "text_delta")
                stream.cancel()
                return events
            return [event async for event in stream]

        if not (events := self.attempt(allowed, read())):
            return False
        if events[0].sequence == 1:
            self.turn_id, self.rests, self.log = events[0].turn_id, 0, []
        self.rests += outcome != "running"
        self.state = "completed" if outcome in ("reply", "proposal") else outcome
        self.draft_is_broken |= outcome == "paused"
        if self.state == "completed":
            assert events[-1].completed.HasField("proposal") == (edit in steps)
            if edit in steps:
                self.pending = events[-1].completed.proposal
                assert self.pending.workflow_yaml == waiting(self.edits)
        return True

    @rule(outcome=OUTCOMES)
    def send(self, outcome):
        allowed, message = self.state not in ("running", "paused"), f"message {self.edits}"
        if allowed:
            self.draft_is_broken = False
        if self.go(allowed, outcome, lambda: calls.open_turn(self.service, message, chat_id=self.chat_id)):
            self.sent.append(message)

    @rule(outcome=OUTCOMES, stale=st.sampled_from([0, 1]))
    def resume(self, outcome, stale):
        request = pb.ResumeTurnRequest(turn_id=self.turn_id, action="USER_ACTION_CONTINUE", expected_sequence=stale)
        self.go(self.state == "paused" and not stale, outcome, lambda: self.service.copilot.ResumeTurn(request))

    @rule(outcome=OUTCOMES)
    def retry(self, outcome):
        request = pb.RetryTurnRequest(turn_id=self.turn_id)
        self.go(self.state == "failed", outcome, lambda: self.service.copilot.RetryTurn(request))

    @rule()
    def cancel(self):
        self.attempt(True, self.unary(self.service.copilot.CancelTurn, pb.CancelTurnRequest(turn_id=self.turn_id)))
        if self.state in ("running", "paused"):
            self.state, self.rests = "cancelled", self.rests + 1

    async def unary(self, rpc, request):
        return await rpc(request)

    @precondition(lambda self: self.pending and self.state != "failed")
    @rule(accepting=st.booleans())
    def decide(self, accepting):
        rpc, request = (
            (self.service.copilot.AcceptProposal, pb.AcceptProposalRequest)
            if accepting
            else (self.service.copilot.RejectProposal, pb.RejectProposalRequest)
        )
        if self.attempt(
            self.state not in ("running", "paused"), self.unary(rpc, request(proposal_id=self.pending.proposal_id))
        ):
            self.texts += [self.pending.workflow_yaml] * accepting
            self.pending = None

    @rule()
    def restart(self):
        async def again():
            await self.replica.aclose()
            self.model.play(HANG)
            await eventually(lambda: not self.model.open_calls)
            await self.start()
            await eventually(lambda: self.state != "running" or self.model.open_calls)

        self.loop.run(again())

    @invariant()
    def the_promises_hold(self):
        self.loop.run(self.check())

    async def check(self):
        chat = await calls.history(self.service, self.chat_id, page_size=200)
        assert chat.latest_turn.state == TurnState.Value(f"TURN_STATE_{self.state.split()[0].upper()}")
        assert [m.content for m in chat.messages if m.sender == pb.SENDER_USER] == self.sent
        errors = [m for m in chat.messages if m.HasField("error") and m.turn_id == self.turn_id]
        assert len(errors) == self.state.startswith("failed")
        assert chat.pending_proposal.proposal_id == (self.pending.proposal_id if self.pending else "")

        workflow = await calls.stored(self.service, self.workflow_id)
        assert (workflow.version, workflow.yaml) == (len(self.texts), self.texts[-1])

        log = await self.serving.resources.database.read(stored_turns.events_after, self.turn_id, 0)
        assert [event.sequence for event in log] == list(range(1, len(log) + 1)) and log[: len(self.log)] == self.log
        assert sum(kind(event) in calls.CLOSING for event in log) == self.rests
        assert self.state == "running" or kind(log[-1]) == CLOSED_BY[self.state]
        self.log = log


TestChat = Chat.TestCase
TestChat.settings = settings(max_examples=8, stateful_step_count=25)
