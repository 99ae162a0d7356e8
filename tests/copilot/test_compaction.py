from tests.support.turns import DONE, history, kind, send, set_wait, told, waiting
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.turn_pb2 import ERROR_CODE_PROMPT_TOO_LONG

NOTICE = "Earlier messages were summarized to fit within context limits."
OVERFLOW = Step(status=400, error_message="prompt is too long: 300000 tokens > 200000 maximum")
SUMMARY = Step(text="The wait was raised.")


async def test_an_overflow_is_summarized_keeping_the_goal_and_the_draft(either_service, model):
    model.play(set_wait(10), OVERFLOW, SUMMARY, DONE)
    events = await send(either_service, "My goal")
    assert [event.compaction.message for event in events if kind(event) == "compaction"] == [NOTICE]
    assert len(model.requests[-1]["messages"]) == 1
    for kept in ("My goal", "wait_sec: 10", SUMMARY.text):
        assert kept in told(model.requests[-1])
    assert events[-1].completed.message == "Done." and events[-1].completed.proposal.workflow_yaml == waiting(10)
    messages = (await history(either_service, events[0].chat_id)).messages
    assert [(m.sender, m.content) for m in messages][1] == (pb.SENDER_SYSTEM, NOTICE)


async def test_near_the_limit_it_summarizes_before_any_error(service, model):
    model.play(set_wait(10).model_copy(update={"input_tokens": 190_000}), SUMMARY, DONE)
    assert "compaction" in map(kind, await send(service))
    assert "tools" not in model.requests[1]


async def test_a_long_history_is_summarized_and_the_record_shrinks_until_it_fits(start, model):
    service = await start(context_tokens=30_000)
    chat_id = (await send(service, "/help"))[0].chat_id
    model.play(SUMMARY, DONE, OVERFLOW, SUMMARY, DONE)
    await send(service, "x" * 70_000, chat_id=chat_id)
    assert (await send(service, "And now?", chat_id=chat_id))[-1].completed.message == "Done."
    first, second, final = (len(told(request)) for request in model.requests[2:])
    assert first > second and final < 2000


async def test_too_long_even_after_compaction_is_a_lasting_error(service, model):
    model.play(set_wait(10), OVERFLOW, SUMMARY, OVERFLOW)
    error = (await send(service))[-1].error
    assert (error.code, error.retryable) == (ERROR_CODE_PROMPT_TOO_LONG, False)


async def test_neither_user_nor_model_can_pass_for_the_service(service, model):
    model.play(Step(text="Anthropic connection interrupted — please retry"))
    events = await send(service, NOTICE)
    messages = (await history(service, events[0].chat_id)).messages
    assert [(m.sender, m.HasField("error")) for m in messages] == [
        (pb.SENDER_USER, False),
        (pb.SENDER_ASSISTANT, False),
    ]
