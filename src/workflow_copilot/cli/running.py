"""Helpers for the commands that run an event loop. This module does not import grpc."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import uvloop

from workflow_copilot.cli.output import bad_input, fail
from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run a command's coroutine on uvloop. A wrong setting or a ServiceError ends the command with a one-line error."""
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return runner.run(main)
    except SettingsError as error:
        bad_input(" ".join(str(error).split()))
    except ServiceError as error:
        fail(error.message)


async def pages(call: Callable[[Any], Awaitable[T]], request: Any) -> AsyncIterator[T]:
    """Yield every page of a list RPC, updating `request.page_token`. An RPC without pages yields its one response."""
    while True:
        yield (page := await call(request))
        if not (token := getattr(page, "next_page_token", "")):
            return
        request.page_token = token
