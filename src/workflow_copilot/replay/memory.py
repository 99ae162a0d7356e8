"""The world of a changed text: it gets a recorded answer only to a question that the run asked too."""

from collections import deque
from dataclasses import dataclass, replace

from workflow_copilot.replay.questions import Asked, asked_by, needs_no_answer
from workflow_copilot.replay.record import CUT
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.simulation.unknown import Unknown, unknowns_in
from workflow_copilot.workflow.simulation.world import Answer, Question, Response, Result, Status


@dataclass(slots=True, eq=False)
class Exchange:
    """A question of the real run, and its answer."""

    asked: Asked
    answer: Response | Result
    label: str
    page: str
    """For a block that uses the page, the key of the last question that did. That stands for the page it found."""


class Memory:
    def __init__(self, workflow: Workflow, exchanges: list[Exchange], old_labels: dict[str, str]) -> None:
        """`old_labels` has the earlier label of each block that was renamed."""
        self.asked: dict[int, Asked] = {}
        """By the number of the step."""
        self._workflow, self._old_labels = workflow, old_labels
        self._unused: dict[str, deque[Exchange]] = {}
        self._used: dict[str, Exchange] = {}
        self._page = ""
        for exchange in exchanges:
            self._unused.setdefault(exchange.asked.key, deque()).append(exchange)

    def answer(self, question: Question) -> Answer:
        if needs_no_answer(question):
            return None
        asked = self.asked[question.number] = asked_by(question, self._workflow)
        if asked.depends_on_a_cut:
            return Unknown(CUT)
        page = ""
        if asked.uses_page:
            page, self._page = self._page, asked.key
        if exchange := self._take(asked, question.block, page):
            return _as_recorded(exchange, asked, page)
        if asked.is_write:
            return _taken_to_succeed(question)
        # To ask again is to hope for another answer, after a failure or in a while_loop.
        last = self._used.get(asked.key)
        if last and question.request and _succeeded(last.answer) and not _is_in_a_while_loop(question.block):
            return replace(last.answer, assumed="it gets the same answer when it asks again")
        return Unknown(_why_no_answer(question, asked, is_repeat=last is not None))

    def _take(self, asked: Asked, block: Block, page: str) -> Exchange | None:
        """Of the same questions, the first that this block asked on this page, or failing that the nearest to it."""
        unused = self._unused.get(asked.key)
        if not unused:
            return None
        label = self._old_labels.get(block.label, block.label)
        best = unused[0]
        if (best.page, best.label) != (page, label):
            best = max(unused, key=lambda exchange: (exchange.page == page, exchange.label == label))
        unused.remove(best)
        self._used[asked.key] = best
        return best


def _as_recorded(exchange: Exchange, asked: Asked, page: str) -> Answer:
    answer = exchange.answer
    if isinstance(answer, Result) and asked.handling != exchange.asked.handling:
        return Unknown("the run kept no answer to this request, and the block now handles it otherwise")
    if asked.whole != exchange.asked.whole:  # A read, with other headers.
        if isinstance(answer, Response) and 400 <= answer.status < 500:
            return Unknown(f"the answer was {answer.status}, and may be another with these headers")
        return replace(answer, assumed="it gets the same answer with other headers")
    if page != exchange.page:
        return replace(answer, assumed="it finds the page as it was, although the block before it is another")
    return answer


def _taken_to_succeed(question: Question) -> Response | Result:
    unknown = Unknown(f"the run has no answer to what {question.block} now sends")
    assumed = "what it now sends is accepted"
    return Response(200, unknown, unknown, assumed) if question.request else Result(unknown, assumed=assumed)


def _why_no_answer(question: Question, asked: Asked, *, is_repeat: bool) -> str:
    if is_repeat:
        return "it asks more often than the run did"
    for unknown in unknowns_in([asked.parts, dict(question.inputs)]):
        if not unknown.is_secret:
            return unknown.reason
    return "the run made no such request" if question.request else "the run has no result of it with these fields"


def _succeeded(answer: Response | Result) -> bool:
    return 200 <= answer.status < 300 if isinstance(answer, Response) else answer.status is Status.COMPLETED


def _is_in_a_while_loop(block: Block) -> bool:
    loop = block.scope.loop
    return loop is not None and (loop.type == "while_loop" or _is_in_a_while_loop(loop))
