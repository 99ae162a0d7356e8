"""A workflow's saved cases: in the store, in each proposal's report, and as the model may and may not touch them."""

import json

import pytest

from tests.support.calls import refused
from tests.support.orders import CASES, ORDERS, TOKEN
from tests.support.terminal import piped
from tests.support.turns import DONE, accept, call, send, set_field, stored, told, update
from workflow_copilot.testing import Step
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest
from workflow_copilot.v1.cases_pb2 import CaseVerdict, GetCasesRequest, UpdateCasesRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason, ProposalState
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, DeleteWorkflowRequest
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import load

BREAK = set_field("send", "body.id", "{{ current_value.name }}")
FIX = set_field("send", "body.id", "{{ current_value['id'] }}")
RENAME = call("edit_workflow", edits=[{"op": "rename_block", "label": "send", "new_label": "ship"}])
RENAMED = CASES.replace("send, send", "ship, ship").replace("[send]", "[ship]")
DOWN = {"name": "the shop is down", "http": {"GET /orders": {"status": 503}}, "expect": {"ends_at": "list_orders"}}
ONE = {
    "name": "one order",
    "http": {"GET /orders": {"body": {"orders": [{"id": "007"}]}}},
    "expect": {"path": ["list_orders", "any", "each_order", "send"]},
}
HELD = [HoldReason.HOLD_REASON_BREAKS_PAST_RUNS]


async def save(service, workflow_id, yaml=CASES, **fields):
    return await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=workflow_id, yaml=yaml, **fields))


async def saved(service, workflow_id):
    return (await service.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id))).cases


async def proposal_of(service, model, *steps, **fields):
    model.play(*steps)
    return (await send(service, **fields))[-1].completed.proposal


@pytest.fixture
async def orders(service):
    workflow_id = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=ORDERS))).workflow.workflow_id
    await save(service, workflow_id)
    return workflow_id


async def test_a_write_names_its_base_and_shows_mistakes_and_the_cases_go_with_the_workflow(service, orders):
    with refused("ABORTED", "STALE_CASES") as stale:
        await save(service, orders)
    assert dict(stale.metadata) == {"workflow_id": orders, "base_revision": "0", "latest_revision": "1"}
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await save(service, orders, "", base_revision=1)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED"):
        await save(service, orders, "#" * (600 << 10), base_revision=1)
    assert (await saved(service, orders)).yaml == CASES

    mistaken, passing = (await save(service, orders, CASES.replace("[send]", "[sned]"), base_revision=1)).results
    assert (mistaken.verdict, passing.verdict) == (CaseVerdict.CASE_VERDICT_INVALID, CaseVerdict.CASE_VERDICT_PASSED)
    assert mistaken.reasons[0].startswith("Line 19: ") and mistaken.reasons[0].endswith('did you mean "send"?')

    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=orders))
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await saved(service, orders)


async def test_a_read_that_overlaps_a_write_shows_one_revision(service, orders, monkeypatch):
    await save(service, orders, base_revision=1, from_file=True)
    run = Workers.run

    async def run_after_a_write(*args):
        monkeypatch.setattr(Workers, "run", run)
        await save(service, orders, CASES + "# Edited meanwhile.\n", base_revision=2, from_file=True)
        return await run(*args)

    monkeypatch.setattr(Workers, "run", run_after_a_write)
    first, second = await saved(service, orders), await saved(service, orders)
    assert [(one.revision, one.matches_file) for one in (first, second)] == [(2, True), (3, True)]


async def test_the_model_is_told_of_a_case_that_it_broke_and_fixes_it(service, model, orders):
    proposal = await proposal_of(service, model, BREAK, DONE, FIX, DONE, workflow_id=orders, auto_accept=True)
    notice = told(model.requests[2])
    assert 'FAILED case "two orders": expect.requests[1].body.id: expected "a", got "Al", at send on line 21' in notice
    assert (proposal.replay.summary, proposal.state) == ("2 cases still passing", ProposalState.PROPOSAL_STATE_ACCEPTED)
    assert not proposal.HasField("cases_change")


@pytest.mark.parametrize(
    ("edit", "summary"),
    [
        (BREAK, "breaks 1 case, at send; 1 case still passing"),
        (call("replace_workflow", yaml=ORDERS[: ORDERS.index("      next_block")] + "      url: x"), "breaks 2 cases"),
    ],
    ids=["a value", "blocks removed"],
)
async def test_a_proposal_that_breaks_a_case_is_held(service, model, orders, edit, summary):
    proposal = await proposal_of(service, model, edit, DONE, DONE, workflow_id=orders, auto_accept=True)
    assert (proposal.replay.summary, proposal.hold_reasons) == (summary, HELD)
    assert ((await stored(service, orders)).yaml, (await saved(service, orders)).yaml) == (ORDERS, CASES)


async def test_a_case_that_failed_before_holds_nothing_and_a_fix_is_reported(service, model, orders):
    await update(service, orders, ORDERS.replace("current_value.id", "current_value.name"))
    edit = set_field("send", "timeout", 9)
    proposal = await proposal_of(service, model, edit, DONE, workflow_id=orders, auto_accept=True)
    assert proposal.replay.summary == "1 case not passing, as before; 1 case still passing"
    assert not proposal.hold_reasons
    replayed = await service.activity.ReplayRuns(ReplayRunsRequest(workflow_id=orders, workflow_yaml=ORDERS))
    assert replayed.report.summary == "fixes 1 case; 1 case still passing"


async def test_a_rename_carries_into_the_cases_on_accept_and_back_on_undo(service, model, orders):
    proposal = await proposal_of(service, model, RENAME, DONE, workflow_id=orders)
    assert (proposal.cases_change.yaml, proposal.replay.summary) == (RENAMED, "2 cases still passing")
    assert "+      never_ran: [ship]" in proposal.cases_change.unified_diff
    assert (await saved(service, orders)).yaml == CASES
    await accept(service, proposal)
    assert (await saved(service, orders)).yaml == RENAMED
    await send(service, "/undo", workflow_id=orders, auto_accept=True)
    assert (await saved(service, orders)).yaml == CASES


async def test_a_rename_in_an_editor_carries_too(service, orders):
    await update(service, orders, ORDERS.replace("label: send", "label: ship").replace("api", "shop"))
    assert (await saved(service, orders)).yaml == RENAMED.replace("{api:", "{shop:")


async def test_new_cases_alone_are_a_proposal_and_a_later_turn_builds_on_them(service, model, orders):
    first = await proposal_of(service, model, call("offer_cases", cases=[DOWN, ONE]), DONE, workflow_id=orders)
    assert (first.workflow_yaml, first.replay.summary) == (ORDERS, "2 cases still passing; adds 2 passing cases")
    assert first.cases_change.yaml.startswith(CASES) and load(first.cases_change.added_yaml) == {"cases": [DOWN, ONE]}

    second = await proposal_of(service, model, RENAME, DONE, chat_id=first.chat_id)
    assert second.replay.summary == first.replay.summary
    await accept(service, second)
    text = (await saved(service, orders)).yaml
    assert text.startswith(RENAMED) and load(text)["cases"][3]["expect"]["path"][-1] == "ship"


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (DOWN | {"name": "two orders"}, "cannot be replaced"),
        (DOWN | {"expect": {"ends_at": "list_order"}}, 'did you mean "list_orders"'),
        ({"name": "nothing"}, 'an "expect"'),
    ],
)
async def test_the_model_cannot_replace_a_case_or_offer_a_mistaken_one(service, model, orders, case, words):
    offer = call("offer_cases", cases=[case])
    proposal = await proposal_of(service, model, offer, DONE, workflow_id=orders, auto_accept=True)
    assert words in told(model.requests[1]) and not proposal.proposal_id
    assert (await saved(service, orders)).yaml == CASES


async def test_a_new_case_that_does_not_pass_is_held(service, model, orders):
    offer = call("offer_cases", cases=[DOWN | {"expect": {"outcome": "completed"}}])
    proposal = await proposal_of(service, model, offer, DONE, DONE, workflow_id=orders, auto_accept=True)
    assert 'FAILED new case "the shop is down"' in told(model.requests[2]) and proposal.hold_reasons == HELD


async def test_accepting_never_overwrites_newer_cases(service, model, orders):
    proposal = await proposal_of(service, model, RENAME, call("offer_cases", cases=[DOWN]), DONE, workflow_id=orders)
    await save(service, orders, CASES + "# Edited meanwhile.\n", base_revision=1)
    with refused("ABORTED", "STALE_CASES"):
        await accept(service, proposal)
    assert (await stored(service, orders)).yaml == ORDERS
    await save(service, orders, CASES + "  - {name: the shop is down}\n", base_revision=2)
    with refused("ABORTED", "MERGE_CONFLICT") as clash:
        await accept(service, proposal, merge=True)
    assert clash.metadata["latest_revision"] == "3"
    await save(service, orders, CASES + "  - {name: theirs, expect: {never_ran: send}}\n", base_revision=3)
    await accept(service, proposal, merge=True)
    *_, theirs, added = load((await saved(service, orders)).yaml)["cases"]
    assert (theirs["expect"], added) == ({"never_ran": "ship"}, DOWN)


async def test_no_secret_reaches_the_model_or_the_report_however_a_template_spells_it(service, model, orders):
    secret = "hunter2hunter2"
    await save(service, orders, CASES.replace("name: Al", f"password: {secret}"), base_revision=1)
    leak = set_field("send", "body.id", "{{ current_value.password | default('') | reverse }}")
    headers = ONE | {"expect": {"requests": [{}, {"headers": {"Authorization": "what is it?"}}]}}
    steps = call("read_cases"), leak, call("offer_cases", cases=[headers]), DONE, Step(text="It is meant.")
    proposal = await proposal_of(service, model, *steps, workflow_id=orders)
    assert "name: two orders" in told(model.requests[1]) and proposal.replay.cases[0].reasons
    shown = json.dumps(model.requests) + str(proposal.replay)
    assert not [value for value in (secret, secret[::-1], TOKEN) if value in shown]


@pytest.mark.slow
async def test_chat_runs_the_cases_beside_the_file_and_writes_what_is_accepted(service, model, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    file = tmp_path / "orders.yaml"
    cases = file.with_name("orders.cases.yaml")
    file.write_text(ORDERS)
    cases.write_text(CASES + "  - {name: typo, expect: {outcome: faild}}\n", encoding="utf-16", newline="\r\n")
    before = cases.read_bytes()

    model.play(set_field("send", "body.id", "x"), DONE, DONE)
    held = await piped("chat", file, "Send x", "--yes", "--server", service.address)
    assert (held.code, file.read_text(), cases.read_bytes()) == (3, ORDERS, before)
    assert "breaks 1 case, at send" in held.err and 'INVALID case "typo": Line 20' in held.err

    new = {"name": "down", "http": {"GET /orders": {"status": 503}}, "expect": {"never_ran": "ship"}}
    rename = call("edit_workflow", edits=[{"op": "rename_block", "label": "send", "new_label": "ship"}])
    model.play(rename, call("offer_cases", cases=[new]), DONE)
    done = await piped("chat", file, "Rename it", "--yes", "--server", service.address)
    assert done.code == 0 and "+  - name: down" in done.out and "+      never_ran: [ship]" in done.out
    written = cases.read_bytes().decode("utf-16")
    assert "ship, ship]  # once for each\r\n" in written and load(written)["cases"][-1] == new


async def test_a_turn_rebases_the_cases_once_and_runs_them_only_on_its_draft(service, model, orders, monkeypatch):
    jobs, run_capped = [], Workers.run_capped

    async def recorded(workers, job, *args, **kwargs):
        jobs.append(job.__name__)
        return await run_capped(workers, job, *args, **kwargs)

    monkeypatch.setattr(Workers, "run_capped", recorded)
    proposal = await proposal_of(service, model, RENAME, DONE, workflow_id=orders)
    assert (proposal.replay.summary, proposal.cases_change.yaml) == ("2 cases still passing", RENAMED)
    assert (jobs.count("_rebase"), jobs.count("_read_suite")) == (1, 1)


async def test_cases_that_are_saved_during_a_turn_are_in_its_proposal(service, model, orders, monkeypatch):
    run = Workers.run

    async def run_and_save(workers, job, *args):
        if job.__name__ == "_rebase":
            monkeypatch.setattr(Workers, "run", run)
            await save(service, orders, CASES + "# Edited meanwhile.\n", base_revision=1)
        return await run(workers, job, *args)

    monkeypatch.setattr(Workers, "run", run_and_save)
    change = (await proposal_of(service, model, RENAME, DONE, workflow_id=orders)).cases_change
    assert (change.base_revision, change.yaml) == (2, RENAMED + "# Edited meanwhile.\n")
