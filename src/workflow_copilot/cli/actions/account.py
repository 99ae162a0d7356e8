"""Checks the arguments of the commands that work with a Skyvern account, and hands over to cli/account/."""

from pathlib import Path

import typer

from workflow_copilot.catalog.warnings import REFUSAL_KINDS
from workflow_copilot.cli.account.kinds import Allowed
from workflow_copilot.cli.account.lock import find_target
from workflow_copilot.cli.account.pulling import Puller, PullOptions, import_to_file, import_to_stdout
from workflow_copilot.cli.account.pushing import Pusher, find_base, publish_file
from workflow_copilot.cli.account.releases import roll_back, show_releases
from workflow_copilot.cli.account.session import Session, run_session, show_status
from workflow_copilot.cli.connect import login_name, run_with_account
from workflow_copilot.cli.files import STANDARD_INPUT, exit_on_file_error, has_workflow_name, read_file
from workflow_copilot.cli.output import EXIT_FAILED, bad_input, fail, valid_text
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import RollBackWorkflowRequest

EXIT_WOULD_CHANGE = 3


@exit_on_file_error(EXIT_FAILED)
def import_workflow(
    skyvern_id: str, path: Path | None, force: bool, with_secrets: bool, server: str | None, database: str | None
) -> None:
    if has_workflow_name(Path(skyvern_id)):
        bad_input("Skyvern's id comes first: import WPID FILE")
    if not path or str(path) == STANDARD_INPUT:
        run_with_account(lambda client: import_to_stdout(client, skyvern_id, force, with_secrets), server, database)
    elif path.parent.is_dir():
        run_with_account(lambda client: import_to_file(client, skyvern_id, path, force, with_secrets), server, database)
    else:
        fail(f"cannot write {path}: its folder does not exist")


@exit_on_file_error(EXIT_FAILED)
def publish(
    path: str,
    to: str | None,
    new: bool,
    dry_run: bool,
    allow: list[Allowed] | None,
    allow_warnings: bool,
    force: bool,
    strict: bool,
    exit_code: bool,
    refuse_broken: bool,
    note: str,
    server: str | None,
    database: str | None,
) -> None:
    if exit_code and not dry_run:
        bad_input("--exit-code needs --dry-run")
    options = pb.PublishWorkflowRequest(
        validate_only=dry_run,
        allow=_allowed_kinds(allow, allow_warnings),
        force=force,
        strict=strict,
        refuse_broken=refuse_broken,
        note=valid_text(note),
    )
    file = read_file(path)
    base = find_base(file, to, new)
    result = run_with_account(lambda client: publish_file(client, file, base, options), server, database, login_name())
    if exit_code and result.outcome != pb.PUBLISH_OUTCOME_UNCHANGED:
        raise typer.Exit(EXIT_WOULD_CHANGE)


def pull(
    folder: Path,
    merge: bool,
    take: list[Path] | None,
    keep: list[Path] | None,
    accepted: bool,
    with_secrets: bool,
    server: str | None,
    database: str | None,
) -> None:
    options = PullOptions(
        merge, _names_in_lock(folder, take or []), _names_in_lock(folder, keep or []), accepted, with_secrets
    )
    if both := options.take & options.keep:
        bad_input(f"{min(both)} is given to both --take and --keep")
    try:
        if not folder.is_file():  # `run_session` says what to do about a file.
            folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        bad_input(f"cannot create the folder {folder}: {error.strerror}")
    run_session(folder, server, database, lambda session: Puller(session, options).pull_all())


def status(folder: Path, server: str | None, database: str | None) -> None:
    run_session(folder, server, database, show_status)


def push(
    folder: Path,
    dry_run: bool,
    allow: list[Allowed] | None,
    allow_warnings: bool,
    note: str,
    server: str | None,
    database: str | None,
) -> None:
    options = pb.PublishWorkflowRequest(
        validate_only=dry_run, allow=_allowed_kinds(allow, allow_warnings), note=valid_text(note)
    )
    if {pb.REFUSAL_KIND_STALE_BASE, pb.REFUSAL_KIND_UNKNOWN_BASE} & {*options.allow}:
        bad_input("`push` never overwrites a change made in Skyvern; for one file, `pull --keep FILE` first")

    async def push_all(session: Session) -> None:
        # Otherwise a wrong path would pass in CI, with nothing released.
        if not session.lock.path.exists() and not any(item.name for item in session.items):
            bad_input(f"{folder} holds no workflow to push. If a subfolder has its own skyvern.lock, give that folder")
        await Pusher(session, options).push_all()

    run_session(folder, server, database, push_all)


@exit_on_file_error(EXIT_FAILED)
def releases(workflow: str, limit: int, server: str | None, database: str | None) -> None:
    skyvern_id = find_target(workflow).skyvern_id
    run_with_account(lambda client: show_releases(client, skyvern_id, limit), server, database)


@exit_on_file_error(EXIT_FAILED)
def rollback(
    workflow: str,
    to: int | None,
    dry_run: bool,
    force: bool,
    allow: list[Allowed] | None,
    allow_warnings: bool,
    note: str,
    server: str | None,
    database: str | None,
) -> None:
    target, kinds = find_target(workflow), _allowed_kinds(allow, allow_warnings)
    request = RollBackWorkflowRequest(
        to_skyvern_version=to or 0, note=valid_text(note), allow=kinds, validate_only=dry_run
    )
    run_with_account(lambda client: roll_back(client, target, request, force), server, database, login_name())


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
