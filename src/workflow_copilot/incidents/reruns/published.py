"""Reads the version that Skyvern runs now, on which runs are judged and started, and says what to know about it."""

from dataclasses import dataclass

from workflow_copilot.catalog import copies
from workflow_copilot.errors import ServiceError
from workflow_copilot.incidents.reruns.writes import can_change_things
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.store import Tx, workflows
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow import WorkflowText


@dataclass(frozen=True)
class Published:
    """The latest version of a workflow in Skyvern."""

    answer: Json
    """Skyvern's JSON for it."""
    copy: Copy
    labels: set[str]
    acting: set[str]
    """The labels of the blocks that may change something outside the run."""

    @property
    def defaults(self) -> Json:
        """The inputs that a caller can give, each with its default value or None."""
        parameters = map(as_mapping, as_list(self.answer["workflow_definition"].get("parameters")))
        inputs = (parameter for parameter in parameters if parameter.get("parameter_type") == "workflow")
        return {as_text(parameter.get("key")): parameter.get("default_value") for parameter in inputs}


def skyvern_id_of(workflow: Workflow) -> str:
    """Return Skyvern's id of a workflow. Raises ServiceError if it has none."""
    if skyvern_id := workflow.skyvern_link.skyvern_workflow_id:
        return skyvern_id
    message = (
        f"Workflow {workflow.workflow_id!r} is not in Skyvern, the only engine on which runs can be started. "
        "Publish it, or link it to its copy there"
    )
    raise ServiceError(ErrorReason.ERROR_REASON_SKYVERN_WORKFLOW_NOT_FOUND, message, workflow_id=workflow.workflow_id)


async def read_published(resources: Resources, organization: str, skyvern: Skyvern, skyvern_id: str) -> Published:
    if (answer := await skyvern.get_workflow(skyvern_id)) is None:
        raise copies.no_such_copy_error(skyvern_id)
    copy = await copies.read_copy(resources, answer)
    return Published(answer, copy, *await resources.workers.run(_labels, resources.text(organization, copy.yaml)))


def _labels(text: WorkflowText) -> tuple[set[str], set[str]]:
    blocks = text.workflow_or_empty.blocks
    return {block.label for block in blocks}, {block.label for block in blocks if can_change_things(block)}


def changed_error(skyvern_id: str) -> ServiceError:
    message = f"Skyvern's {skyvern_id!r} changed after the runs were judged. Ask again, to judge them on its new text"
    return ServiceError(ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED, message, skyvern_workflow_id=skyvern_id)


async def describe(tx: Tx, workflow: Workflow, incident: pb.Incident, copy: Copy) -> pb.RerunIncidentResponse:
    """Begin a response with the published version, and the warnings about it."""
    ours, failed = await workflows.matching_version(tx, workflow.workflow_id, copy), incident.failed_version
    response = pb.RerunIncidentResponse(
        published_version=pb.RunVersion(workflow_version=ours, engine_version=copy.version),
        published_digest=copy.digest,
    )
    warn = response.warnings.add
    if unpublished := await workflows.accepted_unpublished(tx, workflow):
        text = f"A change was accepted as version {unpublished[0]}, but is not published. The runs will not have it."
        warn(kind=pb.RERUN_WARNING_KIND_NOT_PUBLISHED, description=text)
    elif incident.fix_state == pb.FIX_STATE_WAITING:
        text = "The incident's fix still waits for a decision. The runs will not have it."
        warn(kind=pb.RERUN_WARNING_KIND_NOT_PUBLISHED, description=text)
    elif workflow.version > max(ours, workflow.skyvern_link.synced_version, workflow.skyvern_link.published_version):
        text = f"Version {workflow.version} is stored, but is not published. The runs will not have its changes."
        warn(kind=pb.RERUN_WARNING_KIND_NOT_PUBLISHED, description=text)
    has_same_text = ours and ours == failed.workflow_version
    if has_same_text or (failed.engine_version == copy.version and not copy.since_time):
        text = "The published version is the one that failed. After an outage that is right; otherwise fix it first."
        warn(kind=pb.RERUN_WARNING_KIND_SAME_VERSION, description=text)
    if not ours:
        text = "The published version was edited in Skyvern. The runs were judged on Skyvern's text."
        warn(kind=pb.RERUN_WARNING_KIND_EDITED_IN_SKYVERN, description=text)
    return response
