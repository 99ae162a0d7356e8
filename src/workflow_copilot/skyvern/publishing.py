"""Keeps a stored workflow and its copy in Skyvern in step: import, link and publish.

The link remembers the copy as it was last seen, and which of our versions matched it. From those, each
direction can tell whether it would overwrite work on the other side.
"""

from dataclasses import dataclass
from functools import partial

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, too_large
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents
from workflow_copilot.skyvern.client import Json, Skyvern
from workflow_copilot.skyvern.documents import Comparison, Copy
from workflow_copilot.store import Tx, workflows
from workflow_copilot.store.database import now_micros
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import (
    ImportWorkflowRequest,
    ImportWorkflowResponse,
    PublishOutcome,
    PublishWorkflowRequest,
    PublishWorkflowResponse,
    SkyvernLink,
    VersionSource,
    Workflow,
)
from workflow_copilot.workflow import ExportError

_DELETED = "; it may have been deleted. Force the publish to make a new one"


@dataclass(frozen=True)
class Publisher:
    """Serves one call."""

    resources: Resources
    caller: Caller

    async def import_workflow(self, request: ImportWorkflowRequest) -> ImportWorkflowResponse:
        database, before = self.resources.database, Workflow()
        # Read first, so that whatever is stored while Skyvern answers counts as newer than the copy.
        if workflow_id := await database.read(
            workflows.find_by_skyvern_id, self.caller.org, request.skyvern_workflow_id
        ):
            before = await database.read(workflows.get, self.caller.org, workflow_id)
        copy = await self._require_copy(request.skyvern_workflow_id)
        if (size := len(copy.yaml.encode())) > (limit := self.resources.settings.max_workflow_bytes):
            raise too_large("skyvern_workflow_id", size, limit, "bytes of YAML")
        text = before.yaml if workflow_id and (await self._compare(before, copy)).same else copy.yaml
        return await database.write(_store_import, self.caller, request, copy, text, before.skyvern_link.synced_version)

    async def link(self, workflow_id: str, skyvern_id: str) -> Workflow:
        workflow = await self.resources.database.read(workflows.get, self.caller.org, workflow_id)
        copy = await self._require_copy(skyvern_id)
        return await self._note_seen(workflow, copy, synced=(await self._compare(workflow, copy)).same)

    async def publish(self, request: PublishWorkflowRequest) -> PublishWorkflowResponse:
        workflow, read = Workflow(), self.resources.database.read
        if request.workflow_id:
            workflow = await read(workflows.get, self.caller.org, request.workflow_id, request.version)
        if request.HasField("yaml"):
            workflow.yaml = request.yaml
        try:
            async with connection.connect(self.resources.settings, self.caller.organization) as skyvern:
                return await self._send(skyvern, request, workflow)
        except documents.Unsendable as problem:
            reason, message = ErrorReason.ERROR_REASON_WORKFLOW_INVALID, f"Nothing was published: {problem}"
            raise ServiceError(reason, message, workflow_id=workflow.workflow_id, version=workflow.version) from None

    async def _send(
        self, skyvern: Skyvern, request: PublishWorkflowRequest, workflow: Workflow
    ) -> PublishWorkflowResponse:
        limits = self.resources.settings.limits
        document = await self.resources.workers.run(documents.to_document, workflow.yaml, limits)
        if skyvern_id := workflow.skyvern_link.skyvern_workflow_id:
            if answer := await skyvern.get_workflow(skyvern_id):
                return await self._update(skyvern, request, workflow, document, await self._read(answer))
            if not request.force:
                raise _no_such_copy(skyvern_id, _DELETED)
        document = documents.without_masks(document, None)
        if not request.validate_only:
            workflow = await self._create(skyvern, request, workflow, document)
        return PublishWorkflowResponse(workflow=workflow, outcome=PublishOutcome.PUBLISH_OUTCOME_CREATED)

    async def _create(
        self, skyvern: Skyvern, request: PublishWorkflowRequest, workflow: Workflow, document: Json
    ) -> Workflow:
        # The key is the same for every version, so a repeat after a lost answer makes no second copy.
        key = f"workflow-copilot-{workflow.workflow_id}-{workflow.skyvern_link.skyvern_workflow_id}"
        answer = await skyvern.create_workflow(document, key)
        copy = await self._read(answer)
        if not answer.get("deleted_at") and (await self._compare(workflow, copy)).same:
            return await self._note_published(workflow, copy)
        # This may be what an earlier call created, so go on as with any copy that is linked.
        workflow = await self._note_seen(workflow, copy, synced=False)
        if latest := await skyvern.get_workflow(copy.id):
            return (await self._update(skyvern, request, workflow, document, await self._read(latest))).workflow
        raise _no_such_copy(copy.id, _DELETED)

    async def _update(
        self, skyvern: Skyvern, request: PublishWorkflowRequest, workflow: Workflow, document: Json, copy: Copy
    ) -> PublishWorkflowResponse:
        as_seen = _is_as_seen(workflow.skyvern_link, copy)
        comparison = await self._compare(workflow, copy)
        if comparison.same:
            if not request.validate_only:
                # A copy that has changed into this very version is most likely a publish whose answer was lost.
                note = partial(self._note_seen, synced=True) if as_seen else self._note_published
                workflow = await note(workflow, copy)
            return PublishWorkflowResponse(workflow=workflow, outcome=PublishOutcome.PUBLISH_OUTCOME_UNCHANGED)
        if not as_seen and not request.force:
            raise _copy_changed(workflow.skyvern_link, copy)
        document, raced = documents.without_masks(document, copy), False
        if not request.validate_only:
            saved = await self._read(await skyvern.update_workflow(copy.id, document))
            workflow, raced = await self._note_published(workflow, saved), saved.version > copy.version + 1
        outcome = PublishOutcome.PUBLISH_OUTCOME_UPDATED
        return PublishWorkflowResponse(workflow=workflow, outcome=outcome, changes=comparison.changes, raced=raced)

    async def _compare(self, workflow: Workflow, copy: Copy) -> Comparison:
        link, synced_text = workflow.skyvern_link, None
        if link.synced_version and _is_as_seen(link, copy):
            read = self.resources.database.read
            synced_text = (await read(workflows.get, self.caller.org, workflow.workflow_id, link.synced_version)).yaml
        limits = self.resources.settings.limits
        return await self.resources.workers.run(documents.compare, workflow.yaml, copy, synced_text, limits)

    async def _require_copy(self, skyvern_id: str) -> Copy:
        async with connection.connect(self.resources.settings, self.caller.organization) as skyvern:
            answer = await skyvern.get_workflow(skyvern_id)
        if answer is None:
            raise _no_such_copy(skyvern_id)
        return await self._read(answer)

    async def _read(self, answer: Json) -> Copy:
        try:
            return await self.resources.workers.run(documents.read_copy, answer)
        except ExportError as error:
            message = f"Skyvern's copy cannot be written as a workflow: {error}"
            raise ServiceError(ErrorReason.ERROR_REASON_SKYVERN_REFUSED, message, http_status=200) from None

    async def _note_seen(self, workflow: Workflow, copy: Copy, synced: bool) -> Workflow:
        return await self.resources.database.write(_store_link, self.caller, workflow, copy, synced=synced)

    async def _note_published(self, workflow: Workflow, copy: Copy) -> Workflow:
        return await self.resources.database.write(_store_link, self.caller, workflow, copy, published=True)


def _is_as_seen(link: SkyvernLink, copy: Copy) -> bool:
    return (link.skyvern_workflow_id, link.skyvern_version, link.skyvern_digest) == (copy.id, copy.version, copy.digest)


async def _store_import(
    tx: Tx, caller: Caller, request: ImportWorkflowRequest, copy: Copy, text: str, synced_version: int
) -> ImportWorkflowResponse:
    """`text` says what the copy does. It may replace the version that the caller names, or else the synced one."""
    origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_IMPORT, note=request.note)
    if workflow_id := await workflows.find_by_skyvern_id(tx, caller.org, copy.id):
        latest = await workflows.latest_version(tx, caller.org, workflow_id, lock=True)
        workflow = await workflows.get(tx, caller.org, workflow_id)
        if not request.base_version and latest != synced_version and workflow.yaml != text:
            raise _would_bury(workflow_id, synced_version, latest)
        workflow = await workflows.add_version(
            tx, caller.org, workflow_id, request.base_version or latest, text, origin
        )
    else:
        latest, workflow = 0, await workflows.create(tx, caller.org, text, origin, request.external_id)
        # Of two first imports at once, one breaks the unique index here, and the store runs it again.
        await workflows.set_skyvern_link(tx, caller.org, workflow.workflow_id, SkyvernLink(skyvern_workflow_id=copy.id))
    workflow = await _store_link(tx, caller, workflow, copy)
    return ImportWorkflowResponse(workflow=workflow, changed=workflow.version != latest)


async def _store_link(
    tx: Tx, caller: Caller, workflow: Workflow, copy: Copy, *, synced: bool = True, published: bool = False
) -> Workflow:
    """Note `copy` as seen, and whether this version of the workflow matches it. Returns that with its new link."""
    workflow_id = workflow.workflow_id
    await workflows.latest_version(tx, caller.org, workflow_id, lock=True)
    if (holder := await workflows.find_by_skyvern_id(tx, caller.org, copy.id)) not in (None, workflow_id):
        message = f"Workflow {holder!r} is already linked to Skyvern's {copy.id!r}"
        reason = ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_TAKEN
        raise ServiceError(reason, message, skyvern_workflow_id=copy.id, workflow_id=holder)
    stored = await workflows.get(tx, caller.org, workflow_id, workflow.version)
    link = stored.skyvern_link
    if link.skyvern_workflow_id != copy.id:
        link.Clear()
    link.skyvern_workflow_id, link.skyvern_version, link.skyvern_digest = copy.id, copy.version, copy.digest
    link.synced_version = workflow.version if synced else 0
    if published:
        link.published_version, link.publish_actor = workflow.version, caller.actor
        link.publish_time.FromMicroseconds(now_micros())
    await workflows.set_skyvern_link(tx, caller.org, workflow_id, link)
    return stored


def _would_bury(workflow_id: str, synced_version: int, latest: int) -> ServiceError:
    return ServiceError(
        ErrorReason.ERROR_REASON_STALE_VERSION,
        f"Version {latest} of workflow {workflow_id!r} has changes that were not published. "
        f"To import over them, give {latest} as base_version",
        workflow_id=workflow_id,
        base_version=synced_version,
        latest_version=latest,
    )


def _copy_changed(link: SkyvernLink, copy: Copy) -> ServiceError:
    return ServiceError(
        ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED,
        f"Skyvern's copy {copy.id!r} was changed since it was last seen at version {link.skyvern_version}, and is now "
        f"at version {copy.version}. Import it, or force the publish to overwrite it",
        skyvern_workflow_id=copy.id,
        seen_skyvern_version=link.skyvern_version,
        skyvern_version=copy.version,
    )


def _no_such_copy(skyvern_id: str, advice: str = "") -> ServiceError:
    reason = ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_NOT_FOUND
    return ServiceError(reason, f"Skyvern has no workflow {skyvern_id!r}{advice}", skyvern_workflow_id=skyvern_id)
