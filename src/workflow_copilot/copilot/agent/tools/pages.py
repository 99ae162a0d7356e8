"""The tool that reads and searches the recorded pages of the workflow's runs."""

from workflow_copilot.browser import chromium
from workflow_copilot.copilot import evidence
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput, Unavailable
from workflow_copilot.copilot.agent.tools.runs import find_run, runs_of_turn
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.llm import section
from workflow_copilot.runs import chains, page_views, repository
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.store.runs import RunFilter
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

COMPARED_RUNS = 5
FETCH_SECONDS = 20

RunWithPages = tuple[Run, bytes]


class ReadPages(Tool):
    name = "read_pages"

    run_id: str = ""
    page: int = 0
    query: str = ""
    selector: str = ""

    def summary(self) -> str:
        wanted = self.selector or self.query
        return f"Search the recorded pages for {wanted!r}" if wanted else "Read the recorded pages"

    async def run(self, turn: TurnContext) -> ToolOutput:
        text, selector, number = self.query.strip()[:500], self.selector.strip()[:500], max(self.page, 0)
        run, packed = await _chosen_run(turn, self.run_id)
        try:
            if text or selector:
                shown = await evidence.show(turn, run, page_views.search, packed, number, text, selector)
            else:
                shown = await _list_actions(turn, run, packed, number)
        except (CapExceeded, WorkerDied):
            raise Unavailable("the pages are too large to read at once", '"page" picks one') from None
        return ToolOutput(section("pages", shown), "Done")


async def _chosen_run(turn: TurnContext, run_id: str) -> RunWithPages:
    """Return the run that is asked for, or else the turn's own, or else the newest good one, with its pages."""
    if not (run_id or runs_of_turn(turn)):
        found, why_none = await _good_runs(turn)
        if not found:
            raise Unavailable(f"no good run of this workflow has pages: {why_none or 'none is stored'}")
        return found[0]
    run = await find_run(turn, run_id)
    (kept,) = await chains.get(turn.resources, turn.organization, [run.run_id], FETCH_SECONDS)
    if not kept.packed:
        raise Unavailable(f"that run has no pages: {kept.why_none}", "another may have, and list_runs gives their ids")
    return run, kept.packed


async def _good_runs(turn: TurnContext) -> tuple[list[RunWithPages], str]:
    """Return a varied few of the workflow's good real runs that have pages, and why another has none."""
    resources, organization, page = turn.resources, turn.organization, PageRequest(chains.MAX_COMPARED)
    completed = RunFilter(turn.draft.base.workflow_id, RunStatus.RUN_STATUS_COMPLETED)
    headers, _ = await repository.list_headers(resources, organization, completed, page)
    real = [header.run_id for header in headers if not (header.copilot_test or header.anomalies)]
    chosen = await chains.sample(resources, organization, real, COMPARED_RUNS)
    kept = await chains.get(resources, organization, chosen, FETCH_SECONDS)
    found = [(run, one.packed) for one in kept if one.packed and (run := await evidence.stored_run(turn, one.run_id))]
    return found, next((one.why_none for one in kept if one.why_none), "")


async def _list_actions(turn: TurnContext, run: Run, packed: bytes, number: int) -> str:
    others = [] if run.copilot_test else [one for one in (await _good_runs(turn))[0] if one[0].run_id != run.run_id]
    browsers = turn.resources.workers.browsers
    try:
        await chromium.start_in(browsers)
        texts = await evidence.note_run(turn, run)
        return await browsers.run(page_views.actions, run, texts, packed, others, number, "")
    except chromium.NoBrowser as error:
        why_no_browser = str(error)
    except (CapExceeded, WorkerDied, TimeoutError):
        why_no_browser = "the browser ran out of time or memory"
    return await evidence.show(turn, run, page_views.actions, packed, others, number, why_no_browser)
