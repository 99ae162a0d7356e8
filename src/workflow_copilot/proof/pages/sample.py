"""Picks the few runs on whose pages changed page code is replayed, and has the browser's workers judge them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from cachetools import FIFOCache

from workflow_copilot.browser import chromium
from workflow_copilot.proof.batches import run_in_batches
from workflow_copilot.proof.pages.code_history import RUNS_LOOKED_AT, Breakage, breakages
from workflow_copilot.proof.pages.outlines import Dated, pages_changed_since
from workflow_copilot.proof.pages.site_changes import page_of
from workflow_copilot.proof.replay.judging import Candidate, StoredRun, stopped
from workflow_copilot.proof.replay.request_keys import effective_fields
from workflow_copilot.proof.replay.trials import changed_page_code
from workflow_copilot.proof.report import BROKEN, FIXED, SAME, UNKNOWN
from workflow_copilot.resources import Resources
from workflow_copilot.runs import chains
from workflow_copilot.store import Tx, organizations, outcomes, runs, workflows
from workflow_copilot.store.chains import latest_tests
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.replay_pb2 import ExclusionReason, RunReplay
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.model.blocks.effects import uses_browser

TESTS_LOOKED_AT = 10
MAX_REMEMBERED = 256

_ALL_BYTES = 1 << 40
_HISTORY_BYTES = 8 << 20
_NO_PAGES_OF_CODE = "Skyvern keeps no pages of code blocks; a test run captures them"
_NOT_CHANGED = "pages are replayed only for a change to page code"
_NOT_SAMPLED = "it is not among the runs whose pages were replayed"

_same: FIFOCache[bytes, bytes] = FIFOCache(MAX_REMEMBERED)
"""The latest SAME verdicts, by a hash of all that they depend on. A text is replayed again on its way to Skyvern."""


@dataclass
class _Sampled:
    """One run of the sample, with its packed chain once that is fetched."""

    run: Run
    stored: StoredRun
    is_judged: bool = True
    """False for a test of the text's own page code. Its pages only show what the site is like now."""
    is_of_another_draft: bool = False
    packed: bytes = b""
    fell_back: bool = False
    breakage: Breakage | None = None
    """For a run that fell back, set if its code has failed ever since."""

    @property
    def dated(self) -> Dated:
        return Dated(self.packed, self.run.start_time.ToMicroseconds(), self.fell_back, self.breakage)


@dataclass
class PageProof:
    """Replays changed page code on pages, after the ordinary replay. `run` fills in the fields after `verdicts`."""

    resources: Resources
    organization: str
    workflow_id: str
    candidate: Candidate
    verdicts: dict[str, RunReplay]
    """The ordinary verdicts by run id, the most informative run first. Those on pages replace them."""
    tests: list[RunReplay] = field(default_factory=list)
    stopped_early: bool = False
    why_no_pages: str = ""
    """Why the code could be replayed on no run's pages, if some run needed that."""
    fixed_breakages: list[Dated] = field(default_factory=list)
    """The pages of the FIXED runs whose code has failed ever since, newest first."""

    async def run(self) -> None:
        needing = [verdict for verdict in self.verdicts.values() if verdict.needs_pages]
        why_none = {verdict.run_id: _NO_PAGES_OF_CODE for verdict in needing if verdict.recorded_as_code}
        if needing and await self._needs_no_more_proof():
            tests, why_none = [], {verdict.run_id: _NOT_CHANGED for verdict in needing}
        else:
            tests = await self._tests()
        wanted, sample = [one for one in needing if one.run_id not in why_none], []
        try:
            if wanted or any(test.is_judged for test in tests):
                if why := chromium.why_unavailable():
                    raise chromium.NoBrowser(why)
                sample = await self._with_pages(wanted, tests, why_none)
                await self._judge(sample)
                fixed = (one for one in sample if one.breakage and self.verdicts[one.run.run_id].verdict == FIXED)
                self.fixed_breakages = [one.dated for one in fixed]
        except chromium.NoBrowser as why:
            sample, why_none = [], {verdict.run_id: str(why) for verdict in needing}
        untried = [one for one in needing if one is self.verdicts[one.run_id] and one.verdict == UNKNOWN]
        for verdict in untried:
            verdict.reason += f" Its page code was not tried, since {why_none.get(verdict.run_id, _NOT_SAMPLED)}."
        if untried and not any(one.is_judged for one in sample):
            self.why_no_pages = next(reversed(why_none.values()), "")

    async def _needs_no_more_proof(self) -> bool:
        """Whether the text has the page code of its base, and a run of that very code has been judged already."""
        text, base = self.candidate.text, self.candidate.base_text
        judged = (one for one in self.verdicts.values() if one.completed and one.verdict != UNKNOWN)
        if base is None or all(one.needs_pages for one in judged):
            return False
        return not await self.resources.workers.run(changed_page_code, base, text)

    async def _tests(self) -> list[_Sampled]:
        """Choose the latest test, and those of the workflow's own browser steps whose code the text changes."""
        text, read = self.candidate.text, self.resources.database.read
        if "page" not in text.text or "code" not in text.text:
            return []
        if not (run_ids := await read(latest_tests, self.organization, self.workflow_id, TESTS_LOOKED_AT)):
            return []
        tests = [one for one in await self._read(run_ids) if one.stored[1]]
        latest = await read(workflows.get, self.organization, self.workflow_id)
        standards = [self.resources.text(self.organization, latest.yaml), *filter(None, [self.candidate.base_text])]
        kinds = await self.resources.workers.run(_kinds_of_test, text, standards, [one.stored for one in tests])
        by_inputs: dict[str, _Sampled] = {}
        for test, (is_changed, is_own) in zip(tests, kinds, strict=True):
            test.is_judged, test.is_of_another_draft = is_changed, not is_own
            if is_changed and is_own:
                by_inputs.setdefault(test.run.inputs_json, test)
        return [test for test in tests if test is tests[0] or test is by_inputs.get(test.run.inputs_json)]

    async def _with_pages(
        self, needing: list[RunReplay], tests: list[_Sampled], why_none: dict[str, str]
    ) -> list[_Sampled]:
        """Make the sample, newest first, and get its pages. Runs that completed show most, so they fill most of it."""
        resources, limit = self.resources, self.resources.settings.page_replay_runs
        organization = await resources.database.read(organizations.get, self.organization)
        failed = [one.run_id for one in needing if not one.completed or one.wrong_data]
        fell_back = [one.run_id for one in needing if one.fell_back and not one.wrong_data]
        good = [one.run_id for one in needing if one.completed and not (one.fell_back or one.wrong_data)]
        judged = [test for test in tests if test.is_judged][: max(limit // 2, limit - len(needing))]
        limit -= len(judged)
        room = max(limit // 3, limit - len(good) - len(fell_back))
        run_ids = await chains.sample(resources, organization, failed, room)
        # Those that fell back show the site as it is now, and the others as it was. Neither may crowd the other out.
        room = limit - len(run_ids)
        run_ids += await chains.sample(resources, organization, fell_back, max(room - room // 2, room - len(good)))
        run_ids += await chains.sample(resources, organization, good, limit - len(run_ids))
        sample = [*await self._read(run_ids), *judged, *(test for test in tests if not test.is_judged)]
        seconds = resources.settings.page_replay_seconds
        found = await chains.get(resources, organization, [one.run.run_id for one in sample], seconds)
        for one, kept in zip(sample, found, strict=True):
            one.packed = kept.packed
            why_none |= {kept.run_id: kept.why_none} if kept.why_none else {}
        with_pages = [one for one in sample if one.packed]
        return sorted(with_pages, key=lambda one: one.run.start_time.ToMicroseconds(), reverse=True)

    async def _read(self, run_ids: list[str]) -> list[_Sampled]:
        async def read(tx: Tx) -> list[tuple[runs.StoredRun | None, runs.RunToReplay | None]]:
            headers = [await runs.find(tx, self.organization, run_id, whole=False) for run_id in run_ids]
            return list(
                zip(headers, await runs.read_for_replay(tx, self.organization, run_ids, _ALL_BYTES), strict=True)
            )

        sample = []
        for header, found in await self.resources.database.read(read):
            if header and found:
                run = Run.FromString(found.body)
                if not run.HasField("start_time"):
                    run.start_time.CopyFrom(header.run.create_time)
                text = None if found.text is None else self.resources.text(self.organization, found.text)
                fell_back = run.run_id in self.verdicts and self.verdicts[run.run_id].fell_back
                sample.append(_Sampled(run, (found.body, text), fell_back=fell_back))
        return sample

    async def _judge(self, sample: list[_Sampled]) -> None:
        """Judge the sample within the time for pages. Raises NoBrowser."""
        from workflow_copilot.proof.pages.judging import judge_each  # Most replays have no pages, and need no playback.

        changed = await self._changed_pages(sample)
        seconds, has_started = self.resources.settings.page_replay_seconds, False
        job, browsers = partial(judge_each, self.candidate), self.resources.workers.browsers
        input_groups: dict[str, int] = {}
        for one, changed_since in zip(sample, changed, strict=True):
            if not one.is_judged:
                continue
            if (key := self._key(one)) in _same:
                verdict = RunReplay.FromString(_same[key])
            else:
                if not has_started:
                    await chromium.start_in(browsers)
                    has_started = True
                # One at a time, since a batch of several would be taken for stuck.
                done, seconds = await run_in_batches(
                    browsers, job, [(one.stored, one.packed)], _stopped, seconds=seconds
                )
                if not done:
                    self.stopped_early = not changed_since
                    return
                verdict = done[0]
                if verdict.verdict == SAME:
                    _same[key] = verdict.SerializeToString()
            if verdict.HasField("pages"):
                verdict.pages.input_group = input_groups.setdefault(one.run.inputs_json, len(input_groups) + 1)
                # A change of one page excuses no harm on another.
                if changed_since and (not any(_badness(verdict)) or page_of(verdict.pages.url) in changed_since):
                    verdict.pages.exclusion_reason = ExclusionReason.EXCLUSION_REASON_SITE_CHANGED
                elif one.is_of_another_draft and verdict.verdict not in (SAME, BROKEN) and not verdict.does_less:
                    # Code that fails on a page would fail whichever draft opened it, but it may well do other things.
                    verdict.pages.exclusion_reason = ExclusionReason.EXCLUSION_REASON_OTHER_DRAFT
            self._keep(verdict)

    async def _changed_pages(self, sample: list[_Sampled]) -> list[set[str]]:
        """List for each run of the sample the pages that have changed since."""
        with suppress(CapExceeded, WorkerDied, ValueError):  # With no sign of a change, every run counts.
            await self._find_breakages([one for one in sample if one.fell_back])
            if len(sample) > 1:
                return await self.resources.workers.run(pages_changed_since, [one.dated for one in sample])
        return [set() for _ in sample]

    async def _find_breakages(self, fell_back: list[_Sampled]) -> None:
        if not fell_back:
            return
        read, text = self.resources.database.read, partial(self.resources.text, self.organization)
        run_ids = await read(outcomes.latest_run_ids, self.workflow_id, RUNS_LOOKED_AT)
        found = await read(runs.read_for_replay, self.organization, run_ids, _HISTORY_BYTES)
        latest = [(run.body, None if run.text is None else text(run.text)) for run in found if run]
        results = await self.resources.workers.run(breakages, [one.stored for one in fell_back], latest)
        for one, breakage in zip(fell_back, results, strict=True):
            one.breakage = breakage

    def _keep(self, verdict: RunReplay) -> None:
        ordinary = self.verdicts.get(verdict.run_id)
        if ordinary is None:
            self.tests += [verdict] if verdict.HasField("pages") or verdict.stopped else []
        elif verdict.pages.block_labels or _badness(verdict) >= _badness(ordinary):
            # Harm that a later step is sure to do still counts if the pages could not take the code to its end.
            self.verdicts[verdict.run_id] = verdict

    def _key(self, one: _Sampled) -> bytes:
        (body, that_ran), candidate = one.stored, self.candidate
        texts = self.organization, candidate.text.text, that_ran and that_ran.text, candidate.masked, candidate.run_code
        rules = candidate.rules and (candidate.rules, candidate.base_text and candidate.base_text.text)
        return hashlib.sha256(body + one.packed + ascii((texts, rules)).encode()).digest()


def _badness(verdict: RunReplay) -> tuple[bool, bool]:
    return verdict.verdict == BROKEN, verdict.does_less or verdict.pages.differs


def _stopped(run: tuple[StoredRun, bytes], error: Exception, cap: float) -> RunReplay:
    return stopped(run[0], error, cap)


def _kinds_of_test(
    text: WorkflowText, standards: list[WorkflowText], tests: list[StoredRun]
) -> list[tuple[bool, bool]]:
    """Tell of each test whether `text` changes its page code, and whether it used the browser as a standard does."""
    own = list(map(_browser_steps, standards))
    return [(bool(changed_page_code(ran, text)), _browser_steps(ran) in own) for _, ran in tests if ran]


def _browser_steps(text: WorkflowText) -> list[object]:
    blocks = filter(uses_browser, text.workflow_or_empty.blocks)
    return [effective_fields(block.data, block.shape, ["label", "next_block_label"]) for block in blocks]
