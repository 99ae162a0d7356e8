"""The files that users attach to messages, and how the model is shown those and other images.

An attachment is read whole, and its secrets are redacted, before its turn starts, so a bad file never reaches a chat.
Its bytes are stored once, with the chat. The model is given a long text or PDF one part at a time.

In the conversation, a small "reference block" stands for an image or a PDF, so that checkpoints stay small. It may go
wherever the API takes an image, including in a tool's result. `FileLoader` puts the bytes in its place in each request.
"""

import base64
import itertools
import json
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import NamedTuple

from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.errors import ServiceError, too_large
from workflow_copilot.json_input import Json
from workflow_copilot.llm import section
from workflow_copilot.media import CHARS_PER_TOKEN, MEMORY_BYTES, SECONDS, Media, Unreadable, images, pdfs, uploads
from workflow_copilot.resources import Resources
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
"""The most attachments that a chat may have. There is a limit because every turn is told all their names."""
REFERENCE = "chat_file"
"""The `type` of a block that stands for a stored file."""
MAX_SHARE_OF_CONTEXT = 1 / 3
"""How much of the model's context the attachments in a first message may fill."""


class File(NamedTuple):
    """An attachment that has been read, and is ready to be stored."""

    row: AttachmentRow
    content: bytes
    encoding: str


@dataclass(frozen=True)
class FileLimits:
    """The most images and documents that a request or a message may hold: by count, by pages and by bytes."""

    files: int
    pages: int
    size: int

    def allow(self, blocks: Sequence[Json]) -> bool:
        pages, size = (sum(block[measure] for block in blocks) for measure in ("pages", "size"))
        return len(blocks) <= self.files and pages <= self.pages and size <= self.size


# Past 20 images the API takes only small ones. In base64, this size leaves room for text in Bedrock's 20 MB.
REQUEST_LIMITS = FileLimits(files=20, pages=100, size=14_000_000)
# A first message leaves room for two screenshots. After a summary it leaves room for the largest part that a tool can
# read, or reading that part would cause the next summary.
FIRST_MESSAGE_LIMITS = FileLimits(files=18, pages=60, size=11_500_000)
AFTER_SUMMARY_LIMITS = FileLimits(files=10, pages=40, size=3_800_000)


# Reading and storing the files of a new message


async def read(
    resources: Resources, sent: Sequence[Attachment], message: str, known: Redactor
) -> tuple[list[File], Redactor]:
    """Validate and redact a message's files. Returns them, and a redactor for `known` plus the secrets found in them.

    A secret found in the message or in one file is redacted in the other files too, as when a log quotes a password.
    Raises ServiceError, which names the first bad file.
    """
    settings, run = resources.settings, resources.workers.run
    if not sent:
        return [], known
    if len(sent) > settings.max_attachments:
        raise too_large("attachments", len(sent), settings.max_attachments, "attachments", "The message")
    names = [await run(redact_message, one_line(file.name, NAME_CHARS), known) for file in sent]
    for index, (name, file) in enumerate(zip(names, sent, strict=True)):
        size, limit = len(file.content), settings.max_attachment_bytes
        if not name or not size:
            raise _attachment_error(index, name, "is empty" if name else "has no name")
        if size > limit:
            raise _attachment_error(index, name, f"has {size:,} bytes; the limit is {limit:,}", limit)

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
        files.append(File(row, upload.content, upload.encoding))
    return files, Redactor(known.values | in_files)


async def _read_one(resources: Resources, index: int, name: str, file: Attachment, known: Redactor) -> uploads.Upload:
    settings, media_type = resources.settings, one_line(file.media_type, NAME_CHARS)
    limits = uploads.UploadLimits(settings.max_image_bytes, settings.max_image_pixels, settings.max_pdf_pages)
    try:
        return await resources.workers.run_capped(
            uploads.read, name, file.content, media_type, limits, known, seconds=SECONDS, memory_bytes=MEMORY_BYTES
        )
    except Unreadable as problem:
        raise _attachment_error(index, name, str(problem), problem.limit) from None
    except (CapExceeded, WorkerDied) as problem:
        raise _attachment_error(index, name, f"cannot be read: {problem}") from None


def _attachment_error(index: int, name: str, problem: str, limit: int | None = None) -> ServiceError:
    message, field = f"The attachment {name!r} {problem}", f"attachments[{index}]"
    if limit is None:
        return ServiceError(ErrorReason.ERROR_REASON_INVALID_FIELD, message, field=field, name=name)
    return ServiceError(ErrorReason.ERROR_REASON_LIMIT_EXCEEDED, message, field=field, name=name, limit=limit)


async def store(tx: Tx, organization: str, chat_id: str, files: Sequence[File]) -> list[AttachmentInfo]:
    """Store files with a locked chat. Returns their descriptions, in which a duplicate name has been numbered."""
    taken = {row.name: row for row in await chats.list_attachments(tx, chat_id)} if files else {}
    stored = []
    for row, content, encoding in files:
        others = {name for name, other in taken.items() if other.file_id != row.file_id}
        named = row.model_copy(update={"name": _unique_name(row.name, others)})
        if named.name not in taken:
            taken[named.name] = named
            await chats.add_file(tx, organization, chat_id, row.file_id, content)
            await chats.add_attachment(tx, organization, chat_id, len(taken), named)
        stored.append(
            AttachmentInfo(name=named.name, media_type=row.media_type, size_bytes=row.size, encoding=encoding)
        )
    if len(taken) > MAX_IN_A_CHAT:
        raise too_large("attachments", len(taken), MAX_IN_A_CHAT, "attachments with these", "The chat")
    return stored


def encoding_notes(attached: Sequence[AttachmentInfo]) -> list[str]:
    """Tell the user of each file that was not Unicode, since text in a similar encoding would be misread unnoticed."""
    return [
        f"The attachment {file.name!r} was read as {file.encoding}. If that is wrong, save it as UTF-8."
        for file in attached
        if file.encoding and not file.encoding.startswith("utf-")
    ]


def _unique_name(name: str, taken: Container[str]) -> str:
    """Return `name`, numbered if it is taken, as in "image (2).png". Browsers call every pasted picture image.png."""
    suffix = PurePosixPath(name).suffix
    numbered = (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)


# Showing attachments to the model


async def of_chat(turn: TurnContext) -> dict[str, AttachmentRow]:
    """Return the attachments of the turn's chat by name, oldest first."""
    rows = await turn.resources.database.read_committed(chats.list_attachments, turn.row.chat_id)
    return {row.name: row for row in rows}


async def for_first_message(turn: TurnContext) -> list[str | Json]:
    """Return the prompt's parts for attachments: a list of all in the chat, and the start of each new one that fits."""
    rows = await of_chat(turn)
    if not rows:
        return []
    limits = AFTER_SUMMARY_LIMITS if turn.conversation.summary else FIRST_MESSAGE_LIMITS
    room = turn.settings.context_tokens * MAX_SHARE_OF_CONTEXT
    parts: list[str | Json] = []
    blocks: list[Json] = []
    shown = set()
    for name in dict.fromkeys(turn.request.attachments):
        text, more = await read_part(turn, rows[name], 1)
        needed = len(text) // CHARS_PER_TOKEN + sum(map(estimated_tokens, more))
        if needed <= room and limits.allow(blocks + more):
            room -= needed
            parts += [text, *more]
            blocks += more
            shown.add(name)
    listing = "\n".join(_described(row, parts=row.parts, shown_below=row.name in shown) for row in rows.values())
    return [section("attachments", listing), *parts]


async def read_part(turn: TurnContext, row: AttachmentRow, number: int) -> tuple[str, list[Json]]:
    """Return part `number` of an attachment for the model: a text, and a reference block if it is an image or a PDF."""
    heading = _described(row, part=number, of=row.parts)
    if uploads.is_text(row.media_type):
        text = await turn.redact(await _run_on_file(turn, row, uploads.text_part, number))
        return section("attachment", f"{heading}\n{text}"), []
    if row.parts == 1:
        block = _reference(row.file_id, row.size, row)
    else:  # The part has an id of its own, since its bytes differ each time that it is cut out.
        block = await save_media(turn, await _run_on_file(turn, row, pdfs.part, number), f"{row.file_id}/{number}")
    return section("attachment", heading), [block]


async def search(turn: TurnContext, row: AttachmentRow, query: str) -> str:
    hits = await _run_on_file(turn, row, uploads.search, row.media_type, query)
    return section("attachment", await turn.redact(hits))


def _described(row: AttachmentRow, **more: object) -> str:
    pages = {"pages": row.pages} if row.pages else {}
    return json.dumps({"name": row.name, "type": row.media_type, **pages, **more}, ensure_ascii=False)


async def _run_on_file(turn: TurnContext, row: AttachmentRow, job: Callable[..., T], *args: object) -> T:
    """Run `job(the attachment's bytes, *args)` in a worker."""
    content = await turn.read_file(row.file_id)
    return await turn.resources.workers.run_capped(job, content, *args, seconds=SECONDS, memory_bytes=MEMORY_BYTES)


# References to images and documents in the conversation


async def save_media(turn: TurnContext, media: Media, file_id: str = "") -> Json:
    """Store an image or a PDF with the chat, and return the reference block to put in the conversation in its place."""
    return _reference(await turn.save_file(media.content, file_id), len(media.content), media)


def _reference(file_id: str, size: int, file: Media | AttachmentRow) -> Json:
    measures = {"size": size, "tokens": file.tokens, "pages": file.pages}
    return {"type": REFERENCE, "id": file_id, "media_type": file.media_type, **measures}


def flatten(blocks: Iterable[Json]) -> Iterator[Json]:
    """Yield a message's content blocks, with each tool result replaced by the content blocks inside it."""
    for block in blocks:
        if block["type"] != "tool_result":
            yield block
        elif isinstance(block["content"], str):
            yield {"type": "text", "text": block["content"]}
        else:
            yield from block["content"]


def estimated_tokens(block: Json) -> int:
    """Estimate the tokens that a text block, or the file of a reference block, takes in a request."""
    return int(block["tokens"]) if block["type"] == REFERENCE else len(block["text"]) // CHARS_PER_TOKEN


def references(messages: Iterable[Json]) -> list[Json]:
    return [block for message in messages for block in flatten(message["content"]) if block["type"] == REFERENCE]


class FileLoader:
    """Replaces the reference blocks in a turn's messages with the files' bytes. It reads each file only once."""

    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._blocks: dict[str, Json] = {}

    async def with_files(self, messages: list[Json]) -> list[Json]:
        """Return a copy of the messages with each reference block replaced by its file, in base64."""
        wanted = {block["id"]: block for block in references(messages)}
        self._blocks = {id: self._blocks.get(id) or await self._load(block) for id, block in wanted.items()}
        return [self._replaced(message) for message in messages] if wanted else messages

    def _replaced(self, message_or_block: Json) -> Json:
        if message_or_block.get("type") == REFERENCE:
            return self._blocks[message_or_block["id"]]
        if isinstance(content := message_or_block.get("content"), list):
            return {**message_or_block, "content": [self._replaced(block) for block in content]}
        return message_or_block

    async def _load(self, block: Json) -> Json:
        content = await self._turn.read_file(block["id"])
        source = {"type": "base64", "media_type": block["media_type"], "data": base64.b64encode(content).decode()}
        return {"type": "image" if block["media_type"].startswith("image/") else "document", "source": source}
