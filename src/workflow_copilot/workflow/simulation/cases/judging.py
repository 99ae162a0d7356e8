"""Compares what a simulation did with what its case expects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import zip_longest
from typing import Any

from ...format.schema import LOOP_TYPES
from ...model.analysis import Analysis
from ...model.blocks import BROWSER_TYPES
from ...model.shapes import EXTRACTED
from ...wording import Path, escaped, format_path, quote
from ..simulator import simulate
from ..steps import Outcome, Rendered, Simulation, Step
from ..unknown import Unknown, matches, to_json, unknowns_in
from ..world import NO_OUTPUT
from .case import Case, CaseWorld, Route, Routes, route_of
from .rule_checks import RuleCheck, check_rules
from .rules import Rule
from .scalars import means

NOTHING = NO_OUTPUT
"""This stands for a step, request or field that one side of a comparison does not have."""
OPTIONAL_IN_PATH = BROWSER_TYPES | LOOP_TYPES | {"conditional", "wait"}
"""The `path` of a case with pages need not name these types of block, since they change when code replaces a model."""


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNDECIDED = "undecided"
    INVALID = "invalid"
    """The case has a mistake, or does not fit the workflow, so it was not run."""


class Unrun(StrEnum):
    """Why a code block's Python was not run."""

    RESULT_GIVEN = "result_given"
    USES_PAGE = "uses_page"
    NOT_SIMULATED = "not_simulated"
    UNREACHED = "unreached"


@dataclass(frozen=True)
class OnPage:
    """What a case's pages show to be wrong, or cannot show."""

    sentence: str
    url: str = ""
    line: int = 0
    """The workflow's line that has the code at fault, or 0."""


@dataclass(frozen=True)
class Difference:
    """An expectation of a case that does not hold, or that the simulation cannot decide."""

    field: str
    """The expectation's path, such as `expect.requests[1].body.id`."""
    line: int
    """The expectation's line in the cases file."""
    expected: Any
    got: Any
    step: Step | None = None
    """The execution that produced the value."""
    template: Rendered | None = None
    unknown: str = ""
    """Why the simulation cannot decide whether the two values differ. It is empty if they do differ."""
    on_page: OnPage | None = None
    """For the field `pages`, what was found there. It takes the place of the two values."""
    rule: RuleCheck | None = None
    """For the field `always`, the rule that is broken or undecided. It takes their place too."""

    def __str__(self) -> str:
        found = f"cannot be told, since {self.unknown}" if self.unknown else f"got {_shown(self.got)}"
        text = f"{self.field}: expected {_shown(self.expected)}, {'which ' * bool(self.unknown)}{found}"
        if self.step and not self.unknown:
            text += f", at {self.step} on line {self.step.line}"
        return text + (f", from {quote(self.template.template)}" if self.template else "")


@dataclass(frozen=True)
class JudgedCase:
    case: Case
    simulation: Simulation
    differences: list[Difference]
    unrun_code: dict[str, Unrun] = field(default_factory=dict)
    """By label, the code blocks that the run reached, but whose Python it never ran."""
    assumption: str = ""
    """A sentence that names the blocks whose results from a failed run no longer apply, or ""."""
    needs_chromium: bool = False
    """The run came to code that must run on the case's pages, and had no Chromium for that."""
    checked_rules: frozenset[str] = frozenset()
    """The names of the rules that the run came to."""

    @property
    def verdict(self) -> Verdict:
        if any(not difference.unknown for difference in self.differences):
            return Verdict.FAILED
        return Verdict.UNDECIDED if self.differences or self.needs_chromium else Verdict.PASSED

    @property
    def needs_browser(self) -> bool:
        """Whether the case is undecided only for want of a browser's result, or of what a failed run never saw."""
        if self.verdict is not Verdict.UNDECIDED:
            return False
        if self.case.is_from_a_failure or any(difference.on_page for difference in self.differences):
            return True
        unanswered = (step for step in self.simulation.steps if step.assumed and step.block_type in BROWSER_TYPES)
        reasons = {unknown.reason for step in unanswered for unknown in unknowns_in(step.output)}
        return all(any(reason in difference.unknown for reason in reasons) for difference in self.differences)


def run_case(workflow: Analysis, case: Case, *, run_code: bool = True, world: CaseWorld | None = None) -> JudgedCase:
    world = world or CaseWorld(case)
    simulation = simulate(workflow, world, case.parameters, run_code=run_code, retries=case.retries)
    unrun_code = _unrun_code(case, simulation, world)
    return replace(judge(case, simulation, world.stand_ins()), unrun_code=unrun_code, assumption=_assumption(world))


def with_rules(judged: JudgedCase, workflow: Analysis, rules: Sequence[Rule]) -> JudgedCase:
    """Add a difference for each rule that a case's run breaks, or may break."""
    checks = check_rules(rules, workflow, judged.case.parameters, judged.simulation)
    is_explained = bool(judged.differences) or judged.needs_chromium
    found = [
        Difference("always", check.rule.line, NOTHING, NOTHING, check.step, None, _why_open(check), rule=check)
        for check in checks.values()
        # That an uncertain run leaves its rules open too is no news.
        if not check.holds and not (is_explained and check.step and check.step.unknown)
    ]
    return replace(judged, differences=[*judged.differences, *found], checked_rules=frozenset(checks))


def _why_open(check: RuleCheck) -> str:
    return "" if check.is_broken else check.answer.reason


def _unrun_code(case: Case, simulation: Simulation, world: CaseWorld) -> dict[str, Unrun]:
    steps = enumerate(simulation.steps[: simulation.certain_steps])
    code = {number: step for number, step in steps if step.block_type == "code"}
    ran = {step.label for number, step in code.items() if number in world.computed and not step.unknown}
    unrun = {}
    for number, step in code.items():
        if step.label in ran:
            continue
        if step.label in case.blocks and number not in world.outdated and number not in world.computed:
            unrun[step.label] = Unrun.RESULT_GIVEN
        else:
            unrun[step.label] = Unrun.USES_PAGE if step.assumed else Unrun.NOT_SIMULATED
    return unrun


def _assumption(world: CaseWorld) -> str:
    if not (labels := list(dict.fromkeys(world.outdated.values()))):
        return ""
    blocks = ", ".join(map(quote, labels[:3])) + " and others" * (len(labels) > 3)
    return f"For {blocks}, success is only assumed: the workflow has changed since the run that the case is from."


def judge(case: Case, simulation: Simulation, stand_ins: dict[str, list[int]] | None = None) -> JudgedCase:
    return JudgedCase(case, simulation, list(_Judge(case, simulation, stand_ins or {}).all()))


def differences(expected: Any, got: Any, path: Path = ()) -> Iterator[tuple[Path, Any, Any]]:
    """Yield each path at which two JSON values differ or, because of an unknown part, may differ."""
    if isinstance(expected, dict) and isinstance(got, dict):
        for key in {**expected, **got}:
            yield from differences(expected.get(key, NOTHING), got.get(key, NOTHING), (*path, key))
    elif isinstance(expected, list) and isinstance(got, list) and len(expected) == len(got):
        for index, pair in enumerate(zip(expected, got, strict=True)):
            yield from differences(*pair, path=(*path, index))
    elif matches(expected, got) is not True and not means(expected, got):
        yield path, expected, got


class _Judge:
    def __init__(self, case: Case, simulation: Simulation, stand_ins: dict[str, list[int]]) -> None:
        self.case, self.simulation, self.stand_ins = case, simulation, stand_ins
        self.steps = simulation.steps[: simulation.certain_steps]
        self.doubt = ""
        """Why the run is uncertain after `self.steps`, or "" if all of it is known."""
        if simulation.outcome is Outcome.UNKNOWN:
            step = next(step for step in simulation.steps if step.unknown)
            self.doubt = f"at {step}, {step.unknown}"

    def all(self) -> Iterator[Difference]:
        checks: dict[str, Callable[[Any], Iterator[Difference]]] = {
            "outcome": self._outcome,
            "ends_at": self._ends_at,
            "path": self._path,
            "never_ran": self._never_ran,
            "requests": self._requests,
            "outputs": self._outputs,
        }
        for key, check in checks.items():
            if key in self.case.expect:
                yield from check(self.case.expect[key])
        if self.case.http:
            yield from self._misspelt_routes()

    def _difference(self, path: Path, expected: Any, got: Any, step: Step | None, unknown: str = "") -> Difference:
        line, path = self.case.line_of(path), ("expect", *path)
        template = step.template_for(path[3:]) if step and path[1] == "requests" else None
        return Difference(format_path(path), line, expected, got, step, template, unknown)

    def _outcome(self, expected: str) -> Iterator[Difference]:
        if (got := self.simulation.outcome.value) != expected:
            yield self._difference(("outcome",), expected, got, self.simulation.ended_at, self.doubt)

    def _ends_at(self, expected: str) -> Iterator[Difference]:
        step = self.simulation.ended_at
        if self.doubt or not step or step.label != expected:
            yield self._difference(("ends_at",), expected, step.label if step else NOTHING, step, self.doubt)

    def _path(self, labels: list[str]) -> Iterator[Difference]:
        optional, named = OPTIONAL_IN_PATH if self.case.pages else (), set(labels)
        steps = [step for step in self.steps if step.label in named or step.block_type not in optional]
        for index, (expected, step) in enumerate(zip_longest(labels, steps)):
            if step is None or step.label != expected:
                got, doubt = (step.label, "") if step else (NOTHING, self.doubt)
                yield self._difference(("path", index), expected or NOTHING, got, step, doubt)
                return
        if self.doubt:
            yield self._difference(("path", len(labels)), NOTHING, NOTHING, None, self.doubt)

    def _never_ran(self, labels: list[str]) -> Iterator[Difference]:
        for index, label in enumerate(labels):
            step = next((step for step in self.steps if step.label == label), None)
            if step or self.doubt:
                yield self._difference(("never_ran", index), NOTHING, label, step, "" if step else self.doubt)

    def _requests(self, requests: list[dict[str, Any]]) -> Iterator[Difference]:
        senders = [step for step in self.steps if step.request]
        for index, (expected, step) in enumerate(zip(requests, senders, strict=False)):
            got = _request_as(expected, step)
            yield from self._values(("requests", index), expected, got, step)
        count = min(len(requests), len(senders))
        if len(senders) > count:
            extra = _request_as(dict.fromkeys(["method", "url", "body"]), senders[count])
            yield self._difference(("requests", count), NOTHING, extra, senders[count])
        elif len(requests) > count or self.doubt:
            missing = requests[count] if len(requests) > count else NOTHING
            yield self._difference(("requests", count), missing, NOTHING, self.simulation.ended_at, self.doubt)

    def _outputs(self, outputs: dict[str, Any]) -> Iterator[Difference]:
        last = {step.label: step for step in self.steps if step.output is not NO_OUTPUT}
        for label, expected in outputs.items():
            replacing = [self.simulation.steps[number] for number in reversed(self.stand_ins.get(label, []))]
            steps: Sequence[Step | None] = [last[label]] if label in last else replacing
            found = [list(self._output(label, expected, step)) for step in steps or [None]]
            yield from min(found, key=bool)  # It is enough that one of them has the data.

    def _output(self, label: str, expected: Any, step: Step | None) -> Iterator[Difference]:
        got = step.output if step else NOTHING
        if self.doubt:
            yield self._difference(("outputs", label), expected, got, step, self.doubt)
            return
        is_extraction = self.stand_ins.get(label) and isinstance(expected, dict) and EXTRACTED in expected
        if is_extraction and not (isinstance(got, dict) and EXTRACTED in got):
            got = {EXTRACTED: got}  # Code that replaces an extraction may return the data alone.
        if expected and isinstance(expected, dict) and isinstance(got, dict):
            got = {key: got[key] for key in expected if key in got}
        yield from self._values(("outputs", label), expected, got, step)

    def _values(self, start: Path, expected: Any, got: Any, step: Step | None) -> Iterator[Difference]:
        for path, wanted, found in differences(expected, got, start):
            is_open = wanted is not NOTHING and matches(wanted, found) is None
            yield self._difference(path, wanted, found, step, next(unknowns_in(found)).reason if is_open else "")

    def _misspelt_routes(self) -> Iterator[Difference]:
        """Report each mock route that no request used, if it looks like a typo for a request that had no mock."""
        routes, unanswered = Routes(self.case.http), {}
        unused = dict.fromkeys(route for route, answers in self.case.http.items() if None not in answers)
        for step in self.steps:
            if unused and step.request and step.label not in self.case.blocks:
                if (used := routes.narrowest(step.request)) is None:
                    unanswered[route_of(step.request)] = step
                elif isinstance(used, Route):
                    unused.pop(used, None)
        for route in unused:
            if sent := next((sent for sent in unanswered if sent and _looks_like(route, sent)), None):
                reason = f"it answers no request, while {quote(str(sent))} has no answer; fix it, or answer both"
                where, line = format_path(("http", str(route))), self.case.route_lines[route]
                yield Difference(where, line, str(route), str(sent), unanswered[sent], None, reason)


def _looks_like(route: Route, sent: Route) -> bool:
    from rapidfuzz.distance import OSA

    is_near = OSA.distance(route.path.lower(), sent.path.lower(), score_cutoff=2) <= 2 or sent.path.endswith(route.path)
    return is_near if route.method == sent.method else route.path == sent.path


def _request_as(expected: dict[str, Any], step: Step) -> dict[str, Any]:
    """Return a step's HTTP request as a mapping with only the keys of `expected`, so that the two can be compared."""
    request = step.request
    assert request
    parts: dict[str, Any] = {"method": request.method, "url": request.url, "body": request.body, "block": step.label}
    if "headers" in expected:
        parts["headers"] = request.headers
        if not isinstance(request.headers, Unknown):
            sent = {name.lower(): value for name, value in request.headers.items()}
            parts["headers"] = {name: sent.get(name.lower()) for name in expected["headers"]}
    return {key: parts[key] for key in expected}


def json_or_nothing(value: Any) -> str:
    return "nothing" if value is NOTHING else to_json(value)


def _shown(value: Any) -> str:
    text = escaped(json_or_nothing(value))
    return text if len(text) <= 300 else f"{text[:297]}..."
