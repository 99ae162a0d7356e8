"""An incident's life: opened, explained once, muted, resolved, reopened and erased."""

import itertools

import pytest

from tests.support.account import COMPLETED, TEMPLATE, Account, failing
from tests.support.calls import eventually, refused
from tests.support.history import edit, publish, roll_back
from tests.support.runs import run_of, verdict
from tests.support.skyvern import ago
from tests.support.turns import waiting
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest
from workflow_copilot.workflow import load

OPEN, MUTED, RESOLVED = pb.INCIDENT_STATE_OPEN, pb.INCIDENT_STATE_MUTED, pb.INCIDENT_STATE_RESOLVED


async def test_failures_of_one_cause_make_one_incident_and_one_model_call(either_account, model):
    account = either_account
    account.run(created_at=ago(hours=30))
    good = account.run(created_at=ago(hours=20))
    failures = [account.run(failing(f"HTTP 404: no order {n}"), created_at=ago(hours=n)) for n in range(1, 9)]
    model.play(verdict(summary="The orders are gone."))
    await account.sync()

    async def explained():
        return [incident for incident in await account.incidents() if incident.HasField("explanation")]

    (incident,) = await eventually(explained)
    assert (incident.workflow_id, incident.failed_block_label, incident.state) == (account.workflow_id, "pause", OPEN)
    assert (incident.run_count, incident.sample_run_ids, incident.last_good_run_id) == (8, failures[:5], good)
    assert round((incident.last_time.seconds - incident.first_time.seconds) / 3600) == 7
    assert (incident.cause, incident.explanation.summary) == ("HTTP 404: no order #", "The orders are gone.")
    assert not incident.HasField("version_change")

    await account.put_in(incident, "RESOLVED")
    account.run(failing("HTTP 404: no order 77"))
    again = await account.incident()
    assert (again.run_count, again.state, again.explanation, len(model.requests)) == (9, OPEN, incident.explanation, 1)
    assert await account.changes() == ["OPENED", "EXPLAINED", "RESOLVED", "REOPENED", "EXPLAINED"]


async def test_two_causes_in_one_block_stay_apart_and_are_listed_in_pages(account):
    account.run(failing(), created_at=ago(hours=1))
    account.run(failing(TEMPLATE))
    await account.sync(explain=True)
    first = await account.service.activity.ListIncidents(pb.ListIncidentsRequest(page_size=1))
    (newer,), (older,) = first.incidents, await account.incidents(page_token=first.next_page_token)
    assert (newer.explanation.rule, older.explanation.rule) == ("template", "request-timeout")
    assert first.HasField("sync_time")
    await account.put_in(older, "MUTED")
    assert list(await account.incidents(state=OPEN, workflow_id=account.workflow_id)) == [newer]
    with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
        await account.put_in(older, "UNSPECIFIED")


async def test_a_change_that_was_rolled_back_is_not_blamed_for_a_failure(either_account):
    account = either_account
    account.run()
    await edit(account, waiting(9))
    await publish(account)
    await roll_back(account)
    account.run(failing())
    incident = await account.incident()
    assert incident.last_good_run_id and not incident.HasField("version_change")


async def test_it_resolves_when_a_later_version_succeeds_and_reopens_if_it_comes_back(either_account):
    account = either_account
    account.run()
    account.edit_in_skyvern("Broken")
    account.run(failing())
    change = (await account.incident()).version_change
    assert change.good == pb.RunVersion(workflow_version=1, engine_version=1)
    assert change.failed == pb.RunVersion(engine_version=2)

    account.run()
    account.run(version=1)  # A retry runs the old version.
    assert (await account.incident()).state == OPEN
    account.skyvern.save(load(waiting(9)), account.skyvern_id)
    fixed = account.run()
    incident = await account.incident()
    assert (incident.state, incident.resolving_run_id) == (RESOLVED, fixed)
    account.run(failing(), version=2)
    assert (await account.incident()).state == RESOLVED
    account.run(failing())
    incident = await account.incident()
    assert (incident.state, incident.run_count, incident.HasField("resolve_time")) == (OPEN, 3, False)


@pytest.mark.parametrize(
    ("history", "state"),
    [("bad 1, good 2, bad 1", RESOLVED), ("bad 1, good 2, bad 2", OPEN), ("good 1, bad 2, good 1", OPEN)],
)
async def test_the_order_in_which_runs_arrive_does_not_matter(account, history, state):
    for number, order in enumerate(itertools.permutations(enumerate(history.split(", ")))):
        for minute, told in order:
            outcome, version = told.split()
            run = run_of(run_id=f"{number}-{minute}", status="failed" if outcome == "bad" else "completed")
            run.workflow_id, run.engine_version, run.end_time.seconds = account.workflow_id, int(version), 60 * minute
            await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
        assert [incident.state for incident in await account.incidents()] == [state]
        for minute in range(3):
            await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=f"{number}-{minute}"))


async def test_a_person_mutes_or_resolves_it(account):
    account.run(failing())
    incident = await account.incident()
    await account.put_in(incident, "RESOLVED", metadata=[("x-actor", "ada")])
    assert (await account.events())[-1].actor == "ada"
    account.run(failing(), finished_at=ago(minutes=1))  # It had failed by then, and is only synced later.
    assert (await account.incident()).state == RESOLVED
    await account.put_in(incident, "MUTED")
    await account.put_in(incident, "MUTED")
    account.run(failing())
    incident = await account.incident()
    assert (incident.state, incident.run_count) == (MUTED, 3)
    assert await account.changes() == ["OPENED", "EXPLAINED", "RESOLVED", "MUTED"]


async def test_a_recorded_run_counts_as_it_was_last_recorded_and_a_test_never(account, model):
    async def record(**fields):
        run = run_of(workflow_id=account.workflow_id, **fields)
        await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
        return [incident.run_count for incident in await account.incidents()]

    assert [await record(), await record(), await record(run_id="test", copilot_test=True)] == [[1]] * 3
    assert await record(status="completed") == [] and not model.requests


async def test_it_follows_the_deletion_of_its_runs_and_of_its_workflow(either_account, model):
    account = either_account
    first, second = account.run(failing("No order 1")), account.run(failing("No order 2"))
    model.play(verdict(summary="About Ann."), verdict(summary="About Bo."))
    assert (await account.incident()).explained_run_id == second
    await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=second))
    (incident,) = await account.incidents()
    assert (incident.run_count, incident.sample_run_ids, incident.HasField("explanation")) == (1, [first], False)
    await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=first))
    assert not await account.incidents() and (await account.changes())[-1] == "DELETED"

    account.run(failing())
    await account.incident()
    await account.service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=account.workflow_id))
    await account.sync()
    assert not await account.incidents() and not await account.stored()


async def test_it_expires_with_its_runs(start, skyvern, database_url):
    account = await Account.of(await start(database_url, skyvern_url=skyvern.url, retention_days=0.3 / 86_400), skyvern)
    account.run(failing())
    account.run(COMPLETED)
    await account.sync()

    async def is_gone():
        return not await account.incidents()

    await eventually(is_gone)
    assert (await account.changes())[0] == "OPENED"
