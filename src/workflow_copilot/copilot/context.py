"""A running turn, as the agent, its tools and the slash commands see it.

Tells clients that the draft has changed.
"""

import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from workflow_copilot import telemetry
from workflow_copilot.copilot import draft_jobs, proposals, states
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.copilot.draft import Draft, DraftCases
from workflow_copilot.copilot.endings import Ending, paragraphs
from workflow_copilot.copilot.journal import Journal
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import Model, ModelFault, billed_tokens
from workflow_copilot.proof.cases.saved import RebasedCases
from workflow_copilot.proof.prover import replay_runs
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, turns
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.usage import Bill, spend
from workflow_copilot.v1.copilot_pb2 import Chat
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.turn_pb2 import (
    DraftChanged,
    ErrorCode,
    Progress,
    ResponseType,
    Stage,
    StreamError,
    TurnCompleted,
    TurnEvent,
    Usage,
    UserActionRequired,
)


class TurnContext:
    def __init__(
        self,
        resources: Resources,
        organization: Organization,
        journal: Journal,
        checkpoint: Checkpoint,
    ):
        self.resources = resources
        self.settings = resources.settings
        self.organization = organization
        self.journal = journal
        self.row = journal.turn
        self.checkpoint = checkpoint
        self.draft = Draft(resources, organization.name, checkpoint)
        self.cases = DraftCases(resources, organization.name, checkpoint)
        self.model_id = organization.model or self.settings.model
        self.effort = organization.effort or self.settings.effort
        self._clock = time.monotonic()
        self._unbilled = Bill(self.model_id)
        self._replayed: tuple[tuple[str, RebasedCases], ReplayReport] | None = None

    @property
    def model(self) -> Model:
        if self.resources.model is None:  # Retryable, since another replica, or this one later, may have them.
            raise ModelFault(ErrorCode.ERROR_CODE_MODEL_UNAVAILABLE, "this replica has no model credentials")
        return self.resources.model

    # The draft's secrets

    async def redact(self, text: str) -> str:
        checked = await self.draft.checked()
        if checked.masked == checked.text:  # Most drafts have none.
            return text
        return await self.draft.work(draft_jobs.redact, text)

    async def redact_message(self, text: str) -> str:
        """Mask the workflow's secrets in a user's message, in the history too: later drafts may not know them."""
        redacted = await self.redact(text)
        if redacted != text:
            await self.resources.database.write(chats.replace_content, self.row.chat_id, text, redacted)
        return redacted

    # Past runs

    async def replay(self, rebased: RebasedCases | None = None) -> ReplayReport:
        """What the draft would have done in the workflow's stored runs, and does in its cases."""
        base, draft, rebased = self.checkpoint.base, self.checkpoint.draft, rebased or await self.cases.rebased()
        if self._replayed is None or self._replayed[0] != (draft, rebased):
            begin = partial(self.progress, Stage.STAGE_CHECKING, "Replaying past runs")
            organization, incident_id = self.organization.name, self.checkpoint.incident_id
            report = await replay_runs(
                self.resources, organization, base.workflow_id, draft, base.yaml, begin, rebased, incident_id
            )
            self._replayed = (draft, rebased), report
        return self._replayed[1]

    # The stream

    def progress(self, stage: Stage.ValueType, message: str, block_label: str = "") -> None:
        self.journal.emit(TurnEvent(progress=Progress(stage=stage, message=message, block_label=block_label)))

    def say(self, text: str) -> None:
        """Stream a whole segment that no model call wrote."""
        self.journal.text(self.checkpoint.segment, text)
        self.checkpoint.said.append(text)

    # The store

    def count_usage(self, usage: Usage) -> None:
        self.checkpoint.count_usage(usage)
        self._unbilled.add(usage, billed_tokens(usage))

    def count_time(self) -> None:
        now = time.monotonic()
        self.checkpoint.budget.seconds += now - self._clock
        self._clock = now

    async def save(self, also: Callable[[Tx], Awaitable[None]] | None = None, *, lock_chat: bool = False) -> None:
        """Commit the waiting events, the checkpoint and whatever `also` writes, or raise Fenced."""
        self.count_time()
        body = self.checkpoint.encode()

        async def write(tx: Tx) -> None:
            await turns.save_checkpoint(tx, self.row, body)
            if self.row.crashes:
                await turns.reset_crashes(tx, self.row.id)
            if also:
                await also(tx)
            await self._bill(tx)

        await self.journal.commit(write, lock_chat=lock_chat)

    async def bill_the_rest(self) -> None:
        """For a turn that was cancelled or lost before it could save."""
        if self._unbilled.quota_tokens:
            with contextlib.suppress(ServiceError):
                await self.resources.database.write(self._bill)

    async def _bill(self, tx: Tx) -> None:
        """Bill the tokens that are not billed yet. This must be the last statement of its transaction.

        They count as billed from here on, since a task that is cancelled during a commit never learns its outcome.
        """
        if self._unbilled.quota_tokens:
            await spend(tx, self.organization.name, self._unbilled)
            self._unbilled = Bill(self.model_id)

    # Coming to rest

    async def finish(self) -> None:
        """Complete the turn: with a proposal if it changed the draft or offers cases, else with a reply."""
        checkpoint = self.checkpoint
        if checkpoint.has_proposal:
            self.progress(Stage.STAGE_CHECKING, "Preparing the proposal")
            rebased = await self.cases.rebased()
            if self.cases.left_out:
                self.say(f"The new cases are left out: {await self.redact(self.cases.left_out)}.")
            proposal = await proposals.build(self.resources, self.row, checkpoint, await self.replay(rebased), rebased)
            await self._complete(TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_PROPOSAL, proposal=proposal))
        else:  # If it changed back to what the user has, the pending proposal was taken back.
            reply = TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_REPLY)
            await self._complete(reply, withdraw=checkpoint.has_changed)

    async def ask(self, question: str, options: list[str]) -> None:
        if question not in paragraphs(self.checkpoint.said):
            self.say(question)
        answer = TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_QUESTION, options=options)
        if self.checkpoint.draft != self.checkpoint.starting_draft:
            self.say("Nothing is proposed yet: I have set this turn's edits aside until you answer.")
            answer.draft_yaml = self.checkpoint.draft
        await self._complete(answer)

    async def _complete(self, answer: TurnCompleted, withdraw: bool = False) -> None:
        answer.message = paragraphs(self.checkpoint.said)
        answer.usage.CopyFrom(self.usage())
        await self._end(lambda ending: ending.complete(self.checkpoint, answer, withdraw))

    def usage(self) -> Usage:
        known = Usage.DESCRIPTOR.fields_by_name
        return Usage(**{name: min(count, 2**32 - 1) for name, count in self.checkpoint.usage.items() if name in known})

    async def pause(self, question: UserActionRequired) -> None:
        await self._end(lambda ending: ending.pause(self.checkpoint, question))

    async def fail(self, error: StreamError) -> None:
        await self._end(lambda ending: ending.fail(error, self.usage()))

    async def _end(self, how: Callable[[Ending], Awaitable[TurnEvent]]) -> None:
        async def write(tx: Tx, chat: Chat, last_sequence: int) -> TurnEvent:
            closing = await how(Ending(tx, self.row, chat, last_sequence))
            await self._bill(tx)
            return closing

        closing = await self.journal.close(write)
        state = states.TRANSITIONS["running", closing.WhichOneof("event") or ""]
        telemetry.TURNS.labels(state).inc()
        telemetry.log.info("turn came to rest", state=state, **self.checkpoint.usage)


async def announce_draft(turn: TurnContext, before: str) -> None:
    """If the draft is no longer `before`. Save next, awaiting nothing else, so that GetTurn never lags the event."""
    checkpoint = turn.checkpoint
    if checkpoint.draft != before:
        change = await turn.draft.work(draft_jobs.change_event, checkpoint.base.yaml, before)
        turn.journal.emit(TurnEvent(draft_changed=DraftChanged.FromString(change)))
