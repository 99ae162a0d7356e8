"""What a queued fix says that it waits for."""

import pytest

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.calls import eventually
from tests.support.turns import DONE, HANG, open_turn, read_until, resume, send, set_wait
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.copilot.runner import Runner
from workflow_copilot.errors import draining
from workflow_copilot.incidents import triage
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import Workflow


async def waiting_for(account, reason):
    """Wait until every incident has a queued fix with this reason, and return the first."""

    async def found():
        incidents = await account.incidents()
        reasons = {(one.fix_state, pb.QueueReason.Name(one.queue_reason)) for one in incidents}
        return reasons == {(pb.FIX_STATE_QUEUED, f"QUEUE_REASON_{reason}")} and incidents

    return (await eventually(found))[0]


async def queue(account, *labels, **settings):
    await account.set(draft_fixes=True, **settings)
    for label in labels:
        account.run(failing(TEMPLATE, label))
    await account.sync(explain=True)


async def test_the_days_limits_hold_up_every_fix_until_they_are_raised(either_account, model):
    account = either_account
    model.play(DONE, DONE, DONE)
    await send(account.service)
    await queue(account, "open", "pause", daily_token_quota=1, daily_fix_limit=0)
    await waiting_for(account, "TOKEN_QUOTA_SPENT")
    await account.set(daily_token_quota=10**9)
    incident = await waiting_for(account, "DAILY_FIX_LIMIT")
    assert "will be drafted after midnight UTC, since the day's limit" in "".join(describe(incident, Workflow()))
    assert not (await account.put_in(incident, "MUTED")).queue_reason
    await account.set(daily_fix_limit=1)
    assert not (await reaching(account, pb.FIX_STATE_NOT_PROPOSED)).queue_reason


async def test_the_limit_of_running_turns(account, model):
    model.play(HANG)
    await read_until(open_turn(account.service), "text_delta")
    await queue(account, "pause", max_concurrent_turns=1)
    await waiting_for(account, "TOO_MANY_TURNS")


async def test_a_paused_turn_in_its_chat(account, model, monkeypatch):
    monkeypatch.setattr(triage, "PAUSED_CHAT_SECONDS", 0.05)
    await queue(account, "pause", daily_fix_limit=0)
    incident = await waiting_for(account, "DAILY_FIX_LIMIT")
    model.script = lambda _: set_wait(0)
    pause = (await send(account.service, workflow_id="", incident_id=incident.incident_id))[-1]
    await account.set(daily_fix_limit=1)
    await waiting_for(account, "CHAT_BUSY")
    model.script = lambda _: DONE
    await resume(account.service, pause, "STOP")
    await reaching(account, pb.FIX_STATE_NOT_PROPOSED)


@pytest.mark.parametrize(("error", "reason"), [(draining(), "SERVICE_BUSY"), (KeyError(), "START_FAILED")])
async def test_a_replica_that_cannot_start_the_turn(account, monkeypatch, error, reason):
    def refuse(_):
        raise error

    monkeypatch.setattr(Runner, "slot", refuse)
    await queue(account, "pause")
    await waiting_for(account, reason)
