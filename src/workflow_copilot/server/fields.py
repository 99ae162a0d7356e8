"""Checks of request fields that servicers share. Each returns the value, or raises a ServiceError that names it."""

from typing import Protocol

from google.protobuf.message import Message

from workflow_copilot.errors import invalid, too_large
from workflow_copilot.settings import Settings
from workflow_copilot.store.paging import PageRequest

MAX_NAME_CHARS = 200
MAX_NOTE_CHARS = 2000
_SUBJECTS = {
    "message": "The message",
    "note": "The note",
    "selected_block_labels": "The label of a selected block",
    "title": "The title",
    "workflow_yaml": "The workflow's text",
    "yaml": "The text",
}
"""What an error calls each field that a person fills in, since clients show them its message."""


class Paged(Protocol):
    page_size: int
    page_token: str


def page(request: Paged) -> PageRequest:
    return PageRequest(request.page_size, request.page_token)


def micros(request: Message, field: str) -> int | None:
    """Read a Timestamp field as microseconds, or return None if it is not set."""
    try:
        return getattr(request, field).ToMicroseconds() if request.HasField(field) else None
    except ValueError:
        raise invalid(field, "is not a valid time") from None


def note(value: str) -> str:
    return within_chars("note", value, MAX_NOTE_CHARS)


def name(field: str, value: str) -> str:
    """Check an id or an actor's name. These go into queries and logs, so they must be short and printable."""
    within_chars(field, value, MAX_NAME_CHARS)
    if not value.isprintable():
        raise invalid(field, "holds a control character")
    return value


def check_ids(request: Message) -> None:
    """Apply the check of `name` to each top-level string field of the request whose name ends in `_id`."""
    for field, value in request.ListFields():
        if field.name.endswith("_id") and isinstance(value, str):
            name(field.name, value)


def required(field: str, value: str) -> str:
    if not value.strip():
        raise invalid(field, "is empty", _SUBJECTS.get(field, ""))
    return value


def within_chars(field: str, value: str, limit: int) -> str:
    if len(value) > limit:
        raise too_large(field, len(value), limit, "characters", _SUBJECTS.get(field, ""))
    return value


def within_bytes(field: str, value: str, limit: int) -> str:
    if (size := len(value.encode())) > limit:
        raise too_large(field, size, limit, "bytes", _SUBJECTS.get(field, ""))
    return value


def workflow_text(field: str, value: str, settings: Settings) -> str:
    return within_bytes(field, value, settings.max_workflow_bytes)
