"""The tools that act on real sites: one runs the draft as a test, and one opens a web page.

Each creates a temporary ("scratch") workflow in Skyvern and runs it. Each works only if the user's message allowed it.
"""

import contextlib
import json
from collections.abc import AsyncIterator

from ada_url import URL
from pydantic import Field

from workflow_copilot.copilot import draft_jobs, evidence
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput, Unavailable, connect_to_skyvern
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.draft import Failure, text_hash
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.proof import partial_outcome
from workflow_copilot.runs import chains, repository, task_steps, url_policy, views
from workflow_copilot.runs.record import ENDED, shrink
from workflow_copilot.runs.scratch import DraftRefused, NoOutcome, ScratchRun
from workflow_copilot.skyvern import scratch_workflows
from workflow_copilot.skyvern.capture.rewrite import restore_line_numbers
from workflow_copilot.skyvern.documents import Unsendable
from workflow_copilot.skyvern.partial_tests import Plan, Reach
from workflow_copilot.skyvern.scratch_workflows import ScratchCopy
from workflow_copilot.store import chats, runs, scratch_runs
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunPage
from workflow_copilot.v1.copilot_pb2 import Sender
from workflow_copilot.v1.proposal_pb2 import PartialTest
from workflow_copilot.v1.turn_pb2 import Stage
from workflow_copilot.workers.pool import CapExceeded
from workflow_copilot.workflow.compare.risk import RiskKind
from workflow_copilot.workflow.simulation.dry_run import MEMORY_BYTES, SECONDS

MAX_PAGES_IN_A_TURN = 20
"""The most live pages that one turn may open. Each takes a browser in Skyvern."""
TYPED_MESSAGES = 200
"""How many of a chat's latest messages are searched for the hosts that its user named."""
PAGES_SECONDS = 60
"""How long a test's result may wait for its pages."""
PAGES_KEPT = "The test kept these pages. read_pages shows what was done on them, searches them, and tries selectors."
PRIVATE = "it is at a private address, which the operator has not allowed"


@contextlib.asynccontextmanager
async def _scratch_run(
    turn: TurnContext, name: str, stage: Stage.ValueType, progress: str, seconds: float | None = None
) -> AsyncIterator[ScratchRun]:
    """Yield a ScratchRun for the caller to start, and afterwards remove its temporary workflow from Skyvern.

    The run is stored under the turn's id and `name` before Skyvern is called. So a replica that takes the turn over and
    gives the same name waits for that run, and starts no second one. An unexpected error leaves the workflow in place.
    """
    row_id = text_hash(f"{turn.row.id} {name}")

    async def remove() -> None:
        await turn.save()  # A replica that has lost the turn stops here, and leaves the run to its successor.
        await scratch.try_to_remove()

    async with connect_to_skyvern(turn) as skyvern:
        turn.progress(stage, one_line(progress, 200))
        await turn.save(lambda tx: scratch_runs.begin(tx, row_id, turn.organization.name, turn.row.id))
        row = await turn.resources.database.read(scratch_runs.get, row_id)
        scratch = ScratchRun(turn.resources, skyvern, row, seconds)
        try:
            yield scratch
        except (DraftRefused, NoOutcome):
            await remove()
            raise
        await remove()


class TestRun(Tool):
    name = "test_run"

    stop_after: str = Field(default="", max_length=200)
    send: list[str] = Field(default_factory=list, max_length=200)

    def summary(self) -> str:
        return f"Run the draft on Skyvern, and {'send' if self.send else 'hold back'} its writes"

    async def run(self, turn: TurnContext) -> ToolOutput:
        draft, asked = turn.draft, Reach(stop_after=self.stop_after, send=self.send)
        if not turn.request.allow_test_run:
            raise Unavailable("the user has not allowed test runs in this turn")
        if draft.has_passed(asked):
            return ToolOutput("This exact draft has passed its test already.", "Passed already")
        typed = await _typed_messages(turn), turn.request.test_parameters or {}
        if found := await turn.on_draft(draft_jobs.risks_of_a_test, draft.base.yaml, *typed):
            otherwise = ", or type that address in the chat" * (found[0].kind is RiskKind.SECRET_TO_NEW_HOST)
            return _not_run(f"{found[0].message}. The user must accept that before it can run{otherwise}")

        # The name holds nothing of the model's call, so the test is found after a takeover even if the model asks anew.
        name = f"{turn.evidence.tests_ended} {draft.text}"
        reach = turn.evidence.test_reach.get(text_hash(name), asked)
        try:
            copy = await turn.resources.workers.run(scratch_workflows.for_test, draft.text, turn.settings.limits, reach)
        except Unsendable as problem:
            return _not_run(str(problem))
        turn.evidence.test_reach = {text_hash(name): reach}
        try:
            async with _scratch_run(turn, name, Stage.STAGE_TESTING, "Starting the test run") as scratch:
                run = await _run_test(turn, scratch, copy)
                pages = await _keep_pages(turn, run)
        except DraftRefused as reason:
            _record_test(turn, copy, "", Failure(error=str(reason)))
            output = ToolOutput(f"The test failed.\n{section('failure', str(reason))}", f"Failed: {reason}", ok=False)
        except NoOutcome as reason:
            lead = "The test has no result, so the draft is untested. Tell the user why."
            output = ToolOutput(f"{lead}\n{section('failure', str(reason))}", f"No result: {reason}", ok=False)
        else:
            output = await _report_test(turn, run, copy, pages)
        turn.evidence.tests_ended += 1  # This is saved only with the output, so a test is never run a second time.
        return output


async def _run_test(turn: TurnContext, scratch: ScratchRun, copy: ScratchCopy) -> Run:
    """Run the test to its end, and store its run."""
    if scratch.run_id and (run := await evidence.stored_run(turn, scratch.run_id)) and run.status in ENDED:
        return run  # An earlier replica saw it end, and may have removed it from Skyvern.

    def on_block(label: str, status: str) -> None:
        if label not in copy.plan.stops:
            status = "left out" if label in copy.plan.stand_ins else status
            turn.progress(Stage.STAGE_TESTING, one_line(f"{label}: {status}", 200), one_line(label, 200))

    run = await scratch.carry_out(copy.document, await _test_parameters(turn), turn.request.key_id, on_block)
    run.workflow_id = turn.draft.base.workflow_id
    partial_outcome.mark_left_out(run, copy.plan)
    restore_line_numbers(run, copy.recorded)
    if task_steps.may_have_steps(run):  # A task_v2 that the time limit cut off has no label yet.
        run = await turn.resources.workers.run(task_steps.folded, run, turn.for_worker(turn.draft.text))
    run = await turn.resources.workers.run(shrink, run, turn.settings.max_run_bytes)
    await repository.record(turn.resources, turn.organization, run)
    return run


async def _keep_pages(turn: TurnContext, run: Run) -> bytes:
    """Store the text that a test ran, and its pages while Skyvern still has them. Returns the packed chain, if any."""
    resources = turn.resources
    await resources.database.write(runs.set_tested_text, turn.organization.name, run.run_id, turn.draft.text)
    if not (run.page_html or any(block.block_type == "code" for block in run.blocks)):
        return b""
    return (await chains.get(resources, turn.organization, [run.run_id], PAGES_SECONDS))[0].packed


async def _test_parameters(turn: TurnContext) -> Json:
    """Return the inputs for a test run: those that the user gave, or else those of the run that their message names."""
    request = turn.request
    if request.test_parameters is not None:
        return request.test_parameters
    debugged = await evidence.stored_run(turn, request.run_id) if request.run_id else None
    return json.loads(debugged.inputs_json) if debugged and debugged.inputs_json else {}


async def _report_test(turn: TurnContext, run: Run, copy: ScratchCopy, pages: bytes) -> ToolOutput:
    outcome = await _read_outcome(turn, run, copy.plan)
    parts = [*copy.differences, section("run", await evidence.show(turn, run, views.overview))]
    if pages:
        parts += [PAGES_KEPT, section("pages", await evidence.show(turn, run, views.list_pages, pages))]
    if partial := outcome.partial:
        writes = [f"{write.block_label}: {sample}" for write in partial.held_writes for sample in write.samples]
        parts[:0] = [section("left_out", partial.message), *([section("would_send", "\n".join(writes))] * bool(writes))]
    shown = "\n".join(parts)
    if outcome.why_no_result:
        lead = prompt.notice("test_inconclusive", why=outcome.why_no_result)
        return ToolOutput(f"{lead}\n{shown}", f"No result: {outcome.why_no_result}", ok=False)
    if outcome.would_fail or outcome.went_wrong:
        error, label = outcome.would_fail or await evidence.show(turn, run, views.failure_of)
        _record_test(turn, copy, run.run_id, Failure(error=error, block_label=label))
        screenshot = await evidence.screenshot(turn, run.page.screenshot)
        return ToolOutput(f"The test failed.\n{shown}", error, ok=False, media=screenshot)
    _record_test(turn, copy, run.run_id, None, partial)
    if failure := turn.draft.test_failure:
        lead = prompt.notice("test_went_round_failure", error=section("failure", failure.error))
        return ToolOutput(f"{lead}\n{shown}", "Passed in part, but the earlier failure stands", ok=False)
    if partial:
        return ToolOutput(f"{prompt.notice('test_passed_in_part')}\n{shown}", f"Passed in part. {partial.message}")
    return ToolOutput(f"The test ran to completion. Check that its outputs are what the user wants.\n{shown}", "Passed")


async def _read_outcome(turn: TurnContext, run: Run, plan: Plan) -> partial_outcome.Outcome:
    job, texts = partial_outcome.read_outcome, (turn.for_worker(turn.draft.base.yaml), turn.for_worker(turn.draft.text))
    try:
        return await turn.resources.workers.run_capped(
            job, run, *texts, plan, seconds=SECONDS, memory_bytes=MEMORY_BYTES
        )
    except CapExceeded as problem:
        return partial_outcome.Outcome(None, why_no_result=f"What it held back could not be simulated: {problem}.")


def _record_test(
    turn: TurnContext, copy: ScratchCopy, run_id: str, failure: Failure | None, partial: PartialTest | None = None
) -> None:
    turn.draft.record_test(run_id, failure, partial, copy.plan.reach)
    turn.budget.record_test(turn.draft.test_failure)


async def _typed_messages(turn: TurnContext) -> list[str]:
    """Return the chat's messages that a user typed. An option that they picked is in the model's words."""
    latest = await turn.resources.database.read_committed(chats.last_messages, turn.row.chat_id, TYPED_MESSAGES)
    offered = {option.strip() for message in latest.values() for option in message.options}
    texts = (message.content for message in latest.values() if message.sender == Sender.SENDER_USER)
    return [text for text in texts if text.strip() not in offered]


def _not_run(why: str) -> ToolOutput:
    return ToolOutput(f"Not run: {why}", f"Not run: {why}", ok=False)


class OpenPage(Tool):
    name = "open_page"

    address: str = Field(max_length=2000)

    def summary(self) -> str:
        return "Look at a live page"  # The address has not been checked yet, and may hold a secret.

    async def run(self, turn: TurnContext) -> ToolOutput:
        if not turn.request.allow_live_pages:
            raise Unavailable("the user has not allowed live pages in this turn")
        if turn.evidence.looks_ended >= MAX_PAGES_IN_A_TURN:
            raise Unavailable(f"a turn may open {MAX_PAGES_IN_A_TURN} pages")
        policy = await _url_policy(turn)
        try:
            address = await turn.resources.workers.run(url_policy.check, self.address, policy)
        except url_policy.NotAllowed as problem:
            return _not_opened(str(problem))
        host, private = url_policy.host_of(URL(address)), url_policy.PrivateHosts(turn.settings.live_page_private_hosts)
        if await private.forbid(host):
            return _not_opened(PRIVATE)
        try:
            seen = await _open_page(turn, address)
        except (DraftRefused, NoOutcome, scratch_workflows.PageNotShown) as problem:
            return ToolOutput(f"The page is not shown.\n{section('failure', str(problem))}", str(problem), ok=False)
        if private.forbid_server(host, seen.server):
            return ToolOutput(f"The page is not shown: {PRIVATE}.", f"Not shown: {PRIVATE}", ok=False)

        page = Run(page_html=seen.html, page=RunPage(url=seen.url, title=seen.title))
        if policy.runs:  # A site may show what a run gave it, so those values are redacted too.
            page.inputs_json = policy.runs[0].inputs_json
            page.typed_passwords.extend(turn.evidence.typed_passwords)
        turn.evidence.add_page(address, await turn.save_file(page.SerializeToString()))
        shown = await evidence.show(turn, page, views.live_page, seen.status, seen.blocked_writes)
        screenshot = await evidence.screenshot(turn, seen.screenshot)
        return ToolOutput(section("page", shown), f"Looked at {address}", media=screenshot)


async def _url_policy(turn: TurnContext) -> url_policy.UrlPolicy:
    """Collect what `url_policy.check` needs: the user's messages, the workflow, and the runs and pages shown so far."""
    draft = turn.draft
    shown = [await evidence.stored_run(turn, run_id) for run_id in turn.evidence.shown_run_ids]
    return url_policy.UrlPolicy(
        users_texts=[*await _typed_messages(turn), draft.base.yaml],
        workflows=[turn.for_worker(draft.base.yaml), turn.for_worker(draft.text)],
        runs=[run for run in shown if run],
        pages=[(await evidence.live_page(turn, address)).page_html for address in turn.evidence.live_pages],
    )


async def _open_page(turn: TurnContext, address: str) -> scratch_workflows.LivePage:
    """Load and read a web page in a Skyvern browser. Raises DraftRefused, NoOutcome or PageNotShown."""
    name, seconds = f"look {turn.evidence.looks_ended} {address}", scratch_workflows.LIVE_PAGE_SECONDS
    parameters = scratch_workflows.live_page_parameters(address, evidence.allows_screenshots(turn))
    async with _scratch_run(turn, name, Stage.STAGE_LOOKING, f"Opening {address}", seconds) as scratch:
        try:
            run = await scratch.carry_out(scratch_workflows.for_live_page(), parameters, turn.request.key_id)
        finally:  # This run is not stored, so after its removal a takeover must open the page again, under a new name.
            turn.evidence.looks_ended += 1
    return await turn.resources.workers.run(scratch_workflows.read_live_page, run, address)


def _not_opened(why: str) -> ToolOutput:
    return ToolOutput(f"Not opened: {why}.", f"Not opened: {why}", ok=False)
