"""How the operator's commands reach AdminService: at --server, or directly on the database."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from workflow_copilot import encryption, telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.cli.running import fail, run
from workflow_copilot.resources import Resources
from workflow_copilot.server.admin import AdminService
from workflow_copilot.settings import ENV_PREFIX, load_settings
from workflow_copilot.store import open_database, organizations
from workflow_copilot.workers.pool import Workers

OperatorServerOption = Annotated[
    str | None,
    typer.Option(
        "--server",
        metavar="ADDRESS",
        help=f"A running service, in place of --database. The key is {ENV_PREFIX}OPERATOR_KEY.",
    ),
]


def checked_name(name: str | None) -> str | None:
    if name is not None and not organizations.NAME.fullmatch(name):
        raise typer.BadParameter(f"use {organizations.NAME_IN_WORDS}")
    return name


class Operator:
    def __init__(self, server: str | None, database: str | None, create: bool = False) -> None:
        """`create` lets a SQLite file that was named be made."""
        if server and database:
            fail("give --server or --database, not both", 2)
        # The variable for the server may be set for other commands, by someone who means the database here.
        if not server and not database and os.environ.get(f"{ENV_PREFIX}OPERATOR_KEY"):
            server = os.environ.get(f"{ENV_PREFIX}SERVER")
        self.server = server
        self._database = database
        self._create = create or database is None

    def call(self, method: str, request: Any) -> Any:
        return self.pages(method, request)[0]

    def pages(self, method: str, request: Any) -> list[Any]:
        async def ask() -> list[Any]:
            async with self._remote(method) if self.server else self._direct(method) as call:
                responses = [await call(request)]
                while token := getattr(responses[-1], "next_page_token", ""):
                    request.page_token = token
                    responses.append(await call(request))
            return responses

        return run(ask())

    @contextlib.asynccontextmanager
    async def _remote(self, method: str) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
        from workflow_copilot.cli.connect import connect, login_name

        async with connect(self.server, actor=login_name(), key_variable="OPERATOR_KEY") as client:
            yield getattr(client.admin, method)

    @contextlib.asynccontextmanager
    async def _direct(self, method: str) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
        telemetry.configure_logs("error")  # Or they would go to standard output, where scripts read a key.
        settings = load_settings(database=self._database)
        database = await open_database(settings.database, create=self._create)
        workers = Workers(1)  # Its process starts only if it is given a job.
        service = AdminService(Resources(settings, database, workers, model=None), key_folder=Path(Path.cwd().anchor))
        serve = getattr(service, method)
        try:
            await encryption.encrypt_stored_keys(database, settings, is_service=False)
            yield lambda request: serve(request, Caller.operator(os.environ.get(f"{ENV_PREFIX}ACTOR", "")))
        finally:
            await workers.close()
            await database.close()
