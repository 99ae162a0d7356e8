"""Connects a command to the service: to the one at --server, or else to one that it starts in its own process."""

import contextlib
import getpass
import os
import re
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

import grpc

from workflow_copilot import telemetry
from workflow_copilot.cli.output import bad_input, fail
from workflow_copilot.cli.running import run
from workflow_copilot.client import CallError, Client
from workflow_copilot.settings import ENV_PREFIX, load_settings, read_setting_file
from workflow_copilot.text import one_line

T = TypeVar("T")


def run_with_client(
    work: Callable[[Client], Awaitable[T]],
    server: str | None,
    database: str | None,
    actor: str = "",
    *,
    with_turns: bool = True,
) -> T:
    """Connect as `connect` does, and run `work` with the client on a new event loop."""

    async def main() -> T:
        async with connect(server, database, actor=actor, with_turns=with_turns) as client:
            return await work(client)

    return run(main())


def run_with_account(
    work: Callable[[Client], Awaitable[T]], server: str | None, database: str | None, actor: str = ""
) -> T:
    """Run work that calls only WorkflowService and AccountService, for which a service starts sooner."""
    return run_with_client(work, server, database, actor, with_turns=False)


@contextlib.contextmanager
def ignoring(reason: str) -> Iterator[None]:
    """Suppress a gRPC error whose ErrorReason is `reason`, such as "STALE_VERSION"."""
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if CallError(error).reason != reason:
            raise


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="workflow-copilot-") as folder:
        yield Path(folder)


@contextlib.asynccontextmanager
async def connect(
    server: str | None,
    database: str | None = None,
    *,
    scratch: bool = False,
    warm: bool = False,
    with_turns: bool = True,
    actor: str = "",
    key_variable: str = "API_KEY",
    **settings: str | None,
) -> AsyncIterator[Client]:
    """Yield a client of the service. If a call fails and nobody handles it, the command ends with a one-line error.

    Without `server`, a service is started in this process. It keeps its data in `database`, which has the same default
    as for `serve`. With `scratch`, no other process uses the database, which by default is in a private folder that is
    removed afterwards. For `warm` and `with_turns`, see `server.app.serve`. WORKFLOW_COPILOT_ACTOR overrides `actor`.
    """
    async with contextlib.AsyncExitStack() as stack:
        api_key = _variable(key_variable)
        if server is None:
            if scratch and not database:
                database = f"sqlite:///{stack.enter_context(private_folder()) / 'scratch.sqlite3'}"
            own_key = secrets.token_hex()  # A key is needed, since the machine's other users can reach the port.
            server = await stack.enter_async_context(
                _own_service(own_key, scratch, warm, with_turns, database=database, **settings)
            )
            api_key = own_key if scratch else api_key or own_key
        client = Client(
            server.removeprefix("https://").removeprefix("http://").rstrip("/"),
            api_key=api_key,
            actor=_variable("ACTOR") or actor,
            credentials=_tls() if server.startswith("https://") else None,
        )
        try:
            yield await stack.enter_async_context(client)
        except (grpc.aio.AioRpcError, CallError) as raw:
            error = raw if isinstance(raw, CallError) else CallError(raw)
            if error.code == grpc.StatusCode.UNAVAILABLE and not error.reason:
                fail(f"cannot reach the service at {server}: {_last_error(error)}")
            advice = f"; set {ENV_PREFIX}{key_variable}" if error.reason == "UNAUTHENTICATED" else ""
            fail(f"{error}{advice} [{error.reason or error.code.name}]")


def _last_error(error: CallError) -> str:
    """Return gRPC's words for why a connection failed, such as a refused certificate, without their preamble."""
    return re.sub(
        r"^failed to connect to all addresses; last error: \w+: (ipv[46]:\S+ )?", "", one_line(str(error), 300)
    )


@contextlib.asynccontextmanager
async def _own_service(
    key: str, is_scratch: bool, warm: bool, with_turns: bool, **given: str | None
) -> AsyncIterator[str]:
    """Start the service in this process on a free loopback port, and yield its address.

    It resumes unfinished turns only in a temporary database, since in any other a `serve` process may be running them.
    """
    from workflow_copilot.server.app import serve

    telemetry.configure_logs(os.environ.get(f"{ENV_PREFIX}LOG_LEVEL", "critical"))
    private = dict.fromkeys(
        ["tls_cert", "tls_key", "tls_client_ca", "organization_header", "operator_key", "metrics_listen"]
    )
    settings = load_settings(listen="127.0.0.1:0", **given).model_copy(update=private)
    async with serve(settings, take_over=is_scratch, own_key=key, warm=warm, with_turns=with_turns) as serving:
        yield serving.address


def _variable(name: str) -> str:
    """Return the environment variable WORKFLOW_COPILOT_<name>, or ""."""
    value = os.environ.get(ENV_PREFIX + name, "").strip()
    if name in ("API_KEY", "OPERATOR_KEY", "ACTOR") and not (value.isascii() and value.isprintable()):
        bad_input(f"{ENV_PREFIX}{name} goes into a header, so it must be printable ASCII")
    return value


def login_name() -> str:
    """Return the user's login name in ASCII, so that it can go into a header, or "" if there is none."""
    try:
        return ascii(getpass.getuser())[1:-1]
    except (KeyError, OSError):  # A container's user may have no name.
        return ""


def _tls() -> grpc.ChannelCredentials:
    paths = [_variable(name) for name in ("SERVER_CA", "CLIENT_KEY", "CLIENT_CERT")]
    return grpc.ssl_channel_credentials(*(read_setting_file(Path(path)) if path else None for path in paths))
