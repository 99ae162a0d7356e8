"""`workflow-copilot push`."""

from typing import Annotated

import typer

from workflow_copilot.cli.account.pushing import Pusher
from workflow_copilot.cli.account.sending import AllowOption, AllowWarningsOption, allowed_kinds
from workflow_copilot.cli.account.session import FolderArgument, Session, run_session
from workflow_copilot.cli.connect import ServerOption
from workflow_copilot.cli.inputs import EXIT_TROUBLE
from workflow_copilot.cli.linking import NoteOption
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.v1.workflow_pb2 import REFUSAL_KIND_STALE_BASE, REFUSAL_KIND_UNKNOWN_BASE, PublishWorkflowRequest

app = typer.Typer()


@app.command()
def push(
    folder: FolderArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be sent, and leave Skyvern alone.")
    ] = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send a folder's changed workflows to Skyvern, unless one has errors, fails a case or breaks a past run.

    It never overwrites a change made in Skyvern, and never deletes. Exits with 0 when done, 1 if a workflow was not
    pushed, and 2 if the folder or the account cannot be read.
    """

    kinds = allowed_kinds(allow, allow_warnings)
    if {REFUSAL_KIND_STALE_BASE, REFUSAL_KIND_UNKNOWN_BASE} & {*kinds}:
        fail("`push` never overwrites a change made in Skyvern; for one file, `pull --keep FILE` first", EXIT_TROUBLE)

    async def work(session: Session) -> None:
        await Pusher(session, PublishWorkflowRequest(validate_only=dry_run, allow=kinds, note=note)).push_all()

    run_session(folder, server, database, work)
