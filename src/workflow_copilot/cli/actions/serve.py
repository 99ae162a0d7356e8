"""Runs the service until a signal stops it."""

import asyncio
import gc
import os
import signal
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.cli.running import run
from workflow_copilot.settings import load_settings


def serve(given: dict[str, Any]) -> None:
    gc.disable()  # The imports make next to no garbage. It is enabled again once the server has started.
    run(_serve(given))


async def _serve(given: dict[str, Any]) -> None:
    settings = load_settings(**given)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's own log lines are not JSON.
    from workflow_copilot.server import app as server

    telemetry.configure_logs(settings.log_level, settings.log_content)
    telemetry.configure_traces()
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with server.serve(settings):
        server.tune_garbage_collector()
        await stop.wait()
