"""Limits each organization's open calls, request bytes in memory, and calls, turns and response bytes a second.

Past its fair share of open calls or request bytes, an organization's calls are rejected. The rates only slow calls
down, and only while another organization is active: all share one event loop, so a flood from one would delay the rest.
The `neighbours` benchmark has a load for each safeguard, and benchmarks/noise.py says what happens without it.

After a refusal for size, an organization's calls of that method are refused unread, for a second for each
BYTES_A_SECOND, and are then read one at a time for RECENT_SECONDS. While another organization is active, a request's
bytes go on counting after its call, at the same rate.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cachetools import TTLCache

from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.settings import Settings
from workflow_copilot.workers.fairness import RETRY_SECONDS, FairShare, Tenants

# Each rate takes under half of an event loop on the machine of docs/performance.md.
CALLS_A_SECOND = 300
TURNS_A_SECOND = 20
BYTES_A_SECOND = 30_000_000
BURST_SECONDS = 0.1
"""How far an organization may get ahead of a rate before it has to wait."""
RECENT_SECONDS = 10
"""How long an organization counts as active after a call, and how long a refusal for size is remembered."""
SMALL_BYTES = 4096
"""Requests and answers up to this size are not counted, so that a turn can always be streamed and cancelled."""
READS_AT_ONCE = 8
MAX_READ_SECONDS = 120
MAX_ORGANIZATIONS = 10_000


class _RateLimit:
    """A first-come, first-served rate limiter. Each use gives `spend` its cost in seconds: its size / the rate."""

    def __init__(self) -> None:
        self._paid_until = 0.0
        self._lock = asyncio.Lock()

    async def spend(self, seconds: float) -> None:
        async with self._lock:
            if (wait := self._paid_until - time.monotonic() - BURST_SECONDS) > 0:
                await asyncio.sleep(wait)
            self._paid_until = max(self._paid_until, time.monotonic()) + seconds


@dataclass
class _Traffic:
    """One organization's rate limiters, and its state for reading requests."""

    calls: _RateLimit = field(default_factory=_RateLimit)
    turns: _RateLimit = field(default_factory=_RateLimit)
    answers: _RateLimit = field(default_factory=_RateLimit)
    reading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(READS_AT_ONCE))
    reading_alone: asyncio.Lock = field(default_factory=asyncio.Lock)
    refused_until: dict[str, float] = field(default_factory=dict)
    """For each method, the time until which its requests are refused without being read."""


class CallAdmission:
    """Limits each organization's calls to its fair share of this replica."""

    def __init__(self, settings: Settings, tenants: Tenants) -> None:
        self._calls = FairShare("calls", settings.max_open_calls, tenants)
        self._bytes = FairShare("request bytes", settings.max_bytes_in_flight, tenants)
        self._traffic: TTLCache[str, _Traffic] = TTLCache(MAX_ORGANIZATIONS, 2 * MAX_READ_SECONDS)
        self._active: TTLCache[str, None] = TTLCache(MAX_ORGANIZATIONS, RECENT_SECONDS)

    def open_call(self, organization: str) -> contextlib.AbstractContextManager[None]:
        """Count a call as open during the `with`. Raises ServiceError if the organization has too many."""
        return self._calls.reserve(organization)

    async def receive(
        self, organization: str, method: str, read: Callable[[], Awaitable[bytes]], held: contextlib.ExitStack
    ) -> bytes:
        """Read a request, and count its bytes against the organization's share until `held` is closed.

        A request's size is known only after the costly read. So once a request has exceeded the share, the next ones
        for that method are rejected unread for a while (longer after a larger request), and are then read one at a
        time.
        """
        traffic = self._traffic_of(organization)
        if self._is_contended(organization):
            await traffic.calls.spend(1 / CALLS_A_SECOND)
            if method == "SendMessage":
                await traffic.turns.spend(1 / TURNS_A_SECOND)
        was_refused = time.monotonic() < traffic.refused_until.get(method, -math.inf) + RECENT_SECONDS
        async with traffic.reading_alone if was_refused else contextlib.nullcontext(), traffic.reading:
            if traffic.refused_until.get(method, 0) > time.monotonic():
                raise self._refusal(organization, traffic.refused_until[method])
            try:
                async with asyncio.timeout(MAX_READ_SECONDS):
                    body = await read()
            except TimeoutError:
                raise invalid("request", f"did not arrive within {MAX_READ_SECONDS} seconds") from None
        if (size := len(body)) > SMALL_BYTES:
            if not self._bytes.has_room(organization, size):
                since = max(traffic.refused_until.get(method, 0), time.monotonic())
                traffic.refused_until[method] = since + size / BYTES_A_SECOND
                del body  # The error's traceback would keep it in memory.
                raise self._refusal(organization, traffic.refused_until[method])
            self._bytes.take(organization, size)
            held.callback(self._give_back, organization, size)
        return body

    async def before_sending(self, organization: str, size: int) -> None:
        """Wait until the organization may be sent an answer of `size` bytes."""
        if self._is_contended(organization) and size > SMALL_BYTES:
            await self._traffic_of(organization).answers.spend(size / BYTES_A_SECOND)

    def _give_back(self, organization: str, size: int) -> None:
        """Stop counting a request's bytes. Beside others they count a little longer, since reading them took time."""
        if self._is_contended(organization):
            asyncio.get_running_loop().call_later(size / BYTES_A_SECOND, self._bytes.give_back, organization, size)
        else:
            self._bytes.give_back(organization, size)

    def _is_contended(self, organization: str) -> bool:
        """Mark the organization as active, and return whether another one is active too."""
        if not organization:  # The operator is never slowed, and slows nobody.
            return False
        self._active[organization] = None
        return len(self._active) > 1

    def _traffic_of(self, organization: str) -> _Traffic:
        traffic = self._traffic[organization] = self._traffic.get(organization) or _Traffic()
        return traffic

    def _refusal(self, organization: str, until: float) -> ServiceError:
        error = self._bytes.refusal(organization)
        error.retry_after = max(RETRY_SECONDS, until - time.monotonic())
        return error
