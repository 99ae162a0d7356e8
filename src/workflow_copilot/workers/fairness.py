"""Whose work this is, and how much of a replica one organization may hold. See docs/shares.md.

Whose job runs next.
"""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cachetools import TTLCache

if TYPE_CHECKING:
    from workflow_copilot.errors import ServiceError

SHARE = 3 / 4
"""Of what the other organizations leave free. So however many are greedy, some is left for the next."""
RETRY_SECONDS = 1
BYTES_A_SECOND = 30_000_000
"""How much of one organization's data the event loop handles, with tenants at work."""
BURST_SECONDS = 0.1
AT_WORK_SECONDS = 10
MOST_ORGANIZATIONS = 10_000


@dataclass
class Tenant:
    organization: str
    may_refuse: bool = False
    """True for a call until its first job starts. Work that has begun waits its turn, and is not refused halfway."""


_tenant: ContextVar[Tenant] = ContextVar("tenant")


def set_tenant(organization: str, *, may_refuse: bool = False) -> None:
    """Call it where a call, a turn or background work begins. It holds for this task and those that it starts."""
    _tenant.set(Tenant(organization, may_refuse))


def current_tenant() -> Tenant:
    return _tenant.get(Tenant(""))


@dataclass
class Rate:
    paid_until: float = 0

    def spend(self, seconds: float) -> float:
        """Returns how long to wait for what was spent before."""
        now = time.monotonic()
        wait = self.paid_until - now - BURST_SECONDS
        self.paid_until = max(self.paid_until, now) + seconds
        return wait


class Tenants:
    """Whether a replica serves more than one organization. Until it does, nothing is held back."""

    def __init__(self) -> None:
        self.are_several = False
        self._first = ""
        self._at_work: TTLCache[str, Rate] = TTLCache(MOST_ORGANIZATIONS, AT_WORK_SECONDS)

    @property
    def are_at_work(self) -> bool:
        return len(self._at_work) > 1

    async def pace(self, organization: str, size: int) -> None:
        """Call it before the event loop copies, encodes or stores that many bytes. It waits if they come too fast."""
        if not self.are_several or not organization:
            return
        rate = self._at_work[organization] = self._at_work.get(organization) or Rate()
        if self.are_at_work and (wait := rate.spend(size / BYTES_A_SECOND)) > 0:
            try:
                await asyncio.sleep(wait)
            except asyncio.CancelledError:  # What was never done is not owed.
                rate.paid_until -= size / BYTES_A_SECOND
                raise

    def add(self, organization: str) -> None:
        if organization:  # The operator is none.
            self._first = self._first or organization
            self.are_several = self.are_several or organization != self._first


class FairShare:
    """Something that a replica has only so much of, and who holds it."""

    def __init__(self, name: str, size: int, tenants: Tenants) -> None:
        self.name = name
        self._size = size
        self._tenants = tenants
        self._held: Counter[str] = Counter()
        self.in_use = 0

    def share_of(self, organization: str) -> int:
        if not self._tenants.are_several:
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
            if self._tenants.are_several and self._held[organization]:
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


SPARE_WORKERS = 3
"""Beyond the usual number, for organizations that find every worker busy with the jobs of others."""
MAX_WAIT_SECONDS = 10
REVIEW_SECONDS = 0.25


@dataclass
class _Line:
    """One organization's jobs."""

    waiting: deque[tuple[Tenant, asyncio.Future[None]]] = field(default_factory=deque)
    running: int = 0
    last_start: float = 0
    usual_seconds: float = 0


class FairQueue:
    def __init__(self, workers: int, tenants: Tenants) -> None:
        self.most_at_once = workers + SPARE_WORKERS
        self._workers = workers
        self._tenants = tenants
        self._lines: dict[str, _Line] = {}
        self._running = 0
        self._review: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def place(self, tenant: Tenant) -> AsyncIterator[None]:
        """Wait until the job may run. Raises ServiceError for a new call that would wait too long."""
        line = self._lines.setdefault(tenant.organization, _Line())
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        line.waiting.append((tenant, admitted))
        self._admit()
        try:
            await admitted
            tenant.may_refuse, began = False, time.monotonic()
            yield
            line.usual_seconds += (time.monotonic() - began - line.usual_seconds) / 8
        finally:
            if not admitted.cancelled() and not admitted.exception():
                line.running -= 1
                self._running -= 1
            self._admit()

    def _admit(self) -> None:
        while ready := [line for line in self._tidy_lines() if line.waiting and self._may_start(line)]:
            line = min(ready, key=lambda line: (line.running, line.last_start))
            line.running += 1
            self._running += 1
            line.last_start = time.monotonic()
            line.waiting.popleft()[1].set_result(None)
        if not self._review and any(line.waiting for line in self._lines.values()):
            self._review = asyncio.get_running_loop().call_later(REVIEW_SECONDS, self._refuse_long_waits)

    def _tidy_lines(self) -> list[_Line]:
        """Drop the jobs that were cancelled or refused as they waited, and the lines that are empty."""
        for organization, line in list(self._lines.items()):
            while line.waiting and line.waiting[0][1].done():
                line.waiting.popleft()
            if not line.waiting and not line.running:
                del self._lines[organization]
        return list(self._lines.values())

    def _may_start(self, line: _Line) -> bool:
        return self._running < (self._workers if line.running else self.most_at_once)

    def _refuse_long_waits(self) -> None:
        """A job's cost shows only as it runs, so the wait is judged by those ahead of it, again and again."""
        self._review = None
        for line in self._lines.values():
            line.waiting = deque(job for job in line.waiting if not job[1].done())
            if self._tenants.are_several and line.running:
                each = max(line.usual_seconds, time.monotonic() - line.last_start) / line.running
                for ahead, (tenant, admitted) in enumerate(line.waiting):
                    if tenant.may_refuse and ahead * each > MAX_WAIT_SECONDS:
                        admitted.set_exception(over_share("workers", line.running))
        self._admit()
