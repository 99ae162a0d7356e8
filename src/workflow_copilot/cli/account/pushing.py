"""Sends the folder's changes to Skyvern."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import typer

from workflow_copilot.cli.account.session import Session, has_accepted_change, problem_of
from workflow_copilot.cli.account.survey import Item, State
from workflow_copilot.cli.cases import text as cases_text
from workflow_copilot.cli.cases.mirror import CasesFile
from workflow_copilot.cli.cases.testing import run_beside
from workflow_copilot.cli.files import FileError, WorkflowFile
from workflow_copilot.cli.inputs import limits_from_environment
from workflow_copilot.cli.linking import (
    copy_of,
    describe,
    find_stored,
    note_for,
    say,
    stored_or_imported,
    undone_version,
)
from workflow_copilot.cli.output import Findings, as_text
from workflow_copilot.publishing.copies import last_seen
from workflow_copilot.text import plural
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.workers import Workers
from workflow_copilot.workflow import check

_REFUSALS = {
    State.CHANGED_THERE: "not pushed: it was changed or rolled back in Skyvern. `pull` takes that change",
    State.BOTH: "not pushed: both it and Skyvern's copy have changed. `pull` says how to settle that",
    State.DELETED_THERE: "not pushed: it was deleted in Skyvern. Delete the file, or `pull --keep` it",
}


@dataclass
class Pusher:
    session: Session
    dry_run: bool
    allow_warnings: bool
    note: str
    _pushed: int = 0
    _workers: Workers = field(default_factory=lambda: Workers(1))

    async def push_all(self) -> None:
        session = self.session
        try:
            ready = [item for item in session.items if await self._is_ready(item)]
            for item in session.in_turn(ready):
                with session.passing_over(item):
                    await self._push(item)
                self._save_lock()
            if not self.dry_run:
                await self._store_cases_in_step()
        finally:
            await self._workers.close()
            self._save_lock()
        left = f"; {session.left_undone:,} not pushed" if session.left_undone else ""
        say(f"{'Would push' if self.dry_run else 'Pushed'} {plural(self._pushed, 'workflow')}{left}.")

    def _save_lock(self) -> None:
        if not self.dry_run:
            self.session.lock.save()

    async def _is_ready(self, item: Item) -> bool:
        """Whether it has a change to send that passes its checks. If something stands in the way, says what."""
        session = self.session
        if item.state in (State.CHANGED_HERE, State.NEW_HERE) and item.file:
            return self._passes(item, item.file) and await self._passes_cases(item, item.file)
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

    def _passes(self, item: Item, file: WorkflowFile) -> bool:
        if errors := check(file.text, whole=True, limits=limits_from_environment()).errors:
            typer.echo("\n".join(as_text(Findings(file.name, file.text, list(errors), []))))
            self.session.leave(item, f"not pushed: it has {plural(len(errors), 'error')}")
            return False
        return True

    async def _passes_cases(self, item: Item, file: WorkflowFile) -> bool:
        try:
            tested = await run_beside(self._workers, file)
        except FileError as error:
            self.session.leave(item, f"not pushed: {error}")
            return False
        if tested and not tested.result.passed:
            typer.echo("\n".join(cases_text.as_text(tested)))
            self.session.leave(item, "not pushed: its cases do not all pass")
            return False
        return True

    async def _push(self, item: Item) -> None:
        assert item.file
        workflows, text = self.session.client.workflows, item.file.text
        seen = item.entry.revision if item.entry else None
        # Tried first, so that a refused text is not stored either.
        result = await workflows.PublishWorkflow(pb.PublishWorkflowRequest(yaml=text, seen=seen, validate_only=True))
        warnings = [warning.message for warning in result.warnings] + await self._buried_work(item, text)
        for warning in warnings:
            say(f"{item}: warning: {warning}")
        if warnings and not self.allow_warnings:
            self.session.leave(item, "not pushed. If that is meant, push with --allow-warnings")
            return
        if self.dry_run:
            say(f"{item}: would {'change ' + item.entry.id if item.entry else 'create a workflow'}")
        else:
            stored = await (self._update(seen, item.file) if seen else self._create(item.name, item.file))
            request = pb.PublishWorkflowRequest(
                workflow_id=stored.workflow_id, version=stored.version, seen=seen, note=self.note
            )
            result = await workflows.PublishWorkflow(request)
            self.session.lock.note(item.name, last_seen(result.workflow.skyvern_link), item.file_hash)
            say(f"{item}: pushed as {copy_of(result.workflow)}")
            await self._store_cases(item.file, stored.workflow_id)
        self._pushed += 1
        for change in result.changes:
            say(f"  {describe(change)}")
        if result.raced:
            say(f"{item}: warning: someone may have saved in Skyvern at the same moment; see the version before")

    async def _store_cases(self, file: WorkflowFile, workflow_id: str) -> None:
        """So that they guard the proposals which the service makes by itself."""
        await CasesFile(Path(file.name)).mirror(self.session.client, workflow_id, say, is_shared=True)

    async def _store_cases_in_step(self) -> None:
        for item in self.session.items:
            stored_id = item.copy.stored.workflow_id if item.copy else ""
            if item.state is State.IN_STEP and item.file and stored_id and not has_accepted_change(item):
                with self.session.passing_over(item):
                    await self._store_cases(item.file, stored_id)

    async def _buried_work(self, item: Item, text: str) -> list[str]:
        if not item.copy or not has_accepted_change(item):
            return []
        undone = await undone_version(self.session.client, item.copy.stored, text)
        return [f"This lacks the change accepted as {undone}; see `pull --accepted`"] if undone else []

    async def _update(self, seen: pb.SkyvernRevision, file: WorkflowFile) -> pb.Workflow:
        client = self.session.client
        stored = await stored_or_imported(client, seen.skyvern_workflow_id)
        update = pb.UpdateWorkflowRequest(
            workflow_id=stored.workflow_id,
            yaml=file.text,
            base_version=stored.version,
            note=self.note or note_for(file),
        )
        return (await client.workflows.UpdateWorkflow(update)).workflow

    async def _create(self, name: str, file: WorkflowFile) -> pb.Workflow:
        # Named after the file, so that a push after one that failed goes on with the same stored workflow.
        external_id = f"push:{hashlib.sha256(f'{name} {file.text}'.encode()).hexdigest()}"
        earlier = await find_stored(self.session.client, external_id=external_id)
        if earlier and not earlier.HasField("skyvern_link") and earlier.yaml == file.text:
            return earlier
        create = pb.CreateWorkflowRequest(
            yaml=file.text, external_id="" if earlier else external_id, note=self.note or note_for(file)
        )
        return (await self.session.client.workflows.CreateWorkflow(create)).workflow
