"""Defines a test case, and the world that gives the simulator the case's mock responses and block results."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from ...model.analysis import Analysis
from ...wording import Path, advice, nearest, quote
from ..simulator import simulate
from ..steps import Simulation
from ..unknown import Unknown, could_be
from ..world import Question, Reply, Request, Response, Result, Status

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")

_UNKNOWN_PART = "\uffff"
_USUAL_PORTS = {"http": ":80", "https": ":443"}


class Route(NamedTuple):
    """A request pattern, such as "GET /orders?page=1", under which a case's `http` lists mock responses."""

    method: str
    origin: str
    """The scheme, host and port, or empty to match any."""
    path: str
    query: frozenset[tuple[str, str]]
    """A matching request must have these query pairs, and may have more."""

    def __str__(self) -> str:
        query = "&".join(f"{name}={value}" for name, value in sorted(self.query))
        return f"{self.method} {self.origin}{self.path}{'?' * bool(query)}{query}"


def read_route(key: str) -> Route:
    """Parse a key of a case's `http`. Raises ValueError."""
    method, target = [*key.split(None, 1), "", ""][:2]
    if not re.match(r"/|https?://[^/?#]", target, re.IGNORECASE):
        raise ValueError(f'{quote(key)} is not a method and a path or URL, such as "GET /orders"')
    if method.upper() not in METHODS:
        raise ValueError(f"{quote(method)} is not a method{advice(nearest(method, METHODS), METHODS)}")
    if re.search(r"\{\{|/\*(?:/|$)", target):
        raise ValueError(f"{quote(key)} holds a template or a wildcard; write the path as it is sent")
    return _route(method.upper(), target.strip())


def route_of(request: Request) -> Route | None:
    """Parse a request's URL into a Route, with `_UNKNOWN_PART` for each unknown part. Returns None for a bad URL.

    An unknown part at the start of the URL is assumed to be the scheme and host alone.
    """
    url = request.url if isinstance(request.url, str) else _UNKNOWN_PART.join(request.url.pieces)
    if url.startswith(_UNKNOWN_PART):
        url = f"https://{url}" if url.startswith(f"{_UNKNOWN_PART}/") else f"https://{_UNKNOWN_PART}/{url}"
    try:
        return _route(request.method, url.strip())
    except ValueError:
        return None


class Routes:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._all = sorted(routes, key=lambda route: (-len(route.query) - bool(route.origin), -len(route.query)))
        self._by_path: dict[str, list[Route]] = {}
        for route in self._all:
            self._by_path.setdefault(route.path, []).append(route)

    def narrowest(self, request: Request) -> Route | Unknown | None:
        """Find the most specific route that matches a request. In a tie, the one listed first wins.

        The host and each query pair count as one condition. Returns Unknown if the match depends on an unknown part.
        """
        if not self._all or (sent := route_of(request)) is None:
            return None
        candidates = self._all if _UNKNOWN_PART in sent.path else self._by_path.get(sent.path, [])
        best = next((route for route in candidates if _could_match(route, sent)), None)
        if not best or (best.origin in ("", sent.origin) and best.path == sent.path and best.query <= sent.query):
            return best
        reason = request.url.reason if isinstance(request.url, Unknown) else "its URL holds U+FFFF"
        return Unknown(f"{quote(str(best))} may or may not answer its request, since {reason}")


def _route(method: str, url: str) -> Route:
    parts = urlsplit(f"http://any{url}" if url.startswith("/") else url)
    origin = "" if url.startswith("/") else f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()
    origin = origin.removesuffix(_USUAL_PORTS.get(parts.scheme, ""))
    query = frozenset(parse_qsl(parts.query, keep_blank_values=True) if parts.query else ())
    return Route(method, origin, unquote(parts.path) or "/", query)


def _could_match(route: Route, sent: Route) -> bool:
    return (
        route.method == sent.method
        and _could_equal(sent.path, route.path)
        and (not route.origin or _could_equal(sent.origin, route.origin))
        and all(
            any(
                _could_equal(name, wanted) and (_UNKNOWN_PART in name or _could_equal(value, text))
                for name, value in sent.query
            )
            for wanted, text in route.query
        )
    )


def _could_equal(partly_known: str, text: str) -> bool:
    return (
        could_be(tuple(partly_known.split(_UNKNOWN_PART)), text)
        if _UNKNOWN_PART in partly_known
        else partly_known == text
    )


@dataclass(frozen=True)
class Pages:
    """A case's reference to a file of recorded pages."""

    name: str
    line: int
    labels: dict[str, str]
    """By the label that the file has, the label that a renamed block has now."""
    keys: dict[str, str]
    """The same for parameters."""


@dataclass
class Case:
    """One test case: a run's parameters, mock responses and block results, and what the run is expected to do."""

    name: str = ""
    line: int = 1
    parameters: dict[str, Any] = field(default_factory=dict)
    """The run's parameters, already cast. The case's `today` is here as `current_date`."""
    http: dict[Route, list[Response | Result | None]] = field(default_factory=dict)
    blocks: dict[str, list[Result | None]] = field(default_factory=dict)
    """Here and in `http`, None stands for a result that no longer applies, by its `until_changed`."""
    pages: Pages | None = None
    falls_back: set[str] = field(default_factory=set)
    """The code blocks that have a fallback, and of which the case knows nothing. They are taken to fail."""
    is_from_a_failure: bool = False
    """Some result has `until_changed`. The case then knows only as much as a run saw before it failed."""
    failure: str = ""
    """Why a block failed in that run, whether or not its result still applies."""
    code_that_ran: str = ""
    """Hashes of the lines of that run's page code, if the case has the page on which it failed."""
    retries: bool = True
    """False if the workflow's retry_policy is ignored, as for a real run of which only the last attempt is known."""
    expect: dict[str, Any] = field(default_factory=dict)
    """The expectations as the file has them, checked against the workflow."""
    route_lines: dict[Route, int] = field(default_factory=dict)
    line_in_expect: Callable[[Path], int] | None = None

    def line_of(self, path: Path) -> int:
        """Find the line of a part of `expect`, such as ("requests", 0, "url"), or of the nearest part around it."""
        return self.line_in_expect(path) if self.line_in_expect else self.line


class CaseWorld:
    """Supplies a case's mocks to one simulation. A result under `blocks` takes precedence over one under `http`."""

    def __init__(self, case: Case) -> None:
        self._case, self._routes = case, Routes(case.http)
        self._times_used: Counter[Route | str] = Counter()
        self.outdated: dict[int, str] = {}
        """The label of each step, by its number, whose result in the case no longer applies."""
        self.computed: set[int] = set()
        """The numbers of the steps whose result the simulator worked out, and the case did not replace."""

    def stand_ins(self) -> dict[str, list[int]]:
        """By the label of a block in the case's pages, list the steps, by number, whose code may have replaced it."""
        return {}

    def answer(self, question: Question) -> Reply:
        reply = self._mock_for(question)
        if reply is None and question.is_computed:
            self.computed.add(question.number)
        return reply

    def _mock_for(self, question: Question) -> Reply:
        label = question.block.label
        if label in self._case.blocks:
            return self._next(question, label, self._case.blocks[label])
        if label in self._case.falls_back:
            reason = "it is taken to fail, so that its fallback runs, since no result is given for it"
            return Result(status=Status.FAILED, reason=reason, assumed="it fails")
        route = self._routes.narrowest(question.request) if question.request else None
        if route is None or isinstance(route, Unknown):
            return route
        return self._next(question, route, self._case.http[route])

    def _next(self, question: Question, key: Route | str, answers: list[Any]) -> Reply:
        """Take the next mock of a route's or a block's list. Once the list is used up, its last mock repeats."""
        answer: Reply = answers[min(self._times_used[key], len(answers) - 1)]
        self._times_used[key] += 1
        if answer is None and not question.is_computed:
            self.outdated[question.number] = question.block.label
        return answer


def simulate_case(workflow: Analysis, case: Case, *, run_code: bool = True, optimistic: bool = False) -> Simulation:
    world = CaseWorld(case)
    return simulate(workflow, world, case.parameters, run_code=run_code, optimistic=optimistic, retries=case.retries)
