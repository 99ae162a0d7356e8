"""Does the slow work on a new message, which needs a worker or Skyvern, before `admission` stores it in a transaction.

It redacts the message's secrets, reads its files, and finds the workflow and the run that it is about. It also warns if
that run used another workflow or version than the turn will edit.
"""

import asyncio
import contextlib
import copy
import hashlib
from dataclasses import dataclass

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot import attachments, draft_jobs, known_secrets
from workflow_copilot.copilot.checkpoint import Request, StoredWarning
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.json_input import Json
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.views import missing_labels
from workflow_copilot.skyvern import connection
from workflow_copilot.skyvern.documents import read_copy
from workflow_copilot.store import Tx, chats, incidents, workflows
from workflow_copilot.store.organizations import Organization
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.v1.copilot_pb2 import ResumeTurnRequest, SendMessageRequest, SteerTurnRequest
from workflow_copilot.v1.proposal_pb2 import RunWarningKind as Kind
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow import ExportError
from workflow_copilot.workflow.secrets.redact import redact_message

TITLE_CHARS = 80
SKYVERN_SECONDS = 3
"""A turn waits no longer than this to learn whether Skyvern's copy of the workflow is newer."""


@dataclass(frozen=True)
class NewMessage:
    """A redacted and validated message, which `admission.send` can store."""

    sent: SendMessageRequest
    """The call's request, unchanged. Its text may hold secrets, so `request.message` is the one to store."""
    request: Request
    request_hash: str
    workflow_id: str
    """The workflow that the message names, itself or through its incident or its run. It may name none."""
    files: list[attachments.File]
    title: str
    """The title of the chat, if the message starts one."""


async def prepare(
    resources: Resources, caller: Caller, sent: SendMessageRequest, test_parameters: Json | None, unattended: bool
) -> NewMessage:
    """Redact a message and read its files. Raises ServiceError for a bad file, or a bad id such as a run's."""
    workflow_id, run_id, warnings, title = sent.workflow_id, sent.run_id, [], ""
    if sent.incident_id:
        incident = await resources.database.read(incidents.describe, caller.org, sent.incident_id)
        if workflow_id not in ("", incident.workflow_id):
            raise invalid("incident_id", f"is about workflow {incident.workflow_id!r}, not {workflow_id!r}")
        workflow_id, run_id = incident.workflow_id, run_id or next(iter(incident.sample_run_ids), "")
        if unattended:
            title = f"Fix for {incident.failed_block_label or 'an incident'}"
    if run_id:
        run = await repository.get(resources, caller.organization, run_id)
        if not (sent.chat_id or workflow_id or sent.HasField("workflow_yaml")):
            workflow_id = run.workflow_id
        warnings = await _run_warnings(resources, caller.organization, sent, workflow_id, run)

    texts = await known_secrets.texts_of_message(resources, caller.org, sent, workflow_id)
    message, known = await resources.workers.run(draft_jobs.read_message, sent.message, texts)
    request_hash = hash_of(sent, message)
    files, known = await attachments.read(resources, sent.attachments, sent.message, known)
    if known.values:
        message = await resources.workers.run(redact_message, sent.message, known)
    telemetry.log_content("user message", message)
    request = Request(
        message=message,
        actor=caller.actor,
        key_id=caller.key_id,
        run_id=run_id,
        allow_test_run=sent.allow_test_run,
        allow_live_pages=sent.allow_live_pages,
        test_parameters=test_parameters,
        selected_blocks=list(dict.fromkeys(sent.selected_block_labels)),
        trace=telemetry.trace_headers(),
        incident_id=sent.incident_id,
        unattended=unattended,
        run_warnings=warnings,
    )
    return NewMessage(sent, request, request_hash, workflow_id, files, one_line(title or message, TITLE_CHARS))


def hash_of(sent: SendMessageRequest | ResumeTurnRequest | SteerTurnRequest, redacted_message: str) -> str:
    """Hash a request, to tell a retry from a different request with the same request_id.

    `redacted_message` must not depend on the workflow's secrets, since those may change before the retry.
    """
    if redacted_message != sent.message:
        sent = copy.copy(sent)
        sent.message = redacted_message
    return hashlib.sha256(sent.SerializeToString(deterministic=True)).hexdigest()


async def _run_warnings(
    resources: Resources, organization: Organization, sent: SendMessageRequest, workflow_id: str, run: Run
) -> list[StoredWarning]:
    """Return warnings if the run that a message names used another workflow or version than the turn will edit."""

    async def read_versions(tx: Tx) -> tuple[Workflow, Workflow]:
        chat = (await chats.get(tx, organization.name, sent.chat_id)).chat if sent.chat_id else None
        if not (chat or workflow_id):
            return Workflow(), Workflow()
        start = await workflows.get(tx, organization.name, chat.workflow_id if chat else workflow_id, sent.base_version)
        version = run.workflow_version or await workflows.version_that_ran(tx, organization.name, run)
        return start, await workflows.get(tx, organization.name, run.workflow_id, version) if version else Workflow()

    workflow, ran = await resources.database.read(read_versions)  # Each is empty if it is not stored.
    text = sent.workflow_yaml if sent.HasField("workflow_yaml") else workflow.yaml
    if not text.strip() and not run.workflow_id and run.engine_workflow_id:
        message = f"The run is of {run.engine_workflow_id}, which is not linked to a workflow here. Import it first."
        return [StoredWarning(kind=Kind.RUN_WARNING_KIND_NOT_IMPORTED, message=message)]
    if run.workflow_id and run.workflow_id == workflow.workflow_id:
        warnings = [_other_version(run, workflow, ran), await _newer_copy(resources, organization, workflow)]
    else:
        warnings = [await _other_workflow(resources, run, workflow, text)]
    return [warning for warning in warnings if warning]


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
    """Return a warning if the workflow was changed in Skyvern since its last import or publish, and Skyvern answers."""
    link, theirs = workflow.skyvern_link, None
    if link.skyvern_workflow_id:
        with contextlib.suppress(ServiceError, TimeoutError, ExportError):
            async with asyncio.timeout(SKYVERN_SECONDS), connection.connect(resources, organization) as skyvern:
                answer = await skyvern.get_workflow(link.skyvern_workflow_id)
            theirs = await resources.workers.run(read_copy, answer) if answer else None
    if theirs is None or theirs.digest == link.skyvern_digest:
        return None
    message = (
        f"Skyvern's copy is newer: it is at version {theirs.version}, and has changed since it was last imported or "
        "published. Import it first, or a fix made here cannot be published without overwriting that change."
    )
    return StoredWarning(kind=Kind.RUN_WARNING_KIND_SKYVERN_COPY_CHANGED, message=message)


async def _other_workflow(resources: Resources, run: Run, workflow: Workflow, text: str) -> StoredWarning | None:
    """Return a warning if the run is of another workflow, judging by their ids or else by their blocks' labels."""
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
