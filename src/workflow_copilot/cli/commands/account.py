"""The commands that work with a Skyvern account: import, publish, pull, status, push, releases and rollback."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account.kinds import Allowed
from workflow_copilot.cli.options import DatabaseOption, ServerOption

app = typer.Typer()

FolderArgument = Annotated[
    Path, typer.Argument(metavar="FOLDER", help="The folder that holds the workflow files and their skyvern.lock.")
]
TargetArgument = Annotated[
    str, typer.Argument(metavar="FILE|WPID", help="A file that a skyvern.lock lists, or the workflow's id in Skyvern.")
]
WithSecretsOption = Annotated[
    bool, typer.Option("--with-secrets", help="Write real secrets instead of placeholders. Keep such files out of git.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
AllowOption = Annotated[
    list[Allowed] | None,
    typer.Option(
        "--allow", metavar="KIND", help="Go ahead despite a refusal of this kind, such as broken-run. Can be repeated."
    ),
]
AllowWarningsOption = Annotated[
    bool, typer.Option("--allow-warnings", help="Go ahead despite warnings, such as that a schedule would break.")
]
NoteOption = Annotated[str, typer.Option("--note", metavar="TEXT", help="A note for the release history.")]


@app.command("import")
def import_workflow(
    skyvern_id: Annotated[str, typer.Argument(metavar="WPID", help="The workflow's id in Skyvern, wpid_...")],
    path: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The file to write. By default, standard output.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite unpublished changes, in the file and in the service.")
    ] = False,
    with_secrets: WithSecretsOption = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Copy one workflow from Skyvern into a file, as `pull` does, and record its version in skyvern.lock."""
    from workflow_copilot.cli.actions import account as action

    action.import_workflow(skyvern_id, path, force, with_secrets, server, database)


@app.command()
def publish(
    path: Annotated[str, typer.Argument(metavar="FILE", help="The workflow file; - is standard input.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="WPID", help="The Skyvern workflow to update. By default, the one in skyvern.lock."),
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Create a workflow in Skyvern, and print its id.")] = False,
    dry_run: DryRunOption = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite newer changes, in Skyvern or from an accepted proposal.")
    ] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Also refuse if a past successful run would now skip a write request or hide a failure."
        ),
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="With --dry-run, exit with 3 if Skyvern would change.")
    ] = False,
    refuse_broken: Annotated[
        bool,
        typer.Option(
            "--refuse-broken", help="Refuse a file that breaks a past run, even if Skyvern's version breaks it too."
        ),
    ] = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send one file to Skyvern, as `push` does, and record the new version in skyvern.lock."""
    from workflow_copilot.cli.actions import account as action

    action.publish(
        path, to, new, dry_run, allow, allow_warnings, force, strict, exit_code, refuse_broken, note, server, database
    )


@app.command()
def pull(
    folder: FolderArgument,
    merge: Annotated[
        bool, typer.Option("--merge", help="If a workflow changed both here and in Skyvern, combine the changes.")
    ] = False,
    take: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Discard this file's changes, and take Skyvern's version. Can be repeated."),
    ] = None,
    keep: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Keep this file, so that `push` overwrites Skyvern's. Can be repeated."),
    ] = None,
    accepted: Annotated[
        bool, typer.Option("--accepted", help="Also apply the proposals that were accepted but not yet published.")
    ] = False,
    with_secrets: WithSecretsOption = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write every workflow of the Skyvern account into a folder, keeping the files' comments and layout.

    A secret is written as a placeholder, which `push` fills in again from Skyvern's copy.

    Exits with 0 when done, 1 if a workflow was skipped, and 2 if the folder or the account cannot be read.
    """
    from workflow_copilot.cli.actions import account as action

    action.pull(folder, merge, take, keep, accepted, with_secrets, server, database)


@app.command()
def status(folder: FolderArgument, server: ServerOption = None, database: DatabaseOption = None) -> None:
    """Show which workflows differ between a folder and the Skyvern account.

    Exits with 0 if none does, 1 if one does, and 2 if the folder or the account cannot be read.
    """
    from workflow_copilot.cli.actions import account as action

    action.status(folder, server, database)


@app.command()
def push(
    folder: FolderArgument,
    dry_run: DryRunOption = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send a folder's changed workflows to Skyvern, if they pass the checks.

    A workflow is refused if it has errors, fails a test case, or would make a past run fail. This command never
    overwrites a change made in Skyvern, and never deletes.

    Exits with 0 when done, 1 if a workflow was not pushed, and 2 if the folder or the account cannot be read.
    """
    from workflow_copilot.cli.actions import account as action

    action.push(folder, dry_run, allow, allow_warnings, note, server, database)


@app.command()
def releases(
    workflow: TargetArgument,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many versions to show.")] = 20,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List a workflow's versions in Skyvern, newest first: what changed, who published it, and when."""
    from workflow_copilot.cli.actions import account as action

    action.releases(workflow, limit, server, database)


@app.command()
def rollback(
    workflow: TargetArgument,
    to: Annotated[
        int | None,
        typer.Option(
            metavar="VERSION",
            min=1,
            max=2**32 - 1,
            help="The version to restore, as `releases` numbers it. By default, the previous release.",
        ),
    ] = None,
    dry_run: DryRunOption = False,
    force: Annotated[
        bool, typer.Option("--force", help="Roll back even over changes that you have not pulled or published.")
    ] = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Publish an earlier release again, and bring the file and skyvern.lock up to date."""
    from workflow_copilot.cli.actions import account as action

    action.rollback(workflow, to, dry_run, force, allow, allow_warnings, note, server, database)
