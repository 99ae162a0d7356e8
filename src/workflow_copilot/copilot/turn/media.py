"""Images and documents in the model's conversation.

Their bytes are stored once, with the chat. The checkpoint holds a small block that refers to them, which may stand
wherever the API takes an image, a tool's result included. Each request gets the same bytes in its place.
"""

import base64
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.media import CHARS_PER_TOKEN, MEMORY_BYTES, SECONDS, Media, Unreadable, images
from workflow_copilot.store import chat_files
from workflow_copilot.workers.pool import CapExceeded, WorkerDied

REFERENCE = "chat_file"
"""The type of such a block."""


async def keep(turn: TurnContext, media: Media, file_id: str = "") -> Json:
    """Store an image or a PDF with the chat, and return the block that stands for it.

    Give a `file_id` to what comes out in other bytes each time that it is made. The first bytes stay.
    """
    file_id = file_id or chat_files.file_id(media.content)
    await turn.journal.commit(
        lambda tx: chat_files.add(tx, turn.row.organization, turn.row.chat_id, file_id, media.content)
    )
    return reference(file_id, media.media_type, len(media.content), media.tokens, media.pages)


async def keep_screenshot(turn: TurnContext, content: bytes) -> Json | None:
    """As `keep`, for an image of any size. None if it cannot be read."""
    try:
        image = await turn.resources.workers.run_capped(
            images.fit_screenshot, content, seconds=SECONDS, memory_bytes=MEMORY_BYTES
        )
    except (Unreadable, CapExceeded, WorkerDied):
        return None
    return await keep(turn, image)


def reference(file_id: str, media_type: str, size: int, tokens: int, pages: int = 0) -> Json:
    return {"type": REFERENCE, "id": file_id, "media_type": media_type, "size": size, "tokens": tokens, "pages": pages}


def flatten(blocks: Iterable[Json]) -> Iterator[Json]:
    """The blocks, with each tool's result replaced by the blocks that it holds."""
    for block in blocks:
        if block["type"] != "tool_result":
            yield block
        elif isinstance(block["content"], str):
            yield {"type": "text", "text": block["content"]}
        else:
            yield from block["content"]


def tokens(block: Json) -> int:
    """An estimate, for a reference or a text."""
    return int(block["tokens"]) if block["type"] == REFERENCE else len(block["text"]) // CHARS_PER_TOKEN


def references(messages: Iterable[Json]) -> list[Json]:
    return [block for message in messages for block in flatten(message["content"]) if block["type"] == REFERENCE]


@dataclass(frozen=True)
class Allowance:
    """How much of images and documents a request may hold."""

    files: int
    pages: int
    size: int

    def holds(self, blocks: Sequence[Json]) -> bool:
        pages, size = (sum(block[measure] for block in blocks) for measure in ("pages", "size"))
        return len(blocks) <= self.files and pages <= self.pages and size <= self.size


# Past 20 images the API takes only small ones. In base64, this size leaves room for text in Bedrock's 20 MB.
ONE_REQUEST = Allowance(files=20, pages=100, size=14_000_000)


class Expander:
    """Puts the files in place of their references. It reads each from the store once."""

    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._blocks: dict[str, Json] = {}

    async def expand(self, messages: list[Json]) -> list[Json]:
        wanted = {block["id"]: block for block in references(messages)}
        # Each request encodes them all anew, on the event loop.
        size = sum(block["size"] for block in wanted.values())
        await self._turn.resources.neighbours.pace(self._turn.organization.name, size)
        self._blocks = {id: self._blocks.get(id) or await self._load(block) for id, block in wanted.items()}
        return [self._expanded(message) for message in messages] if wanted else messages

    def _expanded(self, part: Json) -> Json:
        """Of a message or a block."""
        if part.get("type") == REFERENCE:
            return self._blocks[part["id"]]
        if isinstance(part.get("content"), list):
            return {**part, "content": [self._expanded(block) for block in part["content"]]}
        return part

    async def _load(self, block: Json) -> Json:
        content = await self._turn.resources.database.glance(chat_files.get, self._turn.row.chat_id, block["id"])
        source = {"type": "base64", "media_type": block["media_type"], "data": base64.b64encode(content).decode()}
        return {"type": "image" if block["media_type"].startswith("image/") else "document", "source": source}
