"""Judges whether runs can be started again without doing anything twice.

Workers first read each run by itself, in `effects`. What that leaves open in the browser is then looked up on recorded
pages, in `page_evidence`. Whatever neither can tell holds the run.
"""

import contextlib
import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from workflow_copilot.incidents.reruns.effects import (
    PHRASE_CHARS,
    Findings,
    Plan,
    Suspect,
    Try,
    find_each,
    subject,
    unjudged,
)
from workflow_copilot.incidents.reruns.page_evidence import CodeBlock, harmless_acts, recorded_submissions
from workflow_copilot.proof.batches import run_in_batches
from workflow_copilot.resources import Resources
from workflow_copilot.runs import chains
from workflow_copilot.store import Tx, runs, workflows
from workflow_copilot.store import chains as stored_chains
from workflow_copilot.store.organizations import Organization
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Rerun, RerunHoldReason, Run
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow.wording import escaped, quote

_SECONDS_FOR_ALL = 120
"""How long one call may simulate. Only runs with runaway templates come near it."""
_CHAINS_FOR_CODE = 10
"""The most runs, of each kind, on whose pages the clicks of code are looked up."""


async def what_would_repeat(
    resources: Resources,
    organization: Organization,
    text: str,
    jobs: Sequence[Sequence[Run]],
    safe_blocks: Collection[str],
) -> list[Rerun]:
    """Say, for each job of one workflow, what it had done and why not to start it on `text`.

    A job is a run's tries, whole and oldest first. The inputs are the last one's, and what any of them did counts.
    """
    name, settings = organization.name, resources.settings
    texts = await resources.database.read(_texts_that_ran, name, [run for tries in jobs for run in tries])
    wrapped = {ran: resources.text(name, ran) for ran in set(texts.values()) if ran is not None}
    items = [[(run.SerializeToString(), wrapped.get(texts[run.run_id] or "")) for run in tries] for tries in jobs]
    job = partial(find_each, Plan(resources.text(name, text), frozenset(safe_blocks), settings.simulate_code))
    cap = math.ceil(settings.replay_seconds)
    found, _ = await run_in_batches(resources.workers, job, items, _stopped, seconds=_SECONDS_FOR_ALL, item_seconds=cap)
    found += [unjudged(item, "There was no time left to simulate it") for item in items[len(found) :]]
    if suspects := [one for findings in sorted(found, key=lambda f: len(f.rerun.holds)) for one in findings.suspects]:
        pages = _Pages(resources, organization)
        await pages.read(jobs[0][-1].workflow_id, suspects)
        for findings in found:
            for suspect in findings.suspects:
                pages.judge(findings.rerun, suspect)
    return [findings.rerun for findings in found]


async def _texts_that_ran(tx: Tx, organization: str, given: list[Run]) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    by_version: dict[int, str | None] = {}
    for run in given:
        if not run.workflow_version or run.workflow_version not in by_version:
            by_version[run.workflow_version] = await workflows.text_that_ran(tx, organization, run)
        texts[run.run_id] = by_version[run.workflow_version] or await _only_text(tx, organization, run)
    return texts


async def _only_text(tx: Tx, organization: str, run: Run) -> str | None:
    """Find the text of a run whose client named no version, if the workflow had only one when it was recorded."""
    if run.engine_version_id or run.engine_version:
        return None
    if await workflows.latest_version(tx, organization, run.workflow_id) > 1:
        second = await workflows.get(tx, organization, run.workflow_id, 2)
        if second.update_time.ToMicroseconds() <= run.update_time.ToMicroseconds():
            return None
    return (await workflows.get(tx, organization, run.workflow_id, 1)).yaml


def _stopped(tries: list[Try], error: Exception, _cap: float) -> Findings:
    return unjudged(tries, f"Its simulation was stopped ({error})")


class _Pages:
    """What recorded pages show about some suspects."""

    def __init__(self, resources: Resources, organization: Organization) -> None:
        self._resources, self._organization = resources, organization
        self._submitted: dict[str, dict[str, list[str]]] = {}
        self._why_none: dict[str, str] = {}
        self._harmless: dict[CodeBlock, set[int]] = {}

    async def read(self, workflow_id: str, suspects: list[Suspect]) -> None:
        """Fetch the pages that bear on the suspects, the first ones first, for as long as a page replay may take."""
        resources, organization = self._resources, self._organization
        own = list(dict.fromkeys(suspect.run_id for suspect in suspects if not suspect.code))
        codes = {suspect.code for suspect in suspects if suspect.code and suspect.act >= 0}
        others = await resources.database.read(_runs_with_pages, organization.name, workflow_id) if codes else []
        wanted = list(dict.fromkeys([*others, *own]))
        fetched = await chains.get(resources, organization, wanted, resources.settings.page_replay_seconds)
        packed = {chain.run_id: chain.packed for chain in fetched if chain.packed}
        self._why_none = {chain.run_id: chain.why_none for chain in fetched}
        for run_id in filter(packed.__contains__, own):
            with contextlib.suppress(CapExceeded, WorkerDied, RecursionError):
                self._submitted[run_id] = await resources.workers.run(recorded_submissions, packed[run_id])
        evidence = [packed[one] for one in dict.fromkeys([*others, *own[:_CHAINS_FOR_CODE]]) if one in packed]
        for code in codes if evidence else ():
            with contextlib.suppress(CapExceeded, WorkerDied, RecursionError):
                self._harmless[code] = await resources.workers.run(harmless_acts, code, evidence)

    def judge(self, rerun: Rerun, suspect: Suspect) -> None:
        """Add a suspect to a run's effects and holds, unless the pages clear it."""
        if suspect.code:
            done = {} if suspect.act in self._harmless.get(suspect.code, ()) else {suspect.what: suspect.times}
            why = "No recorded page shows that this submits nothing."
        elif (shown := self._submitted.get(suspect.run_id, {}).get(suspect.label)) is not None:
            done = Counter(escaped(clip(what, 2 * PHRASE_CHARS)) for what in shown)
            why = "That may have submitted something."
        else:
            done = {"used the browser": suspect.times}
            lack = self._why_none.get(suspect.run_id) or "it has no recorded pages"
            why = f"It may have submitted something, which cannot be ruled out, since {lack}."
        earlier = "" if suspect.run_id == rerun.run_id else suspect.run_id
        for what, count in done.items():
            rerun.effects.add(
                block_label=suspect.label, description=what, count=count, uncertain=True, repeated=True, run_id=earlier
            )
            times = f", {count:,} times" if count > 1 else ""
            rerun.holds.add(
                reason=RerunHoldReason.RERUN_HOLD_REASON_MAY_HAVE_SUBMITTED,
                block_label=suspect.label,
                description=f"In {subject(rerun, suspect.run_id)}, block {quote(suspect.label)} {what}{times}. {why}",
            )


async def _runs_with_pages(tx: Tx, organization: str, workflow_id: str) -> list[str]:
    """List a workflow's runs whose pages are stored, and its runs on different paths, which may have some."""
    stored = await stored_chains.latest(tx, organization, workflow_id, 2 * _CHAINS_FOR_CODE)
    varied, _ = await runs.choose_for_replay(tx, organization, workflow_id, _CHAINS_FOR_CODE)
    return [*stored, *varied]
