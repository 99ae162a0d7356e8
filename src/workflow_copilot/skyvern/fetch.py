"""Reads a whole run from Skyvern: its state, its timeline, the page where it ended, and whose run it is."""

from collections.abc import Awaitable, Callable
from functools import partial

from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, runs
from workflow_copilot.skyvern.client import Json, Skyvern, is_transient, unexpected_answer
from workflow_copilot.store import test_runs, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import Run

# The best first. Only the whole tree has the page's own ids: the smaller ones put Skyvern's in their place.
PAGE_ARTIFACTS = ["visible_elements_tree", "visible_elements_tree_in_prompt", "html_scrape"]
MAX_PAGE_BYTES = 2 << 20


def fetcher(resources: Resources) -> Callable[[Organization, str], Awaitable[Run | None]]:
    """The `fetch` of a RunLibrary."""
    return partial(_fetch, resources)


async def _fetch(resources: Resources, organization: Organization, run_id: str) -> Run | None:
    if not connection.is_connected(resources.settings, organization):
        return None
    async with connection.connect(resources.settings, organization) as skyvern:
        state = await skyvern.get_run(run_id)
        if state is None:
            return None
        timeline = await skyvern.get_timeline(run_id)
        run = await convert(resources, state, timeline, await read_page(skyvern, run_id, timeline))
        if skyvern_id := runs.skyvern_workflow_id(state):
            read = resources.database.read
            linked = await read(workflows.find_by_skyvern_id, organization.name, skyvern_id)
            run.workflow_id = linked or ""
            run.copilot_test = await read(test_runs.is_scratch, organization.name, skyvern_id)
            if not linked and (copy := await skyvern.get_workflow(skyvern_id)):
                run.goal = runs.goal_of(copy)
        return run


async def convert(resources: Resources, state: Json, timeline: list[Json], page: str = "") -> Run:
    try:
        return await resources.workers.run(runs.to_run, state, timeline, page)
    except (ValueError, RecursionError):
        raise unexpected_answer() from None


async def read_page(skyvern: Skyvern, run_id: str, timeline: list[Json]) -> str:
    """The page as the last block that failed saw it, else as it was last seen. Blocks that use no model leave none."""
    failed = [block.get("task_id") for block, _ in runs.walk(timeline) if block.get("failure_reason")]
    try:
        listed = await skyvern.list_artifacts(run_id, PAGE_ARTIFACTS)
        at_failure = [item for item in listed if item.get("task_id") and item["task_id"] in failed]
        oldest_first = sorted(at_failure or listed, key=lambda item: str(item.get("created_at")))
        latest = {item["artifact_type"]: item["artifact_id"] for item in oldest_first}
        page = b""
        for artifact_id in filter(None, map(latest.get, PAGE_ARTIFACTS)):
            page = await skyvern.read_artifact(artifact_id, MAX_PAGE_BYTES) or page
            if 0 < len(page) < MAX_PAGE_BYTES:  # It was not cut short.
                break
        return page.decode(errors="ignore")
    except ServiceError as error:
        if is_transient(error):
            raise  # An ended run is fetched only once, so it would be without its page for good.
        return ""
