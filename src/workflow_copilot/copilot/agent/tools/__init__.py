"""Lists the model's tools, and runs its tool calls."""

import functools
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema

from workflow_copilot import telemetry
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools import chat, costs, draft, live, pages, runs, simulation
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput, Unavailable
from workflow_copilot.copilot.checkpoint import OpenCall
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.text import one_line
from workflow_copilot.v1.turn_pb2 import ToolCall, ToolResult, TurnEvent

_ALL: list[type[Tool]] = [
    draft.EditWorkflow,
    draft.ReplaceWorkflow,
    draft.ReplaceText,
    chat.AskUser,
    draft.ReadBlocks,
    draft.ReadLines,
    draft.SearchWorkflow,
    draft.Describe,
    simulation.DryRun,
    simulation.ReplayRuns,
    simulation.ReadCases,
    simulation.OfferCases,
    chat.KeepNotes,
    chat.ReadAttachment,
    runs.ReadRun,
    runs.SearchPage,
    pages.ReadPages,
    live.OpenPage,
    runs.ListCredentials,
    runs.ListRuns,
    costs.ReadCosts,
    live.TestRun,
]
TOOLS = {tool.name: tool for tool in _ALL}
_SIMULATOR_TOOLS = (simulation.DryRun, simulation.ReplayRuns, simulation.OfferCases)
SUMMARY_CHARS = 200
_WHY_NOT_RUN = {"cut_off_call": "was too long, and was cut off", "unfinished_call": "was not finished"}
"""What the user is told of a call with that refusal. The model gets the notice, which says what to do instead."""
_UNSAID = ("title", "description", "additionalProperties")  # A call with an unknown field is refused all the same.


class _ShortSchema(GenerateJsonSchema):
    """Leaves out what tells the model nothing, since every call carries the schemas."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        """Describe a field that has a default. An empty one goes without saying."""
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if key != "default" or value}

    def nullable_schema(self, schema: Any) -> Json:
        """Describe an optional field by its type alone: the model can leave it out in place of sending null."""
        return self.generate_inner(schema["schema"])


def _offered(simulator_tools: bool) -> dict[str, type[Tool]]:
    return {name: tool for name, tool in TOOLS.items() if simulator_tools or tool not in _SIMULATOR_TOOLS}


@functools.cache
def definitions(simulator_tools: bool) -> list[Json]:
    """Return the `tools` of an API request. They are the same for every turn, so that the API caches them."""
    described = []
    for name, tool in _offered(simulator_tools).items():
        schema = tool.model_json_schema(schema_generator=_ShortSchema)
        described.append(
            {
                "name": name,
                "description": prompt.read_toml("tools.toml")[name].strip(),
                "input_schema": {key: value for key, value in schema.items() if key not in _UNSAID},
                # Otherwise the API holds back a long input until it is whole, which looks like a stall.
                **({"eager_input_streaming": True} if tool.changes_draft else {}),
            }
        )
    return described


async def answer(turn: TurnContext, call: OpenCall) -> None:
    """Run one tool call, add its result to the model's conversation, and emit its events for the user."""
    call_id, name = call.id, one_line(call.name, 64)
    parsed, before = _parse(call, _offered(turn.settings.simulator_tools)), turn.draft.text
    doing = parsed.summary() if isinstance(parsed, Tool) else "A call that could not be run"
    turn.journal.emit(TurnEvent(tool_call=ToolCall(call_id=call_id, name=name, summary=one_line(doing, SUMMARY_CHARS))))
    if isinstance(parsed, Tool):
        with telemetry.span(f"execute_tool {name}", {"gen_ai.tool.name": name}):
            try:
                result = await parsed.run(turn)
            except Unavailable as why:
                summary = f"Unavailable: {why}"
                result = ToolOutput(f"{summary}; {why.advice}" if why.advice else summary, summary, ok=False)
    else:
        why_not = _WHY_NOT_RUN.get(call.refusal, "was not in the form that the tool takes")
        why_not = why_not if name in TOOLS else "named a tool that does not exist"
        result = ToolOutput(parsed, f"The model's call {why_not}", ok=False)
        if name in TOOLS and TOOLS[name].changes_draft:
            turn.budget.record_failure(result.summary)
    content = result.content if result.masked else await turn.redact(result.content)
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": not result.ok}
    if result.media:  # The API takes only text in a result that is marked as an error.
        block |= {"content": [{"type": "text", "text": content}, *result.media], "is_error": False}
    turn.conversation.tell_model(block)
    await turn.announce_draft(before)
    done = ToolResult(call_id=call_id, name=name, summary=one_line(result.summary, SUMMARY_CHARS), ok=result.ok)
    turn.journal.emit(TurnEvent(tool_result=done))


def _parse(call: OpenCall, offered: dict[str, type[Tool]]) -> Tool | str:
    """Validate a tool call. Returns the Tool to run, or an error message for the model."""
    if call.refusal:
        return prompt.notice(call.refusal)
    if call.name not in offered:
        return prompt.notice("unknown_tool", name=repr(call.name), names=", ".join(offered))
    try:
        return offered[call.name].model_validate(call.input)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:10]]
        return prompt.notice("bad_input", problems="; ".join(problems))
