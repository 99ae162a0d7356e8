"""Prints the differences between two workflow files, or the graph of one."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import zip_longest

import typer

from workflow_copilot.cli.choices import DiffFormat
from workflow_copilot.cli.files import (
    FileError,
    WorkflowFile,
    exit_on_file_error,
    limits_from_environment,
    read_files,
    readable_workflows,
)
from workflow_copilot.cli.output import EXIT_FAILED, write_output
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.compare.changes import Change, ChangeKind, changes
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.views.block_graph import mermaid
from workflow_copilot.workflow.wording import escaped, quote

_COLOURS = {ChangeKind.ADDED: "green", ChangeKind.REMOVED: "red"}


@exit_on_file_error()
def diff(before: str, after: str, output: DiffFormat) -> None:
    old, new = read_files(before), read_files(after)
    if output is DiffFormat.UNIFIED:
        patch = unified_diff(_as_saved(old), _as_saved(new), escaped(before))
        write_output(patch)
        raise typer.Exit(EXIT_FAILED if patch else 0)
    pairs = list(_paired(readable_workflows(old), readable_workflows(new)))
    found = [(title, changes(old_text, new_text)) for title, old_text, new_text in pairs]
    if output is DiffFormat.MERMAID:
        write_output("\n".join(mermaid(new_text, old_text) for _, old_text, new_text in pairs))
    elif output is DiffFormat.JSON:
        listed = [{"workflow": title, **asdict(change)} for title, each in found for change in each]
        typer.echo(json.dumps({"changes": listed}, indent=2, default=lambda member: member.value))
    else:
        for title, each in found:
            if each and len(found) > 1:
                typer.secho(f"Workflow {quote(title)}", bold=True)
            for change in each:
                _show(change)
    raise typer.Exit(EXIT_FAILED if any(each for _, each in found) else 0)


def _as_saved(files: list[WorkflowFile]) -> str:
    return "".join(("\ufeff" if file.bom else "") + file.text for file in files)


def _paired(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    """Pair the (title, text) workflows of two files by title, and the rest in order. Yields (title, old, new)."""
    waiting, unmatched = list(old), []
    for title, text in new:
        if match := next((workflow for workflow in waiting if workflow[0] == title), None):
            waiting.remove(match)
            yield title, match[1], text
        else:
            unmatched.append((title, text))
    for (old_title, old_text), (title, text) in zip_longest(waiting, unmatched, fillvalue=("", "")):
        yield title or old_title, old_text, text


def _show(change: Change) -> None:
    typer.secho(str(change), fg=_COLOURS.get(change.kind, "yellow"))
    for field in change.fields:
        typer.echo(escaped(f"  {field.field}: {field.before_json or 'unset'} -> {field.after_json or 'unset'}"))


@exit_on_file_error()
def graph(path: str) -> None:
    workflows = readable_workflows(read_files(path))
    if not any(read_workflow(text, limits=limits_from_environment()).blocks for _, text in workflows):
        raise FileError(f"{path} has no blocks to draw")
    write_output("\n".join(mermaid(text) for _, text in workflows))
