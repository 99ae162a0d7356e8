"""What users attached to a chat, by name. The bytes are in `chat_files`."""

from pydantic import BaseModel

from workflow_copilot.store.database import Tx


class AttachmentRow(BaseModel):
    """See the `attachments` table for what each column means."""

    name: str
    file_id: str
    media_type: str
    size: int
    parts: int
    pages: int
    tokens: int


async def add(tx: Tx, organization: str, chat_id: str, position: int, row: AttachmentRow) -> None:
    await tx.run(
        """INSERT INTO attachments (chat_id, position, organization, name, file_id, media_type, size, parts, pages,
                                    tokens) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)""",
        *(chat_id, position, organization, row.name, row.file_id, row.media_type),
        *(row.size, row.parts, row.pages, row.tokens),
    )


async def of_chat(tx: Tx, chat_id: str) -> list[AttachmentRow]:
    """Oldest first."""
    rows = await tx.all("SELECT * FROM attachments WHERE chat_id = $1 ORDER BY position", chat_id)
    return [AttachmentRow(**{column: row[column] for column in AttachmentRow.model_fields}) for row in rows]
