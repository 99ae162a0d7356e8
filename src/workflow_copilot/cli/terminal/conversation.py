"""Drives a chat in the terminal: it sends each message, and handles errors, pauses, questions and proposals."""

import contextlib
import enum
import math
from typing import TYPE_CHECKING

import grpc

from workflow_copilot.cli.files import FileError
from workflow_copilot.cli.output import utc_minute
from workflow_copilot.cli.terminal.document import Document
from workflow_copilot.cli.terminal.incident import open_incident, waiting_fix
from workflow_copilot.cli.terminal.leftovers import Leftovers
from workflow_copilot.cli.terminal.screen import Screen
from workflow_copilot.cli.terminal.slash_commands import HELP, SlashCommands
from workflow_copilot.cli.terminal.turn_view import TurnView, follow
from workflow_copilot.cli.terminal.type_ahead import option_or_text
from workflow_copilot.client import CallError, Client, Events
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState
from workflow_copilot.v1.turn_pb2 import ResponseType, Turn, TurnEvent, TurnState, UserAction

if TYPE_CHECKING:
    from workflow_copilot.cli.terminal.keyboard import Keyboard

_OPEN_STATES = (TurnState.TURN_STATE_RUNNING, TurnState.TURN_STATE_PAUSED)


class ExitCode(enum.IntEnum):
    """How the handling of one message ended. That of the last message is the command's exit status."""

    DONE = 0
    FAILED = 1
    NEEDS_A_PERSON = 3
    CANCELLED = 130


class Conversation:
    """Runs a chat about one file in the terminal.

    `keyboard` is None if the command is not interactive; the user is then never asked anything. The request `first` is
    reused for every message, so its options apply to all. Its `message`, if set, is the first one to send.
    """

    def __init__(
        self,
        client: Client,
        document: Document,
        screen: Screen,
        keyboard: "Keyboard | None",
        first: pb.SendMessageRequest,
        has_own_service: bool = False,
    ) -> None:
        self._has_own_service = has_own_service
        self._client = client
        self._document = document
        self._screen = screen
        self._keyboard = keyboard
        self._request = first
        self._commands = SlashCommands(client, screen, first)
        self._options: list[str] = []
        self._left = Leftovers(document, screen)
        if keyboard:
            client.patience = math.inf  # The status line says what is wrong, and Ctrl-C ends the wait.

    async def run(self, earlier: pb.GetChatHistoryResponse | None = None) -> ExitCode:
        """Run the chat, which goes on from `earlier` if that is given."""
        try:
            is_one_change = bool(self._request.message)
            if earlier:
                outcome = await self._pick_up(earlier)
            else:
                outcome = await self._resume_incident_chat() if self._request.incident_id else ExitCode.DONE
            if outcome in (ExitCode.FAILED, ExitCode.CANCELLED):
                return outcome
            if not is_one_change:
                return await self._chat_until_exit() if self._keyboard else outcome
            if self._request.message:  # A paused turn may have taken it as guidance.
                if self._document.is_new and not self._left.proposal:
                    self._screen.note(f"{self._document.name} does not exist yet, so this starts from nothing.")
                outcome = await self._send_message(option_or_text(self._request.message, self._options))
            while outcome == ExitCode.NEEDS_A_PERSON and (message := await self._next_message()):
                outcome = await self._send_message(message)
            return outcome
        finally:
            self._left.save_proposal()
            self._left.save_draft()

    async def _pick_up(self, chat: pb.GetChatHistoryResponse) -> ExitCode:
        """Go on with an earlier chat about the file. With no message to send, put what it left open to the user."""
        request, turn, name = self._request, chat.latest_turn, self._document.name
        request.chat_id = chat.chat.chat_id
        self._screen.note(f'Going on with "{chat.chat.title}", of {utc_minute(chat.chat.update_time.ToDatetime())}.')
        if turn.state in _OPEN_STATES:
            if events := await self._pick_up_turn(turn):
                return await self._handle_closing(await self._run_turn(events))
        elif chat.messages:
            self._options = list(chat.messages[-1].options)
        if chat.HasField("pending_proposal") and chat.pending_proposal.base_yaml == self._document.text:
            self._left.proposal = chat.pending_proposal
        elif chat.HasField("pending_proposal"):
            self._screen.note(f"{name} has changed since the open proposal was made, so that is left out.", "yellow")
        if request.message:
            return ExitCode.DONE
        if chat.messages and chat.messages[-1].sender != pb.Sender.SENDER_USER:
            self._screen.reply(chat.messages[-1].content)
            self._screen.options(self._options)
        if not self._left.proposal:
            is_open = chat.HasField("pending_proposal") or turn.response_type == ResponseType.RESPONSE_TYPE_QUESTION
            if not is_open:
                self._screen.note("No proposal is open.")
            return ExitCode.NEEDS_A_PERSON if is_open else ExitCode.DONE
        await self._document.mirror(self._client)  # This shows whether the cases file has changed.
        self._screen.proposal(self._left.proposal, name, "")
        return await self._accept_or_offer(self._left.proposal)

    async def _pick_up_turn(self, turn: Turn) -> Events | None:
        """Return the next events of an earlier command's open turn, or None if the message is to start a new turn.

        A message for a paused turn is its guidance, unless it cannot be: the turn is then stopped.
        """
        request, is_paused = self._request, turn.state == TurnState.TURN_STATE_PAUSED
        await self._client.copilot.UpdateChat(
            pb.UpdateChatRequest(chat_id=turn.chat_id, auto_accept=request.auto_accept)
        )
        stored = await self._document.stored(self._client)
        is_current = stored is not None and stored.yaml == self._document.text
        if is_current:
            await self._document.mirror(self._client)
        if not request.message:
            return self._watch(turn)
        if not is_paused:
            return None
        if request.attachments or request.message.lstrip().startswith("/") or not is_current:
            await self._client.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=turn.turn_id))
            self._screen.note("The paused turn is stopped, and this message starts a new one.")
            return None
        guidance, request.message = request.message, ""
        pause = TurnEvent(turn_id=turn.turn_id, sequence=turn.last_sequence)
        return self._client.resume(pause, UserAction.USER_ACTION_INTERVENE, guidance)

    def _watch(self, turn: Turn) -> Events:
        """Return an open turn's events from now on. Those of a paused turn begin with its pause."""
        seen = turn.last_sequence - 1 if turn.state == TurnState.TURN_STATE_PAUSED else turn.last_sequence
        return self._client.watch(turn.turn_id, seen)

    async def _resume_incident_chat(self) -> ExitCode:
        """Print the incident and the latest reply in its chat, and offer its pending proposal, if any, to the user.

        If the command was given a message, the proposal is not offered, since the message's turn starts from it.
        """
        try:
            chat = await open_incident(self._client, self._document, self._screen, self._request)
        except FileError as error:
            self._screen.error(str(error))
            return ExitCode.FAILED
        if (turn := chat.latest_turn).state in _OPEN_STATES:
            closing = await self._run_turn(self._watch(turn))
            if closing.HasField("user_action_required"):
                return ExitCode.NEEDS_A_PERSON
            chat = await self._client.copilot.GetChatHistory(pb.GetChatHistoryRequest(chat_id=turn.chat_id))
        elif chat.messages and chat.messages[-1].sender != pb.Sender.SENDER_USER:
            self._screen.reply(chat.messages[-1].content)
            self._options = list(chat.messages[-1].options)
            self._screen.options(self._options)
        if self._request.message or not chat.HasField("pending_proposal"):
            return ExitCode.DONE

        proposal = await waiting_fix(self._client, chat.pending_proposal, self._document.text)
        if proposal is None:
            self._screen.note(f"The waiting fix conflicts with later changes to {self._document.name}.", "yellow")
            return ExitCode.NEEDS_A_PERSON
        for warning in proposal.run_warnings:
            self._screen.note(f"Warning: {warning.message}", "yellow")
        self._screen.proposal(proposal, self._document.name, "")
        return await self._accept_or_offer(proposal)

    async def _chat_until_exit(self) -> ExitCode:
        # This call also reveals a wrong address or key before anything is typed.
        self._request.workflow_id = (await self._document.mirror(self._client)).workflow_id
        subject = "Describe the workflow for the new file" if self._document.is_new else "Describe a change to"
        self._screen.note(f"{subject} {self._document.name}. /help lists commands, and Ctrl-D leaves.")
        while message := await self._next_message():
            try:
                await self._send_message(message)
            except (CallError, grpc.aio.AioRpcError) as error:
                self._show_error(error)
                self._left.save_draft()
        return ExitCode.DONE

    async def _next_message(self) -> str | None:
        if not self._keyboard:
            return None
        while True:
            self._screen.gap()
            message = await self._keyboard.message(self._options)
            if not message or message.strip().lower() in ("/exit", "/quit"):
                return None
            try:
                if not await self._commands.run(message):
                    return message
            except grpc.aio.AioRpcError as error:
                self._show_error(error)

    async def _send_message(self, message: str) -> ExitCode:
        try:
            self._document.reload()
        except FileError as error:
            self._screen.error(str(error))
            return ExitCode.FAILED
        if self._left.proposal and self._left.proposal.base_yaml != self._document.text:
            self._screen.note(f"{self._document.name} has changed, so this starts from the file as it is now.")
            self._left.save_proposal()
        workflow = await self._document.mirror(self._client)
        request, self._options, self._left.draft = self._request, [], None
        request.message, request.workflow_id, request.base_version = message, workflow.workflow_id, workflow.version

        events = self._client.send(request)
        del request.attachments[:]  # At once, so that a refused file does not spoil the next message too.
        closing = await self._run_turn(events)
        request.chat_id = closing.chat_id
        if self._keyboard and message.strip().lower() == "/help":
            self._screen.note(HELP)
        return await self._handle_closing(closing)

    async def _handle_closing(self, closing: TurnEvent) -> ExitCode:
        match closing.WhichOneof("event"):
            case "completed":
                return await self._handle_completion(closing)
            case "user_action_required":
                self._say_how_to_go_on("Give it guidance")
                return ExitCode.NEEDS_A_PERSON
            case "cancelled":
                self._screen.note(f"Stopped. {self._document.name} is as it was.", "yellow")
                await self._fetch_and_save_draft(closing)
                return ExitCode.CANCELLED
        await self._fetch_and_save_draft(closing)
        return ExitCode.FAILED

    # Running a turn

    async def _run_turn(self, events: Events) -> TurnEvent:
        """Show a turn, retrying or resuming it for as long as the user asks to, and return its last event."""
        view = TurnView(self._screen, self._keyboard.type_ahead if self._keyboard else None)
        closing = await self._follow(events, view)
        while answer := await self._ask_how_to_go_on(closing):
            try:
                closing, self._left.draft = await self._follow(answer, view), None
            except CallError as error:
                if error.reason == "STALE_SEQUENCE":
                    closing = await self._follow_other_answer(closing, view)
                elif error.code in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED):
                    self._show_error(error)  # The service refused the user's answer, so ask again.
                else:
                    raise
        return closing

    async def _follow_other_answer(self, closing: TurnEvent, view: TurnView) -> TurnEvent:
        """Show what became of a turn whose pause or error someone else answered first, and return its last event."""
        self._screen.note("This was answered elsewhere first, so your answer was not used.", "yellow")
        if self._left.draft != closing.user_action_required.draft_yaml:  # The user's corrections would be lost.
            self._left.save_draft()
        self._left.draft = None
        return await self._follow(self._client.watch(closing.turn_id, closing.sequence), view)

    async def _follow(self, events: Events, view: TurnView) -> TurnEvent:
        with self._keyboard.listening() if self._keyboard else contextlib.nullcontext():
            return await follow(self._client, events, view)

    async def _ask_how_to_go_on(self, closing: TurnEvent) -> Events | None:
        """If the turn failed or paused, print why and ask the user. Returns its next events, or None to stop."""
        if closing.HasField("error"):
            error = closing.error
            wait = f" (the provider asks for {error.retry_after.seconds} s)" if error.retry_after.seconds else ""
            self._screen.error(error.message + wait)
            if error.reference and self._has_own_service:
                self._screen.note("To see the cause, run this with WORKFLOW_COPILOT_LOG_LEVEL=error.")
            if error.retryable and self._keyboard and await self._keyboard.choose(t="Try again", g="Give up") == "t":
                return self._client.retry(closing)
        elif closing.HasField("user_action_required"):
            self._screen.pause(closing.user_action_required)
            if self._left.draft is None:
                self._left.draft = closing.user_action_required.draft_yaml
            if self._keyboard:
                return await self._answer_pause(closing, self._keyboard)
        return None

    async def _answer_pause(self, pause: TurnEvent, keyboard: "Keyboard") -> Events:
        offered = pause.user_action_required.draft_yaml
        choices = {"s": "Stop", "i": "Intervene", "c": "Continue"}
        if UserAction.USER_ACTION_PROPOSE in pause.user_action_required.actions:
            choices["p"] = "Propose anyway"
        while (choice := await keyboard.choose(**choices)) == "i":
            how = await keyboard.choose(g="Give guidance", e="Edit the draft")
            try:
                if how == "e":
                    self._left.draft = await keyboard.edit(self._left.draft or "")
            except FileError as error:
                self._screen.error(str(error))
                continue
            guidance = how and await keyboard.line("Guidance (Enter for none):" if how == "e" else "Guidance:")
            if guidance is not None and (guidance.strip() or how == "e"):
                draft = self._left.draft if how == "e" or self._left.draft != offered else None
                return self._client.resume(pause, UserAction.USER_ACTION_INTERVENE, guidance, draft)
        if self._left.draft != offered:  # The user edited the draft, but did not send it.
            self._left.save_draft()
        actions = {"c": UserAction.USER_ACTION_CONTINUE, "p": UserAction.USER_ACTION_PROPOSE}
        return self._client.resume(pause, actions.get(choice or "", UserAction.USER_ACTION_STOP))

    # Handling a turn's result

    async def _handle_completion(self, closing: TurnEvent) -> ExitCode:
        done = closing.completed
        self._options = list(done.options)
        self._screen.options(done.options)
        self._screen.usage(done.usage)
        if done.response_type == ResponseType.RESPONSE_TYPE_QUESTION:
            # It is saved if nobody answers. After an answer, the model redoes its edits.
            self._left.draft = done.draft_yaml
            self._say_how_to_go_on("Answer")
            return ExitCode.NEEDS_A_PERSON
        if done.HasField("proposal"):
            self._left.proposal = done.proposal
            self._screen.proposal(done.proposal, self._document.name, done.message)
        elif self._left.proposal:  # A reply leaves the last proposal open, unless the turn withdrew it.
            asked = pb.GetProposalRequest(proposal_id=self._left.proposal.proposal_id)
            if (await self._client.copilot.GetProposal(asked)).proposal.state == ProposalState.PROPOSAL_STATE_PENDING:
                self._screen.note("The last proposal is still open.")
                return await self._accept_or_offer(self._left.proposal)
            self._left.proposal = None
        return await self._offer(self._left.proposal) if self._left.proposal else ExitCode.DONE

    def _say_how_to_go_on(self, action: str) -> None:
        if not self._keyboard and not self._request.incident_id:
            self._screen.note(f"{action} by running this again with --continue and your message.")

    async def _accept_or_offer(self, proposal: Proposal) -> ExitCode:
        """Handle a proposal of an earlier turn, which the service's auto-accept will not come back to."""
        if self._request.auto_accept and not proposal.hold_reasons:
            return await self._accept(proposal)
        return await self._offer(proposal)

    async def _offer(self, proposal: Proposal) -> ExitCode:
        """Let the user accept or reject a proposal, and write it into the file if it is or was accepted."""
        if proposal.state == ProposalState.PROPOSAL_STATE_ACCEPTED:
            return await self._write(proposal)
        if not self._keyboard:
            hint = "" if proposal.hold_reasons else "; --yes accepts proposals"
            hint += ", and --continue --yes this one" if hint and not self._request.incident_id else ""
            self._screen.note(f"{self._document.name} was not changed{hint}.", "yellow")
            return ExitCode.NEEDS_A_PERSON if proposal.hold_reasons else ExitCode.DONE

        choice = await self._keyboard.choose(a="Accept", r="Reject", w="Always accept", k="Keep chatting")
        if choice == "r":
            await self._client.copilot.RejectProposal(pb.RejectProposalRequest(proposal_id=proposal.proposal_id))
            self._left.proposal = None
            self._screen.note(f"Rejected. {self._document.name} is as it was.")
            return ExitCode.DONE
        if choice not in ("a", "w"):
            return ExitCode.NEEDS_A_PERSON
        self._request.auto_accept |= choice == "w"
        return await self._accept(proposal)

    async def _accept(self, proposal: Proposal) -> ExitCode:
        # The file comes first: the service must not record an accept that the file refused.
        if (outcome := await self._write(proposal)) == ExitCode.DONE:
            # The workflow may have newer versions than an incident's fix, so the two are merged. If that adds holds,
            # the service wants a second accept. The user has already seen them, so it is sent at once.
            for merge in (True, False) if self._request.incident_id else (False,):
                request = pb.AcceptProposalRequest(proposal_id=proposal.proposal_id, merge=merge)
                with contextlib.suppress(grpc.aio.AioRpcError):  # The next message stores the file's text anyway.
                    await self._client.copilot.AcceptProposal(request)
                    break
        return outcome

    async def _write(self, proposal: Proposal) -> ExitCode:
        try:
            self._document.write(proposal)
            await self._document.write_pages(self._client, proposal)
        except FileError as error:
            self._screen.error(str(error))
            self._left.save_proposal()
            return ExitCode.FAILED
        self._left.proposal = None
        self._screen.note(f"Accepted. Wrote {self._document.name}.", "green")
        return ExitCode.DONE

    async def _fetch_and_save_draft(self, closing: TurnEvent) -> None:
        answer = await self._client.copilot.GetTurn(pb.GetTurnRequest(turn_id=closing.turn_id))
        self._left.draft = answer.turn.draft_yaml
        self._left.save_draft()

    def _show_error(self, error: CallError | grpc.aio.AioRpcError) -> None:
        refusal = error if isinstance(error, CallError) else CallError(error)
        self._screen.error(
            "The service cannot be reached" if refusal.transient and not refusal.reason else str(refusal)
        )
