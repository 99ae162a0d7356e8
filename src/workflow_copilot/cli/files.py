"""Workflow files, as people's editors and shells save them."""

import codecs
import contextlib
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

STANDARD_INPUT = "-"
MAX_BYTES = 64 << 20  # Far above the limit for one workflow, since a file may hold many.


class FileError(Exception):
    """A file cannot be read or written. The message is one line that names it."""


@dataclass(frozen=True)
class WorkflowFile:
    name: str
    text: str
    """With its own line ends, and without a byte order mark."""
    encoding: str = "utf-8"
    bom: bytes = b""
    path: Path | None = None
    """None if it cannot be written back, as for standard input."""

    def encode(self, text: str) -> bytes:
        encoding = self.encoding
        if encoding in ("utf-16", "utf-32"):  # These read either byte order, but would write this machine's.
            encoding += "-le" if self.bom.startswith(codecs.BOM_UTF16_LE) else "-be"
        return self.bom + text.removeprefix("\ufeff").encode(encoding)


def read_file(path: str | Path) -> WorkflowFile:
    """`-` is standard input."""
    file = decode(*read_bytes(path))
    return file if str(path) == STANDARD_INPUT else replace(file, path=Path(path))


def read_bytes(path: str | Path) -> tuple[str, bytes]:
    """The name to show for a file, and its content."""
    is_input = str(path) == STANDARD_INPUT
    name = "<stdin>" if is_input else str(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if is_input else Path(path).open("rb") as stream:
            return name, stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise FileError(f"cannot read {name}: {error.strerror}") from None


def decode(name: str, content: bytes) -> WorkflowFile:
    if len(content) > MAX_BYTES:
        raise FileError(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB for a file")
    encoding = json.detect_encoding(content)  # YAML has the same rules as JSON.
    bom = content[: len("".encode(encoding))]
    try:
        return WorkflowFile(name, content.decode(encoding), encoding.removesuffix("-sig"), bom)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        problem = f"byte 0x{error.object[error.start]:02X} on line {line} is not {error.encoding.upper()}"
        raise FileError(f"cannot read {name}: {problem}; save the file as UTF-8") from None


def create_file(path: Path, text: str) -> WorkflowFile:
    """Write a file that does not exist yet. It appears whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".workflow-copilot-") as scratch:
            draft = Path(scratch, "new")
            draft.write_bytes(text.encode())
            if os.path.lexists(path):
                raise FileError(f"cannot write {path}: it exists already")
            draft.rename(path)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
    return WorkflowFile(str(path), text, path=path)


def save_aside(path: Path, kind: str, content: bytes) -> Path:
    """Keep what did not go into the file at `path`, where only this user can read it."""
    try:
        handle, name = tempfile.mkstemp(path.suffix, f"{path.stem[:40]}.{kind}-")
        with os.fdopen(handle, "wb") as copy:
            copy.write(content)
    except OSError as error:
        raise FileError(f"cannot save the {kind} in {tempfile.gettempdir()}: {error.strerror}") from None
    return Path(name)


def write_file(file: WorkflowFile, text: str) -> WorkflowFile:
    """Replace the file's text in one step, unless it has changed since it was read. Returns the file as it is now.

    Its encoding, permissions and owner stay, and so does a symbolic link to it.
    """
    if file.path is None:
        raise FileError(f"cannot write to {file.name}")
    try:
        target = file.path.resolve()
        if not target.is_file() or not os.access(target, os.W_OK):
            raise FileError(f"cannot write {file.name}: it is gone, read-only or not a regular file")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".workflow-copilot-") as scratch:
            draft = Path(scratch, target.name)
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
