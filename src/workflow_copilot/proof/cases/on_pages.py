"""Runs a case that has recorded pages, in a worker. Its page code runs on them, in place of any result that it gives.

The pages are an expectation too: the case fails if the workflow does something else on them than the run did.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

from workflow_copilot.browser.chain import Chain, Source
from workflow_copilot.browser.chromium import NoBrowser
from workflow_copilot.browser.playback import Playback
from workflow_copilot.browser.tokens import TYPED, secret_values
from workflow_copilot.proof.assumptions import as_sentences
from workflow_copilot.proof.cases import page_files
from workflow_copilot.proof.cases.failure_page import Tried, selector_fault
from workflow_copilot.proof.cases.page_files import STAND_IN, PagesError, token_of
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.model.blocks.effects import is_page_code, uses_browser
from workflow_copilot.workflow.model.parts import Block
from workflow_copilot.workflow.simulation.cases.case import Case, CaseWorld, Pages
from workflow_copilot.workflow.simulation.cases.judging import NOTHING, Difference, JudgedCase, OnPage, run_case
from workflow_copilot.workflow.simulation.cases.nodes import Node
from workflow_copilot.workflow.simulation.cases.reading import pages_of, read_listed
from workflow_copilot.workflow.simulation.code.sandbox import DEPENDS_ON_THE_TIME
from workflow_copilot.workflow.simulation.steps import Outcome, Step
from workflow_copilot.workflow.simulation.unknown import Unknown, leaves
from workflow_copilot.workflow.simulation.variables import starting_values
from workflow_copilot.workflow.simulation.world import Question, Reply, Result, Status

MAX_MATCHES = 3

_NO_CHROMIUM = "its code must run in Chromium"
_SAME_PASSWORD = "the password that is written in the code is the one that the run typed"
_PLACEHOLDER = re.compile(r"__MASKED_\w+")


def run_on_pages(
    text: WorkflowText, name: str, node: Node, packed: bytes | PagesError, *, run_code: bool, has_chromium: bool
) -> JudgedCase:
    """Read a case and its pages, and judge it. Without Chromium, it is undecided at page code. Raises CaseError."""
    workflow, pages = text.workflow, pages_of(node)
    assert pages
    try:
        if isinstance(packed, PagesError):
            raise packed
        chain = _with_present_labels(page_files.read(packed), pages)
    except PagesError as error:
        node.entries()["pages"].refuse(f"{pages.name} {error}")
    case = read_listed(name, node, workflow, {page.block for page in chain.pages})
    written = _written_password(text, chain)
    world = _PagesWorld(workflow, case, chain, _secrets(workflow, case, chain, pages) | written, has_chromium)
    try:
        judged = run_case(workflow, case, run_code=run_code, world=world)
    except NoBrowser:  # It had started, but has ended and does not start again.
        return run_on_pages(text, name, node, packed, run_code=run_code, has_chromium=False)
    if world.lacks_chromium:
        certain = [difference for difference in judged.differences if not difference.unknown]
        return replace(judged, differences=certain, needs_chromium=True)
    fault = world.first_fault(judged)
    is_open = fault is None or bool(fault.unknown)
    if is_open and (wrong := world.new_selector_fault(text, judged.simulation.steps)):
        judged = run_case(workflow, case, run_code=run_code)  # A later block may be sure to break, whatever it finds.
        differences = [wrong, *(one for one in judged.differences if not one.unknown)]
        return replace(
            judged, differences=differences, assumption="", simulation=replace(judged.simulation, message="")
        )
    if fault is None:
        clauses = [*world.playback.assumptions, *([_SAME_PASSWORD] if written and world.began_at else [])]
        return replace(judged, assumption=" ".join(filter(None, [judged.assumption, *as_sentences(clauses)])))
    if case.is_from_a_failure and (fault.unknown or not world.began_at):
        # The run never saw what a fix leads to. So unless the pages show it to be wrong, its success is assumed.
        judged, seen = run_case(workflow, case, run_code=run_code), world.playback.selector_matches[-MAX_MATCHES:]
        found = "; ".join(one.sentence for one in seen)
        why = f"only the page where the run failed was kept, and there {found}" if seen else fault.unknown
        note = f"Its pages do not show that the code works: {why}." if world.began_at else ""
        return replace(judged, assumption=f"{judged.assumption} {note}".strip())
    # What else differs mostly follows from the fault, and would bury it.
    others = [one for one in judged.differences if not one.unknown] if fault.unknown else []
    # The simulation's own message would only repeat the fault.
    return replace(judged, differences=[*others, fault], simulation=replace(judged.simulation, message=""))


def _with_present_labels(chain: Chain, pages: Pages) -> Chain:
    renamed = (page.model_copy(update={"block": pages.labels.get(page.block, page.block)}) for page in chain.pages)
    return chain.model_copy(update={"pages": tuple(renamed)})


def _secrets(workflow: Analysis, case: Case, chain: Chain, pages: Pages) -> dict[str, str | Unknown]:
    """Find the value that the case has for each token of its pages."""
    values: dict[str, Any] = starting_values(workflow, case.parameters)
    by_recorded_key = values | {was: values.get(now) for was, now in pages.keys.items()}
    stand_ins = (found for _, text in leaves(case.parameters) for found in STAND_IN.findall(text))
    return secret_values(chain, by_recorded_key) | {token_of(stand_in): stand_in for stand_in in stand_ins}


def _written_password(text: WorkflowText, chain: Chain) -> dict[str, str]:
    """Pair the one password that the run had from no variable with the one secret, or placeholder, in the page code."""
    tokens = [token for token, source in chain.secrets.items() if source.startswith(TYPED)]
    code = "\n".join(block.text("code") for block in filter(is_page_code, text.workflow.blocks)) if tokens else ""
    written = {value for value in text.secrets.redactor.values if value in code}.union(_PLACEHOLDER.findall(code))
    return {tokens[0]: written.pop()} if len(tokens) == len(written) == 1 else {}


class _PagesWorld(CaseWorld):
    """Gives page code the pages, and moves past the pages of each block that gets its result from the case."""

    def __init__(
        self, workflow: Analysis, case: Case, chain: Chain, secrets: dict[str, str | Unknown], has_chromium: bool
    ) -> None:
        super().__init__(case)
        assert case.pages
        self._workflow, self._pages, self._line = workflow, chain.pages, case.pages.line
        self._has_chromium = has_chromium
        has_failed = case.is_from_a_failure or case.expect.get("outcome", "completed") != "completed"
        self.playback = Playback(chain, secrets, has_failed)
        self.lacks_chromium = False
        self.began_at: dict[int, int] = {}
        """For each step whose code ran on the pages, by its number, the index of the first page that was left to it."""
        self._first_selectors: dict[int, int] = {}
        """For each of those steps, how many selectors had been tried on the page of a failure before it."""
        self._is_one_page = chain.source is Source.FAILURE
        with_pages = {page.block for page in chain.pages if not page.missing}
        self._without_pages = {page.block for page in chain.pages} - with_pages
        self._taken_over = with_pages & {block.label for block in workflow.blocks if not uses_browser(block)}
        """The recorded labels that now belong to a block with no browser, such as the join after a fallback."""
        self._executions = Counter[str]()
        self._passed_over: set[str] = set()
        self._given_failures: set[int] = set()
        self._last_step = -1
        """The number of the latest step that used the browser, until the playback has a finding."""
        self._unrecorded: int | None = None
        """The number of the first step that used the browser, and of which neither the pages nor the case know."""

    def answer(self, question: Question) -> Reply:
        reply, block = super().answer(question), question.block
        has_failed = isinstance(reply, Result) and reply.status is not Status.COMPLETED
        if block.label in self._taken_over and block.type == "code" and not has_failed:
            self.computed |= {question.number} if question.is_computed else set()
            return None  # The case's result is that of the model-driven block whose label this code took.
        if not (uses_browser(block) or block.label in self._without_pages) or self.playback.finding:
            return reply
        self._last_step, execution = question.number, self._executions[block.label]
        self._executions[block.label] += 1
        self._given_failures |= {question.number} if has_failed else set()
        label = self._recorded_label(block, is_given=reply is not None)
        if reply is None and label != block.label and label in self._case.blocks:
            reply = self._next(question, label, self._case.blocks[label])
        own = [page for page in self._pages if (page.block, page.execution) == (label, execution)]
        was_not_recorded = bool(own) and all(page.missing for page in own)
        if is_page_code(block) and not has_failed and not (was_not_recorded and reply):
            return self._run_code(question)
        if own:
            self.playback.pass_over(label, execution)
            self._passed_over.add(label)
        elif reply is None and self._unrecorded is None:
            self._unrecorded = question.number
        return reply

    def _recorded_label(self, block: Block, *, is_given: bool) -> str:
        """Find a block's label in the pages. One that was renamed by hand, or gave that up, is known by its place."""
        if any(page.block == block.label for page in self._pages):
            return block.label
        ahead = (page.block for page in self._pages[self.playback.next_page :])
        following = next((label for label in ahead if label not in self._passed_over), block.label)
        is_free = following in self._taken_over or (is_given and following not in self._workflow.by_label)
        return following if is_free else block.label

    def _run_code(self, question: Question) -> Reply:
        self.outdated.pop(question.number, None)
        self.computed.add(question.number)
        if not self._has_chromium:
            self.lacks_chromium = True
            return Unknown(_NO_CHROMIUM)
        self.began_at[question.number] = self.playback.next_page
        self._first_selectors[question.number] = len(self.playback.selector_matches)
        return self.playback

    def stand_ins(self) -> dict[str, list[int]]:
        last_pages = {
            page.block: index for index, page in enumerate(self._pages) if page.block not in self._passed_over
        }
        return {
            label: [number for number, first in self.began_at.items() if first <= index]
            for label, index in last_pages.items()
        }

    def first_fault(self, judged: JudgedCase) -> Difference | None:
        """Find the first thing that the pages show to be wrong, or cannot decide."""
        simulation = judged.simulation
        steps = simulation.steps[: simulation.certain_steps]
        if simulation.outcome is Outcome.COMPLETED and not self._given_failures:
            self.playback.finish()
        finding = self.playback.finding
        for number, step in enumerate(steps):
            if number == self._unrecorded:
                return self._fault(step, "the pages have nothing of it, and the case gives no result", is_sure=False)
            if number in self.began_at and step.unknown == DEPENDS_ON_THE_TIME.reason:
                # What the pages found holds only for the one time at which the code was tried.
                return self._fault(step, step.unknown, url=self.playback.url, is_sure=False)
            if finding and number == self._last_step and (finding.line or not self._is_broken(number, step, judged)):
                sentence = f"at line {finding.line} of its code, " * bool(finding.line) + finding.sentence
                return self._fault(step, sentence, finding.line, finding.url, is_sure=finding.kind == "changed")
            if self._is_broken(number, step, judged):
                return self._fault(step, step.problem, step.failed_line, self.playback.url)
            if number in self.began_at and step.unknown:
                return self._fault(step, step.unknown, url=self.playback.url, is_sure=False)
        if finding and self._last_step < 0:
            return self._fault(None, finding.sentence, url=finding.url, is_sure=finding.kind == "changed")
        return None

    def new_selector_fault(self, text: WorkflowText, steps: list[Step]) -> Difference | None:
        """Find a selector of a fix that the page of the failure shows to be wrong, or cannot show to be right."""
        if not (self._is_one_page and self._case.is_from_a_failure and self.began_at):
            return None
        matches, starts = self.playback.selector_matches, self._first_selectors
        tried = [
            Tried(steps[number].label, match)
            for number, (start, end) in zip(starts, pairwise([*starts.values(), len(matches)]), strict=True)
            for match in matches[start:end]
        ]
        if not (found := selector_fault(text, self._case.code_that_ran, tried, self._case.failure)):
            return None
        step = next((step for step in steps if step.label == found.label), None)
        sentence = (
            f"only the page where the run failed was kept, and at line {found.line} of its code, {found.sentence}"
        )
        return self._fault(step, sentence, found.line, self.playback.url, is_sure=found.is_sure)

    def _is_broken(self, number: int, step: Step, judged: JudgedCase) -> bool:
        """Whether page code failed where the case does not say that it does. A fallback must not hide that."""
        block = self._workflow.by_label[step.label]
        is_meant = number in self._given_failures or judged.case.expect.get("ends_at") == step.label
        return is_page_code(block) and step.status is not Status.COMPLETED and not is_meant

    def _fault(
        self, step: Step | None, sentence: str, code_line: int = 0, url: str = "", *, is_sure: bool = True
    ) -> Difference:
        found = OnPage(
            sentence, url, self._workflow.line_of_code(self._workflow.by_label[step.label], code_line) if step else 0
        )
        return Difference("pages", self._line, NOTHING, NOTHING, step, None, "" if is_sure else sentence, found)
