"""Keeps a stored workflow and its copy in Skyvern in step: import, link and publish.

The link remembers the copy as it was last seen, and which of our versions matched it. From those, each
direction can tell whether it would overwrite work on the other side.
"""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from functools import partial

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid, too_large
from workflow_copilot.json_input import Json
from workflow_copilot.publishing import copies, warnings
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents
from workflow_copilot.skyvern.client import Skyvern, is_transient
from workflow_copilot.skyvern.documents import Comparison, Copy
from workflow_copilot.store import Tx, event_log, releases, skyvern_versions, workflows
from workflow_copilot.store.database import now_micros, timestamp
from workflow_copilot.v1.account_pb2 import Release
from workflow_copilot.v1.change_pb2 import Change, ChangeSubject
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, WorkflowPublished
from workflow_copilot.v1.workflow_pb2 import (
    ImportWorkflowRequest,
    ImportWorkflowResponse,
    PublishOutcome,
    PublishWarning,
    PublishWarningKind,
    PublishWorkflowRequest,
    PublishWorkflowResponse,
    SkyvernLink,
    VersionSource,
    Workflow,
)

_DELETED = "; it may have been deleted. Force the publish to make a new one"


@dataclass(frozen=True)
class Publisher:
    """Serves one call."""

    resources: Resources
    caller: Caller
    restoring: int = 0
    """For a rollback, Skyvern's version that it goes back to."""
    release_note: str = ""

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
        text = copy.yaml
        if workflow_id and (await self._compare(before, copy)).same:
            text = before.yaml
        elif request.yaml and (await self._compare(Workflow(yaml=request.yaml), copy)).same:
            text = request.yaml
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
        if request.HasField("seen"):
            link, skyvern_id = workflow.skyvern_link, request.seen.skyvern_workflow_id
            if not skyvern_id or (request.workflow_id and link.skyvern_workflow_id != skyvern_id):
                raise invalid("seen", "must name the copy that the workflow is linked to")
            link.skyvern_workflow_id = skyvern_id
        try:
            async with connection.connect(self.resources, self.caller.organization) as skyvern:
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
                raise copies.no_such_copy(skyvern_id, _DELETED)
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
        raise copies.no_such_copy(copy.id, _DELETED)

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
        seen = request.seen if request.HasField("seen") else copies.last_seen(workflow.skyvern_link)
        if seen != copies.revision_of(copy) and not request.force:
            raise copies.copy_changed(seen, copy)
        document, raced = documents.without_masks(document, copy), False
        found = await self._warnings(skyvern, request, workflow, copy, comparison.changes)
        if found and request.strict:
            raise _has_warnings(copy, found)
        if not request.validate_only:
            saved = await self._read(await skyvern.update_workflow(copy.id, document))
            workflow = await self._note_published(workflow, saved, comparison.changes)
            raced = saved.version > copy.version + 1
        outcome = PublishOutcome.PUBLISH_OUTCOME_UPDATED
        return PublishWorkflowResponse(
            workflow=workflow, outcome=outcome, changes=comparison.changes, raced=raced, warnings=found
        )

    async def _warnings(
        self, skyvern: Skyvern, request: PublishWorkflowRequest, workflow: Workflow, copy: Copy, changes: list[Change]
    ) -> list[PublishWarning]:
        run, link, text = self.resources.workers.run, workflow.skyvern_link, workflow.yaml
        is_known = request.HasField("seen") or bool(link.published_version)
        found = [] if self.restoring else await run(warnings.unrelated, text, copy, is_known)
        # Going back on a change that the caller has seen, or that was published from here, is what they mean to do.
        is_our_own = _is_as_seen(link, copy) and 0 < link.published_version == link.synced_version
        if copy.version > 1 and not (request.HasField("seen") or is_our_own):
            newest = (await _if_allowed(skyvern.list_versions(copy.id)))[: warnings.VERSIONS_LOOKED_AT]
            found += await run(warnings.undone_rollback, text, newest, self.resources.settings.limits)
        if any(change.subject == ChangeSubject.CHANGE_SUBJECT_PARAMETER for change in changes):
            found += await run(
                warnings.broken_schedules, text, copy, await _if_allowed(skyvern.list_schedules(copy.id))
            )
        return found

    async def _compare(self, workflow: Workflow, copy: Copy) -> Comparison:
        link, synced_text = workflow.skyvern_link, None
        if link.synced_version and _is_as_seen(link, copy):
            read = self.resources.database.read
            synced_text = (await read(workflows.get, self.caller.org, workflow.workflow_id, link.synced_version)).yaml
        limits = self.resources.settings.limits
        return await self.resources.workers.run(documents.compare, workflow.yaml, copy.yaml, synced_text, limits)

    async def _require_copy(self, skyvern_id: str) -> Copy:
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            answer = await skyvern.get_workflow(skyvern_id)
        if answer is None:
            raise copies.no_such_copy(skyvern_id)
        return await self._read(answer)

    async def _read(self, answer: Json) -> Copy:
        return await copies.read_copy(self.resources, answer)

    async def _note_seen(self, workflow: Workflow, copy: Copy, synced: bool) -> Workflow:
        return await self.resources.database.write(_store_link, self.caller, workflow, copy, synced=synced)

    async def _note_published(self, workflow: Workflow, copy: Copy, changes: Sequence[Change] = ()) -> Workflow:
        release = Release(
            skyvern_version=copy.version,
            create_time=timestamp(now_micros()),
            version=workflow.version,
            actor=self.caller.actor,
            key_id=self.caller.key_id,
            note=self.release_note or workflow.note,
            restored_skyvern_version=self.restoring,
            changes=documents.in_brief(changes),
        )
        return await self.resources.database.write(_store_link, self.caller, workflow, copy, release=release)


async def _if_allowed(listing: Awaitable[list[Json]]) -> list[Json]:
    """For what only a warning needs: a Skyvern that will not list it can still be published to."""
    try:
        return await listing
    except ServiceError as error:
        if is_transient(error):
            raise
        return []


def _is_as_seen(link: SkyvernLink, copy: Copy) -> bool:
    return copies.last_seen(link) == copies.revision_of(copy)


async def _store_import(
    tx: Tx, caller: Caller, request: ImportWorkflowRequest, copy: Copy, text: str, synced_version: int
) -> ImportWorkflowResponse:
    """`text` says what the copy does. It may replace the version that the caller names, or else the synced one."""
    origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_IMPORT, note=request.note)
    if workflow_id := await workflows.find_by_skyvern_id(tx, caller.org, copy.id):
        latest = await workflows.latest_version(tx, caller.org, workflow_id, lock=True)
        workflow = await workflows.get(tx, caller.org, workflow_id)
        if not request.base_version and latest != synced_version and workflow.yaml != text:
            raise copies.would_bury(workflow_id, synced_version, latest, "import")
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
    tx: Tx, caller: Caller, workflow: Workflow, copy: Copy, *, synced: bool = True, release: Release | None = None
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
    if release:
        link.published_version, link.publish_actor = workflow.version, caller.actor
        link.publish_time.CopyFrom(release.create_time)
        await releases.add(tx, caller.org, workflow_id, copy.id, release)
        sent = WorkflowPublished(version=workflow.version, skyvern_workflow_id=copy.id, skyvern_version=copy.version)
        sent.restored_skyvern_version = release.restored_skyvern_version
        await event_log.append(tx, caller.org, caller.author, Event(workflow_id=workflow_id, workflow_published=sent))
    await workflows.set_skyvern_link(tx, caller.org, workflow_id, link)
    await skyvern_versions.put(tx, caller.org, workflow_id, copy, link.synced_version)
    return stored


def _has_warnings(copy: Copy, found: list[PublishWarning]) -> ServiceError:
    kinds = sorted({PublishWarningKind.Name(each.kind).removeprefix("PUBLISH_WARNING_KIND_") for each in found})
    reason, message = ErrorReason.ERROR_REASON_PUBLISH_HAS_WARNINGS, f"Nothing was published. {found[0].message}"
    return ServiceError(reason, message, skyvern_workflow_id=copy.id, kinds=",".join(kinds))
