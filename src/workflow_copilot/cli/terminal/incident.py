"""Opens a conversation on an incident: its workflow in the user's file, its chat, and the fix that waits there."""

from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.client import Client
from workflow_copilot.v1.activity_pb2 import GetIncidentRequest
from workflow_copilot.v1.copilot_pb2 import GetChatHistoryRequest, GetChatHistoryResponse, SendMessageRequest
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest
from workflow_copilot.workflow.compare.changes import changes
from workflow_copilot.workflow.compare.lines import merge, unified_diff


async def open_in(
    client: Client, document: Document, screen: Screen, request: SendMessageRequest
) -> GetChatHistoryResponse:
    """Point `request` and `document` at the incident, and return its chat so far. Raises FileError."""
    incident = (await client.activity.GetIncident(GetIncidentRequest(incident_id=request.incident_id))).incident
    workflow = (await client.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=incident.workflow_id))).workflow
    if document.is_new:
        document.write(Proposal(workflow_yaml=workflow.yaml))
        screen.note(f"Wrote the incident's workflow to {document.name}.")
    elif changes(workflow.yaml, document.text):
        # The wrong file, or an old one, must not become the latest version of a workflow that others share.
        raise FileError(
            f"{document.name} differs from the incident's workflow as the service has it. "
            "Pull or push it first, or name a file that does not exist yet"
        )
    document.linked_id, request.chat_id = workflow.workflow_id, incident.chat_id
    for line in describe(incident, workflow):
        screen.note(line, "")
    if not incident.chat_id:
        return GetChatHistoryResponse()
    chat: GetChatHistoryResponse = await client.copilot.GetChatHistory(GetChatHistoryRequest(chat_id=incident.chat_id))
    return chat


def carry_over(proposal: Proposal, text: str) -> bool:
    """Carry a proposal's edits over to `text`, which may have other comments. False if they clash."""
    if (merged := merge(proposal.base_yaml, text, proposal.workflow_yaml)) is None:
        return False
    proposal.base_yaml, proposal.workflow_yaml, proposal.unified_diff = text, merged, unified_diff(text, merged)
    return True
