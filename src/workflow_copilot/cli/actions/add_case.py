"""Fetches a real run, writes it as a test case, and runs that case."""

from pathlib import Path

import typer

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.cases import as_text, local_text, run_cases_of
from workflow_copilot.cli.connect import run_with_client
from workflow_copilot.cli.files import (
    FileError,
    WorkflowFile,
    exit_on_file_error,
    is_cases_file,
    read_file,
    workflow_beside,
)
from workflow_copilot.cli.output import bad_input, fail, stdout
from workflow_copilot.cli.pages_files import unused_name, write_pages
from workflow_copilot.cli.running import run
from workflow_copilot.client import Client
from workflow_copilot.proof.cases.from_run import case_with_pages
from workflow_copilot.proof.cases.page_files import PagesError
from workflow_copilot.proof.cases.suite import READING_SECONDS
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.v1.activity_pb2 import GetRunRequest, GetRunResponse
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, Workers
from workflow_copilot.workflow.model.blocks.effects import uses_browser
from workflow_copilot.workflow.simulation.cases.editing import add_cases
from workflow_copilot.workflow.simulation.cases.nodes import CaseError

_UNTIL_FIXED = "The case fails until the code does what the run's pages show, even if a fallback completes the run."
_UNTIL_CHANGED = (
    "What pages, models and failing servers did cannot be simulated, so the case repeats it until you change the "
    "workflow there, and then assumes success. It shows that a fix was made, and only a real run shows that it works. "
    "If the cure lies outside the workflow, delete the case."
)


@exit_on_file_error()
def add_case(
    path: Path, run_id: str, name: str, as_it_ran: bool, pages: bool, server: str | None, database: str | None
) -> None:
    if is_cases_file(path):
        bad_input(f"{path} holds test cases; give their workflow, {workflow_beside(path)}")
    file = read_file(path)
    if errors := local_text(file.text).errors_except_form:
        raise FileError(f"{file.name}:{errors[0]}")
    cases = CasesFile(path)
    recorded, that_ran = run_with_client(lambda client: _fetch(client, run_id, pages), server, database)
    run(_add(file, cases, recorded, that_ran, name.strip() or f"run {run_id}", as_it_ran))


async def _fetch(client: Client, run_id: str, with_pages: bool) -> tuple[GetRunResponse, str]:
    """Fetch a run with its pages, and the text that it ran, or "" if the service does not have that."""
    recorded = await client.activity.GetRun(GetRunRequest(run_id=run_id, with_pages=with_pages))
    if recorded.workflow_yaml or not (recorded.run.workflow_id and recorded.run.workflow_version):
        return recorded, recorded.workflow_yaml
    request = GetWorkflowRequest(workflow_id=recorded.run.workflow_id, version=recorded.run.workflow_version)
    return recorded, (await client.workflows.GetWorkflow(request)).workflow.yaml


async def _add(
    file: WorkflowFile, cases: CasesFile, recorded: GetRunResponse, that_ran: str, name: str, as_it_ran: bool
) -> None:
    text, workers, run_id = local_text(file.text), Workers(1), recorded.run.run_id
    pages_name = unused_name(Path(file.name), run_id, cases.text)
    options = {"as_it_ran": as_it_ran, "that_ran": local_text(that_ran) if that_ran else None}
    job = (case_with_pages, recorded.run, recorded.pages, text, name, pages_name)
    try:
        added, pages = await workers.run_capped(*job, **options, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES)
        written = _write(cases, add_cases(cases.text, added, text.limits), pages_name, pages)
    except (CannotReplay, CapExceeded) as why:
        fail(f"no case was written from {run_id}: {why}")
    except PagesError as error:
        fail(f"no case was written from {run_id}: its file of pages {error}. With --no-pages, it needs none")
    except CaseError as error:
        bad_input(f"no case was added to {cases.path}: {error}")
    else:
        if written:
            stdout(f"Wrote {cases.path}, and the run's pages to {written}. Commit the two together.")
            stdout("Secrets are removed, but the pages hold all else that the site showed: look for personal data.")
        else:
            stdout(f"Wrote {cases.path}. Secrets are removed, but look it over for personal data.")
        if recorded.why_no_pages and any(map(uses_browser, text.workflow.blocks)):
            stdout(f"The case has no pages to run page code on, since {recorded.why_no_pages}.")
        if tested := await run_cases_of(workers, file, lambda other: other == name):
            typer.echo("\n".join(as_text(tested)))
            if any(one.on_page and not one.unknown for case in tested.result.cases for one in case.mismatches):
                stdout(_UNTIL_FIXED)
        if "until_changed:" in added:
            stdout(_UNTIL_CHANGED)
    finally:
        await workers.close()


def _write(cases: CasesFile, text: str, pages_name: str, pages: bytes) -> Path | None:
    """Write the cases file and the new case's pages, or neither. Returns the path of the pages, if there are any."""
    path = write_pages(cases.path, pages_name, pages) if pages else None
    try:
        cases.write(text)
    except FileError:
        if path:
            path.unlink()
        raise
    return path
