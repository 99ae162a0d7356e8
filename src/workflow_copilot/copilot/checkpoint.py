"""All that a turn needs in order to go on, on any replica. It is saved after each step."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from workflow_copilot.llm import Json, billed_tokens
from workflow_copilot.v1.turn_pb2 import Usage


class _Stored(BaseModel):
    # During a rolling upgrade, an older replica keeps the fields that a newer one added.
    model_config = ConfigDict(extra="allow")


class Request(_Stored):
    """What the user sent."""

    message: str
    actor: str = ""
    run_id: str = ""
    allow_test_run: bool = False
    test_parameters: Json | None = None
    trace: dict[str, str] = Field(default_factory=dict)


class Base(_Stored):
    """What the user was looking at."""

    workflow_id: str
    version: int
    yaml: str
    unsaved: bool
    """It differs from the stored text of that version."""


class Mend(_Stored):
    """A repair that is part of the draft."""

    rule: str
    message: str
    guessed: bool
    line: int = 0
    block_label: str = ""


class Budget(_Stored):
    """What was spent since the turn began or the user last let it go on."""

    model_calls: int = 0
    tokens: int = 0
    seconds: float = 0
    failed_attempts: int = 0
    failed_tests: int = 0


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
    guidance: str
    yaml: str | None


class Checkpoint(_Stored):
    format: Literal[1] = 1
    request: Request
    base: Base
    inherited_yaml: str | None = None
    """The pending proposal's text, if the turn builds on one."""
    edited_yaml: str | None = None
    repairs: list[Mend] = Field(default_factory=list)
    tests: dict[str, TestResult] = Field(default_factory=dict)
    """By the hash of the text that was tested."""
    tests_ended: int = 0

    # What a conversation with the model opens with.
    notes: str = ""
    history: list[Json] = Field(default_factory=list)
    summary: str = ""
    guidance: list[str] = Field(default_factory=list)

    # The conversation, which is only ever appended to or begun afresh.
    prompt_hash: str = ""
    messages: list[Json] = Field(default_factory=list)
    open_calls: list[Json] = Field(default_factory=list)
    """Tool calls of the last reply that have not run yet."""
    context_tokens: int = 0
    """The conversation's size as of the last reply."""
    just_compacted: bool = False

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
    def segment(self) -> int:
        """The number of the text segment that is being written."""
        return len(self.said) + 1

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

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


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
