"""Stores the compressed files of pages that a workflow's cases name.

A file that a chat offers with a new case belongs to that chat, and is erased with it, until the saved cases name it.
"""

import hashlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

from workflow_copilot.store import chats, workflows
from workflow_copilot.store.database import Tx

_PUT = """INSERT INTO case_pages (organization, workflow_id, name, chat_id, digest, content)
          VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (workflow_id, name) DO UPDATE SET digest = $5, content = $6"""


class StoredFile(NamedTuple):
    name: str
    digest: str
    size: int


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


async def get(tx: Tx, organization: str, workflow_id: str, name: str) -> bytes:
    """Return a file, or b"" if there is none of that name."""
    sql = "SELECT content FROM case_pages WHERE organization = $1 AND workflow_id = $2 AND name = $3"
    row = await tx.one(sql, organization, workflow_id, name)
    return bytes(row["content"]) if row else b""


async def list_files(tx: Tx, organization: str, workflow_id: str, chat_id: str = "") -> list[StoredFile]:
    """List the files of the saved cases, and those that the chat has offered."""
    sql = """SELECT name, digest, length(content) AS size FROM case_pages
             WHERE organization = $1 AND workflow_id = $2 AND (chat_id IS NULL OR chat_id = $3) ORDER BY name"""
    rows = await tx.all(sql, organization, workflow_id, chat_id)
    return [StoredFile(row["name"], row["digest"], row["size"]) for row in rows]


async def offer(tx: Tx, organization: str, workflow_id: str, chat_id: str, name: str, content: bytes) -> None:
    """Store a file that belongs to a chat."""
    await chats.get(tx, organization, chat_id, lock=True)
    await workflows.latest_version(tx, organization, workflow_id, lock=True)
    await tx.run(_PUT, organization, workflow_id, name, chat_id, digest_of(content), content)


async def save(tx: Tx, organization: str, workflow_id: str, names: Collection[str], new: Mapping[str, bytes]) -> bool:
    """Give the saved cases the files that they name, from `new` or from a chat, and erase those that they do not.

    Call this after `workflows.put_cases`, which locks the workflow. Returns whether a file was erased.
    """
    for name in new.keys() & names:
        await tx.run(_PUT, organization, workflow_id, name, None, digest_of(new[name]), new[name])
    has_erased, named = False, set(names)
    for row in await tx.all("SELECT name, chat_id FROM case_pages WHERE workflow_id = $1", workflow_id):
        key = workflow_id, row["name"]
        if row["name"] in named and row["chat_id"]:
            await tx.run("UPDATE case_pages SET chat_id = NULL WHERE workflow_id = $1 AND name = $2", *key)
        elif row["name"] not in named and not row["chat_id"]:
            await tx.run("DELETE FROM case_pages WHERE workflow_id = $1 AND name = $2", *key)
            has_erased = True
    return has_erased
