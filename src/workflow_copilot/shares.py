"""Whose work this is, and how much of a replica one organization may hold. See docs/shares.md."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cachetools import TTLCache

if TYPE_CHECKING:
    from workflow_copilot.errors import ServiceError

SHARE = 3 / 4
"""Of what the other organizations leave free. So however many are greedy, some is left for the next."""
RETRY_SECONDS = 1
BYTES_A_SECOND = 30_000_000
"""How much of one organization's data the event loop handles, with neighbours at work."""
BURST_SECONDS = 0.1
AT_WORK_SECONDS = 10
MOST_ORGANIZATIONS = 10_000


@dataclass
class Charge:
    organization: str
    may_refuse: bool = False
    """True for a call until its first job starts. Work that has begun waits its turn, and is not refused halfway."""


_charge: ContextVar[Charge] = ContextVar("charge")


def charge_to(organization: str, *, may_refuse: bool = False) -> None:
    """Call it where a call, a turn or background work begins. It holds for this task and those that it starts."""
    _charge.set(Charge(organization, may_refuse))


def current_charge() -> Charge:
    return _charge.get(Charge(""))


@dataclass
class Rate:
    paid_until: float = 0

    def spend(self, seconds: float) -> float:
        """Returns how long to wait for what was spent before."""
        now = time.monotonic()
        wait = self.paid_until - now - BURST_SECONDS
        self.paid_until = max(self.paid_until, now) + seconds
        return wait


class Neighbours:
    """Whether a replica serves more than one organization. Until it does, nothing is held back."""

    def __init__(self) -> None:
        self.exist = False
        self._first = ""
        self._at_work: TTLCache[str, Rate] = TTLCache(MOST_ORGANIZATIONS, AT_WORK_SECONDS)

    @property
    def are_at_work(self) -> bool:
        return len(self._at_work) > 1

    async def pace(self, organization: str, size: int) -> None:
        """Call it before the event loop copies, encodes or stores that many bytes. It waits if they come too fast."""
        if not self.exist or not organization:
            return
        rate = self._at_work[organization] = self._at_work.get(organization) or Rate()
        if self.are_at_work and (wait := rate.spend(size / BYTES_A_SECOND)) > 0:
            try:
                await asyncio.sleep(wait)
            except asyncio.CancelledError:  # What was never done is not owed.
                rate.paid_until -= size / BYTES_A_SECOND
                raise

    def meet(self, organization: str) -> None:
        if organization:  # The operator is none.
            self._first = self._first or organization
            self.exist = self.exist or organization != self._first


class Pool:
    """Something that a replica has only so much of, and who holds it."""

    def __init__(self, name: str, size: int, neighbours: Neighbours) -> None:
        self.name = name
        self._size = size
        self._neighbours = neighbours
        self._held: Counter[str] = Counter()
        self.in_use = 0

    def share_of(self, organization: str) -> int:
        if not self._neighbours.exist:
            return self._size
        others = self.in_use - self._held[organization]
        return max(1, int((self._size - others) * SHARE))

    def has_room(self, organization: str, amount: int = 1) -> bool:
        """One that holds nothing gets in unless the pool is overfull: it may be new here, or its request large."""
        if held := self._held[organization]:
            return held + amount <= self.share_of(organization)
        return self.in_use <= self._size

    @contextlib.contextmanager
    def place(self, organization: str) -> Iterator[None]:
        """Hold one, or raise ServiceError."""
        if not self.has_room(organization):
            if self._neighbours.exist and self._held[organization]:
                raise over_share(self.name, self.share_of(organization))
            raise overloaded(self.name, self._size)
        self.take(organization)
        try:
            yield
        finally:
            self.give_back(organization)

    def take(self, organization: str, amount: int = 1) -> None:
        self._held[organization] += amount
        self.in_use += amount

    def give_back(self, organization: str, amount: int = 1) -> None:
        self.take(organization, -amount)
        if not self._held[organization]:
            del self._held[organization]


def overloaded(resource: str, limit: int) -> "ServiceError":
    message = f"This replica is at its limit of {limit:,} {resource}"
    return _refusal("ERROR_REASON_OVERLOADED", message, limit=limit)


def over_share(resource: str, limit: int) -> "ServiceError":
    message = f"This organization is at its share of this replica's {resource}, which is {limit:,} just now"
    return _refusal("ERROR_REASON_OVER_SHARE", message, resource=resource, limit=limit)


def _refusal(reason: str, message: str, **metadata: Any) -> "ServiceError":
    # These bring in protobuf. The `test` command has workers too, and starts faster without it.
    from workflow_copilot.errors import ServiceError
    from workflow_copilot.v1.errors_pb2 import ErrorReason

    return ServiceError(ErrorReason.Value(reason), message, retry_after=RETRY_SECONDS, **metadata)
