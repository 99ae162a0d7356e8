"""The command `add-case`, which turns a real run into a test case."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.cases import as_text, local_text, run_cases_of
from workflow_copilot.cli.connect import ServerOption, run_with_client
from workflow_copilot.cli.files import FileError, WorkflowFile, exit_on_file_error, read_file
from workflow_copilot.cli.output import bad_input, fail, stdout
from workflow_copilot.cli.running import DatabaseOption, run
from workflow_copilot.proof.cases.suite import READING_SECONDS
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.v1.activity_pb2 import GetRunRequest, Run
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, Workers
from workflow_copilot.workflow.simulation.cases.editing import add_cases
from workflow_copilot.workflow.simulation.cases.reading import CaseError

app = typer.Typer()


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
    found = run_with_client(lambda client: client.activity.GetRun(GetRunRequest(run_id=run_id)), server, database)
    run(_add(file, cases, found.run, name.strip() or f"run {run_id}", as_it_ran))


async def _add(file: WorkflowFile, cases: CasesFile, recorded: Run, name: str, as_it_ran: bool) -> None:
    text, workers = local_text(file.text), Workers(1)
    try:
        case = await workers.run_capped(
            as_case, recorded, text, name, as_it_ran=as_it_ran, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES
        )
        cases.write(add_cases(cases.text, case, text.limits))
    except (CannotReplay, CapExceeded) as why:
        fail(f"no case was written from {recorded.run_id}: {why}")
    except CaseError as error:
        bad_input(f"no case was added to {cases.path}: {error}")
    else:
        stdout(f"Wrote {cases.path}. Secrets are removed, but look it over for personal data.")
        if tested := await run_cases_of(workers, file, lambda other: other == name):
            typer.echo("\n".join(as_text(tested)))
    finally:
        await workers.close()
