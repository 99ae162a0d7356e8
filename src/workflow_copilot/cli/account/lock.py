"""Reads and writes `skyvern.lock`, called "the lock", which is a manifest like a package manager's lock file.

For each file of a folder, it records the workflow's id in Skyvern, and hashes of both sides as of their last sync.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from workflow_copilot.cli.files import MAX_BYTES, FileError, create_file, has_workflow_name, read_file, write_file
from workflow_copilot.v1.workflow_pb2 import SkyvernRevision
from workflow_copilot.workflow import Limits, SourceError, WorkflowText, load
from workflow_copilot.workflow.wording import quote

NAME = "skyvern.lock"
FORMAT = 1

_HEADER = f"# Written by `workflow-copilot pull` and `push`. Commit it with the workflows.\nformat: {FORMAT}\n"
_CONFLICT = re.compile(r"^(?:<{7}|={7}|>{7})(?:\s|$)", re.MULTILINE)
LIMITS = Limits(max_bytes=MAX_BYTES)


class Entry(BaseModel):
    """One file's entry in skyvern.lock: the id, version and digest of its workflow in Skyvern, and the file's hash."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,200}$")]
    version: Annotated[int, Field(ge=0, lt=2**32)]
    hash: Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")]
    """The digest of Skyvern's copy, which is needed because a copy can be edited without getting a new version."""
    file_hash: str = ""
    """The file's hash at the last sync. Empty if the file then differed from Skyvern's copy, as after a merge."""

    @property
    def revision(self) -> SkyvernRevision:
        return SkyvernRevision(skyvern_workflow_id=self.id, skyvern_version=self.version, skyvern_digest=self.hash)


def hash_of(text: str | WorkflowText) -> str:
    """Hash a workflow's data, ignoring comments, layout, line ends and the order of keys.

    A WorkflowText, which saves parsing it again, must have `LIMITS`.
    """
    text = WorkflowText(text, LIMITS) if isinstance(text, str) else text
    try:
        canonical = json.dumps(json.loads(json.dumps(text.source.root, default=str)), sort_keys=True)
    except (SourceError, TypeError):
        canonical = text.text
    return hashlib.sha256(canonical.encode(errors="surrogatepass")).hexdigest()[:16]


class Lock:
    """A folder's skyvern.lock, which need not exist yet. The constructor and `save` raise FileError.

    `entries` is keyed by each file's path in the folder, with forward slashes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / NAME
        self._file = read_file(self.path) if self.path.exists() else None
        self.entries = _parse(self._file.name, self._file.text) if self._file else {}
        self._saved = dict(self.entries)
        self._written: dict[str, tuple[Entry, str]] = {}
        """Each entry with its text, since a push saves the lock after each file."""

    def record(self, name: str, revision: SkyvernRevision, file_hash: str) -> None:
        self.entries[name] = Entry(
            id=revision.skyvern_workflow_id,
            version=revision.skyvern_version,
            hash=revision.skyvern_digest,
            file_hash=file_hash,
        )

    def file_of(self, skyvern_id: str) -> str:
        """Return the name of the file that belongs to this Skyvern workflow, or ""."""
        return next((name for name, entry in self.entries.items() if entry.id == skyvern_id), "")

    def save(self) -> None:
        if self.entries == self._saved:
            return
        # With a blank line between entries, git merges changes to different workflows by itself.
        text = _HEADER + "workflows:\n" + "".join(map(self._text_of, sorted(self.entries)))
        if self._file:
            self._file = write_file(self._file, text.replace("\n", "\r\n") if "\r\n" in self._file.text else text)
        else:
            self._file = create_file(self.path, text)
        self._saved = dict(self.entries)

    def _text_of(self, name: str) -> str:
        entry = self.entries[name]
        if name not in self._written or self._written[name][0] is not entry:
            self._written[name] = entry, _entry_text(name, entry)
        return self._written[name][1]


def _nearest_lock(file: Path) -> tuple[Path, str] | None:
    """Return the nearest folder above `file` that has a skyvern.lock, and the file's path relative to it, or None."""
    file = file.parent.resolve() / file.name
    folder = next((folder for folder in file.parents if (folder / NAME).is_file()), None)
    return (folder, file.relative_to(folder).as_posix()) if folder else None


def _entry_text(name: str, entry: Entry) -> str:
    fields = "".join(f"    {field}: {json.dumps(value)}\n" for field, value in entry.model_dump().items())
    return f"\n  {json.dumps(name, ensure_ascii=False)}:\n{fields}"


def _parse(path: str, text: str) -> dict[str, Entry]:
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise FileError(
            f"{path} has a merge conflict at line {line}. For each file in it, keep the entry with the higher "
            "version and remove git's markers; then run `pull`"
        )
    try:
        data = load(text, limits=LIMITS) if text.strip() else {"format": FORMAT}
    except SourceError as error:
        raise FileError(f"cannot read {path}:{error.diagnostic}") from None
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise FileError(f"{path} has format {data['format']}, and this program knows only {FORMAT}: upgrade it")
    if not isinstance(data, dict) or data.get("format") != FORMAT or not isinstance(data.get("workflows") or {}, dict):
        raise FileError(f"{path} is not a lock file: one has `format: {FORMAT}`, and a mapping of `workflows`")
    entries: dict[str, Entry] = {}
    names: dict[str, str] = {}
    for name, fields in (data.get("workflows") or {}).items():
        if not is_lockable(name):
            raise FileError(f"{path} names {quote(str(name))}, which is not a workflow file inside its folder")
        try:
            entry = entries[name] = Entry.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise FileError(f"{path}: {' '.join(map(str, [name, *problem['loc']]))}: {problem['msg']}") from None
        if names.setdefault(entry.id, name) != name:
            raise FileError(f"{path} gives {entry.id} to both {names[entry.id]} and {name}; remove one of the entries")
    return entries


def is_lockable(name: object) -> bool:
    """Return whether skyvern.lock may list this path: a visible workflow file in the folder, with no odd characters.

    Anyone who can commit can edit the lock, and its paths decide where `pull` writes.
    """
    if not isinstance(name, str) or re.search(
        r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]|^\w:", name
    ):
        return False
    return all(part and not part.startswith(".") for part in name.split("/")) and has_workflow_name(Path(name))


@dataclass(frozen=True)
class Target:
    """The Skyvern workflow that a command was given. If it was given as a file, `lock` lists that file as `name`."""

    skyvern_id: str
    lock: Lock | None = None
    name: str = ""


def find_locked(path: Path) -> Target | None:
    """Return the Skyvern workflow that the nearest skyvern.lock records for a file, or None."""
    if found := _nearest_lock(path):
        lock, name = Lock(found[0]), found[1]
        if name in lock.entries:
            return Target(lock.entries[name].id, lock, name)
    return None


def place_for(path: Path) -> tuple[Lock, str]:
    """Return the skyvern.lock that should list a file, and the file's path relative to it.

    That is the nearest one above the file, or else a new one beside it.
    """
    folder, name = _nearest_lock(path) or (path.parent, path.name)
    if not is_lockable(name):
        raise FileError(f"{path} cannot go into a {NAME}: give it a plain name that ends in .yaml, .yml or .json")
    return Lock(folder), name


def find_target(given: str) -> Target:
    """Resolve a FILE|WPID argument: a file that a skyvern.lock lists, or a workflow's id in Skyvern."""
    if not has_workflow_name(Path(given)) and not Path(given).exists():
        return Target(given.strip())
    if target := find_locked(Path(given)):
        return target
    if not Path(given).is_file():
        problem = "is a folder" if Path(given).is_dir() else "does not exist"
        raise FileError(f"{given} {problem}; give one workflow's file, or its id in Skyvern")
    raise FileError(f"{given} is not listed in any {NAME}; `pull` its folder first, or give Skyvern's id")
