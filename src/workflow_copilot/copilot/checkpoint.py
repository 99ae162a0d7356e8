"""All that a turn needs in order to go on, on any replica. It is saved after each step."""

import hashlib
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workflow_copilot.json_input import Json
from workflow_copilot.llm import billed_tokens
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.proposal_pb2 import RunWarning
from workflow_copilot.v1.turn_pb2 import Usage


class UnreadableCheckpoint(Exception):
    """It is damaged, or of a format that this release does not know. The message quotes nothing from it."""


class _Stored(BaseModel):
    # During a rolling upgrade, an older replica keeps the fields that a newer one added.
    model_config = ConfigDict(extra="allow")


class StoredWarning(_Stored):
    kind: int
    message: str


class Request(_Stored):
    """What the user sent."""

    message: str
    actor: str = ""
    run_id: str = ""
    allow_test_run: bool = False
    allow_live_pages: bool = False
    test_parameters: Json | None = None
    trace: dict[str, str] = Field(default_factory=dict)
    key_id: str = ""
    incident_id: str = ""
    unattended: bool = False
    """An incident started the turn. Nobody has allowed it anything."""
    run_warnings: list[StoredWarning] = Field(default_factory=list)

    def warnings_on_the_wire(self) -> list[RunWarning]:
        return [RunWarning(**warning.model_dump(include={"kind", "message"})) for warning in self.run_warnings]

    attachments: list[str] = Field(default_factory=list)
    """By the names that they have in the chat."""
    selected_blocks: list[str] = Field(default_factory=list)

    @property
    def author(self) -> Author:
        return Author(self.actor, self.key_id)


class Base(_Stored):
    """What the user was looking at."""

    workflow_id: str
    version: int
    yaml: str
    unsaved: bool
    """It differs from the stored text of that version."""


class StoredRepair(_Stored):
    """A repair that is part of the draft."""

    rule: str
    message: str
    guessed: bool
    line: int = 0
    block_label: str = ""
    inherited: bool = False
    """Whether it came with the pending proposal that the turn builds on."""


class Budget(_Stored):
    """What was spent since the turn began or the user last let it go on."""

    model_calls: int = 0
    tokens: int = 0
    seconds: float = 0
    failed_attempts: int = 0
    failed_tests: int = 0
    restarts: int = 0
    """Times that the API refused the conversation, so that it began afresh."""


class Failure(_Stored):
    error: str = ""
    block_label: str = ""


class TestResult(_Stored):
    run_id: str
    failure: Failure | None


class Question(_Stored):
    text: str
    options: list[str]


class Intervention(_Stored):
    guidance: str = ""
    yaml: str | None = None
    propose: bool = False
    """The draft is to be proposed though it failed its test."""


class HistoryEntry(_Stored):
    """An earlier message, as the model is shown it."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    sender: str = Field(alias="from")
    text: str
    options: list[str] = Field(default_factory=list)
    proposal: str = ""
    """The state of the proposal that came with it."""
    attachments: list[str] = Field(default_factory=list)
    selected: list[str] = Field(default_factory=list)
    unanswered: bool = False
    """It was sent into a turn that ended before taking it in."""


class OpenCall(_Stored):
    """A tool call that has not been answered yet."""

    id: str
    name: str
    input: Json
    refusal: str = ""
    """If it must not be run, the key of the notice that says why."""


class Checkpoint(_Stored):
    format: Literal[1] = 1
    request: Request
    base: Base
    inherited_yaml: str | None = None
    """The pending proposal's text, if the turn builds on one."""
    inherited_test_failure: str = ""
    """That proposal's `test_failure`."""
    inherited_cases: str = ""
    """The cases that it adds, as a cases file."""
    inherited_incident_id: str = ""
    """The incident that it is for."""
    inherits_drafted_fix: bool = False
    """It holds a fix that an incident drafted, and that no person has accepted."""
    edited_yaml: str | None = None
    offered_cases: str | None = None
    repairs: list[StoredRepair] = Field(default_factory=list)
    tests: dict[str, TestResult] = Field(default_factory=dict)
    """By the hash of the text that was tested."""
    tests_ended: int = 0
    looks_ended: int = 0
    live_pages: dict[str, str] = Field(default_factory=dict)
    """The id of each one's file, by its address, the latest last."""
    shown_run_ids: list[str] = Field(default_factory=list)
    typed_passwords: list[str] = Field(default_factory=list)
    """Those of the runs that were shown."""

    # What a conversation with the model opens with.
    notes: str = ""
    history: list[HistoryEntry] = Field(default_factory=list)
    summary: str = ""
    guidance: list[str] = Field(default_factory=list)
    """What the user added since the request: in pauses, and by steering."""

    # The conversation, which is only ever appended to or begun afresh.
    prompt_hash: str = ""
    messages: list[Json] = Field(default_factory=list)
    """In the API's own shape, but that images and documents are references: see `turn.media`."""
    open_calls: list[OpenCall] = Field(default_factory=list)
    context_tokens: int = 0
    """The conversation's size as of the last reply."""
    just_compacted: bool = False
    asked_for_reply: bool = False
    told_of_breaks: bool = False

    said: list[str] = Field(default_factory=list)
    """The text of each finished segment."""
    usage: dict[str, int] = Field(default_factory=dict)
    budget: Budget = Field(default_factory=Budget)
    last_failure: Failure = Field(default_factory=Failure)
    question: Question | None = None
    intervention: Intervention | None = None
    """The user's answer to a pause, until the runner has taken it in."""

    @property
    def starting_draft(self) -> str:
        return self.base.yaml if self.inherited_yaml is None else self.inherited_yaml

    @property
    def draft(self) -> str:
        return self.starting_draft if self.edited_yaml is None else self.edited_yaml

    @property
    def incident_id(self) -> str:
        """The incident that the turn's proposal is to fix, if any."""
        return self.request.incident_id or self.inherited_incident_id

    @property
    def new_cases(self) -> str:
        """Those that the proposal is to add, as a cases file."""
        return self.inherited_cases if self.offered_cases is None else self.offered_cases

    @property
    def has_changed(self) -> bool:
        """Whether the turn has changed the draft or the new cases."""
        return (self.draft, self.new_cases) != (self.starting_draft, self.inherited_cases)

    @property
    def has_proposal(self) -> bool:
        """New cases alone are a proposal too, but they are no fix for an incident."""
        has_cases = bool(self.new_cases) and not self.request.unattended
        return self.has_changed and (self.draft != self.base.yaml or has_cases)

    @property
    def can_be_steered(self) -> bool:
        """A slash command cannot: it has no prompt, so nobody would read the message."""
        return bool(self.prompt_hash)

    @property
    def segment(self) -> int:
        """The number of the text segment that is being written."""
        return len(self.said) + 1

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def decode(cls, body: bytes) -> Self:
        """Raises UnreadableCheckpoint."""
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            field = first["loc"][0] if first["loc"] else "its JSON"
            raise UnreadableCheckpoint(f"{field}: {first['type']}") from None

    def tell(self, block: Json | str) -> None:
        """Add to what the model reads next."""
        if self.messages[-1]["role"] != "user":
            self.messages.append({"role": "user", "content": []})
        self.messages[-1]["content"].append({"type": "text", "text": block} if isinstance(block, str) else block)

    def restart_conversation(self) -> None:
        self.messages, self.open_calls, self.context_tokens = [], [], 0

    def count_usage(self, usage: Usage) -> None:
        for field, value in usage.ListFields():
            self.usage[field.name] = self.usage.get(field.name, 0) + value
        self.budget.model_calls += usage.model_calls
        self.budget.tokens += billed_tokens(usage)

    def record_failure(self, error: str, block_label: str = "") -> None:
        self.budget.failed_attempts += 1
        self.last_failure = Failure(error=error, block_label=block_label)

    def record_progress(self) -> None:
        # A clean edit proves nothing about a failed test, or edit-and-test could loop for ever.
        self.budget.failed_attempts = self.budget.failed_tests

    def record_test(self, run_id: str, failure: Failure | None) -> None:
        """The present draft was run, and passed if `failure` is None."""
        self.tests[text_hash(self.draft)] = TestResult(run_id=run_id, failure=failure)
        if failure:
            self.budget.failed_tests += 1
            self.record_failure(failure.error, failure.block_label)
        else:
            self.budget.failed_tests = self.budget.failed_attempts = 0

    def test_of_draft(self) -> TestResult | None:
        return self.tests.get(text_hash(self.draft)) if self.tests else None

    def can_propose_anyway(self) -> bool:
        """Only a failed run holds the draft back. A draft that Skyvern refused to save has no run."""
        test = self.test_of_draft()
        return bool(test and test.failure and test.run_id) and self.draft not in (self.starting_draft, self.base.yaml)


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
