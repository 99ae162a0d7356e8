"""`workflow-copilot pull`."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account.pulling import Choices, Puller, WithSecretsOption
from workflow_copilot.cli.account.session import FolderArgument, Session, run_session
from workflow_copilot.cli.connect import ServerOption
from workflow_copilot.cli.inputs import EXIT_TROUBLE
from workflow_copilot.cli.running import DatabaseOption, fail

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
