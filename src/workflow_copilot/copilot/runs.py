"""The runs that a turn may look at: the one that the user named, and the turn's own tests."""

from collections.abc import Callable
from typing import Concatenate

from workflow_copilot.activity.library import RunLibrary
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern.fetch import fetcher
from workflow_copilot.store import Tx, runs, workflows
from workflow_copilot.store.database import P, T
from workflow_copilot.v1.activity_pb2 import Run


def library(resources: Resources) -> RunLibrary:
    return RunLibrary(resources, fetcher(resources))


async def stored_run(turn: TurnContext, run_id: str) -> Run | None:
    """A named run was stored before its turn began, so an outage of Skyvern cannot fail the turn."""
    stored = await turn.resources.database.read(runs.find, turn.organization.name, run_id, whole=True)
    return stored.run if stored else None


async def look(
    turn: TurnContext, run: Run, view: Callable[Concatenate[Run, list[str], P], T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """Apply one of the views in `debugging`, giving it every text whose secrets the run may quote."""

    async def read_what_ran(tx: Tx) -> list[str]:
        if not run.workflow_id:
            return []
        latest = await workflows.get(tx, turn.organization.name, run.workflow_id)
        version = run.workflow_version or latest.skyvern_link.synced_version
        return [latest.yaml, (await workflows.get(tx, turn.organization.name, run.workflow_id, version)).yaml]

    texts = {turn.checkpoint.base.yaml, turn.checkpoint.draft, *await turn.resources.database.read(read_what_ran)}
    return await turn.resources.workers.run(view, run, sorted(texts), *args, **kwargs)
