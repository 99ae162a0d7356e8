"""What the commands that talk to Skyvern share.

Skyvern's id is given outright, or is in `skyvern.lock`. An id inside the file would travel with every copy of it, and
one that the service remembered by path would be missing from every other checkout.
"""

from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from workflow_copilot.cli.files import FileError, WorkflowFile
from workflow_copilot.cli.running import fail, run
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import printable
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.change_pb2 import Change, ChangeKind, ChangeSubject
from workflow_copilot.workflow.wording import escaped


def _valid_text(argument: str) -> str:
    return argument.encode(errors="replace").decode()


NoteOption = Annotated[
    str, typer.Option("--note", metavar="TEXT", callback=_valid_text, help="Why, for the release history.")
]


async def find_stored(client: Client, **fields: Any) -> pb.Workflow | None:
    try:
        found: pb.GetWorkflowResponse = await client.workflows.GetWorkflow(pb.GetWorkflowRequest(**fields))
    except grpc.aio.AioRpcError as error:
        if CallError(error).reason != "WORKFLOW_NOT_FOUND":
            raise
        return None
    return found.workflow


async def stored_or_imported(client: Client, skyvern_id: str) -> pb.Workflow:
    if stored := await find_stored(client, skyvern_workflow_id=skyvern_id):
        return stored
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
    imported: pb.ImportWorkflowResponse = await client.workflows.ImportWorkflow(request)
    return imported.workflow


async def text_of(client: Client, workflow: pb.Workflow, version: int) -> str:
    request = pb.GetWorkflowRequest(workflow_id=workflow.workflow_id, version=version)
    return str((await client.workflows.GetWorkflow(request)).workflow.yaml)


def copy_of(revision: pb.SkyvernRevision) -> str:
    return f"version {revision.skyvern_version} of {revision.skyvern_workflow_id}"


def note_for(file: WorkflowFile) -> str:
    return _valid_text(f"From {Path(file.name).name}")


def describe(change: Change) -> str:
    """Without values, which may be secrets."""
    kind = ChangeKind.Name(change.kind).removeprefix("CHANGE_KIND_").lower()
    subject = ChangeSubject.Name(change.subject).removeprefix("CHANGE_SUBJECT_").lower()
    name = " to ".join(filter(None, (change.old_name, change.name)))
    fields = ", ".join(field.field for field in change.fields)
    return f"{kind} {subject} {name}".rstrip() + (f": {fields}" if fields else "")


def say(line: str) -> None:
    """A result, on standard output."""
    typer.echo(escaped(line))


def tell(line: str) -> None:
    typer.echo(printable(line), err=True)


def run_on_files(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    try:
        run(main())
    except FileError as error:
        fail(str(error))
