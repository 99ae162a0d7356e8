"""The tool that runs the draft on Skyvern.

The tool that looks at a live page.
"""

import json

from ada_url import URL
from pydantic import Field

from workflow_copilot.copilot import draft_jobs, evidence
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.agent.tools.runs import unavailable
from workflow_copilot.copilot.checkpoint import Failure, text_hash
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.runs import repository, url_policy, views
from workflow_copilot.runs.record import ENDED, shrink
from workflow_copilot.runs.scratch import DraftRefused, NoOutcome, ScratchRun
from workflow_copilot.runs.url_policy import PrivateHosts
from workflow_copilot.skyvern import scratch_workflows
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.connection import connect
from workflow_copilot.skyvern.documents import Unsendable
from workflow_copilot.store import Tx, scratch_runs
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunPage, RunStatus
from workflow_copilot.v1.turn_pb2 import Stage


class TestRun(Tool):
    name = "test_run"

    def summary(self) -> str:
        return "Run the draft on Skyvern"

    async def run(self, turn: TurnContext) -> ToolOutput:
        checkpoint = turn.checkpoint
        if not checkpoint.request.allow_test_run:
            return unavailable("the user has not allowed test runs in this turn")
        if (earlier := checkpoint.test_of_draft()) and not earlier.failure:
            return ToolOutput("This exact draft has passed its test already.", "Passed already")
        if found := await turn.draft.work(draft_jobs.risks, checkpoint.base.yaml):
            return _not_run(f"{found[0].message}. The user must accept that before it can run")
        try:
            copy = await turn.resources.workers.run(scratch_workflows.for_test, checkpoint.draft, turn.settings.limits)
        except Unsendable as problem:
            return _not_run(str(problem))
        try:
            skyvern = connect(turn.resources, turn.organization)
        except ServiceError as error:
            return unavailable(error.message)

        # The id holds nothing of the model's call, so a runner that takes over finds the test even if it asks anew.
        test_id = text_hash(f"{turn.row.id} {checkpoint.tests_ended} {checkpoint.draft}")

        async def begin(tx: Tx) -> None:
            await scratch_runs.begin(tx, test_id, turn.organization.name, turn.row.id)

        async with skyvern:
            turn.progress(Stage.STAGE_TESTING, "Starting the test run")
            await turn.save(begin)
            scratch = ScratchRun(turn.resources, skyvern, await turn.resources.database.read(scratch_runs.get, test_id))
            try:
                outcome: Run | Exception = await _carry_out(turn, scratch, copy.document)
            except (DraftRefused, NoOutcome) as problem:
                outcome = problem
            await turn.save()  # A runner that has lost its turn stops here, and leaves the test to its successor.
            await scratch.try_to_remove()
        checkpoint.tests_ended += 1
        return await _report(turn, outcome, copy.differences)


async def _carry_out(turn: TurnContext, scratch: ScratchRun, document: Json) -> Run:
    if scratch.run_id and (run := await evidence.stored_run(turn, scratch.run_id)) and run.status in ENDED:
        return run  # An earlier runner saw it end, and may have removed it from Skyvern.

    def on_block(label: str, status: str) -> None:
        turn.progress(Stage.STAGE_TESTING, one_line(f"{label}: {status}", 200), one_line(label, 200))

    run = await scratch.carry_out(document, await _parameters(turn), turn.checkpoint.request.key_id, on_block)
    run.workflow_id = turn.checkpoint.base.workflow_id
    run = await turn.resources.workers.run(shrink, run, turn.settings.max_run_bytes)
    await repository.record(turn.resources, turn.organization, run)
    return run


async def _parameters(turn: TurnContext) -> Json:
    request = turn.checkpoint.request
    if request.test_parameters is not None:
        return request.test_parameters
    debugged = await evidence.stored_run(turn, request.run_id) if request.run_id else None
    return json.loads(debugged.inputs_json) if debugged and debugged.inputs_json else {}


async def _report(turn: TurnContext, outcome: Run | Exception, differences: list[str]) -> ToolOutput:
    if isinstance(outcome, DraftRefused):
        turn.checkpoint.record_test("", Failure(error=str(outcome)))
        return ToolOutput(f"The test failed.\n{section('failure', str(outcome))}", f"Failed: {outcome}", ok=False)
    if isinstance(outcome, Exception):
        lead = "The test has no result, so the draft is untested. Tell the user why."
        return ToolOutput(f"{lead}\n{section('failure', str(outcome))}", f"No result: {outcome}", ok=False)
    shown = "\n".join([*differences, section("run", await evidence.look(turn, outcome, views.overview))])
    if outcome.status != RunStatus.RUN_STATUS_COMPLETED:
        error, label = await evidence.look(turn, outcome, views.failure_of)
        turn.checkpoint.record_test(outcome.run_id, Failure(error=error, block_label=label))
        screenshot = await evidence.screenshot(turn, outcome.page.screenshot)
        return ToolOutput(f"The test failed.\n{shown}", error, ok=False, media=screenshot)
    turn.checkpoint.record_test(outcome.run_id, None)
    return ToolOutput(f"The test ran to completion. Check that its outputs are what the user wants.\n{shown}", "Passed")


def _not_run(why: str) -> ToolOutput:
    return ToolOutput(f"Not run: {why}", f"Not run: {why}", ok=False)


MAX_LOOKS = 20
"""In one turn. Each takes a browser in Skyvern."""
PRIVATE = "it is at a private address, which the operator has not allowed"


class OpenPage(Tool):
    name = "open_page"

    address: str = Field(max_length=2000)

    def summary(self) -> str:
        return "Look at a live page"  # The address has not been checked yet, and may hold a secret.

    async def run(self, turn: TurnContext) -> ToolOutput:
        if not turn.checkpoint.request.allow_live_pages:
            return unavailable("the user has not allowed live pages in this turn")
        if turn.checkpoint.looks_ended >= MAX_LOOKS:
            return unavailable(f"a turn may open {MAX_LOOKS} pages")
        policy = await _url_policy(turn)
        try:
            address = await turn.resources.workers.run(url_policy.check, self.address, policy)
        except url_policy.NotAllowed as problem:
            return _not_opened(str(problem))
        host, private = url_policy.host_of(URL(address)), PrivateHosts(turn.settings.live_page_private_hosts)
        if await private.forbid(host):
            return _not_opened(PRIVATE)
        try:
            skyvern = connect(turn.resources, turn.organization)
        except ServiceError as error:
            return unavailable(error.message)

        try:
            async with skyvern:
                seen = await turn.resources.workers.run(
                    scratch_workflows.read_live_page, await _run_look(turn, skyvern, address), address
                )
        except (DraftRefused, NoOutcome, scratch_workflows.PageNotShown) as problem:
            return ToolOutput(f"The page is not shown.\n{section('failure', str(problem))}", str(problem), ok=False)
        if private.forbid_server(host, seen.server):
            return ToolOutput(f"The page is not shown: {PRIVATE}.", f"Not shown: {PRIVATE}", ok=False)
        return await _report_page(turn, address, seen, policy)


async def _url_policy(turn: TurnContext) -> url_policy.UrlPolicy:
    checkpoint = turn.checkpoint
    earlier = [entry.text for entry in checkpoint.history if entry.sender == "user"]
    runs = [await evidence.stored_run(turn, run_id) for run_id in checkpoint.shown_run_ids]
    return url_policy.UrlPolicy(
        users_texts=[*earlier, checkpoint.request.message, *checkpoint.guidance, checkpoint.base.yaml],
        workflows=[turn.resources.text(turn.organization.name, checkpoint.base.yaml), turn.draft.text],
        runs=[run for run in runs if run],
        pages=[(await evidence.live_page(turn, address)).page_html for address in checkpoint.live_pages],
    )


async def _run_look(turn: TurnContext, skyvern: Skyvern, address: str) -> Run:
    """Like a test run, it is noted before Skyvern is called, so that it is followed or removed after a crash."""
    checkpoint = turn.checkpoint
    look_id = text_hash(f"{turn.row.id} look {checkpoint.looks_ended} {address}")
    turn.progress(Stage.STAGE_LOOKING, one_line(f"Opening {address}", 200))
    await turn.save(lambda tx: scratch_runs.begin(tx, look_id, turn.organization.name, turn.row.id))
    row = await turn.resources.database.read(scratch_runs.get, look_id)
    scratch = ScratchRun(turn.resources, skyvern, row, scratch_workflows.LIVE_PAGE_SECONDS)
    try:
        parameters = scratch_workflows.live_page_parameters(address, evidence.allows_screenshots(turn))
        outcome: Run | Exception = await scratch.carry_out(
            scratch_workflows.for_live_page(), parameters, checkpoint.request.key_id
        )
    except (DraftRefused, NoOutcome) as problem:
        outcome = problem
    checkpoint.looks_ended += 1
    await turn.save()  # A runner that takes over from here looks afresh, which does no harm.
    await scratch.try_to_remove()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def _report_page(
    turn: TurnContext, address: str, seen: scratch_workflows.LivePage, policy: url_policy.UrlPolicy
) -> ToolOutput:
    page = Run(page_html=seen.html, page=RunPage(url=seen.url, title=seen.title))
    if policy.runs:  # A site may show what a run gave it.
        page.inputs_json = policy.runs[0].inputs_json
        page.typed_passwords.extend(turn.checkpoint.typed_passwords)
    await evidence.keep_page(turn, address, page)
    shown = await evidence.look(turn, page, views.live_page, seen.status, seen.blocked_writes)
    screenshot = await evidence.screenshot(turn, seen.screenshot)
    return ToolOutput(section("page", shown), f"Looked at {address}", media=screenshot)


def _not_opened(why: str) -> ToolOutput:
    return ToolOutput(f"Not opened: {why}.", f"Not opened: {why}", ok=False)
