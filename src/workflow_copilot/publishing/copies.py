"""Reading a workflow's copy in Skyvern, and the refusals that are about one."""

from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern import documents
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


def revision_of(copy: Copy) -> SkyvernRevision:
    return SkyvernRevision(skyvern_workflow_id=copy.id, skyvern_version=copy.version, skyvern_digest=copy.digest)


def last_seen(link: SkyvernLink) -> SkyvernRevision:
    return SkyvernRevision(
        skyvern_workflow_id=link.skyvern_workflow_id,
        skyvern_version=link.skyvern_version,
        skyvern_digest=link.skyvern_digest,
    )


def copy_changed(seen: SkyvernRevision, copy: Copy) -> ServiceError:
    return ServiceError(
        ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED,
        f"Skyvern's copy {copy.id!r} was changed since it was last seen at version {seen.skyvern_version}, and is now "
        f"at version {copy.version}. Import it, or force the publish to overwrite it",
        skyvern_workflow_id=copy.id,
        seen_skyvern_version=seen.skyvern_version,
        skyvern_version=copy.version,
    )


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
