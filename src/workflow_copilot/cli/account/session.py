"""What `pull`, `status` and `push` share: how they start, tell their progress and end."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import grpc
import typer

from workflow_copilot.cli.account.lock import Lock
from workflow_copilot.cli.account.survey import Item, State, survey
from workflow_copilot.cli.connect import connect, login_name
from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.output import EXIT_FINDINGS, EXIT_TROUBLE, fail, say, tell
from workflow_copilot.cli.running import run
from workflow_copilot.client import CallError, Client

FolderArgument = Annotated[Path, typer.Argument(metavar="FOLDER", help="The workflows, and their skyvern.lock.")]

OUTAGE_AFTER = 3
"""When so many workflows in a row meet a fault that may pass, it is not theirs."""
_ENDS_ALL = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)


@dataclass
class Session:
    client: Client
    folder: Path
    lock: Lock
    items: list[Item]
    say: Callable[[str], None] = say
    """Where results go."""
    left_undone: int = 0
    _faults_in_a_row: int = 0

    def leave(self, item: Item, why: str) -> None:
        self.left_undone += 1
        self.say(f"{item}: {why}")

    def in_turn(self, items: list[Item]) -> Iterator[Item]:
        for number, item in enumerate(items, 1):
            tell(f"[{number}/{len(items)}] {item}")
            yield item

    @contextlib.contextmanager
    def passing_over(self, item: Item) -> Iterator[None]:
        """What goes wrong with one workflow is reported, and stops no other."""
        try:
            yield
        except FileError as problem:
            self.leave(item, str(problem))
        except grpc.aio.AioRpcError as raw:
            error = CallError(raw)
            self._faults_in_a_row = self._faults_in_a_row + 1 if error.transient else 0
            if error.code in _ENDS_ALL or self._faults_in_a_row >= OUTAGE_AFTER:
                raise
            if error.reason == "SKYVERN_COPY_CHANGED":
                self.leave(item, "changed in Skyvern just now; `pull` takes that change")
            else:
                self.leave(item, f"{error} [{error.reason or error.code.name}]")
        else:
            self._faults_in_a_row = 0


def problem_of(item: Item) -> str:
    return item.problem or (item.copy.problem if item.copy else "")


def has_accepted_change(item: Item) -> bool:
    """Whether the service holds an accepted proposal that was not published."""
    return bool(item.copy and item.state is not State.UNREADABLE and item.copy.has_accepted_change)


def run_session(
    folder: Path, server: str | None, database: str | None, work: Callable[[Session], Awaitable[None]]
) -> NoReturn:
    """Exits with 1 if something was left undone, and with 2 if the folder or the account could not be read."""

    async def main() -> int:
        lock = Lock(folder)
        async with connect(server, database, actor=login_name()) as client:
            session = Session(client, folder, lock, await survey(client, folder, lock))
            await work(session)
        return session.left_undone

    if not folder.is_dir():
        fail(f"{folder} is not a folder", EXIT_TROUBLE)
    try:
        left_undone = run(main())
    except FileError as error:
        fail(str(error), EXIT_TROUBLE)
    except typer.Exit:
        raise typer.Exit(EXIT_TROUBLE) from None
    raise typer.Exit(EXIT_FINDINGS if left_undone else 0)
