"""CopilotService."""

from collections.abc import AsyncIterator

from workflow_copilot.caller import Caller
from workflow_copilot.copilot import proposals, snapshots, states
from workflow_copilot.copilot.turns import Turns
from workflow_copilot.errors import invalid
from workflow_copilot.resources import Resources
from workflow_copilot.server import fields
from workflow_copilot.store import Tx, chats, workflows
from workflow_copilot.store import proposals as stored_proposals
from workflow_copilot.store.paging import Page
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TurnEvent, UserAction

AutoAccepting = pb.UpdateChatRequest | pb.AcceptProposalRequest | pb.RejectProposalRequest


def _auto_accept(request: AutoAccepting) -> bool | None:
    return request.auto_accept if request.HasField("auto_accept") else None


class CopilotService:
    def __init__(self, resources: Resources, turns: Turns) -> None:
        self._resources = resources
        self._settings = resources.settings
        self._database = resources.database
        self._turns = turns

    def _check_texts(self, request: pb.SendMessageRequest | pb.ResumeTurnRequest) -> None:
        fields.short("message", request.message, self._settings.max_message_chars)
        fields.workflow_text("workflow_yaml", request.workflow_yaml, self._settings)

    async def SendMessage(self, request: pb.SendMessageRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        fields.required("message", request.message)
        self._check_texts(request)
        parameters = fields.workflow_text("test_parameters_json", request.test_parameters_json, self._settings)
        test_parameters = fields.json_object("test_parameters_json", parameters) if parameters else None
        return await self._turns.send(caller, request, test_parameters)

    async def WatchTurn(self, request: pb.WatchTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        return self._turns.watch(caller, fields.required("turn_id", request.turn_id), request.after_sequence)

    async def RetryTurn(self, request: pb.RetryTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        turn = await self._turns.retry(caller, fields.required("turn_id", request.turn_id), request.expected_sequence)
        return self._turns.watch(caller, turn.id, turn.rest_sequence)

    async def ResumeTurn(self, request: pb.ResumeTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        turn_id = fields.required("turn_id", request.turn_id)
        self._check_texts(request)
        guidance = request.message.strip()
        yaml = request.workflow_yaml if request.HasField("workflow_yaml") else None
        if request.action == UserAction.USER_ACTION_INTERVENE:
            if not guidance and yaml is None:
                raise invalid("message", "or workflow_yaml is needed to intervene")
        elif request.action not in (UserAction.USER_ACTION_STOP, UserAction.USER_ACTION_CONTINUE):
            raise invalid("action", "must be USER_ACTION_STOP, USER_ACTION_INTERVENE or USER_ACTION_CONTINUE")
        elif guidance or yaml is not None:
            raise invalid("action", "must be USER_ACTION_INTERVENE when message or workflow_yaml is given")

        if request.action == UserAction.USER_ACTION_STOP:
            turn = await self._turns.cancel(caller, turn_id, paused_at=request.expected_sequence)
        else:
            turn = await self._turns.resume(caller, turn_id, request.expected_sequence, guidance, yaml)
        return self._turns.watch(caller, turn_id, turn.rest_sequence)

    async def CancelTurn(self, request: pb.CancelTurnRequest, caller: Caller) -> pb.CancelTurnResponse:
        before = await self._turns.cancel(caller, fields.required("turn_id", request.turn_id))
        return pb.CancelTurnResponse(state=states.to_wire("cancelled" if before.is_open else before.state))

    async def GetTurn(self, request: pb.GetTurnRequest, caller: Caller) -> pb.GetTurnResponse:
        turn_id = fields.required("turn_id", request.turn_id)
        return pb.GetTurnResponse(turn=await self._database.read(snapshots.turn, caller.org, turn_id))

    async def GetChatHistory(self, request: pb.GetChatHistoryRequest, caller: Caller) -> pb.GetChatHistoryResponse:
        if not request.chat_id and not request.workflow_id:
            raise invalid("chat_id", "or workflow_id is needed")
        page = Page(request.page_size, request.page_token)
        return await self._database.read(snapshots.history, caller, request.chat_id, request.workflow_id, page)

    async def ListChats(self, request: pb.ListChatsRequest, caller: Caller) -> pb.ListChatsResponse:
        actor, page = fields.name("actor", request.actor), Page(request.page_size, request.page_token)

        async def read(tx: Tx) -> pb.ListChatsResponse:
            if request.workflow_id:
                await workflows.latest_version(tx, caller.org, request.workflow_id)
            found, token = await chats.list_recent(tx, caller.org, request.workflow_id or None, actor or None, page)
            return pb.ListChatsResponse(chats=found, next_page_token=token)

        return await self._database.read(read)

    async def UpdateChat(self, request: pb.UpdateChatRequest, caller: Caller) -> pb.UpdateChatResponse:
        chat_id = fields.required("chat_id", request.chat_id)
        title = fields.short("title", request.title, fields.MAX_NAME_CHARS) if request.HasField("title") else None

        async def write(tx: Tx) -> pb.Chat:
            await chats.get(tx, caller.org, chat_id, lock=True)
            await chats.update(tx, chat_id, auto_accept=_auto_accept(request), title=title)
            return (await chats.get(tx, caller.org, chat_id)).chat

        return pb.UpdateChatResponse(chat=await self._database.write(write))

    async def DeleteChat(self, request: pb.DeleteChatRequest, caller: Caller) -> pb.DeleteChatResponse:
        await self._database.write(chats.delete, caller.org, fields.required("chat_id", request.chat_id))
        await self._database.scrub()
        return pb.DeleteChatResponse()

    async def GetProposal(self, request: pb.GetProposalRequest, caller: Caller) -> pb.GetProposalResponse:
        proposal_id = fields.required("proposal_id", request.proposal_id)
        return pb.GetProposalResponse(proposal=await self._database.read(stored_proposals.get, caller.org, proposal_id))

    async def AcceptProposal(self, request: pb.AcceptProposalRequest, caller: Caller) -> pb.AcceptProposalResponse:
        proposal_id = fields.required("proposal_id", request.proposal_id)
        workflow = await proposals.accept(self._resources, caller, proposal_id, _auto_accept(request), request.merge)
        return pb.AcceptProposalResponse(workflow=workflow)

    async def RejectProposal(self, request: pb.RejectProposalRequest, caller: Caller) -> pb.RejectProposalResponse:
        proposal_id = fields.required("proposal_id", request.proposal_id)
        await self._database.write(proposals.reject, caller, proposal_id, _auto_accept(request))
        return pb.RejectProposalResponse()
