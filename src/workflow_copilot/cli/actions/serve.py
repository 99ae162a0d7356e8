"""Runs the service until a signal stops it."""

import asyncio
import gc
import os
import signal
from typing import Any

from workflow_copilot import telemetry
from workflow_copilot.cli.running import run
from workflow_copilot.settings import ENV_PREFIX, Settings, load_settings


def serve(given: dict[str, Any]) -> None:
    gc.disable()  # The imports make next to no garbage. It is enabled again once the server has started.
    run(_serve(given))


async def _serve(given: dict[str, Any]) -> None:
    settings = load_settings(**given)
    from workflow_copilot.server import app as server

    telemetry.configure_logs(settings.log_level, settings.log_content)
    telemetry.configure_traces()
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with server.serve(settings):
        server.tune_garbage_collector()
        _warn_of_variables()
        await stop.wait()


def _warn_of_variables() -> None:
    """Log the variables that will not have the effect that the operator meant."""
    from rapidfuzz.distance import OSA

    from workflow_copilot.browser import chromium

    known = [*map(str.upper, Settings.model_fields), "CHROMIUM", "CHROMIUM_SANDBOX"]
    for name in (variable.removeprefix(ENV_PREFIX) for variable in os.environ if variable.startswith(ENV_PREFIX)):
        # Only near misses count, since the commands and Kubernetes have variables with this prefix too.
        meant = max(known, key=lambda choice: OSA.normalized_similarity(name.upper(), choice))
        if 0.75 <= OSA.normalized_similarity(name.upper(), meant) < 1:
            telemetry.log.warning("unknown variable", variable=ENV_PREFIX + name, did_you_mean=ENV_PREFIX + meant)
    if os.environ.get(chromium.PATH_VARIABLE) and (why := chromium.why_unavailable()):
        telemetry.log.warning("pages cannot be replayed", problem=why)
