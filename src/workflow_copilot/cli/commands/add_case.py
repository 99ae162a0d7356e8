"""`workflow-copilot add-case`."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.cases import as_text, local_text, run_beside
from workflow_copilot.cli.connect import ServerOption, connect
from workflow_copilot.cli.files import FileError, WorkflowFile, exit_on_file_error, read_file
from workflow_copilot.cli.output import EXIT_TROUBLE, fail
from workflow_copilot.cli.running import DatabaseOption, run
from workflow_copilot.proof.cases.suite import READING_SECONDS
from workflow_copilot.proof.replay.as_case import as_case
from workflow_copilot.proof.replay.record import CannotReplay
from workflow_copilot.text import printable
from workflow_copilot.v1.activity_pb2 import GetRunRequest, Run
from workflow_copilot.workers.pool import MEMORY_BYTES, CapExceeded, Workers
from workflow_copilot.workflow.simulation.cases.editing import add_cases
from workflow_copilot.workflow.simulation.cases.reading import CaseError

app = typer.Typer()


@app.command("add-case")
def add_case(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow. The case goes into the file beside it.")],
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The id of a stored run, or of one in Skyvern.")],
    name: Annotated[str, typer.Option(help="The case's name. By default, `run RUN`.")] = "",
    as_it_ran: Annotated[
        bool, typer.Option("--as-it-ran", help="Expect a run that failed to fail just so, and not to complete.")
    ] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write a case from a real run, with its secrets removed, and run it.

    Exits with 0 once the case is written, whether or not it passes.
    """

    async def fetch() -> Run:
        async with connect(server, database) as client:
            return (await client.activity.GetRun(GetRunRequest(run_id=run_id))).run

    async def main(file: WorkflowFile, cases: CasesFile) -> None:
        recorded, workers = await fetch(), Workers(1)
        try:
            await _add(workers, file, cases, recorded, name.strip() or f"run {run_id}", as_it_ran)
        finally:
            await workers.close()

    with exit_on_file_error():
        file = read_file(path)
        if errors := local_text(file.text).errors_except_form:
            raise FileError(f"{file.name}:{errors[0]}")
        run(main(file, CasesFile(path)))


async def _add(
    workers: Workers, file: WorkflowFile, cases: CasesFile, recorded: Run, name: str, as_it_ran: bool
) -> None:
    text = local_text(file.text)
    try:
        case = await workers.run_capped(
            as_case, recorded, text, name, as_it_ran=as_it_ran, seconds=READING_SECONDS, memory_bytes=MEMORY_BYTES
        )
        cases.write(add_cases(cases.text, case, text.limits))
    except (CannotReplay, CapExceeded) as why:
        fail(f"no case was written from {recorded.run_id}: {why}")
    except CaseError as error:
        fail(f"no case was added to {cases.path}: {error}", EXIT_TROUBLE)
    typer.echo(printable(f"Wrote {cases.path}. Secrets are removed, but look it over for personal data."))
    if tested := await run_beside(workers, file, lambda other: other == name):
        typer.echo("\n".join(as_text(tested)))
