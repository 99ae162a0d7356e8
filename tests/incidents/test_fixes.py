"""The state of an incident's fix, and when a fix is drafted again."""

from unittest.mock import AsyncMock

import pytest

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.history import OPEN, RESOLVED, edit, publish, roll_back
from tests.support.runs import answers_held
from tests.support.turns import DONE, WORKFLOW, accept, open_turn, send, set_wait, waiting
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.incidents import triage
from workflow_copilot.store import reviews
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import RejectProposalRequest
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow import load

ACCEPTED, WAITING, QUEUED = pb.FIX_STATE_ACCEPTED, pb.FIX_STATE_WAITING, pb.FIX_STATE_QUEUED


async def say(account, message, incident):
    fields = {"workflow_id": account.workflow_id, "incident_id": incident.incident_id, "chat_id": incident.chat_id}
    return (await send(account.service, message, **fields))[-1].completed.proposal


async def proposed(account, model):
    account.run(failing(TEMPLATE))
    model.play(set_wait(9), DONE)
    return await say(account, "Fix it", await account.incident())


async def fix_state(account):
    return (await account.incident()).fix_state


async def test_the_chats_undo_undoes_it_once_accepted_and_a_second_brings_it_back(either_account, model):
    account = either_account
    await accept(account.service, await proposed(account, model))
    undo = await say(account, "/undo", await account.incident())
    assert await fix_state(account) == ACCEPTED
    await accept(account.service, undo)
    assert await fix_state(account) == pb.FIX_STATE_UNDONE
    await accept(account.service, await say(account, "/undo", await account.incident()))
    assert await fix_state(account) == ACCEPTED


async def test_an_edit_undoes_it_only_if_it_reverts_it(account, model):
    await accept(account.service, await proposed(account, model))
    for text, state in ((waiting(9), ACCEPTED), (waiting(10), ACCEPTED), (WORKFLOW, pb.FIX_STATE_UNDONE)):
        await edit(account, text.replace("Report", "Other"))
        assert await fix_state(account) == state


@pytest.mark.parametrize("where", ["here", "in Skyvern"])
async def test_a_rollback_undoes_it(account, model, where):
    await accept(account.service, await proposed(account, model))
    await publish(account)
    if where == "here":
        await roll_back(account)
    else:
        account.skyvern.save(load(WORKFLOW), account.skyvern_id)
        account.run(failing(TEMPLATE))
    assert await fix_state(account) == pb.FIX_STATE_UNDONE


async def test_it_has_failed_only_if_a_text_that_has_it_fails(either_account, model):
    account = either_account
    await accept(account.service, await proposed(account, model))
    account.run(failing(TEMPLATE))
    assert await fix_state(account) == ACCEPTED
    await publish(account)
    account.run(failing(TEMPLATE), version=1)
    assert await fix_state(account) == ACCEPTED
    account.skyvern.save(load(waiting(9)) | {"title": "Edited there"}, account.skyvern_id)
    account.run(failing(TEMPLATE))
    incident = await account.incident()
    assert incident.fix_state == pb.FIX_STATE_FAILED_AGAIN
    assert "accepted, but the failure came back" in "".join(describe(incident, Workflow()))


async def test_more_failures_of_one_version_do_not_read_the_whole_incident_again(account, model, monkeypatch):
    await proposed(account, model)
    await account.incident()
    spy = AsyncMock(wraps=reviews.last_failure_of_each_version)
    monkeypatch.setattr(reviews, "last_failure_of_each_version", spy)
    account.run(failing(TEMPLATE))
    assert (await account.incident()).run_count == 2
    spy.assert_not_called()


async def test_a_proposal_waits_only_while_it_can_be_accepted(account, model):
    proposal = await proposed(account, model)
    await edit(account, waiting(7))
    assert await fix_state(account) == pb.FIX_STATE_OUTDATED
    await edit(account, WORKFLOW.replace("Report", "Other"))
    assert await fix_state(account) == WAITING
    await accept(account.service, proposal, merge=True)
    assert await fix_state(account) == ACCEPTED


@pytest.mark.parametrize("message", ["/check", "/help", "Why does it fail?"])
async def test_a_message_that_drafts_nothing_leaves_the_fix_queued(account, model, message):
    await account.set(draft_fixes=True, daily_fix_limit=0)
    account.run(failing(TEMPLATE))
    model.play(*[DONE] * (message[0] != "/"), set_wait(9), DONE)
    await say(account, message, await account.incident())
    asked = await account.incident()
    assert asked.fix_state == QUEUED and asked.chat_id
    await account.set(daily_fix_limit=1)
    assert (await reaching(account, WAITING)).chat_id == asked.chat_id


async def test_a_queued_fix_waits_for_a_turn_that_is_under_way(account, model, monkeypatch):
    monkeypatch.setattr(triage, "BUSY_CHAT_SECONDS", 0.05)
    await account.set(draft_fixes=True, daily_fix_limit=0)
    account.run(failing(TEMPLATE))
    incident = await account.incident()
    model.play(DONE, set_wait(9), DONE)
    with answers_held():
        turn = open_turn(account.service, "Why?", workflow_id="", incident_id=incident.incident_id)
        await turn.read()
        await account.set(daily_fix_limit=1)
        assert await fix_state(account) == QUEUED
    await reaching(account, WAITING)


async def test_a_persons_own_proposal_takes_the_place_of_a_queued_fix(account, model):
    await account.set(draft_fixes=True, daily_fix_limit=0)
    await proposed(account, model)
    assert await fix_state(account) == WAITING


async def test_a_failure_that_comes_back_gets_one_new_draft(either_account, model):
    account = either_account
    await account.set(draft_fixes=True)
    model.play(set_wait(9), DONE, set_wait(10), DONE)
    account.run(failing(TEMPLATE))
    await account.sync()
    first = await reaching(account, WAITING)
    await accept(account.service, Proposal(proposal_id=first.proposal_id))
    await publish(account)
    account.run()
    assert (await account.incident()).state == RESOLVED

    account.run(failing(TEMPLATE))
    await account.sync()
    second = await reaching(account, WAITING)
    assert (second.state, second.chat_id) == (OPEN, first.chat_id) and second.proposal_id != first.proposal_id
    await account.service.copilot.RejectProposal(RejectProposalRequest(proposal_id=second.proposal_id))
    account.run(failing(TEMPLATE))
    assert await fix_state(account) == pb.FIX_STATE_REJECTED and len(model.requests) == 4


async def test_a_fix_that_did_not_help_and_a_rollback_each_get_a_new_draft(account, model):
    await accept(account.service, await proposed(account, model))
    await account.set(draft_fixes=True)
    await publish(account)
    model.play(set_wait(10), DONE, set_wait(11), DONE)
    account.run(failing(TEMPLATE))
    await account.sync()
    await accept(account.service, Proposal(proposal_id=(await reaching(account, WAITING)).proposal_id))
    await publish(account)
    account.run()
    incident = await account.incident()
    assert (incident.state, incident.fix_state) == (RESOLVED, ACCEPTED)
    await roll_back(account)
    assert (await reaching(account, WAITING)).state == OPEN


async def test_reopening_drafts_nothing_while_an_accepted_fix_has_yet_to_run(account, model):
    await accept(account.service, await proposed(account, model))
    await account.set(draft_fixes=True)
    await account.put_in(await account.incident(), "RESOLVED")
    account.run(failing(TEMPLATE))
    incident = await account.incident()
    assert (incident.state, incident.fix_state) == (OPEN, ACCEPTED)
