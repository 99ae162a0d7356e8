"""Stops the server so that calls end with DRAINING. Left to itself, gRPC would end them with a bare CANCELLED."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import grpc

from workflow_copilot.copilot.runner import draining

QUIET_SECONDS = 0.05
MAX_LULL_WAIT_SECONDS = 1
LAST_WORDS_SECONDS = 1


class Drain:
    def __init__(self) -> None:
        self._under_way: set[asyncio.Timeout] = set()
        self._begun = False
        self._arrived = asyncio.Event()
        self._closed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Each call runs inside this."""
        if self._begun:
            self._arrived.set()
            await self._closed.wait()  # Answered now, its client would send the next call here too.
            raise draining()
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._under_way.add(deadline)
                yield
        except TimeoutError:
            if deadline.expired():
                raise draining() from None
            raise
        finally:
            self._under_way.discard(deadline)

    async def stop(self, server: grpc.aio.Server, seconds: float) -> None:
        """Refuse new calls, and give those under way `seconds` to finish."""
        self._begun = True
        loop = asyncio.get_running_loop()
        for deadline in self._under_way:
            deadline.reschedule(loop.time() + seconds)
        await self._lull()
        loop.call_later(QUIET_SECONDS, self._closed.set)  # By then clients have been told to connect elsewhere.
        await server.stop(seconds + LAST_WORDS_SECONDS)

    async def _lull(self) -> None:
        """gRPC cancels the calls that it has received but not yet handed over, so wait until there are none."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(MAX_LULL_WAIT_SECONDS):
                while True:
                    self._arrived.clear()
                    await asyncio.sleep(QUIET_SECONDS)
                    if not self._arrived.is_set():
                        return
