"""`workflow-copilot publish`."""

import hashlib
from functools import partial
from typing import Annotated

import typer

from workflow_copilot.cli.cases import text as cases_text
from workflow_copilot.cli.cases.testing import run_beside
from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import FileError, WorkflowFile, read_file
from workflow_copilot.cli.linking import (
    advising,
    copy_of,
    describe,
    find_stored,
    note_for,
    run_on_files,
    tell,
    undone_version,
)
from workflow_copilot.cli.running import DatabaseOption, fail
from workflow_copilot.client import Client
from workflow_copilot.replay.report import breaks_something, details, is_empty, make_report
from workflow_copilot.text import printable
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest
from workflow_copilot.workers import Workers

app = typer.Typer()

EXIT_WOULD_CHANGE = 3


@app.command()
def publish(
    path: Annotated[str, typer.Argument(metavar="FILE", help="The workflow; - is standard input.")],
    to: Annotated[str | None, typer.Option(metavar="WPID", help="The workflow in Skyvern to update.")] = None,
    new: Annotated[bool, typer.Option("--new", help="Create a workflow in Skyvern, and print its id.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and leave Skyvern alone.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Overwrite changes that the file does not have.")] = False,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Refuse on a warning: an unrelated workflow, an undone rollback or a broken schedule."
        ),
    ] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="With --dry-run, exit with 3 if Skyvern would change.")
    ] = False,
    refuse_broken: Annotated[
        bool, typer.Option("--refuse-broken", help="Refuse if a stored run that completed would fail, or a case does.")
    ] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Send a workflow to Skyvern, unless it has errors or would overwrite someone's change."""
    if bool(to) == new:
        fail("give either --to WPID, to update a workflow in Skyvern, or --new, to create one", 2)
    if exit_code and not dry_run:
        fail("--exit-code needs --dry-run", 2)

    async def main() -> None:
        file = read_file(path)
        async with connect(server, database) as client:
            stored = await _stored_copy(client, to, file, force) if to else pb.Workflow()
            request = partial(pb.PublishWorkflowRequest, force=force)
            with advising("SKYVERN_COPY_CHANGED"):
                # Tried first, so that a refused text is not stored either.
                trial = request(workflow_id=stored.workflow_id, yaml=file.text, validate_only=True)
                result = await client.workflows.PublishWorkflow(trial)
                for warning in result.warnings:
                    tell(f"Warning: {warning.message}.")
                if result.warnings and strict:
                    fail("nothing was published, because of that warning and --strict")
                if result.outcome != pb.PUBLISH_OUTCOME_UNCHANGED:
                    has_own_cases = await _run_own_cases(file, refuse_broken)
                    if result.outcome == pb.PUBLISH_OUTCOME_UPDATED:
                        await _replay(client, stored, file, refuse_broken, with_saved_cases=not has_own_cases)
                if not dry_run:
                    stored = await _store(client, stored, file)
                    for_real = request(workflow_id=stored.workflow_id, version=stored.version, strict=strict)
                    result = await client.workflows.PublishWorkflow(for_real)
        _report(result, dry_run)
        if exit_code and result.outcome != pb.PUBLISH_OUTCOME_UNCHANGED:
            raise typer.Exit(EXIT_WOULD_CHANGE)

    run_on_files(main)


async def _stored_copy(client: Client, skyvern_id: str, file: WorkflowFile, force: bool) -> pb.Workflow:
    stored = await find_stored(client, skyvern_workflow_id=skyvern_id)
    if stored is None:
        imported = await client.workflows.ImportWorkflow(pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
        tell(f"Linked to {copy_of(imported.workflow)}. From now on, a change made there stops a publish.")
        return imported.workflow
    if not force and (undone := await undone_version(client, stored, file.text)):
        fail(f"{file.name} would undo {undone}. Bring the file up to date, or overwrite that with --force")
    return stored


async def _run_own_cases(file: WorkflowFile, refuse_broken: bool) -> bool:
    """Returns whether the file has cases beside it. If so, they count in place of those that the service has."""
    workers = Workers(1)
    try:
        tested = await run_beside(workers, file)
    except FileError as error:
        tell(f"Warning: the cases were not run: {error}.")
        passed = False
    else:
        if tested is None:
            return False
        passed = tested.result.passed
        if not passed:
            typer.echo("\n".join(cases_text.as_text(tested)), err=True)
        tell(f"Cases: {cases_text.totals([tested])}")
    finally:
        await workers.close()
    if refuse_broken and not passed:
        fail("nothing was published, because of those cases and --refuse-broken")
    return True


async def _replay(
    client: Client, stored: pb.Workflow, file: WorkflowFile, refuse_broken: bool, *, with_saved_cases: bool
) -> None:
    request = ReplayRunsRequest(workflow_id=stored.workflow_id, workflow_yaml=file.text)
    report = (await client.activity.ReplayRuns(request)).report
    if not with_saved_cases:
        report = make_report(list(report.runs), report.stored_run_count, [], stopped_early=report.stopped_early)
    if refuse_broken or not is_empty(report):
        tell(f"Replay: {report.summary}.")
    for line in details(report):
        tell(f"  {line}")
    if refuse_broken and breaks_something(report):
        fail("nothing was published, because of that replay and --refuse-broken")


async def _store(client: Client, stored: pb.Workflow, file: WorkflowFile) -> pb.Workflow:
    note = note_for(file)
    if stored.workflow_id:
        update = pb.UpdateWorkflowRequest(
            workflow_id=stored.workflow_id, yaml=file.text, base_version=stored.version, note=note
        )
        return (await client.workflows.UpdateWorkflow(update)).workflow
    # Named after its text, so that the same command after a lost answer makes no second copy.
    external_id = f"publish:{hashlib.sha256(file.text.encode()).hexdigest()}"
    if earlier := await find_stored(client, external_id=external_id):
        if skyvern_id := earlier.skyvern_link.skyvern_workflow_id:
            fail(f"this text was published before; use --to {skyvern_id}, or give it another title")
        return earlier
    create = pb.CreateWorkflowRequest(yaml=file.text, external_id=external_id, note=note)
    return (await client.workflows.CreateWorkflow(create)).workflow


def _report(result: pb.PublishWorkflowResponse, dry_run: bool) -> None:
    copy = copy_of(result.workflow)
    if result.outcome == pb.PUBLISH_OUTCOME_UNCHANGED:
        tell(f"Nothing to publish: {copy} is the same.")
    elif result.outcome == pb.PUBLISH_OUTCOME_UPDATED:
        tell(f"Would change {copy}:" if dry_run else f"Published as {copy}:")
        for change in result.changes:
            tell(f"  {describe(change)}")
    elif dry_run:
        tell("Would create a workflow in Skyvern.")
    else:
        tell("Created a workflow in Skyvern. To update it, publish with --to and this id:")
        typer.echo(printable(result.workflow.skyvern_link.skyvern_workflow_id))
    if result.raced:
        tell("Warning: someone may have saved in Skyvern at the same moment. Look at the version before this one.")
