"""Computes the fingerprint that groups failed runs into incidents, and a one-line cause. This runs in workers.

Stored incidents hold fingerprints. So a change to how they are made needs a new GROUPING_VERSION, by which
`incidents.regrouping` finds the incidents to group again.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from itertools import islice

from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.runs.gists import gist
from workflow_copilot.runs.record import MAX_ID_CHARS, failed_block, status_name
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.text import clip, one_line
from workflow_copilot.v1.activity_pb2 import Anomaly, BlockRun, IncidentKind, Run, RunStatus
from workflow_copilot.workflow.model.fallbacks import MODEL_DRIVEN_TYPES
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.text import WorkflowText, redactor_for

GROUPING_VERSION = 2
READ_CHARS = 2000
SHOWN_CHARS = 300
MAX_LOOPS = 20
MAX_VALUES = 50

_LIMIT_CODES = {"REACH_MAX_STEPS", "REACH_MAX_RETRIES"}
"""Skyvern's own codes for giving up, which do not say why."""
_BLOCKS_WITH_EXACT_ERRORS = ("code", "http_request")


@dataclass(frozen=True)
class Cause:
    """The reason that a run belongs in an incident."""

    fingerprint: str
    """The key of the run's incident within its workflow."""
    text: str
    """The reason for people, without secrets. It is empty if an incident with this fingerprint exists already."""
    kind: IncidentKind.ValueType = IncidentKind.INCIDENT_KIND_FAILED
    block_label: str = ""
    """The block that went wrong in a run that completed. A failed run's header names its own."""
    anomalies: tuple[Anomaly, ...] = ()
    """What is wrong with the data of a run that completed."""


def fingerprint_of(run: Run, block: BlockRun | None = None) -> str:
    """Hash the failed block's label, its error codes, and the gist of its error.

    By default the block is the one that ended the run.
    """
    block = block or failed_block(run) or BlockRun()
    codes = sorted(set(block.error_codes or run.error_codes) - _LIMIT_CODES)
    parts = [block.label, *codes]
    # Other blocks' errors are worded by a model, and never the same twice, so their codes are enough.
    if not codes or block.block_type in _BLOCKS_WITH_EXACT_ERRORS:
        text = _gist_of(run, block, (block.failure_reason or run.error)[:READ_CHARS]).casefold()
        singular = re.sub(r"(# \w+?)s\b", r"\1", text)
        parts += re.findall(r"\w+", singular) or [status_name(run.status)]
    return f"{GROUPING_VERSION}:{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]}"


def fallback_cause(run: Run) -> Cause | None:
    """Group a completed run by the error of the first code that fell back, if any did. The text is left empty."""
    for code in code_that_fell_back(run):
        fingerprint = f"fallback:{fingerprint_of(run, code)}"
        return Cause(fingerprint, "", IncidentKind.INCIDENT_KIND_FELL_BACK, clip(code.label, MAX_ID_CHARS))
    return None


def describe_cause(run: Run, workflows: list[WorkflowText]) -> str:
    """Put a run's failure in one line, with "#" for ids, numbers and addresses.

    For a run that fell back, the failure is that of its code. `workflows` give the secrets to redact.
    """
    block = next(iter(code_that_fell_back(run)), None) or failed_block(run) or BlockRun()
    shown = RunRedactor.of_whole_run(run, redactor_for(workflows)).show(block.failure_reason or run.error, READ_CHARS)
    return one_line(_gist_of(run, block, shown), SHOWN_CHARS) or status_name(run.status).replace("_", " ")


def _gist_of(run: Run, block: BlockRun, error: str) -> str:
    is_prose = block.status == RunStatus.RUN_STATUS_TERMINATED or ": " not in error or _is_a_sentence(error)
    return gist(error, _values_in(run, error), by_a_model=is_prose and block.block_type in MODEL_DRIVEN_TYPES)


def _is_a_sentence(error: str) -> bool:
    """Tell a model's account that has a colon from an error of the engine's, which has one before its details."""
    return error.rstrip("'\" ").endswith(".") and not re.search(r"Failed to|[Rr]eason:|(?:Error|Exception)\b", error)


def _values_in(run: Run, error: str) -> set[str]:
    """Find the texts among a run's inputs and loop values that an error quotes."""
    sources = dict.fromkeys([run.inputs_json, *(block.loop_values_json for block in reversed(run.blocks))])
    waiting = [parse(source) for source in islice(sources, MAX_LOOPS)]
    found: set[str] = set()
    while waiting and len(found) < MAX_VALUES:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting.extend(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and len(value) > 1 and value in error:
            found.add(value)
    return found
