"""What a turn takes over from its chat when it starts or is retried."""

import pytest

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
