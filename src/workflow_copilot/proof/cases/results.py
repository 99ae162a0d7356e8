"""The results of a workflow's cases, as plain values that hold none of its secrets."""

from dataclasses import dataclass, field

from workflow_copilot.workflow.simulation.cases.judging import OnPage, Unrun, Verdict
from workflow_copilot.workflow.wording import quote


@dataclass(frozen=True)
class Mistake:
    """An error that keeps a workflow, a cases file or one case from being run."""

    line: int
    column: int
    message: str


@dataclass(frozen=True)
class Mismatch:
    """An expectation that does not hold or cannot be decided, with its values redacted and cut short."""

    field: str
    """The expectation's path, such as `expect.requests[1].body.id`."""
    line: int
    """The expectation's line in the cases file."""
    expected: str
    """The expected value as JSON, or "nothing"."""
    got: str
    unknown: str = ""
    """Why the expectation cannot be decided. It is empty if the two values do differ."""
    block_label: str = ""
    block_line: int = 0
    passes: tuple[int, ...] = ()
    template_field: str = ""
    template: str = ""
    on_page: OnPage | None = None
    """For the field `pages`, what was found there. It takes the place of the two values."""
    rule: str = ""
    """For the field `always`, the rule's name. `expected` is then its expression, and `got` says what came of it."""

    @property
    def workflow_line(self) -> int:
        return (self.on_page and self.on_page.line) or self.block_line

    def __str__(self) -> str:
        if self.on_page:
            return f"{self.field}: {self.on_page.sentence.removesuffix('.')}"
        if self.rule:
            found = f"cannot be checked, since {self.unknown}" if self.unknown else f"does not hold: {self.got}"
            return f"the rule {quote(self.rule)} {found}"
        found = f"which cannot be told, since {self.unknown}" if self.unknown else f"got {self.got}"
        return f"{self.field}: expected {self.expected}, {found}"


@dataclass(frozen=True)
class Place:
    """A block, or one branch of a conditional, as a unit of test coverage."""

    label: str
    branch: int | None = None
    line: int = field(default=0, compare=False)


@dataclass(frozen=True)
class UnrunCode:
    """A code block whose Python was not run, so that no case says anything about it."""

    label: str
    line: int
    reason: Unrun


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
    """The case is undecided because it reached a limit on time or memory."""
    needs_browser: bool = False
    """The case is undecided only for want of a browser block's result, or of what a failed run never saw."""
    assumption: str = ""
    """Sentences that name the blocks whose results from a failed run no longer apply, and what pages cannot show."""
    unrun_code: tuple[UnrunCode, ...] = ()
    """The code blocks that the case reached without running them."""
    pages: str = ""
    """The name of the case's file of pages, if it has one."""
    needs_chromium: bool = False
    """The case came to code that must run on its pages, and had no Chromium for that."""
    checked_rules: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ListedRule:
    """An `always` rule of the cases file. One with a mistake is not checked."""

    name: str
    line: int
    mistake: Mistake | None = None


@dataclass
class SuiteResult:
    cases: list[CaseResult] = field(default_factory=list)
    workflow_errors: list[Mistake] = field(default_factory=list)
    """The workflow's errors. If there are any, no case is run."""
    is_workflow_unreadable: bool = False
    cases_error: Mistake | None = None
    """Why the cases file cannot be read at all, if it cannot."""
    places: list[Place] = field(default_factory=list)
    """All of the workflow's blocks and branches."""
    code_blocks: list[Place] = field(default_factory=list)
    rules: list[ListedRule] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        could_run = not self.workflow_errors and not self.cases_error and not self.invalid_rules
        return could_run and all(case.verdict is Verdict.PASSED for case in self.cases)

    @property
    def invalid_rules(self) -> list[ListedRule]:
        return [rule for rule in self.rules if rule.mistake]

    @property
    def unchecked_rules(self) -> list[ListedRule]:
        """The valid rules to which no case came."""
        checked = {name for case in self.cases for name in case.checked_rules}
        return [rule for rule in self.rules if not rule.mistake and rule.name not in checked]

    @property
    def unreached(self) -> list[Place]:
        """The blocks and branches that no case reaches, without the branches of a block that is itself unreached."""
        reached = {place for case in self.cases for place in case.reached}
        missed = [place for place in self.places if place not in reached]
        return [place for place in missed if place.branch is None or Place(place.label) in reached]

    @property
    def unrun_code(self) -> list[UnrunCode]:
        """The code blocks whose Python no case ran, each with the reason of the first case that reached it."""
        found = {block.label: UnrunCode(block.label, block.line, Unrun.UNREACHED) for block in self.code_blocks}
        ran: set[str] = set()
        for case in reversed(self.cases):
            unrun = {code.label: code for code in case.unrun_code}
            ran |= {place.label for place in case.reached} - unrun.keys()
            found |= unrun
        return [code for label, code in found.items() if label not in ran]
