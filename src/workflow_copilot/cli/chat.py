"""`chat`."""

import asyncio
import contextlib
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import STANDARD_INPUT, FileError, read_workflow
from workflow_copilot.cli.running import fail, run
from workflow_copilot.cli.terminal.conversation import Conversation, Outcome
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.keyboard import Keyboard
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest

app = typer.Typer()


@app.command()
def chat(
    file: Annotated[Path, typer.Argument(help="The workflow. One that does not exist is written from nothing.")],
    message: Annotated[
        str | None, typer.Argument(help="What you want; - reads it from standard input. Leave it out to converse.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Accept proposals, unless the service holds one.")] = False,
    server: ServerOption = None,
    run_id: Annotated[str, typer.Option(metavar="ID", help="A run to debug.")] = "",
    allow_test_run: Annotated[
        bool, typer.Option("--allow-test-run", help="Let the model run its draft on Skyvern, on real sites.")
    ] = False,
    test_parameters: Annotated[
        str, typer.Option(metavar="JSON", help="An object of parameters for test runs. By default, those of --run-id.")
    ] = "",
) -> None:
    """Change a workflow file by describing the change.

    Exits with 0 when done, 1 on a failure, 2 on wrong usage, 3 if a person must decide, and 130 if cancelled.
    """
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and message != STANDARD_INPUT
    if message is None and not interactive:
        fail("MESSAGE is needed when there is no terminal; - reads it from standard input", 2)
    try:
        document = Document(file)
        if message == STANDARD_INPUT:
            message = read_workflow(STANDARD_INPUT).text
        first = SendMessageRequest(
            message=message or "",
            auto_accept=yes,
            run_id=run_id,
            allow_test_run=allow_test_run,
            test_parameters_json=test_parameters,
        )
    except FileError as error:
        fail(str(error), 2)
    except UnicodeError:
        fail("the arguments are not valid UTF-8", 2)
    if message is not None and not message.strip():
        fail("MESSAGE is empty", 2)
    raise typer.Exit(run(_chat(document, first, server, Keyboard() if interactive else None)))


async def _chat(document: Document, first: SendMessageRequest, server: str | None, keyboard: Keyboard | None) -> int:
    _unwind_on_hangup()
    with contextlib.suppress(asyncio.CancelledError):
        async with connect(server, scratch=True) as client:
            return await Conversation(client, document, Screen(), keyboard, first).run()
    return Outcome.CANCELLED


def _unwind_on_hangup() -> None:
    """After a closed terminal or a `kill`, too, an open proposal is saved and the private database is removed."""
    if sys.platform != "win32" and (task := asyncio.current_task()):
        for number in (signal.SIGHUP, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
