"""A turn's checkpoint: all that the turn needs in order to go on, on any replica. It is saved after each step.

A checkpoint has the user's request and four parts, each of which owns its fields: the draft, the conversation, the
evidence and the budget. The stored form is one JSON object that has the fields of all parts side by side.

A pause can last for ever, so a stored field is never renamed, and a new one needs a default. Unknown fields are kept,
so that an older replica does not erase what a newer one added.
"""

import contextlib
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, ValidationInfo, model_validator

from workflow_copilot.copilot.draft import Draft, Failure
from workflow_copilot.json_input import Json
from workflow_copilot.llm import ModelReply, billed_tokens, prompt_tokens
from workflow_copilot.skyvern.partial_tests import Reach
from workflow_copilot.store import Tx, turns
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.proposal_pb2 import RunWarning
from workflow_copilot.v1.turn_pb2 import Usage


class UnreadableCheckpoint(Exception):
    """A checkpoint is damaged, or has a format that this release does not know. The message quotes nothing from it."""


class StoredWarning(BaseModel, extra="allow"):
    """A RunWarning in the form that a checkpoint stores."""

    kind: int
    message: str


class Request(BaseModel, extra="allow"):
    """What the user sent, and who sent it. The message has had its secrets redacted."""

    message: str
    actor: str = ""
    run_id: str = ""
    allow_test_run: bool = False
    allow_live_pages: bool = False
    test_parameters: Json | None = None
    trace: dict[str, str] = {}
    key_id: str = ""
    incident_id: str = ""
    unattended: bool = False
    """Whether the service started the turn by itself, to fix an incident."""
    run_warnings: list[StoredWarning] = []
    attachments: list[str] = []
    """The names that the message's files have in the chat."""
    selected_blocks: list[str] = []

    @property
    def author(self) -> Author:
        return Author(self.actor, self.key_id)

    def warnings_to_wire(self) -> list[RunWarning]:
        return [RunWarning(**warning.model_dump(include={"kind", "message"})) for warning in self.run_warnings]


class Intervention(BaseModel, extra="allow"):
    """What the user sent to resume a paused turn: guidance, a corrected draft, or an order to propose the draft."""

    guidance: str = ""
    yaml: str | None = None
    propose: bool = False
    """Whether the draft is to be proposed although it failed its test."""


class Question(BaseModel, extra="allow"):
    """A question that the model wants to ask the user. The turn ends with it."""

    text: str
    options: list[str]


class HistoryEntry(BaseModel, extra="allow", validate_by_name=True, serialize_by_alias=True):
    """An earlier message of the chat, as the model is shown it."""

    sender: str = Field(alias="from")
    text: str
    options: list[str] = []
    proposal: str = ""
    """The state of the proposal that came with the message."""
    attachments: list[str] = []
    selected: list[str] = []
    unanswered: bool = False
    """Whether this is a steering message whose own turn ended before the model had read it."""


class OpenCall(BaseModel, extra="allow"):
    """A tool call of the model's that has not been answered yet."""

    id: str
    name: str
    input: Json
    refusal: str = ""
    """Why the call must not be run, as a key of prompts/notices.toml. It is empty for a valid call."""


class Conversation(BaseModel):
    """The part of a checkpoint that holds the model's messages, and the reply that the user has seen so far."""

    # The first message to the model is built from these four.
    notes: str = ""
    """The notes that the model keeps for its later turns."""
    history: list[HistoryEntry] = []
    summary: str = ""
    guidance: list[str] = []
    """What the user has added to the request, in pauses and in steering messages."""

    prompt_hash: str = ""
    """The hash of the model id, system prompt and tools that `messages` were made with. A slash command has none."""
    messages: list[Json] = []
    """The messages in the API's own shape, with references in place of files. They are only appended to, or erased."""
    open_calls: list[OpenCall] = []
    context_tokens: int = 0
    """The size of the conversation after the model's latest reply."""
    just_compacted: bool = False
    asked_for_reply: bool = False
    told_of_breaks: bool = False
    told_of_saving: bool = False

    said: list[str] = []
    """The text of each finished segment of the reply to the user."""
    question: Question | None = None
    intervention: Intervention | None = None
    """The user's answer to a pause, until the agent has applied it."""

    @property
    def segment(self) -> int:
        """The number of the reply's current segment. Each model call or `TurnContext.say` writes one segment."""
        return len(self.said) + 1

    def use_prompt(self, prompt_hash: str) -> None:
        """Restart the conversation if the prompt has changed, since the API would reject its thinking blocks."""
        if self.prompt_hash != prompt_hash:
            self.prompt_hash = prompt_hash
            self.restart()

    def restart(self) -> None:
        """Erase the messages, so that the next model call begins with a new first message."""
        self.messages, self.open_calls, self.context_tokens = [], [], 0

    def restart_from_summary(self, summary: str) -> None:
        self.summary, self.history, self.just_compacted = summary, [], True
        self.restart()

    def restart_after_decision(self, state: str) -> None:
        """Discard the messages and the reply so far, and give the history's pending proposal its new `state`."""
        self.said = []
        self.restart()
        for entry in self.history:
            if entry.proposal == "pending":
                entry.proposal = state

    def tell_model(self, block: Json | str) -> None:
        """Add a content block or a text to the next message to the model.

        This does nothing if there are no messages, since the first message is then built afresh from the checkpoint.
        """
        if not self.messages:
            return
        if self.messages[-1]["role"] != "user":
            self.messages.append({"role": "user", "content": []})
        self.messages[-1]["content"].append({"type": "text", "text": block} if isinstance(block, str) else block)

    def add_reply(self, reply: ModelReply) -> None:
        """Append the model's reply to the messages, and put its tool calls in `open_calls`."""
        self.context_tokens, self.just_compacted = prompt_tokens(reply.usage) + reply.usage.output_tokens, False
        self.said.append(reply.text)
        if reply.content:
            self.messages.append({"role": "assistant", "content": reply.content})
        self.open_calls = [_open_call(block, reply) for block in reply.content if block["type"] == "tool_use"]


def _open_call(block: Json, reply: ModelReply) -> OpenCall:
    call = OpenCall(id=block["id"], name=block["name"], input=block["input"])
    if reply.stop_reason == "max_tokens":
        call.refusal = "cut_off_call"
    elif reply.stop_reason != "tool_use":
        call.refusal = "unfinished_call"
    elif call.id in reply.malformed_calls:
        call.refusal = "malformed_call"
    return call


class Evidence(BaseModel):
    """The part of a checkpoint that records which runs and live pages the model has been shown."""

    tests_ended: int = 0
    test_reach: dict[str, Reach] = {}
    """How far the latest test may go, by the hash of its name. A replica that takes the test over needs to know."""
    looks_ended: int = 0
    """How many times the turn has opened a live page, with or without success."""
    live_pages: dict[str, str] = {}
    """The id of the stored file of each page that was opened, by its address. The latest page is last."""
    shown_run_ids: list[str] = []
    typed_passwords: list[str] = []
    """What the runs that were shown typed into password fields."""

    def add_run(self, run: Run) -> None:
        self.typed_passwords = sorted({*self.typed_passwords, *run.typed_passwords})
        if run.run_id and run.run_id not in self.shown_run_ids:
            self.shown_run_ids.append(run.run_id)

    def add_page(self, address: str, file_id: str) -> None:
        self.live_pages.pop(address, None)
        self.live_pages[address] = file_id


class Spent(BaseModel, extra="allow"):
    """What a turn has spent since it began, or since the user last resumed it."""

    model_calls: int = 0
    tokens: int = 0
    seconds: float = 0
    failed_attempts: int = 0
    failed_tests: int = 0
    restarts: int = 0
    """How many times the conversation was restarted because the API rejected its earlier messages."""


class Budget(BaseModel):
    """The part of a checkpoint that counts what the turn has used, and so decides when it pauses."""

    spent: Spent = Field(default_factory=Spent, alias="budget")
    usage: dict[str, int] = {}
    """The totals of the whole turn, by the name of each field of `Usage`."""
    last_failure: Failure = Failure()

    def count_usage(self, usage: Usage) -> None:
        for field, value in usage.ListFields():
            self.usage[field.name] = self.usage.get(field.name, 0) + value
        self.spent.model_calls += usage.model_calls
        self.spent.tokens += billed_tokens(usage)

    def usage_to_wire(self) -> Usage:
        known = Usage.DESCRIPTOR.fields_by_name
        return Usage(**{name: min(count, 2**32 - 1) for name, count in self.usage.items() if name in known})

    def renew(self) -> None:
        self.spent = Spent()

    def record_failure(self, error: str, block_label: str = "") -> None:
        self.spent.failed_attempts += 1
        self.last_failure = Failure(error=error, block_label=block_label)

    def record_progress(self) -> None:
        """After a good edit, stop counting failed edits. Failed tests still count, or a turn could test for ever."""
        self.spent.failed_attempts = self.spent.failed_tests

    def record_test(self, failure: Failure | None) -> None:
        """Count a failed test as a failed attempt. A test that passed, with `failure` None, clears the count."""
        if failure:
            self.spent.failed_tests += 1
            self.record_failure(failure.error, failure.block_label)
        else:
            self.spent.failed_tests = self.spent.failed_attempts = 0


_STORED_FIELDS = {
    part.__name__.lower(): [field.alias or name for name, field in part.model_fields.items()]
    for part in (Draft, Conversation, Evidence, Budget)
}


class Checkpoint(BaseModel, extra="allow"):
    """The whole saved state of one turn."""

    format: Literal[1] = 1
    request: Request
    draft: Draft
    conversation: Conversation = Field(default_factory=Conversation)
    evidence: Evidence = Field(default_factory=Evidence)
    budget: Budget = Field(default_factory=Budget)

    @property
    def incident_id(self) -> str:
        """The incident that the turn's proposal is meant to fix, if there is one."""
        return self.request.incident_id or self.draft.inherited_incident_id

    @property
    def has_proposal(self) -> bool:
        """Whether the turn has a change to propose. New cases alone count, unless an incident started the turn."""
        has_cases = bool(self.draft.new_cases) and not self.request.unattended
        return self.draft.has_changed and (self.draft.text != self.draft.base.yaml or has_cases)

    def encode(self) -> bytes:
        """Return the checkpoint as stored. The parts' JSON is joined as text, which is faster than merging dicts."""
        parts = [getattr(self, name).model_dump_json(by_alias=True) for name in _STORED_FIELDS]
        members = ",".join(part[1:-1] for part in (self.model_dump_json(exclude=set(_STORED_FIELDS)), *parts))
        return f"{{{members}}}".encode()

    @classmethod
    def decode(cls, body: bytes) -> Self:
        """Read a stored checkpoint. Raises UnreadableCheckpoint."""
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"][:2])) or "its JSON"
            raise UnreadableCheckpoint(f"{field}: {first['type']}") from None

    @model_validator(mode="before")
    @classmethod
    def _sort_stored_fields_into_parts(cls, stored: Any, info: ValidationInfo) -> Any:
        if info.mode == "json" and isinstance(stored, dict):
            for part, names in _STORED_FIELDS.items():
                stored[part] = {name: stored.pop(name) for name in names if name in stored}
        return stored


async def find_checkpoint(tx: Tx, turn_id: str) -> Checkpoint | None:
    """Return a turn's checkpoint, or None if it is unreadable or no longer stored."""
    with contextlib.suppress(UnreadableCheckpoint):
        if body := await turns.find_checkpoint(tx, turn_id):
            return Checkpoint.decode(body)
    return None
