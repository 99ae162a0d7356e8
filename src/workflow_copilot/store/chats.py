"""Chats, with their messages, attachments and files.

A *steering* message is one that a user sends while a turn is running, to redirect that turn.
"""

import hashlib
import itertools
from dataclasses import dataclass

from pydantic import BaseModel

from workflow_copilot.errors import not_found
from workflow_copilot.store import event_log, paging
from workflow_copilot.store.database import Row, Tx, new_id, now_micros, timestamp
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.store.turns import state_to_wire
from workflow_copilot.v1.copilot_pb2 import Chat, ChatMessage
from workflow_copilot.v1.event_pb2 import ChatChange, ChatChanged, ChatDeleted, Event
from workflow_copilot.v1.turn_pb2 import ResponseType


@dataclass(frozen=True)
class ChatRow:
    chat: Chat
    notes: str
    latest_turn_id: str


def _chat(row: Row) -> Chat:
    return Chat(
        chat_id=row["id"],
        workflow_id=row["workflow_id"],
        auto_accept=bool(row["auto_accept"]),
        title=row["title"].decode(),
        actor=row["actor"],
        create_time=timestamp(row["create_time"]),
        update_time=timestamp(row["update_time"]),
    )


async def create(
    tx: Tx, organization: str, workflow_id: str, actor: str, title: str, auto_accept: bool = False
) -> ChatRow:
    sql = """INSERT INTO chats (id, organization, workflow_id, actor, title, auto_accept, notes, latest_turn_id,
                                last_position, create_time, update_time)
             VALUES ($1, $2, $3, $4, $5, $8, $6, '', 0, $7, $7) RETURNING *"""
    row = await tx.one(
        sql, new_id("chat"), organization, workflow_id, actor, title.encode(), b"", now_micros(), auto_accept
    )
    assert row is not None
    return ChatRow(_chat(row), "", "")


async def get(tx: Tx, organization: str, chat_id: str, *, lock: bool = False) -> ChatRow:
    """Get a chat, without the fields that `describe` adds. Lock it before changing its turns or proposals."""
    sql = "SELECT * FROM chats WHERE organization = $1 AND id = $2" + (" {lock}" if lock else "")
    row = await tx.one(sql, organization, chat_id)
    if row is None:
        raise not_found("chat", chat_id)
    return ChatRow(_chat(row), row["notes"].decode(), row["latest_turn_id"])


# Subqueries and not joins, so that they are run only for the chats on a page. The `|| ''` keeps the database from
# looking for the least id along the incidents' primary key.
_WITH_STATE = """SELECT chats.*,
                     (SELECT state FROM turns WHERE turns.id = latest_turn_id) AS turn_state,
                     (SELECT id FROM proposals WHERE chat_id = chats.id AND state = 'pending') AS pending_proposal_id,
                     (SELECT min(id || '') FROM incidents WHERE chat_id = chats.id) AS incident_id"""
_WAITING = """SELECT chat_id FROM proposals WHERE organization = $1 AND state = 'pending'
              UNION SELECT chat_id FROM turns WHERE organization = $1 AND state = 'paused'
              UNION SELECT id FROM chats WHERE organization = $1 AND asks_question"""


def _chat_with_state(row: Row) -> Chat:
    chat = _chat(row)
    chat.turn_state = state_to_wire(row["turn_state"])
    chat.asks_question = bool(row["asks_question"])
    chat.pending_proposal_id, chat.incident_id = row["pending_proposal_id"] or "", row["incident_id"] or ""
    return chat


async def describe(tx: Tx, organization: str, chat_id: str) -> ChatRow:
    """Get a chat as clients see it: with its incident, its latest turn's state, and what it waits for."""
    row = await tx.one(f"{_WITH_STATE} FROM chats WHERE organization = $1 AND id = $2", organization, chat_id)
    if row is None:
        raise not_found("chat", chat_id)
    return ChatRow(_chat_with_state(row), row["notes"].decode(), row["latest_turn_id"])


async def list_recent(
    tx: Tx, organization: str, workflow_id: str | None, actor: str | None, page: PageRequest, *, waiting: bool = False
) -> tuple[list[Chat], str]:
    """List chats as `describe` gives them, the most recently used first. A filter that is None matches all."""
    values = [organization, *page.cursor(LAST, ""), page.limit]
    filters = ""
    # A workflow has few chats and an actor may have all. The `|| ''` keeps the database off the actor's index.
    for column, wanted in (("workflow_id", workflow_id), ("actor || ''" if workflow_id else "actor", actor)):
        if wanted is not None:
            values.append(wanted)
            filters += f" AND {column} = ${len(values)}"
    # Few chats wait, so the search starts from those. SQLite keeps to the order of a CROSS JOIN.
    source = f"({_WAITING}) AS waiting CROSS JOIN chats WHERE id = chat_id AND" if waiting else "chats WHERE"
    order = "ORDER BY update_time DESC, id DESC"
    found = f"SELECT chats.* FROM {source} organization = $1 AND (update_time, id) < ($2, $3){filters} {order} LIMIT $4"
    rows = await tx.all(f"{_WITH_STATE} FROM ({found}) AS chats {order}", *values)
    rows, token = page.cut(rows, lambda row: (row["update_time"], row["id"]))
    return [_chat_with_state(row) for row in rows], token


async def update(
    tx: Tx, organization: str, chat: Chat, author: Author, *, auto_accept: bool | None, title: str | None = None
) -> None:
    """Set those of a locked chat's settings that are not None."""
    auto_accept = chat.auto_accept if auto_accept is None else auto_accept
    title = chat.title if title is None else title
    if (auto_accept, title) != (chat.auto_accept, chat.title):
        sql = "UPDATE chats SET auto_accept = $2, title = $3 WHERE id = $1"
        await tx.run(sql, chat.chat_id, auto_accept, title.encode())
        await log_change(tx, organization, chat, ChatChange.CHAT_CHANGE_SETTINGS, author)


async def set_notes(tx: Tx, chat_id: str, notes: str) -> None:
    await tx.run("UPDATE chats SET notes = $2 WHERE id = $1", chat_id, notes.encode())


async def log_change(
    tx: Tx, organization: str, chat: Chat, change: ChatChange.ValueType, author: Author, turn_id: str = ""
) -> None:
    """Write an event about a locked chat to its organization's event log."""
    changed = ChatChanged(chat_id=chat.chat_id, change=change, turn_id=turn_id)
    await event_log.append(tx, organization, author, Event(workflow_id=chat.workflow_id, chat_changed=changed))


async def delete(tx: Tx, organization: str, chat_id: str, author: Author) -> None:
    row = await get(tx, organization, chat_id, lock=True)
    await tx.run("DELETE FROM chats WHERE id = $1", chat_id)
    await _log_deletion(tx, organization, row.chat.workflow_id, chat_id, author)


async def _log_deletion(tx: Tx, organization: str, workflow_id: str, chat_id: str, author: Author) -> None:
    event = Event(workflow_id=workflow_id, chat_deleted=ChatDeleted(chat_id=chat_id))
    await event_log.append(tx, organization, author, event)


async def delete_unused(tx: Tx, before: int, limit: int) -> int:
    """Erase up to `limit` chats whose last message is older than `before`, and that have no running turn."""
    sql = """DELETE FROM chats WHERE id IN (
                 SELECT id FROM chats WHERE update_time < $1
                 AND NOT EXISTS (SELECT 1 FROM turns WHERE turns.id = latest_turn_id AND state = 'running')
                 LIMIT $2 {skip_locked}) RETURNING id, organization, workflow_id"""
    rows = await tx.all(sql, before, limit)
    for row in rows:
        await _log_deletion(tx, row["organization"], row["workflow_id"], row["id"], Author())
    return len(rows)


async def add_message(tx: Tx, chat_id: str, message: ChatMessage) -> None:
    """Append a message to the chat, with a new id and the present time. Its turn becomes the chat's latest."""
    now = now_micros()
    stamped = ChatMessage(message_id=new_id("msg"), create_time=timestamp(now))
    stamped.MergeFrom(message)
    body = stamped.SerializeToString()
    sql = """UPDATE chats SET last_position = last_position + 1, update_time = $2, latest_turn_id = $3,
                              asks_question = $4
             WHERE id = $1 RETURNING organization, last_position"""
    is_question = message.response_type == ResponseType.RESPONSE_TYPE_QUESTION
    chat = await tx.one(sql, chat_id, now, message.turn_id, is_question)
    if chat is None:
        raise not_found("chat", chat_id)
    sql = "INSERT INTO messages (chat_id, position, organization, size, body) VALUES ($1, $2, $3, $4, $5)"
    await tx.run(sql, chat_id, chat["last_position"], chat["organization"], len(body), body)


async def last_messages(tx: Tx, chat_id: str, count: int) -> dict[int, ChatMessage]:
    """Return the chat's last `count` messages by their position, oldest first."""
    sql = "SELECT position, body FROM messages WHERE chat_id = $1 ORDER BY position DESC LIMIT $2"
    rows = await tx.all(sql, chat_id, count)
    return {row["position"]: ChatMessage.FromString(row["body"]) for row in reversed(rows)}


async def replace_content(tx: Tx, chat_id: str, old: str, new: str) -> None:
    """Replace the content `old` with `new` in the chat's last three messages, to redact a stored message."""
    for position, message in (await last_messages(tx, chat_id, 3)).items():
        if message.content == old:
            message.content = new
            await replace_message(tx, chat_id, position, message)


async def replace_message(tx: Tx, chat_id: str, position: int, message: ChatMessage) -> None:
    body = message.SerializeToString()
    sql = "UPDATE messages SET size = $3, body = $4 WHERE chat_id = $1 AND position = $2"
    await tx.run(sql, chat_id, position, len(body), body)


async def delete_message(tx: Tx, chat_id: str, position: int) -> None:
    await tx.run("DELETE FROM messages WHERE chat_id = $1 AND position = $2", chat_id, position)


async def list_messages(tx: Tx, chat_id: str, page: PageRequest, max_bytes: int) -> tuple[list[ChatMessage], str]:
    """List the newest messages before the page's cursor that fit in `max_bytes`, oldest first."""
    (before,) = page.cursor(LAST)
    sql = "SELECT position, size FROM messages WHERE chat_id = $1 AND position < $2 ORDER BY position DESC LIMIT $3"
    sizes = await tx.all(sql, chat_id, before, page.limit)
    totals = itertools.accumulate(row["size"] for row in sizes[: page.limit - 1])
    # A later page always holds a message, or paging could not get past a huge one.
    count = max(sum(total <= max_bytes for total in totals), 1 if page.token and sizes else 0)
    first = sizes[count - 1]["position"] if count else before
    sql = "SELECT body FROM messages WHERE chat_id = $1 AND position >= $2 AND position < $3 ORDER BY position"
    rows = await tx.all(sql, chat_id, first, before)
    return [ChatMessage.FromString(row["body"]) for row in rows], paging.token(first) if count < len(sizes) else ""


# Steering messages


# A subquery, since for a join PostgreSQL may read all of a long chat's messages. Every step of a turn runs this.
_WITH_MESSAGES = """SELECT position, request_hash, (
                        SELECT body FROM messages m WHERE m.chat_id = s.chat_id AND m.position = s.position
                    ) AS body FROM steering s"""


async def add_steering(
    tx: Tx, organization: str, chat_id: str, position: int, request_id: str, request_hash: str
) -> None:
    """Mark the message at `position` as a steering message that no turn has read yet."""
    sql = """INSERT INTO steering (chat_id, position, organization, request_id, request_hash, waiting)
             VALUES ($1, $2, $3, $4, $5, TRUE)"""
    await tx.run(sql, chat_id, position, organization, request_id or None, request_hash)


async def find_steering(tx: Tx, organization: str, request_id: str) -> tuple[ChatMessage, str] | None:
    """Find the steering message that was sent with this request id, and the hash of that request."""
    row = await tx.one(f"{_WITH_MESSAGES} WHERE organization = $1 AND request_id = $2", organization, request_id)
    return (ChatMessage.FromString(row["body"]), row["request_hash"]) if row else None


async def waiting_steering(tx: Tx, chat_id: str) -> dict[int, ChatMessage]:
    """Return the steering messages that no turn has read yet, by their position, oldest first."""
    rows = await tx.all(f"{_WITH_MESSAGES} WHERE chat_id = $1 AND waiting ORDER BY position", chat_id)
    return {row["position"]: ChatMessage.FromString(row["body"]) for row in rows}


async def mark_steering_taken(tx: Tx, chat_id: str, position: int) -> None:
    await tx.run("UPDATE steering SET waiting = FALSE WHERE chat_id = $1 AND position = $2", chat_id, position)


# Attachments and files


class AttachmentRow(BaseModel):
    """A file that a user attached to a chat. The `attachments` table explains each column."""

    name: str
    file_id: str
    media_type: str
    size: int
    parts: int
    pages: int
    tokens: int


async def add_attachment(tx: Tx, organization: str, chat_id: str, position: int, row: AttachmentRow) -> None:
    sql = """INSERT INTO attachments (chat_id, position, organization, name, file_id, media_type, size, parts, pages,
                                      tokens) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"""
    await tx.run(
        sql,
        chat_id,
        position,
        organization,
        row.name,
        row.file_id,
        row.media_type,
        row.size,
        row.parts,
        row.pages,
        row.tokens,
    )


async def list_attachments(tx: Tx, chat_id: str) -> list[AttachmentRow]:
    """List the chat's attachments, oldest first."""
    rows = await tx.all("SELECT * FROM attachments WHERE chat_id = $1 ORDER BY position", chat_id)
    return [AttachmentRow(**{column: row[column] for column in AttachmentRow.model_fields}) for row in rows]


def file_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


async def add_file(tx: Tx, organization: str, chat_id: str, file_id: str, content: bytes) -> None:
    """Store the bytes of an attachment or a screenshot, unless the chat already has a file with that id."""
    sql = "INSERT INTO chat_files (chat_id, id, organization, content) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
    await tx.run(sql, chat_id, file_id, organization, content)


async def get_file(tx: Tx, chat_id: str, file_id: str) -> bytes:
    row = await tx.one("SELECT content FROM chat_files WHERE chat_id = $1 AND id = $2", chat_id, file_id)
    if row is None:  # A file is erased only together with its chat.
        raise not_found("chat", chat_id)
    return bytes(row["content"])
