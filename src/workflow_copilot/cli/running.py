"""What the commands that use the event loop share."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar

import typer
import uvloop

from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.output import fail
from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import SettingsError

T = TypeVar("T")

DatabaseOption = Annotated[
    str | None, typer.Option("--database", metavar="URL", help="As for `serve`: sqlite:///PATH or postgresql://...")
]


def run(main: Coroutine[Any, Any, T]) -> T:
    """A wrong setting or a refusal ends the command with one line."""
    try:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            return runner.run(main)
    except SettingsError as error:
        fail(" ".join(str(error).split()), 2)
    except ServiceError as error:
        fail(error.message)


def run_on_files(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        run(main())
    except FileError as error:
        fail(str(error))
