"""Sends a text to Skyvern and records the release, even if the response is lost or the replica dies.

An *intent* is stored before each send. Afterwards it is *settled*: replaced by a release and an event. If the sender
dies or gets no response, the intent stays, and a later call or a background loop looks in Skyvern for the version that
it made.

A workflow has at most one leased intent, which serializes its sends across replicas; not every Skyvern checks the
version that we expect. The lease outlasts the request, since Skyvern may still act on a request that timed out.
"""

import asyncio
import contextlib
from dataclasses import dataclass

from workflow_copilot.catalog import copies
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.client import WORKFLOWS_A_PAGE, Skyvern
from workflow_copilot.skyvern.documents import Copy, ReadBack
from workflow_copilot.skyvern.errors import is_transient, may_still_act
from workflow_copilot.skyvern.run_json import read_time
from workflow_copilot.store import Tx, event_log, organizations, releases, workflows
from workflow_copilot.store.database import is_outage, now_micros
from workflow_copilot.store.event_log import Author
from workflow_copilot.store.organizations import Organization
from workflow_copilot.store.releases import Intent
from workflow_copilot.telemetry import log
from workflow_copilot.v1.account_pb2 import Release
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.event_pb2 import Event, WorkflowPublished
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowResponse, SkyvernLink, Workflow
from workflow_copilot.workers import fairness

GRACE_SECONDS = 30
"""Skyvern is assumed to work on a request for at most this long after our own timeout."""
GIVE_UP_SECONDS = 600
"""An intent that has made no version in Skyvern after this long never will."""
CLOCK_SLACK_SECONDS = 300
SETTLE_EVERY_SECONDS = 5
VERSIONS_LOOKED_AT = 20
PAGES_LOOKED_AT = 4

_running_sends: set[asyncio.Task[PublishWorkflowResponse]] = set()


@dataclass(frozen=True)
class Sender:
    """Sends an organization's workflows to Skyvern, and finds out what became of sends that got no response."""

    resources: Resources
    organization: Organization

    @property
    def lease_seconds(self) -> float:
        return self.resources.settings.skyvern_timeout_seconds + GRACE_SECONDS

    async def send(self, intent: Intent, workflow: Workflow, document: Json) -> PublishWorkflowResponse:
        """Send `document` to Skyvern and record the release. This continues even if the caller is cancelled."""
        task = asyncio.create_task(self._send(intent, workflow, document))
        _running_sends.add(task)
        task.add_done_callback(_running_sends.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(_log_failure)
            raise

    async def _send(self, intent: Intent, workflow: Workflow, document: Json) -> PublishWorkflowResponse:
        database = self.resources.database
        fairness.set_tenant(self.organization.name, may_refuse=False)
        async with connection.connect(self.resources, self.organization) as skyvern:
            try:
                answer = await self._write(skyvern, intent, workflow, document)
            except ServiceError as error:
                if not may_still_act(error):
                    with contextlib.suppress(ServiceError):  # Then the lease ends by itself.
                        was_refused = not is_transient(error) and str(error.metadata.get("http_status")) != "200"
                        await database.write(releases.remove if was_refused else releases.end_lease, intent)
                raise
            saved = await copies.read_copy(self.resources, answer)
            read_back = await self._read_back(workflow, saved)
            response = PublishWorkflowResponse(not_kept=read_back.not_kept, revision=copies.revision_of(saved))
            try:
                stored = await database.write(_settle, self.organization.name, intent, saved, read_back)
            except ServiceError as error:
                if not is_outage(error):
                    raise
                response.record_pending, stored = True, workflow
                copies.update_link(stored.skyvern_link, saved, 0)
            response.workflow.CopyFrom(stored)
            with contextlib.suppress(ServiceError):  # The text is saved, and the answer must say so.
                response.raced = await self._has_raced(skyvern, intent, saved)
        return response

    async def _write(self, skyvern: Skyvern, intent: Intent, workflow: Workflow, document: Json) -> Json:
        if intent.skyvern_id:
            return await _update(skyvern, intent.skyvern_id, document, intent.base_version)
        # The key is the same for every version, so a repeat after a lost answer makes no second copy.
        key = f"workflow-copilot-{workflow.workflow_id}-{workflow.skyvern_link.skyvern_workflow_id}"
        answer = await skyvern.create_workflow(document, key)
        copy = await copies.read_copy(self.resources, answer)
        if not answer.get("deleted_at") and (await self._read_back(workflow, copy)).may_be_from_text:
            return answer
        # This may be what an earlier call created. If it was deleted or edited since, that must not be undone unasked.
        latest = None if answer.get("deleted_at") else await skyvern.get_workflow(copy.id)
        if latest is None or latest["version"] != copy.version:
            await self.resources.database.write(
                copies.record_seen, self.organization.name, workflow, copy, _author_of(intent), synced=False
            )
            raise copies.copy_changed_error(
                copy.id, "it was created by an earlier call, and has been edited or deleted since"
            )
        return await _update(skyvern, copy.id, document, copy.version)

    async def _has_raced(self, skyvern: Skyvern, intent: Intent, saved: Copy) -> bool:
        """Tell whether someone else saved a version in Skyvern between the one that we checked and ours.

        A gap in the version numbers does not prove that, since Skyvern's own copilot reserves numbers for its tests.
        """
        if not intent.skyvern_id or saved.version <= intent.base_version + 1:
            return False
        before = await copies.EarlierVersions(self.resources, skyvern, saved.id, saved.version).next()
        return before is not None and before.version > intent.base_version

    async def _read_back(self, workflow: Workflow, copy: Copy) -> ReadBack:
        return await copies.read_back(self.resources, self.organization.name, workflow.yaml, copy)

    # Sends whose outcome was lost

    async def settle(self, workflow_id: str) -> bool:
        """Record the release of a workflow's pending send, if Skyvern has saved it.

        Returns True if the send may still be in progress.
        """
        for intent in await self.resources.database.read_committed(releases.intents, self.organization.name):
            if intent.workflow_id == workflow_id:
                return not await self._settle_one(intent) and intent.may_be_under_way
        return False

    async def settle_all(self) -> None:
        """Record the release of each pending send that Skyvern has saved. An error in one is only logged."""
        for intent in await self.resources.database.read_committed(releases.intents, self.organization.name):
            try:
                await self._settle_one(intent)
            except ServiceError as error:
                reason = ErrorReason.Name(error.reason)
                log.warning("a send is not settled yet", workflow_id=intent.workflow_id, reason=reason)

    async def _settle_one(self, intent: Intent) -> bool:
        """Look in Skyvern for the version that a pending send made, and record it. Returns whether it was found."""
        database, name = self.resources.database, self.organization.name
        workflow = await database.read(workflows.get, name, intent.workflow_id, intent.release.version)
        async with connection.connect(self.resources, self.organization) as skyvern:
            candidates = await self._candidates(skyvern, intent)
        for copy in candidates:
            if (read_back := await self._read_back(workflow, copy)).may_be_from_text:
                await database.write(_settle, name, intent, copy, read_back, is_late=True)
                return True
        age = (now_micros() - intent.release.create_time.ToMicroseconds()) / 1e6
        if not intent.may_be_under_way and age > GIVE_UP_SECONDS:
            await database.write(releases.remove, intent)
        return False

    async def _candidates(self, skyvern: Skyvern, intent: Intent) -> list[Copy]:
        """Fetch the copies that a pending send may have made.

        For an update these are the versions after its base, oldest first. For a create, the new unlinked workflows.
        """
        found: list[Copy] = []
        if intent.skyvern_id:
            copy = await copies.get_copy(self.resources, skyvern, intent.skyvern_id)
            earlier = copies.EarlierVersions(self.resources, skyvern, intent.skyvern_id, copy.version if copy else 0)
            while copy and copy.version > intent.base_version and len(found) < VERSIONS_LOOKED_AT:
                found.insert(0, copy)
                copy = await earlier.next() if copy.version > intent.base_version + 1 else None
            return found
        since = intent.release.create_time.seconds - CLOCK_SLACK_SECONDS
        for page in range(1, PAGES_LOOKED_AT + 1):
            for answer in (answers := await skyvern.list_workflows(page)):
                created, skyvern_id = read_time(answer.get("created_at")), answer["workflow_permanent_id"]
                is_new = answer.get("version") == 1 and (created is None or created.seconds >= since)
                if is_new and not await self.resources.database.read_committed(
                    workflows.find_by_skyvern_id, self.organization.name, skyvern_id
                ):
                    with contextlib.suppress(ServiceError):
                        found.append(await copies.read_copy(self.resources, answer))
            if len(answers) < WORKFLOWS_A_PAGE:
                break
        return found


def _log_failure(task: asyncio.Task[PublishWorkflowResponse]) -> None:
    """Log the error of a send whose caller has left. Otherwise asyncio would print it, as after Ctrl-C in a `push`."""
    error = None if task.cancelled() else task.exception()
    if isinstance(error, ServiceError):
        log.warning("a send failed after its caller left", reason=ErrorReason.Name(error.reason))
    elif error:
        log.error("a send failed after its caller left", exc_info=error)


async def settle_lost_sends(resources: Resources) -> None:
    """Record the releases of every organization's interrupted sends. A background loop calls this."""
    for name in await resources.database.read_committed(releases.organizations_with_intents):
        fairness.set_tenant(name)
        await Sender(resources, await resources.database.read_committed(organizations.get, name)).settle_all()


async def _update(skyvern: Skyvern, skyvern_id: str, document: Json, expected_version: int) -> Json:
    answer = await skyvern.update_workflow(skyvern_id, document, expected_version)
    if answer is None:
        raise copies.copy_changed_error(skyvern_id, "someone saved it there while this text was on its way")
    return answer


async def _settle(
    tx: Tx, organization: str, intent: Intent, copy: Copy, read_back: ReadBack, is_late: bool = False
) -> Workflow:
    """Replace the intent with a release and an event, unless that was done. Returns the workflow that was sent.

    `is_late` means that the sender got no response, and `copy` was found afterwards.
    """
    workflow_id, release = intent.workflow_id, Release()
    release.CopyFrom(intent.release)
    await workflows.latest_version(tx, organization, workflow_id, lock=True)
    workflow = await workflows.get(tx, organization, workflow_id, release.version)
    if not await releases.remove(tx, intent):
        return workflow
    release.skyvern_version, synced = copy.version, not read_back.not_kept
    await releases.add(tx, organization, workflow_id, copy.id, release)
    sent = WorkflowPublished(
        version=release.version,
        skyvern_workflow_id=copy.id,
        skyvern_version=copy.version,
        restored_skyvern_version=release.restored_skyvern_version,
    )
    author = _author_of(intent)
    await event_log.append(tx, organization, author, Event(workflow_id=workflow_id, workflow_published=sent))
    # A rollback that is settled late does not count as seen, so that its caller's retry is recognized as a repeat.
    if (is_late and release.restored_skyvern_version) or _has_seen_later(workflow.skyvern_link, copy):
        await workflows.put_skyvern_version(tx, organization, workflow_id, copy, release.version if synced else 0)
    else:
        workflow = await copies.record_version(tx, organization, workflow, copy, synced=synced)
    link = workflow.skyvern_link
    link.published_version, link.publish_actor = release.version, release.actor
    link.publish_time.CopyFrom(release.create_time)
    await workflows.set_skyvern_link(tx, organization, workflow_id, link, author)
    return workflow


def _author_of(intent: Intent) -> Author:
    return Author(intent.release.actor, intent.release.key_id)


def _has_seen_later(link: SkyvernLink, copy: Copy) -> bool:
    return link.skyvern_workflow_id == copy.id and link.skyvern_version > copy.version
