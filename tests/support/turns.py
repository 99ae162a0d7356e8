"""A small workflow, scripted edits of it, and shorthands for turns."""

import asyncio
import base64

from tests.support.calls import collect
from workflow_copilot.copilot.agent.model_calls import ModelCaller
from workflow_copilot.copilot.attachments import flatten
from workflow_copilot.testing import Step, ToolUse
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest, UpdateWorkflowRequest

WORKFLOW = """\
# Keep this comment.
title: Report
workflow_definition:
  parameters: []
  blocks:
    - block_type: goto_url
      label: open
      url: 'https://reports.example/'   # and this one
    - block_type: wait
      label: pause
      wait_sec: 5
"""
DONE = Step(text="Done.")
HANG = Step(text="Working on it", fault="stall")
CLOSING = ("completed", "error", "user_action_required", "cancelled")


def waiting(seconds, text=WORKFLOW):
    return text.replace("wait_sec: 5", f"wait_sec: {seconds}")


def call(name, text="", **tool_input):
    return Step(text=text, tools=[ToolUse(name=name, input=tool_input)])


def set_field(label, field, value, text=""):
    return call("edit_workflow", text, edits=[{"op": "set", "label": label, "field": field, "value": value}])


def set_wait(seconds, text=""):
    """Return the model's step that sets the wait block's seconds. A wait of 0 is an error."""
    return set_field("pause", "wait_sec", seconds, text)


def hold_model_calls(monkeypatch):
    """Return an event, and keep each turn of this process at the end of its model call until the event is set."""
    released, ask = asyncio.Event(), ModelCaller.ask

    async def ask_and_wait(caller):
        (outcome,) = await asyncio.gather(ask(caller), return_exceptions=True)
        await released.wait()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    monkeypatch.setattr(ModelCaller, "ask", ask_and_wait)
    return released


def kind(event):
    return event.WhichOneof("event")


def open_turn(service, message="Wait longer", metadata=(), **fields):
    if not {"chat_id", "workflow_id"} & fields.keys():
        fields.setdefault("workflow_yaml", WORKFLOW)
    return service.copilot.SendMessage(pb.SendMessageRequest(message=message, **fields), metadata=metadata)


async def send(service, message="Wait longer", **fields):
    return whole(await collect(open_turn(service, message, **fields)))


async def watch(service, turn_id, after=0):
    return await collect(service.copilot.WatchTurn(pb.WatchTurnRequest(turn_id=turn_id, after_sequence=after)))


async def retry(service, error, **fields):
    request = pb.RetryTurnRequest(turn_id=error.turn_id, **fields)
    return whole(await collect(service.copilot.RetryTurn(request)), error.sequence)


async def resume(service, pause, action, **fields):
    request = pb.ResumeTurnRequest(turn_id=pause.turn_id, action=f"USER_ACTION_{action}", **fields)
    return whole(await collect(service.copilot.ResumeTurn(request)), pause.sequence)


def whole(events, after=0):
    """Assert that a stream has no gap or repeat, and exactly one closing event, at its end."""
    assert [event.sequence for event in events] == list(range(after + 1, after + len(events) + 1))
    assert [kind(event) in CLOSING for event in events] == [False] * (len(events) - 1) + [True]
    return events


async def read_until(stream, wanted):
    events = [await stream.read()]
    while kind(events[-1]) != wanted:
        events.append(await stream.read())
    return events


def shown(events):
    segments = {}
    for event in events:
        if kind(event) == "text_delta":
            segments[event.text_delta.segment] = segments.get(event.text_delta.segment, "") + event.text_delta.text
        elif kind(event) == "text_reset":
            del segments[event.text_reset.segment]
    return "\n\n".join(segments.values())


async def propose(service, model, seconds=10, **fields):
    model.play(set_wait(seconds), DONE)
    return (await send(service, **fields))[-1].completed.proposal


async def accept(service, proposal, **fields):
    request = pb.AcceptProposalRequest(proposal_id=proposal.proposal_id, **fields)
    return (await service.copilot.AcceptProposal(request)).workflow


async def history(service, chat_id, **fields):
    return await service.copilot.GetChatHistory(pb.GetChatHistoryRequest(chat_id=chat_id, **fields))


async def stored(service, workflow_id, version=0):
    return (await service.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=workflow_id, version=version))).workflow


async def update(service, workflow_id, yaml, base_version=1):
    request = UpdateWorkflowRequest(workflow_id=workflow_id, yaml=yaml, base_version=base_version)
    return (await service.workflows.UpdateWorkflow(request)).workflow


def told(request):
    """The text of the last message of a request to the model."""
    content = request["messages"][-1]["content"]
    return content if isinstance(content, str) else "\n".join(b["text"] for b in flatten(content) if "text" in b)


def seen_files(request):
    """The media type and bytes of each image and document in a request to the model."""
    sources = [b["source"] for message in request["messages"] for b in flatten(message["content"]) if "source" in b]
    return [(source["media_type"], base64.b64decode(source["data"])) for source in sources]


TEST = call("test_run")


async def run_tested(service, model, *steps, **fields):
    model.play(*steps or (set_wait(9), TEST, DONE))
    return await send(service, allow_test_run=True, **fields)


async def is_swept(service):
    return not await service.database.read(lambda tx: tx.all("SELECT id FROM test_runs"))
