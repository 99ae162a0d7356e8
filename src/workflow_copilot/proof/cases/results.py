"""What came of a workflow's cases, in plain values with no secret of the workflow in them."""

from dataclasses import dataclass, field
from enum import StrEnum


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"
    INVALID = "invalid"
    """The case has a mistake, or does not fit the workflow."""


@dataclass(frozen=True)
class Mistake:
    """What keeps a text, or one case, from being run."""

    line: int
    column: int
    message: str


@dataclass(frozen=True)
class Mismatch:
    """An expectation that does not hold, or that cannot be told."""

    field: str
    """Such as `expect.requests[1].body.id`."""
    line: int
    """In the cases' text."""
    expected: str
    """JSON, cut if it is long, or "nothing"."""
    got: str
    unknown: str = ""
    """Why it cannot be told. Empty if the two do differ."""
    block_label: str = ""
    block_line: int = 0
    passes: tuple[int, ...] = ()
    template_field: str = ""
    template: str = ""

    def __str__(self) -> str:
        found = f"which cannot be told, since {self.unknown}" if self.unknown else f"got {self.got}"
        return f"{self.field}: expected {self.expected}, {found}"


@dataclass(frozen=True)
class Place:
    """A block, or one of its branches."""

    label: str
    branch: int | None = None
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class CaseResult:
    name: str
    line: int
    verdict: Verdict
    message: str = ""
    """How the simulated run ended, or why there was none."""
    mismatches: tuple[Mismatch, ...] = ()
    mistake: Mistake | None = None
    reached: frozenset[Place] = frozenset()
    seconds: float = 0
    stopped: bool = False
    """It is undecided because it met a limit on time or memory."""
    needs_browser: bool = False
    """It is undecided only because it gives no result for a block that uses the browser."""


@dataclass
class SuiteResult:
    cases: list[CaseResult] = field(default_factory=list)
    workflow_errors: list[Mistake] = field(default_factory=list)
    """With any, no case is run."""
    is_workflow_unreadable: bool = False
    cases_error: Mistake | None = None
    """The cases' text cannot be read at all."""
    places: list[Place] = field(default_factory=list)
    """All of the workflow's blocks and branches."""

    @property
    def passed(self) -> bool:
        could_run = not self.workflow_errors and not self.cases_error
        return could_run and all(case.verdict is Verdict.PASSED for case in self.cases)

    @property
    def unreached(self) -> list[Place]:
        """The branches of a block that is itself unreached are left out."""
        reached = {place for case in self.cases for place in case.reached}
        missed = [place for place in self.places if place not in reached]
        return [place for place in missed if place.branch is None or Place(place.label) in reached]
