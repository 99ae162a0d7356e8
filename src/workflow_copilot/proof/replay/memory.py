"""The world of a changed text, which answers from what the real run was answered.

Only a question that the run asked too has a sure answer. Any other is a doubt, but the simulation goes on past it with
what the same block got in the run, since a later step may be sure to fail. A write that differs is no doubt, unless the
run's was refused: it is assumed to be accepted.
"""

from collections import deque
from dataclasses import dataclass, replace

from workflow_copilot.proof.replay.questions import Asked, Questions, Renamed
from workflow_copilot.proof.replay.record import CUT
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.simulation.requests import TIMEOUT
from workflow_copilot.workflow.simulation.run import skyverns_wording
from workflow_copilot.workflow.simulation.unknown import Unknown, unknowns_in
from workflow_copilot.workflow.simulation.world import Answer, Question, Response, Result, Status

_AS_IN_THE_RUN = "it goes as it did in the run"
_ACCEPTED = "what it now sends is accepted"


@dataclass(slots=True, eq=False)
class Exchange:
    """A question of the real run, and its answer."""

    asked: Asked
    answer: Response | Result
    passes: tuple[int, ...]
    seconds: float | None

    @property
    def label(self) -> str:
        return self.asked.block.label

    @property
    def succeeded(self) -> bool:
        answer = self.answer
        return 200 <= answer.status < 300 if isinstance(answer, Response) else answer.status is Status.COMPLETED


class Memory:
    def __init__(
        self, workflow: Workflow, exchanges: list[Exchange], old_labels: dict[str, str], renamed: Renamed, wary: bool
    ) -> None:
        """`old_labels` has the earlier label of each block that was renamed.

        If `wary`, a step whose result may now have other fields gets unknown data in place of the recorded.
        """
        self.questions = Questions(workflow, renamed)
        self.doubts: dict[int, str] = {}
        """By the number of the step, why the record cannot tell how it goes."""
        self.guessed_failures: set[int] = set()
        """The steps that are taken to fail only because they did when they asked something else."""
        self.has_reshaped = False
        """A step went on with a recorded result, although its result may now have other fields."""
        self.used: set[Exchange] = set()
        self._old_labels, self._wary = old_labels, wary
        self._labels = {old_labels.get(label, label) for label in workflow.by_label}
        self._unused: dict[str, deque[Exchange]] = {}
        self._last: dict[str, Exchange] = {}
        self._by_place = {(exchange.label, exchange.passes): exchange for exchange in exchanges}
        self._refused = {exchange for exchange in exchanges if exchange.asked.is_write and not exchange.succeeded}
        for exchange in exchanges:
            self._unused.setdefault(exchange.asked.key, deque()).append(exchange)

    def answer(self, question: Question) -> Answer:
        if (asked := self.questions.read(question)) is None:
            return None
        label = self._old_labels.get(question.block.label, question.block.label)
        if asked.depends_on_a_cut:
            return self._guess(question, asked, label, CUT)
        if exchange := self._take(asked, label):
            if doubt := _why_it_may_differ(exchange, asked):
                return self._go_on_with(exchange, question, asked, doubt)
            return _in_time(_as_recorded(exchange, asked), exchange, asked)
        if asked.is_write:
            # The refused write may have moved to another pass, or to a block that took the place of its own.
            was_refused = any(one.label == label or one.label not in self._labels for one in self._refused)
            doubt = "the run's write was refused, and only a test run can show whether this one is accepted"
            return self._guess(question, asked, label, doubt if was_refused else "")
        # To ask again is to hope for another answer, after a failure or in a while_loop.
        last = self._last.get(asked.key)
        if last and question.request and last.succeeded and not _is_in_a_while_loop(question.block):
            return _in_time(replace(last.answer, assumed="it gets the same answer when it asks again"), last, asked)
        return self._guess(question, asked, label, _why_no_answer(question, asked, is_repeat=last is not None))

    def _take(self, asked: Asked, label: str) -> Exchange | None:
        """Of the same questions, the first that this block asked on this page, or failing that the nearest to it."""
        unused = self._unused.get(asked.key)
        if not unused:
            return None
        best = unused[0]
        if (best.asked.page, best.label) != (asked.page, label):
            best = max(unused, key=lambda exchange: (exchange.asked.page == asked.page, exchange.label == label))
        unused.remove(best)
        self._last[asked.key] = best
        self._refused.discard(best)
        self.used.add(best)
        return best

    def _guess(self, question: Question, asked: Asked, label: str, doubt: str) -> Answer:
        """Answer a question that the run did not ask, with what its block got at this point if there is that."""
        exchange = self._by_place.get((label, question.passes))
        if exchange and _can_stand_in(exchange, asked) and (exchange.succeeded or doubt):
            return self._go_on_with(exchange, question, asked, doubt)
        if doubt:
            self.doubts[question.number] = doubt
        if not asked.is_write:
            return None
        unknown = Unknown(f"the run has no answer to what {question.block} now sends")
        return Response(200, unknown, unknown, _ACCEPTED) if question.request else Result(unknown, assumed=_ACCEPTED)

    def _go_on_with(self, exchange: Exchange, question: Question, asked: Asked, doubt: str) -> Answer:
        answer = replace(exchange.answer, assumed=_AS_IN_THE_RUN if doubt else _ACCEPTED)
        self.used.add(exchange)
        if doubt:
            self.doubts[question.number] = doubt
        if not exchange.succeeded:
            self.guessed_failures.add(question.number)
        if asked.shape != exchange.asked.shape:
            self.has_reshaped = True
            if self._wary:
                unknown = Unknown(f"the result of {question.block} may now have other fields")
                answer = (
                    replace(answer, body=unknown) if isinstance(answer, Response) else replace(answer, output=unknown)
                )
        return _in_time(answer, exchange, asked)


def _can_stand_in(exchange: Exchange, asked: Asked) -> bool:
    """A recorded branch or list means nothing to a block that now decides between other things."""
    decides = asked.block.type in LOOP_TYPES or asked.block.branches is not None
    return exchange.asked.block.type == asked.block.type and not (decides and asked.shape != exchange.asked.shape)


def _why_it_may_differ(exchange: Exchange, asked: Asked) -> str:
    """Why the recorded answer to the same question may not hold, or ""."""
    then, answer = exchange.asked, exchange.answer
    if asked.handling != then.handling:
        return "the block now handles its request otherwise"
    if asked.waited < then.waited:
        return f"it comes after {asked.waited:,} seconds of waiting, where the run had {then.waited:,}"
    if isinstance(answer, Result) and not exchange.succeeded and asked.time_limit != then.time_limit:
        return "the run got no answer to it, and it now has another time limit"
    if asked.whole != then.whole and not (isinstance(answer, Response) and not 400 <= answer.status < 500):
        return "it failed in the run, and may not with these headers"
    return ""


def _as_recorded(exchange: Exchange, asked: Asked) -> Response | Result:
    if asked.whole != exchange.asked.whole:  # A read, with other headers.
        return replace(exchange.answer, assumed="it gets the same answer with other headers")
    if asked.page != exchange.asked.page:
        return replace(exchange.answer, assumed="it finds the page as it was, although the block before it differs")
    return exchange.answer


def _in_time(answer: Response | Result, exchange: Exchange, asked: Asked) -> Response | Result:
    """The answer, or a failure if the block's time limit has been cut to less than it took."""
    limit, old_limit = asked.time_limit, exchange.asked.time_limit
    if limit is None or old_limit is None or limit >= old_limit:
        return answer
    if exchange.seconds is None:
        assumed = " and ".join(filter(None, [answer.assumed, "it ends within its shorter time limit"]))
        return replace(answer, assumed=assumed)
    if exchange.seconds <= limit:
        return answer
    reason = f"it took {exchange.seconds:,.1f} seconds in the run, and its limit is now {limit:,}"
    output = {"error": skyverns_wording(asked.block), "error_type": TIMEOUT}
    return Result(output, Status.FAILED, reason, answer.assumed)


def _why_no_answer(question: Question, asked: Asked, *, is_repeat: bool) -> str:
    if is_repeat:
        return "it asks more often than the run did"
    for unknown in unknowns_in([asked.parts, dict(question.inputs)]):
        if not unknown.is_secret:
            return unknown.reason
    return "the run made no such request" if question.request else "the run has no result of it with these fields"


def _is_in_a_while_loop(block: Block) -> bool:
    return any(loop.type == "while_loop" for loop in block.loops)
