"""How a command reaches the service: at --server, or by starting one of its own."""

import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

import grpc
import typer

from workflow_copilot import telemetry
from workflow_copilot.cli.running import fail
from workflow_copilot.client import CallError, Client
from workflow_copilot.settings import ENV_PREFIX, load_settings, read_setting_file

ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="ADDRESS",
        envvar=f"{ENV_PREFIX}SERVER",
        help=f"HOST:PORT, or https://HOST:PORT for TLS. The key is {ENV_PREFIX}API_KEY. "
        "Without it, the command starts a service of its own.",
    ),
]


@contextlib.asynccontextmanager
async def connect(server: str | None, database: str | None = None, *, turns: bool = False) -> AsyncIterator[Client]:
    """A refused call ends the command with one line.

    A service of our own keeps its data in `database`, by default where `serve` does. Unless `turns`
    is set it takes over none, since a `serve` may be using that database too.
    """
    async with contextlib.AsyncExitStack() as stack:
        if server is None:
            from workflow_copilot.server.app import serve

            telemetry.configure_logs(os.environ.get(f"{ENV_PREFIX}LOG_LEVEL", "critical"))
            private = dict.fromkeys(["tls_cert", "tls_key", "tls_client_ca", "organization_header", "metrics_listen"])
            settings = load_settings(database=database, listen="127.0.0.1:0").model_copy(update=private)
            server = (await stack.enter_async_context(serve(settings, take_over=turns))).address
        client = Client(
            server.removeprefix("https://").removeprefix("http://").rstrip("/"),
            api_key=_variable("API_KEY"),
            actor=_variable("ACTOR"),
            credentials=_tls() if server.startswith("https://") else None,
        )
        try:
            yield await stack.enter_async_context(client)
        except (grpc.aio.AioRpcError, CallError) as raw:
            error = raw if isinstance(raw, CallError) else CallError(raw)
            unreachable = error.code == grpc.StatusCode.UNAVAILABLE and not error.reason
            fail(
                f"cannot reach the service at {server}"
                if unreachable
                else f"{error} [{error.reason or error.code.name}]"
            )


def _variable(name: str) -> str:
    value = os.environ.get(ENV_PREFIX + name, "").strip()
    if name in ("API_KEY", "ACTOR") and not (value.isascii() and value.isprintable()):
        fail(f"{ENV_PREFIX}{name} goes into a header, so it must be printable ASCII", 2)
    return value


def _tls() -> grpc.ChannelCredentials:
    paths = [_variable(name) for name in ("SERVER_CA", "CLIENT_KEY", "CLIENT_CERT")]
    return grpc.ssl_channel_credentials(*(read_setting_file(Path(path)) if path else None for path in paths))
