"""The command `chat`, which changes a workflow file in a conversation."""

from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.options import ServerOption

app = typer.Typer()


@app.command()
def chat(
    file: Annotated[
        Path, typer.Argument(help="The workflow file. If it does not exist, the copilot writes a new one.")
    ],
    message: Annotated[
        str | None,
        typer.Argument(help="What to change; - reads it from standard input. Leave it out to chat interactively."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Accept proposals without asking, unless one needs a review.")
    ] = False,
    continues: Annotated[
        bool,
        typer.Option(
            "--continue",
            "-c",
            help="Go on with the last chat on this file. With --yes and no MESSAGE, accept its open proposal.",
        ),
    ] = False,
    server: ServerOption = None,
    link: Annotated[
        str | None,
        typer.Option(
            metavar="WPID",
            help="With --server: the file's workflow in Skyvern, whose runs the model can then see, or `none`. "
            "By default, it is detected.",
        ),
    ] = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Attach an image, PDF or text file to the first message. Can be repeated."),
    ] = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help='Select a block, so that "this step" refers to it. Can be repeated.'),
    ] = None,
    run_id: Annotated[str, typer.Option(metavar="ID", help="The id of a run to debug.")] = "",
    incident: Annotated[
        str, typer.Option(metavar="ID", help="Open an incident, with its chat and any fix that is waiting.")
    ] = "",
    allow_test_run: Annotated[
        bool, typer.Option("--allow-test-run", help="Let the model run its draft on Skyvern, on real sites.")
    ] = False,
    allow_live_pages: Annotated[
        bool, typer.Option("--allow-live-pages", help="Let the model open the web pages you name, through Skyvern.")
    ] = False,
    test_parameters: Annotated[
        str,
        typer.Option(
            metavar="JSON", help="The parameters for test runs, as a JSON object. By default, those of --run-id."
        ),
    ] = "",
) -> None:
    """Change a workflow file by describing the change.

    Exits with 0 when done, 1 on a failure, 2 on wrong usage, 3 if a person must decide, and 130 if cancelled.
    """
    from workflow_copilot.cli.actions import chat as action

    action.chat(
        file,
        message,
        yes,
        continues,
        server,
        link,
        attach,
        select,
        run_id,
        incident,
        allow_test_run,
        allow_live_pages,
        test_parameters,
    )
