"""TurnContext, through which the agent, its tools and the slash commands work on a running turn."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Concatenate

from workflow_copilot import telemetry
from workflow_copilot.copilot import draft_jobs, proposals
from workflow_copilot.copilot.checkpoint import Checkpoint, Question
from workflow_copilot.copilot.draft import DraftChecker
from workflow_copilot.copilot.endings import TRANSITIONS, Ending, paragraphs
from workflow_copilot.copilot.journal import Journal
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import billed_tokens
from workflow_copilot.proof.cases.saved import RebasedCases
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, turns
from workflow_copilot.store.database import P, T
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.usage import Bill, spend
from workflow_copilot.v1.copilot_pb2 import Chat
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.turn_pb2 import (
    DraftChanged,
    Progress,
    ResponseType,
    Stage,
    StreamError,
    TurnCompleted,
    TurnEvent,
    Usage,
    UserActionRequired,
)
from workflow_copilot.workflow import WorkflowText


class TurnContext:
    """A running turn: its checkpoint, with the methods that emit its events, save it and end it."""

    def __init__(
        self,
        resources: Resources,
        organization: Organization,
        journal: Journal,
        checkpoint: Checkpoint,
        early_check: Awaitable[draft_jobs.Checked] | None,
    ) -> None:
        self.resources = resources
        self.settings = resources.settings
        self.organization = organization
        self.model_id = organization.model or self.settings.model
        self.journal = journal
        self.row = journal.turn
        self.today = datetime.fromtimestamp(self.row.create_time // 1_000_000, UTC).date().isoformat()
        """The date on which the turn began, which stays its date after a pause or a takeover."""
        self.checkpoint = checkpoint
        self.request = checkpoint.request
        self.draft = checkpoint.draft
        self.conversation = checkpoint.conversation
        self.evidence = checkpoint.evidence
        self.budget = checkpoint.budget
        self.checker = DraftChecker(resources, organization.name, checkpoint.draft, early_check)
        self._clock = time.monotonic()
        self._unbilled = Bill(self.model_id)

    # Work on the draft

    def for_worker(self, text: str) -> WorkflowText:
        """Wrap a workflow's text as an argument for a worker's job. Parsing it here would block the event loop."""
        return self.resources.text(self.organization.name, text)

    async def on_draft(self, job: Callable[Concatenate[WorkflowText, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `job(the draft's current text, *args)` in a worker."""
        return await self.resources.workers.run(job, self.for_worker(self.draft.text), *args, **kwargs)

    async def redact(self, text: str) -> str:
        """Return a text without the draft's secrets."""
        checked = await self.checker.checked()
        if checked.masked == checked.text:  # Most drafts have no secret.
            return text
        return await self.on_draft(draft_jobs.redact, text)

    async def redact_message(self, text: str) -> str:
        """Return a user's message without the draft's secrets, and redact the stored copy too.

        A later draft may no longer have the secret, and could then not redact it in the chat's history.
        """
        redacted = await self.redact(text)
        if redacted != text:
            await self.resources.database.write(chats.replace_content, self.row.chat_id, text, redacted)
        return redacted

    async def replay(self, cases: RebasedCases | None = None) -> ReplayReport:
        """Replay the workflow's stored runs on the draft, run its cases, and return the report."""
        on_begin = partial(self.progress, Stage.STAGE_CHECKING, "Replaying past runs")
        return await self.checker.replay(cases or await self.checker.cases(), self.checkpoint.incident_id, on_begin)

    # Events

    def progress(self, stage: Stage.ValueType, message: str, block_label: str = "") -> None:
        self.journal.emit(TurnEvent(progress=Progress(stage=stage, message=message, block_label=block_label)))

    def say(self, text: str) -> None:
        """Append the service's own text to the reply that the user sees."""
        self.journal.text(self.conversation.segment, text)
        self.conversation.said.append(text)

    async def announce_draft(self, before: str) -> None:
        """Emit a DraftChanged event if the draft's text is no longer `before`.

        The caller must save next and await nothing else, so that GetTurn never shows an older draft than the event.
        """
        if self.draft.text != before:
            change = await self.on_draft(draft_jobs.change_event, self.draft.base.yaml, before)
            self.journal.emit(TurnEvent(draft_changed=DraftChanged.FromString(change)))

    # Saving and billing

    def count_usage(self, usage: Usage) -> None:
        self.budget.count_usage(usage)
        self._unbilled.add(usage, billed_tokens(usage))

    def count_time(self) -> None:
        """Add the time since this method was last called to the turn's running time."""
        now = time.monotonic()
        self.budget.spent.seconds += now - self._clock
        self._clock = now

    async def save(self, also: Callable[[Tx], Awaitable[None]] | None = None, *, lock_chat: bool = False) -> None:
        """Commit the buffered events, the checkpoint, the token usage and whatever `also` writes. Raises Fenced."""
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

    async def save_file(self, content: bytes, file_id: str = "") -> str:
        """Store a file with the chat, and return its id. Of several files with one id, the first is kept."""
        file_id = file_id or chats.file_id(content)
        await self.journal.commit(
            lambda tx: chats.add_file(tx, self.row.organization, self.row.chat_id, file_id, content)
        )
        return file_id

    async def read_file(self, file_id: str) -> bytes:
        return await self.resources.database.read_committed(chats.get_file, self.row.chat_id, file_id)

    async def bill_the_rest(self) -> None:
        """Bill the tokens used since the last save. There are some only if the turn was cancelled or taken over."""
        if self._unbilled.quota_tokens:
            with contextlib.suppress(ServiceError):
                await self.resources.database.write(self._bill)

    async def _bill(self, tx: Tx) -> None:
        """Add the unbilled tokens to the organization's usage. This must be the last statement of its transaction.

        They count as billed from here on, since a task that is cancelled during a commit never learns its outcome.
        """
        if self._unbilled.quota_tokens:
            await spend(tx, self.organization.name, self._unbilled)
            self._unbilled = Bill(self.model_id)

    # Pausing and ending

    async def finish(self) -> None:
        """Complete the turn: with a proposal if it changed the text or added cases, or else with only its reply."""
        if not self.checkpoint.has_proposal:
            # A draft that was changed back to the user's own text withdraws the pending proposal.
            reply = TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_REPLY)
            return await self._complete(reply, withdraw=self.draft.has_changed)
        self.progress(Stage.STAGE_CHECKING, "Preparing the proposal")
        cases = await self.checker.cases()
        if why := self.checker.why_cases_left_out:
            self.say(f"The new cases are left out: {await self.redact(why)}.")
        replay = await self.replay(cases)
        saving = await self.checker.saving(replay)
        proposal = await proposals.build(self.resources, self.row, self.checkpoint, replay, cases, saving)
        return await self._complete(TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_PROPOSAL, proposal=proposal))

    async def ask(self, question: Question) -> None:
        """Complete the turn with a question to the user. Any edits are sent as `draft_yaml`, and make no proposal."""
        if question.text not in paragraphs(self.conversation.said):
            self.say(question.text)
        answer = TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_QUESTION, options=question.options)
        if self.draft.is_edited:
            self.say("Nothing is proposed yet. This turn's edits are not kept, so I will start again from your answer.")
            answer.draft_yaml = self.draft.text
        await self._complete(answer)

    async def pause(self, question: UserActionRequired) -> None:
        await self._end(lambda ending: ending.pause(self.checkpoint, question))

    async def fail(self, error: StreamError) -> None:
        await self._end(lambda ending: ending.fail(error, self.budget.usage_to_wire()))

    async def _complete(self, answer: TurnCompleted, withdraw: bool = False) -> None:
        answer.message = paragraphs(self.conversation.said)
        answer.usage.CopyFrom(self.budget.usage_to_wire())
        await self._end(lambda ending: ending.complete(self.checkpoint, answer, withdraw))

    async def _end(self, how: Callable[[Ending], Awaitable[TurnEvent]]) -> None:
        async def write(tx: Tx, chat: Chat, last_sequence: int) -> TurnEvent:
            closing = await how(Ending(tx, self.row, chat, last_sequence, self.request.author))
            await self._bill(tx)
            return closing

        closing = await self.journal.close(write)
        state = TRANSITIONS["running", closing.WhichOneof("event") or ""]
        telemetry.TURNS.labels(state).inc()
        telemetry.log.info("turn stopped running", state=state, **self.budget.usage)
