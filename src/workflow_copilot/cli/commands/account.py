"""The commands that work with a Skyvern account: import, publish, pull, status, push, releases and rollback.

This module declares their arguments. What they do is in cli/account/.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.catalog.warnings import REFUSAL_KINDS
from workflow_copilot.cli.account.lock import find_target
from workflow_copilot.cli.account.pulling import Puller, PullOptions, import_to_file, import_to_stdout
from workflow_copilot.cli.account.pushing import Pusher, find_base, publish_file
from workflow_copilot.cli.account.releases import roll_back, show_releases
from workflow_copilot.cli.account.reports import kind_name
from workflow_copilot.cli.account.session import run_session, show_status
from workflow_copilot.cli.connect import ServerOption, login_name, run_with_client
from workflow_copilot.cli.files import STANDARD_INPUT, exit_on_file_error, read_file
from workflow_copilot.cli.output import EXIT_FAILED, bad_input, fail, valid_text
from workflow_copilot.cli.running import DatabaseOption
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import RollBackWorkflowRequest

app = typer.Typer()

EXIT_WOULD_CHANGE = 3

Allowed = StrEnum("Allowed", {name: kind_name(kind) for name, kind in pb.RefusalKind.items() if kind})  # type: ignore[misc]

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
NoteOption = Annotated[
    str, typer.Option("--note", metavar="TEXT", callback=valid_text, help="A note for the release history.")
]


@app.command("import")
@exit_on_file_error(EXIT_FAILED)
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
    if not path or str(path) == STANDARD_INPUT:
        run_with_client(lambda client: import_to_stdout(client, skyvern_id, force, with_secrets), server, database)
    elif path.parent.is_dir():
        run_with_client(lambda client: import_to_file(client, skyvern_id, path, force, with_secrets), server, database)
    else:
        fail(f"cannot write {path}: its folder does not exist")


@app.command()
@exit_on_file_error(EXIT_FAILED)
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
    if exit_code and not dry_run:
        bad_input("--exit-code needs --dry-run")
    options = pb.PublishWorkflowRequest(
        validate_only=dry_run,
        allow=_allowed_kinds(allow, allow_warnings),
        force=force,
        strict=strict,
        refuse_broken=refuse_broken,
        note=note,
    )
    file = read_file(path)
    base = find_base(file, to, new)
    result = run_with_client(lambda client: publish_file(client, file, base, options), server, database, login_name())
    if exit_code and result.outcome != pb.PUBLISH_OUTCOME_UNCHANGED:
        raise typer.Exit(EXIT_WOULD_CHANGE)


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
    options = PullOptions(
        merge, _names_in_lock(folder, take or []), _names_in_lock(folder, keep or []), accepted, with_secrets
    )
    if both := options.take & options.keep:
        bad_input(f"{min(both)} is given to both --take and --keep")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        bad_input(f"cannot create the folder {folder}: {error.strerror}")
    run_session(folder, server, database, lambda session: Puller(session, options).pull_all())


@app.command()
def status(folder: FolderArgument, server: ServerOption = None, database: DatabaseOption = None) -> None:
    """Show which workflows differ between a folder and the Skyvern account.

    Exits with 0 if none does, 1 if one does, and 2 if the folder or the account cannot be read.
    """
    run_session(folder, server, database, show_status)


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
    options = pb.PublishWorkflowRequest(validate_only=dry_run, allow=_allowed_kinds(allow, allow_warnings), note=note)
    if {pb.REFUSAL_KIND_STALE_BASE, pb.REFUSAL_KIND_UNKNOWN_BASE} & {*options.allow}:
        bad_input("`push` never overwrites a change made in Skyvern; for one file, `pull --keep FILE` first")
    run_session(folder, server, database, lambda session: Pusher(session, options).push_all())


@app.command()
@exit_on_file_error(EXIT_FAILED)
def releases(
    workflow: TargetArgument,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many versions to show.")] = 20,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List a workflow's versions in Skyvern, newest first: what changed, who published it, and when."""
    skyvern_id = find_target(workflow).skyvern_id
    run_with_client(lambda client: show_releases(client, skyvern_id, limit), server, database)


@app.command()
@exit_on_file_error(EXIT_FAILED)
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
    target, kinds = find_target(workflow), _allowed_kinds(allow, allow_warnings)
    request = RollBackWorkflowRequest(to_skyvern_version=to or 0, note=note, allow=kinds, validate_only=dry_run)
    run_with_client(lambda client: roll_back(client, target, request, force), server, database, login_name())


def _allowed_kinds(allow: list[Allowed] | None, allow_warnings: bool) -> list[pb.RefusalKind.ValueType]:
    named = [pb.RefusalKind.Value(kind.name) for kind in allow or ()]
    return [*named, *REFUSAL_KINDS.values()] if allow_warnings else named


def _names_in_lock(folder: Path, paths: list[Path]) -> frozenset[str]:
    """Return each file's path relative to `folder`. It may be given relative to that or to the working directory."""
    names = set()
    for path in paths:
        places = [place.parent.resolve() / place.name for place in (path, folder / path) if place.is_file()]
        inside = [place for place in places if place.is_relative_to(folder.resolve())]
        if not inside:
            bad_input(f"there is no file {path} in {folder}")
        names.add(inside[0].relative_to(folder.resolve()).as_posix())
    return frozenset(names)
