"""The model's tools, and how a call of one is answered."""

import functools
from typing import Any

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema

from workflow_copilot import telemetry
from workflow_copilot.copilot import prompt
from workflow_copilot.copilot.context import TurnContext
from workflow_copilot.copilot.tools.base import Answer, Tool
from workflow_copilot.copilot.tools.editing import EditWorkflow, ReplaceText, ReplaceWorkflow
from workflow_copilot.copilot.tools.reading import Describe, DryRun, ReadBlocks, ReadLines, SearchWorkflow
from workflow_copilot.copilot.tools.runs import ListCredentials, ReadRun, SearchPage
from workflow_copilot.copilot.tools.talking import AskUser, KeepNotes
from workflow_copilot.copilot.tools.testing import TestRun
from workflow_copilot.llm import Json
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
    KeepNotes,
    ReadRun,
    SearchPage,
    ListCredentials,
    TestRun,
]
TOOLS = {tool.name: tool for tool in _ALL}
SUMMARY_CHARS = 200


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@functools.cache
def definitions() -> list[Json]:
    """The same bytes for every turn, so that they are cached."""
    described = []
    for name, tool in TOOLS.items():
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


async def answer(turn: TurnContext, call: Json) -> None:
    """Run one of the checkpoint's open calls, and tell the model and the user how it went."""
    call_id, name = call["id"], one_line(call["name"], 64)
    parsed = _parse(call)
    doing = parsed.summary() if isinstance(parsed, Tool) else "A call that could not be run"
    turn.journal.emit(TurnEvent(tool_call=ToolCall(call_id=call_id, name=name, summary=one_line(doing, SUMMARY_CHARS))))
    if isinstance(parsed, Tool):
        with telemetry.span(f"execute_tool {name}", {"gen_ai.tool.name": name}):
            result = await parsed.run(turn)
    else:
        result = Answer(parsed, parsed, ok=False)
        if name in TOOLS and TOOLS[name].changes_draft:
            turn.checkpoint.record_failure(parsed)
    content = result.content if result.masked else await turn.without_secrets(result.content)
    turn.checkpoint.tell({"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": not result.ok})
    done = ToolResult(call_id=call_id, name=name, summary=one_line(result.summary, SUMMARY_CHARS), ok=result.ok)
    turn.journal.emit(TurnEvent(tool_result=done))


def _parse(call: Json) -> Tool | str:
    """The tool with its input, or why it cannot run."""
    if refusal := call.get("refusal"):
        return prompt.notice(refusal)
    if call["name"] not in TOOLS:
        return prompt.notice("unknown_tool", name=repr(call["name"]), names=", ".join(TOOLS))
    try:
        return TOOLS[call["name"]].model_validate(call["input"])
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:10]]
        return prompt.notice("bad_input", problems="; ".join(problems))
