"""A completed run with wrong data opens an incident, however and in whatever order runs are stored."""

import asyncio
import random

import pytest

from tests.support.history import OPEN, edit
from tests.support.ledger import TEXT, USUAL_RUNS, Ledger, emptied, invoices, redated, swapped, undated, usual
from tests.support.lock_order import out_of_order, watch_locks
from tests.support.runs import ran
from tests.support.skyvern import Reading, ago, entry
from workflow_copilot.runs import repository
from workflow_copilot.runs.anomalies import Baseline
from workflow_copilot.runs.anomalies.baseline import RUNS_BETWEEN
from workflow_copilot.store import organizations, runs, statuses
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest


async def learned(ledger):
    (row,) = await ledger.sql("SELECT body FROM baselines")
    return Baseline.from_bytes(row["body"]).runs


async def test_runs_with_one_fault_make_one_incident_and_no_model_is_asked(either_service, model):
    ledger = await Ledger.with_history(either_service)
    assert not await ledger.incidents()
    first, second = await ledger.reads(swapped), await ledger.reads(swapped)

    incident = await ledger.incident()
    assert (incident.kind, incident.failed_block_label, incident.run_count) == (pb.INCIDENT_KIND_WRONG_DATA, "read", 2)
    assert incident.failure_category == pb.FAILURE_CATEGORY_WRONG_DATA
    assert incident.last_good_run_id == f"read-{USUAL_RUNS}"
    assert (incident.cause, incident.anomalies) == (first.anomalies[0].description, second.anomalies)
    assert first.anomalies[0].kind == pb.ANOMALY_KIND_MOVED_FIELD
    listed = (await either_service.activity.ListRuns(pb.ListRunsRequest(incident_id=incident.incident_id))).runs
    assert {(run.incident_id, bool(run.anomalies)) for run in listed} == {(incident.incident_id, True)}
    (to_replay,) = await either_service.database.read(runs.read_for_replay, "default", [first.run_id], 10**6)
    assert pb.Run.FromString(to_replay.body).anomalies == first.anomalies
    assert await learned(ledger) == USUAL_RUNS
    assert not model.requests


async def test_an_incident_shows_masks_of_the_wrong_data_beside_the_usual(service):
    ledger = await Ledger.with_history(service)
    await ledger.reads(swapped)

    first = (await ledger.incident()).anomalies[0]
    assert first.found == 'numbers as text such as "$999.99" in every row'
    assert first.usual == 'codes such as "AA-99999"'


async def test_a_test_run_is_neither_judged_nor_learned_and_given_findings_are_ignored(service):
    ledger = await Ledger.with_history(service)
    assert not (await ledger.reads(swapped, copilot_test=True)).anomalies
    claimed = await ledger.reads(incident_id="inc_1", anomalies=[pb.Anomaly(description="Made up.")])
    assert (claimed.incident_id, list(claimed.anomalies)) == ("", [])
    assert await learned(ledger) == USUAL_RUNS + 1


async def test_a_run_that_was_only_doubted_joins_the_incident_that_confirms_it(service):
    ledger = await Ledger.of(service, TEXT)
    for _ in range(30):
        await ledger.reads(lambda rows: rows[:1])
    first = await ledger.reads(lambda rows: undated(rows[:1]))
    assert not first.anomalies
    await ledger.reads(lambda rows: undated(rows[:1]))

    incident = await ledger.incident()
    assert (incident.run_count, incident.last_good_run_id) == (2, "read-30")
    assert (await ledger.get(first.run_id)).anomalies[0].kind == pb.ANOMALY_KIND_EMPTY_FIELD


async def test_an_empty_run_between_a_doubt_and_its_proof_stays_good(service):
    ledger = await Ledger.of(service, TEXT)
    for at in range(40):
        await ledger.reads(lambda rows, count=at % 3: rows[:count])
    runs = [await ledger.reads(lambda rows, count=count: undated(rows[:count])) for count in (1, 0, 1)]

    assert [bool((await ledger.get(run.run_id)).anomalies) for run in runs] == [True, False, True]


async def test_replicas_lose_no_run_and_count_none_twice(start, database_url, monkeypatch):
    seen = watch_locks(monkeypatch)
    ledger = await Ledger.of(await start(database_url), TEXT)
    replicas = [ledger, Ledger(await start(database_url), None)]

    async def put_twice(runs):
        await asyncio.gather(*(replica.put(run) for run in runs for replica in replicas))

    await put_twice([ledger.run_of() for _ in range(20)])
    await ledger.reads()
    await put_twice([ledger.run_of(swapped) for _ in range(5)])
    assert await learned(ledger) == 21
    incident = await ledger.incident()
    assert incident.run_count == 5
    await ledger.service.activity.DeleteRun(pb.DeleteRunRequest(run_id="read-22"))
    await ledger.accept(incident.incident_id)
    assert not out_of_order(seen)


async def test_a_run_that_is_recorded_with_other_content_is_judged_again(either_service):
    ledger = await Ledger.with_history(either_service)
    assert (await ledger.reads(swapped, number=USUAL_RUNS)).anomalies
    assert await learned(ledger) == USUAL_RUNS - 1
    assert not (await ledger.reads(number=USUAL_RUNS)).anomalies
    assert await learned(ledger) == USUAL_RUNS
    assert not await ledger.incidents()


async def test_runs_that_come_newest_first_are_not_compared_with_later_ones(either_service):
    ledger = await Ledger.of(either_service, TEXT)
    for number in range(30, 0, -1):
        await ledger.reads(usual if number > 3 else redated, number=number)
    assert not await ledger.incidents()
    assert (await ledger.reads(swapped, number=31)).anomalies


async def test_a_fault_in_the_runs_that_came_first_is_not_learned_once_older_ones_follow(service):
    ledger = await Ledger.of(service, TEXT)
    for number in range(20, 0, -1):
        await ledger.reads(swapped if number > 17 else usual, number=number)
    assert (await ledger.reads(swapped, number=21)).anomalies


async def test_a_late_run_is_compared_with_those_before_it(service):
    ledger = await Ledger.of(service, TEXT)
    for number in (*range(1, 15), *range(16, 36)):
        await ledger.reads(number=number)
    await ledger.reads(emptied, number=15)
    assert (await ledger.incident()).last_good_run_id == "read-14"


async def test_sync_stores_a_workflows_runs_oldest_first(either_account, monkeypatch):
    account, prepare, rng = either_account, repository.prepare, random.Random(1)

    async def prepare_slowly(*arguments, **options):
        await asyncio.sleep(rng.uniform(0, 0.03))
        return await prepare(*arguments, **options)

    monkeypatch.setattr(repository, "prepare", prepare_slowly)
    run_ids = []
    for number in range(USUAL_RUNS + 2):
        rows = (usual if number < USUAL_RUNS else swapped)(invoices(number))
        reading = Reading("completed", [entry("open", block_type="code", output={"rows": rows})])
        run_ids.append(account.run(reading, created_at=ago(seconds=1000 - number)))

    incident = await account.incident()
    assert incident.sample_run_ids == run_ids[:-3:-1]
    assert incident.explanation.failure_category == pb.FAILURE_CATEGORY_WRONG_DATA
    listed = (await account.service.activity.ListRuns(pb.ListRunsRequest())).runs
    assert [run.run_id for run in listed] == run_ids[::-1]


async def test_deleting_a_run_takes_its_words_and_its_statistics(either_service):
    ledger = await Ledger.with_history(either_service)
    first = await ledger.reads(
        lambda rows: swapped([row | {"amount": row["amount"].replace("$", "$1")} for row in rows])
    )
    second = await ledger.reads(swapped)
    assert first.anomalies[0].description != second.anomalies[0].description
    for run_id in (first.run_id, "read-1"):
        await either_service.activity.DeleteRun(pb.DeleteRunRequest(run_id=run_id))

    assert (await ledger.incident()).cause == second.anomalies[0].description
    assert not await ledger.sql("SELECT 1 FROM baselines")
    assert (await ledger.reads(swapped)).incident_id == second.incident_id
    assert await learned(ledger) == USUAL_RUNS - 1


@pytest.mark.parametrize("by_retention", [True, False])
async def test_nothing_is_left_of_expired_runs_or_of_a_deleted_workflow(either_service, by_retention):
    ledger = await Ledger.with_history(either_service)
    await ledger.reads(swapped)
    if by_retention:
        await either_service.database.write(runs.delete_older, LAST, 100)
    else:
        await either_service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=ledger.workflow_id))
    for table in ("baselines", "run_data", "incidents"):
        assert not await ledger.sql(f"SELECT 1 FROM {table}")


async def test_the_status_says_so_however_it_is_asked_for_until_the_data_is_accepted(service, model):
    ledger = await Ledger.with_history(service)
    given = ledger.run_of(swapped)
    _, packed = await repository.prepare(service.resources, None, given)
    earlier = pb.ActivityStatus(summary="It went well.", correctness_band=pb.CORRECTNESS_BAND_SUCCESS)
    await service.database.write(
        statuses.put_status, statuses.StatusKey("default", packed.content_hash), given, earlier
    )
    run = await ledger.put(given)

    async def explained():
        requests = [pb.GenerateActivityStatusRequest(run_id=run.run_id), pb.GenerateActivityStatusRequest(run=given)]
        answers = [await service.activity.GenerateActivityStatus(request) for request in requests]
        answers += [await ledger.get(run.run_id), (await service.activity.ListRuns(pb.ListRunsRequest())).runs[0]]
        return [answer.activity_status for answer in answers]

    for status in await explained():
        assert status.summary == f"This run completed, but its data looks wrong. {run.anomalies[0].description}"
        assert (status.failure_category, status.correctness_band) == (pb.FAILURE_CATEGORY_WRONG_DATA, 0)
    await ledger.accept(run.incident_id)
    assert await explained() == [earlier] * 4
    assert not model.requests


async def test_backfill_has_nothing_to_do_for_a_run_with_wrong_data(service):
    ledger = await Ledger.with_history(service)
    await ledger.reads(swapped)
    assert await service.database.read(runs.count_to_backfill, "default", "", False) == USUAL_RUNS


async def test_a_secret_that_lands_in_a_field_reaches_no_anomaly(service):
    secret = "Xq7-hunter-9921-zebra"
    ledger = await Ledger.with_history(service)
    run = await ledger.reads(lambda rows: [row | {"due": secret} for row in rows], typed_passwords=[secret])
    key = [("x-api-key", await service.database.write(organizations.create_key, "default", scope="read"))]
    answer = await service.activity.GetIncident(pb.GetIncidentRequest(incident_id=run.incident_id), metadata=key)
    assert answer.incident.anomalies
    assert "hunter" not in f"{answer}{run.anomalies}{run.activity_status}{await ledger.get(run.run_id, metadata=key)}"


async def test_costs_take_a_run_with_wrong_data_for_neither_failed_nor_typical(service):
    ledger = await Ledger.with_history(service)
    run = ledger.run_of(swapped)
    run.blocks.append(ran("pause", block_type="wait"))
    assert (await ledger.put(run)).anomalies
    report = (await service.activity.GetCosts(pb.GetCostsRequest(workflow_id=ledger.workflow_id))).report
    assert (report.run_count, report.failed_run_count) == (USUAL_RUNS + 1, 0)
    assert [block.share_of_runs for block in report.blocks] == [1, 0]


async def test_a_doubted_run_is_not_the_last_good_run_and_resolves_nothing(either_service):
    ledger = await Ledger.of(either_service, TEXT)

    async def reads(change, version=1):
        return await ledger.reads(lambda rows: change(rows[:1]), version=version)

    for _ in range(30):
        await reads(usual)
    assert not (await reads(undated)).anomalies
    await reads(swapped)
    assert (await ledger.incident()).last_good_run_id == "read-30"

    await edit(ledger, TEXT.replace("table#open", "table.open"))
    assert not (await reads(lambda rows: [rows[0] | {"order": ""}], version=2)).anomalies
    assert (await ledger.incident()).state == OPEN
    good = await reads(usual, version=2)
    assert (await ledger.incident()).resolving_run_id == good.run_id


@pytest.mark.parametrize("sizes", [[3] * 13, [3, 5, 4, 5, 3] * 2])
async def test_an_empty_table_is_reported_at_once_where_a_few_rows_were_steady(service, sizes):
    ledger = await Ledger.of(service, TEXT)
    for size in sizes:
        await ledger.reads(lambda rows, size=size: rows[:size])
    assert (await ledger.reads(emptied)).anomalies[0].kind == pb.ANOMALY_KIND_TOO_FEW_ROWS
    assert (await ledger.incident()).last_good_run_id == f"read-{len(sizes)}"


@pytest.mark.parametrize(("between", "is_reported"), [(RUNS_BETWEEN, True), (RUNS_BETWEEN + 1, False)])
async def test_a_second_empty_table_within_a_few_runs_confirms_the_first(service, between, is_reported):
    ledger = await Ledger.of(service, TEXT)
    for size in [2, 6, 4, 8, 5, 7] * 2 + [0] + [5] * between + [0]:
        await ledger.reads(lambda rows, size=size: rows[:size])
        assert ledger.count > 13 or not await ledger.incidents()
    reported = [one.sample_run_ids for one in await ledger.incidents()]
    assert reported == [[f"read-{ledger.count}", "read-13"]] * is_reported


@pytest.mark.parametrize(
    ("change", "pause"), [(undated, "completed"), (lambda rows: rows[:1], "completed"), (usual, "failed")]
)
async def test_one_blatant_run_opens_an_incident_after_a_short_history(service, change, pause):
    ledger = await Ledger.of(service, TEXT)
    for its_change, status in [(usual, "completed")] * 12 + [(change, pause)]:
        run = ledger.run_of(lambda rows, its_change=its_change: its_change(rows[:16]))
        run.blocks.append(ran("pause", status, block_type="wait"))
        await ledger.put(run)
    assert (await ledger.incident()).sample_run_ids == ["read-13"]
