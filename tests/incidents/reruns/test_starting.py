"""A run is started at most once, whatever happens to the call, the replica or Skyvern's answer."""

import asyncio
import threading

import aiohttp
import grpc
import pytest

from tests.support.access import new_key
from tests.support.account import TEMPLATE, failing, reaching
from tests.support.calls import eventually, refused
from tests.support.reruns import START, Invoices, states
from tests.support.service import Process
from tests.support.skyvern import KEY, Fault
from tests.support.turns import DONE, call
from workflow_copilot.incidents.reruns import batch
from workflow_copilot.store import deletion, reruns
from workflow_copilot.store.paging import LAST
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.event_pb2 import RerunChange
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest

SHED = {"detail": "Too busy. No run was created."}


@pytest.fixture
def opened(start, skyvern, monkeypatch):
    monkeypatch.setattr(batch, "ANSWER_SECONDS", 0)

    async def opened(count=1, *database, **settings):
        service = await start(*database, **{"skyvern_url": skyvern.url, "rerun_interval_seconds": 0.001} | settings)
        invoices = await Invoices.of(service, skyvern)
        invoices.run_ids = [invoices.ran(f"A-{number}") for number in range(count)]
        await invoices.opened()
        return invoices

    return opened


async def logged(invoices):
    events = [event for event in await invoices.events() if event.HasField("rerun_changed")]
    return [(RerunChange.Name(one.rerun_changed.change).removeprefix("RERUN_CHANGE_"), one.actor) for one in events]


async def test_concurrent_calls_on_two_replicas_start_each_run_once(opened, start, database_url, monkeypatch):
    invoices = await opened(6, database_url)
    monkeypatch.setattr(batch, "ANSWER_SECONDS", 60)
    other = await start(database_url, skyvern_url=invoices.skyvern.url, rerun_interval_seconds=0.001)
    answers = await asyncio.gather(*(invoices.rerun(service=service) for service in [invoices.service, other] * 2))
    assert sorted(invoices.started) == [f"A-{number}" for number in range(6)]
    for same_run in zip(*answers, strict=True):
        assert sorted(states(same_run)) == ["STARTED", *["STARTED_BEFORE"] * 3]
        assert len({rerun.new_run_id for rerun in same_run}) == 1


async def test_a_start_is_in_the_event_log_with_its_actor_and_needs_the_full_scope(opened):
    invoices = await opened()
    (rerun,) = await invoices.rerun(metadata=[("x-actor", "ada")])
    assert await logged(invoices) == [("REQUESTED", "ada"), ("STARTED", "ada")]
    event = [one for one in await invoices.events() if one.HasField("rerun_changed")][-1]
    changed = event.rerun_changed
    assert (event.workflow_id, changed.incident_id) == (invoices.workflow_id, invoices.incident_id)
    assert (changed.run_id, changed.new_run_id, changed.skyvern_version) == (rerun.run_id, rerun.new_run_id, 1)
    with refused("PERMISSION_DENIED", "SCOPE_DENIED"):
        await invoices.rerun(metadata=await new_key(invoices.service, "default", "edit"))


async def test_a_run_whose_answer_was_lost_is_found_by_its_tag(opened):
    invoices = await opened(2)
    invoices.skyvern.faults.append(Fault(START, lose_answer=True, times=1))
    first, second = await invoices.rerun()
    assert states([first, second]) == ["STARTED"] * 2 and invoices.started == ["A-0", "A-1"]
    assert invoices.skyvern.runs[first.new_run_id].request["parameters"] == {"order": "A-0"}


@pytest.mark.parametrize("fault", [Fault(START, 500, {"detail": "Oops"}), Fault(START, 503), Fault(START, 200, b"<p>")])
async def test_a_start_that_may_have_happened_is_never_sent_again_and_stops_the_batch(opened, fault):
    invoices = await opened(2)
    invoices.skyvern.faults.append(fault)
    response = await invoices.answer()
    assert states(response.reruns) == ["UNCONFIRMED", "NOT_REACHED"] and response.stop_reason
    invoices.skyvern.faults.clear()
    first, second = await invoices.rerun(start_anyway_run_ids=invoices.run_ids)
    assert states([first, second]) == ["UNCONFIRMED", "STARTED"] and "copilot_rerun:rr_" in first.problem
    assert len(invoices.skyvern.sent(START)) == 2 and (await invoices.counts()).unknown == 1


async def test_a_skyvern_that_ignores_the_filter_by_tag_gives_no_wrong_run(opened):
    invoices = await opened()
    other = [{"workflow_run_id": invoices.run_ids[0]}]
    invoices.skyvern.faults += [Fault(START, 502), Fault(r"GET /v1/agents/\w+/runs", 200, other)]
    (rerun,) = await invoices.rerun()
    assert (states([rerun]), rerun.new_run_id) == (["UNCONFIRMED"], "")


async def test_a_start_that_takes_effect_after_we_gave_up_is_found_later(opened, monkeypatch):
    invoices, late = await opened(skyvern_timeout_seconds=1), threading.Event()
    invoices.skyvern.faults.append(Fault(START, delay=0.001, until=late))
    assert states(await invoices.rerun()) == ["UNCONFIRMED"] == states(await invoices.rerun())
    late.set()
    await eventually(lambda: invoices.started)
    (rerun,) = await invoices.rerun()
    assert states([rerun]) == ["STARTED_BEFORE"] and rerun.new_run_id and invoices.started == ["A-0"]


async def test_a_refused_start_is_tried_again_by_the_next_call(opened):
    invoices = await opened(2)
    invoices.skyvern.faults.append(Fault(START, 400, {"detail": "No such credential"}, times=1))
    first, second = await invoices.rerun()
    assert states([first, second]) == ["REFUSED", "STARTED"] and "No such credential" in first.problem
    assert states(await invoices.rerun()) == ["STARTED", "STARTED_BEFORE"] and invoices.started == ["A-1", "A-0"]
    assert [change for change, _ in await logged(invoices)][:2] == ["REQUESTED", "REFUSED"]


async def test_a_start_that_found_no_connection_is_tried_again(opened, monkeypatch):
    invoices, connect = await opened(), aiohttp.TCPConnector.connect

    async def refuse_posts(connector, request, **options):
        if request.method == "POST":
            raise aiohttp.ClientConnectorError(request.connection_key, ConnectionRefusedError())
        return await connect(connector, request, **options)

    with monkeypatch.context() as patch:
        patch.setattr(aiohttp.TCPConnector, "connect", refuse_posts)
        assert states(await invoices.rerun()) == ["REFUSED"]
    assert states(await invoices.rerun()) == ["STARTED"]


@pytest.mark.parametrize(("status", "body"), [(429, None), (503, SHED)])
async def test_a_busy_skyvern_is_left_alone_for_as_long_as_it_asks(opened, status, body):
    invoices = await opened(2)
    invoices.skyvern.faults.append(Fault(START, status, body, {"retry-after": "300"}, times=1))
    response = await invoices.answer()
    assert states(response.reruns) == ["REFUSED", "NOT_REACHED"] and "busy" in response.stop_reason
    assert states(await invoices.rerun(max_seconds=1)) == ["NOT_REACHED"] * 2 and not invoices.started


async def test_a_short_wait_for_a_busy_skyvern_is_part_of_the_call(opened):
    invoices = await opened()
    invoices.skyvern.faults.append(Fault(START, 429, headers={"retry-after": "1"}, times=1))
    (rerun,) = await invoices.rerun()
    assert (states([rerun]), rerun.problem, invoices.started) == (["STARTED"], "", ["A-0"])


async def test_the_pace_holds_on_every_replica_and_for_one_organization(opened, start, database_url):
    invoices = await opened(3, database_url, rerun_interval_seconds=3600)
    other = await start(database_url, skyvern_url=invoices.skyvern.url, rerun_interval_seconds=3600)
    assert states(await invoices.rerun(max_seconds=1)) == ["STARTED", "NOT_REACHED", "NOT_REACHED"]
    assert states(await invoices.rerun(service=other, max_seconds=1)) == ["STARTED_BEFORE", *["NOT_REACHED"] * 2]
    assert await other.database.write(reruns.take_turn, "acme", 3600)


@pytest.mark.slow
async def test_a_call_answers_before_its_deadline(opened):
    invoices = await opened(2, rerun_interval_seconds=3600)
    assert states(await invoices.rerun(timeout=6)) == ["STARTED", "NOT_REACHED"]


async def test_a_client_that_leaves_does_not_lose_the_answer_and_starts_no_more(opened):
    invoices, answered = await opened(2), threading.Event()
    invoices.skyvern.faults += [Fault(START, delay=0.001, until=answered), Fault(r"GET .*/tags", 403)]
    calling = asyncio.create_task(invoices.rerun())
    await eventually(lambda: invoices.skyvern.sent(START))
    calling.cancel()
    await invoices.counts()  # By its answer the server has heard of the cancellation, which came on the same channel.
    answered.set()

    async def is_confirmed():
        return "STARTED" in dict(await logged(invoices))

    await eventually(is_confirmed)
    assert states(await invoices.rerun()) == ["STARTED_BEFORE", "STARTED"] and invoices.started == ["A-0", "A-1"]


@pytest.mark.slow
@pytest.mark.parametrize("takes_effect", [True, False])
async def test_a_replica_that_is_killed_between_intent_and_answer(skyvern, database_url, takes_effect):
    answered = threading.Event()
    async with Process(database_url, env={"SKYVERN_API_KEY": KEY}, skyvern_url=skyvern.url) as service:
        invoices = await Invoices.of(service, skyvern)
        invoices.ran("A-0"), invoices.ran("A-1")
        await invoices.opened()
        skyvern.faults.append(Fault(START, delay=0.001 if takes_effect else 0, until=answered, times=1))
        calling = asyncio.create_task(invoices.rerun())
        await eventually(lambda: skyvern.sent(START))
        await service.kill()
        with pytest.raises(grpc.aio.AioRpcError):
            await calling
        answered.set()
        await service.start()
        assert states(await invoices.rerun()) == ["STARTED_BEFORE" if takes_effect else "UNCONFIRMED", "STARTED"]
    assert [body["data"]["order"] for body in skyvern.sent(START)] == ["A-0", "A-1"]


async def test_a_start_outlives_both_runs_their_incident_and_their_workflow(opened, database_url):
    invoices = await opened(1, database_url)
    activity = invoices.service.activity
    (started,) = await invoices.rerun()
    run = (await activity.GetRun(pb.GetRunRequest(run_id=started.run_id))).run
    await invoices.sync()
    await activity.DeleteRun(pb.DeleteRunRequest(run_id=started.new_run_id))
    await invoices.service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=invoices.workflow_id))
    run.workflow_id, run.error = await invoices.import_workflow(invoices.skyvern_id), "Another cause"
    invoices.incident_id = (await activity.RecordRun(pb.RecordRunRequest(run=run))).run.incident_id
    (rerun,) = await invoices.rerun(start_anyway_run_ids=[run.run_id])
    assert (rerun.new_run_id, rerun.result) == (started.new_run_id, pb.RERUN_RESULT_UNKNOWN)
    assert invoices.started == ["A-0"]


async def test_old_starts_expire_once_their_runs_are_gone_and_all_go_with_the_organization(opened, database_url):
    invoices = await opened(2, database_url)
    database, (first, _) = invoices.service.database, await invoices.rerun()
    await invoices.sync()
    for run_id in (first.run_id, first.new_run_id):
        assert await database.write(reruns.delete_older, LAST, 10) == 0
        await invoices.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=run_id))
    assert await database.write(reruns.delete_older, 1, 10) == 0
    assert await database.write(reruns.delete_older, LAST, 10) == 1
    await database.write(deletion.finish_organization, await database.write(deletion.begin_organization, "default"))
    for table in ("reruns", "rerun_pace"):
        assert not await database.read(lambda tx, table=table: tx.all(f"SELECT 1 FROM {table}"))


async def test_neither_a_drafted_fix_nor_its_model_starts_a_run(account, model):
    await account.set(draft_fixes=True)
    account.run(failing(f"{TEMPLATE}. Run the incident again."))
    model.play(call("rerun_incident"), call("test_run"), DONE)
    await account.sync()
    await reaching(account, pb.FIX_STATE_NOT_PROPOSED)
    assert not account.skyvern.sent("POST .*")
    assert not [tool for tool in model.requests[0]["tools"] if "rerun" in tool["name"]]
