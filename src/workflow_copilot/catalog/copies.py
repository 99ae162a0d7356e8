"""Reads a workflow's copy in Skyvern, and imports it or links a stored workflow to it.

The link records the copy's version and digest when we last saw it, and which stored version matched it then
(`synced_version`). So an import or a publish can tell whether it would overwrite a change on the other side.
"""

import contextlib
from dataclasses import dataclass
from functools import partial

from cachetools import TTLCache

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, too_large, wrong_kind_hint
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import connection, documents, placeholders
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Comparison, Copy, ReadBack
from workflow_copilot.store import Tx, releases, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import (
    ImportWorkflowRequest,
    ImportWorkflowResponse,
    SkyvernLink,
    SkyvernRevision,
    VersionSource,
    Workflow,
)
from workflow_copilot.workers.cache import KEEP_SECONDS
from workflow_copilot.workers.fairness import current_tenant
from workflow_copilot.workflow import ExportError
from workflow_copilot.workflow.secrets.masking import MaskError
from workflow_copilot.workflow.secrets.shapes import has_placeholders

_read_lately: TTLCache[tuple[str, bytes], Copy] = TTLCache(
    4 << 20, KEEP_SECONDS, getsizeof=lambda copy: 1000 + len(copy.yaml) + len(repr(copy.other_settings))
)
"""Copies by organization and content. A pull or a push lists the account, and then gets each workflow again."""


async def read_copy(resources: Resources, answer: Json) -> Copy:
    """Convert Skyvern's JSON for a workflow into a Copy, in a worker. Raises ServiceError if that is impossible."""
    key = current_tenant().organization, documents.fingerprint(answer)
    if copy := _read_lately.get(key):
        return copy
    try:
        copy = await resources.workers.run(documents.read_copy, answer)
    except ExportError as error:
        message = f"Skyvern's copy cannot be written as a workflow: {error}"
        raise ServiceError(ErrorReason.ERROR_REASON_SKYVERN_REFUSED, message, http_status=200) from None
    with contextlib.suppress(ValueError):  # It is larger than the whole cache.
        _read_lately[key] = copy
    return copy


async def get_copy(resources: Resources, skyvern: Skyvern, skyvern_id: str, version: int = 0) -> Copy | None:
    """Fetch one version of Skyvern's workflow, by default the latest. Returns None if Skyvern does not have it."""
    answer = await skyvern.get_workflow(skyvern_id, version)
    return None if answer is None else await read_copy(resources, answer)


async def filled(resources: Resources, text: str, copy: Copy) -> str:
    """Replace a text's placeholders with the copy's secrets. Raises MaskError."""
    return await resources.workers.run(placeholders.fill, text, copy.yaml) if has_placeholders(text) else text


async def read_back(resources: Resources, organization: str, text: str, copy: Copy) -> ReadBack:
    """Compare a version in Skyvern with the text that was sent to it, in a worker. Raises Unsendable."""
    texts = resources.text(organization, text), resources.text(organization, copy.yaml)
    return await resources.workers.run(documents.read_back, *texts)


class EarlierVersions:
    """Fetches a Skyvern workflow's versions that are older than `below`, newest first and one request at a time.

    Skyvern's endpoint that lists versions returns them all in full, with no paging, which can be too large to read.
    """

    def __init__(self, resources: Resources, skyvern: Skyvern, skyvern_id: str, below: int) -> None:
        self._resources, self._skyvern, self._skyvern_id, self._below = resources, skyvern, skyvern_id, below

    async def next(self) -> Copy | None:
        """Fetch the next older version, or return None. Unreadable versions and gaps in the numbers are skipped."""
        while self._below > 1:
            self._below -= 1
            if answer := await self._skyvern.get_workflow(self._skyvern_id, self._below):
                with contextlib.suppress(ExportError):
                    return await self._resources.workers.run(documents.read_copy, answer)
        return None

    async def take(self, count: int) -> list[Copy]:
        found: list[Copy] = []
        while len(found) < count and (copy := await self.next()):
            found.append(copy)
        return found


def revision_of(copy: Copy) -> SkyvernRevision:
    return SkyvernRevision(skyvern_workflow_id=copy.id, skyvern_version=copy.version, skyvern_digest=copy.digest)


def last_seen(link: SkyvernLink) -> SkyvernRevision:
    """Return the id, version and digest that Skyvern's copy had when the link was last updated."""
    return SkyvernRevision(
        skyvern_workflow_id=link.skyvern_workflow_id,
        skyvern_version=link.skyvern_version,
        skyvern_digest=link.skyvern_digest,
    )


def is_as_seen(link: SkyvernLink, copy: Copy) -> bool:
    return last_seen(link) == revision_of(copy)


def copy_changed_error(skyvern_id: str, problem: str) -> ServiceError:
    message = f"Nothing was published to Skyvern's {skyvern_id!r}: {problem}"
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED, message, skyvern_workflow_id=skyvern_id)


def no_such_copy_error(skyvern_id: str, advice: str = "") -> ServiceError:
    reason = ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_NOT_FOUND
    advice = wrong_kind_hint("skyvern_workflow_id", skyvern_id) or advice
    return ServiceError(reason, f"Skyvern has no workflow {skyvern_id!r}{advice}", skyvern_workflow_id=skyvern_id)


def unpublished_changes_error(workflow_id: str, synced_version: int, latest: int, action: str) -> ServiceError:
    return ServiceError(
        ErrorReason.ERROR_REASON_STALE_VERSION,
        f"Version {latest} of workflow {workflow_id!r} has changes that were not published. "
        f"To {action} over them, give {latest} as base_version",
        workflow_id=workflow_id,
        base_version=synced_version,
        latest_version=latest,
    )


@dataclass(frozen=True)
class Linker:
    """Imports Skyvern's copies, links stored workflows to them, and compares the two, on behalf of one caller."""

    resources: Resources
    caller: Caller

    async def import_workflow(self, request: ImportWorkflowRequest) -> ImportWorkflowResponse:
        # Read first, so that whatever is stored while Skyvern answers counts as newer than the copy.
        before = await self.resources.database.read(find_linked, self.caller.org, request.skyvern_workflow_id)
        return await self.import_copy(request, await self._require_copy(request.skyvern_workflow_id), before)

    async def import_copy(
        self, request: ImportWorkflowRequest, copy: Copy, before: Workflow | None
    ) -> ImportWorkflowResponse:
        """Store a copy as a new workflow, or as a new version of the linked one.

        `before` is the linked workflow as it was before the copy was read. If its text or the request's is equivalent
        to the copy, that text is stored instead, which keeps its comments.
        """
        if (size := len(copy.yaml.encode())) > (limit := self.resources.settings.max_workflow_bytes):
            raise too_large("skyvern_workflow_id", size, limit, "bytes of YAML")
        text, before = copy.yaml, before or Workflow()
        if before.workflow_id and await self.matches(before, copy):
            text = before.yaml
        elif request.yaml not in ("", text):
            with contextlib.suppress(MaskError):
                own = await filled(self.resources, request.yaml, copy)
                text = own if own == text or await self.matches(Workflow(yaml=own), copy) else text
        synced = before.skyvern_link.synced_version
        return await self.resources.database.write(_store_import, self.caller, request, copy, text, synced)

    async def link(self, workflow_id: str, skyvern_id: str) -> Workflow:
        database = self.resources.database
        workflow = await database.read(workflows.get, self.caller.org, workflow_id)
        copy = await self._require_copy(skyvern_id)
        return await database.write(
            record_seen, self.caller.org, workflow, copy, self.caller.author, synced=await self.matches(workflow, copy)
        )

    async def matches(self, workflow: Workflow, copy: Copy) -> bool:
        """Tell whether the workflow's text is equivalent to the copy, so that publishing it would change nothing."""
        return (await self.compare(workflow, copy, workflow.skyvern_link.synced_version)).same

    async def would_change(self, workflow: Workflow, copy: Copy) -> Comparison:
        """Find what publishing a workflow's text would change in the copy: nothing, if that text made the copy."""
        read, version = self.resources.database.read, workflow.skyvern_link.synced_version
        if workflow.workflow_id and not version:
            latest = await read(
                releases.list_before, self.caller.org, workflow.workflow_id, copy.id, copy.version + 1, 1
            )
            version = latest[copy.version].version if copy.version in latest else 0
        return await self.compare(workflow, copy, version)

    async def compare(self, workflow: Workflow, copy: Copy, sent_version: int) -> Comparison:
        """Compare a workflow with a copy. `sent_version` is the stored version that the copy was made from, or 0."""
        sent_text, text = None, partial(self.resources.text, self.caller.org)
        if sent_version and is_as_seen(workflow.skyvern_link, copy):
            read = self.resources.database.read
            sent_text = text((await read(workflows.get, self.caller.org, workflow.workflow_id, sent_version)).yaml)
        run = self.resources.workers.run
        return await run(documents.compare, text(workflow.yaml), text(copy.yaml), sent_text, copy.other_settings)

    async def _require_copy(self, skyvern_id: str) -> Copy:
        async with connection.connect(self.resources, self.caller.organization) as skyvern:
            if copy := await get_copy(self.resources, skyvern, skyvern_id):
                return copy
        raise no_such_copy_error(skyvern_id)


async def find_linked(tx: Tx, organization: str, skyvern_id: str) -> Workflow | None:
    """Find the latest version of the stored workflow that is linked to Skyvern's workflow with this id."""
    workflow_id = await workflows.find_by_skyvern_id(tx, organization, skyvern_id)
    return await workflows.get(tx, organization, workflow_id) if workflow_id else None


async def _store_import(
    tx: Tx, caller: Caller, request: ImportWorkflowRequest, copy: Copy, text: str, synced_version: int
) -> ImportWorkflowResponse:
    """Store `text`, which was imported from `copy`, as a new workflow or a new version of the linked one.

    Raises ServiceError unless the latest stored version is the request's base version or, without one,
    `synced_version`.
    """
    origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_IMPORT, note=request.note)
    if workflow_id := await workflows.find_by_skyvern_id(tx, caller.org, copy.id):
        latest = await workflows.latest_version(tx, caller.org, workflow_id, lock=True)
        workflow = await workflows.get(tx, caller.org, workflow_id)
        if not request.base_version and latest != synced_version and workflow.yaml != text:
            raise unpublished_changes_error(workflow_id, synced_version, latest, "import")
        workflow = await workflows.add_version(
            tx, caller.org, workflow_id, request.base_version or latest, text, origin, caller.author
        )
    else:
        latest, workflow = 0, await workflows.create(tx, caller.org, text, origin, caller.author, request.external_id)
        update_link(workflow.skyvern_link, copy, workflow.version)
        # Of two first imports at once, one breaks the unique index here, and the store runs it again.
        await workflows.set_skyvern_link(tx, caller.org, workflow.workflow_id, workflow.skyvern_link, caller.author)
    workflow = await record_seen(tx, caller.org, workflow, copy, caller.author, synced=True)
    return ImportWorkflowResponse(workflow=workflow, changed=workflow.version != latest)


async def record_seen(
    tx: Tx, organization: str, workflow: Workflow, copy: Copy, author: Author, *, synced: bool
) -> Workflow:
    """Do `record_version`, and store the link too."""
    seen = await record_version(tx, organization, workflow, copy, synced=synced)
    await workflows.set_skyvern_link(tx, organization, seen.workflow_id, seen.skyvern_link, author)
    return seen


async def record_version(tx: Tx, organization: str, workflow: Workflow, copy: Copy, *, synced: bool) -> Workflow:
    """Record `copy` as a version in Skyvern, and return the workflow with a link to it, which the caller must store.

    `synced` says whether this version of the workflow is equivalent to the copy.
    """
    workflow_id = workflow.workflow_id
    await workflows.latest_version(tx, organization, workflow_id, lock=True)
    if (holder := await workflows.find_by_skyvern_id(tx, organization, copy.id)) not in (None, workflow_id):
        message = f"Workflow {holder!r} is already linked to Skyvern's {copy.id!r}"
        reason = ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_TAKEN
        raise ServiceError(reason, message, skyvern_workflow_id=copy.id, workflow_id=holder)
    stored = await workflows.get(tx, organization, workflow_id, workflow.version)
    update_link(stored.skyvern_link, copy, workflow.version if synced else 0)
    await workflows.put_skyvern_version(tx, organization, workflow_id, copy, stored.skyvern_link.synced_version)
    return stored


def update_link(link: SkyvernLink, copy: Copy, synced_version: int) -> None:
    """Set a link's fields to the copy's id, version and digest, in place."""
    if link.skyvern_workflow_id != copy.id:
        link.Clear()
    link.skyvern_workflow_id, link.skyvern_version, link.skyvern_digest = copy.id, copy.version, copy.digest
    link.synced_version = synced_version
