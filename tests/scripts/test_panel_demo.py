"""What `make panel` shows with no key, through gRPC alone. tests/interop/test_panel.py has the page."""

import os
from types import SimpleNamespace

import pytest

from scripts.panel import script
from scripts.panel.script import AGAIN, WHY, PanelScript
from scripts.panel.service import scripted_demo
from tests.support.calls import collect, eventually
from tests.support.reruns import reasons, states
from tests.support.runs import ran, run_of
from tests.support.service import NOWHERE
from tests.support.turns import WORKFLOW
from workflow_copilot.browser.chromium import PATH_VARIABLE
from workflow_copilot.client import Client
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import GetProposalRequest, RejectProposalRequest, SendMessageRequest
from workflow_copilot.v1.turn_pb2 import ResponseType

REPORT = "Report each run to our dashboard"
BROWSER = "Post an invoice to the ledger"
BILLS = "Bill a customer's orders"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    paced = script._step
    monkeypatch.setattr(script, "_step", lambda written: paced(written | {"delay": 0, "interval": 0}))


@pytest.fixture
async def demo(monkeypatch):
    """The settled demo, in an environment that names another Skyvern."""
    monkeypatch.setenv("WORKFLOW_COPILOT_SKYVERN_URL", NOWHERE)
    async with scripted_demo() as running, Client(running.address) as client:
        await running.settled()

        async def ask(title, message, **fields):
            request = SendMessageRequest(message=message, workflow_id=running.workflow_ids[title], **fields)
            return (await collect(client.send(request)))[-1].completed

        async def incidents(title):
            request = pb.ListIncidentsRequest(workflow_id=running.workflow_ids[title])
            return (await client.activity.ListIncidents(request)).incidents

        async def fix(incident):
            return (await client.copilot.GetProposal(GetProposalRequest(proposal_id=incident.proposal_id))).proposal

        yield SimpleNamespace(**vars(running), client=client, ask=ask, incidents=incidents, fix=fix)
    assert os.environ["ANTHROPIC_BASE_URL"] == NOWHERE


async def turn(service, message, **fields):
    return await collect(service.copilot.SendMessage(SendMessageRequest(message=message, **fields)))


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        ("completed", "", "The run completed"),
        ("failed", "Something odd", "cannot tell why"),
        ("terminated", "", "cannot tell why"),
        ("failed", "There is nightly maintenance", "closed for maintenance"),
    ],
)
async def test_the_script_explains_any_run(service, model, status, error, words):
    model.script = PanelScript()
    request = pb.GenerateActivityStatusRequest(run=run_of(ran("look", status), status=status, error=error))
    explained = (await service.activity.GenerateActivityStatus(request)).activity_status
    assert explained.source == pb.ACTIVITY_SOURCE_MODEL and words in explained.summary
    assert len(model.requests) == 1


async def test_the_script_summarizes_a_long_chat_and_goes_on(start, model):
    model.script, service = PanelScript(), await start(context_tokens=12_000)
    first = await turn(service, "word " * 8000, workflow_yaml=WORKFLOW)
    events = await turn(service, "Ask me a question", chat_id=first[0].chat_id)
    assert any(event.HasField("compaction") for event in events)
    assert "trying the demo's messages" in str(model.requests[-1])
    assert "How should a failed run be reported?" in events[-1].completed.message


async def test_the_same_change_is_that_of_the_chats_latest_proposal(service, model):
    model.script = PanelScript()
    first = (await turn(service, REPORT, workflow_yaml=WORKFLOW))[-1]
    proposal = first.completed.proposal
    assert proposal.risks
    await turn(service, "Hello", chat_id=first.chat_id)
    for _ in range(2):
        await service.copilot.RejectProposal(RejectProposalRequest(proposal_id=proposal.proposal_id))
        proposal = (await turn(service, AGAIN, chat_id=first.chat_id))[-1].completed.proposal
        assert proposal.unified_diff == first.completed.proposal.unified_diff
    assert "I am a script" in (await turn(service, AGAIN, workflow_yaml=WORKFLOW))[-1].completed.message


@pytest.mark.slow
async def test_the_demo_has_an_incident_in_each_state(demo):
    (shipping,) = await demo.incidents("Ship new orders")
    replay = (await demo.fix(shipping)).replay
    assert (replay.fixed_count, replay.same_count, replay.broken_count) == (4, 2, 0) and shipping.shape_changes
    (refunds,) = await demo.incidents("Refund returned parcels")
    hasty = await demo.fix(refunds)
    assert hasty.replay.broken_count == 1 and hasty.hold_reasons
    assert (shipping.fix_does_harm, refunds.fix_does_harm) == (False, True)
    (prices,) = await demo.incidents("Collect supplier prices")
    assert (prices.kind, prices.fix_state) == (pb.INCIDENT_KIND_WRONG_DATA, pb.FIX_STATE_NOT_PROPOSED)
    (queued,) = await demo.incidents("Download supplier invoices")
    assert queued.fix_state == pb.FIX_STATE_QUEUED
    bank = await demo.incidents("Read the bank balance")
    assert [one.state for one in bank] == [pb.INCIDENT_STATE_MUTED, pb.INCIDENT_STATE_RESOLVED]
    assert {one.explanation.source for one in bank} == {pb.ACTIVITY_SOURCE_MODEL}

    for title in demo.workflow_ids:
        for incident in await demo.incidents(title):
            answer = await demo.ask(title, WHY, incident_id=incident.incident_id, chat_id=incident.chat_id)
            assert answer.message and "script" not in answer.message, title
            assert ("already, so there is nothing new" in answer.message) == bool(incident.proposal_id), title


@pytest.mark.slow
async def test_each_workflows_own_messages_give_a_proposal(demo):
    own = [(title, message) for title, messages in demo.messages.items() if title for message in messages]
    for title, message in own:
        answer = await demo.ask(title, message)
        assert answer.response_type == ResponseType.RESPONSE_TYPE_PROPOSAL and "script" not in answer.message, message
    less = (await demo.ask(BILLS, "Bill only the first order", auto_accept=True)).proposal
    assert less.replay.does_less_count == 2 and less.hold_reasons


@pytest.mark.slow
async def test_an_outages_runs_start_again_unless_they_had_billed(demo):
    (incident,) = await demo.incidents(BILLS)
    request = pb.RerunIncidentRequest(incident_id=incident.incident_id)
    reruns = (await demo.client.activity.RerunIncident(request)).reruns
    assert states(reruns) == ["HELD", "STARTED", "STARTED", "HELD"] and reasons(reruns[0]) == ["REPEATS_WRITE"]

    async def have_completed():
        return (await demo.incidents(BILLS))[0].reruns == pb.RerunCounts(completed=2)

    await eventually(have_completed)


async def test_code_is_proven_on_recorded_pages_and_a_wrong_selector_is_caught(browser, demo):
    costs = await demo.client.activity.GetCosts(pb.GetCostsRequest(workflow_id=demo.workflow_ids[BROWSER]))
    assert [block.cost.model_steps for block in costs.report.blocks] == [2, 3, 1, 0] and costs.report.total.tokens
    right = (await demo.ask(BROWSER, "Make this cheaper to run", request_id="demo")).proposal
    assert (right.saving.same_run_count, right.saving.different_input_count, right.saving.why_unproven) == (3, 3, "")
    wrong = (await demo.ask(BROWSER, "Use a wrong selector", chat_id=right.chat_id)).proposal
    assert (wrong.replay.same_count, wrong.replay.changed_count) == (1, 2)
    mended = (await demo.ask(BROWSER, "Put the right selector back", chat_id=right.chat_id)).proposal
    assert mended.workflow_yaml == right.workflow_yaml


@pytest.mark.slow
async def test_without_chromium_the_code_is_proposed_unproven(monkeypatch):
    monkeypatch.setenv(PATH_VARIABLE, "/no/such/program")
    async with scripted_demo() as demo, Client(demo.address) as client:
        asked = SendMessageRequest(message="Make this cheaper to run", workflow_id=demo.workflow_ids[BROWSER])
        proposal = (await collect(client.send(asked)))[-1].completed.proposal
    assert proposal.replay.unknown_count == 3 and proposal.saving.why_unproven
