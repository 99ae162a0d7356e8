"""The commands `check` and `convert`, which find and repair problems in workflow files."""

from typing import Annotated

import typer

from workflow_copilot.cli.choices import CheckFormat, ConvertTo, FailOn, Repairs

app = typer.Typer()


@app.command("check")
def check_command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH", help="A YAML, JSON or ZIP file, or a folder; - is standard input.")
    ],
    output: Annotated[
        CheckFormat, typer.Option("--format", help="The output format. `github` is for GitHub Actions.")
    ] = CheckFormat.TEXT,
    fix: Annotated[
        bool, typer.Option("--fix", help="First rewrite the files with the repairs that need no guessing.")
    ] = False,
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Ignore this rule. Can be repeated.")] = None,
    fail_on: Annotated[FailOn, typer.Option(help="The lowest severity that fails the check.")] = FailOn.ERROR,
) -> None:
    """Check workflow files for errors that Skyvern would refuse, and for mistakes that would spoil a run.

    Exits with 0 if the check passes, 1 if it does not, and 2 if a file cannot be read or written.
    """
    from workflow_copilot.cli.actions import check as action

    action.check_files(paths, output, fix, ignore, fail_on)


@app.command("convert")
def convert_command(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A YAML, JSON or ZIP file; - is standard input.")],
    to: Annotated[
        ConvertTo,
        typer.Option(help="Print the JSON definition that Skyvern stores, or the workflow that its API accepts."),
    ] = ConvertTo.DEFINITION,
    mode: Annotated[
        Repairs, typer.Option("--repair", help="Which repairs to make. `best-effort` also makes guesses.")
    ] = Repairs.SAFE,
    workflow_id: Annotated[str, typer.Option(help="The workflow_id to write into the definition's parameters.")] = "",
) -> None:
    """Repair a workflow, and print it in the form that Skyvern stores or that its API accepts.

    Repairs and diagnostics go to standard error. If errors are left, it prints no result and exits with 1.
    """
    from workflow_copilot.cli.actions import check as action

    action.convert_file(path, to, mode, workflow_id)
