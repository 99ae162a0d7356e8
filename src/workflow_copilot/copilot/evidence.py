"""Shows the model runs, live pages and screenshots, without the secrets that they may quote."""

from collections.abc import Callable
from typing import Concatenate

from workflow_copilot.copilot import attachments, known_secrets
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.media import MEMORY_BYTES, SECONDS, Unreadable, images
from workflow_copilot.runs.redaction import redact_words
from workflow_copilot.store import runs
from workflow_copilot.store.database import P, T
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow import WorkflowText


async def stored_run(turn: TurnContext, run_id: str) -> Run | None:
    """Return a run from the database. It is never fetched here, so an outage of Skyvern cannot fail the turn."""
    stored = await turn.resources.database.read(runs.find, turn.organization.name, run_id, whole=True)
    return stored.run if stored else None


async def live_page(turn: TurnContext, address: str) -> Run:
    """Return a page that the turn has opened, which is stored in the shape of a run that ended on that page."""
    return Run.FromString(await turn.read_file(turn.evidence.live_pages[address]))


async def show(
    turn: TurnContext,
    run: Run,
    view: Callable[Concatenate[Run, list[WorkflowText], P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Have a worker apply a function of `runs.views` to a run, with every text whose secrets the run may quote."""
    turn.evidence.add_run(run)
    draft, organization = turn.draft, turn.organization.name
    texts = await known_secrets.texts_of_run(turn.resources, organization, run, draft.base.yaml, draft.text)
    return await turn.resources.workers.run(view, run, texts, *args, **kwargs)


def allows_screenshots(turn: TurnContext) -> bool:
    own = turn.organization.screenshots
    return turn.settings.screenshots if own is None else own


async def screenshot(turn: TurnContext, content: bytes) -> list[Json]:
    """Store a screenshot and return its one block for the model, or no block if it is not allowed or unreadable."""
    if not (content and allows_screenshots(turn)):
        return []
    try:
        image = await turn.resources.workers.run_capped(
            images.fit_screenshot, content, seconds=SECONDS, memory_bytes=MEMORY_BYTES
        )
    except (Unreadable, CapExceeded, WorkerDied):
        return []
    return [await attachments.save_media(turn, image)]


async def redact_passwords(turn: TurnContext, text: str) -> str:
    """Redact what the runs typed as passwords. The user's own words may hold one, with nothing to mark it."""
    passwords = turn.evidence.typed_passwords
    return await turn.resources.workers.run(redact_words, text, passwords) if passwords else text


async def redact_passwords_in_blocks(turn: TurnContext, blocks: list[Json]) -> None:
    """Apply `redact_passwords` to the blocks of a message that the model has not read yet. Modifies them in place."""
    for block in blocks:
        for key in block.keys() & {"text", "content"}:
            if isinstance(block[key], str):
                block[key] = await redact_passwords(turn, block[key])
            else:
                await redact_passwords_in_blocks(turn, block[key])
