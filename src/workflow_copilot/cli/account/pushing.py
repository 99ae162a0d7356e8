"""Sends the folder's changes to Skyvern.

Sends one file through the service's gate, for `push` and `publish` alike, and says what the gate found.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import grpc
import typer

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.account.linking import copy_of, describe, find_stored
from workflow_copilot.cli.account.lock import Lock, hash_of
from workflow_copilot.cli.account.session import Session, has_accepted_change, problem_of
from workflow_copilot.cli.account.survey import Item, State, fetch_copy
from workflow_copilot.cli.files import WorkflowFile, cases_beside, limits_from_environment
from workflow_copilot.cli.output import say
from workflow_copilot.client import CallError, Client
from workflow_copilot.proof.report import details
from workflow_copilot.text import plural
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowRequest
from workflow_copilot.workflow import check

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


Say = Callable[[str], None]


def _valid_text(argument: str) -> str:
    return argument.encode(errors="replace").decode()


NoteOption = Annotated[
    str, typer.Option("--note", metavar="TEXT", callback=_valid_text, help="Why, for the release history.")
]


def note_for(file: WorkflowFile) -> str:
    return _valid_text(f"From {Path(file.name).name}")


def flag_value(kind: pb.RefusalKind.ValueType) -> str:
    return pb.RefusalKind.Name(kind).removeprefix("REFUSAL_KIND_").lower().replace("_", "-")


Allowed = StrEnum("Allowed", {name: flag_value(kind) for name, kind in pb.RefusalKind.items() if kind})  # type: ignore[misc]
AllowOption = Annotated[
    list[Allowed] | None,
    typer.Option(
        "--allow", metavar="KIND", help="Override one kind of refusal, as a refusal names it. Can be repeated."
    ),
]
AllowWarningsOption = Annotated[
    bool, typer.Option("--allow-warnings", help="Override every warning, such as that of a schedule that would break.")
]

_WARNINGS = [name.replace("PUBLISH_WARNING", "REFUSAL") for name, kind in pb.PublishWarningKind.items() if kind]
_HAS_A_REPORT = ("PUBLISH_REFUSED", "PUBLISH_HAS_WARNINGS")


class Refused(Exception):
    """The gate refused the text, and what it found has been said. The message names the way on."""


def allowed_kinds(allow: Iterable[Allowed] | None, allow_warnings: bool) -> list[pb.RefusalKind.ValueType]:
    names = [*(kind.name for kind in allow or ()), *(_WARNINGS if allow_warnings else ())]
    return list(map(pb.RefusalKind.Value, names))


def report_findings(result: pb.PublishWorkflowResponse, say: Say) -> None:
    """Say what the gate found. Raises Refused if any of it is not allowed."""
    if result.HasField("replay"):
        say(f"Replay: {result.replay.summary}.")
        for line in details(result.replay):
            say(f"  {line}")
    warned = {warning.message for warning in result.warnings}
    for refusal in result.refusals:
        if refusal.message in warned:
            say(f"Warning: {refusal.message}.")
        elif refusal.kind == pb.REFUSAL_KIND_MOVES_SECRET:
            say(f"{refusal.message}.")
    if overridden := dict.fromkeys(flag_value(one.kind) for one in result.refusals if one.allowed):
        say(f"Allowed: {', '.join(overridden)}.")
    if refused := dict.fromkeys(flag_value(one.kind) for one in result.refusals if not one.allowed):
        advice = " `pull --accepted` brings the accepted change into the file." * ("undoes-accepted" in refused)
        flags = " ".join(f"--allow {kind}" for kind in refused)
        raise Refused(f"refused for {', '.join(refused)}.{advice} If that is meant, give {flags}")


def report_outcome(result: pb.PublishWorkflowResponse, say: Say) -> None:
    """Say what changed, and what was odd about the send."""
    for change in result.changes:
        say(f"  {describe(change)}")
    if result.raced:
        say("Warning: someone saved in Skyvern at the same moment. Their change is in the version before this one.")
    if result.record_pending:
        say(
            "Warning: Skyvern has it, but the service cannot write to its database. It records the release once it can."
        )


def what_was_not_kept(result: pb.PublishWorkflowResponse) -> str:
    """A sentence, or "" if Skyvern saved all that the text says."""
    lost = "; ".join(describe(change).partition(" ")[2] for change in result.not_kept)
    return lost and f"Skyvern did not keep {lost}. It may be a version that does not know them"


@dataclass
class FileSender:
    client: Client
    options: pb.PublishWorkflowRequest
    """What the user asked of the gate: what to allow, the note, and whether it is a dry run."""

    async def send(self, file: WorkflowFile, seen: pb.SkyvernRevision | None, say: Say) -> pb.PublishWorkflowResponse:
        """`seen` is the file's base, or None to create a workflow. Raises Refused, FileError and AioRpcError."""
        request = pb.PublishWorkflowRequest(yaml=file.text, seen=seen, note=note_for(file))
        request.MergeFrom(self.options)
        if file.path and (cases := cases_beside(file.path)):
            request.cases_yaml = cases.text
        if seen is None and not request.validate_only:
            # Tried first, so that a refused text is not stored either.
            await self._call(_dry(request), file, say, is_quiet=True)
            request.workflow_id = (await self._store_new(file, request.note)).workflow_id
            request.ClearField("yaml")
        return await self._call(request, file, say)

    async def remember(
        self, result: pb.PublishWorkflowResponse, file: WorkflowFile, lock: Lock | None, name: str, say: Say
    ) -> None:
        """Note the file's new base in its lock, and store its cases so that they guard the service's own proposals."""
        if lock:
            lock.note(name, result.revision, "" if result.not_kept else hash_of(file.text))
            lock.save()
        if file.path and result.workflow.workflow_id and not result.record_pending:
            await CasesFile(file.path).mirror(self.client, result.workflow.workflow_id, say, is_shared=True)

    async def _call(
        self, request: pb.PublishWorkflowRequest, file: WorkflowFile, say: Say, *, is_quiet: bool = False
    ) -> pb.PublishWorkflowResponse:
        try:
            result: pb.PublishWorkflowResponse = await self.client.workflows.PublishWorkflow(request)
        except grpc.aio.AioRpcError as raw:
            error = CallError(raw)
            if error.metadata.get("kinds") == "ERRORS":
                for found in check(file.text, whole=True, limits=limits_from_environment()).errors:
                    say(f"{file.name}:{found}")
                raise Refused("it has errors. If this Skyvern takes them, give --allow errors") from None
            if error.reason in _HAS_A_REPORT:  # An error has room for one sentence, and a dry run for the whole report.
                report_findings(await self.client.workflows.PublishWorkflow(_dry(request)), say)
            raise
        if not is_quiet or not all(refusal.allowed for refusal in result.refusals):
            report_findings(result, say)
        return result

    async def _store_new(self, file: WorkflowFile, note: str) -> pb.Workflow:
        # Named after the file, so that the same command after one that failed goes on with the same stored workflow.
        external_id = (
            f"push:{hashlib.sha256(f'{Path(file.name).name} {file.text}'.encode(errors='replace')).hexdigest()}"
        )
        earlier = await find_stored(self.client, external_id=external_id)
        if earlier and earlier.yaml == file.text and not await self._is_deleted(earlier):
            return earlier
        create = pb.CreateWorkflowRequest(yaml=file.text, external_id="" if earlier else external_id, note=note)
        return (await self.client.workflows.CreateWorkflow(create)).workflow

    async def _is_deleted(self, stored: pb.Workflow) -> bool:
        skyvern_id = stored.skyvern_link.skyvern_workflow_id
        return bool(skyvern_id) and await fetch_copy(self.client, skyvern_id) is None


def _dry(request: pb.PublishWorkflowRequest) -> pb.PublishWorkflowRequest:
    trial = pb.PublishWorkflowRequest()
    trial.CopyFrom(request)
    trial.validate_only = True
    return trial
