"""The `workflow-copilot` command."""

import importlib
import sys

import typer

# Each command's module, which has a Typer `app`. Only the one that is run gets imported, so that
# `check` starts without grpc or anthropic.
COMMANDS = {
    "serve": "serve",
    "chat": "chat",
    "check": "check",
    "convert": "convert",
    "diff": "diff",
    "graph": "graph",
    "schema": "schema",
    "import": "skyvern",
    "publish": "skyvern",
    "explain": "explain",
    "keys": "keys",
    "organizations": "organizations",
    "eval": "evaluate",
    "mock-model": "mock_model",
}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("workflow-copilot"))
        raise typer.Exit


def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version.")) -> None:
    """Edit, check and explain Skyvern workflows."""


def main() -> None:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # A traceback with locals could print keys and workflow text.
        rich_markup_mode=None,  # Rich's help cuts long flags short.
    )
    named = COMMANDS.get(sys.argv[1]) if len(sys.argv) > 1 else None
    for module in [named] if named else dict.fromkeys(COMMANDS.values()):
        app.add_typer(importlib.import_module(f"{__name__}.{module}").app)
    app(prog_name="workflow-copilot")
