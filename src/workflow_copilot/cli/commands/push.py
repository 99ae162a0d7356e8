"""`workflow-copilot push`."""

from typing import Annotated

import typer

from workflow_copilot.cli.account.pushing import Pusher
from workflow_copilot.cli.account.session import FolderArgument, Session, run_session
from workflow_copilot.cli.connect import ServerOption
from workflow_copilot.cli.linking import NoteOption
from workflow_copilot.cli.running import DatabaseOption

app = typer.Typer()


@app.command()
def push(
    folder: FolderArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be sent, and change nothing.")] = False,
    allow_warnings: Annotated[
        bool, typer.Option("--allow-warnings", help="Push even what breaks a schedule, or looks like another workflow.")
    ] = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Check a folder's changed workflows, run their cases, and send them to Skyvern.

    It never overwrites a change made in Skyvern, and never deletes. Exits with 0 when done, 1 if a workflow was not
    pushed, and 2 if the folder or the account cannot be read.
    """

    async def work(session: Session) -> None:
        await Pusher(session, dry_run, allow_warnings, note).push_all()

    run_session(folder, server, database, work)
