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
    """Return a web page that the turn has opened, as a Run with only that page, so that `runs.views` can show it."""
    return Run.FromString(await turn.read_file(turn.evidence.live_pages[address]))


async def show(
    turn: TurnContext,
    run: Run,
    view: Callable[Concatenate[Run, list[WorkflowText], P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Describe a run for the model with `view`, a function of `runs.views`, and record that the model has seen the run.

    `view` runs in a worker, and gets the workflow texts whose secrets it must redact.
    """
    return await turn.resources.workers.run(view, run, await note_run(turn, run), *args, **kwargs)


async def note_run(turn: TurnContext, run: Run) -> list[WorkflowText]:
    """Record that the model is shown a run, and return the workflow texts whose secrets must be redacted from it."""
    turn.evidence.add_run(run)
    draft, organization = turn.draft, turn.organization.name
    return await known_secrets.texts_of_run(turn.resources, organization, run, draft.base.yaml, draft.text)


def allows_screenshots(turn: TurnContext) -> bool:
    own = turn.organization.screenshots
    return turn.settings.screenshots if own is None else own


async def screenshot(turn: TurnContext, content: bytes) -> list[Json]:
    """Store a screenshot and return [its reference block], or [] if screenshots are off or it is unreadable."""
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
    """Redact, in any text, the passwords typed in the runs that the model has seen. A user's message may repeat one."""
    passwords = turn.evidence.typed_passwords
    return await turn.resources.workers.run(redact_words, text, passwords) if passwords else text


async def redact_passwords_in_blocks(turn: TurnContext, blocks: list[Json]) -> None:
    """Apply `redact_passwords` to a message's content blocks, in place. Use it only before the message is sent."""
    for block in blocks:
        for key in block.keys() & {"text", "content"}:
            if isinstance(block[key], str):
                block[key] = await redact_passwords(turn, block[key])
            else:
                await redact_passwords_in_blocks(turn, block[key])
