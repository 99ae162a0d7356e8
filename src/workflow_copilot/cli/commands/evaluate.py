"""The command `eval`, which runs the tasks of the evaluation package and prints the results."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.options import ServerOption

app = typer.Typer()


@app.command("eval")
def eval_command(
    patterns: Annotated[
        list[str] | None,
        typer.Option(
            "--task",
            metavar="NAME",
            help="Run only this task, kind of task, or pattern such as '*secret*'. Can be repeated.",
        ),
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="List the tasks and run none.")] = False,
    model: Annotated[str | None, typer.Option(metavar="ID", help="The model to evaluate.")] = None,
    effort: Annotated[str | None, typer.Option(metavar="LEVEL", help="The model's effort, as for `serve`.")] = None,
    extra_rules: Annotated[str | None, typer.Option(metavar="TEXT", help="Rules to add to the prompt.")] = None,
    simulator_tools: Annotated[
        bool | None,
        typer.Option(
            "--simulator-tools/--no-simulator-tools",
            help="Whether the model may use the simulator.",
            show_default=False,
        ),
    ] = None,
    recorded_pages: Annotated[
        bool,
        typer.Option("--recorded-pages/--no-recorded-pages", help="Whether the tasks' stored runs have their pages."),
    ] = True,
    concurrency: Annotated[int, typer.Option(min=1, help="How many tasks run at once.")] = 4,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE", help="Also write the results, with replies and diffs, as JSON."),
    ] = None,
    server: ServerOption = None,
) -> None:
    """Measure how well the configured model does on the built-in tasks. Exits with 1 unless all pass."""
    from workflow_copilot.cli.actions import evaluate as action

    action.measure_model(
        patterns, only_list, model, effort, extra_rules, simulator_tools, recorded_pages, concurrency, json_file, server
    )
