"""The tools that list and read the workflow's runs, search their pages, and list the credentials in Skyvern."""

import json
from collections.abc import Callable
from typing import Literal

from pydantic import Field

from workflow_copilot.copilot import evidence
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput, Unavailable, connect_to_skyvern
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm import section
from workflow_copilot.runs import repository, views
from workflow_copilot.skyvern.client import CREDENTIALS_A_PAGE
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.store.runs import RunFilter
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1.activity_pb2 import Run, RunStatus

LISTED_RUNS = 20


class ListRuns(Tool):
    name = "list_runs"

    status: Literal["completed", "failed", "terminated", "timed_out"] | None = None

    def summary(self) -> str:
        return "List the workflow's runs"

    async def run(self, turn: TurnContext) -> ToolOutput:
        status = RunStatus.Value(f"RUN_STATUS_{(self.status or 'unspecified').upper()}")
        wanted, page = RunFilter(turn.draft.base.workflow_id, status), PageRequest(LISTED_RUNS)
        found, _ = await repository.list_headers(turn.resources, turn.organization, wanted, page)
        return ToolOutput(section("runs", "\n".join(map(views.run_line, found)) or "None."), plural(len(found), "run"))


class ReadRun(Tool):
    name = "read_run"

    label: str = Field("", max_length=200)
    index: int | None = Field(None, ge=0)
    run_id: str = ""

    def summary(self) -> str:
        return f"Read what {self.label} did in the run" if self.label else "Read the run"

    async def run(self, turn: TurnContext) -> ToolOutput:
        if self.label:
            return await _show_run(turn, self.run_id, views.execution, self.label, self.index)
        return await _show_run(turn, self.run_id, views.overview)


class SearchPage(Tool):
    name = "search_page"

    query: str = Field(pattern=r"\S", max_length=200)
    run_id: str = ""
    address: str = ""

    def summary(self) -> str:
        return f"Search the page for {self.query!r}"

    async def run(self, turn: TurnContext) -> ToolOutput:
        opened = list(turn.evidence.live_pages)
        if not self.address and (self.run_id or not opened):
            return await _show_run(turn, self.run_id, views.search_page, self.query)
        if self.address and self.address not in opened:
            raise Unavailable("that page was not opened", f"the pages that were opened are {json.dumps(opened)}")
        address = self.address or opened[-1]
        hits = await evidence.show(turn, await evidence.live_page(turn, address), views.search_page, self.query)
        return ToolOutput(section("page", f"{address}\n{hits}"), "Done")


async def _show_run(turn: TurnContext, run_id: str, view: Callable[..., str], *arguments: object) -> ToolOutput:
    """Return what `view` shows of a run, as a tool's output."""
    run = await find_run(turn, run_id)
    return ToolOutput(section("run", await evidence.show(turn, run, view, *arguments)), "Done")


def runs_of_turn(turn: TurnContext) -> list[str]:
    """List the ids of the run that the user's message names, and of the turn's test runs, latest first."""
    tests = [test.run_id for test in reversed(turn.draft.tests.values())]
    return [run_id for run_id in (turn.request.run_id, *tests) if run_id]


async def find_run(turn: TurnContext, run_id: str) -> Run:
    """Return a run of this turn or of its workflow, by default the first of `runs_of_turn`. Raises Unavailable."""
    known = runs_of_turn(turn)
    if not (known or run_id):
        raise Unavailable("the user named no run, and no test was run in this turn")
    run_id = run_id or known[0]
    run = await evidence.stored_run(turn, run_id) if run_id.isprintable() else None
    if run_id not in known and not (run and run.workflow_id == turn.draft.base.workflow_id):
        advice = f"the runs of this turn are {json.dumps(known)}, and list_runs gives the workflow's others"
        raise Unavailable("there is no such run of this workflow", advice)
    if run is None:
        raise Unavailable("that run has been erased")
    return run


class ListCredentials(Tool):
    name = "list_credentials"

    search: str = Field("", max_length=200)
    page: int = Field(1, ge=1, le=1000)

    def summary(self) -> str:
        return "List the saved credentials"

    async def run(self, turn: TurnContext) -> ToolOutput:
        try:
            async with connect_to_skyvern(turn) as skyvern:
                found = await skyvern.list_credentials(self.search, self.page)
        except ServiceError as error:
            raise Unavailable(error.message) from None
        # Skyvern also gives user names and cards' last digits, which the model has no use for.
        fields = ("credential_id", "name", "credential_type")
        lines = [
            json.dumps({field: one_line(str(item.get(field)), 200) for field in fields}, ensure_ascii=False)
            for item in found[:CREDENTIALS_A_PAGE]
        ]
        more = f"\nThere may be more on page {self.page + 1}." if len(lines) == CREDENTIALS_A_PAGE else ""
        return ToolOutput(section("credentials", "\n".join(lines) or "None.") + more, plural(len(lines), "credential"))
