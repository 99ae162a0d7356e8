"""The loop in which the model edits the draft.

Each pass takes one step from the checkpoint and saves the next. So a new turn, a retry, a resume and
a takeover all start here in the same way.
"""

import functools
import json

from workflow_copilot.copilot import budgets, compaction, drafts, prompt, tools
from workflow_copilot.copilot.checkpoint import Failure, Intervention, text_hash
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.endings import paragraphs
from workflow_copilot.copilot.listener import TextStreamer
from workflow_copilot.llm import Json, ModelFault, ModelReply, ModelRequest
from workflow_copilot.llm.sections import section
from workflow_copilot.v1.turn_pb2 import ErrorCode, Stage

REPHRASE = "I could not work out an answer to that. Could you rephrase it?"
PROPOSED = "Here is the change for you to review."


@functools.lru_cache(maxsize=256)
def _prompt_hash(model_id: str, system: str) -> str:
    return text_hash(json.dumps([model_id, system, tools.definitions()]))


class Agent:
    def __init__(self, turn: TurnContext) -> None:
        self._turn = turn
        self._checkpoint = turn.checkpoint
        self._system = prompt.system_prompt(turn.settings.extra_rules, turn.organization.extra_rules or "")

    async def run(self) -> None:
        """Go on until the turn is at rest. Raises ModelFault."""
        turn, checkpoint = self._turn, self._checkpoint
        prompt_hash = _prompt_hash(turn.model_id, self._system)
        if checkpoint.prompt_hash != prompt_hash:  # Thinking blocks are bound to the prompt that they came from.
            checkpoint.prompt_hash = prompt_hash
            checkpoint.restart_conversation()
        checkpoint.request.message = await turn.scrub_message(checkpoint.request.message)
        if checkpoint.intervention and await self._take_in(checkpoint.intervention):
            return await self._finish()
        while True:
            if checkpoint.open_calls:
                await tools.answer(turn, checkpoint.open_calls[0])
                del checkpoint.open_calls[0]
            elif checkpoint.question:
                return await turn.ask(checkpoint.question.text, checkpoint.question.options)
            elif await budgets.pause_if_spent(turn):
                return None
            elif await self._take_reply(await self._ask_model()):
                return await self._finish()
            await turn.save()

    async def _take_in(self, intervention: Intervention) -> bool:
        """Apply the user's answer to a pause. Returns whether their draft can be proposed as it is."""
        turn, checkpoint = self._turn, self._checkpoint
        checkpoint.intervention = None
        news = []
        if intervention.yaml is not None:
            checkpoint.edited_yaml, checkpoint.repairs = intervention.yaml, []
            valid = not drafts.errors_among(await turn.diagnostics())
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
                checkpoint.messages = [{"role": "user", "content": []}]
                checkpoint.tell(await prompt.opening(turn))
            if not compaction.is_due(turn, self._system):
                turn.progress(Stage.STAGE_THINKING, "Thinking")
                streamer = TextStreamer(turn)
                try:
                    return await turn.model.complete(self._request(), streamer)
                except ModelFault as fault:
                    streamer.take_back()
                    if fault.code != ErrorCode.ERROR_CODE_PROMPT_TOO_LONG or not compaction.can_help(checkpoint):
                        raise
            await compaction.compact(turn)

    def _request(self) -> ModelRequest:
        return ModelRequest(
            model=self._turn.model_id,
            system=self._system,
            messages=self._checkpoint.messages,
            max_tokens=self._turn.settings.max_output_tokens,
            tools=tools.definitions(),
            effort=self._turn.effort,
            cache=True,
        )

    async def _take_reply(self, reply: ModelReply) -> bool:
        """Add a reply to the conversation. Returns whether the model is done and the draft may stand."""
        turn, checkpoint = self._turn, self._checkpoint
        usage = reply.usage
        checkpoint.context_tokens = (
            usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens + usage.output_tokens
        )
        checkpoint.just_compacted = False
        checkpoint.said.append(reply.text)
        if reply.content:
            checkpoint.messages.append({"role": "assistant", "content": reply.content})
        checkpoint.open_calls = [_open_call(block, reply) for block in reply.content if block["type"] == "tool_use"]
        if checkpoint.open_calls:
            return False

        if reply.stop_reason in ("max_tokens", "pause_turn"):
            objection = prompt.notice("cut_off_text")
        elif errors := await turn.own_errors():
            checkpoint.record_failure(errors[0].message, errors[0].block_label)
            objection = prompt.notice("stopped_with_errors", errors=section("errors", drafts.listing(errors)))
        elif checkpoint.draft != checkpoint.starting_draft and (failure := self._failed_test()):
            checkpoint.record_failure(failure.error, failure.block_label)
            objection = prompt.notice("stopped_after_failed_test", error=section("failure", failure.error))
        else:
            return True
        checkpoint.tell(await turn.without_secrets(objection))
        return False

    def _failed_test(self) -> Failure | None:
        test = self._checkpoint.test_of_draft()
        return test.failure if test else None

    async def _finish(self) -> None:
        checkpoint = self._checkpoint
        if not paragraphs(checkpoint.said):
            self._turn.say(REPHRASE if checkpoint.draft == checkpoint.starting_draft else PROPOSED)
        await self._turn.finish()


def _open_call(block: Json, reply: ModelReply) -> Json:
    """A tool call, with the name of a notice if it must not be run."""
    if reply.stop_reason != "tool_use":
        return {**block, "refusal": "cut_off_call" if reply.stop_reason == "max_tokens" else "unfinished_call"}
    return {**block, "refusal": "malformed_call"} if block["id"] in reply.malformed_calls else block
