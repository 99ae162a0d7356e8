"""Takes in a message's files. Each is read whole before a turn starts, so that a bad one never reaches a chat."""

import itertools
from collections.abc import Container, Sequence
from pathlib import PurePosixPath

from workflow_copilot.errors import ServiceError, too_large
from workflow_copilot.media import MEMORY_BYTES, SECONDS, Unreadable, images, uploads
from workflow_copilot.resources import Resources
from workflow_copilot.settings import Settings
from workflow_copilot.store import Tx, attachments, chat_files
from workflow_copilot.store.attachments import AttachmentRow
from workflow_copilot.text import one_line
from workflow_copilot.v1.copilot_pb2 import Attachment, AttachmentInfo
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.workers.pool import CapExceeded, WorkerDied
from workflow_copilot.workflow.secrets.messages import mask_and_find, mask_message
from workflow_copilot.workflow.secrets.redact import Redactor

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
    names = [await run(mask_message, one_line(file.name, NAME_CHARS), known) for file in sent]
    for index, (name, file) in enumerate(zip(names, sent, strict=True)):
        _check(index, name, file, settings)

    first = [await _read_one(resources, index, name, sent[index], known) for index, name in enumerate(names)]
    in_files = {secret for upload in first for secret in upload.secrets}
    found = in_files | (await run(mask_and_find, message))[1]
    files = []
    for index, (name, upload) in enumerate(zip(names, first, strict=True)):
        if (others := found - upload.secrets) and upload.media_type not in images.FORMATS.values():
            upload = await _read_one(resources, index, name, sent[index], Redactor(known.values | others))
        row = AttachmentRow(
            name=name,
            file_id=chat_files.file_id(upload.content),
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
    taken = {row.name: row for row in await attachments.of_chat(tx, chat_id)} if files else {}
    stored = []
    for row, content in files:
        others = {name for name, other in taken.items() if other.file_id != row.file_id}
        named = row.model_copy(update={"name": _free_name(row.name, others)})
        if named.name not in taken:
            taken[named.name] = named
            await chat_files.add(tx, organization, chat_id, row.file_id, content)
            await attachments.add(tx, organization, chat_id, len(taken), named)
        stored.append(AttachmentInfo(name=named.name, media_type=row.media_type, size_bytes=row.size))
    if len(taken) > MAX_IN_A_CHAT:
        raise too_large("attachments", len(taken), MAX_IN_A_CHAT, "files with the chat's earlier ones")
    return stored


def _free_name(name: str, taken: Container[str]) -> str:
    """Browsers call every pasted picture image.png. The second becomes "image (2).png"."""
    suffix = PurePosixPath(name).suffix
    numbered = (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in itertools.count(2))
    return next(free for free in itertools.chain([name], numbered) if free not in taken)
