"""What `pull`, `push` and `status` share: comparing a folder with Skyvern, progress, errors and the exit status."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import grpc
import typer

from workflow_copilot.cli.account.lock import Lock
from workflow_copilot.cli.account.survey import Item, State, survey
from workflow_copilot.cli.connect import login_name, run_with_account
from workflow_copilot.cli.files import FileError, exit_on_file_error
from workflow_copilot.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, Printer, bad_input, stderr, stdout
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import plural

ACCEPTED_CHANGE_WAITS = "an accepted change is waiting; `pull --accepted` writes it into the file"

OUTAGE_AFTER = 3
"""After this many workflows in a row meet a transient error, the command assumes an outage and stops."""
_FATAL_CODES = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


@dataclass
class Session:
    """The state of one `pull`, `push` or `status`: the workflows to go through, and how many were skipped."""

    client: Client
    lock: Lock
    items: list[Item]
    report: Printer = stdout
    """The function that prints results."""
    skipped: int = 0
    _faults_in_a_row: int = 0

    def skip(self, item: Item, why: str) -> None:
        self.skipped += 1
        self.report(f"{item}: {why}")

    def with_progress(self, items: list[Item]) -> Iterator[Item]:
        for number, item in enumerate(items, 1):
            stderr(f"[{number}/{len(items)}] {item}")
            yield item

    @contextlib.contextmanager
    def skipping_on_error(self, item: Item) -> Iterator[None]:
        """Catch and print an error in the work on one workflow. An outage or a refused API key is raised instead."""
        try:
            yield
        except FileError as problem:
            self.skip(item, str(problem))
        except grpc.aio.AioRpcError as raw:
            error = CallError(raw)
            self._faults_in_a_row = self._faults_in_a_row + 1 if error.transient else 0
            if error.code in _FATAL_CODES or self._faults_in_a_row >= OUTAGE_AFTER:
                raise
            if error.reason == "SKYVERN_COPY_CHANGED":
                self.skip(item, "changed in Skyvern just now; `pull` takes that change")
            else:
                self.skip(item, f"{error} [{error.reason or error.code.name}]")
        else:
            self._faults_in_a_row = 0


def run_session(
    folder: Path, server: str | None, database: str | None, work: Callable[[Session], Awaitable[None]]
) -> NoReturn:
    """Compare the folder with the Skyvern account, pass the result to `work`, and exit.

    The status is 1 if a workflow was skipped, and 2 if the folder or the account could not be read.
    """

    async def main(client: Client) -> int:
        session = Session(client, lock, await survey(client, lock))
        await work(session)
        return session.skipped

    if folder.is_file():
        bad_input(f"{folder} is not a folder. Give its folder, or use `import` or `publish` for one file")
    if not folder.is_dir():
        bad_input(f"there is no folder {folder}")
    try:
        with exit_on_file_error():
            lock = Lock(folder)
            skipped = run_with_account(main, server, database, login_name())
    except typer.Exit:
        raise typer.Exit(EXIT_BAD_INPUT) from None
    raise typer.Exit(EXIT_FAILED if skipped else 0)


async def show_status(session: Session) -> None:
    """Print a line for each workflow that differs from Skyvern's copy. They count as skipped, for exit status 1."""
    items = [item for item in session.items if item.state is not State.GONE]
    differing = [item for item in items if item.state is not State.IN_STEP]
    for item in differing:
        stdout(f"{item.state.value:<14} {item}{_status_detail(item)}")
    session.skipped = len(differing)
    total = plural(len(items), "workflow")
    stdout(f"{len(differing):,} of {total} out of step." if differing else f"In step with Skyvern: {total}.")


def _status_detail(item: Item) -> str:
    if item.state is State.UNREADABLE:
        return f": {item.why_unreadable}"
    if item.state not in (State.CHANGED_THERE, State.BOTH) or not item.copy:
        return ""
    now = item.copy.revision
    if not item.entry:
        return f" (not in the lock; {now.skyvern_workflow_id} has its title)"
    if item.entry.version == now.skyvern_version:
        return f" (Skyvern's version {now.skyvern_version} was edited)"
    return f" (Skyvern went from version {item.entry.version} to {now.skyvern_version})"
