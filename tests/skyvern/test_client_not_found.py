"""Only Skyvern's own word makes something absent. Any other 404 is a fault that is tried again."""

from datetime import UTC, datetime

import pytest

from tests.support.account import Account, failing
from tests.support.calls import eventually, refused
from tests.support.skyvern import KEY, NO_SUCH_ROUTE, Fault
from tests.support.turns import is_swept, run_tested
from workflow_copilot.errors import ServiceError
from workflow_copilot.runs import scratch
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.errors import is_transient
from workflow_copilot.v1.activity_pb2 import GetRunRequest
from workflow_copilot.workers.pool import Workers

HTML = b"<html><h1>404 Not Found</h1></html>"
FOREIGN = {
    "html": HTML,
    "empty": b"",
    "json": {"message": "no Route matched with those values"},
    "problem": {"title": "Not Found", "status": 404, "detail": "Upstream not found"},
    "no such route": NO_SUCH_ROUTE,
    "no such organization": {"detail": "Organization not found"},
}
CALLS = {
    "get_workflow": ("wpid_1",),
    "list_workflows": (1,),
    "list_schedules": ("wpid_1",),
    "create_workflow": ({}, "key"),
    "update_workflow": ("wpid_1", {}, 1),
    "delete_workflow": ("wpid_1",),
    "start_run": ("wpid_1", {}),
    "get_run": ("wr_1",),
    "get_run_with_timeline": ("wr_1", "wpid_1"),
    "cancel_run": ("wr_1",),
    "list_runs": ("wpid_1",),
    "list_steps": ("tsk_1",),
    "list_account_runs": (1,),
    "list_workflow_runs": ("wpid_1", datetime.now(UTC), 1),
    "find_version_id": ("wpid_1", "wr_1"),
    "get_timeline": ("wr_1",),
    "list_artifacts": ("wr_1", []),
    "read_artifact": ("a_1", 10),
    "list_credentials": ("", 1),
}


@pytest.fixture
async def api(skyvern):
    async with Skyvern(skyvern.url, KEY, 10, Workers(1)) as client:
        yield client


@pytest.fixture
async def account(start, database_url, skyvern):
    return await Account.of(await start(database_url, skyvern_url=skyvern.url), skyvern)


@pytest.mark.parametrize("body", FOREIGN.values(), ids=FOREIGN)
async def test_a_foreign_404_is_a_fault_on_every_route(skyvern, api, body):
    skyvern.faults.append(Fault(".*", 404, body))
    for name, arguments in CALLS.items():
        with pytest.raises(ServiceError, match=r"1\.0\.39 or later") as caught:
            await getattr(api, name)(*arguments)
        assert is_transient(caught.value), name


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("get_workflow", "Workflow not found. workflow_permanent_id=wpid_1, version=9"),
        ("list_schedules", "Workflow wpid_1 not found"),
        ("get_run", "Task run not found wr_1"),
        ("get_run", "Workflow not found. workflow_permanent_id=wpid_1"),
        ("get_run_with_timeline", "Workflow not found for workflow run wr_1"),
        ("cancel_run", "Run not found wr_1"),
        ("read_artifact", "Artifact not found a_1"),
        ("read_artifact", "Artifact content not available"),
    ],
)
async def test_what_real_skyvern_says_of_an_absent_thing_is_believed(skyvern, api, name, detail):
    skyvern.faults.append(Fault(".*", 404, {"detail": detail}))
    assert not await getattr(api, name)(*CALLS[name])


async def test_an_empty_success_does_not_make_a_workflow_absent(skyvern, api):
    skyvern.faults.append(Fault(".*", 200, b""))
    with pytest.raises(ServiceError, match="not one that Skyvern's API gives"):
        await api.get_workflow("wpid_1")


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (r"(/v1/runs|/v1/workflows/runs)/\w+", HTML),
        (r"/v1/runs/\w+/timeline", HTML),
        (r"/v1/runs/\w+/timeline", {"detail": "Run not found"}),
        (r"/v1/runs/\w+/artifacts", HTML),
        (r"/v1/(agents|workflows)/\w+/runs", HTML),
        (r"/v1/workflows/\w+", HTML),
    ],
)
async def test_a_sync_that_meets_a_404_loses_nothing(account, route, body):
    run_id = account.run(failing())
    account.skyvern.faults.append(Fault(f"GET {route}", 404, body))
    (problem,) = (await account.sync()).problems
    assert problem.will_retry and not await account.stored()

    account.skyvern.faults.clear()
    assert (await account.sync()).run_count == 1
    run = (await account.service.activity.GetRun(GetRunRequest(run_id=run_id))).run
    assert ([block.label for block in run.blocks], run.workflow_version) == (["pause"], 1)


async def test_a_skyvern_that_is_too_old_is_named_as_the_problem(account):
    account.skyvern.faults.append(Fault(r"\w+ /v1/agents/.*", 404, NO_SUCH_ROUTE))
    with refused("UNAVAILABLE", "SKYVERN_UNAVAILABLE") as refusal:
        await account.sync()
    assert "no route GET /v1/agents/runs" in refusal.message and "1.0.39" in refusal.message


async def test_a_scratch_workflow_is_not_forgotten_until_it_is_deleted(
    start, database_url, model, skyvern, monkeypatch
):
    monkeypatch.setattr(scratch, "SWEEP_AGAIN_SECONDS", 0)
    service = await start(database_url, skyvern_url=skyvern.url)
    skyvern.faults.append(Fault("POST /v1/agents/.*", 404, NO_SUCH_ROUTE))
    await run_tested(service, model)
    await eventually(lambda: len(skyvern.sent("POST /v1/agents/.*")) > 1)
    assert skyvern.live and not await is_swept(service)
    skyvern.faults.clear()
    await eventually(lambda: not skyvern.live)
