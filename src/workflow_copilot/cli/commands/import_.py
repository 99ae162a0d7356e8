"""`workflow-copilot import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import STANDARD_INPUT, WorkflowFile, create_file, read_file, write_file
from workflow_copilot.cli.linking import advising, copy_of, find_stored, run_on_files, tell, text_of
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.client import Client
from workflow_copilot.v1 import workflow_pb2 as pb

app = typer.Typer()


@app.command("import")
def import_workflow(
    skyvern_id: Annotated[str, typer.Argument(metavar="WPID", help="Skyvern's id of the workflow, wpid_...")],
    path: Annotated[Path | None, typer.Argument(metavar="FILE", help="By default, standard output.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace changes that were not published.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Read a workflow from Skyvern as clean YAML."""
    path = None if str(path) == STANDARD_INPUT else path

    async def main() -> None:
        file = read_file(path) if path and path.exists() else None
        if path and not path.parent.is_dir():
            fail(f"cannot write {path}: its folder does not exist")
        async with connect(server, database) as client:
            stored = await find_stored(client, skyvern_workflow_id=skyvern_id)
            # Before the import, which makes Skyvern's copy count as seen.
            if file and file.text.strip() and not force and not await _is_published(client, stored, file.text):
                fail(f"{file.name} has changes that were not published; commit them, then replace them with --force")
            base_version = stored.version if stored and force else 0
            request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, base_version=base_version)
            with advising("STALE_VERSION"):
                workflow = (await client.workflows.ImportWorkflow(request)).workflow
        unchanged = file is not None and file.text.splitlines() == workflow.yaml.splitlines()
        if not unchanged:
            _write(path, file, workflow.yaml)
        where = f"{workflow.workflow_id}, version {workflow.version}"
        tell(f"{'Up to date with' if unchanged else 'Imported'} {copy_of(workflow)} (stored as {where}).")

    run_on_files(main)


async def _is_published(client: Client, stored: pb.Workflow | None, text: str) -> bool:
    if not stored or not (version := stored.skyvern_link.synced_version):
        return False
    return (await text_of(client, stored, version)).splitlines() == text.splitlines()


def _write(path: Path | None, file: WorkflowFile | None, text: str) -> None:
    if file:
        write_file(file, text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in file.text else text)
    elif path is None:
        sys.stdout.buffer.write(text.encode())
    else:
        create_file(path, text)
