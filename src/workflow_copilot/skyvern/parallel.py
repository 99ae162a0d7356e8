"""Makes many calls to Skyvern, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CALLS_AT_ONCE = 6


async def map_calls(
    call: Callable[[Item], Awaitable[Result]], items: Iterable[Item], at_once: int = CALLS_AT_ONCE
) -> list[Result]:
    """Return the result of `call` for each item, in order. The first to fail ends the others, and raises its error."""
    slots = asyncio.Semaphore(at_once)

    async def in_turn(item: Item) -> Result:
        async with slots:
            return await call(item)

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(in_turn(item)) for item in items]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
