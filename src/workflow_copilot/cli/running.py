"""What the commands that use the event loop share."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError, load_settings
from workflow_copilot.store import Tx, open_database
from workflow_copilot.text import printable

T = TypeVar("T")

DatabaseOption = Annotated[
    str | None, typer.Option("--database", metavar="URL", help="As for `serve`: sqlite:///PATH or postgresql://...")
]


def fail(message: str, status: int = 1) -> NoReturn:
    typer.echo(f"workflow-copilot: {printable(message)}", err=True)
    raise typer.Exit(status)


def run(main: Coroutine[Any, Any, T]) -> T:
    """A wrong setting or a refusal ends the command with one line."""
    if sys.platform == "win32":
        new_loop = None
    else:
        from uvloop import new_event_loop as new_loop
    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(main)
    except SettingsError as error:
        fail(" ".join(str(error).split()), 2)
    except ServiceError as error:
        fail(error.message)


def on_database(url: str | None, query: Callable[[Tx], Awaitable[T]], create: bool = False) -> T:
    """For the operator's commands, which work on the database directly."""

    async def transact() -> T:
        database = await open_database(load_settings(database=url).database, create=create or url is None)
        try:
            return await database.write(query)
        finally:
            await database.close()

    return run(transact())
