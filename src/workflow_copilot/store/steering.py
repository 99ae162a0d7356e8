"""Messages that were sent into a running turn. Each is in its chat's history, and waits until a turn takes it in."""

from workflow_copilot.store.database import Tx
from workflow_copilot.v1.copilot_pb2 import ChatMessage

# For a join, PostgreSQL may read all of a long chat's messages, and every step of a turn asks.
_WITH_MESSAGES = """SELECT position, request_hash, (
                        SELECT body FROM messages m WHERE m.chat_id = s.chat_id AND m.position = s.position
                    ) AS body FROM steering s"""


async def add(tx: Tx, organization: str, chat_id: str, position: int, request_id: str, request_hash: str) -> None:
    await tx.run(
        """INSERT INTO steering (chat_id, position, organization, request_id, request_hash, waiting)
           VALUES ($1, $2, $3, $4, $5, TRUE)""",
        *(chat_id, position, organization, request_id or None, request_hash),
    )


async def find_by_request(tx: Tx, organization: str, request_id: str) -> tuple[ChatMessage, str] | None:
    """The message, and the hash of the request that sent it."""
    row = await tx.one(f"{_WITH_MESSAGES} WHERE organization = $1 AND request_id = $2", organization, request_id)
    return (ChatMessage.FromString(row["body"]), row["request_hash"]) if row else None


async def waiting(tx: Tx, chat_id: str) -> dict[int, ChatMessage]:
    """By position, oldest first."""
    rows = await tx.all(f"{_WITH_MESSAGES} WHERE chat_id = $1 AND waiting ORDER BY position", chat_id)
    return {row["position"]: ChatMessage.FromString(row["body"]) for row in rows}


async def mark_taken(tx: Tx, chat_id: str, position: int) -> None:
    await tx.run("UPDATE steering SET waiting = FALSE WHERE chat_id = $1 AND position = $2", chat_id, position)
