"""One turn from message to proposal, through a real socket and the real SDK."""

import pytest

from tests.support.turns import (
    DONE,
    WORKFLOW,
    accept,
    call,
    history,
    kind,
    send,
    set_field,
    set_wait,
    shown,
    stored,
    told,
    waiting,
)
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import turn_pb2
from workflow_copilot.v1.proposal_pb2 import PROPOSAL_STATE_PENDING, VERIFICATION_CHECKED


async def test_a_turn_streams_an_edit_and_proposes_it(either_service, model):
    service = either_service
    model.play(set_wait(10, "Raising the wait."), Step(text="It now waits ten seconds."))
    events = await send(service, metadata=[("x-actor", "u1")])

    kinds = [kind(event) for event in events if kind(event) not in ("progress", "text_delta")]
    assert kinds == ["started", "tool_call", "draft_changed", "tool_result", "completed"]
    done = events[-1].completed
    assert done.message == shown(events) == "Raising the wait.\n\nIt now waits ten seconds."
    assert done.response_type == turn_pb2.RESPONSE_TYPE_PROPOSAL
    assert done.usage.model_calls == 2 and done.usage.input_tokens > 1000 and done.usage.output_tokens > 0
    proposal = done.proposal
    assert (proposal.base_yaml, proposal.workflow_yaml) == (WORKFLOW, waiting(10))
    assert (proposal.state, proposal.verification) == (PROPOSAL_STATE_PENDING, VERIFICATION_CHECKED)
    assert "-      wait_sec: 5\n+      wait_sec: 10\n" in proposal.unified_diff
    assert [(change.name, change.fields[0].after_json) for change in proposal.changes] == [("pause", "10")]
    assert (await stored(service, proposal.workflow_id)).yaml == WORKFLOW

    workflow = await accept(service, proposal)
    assert (workflow.version, workflow.yaml, workflow.proposal_id) == (2, waiting(10), proposal.proposal_id)
    chat = await history(service, events[0].chat_id)
    assert [(m.sender, m.content, m.actor) for m in chat.messages] == [
        (pb.SENDER_USER, "Wait longer", "u1"),
        (pb.SENDER_ASSISTANT, done.message, ""),
    ]
    assert not chat.HasField("pending_proposal")


async def test_the_response_type_comes_from_what_happened(service, model):
    model.play(Step(text="I have changed the wait."))
    done = (await send(service))[-1].completed
    assert done.response_type == turn_pb2.RESPONSE_TYPE_REPLY and not done.HasField("proposal")

    model.play(set_wait(10), set_wait(5), DONE)
    assert (await send(service))[-1].completed.response_type == turn_pb2.RESPONSE_TYPE_REPLY


async def test_a_question_ends_the_turn_with_no_proposal(service, model):
    model.play(set_wait(10), call("ask_user", question="How long?", options=["10 s", "1 min"]))
    events = await send(service)
    done = events[-1].completed
    assert done.response_type == turn_pb2.RESPONSE_TYPE_QUESTION and done.draft_yaml == waiting(10)
    assert done.message.startswith("How long?\n\nNothing is proposed yet")
    assert done.options == ["10 s", "1 min"] and not done.HasField("proposal")
    assert (await history(service, events[0].chat_id)).messages[-1].options == done.options


async def test_new_errors_go_back_to_the_model_and_are_never_proposed(service, model):
    model.play(set_wait(0), DONE, set_wait(7), DONE)
    events = await send(service)
    assert "wait_sec" in told(model.requests[1]) and "must fix" in told(model.requests[1])
    assert "You stopped" in told(model.requests[2])
    assert events[-1].completed.proposal.workflow_yaml == waiting(7)


async def test_an_old_error_may_stay_and_is_listed(service, model):
    model.play(set_field("open", "url", "https://other.example/"), DONE)
    proposal = (await send(service, workflow_yaml=waiting(0)))[-1].completed.proposal
    assert "wait_sec: 0" in proposal.workflow_yaml
    assert [d.block_label for d in proposal.diagnostics] == ["pause"]


@pytest.mark.parametrize("step", [Step(), Step(text=" \n"), Step(thinking="Hmm.")])
async def test_an_empty_reply_asks_to_rephrase(service, model, step):
    model.play(step)
    assert "rephrase" in (await send(service))[-1].completed.message


async def test_an_unexpected_exception_is_a_retryable_error_with_a_reference(service, model, monkeypatch, capsys):
    def explode(_name):
        raise KeyError("private detail")

    monkeypatch.setattr("workflow_copilot.copilot.agent.tools.draft.describe", explode)
    model.play(call("describe", names=["wait"]))
    error = (await send(service))[-1].error
    assert error.retryable and error.code == turn_pb2.ERROR_CODE_INTERNAL
    assert error.reference in error.message and "private" not in error.message
    assert error.reference in capsys.readouterr().err


async def test_any_text_survives_both_databases(either_service, model):
    text = "nul \0, emoji 🧾, $1 {now} %s '; --"
    model.play(Step(text=text))
    events = await send(either_service, text, workflow_yaml=text)
    assert [m.content for m in (await history(either_service, events[0].chat_id)).messages] == [text, text]
    assert (await stored(either_service, events[0].started.workflow_id)).yaml == text


async def test_a_reply_of_thinking_alone_is_not_sent_back(service, model):
    model.play(set_wait(0), Step(thinking="Hmm."), set_wait(7), DONE)
    assert (await send(service))[-1].completed.proposal.workflow_yaml == waiting(7)


async def test_an_emoji_that_a_gateway_splits_between_deltas_arrives_whole(service, model):
    model.play(Step().model_copy(update={"text": "a\ud83e\uddfeb", "chunk_chars": 2, "interval": 0.1}))
    events = await send(service)
    assert shown(events) == events[-1].completed.message == "a🧾b"


async def test_a_turn_remembers_how_it_ended(either_service, model):
    model.play(set_wait(10), DONE)
    closing = (await send(either_service))[-1]
    turn, done = (await history(either_service, closing.chat_id)).latest_turn, closing.completed
    assert (turn.response_type, turn.usage) == (done.response_type, done.usage)
    assert turn.proposal_id == done.proposal.proposal_id and turn.HasField("end_time")
