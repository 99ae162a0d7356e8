"""One case: what a run is given, what the world answers it, and what is expected of it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ...model.analysis import Analysis
from ...wording import Path
from ..simulator import simulate
from ..steps import Simulation
from ..unknown import Unknown
from ..world import Answer, Question, Response, Result
from .routes import Route, Routes
from .written import Written


@dataclass
class Case:
    name: str = ""
    line: int = 1
    parameters: dict[str, Any] = field(default_factory=dict)
    """Already cast. `today` is here, as `current_date`."""
    http: dict[Route, list[Response | Result]] = field(default_factory=dict)
    blocks: dict[str, list[Result]] = field(default_factory=dict)
    expect: dict[str, Any] = field(default_factory=dict)
    """As in the file, and checked."""
    route_lines: dict[Route, int] = field(default_factory=dict)
    written_expect: Written | None = None

    def line_of(self, path: Path) -> int:
        """Where a part of `expect` is written, such as ("requests", 0, "url"), or else what holds it."""
        return self.written_expect.nearest_to(path).line if self.written_expect else self.line


class CaseWorld:
    """Plays a case's answers, for one simulation. A block's own result comes before the answer to its request."""

    def __init__(self, case: Case) -> None:
        self._case, self._routes = case, Routes(case.http)
        self._played = Counter[Route | str]()

    def answer(self, question: Question) -> Answer:
        label = question.block.label
        if label in self._case.blocks:
            return self._next(label, self._case.blocks[label])
        route = self._routes.narrowest(question.request) if question.request else None
        if route is None or isinstance(route, Unknown):
            return route
        return self._next(route, self._case.http[route])

    def _next(self, key: Route | str, answers: list[Any]) -> Answer:
        answer: Answer = answers[min(self._played[key], len(answers) - 1)]
        self._played[key] += 1
        return answer


def simulate_case(workflow: Analysis, case: Case, *, run_code: bool = True, hopeful: bool = False) -> Simulation:
    return simulate(workflow, CaseWorld(case), case.parameters, run_code=run_code, hopeful=hopeful)
