"""What a turn is shown of runs and their pages, and what it must not be.

The live pages that a turn has opened. Each is kept with the chat, in the shape of a run that ended on it.
"""

from collections.abc import Callable
from typing import Concatenate

from workflow_copilot.copilot import attachments, known_secrets
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.runs.redaction import redact_words
from workflow_copilot.store import chats, runs
from workflow_copilot.store.database import P, T
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow import WorkflowText


async def stored_run(turn: TurnContext, run_id: str) -> Run | None:
    """A named run was stored before its turn began, so an outage of Skyvern cannot fail the turn."""
    stored = await turn.resources.database.read(runs.find, turn.organization.name, run_id, whole=True)
    return stored.run if stored else None


async def look(
    turn: TurnContext,
    run: Run,
    view: Callable[Concatenate[Run, list[WorkflowText], P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Apply one of the views in `runs.views`, giving it every text whose secrets the run may quote."""
    checkpoint = turn.checkpoint
    checkpoint.typed_passwords = sorted({*checkpoint.typed_passwords, *run.typed_passwords})
    if run.run_id and run.run_id not in checkpoint.shown_run_ids:
        checkpoint.shown_run_ids.append(run.run_id)
    texts = await known_secrets.texts_of_run(
        turn.resources, turn.organization.name, run, checkpoint.base.yaml, checkpoint.draft
    )
    return await turn.resources.workers.run(view, run, texts, *args, **kwargs)


def allows_screenshots(turn: TurnContext) -> bool:
    own = turn.organization.screenshots
    return turn.settings.screenshots if own is None else own


async def screenshot(turn: TurnContext, content: bytes) -> list[Json]:
    """Its block for the conversation, or none if it may not be sent or cannot be read."""
    block = await attachments.keep_screenshot(turn, content) if content and allows_screenshots(turn) else None
    return [block] if block else []


async def redact_passwords(turn: TurnContext, text: str) -> str:
    """The user's own words may hold what a run typed as a password, where nothing marks it as a secret."""
    passwords = turn.checkpoint.typed_passwords
    return await turn.resources.workers.run(redact_words, text, passwords) if passwords else text


async def redact_passwords_in_blocks(turn: TurnContext, blocks: list[Json]) -> None:
    """In the blocks of a message that the model has not read yet."""
    for block in blocks:
        for key in block.keys() & {"text", "content"}:
            if isinstance(block[key], str):
                block[key] = await redact_passwords(turn, block[key])
            else:
                await redact_passwords_in_blocks(turn, block[key])


async def keep_page(turn: TurnContext, address: str, page: Run) -> None:
    content = page.SerializeToString()
    file_id = chats.file_id(content)
    await turn.journal.commit(lambda tx: chats.add_file(tx, turn.row.organization, turn.row.chat_id, file_id, content))
    turn.checkpoint.live_pages.pop(address, None)  # So that the latest is last.
    turn.checkpoint.live_pages[address] = file_id


async def live_page(turn: TurnContext, address: str) -> Run:
    file_id = turn.checkpoint.live_pages[address]
    return Run.FromString(await turn.resources.database.read(chats.get_file, turn.row.chat_id, file_id))
