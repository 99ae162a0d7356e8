"""Lists a workflow's releases, and rolls back to an earlier one.

Skyvern keeps every version, so it can say what was released and when, even to a service with an empty database. Our own
records add who released it and why.
"""

from dataclasses import dataclass
from functools import partial

from workflow_copilot.caller import Caller
from workflow_copilot.catalog import copies
from workflow_copilot.catalog.publisher import Publisher
from workflow_copilot.catalog.sending import Sender
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.store import Tx, releases, workflows
from workflow_copilot.store.paging import LAST, PageRequest
from workflow_copilot.v1.account_pb2 import Release, RollBackWorkflowRequest, RollBackWorkflowResponse
from workflow_copilot.v1.change_pb2 import Change
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import (
    PublishOutcome,
    PublishWorkflowRequest,
    PublishWorkflowResponse,
    SkyvernRevision,
    Workflow,
)

VERSIONS_LOOKED_AT = 100
"""How far back a rollback looks for the version that the present one restored."""


@dataclass(frozen=True)
class Releases:
    """Lists a workflow's releases and rolls it back, on behalf of one caller."""

    resources: Resources
    caller: Caller

    async def history(self, workflow_id: str, skyvern_id: str, page: PageRequest) -> tuple[list[Release], str]:
        read, (below,) = self.resources.database.read, page.cursor(LAST)
        await Sender(self.resources, self.caller.organization).settle_all()
        if workflow_id:
            skyvern_id = (await read(workflows.get, self.caller.org, workflow_id)).skyvern_link.skyvern_workflow_id
            if not skyvern_id:
                return [], ""
        elif linked := await read(workflows.find_by_skyvern_id, self.caller.org, skyvern_id):
            workflow_id = linked
        found = await read(releases.list_before, self.caller.org, workflow_id, skyvern_id, below, page.limit)
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            latest = await skyvern.get_workflow(skyvern_id)
            if latest is None and not workflow_id:
                raise copies.no_such_copy_error(skyvern_id)
            below = min(below, latest["version"] + 1) if latest else 0
            found = await self._releases_made_in_skyvern(skyvern, skyvern_id, below, page.limit, found) | found
        shown, token = page.cut(sorted(found, reverse=True)[: page.limit], lambda number: [number])
        return [found[number] for number in shown], token

    async def _releases_made_in_skyvern(
        self, skyvern: Skyvern, skyvern_id: str, below: int, count: int, ours: dict[int, Release]
    ) -> dict[int, Release]:
        """Describe as releases the versions in Skyvern that we did not publish, by version number.

        Looks at the newest `count` versions before `below`. One in `ours` is fetched only to be compared with the next.
        """
        earlier = partial(copies.EarlierVersions, self.resources, skyvern, skyvern_id)
        found, previous = {}, None
        for _ in range(count):
            if previous is None and below - 1 in ours:
                below -= 1
                continue
            if (copy := previous or await earlier(below).next()) is None:
                break
            below, previous = copy.version, None
            if copy.version not in ours:
                previous = await earlier(below).next()
                changes = await self._changes_between(previous, copy) if previous else []
                found[below] = Release(skyvern_version=below, create_time=copy.create_time, changes=changes)
        return found

    async def _changes_between(self, before: Copy, after: Copy) -> list[Change]:
        texts = (self.resources.text(self.caller.org, copy.yaml) for copy in (before, after))
        return await self.resources.workers.run(documents.changes_between, *texts)

    async def roll_back(self, request: RollBackWorkflowRequest) -> RollBackWorkflowResponse:
        database = self.resources.database
        await Sender(self.resources, self.caller.organization).settle(request.workflow_id)
        workflow = await database.read(workflows.get, self.caller.org, request.workflow_id)
        if not (skyvern_id := workflow.skyvern_link.skyvern_workflow_id):
            raise invalid("workflow_id", "names a workflow that has no copy in Skyvern")
        seen = request.seen if request.HasField("seen") else copies.last_seen(workflow.skyvern_link)
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            if (now := await copies.get_copy(self.resources, skyvern, skyvern_id)) is None:
                raise copies.no_such_copy_error(skyvern_id)
            if done := await self._restored_already(skyvern, workflow, seen, now, request.to_skyvern_version):
                return await self._respond_to_retry(request, workflow, now, done)
            target = await self._target(skyvern, workflow, now, request.to_skyvern_version)
        if target is None:
            wanted = request.to_skyvern_version
            problem = f"version {wanted}" if wanted else "earlier version that differs and was not itself rolled back"
            reason, message = ErrorReason.ERROR_REASON_VERSION_NOT_FOUND, f"Skyvern's {now.id!r} has no {problem}"
            raise ServiceError(
                reason, message, workflow_id=workflow.workflow_id, version=wanted, latest_version=now.version
            )

        text = await database.read(_stored_text_of, self.caller.org, workflow.workflow_id, target)
        link = workflow.skyvern_link
        is_published = workflow.version in (link.synced_version, link.published_version)
        if not (request.base_version or is_published or workflow.yaml == text):
            raise copies.unpublished_changes_error(
                workflow.workflow_id, link.synced_version, workflow.version, "roll back"
            )
        publish = PublishWorkflowRequest(
            workflow_id=workflow.workflow_id,
            yaml=text,
            seen=seen,
            note=request.note or f"Rolled back to Skyvern's version {target.version}",
            allow=request.allow,
            validate_only=request.validate_only,
        )
        publisher = Publisher(self.resources, self.caller, target, request.base_version or workflow.version)
        return RollBackWorkflowResponse(
            publish=await publisher.publish(publish), restored_skyvern_version=target.version
        )

    async def _restored_already(
        self, skyvern: Skyvern, workflow: Workflow, seen: SkyvernRevision, now: Copy, wanted: int
    ) -> Copy | None:
        """Detect a retried rollback: if Skyvern already has its result, return the version that it restored."""
        if not 0 < seen.skyvern_version < now.version:
            return None
        as_seen = await copies.get_copy(self.resources, skyvern, now.id, seen.skyvern_version)
        target = await self._target(skyvern, workflow, as_seen, wanted) if as_seen else None
        is_done = target is not None and await self.resources.workers.run(documents.are_alike, target, now)
        return target if is_done else None

    async def _respond_to_retry(
        self, request: RollBackWorkflowRequest, workflow: Workflow, now: Copy, restored: Copy
    ) -> RollBackWorkflowResponse:
        """Build the response to a retried rollback, and update the link so that the next rollback goes further back."""
        if not request.validate_only and workflow.version == workflow.skyvern_link.published_version:
            read_back = await copies.read_back(self.resources, self.caller.org, workflow.yaml, now)
            if read_back.may_be_from_text:
                write = self.resources.database.write
                workflow = await write(
                    copies.record_seen,
                    self.caller.org,
                    workflow,
                    now,
                    self.caller.author,
                    synced=not read_back.not_kept,
                )
        outcome = PublishOutcome.PUBLISH_OUTCOME_UNCHANGED
        publish = PublishWorkflowResponse(workflow=workflow, outcome=outcome, revision=copies.revision_of(now))
        return RollBackWorkflowResponse(publish=publish, restored_skyvern_version=restored.version)

    async def _target(self, skyvern: Skyvern, workflow: Workflow, now: Copy, wanted: int) -> Copy | None:
        """Find the version to roll back to: `wanted`, or else the newest that differs from `now` and was not undone.

        If `now` is itself a rollback, every version between it and the one it restored counts as undone. That is worked
        out from Skyvern's versions, so a service with an empty database finds the same target.
        """
        if wanted:
            return await copies.get_copy(self.resources, skyvern, now.id, wanted)
        read = self.resources.database.read
        ours = await read(releases.list_before, self.caller.org, workflow.workflow_id, now.id, now.version + 1, 1)
        start = ours.get(now.version, Release()).restored_skyvern_version or now.version
        versions = copies.EarlierVersions(self.resources, skyvern, now.id, start)
        target, has_changed = None, False
        for _ in range(VERSIONS_LOOKED_AT):
            if (earlier := await versions.next()) is None:
                break
            is_alike = await self.resources.workers.run(documents.are_alike, earlier, now)
            if is_alike and has_changed:
                target = None
            elif target is None and earlier.digest != now.digest:
                target = earlier
            has_changed |= not is_alike
        return target


async def _stored_text_of(tx: Tx, organization: str, workflow_id: str, copy: Copy) -> str:
    """Return the stored text that matches a copy, since that has the comments, or else the copy's own text."""
    version = await workflows.matching_version(tx, workflow_id, copy)
    return (await workflows.get(tx, organization, workflow_id, version)).yaml if version else copy.yaml
