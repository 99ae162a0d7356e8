"""Reads, writes and finds workflow files for the commands.

A file keeps the encoding, byte order mark and line ends that the user's editor or shell gave it. A file may hold
several workflows (a bundle), or be a ZIP archive of them. The cases of x.yaml are in x.cases.yaml, beside it.
"""

import codecs
import contextlib
import io
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from workflow_copilot.cli.output import EXIT_BAD_INPUT, bad_input, fail
from workflow_copilot.workflow import Diagnostic, Document, Limits, SourceError, read_workflow, split_bundle
from workflow_copilot.workflow.document.source import Source
from workflow_copilot.workflow.wording import nearest, quote

STANDARD_INPUT = "-"
MAX_BYTES = 64 << 20  # Far above the limit for one workflow, since a file may hold many.


class FileError(Exception):
    """A file cannot be read or written. The message is one line that names it."""


@contextlib.contextmanager
def exit_on_file_error(status: int = EXIT_BAD_INPUT) -> Iterator[None]:
    """End the command with a one-line message if a FileError is raised. This also works as a decorator."""
    try:
        yield
    except FileError as error:
        fail(error, status)


@dataclass(frozen=True)
class WorkflowFile:
    """A text file as it was read, with what is needed to write it back in the same encoding."""

    name: str
    text: str
    """The file's text, with its own line ends and without a byte order mark."""
    encoding: str = "utf-8"
    bom: bytes = b""
    path: Path | None = None
    """Where the file is. None if it cannot be written back, as for standard input or a member of a ZIP archive."""

    def encode(self, text: str) -> bytes:
        encoding = self.encoding
        if encoding in ("utf-16", "utf-32"):  # These codecs would write this machine's byte order, not the file's.
            encoding += "-le" if self.bom.startswith(codecs.BOM_UTF16_LE) else "-be"
        return self.bom + text.removeprefix("\ufeff").encode(encoding)


# Reading and writing one file


def read_file(path: str | Path) -> WorkflowFile:
    """Read and decode a file, or standard input if `path` is `-`. Raises FileError."""
    return _decode(*read_bytes(path), path)


def read_bytes(path: str | Path) -> tuple[str, bytes]:
    """Return a file's name for messages, and at most MAX_BYTES + 1 of its bytes. `-` is standard input."""
    is_input = str(path) == STANDARD_INPUT
    name = "<stdin>" if is_input else str(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if is_input else Path(path).open("rb") as stream:
            return name, stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None


def _decode(name: str, content: bytes, path: str | Path = STANDARD_INPUT) -> WorkflowFile:
    if len(content) > MAX_BYTES:
        raise FileError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB for a file")
    encoding = json.detect_encoding(content)  # YAML detects its encoding by the same rules as JSON.
    bom = content[: len("".encode(encoding))]
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        problem = f"byte 0x{error.object[error.start]:02X} on line {line} is not {error.encoding.upper()}"
        raise FileError(f"cannot read {name}: {problem}; save the file as UTF-8") from None
    return WorkflowFile(
        name, text, encoding.removesuffix("-sig"), bom, None if str(path) == STANDARD_INPUT else Path(path)
    )


def create_file(path: Path, text: str) -> WorkflowFile:
    """Create a file that does not exist yet, atomically."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _draft_beside(path, 0o666) as draft:
            draft.write_bytes(text.encode())
            if os.path.lexists(path):
                raise FileError(f"cannot write {path}: it exists already")
            draft.rename(path)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    return WorkflowFile(str(path), text, path=path)


@contextlib.contextmanager
def _draft_beside(path: Path, mode: int) -> Iterator[Path]:
    """Create an empty hidden file, which is removed at the end unless it was renamed."""
    draft = path.with_name(f".workflow-copilot-{os.urandom(8).hex()}")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def save_temporary_copy(path: Path, kind: str, content: bytes) -> Path:
    """Save `content` in a private temporary file named after `path` and `kind` ("draft" or "proposal")."""
    try:
        handle, name = tempfile.mkstemp(path.suffix, f"{path.stem[:40]}.{kind}-")
        with os.fdopen(handle, "wb") as copy:
            copy.write(content)
    except OSError as error:
        raise FileError(f"cannot save the {kind} in {tempfile.gettempdir()}: {error.strerror}") from None
    return Path(name)


def write_file(file: WorkflowFile, text: str) -> WorkflowFile:
    """Replace the file's text atomically, unless it has changed since it was read. Returns the file as it is now.

    The file keeps its encoding, permissions and owner, and a symbolic link to it stays a link.
    """
    if file.path is None:
        raise FileError(f"cannot write to {file.name}: it is standard input, or inside an archive")
    try:
        target = file.path.resolve()
        if not target.is_file() or not os.access(target, os.W_OK):
            raise FileError(f"cannot write {file.name}: it is gone, read-only or not a regular file")
        with _draft_beside(target, 0o600) as draft:
            with draft.open("wb") as stream:
                stream.write(file.encode(text))
                stream.flush()
                os.fsync(stream.fileno())
            with contextlib.suppress(PermissionError):  # Only root may give a file away.
                os.chown(draft, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, draft)
            if target.read_bytes() != file.encode(file.text):
                raise FileError(f"{file.name} has changed since it was read, so it was left as it is")
            draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {file.name}: {error.strerror}") from None
    return replace(file, text=text.removeprefix("\ufeff"))


# Files that hold several workflows, and the limits on each

# These variables are also the service's settings. They are read here because the Settings class is slow to import.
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
                bad_input(f"{variable} must be a whole number above 0, not {value!r}")
            given[name] = int(value)
    return Limits(**given)


def read_files(path: str) -> list[WorkflowFile]:
    """Read a file or, if it is a ZIP archive such as Skyvern's web app exports, each workflow file in it."""
    name, content = read_bytes(path)
    if not content.startswith(b"PK\x03\x04"):
        return [_decode(name, content, path)]
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = [member for member in archive.infolist() if has_workflow_name(Path(member.filename))]
            if not members or sum(member.file_size for member in members) > MAX_BYTES:
                raise FileError(f"{name} must hold YAML or JSON files, of at most {MAX_BYTES >> 20} MiB together")
            return [_decode(f"{name}/{member.filename}", archive.read(member)) for member in members]
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise FileError(f"cannot read {name}: {error}") from None


def in_file(diagnostic: Diagnostic, document: Document) -> Diagnostic:
    """Convert a diagnostic's position in one workflow of a multi-workflow file to its position in that file."""
    shift = document.column - 1
    return replace(
        diagnostic,
        line=diagnostic.line + document.line - 1,
        end_line=diagnostic.end_line + document.line - 1,
        column=diagnostic.column + shift * (diagnostic.line == 1),
        end_column=diagnostic.end_column + shift * (diagnostic.end_line == 1),
    )


def readable_workflows(files: list[WorkflowFile]) -> list[tuple[str, str]]:
    """Return the title and text of each workflow in the files. Raises FileError if one cannot be parsed."""
    limits, found = limits_from_environment(), []
    for file in files:
        for document in split_bundle(file.text, limits=limits):
            try:
                found.append((read_workflow(document.text, limits=limits).title, document.text))
            except SourceError as error:
                raise FileError(f"{file.name}:{in_file(error.diagnostic, document)}") from None
    return found


# Finding workflows and their cases in a folder

_WORKFLOW_SUFFIXES = (".yaml", ".yml", ".json")
_CASES_SUFFIXES = tuple(f".cases{suffix}" for suffix in _WORKFLOW_SUFFIXES)
# These search the raw text, so that a workflow with a syntax error is still found.
_WORKFLOW_KEY = re.compile(r"""\b(?:workflow_definition|block_type)["']?\s*:""")
_DEFINITION_KEYS = [re.compile(rf"""\b{key}["']?\s*:""") for key in ("blocks", "parameters")]
_CASES_KEY = re.compile(r"""(?:^|\r|\A\s*\{\s*)["']?cases["']?\s*:""", re.MULTILINE)
_RUN_KEYS = ("run_id", "runId", "workflow_run_id", "run")


def workflow_paths(path: str) -> list[str]:
    """Return the workflow files under a folder, sorted and at any depth, or `[path]` if it is not a folder.

    Raises FileError if the folder cannot be listed, or holds no workflow.
    """
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    found = [str(file) for file in workflows_under(path)]
    if not found:
        raise FileError(f"{path} holds no workflow: none of its YAML or JSON files has a workflow_definition or blocks")
    return found


def workflows_under(folder: str, but: Container[Path] = ()) -> list[Path]:
    """List the workflow files under a folder, except those in `but`. It parses each other file to tell."""
    return [file for file in sorted(_files_under(folder)) if file not in but and _may_be_workflow(file)]


def has_workflow_name(path: Path) -> bool:
    name = path.name.lower()
    is_for_cases = name.endswith((*_CASES_SUFFIXES, ".pages.json"))
    return name.endswith(_WORKFLOW_SUFFIXES) and not is_for_cases and not name.startswith(".")


def cases_under(folder: str) -> list[Path]:
    return [file for file in sorted(_files_under(folder)) if is_cases_file(file)]


def is_cases_file(path: Path) -> bool:
    """Return whether a file holds test cases. Its content counts as well as its name, to catch a misnamed one."""
    if not has_workflow_name(path):
        return path.name.lower().endswith(_CASES_SUFFIXES) and not path.name.startswith(".")
    try:
        text = read_file(path).text if path.is_file() else ""
    except FileError:
        return False
    return bool(_CASES_KEY.search(text)) and "expect" in text and not _WORKFLOW_KEY.search(text)


def cases_path(workflow: Path) -> Path:
    """Return the path of a workflow's cases file, which need not exist. Raises FileError if there are two."""
    found = _find_sibling(workflow, workflow.stem, _CASES_SUFFIXES)
    return found or workflow.with_name(workflow.stem + _CASES_SUFFIXES[0])


def cases_beside(workflow: Path) -> WorkflowFile | None:
    """Read a workflow's cases file, or return None if it has none. Raises FileError."""
    path = cases_path(workflow)
    return read_file(path) if os.path.lexists(path) else None


def workflow_beside(cases: Path) -> Path:
    """Return the path of the workflow that a cases file tests. Raises FileError if there is none."""
    if cases.name.lower().endswith(_CASES_SUFFIXES) and (
        found := _find_sibling(cases, Path(cases.stem).stem, _WORKFLOW_SUFFIXES)
    ):
        return found
    names = [cases_path(file).name for file in cases.parent.iterdir() if _may_be_workflow(file)]
    meant = nearest(cases.name, names)
    hint = f"should it be named {quote(meant)}?" if meant else "the cases of x.yaml are in x.cases.yaml, beside it"
    raise FileError(f"{cases} belongs to no workflow; {hint}")


def _find_sibling(path: Path, stem: str, suffixes: tuple[str, ...]) -> Path | None:
    """Return the file in the folder of `path` that is named `stem` plus one of `suffixes`. Two are a FileError."""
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
        return True  # The caller will read it, and report the error.
    has_blocks = bool(_WORKFLOW_KEY.search(text)) or all(key.search(text) for key in _DEFINITION_KEYS)
    return has_blocks and not _is_run_or_script(text)


def _is_run_or_script(text: str) -> bool:
    """Return whether a text is a saved run or a script for `mock-model`. Both mention blocks, but are not workflows."""
    try:
        root = Source(text).root
    except SourceError:
        return False
    first = root[0] if isinstance(root, list) and root else root
    if not isinstance(first, dict) or "workflow_definition" in first:
        return False
    return any(key in first for key in _RUN_KEYS) or ("steps" in first and "title" not in first)
