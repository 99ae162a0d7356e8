"""What keeps a proposal from being accepted unseen: by auto-accept, by `--yes`, or after a merge."""

import json

import pytest

from tests.support.calls import collect, eventually, refused
from tests.support.replay import (
    BOTH_FORMATS,
    EITHER_LIST,
    NEW_LIST,
    NEW_LIST_OR_NONE,
    ORDERS,
    changed,
    completed,
    recorded,
    requested,
    with_runs,
    workflow,
)
from tests.support.runs import ran, run_of
from tests.support.skyvern import Reading, entry
from tests.support.terminal import piped
from tests.support.turns import DONE, accept, call, send, set_field, stored, told, update
from workflow_copilot.store import organizations
from workflow_copilot.v1 import activity_pb2
from workflow_copilot.v1.copilot_pb2 import AcceptProposalRequest, GetProposalRequest
from workflow_copilot.v1.event_pb2 import CHAT_CHANGE_PROPOSAL_MERGED, StreamEventsRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason, ProposalState

REGRESSION = set_field("each_order", "loop_variable_reference", NEW_LIST)
FIX = set_field("each_order", "loop_variable_reference", EITHER_LIST)
LIMIT = set_field("list_orders", "url", "{{ shop }}/orders?limit=100")
LONGER = set_field("ship", "timeout", 60)
SHIP_NOTHING = [
    set_field("each_order", "loop_variable_reference", NEW_LIST_OR_NONE),
    set_field("each_order", "complete_if_empty", True),
]
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def holds(proposal):
    is_accepted = proposal.state == ProposalState.PROPOSAL_STATE_ACCEPTED
    assert is_accepted != bool(proposal.hold_reasons)
    return [HoldReason.Name(reason).removeprefix("HOLD_REASON_") for reason in proposal.hold_reasons]


async def auto_accepted(service, model, steps, **fields):
    model.play(*steps, DONE, DONE)
    return (await send(service, auto_accept=True, **fields))[-1].completed.proposal


async def proposal_named(service, proposal_id):
    return (await service.copilot.GetProposal(GetProposalRequest(proposal_id=proposal_id))).proposal


@pytest.mark.parametrize(
    ("steps", "reasons"),
    [
        ([FIX], []),
        ([FIX, LIMIT], []),
        ([REGRESSION, LIMIT], ["BREAKS_PAST_RUNS"]),
        (SHIP_NOTHING, ["DOES_LESS"]),
        ([set_field("ship", "body.order", ENDLESS)], ["REPLAY_STOPPED"]),
    ],
    ids=["a good fix", "and an unknown step", "a break behind one", "ships nothing", "stopped"],
)
async def test_auto_accept_takes_only_what_does_no_harm(start, model, steps, reasons):
    service = await start(replay_seconds=1 if "REPLAY_STOPPED" in reasons else 60)
    proposal = await auto_accepted(service, model, steps, workflow_id=await with_runs(service))
    assert holds(proposal) == reasons


async def test_the_model_is_told_of_a_run_that_does_less(service, model):
    await auto_accepted(service, model, SHIP_NOTHING, workflow_id=await with_runs(service))
    assert "does less" in told(model.requests[-1]) and 'of "ship"' in told(model.requests[-1])


PAGE_CODE = workflow({"block_type": "code", "label": "click", "code": "await page.click('#save')"})


@pytest.mark.parametrize(
    ("code", "has_runs", "tested_block", "reasons"),
    [
        ("await page.click('#no-such-button')", True, "", ["UNTRIED_PAGE_CODE"]),
        ("await page.click('#no-such-button')", True, "another", ["UNTRIED_PAGE_CODE"]),
        ("await page.click('#store')", True, "click", []),
        ("await page.click('#store')", False, "", []),
        ('await page.click("#save")  # It is at the top.', True, "", []),
    ],
)
async def test_changed_page_code_waits_for_a_test(start, model, skyvern, code, has_runs, tested_block, reasons):
    service = await start(skyvern_url=skyvern.url)
    workflow_id = await with_runs(service, PAGE_CODE, [completed(ran("click"))] * has_runs)
    skyvern.outcomes = [[Reading("completed", [entry(tested_block)])]]
    steps = [set_field("click", "code", code), *[call("test_run")] * bool(tested_block)]
    assert holds(await auto_accepted(service, model, steps, workflow_id=workflow_id, allow_test_run=True)) == reasons


# Incidents


async def with_two_incidents(service):
    """Returns the workflow's id, and those of the incident of the new format and of a refused request."""
    listed = requested("list_orders", "GET", "https://shop.example/orders", status=500)
    listed.failure_reason = "HTTP 500"
    other = run_of(listed, run_id="other", error="HTTP 500", inputs_json='{"shop": "https://shop.example"}')
    workflow_id = await with_runs(service, runs=[*recorded(ORDERS), other])
    incidents = (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest())).incidents
    ids = {incident.failed_block_label: incident.incident_id for incident in incidents}
    return workflow_id, ids["each_order"], ids["list_orders"]


async def test_an_incidents_proof_counts_only_its_own_runs(either_service, model):
    _, of_the_format, of_the_outage = await with_two_incidents(either_service)
    wrong = await auto_accepted(either_service, model, [FIX], workflow_id="", incident_id=of_the_outage)
    assert holds(wrong) == ["NO_EVIDENCE"] and wrong.replay.summary == "1 failed run not fixed; 2 good runs unchanged"
    right = await auto_accepted(either_service, model, [FIX], workflow_id="", incident_id=of_the_format)
    assert holds(right) == [] and right.replay.summary.startswith("fixes 1 failed run; 2 good runs unchanged")


async def drafted(service, model, *steps):
    """The id of a workflow, and its incident, for which a fix of these steps waits."""
    await service.database.write(organizations.update, "default", draft_fixes=True)
    model.play(*steps, DONE, DONE)
    workflow_id = await with_runs(service)

    async def waiting():
        incidents = (await service.activity.ListIncidents(activity_pb2.ListIncidentsRequest())).incidents
        return [incident for incident in incidents if incident.fix_state == activity_pb2.FIX_STATE_WAITING]

    return workflow_id, (await eventually(waiting))[0]


async def test_a_drafted_fix_does_not_ride_along_with_later_edits(service, model):
    workflow_id, incident = await drafted(service, model, FIX)
    for step in (LONGER, set_field("ship", "timeout", 70)):
        later = await auto_accepted(service, model, [step], chat_id=incident.chat_id)
        assert holds(later) == ["UNATTENDED"] and (await stored(service, workflow_id)).version == 1
    await accept(service, later)
    assert holds(await auto_accepted(service, model, [LONGER], chat_id=incident.chat_id)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "code"), [(FIX, 0), (LONGER, 3), (REGRESSION, 3)], ids=["a fix", "a guess", "a break"]
)
async def test_yes_accepts_a_waiting_fix_only_with_evidence(service, model, tmp_path, step, code):
    workflow_id, incident = await drafted(service, model, step)
    retitled = changed(ORDERS, {"title: Ship new orders": "title: Ship orders"})
    await update(service, workflow_id, retitled)
    file = tmp_path / "orders.yaml"
    file.write_text(f"# Ours.\n{retitled}")
    result = await piped("chat", str(file), "--incident", incident.incident_id, "--yes", "--server", service.address)
    is_accepted = [EITHER_LIST in text for text in (file.read_text(), (await stored(service, workflow_id)).yaml)]
    assert (result.code, is_accepted) == (code, [code == 0] * 2), result.err
    assert file.read_text().startswith("# Ours.\ntitle: Ship orders")


# Merging


async def test_a_merged_proposal_shows_the_merged_text_and_its_replay(either_service, model):
    service, workflow_id = either_service, await with_runs(either_service)
    model.play(LONGER, DONE)
    proposal = (await send(service, workflow_id=workflow_id))[-1].completed.proposal
    assert proposal.replay.fixed_count == 0
    await update(service, workflow_id, BOTH_FORMATS)

    request = AcceptProposalRequest(proposal_id=proposal.proposal_id, merge=True, validate_only=True)
    preview = (await service.copilot.AcceptProposal(request)).proposal
    assert await proposal_named(service, proposal.proposal_id) == proposal
    accepted = await accept(service, proposal, merge=True)
    for shown in (preview, await proposal_named(service, proposal.proposal_id)):
        assert (shown.workflow_yaml, shown.base_version, shown.base_yaml) == (accepted.yaml, 2, BOTH_FORMATS)
        assert shown.replay.fixed_count == 1 and [change.name for change in shown.changes] == ["ship"]
    assert await accept(service, proposal, merge=True) == accepted


async def test_a_merge_that_breaks_runs_is_shown_before_it_can_be_accepted(either_service, model):
    """Each change alone is harmless: one reads a field that the other stops giving."""
    service, url = either_service, "https://api.example/out"
    blocks = [
        {"block_type": "code", "label": "work", "code": "return {'a': {'id': 1}, 'b': {'id': 1}}"},
        {"block_type": "wait", "label": "pause", "wait_sec": 1},
        {"block_type": "http_request", "label": "send", "url": url + "/{{ work_output.a.id }}", "method": "POST"},
    ]
    text = workflow(*blocks)
    runs = [completed(ran("work"), ran("pause"), requested("send", "POST", f"{url}/1"), run_id=id) for id in "xy"]
    workflow_id = await with_runs(service, text, runs)
    model.play(set_field("send", "url", url + "/{{ work_output.b.id }}"), DONE)
    proposal = (await send(service, workflow_id=workflow_id))[-1].completed.proposal
    assert proposal.replay.summary == "2 good runs unchanged"
    await update(service, workflow_id, text.replace(json.dumps(blocks[0]["code"]), '"return dict(a=dict(id=1))"'))

    for _ in range(2):  # A repeat has seen no more than the first call.
        with refused("ABORTED", "MERGE_CONFLICT"):
            await accept(service, proposal, merge=True, auto_accept=True)
    shown = await proposal_named(service, proposal.proposal_id)
    assert shown.replay.summary == "breaks 2, at send" and holds(shown) == ["BREAKS_PAST_RUNS", "WORSE_AFTER_MERGE"]
    (page,) = await collect(service.events.StreamEvents(StreamEventsRequest()))
    merges = [event.chat_changed for event in page.events if event.chat_changed.change == CHAT_CHANGE_PROPOSAL_MERGED]
    assert [(merge.chat_id, merge.turn_id) for merge in merges] == [(proposal.chat_id, proposal.turn_id)]
    assert (await stored(service, workflow_id)).version == 2
    assert (await accept(service, shown)).yaml == shown.workflow_yaml
