"""A model call is billed once, whenever its turn is cancelled."""

import asyncio

import pytest

from tests.support.turns import DONE, HANG, open_turn, read_until, set_wait
from workflow_copilot.copilot import context
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.store import usage
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest


async def billed_input_tokens(service):
    days, _ = await service.database.read(usage.list_days, "default", 0, usage.today(), PageRequest())
    return sum(used.input_tokens for day in days for used in day.models)


@pytest.mark.parametrize("committed", [True, False], ids=["after its commit", "before its commit"])
async def test_a_cancel_during_a_save_bills_the_call_once(either_service, model, monkeypatch, committed):
    service, write, save = either_service, either_service.database.write, context.TurnContext.save
    saving, stalled = [], asyncio.Event()

    async def note_the_task(turn, *arguments):
        saving.append(asyncio.current_task())
        await save(turn, *arguments)

    async def stall_the_first_save(query, *arguments, **options):
        if asyncio.current_task() not in saving or stalled.is_set():
            return await write(query, *arguments, **options)
        if committed:
            await write(query, *arguments, **options)
        stalled.set()
        return await asyncio.Future()

    monkeypatch.setattr(context.TurnContext, "save", note_the_task)
    monkeypatch.setattr(service.database, "write", stall_the_first_save)
    model.play(set_wait(10).model_copy(update={"input_tokens": 1000}), DONE)
    started = await open_turn(service).read()
    await stalled.wait()
    await service.copilot.CancelTurn(CancelTurnRequest(turn_id=started.turn_id))
    await asyncio.wait(saving)
    assert await billed_input_tokens(service) == 1000


@pytest.mark.parametrize("meanwhile", [Runner.poll, Runner.drain], ids=["a poll", "a drain"])
async def test_a_cancelled_turn_is_left_alone_while_it_bills_its_last_call(service, model, monkeypatch, meanwhile):
    runners, others, launch, bill = [], [], Runner.launch, context.TurnContext.bill_the_rest
    billing = asyncio.get_running_loop().create_future()

    async def bill_late(turn):
        billing.set_result(asyncio.current_task())
        others.append(asyncio.create_task(meanwhile(runners[0])))
        # A poll finds that the turn is no longer this replica's, and ends. A drain waits for the turn.
        await asyncio.wait(others, timeout=0.05 if meanwhile is Runner.drain else None)
        await bill(turn)

    monkeypatch.setattr(Runner, "launch", lambda self, *given: runners.append(self) or launch(self, *given))
    monkeypatch.setattr(context.TurnContext, "bill_the_rest", bill_late)
    model.play(HANG.model_copy(update={"input_tokens": 1000}))
    started, *_ = await read_until(open_turn(service), "text_delta")
    await service.copilot.CancelTurn(CancelTurnRequest(turn_id=started.turn_id))
    await asyncio.wait([await billing])
    await asyncio.gather(*others)
    assert await billed_input_tokens(service) == 1000
