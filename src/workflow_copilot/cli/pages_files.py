"""Reads and writes the files of recorded pages that cases name, which are in the folder of the cases file."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path

from workflow_copilot.cli.files import FileError, create_file, read_file
from workflow_copilot.proof.cases import page_files
from workflow_copilot.proof.cases.page_files import PagesError
from workflow_copilot.workflow.simulation.cases.page_names import PAGES_SUFFIX, pages_named_in, plain_name


def read_pages(cases: Path, name: str) -> bytes:
    """Read and compress a file that the cases file names. Raises PagesError."""
    path = cases.with_name(name)
    if not path.is_file():
        raise PagesError(f"is not beside {cases.name}; commit the two together")
    if path.resolve().parent not in (cases.parent.resolve(), cases.resolve().parent):
        raise PagesError("is a link to a file in another folder")
    try:
        return page_files.compress(read_file(path).text)
    except FileError as error:
        raise PagesError(f"cannot be used: {error}") from None


def pages_to_send(cases: Path, text: str, note: Callable[[str], None]) -> dict[str, bytes]:
    """Read the files that a cases text names, as far as the service has room for them, and `note` any left out.

    The service takes a file that is not sent from the saved cases, and without one the case is invalid.
    """
    files: dict[str, bytes] = {}
    for name in pages_named_in(text):
        try:
            content = read_pages(cases, name)
        except PagesError as error:
            note(f"{cases.with_name(name)} is not sent: it {error}")
            continue
        if page_files.fit([len(content), *map(len, files.values())]):
            files[name] = content
        else:
            note(f"{cases.with_name(name)} is not sent: the service takes {page_files.LIMITS}")
    return files


def unused_name(workflow: Path, run_id: str, cases_text: str) -> str:
    """Choose a name for a run's pages that no file has, and that no case names."""
    stem, named = f"{plain_name(workflow.stem)}.{plain_name(run_id)}", pages_named_in(cases_text)
    names = (f"{stem}{f'-{number}' * (number > 1)}{PAGES_SUFFIX}" for number in itertools.count(1))
    return next(name for name in names if name not in named and not os.path.lexists(workflow.with_name(name)))


def write_pages(cases: Path, name: str, packed: bytes) -> Path:
    """Create a file of pages beside the cases file. Raises FileError, also if there is one of that name."""
    path = cases.with_name(name)
    try:
        create_file(path, page_files.decompress(packed))
    except PagesError as error:
        raise FileError(f"cannot write {path}: it {error}") from None
    return path
