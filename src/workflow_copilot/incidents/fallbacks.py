"""The cause of a run that only completed because a fallback did the work of its code. This runs in workers."""

from workflow_copilot.incidents import causes
from workflow_copilot.incidents.causes import Cause
from workflow_copilot.runs.fallbacks import code_that_fell_back
from workflow_copilot.runs.record import MAX_ID_CHARS
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import IncidentKind, Run
from workflow_copilot.workflow.text import WorkflowText


def cause_of(run: Run) -> Cause | None:
    """Group a run by the error of the first code that fell back, as if it had failed there. The text is left empty."""
    for code in code_that_fell_back(run):
        fingerprint = f"fallback:{causes.fingerprint_of(run, code)}"
        return Cause(fingerprint, "", IncidentKind.INCIDENT_KIND_FELL_BACK, clip(code.label, MAX_ID_CHARS))
    return None


def describe_cause(run: Run, workflows: list[WorkflowText]) -> str:
    """Put in one line the error of the code that fell back or, if there is none, that of the run."""
    return causes.describe_cause(run, workflows, next(iter(code_that_fell_back(run)), None))
