"""`workflow-copilot import`."""

import sys
from pathlib import Path
from typing import Annotated

import grpc
import typer

from workflow_copilot.catalog.copies import last_seen
from workflow_copilot.cli.account.pulling import Choices, Puller, WithSecretsOption
from workflow_copilot.cli.account.session import Session, problem_of
from workflow_copilot.cli.account.survey import State, survey_one
from workflow_copilot.cli.account.targets import place_for
from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import STANDARD_INPUT
from workflow_copilot.cli.linking import copy_of, find_stored, run_on_files, tell
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.client import CallError, Client
from workflow_copilot.skyvern.placeholders import hide
from workflow_copilot.v1 import workflow_pb2 as pb

app = typer.Typer()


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
                await _pull_one(client, skyvern_id, path, force, with_secrets)
                return
            workflow = await _import(client, skyvern_id, force)
        sys.stdout.buffer.write((workflow.yaml if with_secrets else hide(workflow.yaml)).encode())
        where = f"{workflow.workflow_id}, version {workflow.version}"
        tell(f"Imported {copy_of(last_seen(workflow.skyvern_link))} (stored as {where}).")

    run_on_files(main)


async def _pull_one(client: Client, skyvern_id: str, path: Path, force: bool, with_secrets: bool) -> None:
    lock, name = place_for(path)
    folder, entry, other = lock.path.parent, lock.entries.get(name), lock.file_of(skyvern_id)
    if other not in ("", name):
        if (folder / other).exists():
            fail(f"{lock.path} has {skyvern_id} as {other} already; import it there, or into another folder")
        del lock.entries[other]
    if force:
        await _import(client, skyvern_id, force)
    item = await survey_one(client, folder, name, skyvern_id, entry if entry and entry.id == skyvern_id else None)
    if item.copy is None:
        fail(f"Skyvern has no workflow {skyvern_id!r} [SKYVERN_WORKFLOW_NOT_FOUND]")
    if item.state is State.UNREADABLE:
        fail(problem_of(item))
    is_blank = item.file is not None and not item.file.text.strip()
    if item.state in (State.CHANGED_HERE, State.BOTH) and not (force or is_blank):
        fail(f"{path} has changes that were not published; commit them, then replace them with --force")
    choices = Choices(take=frozenset([name]), with_secrets=with_secrets)
    await Puller(Session(client, folder, lock, [item], tell), choices).pull(item)
    lock.save()
    tell(f"{'Up to date with' if item.state is State.IN_STEP else 'Imported'} {copy_of(item.copy.revision)}.")


async def _import(client: Client, skyvern_id: str, force: bool) -> pb.Workflow:
    stored = await find_stored(client, skyvern_workflow_id=skyvern_id) if force else None
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, base_version=stored.version if stored else 0)
    try:
        imported: pb.ImportWorkflowResponse = await client.workflows.ImportWorkflow(request)
    except grpc.aio.AioRpcError as error:
        if CallError(error).reason != "STALE_VERSION":
            raise
        fail(
            "the service has a version of this workflow that was not published; --force imports over it [STALE_VERSION]"
        )
    return imported.workflow
