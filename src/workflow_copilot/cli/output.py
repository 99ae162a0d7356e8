"""Diagnostics and repairs as text for people, and as annotations for GitHub Actions."""

import re
import sys
from typing import Any, NoReturn

import typer

from workflow_copilot.text import printable
from workflow_copilot.workflow.wording import escaped

EXIT_FINDINGS = 1

EXIT_TROUBLE = 2


def say(line: str) -> None:
    """A result, on standard output."""
    typer.echo(escaped(line))


def tell(line: str) -> None:
    typer.echo(printable(line), err=True)


def write_output(text: str) -> None:
    """Exact UTF-8 for a pipe or file. For a terminal, nothing in the text can act as a control sequence."""
    if sys.stdout.isatty():
        text = "\n".join(escaped(line.removesuffix("\r").expandtabs()) for line in text.split("\n"))
    typer.echo(text.encode(errors="backslashreplace"), nl=False)


def complain(message: object) -> None:
    typer.echo(escaped(f"workflow-copilot: {message}"), err=True)


def fail(message: str, status: int = 1) -> NoReturn:
    typer.echo(f"workflow-copilot: {printable(message)}", err=True)
    raise typer.Exit(status)


def github_command(level: str, message: str, **properties: object) -> str:
    """An annotation. The message may have several lines."""

    def percent_encoded(value: object, special: str) -> str:
        return re.sub(f"[{special}]", lambda match: f"%{ord(match[0]):02X}", escaped(str(value)))

    listed = ",".join(f"{name}={percent_encoded(value, '%:,')}" for name, value in properties.items())
    return f"::{level} {listed}::" + "%0A".join(percent_encoded(line, "%") for line in message.split("\n"))


def in_words(enum: Any, value: int) -> str:
    """Such as "out of credits". Empty for no value, and for one that only a newer service knows."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(value).removeprefix(prefix).replace("_", " ").lower() if value in enum.values()[1:] else ""
