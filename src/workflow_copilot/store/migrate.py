"""Opens a database and brings its tables up to date."""

import re
import sqlite3
from importlib.resources import files
from pathlib import Path

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError, sqlite_path
from workflow_copilot.store import chats
from workflow_copilot.store.database import Database, Tx
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1.copilot_pb2 import ChatMessage
from workflow_copilot.v1.turn_pb2 import ResponseType, Turn
from workflow_copilot.v1.workflow_pb2 import SkyvernLink

_FIRST_FIX_MESSAGE = """\
Runs of this workflow are failing. Find out why, and fix the workflow if the cause lies in it.

Compare a failed run with the last good one. Make the smallest change that mends the cause, and do not hide the \
failure. If no edit can mend it, change nothing and say what should be done. Nobody is here to answer a question."""
"""The message with which release 0.1.0 began the chat of an automatic fix."""


def migrations() -> list[str]:
    """Return the migration scripts in order. The first makes schema version 1. A released one is never edited."""
    scripts = [path for path in files(__package__).joinpath("migrations").iterdir() if path.name.endswith(".sql")]
    return [path.read_text(encoding="utf-8") for path in sorted(scripts, key=lambda path: path.name)]


async def open_database(
    url: str, connections: int = 2, lease_seconds: float = 15, create: bool = True, direct_url: str | None = None
) -> Database:
    """Connect and migrate. Raises SettingsError if the database cannot be opened, or is newer than this program."""
    scripts = migrations()
    if file := sqlite_path(url):
        database = _open_sqlite(file, create, len(scripts))
    elif re.match(r"\s*postgres(ql)?(\+\w+)?://", url):
        from workflow_copilot.store.postgres import Postgres  # Only those who use asyncpg wait for its import.

        database = await Postgres.connect(url, direct_url, connections, lease_seconds, len(scripts))
    else:
        raise SettingsError("--database must be sqlite:///PATH or postgresql://...")
    try:
        await database.migrate(lambda tx: _apply(tx, scripts))
    except BaseException as error:
        await database.close()
        if isinstance(error, ServiceError) or type(error).__module__.startswith(("sqlite3", "asyncpg")):
            raise SettingsError(f"cannot set up the database: {error}") from None
        raise
    return database


def _open_sqlite(file: Path, create: bool, schema_version: int) -> Database:
    from workflow_copilot.store.sqlite import Sqlite  # As for PostgreSQL, only those who open one import the driver.

    if str(file) == ":memory:":
        raise SettingsError("--database must be a file: turns are kept on disk")
    try:
        if not create and not file.exists():
            raise SettingsError(f"there is no database {file}")
        return Sqlite(file, schema_version)
    except (OSError, sqlite3.Error) as error:
        raise SettingsError(f"cannot open the database {file}: {error}") from None


async def _apply(tx: Tx, scripts: list[str]) -> None:
    """Run the scripts that the database has not had yet."""
    await tx.run("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)")
    applied = await tx.one("SELECT max(version) AS version FROM schema_versions")
    version = (applied and applied["version"]) or 0
    if version > len(scripts):
        raise SettingsError(
            f"the database has schema version {version}, but this program knows only {len(scripts)}: upgrade it"
        )
    for number, script in enumerate(scripts[version:], version + 1):
        for statement in re.sub(r"--.*", "", script).split(";"):
            if statement.strip():
                await tx.run(statement)
        # These steps are in Python, because SQL cannot read the protobuf messages in a row.
        if number == 15:
            await _copy_links_to_skyvern_versions(tx)
        elif number == 20:
            await _mark_questions(tx)
            await _mark_automatic_messages(tx)
        await tx.run("INSERT INTO schema_versions (version) VALUES ($1)", number)


async def _copy_links_to_skyvern_versions(tx: Tx) -> None:
    """Add a `skyvern_versions` row for each linked workflow that was stored before that table existed.

    A link lacks Skyvern's id of the version. So the row gets an empty id and a time in the far future, and only a
    lookup by digest finds it.
    """
    sql = """INSERT INTO skyvern_versions (workflow_id, id, since_time, organization, digest, version, yaml)
             SELECT id, '', $2, organization, $3, $4, $5 FROM workflows WHERE id = $1 AND NOT EXISTS
                 (SELECT 1 FROM skyvern_versions WHERE workflow_id = $1 AND digest = $3 AND version > 0)"""
    for row in await tx.all("SELECT id, skyvern_link FROM workflows WHERE skyvern_link IS NOT NULL"):
        link = SkyvernLink.FromString(row["skyvern_link"])
        if link.synced_version:
            await tx.run(sql, row["id"], LAST + 1, link.skyvern_digest, link.synced_version, b"")


async def _mark_questions(tx: Tx) -> None:
    """Set `asks_question` on each chat whose latest turn ended in a question."""
    sql = "SELECT chat_id, outcome FROM chats JOIN turns ON turns.id = latest_turn_id WHERE state = 'completed'"
    asking = [
        (row["chat_id"],)
        for row in await tx.all(sql)
        if Turn.FromString(row["outcome"]).response_type == ResponseType.RESPONSE_TYPE_QUESTION
    ]
    await tx.run_many("UPDATE chats SET asks_question = TRUE WHERE id = $1", asking)


async def _mark_automatic_messages(tx: Tx) -> None:
    """Set `automatic` on the messages that began a fix. Any caller can take their actor's name, so the text decides."""
    sql = "SELECT chat_id, body FROM chats JOIN messages ON chat_id = id AND position = 1 WHERE actor = 'on-call'"
    for row in await tx.all(sql):
        message = ChatMessage.FromString(row["body"])
        if message.content == _FIRST_FIX_MESSAGE:
            message.automatic = True
            await chats.replace_message(tx, row["chat_id"], 1, message)
