"""Fair shares of a replica, so that no organization waits behind another's work. See docs/organizations.md.

Each call, turn and background job names its organization once, with `set_tenant`. `FairShare` then limits how much of a
counted resource, such as open calls, the organization holds. `FairQueue` decides whose job gets the next worker.
"""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workflow_copilot.errors import ServiceError

SHARE = 3 / 4
"""An organization may hold this much of what the others leave free, so some is always left for the next one."""
SPARE_WORKERS = 3
"""The number of extra workers, for organizations that find every worker busy with the jobs of others."""
MAX_WAIT_SECONDS = 10
"""A new call is refused if it would wait longer than this behind its own organization's jobs."""
WAIT_CHECK_SECONDS = 0.25
RETRY_SECONDS = 1


@dataclass
class Tenant:
    """The organization for which the current task works."""

    organization: str
    may_refuse: bool = False
    """Whether the task may be rejected for a long wait. Its first job clears this, so it is never rejected halfway."""


_tenant: ContextVar[Tenant] = ContextVar("tenant")


def set_tenant(organization: str, *, may_refuse: bool = False) -> None:
    """Count the work of the current task, and of the tasks that it starts, against this organization's share."""
    _tenant.set(Tenant(organization, may_refuse))


def current_tenant() -> Tenant:
    return _tenant.get(Tenant(""))


class Tenants:
    """Records whether this replica has served more than one organization. Until then, fair shares are not enforced."""

    def __init__(self) -> None:
        self.are_several = False
        self._first = ""

    def add(self, organization: str) -> None:
        if organization:  # The operator's calls have no organization.
            self._first = self._first or organization
            self.are_several = self.are_several or organization != self._first


class FairShare:
    """Counts how much of one limited resource each organization holds, and says whether it may take more."""

    def __init__(self, resource: str, size: int, tenants: Tenants) -> None:
        self._resource = resource
        self._size = size
        self._tenants = tenants
        self._held: Counter[str] = Counter()
        self._in_use = 0

    def _share_of(self, organization: str) -> int:
        if not self._tenants.are_several:
            return self._size
        others = self._in_use - self._held[organization]
        return max(1, int((self._size - others) * SHARE))

    def has_room(self, organization: str, amount: int = 1) -> bool:
        """Return whether the organization may take `amount` more.

        An organization that holds nothing may take any amount, unless the total is already over the limit. So a
        newcomer gets in even if another holds everything, and so does a single request that is larger than a share.
        """
        if held := self._held[organization]:
            return held + amount <= self._share_of(organization)
        return self._in_use <= self._size

    def refusal(self, organization: str) -> "ServiceError":
        """Return the OVER_SHARE error, which names the organization's present share."""
        return _over_share(self._resource, self._share_of(organization))

    @contextlib.contextmanager
    def reserve(self, organization: str) -> Iterator[None]:
        """Hold one unit of the resource during the `with`. Raises ServiceError if there is no room."""
        if not self.has_room(organization):
            if self._tenants.are_several and self._held[organization]:
                raise self.refusal(organization)
            raise overloaded(self._resource, self._size)
        self.take(organization)
        try:
            yield
        finally:
            self.give_back(organization)

    def take(self, organization: str, amount: int = 1) -> None:
        """Count `amount` as held by the organization, whether or not there is room."""
        self._tenants.add(organization)
        self._held[organization] += amount
        self._in_use += amount

    def give_back(self, organization: str, amount: int = 1) -> None:
        self.take(organization, -amount)
        if not self._held[organization]:
            del self._held[organization]


@dataclass
class _Jobs:
    """One organization's waiting and running jobs."""

    waiting: deque[tuple[Tenant, asyncio.Future[None]]] = field(default_factory=deque)
    running: int = 0
    last_start: float = 0
    average_seconds: float = 0


class FairQueue:
    """Decides whose job gets the next worker.

    Any organization may use every idle worker. When all are busy, an organization with no job running gets a spare one,
    so it never waits for another's job to end. A freed worker goes to the organization with the fewest running jobs.
    """

    def __init__(self, workers: int, tenants: Tenants, spares: int = SPARE_WORKERS) -> None:
        self.most_at_once = workers + spares
        self._workers = workers
        self._tenants = tenants
        self._jobs: dict[str, _Jobs] = {}
        self._running = 0
        self._wait_check: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def slot(self, tenant: Tenant) -> AsyncIterator[None]:
        """Wait for the tenant's turn to run a job, and count the job as running during the `async with`.

        Raises ServiceError if the wait would be too long and `tenant.may_refuse` is set.
        """
        jobs = self._jobs.setdefault(tenant.organization, _Jobs())
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        jobs.waiting.append((tenant, admitted))
        self._admit()
        try:
            await admitted
            tenant.may_refuse, began = False, time.monotonic()
            yield
            jobs.average_seconds += (time.monotonic() - began - jobs.average_seconds) / 8
        finally:
            if not admitted.cancelled() and not admitted.exception():
                jobs.running -= 1
                self._running -= 1
            self._admit()

    def _admit(self) -> None:
        """Start every waiting job that may run now."""
        self._drop_abandoned()
        while ready := [jobs for jobs in self._jobs.values() if jobs.waiting and self._may_start(jobs)]:
            jobs = min(ready, key=lambda jobs: (jobs.running, jobs.last_start))
            jobs.running += 1
            self._running += 1
            jobs.last_start = time.monotonic()
            jobs.waiting.popleft()[1].set_result(None)
            self._drop_abandoned()
        if not self._wait_check and any(jobs.waiting for jobs in self._jobs.values()):
            self._wait_check = asyncio.get_running_loop().call_later(WAIT_CHECK_SECONDS, self._refuse_long_waits)

    def _drop_abandoned(self) -> None:
        """Drop the cancelled and refused jobs from the front of each queue, and forget organizations with no jobs."""
        for organization, jobs in list(self._jobs.items()):
            while jobs.waiting and jobs.waiting[0][1].done():
                jobs.waiting.popleft()
            if not jobs.waiting and not jobs.running:
                del self._jobs[organization]

    def _may_start(self, jobs: _Jobs) -> bool:
        return self._running < (self._workers if jobs.running else self.most_at_once)

    def _refuse_long_waits(self) -> None:
        """Reject the waiting calls whose estimated wait exceeds MAX_WAIT_SECONDS. A timer calls this repeatedly."""
        self._wait_check = None
        for jobs in self._jobs.values():
            jobs.waiting = deque(job for job in jobs.waiting if not job[1].done())
            if self._tenants.are_several and jobs.running:
                seconds_each = max(jobs.average_seconds, time.monotonic() - jobs.last_start) / jobs.running
                for ahead, (tenant, admitted) in enumerate(jobs.waiting):
                    if tenant.may_refuse and ahead * seconds_each > MAX_WAIT_SECONDS:
                        admitted.set_exception(_over_share("workers", jobs.running))
        self._admit()


def overloaded(resource: str, limit: int) -> "ServiceError":
    message = f"This replica is at its limit of {limit:,} {resource}"
    return _refusal("ERROR_REASON_OVERLOADED", message, limit=limit)


def _over_share(resource: str, limit: int) -> "ServiceError":
    message = f"This organization is at its share of this replica's {resource}, which is {limit:,} just now"
    return _refusal("ERROR_REASON_OVER_SHARE", message, resource=resource, limit=limit)


def _refusal(reason: str, message: str, **metadata: Any) -> "ServiceError":
    # These imports bring in protobuf. The `test` command has workers too, and starts faster without it.
    from workflow_copilot.errors import ServiceError
    from workflow_copilot.v1.errors_pb2 import ErrorReason

    return ServiceError(ErrorReason.Value(reason), message, retry_after=RETRY_SECONDS, **metadata)
