"""The command `test`, which finds workflows' cases files and runs them."""

from typing import Annotated

import typer

from workflow_copilot.cli.choices import TestFormat
from workflow_copilot.workers.pool import prepare_workers

app = typer.Typer()


@app.command("test")
def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="A workflow, its cases file, or a folder.")],
    output: Annotated[
        TestFormat, typer.Option("--format", help="The output format. `github` is for GitHub Actions.")
    ] = TestFormat.TEXT,
    names: Annotated[
        list[str] | None,
        typer.Option("--case", "-k", metavar="TEXT", help="Run only cases with TEXT in their name. Can be repeated."),
    ] = None,
    fail_on_unreached: Annotated[
        bool, typer.Option("--fail-on-unreached", help="Fail if no case reaches some block or branch.")
    ] = False,
    fail_on_unrun_code: Annotated[
        bool,
        typer.Option(
            "--fail-on-unrun-code",
            help="Fail if no case runs the Python of some code block, as when they give its result.",
        ),
    ] = False,
    allow_no_cases: Annotated[
        bool, typer.Option("--allow-no-cases", help="Do not fail if a given workflow or folder has no cases.")
    ] = False,
) -> None:
    """Run each workflow's test cases in a simulator, with no server, key or network.

    The cases of orders.yaml are in orders.cases.yaml, beside it. A case with recorded pages runs page code on them,
    which needs the extra `browser` and Chromium. Exits with 0 if all pass, 1 if one fails or cannot be decided,
    and 2 if a file cannot be read or has a mistake.
    """
    prepare_workers(["workflow_copilot.proof.cases.suite"])
    from workflow_copilot.cli.actions import test as action

    action.run_tests(paths, output, names, fail_on_unreached, fail_on_unrun_code, allow_no_cases)
