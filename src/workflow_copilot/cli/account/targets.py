"""The one workflow that a command works on, and its place in a lock."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from workflow_copilot.cli.account import lock as locks
from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.folders import has_workflow_name

TargetArgument = Annotated[
    str, typer.Argument(metavar="FILE|WPID", help="A file that is in a skyvern.lock, or Skyvern's id.")
]


@dataclass(frozen=True)
class Target:
    skyvern_id: str
    lock: locks.Lock | None = None
    name: str = ""


def locked(path: Path) -> Target | None:
    if found := locks.find(path):
        lock, name = locks.Lock(found[0]), found[1]
        if name in lock.entries:
            return Target(lock.entries[name].id, lock, name)
    return None


def place_for(path: Path) -> tuple[locks.Lock, str]:
    """The lock that a file belongs in, and its name there. With none above the file, it is a new one beside it."""
    folder, name = locks.find(path) or (path.parent, path.name)
    if not locks.is_lockable(name):
        raise FileError(f"{path} cannot go into a {locks.NAME}: give it a plain name that ends in .yaml, .yml or .json")
    return locks.Lock(folder), name


def find_target(given: str) -> Target:
    if not has_workflow_name(Path(given)) and not Path(given).exists():
        return Target(given.strip())
    if target := locked(Path(given)):
        return target
    raise FileError(f"{given} is in no {locks.NAME}; `pull` its folder first, or give Skyvern's id")
