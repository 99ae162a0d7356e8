"""What the two drivers have in common.

SQL takes $1, $2... for values, and these words where the databases differ:

    {now}          the database's clock, in milliseconds
    {lock}         FOR UPDATE; nothing in SQLite, which has one writer
    {share}        FOR SHARE, likewise
    {skip_locked}  FOR UPDATE SKIP LOCKED, likewise
    {serial_key}   a primary key that numbers new rows in the order of their inserts
    {in $1}        membership in a list of strings

PostgreSQL's TEXT cannot hold a NUL, so users' text is kept in BYTEA, mostly inside protobuf messages.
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

    async def lock_schema(self) -> None:
        """Keep other replicas from migrating until this transaction ends."""

    async def announce(self, turn_ids: Sequence[str]) -> None:
        """On commit, hint to other replicas that these turns changed. A hint may be lost."""


class Database(Protocol):
    """Runs functions of a Tx. One may be run twice, so it must await nothing but its Tx and change nothing else."""

    shared: bool
    """Whether other replicas may be using it."""

    async def read(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` on one snapshot."""

    async def read_committed(
        self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A cheaper `read`, for a short query whose statements need not see the same snapshot."""

    async def write(self, query: Callable[Concatenate[Tx, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` atomically, and return once its changes are on disk."""

    async def begin_serving(self) -> None:
        """For a process that takes over turns. Raises SettingsError if there may be only one, and there is another."""

    async def listen(self, on_hint: Callable[[str], None]) -> None:
        """Pass on the turn ids that other replicas announce. Raises ServiceError when the connection is lost."""

    async def free_reserved_space(self) -> None:
        """Free what was kept for deleting on a full disk, where that is in our hands. `purge_deleted` takes it back."""

    async def purge_deleted(self) -> None:
        """Remove what deleted rows left behind in files, where that is in our hands."""

    async def close(self) -> None: ...


def unavailable() -> ServiceError:
    return ServiceError(ErrorReason.ERROR_REASON_DATABASE_UNAVAILABLE, "The database cannot be reached", retry_after=1)


def storage_full() -> ServiceError:
    message = "The database's disk is full, so nothing was written"
    return ServiceError(ErrorReason.ERROR_REASON_STORAGE_FULL, message, retry_after=30)


def is_outage(error: BaseException) -> bool:
    """Whether it is one of the two errors above."""
    reasons = (ErrorReason.ERROR_REASON_DATABASE_UNAVAILABLE, ErrorReason.ERROR_REASON_STORAGE_FULL)
    return isinstance(error, ServiceError) and error.reason in reasons


def new_id(prefix: str) -> str:
    """Ids sort by time, which keeps inserts at the end of each index."""
    return f"{prefix}_{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


def now_micros() -> int:
    return time.time_ns() // 1000


def timestamp(micros: int) -> Timestamp:
    return Timestamp(seconds=micros // 1_000_000, nanos=micros % 1_000_000 * 1000)
