"""`workflow-copilot push`.

`workflow-copilot publish`.
"""

from typing import Annotated

import grpc
import typer

from workflow_copilot.cli.account.linking import copy_of
from workflow_copilot.cli.account.lock import Lock, hash_of, place_for
from workflow_copilot.cli.account.pushing import (
    AllowOption,
    AllowWarningsOption,
    FileSender,
    NoteOption,
    Pusher,
    Refused,
    allowed_kinds,
    report_outcome,
    what_was_not_kept,
)
from workflow_copilot.cli.account.session import FolderArgument, Session, run_session
from workflow_copilot.cli.connect import ServerOption, connect, login_name
from workflow_copilot.cli.files import WorkflowFile, has_workflow_name, read_file
from workflow_copilot.cli.output import EXIT_TROUBLE, fail, tell
from workflow_copilot.cli.running import DatabaseOption, run_on_files
from workflow_copilot.client import CallError
from workflow_copilot.text import printable
from workflow_copilot.v1 import workflow_pb2 as pb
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


EXIT_WOULD_CHANGE = 3

_BASE_ADVICE = {
    "STALE_BASE": "Skyvern's copy has changed since this file was made from it. Take that change with `import` or "
    "`pull --merge`, or overwrite it with --allow stale-base",
    "UNKNOWN_BASE": "no skyvern.lock says which version of {title!r} this file was made from, so it may undo "
    "another's change. Check the id, and `import` the workflow first, or overwrite it with --allow unknown-base",
}


@app.command()
def publish(
    path: Annotated[str, typer.Argument(metavar="FILE", help="The workflow; - is standard input.")],
    to: Annotated[
        str | None, typer.Option(metavar="WPID", help="The workflow in Skyvern to update. By default, the lock's.")
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Create a workflow in Skyvern, and print its id.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and leave Skyvern alone.")] = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite changes that the file does not have.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also refuse if a run that completed would do less.")
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="With --dry-run, exit with 3 if Skyvern would change.")
    ] = False,
    refuse_broken: Annotated[
        bool, typer.Option("--refuse-broken", help="Also refuse a broken run that Skyvern's copy breaks too.")
    ] = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send one file to Skyvern, as `push` does, and note its new base in skyvern.lock."""
    if to and new:
        fail("give either --to WPID, to update a workflow in Skyvern, or --new, to create one", 2)
    if exit_code and not dry_run:
        fail("--exit-code needs --dry-run", 2)
    options = pb.PublishWorkflowRequest(
        validate_only=dry_run,
        allow=allowed_kinds(allow, allow_warnings),
        force=force,
        strict=strict,
        refuse_broken=refuse_broken,
        note=note,
    )

    async def main() -> None:
        file = read_file(path)
        lock, name, seen = _base_of(file, to, new)
        async with connect(server, database, actor=login_name()) as client:
            sender = FileSender(client, options)
            try:
                result = await sender.send(file, seen, tell)
            except Refused as why:
                fail(f"nothing was published: {why}")
            except grpc.aio.AioRpcError as error:
                facts = CallError(error).metadata
                if not (advice := _BASE_ADVICE.get(facts.get("kinds", ""))):
                    raise
                fail(f"nothing was published: {advice.format_map(facts)} [SKYVERN_COPY_CHANGED]")
            _report(result, dry_run, is_new=seen is None)
            if not dry_run:
                await sender.remember(result, file, lock, name, tell)
        if problem := what_was_not_kept(result):
            fail(problem)
        if exit_code and result.outcome != pb.PUBLISH_OUTCOME_UNCHANGED:
            raise typer.Exit(EXIT_WOULD_CHANGE)

    run_on_files(main)


def _base_of(file: WorkflowFile, to: str | None, new: bool) -> tuple[Lock | None, str, pb.SkyvernRevision | None]:
    """The lock in which to note the outcome, the file's name in it, and the copy that the file was made from."""
    lock, name = place_for(file.path) if file.path and has_workflow_name(file.path) else (None, "")
    entry = lock.entries.get(name) if lock else None
    if new and entry and entry.file_hash == hash_of(file.text):
        fail(f"this text was published before; use --to {entry.id}, or give it another title")
    if new:
        return lock, name, None
    if entry and to in (None, entry.id):
        return lock, name, entry.revision
    if not to:
        fail("give either --to WPID, to update a workflow in Skyvern, or --new, to create one", 2)
    # A lock ties one file to one workflow, and a publish to another does not move that.
    is_free = lock is not None and entry is None and not lock.file_of(to)
    return lock if is_free else None, name, pb.SkyvernRevision(skyvern_workflow_id=to)


def _report(result: pb.PublishWorkflowResponse, dry_run: bool, *, is_new: bool) -> None:
    copy = copy_of(result.revision)
    if dry_run and result.outcome == pb.PUBLISH_OUTCOME_CREATED:
        tell("Would create a workflow in Skyvern.")
    elif is_new or result.outcome == pb.PUBLISH_OUTCOME_CREATED:
        tell("Skyvern has it as a new workflow, with this id:")
        typer.echo(printable(result.revision.skyvern_workflow_id))
    elif result.outcome == pb.PUBLISH_OUTCOME_UNCHANGED:
        tell(f"Nothing to publish: {copy} is the same.")
    else:
        tell(f"Would change {copy}:" if dry_run else f"Published as {copy}:")
    report_outcome(result, tell)
