"""A person says that an incident's data is right."""

import grpc
import pytest

from tests.support.calls import refused
from tests.support.history import OPEN, RESOLVED
from tests.support.invoices import INVOICES, RULES, run_with
from tests.support.ledger import TEXT, Ledger, emptied, redated, swapped, undated
from tests.support.runs import ran
from workflow_copilot.background.retention import erase_expired
from workflow_copilot.store import organizations
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest

INVALID = ("INVALID_ARGUMENT", "INVALID_FIELD")


@pytest.mark.parametrize("change", [redated, swapped])
async def test_its_runs_become_good_and_a_later_fault_opens_another_incident(either_service, change):
    ledger = await Ledger.with_history(either_service)
    run = await ledger.reads(change)
    accepted = await ledger.accept(run.incident_id)
    assert (accepted.state, accepted.data_accepted, accepted.run_count) == (RESOLVED, True, 1)
    assert run.anomalies[0].description not in str(accepted)
    stored = await ledger.get(run.run_id)
    assert (stored.incident_id, list(stored.anomalies)) == ("", [])
    assert not (await ledger.reads(change, number=ledger.count)).anomalies

    good = await ledger.reads(change)
    assert not good.anomalies
    later = await ledger.reads(lambda rows: undated(change(rows)))
    assert await ledger.accept(run.incident_id) == accepted
    (incident,) = await ledger.incidents(state=OPEN)
    assert (incident.incident_id, incident.last_good_run_id) == (later.incident_id, good.run_id)
    assert await ledger.changes() == ["OPENED", "DATA_ACCEPTED", "RESOLVED", "OPENED"]


async def test_a_rare_run_stays_accepted_when_it_is_older_than_the_history(service, monkeypatch):
    monkeypatch.setattr("workflow_copilot.store.run_data.RIGHT_RUNS", 20)
    ledger = await Ledger.with_history(service)
    await ledger.accept((await ledger.reads(redated)).incident_id)
    for _ in range(22):
        await ledger.reads()
    await ledger.sql("DELETE FROM baselines")
    assert not (await ledger.reads(redated)).anomalies
    assert (await ledger.reads(emptied)).anomalies


@pytest.mark.parametrize("state", ["RESOLVED", "MUTED"])
async def test_resolving_or_muting_teaches_nothing(service, state):
    ledger = await Ledger.with_history(service)
    run = await ledger.reads(redated)
    await ledger.put_in(await ledger.incident(), state)
    assert (await ledger.reads(redated)).incident_id == run.incident_id


async def test_a_read_key_cannot_accept(service):
    ledger = await Ledger.with_history(service)
    incident_id = (await ledger.reads(redated)).incident_id
    key = [("x-api-key", await service.database.write(organizations.create_key, "default", scope="read"))]
    with pytest.raises(grpc.aio.AioRpcError, match="PERMISSION_DENIED"):
        await ledger.accept(incident_id, key)


async def test_an_accepted_incident_stays_resolved(service):
    ledger = await Ledger.with_history(service)
    incident_id = (await ledger.reads(redated)).incident_id
    with refused(*INVALID):
        await ledger.accept(incident_id, state=pb.INCIDENT_STATE_MUTED)
    incident = await ledger.accept(incident_id, state=RESOLVED)
    with refused(*INVALID):
        await ledger.put_in(incident, "OPEN")


async def test_a_failure_cannot_be_accepted(service):
    ledger = await Ledger.of(service, TEXT)
    await ledger.fails("read")
    with pytest.raises(grpc.aio.AioRpcError, match="Fix the workflow, or resolve or mute"):
        await ledger.accept((await ledger.incident()).incident_id)


async def test_data_that_breaks_a_rule_cannot_be_accepted(service):
    ledger = await Ledger.of(service, INVOICES)
    await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=ledger.workflow_id, yaml=RULES))
    run = run_with(5, -1)
    run.workflow_id, run.workflow_version = ledger.workflow_id, 1
    with pytest.raises(grpc.aio.AioRpcError, match="change or remove that rule"):
        await ledger.accept((await ledger.put(run)).incident_id)


async def test_an_accepted_run_that_fell_back_is_no_last_good_run(either_service):
    ledger = await Ledger.with_history(either_service)
    good, run = await ledger.reads(), ledger.run_of(redated)
    failed = ran("fast", "failed", block_type="code", failure_reason="TimeoutError")
    run.blocks.extend([failed, ran("check", block_type="conditional"), ran("slow", block_type="task")])
    run = await ledger.put(run)
    assert run.anomalies and run.fell_back_block_labels
    await ledger.accept(run.incident_id)
    await ledger.reads(emptied)
    (incident,) = await ledger.incidents(state=OPEN)
    assert incident.last_good_run_id == good.run_id


async def test_retention_erases_an_accepted_incident_but_none_that_has_runs(start, database_url):
    service = await start(database_url, retention_days=1)
    ledger = await Ledger.with_history(service)
    await ledger.accept((await ledger.reads(redated)).incident_id)
    kept = (await ledger.reads(emptied)).incident_id
    await erase_expired(service.resources)
    assert len(await ledger.incidents()) == 2

    await ledger.sql("UPDATE incidents SET update_time = 0")
    await erase_expired(service.resources)
    assert [incident.incident_id for incident in await ledger.incidents()] == [kept]
    assert (await ledger.changes())[-1] == "DELETED"
