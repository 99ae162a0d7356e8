"""What the commands that use the event loop share."""

import asyncio
from collections.abc import Coroutine
from typing import Annotated, Any, NoReturn, TypeVar

import typer
import uvloop

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError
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
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return runner.run(main)
    except SettingsError as error:
        fail(" ".join(str(error).split()), 2)
    except ServiceError as error:
        fail(error.message)
