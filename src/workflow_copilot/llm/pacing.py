"""Reads each model stream less often when many are open.

A read from the socket costs more than the delta that it brings, and gRPC takes in new calls one by one, between passes
of the event loop. So streams that are all read at every delta keep new turns waiting. In a pause, deltas gather in the
socket.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator

READS_PER_SECOND = 1000  # Of all streams together.
FREE_STREAMS = 25  # So few need no pause.
LONGEST_PAUSE_SECONDS = 0.2
BUFFERED_SECONDS = 0.002  # A delta that comes this soon after the last was already there.


class Pacer:
    def __init__(self) -> None:
        self._open = 0

    @property
    def pause(self) -> float:
        return min(self._open / READS_PER_SECOND, LONGEST_PAUSE_SECONDS) if self._open > FREE_STREAMS else 0

    @contextlib.contextmanager
    def stream(self) -> Iterator[Callable[[], Awaitable[None]]]:
        """Counts a stream as open, and gives what to await once a delta has been handed on."""
        last = time.monotonic()

        async def after_delta() -> None:
            nonlocal last
            if time.monotonic() - last > BUFFERED_SECONDS and self.pause:
                await asyncio.sleep(self.pause)
            last = time.monotonic()

        self._open += 1
        try:
            yield after_delta
        finally:
            self._open -= 1
