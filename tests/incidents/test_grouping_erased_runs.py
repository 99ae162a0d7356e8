"""An incident keeps no word of a run that was deleted or has expired."""

import pytest

from tests.support.account import TEMPLATE, Account, answered, failing
from tests.support.calls import eventually
from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.v1.activity_pb2 import DeleteRunRequest


@pytest.fixture
async def account(start, skyvern, database_url):
    # The short retention of events makes the background loops come round often.
    settings = {"skyvern_url": skyvern.url, "retention_days": 1, "event_retention_hours": 0.1 / 3600}
    return await Account.of(await start(database_url, **settings), skyvern)


async def delete(account, run_id):
    await account.service.activity.DeleteRun(DeleteRunRequest(run_id=run_id))


async def expire(account, run_id):
    await account.service.database.write(lambda tx: tx.run("UPDATE runs SET update_time = 0 WHERE id = $1", run_id))


async def only_incident_once(account, condition):
    async def found():
        (incident,) = await account.incidents()
        return condition(incident) and incident

    return await eventually(found)


def refusal_of(customer):
    """Runs with the same error code are one incident, whatever their words."""
    block = entry("pause", "failed", "task", failure_reason=f"{customer} has no account", error_codes=["NO_ACCOUNT"])
    return Reading("failed", [block])


@pytest.mark.parametrize("erase", [delete, expire])
async def test_its_cause_is_written_again_from_a_run_that_is_left(account, erase, tmp_path):
    first = account.run(refusal_of("Annabel"), created_at=ago(hours=1))
    assert (await account.incident()).cause == "Annabel has no account"
    account.run(refusal_of("Bo"))
    await account.sync()
    await erase(account, first)
    incident = await only_incident_once(account, lambda incident: incident.cause == "Bo has no account")
    assert "Annabel" not in str(incident) and incident.explained_run_id != first
    await eventually(lambda: not any(b"Annabel" in file.read_bytes() for file in tmp_path.glob("copilot.sqlite3*")))


@pytest.mark.parametrize("erase", [delete, expire])
async def test_its_changes_of_shape_lose_the_keys_of_a_good_run(account, erase):
    account.run(Reading("completed", [answered({"orders": []})]), created_at=ago(hours=2))
    good = account.run(Reading("completed", [answered({"annabel": []})]), created_at=ago(hours=1))
    account.run(failing(TEMPLATE, before=[answered({})]))
    assert [change.path for change in (await account.incident()).shape_changes] == ["body.annabel"]
    await erase(account, good)
    await only_incident_once(account, lambda it: [change.path for change in it.shape_changes] == ["body.orders"])
