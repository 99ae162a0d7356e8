"""Connects `chat` to a service, and starts the conversation, which is in cli/terminal/."""

import asyncio
import contextlib
import os
import signal
import sqlite3
import sys
from pathlib import Path

import typer

from workflow_copilot.cli.account.linking import find_linked
from workflow_copilot.cli.account.lock import find_locked
from workflow_copilot.cli.connect import connect, private_folder
from workflow_copilot.cli.files import (
    STANDARD_INPUT,
    FileError,
    exit_on_file_error,
    has_workflow_name,
    is_cases_file,
    read_file,
    workflow_beside,
)
from workflow_copilot.cli.output import bad_input
from workflow_copilot.cli.running import run
from workflow_copilot.cli.terminal import slash_commands
from workflow_copilot.cli.terminal.conversation import Conversation, ExitCode
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.earlier_chat import KeptDatabase, chat_to_continue
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.workflow.wording import quote


@exit_on_file_error()
def chat(
    file: Path,
    message: str | None,
    yes: bool,
    continues: bool,
    server: str | None,
    link: str | None,
    attach: list[Path] | None,
    select: list[str] | None,
    run_id: str,
    incident: str,
    allow_test_run: bool,
    allow_live_pages: bool,
    test_parameters: str,
) -> None:
    if _is_a_message(file, message):
        bad_input(f'there is no file {quote(str(file))}. The file comes first: chat FILE.yaml "MESSAGE"')
    if is_cases_file(file):
        bad_input(f"{file} holds test cases; give their workflow, {workflow_beside(file)}")
    interactive = sys.stdin.isatty() and sys.stdout.isatty() and message != STANDARD_INPUT
    if message is None and not (interactive or incident or continues):
        bad_input("MESSAGE is needed when there is no terminal; - reads it from standard input")
    if continues and incident:
        bad_input("--incident goes on with the incident's own chat, so leave out --continue")
    if link and not server:
        bad_input("--link needs --server")
    try:
        document = Document(file, Screen().note)
        if message == STANDARD_INPUT:
            message = read_file(STANDARD_INPUT).text
        first = SendMessageRequest(
            message=message or "",
            auto_accept=yes,
            run_id=run_id,
            incident_id=incident,
            allow_test_run=allow_test_run,
            allow_live_pages=allow_live_pages,
            test_parameters_json=test_parameters,
            selected_block_labels=select,
        )
        slash_commands.attach(first, attach or [])
    except UnicodeError:
        bad_input("the arguments are not valid UTF-8")
    if message is not None and not message.strip():
        bad_input("MESSAGE is empty")
    raise typer.Exit(run(_chat(document, first, server, link, continues, interactive)))


def _is_a_message(file: Path, message: str | None) -> bool:
    """Return whether FILE seems to be the message, which would otherwise become the name of a new workflow."""
    if os.path.lexists(file):
        return False
    names_a_workflow = message is not None and os.path.lexists(message) and has_workflow_name(Path(message))
    return names_a_workflow or (" " in file.name and not has_workflow_name(file))


async def _chat(
    document: Document,
    first: SendMessageRequest,
    server: str | None,
    link: str | None,
    continues: bool,
    interactive: bool,
) -> int:
    _cancel_on_hangup()
    screen, keyboard = Screen(), None
    if interactive:
        from workflow_copilot.cli.terminal.keyboard import Keyboard  # prompt_toolkit is slow to import.

        keyboard = Keyboard()
    with contextlib.suppress(asyncio.CancelledError), contextlib.ExitStack() as stack:
        kept = None if server or first.incident_id else KeptDatabase(document, stack.enter_context(private_folder()))
        if kept:
            kept.restore()
            _note_unseen_runs(document, screen)
        is_for_model = interactive or not first.message.startswith("/")
        async with connect(server, kept.url if kept else None, scratch=kept is not None, warm=is_for_model) as client:
            is_linkable = server and not first.incident_id
            if is_linkable and (linked := await find_linked(client, Path(document.name), document.text, link)):
                document.link(linked)
                skyvern_id = linked.skyvern_link.skyvern_workflow_id
                screen.note(f"{document.name} is Skyvern's {skyvern_id}. This chat publishes nothing.")
            earlier = None
            if not first.incident_id:
                earlier = await chat_to_continue(client, document, is_asked_for=continues, keeps_others=not kept)
            if continues and not earlier:
                where = "on this server" if server else "without --server, or it has expired"
                bad_input(f"there is no chat to continue: {document.name} has had none {where}")
            conversation = Conversation(client, document, screen, keyboard, first, has_own_service=not server)
            outcome = await conversation.run(earlier)
        if kept and outcome != ExitCode.CANCELLED:
            try:
                kept.keep()
            except (OSError, sqlite3.Error) as error:
                screen.note(f"This chat could not be kept for --continue: {error}", "yellow")
        return outcome
    return ExitCode.CANCELLED


def _note_unseen_runs(document: Document, screen: Screen) -> None:
    """Tell the user of a file from Skyvern that a chat with no server lacks the runs that other commands have."""
    with contextlib.suppress(FileError):  # Such a chat does not need the lock.
        if target := find_locked(Path(document.name)):
            screen.note(
                f"{document.name} is Skyvern's {target.skyvern_id}, but this chat does not have its past runs. "
                "To prove a change on them, start `workflow-copilot serve` and give --server."
            )


def _cancel_on_hangup() -> None:
    """Cancel the current task on SIGHUP or SIGTERM, so that it saves any open proposal and deletes temporary files."""
    if task := asyncio.current_task():
        for number in (signal.SIGHUP, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
