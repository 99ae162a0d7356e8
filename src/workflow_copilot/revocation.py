"""Stops calls and turns whose access has ended: their key was revoked or has expired, or their organization is deleted.

A key is checked when a call begins, but a stream can stay open for days and a turn outlives its call. So each runs
inside `RevocationWatch.guard`, and each replica asks the database about all of them together, several times a second.
That leaves a short gap, so a write that must not outlive its key also calls `require_access` in its own transaction.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from workflow_copilot.errors import ServiceError
from workflow_copilot.store import Database, Tx, organizations
from workflow_copilot.v1.errors_pb2 import ErrorReason

POLL_SECONDS = 0.2


class Access(NamedTuple):
    """The organization and API key that a call or a turn runs under."""

    organization: str
    key_id: str
    """The key's id. It is empty for a caller that needs no key, and for the service's own work."""


class AccessEnded(ServiceError):
    """The UNAUTHENTICATED error for a revoked or expired key, or an organization that is being deleted."""

    def __init__(self, message: str) -> None:
        super().__init__(ErrorReason.ERROR_REASON_UNAUTHENTICATED, message)


def organization_deleted() -> AccessEnded:
    return AccessEnded("This organization is being deleted")


async def require_access(tx: Tx, access: Access, *, lock: bool = False) -> None:
    """Raise AccessEnded if the key or organization is no longer valid. `lock` makes a revocation wait for `tx`."""
    if lock and access.key_id:
        await organizations.lock_key_shared(tx, access.key_id)
    if ended := await _find_ended(tx, [access]):
        raise ended[access]


async def _find_ended(tx: Tx, accesses: Collection[Access]) -> dict[Access, AccessEnded]:
    key_ids = list({access.key_id for access in accesses if access.key_id})
    working = await organizations.valid_keys_among(tx, key_ids) if key_ids else set()
    # Deleting an organization revokes its keys, so only callers with no key need this second question.
    names = list({access.organization for access in accesses if not access.key_id})
    deleted = await organizations.being_deleted_among(tx, names) if names else set()
    ended = {}
    for access in accesses:
        if access.key_id and access.key_id not in working:
            ended[access] = AccessEnded("The API key was revoked or has expired")
        elif access.organization in deleted:
            ended[access] = organization_deleted()
    return ended


class RevocationWatch:
    """Tracks this replica's open calls and running turns, and interrupts those whose key or organization ends."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._guarded: dict[asyncio.Timeout, Access] = {}
        self._refusals: dict[asyncio.Timeout, str] = {}

    @contextlib.asynccontextmanager
    async def guard(self, access: Access) -> AsyncIterator[None]:
        """Cancel the body of the `async with` and raise AccessEnded, once `check` finds that `access` has ended."""
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._guarded[deadline] = access
                yield
        except TimeoutError:
            if deadline.expired():
                raise AccessEnded(self._refusals[deadline]) from None
            raise
        finally:
            self._guarded.pop(deadline, None)
            self._refusals.pop(deadline, None)

    async def check(self) -> None:
        """Ask the database which of the guarded calls and turns have lost their access, and interrupt those."""
        if self._guarded and (ended := await self._database.read_committed(_find_ended, set(self._guarded.values()))):
            for deadline, access in list(self._guarded.items()):
                if access in ended:
                    del self._guarded[deadline]
                    self._refusals[deadline] = ended[access].message
                    deadline.reschedule(asyncio.get_running_loop().time())
