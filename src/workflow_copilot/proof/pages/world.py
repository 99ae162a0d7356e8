"""Supplies a simulation with a run's recorded responses, and gives changed page code the run's pages to act on.

One playback lasts for the whole simulation. A browser step that gets its recorded result moves the playback past its
own pages, so that changed code must begin and end where the steps around it did.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from workflow_copilot.browser.chain import Chain, Source, without_executions
from workflow_copilot.browser.playback import Finding, Playback, Sighting
from workflow_copilot.browser.tokens import TOKEN, secret_values
from workflow_copilot.proof.replay.request_keys import RequestKey
from workflow_copilot.proof.replay.responses import SAME_PAGE, Exchange, RecordedResponses
from workflow_copilot.proof.replay.trials import Baseline, OldNames
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.workflow.format.values import PLACEHOLDER
from workflow_copilot.workflow.model.blocks.effects import is_page_code, uses_browser
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.secrets.redact import REDACTED
from workflow_copilot.workflow.simulation.page_driver import PageCall, PageDriver
from workflow_copilot.workflow.simulation.steps import Outcome, Step
from workflow_copilot.workflow.simulation.variables import starting_values
from workflow_copilot.workflow.simulation.world import Question, Reply, Result, Status

Place = tuple[str, int]
"""One execution of a block in the run: its label, and how often it had already run."""

_LEADING_FIELDS = ("url", "navigation_goal", "prompt")
"""The fields of a model-driven block that decide on which page it ends."""


@dataclass
class Call:
    """One use of the browser by code, with what it gave."""

    step_number: int
    line: int
    url: str
    name: str = ""
    result: Any = None
    sighting: Sighting | None = None


class PagedResponses(RecordedResponses):
    """The world for simulating a changed text on a run that has pages."""

    def __init__(
        self,
        baseline: Baseline,
        chain: Chain,
        passwords: Collection[str],
        workflow: Workflow,
        names: OldNames,
        cautious: bool,
    ) -> None:
        super().__init__(workflow, baseline.exchanges, names.labels, names.variables, cautious)
        then = self._then = baseline.trial
        self._numbers = {id(key): number for number, key in then.keys.items()}
        self._places = _places_of(then.steps)
        self._has_completed = then.simulation.outcome is Outcome.COMPLETED
        self.fell_back = _code_that_fell_back(baseline) if self._has_completed else []
        """The run's code steps that failed, after which a conditional sent it on to other blocks."""
        self.chain, self._resumed = without_executions(chain, {self._places[step] for step in self.fell_back})
        variables = starting_values(then.workflow, then.parameters)
        secrets = secret_values(chain, variables, baseline.run.typed_passwords)
        self.playback = Playback(self.chain, secrets, run_failed=not self._has_completed)
        self._passwords = passwords if REDACTED in baseline.run.typed_passwords else None
        self.on_pages: list[int] = []
        """The steps whose code was run on the pages."""
        self.calls: list[Call] = []
        self.has_renamed_files = False
        """Code was given a file under the name that it had when a model downloaded it."""
        self.stop: tuple[int, Finding] | None = None
        """The first step at which the browser leaves the pages, and how. Later steps are answered without them."""
        self.out_of_turn: int | None = None
        """The first step that makes a request of the run when more or less has been done on the site than then."""

    def answer(self, question: Question) -> Reply:
        self._note_finding()
        reply, number = super().answer(question), question.number
        if self.stop or self.chain.source is Source.FAILURE or number not in self.keys.by_step:
            return reply
        key, exchange = self.keys.by_step[number], self.used.get(number)
        if not uses_browser(key.block):
            if exchange and self.out_of_turn is None and not self._is_in_turn(exchange):
                self.out_of_turn = number
        elif exchange:
            self._pass_over(number, key, exchange)
            if isinstance(reply, Result) and reply.assumed == SAME_PAGE and not self.stop:
                return replace(reply, assumed="")
        elif number not in self.on_pages:
            self._lose_track(number)
        return reply

    def finish(self) -> None:
        """Check, after a simulation that went as far as the run, that none of the run's actions is left undone."""
        self._note_finding()
        if self.on_pages and not self.stop:
            self.playback.finish()
            self._note_finding()

    def replaced(self) -> list[Step]:
        """List the run's browser steps whose recorded results the simulation did not use."""
        kept = set(map(self._step_of, self.used.values()))
        return [step for step, key in self._then.key_of.items() if uses_browser(key.block) and step not in kept]

    def fallback_of(self, code: Step) -> Step | None:
        """Find the run's first browser step after some code that fell back."""
        later = self._then.steps[self._then.steps.index(code) + 1 :]
        return next((step for step in later if uses_browser(self._then.block(step))), None)

    def has_pages_of(self, step: Step) -> bool:
        return any((page.block, page.execution) == self._places[step] for page in self.chain.pages)

    @property
    def is_where_code_failed(self) -> bool:
        """Whether the playback is on a page that may look as it does only because code had just failed in the run."""
        return self.playback.next_page in self._resumed

    def as_typed(self, value: Any) -> Any:
        """Redact a password that code has written out, if the run's own were redacted, so that the two are equal."""
        if self._passwords is None or not isinstance(value, str) or TOKEN.search(value):
            return value
        return REDACTED if value in self._passwords or PLACEHOLDER.fullmatch(value) else value

    def files_downloaded_since(self, first_page: int) -> list[Any]:
        """Return the files that the run had after the download which code has just repeated, or [] if not known."""
        pages, end = self.chain.pages, self.playback.next_page
        for page in (*reversed(pages[first_page:end]), *pages[end : end + 1]):
            step = next((step for step, place in self._places.items() if place == (page.block, page.execution)), None)
            if step and any(action.download for action in page.actions):
                files = step.output.get("downloaded_files") if isinstance(step.output, dict) else None
                if not isinstance(files, list) or self._then.block(step).data.get("download_suffix"):
                    return []
                self.has_renamed_files |= step.block_type != "code"
                return [file for file in files if isinstance(file, dict)]
        return []

    def _answer_unrecorded(self, question: Question, key: RequestKey, label: str, doubt: str) -> Reply:
        failed = self._then.simulation.ended_at
        has_pages = self.chain.source is not Source.FAILURE or (failed is not None and failed.label == label)
        if self.stop or not (is_page_code(question.block) and has_pages):
            return super()._answer_unrecorded(question, key, label, doubt)
        self.page_code.append(question.number)
        self.on_pages.append(question.number)
        return _StepDriver(self, question.number)

    def _pass_over(self, number: int, key: RequestKey, exchange: Exchange) -> None:
        if (
            any(key.parts.get(name) != exchange.key.parts.get(name) for name in _LEADING_FIELDS)
            and number in self.doubts
        ):
            self._lose_track(number)
            return
        self.playback.pass_over(*self._places[self._step_of(exchange)])
        if self.playback.finding:
            self.stop = number, self.playback.finding

    def _lose_track(self, number: int) -> None:
        self.stop = number, Finding("unknown", 0, "", "no record shows on which page it would now leave the browser")

    def _note_finding(self) -> None:
        if self.playback.finding and self.on_pages and not self.stop:
            self.stop = self.on_pages[-1], self.playback.finding

    def _is_in_turn(self, exchange: Exchange) -> bool:
        earlier = {self._places[step] for step in self._then.steps[: self._numbers[id(exchange.key)]]}
        return all(
            ((page.block, page.execution) in earlier) == (index < self.playback.next_page)
            for index, page in enumerate(self.chain.pages)
            if any(action.kind in ("click", "press") for action in page.actions[-1:])
        )

    def _step_of(self, exchange: Exchange) -> Step:
        return self._then.steps[self._numbers[id(exchange.key)]]


class _StepDriver(PageDriver):
    """The playback, for one step. It notes each call, so that a failure or a value can be traced to its line."""

    def __init__(self, world: PagedResponses, step_number: int) -> None:
        self._world, self._step_number = world, step_number
        self._first_page = world.playback.next_page
        self._has_downloaded = False

    def call(self, call: PageCall) -> Any:
        playback = self._world.playback
        noted = Call(self._step_number, call.line, playback.url, call.name)
        self._world.calls.append(noted)
        self._has_downloaded |= call.name in ("expect_download", "click_and_claim_download")
        try:
            noted.result = playback.call(replace(call, args=tuple(map(self._world.as_typed, call.args))))
        finally:
            noted.sighting = playback.sighting
        noted.url = playback.url
        return noted.result

    def downloaded_files(self) -> list[Any]:
        return self._world.files_downloaded_since(self._first_page) if self._has_downloaded else []


def _places_of(steps: list[Step]) -> dict[Step, Place]:
    executions: Counter[str] = Counter()
    places = {}
    for step in steps:
        places[step] = step.label, executions[step.label]
        executions[step.label] += 1
    return places


def _code_that_fell_back(baseline: Baseline) -> list[Step]:
    labels = {code.label for code in code_that_fell_back(baseline.run)}
    return [step for step in baseline.trial.steps if step.label in labels and step.status is Status.FAILED]
