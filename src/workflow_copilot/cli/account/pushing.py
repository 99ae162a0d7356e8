"""Publishes files to Skyvern for `push` and `publish`. The service checks each one first, and may refuse it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import grpc

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.account.linking import find_stored
from workflow_copilot.cli.account.lock import Lock, hash_of, place_for
from workflow_copilot.cli.account.reports import (
    Refused,
    describe_revision,
    report_findings,
    report_outcome,
    what_was_not_kept,
)
from workflow_copilot.cli.account.session import ACCEPTED_CHANGE_WAITS, Session
from workflow_copilot.cli.account.survey import Item, State, fetch_copy
from workflow_copilot.cli.files import WorkflowFile, cases_beside, has_workflow_name, limits_from_environment
from workflow_copilot.cli.output import Printer, bad_input, fail, stderr, stdout, valid_text
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import plural
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.workflow import check

_WHY_NOT_PUSHED = {
    State.CHANGED_THERE: "not pushed: it was changed or rolled back in Skyvern. `pull` takes that change",
    State.BOTH: "not pushed: both it and Skyvern's copy have changed. `pull` says how to settle that",
    State.DELETED_THERE: "not pushed: it was deleted in Skyvern. Delete the file, or `pull --keep` it",
}
_GATE_REFUSALS = ("PUBLISH_REFUSED", "PUBLISH_HAS_WARNINGS")
_BASE_ADVICE = {
    "STALE_BASE": "Skyvern's copy has changed since this file was made from it. Take that change with `import` or "
    "`pull --merge`, or overwrite it with --allow stale-base",
    "UNKNOWN_BASE": "no skyvern.lock says which version of {title!r} this file was made from, so it may undo "
    "another's change. Check the id, and `import` the workflow first, or overwrite it with --allow unknown-base",
}


@dataclass
class FileSender:
    """Publishes one file to Skyvern through the service, and records the new version in skyvern.lock."""

    client: Client
    options: pb.PublishWorkflowRequest
    """The user's flags: the refusals to allow, the note, and whether it is a dry run."""

    async def send(
        self, file: WorkflowFile, seen: pb.SkyvernRevision | None, report: Printer
    ) -> pb.PublishWorkflowResponse:
        """Publish the file, and print the results of the service's checks. Raises Refused, FileError and AioRpcError.

        `seen` is the revision in Skyvern that the file was edited from, or None to create a workflow.
        """
        request = pb.PublishWorkflowRequest(yaml=file.text, seen=seen, note=valid_text(f"From {Path(file.name).name}"))
        request.MergeFrom(self.options)
        if file.path and (cases := cases_beside(file.path)):
            request.cases_yaml = cases.text
            request.cases_pages.extend(CasesFile(file.path).pages(report))
        if seen is None and not request.validate_only:
            # A dry run comes first, so that a refused text is not stored in the service either.
            await self._call(_as_dry_run(request), file, report, is_quiet=True)
            request.workflow_id = (await self._store_new(file, request.note)).workflow_id
            request.ClearField("yaml")
        return await self._call(request, file, report)

    async def record(self, result: pb.PublishWorkflowResponse, item: Item, lock: Lock | None, report: Printer) -> None:
        """Write the published revision into `lock`, and upload the file's cases so that proposals must pass them."""
        assert item.file
        if lock:
            lock.record(item.name, result.revision, "" if result.not_kept else item.file_hash)
            lock.save()
        if item.file.path and result.workflow.workflow_id and not result.record_pending:
            await CasesFile(item.file.path).mirror(self.client, result.workflow.workflow_id, report, is_shared=True)

    async def _call(
        self, request: pb.PublishWorkflowRequest, file: WorkflowFile, report: Printer, *, is_quiet: bool = False
    ) -> pb.PublishWorkflowResponse:
        try:
            result = await self.client.workflows.PublishWorkflow(request)
        except grpc.aio.AioRpcError as raw:
            error = CallError(raw)
            if error.metadata.get("kinds") == "ERRORS":
                for found in check(file.text, whole=True, limits=limits_from_environment()).errors:
                    report(f"{file.name}:{found}")
                raise Refused("it has errors. If your Skyvern accepts it anyway, give --allow errors") from None
            if error.reason in _GATE_REFUSALS:  # The error has only one sentence. A dry run gets the whole report.
                report_findings(await self.client.workflows.PublishWorkflow(_as_dry_run(request)), report)
            raise
        if not is_quiet or not all(refusal.allowed for refusal in result.refusals):
            report_findings(result, report)
        return result

    async def _store_new(self, file: WorkflowFile, note: str) -> pb.Workflow:
        # The id is derived from the file, so that repeating a failed command reuses the same stored workflow.
        digest = hashlib.sha256(f"{Path(file.name).name} {file.text}".encode(errors="replace"))
        external_id = f"push:{digest.hexdigest()}"
        earlier = await find_stored(self.client, external_id=external_id)
        if earlier and earlier.yaml == file.text and not await self._is_deleted(earlier):
            return earlier
        create = pb.CreateWorkflowRequest(yaml=file.text, external_id="" if earlier else external_id, note=note)
        return (await self.client.workflows.CreateWorkflow(create)).workflow

    async def _is_deleted(self, stored: pb.Workflow) -> bool:
        skyvern_id = stored.skyvern_link.skyvern_workflow_id
        return bool(skyvern_id) and await fetch_copy(self.client, skyvern_id) is None


def _as_dry_run(request: pb.PublishWorkflowRequest) -> pb.PublishWorkflowRequest:
    trial = pb.PublishWorkflowRequest()
    trial.CopyFrom(request)
    trial.validate_only = True
    return trial


@dataclass
class Pusher:
    """Publishes every changed file of a folder to Skyvern, for `push`."""

    session: Session
    options: pb.PublishWorkflowRequest
    _pushed: int = 0

    async def push_all(self) -> None:
        session, is_dry = self.session, self.options.validate_only
        try:
            for item in session.with_progress(list(filter(self._has_a_change, session.items))):
                with session.skipping_on_error(item):
                    await self._push(item)
            if not is_dry:
                await self._save_cases_of_unchanged_files()
        finally:
            if not is_dry:
                session.lock.save()
        left = f"; {session.skipped:,} not pushed" if session.skipped else ""
        stdout(f"{'Would push' if is_dry else 'Pushed'} {plural(self._pushed, 'workflow')}{left}.")

    def _has_a_change(self, item: Item) -> bool:
        """Return whether the file should be pushed. If it is out of sync but cannot be pushed, print why."""
        session = self.session
        if item.state in (State.CHANGED_HERE, State.NEW_HERE):
            return True
        if item.state is State.IN_STEP and item.copy:
            session.lock.record(item.name, item.copy.revision, item.file_hash)
            if item.has_accepted_change:
                stdout(f"{item}: {ACCEPTED_CHANGE_WAITS}")
        elif item.state is State.BOTH and item.copy and not item.entry:
            skyvern_id = item.copy.revision.skyvern_workflow_id
            session.skip(item, f"not pushed: Skyvern's {skyvern_id} has the same title. `pull` says how to settle that")
        elif item.state in _WHY_NOT_PUSHED:
            session.skip(item, _WHY_NOT_PUSHED[item.state])
        elif item.state is State.UNREADABLE and item.name:
            session.skip(item, f"skipped: {item.why_unreadable}")
        elif item.state is State.DELETED_HERE:
            stdout(f"{item}: deleted here, and left alone in Skyvern")
        return False

    async def _push(self, item: Item) -> None:
        assert item.file
        unprefixed = " ", item.file.name  # An indented line, or one that names the file itself, needs no prefix.

        def report(line: str) -> None:
            stdout(line if line.startswith(unprefixed) else f"{item}: {line}")

        sender = FileSender(self.session.client, self.options)
        try:
            result = await sender.send(item.file, item.entry.revision if item.entry else None, report)
        except Refused as why:
            self.session.skip(item, f"not pushed: {why}")
            return
        if self.options.validate_only:
            report(f"would {'change ' + item.entry.id if item.entry else 'create a workflow'}")
        else:
            report(f"pushed as {describe_revision(result.revision)}")
        report_outcome(result, report)
        if problem := what_was_not_kept(result):
            self.session.skip(item, problem)
        else:
            self._pushed += 1
        if not self.options.validate_only:
            await sender.record(result, item, self.session.lock, stdout)

    async def _save_cases_of_unchanged_files(self) -> None:
        """Upload the cases of the workflows that needed no push, so that automatic fixes are tested against them."""
        for item in self.session.items:
            stored_id = item.copy.stored.workflow_id if item.copy else ""
            if item.state is State.IN_STEP and item.file and stored_id and not item.has_accepted_change:
                with self.session.skipping_on_error(item):
                    await CasesFile(Path(item.file.name)).mirror(self.session.client, stored_id, stdout, is_shared=True)


@dataclass(frozen=True)
class Base:
    """Where `publish` sends a file: the Skyvern revision that it replaces, and the lock to update afterwards."""

    lock: Lock | None
    """The lock in which to record the result, if any."""
    name: str
    """The file's name in that lock."""
    revision: pb.SkyvernRevision | None
    """The revision in Skyvern that the file was made from. None if the file is to create a workflow."""


def find_base(file: WorkflowFile, to: str | None, new: bool) -> Base:
    """Work out which Skyvern workflow `publish` updates, if any, from --to, --new and skyvern.lock."""
    lock, name = place_for(file.path) if file.path and has_workflow_name(file.path) else (None, "")
    entry = lock.entries.get(name) if lock else None
    skyvern_id = to or (entry.id if entry and not new else "")
    if bool(skyvern_id) == new:
        bad_input("give either --to WPID, to update a workflow in Skyvern, or --new, to create one")
    if new:
        if entry and entry.file_hash == hash_of(file.text):
            fail(f"this text was published before; use --to {entry.id}, or give it another title")
        return Base(lock, name, None)
    if entry and entry.id == skyvern_id:
        return Base(lock, name, entry.revision)
    # A lock ties one file to one workflow. Publishing the file to another workflow leaves that entry alone.
    is_free = lock is not None and entry is None and not lock.file_of(skyvern_id)
    return Base(lock if is_free else None, name, pb.SkyvernRevision(skyvern_workflow_id=skyvern_id))


async def publish_file(
    client: Client, file: WorkflowFile, base: Base, options: pb.PublishWorkflowRequest
) -> pb.PublishWorkflowResponse:
    """Publish one file and print the result. If the service refuses it, exit with an error."""
    sender = FileSender(client, options)
    try:
        result = await sender.send(file, base.revision, stderr)
    except Refused as why:
        fail(f"nothing was published: {why}")
    except grpc.aio.AioRpcError as error:
        facts = CallError(error).metadata
        if not (advice := _BASE_ADVICE.get(facts.get("kinds", ""))):
            raise
        fail(f"nothing was published: {advice.format_map(facts)} [SKYVERN_COPY_CHANGED]")
    _report_published(result, options.validate_only, is_new=base.revision is None)
    if not options.validate_only:
        await sender.record(result, Item(base.name, file), base.lock, stderr)
    if problem := what_was_not_kept(result):
        fail(problem)
    return result


def _report_published(result: pb.PublishWorkflowResponse, dry_run: bool, *, is_new: bool) -> None:
    copy = describe_revision(result.revision)
    if dry_run and result.outcome == pb.PUBLISH_OUTCOME_CREATED:
        stderr("Would create a workflow in Skyvern.")
    elif is_new or result.outcome == pb.PUBLISH_OUTCOME_CREATED:
        stderr("Skyvern has it as a new workflow, with this id:")
        stdout(result.revision.skyvern_workflow_id)
    elif result.outcome == pb.PUBLISH_OUTCOME_UNCHANGED:
        stderr(f"Nothing to publish: {copy} is the same.")
    else:
        stderr(f"Would change {copy}:" if dry_run else f"Published as {copy}:")
    report_outcome(result, stderr)
