"""ListRuns by incident and by time."""

from datetime import UTC, datetime

import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from tests.support.account import Account
from tests.support.calls import refused
from tests.support.runs import ran, run_of
from workflow_copilot.v1 import activity_pb2 as pb

INVALID = ("INVALID_ARGUMENT", "INVALID_FIELD")


def at(hour):
    return datetime(2026, 3, 2, hour, tzinfo=UTC)


@pytest.fixture
async def account(start, database_url, skyvern):
    account = await Account.of(await start(database_url, skyvern_url=skyvern.url), skyvern)
    own = {"workflow_id": account.workflow_id}
    for run in [
        *(run_of(ran("pause", "failed"), run_id=f"pause{hour}", end_time=at(hour), **own) for hour in (3, 1, 2)),
        run_of(ran("open", "failed"), run_id="open", start_time=at(1), end_time=at(4), **own),
        run_of(run_id="running", status="running", start_time=at(2), **own),
        run_of(run_id="stray", end_time=at(2)),
        run_of(run_id="timeless", status="completed", **own),
    ]:
        await account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
    return account


async def test_runs_are_listed_by_when_they_ran(account):
    assert await account.stored(since=at(2), until=at(3)) == {"pause2", "running", "stray"}
    assert await account.stored(since=at(4)) == {"open", "timeless"}
    assert await account.stored(until=at(2), workflow_id=account.workflow_id) == {"pause1"}


async def test_an_incidents_runs_are_listed_a_page_at_a_time(account):
    (incident_id,) = (one.incident_id for one in await account.incidents() if one.failed_block_label == "pause")
    list_runs = account.service.activity.ListRuns
    first = await list_runs(pb.ListRunsRequest(incident_id=incident_id, page_size=2))
    rest = await list_runs(pb.ListRunsRequest(incident_id=incident_id, page_token=first.next_page_token))
    assert [run.run_id for run in (*first.runs, *rest.runs)] == ["pause2", "pause1", "pause3"]
    assert await account.stored(incident_id=incident_id, since=at(2)) == {"pause2", "pause3"}


@pytest.mark.parametrize(
    ("fields", "status", "said"),
    [
        ({"incident_id": "inc_none"}, ("NOT_FOUND", "INCIDENT_NOT_FOUND"), "inc_none"),
        ({"since": at(3), "until": at(2)}, INVALID, "until is before since"),
        ({"since": Timestamp(seconds=10**15)}, INVALID, "since is not a valid time"),
    ],
)
async def test_a_wrong_filter_is_refused(account, fields, status, said):
    with refused(*status) as refusal:
        await account.stored(**fields)
    assert said in refusal.message
