"""BackfillActivityStatuses: its progress, its concurrency, and what it skips."""

import asyncio

import pytest

from tests.support.calls import collect, eventually
from tests.support.runs import NO_CREDITS, answers_held, run_of, verdict
from workflow_copilot.runs.explain import explainer
from workflow_copilot.store import organizations, runs
from workflow_copilot.store.paging import LAST
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest


async def record(service, *many):
    for run in many:
        await service.activity.RecordRun(pb.RecordRunRequest(run=run))


def numbered(count, **fields):
    return [run_of(run_id=f"run-{number}", **fields) for number in range(count)]


def backfill(service, **fields):
    return service.activity.BackfillActivityStatuses(pb.BackfillActivityStatusesRequest(**fields))


async def progress(service, **fields):
    return [(step.run_id, step.done, step.failed, step.total) for step in await collect(backfill(service, **fields))]


async def test_it_explains_what_has_ended_and_goes_on_with_what_is_left(either_service, model):
    await record(
        either_service,
        run_of(run_id="unlucky"),
        run_of(run_id="by-model"),
        run_of(run_id="by-rule", error=NO_CREDITS),
        run_of(run_id="running", status="running"),
        run_of(run_id="a-test", copilot_test=True),
    )
    model.play(verdict(), Step(status=401), verdict())
    first = [("", 0, 0, 3), ("by-rule", 1, 0, 3), ("by-model", 2, 0, 3), ("unlucky", 3, 1, 3)]
    assert await progress(either_service, concurrency=1) == first
    assert await progress(either_service) == [("", 0, 0, 1), ("unlucky", 1, 0, 1)]
    assert await progress(either_service) == [("", 0, 0, 0)]
    assert await progress(either_service, force=True, max_runs=1) == [("", 0, 0, 1), ("by-rule", 1, 0, 1)]
    assert len(model.requests) == 3


@pytest.mark.parametrize("force", [False, True])
async def test_it_visits_each_run_of_a_workflow_once_over_several_pages(either_service, monkeypatch, force):
    monkeypatch.setattr(explainer, "MAX_SIZE", 3)
    workflow_id = (await either_service.workflows.CreateWorkflow(CreateWorkflowRequest())).workflow.workflow_id
    ours = numbered(10, error=NO_CREDITS, workflow_id=workflow_id)
    await record(either_service, *ours, run_of(run_id="of-no-workflow"))
    _, *steps = await collect(backfill(either_service, workflow_id=workflow_id, force=force))
    assert sorted(step.run_id for step in steps) == [run.run_id for run in ours]
    assert {step.activity_status.rule for step in steps} == {"out-of-credits"}


@pytest.mark.parametrize(("asked", "expected"), [(0, 4), (2, 2), (1000, 16)])
async def test_concurrency_is_bounded_and_a_caller_who_leaves_starts_no_more(service, model, asked, expected):
    await record(service, *numbered(20))
    model.script = lambda _: Step(fault="pings")
    call = backfill(service, concurrency=asked)
    await eventually(lambda: model.open_calls >= expected)
    await asyncio.sleep(0.1)
    call.cancel()
    await asyncio.sleep(0.1)
    assert len(model.requests) == expected


async def test_runs_that_are_erased_meanwhile_are_passed_over(service, model):
    await record(service, *numbered(3))
    model.play(verdict())
    with answers_held():
        steps = asyncio.create_task(progress(service, concurrency=1))
        await eventually(lambda: model.requests)
        await service.database.write(runs.delete_older, LAST, 10)
    assert await steps == [("", 0, 0, 3), ("run-2", 1, 0, 3)]


async def test_it_obeys_the_switch(service):
    await record(service, run_of(error=NO_CREDITS))
    await service.database.write(organizations.update, "default", activity_status=False)
    (only,) = await collect(backfill(service))
    assert only.activity_status.source == pb.ACTIVITY_SOURCE_DISABLED
    assert await progress(service, override_disabled=True) == [("", 0, 0, 1), ("run-1", 1, 0, 1)]
