"""What the commands that work on files share: limits, bundles, and how they end on a file that cannot be read."""

import contextlib
import io
import os
import sys
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import typer

from workflow_copilot.cli.files import MAX_BYTES, STANDARD_INPUT, FileError, WorkflowFile, decode, read_bytes
from workflow_copilot.cli.folders import has_workflow_name
from workflow_copilot.workflow import Diagnostic, Document, Limits, SourceError, read_workflow, split_bundle
from workflow_copilot.workflow.wording import escaped

EXIT_FINDINGS = 1
EXIT_TROUBLE = 2

# The service's settings of the same names. They are read here because its settings class is slow to import.
_LIMITS = {
    "max_bytes": "WORKFLOW_COPILOT_MAX_WORKFLOW_BYTES",
    "max_blocks": "WORKFLOW_COPILOT_MAX_BLOCKS",
    "max_depth": "WORKFLOW_COPILOT_MAX_DEPTH",
    "max_nodes": "WORKFLOW_COPILOT_MAX_NODES",
}


def limits_from_environment() -> Limits:
    given = {}
    for name, variable in _LIMITS.items():
        if value := os.environ.get(variable):
            if not value.isdecimal() or not int(value):
                complain(f"{variable} must be a whole number above 0, not {value!r}")
                raise typer.Exit(EXIT_TROUBLE)
            given[name] = int(value)
    return Limits(**given)


def read_files(path: str) -> list[WorkflowFile]:
    """That file, or the workflows in it if it is a ZIP archive, as Skyvern's web app exports them."""
    name, content = read_bytes(path)
    if not content.startswith(b"PK\x03\x04"):
        return [replace(decode(name, content), path=None if path == STANDARD_INPUT else Path(path))]
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if has_workflow_name(Path(member.filename))]
            if not members or sum(member.file_size for member in members) > MAX_BYTES:
                raise FileError(f"{name} must hold YAML or JSON files, of at most {MAX_BYTES >> 20} MiB together")
            return [decode(f"{name}/{member.filename}", archive.read(member)) for member in members]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise FileError(f"cannot read {name}: {error}") from None


def in_file(diagnostic: Diagnostic, document: Document) -> Diagnostic:
    """A diagnostic of one workflow in a bundle, at its position in the whole file."""
    shift = document.column - 1
    return replace(
        diagnostic,
        line=diagnostic.line + document.line - 1,
        end_line=diagnostic.end_line + document.line - 1,
        column=diagnostic.column + shift * (diagnostic.line == 1),
        end_column=diagnostic.end_column + shift * (diagnostic.end_line == 1),
    )


def readable_workflows(files: list[WorkflowFile]) -> list[tuple[str, str]]:
    """The title and text of each workflow. They may have errors, but one that cannot be read is a FileError."""
    limits, found = limits_from_environment(), []
    for file in files:
        for document in split_bundle(file.text, limits=limits):
            try:
                found.append((read_workflow(document.text, limits=limits).title, document.text))
            except SourceError as error:
                raise FileError(f"{file.name}:{in_file(error.diagnostic, document)}") from None
    return found


def complain(message: object) -> None:
    typer.echo(escaped(f"workflow-copilot: {message}"), err=True)


@contextlib.contextmanager
def exit_on_file_error() -> Iterator[None]:
    try:
        yield
    except FileError as error:
        complain(error)
        raise typer.Exit(EXIT_TROUBLE) from None


def write_output(text: str) -> None:
    """Exact UTF-8 for a pipe or file. For a terminal, nothing in the text can act as a control sequence."""
    if sys.stdout.isatty():
        text = "\n".join(escaped(line.removesuffix("\r").expandtabs()) for line in text.split("\n"))
    typer.echo(text.encode(errors="backslashreplace"), nl=False)
