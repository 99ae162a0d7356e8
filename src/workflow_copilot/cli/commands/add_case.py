"""The command `add-case`, which turns a real run into a test case."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.cases import as_text, local_text, run_cases_of
from workflow_copilot.cli.connect import ServerOption, run_with_client
from workflow_copilot.cli.files import FileError, WorkflowFile, exit_on_file_error, read_file
from workflow_copilot.cli.output import bad_input, fail, stdout
from workflow_copilot.cli.running import DatabaseOption, run
from workflow_copilot.client import Client
from workflow_copilot.proof.cases.suite import READING_SECONDS
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.v1.activity_pb2 import GetRunRequest, Run
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, Workers
from workflow_copilot.workflow.simulation.cases.editing import add_cases
from workflow_copilot.workflow.simulation.cases.nodes import CaseError

app = typer.Typer()

_UNTIL_CHANGED = (
    "What pages, models and failing servers did cannot be simulated, so the case repeats it until you change the "
    "workflow there, and then assumes success. It shows that a fix was made, and only a real run shows that it works. "
    "If the cure lies outside the workflow, delete the case."
)


@app.command("add-case")
@exit_on_file_error()
def add_case(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow. The case goes into its cases file.")],
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The id of a run in the service or in Skyvern.")],
    name: Annotated[str, typer.Option(help="The case's name. By default, `run RUN`.")] = "",
    as_it_ran: Annotated[
        bool, typer.Option("--as-it-ran", help="If the run failed, expect the same failure instead of success.")
    ] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write a test case from a real run, with its secrets removed, and run it.

    Exits with 0 once the case is written, whether or not it passes.
    """
    file = read_file(path)
    if errors := local_text(file.text).errors_except_form:
        raise FileError(f"{file.name}:{errors[0]}")
    cases = CasesFile(path)
    recorded, that_ran = run_with_client(lambda client: _fetch(client, run_id), server, database)
    run(_add(file, cases, recorded, that_ran, name.strip() or f"run {run_id}", as_it_ran))


async def _fetch(client: Client, run_id: str) -> tuple[Run, str]:
    """Fetch a run, and the text that it ran, or "" if the service does not have that."""
    recorded = (await client.activity.GetRun(GetRunRequest(run_id=run_id))).run
    if not (recorded.workflow_id and recorded.workflow_version):
        return recorded, ""
    request = GetWorkflowRequest(workflow_id=recorded.workflow_id, version=recorded.workflow_version)
    return recorded, (await client.workflows.GetWorkflow(request)).workflow.yaml


async def _add(file: WorkflowFile, cases: CasesFile, recorded: Run, that_ran: str, name: str, as_it_ran: bool) -> None:
    text, workers = local_text(file.text), Workers(1)
    write = partial(as_case, as_it_ran=as_it_ran, that_ran=local_text(that_ran) if that_ran else None)
    try:
        case = await workers.run_capped(write, recorded, text, name, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES)
        cases.write(add_cases(cases.text, case, text.limits))
    except (CannotReplay, CapExceeded) as why:
        fail(f"no case was written from {recorded.run_id}: {why}")
    except CaseError as error:
        bad_input(f"no case was added to {cases.path}: {error}")
    else:
        stdout(f"Wrote {cases.path}. Secrets are removed, but look it over for personal data.")
        if tested := await run_cases_of(workers, file, lambda other: other == name):
            typer.echo("\n".join(as_text(tested)))
        if "until_changed:" in case:
            stdout(_UNTIL_CHANGED)
    finally:
        await workers.close()
