"""Publishes a text to Skyvern: reads Skyvern's copy, runs the checks in `gate`, and passes the text to `sending`."""

import asyncio
from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.catalog import copies
from workflow_copilot.catalog.copies import Linker
from workflow_copilot.catalog.gate import Gate
from workflow_copilot.catalog.sending import Sender
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.store import Tx, releases, workflows
from workflow_copilot.store.database import new_id, now_micros, timestamp
from workflow_copilot.store.releases import Intent
from workflow_copilot.v1.account_pb2 import Release
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import (
    ImportWorkflowRequest,
    PublishOutcome,
    PublishWorkflowRequest,
    PublishWorkflowResponse,
    VersionSource,
    Workflow,
)
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.secrets.masking import MaskError

WAIT_SECONDS = 0.5
MAX_ATTEMPTS = 5


class _ChangedMeanwhile(Exception):
    """The stored workflow or Skyvern's copy changed during the checks, so the publish must start over."""


@dataclass(frozen=True)
class Publisher:
    """Publishes a text to Skyvern on behalf of one caller."""

    resources: Resources
    caller: Caller
    restoring: Copy | None = None
    """For a rollback, the version in Skyvern that is being restored."""
    base_version: int = 0
    """For a rollback, the stored version that must still be the latest."""

    async def publish(self, request: PublishWorkflowRequest) -> PublishWorkflowResponse:
        """Publish a text, once any earlier publish of the workflow has finished.

        Starts over if the stored workflow or Skyvern's copy changes during the checks.
        """
        workflow = await self._stored(request, request.version)
        # A call that waits for another must not send what was stored meanwhile.
        version = 0 if request.HasField("yaml") else workflow.version
        for _ in range(MAX_ATTEMPTS):
            if workflow.workflow_id:
                while await self._sender.settle(workflow.workflow_id) and not request.validate_only:
                    await asyncio.sleep(WAIT_SECONDS)
            workflow = await self._stored(request, version)
            try:
                async with connection.connect(self.resources, self.caller.organization) as skyvern:
                    return await self._attempt(skyvern, request, workflow)
            except _ChangedMeanwhile:
                workflow = await self._stored(request, version)
            except (documents.Unsendable, MaskError) as problem:
                reason, message = ErrorReason.ERROR_REASON_WORKFLOW_INVALID, f"Nothing was published: {problem}"
                raise ServiceError(
                    reason, message, workflow_id=workflow.workflow_id, version=workflow.version
                ) from None
        raise copies.copy_changed_error(
            workflow.skyvern_link.skyvern_workflow_id, "it kept changing while it was checked"
        )

    @property
    def _sender(self) -> Sender:
        return Sender(self.resources, self.caller.organization)

    async def _stored(self, request: PublishWorkflowRequest, version: int) -> Workflow:
        """Read the stored workflow that the request is about. Returns an empty one if there is none yet."""
        read, skyvern_id = self.resources.database.read, request.seen.skyvern_workflow_id
        if request.workflow_id:
            workflow = await read(workflows.get, self.caller.org, request.workflow_id, version)
        else:
            linked = await read(copies.find_linked, self.caller.org, skyvern_id)
            workflow = linked or Workflow()
        is_another = workflow.workflow_id and workflow.skyvern_link.skyvern_workflow_id != skyvern_id
        if request.HasField("seen") and (is_another or not skyvern_id):
            raise invalid("seen", "must name the copy that the workflow is linked to")
        return workflow

    async def _attempt(
        self, skyvern: Skyvern, request: PublishWorkflowRequest, stored: Workflow
    ) -> PublishWorkflowResponse:
        """Run the checks once, and send the text if it passes. Raises _ChangedMeanwhile, Unsendable or MaskError."""
        run, linker = self.resources.workers.run, Linker(self.resources, self.caller)
        skyvern_id = request.seen.skyvern_workflow_id or stored.skyvern_link.skyvern_workflow_id
        answer = await skyvern.get_workflow(skyvern_id) if skyvern_id else None
        if skyvern_id and answer is None and not stored.workflow_id:
            raise copies.no_such_copy_error(skyvern_id, ". Check the id, or publish the text as a new workflow")
        if skyvern_id and answer is None and not request.force:
            raise copies.no_such_copy_error(
                skyvern_id, "; it may have been deleted. Force the publish to make a new one"
            )
        copy = await copies.read_copy(self.resources, answer) if answer else None
        gate = Gate(self.resources, self.caller, skyvern, request, copy, self.restoring)

        as_written = request.yaml if request.HasField("yaml") else stored.yaml
        try:
            text = await copies.filled(self.resources, as_written, copy) if copy else as_written
        except MaskError:
            gate.check_base(stored)  # A changed copy may lack the placeholder's field, so report a stale base first.
            raise
        workflow = _with_text(stored, text)
        if copy:
            comparison = await linker.would_change(workflow, copy)
            if comparison.same:
                return await self._unchanged(request, stored, text, copy)
            gate.check_base(workflow)
            gate.response.changes.extend(comparison.changes)
        await gate.check_errors(workflow)
        document = await run(_document, self.resources.text(self.caller.org, text), copy, self.restoring)
        if copy:
            if not stored.workflow_id:  # Its runs need a stored workflow to belong to.
                imported = await linker.import_copy(ImportWorkflowRequest(skyvern_workflow_id=copy.id), copy, None)
                stored, workflow = imported.workflow, _with_text(imported.workflow, text)
            await gate.check_placeholders(as_written, text)
            await gate.check_warnings(workflow, gate.response.changes)
        if not self.restoring:
            await gate.check_runs_and_cases(workflow)
        gate.decide(workflow)

        response = gate.response
        response.outcome = PublishOutcome.PUBLISH_OUTCOME_UPDATED if copy else PublishOutcome.PUBLISH_OUTCOME_CREATED
        if request.validate_only:
            revision = copies.revision_of(copy) if copy else None
            response.MergeFrom(PublishWorkflowResponse(workflow=workflow, revision=revision))
            return response
        if copy and await skyvern.get_workflow(copy.id) != answer:  # The gate can take many seconds.
            raise _ChangedMeanwhile
        intent, workflow = await self.resources.database.write(self._store_intent, request, stored, text, gate)
        response.MergeFrom(await self._sender.send(intent, workflow, document))
        return response

    async def _unchanged(
        self, request: PublishWorkflowRequest, stored: Workflow, text: str, copy: Copy
    ) -> PublishWorkflowResponse:
        """Build the response for a text that Skyvern already has. Nothing is sent, but the link may be updated."""
        database = self.resources.database
        not_kept = (await copies.read_back(self.resources, self.caller.org, text, copy)).not_kept
        workflow = _with_text(stored, text)
        if request.validate_only:
            pass
        elif stored.yaml == text or not request.HasField("yaml"):
            workflow = await database.write(
                copies.record_seen, self.caller.org, stored, copy, self.caller.author, synced=not not_kept
            )
        elif not not_kept and stored.version == stored.skyvern_link.synced_version:  # No unpublished work is lost.
            own = ImportWorkflowRequest(skyvern_workflow_id=copy.id, yaml=text, note=request.note)
            workflow = (await Linker(self.resources, self.caller).import_copy(own, copy, stored)).workflow
        outcome, revision = PublishOutcome.PUBLISH_OUTCOME_UNCHANGED, copies.revision_of(copy)
        return PublishWorkflowResponse(workflow=workflow, outcome=outcome, not_kept=not_kept, revision=revision)

    async def _store_intent(
        self, tx: Tx, request: PublishWorkflowRequest, stored: Workflow, text: str, gate: Gate
    ) -> tuple[Intent, Workflow]:
        """Store the text if it is new, and a record that it is about to be sent. Raises _ChangedMeanwhile."""
        organization, workflow_id, copy = self.caller.org, stored.workflow_id, gate.copy
        await workflows.latest_version(tx, organization, workflow_id, lock=True)
        workflow = await workflows.get(tx, organization, workflow_id, 0 if request.HasField("yaml") else stored.version)
        if (workflow.version, workflow.skyvern_link) != (stored.version, stored.skyvern_link):
            raise _ChangedMeanwhile
        if request.HasField("yaml") or text != stored.yaml:
            source = VersionSource.VERSION_SOURCE_RESTORE if self.restoring else VersionSource.VERSION_SOURCE_WRITE
            origin = Workflow(actor=self.caller.actor, source=source, note=request.note)
            base = self.base_version or stored.version
            workflow = await workflows.add_version(
                tx, organization, workflow_id, base, text, origin, self.caller.author
            )
        release = Release(
            create_time=timestamp(now_micros()),
            version=workflow.version,
            actor=self.caller.actor,
            key_id=self.caller.key_id,
            note=request.note or workflow.note,
            restored_skyvern_version=self.restoring.version if self.restoring else 0,
            changes=documents.in_brief(gate.response.changes),
            overridden=gate.overridden,
        )
        intent = Intent(new_id("send"), workflow_id, copy.id if copy else "", copy.version if copy else 0, release)
        if not await releases.begin(tx, organization, intent, self._sender.lease_seconds):
            raise _ChangedMeanwhile
        return intent, workflow


def _with_text(stored: Workflow, text: str) -> Workflow:
    workflow = Workflow()
    workflow.CopyFrom(stored)
    workflow.yaml = text
    return workflow


def _document(text: WorkflowText, copy: Copy | None, restoring: Copy | None) -> Json:
    """Build the JSON to send. The copy's unknown settings are included, since Skyvern resets any that is left out."""
    document = documents.document_of(text)
    documents.require_filled(document)
    documents.as_published(text)  # Raises if we could not read Skyvern's copy of it afterwards.
    carried = (copy.other_settings if copy else {}) | (restoring.other_settings if restoring else {})
    return carried | documents.keeping_masked_headers(document, copy)
