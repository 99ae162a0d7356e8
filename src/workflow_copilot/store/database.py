"""The interface of the two drivers, and the rules that every query follows.

SQL takes $1, $2... for values, and these words where the databases differ:

    {now}             the database's clock, in milliseconds
    {lock}            lock the selected rows; nothing in SQLite, which has one writer
    {share}           take a shared lock on the selected rows
    {skip_locked}     lock those that nobody has locked, and leave the others out
    {in $1}           membership in a list of strings
    {serial_key}      a primary key that numbers new rows in the order of their inserts
    {schema_version}  the number of the last migration that this program has

PostgreSQL's TEXT cannot hold a NUL, so users' text is kept in BYTEA, mostly inside protobuf messages.

A transaction takes row locks in this order, so that no two wait for each other. An UPDATE takes a lock too.

    chat, turn, workflow, organization, run, run status, incident, the day's count of fixes, job,
    the day's count of turns and proposals, API key, the day's count of tokens, test run

Several rows of one table are locked in the order of their keys. Rows of other tables come after the chat, turn,
workflow, run or job that owns them. `{lock}` does not block a foreign key's check, so adding a child row does not wait
for its parent. A deletion cannot keep the order, since it cascades from parent to child. It calls
`Tx.limit_lock_waits` instead, and so gives up its locks rather than wait for another.
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from google.protobuf.timestamp_pb2 import Timestamp

from workflow_copilot.errors import ServiceError
from workflow_copilot.v1.errors_pb2 import ErrorReason

P = ParamSpec("P")
T = TypeVar("T")


class Row(Protocol):
    def __getitem__(self, column: str, /) -> Any: ...


class Tx(Protocol):
    """One transaction."""

    async def all(self, sql: str, *values: object) -> Sequence[Row]: ...

    async def one(self, sql: str, *values: object) -> Row | None: ...

    async def run(self, sql: str, *values: object) -> None: ...

    async def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    async def limit_lock_waits(self) -> None:
        """Make this transaction roll back and retry later, instead of waiting long for a lock."""

    async def notify(self, turn_ids: Sequence[str]) -> None:
        """On commit, tell other replicas that these turns changed. A notification may be lost."""


class Database(Protocol):
    """Runs queries, which are functions of a `Tx`.

    A query may be run more than once, so it must await nothing but its `Tx` and change nothing outside the database.
    """

    shared: bool
    """Whether other replicas may be using this database."""

    async def read(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` on one snapshot of the database."""

    async def read_committed(
        self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a short `query` more cheaply than `read` does. Each of its statements may see a later snapshot."""

    async def write(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` atomically, and return once its changes are on disk."""

    async def migrate(self, query: Callable[[Tx], Awaitable[None]]) -> None:
        """Run `query` as a write that has no deadline, while no other replica migrates."""

    async def begin_serving(self) -> None:
        """Register this process as a running server. Raises SettingsError if an SQLite file already has one."""

    async def listen(self, on_hint: Callable[[str], None]) -> None:
        """Call `on_hint` with the id of each turn that another replica changes. Raises ServiceError in an outage."""

    async def free_reserved_space(self) -> None:
        """Free the disk space that is reserved for deleting on a full disk. `purge_deleted` reserves it again."""

    async def purge_deleted(self) -> None:
        """Remove the copies of deleted rows that are still in the database's files, if the driver can."""

    async def close(self) -> None: ...


def unavailable() -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_DATABASE_UNAVAILABLE, "The database cannot be reached", retry_after=1)


def storage_full() -> ServiceError:
    message = "The database's disk is full, so nothing was written"
    return ServiceError(ErrorReason.ERROR_REASON_STORAGE_FULL, message, retry_after=30)


def is_outage(error: BaseException) -> bool:
    """Return whether the error says that the database is unreachable or full."""
    reasons = (ErrorReason.ERROR_REASON_DATABASE_UNAVAILABLE, ErrorReason.ERROR_REASON_STORAGE_FULL)
    return isinstance(error, ServiceError) and error.reason in reasons


def new_id(prefix: str) -> str:
    """Make a random id. Ids sort by time, which keeps inserts at the end of each index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


def now_micros() -> int:
    return time.time_ns() // 1000


def timestamp(micros: int) -> Timestamp:
    return Timestamp(seconds=micros // 1_000_000, nanos=micros % 1_000_000 * 1000)
