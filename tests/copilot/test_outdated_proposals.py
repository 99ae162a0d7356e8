"""What a client reads of a proposal whose workflow has moved on, and how its change is made again."""

import json

from tests.support.account import TEMPLATE, failing, reaching
from tests.support.calls import refused
from tests.support.turns import (
    DONE,
    WORKFLOW,
    accept,
    history,
    propose,
    send,
    set_wait,
    stored,
    told,
    update,
    waiting,
)
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import proposal_pb2 as states
from workflow_copilot.v1.activity_pb2 import FIX_STATE_WAITING, BlockRun, RecordRunRequest, Run

RETITLED = WORKFLOW.replace("Report", "Weekly report")
AGAIN = "Make the same change again, on the workflow as it is now."


async def read(service, proposal_id):
    return (await service.copilot.GetProposal(pb.GetProposalRequest(proposal_id=proposal_id))).proposal


async def preview(service, proposal):
    request = pb.AcceptProposalRequest(proposal_id=proposal.proposal_id, merge=True, validate_only=True)
    return (await service.copilot.AcceptProposal(request)).proposal


async def test_a_merge_is_previewed_and_then_read_back_as_merged(either_service, model):
    service = either_service
    shown = await propose(service, model)
    await update(service, shown.workflow_id, RETITLED)
    done = {"status": "RUN_STATUS_COMPLETED"}
    blocks = [BlockRun(label=label, **done) for label in ("open", "pause")]
    run = Run(run_id="later", workflow_id=shown.workflow_id, workflow_version=2, blocks=blocks, **done)
    await service.activity.RecordRun(RecordRunRequest(run=run))

    merged = await preview(service, shown)
    assert (merged.base_version, merged.base_yaml, merged.workflow_yaml) == (2, RETITLED, waiting(10, RETITLED))
    assert [one.run_id for one in merged.replay.runs] == ["later"] and not shown.replay.runs
    assert await read(service, shown.proposal_id) == shown
    assert (await stored(service, shown.workflow_id)).version == 2

    await accept(service, shown, merge=True)
    steps = (await service.copilot.GetTurn(pb.GetTurnRequest(turn_id=shown.turn_id, include_steps=True))).steps
    assert steps.events[-1].completed.proposal == states.Proposal(proposal_id=shown.proposal_id)
    accepted = await read(service, shown.proposal_id)
    for field in ("base_version", "base_yaml", "workflow_yaml", "unified_diff", "changes", "replay"):
        assert getattr(accepted, field) == getattr(merged, field)
    assert (accepted.state, accepted.accepted_version) == (states.PROPOSAL_STATE_ACCEPTED, 3)


async def test_after_a_clash_the_model_is_shown_the_change_to_make_again(either_service, model):
    service, secret = either_service, "q7Zk29xWm4Lp8Rt5Vb1N"
    headers = f"headers: {{X-Api-Key: {secret}}}"
    request = f"    - {{block_type: http_request, label: get, url: 'https://api.example/', {headers}}}\n"
    old = await propose(service, model, workflow_yaml=WORKFLOW + request)
    await update(service, old.workflow_id, waiting(7, RETITLED))
    with refused("ABORTED", "MERGE_CONFLICT"):
        await preview(service, old)
    assert await read(service, old.proposal_id) == old

    new = await propose(service, model, message=AGAIN, chat_id=old.chat_id)
    opening = told(model.requests[-2])
    assert "-      wait_sec: 5\n+      wait_sec: 10\n" in opening and "X-Api-Key" in opening
    assert secret not in json.dumps(model.requests)
    assert (new.base_version, new.workflow_yaml) == (2, waiting(10, RETITLED))
    assert (await read(service, old.proposal_id)).state == states.PROPOSAL_STATE_SUPERSEDED
    assert (await history(service, old.chat_id)).chat.pending_proposal_id == new.proposal_id

    await propose(service, model, 11, chat_id=old.chat_id)
    assert "outdated_proposal" not in told(model.requests[-2])


async def test_a_drafted_fix_that_is_made_again_still_waits_for_a_person(account, model):
    service = account.service
    await account.set(draft_fixes=True)
    account.run(failing(TEMPLATE))
    model.play(set_wait(9), DONE, set_wait(9), DONE)
    await account.sync()
    incident = await reaching(account, FIX_STATE_WAITING)
    await update(service, account.workflow_id, waiting(7, (await stored(service, account.workflow_id)).yaml))

    new = (await send(service, AGAIN, chat_id=incident.chat_id, auto_accept=True))[-1].completed.proposal
    assert (new.state, new.incident_id) == (states.PROPOSAL_STATE_PENDING, incident.incident_id)
    assert states.HOLD_REASON_UNATTENDED in new.hold_reasons
