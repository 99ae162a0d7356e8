"""The tool that looks at a live page."""

from ada_url import URL
from pydantic import Field

from workflow_copilot.copilot.agent.tools.base import Answer, Tool
from workflow_copilot.copilot.agent.tools.debugging import unavailable
from workflow_copilot.copilot.checkpoint import text_hash
from workflow_copilot.copilot.turn import live_pages, visible_runs
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.errors import ServiceError
from workflow_copilot.llm.sections import section
from workflow_copilot.runs import views
from workflow_copilot.runs.live import addresses, look
from workflow_copilot.runs.live.private import PrivateHosts
from workflow_copilot.runs.scratch import DraftRefused, NoOutcome, ScratchRun
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.connection import connect
from workflow_copilot.store import scratch_runs
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run, RunPage
from workflow_copilot.v1.turn_pb2 import Stage

MAX_LOOKS = 20
"""In one turn. Each takes a browser in Skyvern."""
PRIVATE = "it is at a private address, which the operator has not allowed"


class OpenPage(Tool):
    name = "open_page"

    address: str = Field(max_length=2000)

    def summary(self) -> str:
        return "Look at a live page"  # The address has not been checked yet, and may hold a secret.

    async def run(self, turn: TurnContext) -> Answer:
        if not turn.checkpoint.request.allow_live_pages:
            return unavailable("the user has not allowed live pages in this turn")
        if turn.checkpoint.looks_ended >= MAX_LOOKS:
            return unavailable(f"a turn may open {MAX_LOOKS} pages")
        grounds = await _grounds(turn)
        try:
            address = await turn.resources.workers.run(addresses.check, self.address, grounds)
        except addresses.NotAllowed as problem:
            return _not_opened(str(problem))
        host, private = addresses.host_of(URL(address)), PrivateHosts(turn.settings.live_page_private_hosts)
        if await private.forbid(host):
            return _not_opened(PRIVATE)
        try:
            skyvern = connect(turn.resources, turn.organization)
        except ServiceError as error:
            return unavailable(error.message)

        try:
            async with skyvern:
                seen = await turn.resources.workers.run(look.read, await _carry_out(turn, skyvern, address), address)
        except (DraftRefused, NoOutcome, look.NotShown) as problem:
            return Answer(f"The page is not shown.\n{section('failure', str(problem))}", str(problem), ok=False)
        if private.forbid_server(host, seen.server):
            return Answer(f"The page is not shown: {PRIVATE}.", f"Not shown: {PRIVATE}", ok=False)
        return await _report(turn, address, seen, grounds)


async def _grounds(turn: TurnContext) -> addresses.Grounds:
    checkpoint = turn.checkpoint
    earlier = [entry.text for entry in checkpoint.history if entry.sender == "user"]
    runs = [await visible_runs.stored_run(turn, run_id) for run_id in checkpoint.shown_run_ids]
    return addresses.Grounds(
        users_texts=[*earlier, checkpoint.request.message, *checkpoint.guidance, checkpoint.base.yaml],
        workflows=[turn.resources.text(turn.organization.name, checkpoint.base.yaml), turn.draft.text],
        runs=[run for run in runs if run],
        pages=[(await live_pages.get(turn, address)).page_html for address in checkpoint.live_pages],
    )


async def _carry_out(turn: TurnContext, skyvern: Skyvern, address: str) -> Run:
    """Like a test run, it is noted before Skyvern is called, so that it is followed or removed after a crash."""
    checkpoint = turn.checkpoint
    look_id = text_hash(f"{turn.row.id} look {checkpoint.looks_ended} {address}")
    turn.progress(Stage.STAGE_LOOKING, one_line(f"Opening {address}", 200))
    await turn.save(lambda tx: scratch_runs.begin(tx, look_id, turn.organization.name, turn.row.id))
    row = await turn.resources.database.read(scratch_runs.get, look_id)
    scratch = ScratchRun(turn.resources, skyvern, row, look.SECONDS)
    try:
        parameters = look.parameters(address, visible_runs.allows_screenshots(turn))
        outcome: Run | Exception = await scratch.carry_out(look.document(), parameters, checkpoint.request.key_id)
    except (DraftRefused, NoOutcome) as problem:
        outcome = problem
    checkpoint.looks_ended += 1
    await turn.save()  # A runner that takes over from here looks afresh, which does no harm.
    await scratch.try_to_remove()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def _report(turn: TurnContext, address: str, seen: look.Seen, grounds: addresses.Grounds) -> Answer:
    page = Run(page_html=seen.html, page=RunPage(url=seen.url, title=seen.title))
    if grounds.runs:  # A site may show what a run gave it.
        page.inputs_json = grounds.runs[0].inputs_json
        page.typed_passwords.extend(turn.checkpoint.typed_passwords)
    await live_pages.keep(turn, address, page)
    shown = await visible_runs.look(turn, page, views.live_page, seen.status, seen.blocked_writes)
    screenshot = await visible_runs.screenshot(turn, seen.screenshot)
    return Answer(section("page", shown), f"Looked at {address}", media=screenshot)


def _not_opened(why: str) -> Answer:
    return Answer(f"Not opened: {why}.", f"Not opened: {why}", ok=False)
