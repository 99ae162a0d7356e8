"""A turn's conversation with a model that thinks: signatures, and words that come as thinking."""

from tests.support.turns import DONE, send, set_wait, shown, told, waiting
from workflow_copilot.testing import Step
from workflow_copilot.v1.turn_pb2 import ErrorCode

NOTE = "The pause is now ten seconds, which gives the page time to load."
BAD_SIGNATURE = Step(status=400, error_message="messages.1.content.0: Invalid `signature` in `thinking` block")


def edit(seconds=10, **fields):
    return set_wait(seconds).model_copy(update={"thinking": "Private reasoning.", **fields})


async def test_blank_text_between_thinking_blocks_goes_back_in_its_place(service, model):
    model.play(edit(text="\n\n", update=NOTE), DONE)
    assert (await send(service))[-1].completed.message.strip() == "Done."
    _, second = model.requests
    assert [block["type"] for block in second["messages"][1]["content"]] == ["thinking", "text", "thinking", "tool_use"]


async def test_a_refused_signature_starts_the_conversation_again_from_the_draft(service, model):
    model.play(edit(), BAD_SIGNATURE, DONE)
    assert (await send(service))[-1].completed.proposal.workflow_yaml == waiting(10)
    assert len(model.requests[-1]["messages"]) == 1 and "wait_sec: 10" in told(model.requests[-1])


async def test_it_starts_again_only_once(service, model):
    model.play(edit(), BAD_SIGNATURE, edit(11), BAD_SIGNATURE, DONE)
    assert (await send(service))[-1].error.code == ErrorCode.ERROR_CODE_MODEL_REJECTED_REQUEST
    assert len(model.requests) == 4


async def test_a_reply_before_the_last_tool_call_reaches_the_user(start, model):
    model.play(edit(update=NOTE), Step())
    events = await send(await start(model="claude-opus-5-5"))
    assert shown(events) == events[-1].completed.message == NOTE
    assert len(model.requests) == 2


async def test_where_it_cannot_be_told_from_reasoning_the_model_is_asked_for_it_once(service, model):
    model.play(edit(update=NOTE), Step(), Step(text=NOTE))
    events = await send(service)
    assert shown(events) == events[-1].completed.message == NOTE
    assert "has not seen a reply" in told(model.requests[-1])

    model.play(edit(), Step(), Step(), DONE)
    assert (await send(service))[-1].completed.message == "Here is the change for you to review."
