"""The loop in which the model edits the draft.

Each pass takes one step from the checkpoint and saves the next. So a new turn, a retry, a resume and
a takeover all start here in the same way.
"""

import functools
import json
from collections.abc import Awaitable, Callable

from workflow_copilot.copilot import listings
from workflow_copilot.copilot.agent import budgets, compaction, prompt, steering, tools
from workflow_copilot.copilot.agent.streaming import TextStreamer
from workflow_copilot.copilot.checkpoint import Failure, Intervention, OpenCall, text_hash
from workflow_copilot.copilot.turn import draft_events, media, visible_runs
from workflow_copilot.copilot.turn.context import TurnContext
from workflow_copilot.copilot.turn.endings import StillSteered, paragraphs
from workflow_copilot.json_input import Json
from workflow_copilot.llm import ConversationRefused, ModelFault, ModelReply, ModelRequest, prompt_tokens
from workflow_copilot.llm.sections import section
from workflow_copilot.proof.replay.report import what_it_broke
from workflow_copilot.store.database import P
from workflow_copilot.telemetry import log
from workflow_copilot.v1.turn_pb2 import ErrorCode, Stage

REPHRASE = "I could not work out an answer to that. Could you rephrase it?"
PROPOSED = "Here is the change for you to review."


@functools.lru_cache(maxsize=256)
def _prompt_hash(model_id: str, system: str, simulator_tools: bool) -> str:
    return text_hash(json.dumps([model_id, system, tools.definitions(simulator_tools)]))


class Agent:
    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._checkpoint = turn.checkpoint
        self._simulator_tools = turn.settings.simulator_tools
        rules = turn.settings.extra_rules, turn.organization.extra_rules or ""
        self._system = prompt.system_prompt(*rules, simulator_tools=self._simulator_tools)
        self._files = media.Expander(turn)

    async def run(self) -> None:
        """Go on until the turn is at rest. Raises ModelFault."""
        turn, checkpoint = self._turn, self._checkpoint
        prompt_hash = _prompt_hash(turn.model_id, self._system, self._simulator_tools)
        if checkpoint.prompt_hash != prompt_hash:  # Thinking blocks are bound to the prompt that they came from.
            checkpoint.prompt_hash = prompt_hash
            checkpoint.restart_conversation()
        checkpoint.request.message = await turn.scrub_message(checkpoint.request.message)
        if checkpoint.intervention and await self._answer_pause(checkpoint.intervention):
            return
        while True:
            if checkpoint.open_calls:
                await tools.answer(turn, checkpoint.open_calls[0])
                del checkpoint.open_calls[0]
            elif checkpoint.question:
                if await self._unless_steered(turn.ask, checkpoint.question.text, checkpoint.question.options):
                    return
                checkpoint.question = None
                if checkpoint.messages:
                    checkpoint.tell(prompt.notice("question_overtaken"))
            elif await budgets.pause_if_spent(turn):
                return
            else:
                await steering.take_in(turn)
                if await self._take_reply(await self._ask_model()) and await self._unless_steered(self._finish):
                    return
            await turn.save()

    async def _unless_steered(self, complete: Callable[P, Awaitable[None]], *args: P.args, **kwargs: P.kwargs) -> bool:
        """Complete the turn, and return whether that was done. It is not while a message from the user waits."""
        if await steering.waiting(self._turn):  # Before any last words are said.
            return False
        try:
            await complete(*args, **kwargs)
        except StillSteered:
            return False
        return True

    async def _answer_pause(self, intervention: Intervention) -> bool:
        """Returns whether that completed the turn."""
        before = self._checkpoint.draft
        settled = await self._take_in(intervention)
        await draft_events.announce(self._turn, before)
        if settled:
            if await self._unless_steered(self._finish):
                return True
            self._checkpoint.restart_conversation()  # The model was not told of the user's draft.
        await self._turn.save()
        return False

    async def _take_in(self, intervention: Intervention) -> bool:
        """Apply the user's answer to a pause. Returns whether their draft can be proposed as it is."""
        turn, checkpoint = self._turn, self._checkpoint
        checkpoint.intervention = None
        if intervention.propose:
            turn.say("Here is the draft, as you asked. It failed its test run.")
            return True
        news = []
        if intervention.yaml is not None:
            checkpoint.edited_yaml, checkpoint.repairs = intervention.yaml, []
            valid = not (await turn.draft.checked()).errors
            if valid and not intervention.guidance and not self._failed_test():
                turn.say("Here is your corrected draft.")
                return True
            news += [prompt.notice("user_draft"), *await prompt.draft_sections(turn)]
        if intervention.guidance:
            guidance = await turn.scrub_message(intervention.guidance)
            checkpoint.guidance.append(guidance)
            news += [prompt.notice("user_guidance"), section("request", guidance)]
        if checkpoint.messages:
            checkpoint.tell("\n\n".join(news))
        return False

    async def _ask_model(self) -> ModelReply:
        turn, checkpoint = self._turn, self._checkpoint
        while True:
            if not checkpoint.messages:
                checkpoint.messages = [{"role": "user", "content": await prompt.opening(turn)}]
            await visible_runs.hide_passwords(turn, checkpoint.messages[-1]["content"])
            if compaction.is_due(turn, self._system):
                await compaction.compact(turn)
                continue
            turn.progress(Stage.STAGE_THINKING, "Thinking")
            streamer = TextStreamer(turn)
            try:
                return await turn.model.complete(await self._request(), streamer)
            except ModelFault as fault:
                streamer.take_back()
                await self._recover_from(fault)

    async def _recover_from(self, fault: ModelFault) -> None:
        """Begin the conversation afresh if that can cure the fault, or else raise it."""
        checkpoint = self._checkpoint
        if isinstance(fault, ConversationRefused) and not checkpoint.budget.restarts:
            log.warning("the conversation was refused, and begins afresh", error=fault.raw)
            checkpoint.budget.restarts += 1
            checkpoint.restart_conversation()
        elif fault.code == ErrorCode.ERROR_CODE_PROMPT_TOO_LONG and compaction.can_help(checkpoint):
            await compaction.compact(self._turn)
        else:
            raise fault

    async def _request(self) -> ModelRequest:
        return ModelRequest(
            model=self._turn.model_id,
            system=self._system,
            messages=await self._files.expand(self._checkpoint.messages),
            max_tokens=self._turn.settings.max_output_tokens,
            tools=tools.definitions(self._simulator_tools),
            effort=self._turn.effort,
            cache=True,
        )

    async def _take_reply(self, reply: ModelReply) -> bool:
        """Add a reply to the conversation. Returns whether the model is done and the draft may stand."""
        turn, checkpoint = self._turn, self._checkpoint
        checkpoint.context_tokens = prompt_tokens(reply.usage) + reply.usage.output_tokens
        checkpoint.just_compacted = False
        checkpoint.said.append(reply.text)
        if reply.content:
            checkpoint.messages.append({"role": "assistant", "content": reply.content})
        checkpoint.open_calls = [_open_call(block, reply) for block in reply.content if block["type"] == "tool_use"]
        if checkpoint.open_calls:
            return False

        if reply.stop_reason in ("max_tokens", "pause_turn"):
            objection = prompt.notice("cut_off_text")
        elif errors := await turn.draft.own_errors():
            checkpoint.record_failure(errors[0].message, errors[0].block_label)
            objection = prompt.notice("stopped_with_errors", errors=section("errors", listings.of_diagnostics(errors)))
        elif checkpoint.draft != checkpoint.starting_draft and (failure := self._failed_test()):
            checkpoint.record_failure(failure.error, failure.block_label)
            objection = prompt.notice("stopped_after_failed_test", error=section("failure", failure.error))
        elif broken := await self._untold_breaks():
            checkpoint.told_of_breaks = True
            objection = prompt.notice("stopped_after_breaking", report=section("replay", "\n".join(broken)))
        elif self._reply_may_be_hidden() and not checkpoint.asked_for_reply:
            checkpoint.asked_for_reply = True
            objection = prompt.notice("no_reply")
        else:
            return True
        checkpoint.tell(await turn.without_secrets(objection))
        return False

    async def _untold_breaks(self) -> list[str]:
        checkpoint = self._checkpoint
        if checkpoint.told_of_breaks or not checkpoint.has_proposal or not self._simulator_tools:
            return []
        return what_it_broke(await self._turn.replay())

    def _reply_may_be_hidden(self) -> bool:
        """Words before a tool call may come as thinking, which is shown only where it can be told from reasoning."""
        if paragraphs(self._checkpoint.said[-2:]):  # At the end, or with the last tool call.
            return False
        return any(block["type"] == "thinking" for message in self._checkpoint.messages for block in message["content"])

    def _failed_test(self) -> Failure | None:
        test = self._checkpoint.test_of_draft()
        return test.failure if test else None

    async def _finish(self) -> None:
        checkpoint = self._checkpoint
        if not paragraphs(checkpoint.said):
            self._turn.say(PROPOSED if checkpoint.has_changed else REPHRASE)
        await self._turn.finish()


def _open_call(block: Json, reply: ModelReply) -> OpenCall:
    call = OpenCall(id=block["id"], name=block["name"], input=block["input"])
    if reply.stop_reason == "max_tokens":
        call.refusal = "cut_off_call"
    elif reply.stop_reason != "tool_use":
        call.refusal = "unfinished_call"
    elif call.id in reply.malformed_calls:
        call.refusal = "malformed_call"
    return call
