"""`import` and `publish`, for a workflow that is kept in a file.

Skyvern's id is always given outright. An id inside the file would travel with every copy of it, and one that is
remembered by path would be missing from every other checkout.
"""

import contextlib
import hashlib
import sys
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import STANDARD_INPUT, FileError, WorkflowFile, read_workflow, write_workflow
from workflow_copilot.cli.running import DatabaseOption, fail, run
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import printable
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.change_pb2 import Change, ChangeKind, ChangeSubject
from workflow_copilot.workflow.diff import changes

app = typer.Typer()

_ADVICE = {
    "STALE_VERSION": "the service has a version of this workflow that was not published; --force imports over it",
    "SKYVERN_COPY_CHANGED": (
        "Skyvern's copy changed since it was last imported or published. "
        "Take that change with `import`, or overwrite it with --force"
    ),
}


@app.command("import")
def import_workflow(
    skyvern_id: Annotated[str, typer.Argument(metavar="WPID", help="Skyvern's id of the workflow, wpid_...")],
    path: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="By default, standard output.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace changes that were not published.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Read a workflow from Skyvern as clean YAML."""
    path = None if str(path) == STANDARD_INPUT else path

    async def main() -> None:
        file = read_workflow(path) if path and path.exists() else None
        if path and not path.parent.is_dir():
            fail(f"cannot write {path}: its folder does not exist")
        async with connect(server, database) as client:
            stored = await _find(client, skyvern_workflow_id=skyvern_id)
            # Before the import, which makes Skyvern's copy count as seen.
            if file and file.text.strip() and not force and not await _is_published(client, stored, file.text):
                fail(f"{file.name} has changes that were not published; commit them, then replace them with --force")
            base_version = stored.version if stored and force else 0
            request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, base_version=base_version)
            with _advising("STALE_VERSION"):
                workflow = (await client.workflows.ImportWorkflow(request)).workflow
        unchanged = file is not None and file.text.splitlines() == workflow.yaml.splitlines()
        if not unchanged:
            _write(path, file, workflow.yaml)
        where = f"{workflow.workflow_id}, version {workflow.version}"
        _tell(f"{'Up to date with' if unchanged else 'Imported'} {_copy_of(workflow)} (stored as {where}).")

    _run(main)


@app.command()
def publish(
    path: Annotated[str, typer.Argument(metavar="FILE", help="The workflow; - is standard input.")],
    to: Annotated[str | None, typer.Option(metavar="WPID", help="The workflow in Skyvern to update.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Create a workflow in Skyvern, and print its id.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and leave Skyvern alone.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite changes that the file does not have.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send a workflow to Skyvern, unless it has errors or would overwrite someone's change."""
    if bool(to) == new:
        fail("give either --to WPID, to update a workflow in Skyvern, or --new, to create one", 2)

    async def main() -> None:
        file = read_workflow(path)
        async with connect(server, database) as client:
            stored = await _stored_copy(client, to, file, force) if to else pb.Workflow()
            request = partial(pb.PublishWorkflowRequest, force=force)
            with _advising("SKYVERN_COPY_CHANGED"):
                # Tried first, so that a refused text is not stored either.
                trial = request(workflow_id=stored.workflow_id, yaml=file.text, validate_only=True)
                result = await client.workflows.PublishWorkflow(trial)
                if not dry_run:
                    stored = await _store(client, stored, file)
                    for_real = request(workflow_id=stored.workflow_id, version=stored.version)
                    result = await client.workflows.PublishWorkflow(for_real)
        _report(result, dry_run)

    _run(main)


async def _find(client: Client, **fields: Any) -> pb.Workflow | None:
    try:
        found: pb.GetWorkflowResponse = await client.workflows.GetWorkflow(pb.GetWorkflowRequest(**fields))
    except grpc.aio.AioRpcError as error:
        if CallError(error).reason != "WORKFLOW_NOT_FOUND":
            raise
        return None
    return found.workflow


async def _text_of(client: Client, workflow: pb.Workflow, version: int) -> str:
    request = pb.GetWorkflowRequest(workflow_id=workflow.workflow_id, version=version)
    return str((await client.workflows.GetWorkflow(request)).workflow.yaml)


async def _is_published(client: Client, stored: pb.Workflow | None, text: str) -> bool:
    if not stored or not (version := stored.skyvern_link.synced_version):
        return False
    return (await _text_of(client, stored, version)).splitlines() == text.splitlines()


async def _stored_copy(client: Client, skyvern_id: str, file: WorkflowFile, force: bool) -> pb.Workflow:
    stored = await _find(client, skyvern_workflow_id=skyvern_id)
    if stored is None:
        imported = await client.workflows.ImportWorkflow(pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
        _tell(f"Linked to {_copy_of(imported.workflow)}. From now on, a change made there stops a publish.")
        return imported.workflow
    # A file does not say which version it was edited from. One that undoes an import or an accepted proposal
    # was most likely edited from before it.
    if not force and stored.version > 1 and stored.source != pb.VERSION_SOURCE_WRITE:
        undoing = _steps(stored.yaml, await _text_of(client, stored, stored.version - 1))
        if undoing & _steps(stored.yaml, file.text):
            source = pb.VersionSource.Name(stored.source).removeprefix("VERSION_SOURCE_").lower().replace("_", "-")
            fail(
                f"{file.name} would undo version {stored.version} ({source}) of {stored.workflow_id}. "
                "Bring the file up to date, or overwrite that with --force"
            )
    return stored


def _steps(before: str, after: str) -> set[object]:
    """The difference in its smallest parts."""
    found = changes(before, after)
    return {(change.subject, change.kind, change.name, field) for change in found for field in change.fields or [None]}


async def _store(client: Client, stored: pb.Workflow, file: WorkflowFile) -> pb.Workflow:
    note = f"From {Path(file.name).name}".encode(errors="replace").decode()
    if stored.workflow_id:
        update = pb.UpdateWorkflowRequest(
            workflow_id=stored.workflow_id, yaml=file.text, base_version=stored.version, note=note
        )
        return (await client.workflows.UpdateWorkflow(update)).workflow
    # Named after its text, so that the same command after a lost answer makes no second copy.
    external_id = f"publish:{hashlib.sha256(file.text.encode()).hexdigest()}"
    if earlier := await _find(client, external_id=external_id):
        if skyvern_id := earlier.skyvern_link.skyvern_workflow_id:
            fail(f"this text was published before; use --to {skyvern_id}, or give it another title")
        return earlier
    create = pb.CreateWorkflowRequest(yaml=file.text, external_id=external_id, note=note)
    return (await client.workflows.CreateWorkflow(create)).workflow


def _write(path: Path | None, file: WorkflowFile | None, text: str) -> None:
    if file:
        write_workflow(file, text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in file.text else text)
    elif path is None:
        sys.stdout.buffer.write(text.encode())
    else:
        try:
            with path.open("xb") as stream:
                stream.write(text.encode())
        except OSError as error:
            fail(f"cannot write {path}: {error.strerror}")


def _report(result: pb.PublishWorkflowResponse, dry_run: bool) -> None:
    copy = _copy_of(result.workflow)
    if result.outcome == pb.PUBLISH_OUTCOME_UNCHANGED:
        _tell(f"Nothing to publish: {copy} is the same.")
    elif result.outcome == pb.PUBLISH_OUTCOME_UPDATED:
        _tell(f"Would change {copy}:" if dry_run else f"Published as {copy}:")
        for change in result.changes:
            _tell(f"  {_describe(change)}")
    elif dry_run:
        _tell("Would create a workflow in Skyvern.")
    else:
        _tell("Created a workflow in Skyvern. To update it, publish with --to and this id:")
        typer.echo(printable(result.workflow.skyvern_link.skyvern_workflow_id))
    if result.raced:
        _tell("Warning: someone may have saved in Skyvern at the same moment. Look at the version before this one.")


def _describe(change: Change) -> str:
    """Without values, which may be secrets."""
    kind = ChangeKind.Name(change.kind).removeprefix("CHANGE_KIND_").lower()
    subject = ChangeSubject.Name(change.subject).removeprefix("CHANGE_SUBJECT_").lower()
    name = " to ".join(filter(None, (change.old_name, change.name)))
    fields = ", ".join(field.field for field in change.fields)
    return f"{kind} {subject} {name}".rstrip() + (f": {fields}" if fields else "")


def _copy_of(workflow: pb.Workflow) -> str:
    return f"version {workflow.skyvern_link.skyvern_version} of {workflow.skyvern_link.skyvern_workflow_id}"


def _tell(line: str) -> None:
    typer.echo(printable(line), err=True)


@contextlib.contextmanager
def _advising(reason: str) -> Iterator[None]:
    """Says what to do about that refusal in terms of flags, not of request fields."""
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if CallError(error).reason != reason:
            raise
        fail(f"{_ADVICE[reason]} [{reason}]")


def _run(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        run(main())
    except FileError as error:
        fail(str(error))
