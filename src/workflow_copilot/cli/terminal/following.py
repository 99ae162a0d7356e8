"""Follows one stream of a turn until the turn is at rest, with Ctrl-C to cancel it and typed lines to steer it."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterator

import grpc

from workflow_copilot.cli.terminal.view import TurnView
from workflow_copilot.client import CallError, Client
from workflow_copilot.client.calls import Events
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest
from workflow_copilot.v1.turn_pb2 import TurnEvent


async def follow(client: Client, events: Events, view: TurnView) -> TurnEvent:
    """Returns the closing event. A second Ctrl-C cancels the calling task, for when the service does not answer."""
    last = TurnEvent()
    started, interrupted = asyncio.Event(), asyncio.Event()
    caller = asyncio.current_task()

    def interrupt() -> None:
        if interrupted.is_set() and caller:
            caller.cancel()
        interrupted.set()
        view.status("Cancelling; Ctrl-C again leaves at once")

    def dropped(error: CallError) -> None:
        if not interrupted.is_set():
            view.status(f"{error if error.reason else 'The connection was lost'}; attaching again")

    async def cancel_when_asked() -> None:
        await interrupted.wait()
        await started.wait()
        while True:  # Until the stream shows that the turn is at rest.
            with contextlib.suppress(grpc.aio.AioRpcError):
                await client.copilot.CancelTurn(CancelTurnRequest(turn_id=last.turn_id))
            await asyncio.sleep(1)

    async def steer() -> None:
        await started.wait()
        await view.ahead.steer(client, last.turn_id)

    client.on_drop = dropped
    cancelling, steering = asyncio.create_task(cancel_when_asked()), asyncio.create_task(steer())
    try:
        with _on_ctrl_c(interrupt), view.live():
            async with contextlib.aclosing(events):
                async for last in events:
                    started.set()
                    view.show(last)
        await view.ahead.settle()
    finally:
        cancelling.cancel()
        steering.cancel()
    return last


@contextlib.contextmanager
def _on_ctrl_c(handle: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(handle))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
