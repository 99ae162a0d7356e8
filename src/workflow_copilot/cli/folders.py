"""Finds the workflow files in a folder, and the cases file that stands beside each."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workflow_copilot.cli.files import STANDARD_INPUT, FileError, WorkflowFile, read_file
from workflow_copilot.workflow.document.source import Source, SourceError
from workflow_copilot.workflow.wording import nearest, quote

_SUFFIXES = (".yaml", ".yml", ".json")
_CASES = tuple(f".cases{suffix}" for suffix in _SUFFIXES)
# Words and not parsed keys, so that a workflow with a syntax error is still found.
_WORKFLOW_KEY = re.compile(r"""\b(?:workflow_definition|block_type)["']?\s*:""")
_DEFINITION_KEYS = [re.compile(rf"""\b{key}["']?\s*:""") for key in ("blocks", "parameters")]
_CASES_KEY = re.compile(r"""(?:^|\r|\A\s*\{\s*)["']?cases["']?\s*:""", re.MULTILINE)
_RUN_KEYS = ("run_id", "runId", "workflow_run_id", "run")


def workflow_paths(path: str) -> list[str]:
    """The workflow files under a folder, at any depth and sorted. Any other path stands for itself.

    Raises FileError if a folder cannot be listed, or holds no workflow.
    """
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    found = [str(file) for file in workflows_under(path)]
    if not found:
        raise FileError(f"{path} holds no workflow: none of its YAML or JSON files has a workflow_definition or blocks")
    return found


def workflows_under(folder: str) -> list[Path]:
    return [file for file in sorted(_files_under(folder)) if _may_be_workflow(file)]


def has_workflow_name(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_SUFFIXES) and not name.endswith(_CASES) and not name.startswith(".")


def cases_under(folder: str) -> list[Path]:
    return [file for file in sorted(_files_under(folder)) if is_cases_file(file)]


def is_cases_file(path: Path) -> bool:
    """By its name or else by its content, so that one with a mistyped name is not overlooked."""
    if not has_workflow_name(path):
        return path.name.lower().endswith(_CASES) and not path.name.startswith(".")
    try:
        text = read_file(path).text if path.is_file() else ""
    except FileError:
        return False
    return bool(_CASES_KEY.search(text)) and "expect" in text and not _WORKFLOW_KEY.search(text)


def cases_path(workflow: Path) -> Path:
    """Where the workflow's cases are, or would be. Raises FileError if there are two such files."""
    found = _beside(workflow, workflow.stem, _CASES)
    return found or workflow.with_name(workflow.stem + _CASES[0])


def cases_beside(workflow: Path) -> WorkflowFile | None:
    """Raises FileError."""
    path = cases_path(workflow)
    return read_file(path) if os.path.lexists(path) else None


def workflow_beside(cases: Path) -> Path:
    """The workflow that a cases file tests. Raises FileError."""
    if cases.name.lower().endswith(_CASES) and (found := _beside(cases, Path(cases.stem).stem, _SUFFIXES)):
        return found
    names = [cases_path(file).name for file in cases.parent.iterdir() if _may_be_workflow(file)]
    meant = nearest(cases.name, names)
    hint = f"should it be named {quote(meant)}?" if meant else "the cases of x.yaml are in x.cases.yaml, beside it"
    raise FileError(f"{cases} belongs to no workflow; {hint}")


def _beside(path: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    try:
        names = sorted(name for name in os.listdir(path.parent) if name.startswith(stem))  # noqa: PTH208
    except OSError as error:
        raise FileError(f"cannot read {path.parent}: {error.strerror}") from None
    found = [path.with_name(name) for name in names if name.removeprefix(stem).lower() in suffixes]
    if len(found) > 1:
        raise FileError(f"{path} has both {found[0].name} and {found[1].name} beside it; keep one")
    return found[0] if found else None


def _files_under(top: str) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise FileError(f"cannot read {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        yield from (Path(folder, name) for name in names)


def _may_be_workflow(path: Path) -> bool:
    if not has_workflow_name(path) or not path.is_file() or is_cases_file(path):
        return False
    try:
        text = read_file(path).text
    except FileError:
        return True  # Whoever reads it next says what is wrong with it.
    has_blocks = bool(_WORKFLOW_KEY.search(text)) or all(key.search(text) for key in _DEFINITION_KEYS)
    return has_blocks and not _is_run_or_script(text)


def _is_run_or_script(text: str) -> bool:
    """Saved runs and the scripts of `mock-model` speak of blocks too, and are often kept beside their workflow."""
    try:
        root = Source(text).root
    except SourceError:
        return False
    first = root[0] if isinstance(root, list) and root else root
    if not isinstance(first, dict) or "workflow_definition" in first:
        return False
    return any(key in first for key in _RUN_KEYS) or ("steps" in first and "title" not in first)
