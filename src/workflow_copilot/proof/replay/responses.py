"""Supplies a simulation with the responses that a stored run really got.

`BaselineWorld` serves the text that ran: each block gets its recorded response, and each pair of request and response
is kept as an `Exchange`. `RecordedResponses` serves a changed text from those exchanges.

Only a request that the run also made has a certain response. Any other makes its step uncertain, which the code calls a
doubt. The simulation still goes on with what the same block got in the run, since a later step may be certain to fail.
A changed write, such as a POST, is not uncertain: it is assumed to be accepted, unless the run's write was refused.
A read with other headers is assumed to get the same response, unless that was a 4xx.
"""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest
from typing import Any

from workflow_copilot.proof.replay.record import TRUNCATED, CannotReplay, Execution
from workflow_copilot.proof.replay.request_keys import RenamedVariables, RequestKey, RequestKeys
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.model.blocks.effects import is_page_code
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.secrets.redact import REDACTED, SKYVERNS_MASK, matches_redacted
from workflow_copilot.workflow.simulation.requests import TIMEOUT
from workflow_copilot.workflow.simulation.run import unknown_error_message
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.unknown import Unknown, matches, unknowns_in
from workflow_copilot.workflow.simulation.variables import GIVEN_BROWSER
from workflow_copilot.workflow.simulation.world import NO_OUTPUT, Question, Reply, Response, Result, Status
from workflow_copilot.workflow.wording import quote

SAME_PAGE = "it finds the page as it was, although the block before it differs"
_AS_IN_THE_RUN = "it goes as it did in the run"
_ACCEPTED = "what it now sends is accepted"
_NOT_EXCUSED = re.compile(
    "has no starting URL|No Valid URL found|a blank page|has nothing to sign in with|^Loop block failed"
)
"""Skyvern's words for a block that lacked what a browser session or a saved profile would have given it."""


@dataclass(slots=True, eq=False)
class Exchange:
    """A request of the real run, with the response that it got."""

    key: RequestKey
    answer: Response | Result
    passes: tuple[int, ...]
    seconds: float | None

    @property
    def label(self) -> str:
        return self.key.block.label

    @property
    def succeeded(self) -> bool:
        answer = self.answer
        return 200 <= answer.status < 300 if isinstance(answer, Response) else answer.status is Status.COMPLETED


class RecordedResponses:
    """The world for simulating a changed text. It answers each request with a response from the real run."""

    def __init__(
        self,
        workflow: Workflow,
        exchanges: list[Exchange],
        old_labels: dict[str, str],
        renamed: RenamedVariables,
        cautious: bool,
    ) -> None:
        """Index the run's requests and responses. `old_labels` has the earlier label of each block that was renamed.

        A changed URL, schema or prompt may give a result with other fields. If `cautious`, such a step gets unknown
        data in place of the recorded data.
        """
        self.keys = RequestKeys(workflow, renamed)
        self.doubts: dict[int, str] = {}
        """By step number, why that step's result cannot be told from the stored run."""
        self.guessed_failures: set[int] = set()
        """The steps that are assumed to fail only because their block failed in the run, on a different request."""
        self.has_reshaped = False
        """Some step was given a recorded result, although its real result may now have other fields."""
        self.used: dict[int, Exchange] = {}
        """By step number, the recorded request whose response that step got."""
        self.page_code: list[int] = []
        """The steps that run code which uses the browser, and which the run did not run so."""
        self.old_labels, self._cautious = old_labels, cautious
        self._labels = {old_labels.get(label, label) for label in workflow.by_label}
        self._unused: dict[str, deque[Exchange]] = {}
        self._last: dict[str, Exchange] = {}
        self._by_place = {(exchange.label, exchange.passes): exchange for exchange in exchanges}
        self._refused = {exchange for exchange in exchanges if exchange.key.is_write and not exchange.succeeded}
        for exchange in exchanges:
            self._unused.setdefault(exchange.key.lookup, deque()).append(exchange)

    def answer(self, question: Question) -> Reply:
        if (key := self.keys.read(question)) is None:
            return None
        label = self.old_labels.get(question.block.label, question.block.label)
        if key.depends_on_truncated:
            return self._answer_unrecorded(question, key, label, TRUNCATED)
        if exchange := self._take(key, label):
            self.used[question.number] = exchange
            if doubt := _why_it_may_differ(exchange, key):
                return self._reuse(exchange, question, key, doubt)
            return _within_time_limit(_as_recorded(exchange, key), exchange, key)
        if key.is_write:
            # The refused write may have moved to another pass, or to a block that took the place of its own.
            was_refused = any(one.label == label or one.label not in self._labels for one in self._refused)
            doubt = "the run's write was refused, and only a test run can show whether this one is accepted"
            return self._answer_unrecorded(question, key, label, doubt if was_refused else "")
        # A repeated read gets the same response, except after a failure or in a while_loop, where another is expected.
        last = self._last.get(key.lookup)
        if last and question.request and last.succeeded and not _is_in_a_while_loop(question.block):
            return _within_time_limit(
                replace(last.answer, assumed="it gets the same answer when it asks again"), last, key
            )
        return self._answer_unrecorded(question, key, label, _why_no_answer(question, key, is_repeat=last is not None))

    @property
    def has_new_page_code(self) -> bool:
        """Whether some page code has no recorded result of its own block to go on with, and may stand in for others."""
        return any(number not in self.used for number in self.page_code)

    def _take(self, key: RequestKey, label: str) -> Exchange | None:
        """Take an unused recorded response to this request, preferring the same web page, then the same block."""
        unused = self._unused.get(key.lookup)
        if not unused:
            return None
        best = unused[0]
        if (best.key.page, best.label) != (key.page, label):
            best = max(unused, key=lambda exchange: (exchange.key.page == key.page, exchange.label == label))
        unused.remove(best)
        self._last[key.lookup] = best
        self._refused.discard(best)
        return best

    def _answer_unrecorded(self, question: Question, key: RequestKey, label: str, doubt: str) -> Reply:
        """Answer a request that the run never made, if possible with what this block got in the same loop iteration."""
        if is_page_code(question.block):
            self.page_code.append(question.number)
        exchange = self._by_place.get((label, question.passes))
        if exchange and _is_reusable(exchange, key) and (exchange.succeeded or doubt):
            return self._reuse(exchange, question, key, doubt)
        if doubt:
            self.doubts[question.number] = doubt
        if not key.is_write:
            return None
        unknown = Unknown(f"the run has no answer to what {question.block} now sends")
        return Response(200, unknown, unknown, _ACCEPTED) if question.request else Result(unknown, assumed=_ACCEPTED)

    def _reuse(self, exchange: Exchange, question: Question, key: RequestKey, doubt: str) -> Reply:
        """Answer with a recorded response that may not apply. `doubt` says why the step is then uncertain, if it is."""
        answer = replace(exchange.answer, assumed=_AS_IN_THE_RUN if doubt else _ACCEPTED)
        self.used[question.number] = exchange
        if doubt:
            self.doubts[question.number] = doubt
        if not exchange.succeeded:
            self.guessed_failures.add(question.number)
        if key.shape != exchange.key.shape:
            self.has_reshaped = True
            if self._cautious:
                unknown = Unknown(f"the result of {question.block} may now have other fields")
                answer = (
                    replace(answer, body=unknown) if isinstance(answer, Response) else replace(answer, output=unknown)
                )
        return _within_time_limit(answer, exchange, key)


def _is_reusable(exchange: Exchange, key: RequestKey) -> bool:
    """Whether a block's recorded response can be reused although the block now makes a different request.

    It cannot if the block's type changed, or if it is a conditional or loop and its branch count or prompt changed.
    """
    decides = key.block.type in LOOP_TYPES or key.block.branches is not None
    return exchange.key.block.type == key.block.type and not (decides and key.shape != exchange.key.shape)


def _why_it_may_differ(exchange: Exchange, key: RequestKey) -> str:
    """Say why the recorded response to the same request might not come again, or return ""."""
    then, answer = exchange.key, exchange.answer
    if key.handling != then.handling:
        return "the block now handles its request otherwise"
    if key.waited < then.waited:
        return f"it comes after {key.waited:,} seconds of waiting, where the run had {then.waited:,}"
    if isinstance(answer, Result) and not exchange.succeeded and key.time_limit != then.time_limit:
        return "the run got no answer to it, and it now has another time limit"
    if key.exact != then.exact and not (isinstance(answer, Response) and not 400 <= answer.status < 500):
        return "it failed in the run, and may not with these headers"
    return ""


def _as_recorded(exchange: Exchange, key: RequestKey) -> Response | Result:
    if key.exact != exchange.key.exact:  # A read, with other headers.
        return replace(exchange.answer, assumed="it gets the same answer with other headers")
    if key.page != exchange.key.page:
        return replace(exchange.answer, assumed=SAME_PAGE)
    return exchange.answer


def _within_time_limit(answer: Response | Result, exchange: Exchange, key: RequestKey) -> Response | Result:
    """Return the recorded response, or a timeout failure if it took longer than the block's new time limit."""
    limit, old_limit = key.time_limit, exchange.key.time_limit
    if limit is None or old_limit is None or limit >= old_limit:
        return answer
    if exchange.seconds is None:
        assumed = " and ".join(filter(None, [answer.assumed, "it ends within its shorter time limit"]))
        return replace(answer, assumed=assumed)
    if exchange.seconds <= limit:
        return answer
    reason = f"it took {exchange.seconds:,.1f} seconds in the run, and its limit is now {limit:,}"
    output = {"error": unknown_error_message(key.block), "error_type": TIMEOUT}
    return Result(output if key.block.type == "http_request" else NO_OUTPUT, Status.FAILED, reason, answer.assumed)


def _why_no_answer(question: Question, key: RequestKey, *, is_repeat: bool) -> str:
    if is_page_code(question.block):
        return "the run did not run this code, with these inputs, in its browser"
    if is_repeat:
        return "it asks more often than the run did"
    for unknown in unknowns_in([key.parts, dict(question.inputs)]):
        if not unknown.is_secret:
            return unknown.reason
    return "the run made no such request" if question.request else "the run has no result of it with these fields"


def _is_in_a_while_loop(block: Block) -> bool:
    return any(loop.type == "while_loop" for loop in block.loops)


@dataclass
class BaselineWorld:
    """The world for simulating the text that ran. It gives each block the response that it really got."""

    workflow: Workflow
    executions: list[Execution]

    def __post_init__(self) -> None:
        self.keys = RequestKeys(self.workflow)
        self.exchanges: list[Exchange] = []
        self.browser: dict[str, Any] = {}
        """The browser session or saved profile that the run must have been given, as the simulator's parameters."""

    def follow(self, simulate: Callable[[dict[str, Any]], Simulation]) -> Simulation:
        """Simulate the run with `browser`, and again each time that the record shows it to have been given more."""
        while True:
            simulation = simulate(self.browser)
            if not (name := self._what_excused(simulation)) or name in self.browser:
                return simulation
            self.browser[name] = Unknown(f"the run's {name} was not recorded", is_text=True)
            self.keys, self.exchanges = RequestKeys(self.workflow), []

    def answer(self, question: Question) -> Reply:
        number, block = question.number, question.block
        if number >= len(self.executions) or self.executions[number].label != block.label:
            return Unknown("the run did not come to it here")
        if (key := self.keys.read(question)) is None:
            return None
        if key.depends_on_truncated:
            return Unknown(TRUNCATED)
        execution = self.executions[number]
        answer = self._recorded(question, execution)
        self.exchanges.append(Exchange(key, answer, question.passes, execution.seconds))
        return answer

    def _recorded(self, question: Question, execution: Execution) -> Response | Result:
        block = question.block
        if question.request:
            return execution.response()
        if block.type == "while_loop":
            return Result({"passes": self._passes(block, question.number)})
        if block.type == "for_loop":
            items = execution.loop_values
            return Result({"loop_values": items}) if isinstance(items, list | Unknown) else execution.result(NO_OUTPUT)
        if block.type == "conditional":
            taken = execution.output.get("branch_index") if isinstance(execution.output, dict) else None
            is_a_branch = type(taken) is int and 0 <= taken < len(block.branches or ())
            return execution.result({"branch_index": taken} if is_a_branch else NO_OUTPUT)
        return execution.result(execution.output)

    def _passes(self, loop: Block, number: int) -> int:
        inner = {block.label for block in loop.walk()[1:]}
        labels = list(takewhile(inner.__contains__, (execution.label for execution in self.executions[number + 1 :])))
        return labels.count(labels[0]) if labels else 0

    def _what_excused(self, simulation: Simulation) -> str:
        """Find a demand that the real run got past although the simulation did not, and name what excuses a run.

        Returns a key of `GIVEN_BROWSER`, or "".
        """
        for step, execution in zip(simulation.steps, self.executions, strict=False):
            if step.label != execution.label:
                break
            if not step.excuse:
                continue
            # A conditional that found no page completes, and has the reason in its output.
            error = execution.output.get("evaluation_error") if isinstance(execution.output, dict) else ""
            if not _NOT_EXCUSED.search(f"{execution.recorded.failure_reason} {error}"):
                return next(name for name, state in GIVEN_BROWSER.items() if step.excuse in state)
        return ""

    def confirm(self, simulation: Simulation, outcome: Outcome) -> None:
        """Raise CannotReplay unless the simulation took the recorded path, sent the same requests and ended the same.

        This checks the simulator against Skyvern on every replay.
        """
        is_unknown = simulation.outcome is Outcome.UNKNOWN
        steps = simulation.steps[: simulation.certain_steps]
        for step, execution in zip_longest(steps, self.executions[: len(steps)] if is_unknown else self.executions):
            if problem := _disagreement(step, execution, is_finished=not is_unknown):
                raise CannotReplay(f"Replayed on the version that ran, {problem}.")
        if is_unknown:
            doubt = steps[-1]
            raise CannotReplay(f"It cannot be told from {doubt} on: {doubt.unknown}.")
        if simulation.outcome is not outcome:
            ends = simulation.outcome.value
            raise CannotReplay(f"Replayed on the version that ran, it ends as {ends}, but the run {outcome.value}.")


def _disagreement(step: Step | None, execution: Execution | None, *, is_finished: bool) -> str:
    if step is None or execution is None or step.label != execution.label:
        ours, theirs = (f"goes to {quote(side.label)}" if side else "ends" for side in (step, execution))
        return f"it {ours} where the record {theirs}"
    if is_finished and step.status is not execution.status:
        return f"{quote(step.label)} ends as {step.status.value}, but in the run it {execution.status.value}"
    if (request := step.request) and isinstance(recorded := execution.output, dict):
        sent = {"url": request.url, "headers": request.headers}
        sent |= {} if request.method == "GET" else {"body": request.body}
        if str(recorded.get("request_method", request.method)).upper() != request.method:
            return f"the request of {quote(step.label)} differs from the recorded one in its method"
        for part, value in sent.items():
            if not _matches_recorded(recorded.get(f"request_{part}", value), value):
                return f"the request of {quote(step.label)} differs from the recorded one in its {part}"
    return ""


def _matches_recorded(recorded: Any, ours: Any) -> bool:
    """Whether a recorded value agrees with a simulated one. Stars in the record match any secret in that place."""
    if recorded == ours:
        return True
    if isinstance(recorded, dict) and isinstance(ours, dict):
        return recorded.keys() == ours.keys() and all(
            _matches_recorded(item, ours[key]) for key, item in recorded.items()
        )
    if isinstance(recorded, list) and isinstance(ours, list):
        return len(recorded) == len(ours) and all(map(_matches_recorded, recorded, ours))
    if isinstance(recorded, str) and not isinstance(ours, Unknown):
        return matches_redacted(SKYVERNS_MASK.sub(REDACTED, recorded), ours)
    return matches(recorded, ours) is not False
