"""Real runs that break an `always` rule."""

import json

import pytest

from tests.support.history import MUTED
from tests.support.invoices import INVOICES, POSITIVE, RULES, run_with
from tests.support.ledger import Ledger, swapped
from tests.support.replay import with_runs
from tests.support.turns import update
from workflow_copilot.proof.rules import stored
from workflow_copilot.v1.activity_pb2 import (
    AnomalyKind,
    GetRunRequest,
    IncidentKind,
    ListIncidentsRequest,
    RecordRunRequest,
    UpdateIncidentRequest,
)
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.workers.pool import CapExceeded, Workers

POSITIVE_NAME, IN_RANGE = "every invoice has a positive amount", "what is posted is in range"


async def with_rules(service, rules=RULES):
    workflow_id = await with_runs(service, INVOICES, [])
    await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=workflow_id, yaml=rules))
    return workflow_id


async def anomalies_of(service, workflow_id, run, version=1):
    run.workflow_id, run.workflow_version = workflow_id, version
    await service.activity.RecordRun(RecordRunRequest(run=run))
    return (await service.activity.GetRun(GetRunRequest(run_id=run.run_id))).run.anomalies


async def test_the_very_first_run_opens_an_incident_and_each_rule_has_one(either_service, model):
    service = either_service
    workflow_id = await with_rules(service)
    runs = [run_with(*amounts, run_id=f"run-{n}") for n, amounts in enumerate([(5, -1), (0,), (7, 2000), (7,)])]
    found = [await anomalies_of(service, workflow_id, run) for run in runs]
    both = [POSITIVE_NAME, IN_RANGE]
    assert [[anomaly.rule for anomaly in one] for one in found] == [both, both, [IN_RANGE], []]
    assert (found[2][0].kind, found[2][0].block_label) == (AnomalyKind.ANOMALY_KIND_BROKEN_RULE, "post")
    incidents = (await service.activity.ListIncidents(ListIncidentsRequest())).incidents
    assert {(one.kind, one.run_count, one.cause) for one in incidents} == {
        (
            IncidentKind.INCIDENT_KIND_BROKEN_RULE,
            2,
            f'The rule "{POSITIVE_NAME}" does not hold after block "read_invoices".',
        ),
        (
            IncidentKind.INCIDENT_KIND_BROKEN_RULE,
            1,
            f'The rule "{IN_RANGE}" does not hold after block "post" (pass 1).',
        ),
    }
    assert not model.requests


@pytest.mark.parametrize("version", [2, 0], ids=["known", "unknown"])
async def test_a_rule_follows_a_rename_and_needs_neither_the_text_that_ran_nor_a_simulation(service, version):
    workflow_id = await with_rules(service, "always: [{name: small, after: post, that: current_value.amount < most}]")
    await update(service, workflow_id, INVOICES.replace("label: post", "label: book"))
    run = run_with(5, 50, inputs_json='{"most": 10}')
    for post in run.blocks[2:]:
        post.label, post.output = "book", "Sent to somewhere else"
    (anomaly,) = await anomalies_of(service, workflow_id, run, version)
    assert anomaly.description == 'The rule "small" does not hold after block "book" (pass 1).'


async def test_data_that_is_masked_or_was_not_recorded_raises_no_alarm(service):
    workflow_id = await with_rules(service, POSITIVE + "  - {name: item, after: post, that: current_value.amount > 0}")
    no_output, no_loop = run_with(1, run_id="no-output"), run_with(1, run_id="no-loop")
    no_output.blocks[0].output = ""
    del no_loop.blocks[1]
    for run in (run_with("*****"), no_output, no_loop):
        assert not await anomalies_of(service, workflow_id, run)


async def test_a_text_output_is_text_in_every_pass(service):
    workflow_id = await with_rules(service, "always: [{name: sent, after: post, that: post_output == 'sent'}]")
    run = run_with(1, 2)
    run.blocks[2].output, run.blocks[3].output = '{"value": "sent"}', '"sent"'
    assert not await anomalies_of(service, workflow_id, run)


async def test_a_message_has_none_of_the_runs_data(service):
    rule = "always: [{name: known, after: read_invoices, that: 'read_invoices[read_invoices.password]'}]"
    run = run_with(1)
    run.blocks[0].output = json.dumps({"password": "tr0ub4dor-and-3"})
    (anomaly,) = await anomalies_of(service, await with_rules(service, rule), run)
    assert anomaly.description.endswith("the data lacks a field or an item that it reads.")


async def test_a_faulty_rule_spoils_neither_the_run_nor_the_other_rules(service, monkeypatch):
    faulty = (
        "  - {name: a, that: most +}\n  - {name: b, after: gone, that: most}\n  - {name: c, that: most ** 9999999}\n"
    )
    workflow_id = await with_rules(service, POSITIVE + faulty)
    assert [one.rule for one in await anomalies_of(service, workflow_id, run_with(-1))] == [POSITIVE_NAME]
    run_capped = Workers.run_capped

    async def stuck(workers, job, *args, **caps):
        if job is stored._answer:
            raise CapExceeded("time", "20 seconds")
        return await run_capped(workers, job, *args, **caps)

    monkeypatch.setattr(Workers, "run_capped", stuck)
    assert not await anomalies_of(service, workflow_id, run_with(-1, run_id="run-2"))


async def test_a_workflow_without_rules_checks_none(service, monkeypatch):
    workflow_id = await with_rules(service, "cases: [{name: it always works}]")
    monkeypatch.setattr("workflow_copilot.incidents.data_checks.rules.check_run", None)
    assert not await anomalies_of(service, workflow_id, run_with(-1))


async def mute(service, incident_id):
    await service.activity.UpdateIncident(UpdateIncidentRequest(incident_id=incident_id, state=MUTED))


async def test_a_muted_rule_hides_no_other(service):
    workflow_id = await with_rules(service)
    heard = []
    for number in range(3):
        first, _ = await anomalies_of(service, workflow_id, run_with(-1, run_id=f"run-{number}"))
        heard.append(first.rule)
        await mute(service, (await service.activity.GetRun(GetRunRequest(run_id=f"run-{number}"))).run.incident_id)
    assert heard == [POSITIVE_NAME, IN_RANGE, POSITIVE_NAME]


async def test_a_muted_rule_hides_no_wrong_data(service):
    ledger = await Ledger.with_history(service)
    rules = "always: [{name: short, after: read, that: read_output.rows | length < 3}]"
    await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=ledger.workflow_id, yaml=rules))
    muted = (await ledger.reads(swapped)).incident_id
    await mute(service, muted)
    assert (await ledger.reads()).incident_id == muted
    assert (await ledger.reads(swapped)).anomalies[0].kind == AnomalyKind.ANOMALY_KIND_MOVED_FIELD
