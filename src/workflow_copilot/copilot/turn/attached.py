"""A chat's attachments, as the model is shown them."""

import json
from collections.abc import Callable

from workflow_copilot.copilot.turn import media
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.llm.sections import section
from workflow_copilot.media import MEMORY_BYTES, SECONDS, pdfs, uploads
from workflow_copilot.store import attachments, chat_files
from workflow_copilot.store.attachments import AttachmentRow
from workflow_copilot.store.database import T

SHARE_OF_CONTEXT = 1 / 3
# Room is left for two screenshots. After a summary there is room for the largest part that a tool can bring, or
# reading it would cause the next summary.
FIRST_OPENING = media.Allowance(files=18, pages=60, size=11_500_000)
LATER_OPENING = media.Allowance(files=10, pages=40, size=3_800_000)


async def of_chat(turn: TurnContext) -> dict[str, AttachmentRow]:
    """By name, oldest first."""
    return {row.name: row for row in await turn.resources.database.glance(attachments.of_chat, turn.row.chat_id)}


async def opening(turn: TurnContext) -> list[str | Json]:
    """The names of all of them, and the first part of each that came with the request, as far as they fit."""
    rows = await of_chat(turn)
    if not rows:
        return []
    allowance = LATER_OPENING if turn.checkpoint.summary else FIRST_OPENING
    room = turn.settings.context_tokens * SHARE_OF_CONTEXT
    texts: list[str | Json] = []
    blocks: list[Json] = []
    shown = set()
    for name in dict.fromkeys(turn.checkpoint.request.attachments):
        text, more = await part(turn, rows[name], 1)
        tokens = sum(map(media.tokens, [{"type": "text", "text": text}, *more]))
        if tokens <= room and allowance.holds(blocks + more):
            room -= tokens
            texts += [text, *more]
            blocks += more
            shown.add(name)
    listing = "\n".join(_described(row, parts=row.parts, shown_below=row.name in shown) for row in rows.values())
    return [section("attachments", listing), *texts]


async def part(turn: TurnContext, row: AttachmentRow, number: int) -> tuple[str, list[Json]]:
    """A section, and the image or document that follows it, if any."""
    heading = _described(row, part=number, of=row.parts)
    if uploads.is_text(row.media_type):
        text = await turn.without_secrets(await _work(turn, row, uploads.text_part, number))
        return section("attachment", f"{heading}\n{text}"), []
    if row.parts == 1:
        block = media.reference(row.file_id, row.media_type, row.size, row.tokens, row.pages)
    else:
        block = await media.keep(turn, await _work(turn, row, pdfs.part, number), f"{row.file_id}/{number}")
    return section("attachment", heading), [block]


async def search(turn: TurnContext, row: AttachmentRow, query: str) -> str:
    hits = await _work(turn, row, uploads.search, row.media_type, query)
    return section("attachment", await turn.without_secrets(hits))


def _described(row: AttachmentRow, **more: object) -> str:
    pages = {"pages": row.pages} if row.pages else {}
    return json.dumps({"name": row.name, "type": row.media_type, **pages, **more}, ensure_ascii=False)


async def _work(turn: TurnContext, row: AttachmentRow, task: Callable[..., T], *args: object) -> T:
    """Run a pure function of the file's bytes."""
    content = await turn.resources.database.glance(chat_files.get, turn.row.chat_id, row.file_id)
    return await turn.resources.workers.run_capped(task, content, *args, seconds=SECONDS, memory_bytes=MEMORY_BYTES)
