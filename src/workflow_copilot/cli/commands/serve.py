"""The command `serve`. Its flags are generated from the fields of Settings."""

import inspect
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from workflow_copilot.server.job_modules import JOB_MODULES
from workflow_copilot.settings import Settings, flag
from workflow_copilot.workers.pool import prepare_workers

app = typer.Typer()


def serve(**given: Any) -> None:
    """Run the gRPC service until SIGTERM or Ctrl-C.

    Each flag can also be set as an environment variable: --listen is WORKFLOW_COPILOT_LISTEN.
    """
    prepare_workers(JOB_MODULES)
    from workflow_copilot.cli.actions import serve as action

    action.serve(given)


def _option(name: str) -> inspect.Parameter:
    """Build the flag of `serve` for a setting. Its value stays a string, which Settings parses like a variable's."""
    field = Settings.model_fields[name]
    text = " ".join((field.description or "").split())
    if field.annotation is bool:
        names = f"{flag(name)}/{flag(f'no_{name}')}"
        annotation: Any = Annotated[bool | None, typer.Option(names, help=text)]
    else:
        choices = "|".join(get_args(field.annotation)) if get_origin(field.annotation) is Literal else "VALUE"
        text += "" if field.default_factory or field.default in (None, "") else f" [default: {field.default}]"
        annotation = Annotated[str | None, typer.Option(flag(name), help=text, metavar=choices)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


serve.__signature__ = inspect.Signature([_option(name) for name in Settings.model_fields])  # type: ignore[attr-defined]
app.command()(serve)
