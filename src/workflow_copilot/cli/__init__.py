"""The entry point of the `workflow-copilot` command. It imports only the module of the subcommand that is run."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from workflow_copilot.text import without_pydantic_prefix

# The module of each command. It has a Typer `app`, and is imported only if needed, so `check` starts without grpc.
COMMANDS = {
    "serve": "serve",
    "chat": "chat",
    "check": "check",
    "test": "test",
    "add-case": "add_case",
    "convert": "check",
    "diff": "diff",
    "graph": "diff",
    "schema": "schemas",
    "descriptors": "schemas",
    "import": "account",
    "publish": "account",
    "pull": "account",
    "status": "account",
    "push": "account",
    "releases": "account",
    "rollback": "account",
    "explain": "explain",
    "incidents": "incidents",
    "rerun": "rerun",
    "costs": "costs",
    "keys": "admin",
    "organizations": "admin",
    "eval": "evaluate",
    "mock-model": "mock_model",
}

OBJECTS_AT_START = 500_000
"""More objects than a command's imports make, so that no garbage collection runs before its work begins."""


class CommandGroup(TyperGroup):
    """A group of subcommands with plainer help and errors than Typer's own."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands with their whole first sentence, which Typer would cut off at the end of the line."""
        names = self.commands if ctx.parent else COMMANDS
        with formatter.section("Commands"):
            formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in names])

    def invoke(self, ctx: Any) -> Any:
        """Run a subcommand, and drop pydantic's prefix "Value error, " from the error about a wrong argument."""
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            error.message = without_pydantic_prefix(error.message)
            raise


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(version("workflow-copilot"))
        raise typer.Exit


def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version.")) -> None:
    """Change, check, test and release Skyvern workflows."""


def _modules_for(first_argument: str) -> list[str]:
    if first_argument == "--version":
        return []
    return [COMMANDS[first_argument]] if first_argument in COMMANDS else list(dict.fromkeys(COMMANDS.values()))


def main() -> None:
    # Most of a command's objects are modules and classes. By default they are scanned over and over, and again at exit.
    gc.set_threshold(OBJECTS_AT_START)
    atexit.register(gc.freeze)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's own log lines would break up our errors and JSON logs.
    app = typer.Typer(
        cls=CommandGroup,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # A traceback with locals could print keys and workflow text.
        rich_markup_mode=None,  # Rich's help cuts long flags short.
    )
    for module in _modules_for(sys.argv[1] if len(sys.argv) > 1 else ""):
        app.add_typer(importlib.import_module(f"{__name__}.commands.{module}").app)
    app(prog_name="workflow-copilot")
