"""Sends the folder's changes to Skyvern."""

from dataclasses import dataclass
from pathlib import Path

from workflow_copilot.cli.account.sending import FileSender, Refused, report_outcome, what_was_not_kept
from workflow_copilot.cli.account.session import Session, has_accepted_change, problem_of
from workflow_copilot.cli.account.survey import Item, State
from workflow_copilot.cli.cases.mirror import CasesFile
from workflow_copilot.cli.linking import copy_of, say
from workflow_copilot.text import plural
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowRequest

_REFUSALS = {
    State.CHANGED_THERE: "not pushed: it was changed or rolled back in Skyvern. `pull` takes that change",
    State.BOTH: "not pushed: both it and Skyvern's copy have changed. `pull` says how to settle that",
    State.DELETED_THERE: "not pushed: it was deleted in Skyvern. Delete the file, or `pull --keep` it",
}


@dataclass
class Pusher:
    session: Session
    options: PublishWorkflowRequest
    _pushed: int = 0

    async def push_all(self) -> None:
        session, is_dry = self.session, self.options.validate_only
        try:
            for item in session.in_turn(list(filter(self._has_a_change, session.items))):
                with session.passing_over(item):
                    await self._push(item)
            if not is_dry:
                await self._store_cases_in_step()
        finally:
            if not is_dry:
                session.lock.save()
        left = f"; {session.left_undone:,} not pushed" if session.left_undone else ""
        say(f"{'Would push' if is_dry else 'Pushed'} {plural(self._pushed, 'workflow')}{left}.")

    def _has_a_change(self, item: Item) -> bool:
        """Whether it has a change to send. If something stands in the way, says what."""
        session = self.session
        if item.state in (State.CHANGED_HERE, State.NEW_HERE):
            return True
        if item.state is State.IN_STEP and item.copy:
            session.lock.note(item.name, item.copy.revision, item.file_hash)
            if has_accepted_change(item):
                say(f"{item}: an accepted change is waiting; `pull --accepted` writes it into the file")
        elif item.state is State.BOTH and item.copy and not item.entry:
            skyvern_id = item.copy.revision.skyvern_workflow_id
            session.leave(
                item, f"not pushed: Skyvern's {skyvern_id} has the same title. `pull` says how to settle that"
            )
        elif item.state in _REFUSALS:
            session.leave(item, _REFUSALS[item.state])
        elif item.state is State.UNREADABLE and item.name:
            session.leave(item, f"passed over: {problem_of(item)}")
        elif item.state is State.DELETED_HERE:
            say(f"{item}: deleted here, and left alone in Skyvern")
        return False

    async def _push(self, item: Item) -> None:
        assert item.file
        placed = " ", item.file.name  # A line that goes on from the last, or names the file itself, needs no name.

        def say_of_it(line: str) -> None:
            say(line if line.startswith(placed) else f"{item}: {line}")

        sender = FileSender(self.session.client, self.options)
        try:
            result = await sender.send(item.file, item.entry.revision if item.entry else None, say_of_it)
        except Refused as why:
            self.session.leave(item, f"not pushed: {why}")
            return
        if self.options.validate_only:
            say_of_it(f"would {'change ' + item.entry.id if item.entry else 'create a workflow'}")
        else:
            say_of_it(f"pushed as {copy_of(result.revision)}")
        report_outcome(result, say_of_it)
        if problem := what_was_not_kept(result):
            self.session.leave(item, problem)
        else:
            self._pushed += 1
        if not self.options.validate_only:
            await sender.remember(result, item.file, self.session.lock, item.name, say)

    async def _store_cases_in_step(self) -> None:
        """So that they guard the proposals which the service makes by itself."""
        for item in self.session.items:
            stored_id = item.copy.stored.workflow_id if item.copy else ""
            if item.state is State.IN_STEP and item.file and stored_id and not has_accepted_change(item):
                with self.session.passing_over(item):
                    await CasesFile(Path(item.file.name)).mirror(self.session.client, stored_id, say, is_shared=True)
