"""Reading a workflow's copy in Skyvern, and the refusals that are about one."""

import contextlib

from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import documents
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import SkyvernLink, SkyvernRevision
from workflow_copilot.workflow import ExportError


async def read_copy(resources: Resources, answer: Json) -> Copy:
    try:
        return await resources.workers.run(documents.read_copy, answer)
    except ExportError as error:
        message = f"Skyvern's copy cannot be written as a workflow: {error}"
        raise ServiceError(ErrorReason.ERROR_REASON_SKYVERN_REFUSED, message, http_status=200) from None


async def get_copy(resources: Resources, skyvern: Skyvern, skyvern_id: str, version: int = 0) -> Copy | None:
    """One version, by default the latest. None if Skyvern does not have it."""
    answer = await skyvern.get_workflow(skyvern_id, version)
    return None if answer is None else await read_copy(resources, answer)


class EarlierCopies:
    """A workflow's versions before some number, newest first. Each is read when it is first needed.

    Skyvern's own list of versions has each one whole and is not paged, so it can be too large to read.
    """

    def __init__(self, resources: Resources, skyvern: Skyvern, skyvern_id: str, below: int) -> None:
        self._resources, self._skyvern, self._skyvern_id, self._below = resources, skyvern, skyvern_id, below

    async def next(self) -> Copy | None:
        """It passes over the numbers that Skyvern's own copilot reserved, and versions that cannot be read."""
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
    return SkyvernRevision(
        skyvern_workflow_id=link.skyvern_workflow_id,
        skyvern_version=link.skyvern_version,
        skyvern_digest=link.skyvern_digest,
    )


def is_as_seen(link: SkyvernLink, copy: Copy) -> bool:
    return last_seen(link) == revision_of(copy)


def copy_changed(skyvern_id: str, problem: str) -> ServiceError:
    message = f"Nothing was published to Skyvern's {skyvern_id!r}: {problem}"
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED, message, skyvern_workflow_id=skyvern_id)


def no_such_copy(skyvern_id: str, advice: str = "") -> ServiceError:
    reason = ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_NOT_FOUND
    return ServiceError(reason, f"Skyvern has no workflow {skyvern_id!r}{advice}", skyvern_workflow_id=skyvern_id)


def would_bury(workflow_id: str, synced_version: int, latest: int, action: str) -> ServiceError:
    return ServiceError(
        ErrorReason.ERROR_REASON_STALE_VERSION,
        f"Version {latest} of workflow {workflow_id!r} has changes that were not published. "
        f"To {action} over them, give {latest} as base_version",
        workflow_id=workflow_id,
        base_version=synced_version,
        latest_version=latest,
    )
