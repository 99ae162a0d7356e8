"""Gives one stored run its verdict with the help of its pages. This starts Chromium, so call it in a browser worker."""

import copy
import time
from collections.abc import Iterator

from workflow_copilot.browser.chain import Chain, unpack
from workflow_copilot.proof.pages import partial_runs
from workflow_copilot.proof.pages.claims import PageJudge
from workflow_copilot.proof.replay.judging import Candidate, StoredRun, unjudged, verdict_on
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.replay_pb2 import RunReplay
from workflow_copilot.workflow.simulation.simulator import MAX_SECONDS
from workflow_copilot.workflow.text import WorkflowText

RunWithPages = tuple[StoredRun, bytes]
"""A stored run, and its packed chain."""


def judge_each(candidate: Candidate, runs: list[RunWithPages], deadline: float) -> Iterator[RunReplay]:
    """Yield the verdict on each run, until the deadline."""
    for (body, that_ran), packed in runs:
        run = Run.FromString(body)
        try:
            verdict = _judge(candidate, run, that_ran, unpack(packed), deadline)
        except MemoryError:
            raise
        except Exception as error:  # A site can serve anything, and one odd page must not cost a turn its proposal.
            verdict = unjudged(run)
            verdict.needs_pages, verdict.reason = True, f"Its pages could not be replayed ({type(error).__name__})."
        if time.monotonic() >= deadline:  # That may have cut its simulation short.
            return
        yield verdict


def replay_on_pages(
    that_ran: WorkflowText, run: Run, chain: Chain, text: WorkflowText, base: WorkflowText | None = None
) -> RunReplay:
    """Judge `text` on one run and its pages, in this process and with no service."""
    return _judge(Candidate(text, base, run_code=True), copy.copy(run), that_ran, chain, time.monotonic() + MAX_SECONDS)


def _judge(candidate: Candidate, run: Run, that_ran: WorkflowText | None, chain: Chain, deadline: float) -> RunReplay:
    end = partial_runs.complete(run, that_ran.workflow_or_empty) if run.copilot_test and that_ran else None
    passwords = () if candidate.masked else tuple(run.typed_passwords)
    judge = PageJudge(deadline, candidate.run_code, chain=chain, end=end, passwords=passwords)
    return verdict_on(judge, candidate, run, that_ran)
