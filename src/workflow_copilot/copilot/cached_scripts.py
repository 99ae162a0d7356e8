"""Finds the cached scripts that a draft would drop in Skyvern, for its proposal and for the model.

They are reported if the workflow has `run_with: code`, or if one of its last 20 stored runs asked for scripts itself.
"""

import re

from workflow_copilot import wire
from workflow_copilot.resources import Resources
from workflow_copilot.store import runs
from workflow_copilot.v1.proposal_pb2 import DroppedScripts
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.compare.cached_scripts import dropped_scripts

RECENT_RUNS = 20
_MAY_BE_SET_TO_SCRIPTS = re.compile(r"run_with\W+code")


async def find_dropped(
    resources: Resources, organization: str, workflow_id: str, base: str, draft: str
) -> DroppedScripts | None:
    """Return what publishing `draft` over `base` drops, or None if nothing or if the workflow runs without scripts."""
    read = resources.database.read_committed
    asked = await read(runs.any_recent_with_scripts, organization, workflow_id, RECENT_RUNS)
    if draft == base or not (asked or _MAY_BE_SET_TO_SCRIPTS.search(base)):  # Most workflows need no worker.
        return None
    texts = resources.text(organization, base), resources.text(organization, draft)
    return await resources.workers.run(_find, *texts, asked)


def _find(base: WorkflowText, draft: WorkflowText, asked: bool) -> DroppedScripts | None:
    found = dropped_scripts(base.workflow_or_empty, draft.workflow_or_empty, runs_ask_for_scripts=asked)
    return wire.dropped_scripts(found) if found else None
