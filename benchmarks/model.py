"""The scripted model, in a process of its own so that it does not hold up the clients' clocks.

    python -m benchmarks.model FILE

It prints its URL, and saves the first request in FILE for the relay. Each user's message says how to answer it.
"""

import asyncio
import functools
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import uvloop

from workflow_copilot.testing import ScriptedModel, Step, ToolUse

DELTA = "some more words "
EDITED_FIELD = "continue_on_failure"
EDITED_REPLY = "That block no longer stops the run."


@dataclass(frozen=True)
class Pace:
    deltas: int
    delay: float = 0.2
    interval: float = 0.02

    @property
    def message(self) -> str:
        return f"Explain this workflow. (pace {self.deltas} {self.delay} {self.interval})"

    @property
    def reply(self) -> str:
        return DELTA * self.deltas


INSTANT = Pace(deltas=10, delay=0, interval=0)


@functools.cache
def _step(deltas: str, delay: str, interval: str) -> Step:
    return Step(text=DELTA * int(deltas), chunk_chars=len(DELTA), delay=float(delay), interval=float(interval))


def edit_message(label: str) -> str:
    return f"Do not stop when that block fails. (edit {label})"


def rename_message(label: str, new_label: str) -> str:
    return f"Give that block a better name. (rename {label} {new_label})"


def _edit(label: str, tools: list[dict]) -> Step:
    """Return the step that sets the field, with the service's tool or with the LangGraph agent's."""
    edit = {"label": label, "field": EDITED_FIELD, "value": True}
    if tools[0]["name"] == "set_field":
        return Step(tools=[ToolUse(name="set_field", input=edit)])
    return Step(tools=[ToolUse(name="edit_workflow", input={"edits": [{"op": "set", **edit}]})])


async def serve(first_request: Path) -> None:
    def answer(request: dict) -> Step:
        if "tools" not in request:  # A run is to be explained.
            return Step(text=json.dumps({"summary": "It went well.", "correctness_score": 1}))
        if not first_request.exists():
            first_request.write_text(json.dumps(request))
        last = request["messages"][-1]["content"][-1]
        if last["type"] == "tool_result":
            return Step(text=EDITED_REPLY)
        if labels := re.findall(r"\(edit (\S+)\)", last["text"]):
            return _edit(labels[-1], request["tools"])
        if renames := re.findall(r"\(rename (\S+) (\S+)\)", last["text"]):
            edit = {"op": "rename_block", "label": renames[-1][0], "new_label": renames[-1][1]}
            return Step(tools=[ToolUse(name="edit_workflow", input={"edits": [edit]})])
        return _step(*re.findall(r"\(pace (\S+) (\S+) (\S+)\)", last["text"])[-1])

    async with ScriptedModel(answer, record=False) as model:
        print(model.url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1])))
