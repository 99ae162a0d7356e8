"""Helpers for calling the service and judging its answers."""

import asyncio
import contextlib
import inspect
import time
from types import SimpleNamespace

import grpc
import pytest

from workflow_copilot.client import CallError


@contextlib.contextmanager
def refused(code, reason):
    """Assert that the block ends in this status. Afterwards the value has `message`, `metadata` and `retry_after`."""
    refusal = SimpleNamespace()
    with pytest.raises((grpc.aio.AioRpcError, CallError)) as caught:
        yield refusal
    error = caught.value if isinstance(caught.value, CallError) else CallError(caught.value)
    assert (error.code.name, error.reason) == (code, reason), str(error)
    vars(refusal).update(message=str(error), metadata=error.metadata, retry_after=error.retry_after)


async def collect(stream):
    return [item async for item in stream]


async def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return its value. The time is a bound, not a measurement."""
    give_up = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < give_up, "the condition never came true"
        await asyncio.sleep(0.02)
