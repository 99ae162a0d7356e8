"""Keeps the cases texts that a worker has parsed lately. Renaming, listing and redacting all start from one."""

from cachetools import TTLCache, cached

from workflow_copilot.workers.cache import KEEP_SECONDS
from workflow_copilot.workflow import SourceError, WorkflowText
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.simulation.cases.scalars import CasesSource, CasesText


@cached(TTLCache(4, KEEP_SECONDS))
def parsed(cases: WorkflowText) -> CasesText:
    """Return a parsed cases text, or its string if it cannot be parsed, so that its reader reports the mistake."""
    try:
        return CasesSource(cases.text, cases.limits)
    except SourceError:
        return cases.text


@cached(TTLCache(4, KEEP_SECONDS))
def secrets_in(cases: WorkflowText) -> Secrets:
    return Secrets(parsed(cases))
