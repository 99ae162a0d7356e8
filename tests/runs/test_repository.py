"""Recording, reading, listing and erasing runs."""

import asyncio

import pytest

from tests.support.calls import eventually, refused
from tests.support.runs import NO_CREDITS, ran, run_of
from workflow_copilot.errors import ServiceError
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.settings import Settings
from workflow_copilot.store import open_database, organizations, runs
from workflow_copilot.store.database import now_micros
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, DeleteWorkflowRequest
from workflow_copilot.workers.pool import Workers


async def record(service, run, **options):
    return (await service.activity.RecordRun(pb.RecordRunRequest(run=run), **options)).run


async def get(service, run_id="run-1", **options):
    return (await service.activity.GetRun(pb.GetRunRequest(run_id=run_id), **options)).run


async def explain(service, **fields):
    return await service.activity.GenerateActivityStatus(pb.GenerateActivityStatusRequest(**fields))


async def listed(service, **fields):
    return [run.run_id for run in (await service.activity.ListRuns(pb.ListRunsRequest(**fields))).runs]


async def new_workflow(service, **options):
    return (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml="title: A"), **options)).workflow


async def rows(service):
    async def count(tx):
        return [len(await tx.all(f"SELECT 1 FROM {table}")) for table in ("runs", "run_bodies", "activity_statuses")]

    return await service.database.read(count)


async def test_a_run_comes_back_as_it_was_sent_and_a_repeat_replaces_it(either_service):
    service = either_service
    first = await record(service, run_of(status="running"))
    run = run_of(
        ran("a", output="nul \0 and 😀"),
        ran("b", "failed", failure_reason="'; DROP TABLE runs; --"),
        goal="g" * 3000,
        inputs_json='{"big": 12345678901234567890123}',
        page_html="<button>Pay</button>",
    )
    answer = await record(service, run)
    assert answer == await get(service)
    assert answer.create_time == first.create_time
    assert answer.update_time.ToMicroseconds() > first.update_time.ToMicroseconds()
    run.MergeFrom(pb.Run(block_count=2, failed_block_label="b", create_time=first.create_time))
    run.update_time.CopyFrom(answer.update_time)
    assert answer == run
    assert await listed(service) == ["run-1"]


async def test_recording_one_run_many_times_at_once_stores_it_once(either_service):
    service = either_service
    await asyncio.gather(*(record(service, run_of(error=f"try {number}")) for number in range(10)))
    (header,) = (await service.activity.ListRuns(pb.ListRunsRequest())).runs
    assert header.error == (await get(service)).error


async def test_a_status_outlives_a_repeat_but_not_a_change(either_service):
    service = either_service
    await record(service, run_of(error=NO_CREDITS))
    status = (await explain(service, run_id="run-1")).activity_status
    assert (await record(service, await get(service))).activity_status == status
    assert not (await record(service, run_of(error="Another cause"))).HasField("activity_status")
    assert await rows(service) == [1, 1, 0]


async def test_output_only_fields_cannot_be_planted(service):
    planted = run_of(activity_status={"summary": "All is well."}, failed_block_label="x", block_count=9)
    stored = await record(service, planted)
    assert (stored.activity_status.summary, stored.failed_block_label, stored.block_count) == ("", "", 0)
    assert (await explain(service, run=planted)).activity_status.summary != "All is well."


async def test_lists_are_paged_filtered_and_light(either_service):
    service = either_service
    workflow_id = (await new_workflow(service)).workflow_id
    await record(service, run_of(ran("a"), run_id="a", error="e" * 9000, page_html="<p>", inputs_json="{}"))
    await record(service, run_of(run_id="b", status="completed", workflow_id=workflow_id))
    await record(service, run_of(run_id="c", workflow_id=workflow_id))
    first = await service.activity.ListRuns(pb.ListRunsRequest(page_size=2))
    last = await service.activity.ListRuns(pb.ListRunsRequest(page_size=2, page_token=first.next_page_token))
    assert [run.run_id for run in (*first.runs, *last.runs)] == ["c", "b", "a"]
    assert not last.next_page_token
    (run,) = last.runs
    assert (len(run.error), run.shortened, run.block_count) == (500, True, 1)
    assert not (run.blocks or run.page_html or run.inputs_json)
    assert await listed(service, workflow_id=workflow_id) == ["c", "b"]
    assert await listed(service, status=pb.RUN_STATUS_FAILED) == ["c", "a"]
    for fields in ({"page_token": "nonsense"}, {"status": 99}):
        with refused("INVALID_ARGUMENT", "INVALID_FIELD"):
            await listed(service, **fields)


async def test_organizations_share_neither_runs_nor_workflows_nor_statuses(either_service):
    service = either_service
    keys = [await service.database.write(organizations.create_key, name) for name in ("ours", "theirs")]
    ours, theirs = ({"metadata": [("x-api-key", key)]} for key in keys)
    workflow_id = (await new_workflow(service, **ours)).workflow_id
    run = run_of(error=NO_CREDITS)
    await record(service, run, **ours)
    generate, activity = service.activity.GenerateActivityStatus, service.activity
    await generate(pb.GenerateActivityStatusRequest(run_id="run-1"), **ours)

    assert not (await activity.ListRuns(pb.ListRunsRequest(), **theirs)).runs
    assert not (await generate(pb.GenerateActivityStatusRequest(run=run), **theirs)).cached
    with refused("NOT_FOUND", "RUN_NOT_FOUND"):
        await get(service, **theirs)
    with refused("NOT_FOUND", "RUN_NOT_FOUND"):
        await generate(pb.GenerateActivityStatusRequest(run_id="run-1"), **theirs)
    for call in (
        record(service, run_of(workflow_id=workflow_id), **theirs),
        generate(pb.GenerateActivityStatusRequest(run=run_of(workflow_id=workflow_id, status="running")), **theirs),
        activity.ListRuns(pb.ListRunsRequest(workflow_id=workflow_id), **theirs),
        activity.BackfillActivityStatuses(pb.BackfillActivityStatusesRequest(workflow_id=workflow_id), **theirs).read(),
    ):
        with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
            await call
    await record(service, run_of(error="Theirs"), **theirs)
    assert (await get(service, **ours)).error == NO_CREDITS


async def test_a_run_must_name_a_workflow_and_version_that_exist(service):
    with refused("NOT_FOUND", "WORKFLOW_NOT_FOUND"):
        await record(service, run_of(workflow_id="wf_unknown"))
    with refused("NOT_FOUND", "VERSION_NOT_FOUND"):
        await record(service, run_of(workflow_id=(await new_workflow(service)).workflow_id, workflow_version=2))


async def test_deleting_a_workflow_erases_its_runs_and_statuses(either_service):
    service = either_service
    workflow_id = (await new_workflow(service)).workflow_id
    await record(service, run_of(run_id="other"))
    await record(service, run_of(error=NO_CREDITS, workflow_id=workflow_id))
    await explain(service, run_id="run-1")
    await explain(service, run=run_of(run_id="", error=NO_CREDITS, workflow_id=workflow_id))
    assert await rows(service) == [2, 2, 2]
    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    assert await rows(service) == [1, 1, 0]


async def test_retention_erases_old_runs_and_stray_statuses_in_batches(either_service):
    service = either_service
    for run_id in ("old-1", "old-2", "touched"):
        await record(service, run_of(run_id=run_id, error=NO_CREDITS))
    await explain(service, run_id="touched")
    await explain(service, run=run_of(run_id="never-stored", error=NO_CREDITS))
    before = now_micros()
    await record(service, run_of(run_id="touched", error=NO_CREDITS))
    await explain(service, run_id="old-1")
    assert [await service.database.write(runs.delete_older, before, 2) for _ in range(3)] == [2, 1, 0]
    assert await rows(service) == [1, 1, 1]
    assert (await get(service, "touched")).activity_status.rule == "out-of-credits"


async def test_the_retention_setting_covers_runs(start):
    service = await start(retention_days=0.1 / 86_400)
    await service.database.write(runs.put, "default", run_of(), b"", "hash", ("", ""), to_backfill=True, fetched=False)

    async def is_gone():
        return not await listed(service)

    await eventually(is_gone)


async def test_a_malformed_run_is_refused_by_its_field(service):
    malformed = {
        "run": [None],
        "run.run_id": [run_of(run_id=""), run_of(run_id="a\0b")],
        "run.workflow_id": [run_of(workflow_id="a\0")],
        "run.engine": [run_of(engine="a\nb")],
        "run.status": [pb.Run(run_id="r"), pb.Run(run_id="r", status=99), run_of(status="skipped")],
        "run.inputs_json": [run_of(inputs_json=text) for text in ("{", "[1]", '{"a": NaN}', '{"a":' * 100_000)],
        "run.end_time": [run_of(end_time={"seconds": 2**60})],
        "run.blocks[1].status": [run_of(ran("a"), pb.BlockRun(status=-1))],
        "run.blocks[0].start_time": [run_of(ran("a", start_time={"nanos": -1}))],
    }
    oversized = {
        "run": [run_of(page_html="x" * (5 << 20))],
        "run.run_id": [run_of(run_id="r" * 201)],
        "run.error_codes": [run_of(error_codes=["A"] * 21), run_of(error_codes=["A" * 101])],
        "run.blocks": [run_of(*[pb.BlockRun()] * 100_001)],
    }
    for reason, cases in (("INVALID_FIELD", malformed), ("LIMIT_EXCEEDED", oversized)):
        for field, run in [(field, run) for field, faulty in cases.items() for run in faulty]:
            with refused("INVALID_ARGUMENT", reason) as refusal:
                await record(service, run)
            assert refusal.metadata["field"] == field
    assert await listed(service) == []


async def test_an_oversized_run_is_told_its_largest_part(start):
    service = await start(max_run_bytes=1000)
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED") as refusal:
        await explain(service, run=run_of(ran("a", output="x" * 2000), page_html="<p>"))
    assert "run.blocks" in refusal.message
    assert refusal.metadata["limit"] == "1000"


@pytest.mark.parametrize(
    "run",
    [
        run_of(page_html="x" * ((4 << 20) - 40)),
        run_of(inputs_json='{"a": "' + "x" * (5 << 20) + '"}'),
        run_of(*[ran("step", output="😀" * 25)] * 50_000, ran("last", "failed")),
    ],
    ids=["page at the default limit", "inputs", "many blocks"],
)
async def test_answers_fit_a_default_client(start, run):
    service = await start(max_run_bytes=8 << 20)
    answer = await record(service, run)
    assert answer.shortened
    assert 0 < pb.GetRunResponse(run=answer).ByteSize() <= 4 << 20
    assert (answer.block_count, answer.blocks[-1:]) == (len(run.blocks), run.blocks[-1:])


class Engine:
    def __init__(self):
        self.run, self.asked = None, 0

    async def fetch(self, resources, organization, run_id):
        self.asked += 1
        return self.run


@pytest.fixture
async def with_engine(database_url, monkeypatch):
    database, workers, engine = await open_database(database_url), Workers(1), Engine()
    monkeypatch.setattr("workflow_copilot.runs.repository.fetch_run", engine.fetch)
    yield Resources(Settings(max_run_bytes=3000), database, workers, None), engine
    await workers.close()
    await database.close()


OURS = organizations.Organization(name="ours")


async def test_a_fetched_run_is_fetched_again_until_it_has_ended(with_engine):
    resources, engine = with_engine
    with pytest.raises(ServiceError, match="no run 'run-1'"):
        await repository.get(resources, OURS, "run-1")
    engine.run = run_of(status="running")
    assert (await repository.get(resources, OURS, "run-1")).status == pb.RUN_STATUS_RUNNING
    engine.run = None
    assert (await repository.get(resources, OURS, "run-1")).status == pb.RUN_STATUS_RUNNING
    engine.run = run_of(page_html="too large " * 400)
    for _ in range(2):
        run = await repository.get(resources, OURS, "run-1")
        assert (run.status, run.page_html[-1]) == (pb.RUN_STATUS_FAILED, "…")
    assert engine.asked == 4


async def test_a_recorded_run_is_never_fetched(with_engine):
    resources, engine = with_engine
    await repository.record(resources, OURS, run_of(status="running"))
    assert (await repository.get(resources, OURS, "run-1")).status == pb.RUN_STATUS_RUNNING
    assert engine.asked == 0
