"""The PostgreSQL driver."""

import asyncio
import contextlib
import functools
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, Concatenate, Self

import asyncpg

from workflow_copilot.store.database import P, Row, T, Tx, storage_full, unavailable
from workflow_copilot.telemetry import log

CHANNEL = "workflow_copilot"
SCHEMA_LOCK = 0x77_63_6F_70
CONNECT_SECONDS = 5
TRANSACTION_SECONDS = 30
TRIES = 4
HINTS_PER_NOTIFICATION = 200  # A payload holds 8,000 bytes.

# Another transaction got there first. Run again, and the query's own checks will see it.
_RACES = (asyncpg.UniqueViolationError, asyncpg.ForeignKeyViolationError, asyncpg.TransactionRollbackError)
_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
)


@functools.cache
def _translate(sql: str) -> str:
    return re.sub(r"\{in (\$\d+)\}", r"= ANY(\1::text[])", sql).format(
        now="(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
        lock="FOR UPDATE",
        skip_locked="FOR UPDATE SKIP LOCKED",
    )


class _Transaction:
    def __init__(self, connection: Any, sender: str) -> None:
        self._connection = connection
        self._sender = sender
        self._announced: set[str] = set()

    async def all(self, sql: str, *values: object) -> Sequence[Row]:
        rows: list[Row] = await self._connection.fetch(_translate(sql), *values)
        return rows

    async def one(self, sql: str, *values: object) -> Row | None:
        rows = await self.all(sql, *values)
        return rows[0] if rows else None

    async def run(self, sql: str, *values: object) -> None:
        await self._connection.execute(_translate(sql), *values)

    async def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        await self._connection.executemany(_translate(sql), rows)

    async def lock_schema(self) -> None:
        await self.run("SELECT pg_advisory_xact_lock($1)", SCHEMA_LOCK)

    async def announce(self, turn_ids: Sequence[str]) -> None:
        self._announced.update(turn_ids)

    async def commit(self) -> None:
        """The hints share its round trip. Their text is safe in SQL, since `new_id` made it."""
        turn_ids, statements = list(self._announced), []
        for at in range(0, len(turn_ids), HINTS_PER_NOTIFICATION):
            payload = " ".join([self._sender, *turn_ids[at : at + HINTS_PER_NOTIFICATION]])
            statements.append(f"NOTIFY {CHANNEL}, '{payload}'")
        await self._connection.execute("; ".join([*statements, "COMMIT"]))


async def _keep_session(_connection: object) -> None:
    """Nothing sets session state, so a connection returns to the pool without asyncpg's reset query."""


class Postgres:
    shared = True

    def __init__(self, url: str, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        self._url = url
        self._pool = pool
        self._name = secrets.token_hex(4)

    @classmethod
    async def connect(cls, url: str, connections: int, lease_seconds: float) -> Self:
        lease = str(int(lease_seconds * 1000))
        pool = await asyncpg.create_pool(
            url,
            min_size=1,
            max_size=connections,
            timeout=CONNECT_SECONDS,
            reset=_keep_session,
            server_settings={
                "application_name": "workflow-copilot",
                # A replica that freezes or vanishes inside a transaction loses its row locks with its lease.
                "idle_in_transaction_session_timeout": lease,
                "tcp_user_timeout": lease,
            },
        )
        return cls(url, pool)

    async def read(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", lambda tx: query(tx, *args, **kwargs))

    async def glance(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(None, lambda tx: query(tx, *args, **kwargs))

    async def write(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run("BEGIN ISOLATION LEVEL READ COMMITTED", lambda tx: query(tx, *args, **kwargs))

    async def _run(self, begin: str | None, query: Callable[[Tx], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(TRANSACTION_SECONDS):
                for _ in range(TRIES - 1):
                    with contextlib.suppress(*_RACES):
                        return await self._transact(begin, query)
                return await self._transact(begin, query)
        except asyncpg.DiskFullError as error:
            log.error("database error", error=str(error))
            raise storage_full() from error
        except asyncpg.DataError:
            raise
        except _OUTAGES as error:
            log.warning("database unavailable", error=f"{type(error).__name__}: {error}")
            raise unavailable() from error

    @contextlib.asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        try:
            connection = await self._pool.acquire()
        except asyncpg.PostgresError as error:  # Such as a changed password, or a database that is closed for now.
            raise ConnectionRefusedError(str(error)) from error
        try:
            yield connection
        finally:
            await self._pool.release(connection)

    async def _transact(self, begin: str | None, query: Callable[[Tx], Awaitable[T]]) -> T:
        async with self._connection() as connection:
            tx = _Transaction(connection, self._name)
            try:
                # BEGIN and glances wait for no row's lock, so a server that is slow to answer is frozen or gone.
                async with asyncio.timeout(CONNECT_SECONDS):
                    if begin is None:
                        return await query(tx)
                    await connection.execute(begin)
                result = await query(tx)
                await tx.commit()
                return result
            except (asyncio.CancelledError, *_OUTAGES):
                # Hanging up rolls back without waiting for a server that may never answer.
                with contextlib.suppress(asyncpg.InterfaceError):
                    connection.terminate()
                raise
            except Exception:
                if connection.is_in_transaction():
                    await connection.execute("ROLLBACK")
                raise

    async def listen(self, on_hint: Callable[[str], None]) -> None:
        def notified(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            sender, *turn_ids = str(payload).split(" ")
            for turn_id in turn_ids if sender != self._name else ():
                on_hint(turn_id)

        while True:
            with contextlib.suppress(asyncpg.PostgresError, *_OUTAGES):
                connection = await asyncpg.connect(self._url, timeout=CONNECT_SECONDS)
                try:
                    await connection.add_listener(CHANNEL, notified)
                    while True:
                        await asyncio.sleep(2)
                        await connection.execute("SELECT 1", timeout=CONNECT_SECONDS)
                finally:
                    connection.terminate()
            await asyncio.sleep(0.5)

    async def scrub(self) -> None:
        """Dead rows are left to the server's vacuum."""

    async def close(self) -> None:
        self._pool.terminate()
