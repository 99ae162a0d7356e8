"""The stored workflow changes only on accept, and newer work is never overwritten."""

import asyncio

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
    set_field,
    set_wait,
    stored,
    told,
    update,
    waiting,
)
from workflow_copilot.testing import Step
from workflow_copilot.v1 import copilot_pb2 as pb
from workflow_copilot.v1 import proposal_pb2 as states
from workflow_copilot.v1 import workflow_pb2

RETITLED = WORKFLOW.replace("Report", "Weekly report")


@pytest.fixture
def service(either_service):
    return either_service


async def state_of(service, proposal):
    return (await service.copilot.GetProposal(pb.GetProposalRequest(proposal_id=proposal.proposal_id))).proposal.state


async def reject(service, proposal, **fields):
    await service.copilot.RejectProposal(pb.RejectProposalRequest(proposal_id=proposal.proposal_id, **fields))


async def test_accept_can_be_repeated_even_at_once(service, model):
    proposal = await propose(service, model)
    answers = await asyncio.gather(*(accept(service, proposal) for _ in range(5)))
    await update(service, proposal.workflow_id, RETITLED, base_version=2)
    assert {workflow.version for workflow in [*answers, await accept(service, proposal)]} == {2}
    with refused("FAILED_PRECONDITION", "PROPOSAL_NOT_PENDING"):
        await reject(service, proposal)


async def test_reject_can_be_repeated_and_is_final(service, model):
    proposal = await propose(service, model)
    await reject(service, proposal)
    await reject(service, proposal, auto_accept=True)
    with refused("FAILED_PRECONDITION", "PROPOSAL_NOT_PENDING") as refusal:
        await accept(service, proposal)
    assert refusal.metadata["state"] == "rejected"
    assert (await history(service, proposal.chat_id)).chat.auto_accept
    assert (await stored(service, proposal.workflow_id)).version == 1


async def test_a_workflow_that_moved_on_aborts_unless_it_merges(service, model):
    proposal = await propose(service, model)
    await update(service, proposal.workflow_id, RETITLED)
    with refused("ABORTED", "STALE_VERSION") as refusal:
        await accept(service, proposal, auto_accept=True)
    assert (refusal.metadata["base_version"], refusal.metadata["latest_version"]) == ("1", "2")
    assert not (await history(service, proposal.chat_id)).chat.auto_accept
    workflow = await accept(service, proposal, merge=True)
    assert (workflow.version, workflow.yaml) == (3, waiting(10, RETITLED))


async def test_a_merge_that_clashes_aborts(service, model):
    proposal = await propose(service, model)
    await update(service, proposal.workflow_id, waiting(60))
    with refused("ABORTED", "MERGE_CONFLICT"):
        await accept(service, proposal, merge=True)
    assert await state_of(service, proposal) == states.PROPOSAL_STATE_PENDING


async def test_a_clean_merge_that_adds_an_error_aborts(service, model):
    block = {"block_type": "wait", "label": "extra", "wait_sec": 1}
    model.play(call("edit_workflow", edits=[{"op": "add_block", "block": block}]), DONE)
    proposal = (await send(service))[-1].completed.proposal
    await update(service, proposal.workflow_id, WORKFLOW.replace("label: open", "label: extra"))
    with refused("ABORTED", "MERGE_CONFLICT") as refusal:
        await accept(service, proposal, merge=True)
    assert "add an error" in refusal.message


async def test_a_stale_editor_tab_cannot_bury_newer_work(service, model):
    first = await propose(service, model)
    await update(service, first.workflow_id, RETITLED)
    named = await propose(service, model, workflow_id=first.workflow_id, workflow_yaml=WORKFLOW, base_version=1)
    continued = await propose(service, model, 20, chat_id=first.chat_id, workflow_yaml=WORKFLOW)
    for proposal in (named, continued):
        with refused("ABORTED", "STALE_VERSION"):
            await accept(service, proposal)


async def test_the_next_turn_builds_on_the_pending_proposal(service, model):
    first = await propose(service, model)
    model.play(Step(text="It waits."))
    await send(service, "What does it do?", chat_id=first.chat_id)
    assert (await history(service, first.chat_id)).pending_proposal == first

    model.play(set_field("open", "url", "https://new.example/"), DONE)
    second = (await send(service, chat_id=first.chat_id))[-1].completed.proposal
    assert second.base_yaml == WORKFLOW and second.workflow_yaml == waiting(10).replace("reports.", "new.")
    assert await state_of(service, first) == states.PROPOSAL_STATE_SUPERSEDED


async def test_the_editors_own_text_wins_over_the_pending_proposal(service, model):
    first = await propose(service, model)
    second = await propose(service, model, 20, chat_id=first.chat_id, workflow_yaml=RETITLED)
    assert "wait_sec: 5" in told(model.requests[2])
    assert (second.base_yaml, second.workflow_yaml) == (RETITLED, waiting(20, RETITLED))


async def test_changing_back_withdraws_the_pending_proposal(service, model):
    first = await propose(service, model)
    assert not (await propose(service, model, 5, chat_id=first.chat_id)).proposal_id
    assert await state_of(service, first) == states.PROPOSAL_STATE_SUPERSEDED


async def test_a_proposal_cannot_be_decided_while_a_turn_builds_on_it(service, model):
    proposal = await propose(service, model)
    model.play(HANG)
    turn_id = (await read_until(open_turn(service, chat_id=proposal.chat_id), "text_delta"))[0].turn_id
    for decide in (accept, reject):
        with refused("FAILED_PRECONDITION", "TURN_IN_PROGRESS"):
            await decide(service, proposal)
    await service.copilot.CancelTurn(pb.CancelTurnRequest(turn_id=turn_id))
    assert (await accept(service, proposal)).version == 2


@pytest.mark.parametrize(("decide", "base"), [(accept, waiting(10)), (reject, WORKFLOW)], ids=["accepted", "rejected"])
async def test_a_retry_follows_a_decision_made_meanwhile(service, model, decide, base):
    first = await propose(service, model)
    edit = set_field("open", "url", "https://new.example/", "Editing.")
    model.play(edit, *[Step(status=500)] * 4, *[edit] * (decide is reject), DONE)
    error = (await send(service, chat_id=first.chat_id))[-1]
    await decide(service, first)
    done = (await retry(service, error))[-1].completed
    assert done.message == "Editing.\n\nDone."
    assert (await accept(service, done.proposal)).yaml == base.replace("reports.", "new.")


async def test_auto_accept_stores_the_version_with_the_turn(service, model):
    first = await propose(service, model)
    await accept(service, first, auto_accept=True)
    second = await propose(service, model, 20, chat_id=first.chat_id, metadata=[("x-actor", "u1")])
    assert (second.state, second.accepted_version) == (states.PROPOSAL_STATE_ACCEPTED, 3)
    await service.copilot.DeleteChat(pb.DeleteChatRequest(chat_id=first.chat_id))
    workflow = await stored(service, first.workflow_id)
    assert (workflow.yaml, workflow.actor, workflow.proposal_id) == (waiting(20), "u1", second.proposal_id)
    assert workflow.source == workflow_pb2.VERSION_SOURCE_AUTO_ACCEPT


async def test_a_proposal_says_whether_a_person_or_auto_accept_accepted_it(service, model):
    first = await propose(service, model)
    await accept(service, first, auto_accept=True)  # The switch is for later proposals.
    by_itself = await propose(service, model, 20, chat_id=first.chat_id)
    for proposal, is_automatic in ((first, False), (by_itself, True)):
        read = (await service.copilot.GetProposal(pb.GetProposalRequest(proposal_id=proposal.proposal_id))).proposal
        assert read.state == states.PROPOSAL_STATE_ACCEPTED
        assert proposal.auto_accepted == read.auto_accepted == is_automatic


LOGIN = WORKFLOW.replace(
    "parameters: []", "parameters: [{parameter_type: credential, key: account, credential_id: cred_1}]"
) + ("    - {block_type: login, label: sign_in, url: 'https://reports.example/', parameter_keys: [account]}\n")


@pytest.mark.parametrize("reason", ["UNSAVED_CHANGES", "OLD_ERRORS", "RISK", "STALE_BASE"])
async def test_auto_accept_holds_back_and_says_why(service, model, reason):
    text = {"OLD_ERRORS": waiting(0), "RISK": LOGIN}.get(reason, WORKFLOW)
    started = (await send(service, "/help", workflow_yaml=text, auto_accept=True))[0]
    fields = {"UNSAVED_CHANGES": {"workflow_yaml": RETITLED}, "STALE_BASE": {"base_version": 1}}.get(reason, {})
    if reason == "STALE_BASE":
        await update(service, started.started.workflow_id, RETITLED)
    before = await stored(service, started.started.workflow_id)
    model.play(set_field("sign_in" if reason == "RISK" else "open", "url", "https://elsewhere.example/"), DONE)
    proposal = (await send(service, chat_id=started.chat_id, **fields))[-1].completed.proposal
    assert proposal.state == states.PROPOSAL_STATE_PENDING
    assert proposal.hold_reasons == [states.HoldReason.Value(f"HOLD_REASON_{reason}")]
    assert await stored(service, started.started.workflow_id) == before


async def test_the_largest_proposal_fits_a_default_client(start, model):
    service = await start(max_turn_tokens=10**7, context_tokens=10**7)
    old, new = (WORKFLOW + "".join(f"# {word} {n:0>90}\n" for n in range(10_000)) for word in ("old", "new"))
    model.play(call("replace_workflow", yaml=new).model_copy(update={"chunk_chars": 100_000}), set_wait(9), DONE)
    events = await send(service, workflow_yaml=old)
    proposal = events[-1].completed.proposal
    assert proposal.truncated and proposal.workflow_yaml == waiting(9, new)
    assert (await history(service, proposal.chat_id)).pending_proposal == proposal


async def test_a_proposal_merges_after_the_editor_saves_what_it_was_made_from(service, model):
    workflow_id = (await send(service, "/help"))[0].started.workflow_id
    proposal = await propose(service, model, workflow_id=workflow_id, workflow_yaml=waiting(6))
    await update(service, workflow_id, waiting(6))
    assert (await accept(service, proposal, merge=True)).yaml == waiting(10)


async def test_undo_takes_back_only_the_pending_proposal(service, model):
    first = await propose(service, model)
    await accept(service, first)
    second = await propose(service, model, 20, chat_id=first.chat_id)
    assert not (await send(service, "/undo", chat_id=first.chat_id))[-1].completed.HasField("proposal")
    assert await state_of(service, second) == states.PROPOSAL_STATE_SUPERSEDED
