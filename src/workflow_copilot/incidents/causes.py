"""Computes the fingerprint that groups failed runs into incidents, and a one-line cause. This runs in workers.

Stored incidents hold fingerprints. So a change to how they are made needs a new GROUPING_VERSION, and a migration that
regroups the stored runs once.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from workflow_copilot.runs.record import failed_block, status_name
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import BlockRun, IncidentKind, Run
from workflow_copilot.workflow.text import WorkflowText, redactor_for

GROUPING_VERSION = 1
READ_CHARS = 2000
SHOWN_CHARS = 300

# What differs from one failure to the next. Each alternative is anchored at a word's start, to keep the time linear.
_VARYING = re.compile(
    r"""(?<![\w.+@-])(?:
        (?P<status>(?:HTTP(?:/[\d.]+)?|HTTP\ error|status(?:[\ _]code)?)["':=\ ]{1,4}[1-5]\d\d\b)  # This one stays.
      | [a-z][a-z0-9+.-]{0,20}://[^\s"'<>]*                                     # a URL
      | [\w.+-]+@[\w.-]+                                                        # an email address
      | /[\w.~%-][^\s"'<>]*                                                     # a path
      | (?:[a-z0-9-]+\.)+(?:com|org|net|io|gov|edu|co|dev|app|example|internal|local|test|uk|de|fr)\b[^\s"'<>]*
      | (?:mon|tue|wed|thu|fri|sat|sun)(?:\w{0,3}day)?(?=,?\ (?:\w{3,9}\ )?\d)  # a date's words
      | (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?=\ \d)
      | [-+$€£]?(?=[\w.:+-]{0,80}\d)\w[\w.:+-]*(?<![.:])(?:\ ?[ap]m\b)?         # a number, or an id with a digit
      | [a-f]{8,}\b | [a-z]{24,}                                                # an id that happens to have none
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_REPEATED_MARKS = re.compile(r"""#(?:[\s,;/'"]*#)+""")
_MODELS_GUESS = "Possible failure reasons:"
_BLOCKS_WITH_EXACT_ERRORS = ("code", "http_request")


@dataclass(frozen=True)
class Cause:
    """The reason that a run failed."""

    fingerprint: str
    """The key of the run's incident within its workflow."""
    text: str
    """The reason for people, without secrets. It is empty if an incident with this fingerprint exists already."""
    kind: IncidentKind.ValueType = IncidentKind.INCIDENT_KIND_FAILED
    block_label: str = ""
    """The block that went wrong in a run that completed. A failed run's header names its own."""


def fingerprint_of(run: Run, block: BlockRun | None = None) -> str:
    """Hash the failed block's label, its error codes, and the words of its error that do not vary from run to run.

    By default the block is the one that ended the run.
    """
    block = block or failed_block(run) or BlockRun()
    codes = sorted(block.error_codes or run.error_codes)
    parts = [block.label, *codes]
    # Other blocks' errors are worded by a model, and never the same twice, so their codes are enough.
    if not codes or block.block_type in _BLOCKS_WITH_EXACT_ERRORS:
        text = _without_varying_parts((block.failure_reason or run.error)[:READ_CHARS]).casefold()
        singular = re.sub(r"(# \w+?)s\b", r"\1", text)
        parts += re.findall(r"\w+", singular) or [status_name(run.status)]
    return f"{GROUPING_VERSION}:{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]}"


def describe_cause(run: Run, workflows: list[WorkflowText], block: BlockRun | None = None) -> str:
    """Put a run's failure in one line, with "#" for ids, numbers and addresses.

    `workflows` give the secrets to redact.
    """
    reason = (block or failed_block(run) or BlockRun()).failure_reason or run.error
    shown = RunRedactor.of_whole_run(run, redactor_for(workflows)).show(reason, READ_CHARS)
    return one_line(_without_varying_parts(shown), SHOWN_CHARS) or status_name(run.status).replace("_", " ")


def _without_varying_parts(text: str) -> str:
    text = " ".join(text.partition(_MODELS_GUESS)[0].split())
    return _REPEATED_MARKS.sub("#", _VARYING.sub(lambda found: found["status"] or "#", text))
