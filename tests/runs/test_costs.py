"""GetCosts: what each block costs over the stored runs, and whether it always does the same."""

import grpc
import pytest

from tests.support.costs import TEXT, Shop, click, fill
from tests.support.skyvern import Fault
from tests.support.turns import DONE, call, send, told
from workflow_copilot.runs.costs import measure, report
from workflow_copilot.runs.costs.text import describe_report
from workflow_copilot.runs.costs.totals import total_of
from workflow_copilot.skyvern.placeholders import mask
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.costs_pb2 import SAMENESS_SAME, SAMENESS_UNKNOWN, SAMENESS_UNSPECIFIED, SAMENESS_VARIES
from workflow_copilot.workflow import apply_edits, parse_edits


@pytest.fixture
async def shop(account):
    return await Shop.of(account)


def by_label(found):
    return {block.label: block for block in found.blocks}


async def test_each_block_has_its_mean_and_cancelled_steps_count(shop):
    shop.run(shop.task("find", click("A"), seconds=10, tokens=[100, 50]), shop.block("post", "http_request", seconds=1))
    shop.run(shop.task("find", click("A"), seconds=20, tokens=[150]), shop.block("post", "http_request", seconds=3))
    found = await shop.costs()
    find, post = by_label(found)["find"], by_label(found)["post"]
    assert (find.run_count, find.cost.seconds, find.cost.model_steps, find.cost.tokens) == (2, 15, 1.5, 150)
    assert not find.cost.HasField("dollars")
    assert (post.cost.seconds, post.cost.model_steps, post.sameness) == (2, 0, SAMENESS_UNSPECIFIED)
    assert "A mean run: 17 seconds, 1.5 model steps, 150 tokens." in describe_report(found)
    assert by_label(found)["open"].note == "none of these runs came to it"


async def test_steps_are_fetched_once_and_not_by_sync_and_go_with_their_run(either_account, skyvern):
    shop = await Shop.of(either_account)
    run_id = shop.run(shop.task("find", fill("pw", "hunter2-hunter2", type="password"), fill("q", "Borealis")))
    await shop.account.sync()
    assert not skyvern.sent("GET .*/steps")
    first = await shop.costs()
    skyvern.requests.clear()
    assert await shop.costs(sync=False) == first
    assert not skyvern.requests

    async def kept(tx):
        return [row["measure"] for row in await tx.all("SELECT measure FROM run_costs")]

    (stored,) = await shop.account.service.database.read(kept)
    assert b"hunter2" not in stored and b"orealis" not in stored
    await shop.account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=run_id))
    assert not await shop.account.service.database.read(kept)


ROW = "/table[1]/tr[{}]/td[1]/a[1]"


@pytest.mark.parametrize(
    ("first", "second", "sameness"),
    [
        ([fill("q", "A-1"), click("Search")], [fill("q", "B-2"), click("Search")], SAMENESS_SAME),
        ([fill("q", "Order a-1.")], [fill("q", "Order b-2.")], SAMENESS_SAME),
        ([fill("q", "A-1")], [fill("q", "A-1")], SAMENESS_SAME),  # A constant may happen to equal an input.
        ([click("A-1", ROW.format(1))], [click("B-2", ROW.format(4))], SAMENESS_SAME),
        ([click("Get", ROW.format(1), href="/A-1")], [click("Get", ROW.format(4), href="/B-2")], SAMENESS_SAME),
        ([click("Go", "/a[1]", id="go")], [click("Go", "/div[1]/a[1]", id="go")], SAMENESS_SAME),
        ([fill("u", "placeholder_Ab12_username")], [fill("u", "placeholder_Zz99_username")], SAMENESS_SAME),
        ([click("Go")], [click("Go") | {"status": "failed"}, {"action_type": "wait"}, click("Go")], SAMENESS_SAME),
        ([], [], SAMENESS_SAME),
        ([click("Get", ROW.format(1))], [click("Get", ROW.format(4))], SAMENESS_UNKNOWN),
        ([click("X-7", ROW.format(1))], [click("Y-8", ROW.format(1))], SAMENESS_UNKNOWN),
        ([{"action_type": "click"}], [{"action_type": "click"}], SAMENESS_UNKNOWN),
        ([click("Approve", "/a[1]")], [click("Reject", "/a[2]")], SAMENESS_VARIES),
        ([click("Go")], [click("Accept cookies"), click("Go")], SAMENESS_VARIES),
        ([click("Go")], [fill("q", "B-2")], SAMENESS_VARIES),
        ([fill("q", "Monday")], [fill("q", "Friday")], SAMENESS_VARIES),
        ([fill("q", "A-15")], [fill("q", "B-25")], SAMENESS_VARIES),
        ([fill("from", "A-1")], [fill("to", "B-2")], SAMENESS_VARIES),
    ],
)
async def test_a_block_does_the_same_if_only_its_inputs_differ(shop, first, second, sameness):
    shop.run(shop.task("find", *first), number="A-1")
    shop.run(shop.task("find", *second), number="B-2")
    find = by_label(await shop.costs())["find"]
    assert find.sameness == sameness, find.note
    assert sameness != SAMENESS_SAME or "the same in 2 runs, with 2 sets of inputs" in find.note


async def test_a_loop_counts_every_pass_and_one_run_proves_nothing(shop, skyvern):
    def loop(*numbers):
        passes = [shop.task("open", click(n, ROW.format(n)), seconds=5, current_value=str({"id": n})) for n in numbers]
        return shop.block("each", "for_loop", seconds=5 * len(numbers) + 1, children=passes[::-1])

    shop.run(loop(*"ABCDEFGHIJKL"))
    found = await shop.costs()
    inner = by_label(found)["open"]
    assert (inner.cost.seconds, inner.cost.tokens, len(skyvern.sent("GET .*/steps"))) == (60, 1200, measure.MAX_PASSES)
    assert (inner.sameness, inner.loop_label) == (SAMENESS_UNKNOWN, "each")
    assert (found.total.seconds, total_of(found, ["each"]).tokens, total_of(found, ["open"]).seconds) == (61, 1200, 60)
    shop.run(loop("5", "6"))
    assert by_label(await shop.costs())["open"].sameness == SAMENESS_SAME


async def test_a_value_from_an_earlier_block_is_an_input(shop):
    for name in ("Ann", "Bo"):
        shop.run(
            shop.task("find", output={"extracted_information": {"name": name}}), shop.task("open", fill("q", name))
        )
    assert by_label(await shop.costs())["open"].sameness == SAMENESS_SAME


async def test_a_parameter_that_was_renamed_is_still_an_input(shop):
    shop.run(shop.task("find", fill("q", "A-1")), number="A-1")
    shop.save(TEXT.replace("number", "order"))
    shop.run(shop.task("find", fill("q", "B-2")), order="B-2")
    assert by_label(await shop.costs())["find"].sameness == SAMENESS_SAME


async def test_a_failure_costs_but_is_not_compared_and_a_rare_block_saves_little(shop):
    shop.run(shop.task("find", click("Go")), shop.task("open", tokens=[1000]))
    shop.run(shop.task("find", click("Go")))
    shop.run(shop.task("find", click("No"), click("No"), tokens=[400], status="failed"), status="failed")
    found = await shop.costs()
    find = by_label(found)["find"]
    assert (find.failed_count, find.cost.tokens, find.sameness, find.compared_run_count) == (1, 200, SAMENESS_SAME, 2)
    assert (found.failed_run_count, total_of(found, ["open"]).tokens) == (1, 500)


async def test_a_block_is_followed_through_a_rename_and_a_placeholder_but_not_an_edit(shop):
    for _ in range(2):
        shop.run(shop.task("find", click("Go")), shop.block("post", "http_request"))
    renamed = by_label(await shop.costs(mask(TEXT).replace("label: find", "label: look")))
    assert (renamed["look"].run_count, renamed["look"].sameness) == (2, SAMENESS_SAME)
    assert "__MASKED_" in mask(TEXT) and not renamed["post"].edited_since
    edited = TEXT.replace("Find the order", "Cancel the order")
    find = by_label(await shop.costs(edited))["find"]
    assert (find.edited_since, find.cost.tokens, find.sameness) == (True, 100, SAMENESS_UNKNOWN)

    shop.save(edited)
    shop.run(shop.task("find", click("Cancel"), tokens=[700]))
    find = by_label(await shop.costs(edited))["find"]
    assert (find.edited_since, find.run_count, find.cost.tokens) == (False, 1, 700)
    code = TEXT.replace("navigation, navigation_goal: Find", "code, code: Find")
    assert by_label(await shop.costs(code))["find"].note == "it is newer than these runs"


async def test_a_block_keeps_its_costs_when_a_fallbacks_join_takes_its_label(shop):
    text = TEXT.replace("navigation_goal: Find", "data_extraction_goal: Read it., navigation_goal: Find")
    text = text.replace("find, block_type: navigation", "find, block_type: task")
    shop.save(text)
    ran = shop.task("find", tokens=[300])
    ran["block"]["block_type"] = "task"
    shop.run(ran)
    edit = {"op": "try_code_first", "first": "find", "block": {"label": "fast", "code": "await page.reload()"}}
    found = by_label(await shop.costs(apply_edits(text, parse_edits([edit]))))
    assert (found["find_by_model"].cost.tokens, found["find"].note) == (300, "it is newer than these runs")


async def test_the_sample_is_bounded_and_keeps_completed_runs(shop, monkeypatch):
    monkeypatch.setattr(report, "MAX_RUNS", 4)
    for status in ["completed"] * 3 + ["failed"] * 5:
        shop.run(shop.task("find", status=status), status=status)
    found = await shop.costs()
    assert (found.stored_run_count, found.run_count, found.failed_run_count) == (8, 4, 2)


async def test_without_skyvern_there_are_seconds_and_a_note_and_the_next_call_tries_again(shop, skyvern):
    shop.run(shop.task("find", seconds=7))
    await shop.account.sync()
    skyvern.faults.append(Fault("GET .*/steps", 503))
    found = await shop.costs(sync=False)
    cost = by_label(found)["find"].cost
    assert (cost.seconds, cost.HasField("tokens")) == (7, False)
    assert "missing for 1 run: Skyvern is busy or failing" in found.notes[0]
    skyvern.faults.clear()
    assert by_label(await shop.costs(sync=False))["find"].cost.tokens == 100


async def test_a_recorded_run_has_only_what_it_was_given(shop, skyvern):
    blocks = [pb.BlockRun(label="find", start_time={"seconds": 5}, end_time={"seconds": 9}), pb.BlockRun(label="post")]
    run = pb.Run(run_id="own", workflow_id=shop.workflow_id, status=pb.RUN_STATUS_COMPLETED, blocks=blocks)
    await shop.account.service.activity.RecordRun(pb.RecordRunRequest(run=run))
    skyvern.requests.clear()
    found = await shop.costs(sync=False)
    assert "A mean run: 4 seconds." in describe_report(found)
    assert "only Skyvern's runs have steps" in found.notes[0] and not skyvern.requests
    assert not by_label(found)["post"].cost.ListFields()


async def test_no_runs_and_a_text_that_is_no_workflow_are_told(shop):
    assert "No ended run" in describe_report(await shop.costs())[0]
    with pytest.raises(grpc.aio.AioRpcError, match="workflow_yaml"):
        await shop.costs("title: [")


async def test_a_task_v2_has_the_steps_of_its_tasks_and_the_thoughts_of_its_planner(shop):
    shop.save(text := TEXT.replace("navigation, navigation_goal: Find", "task_v2, prompt: Find"))
    plan = {"workflow_run_id": "wr_child", "task_id": "tsk_v2_1", "input_token_count": 30, "thought_cost": 0.5}
    thought = {"type": "thought", "attempt": 1, "block": None, "thought": plan, "children": []}
    run_id = shop.run(thought, shop.task("navigation_Ab1cD", click("Go"), tokens=[100, 20], workflow_run_id="wr_child"))
    output = {"find_output": {"task_id": "tsk_v2_1", "status": "completed"}}
    shop.skyvern.runs[run_id].readings[0].fields = {"output": output}
    cost = by_label(await shop.costs(text))["find"].cost
    assert (cost.model_steps, cost.tokens, cost.dollars) == (3, 150, 0.5)


async def test_the_model_reads_the_same_table(shop, model):
    shop.run(shop.task("find", tokens=[4321]))
    await shop.account.sync()
    model.play(call("read_costs"), DONE)
    await send(shop.account.service, workflow_id=shop.workflow_id)
    assert "4,321  one run cannot show" in told(model.requests[-1])
