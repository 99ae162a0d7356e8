"""Holds each organization's calls to its share of the replica: their number, their bytes and the event loop's time."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from cachetools import TTLCache

from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.settings import Settings
from workflow_copilot.workers.fairness import (
    AT_WORK_SECONDS,
    BURST_SECONDS,
    BYTES_A_SECOND,
    MOST_ORGANIZATIONS,
    RETRY_SECONDS,
    FairShare,
    Rate,
    Tenants,
    over_share,
)

SMALL_BYTES = 4096
"""A request of this size is never refused for its bytes, so that a turn can always be cancelled."""
READS_AT_ONCE = 8
MAX_READ_SECONDS = 120

CALLS_A_SECOND = 300
"""With tenants at work. It takes under half of the event loop."""
TURNS_A_SECOND = 20
"""Likewise. Starting and ending a turn costs the event loop as much as ten other calls."""
MESSAGE_BYTES = BYTES_A_SECOND // 4000
"""What it costs to send a message, beside its size."""
PASSES_A_CALL = 12
"""Of the event loop. gRPC needs about three to hand over a call."""


@dataclass
class _Flow:
    """One organization's traffic of late."""

    calls: Rate = field(default_factory=Rate)
    entering: asyncio.Lock = field(default_factory=asyncio.Lock)
    turns: Rate = field(default_factory=Rate)
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    reading_alone: asyncio.Lock = field(default_factory=asyncio.Lock)
    reading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(READS_AT_ONCE))
    refused_until: dict[str, float] = field(default_factory=dict)


class CallAdmission:
    def __init__(self, settings: Settings, tenants: Tenants) -> None:
        self._tenants = tenants
        self._calls = FairShare("calls", settings.max_open_calls, tenants)
        self._bytes = FairShare("request bytes", settings.max_bytes_in_flight, tenants)
        self._flows: TTLCache[str, _Flow] = TTLCache(MOST_ORGANIZATIONS, 2 * MAX_READ_SECONDS)

    @contextlib.contextmanager
    def open_call(self, organization: str) -> Iterator[None]:
        self._tenants.add(organization)
        with self._calls.place(organization):
            yield

    async def receive(
        self, organization: str, method: str, read: Callable[[], Awaitable[bytes]], held: contextlib.ExitStack
    ) -> bytes:
        """Read a request, whose bytes count until `held` is closed.

        Its size is known only once it is read. So few are read at once, and after one was too much, the next calls
        of that method are refused unread, for longer the larger it was, and then for a while read one at a time.
        """
        flow = self._flow(organization)
        if self._tenants.are_at_work:
            await _enter(flow)
            if method == "SendMessage":
                async with flow.starting:
                    await asyncio.sleep(flow.turns.spend(1 / TURNS_A_SECOND))
        was_refused = time.monotonic() < flow.refused_until.get(method, -math.inf) + AT_WORK_SECONDS
        async with flow.reading_alone if was_refused else contextlib.nullcontext(), flow.reading:
            if flow.refused_until.get(method, 0) > time.monotonic():
                raise self._refusal(organization, flow.refused_until[method])
            try:
                async with asyncio.timeout(MAX_READ_SECONDS):
                    body = await read()
            except TimeoutError:
                raise invalid("request", f"did not arrive within {MAX_READ_SECONDS} seconds") from None
        if (size := len(body)) > SMALL_BYTES:
            if not self._bytes.has_room(organization, size):
                since = max(flow.refused_until.get(method, 0), time.monotonic())
                flow.refused_until[method] = since + size / BYTES_A_SECOND
                del body  # The error would keep it for as long as it lives.
                raise self._refusal(organization, flow.refused_until[method])
            self._bytes.take(organization, size)
            held.callback(self._give_back, organization, size)
        return body

    async def before_sending(self, organization: str, size: int) -> None:
        await self._tenants.pace(organization, size + MESSAGE_BYTES)

    def _refusal(self, organization: str, until: float) -> ServiceError:
        error = over_share(self._bytes.name, self._bytes.share_of(organization))
        error.retry_after = max(RETRY_SECONDS, until - time.monotonic())
        return error

    def _give_back(self, organization: str, size: int) -> None:
        """With tenants at work they count a little longer, since even a request that ends at once was read."""
        if self._tenants.are_at_work:
            asyncio.get_running_loop().call_later(size / BYTES_A_SECOND, self._bytes.give_back, organization, size)
        else:
            self._bytes.give_back(organization, size)

    def _flow(self, organization: str) -> _Flow:
        flow = self._flows[organization] = self._flows.get(organization) or _Flow()
        return flow


async def _enter(flow: _Flow) -> None:
    """Let calls in one by one, and more slowly if the event loop is busy.

    gRPC hands over new calls in the order of their arrival. A flood must wait here, or others would wait behind it.
    """
    async with flow.entering:
        began = time.monotonic()
        await asyncio.sleep(0)
        one_pass = time.monotonic() - began
        if (wait := flow.calls.spend(max(1 / CALLS_A_SECOND, min(PASSES_A_CALL * one_pass, BURST_SECONDS)))) > 0:
            await asyncio.sleep(wait)
