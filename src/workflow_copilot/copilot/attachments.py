"""Takes in a message's files. Each is read whole before a turn starts, so that a bad one never reaches a chat.

Images and documents in the model's conversation.

Their bytes are stored once, with the chat. The checkpoint holds a small block that refers to them, which may stand
wherever the API takes an image, a tool's result included. Each request gets the same bytes in its place.

A chat's attachments, as the model is shown them.
"""

import base64
import itertools
import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError, too_large
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.media import CHARS_PER_TOKEN, MEMORY_BYTES, SECONDS, Media, Unreadable, images, pdfs, uploads
from workflow_copilot.resources import Resources
from workflow_copilot.settings import Settings
from workflow_copilot.store import Tx, chats
from workflow_copilot.store.chats import AttachmentRow
from workflow_copilot.store.database import T
from workflow_copilot.text import one_line
from workflow_copilot.v1.copilot_pb2 import Attachment, AttachmentInfo
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow.secrets.redact import Redactor, redact_and_find, redact_message

NAME_CHARS = 200
MAX_IN_A_CHAT = 200
"""Every turn is told their names."""

File = tuple[AttachmentRow, bytes]


async def read(
    resources: Resources, sent: Sequence[Attachment], message: str, known: Redactor
) -> tuple[list[File], Redactor]:
    """The masked files, and `known` with their secrets added. Raises ServiceError, which names the first at fault.

    A secret that the message or one file marks as such is masked in the others too, as when a log quotes a password.
    """
    settings, run = resources.settings, resources.workers.run
    if not sent:
        return [], known
    if len(sent) > settings.max_attachments:
        raise too_large("attachments", len(sent), settings.max_attachments, "files")
    names = [await run(redact_message, one_line(file.name, NAME_CHARS), known) for file in sent]
    for index, (name, file) in enumerate(zip(names, sent, strict=True)):
        _check(index, name, file, settings)

    first = [await _read_one(resources, index, name, sent[index], known) for index, name in enumerate(names)]
    in_files = {secret for upload in first for secret in upload.secrets}
    found = in_files | (await run(redact_and_find, message))[1]
    files = []
    for index, (name, upload) in enumerate(zip(names, first, strict=True)):
        if (others := found - upload.secrets) and upload.media_type not in images.FORMATS.values():
            upload = await _read_one(resources, index, name, sent[index], Redactor(known.values | others))
        row = AttachmentRow(
            name=name,
            file_id=chats.file_id(upload.content),
            media_type=upload.media_type,
            size=len(upload.content),
            parts=upload.parts,
            pages=upload.pages,
            tokens=upload.tokens,
        )
        files.append((row, upload.content))
    return files, Redactor(known.values | in_files)


async def _read_one(resources: Resources, index: int, name: str, file: Attachment, known: Redactor) -> uploads.Upload:
    settings = resources.settings
    limits = uploads.UploadLimits(settings.max_image_bytes, settings.max_image_pixels, settings.max_pdf_pages)
    try:
        return await resources.workers.run_capped(
            uploads.read,
            *(name, file.content, one_line(file.media_type, NAME_CHARS), limits, known),
            seconds=SECONDS,
            memory_bytes=MEMORY_BYTES,
        )
    except Unreadable as problem:
        raise _refusal(index, name, str(problem), problem.limit) from None
    except (CapExceeded, WorkerDied) as problem:
        raise _refusal(index, name, f"cannot be read: {problem}") from None


def _check(index: int, name: str, file: Attachment, settings: Settings) -> None:
    """What can be told without reading it."""
    size, limit = len(file.content), settings.max_attachment_bytes
    if not name:
        raise _refusal(index, name, "has no name")
    if not size:
        raise _refusal(index, name, "is empty")
    if size > limit:
        raise _refusal(index, name, f"has {size:,} bytes; the limit is {limit:,}", limit)


def _refusal(index: int, name: str, problem: str, limit: int | None = None) -> ServiceError:
    message, field = f"The attachment {name!r} {problem}", f"attachments[{index}]"
    if limit is None:
        return ServiceError(ErrorReason.ERROR_REASON_INVALID_FIELD, message, field=field, name=name)
    return ServiceError(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED, message, field=field, name=name, limit=limit)


async def store(tx: Tx, organization: str, chat_id: str, files: Sequence[File]) -> list[AttachmentInfo]:
    """Returns them under the names that they have in the chat. The caller holds its lock."""
    taken = {row.name: row for row in await chats.list_attachments(tx, chat_id)} if files else {}
    stored = []
    for row, content in files:
        others = {name for name, other in taken.items() if other.file_id != row.file_id}
        named = row.model_copy(update={"name": _free_name(row.name, others)})
        if named.name not in taken:
            taken[named.name] = named
            await chats.add_file(tx, organization, chat_id, row.file_id, content)
            await chats.add_attachment(tx, organization, chat_id, len(taken), named)
        stored.append(AttachmentInfo(name=named.name, media_type=row.media_type, size_bytes=row.size))
    if len(taken) > MAX_IN_A_CHAT:
        raise too_large("attachments", len(taken), MAX_IN_A_CHAT, "files with the chat's earlier ones")
    return stored


def _free_name(name: str, taken: Container[str]) -> str:
    """Browsers call every pasted picture image.png. The second becomes "image (2).png"."""
    suffix = PurePosixPath(name).suffix
    numbered = (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


REFERENCE = "chat_file"
"""The type of such a block."""


async def keep(turn: TurnContext, media: Media, file_id: str = "") -> Json:
    """Store an image or a PDF with the chat, and return the block that stands for it.

    Give a `file_id` to what comes out in other bytes each time that it is made. The first bytes stay.
    """
    file_id = file_id or chats.file_id(media.content)
    await turn.journal.commit(
        lambda tx: chats.add_file(tx, turn.row.organization, turn.row.chat_id, file_id, media.content)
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
        content = await self._turn.resources.database.read_committed(
            chats.get_file, self._turn.row.chat_id, block["id"]
        )
        source = {"type": "base64", "media_type": block["media_type"], "data": base64.b64encode(content).decode()}
        return {"type": "image" if block["media_type"].startswith("image/") else "document", "source": source}


SHARE_OF_CONTEXT = 1 / 3
# Room is left for two screenshots. After a summary there is room for the largest part that a tool can bring, or
# reading it would cause the next summary.
FIRST_OPENING = Allowance(files=18, pages=60, size=11_500_000)
LATER_OPENING = Allowance(files=10, pages=40, size=3_800_000)


async def of_chat(turn: TurnContext) -> dict[str, AttachmentRow]:
    """By name, oldest first."""
    return {
        row.name: row for row in await turn.resources.database.read_committed(chats.list_attachments, turn.row.chat_id)
    }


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
        needed = sum(map(tokens, [{"type": "text", "text": text}, *more]))
        if needed <= room and allowance.holds(blocks + more):
            room -= needed
            texts += [text, *more]
            blocks += more
            shown.add(name)
    listing = "\n".join(_described(row, parts=row.parts, shown_below=row.name in shown) for row in rows.values())
    return [section("attachments", listing), *texts]


async def part(turn: TurnContext, row: AttachmentRow, number: int) -> tuple[str, list[Json]]:
    """A section, and the image or document that follows it, if any."""
    heading = _described(row, part=number, of=row.parts)
    if uploads.is_text(row.media_type):
        text = await turn.redact(await _work(turn, row, uploads.text_part, number))
        return section("attachment", f"{heading}\n{text}"), []
    if row.parts == 1:
        block = reference(row.file_id, row.media_type, row.size, row.tokens, row.pages)
    else:
        block = await keep(turn, await _work(turn, row, pdfs.part, number), f"{row.file_id}/{number}")
    return section("attachment", heading), [block]


async def search(turn: TurnContext, row: AttachmentRow, query: str) -> str:
    hits = await _work(turn, row, uploads.search, row.media_type, query)
    return section("attachment", await turn.redact(hits))


def _described(row: AttachmentRow, **more: object) -> str:
    pages = {"pages": row.pages} if row.pages else {}
    return json.dumps({"name": row.name, "type": row.media_type, **pages, **more}, ensure_ascii=False)


async def _work(turn: TurnContext, row: AttachmentRow, task: Callable[..., T], *args: object) -> T:
    """Run a pure function of the file's bytes."""
    content = await turn.resources.database.read_committed(chats.get_file, turn.row.chat_id, row.file_id)
    return await turn.resources.workers.run_capped(task, content, *args, seconds=SECONDS, memory_bytes=MEMORY_BYTES)
