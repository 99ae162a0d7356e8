"""The SQLite driver.

Statements take microseconds, so they run on the event loop; in a thread each would wait for the GIL. Only the commit,
which waits for the disk, goes to a thread. The writes that queue up meanwhile share the next commit, each inside a
savepoint, so that one write's error is its own.
"""

import asyncio
import contextlib
import contextvars
import fcntl
import functools
import json
import os
import re
import resource
import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate

from workflow_copilot.settings import SettingsError
from workflow_copilot.store.database import P, Row, T, Tx, storage_full, unavailable
from workflow_copilot.telemetry import log

OLDEST_VERSION = (3, 35)
"""The first SQLite that has RETURNING."""
BUSY_SECONDS = 5.0
RESERVE_BYTES = 8 << 20
"""The disk space kept for deleting: twice what the write-ahead log holds before it is copied into the database."""
# Commits are durable, deleted text is overwritten, and none is spilled to temporary files.
PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON", "temp_store = MEMORY")

Query = Callable[[Tx], Awaitable[Any]]


@functools.cache
def _translate(sql: str, schema_version: int) -> str:
    sql = re.sub(r"\{in (\$\d+)\}", r"IN (SELECT value FROM json_each(\1))", sql)
    sql = sql.format(
        now="CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
        lock="",
        share="",
        skip_locked="",
        serial_key="INTEGER PRIMARY KEY",
        schema_version=schema_version,
    )
    return re.sub(r"\$(\d+)", r"?\1", sql)


class _Connection:
    """A connection to the file, which serves as the `Tx` of whichever query is running on it."""

    def __init__(self, path: Path, schema_version: int) -> None:
        self._schema_version = schema_version
        self.raw = sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=256)
        self.raw.row_factory = sqlite3.Row
        for pragma in PRAGMAS:
            self.raw.execute(f"PRAGMA {pragma}")

    async def all(self, sql: str, *values: object) -> Sequence[Row]:
        bound = [json.dumps(value) if isinstance(value, list) else value for value in values]
        return self.raw.execute(_translate(sql, self._schema_version), bound).fetchall()

    async def one(self, sql: str, *values: object) -> Row | None:
        rows = await self.all(sql, *values)
        return rows[0] if rows else None

    async def run(self, sql: str, *values: object) -> None:
        await self.all(sql, *values)

    async def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self.raw.executemany(_translate(sql, self._schema_version), rows)

    async def limit_lock_waits(self) -> None:
        """Do nothing, since a write already holds the whole file."""

    async def notify(self, turn_ids: Sequence[str]) -> None:
        """Do nothing, since there are no other replicas."""


class Sqlite:
    """A `Database` in one file."""

    shared = False

    def __init__(self, path: Path, schema_version: int) -> None:
        """Open the file, or create it. Raises SettingsError if this Python's SQLite is too old."""
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise SettingsError(
                f"SQLite {OLDEST_VERSION[0]}.{OLDEST_VERSION[1]} or later is needed, but this Python has "
                f"{sqlite3.sqlite_version}: use a Python with a newer SQLite, or give a PostgreSQL URL as --database"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # Workflows may hold secrets.
        self._writer, self._reader = _Connection(path, schema_version), _Connection(path, schema_version)
        self._writer.raw.execute("PRAGMA busy_timeout = 0")  # _begin waits without blocking the loop.
        self._keep_within_file_size_limit()
        self._path = path
        self._serve_file: _ServeFile | None = None
        self._thread = ThreadPoolExecutor(1, "sqlite-commit")
        self._writing = asyncio.Lock()
        self._queue: list[tuple[Query, asyncio.Future[Any]]] = []
        self._committer: asyncio.Task[None] | None = None

    def _keep_within_file_size_limit(self) -> None:
        """Keep the database within the process's limit on file size.

        Pages past the limit could be committed but never leave the write-ahead log, and then nothing could be deleted.
        """
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if limit != resource.RLIM_INFINITY:
            (page_bytes,) = self._writer.raw.execute("PRAGMA page_size").fetchone()
            self._writer.raw.execute(f"PRAGMA max_page_count = {limit // page_bytes}")

    async def begin_serving(self) -> None:
        self._serve_file = _ServeFile(self._path)
        await self._in_thread(self._serve_file.reserve_space)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def read(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        # No statement suspends, so readers never interleave on the one connection.
        try:
            self._reader.raw.execute("BEGIN")
            return await query(self._reader, *args, **kwargs)
        except sqlite3.OperationalError as error:
            raise _service_error(error) from error
        finally:
            self._reader.raw.rollback()

    read_committed = read

    async def write(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((lambda tx: query(tx, *args, **kwargs), done))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._commit_queue(), context=contextvars.Context())
        return await done

    async def migrate(self, query: Callable[[Tx], Awaitable[None]]) -> None:
        await self.write(query)

    async def _commit_queue(self) -> None:
        while self._queue:
            async with self._writing:
                writes, self._queue = self._queue, []
                results = await self._commit([query for query, _ in writes])
            for (_, done), result in zip(writes, results, strict=True):
                if not done.cancelled():
                    done.set_exception(result) if isinstance(result, Exception) else done.set_result(result)

    async def _commit(self, queries: list[Query]) -> list[Any]:
        """Run the queries in one transaction, and return what each returned or raised."""
        try:
            await self._begin()
        except sqlite3.Error as error:
            return [_service_error(error)] * len(queries)
        try:
            results = [await self._run_in_savepoint(query) for query in queries]
            await self._in_thread(self._writer.raw.commit)
            return results
        except sqlite3.Error as error:
            with contextlib.suppress(sqlite3.Error):
                self._writer.raw.rollback()
            if len(queries) == 1:
                return [_service_error(error)]
        # The whole transaction is lost, perhaps because one write did not fit on the disk. The others may work alone.
        return [result for query in queries for result in await self._commit([query])]

    async def _run_in_savepoint(self, query: Query) -> Any:
        """Return what the query returned or raised. Raises if SQLite has rolled back the whole transaction."""
        raw = self._writer.raw
        raw.execute("SAVEPOINT query")
        try:
            result = await query(self._writer)
        except Exception as error:
            if not raw.in_transaction:
                raise
            raw.execute("ROLLBACK TO query")
            result = _service_error(error) if isinstance(error, sqlite3.OperationalError) else error
        raw.execute("RELEASE query")
        return result

    async def _begin(self) -> None:
        clock = asyncio.get_running_loop().time
        give_up = clock() + BUSY_SECONDS
        while True:
            try:
                self._writer.raw.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:  # Another process, such as `keys create`, is writing.
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or clock() > give_up:
                    raise
                await asyncio.sleep(0.005)

    async def listen(self, on_hint: Callable[[str], None]) -> None:
        await asyncio.Future()

    async def free_reserved_space(self) -> None:
        if self._serve_file:
            await self._in_thread(self._serve_file.free_space)
        await self._empty_log()

    async def purge_deleted(self) -> None:
        await self._empty_log()  # secure_delete has cleared the pages, but the log still holds their old copies.
        if self._serve_file:
            await self._in_thread(self._serve_file.reserve_space)

    async def _empty_log(self) -> None:
        async with self._writing:
            for _ in range(20):
                with contextlib.suppress(sqlite3.OperationalError):
                    busy = await self._in_thread(self._truncate_log)
                    if not busy:
                        return
                await asyncio.sleep(0.005)

    def _truncate_log(self) -> bool:
        return bool(self._writer.raw.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])

    async def close(self) -> None:
        if self._committer:
            await self._committer
        self._thread.shutdown()
        self._reader.raw.close()
        if self._serve_file:
            self._serve_file.close()
        self._writer.raw.close()


def _service_error(error: sqlite3.Error) -> Exception:
    """Turn an error of the file or the disk into a ServiceError. A mistake in our SQL is returned as it is."""
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_ERROR", ""):
        return error
    log.error("database error", error=str(error), code=name)
    # A quota or a file size limit shows as a failed write.
    return storage_full() if name in ("SQLITE_FULL", "SQLITE_IOERR_WRITE") else unavailable()


class _ServeFile:
    """A file beside the database, which a running server locks to keep a second server out.

    It also reserves disk space. Deleting rows needs space too, so the file is emptied when the disk is full.
    """

    def __init__(self, database: Path) -> None:
        """Open and lock the file. The lock ends with this process, even if that is killed."""
        try:
            self._descriptor = os.open(f"{database.resolve()}-serve", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise SettingsError(f"cannot open {error.filename}: {error.strerror}") from None
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise SettingsError(
                f"another `serve` is already using {database}: stop it first, or use PostgreSQL for several replicas"
            ) from None

    def reserve_space(self) -> None:
        size = os.fstat(self._descriptor).st_size
        with contextlib.suppress(OSError):  # The disk is full just now.
            os.pwrite(self._descriptor, bytes(max(0, RESERVE_BYTES - size)), size)

    def free_space(self) -> None:
        os.ftruncate(self._descriptor, 0)

    def close(self) -> None:
        self.free_space()
        os.close(self._descriptor)
