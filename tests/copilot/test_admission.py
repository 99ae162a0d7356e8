"""Which messages start a turn, and what a turn takes over from its chat when it starts or is retried."""

import pytest

from tests.support.calls import refused
from tests.support.turns import (
    DONE,
    HANG,
    WORKFLOW,
    accept,
    call,
    history,
    open_turn,
    propose,
    read_until,
    retry,
    send,
    set_wait,
    told,
    update,
    waiting,
)
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import workflow_pb2

UNQUOTED = WORKFLOW.replace("'https://reports.example/'", "{{ current_date }}")
"""A workflow that needs one repair before it can be parsed."""
REFUSAL = Step(text="I will not help with", stop_reason="refusal")


@pytest.mark.parametrize(
    ("edit", "repairs"),
    [(call("replace_workflow", yaml=UNQUOTED.replace("Report", "Rewritten")), 1), (set_wait(20), 0)],
    ids=["rewrite", "edit"],
)
async def test_a_retry_after_an_accept_reports_just_the_turns_own_repairs(service, model, edit, repairs):
    first = (await send(service, "/fix", workflow_yaml=UNQUOTED))[-1].completed.proposal
    assert len(first.repairs) == 1
    model.play(edit, *[Step(status=500)] * 4, DONE)
    error = (await send(service, chat_id=first.chat_id))[-1]
    await accept(service, first)
    proposal = (await retry(service, error))[-1].completed.proposal
    assert proposal.base_version == 2 and len(proposal.repairs) == repairs


async def test_later_turns_are_not_shown_a_turn_that_the_model_refused(service, model):
    model.play(DONE, set_wait(10, "About the forbidden thing."), REFUSAL, DONE)
    chat_id = (await send(service, "A harmless thing"))[0].chat_id
    assert (await send(service, "A forbidden thing", chat_id=chat_id))[-1].HasField("error")
    await send(service, "Something else", chat_id=chat_id)
    assert "A harmless thing" in told(model.requests[-1]) and "forbidden" not in told(model.requests[-1])
    assert "A forbidden thing" in [message.content for message in (await history(service, chat_id)).messages]


async def test_later_turns_are_not_shown_a_late_message_that_a_refused_turn_took_in(service, model):
    model.play(HANG, REFUSAL, DONE)
    started = (await read_until(open_turn(service, "A harmless thing"), "text_delta"))[0]
    await service.copilot.SteerTurn(pb.SteerTurnRequest(turn_id=started.turn_id, message="A forbidden thing"))
    await service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=started.turn_id))
    await send(service, "Go on", chat_id=started.chat_id)
    assert "forbidden" in told(model.requests[-1])
    await send(service, "Something else", chat_id=started.chat_id)
    assert "A harmless thing" in told(model.requests[-1]) and "forbidden" not in told(model.requests[-1])


async def test_a_retry_after_a_merge_starts_again_and_keeps_what_was_merged_in(service, model):
    first = await propose(service, model)
    model.play(set_wait(20), *[Step(status=500)] * 4)
    error = (await send(service, chat_id=first.chat_id))[-1]
    retitled = WORKFLOW.replace("Report", "Weekly report")
    await update(service, first.workflow_id, retitled)
    await accept(service, first, merge=True)
    model.play(set_wait(20), DONE)
    assert (await retry(service, error))[-1].completed.proposal.workflow_yaml == waiting(20, retitled)


@pytest.mark.parametrize(
    ("fields", "code", "reason"),
    [
        ({"message": ""}, "INVALID_ARGUMENT", "INVALID_FIELD"),
        ({"message": " \n"}, "INVALID_ARGUMENT", "INVALID_FIELD"),
        ({"message": "é" * 100_001}, "INVALID_ARGUMENT", "LIMIT_EXCEEDED"),
        ({"workflow_yaml": "x" * (5 << 20)}, "INVALID_ARGUMENT", "LIMIT_EXCEEDED"),
        ({"test_parameters_json": "[1]"}, "INVALID_ARGUMENT", "INVALID_FIELD"),
        ({"test_parameters_json": '{"a":' * 220 + "1" + "}" * 220}, "INVALID_ARGUMENT", "INVALID_FIELD"),
        ({"chat_id": "a\0b"}, "INVALID_ARGUMENT", "INVALID_FIELD"),
        ({"chat_id": "c" * 50_000}, "INVALID_ARGUMENT", "LIMIT_EXCEEDED"),
        ({"chat_id": "' OR 1=1 --"}, "NOT_FOUND", "CHAT_NOT_FOUND"),
        ({"workflow_id": "nope"}, "NOT_FOUND", "WORKFLOW_NOT_FOUND"),
    ],
)
async def test_a_bad_message_is_refused_and_stores_nothing(service, fields, code, reason):
    with refused(code, reason):
        await send(service, **fields)
    assert not (await service.copilot.ListChats(pb.ListChatsRequest())).chats
    assert not (await service.workflows.ListWorkflows(workflow_pb2.ListWorkflowsRequest())).workflows


async def test_a_chat_keeps_to_its_workflow_and_to_one_turn(either_service, model):
    service = either_service
    other = (await send(service, "/help"))[0].started.workflow_id
    model.play(HANG)
    first = (await read_until(open_turn(service), "text_delta"))[0]
    with refused("INVALID_ARGUMENT", "CHAT_WORKFLOW_MISMATCH"):
        await send(service, chat_id=first.chat_id, workflow_id=other)
    with refused("FAILED_PRECONDITION", "TURN_IN_PROGRESS") as refusal:
        await send(service, "Another", chat_id=first.chat_id)
    assert refusal.metadata["turn_id"] == first.turn_id and first.turn_id in refusal.message
    assert len((await history(service, first.chat_id)).messages) == 1


async def test_only_the_chats_latest_turn_can_be_retried(service, model):
    model.play(*[Step(status=500)] * 4)
    error = (await send(service))[-1]
    await send(service, "/help", chat_id=error.chat_id)
    with refused("FAILED_PRECONDITION", "TURN_NOT_RETRYABLE"):
        await retry(service, error)
