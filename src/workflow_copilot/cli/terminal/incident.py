"""Opens an incident for `chat --incident`: puts its workflow in the user's file, and fetches its chat and its fix."""

from workflow_copilot.cli.connect import ignoring
from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.client import Client
from workflow_copilot.v1.activity_pb2 import GetIncidentRequest
from workflow_copilot.v1.copilot_pb2 import (
    AcceptProposalRequest,
    GetChatHistoryRequest,
    GetChatHistoryResponse,
    SendMessageRequest,
)
from workflow_copilot.v1.proposal_pb2 import HoldReason, Proposal
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest
from workflow_copilot.workflow.compare.changes import changes
from workflow_copilot.workflow.compare.lines import merge, unified_diff
from workflow_copilot.workflow.wording import quote


async def open_incident(
    client: Client, document: Document, screen: Screen, request: SendMessageRequest
) -> GetChatHistoryResponse:
    """Print the incident, link `document` to its workflow, set `request.chat_id`, and return the chat's history.

    A file that does not exist gets the workflow's text. Raises FileError if an existing one differs from it.
    """
    incident = (await client.activity.GetIncident(GetIncidentRequest(incident_id=request.incident_id))).incident
    workflow = (await client.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=incident.workflow_id))).workflow
    document.link(workflow)
    if document.is_new:
        document.write(Proposal(workflow_yaml=workflow.yaml))
        screen.note(f"Wrote the incident's workflow to {document.name}.")
    elif changes(workflow.yaml, document.text):
        # The wrong file, or an old one, must not become the latest version of a workflow that others share.
        raise FileError(
            f"{document.name} differs from the incident's workflow, {quote(workflow.title)}, as the service has it. "
            "If it is the right file, pull or push it first. Or name a file that does not exist yet"
        )
    await document.match_cases(client)
    request.chat_id = incident.chat_id
    for line in describe(incident, workflow):
        screen.note(line, "")
    if not incident.chat_id:
        return GetChatHistoryResponse()
    return await client.copilot.GetChatHistory(GetChatHistoryRequest(chat_id=incident.chat_id))


async def waiting_fix(client: Client, pending: Proposal, text: str) -> Proposal | None:
    """Return the incident's pending proposal, merged with later versions and the file's `text`; None on a conflict."""
    request = AcceptProposalRequest(proposal_id=pending.proposal_id, merge=True, validate_only=True)
    fix = None
    with ignoring("MERGE_CONFLICT"):
        fix = (await client.copilot.AcceptProposal(request)).proposal
    # The file is equivalent to the stored text, but may have other comments.
    if fix is None or (merged := merge(fix.base_yaml, text, fix.workflow_yaml)) is None:
        return None
    fix.base_yaml, fix.workflow_yaml, fix.unified_diff = text, merged, unified_diff(text, merged)
    # A person is now reviewing the fix, which lifts the hold UNATTENDED. A proposal that was not made for the incident
    # is held instead, since nothing shows that it fixes the incident's runs.
    holds = [reason for reason in fix.hold_reasons if reason != HoldReason.HOLD_REASON_UNATTENDED]
    fix.hold_reasons[:] = holds if fix.incident_id else [*holds, HoldReason.HOLD_REASON_NO_EVIDENCE]
    return fix
