"""The tool that runs the draft on Skyvern."""

import json

from workflow_copilot.copilot import drafts
from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.agent.tools.debugging import unavailable
from workflow_copilot.copilot.checkpoint import Failure, text_hash
from workflow_copilot.copilot.turn import visible_runs
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.llm.sections import section
from workflow_copilot.runs import scratch_copy, views
from workflow_copilot.runs.record import ENDED, shrink
from workflow_copilot.runs.scratch import DraftRefused, NoOutcome, ScratchRun
from workflow_copilot.skyvern.connection import connect
from workflow_copilot.skyvern.documents import Unsendable
from workflow_copilot.store import Tx, scratch_runs
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.v1.turn_pb2 import Stage


class TestRun(Tool):
    name = "test_run"

    def summary(self) -> str:
        return "Run the draft on Skyvern"

    async def run(self, turn: TurnContext) -> Answer:
        checkpoint = turn.checkpoint
        if not checkpoint.request.allow_test_run:
            return unavailable("the user has not allowed test runs in this turn")
        if (earlier := checkpoint.test_of_draft()) and not earlier.failure:
            return Answer("This exact draft has passed its test already.", "Passed already")
        if found := await turn.draft.work(drafts.risks, checkpoint.base.yaml):
            return _not_run(f"{found[0].message}. The user must accept that before it can run")
        try:
            copy = await turn.resources.workers.run(scratch_copy.for_test, checkpoint.draft, turn.settings.limits)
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
    if scratch.run_id and (run := await visible_runs.stored_run(turn, scratch.run_id)) and run.status in ENDED:
        return run  # An earlier runner saw it end, and may have removed it from Skyvern.

    def on_block(label: str, status: str) -> None:
        turn.progress(Stage.STAGE_TESTING, one_line(f"{label}: {status}", 200), one_line(label, 200))

    run = await scratch.carry_out(document, await _parameters(turn), turn.checkpoint.request.key_id, on_block)
    run.workflow_id = turn.checkpoint.base.workflow_id
    run = await turn.resources.workers.run(shrink, run, turn.settings.max_run_bytes)
    await turn.library.record(turn.organization, run)
    return run


async def _parameters(turn: TurnContext) -> Json:
    request = turn.checkpoint.request
    if request.test_parameters is not None:
        return request.test_parameters
    debugged = await visible_runs.stored_run(turn, request.run_id) if request.run_id else None
    return json.loads(debugged.inputs_json) if debugged and debugged.inputs_json else {}


async def _report(turn: TurnContext, outcome: Run | Exception, differences: list[str]) -> Answer:
    if isinstance(outcome, DraftRefused):
        turn.checkpoint.record_test("", Failure(error=str(outcome)))
        return Answer(f"The test failed.\n{section('failure', str(outcome))}", f"Failed: {outcome}", ok=False)
    if isinstance(outcome, Exception):
        lead = "The test has no result, so the draft is untested. Tell the user why."
        return Answer(f"{lead}\n{section('failure', str(outcome))}", f"No result: {outcome}", ok=False)
    shown = "\n".join([*differences, section("run", await visible_runs.look(turn, outcome, views.overview))])
    if outcome.status != RunStatus.RUN_STATUS_COMPLETED:
        error, label = await visible_runs.look(turn, outcome, views.failure_of)
        turn.checkpoint.record_test(outcome.run_id, Failure(error=error, block_label=label))
        screenshot = await visible_runs.screenshot(turn, outcome.page.screenshot)
        return Answer(f"The test failed.\n{shown}", error, ok=False, media=screenshot)
    turn.checkpoint.record_test(outcome.run_id, None)
    return Answer(f"The test ran to completion. Check that its outputs are what the user wants.\n{shown}", "Passed")


def _not_run(why: str) -> Answer:
    return Answer(f"Not run: {why}", f"Not run: {why}", ok=False)
