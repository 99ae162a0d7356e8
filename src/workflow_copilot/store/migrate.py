"""Opens a database and brings its tables up to date."""

import re
import sqlite3
from importlib.resources import files

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError, sqlite_path
from workflow_copilot.store.database import Database, Tx
from workflow_copilot.store.sqlite import Sqlite


def migrations() -> list[str]:
    """The scripts in order; the first makes version 1. A released one is never edited."""
    scripts = [path for path in files(__package__).joinpath("migrations").iterdir() if path.name.endswith(".sql")]
    return [path.read_text(encoding="utf-8") for path in sorted(scripts, key=lambda path: path.name)]


async def open_database(
    url: str, connections: int = 2, lease_seconds: float = 15, create: bool = True, direct_url: str | None = None
) -> Database:
    """Raises SettingsError if it cannot be opened, or is newer than this program."""
    database = await _connect(url, direct_url, connections, lease_seconds, create)
    try:
        await database.write(_migrate, migrations())
    except BaseException as error:
        await database.close()
        if isinstance(error, ServiceError) or type(error).__module__.startswith(("sqlite3", "asyncpg")):
            raise SettingsError(f"cannot set up the database: {error}") from None
        raise
    return database


async def _connect(url: str, direct_url: str | None, connections: int, lease_seconds: float, create: bool) -> Database:
    if file := sqlite_path(url):
        if str(file) == ":memory:":
            raise SettingsError("--database must be a file: turns are kept on disk")
        try:
            if not create and not file.exists():
                raise SettingsError(f"there is no database {file}")
            return Sqlite(file)
        except (OSError, sqlite3.Error) as error:
            raise SettingsError(f"cannot open the database {file}: {error}") from None
    if re.match(r"\s*postgres(ql)?(\+\w+)?://", url):
        from workflow_copilot.store.postgres import Postgres

        return await Postgres.connect(url, direct_url, connections, lease_seconds)
    raise SettingsError("--database must be sqlite:///PATH or postgresql://...")


async def _migrate(tx: Tx, scripts: list[str]) -> None:
    await tx.lock_schema()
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
        await tx.run("INSERT INTO schema_versions (version) VALUES ($1)", number)
