"""Builds an ActivityStatus, the explanation of a run, and has its categories, score bands and fallback wording."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from workflow_copilot.runs.record import ENDED, failed_block, lacks_failed_page
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.activity_pb2 import (
    ActivitySource,
    ActivityStatus,
    CorrectnessBand,
    FailureCategory,
    FallbackReason,
    Run,
    RunStatus,
)
from workflow_copilot.workflow.model import last_page
from workflow_copilot.workflow.text import WorkflowText, redactor_for

_CATEGORIES = {name.removeprefix("FAILURE_CATEGORY_").lower(): number for name, number in FailureCategory.items()}
_CATEGORIES["none"] = _CATEGORIES.pop("unspecified")
CATEGORY_NAMES = list(_CATEGORIES)

SUCCESS_FROM = 0.8
_BANDS = {
    SUCCESS_FROM: CorrectnessBand.CORRECTNESS_BAND_SUCCESS,
    0.6: CorrectnessBand.CORRECTNESS_BAND_MOSTLY_SUCCESSFUL,
    0.4: CorrectnessBand.CORRECTNESS_BAND_PARTIAL,
    0.2: CorrectnessBand.CORRECTNESS_BAND_POOR,
    0.0: CorrectnessBand.CORRECTNESS_BAND_FAILURE,
}
# Three lower-case letters or the like must precede the period, so that "Mr. Lee" and "e.g. Acme" end no sentence.
_SENTENCE_BREAK = re.compile(r"""[a-z0-9)"'”]{3}[.!?]\s+[A-Z]""")
_HTTP_STATUS = re.compile(r"\b(?:status code|HTTP) ([1-5]\d\d)\b")

QUOTED_CHARS = 200
RECENT_BLOCKS = 40
"""How many of the last blocks are searched for secrets that the run's error may repeat."""

_KEEP_THE_PAGE = (
    "The page on which it failed was not kept: ask the copilot for the edit keep_last_page to see the next."
)
_OPENINGS = {
    RunStatus.RUN_STATUS_CREATED: "This run has not started yet",
    RunStatus.RUN_STATUS_QUEUED: "This run is waiting to start",
    RunStatus.RUN_STATUS_RUNNING: "This run is still under way",
    RunStatus.RUN_STATUS_PAUSED: "This run is paused",
    RunStatus.RUN_STATUS_COMPLETED: "This run completed",
    RunStatus.RUN_STATUS_FAILED: "This run failed",
    RunStatus.RUN_STATUS_TERMINATED: "This run was stopped early",
    RunStatus.RUN_STATUS_CANCELLED: "This run was cancelled",
    RunStatus.RUN_STATUS_TIMED_OUT: "This run ran out of time",
}


def _category(name: str) -> str:
    if name not in _CATEGORIES:
        raise ValueError(f"must be one of {', '.join(_CATEGORIES)}")
    return name


def _few_sentences(text: str) -> str:
    if len(_SENTENCE_BREAK.findall(text)) >= 3:
        raise ValueError("must be at most three sentences")
    return " ".join(text.split())


Category = Annotated[str, AfterValidator(_category)]
Sentences = Annotated[str, StringConstraints(strip_whitespace=True, max_length=600), AfterValidator(_few_sentences)]


def category_number(name: str) -> FailureCategory.ValueType:
    return _CATEGORIES[name]


def band(score: float) -> CorrectnessBand.ValueType:
    """Return the band into which a correctness score falls."""
    return next(band for lowest, band in _BANDS.items() if score >= lowest)


def new_status(run: Run, source: ActivitySource.ValueType, summary: str, next_step: str = "") -> ActivityStatus:
    """Build a status, and add what is said of a run whoever explains it: its failed block, and what it lost."""
    status = ActivityStatus(
        source=source, summary=summary, next_step=next_step, failed_block_label=run.failed_block_label
    )
    if run.webhook_error:
        # The receiver's answer is not quoted, since it can hold anything.
        code = _HTTP_STATUS.search(run.webhook_error[:QUOTED_CHARS])
        why = f"the receiver answered with HTTP {code[1]}" if code else "the receiver may not know how the run ended"
        status.summary = _sentences(summary, f"Its webhook was not delivered: {why}.")
        status.next_step = _sentences(next_step, "Check the webhook's address and its receiver, then send it again.")
        status.webhook_undelivered = True
    if source != ActivitySource.ACTIVITY_SOURCE_RULE and lacks_failed_page(run):
        status.next_step = _sentences(status.next_step, _KEEP_THE_PAGE)
    status.create_time.GetCurrentTime()
    return status


def disabled() -> ActivityStatus:
    """Build the fixed status for an organization that has switched explanations of runs off."""
    summary = "Run summaries are switched off for this organization."
    return new_status(Run(), ActivitySource.ACTIVITY_SOURCE_DISABLED, summary)


def of_wrong_data(run: Run) -> ActivityStatus:
    """Build the status of a completed run that has anomalies. It is not stored, since a person may accept the data."""
    first = run.anomalies[0]
    if first.rule:
        opening = "This run completed, but its data breaks one of the workflow's rules."
        next_step = (
            "Check what was done with that data, and fix the workflow. "
            "If the data is right, change the rule and resolve the incident."
        )
    else:
        opening = "This run completed, but its data looks wrong."
        next_step = "Check what was done with that data, and fix the workflow. If the data is right, accept it."
    status = new_status(run, ActivitySource.ACTIVITY_SOURCE_RULE, _sentences(opening, first.description), next_step)
    status.rule, status.failed_block_label = "wrong-data", first.block_label
    status.failure_category = FailureCategory.FAILURE_CATEGORY_WRONG_DATA
    return status


def of_fallback(run: Run) -> ActivityStatus:
    """Build the status of a run whose code failed, and that a fallback completed. The header is enough."""
    label = run.fell_back_block_labels[0]
    summary = (
        f"This run completed, but the code of the step “{one_line(label, QUOTED_CHARS)}” failed, and its fallback "
        "did the work."
    )
    next_step = "Fix the code. Until then, each such run needs a model, and is slower."
    status = new_status(run, ActivitySource.ACTIVITY_SOURCE_RULE, summary, next_step)
    status.rule, status.failed_block_label = "fell-back", label
    return status


def from_facts(run: Run, reason: FallbackReason.ValueType, workflows: Sequence[WorkflowText] = ()) -> ActivityStatus:
    """Build a status without the model, from the run's state, progress and error. `reason` says why.

    The secrets of `workflows` are redacted. For a run that has not ended, the header is enough.
    """
    if run.status not in ENDED:
        summary, next_step = f"{_OPENINGS[run.status]}.", "Check again when it has ended."
    elif run.status == RunStatus.RUN_STATUS_COMPLETED:
        summary = _sentences(f"{_OPENINGS[run.status]}.", _progress(run))
        next_step = "Check that its results are what you expected."
    else:
        summary, next_step = _describe_failure(run, workflows), "Put right what stopped it, then run it again."
    status = new_status(run, ActivitySource.ACTIVITY_SOURCE_FACTS, summary, next_step)
    status.fallback_reason = reason
    return status


def _describe_failure(run: Run, workflows: Sequence[WorkflowText]) -> str:
    block = failed_block(run)
    # The block's reason is the run's error without the engine's wrapping, if it is the same failure.
    reason = block.failure_reason if block else ""
    error = reason if reason and (not run.error or run.error.endswith(reason)) else run.error
    outputs = [recent.output for recent in run.blocks[-RECENT_BLOCKS:]]
    show = RunRedactor(run, redactor_for(workflows), outputs).show
    where = f" at the step “{show(block.label, QUOTED_CHARS)}”" if block and block.label else ""
    quoted = one_line(show(error, QUOTED_CHARS), QUOTED_CHARS).removesuffix(".")
    return _sentences(f"{_OPENINGS[run.status]}{where}.", _progress(run), quoted and f"It reported: “{quoted}”.")


def _progress(run: Run) -> str:
    # The block that keeps the last page does none of the run's work, and completes even after a failure.
    ended = [one.status for one in run.blocks if one.status in ENDED and not one.label.startswith(last_page.LABEL)]
    completed = ended.count(RunStatus.RUN_STATUS_COMPLETED)
    share = "" if completed == len(ended) else f"{completed:,} of "
    return f"It finished {share}{plural(len(ended), 'step')}." if completed else ""


def _sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
