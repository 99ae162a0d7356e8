"""The flags that say which service a command calls."""

from typing import Annotated

import typer

from workflow_copilot import ENV_PREFIX
from workflow_copilot.server.job_modules import JOB_MODULES
from workflow_copilot.workers.pool import prepare_workers


def _prepare_own_service(server: str | None) -> str | None:
    """Without a server, have the workers' modules load while the command imports its own."""
    if server is None:
        prepare_workers(JOB_MODULES)
    return server


ServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="ADDRESS",
        envvar=f"{ENV_PREFIX}SERVER",
        callback=_prepare_own_service,
        help="A running service: HOST:PORT, or https://HOST:PORT for TLS. "
        f"The API key is read from {ENV_PREFIX}API_KEY. Without this flag, the command starts a service of its own.",
    ),
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        help="The database to use without --server: sqlite:///PATH or postgresql://... The default is that of `serve`.",
    ),
]
