"""`workflow-copilot pull`.

`workflow-copilot import`.

`workflow-copilot status`.
"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.catalog.copies import last_seen
from workflow_copilot.cli.account.linking import copy_of
from workflow_copilot.cli.account.pulling import Choices, Puller, WithSecretsOption, import_into_service, pull_file
from workflow_copilot.cli.account.session import FolderArgument, Session, problem_of, run_session
from workflow_copilot.cli.account.survey import Item, State
from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import STANDARD_INPUT
from workflow_copilot.cli.output import EXIT_TROUBLE, fail, say, tell
from workflow_copilot.cli.running import DatabaseOption, run_on_files
from workflow_copilot.skyvern.placeholders import mask
from workflow_copilot.text import plural

app = typer.Typer()


@app.command()
def pull(
    folder: FolderArgument,
    merge: Annotated[bool, typer.Option("--merge", help="Where both sides changed, combine the changes.")] = False,
    take: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Give up this file's changes. Can be repeated.")
    ] = None,
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Keep this file, for `push` to send over Skyvern's change. Can be repeated."),
    ] = None,
    accepted: Annotated[
        bool, typer.Option("--accepted", help="Also take proposals that were accepted and not published.")
    ] = False,
    with_secrets: WithSecretsOption = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write every workflow of the Skyvern account into a folder, keeping the files' comments and layout.

    A secret is written as a placeholder, which `push` fills in again from Skyvern's copy.

    Exits with 0 when done, 1 if a workflow was passed over, and 2 if the folder or the account cannot be read.
    """
    choices = Choices(merge, _names(folder, take or []), _names(folder, keep or []), accepted, with_secrets)
    if both := choices.take & choices.keep:
        fail(f"{min(both)} is given to both --take and --keep", EXIT_TROUBLE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        fail(f"cannot create the folder {folder}: {error.strerror}", EXIT_TROUBLE)

    async def work(session: Session) -> None:
        await Puller(session, choices).pull_all()

    run_session(folder, server, database, work)


def _names(folder: Path, paths: list[Path]) -> frozenset[str]:
    """A file may be named from here, or as `status` shows it."""
    names = set()
    for path in paths:
        places = [place.parent.resolve() / place.name for place in (path, folder / path) if place.is_file()]
        inside = [place for place in places if place.is_relative_to(folder.resolve())]
        if not inside:
            fail(f"there is no file {path} in {folder}", EXIT_TROUBLE)
        names.add(inside[0].relative_to(folder.resolve()).as_posix())
    return frozenset(names)


@app.command("import")
def import_workflow(
    skyvern_id: Annotated[str, typer.Argument(metavar="WPID", help="Skyvern's id of the workflow, wpid_...")],
    path: Annotated[Path | None, typer.Argument(metavar="FILE", help="By default, standard output.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace changes that were not published.")] = False,
    with_secrets: WithSecretsOption = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Bring one workflow from Skyvern into a file, as `pull` does, and note its base in skyvern.lock."""

    async def main() -> None:
        if path and not path.parent.is_dir():
            fail(f"cannot write {path}: its folder does not exist")
        async with connect(server, database) as client:
            if path and str(path) != STANDARD_INPUT:
                await pull_file(client, skyvern_id, path, force, with_secrets)
                return
            workflow = await import_into_service(client, skyvern_id, force)
        sys.stdout.buffer.write((workflow.yaml if with_secrets else mask(workflow.yaml)).encode())
        where = f"{workflow.workflow_id}, version {workflow.version}"
        tell(f"Imported {copy_of(last_seen(workflow.skyvern_link))} (stored as {where}).")

    run_on_files(main)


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
