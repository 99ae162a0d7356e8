"""Serves CopilotService: turns, chats and proposals."""

from collections.abc import AsyncIterator

from workflow_copilot.caller import Caller
from workflow_copilot.copilot.service import Chats, Turns
from workflow_copilot.errors import invalid, too_large
from workflow_copilot.json_input import read_object
from workflow_copilot.resources import Resources
from workflow_copilot.server import fields
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import TurnEvent, UserAction

MAX_SELECTED_BLOCKS = 200

AutoAccepting = pb.UpdateChatRequest | pb.AcceptProposalRequest | pb.RejectProposalRequest


def _auto_accept(request: AutoAccepting) -> bool | None:
    return request.auto_accept if request.HasField("auto_accept") else None


def _check_selection(request: pb.SendMessageRequest) -> None:
    if (count := len(request.selected_block_labels)) > MAX_SELECTED_BLOCKS:
        raise too_large("selected_block_labels", count, MAX_SELECTED_BLOCKS, "blocks", "The selection")
    for label in request.selected_block_labels:
        fields.within_chars("selected_block_labels", label, fields.MAX_NAME_CHARS)


class CopilotService:
    def __init__(self, resources: Resources, turns: Turns) -> None:
        self._settings = resources.settings
        self._workers = resources.workers
        self._chats = Chats(resources)
        self._turns = turns

    def _check_texts(self, request: pb.SendMessageRequest | pb.ResumeTurnRequest) -> None:
        fields.within_chars("message", request.message, self._settings.max_message_chars)
        fields.workflow_text("workflow_yaml", request.workflow_yaml, self._settings)

    async def SendMessage(self, request: pb.SendMessageRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        fields.required("message", request.message)
        self._check_texts(request)
        _check_selection(request)
        if request.expected_turn_id and not request.chat_id:
            raise invalid("expected_turn_id", "needs a chat_id")
        parameters = fields.workflow_text("test_parameters_json", request.test_parameters_json, self._settings)
        test_parameters = (
            await self._workers.run(read_object, "test_parameters_json", parameters) if parameters else None
        )
        return await self._turns.send(caller, request, test_parameters)

    async def WatchTurn(self, request: pb.WatchTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        return self._turns.watch(caller, fields.required("turn_id", request.turn_id), request.after_sequence)

    async def RetryTurn(self, request: pb.RetryTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        turn = await self._turns.retry(caller, fields.required("turn_id", request.turn_id), request.expected_sequence)
        return self._turns.watch(caller, turn.id, turn.rest_sequence)

    async def ResumeTurn(self, request: pb.ResumeTurnRequest, caller: Caller) -> AsyncIterator[TurnEvent]:
        fields.required("turn_id", request.turn_id)
        self._check_texts(request)
        has_input = request.message.strip() or request.HasField("workflow_yaml")
        if request.action == UserAction.USER_ACTION_INTERVENE:
            if not has_input:
                raise invalid("message", "or workflow_yaml is needed to intervene")
        elif request.action == UserAction.USER_ACTION_UNSPECIFIED or request.action not in UserAction.values():
            raise invalid("action", f"must be one of {', '.join(UserAction.keys()[1:])}")
        elif has_input:
            raise invalid("action", "must be USER_ACTION_INTERVENE when message or workflow_yaml is given")
        return await self._turns.resume(caller, request)

    async def SteerTurn(self, request: pb.SteerTurnRequest, caller: Caller) -> pb.SteerTurnResponse:
        fields.required("turn_id", request.turn_id)
        fields.within_chars("message", fields.required("message", request.message), self._settings.max_message_chars)
        return pb.SteerTurnResponse(message=await self._turns.steer(caller, request))

    async def CancelTurn(self, request: pb.CancelTurnRequest, caller: Caller) -> pb.CancelTurnResponse:
        state = await self._turns.cancel(caller, fields.required("turn_id", request.turn_id))
        return pb.CancelTurnResponse(state=state)

    async def GetTurn(self, request: pb.GetTurnRequest, caller: Caller) -> pb.GetTurnResponse:
        return await self._turns.get(caller, fields.required("turn_id", request.turn_id), request.include_steps)

    async def GetChatHistory(self, request: pb.GetChatHistoryRequest, caller: Caller) -> pb.GetChatHistoryResponse:
        if not request.chat_id and not request.workflow_id:
            raise invalid("chat_id", "or workflow_id is needed")
        return await self._chats.history(caller, request.chat_id, request.workflow_id, fields.page(request))

    async def ListChats(self, request: pb.ListChatsRequest, caller: Caller) -> pb.ListChatsResponse:
        actor = fields.name("actor", request.actor)
        found, token = await self._chats.list_recent(
            caller, request.workflow_id, actor, fields.page(request), waiting=request.waiting
        )
        return pb.ListChatsResponse(chats=found, next_page_token=token)

    async def UpdateChat(self, request: pb.UpdateChatRequest, caller: Caller) -> pb.UpdateChatResponse:
        chat_id = fields.required("chat_id", request.chat_id)
        title = (
            fields.within_chars("title", request.title, fields.MAX_NAME_CHARS) if request.HasField("title") else None
        )
        return pb.UpdateChatResponse(chat=await self._chats.update(caller, chat_id, _auto_accept(request), title))

    async def DeleteChat(self, request: pb.DeleteChatRequest, caller: Caller) -> pb.DeleteChatResponse:
        await self._chats.delete(caller, fields.required("chat_id", request.chat_id))
        return pb.DeleteChatResponse()

    async def GetProposal(self, request: pb.GetProposalRequest, caller: Caller) -> pb.GetProposalResponse:
        proposal_id = fields.required("proposal_id", request.proposal_id)
        return pb.GetProposalResponse(proposal=await self._chats.get_proposal(caller, proposal_id))

    async def AcceptProposal(self, request: pb.AcceptProposalRequest, caller: Caller) -> pb.AcceptProposalResponse:
        proposal_id = fields.required("proposal_id", request.proposal_id)
        return await self._chats.accept(
            caller, proposal_id, _auto_accept(request), merge=request.merge, validate_only=request.validate_only
        )

    async def RejectProposal(self, request: pb.RejectProposalRequest, caller: Caller) -> pb.RejectProposalResponse:
        await self._chats.reject(caller, fields.required("proposal_id", request.proposal_id), _auto_accept(request))
        return pb.RejectProposalResponse()

    async def GetCaller(self, request: pb.GetCallerRequest, caller: Caller) -> pb.GetCallerResponse:
        return pb.GetCallerResponse(organization=caller.org, actor=caller.actor)
