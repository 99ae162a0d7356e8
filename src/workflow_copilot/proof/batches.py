"""Runs many simulations in worker processes, a batch at a time, under caps on time and memory.

Both stored runs and cases are run this way. A simulation renders users' templates, so any one of them may hang or fill
the memory, and then its worker is ended and the whole batch is lost. Two rules keep that loss small. A batch returns
after a fraction of a second with the results that it has, which also gives other calls their turn at the worker. And
once a batch has been lost, the remaining items are run one at a time, so that only the item at fault lacks a result.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

Job = Callable[[list[Item], float], Iterator[Result]]
"""A job takes some items and a deadline by `time.monotonic`, and yields their results in order. It must pickle."""

MAX_ITEMS = 100
MEMORY_BYTES = 512 << 20
RETURN_AFTER_SECONDS = 0.25
"""A batch begins no further item after this long."""
STUCK_SECONDS = 3
"""A batch is taken to be stuck after this long. A runaway template stops at its own limit before that."""


async def run_in_batches(
    workers: Workers,
    job: Job[Item, Result],
    items: list[Item],
    on_stopped: Callable[[Item, Exception, float], Result],
    *,
    seconds: float,
    item_seconds: float = math.inf,
) -> tuple[list[Result], float]:
    """Run `job` on the items until `seconds` are used up. Returns the first items' results, and the seconds left.

    Waiting for a worker does not count, or a busy service would cover less. An item that runs alone is capped at
    `item_seconds`. If it is stopped, `on_stopped` makes its result from the item, the error and the cap in seconds.
    """
    results: list[Result] = []
    size = MAX_ITEMS
    while seconds > 0 and (batch := items[len(results) : len(results) + size]):
        cap = STUCK_SECONDS if len(batch) > 1 else math.ceil(min(item_seconds, seconds + STUCK_SECONDS))
        try:
            done, used = await workers.run_capped(
                _run_batch, job, batch, seconds, seconds=cap, memory_bytes=MEMORY_BYTES
            )
        except (CapExceeded, WorkerDied) as error:
            if len(batch) > 1:
                size = 1
                continue
            done, used = [on_stopped(batch[0], error, cap)], cap
        results += done
        seconds -= used
    return results, seconds


def _run_batch(job: Job[Item, Result], items: list[Item], seconds: float) -> tuple[list[Result], float]:
    """Run the first few items, in a worker. Returns their results, and the seconds that they took."""
    began, results = time.monotonic(), []
    for result in job(items, began + seconds):
        results.append(result)
        if time.monotonic() - began > min(seconds, RETURN_AFTER_SECONDS):
            break
    return results, time.monotonic() - began
