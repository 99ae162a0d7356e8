"""Earlier tries of a run count, and of several runs with the same inputs only one is started."""

import pytest

from tests.support.reruns import INVOICES, START, Invoices, reasons, states, went
from tests.support.skyvern import Fault, Reading, ago
from workflow_copilot.incidents.reruns import batch
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow import load


@pytest.fixture
async def invoices(start, skyvern):
    return await Invoices.of(await start(skyvern_url=skyvern.url, rerun_interval_seconds=0.001), skyvern)


async def test_a_rerun_that_failed_is_started_in_place_of_its_first_run(invoices):
    first = invoices.ran("A-1")
    await invoices.opened()
    invoices.skyvern.outcomes = [[went("A-1", "read")]]
    (started,) = await invoices.rerun()
    await invoices.sync()
    before, again = await invoices.rerun()
    assert states([before, again]) == ["STARTED_BEFORE", "STARTED"] and before.result == pb.RERUN_RESULT_FAILED
    assert (again.run_id, again.earlier_run_ids, invoices.started) == (started.new_run_id, [first], ["A-1"] * 2)


async def test_what_the_first_try_posted_holds_a_rerun_that_failed_sooner(invoices):
    first = invoices.ran("A-1", "confirm")
    invoices.skyvern.runs[first].created_at = invoices.skyvern.runs[first].finished_at = ago(days=3)
    await invoices.opened("confirm")
    invoices.skyvern.outcomes = [[went("A-1", "read")]]
    await invoices.rerun(start_anyway_run_ids=[first])
    await invoices.opened("read")
    (rerun,) = await invoices.rerun()
    assert reasons(rerun) == ["REPEATS_WRITE"] and rerun.effects[0].run_id == first

    await invoices.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=first))
    (rerun,) = await invoices.rerun()
    assert reasons(rerun) == ["INCOMPLETE_RECORD"] and first in rerun.holds[0].description


@pytest.mark.parametrize("is_synced", [True, False])
@pytest.mark.parametrize("reading", [went("A-1"), went("A-1", "confirm"), Reading("running")], ids=lambda r: r.status)
async def test_a_run_that_someone_has_started_again_by_hand_is_held(invoices, reading, is_synced):
    invoices.ran("A-1"), invoices.ran("A-2")
    await invoices.opened()
    by_hand = invoices.ran("A-1")
    invoices.skyvern.runs[by_hand].readings = [reading]
    if is_synced:
        await invoices.sync()
    held, _ = await invoices.rerun()
    assert reasons(held) == ["SAME_INPUTS"] and by_hand in held.holds[0].description and invoices.started == ["A-2"]


async def test_a_run_by_hand_is_recognized_though_the_fix_added_an_input(invoices):
    invoices.ran("A-1")
    await invoices.opened()
    fixed, added = load(INVOICES), {"key": "tries", "workflow_parameter_type": "integer", "default_value": 3}
    fixed["workflow_definition"]["parameters"].append({"parameter_type": "workflow", **added})
    invoices.skyvern.save(fixed, invoices.skyvern_id)
    invoices.skyvern.runs[invoices.ran("A-1", "")].request["parameters"]["tries"] = 3
    assert list(map(reasons, await invoices.rerun())) == [["SAME_INPUTS"]]


async def test_of_many_runs_with_the_same_inputs_only_the_latest_is_started(invoices):
    for _ in range(5):
        invoices.ran("A-1")
    await invoices.opened()
    assert states(await invoices.rerun()) == [*["HELD"] * 4, "STARTED"]
    assert states(await invoices.rerun()) == [*["HELD"] * 4, "STARTED_BEFORE"] and invoices.started == ["A-1"]


async def test_what_a_twin_posted_counts_unless_a_good_run_came_between(invoices):
    invoices.ran("A-1", "confirm"), invoices.ran("A-1")
    invoices.ran("A-2", "confirm"), invoices.ran("A-2", ""), invoices.ran("A-2")
    await invoices.opened()
    assert list(map(reasons, await invoices.rerun())) == [["REPEATS_WRITE"], []]


async def test_a_twin_whose_start_is_unconfirmed_holds_the_others(invoices, monkeypatch):
    monkeypatch.setattr(batch, "ANSWER_SECONDS", 0)
    earlier, _ = invoices.ran("A-1"), invoices.ran("A-1")
    await invoices.opened()
    invoices.skyvern.faults.append(Fault(START, 502, times=1))
    await invoices.rerun(run_ids=[earlier], start_anyway_run_ids=[earlier])
    assert states(await invoices.rerun()) == ["UNCONFIRMED", "HELD"]


async def test_twins_of_a_workflow_that_only_reads_are_all_started(invoices):
    invoices.skyvern.save(load(INVOICES.replace("POST", "GET")), invoices.skyvern_id)
    invoices.ran("A-1"), invoices.ran("A-1"), invoices.ran("A-1", "")
    await invoices.opened()
    assert states(await invoices.rerun()) == ["STARTED"] * 2
