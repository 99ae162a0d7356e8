"""Decides the verdict on a text whose changed page code was run on a run's recorded pages.

The first step at which the browser leaves the pages decides, since nothing after it is on record. If there is none, the
site got the same actions, and what is left is to compare the data that the run sends on and returns.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from workflow_copilot.browser.chain import Chain, Source
from workflow_copilot.browser.playback import Finding
from workflow_copilot.browser.tokens import TOKEN
from workflow_copilot.proof.assumptions import as_sentences
from workflow_copilot.proof.pages import outputs, partial_runs
from workflow_copilot.proof.pages.elements import found_elements
from workflow_copilot.proof.pages.world import Call, PagedResponses
from workflow_copilot.proof.replay.claims import Claim, Judge, decide
from workflow_copilot.proof.replay.divergence import Divergence, compare_steps, first_difference, has_webhook
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.proof.replay.trials import Baseline, OldNames, Trial
from workflow_copilot.proof.report import BROKEN, CHANGED, FIXED, SAME, UNKNOWN
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.replay_pb2 import PageReplay, PageSource
from workflow_copilot.workflow.model.analysis import Analysis
from workflow_copilot.workflow.simulation.code.sandbox import DEPENDS_ON_THE_TIME
from workflow_copilot.workflow.simulation.steps import Outcome, Simulation, Step
from workflow_copilot.workflow.simulation.unknown import leaves, matches, to_json
from workflow_copilot.workflow.simulation.world import Status, World
from workflow_copilot.workflow.text import WorkflowText
from workflow_copilot.workflow.wording import escaped, quote

NAMED_MATCHES = 3

_FILE_NAMES = "the name of a downloaded file, which may be another when code downloads it, does not matter"
_SOURCES = {
    Source.MODEL: PageSource.PAGE_SOURCE_MODEL,
    Source.TEST: PageSource.PAGE_SOURCE_TEST,
    Source.FAILURE: PageSource.PAGE_SOURCE_FAILURE,
}


@dataclass
class PageJudge(Judge):
    """Judges texts on the one run whose pages are `chain`."""

    chain: Chain = field(kw_only=True)
    end: partial_runs.End | None = None
    """Where the run stopped, if it is a test that did not go to the end."""
    passwords: Collection[str] = ()
    """What the run typed as passwords, if the caller may know that. Code may have one written out."""

    def _simulate(self, text: WorkflowText, world: World, run: Run, parameters: dict[str, Any]) -> Simulation:
        simulate = partial(super()._simulate, text, run=run, parameters=parameters)
        if self.end is None:
            return simulate(world)
        renamed = world.old_labels if isinstance(world, PagedResponses) else {}
        label = next((new for new, old in renamed.items() if old == self.end.label), self.end.label)
        if label not in text.workflow_or_empty.by_label:
            raise CannotReplay(f"The test stopped after {quote(label)}, which the text does not have.")
        return partial_runs.simulate_up_to(self.end._replace(label=label), world, simulate)

    def _responses(self, baseline: Baseline, workflow: Analysis, names: OldNames, cautious: bool) -> PagedResponses:
        return PagedResponses(baseline, self.chain, self.passwords, workflow, names, cautious)

    def _decide(self, baseline: Baseline, text: WorkflowText, now: Trial) -> Claim:
        world = now.responses
        if not (isinstance(world, PagedResponses) and (world.on_pages or (world.page_code and world.stop))):
            return super()._decide(baseline, text, now)
        ended, ended_then = now.simulation.ended_at, baseline.trial.simulation.ended_at
        if ended is None or (ended_then and ended_then.label == now.old_names.label(ended.label)):
            world.finish()
        claim = _Verdict(self, baseline, text, now, world).claim()
        if self.end and claim.verdict == SAME:
            after = f"after {quote(self.end.label)}, where the test stopped"
            claim.assumptions.append(f"It is assumed that the blocks {after}, do as they did before.")
        return claim


class _Verdict:
    """The work of deciding on one trial."""

    def __init__(self, judge: Judge, baseline: Baseline, text: WorkflowText, now: Trial, world: PagedResponses) -> None:
        self._judge, self._baseline, self._text, self._world = judge, baseline, text, world
        # Code that ran on the pages is judged by what it did there, and no longer by its text.
        keys = {number: key for number, key in now.keys.items() if number not in world.on_pages}
        self._then, self._now = baseline.trial, replace(now, keys=keys)
        self._on_pages = [now.steps[number] for number in world.on_pages]
        self._replaced = world.replaced()
        self._pages = PageReplay(source=_SOURCES[world.chain.source], blocks_differ=_path(self._then) != _path(now))
        self._shown_calls = world.calls
        self._decisive_call: Call | None = None

    def claim(self) -> Claim:
        claim = self._on_failure_page() or self._first_departure() or self._not_on_record() or self._by_data()
        claim.pages = self._pages
        self._pages.elements.extend(
            found_elements(self._now, self._world.playback, self._shown_calls, self._decisive_call)
        )
        if claim.verdict != UNKNOWN:
            of_files = [_FILE_NAMES] if self._world.has_renamed_files else []
            claim.assumptions += as_sentences([*self._world.playback.assumptions, *of_files])
        return claim

    def _on_failure_page(self) -> Claim | None:
        """Report what each selector finds on the page where the run failed, which is all that such a page shows."""
        if self._world.chain.source is not Source.FAILURE:
            return None
        step, seen = self._on_pages[-1], self._world.playback.selector_matches
        # The other selectors are mostly for earlier or later pages, so that they find nothing here is no news.
        new_lines = self._new_lines(step)
        changed = [one for one in seen if one.line in new_lines]
        told = sorted(changed or seen, key=lambda one: one.count != 1)
        lines = {one.line for one in told}
        self._shown_calls = [call for call in self._world.calls if call.line in lines]
        found = "; ".join(f"at line {one.line} of its code, {one.sentence}" for one in told[:NAMED_MATCHES])
        self._point_at(step, told[0].line if told else 0, self._world.playback.url)
        tally = _tally([one.count for one in told], "changed selector" if changed else "selector")
        divergence = Divergence(f"On the page where the run failed, {tally}.", now=step)
        reason = f"That page is {self._page}{f': {found}' * bool(found)}. Only a test run can show more."
        return Claim(UNKNOWN, self._now, reason, step, divergence=divergence)

    def _new_lines(self, step: Step) -> set[int]:
        """Find the numbers of the lines of a step's code that the text which ran did not have."""
        old = {line.strip() for block in self._then.workflow.blocks for line in block.text("code").splitlines()}
        lines = self._now.block(step).text("code").split("\n")
        return {number for number, line in enumerate(lines, 1) if line.strip() not in old}

    def _first_departure(self) -> Claim | None:
        """Find the first step that fails on the pages or leaves them, and give the verdict that follows from it."""
        stop_number, finding = self._world.stop or (None, None)
        last = max([*self._world.on_pages, stop_number or 0])
        for number, step in enumerate(self._now.steps[: last + 1]):
            is_on_pages = number in self._world.on_pages
            # That code which failed or was stopped left the rest of its work undone is no news.
            has_broken_off = is_on_pages and (step.unknown or step.has_problem)
            # What the pages found of code that reads the clock holds only for the one time at which it was tried.
            is_sure = step.unknown != DEPENDS_ON_THE_TIME.reason
            if finding and number == stop_number and is_sure and (finding.line or not has_broken_off):
                return self._of_finding(step, finding)
            if step.unknown and (is_on_pages or step.block_type in outputs.STEERING_TYPES):
                return self._unknown(step, step.unknown)
            if is_on_pages and step.status is not Status.COMPLETED:
                return self._of_failure(step, number)
        return None

    def _of_finding(self, step: Step, finding: Finding) -> Claim:
        self._point_at(step, finding.line, finding.url)
        self._decisive_call = next((call for call in reversed(self._world.calls) if call.sighting), None)
        what = f"{self._place()}{finding.sentence}"
        if finding.kind == "unknown":
            return self._unknown(step, what)
        if doubt := self._why_no_standard():
            return self._unknown(step, f"{what}; but {doubt}")
        self._pages.differs = True
        divergence = Divergence(f"In {step.name}, the site would not get the actions of the run.", now=step)
        return Claim(CHANGED, self._now, f"{what[0].upper()}{what[1:]}.", step, divergence=divergence)

    def _of_failure(self, step: Step, number: int) -> Claim:
        calls = [call for call in self._world.calls if call.step_number == number]
        last = calls[-1] if calls else Call(number, 0, "")
        self._point_at(step, step.failed_line, last.url)
        if doubt := self._why_no_standard():
            return self._unknown(step, f"{step.problem}; but {doubt}")
        divergence = Divergence(f"{step.name} would fail on the run's pages.", now=step)
        claim = decide(self._judge, self._baseline, self._text, self._now, divergence)
        if claim.verdict != BROKEN and not claim.losses:  # Its code failed in the run too, or a later step is unknown.
            claim = Claim(CHANGED, self._now, f"It would pass over a failure of {step}: {step.problem}.", step)
            claim.losses[self._now.old_names.label(step.label)], claim.divergence = 1, divergence
        if claim.step and claim.step.label != step.label:
            claim.reason = f"First {step.problem}. {claim.reason}"
        return claim

    def _why_no_standard(self) -> str:
        """Say why code may be right although it does not do what the run did at this point, or return ""."""
        if self._then.simulation.outcome is not Outcome.COMPLETED:
            return "the run did not complete either"
        if self._world.is_where_code_failed:
            return "the page is as the run's own code left it when it failed"
        if any(step.has_problem for step in self._replaced if step not in self._world.fell_back):
            return "the browser failed in the run too"
        return ""

    def _not_on_record(self) -> Claim | None:
        """Return UNKNOWN if the code stands in for a step that did not finish its work, or that has no pages."""
        for old in self._replaced:
            if old in self._world.fell_back:
                continue
            if old.has_problem:
                did = f"its code does what the run did until {old.name} {old.status.value}, and the pages end there"
                return self._unknown(self._on_pages[-1], f"{did}; only a test run can show whether it gets further")
            if not self._world.has_pages_of(old):
                return self._unknown(self._on_pages[-1], f"the run has no pages of {old.name}")
        return None

    def _by_data(self) -> Claim:
        differing = self._first_difference()
        claim = decide(self._judge, self._baseline, self._text, self._now, differing or self._harmless_difference())
        self._pages.block_labels.extend(dict.fromkeys(step.label for step in self._on_pages))
        if claim.verdict == BROKEN or claim.losses:
            return claim
        if differing and (claim.verdict == CHANGED or self._comes_first(differing, claim)):
            return self._of_difference(claim, differing)
        # Code that only hands over to its fallback in another way is not fixed.
        replaced, world = self._replaced, self._world
        fixed = [step for step in world.fell_back if step in replaced and world.fallback_of(step) in replaced]
        if fixed and claim.verdict in (SAME, CHANGED):
            claim.verdict, claim.step = FIXED, self._on_pages[0]
            claim.divergence = Divergence(f"{fixed[0].name} failed in the run.", fixed[0], claim.step)
            claim.reason = "The code would now do what the fallback did."
            claim.assumptions.append("It is assumed that the code finds the site as the fallback did.")
        return claim

    def _comes_first(self, differing: Divergence, claim: Claim) -> bool:
        """Whether a verdict is UNKNOWN only since a step now gets other data, so that its answer is not on record."""
        if not (claim.verdict == UNKNOWN and differing.values and differing.now and claim.step):
            return False
        return self._now.steps.index(differing.now) <= self._now.steps.index(claim.step)

    def _of_difference(self, claim: Claim, differing: Divergence) -> Claim:
        claim.step, claim.reason = differing.now, ""
        if differing.values and differing.now:
            before, after = first_difference(*differing.values)[1:]
            if matches(before, after) is None or TOKEN.search(to_json(after)):
                unknown = self._unknown(differing.now, "a value in it is a secret, or was not recorded")
                return replace(unknown, divergence=differing)
            if source := self._source_of(after):
                claim.step, self._decisive_call = self._now.steps[source.step_number], source
                self._point_at(claim.step, source.line, source.url)
                claim.reason = f"That is read at line {source.line} of the code of {claim.step.name}, on {self._page}."
        self._pages.differs, claim.verdict = True, CHANGED
        return claim

    def _first_difference(self) -> Divergence | None:
        """Find the first difference in what the run sends on or returns."""
        then, now, replaced, on_pages = self._then, self._now, self._replaced, self._on_pages
        old_steps = [step for step in then.steps if _reaches_out(then, step) and step not in replaced]
        new_steps = [step for step in now.steps[: now.simulation.certain_steps] if _reaches_out(now, step)]
        if (divergence := compare_steps(then, now, old_steps, new_steps)) or not now.is_certain:
            return divergence
        if self._world.out_of_turn is not None:
            step = now.steps[self._world.out_of_turn]
            return Divergence(f"{step.name} would come at another point of the work on the site.", now=step)
        if self._pages.blocks_differ:
            divergence = outputs.with_other_blocks(then, now, replaced, on_pages)
        else:
            divergence = outputs.with_the_same_blocks(then, now, on_pages)
        return divergence or outputs.of_replaced_blocks(then, now, replaced, on_pages)

    def _harmless_difference(self) -> Divergence | None:
        """Find a difference that is not in what the code does, such as a block that was dropped with it."""
        if not self._now.is_certain:
            return None
        if not self._pages.blocks_differ:
            return compare_steps(self._then, self._now, self._then.steps, self._now.steps)
        if check := next((step for step in self._replaced if step.block_type == "validation"), None):
            return Divergence(f"It would no longer make the check of {check.name}.", check)
        if has_webhook(self._now.workflow):
            return Divergence("The webhook would get outputs with other labels or shapes.", now=self._on_pages[0])
        return None

    def _source_of(self, value: Any) -> Call | None:
        """Find the call that read a value from a page. The code may have cut the text, or made a number of it."""
        wanted = next((text.strip() for _, text in leaves(value)), "")
        texts = [(call, text.strip()) for call in reversed(self._world.calls) for _, text in leaves(call.result)]
        exact = (call for call, text in texts if text == wanted)
        return next(exact, None) or next((call for call, text in texts if wanted and wanted in text), None)

    def _unknown(self, step: Step, why: str) -> Claim:
        return Claim(UNKNOWN, self._now, f"It cannot be told from {step} on: {why}.", step)

    def _point_at(self, step: Step, code_line: int, url: str) -> None:
        self._pages.code_line, self._pages.url = code_line, escaped(url)
        self._pages.line = self._now.workflow.line_of_code(self._now.block(step), code_line)

    @property
    def _page(self) -> str:
        """The page's address for a sentence, which a long query would crowd out."""
        return self._pages.url.partition("?")[0]

    def _place(self) -> str:
        """Write the line and the page that the verdict is about, as the start of a clause."""
        line, url = self._pages.code_line, self._page
        return f"at line {line} of its code, " * bool(line) + f"on {url}, " * bool(url)


def _tally(counts: list[int], noun: str) -> str:
    """Say what selectors find, given each one's count. This quotes nothing, since a summary repeats it."""
    if not counts:
        return "no selector was tried"
    if len(counts) > 1:
        unique = counts.count(1)
        return f"{unique} of {len(counts)} {noun}s {'finds' if unique == 1 else 'find'} exactly one element"
    return f"the {noun} finds " + {0: "nothing", 1: "exactly one element"}.get(counts[0], f"{counts[0]:,} elements")


def _path(trial: Trial) -> list[tuple[str, str]]:
    return [(trial.old_names.label(step.label), step.block_type) for step in trial.steps]


def _reaches_out(trial: Trial, step: Step) -> bool:
    """Whether a step does anything that can be seen from outside, other than through what later steps do."""
    is_ending = step is trial.simulation.ended_at
    return is_ending or (step in trial.key_of and step.block_type not in outputs.STEERING_TYPES)
