"""A running turn, as the agent, its tools and the slash commands see it."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Concatenate

from workflow_copilot import telemetry
from workflow_copilot.copilot import drafts, proposals, states
from workflow_copilot.copilot.checkpoint import Checkpoint, Mend
from workflow_copilot.copilot.endings import Ending, paragraphs
from workflow_copilot.copilot.journal import Journal
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import Model, ModelFault, billed_tokens
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, chats, organizations, turns
from workflow_copilot.store.database import P, T
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.turn_pb2 import (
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
from workflow_copilot.workflow import Diagnostic, Repaired, new_errors
from workflow_copilot.workflow.masking import mask, redact


class TurnContext:
    def __init__(self, resources: Resources, organization: Organization, journal: Journal, checkpoint: Checkpoint):
        self.resources = resources
        self.settings = resources.settings
        self.organization = organization
        self.journal = journal
        self.row = journal.turn
        self.checkpoint = checkpoint
        self.model_id = organization.model or self.settings.model
        self.effort = organization.effort or self.settings.effort
        self._clock = time.monotonic()
        self._unbilled_tokens = 0
        self._old: Sequence[Diagnostic] | None = None
        self._checked: tuple[str, Sequence[Diagnostic]] | None = None
        self._masked: tuple[str, str] | None = None

    @property
    def model(self) -> Model:
        if self.resources.model is None:  # Retryable, since another replica, or this one later, may have them.
            raise ModelFault(ErrorCode.ERROR_CODE_MODEL_UNAVAILABLE, "this replica has no model credentials")
        return self.resources.model

    # The draft

    async def work(self, task: Callable[Concatenate[str, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a pure function of the draft, in a worker if the draft is large."""
        return await self.resources.workers.run(task, self.checkpoint.draft, *args, **kwargs)

    async def diagnostics(self) -> Sequence[Diagnostic]:
        if self._checked is None or self._checked[0] != self.checkpoint.draft:
            self._checked = self.checkpoint.draft, await self.work(drafts.diagnose, self.settings.limits)
        return self._checked[1]

    async def old_diagnostics(self) -> Sequence[Diagnostic]:
        if self._old is None:
            start = self.checkpoint.starting_draft
            self._old = await self.resources.workers.run(drafts.old_diagnostics, start, self.settings.limits)
        return self._old

    async def own_errors(self) -> list[Diagnostic]:
        """The draft's errors that are of this turn's making."""
        if self.checkpoint.draft == self.checkpoint.starting_draft:
            return []
        errors = drafts.errors_among(await self.diagnostics())
        return new_errors(await self.old_diagnostics(), errors) if errors else []

    def adopt(self, result: Repaired) -> None:
        self.checkpoint.edited_yaml = result.text
        self.checkpoint.repairs += [Mend.model_validate(repair, from_attributes=True) for repair in result.repairs]
        self._checked = result.text, result.diagnostics

    async def masked_draft(self) -> str:
        if self._masked is None or self._masked[0] != self.checkpoint.draft:
            self._masked = self.checkpoint.draft, await self.work(mask)
        return self._masked[1]

    async def has_secrets(self) -> bool:
        return await self.masked_draft() != self.checkpoint.draft

    async def without_secrets(self, text: str) -> str:
        if not await self.has_secrets():  # Most drafts have none.
            return text
        return await self.resources.workers.run(redact, text, self.checkpoint.draft)

    async def scrub_message(self, text: str) -> str:
        """Mask the workflow's secrets in a user's message, in the history too: later drafts may not know them."""
        scrubbed = await self.without_secrets(text)
        if scrubbed != text:
            await self.resources.database.write(chats.replace_content, self.row.chat_id, text, scrubbed)
        return scrubbed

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
        self._unbilled_tokens += billed_tokens(usage)

    def count_time(self) -> None:
        now = time.monotonic()
        self.checkpoint.budget.seconds += now - self._clock
        self._clock = now

    async def save(self, also: Callable[[Tx], Awaitable[None]] | None = None) -> None:
        """Commit the waiting events, the checkpoint and whatever `also` writes, or raise Fenced."""
        self.count_time()
        body = self.checkpoint.encode()

        async def write(tx: Tx) -> None:
            await turns.save_checkpoint(tx, self.row, body)
            if self.row.crashes:
                await turns.forget_crashes(tx, self.row.id)
            if also:
                await also(tx)
            await self._bill(tx)

        await self.journal.commit(write)
        self._unbilled_tokens = 0

    async def bill_the_rest(self) -> None:
        """For a turn that was cancelled or lost before it could save."""
        if self._unbilled_tokens:
            with contextlib.suppress(ServiceError):
                await self.resources.database.write(self._bill)

    async def _bill(self, tx: Tx) -> None:
        if self._unbilled_tokens:
            await organizations.spend_tokens(tx, self.organization.name, self._unbilled_tokens)

    # Coming to rest

    async def finish(self) -> None:
        """Complete the turn: with a proposal if it changed the draft, else with a reply."""
        checkpoint = self.checkpoint
        changed = checkpoint.draft != checkpoint.starting_draft
        if changed and checkpoint.draft != checkpoint.base.yaml:
            self.progress(Stage.STAGE_CHECKING, "Preparing the proposal")
            proposal = await proposals.build(self.resources, self.row, checkpoint)
            await self._complete(TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_PROPOSAL, proposal=proposal))
        else:  # If it changed back to what the user has, the pending proposal was taken back.
            await self._complete(TurnCompleted(response_type=ResponseType.RESPONSE_TYPE_REPLY), withdraw=changed)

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
        async def write(tx: Tx, chat: chats.ChatRow, last_sequence: int) -> TurnEvent:
            closing = await how(Ending(tx, self.row, chat.chat, last_sequence))
            await self._bill(tx)
            return closing

        closing = await self.journal.close(write)
        self._unbilled_tokens = 0
        state = states.TRANSITIONS["running", closing.WhichOneof("event") or ""]
        telemetry.TURNS.labels(state).inc()
        telemetry.log.info("turn came to rest", state=state, **self.checkpoint.usage)
