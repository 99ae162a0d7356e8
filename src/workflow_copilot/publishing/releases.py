"""A workflow's release history, and going back in it.

Skyvern keeps every version, so it says what was released and when, even to a service with an empty database. Our own
records add who and why.
"""

from dataclasses import dataclass

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.json_input import Json
from workflow_copilot.publishing import copies
from workflow_copilot.publishing.publisher import Publisher
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.skyvern.timeline import read_time
from workflow_copilot.store import Tx, releases, skyvern_versions, workflows
from workflow_copilot.store.paging import LAST, Page
from workflow_copilot.v1.account_pb2 import Release, RollBackWorkflowRequest, RollBackWorkflowResponse
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import PublishOutcome, PublishWorkflowRequest, VersionSource, Workflow


@dataclass(frozen=True)
class Releases:
    """Serves one call."""

    resources: Resources
    caller: Caller

    async def history(self, workflow_id: str, skyvern_id: str, page: Page) -> tuple[list[Release], str]:
        read, (below,) = self.resources.database.read, page.cursor(LAST)
        if workflow_id:
            skyvern_id = (await read(workflows.get, self.caller.org, workflow_id)).skyvern_link.skyvern_workflow_id
            if not skyvern_id:
                return [], ""
        elif linked := await read(workflows.find_by_skyvern_id, self.caller.org, skyvern_id):
            workflow_id = linked
        ours = await read(releases.before, self.caller.org, workflow_id, skyvern_id, below, page.limit)
        theirs = await self._versions(skyvern_id)
        if not theirs and not workflow_id:
            raise copies.no_such_copy(skyvern_id)
        numbers = sorted((number for number in ours.keys() | theirs.keys() if number < below), reverse=True)
        shown, token = page.cut(numbers[: page.limit], lambda number: [number])
        return [ours.get(number) or await self._made_in_skyvern(theirs, number) for number in shown], token

    async def roll_back(self, request: RollBackWorkflowRequest) -> RollBackWorkflowResponse:
        database = self.resources.database
        workflow = await database.read(workflows.get, self.caller.org, request.workflow_id)
        if not (skyvern_id := workflow.skyvern_link.skyvern_workflow_id):
            raise invalid("workflow_id", "names a workflow that has no copy in Skyvern")
        if not (versions := await self._versions(skyvern_id)):
            raise copies.no_such_copy(skyvern_id)
        target = await self._target(workflow, versions, request.to_skyvern_version)
        text = await database.read(_text_of, self.caller.org, workflow.workflow_id, target)
        synced = workflow.skyvern_link.synced_version
        if not request.base_version and workflow.version != synced and workflow.yaml != text:
            raise copies.would_bury(workflow.workflow_id, synced, workflow.version, "roll back")

        publisher = Publisher(self.resources, self.caller, restoring=target.version)
        seen = request.seen if request.HasField("seen") else copies.last_seen(workflow.skyvern_link)
        # Tried first, so that a refused rollback stores nothing either.
        trial = PublishWorkflowRequest(workflow_id=workflow.workflow_id, seen=seen, yaml=text, validate_only=True)
        result = await publisher.publish(trial)
        if result.outcome == PublishOutcome.PUBLISH_OUTCOME_UPDATED and not request.validate_only:
            note = request.note or f"Rolled back to Skyvern's version {target.version}"
            origin = Workflow(actor=self.caller.actor, source=VersionSource.VERSION_SOURCE_RESTORE, note=note)
            base = request.base_version or workflow.version
            stored = await database.write(
                workflows.add_version, self.caller.org, workflow.workflow_id, base, text, origin
            )
            result = await publisher.publish(
                PublishWorkflowRequest(workflow_id=stored.workflow_id, version=stored.version, seen=seen)
            )
        return RollBackWorkflowResponse(publish=result, restored_skyvern_version=target.version)

    async def _target(self, workflow: Workflow, versions: dict[int, Json], wanted: int) -> Copy:
        if wanted in versions:
            return await copies.read_copy(self.resources, versions[wanted])
        now = await copies.read_copy(self.resources, versions[max(versions)])
        if wanted:
            raise _no_release(workflow, f"Skyvern has no version {wanted} of {now.id!r}", wanted, now)
        read = self.resources.database.read
        latest = await read(releases.before, self.caller.org, workflow.workflow_id, now.id, now.version + 1, 1)
        # After a rollback, the release just before is the one that was given up.
        start = latest.get(now.version, Release()).restored_skyvern_version or now.version
        for number in sorted((number for number in versions if number < start), reverse=True):
            if (earlier := await copies.read_copy(self.resources, versions[number])).digest != now.digest:
                return earlier
        raise _no_release(workflow, f"Skyvern has no version of {now.id!r} before {start} that differs from it", 0, now)

    async def _versions(self, skyvern_id: str) -> dict[int, Json]:
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            return {answer["version"]: answer for answer in await skyvern.list_versions(skyvern_id)}

    async def _made_in_skyvern(self, versions: dict[int, Json], number: int) -> Release:
        release = Release(skyvern_version=number, create_time=read_time(versions[number].get("created_at")))
        if previous := max((earlier for earlier in versions if earlier < number), default=0):
            found = await self.resources.workers.run(documents.changes_between, versions[previous], versions[number])
            release.changes.extend(documents.in_brief(found))
        return release


async def _text_of(tx: Tx, organization: str, workflow_id: str, copy: Copy) -> str:
    """Our own text if we have it, since that has the comments."""
    version = await skyvern_versions.same_version(tx, organization, workflow_id, copy)
    return (await workflows.get(tx, organization, workflow_id, version)).yaml if version else copy.yaml


def _no_release(workflow: Workflow, message: str, version: int, now: Copy) -> ServiceError:
    reason = ErrorReason.ERROR_REASON_VERSION_NOT_FOUND
    return ServiceError(reason, message, workflow_id=workflow.workflow_id, version=version, latest_version=now.version)
