"""`workflow-copilot status`."""

import typer

from workflow_copilot.cli.account.session import FolderArgument, Session, problem_of, run_session
from workflow_copilot.cli.account.survey import Item, State
from workflow_copilot.cli.connect import ServerOption
from workflow_copilot.cli.linking import say
from workflow_copilot.cli.running import DatabaseOption
from workflow_copilot.text import plural

app = typer.Typer()


@app.command()
def status(folder: FolderArgument, server: ServerOption = None, database: DatabaseOption = None) -> None:
    """Say what differs between a folder and the Skyvern account.

    Exits with 0 if they are in step, 1 if not, and 2 if either cannot be read.
    """
    run_session(folder, server, database, _show)


async def _show(session: Session) -> None:
    items = [item for item in session.items if item.state is not State.GONE]
    apart = [item for item in items if item.state is not State.IN_STEP]
    for item in apart:
        say(f"{item.state.value:<14} {item}{_detail(item)}")
    session.left_undone = len(apart)
    total = plural(len(items), "workflow")
    say(f"{len(apart):,} of {total} out of step." if apart else f"In step with Skyvern: {total}.")


def _detail(item: Item) -> str:
    if item.state is State.UNREADABLE:
        return f": {problem_of(item)}"
    if item.state not in (State.CHANGED_THERE, State.BOTH) or not item.copy:
        return ""
    now = item.copy.revision
    if not item.entry:
        return f" (not in the lock; {now.skyvern_workflow_id} has its title)"
    if item.entry.version == now.skyvern_version:
        return f" (Skyvern's version {now.skyvern_version} was edited)"
    return f" (Skyvern went from version {item.entry.version} to {now.skyvern_version})"
