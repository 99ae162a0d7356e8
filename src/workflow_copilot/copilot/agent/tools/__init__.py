"""The model's tools, and how a call of one is answered."""

import functools
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema

from workflow_copilot import telemetry
from workflow_copilot.copilot import context
from workflow_copilot.copilot.agent import prompt
from workflow_copilot.copilot.agent.tools.base import Tool, ToolOutput
from workflow_copilot.copilot.agent.tools.chat import AskUser, KeepNotes, ReadAttachment
from workflow_copilot.copilot.agent.tools.editing import EditWorkflow, ReplaceText, ReplaceWorkflow
from workflow_copilot.copilot.agent.tools.live import OpenPage, TestRun
from workflow_copilot.copilot.agent.tools.reading import Describe, DryRun, ReadBlocks, ReadLines, SearchWorkflow
from workflow_copilot.copilot.agent.tools.runs import ListCredentials, ListRuns, ReadRun, SearchPage
from workflow_copilot.copilot.agent.tools.simulation import OfferCases, ReadCases, ReplayRuns
from workflow_copilot.copilot.checkpoint import OpenCall
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.json_input import Json
from workflow_copilot.text import one_line
from workflow_copilot.v1.turn_pb2 import ToolCall, ToolResult, TurnEvent

_ALL: list[type[Tool]] = [
    EditWorkflow,
    ReplaceWorkflow,
    ReplaceText,
    AskUser,
    ReadBlocks,
    ReadLines,
    SearchWorkflow,
    Describe,
    DryRun,
    ReplayRuns,
    ReadCases,
    OfferCases,
    KeepNotes,
    ReadAttachment,
    ReadRun,
    SearchPage,
    OpenPage,
    ListCredentials,
    ListRuns,
    TestRun,
]
TOOLS = {tool.name: tool for tool in _ALL}
_SIMULATING = (DryRun, ReplayRuns, OfferCases)
SUMMARY_CHARS = 200


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _offered(simulator_tools: bool) -> dict[str, type[Tool]]:
    return {name: tool for name, tool in TOOLS.items() if simulator_tools or tool not in _SIMULATING}


@functools.cache
def definitions(simulator_tools: bool) -> list[Json]:
    """The same bytes for every turn, so that they are cached."""
    described = []
    for name, tool in _offered(simulator_tools).items():
        schema = tool.model_json_schema(schema_generator=_Untitled)
        described.append(
            {
                "name": name,
                "description": prompt.table("tools.toml")[name].strip(),
                "input_schema": {key: value for key, value in schema.items() if key not in ("title", "description")},
                # Otherwise the API holds back a long input until it is whole, which looks like a stall.
                **({"eager_input_streaming": True} if tool.changes_draft else {}),
            }
        )
    return described


async def answer(turn: TurnContext, call: OpenCall) -> None:
    """Run one of the checkpoint's open calls, and tell the model and the user how it went."""
    call_id, name = call.id, one_line(call.name, 64)
    parsed, before = _parse(call, _offered(turn.settings.simulator_tools)), turn.checkpoint.draft
    doing = parsed.summary() if isinstance(parsed, Tool) else "A call that could not be run"
    turn.journal.emit(TurnEvent(tool_call=ToolCall(call_id=call_id, name=name, summary=one_line(doing, SUMMARY_CHARS))))
    if isinstance(parsed, Tool):
        with telemetry.span(f"execute_tool {name}", {"gen_ai.tool.name": name}):
            result = await parsed.run(turn)
    else:
        result = ToolOutput(parsed, parsed, ok=False)
        if name in TOOLS and TOOLS[name].changes_draft:
            turn.checkpoint.record_failure(parsed)
    content = result.content if result.masked else await turn.redact(result.content)
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": not result.ok}
    if result.media:  # The API takes only text in a result that is marked as an error.
        block |= {"content": [{"type": "text", "text": content}, *result.media], "is_error": False}
    turn.checkpoint.tell(block)
    await context.announce_draft(turn, before)
    done = ToolResult(call_id=call_id, name=name, summary=one_line(result.summary, SUMMARY_CHARS), ok=result.ok)
    turn.journal.emit(TurnEvent(tool_result=done))


def _parse(call: OpenCall, offered: dict[str, type[Tool]]) -> Tool | str:
    """The tool with its input, or why it cannot run."""
    if call.refusal:
        return prompt.notice(call.refusal)
    if call.name not in offered:
        return prompt.notice("unknown_tool", name=repr(call.name), names=", ".join(offered))
    try:
        return offered[call.name].model_validate(call.input)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:10]]
        return prompt.notice("bad_input", problems="; ".join(problems))
