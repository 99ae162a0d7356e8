"""What a chat says that it waits for, and how two clients that act on it at once are told apart."""

import asyncio

import pytest

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.calls import collect, refused
from tests.support.turns import (
    DONE,
    HANG,
    accept,
    call,
    history,
    kind,
    open_turn,
    propose,
    read_until,
    resume,
    send,
    set_wait,
    waiting,
)
from workflow_copilot.client import CallError
from workflow_copilot.incidents import triage
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1.activity_pb2 import FIX_STATE_WAITING
from workflow_copilot.v1.turn_pb2 import TurnState

STUCK = [set_wait(0), set_wait(-1), set_wait(-2)]
QUESTION = call("ask_user", question="How long?", options=["5", "9"])


async def listed(service, **fields):
    return list((await service.copilot.ListChats(pb.ListChatsRequest(**fields))).chats)


async def state_of(service, chat_id):
    """Return the chat's state, its question mark, its proposal and whether it waits, on which all RPCs must agree."""
    chat = (await history(service, chat_id)).chat
    assert chat in await listed(service)
    assert chat == (await service.copilot.UpdateChat(pb.UpdateChatRequest(chat_id=chat_id))).chat
    state = TurnState.Name(chat.turn_state).removeprefix("TURN_STATE_")
    return state, chat.asks_question, chat.pending_proposal_id, chat in await listed(service, waiting=True)


async def test_a_chat_says_what_it_waits_for(either_service, model):
    service = either_service
    model.play(QUESTION)
    chat_id = (await send(service))[0].chat_id
    assert await state_of(service, chat_id) == ("COMPLETED", True, "", True)

    model.play(HANG)
    running = (await read_until(open_turn(service, "9", chat_id=chat_id), "text_delta"))[0]
    assert await state_of(service, chat_id) == ("RUNNING", False, "", False)
    await service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=running.turn_id))
    assert await state_of(service, chat_id) == ("CANCELLED", False, "", False)

    model.play(*STUCK)
    pause = (await send(service, chat_id=chat_id))[-1]
    assert await state_of(service, chat_id) == ("PAUSED", False, "", True)
    model.play(set_wait(9), DONE)
    proposal = (await resume(service, pause, "CONTINUE"))[-1].completed.proposal
    assert await state_of(service, chat_id) == ("COMPLETED", False, proposal.proposal_id, True)

    model.play(QUESTION)
    await send(service, chat_id=chat_id)
    assert await state_of(service, chat_id) == ("COMPLETED", True, proposal.proposal_id, True)
    assert len(await listed(service, waiting=True)) == 1
    await send(service, "/check", chat_id=chat_id)
    await accept(service, proposal)
    assert await state_of(service, chat_id) == ("COMPLETED", False, "", False)


async def test_waiting_chats_are_filtered_and_paged_like_the_others(either_service, model):
    service = either_service
    first = await propose(service, model)
    await send(service, "/check", workflow_id=first.workflow_id)
    second = await propose(service, model, workflow_id=first.workflow_id, metadata=[("x-actor", "ada")])
    third = await propose(service, model)

    async def ids(**fields):
        return [chat.chat_id for chat in await listed(service, waiting=True, **fields)]

    page = await service.copilot.ListChats(pb.ListChatsRequest(waiting=True, page_size=2))
    assert [chat.chat_id for chat in page.chats] == [third.chat_id, second.chat_id]
    assert await ids(page_token=page.next_page_token) == [first.chat_id]
    assert await ids(workflow_id=first.workflow_id) == [second.chat_id, first.chat_id]
    assert await ids(actor="ada") == await ids(actor="ada", workflow_id=first.workflow_id) == [second.chat_id]


async def test_an_automatic_fix_is_marked_and_a_person_cannot_pose_as_one(either_account, model):
    account, service = either_account, either_account.service
    await account.set(draft_fixes=True)
    account.run(failing(TEMPLATE, "fetch"))
    model.play(set_wait(9), DONE, DONE, DONE)
    await account.sync()
    incident = await reaching(account, FIX_STATE_WAITING)
    posing = {"message": triage.FIX_MESSAGE, "metadata": [("x-actor", triage.ACTOR)]}
    await send(service, chat_id=incident.chat_id, incident_id=incident.incident_id, **posing)
    other = await history(service, (await send(service, **posing))[0].chat_id)

    found = await history(service, incident.chat_id)
    assert (found.chat.title, found.chat.incident_id) == ("Fix for fetch", incident.incident_id)
    assert [message.automatic for message in found.messages] == [True, False, False, False]
    assert await listed(service, waiting=True) == [found.chat]
    assert (other.chat.incident_id, other.messages[0].automatic) == ("", False)


async def test_a_question_is_answered_once(either_service, model):
    service = either_service
    model.play(QUESTION, HANG)
    asked = (await send(service))[0]
    seen = {"chat_id": asked.chat_id, "expected_turn_id": asked.turn_id}
    answer = await open_turn(service, "5", request_id="first", **seen).read()

    with refused("ABORTED", "STALE_TURN") as refusal:
        await send(service, "9", request_id="second", **seen)
    assert refusal.metadata == {**seen, "latest_turn_id": answer.turn_id}
    assert await open_turn(service, "5", request_id="first", **seen).read() == answer
    with refused("FAILED_PRECONDITION", "TURN_IN_PROGRESS"):
        await send(service, "9", chat_id=asked.chat_id, expected_turn_id=answer.turn_id)
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await send(service, "9", expected_turn_id=asked.turn_id)
    assert [message.content for message in (await history(service, asked.chat_id)).messages[2:]] == ["5"]


@pytest.fixture
async def pause(either_service, model):
    model.play(*STUCK)
    return (await send(either_service))[-1]


@pytest.mark.parametrize("names_the_pause", [True, False])
@pytest.mark.parametrize(
    ("action", "fields"),
    [("CONTINUE", {}), ("STOP", {}), ("INTERVENE", {"message": "Try 7", "workflow_yaml": waiting(-5)})],
)
async def test_a_repeated_answer_to_a_pause_stores_nothing(
    either_service, model, pause, action, fields, names_the_pause
):
    service = either_service
    model.play(*STUCK)
    fields = {**fields, "request_id": "mine", "expected_sequence": pause.sequence if names_the_pause else 0}
    events = await resume(service, pause, action, **fields)
    assert kind(events[-1]) == ("cancelled" if action == "STOP" else "user_action_required")
    before = await history(service, pause.chat_id)
    assert [one.content for one in before.messages if one.request_id == "mine"] == ["Try 7"] * ("message" in fields)

    assert await resume(service, pause, action, **fields) == events
    with refused("ABORTED", "STALE_SEQUENCE"):
        await resume(service, pause, action, **fields | {"request_id": "theirs", "expected_sequence": pause.sequence})
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED"):
        await resume(service, pause, "INTERVENE", **fields | {"message": "Try 8"})
    assert await history(service, pause.chat_id) == before


async def test_of_answers_that_race_only_the_winner_and_its_repeats_get_the_stream(either_service, model, pause):
    async def answer(name):
        fields = {"message": name, "request_id": name, "expected_sequence": pause.sequence}
        return await resume(either_service, pause, "INTERVENE", **fields)

    model.play(set_wait(7), DONE)
    names = ["ada", "bob"] * 3
    results = await asyncio.gather(*map(answer, names), return_exceptions=True)
    _, guidance, _ = (await history(either_service, pause.chat_id)).messages
    for name, result in zip(names, results, strict=True):
        if name == guidance.content:
            assert kind(result[-1]) == "completed"
        else:
            assert CallError(result).reason == "STALE_SEQUENCE"


async def test_a_refused_answer_does_not_use_up_its_request_id(either_service, pause):
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await resume(either_service, pause, "PROPOSE", request_id="mine")
    request = pb.ResumeTurnRequest(turn_id=pause.turn_id, action="USER_ACTION_STOP", request_id="mine")
    assert list(map(kind, await collect(either_service.copilot.ResumeTurn(request)))) == ["cancelled"]
    await either_service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=pause.chat_id))


async def test_a_caller_is_told_who_they_are(start):
    meshed = await start(organization_header="x-org")
    caller = await meshed.copilot.GetCaller(pb.GetCallerRequest(), metadata=[("x-org", "acme"), ("x-actor", "ada")])
    assert (caller.organization, caller.actor) == ("acme", "ada")
