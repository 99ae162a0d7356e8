"""The bytes of a chat's attachments and screenshots. Each is stored once, and erased with the chat."""

import hashlib

from workflow_copilot.errors import not_found
from workflow_copilot.store.database import Tx


def file_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


async def add(tx: Tx, organization: str, chat_id: str, file_id: str, content: bytes) -> None:
    await tx.run(
        "INSERT INTO chat_files (chat_id, id, organization, content) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        *(chat_id, file_id, organization, content),
    )


async def get(tx: Tx, chat_id: str, file_id: str) -> bytes:
    row = await tx.one("SELECT content FROM chat_files WHERE chat_id = $1 AND id = $2", chat_id, file_id)
    if row is None:  # Files go only with their chat.
        raise not_found("chat", chat_id)
    return bytes(row["content"])
