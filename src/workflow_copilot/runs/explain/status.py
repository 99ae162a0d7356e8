"""What statuses from every source have in common."""

import re
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, CorrectnessBand, FailureCategory, Run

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
# Three such characters before the stop, so that "Mr. Lee" and "e.g. Acme" end no sentence.
_SENTENCE_BREAK = re.compile(r"""[a-z0-9)"'”]{3}[.!?]\s+[A-Z]""")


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
    return next(band for lowest, band in _BANDS.items() if score >= lowest)


def new_status(run: Run, source: ActivitySource.ValueType, summary: str, next_step: str = "") -> ActivityStatus:
    status = ActivityStatus(
        source=source, summary=summary, next_step=next_step, failed_block_label=run.failed_block_label
    )
    status.create_time.GetCurrentTime()
    return status


def disabled() -> ActivityStatus:
    summary = "Run summaries are switched off for this organization."
    return new_status(Run(), ActivitySource.ACTIVITY_SOURCE_DISABLED, summary)
