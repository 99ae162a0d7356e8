"""Whose job runs next."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from workflow_copilot.shares import Charge, Neighbours, over_share

SPARE_WORKERS = 3
"""Beyond the usual number, for organizations that find every worker busy with the jobs of others."""
MAX_WAIT_SECONDS = 10
REVIEW_SECONDS = 0.25


@dataclass
class _Line:
    """One organization's jobs."""

    waiting: deque[tuple[Charge, asyncio.Future[None]]] = field(default_factory=deque)
    running: int = 0
    last_start: float = 0
    usual_seconds: float = 0


class Queue:
    def __init__(self, workers: int, neighbours: Neighbours) -> None:
        self.most_at_once = workers + SPARE_WORKERS
        self._workers = workers
        self._neighbours = neighbours
        self._lines: dict[str, _Line] = {}
        self._running = 0
        self._review: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def place(self, charge: Charge) -> AsyncIterator[None]:
        """Wait until the job may run. Raises ServiceError for a new call that would wait too long."""
        line = self._lines.setdefault(charge.organization, _Line())
        admitted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        line.waiting.append((charge, admitted))
        self._admit()
        try:
            await admitted
            charge.may_refuse, began = False, time.monotonic()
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
        if not self._neighbours.exist:
            return self._running < self._workers
        if line.running:
            return self._running < self._workers - 1
        return self._running < self.most_at_once

    def _refuse_long_waits(self) -> None:
        """A job's cost shows only as it runs, so the wait is judged by those ahead of it, again and again."""
        self._review = None
        for line in self._lines.values():
            line.waiting = deque(job for job in line.waiting if not job[1].done())
            if self._neighbours.exist and line.running:
                each = max(line.usual_seconds, time.monotonic() - line.last_start) / line.running
                for ahead, (charge, admitted) in enumerate(line.waiting):
                    if charge.may_refuse and ahead * each > MAX_WAIT_SECONDS:
                        admitted.set_exception(over_share("workers", line.running))
        self._admit()
