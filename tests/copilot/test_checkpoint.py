"""The stored form of a checkpoint. A turn whose checkpoint is unreadable fails, and leaves its chat usable."""

import json

import pytest

from tests.released.answers import without_additions
from tests.support.calls import refused
from tests.support.turns import HANG, history, kind, open_turn, read_until, resume, retry, send, set_wait, watch, whole
from workflow_copilot.copilot.checkpoint import Checkpoint
from workflow_copilot.store import turns
from workflow_copilot.testing import Step
from workflow_copilot.v1.turn_pb2 import ErrorCode

UNREADABLE = (ErrorCode.ERROR_CODE_CHECKPOINT_UNREADABLE, False)


async def damage(service, body=b"\xff{"):
    await service.database.write(lambda tx: tx.run("UPDATE checkpoints SET body = $1", body))


@pytest.mark.parametrize("body", [b'{"format": 99}', b"[]", b"\xff{", b""])
async def test_a_running_turn_fails_for_good(service, model, body):
    model.play(HANG)
    first = (await read_until(open_turn(service), "text_delta"))[0]
    await damage(service, body)
    await service.database.write(turns.hand_over, {first.turn_id: 1})
    last = whole(await watch(service, first.turn_id))[-1]
    assert (last.error.code, last.error.retryable) == UNREADABLE
    with refused("FAILED_PRECONDITION", "TURN_NOT_RETRYABLE"):
        await retry(service, last)


async def test_a_paused_turn_fails_when_it_is_resumed(either_service, model):
    model.play(*[set_wait(0)] * 3)
    pause = (await send(either_service))[-1]
    await damage(either_service)
    error = (await resume(either_service, pause, "CONTINUE"))[-1].error
    assert (error.code, error.retryable) == UNREADABLE
    assert kind((await send(either_service, "/help", chat_id=pause.chat_id))[-1]) == "completed"


async def test_a_failed_turn_no_longer_offers_a_retry(service, model):
    model.play(*[Step(status=529)] * 4)
    last = (await send(service))[-1]
    await damage(service)
    chat = await history(service, last.chat_id)
    assert not chat.latest_turn.error.retryable and chat.messages[-1].error == chat.latest_turn.error
    with refused("FAILED_PRECONDITION", "TURN_NOT_RETRYABLE") as refusal:
        await retry(service, last)
    assert "cannot be read" in refusal.message
    assert await history(service, last.chat_id) == chat


def test_the_stored_form_is_flat_and_keeps_fields_that_this_release_does_not_know():
    stored = {
        "request": {"message": "Hello", "newer": 1},
        "base": {"workflow_id": "wf_1", "version": 1, "yaml": "title: A", "unsaved": False},
        "edited_yaml": "title: B",
        "history": [{"from": "user", "text": "Earlier"}],
        "tests_ended": 2,
        "budget": {"tokens": 7, "newer": 2},
        "newer": 3,
    }
    checkpoint = Checkpoint.decode(json.dumps(stored).encode())
    assert (checkpoint.draft.text, checkpoint.evidence.tests_ended, checkpoint.budget.spent.tokens) == (
        "title: B",
        2,
        7,
    )
    again = json.loads(checkpoint.encode())
    assert without_additions(again, stored) == stored
    assert not again.keys() & {"draft", "conversation", "evidence", "spent"}
