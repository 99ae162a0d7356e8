"""Prints the commands' output, and ends a command with an error.

Results go to standard output, and progress and errors to standard error. A line may quote a file or a web page, so
characters that a terminal would act on are escaped.
"""

import re
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

import typer

from workflow_copilot.workflow.wording import escaped

EXIT_FAILED = 1
"""The exit status when a command ran, and the answer is no: a check failed, or the service refused."""
EXIT_BAD_INPUT = 2
"""The exit status when a command could not do its work, as with a wrong flag or a file that cannot be read."""

Printer = Callable[[str], None]


def stdout(line: str) -> None:
    """Print one line of a result to standard output."""
    typer.echo(escaped(line))


def stderr(line: str) -> None:
    """Print one line of progress or explanation to standard error."""
    typer.echo(escaped(line), err=True)


def write_output(text: str) -> None:
    """Write a whole text to standard output: as exact UTF-8 to a pipe or file, and escaped to a terminal."""
    if sys.stdout.isatty():
        text = "\n".join(escaped(line.removesuffix("\r").expandtabs()) for line in text.split("\n"))
    typer.echo(text.encode(errors="backslashreplace"), nl=False)


def print_error(message: object) -> None:
    stderr(f"workflow-copilot: {message}")


def fail(message: object, status: int = EXIT_FAILED) -> NoReturn:
    print_error(message)
    raise typer.Exit(status)


def bad_input(message: object) -> NoReturn:
    """End the command with an error and the status EXIT_BAD_INPUT."""
    fail(message, EXIT_BAD_INPUT)


def github_command(level: str, message: str, **properties: object) -> str:
    """Format a GitHub Actions annotation, such as `::error file=x.yaml::message`."""

    def percent_encoded(value: object, special: str) -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", escaped(str(value)))

    listed = ",".join(f"{name}={percent_encoded(value, '%:,')}" for name, value in properties.items())
    return f"::{level} {listed}::" + "%0A".join(percent_encoded(line, "%") for line in message.split("\n"))


def in_words(enum: Any, value: int) -> str:
    """Return a protobuf enum value in plain words, such as "out of credits". Returns "" if it is unset or unknown."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(value).removeprefix(prefix).replace("_", " ").lower() if value in enum.values()[1:] else ""


def utc_minute(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


def valid_text(argument: str) -> str:
    """Replace the non-UTF-8 bytes of an argument or a file name with "?", since protobuf would refuse them."""
    return argument.encode(errors="replace").decode()
