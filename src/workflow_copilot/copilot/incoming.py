"""The run that a message names, and how it may differ from the workflow that the turn will work on."""

import asyncio
import contextlib

from workflow_copilot.copilot.checkpoint import StoredWarning
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.views import missing_labels
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.documents import read_copy
from workflow_copilot.store import Tx, chats, incidents, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.copilot_pb2 import SendMessageRequest
from workflow_copilot.v1.proposal_pb2 import RunWarningKind as Kind
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow import ExportError

SKYVERN_SECONDS = 3
"""A turn waits no longer than this to learn whether Skyvern's copy is newer."""


async def resolve(resources: Resources, organization: Organization, sent: SendMessageRequest) -> list[StoredWarning]:
    """Fill in what `sent` leaves to its incident or its run, and return what its sender should know."""
    if sent.incident_id:
        await resources.database.read(_fill_from_incident, organization.name, sent)
    if not sent.run_id:
        return []
    run = await repository.get(resources, organization, sent.run_id)
    if not (sent.chat_id or sent.workflow_id or sent.HasField("workflow_yaml")):
        sent.workflow_id = run.workflow_id
    workflow, ran = await resources.database.read(_read_workflow, organization.name, sent, run)
    text = sent.workflow_yaml if sent.HasField("workflow_yaml") else workflow.yaml

    if not text.strip() and not run.workflow_id and run.engine_workflow_id:
        message = f"The run is of {run.engine_workflow_id}, which is not linked to a workflow here. Import it first."
        return [StoredWarning(kind=Kind.RUN_WARNING_KIND_NOT_IMPORTED, message=message)]
    if run.workflow_id and run.workflow_id == workflow.workflow_id:
        warnings = [_other_version(run, workflow, ran), await _newer_copy(resources, organization, workflow)]
    else:
        warnings = [await _other_workflow(resources, run, workflow, text)]
    return [warning for warning in warnings if warning]


async def _fill_from_incident(tx: Tx, organization: str, sent: SendMessageRequest) -> None:
    incident = await incidents.describe(tx, organization, sent.incident_id)
    if sent.workflow_id not in ("", incident.workflow_id):
        raise invalid("incident_id", f"is about workflow {incident.workflow_id!r}, not {sent.workflow_id!r}")
    sent.workflow_id = incident.workflow_id
    sent.run_id = sent.run_id or next(iter(incident.sample_run_ids), "")


async def _read_workflow(tx: Tx, organization: str, sent: SendMessageRequest, run: Run) -> tuple[Workflow, Workflow]:
    """The version that the turn starts from, and the stored one that ran. Either is empty if there is none."""
    chat = (await chats.get(tx, organization, sent.chat_id)).chat if sent.chat_id else sent
    if not chat.workflow_id:
        return Workflow(), Workflow()
    workflow = await workflows.get(tx, organization, chat.workflow_id, sent.base_version)
    version = run.workflow_version or await workflows.version_that_ran(tx, organization, run)
    return workflow, await workflows.get(tx, organization, run.workflow_id, version) if version else Workflow()


def _other_version(run: Run, workflow: Workflow, ran: Workflow) -> StoredWarning | None:
    if ran.version and ran.yaml != workflow.yaml:
        used = f"version {ran.version}"
    elif not ran.version and run.engine_version:
        used = f"Skyvern's version {run.engine_version}, which is not stored here"
    else:
        return None
    message = f"This turn works on version {workflow.version} of the workflow, but the run used {used}."
    return StoredWarning(kind=Kind.RUN_WARNING_KIND_OTHER_VERSION, message=message)


async def _newer_copy(resources: Resources, organization: Organization, workflow: Workflow) -> StoredWarning | None:
    """The run is stored, so the turn can do without Skyvern's answer."""
    link, copy = workflow.skyvern_link, None
    if link.skyvern_workflow_id:
        with contextlib.suppress(ServiceError, TimeoutError, ExportError):
            async with (
                asyncio.timeout(SKYVERN_SECONDS),
                connection.connect(resources, organization) as skyvern,
            ):
                answer = await skyvern.get_workflow(link.skyvern_workflow_id)
            copy = await resources.workers.run(read_copy, answer) if answer else None
    if copy is None or copy.digest == link.skyvern_digest:
        return None
    message = (
        f"Skyvern's copy is newer: it is at version {copy.version}, and has changed since it was last imported or "
        "published. Import it first, or a fix made here cannot be published without overwriting that change."
    )
    return StoredWarning(kind=Kind.RUN_WARNING_KIND_SKYVERN_COPY_CHANGED, message=message)


async def _other_workflow(resources: Resources, run: Run, workflow: Workflow, text: str) -> StoredWarning | None:
    """A text with no link to Skyvern may be a copy of the run's workflow, which only its labels can tell."""
    skyvern_id, kind = workflow.skyvern_link.skyvern_workflow_id, Kind.RUN_WARNING_KIND_OTHER_WORKFLOW
    labels = {block.label for block in run.blocks if block.label}
    if skyvern_id and run.engine_workflow_id not in ("", skyvern_id):
        message = f"The run is of another workflow: {run.engine_workflow_id}, and not {skyvern_id}."
    elif run.workflow_id and workflow.workflow_id:
        message = f"The run is of another workflow: {run.workflow_id}, and not {workflow.workflow_id}."
    elif text.strip() and (missing := await resources.workers.run(missing_labels, labels, text)):
        if missing == labels:
            message = "The run seems to be of another workflow: this one has none of its blocks."
        else:
            kind = Kind.RUN_WARNING_KIND_OTHER_VERSION
            message = f"The run seems to be of another version: this text lacks {len(missing):,} of its blocks."
    else:
        return None
    return StoredWarning(kind=kind, message=message)
