"""What resolves an incident, and what opens it again."""

import asyncio
import itertools
import random

import pytest

from tests.support.account import failing
from tests.support.calls import eventually
from tests.support.history import MUTED, OPEN, RESOLVED, History, edit, executions, publish, roll_back
from tests.support.lock_order import out_of_order, watch_locks
from tests.support.runs import ran
from tests.support.sketch import block, fork, loop, workflow
from tests.support.turns import WORKFLOW, waiting
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.incidents import review
from workflow_copilot.store import incidents, workflows
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import Workflow
from workflow_copilot.workflow import load


def branching(seconds=1, other=1, **settings):
    return workflow(
        fork("choose", "{{ 1 }}", "post", "skip"),
        block("post", wait_sec=seconds),
        block("skip", wait_sec=other),
        **settings,
    )


@pytest.mark.parametrize(
    ("text", "path", "state"),
    [
        (branching(2), "choose post", RESOLVED),
        (branching(2), "choose skip", OPEN),
        (branching(2), "choose post:skipped", OPEN),
        (branching(2), "choose post:failed", OPEN),
        (branching(2), "choose post post:terminated post", OPEN),
        (branching(2), "", OPEN),
        (branching(description="Better"), "choose skip", OPEN),
        (branching(description="Better"), "choose post", RESOLVED),
        (branching(other=2), "choose post", RESOLVED),
        (branching(proxy_location="RESIDENTIAL_GB"), "choose post", RESOLVED),
    ],
    ids=range(10),
)
async def test_only_a_good_run_through_the_block_that_failed_resolves_it(service, text, path, state):
    history = await History.of(service, branching())
    await history.fails("post", 1)
    await edit(history, text)
    run_id = await history.completes(path, 2)
    incident = await history.incident()
    assert (incident.state, incident.resolving_run_id) == (state, run_id if state == RESOLVED else "")


async def test_it_waits_for_a_run_in_which_the_loop_has_items(service):
    def looping(label):
        return workflow(loop("each", "rows", block(label), complete_if_empty=True))

    history = await History.of(service, looping("post"))
    await history.fails("post", 1)
    await edit(history, looping("send"))
    for _ in range(2):
        await history.completes("each", 2)
    assert await history.changes() == ["OPENED"]
    await history.completes("each send", 2)
    assert await history.changes() == ["OPENED", "RESOLVED"]


async def test_a_failure_outside_any_block_needs_a_change_that_has_an_effect(service):
    history = await History.of(service, branching())
    await history.fails("", 1)
    await edit(history, branching(description="Better"))
    await history.completes("choose skip", 2)
    assert (await history.incident()).state == OPEN
    await edit(history, branching(other=2))
    await history.completes("choose skip", 3)
    assert (await history.incident()).state == RESOLVED


async def test_a_run_that_went_wrong_outside_any_block_needs_one_that_goes_the_same_way(service):
    history = await History.of(service, branching())
    await history.record(*executions("choose post:running"), version=1, status="timed_out")
    await edit(history, branching(max_elapsed_time_minutes=90))
    await history.completes("choose skip", 2)
    assert (await history.incident()).state == OPEN
    await history.completes("choose post", 2)
    assert (await history.incident()).state == RESOLVED


async def test_a_broken_rule_needs_its_block_to_run_and_keep_it_under_whatever_label(service):
    def counting(label, value):
        count = block(label, "code", code=f"return {{'rows': {value}}}")
        return workflow(fork("choose", "{{ 1 }}", label, "skip"), count, block("skip"))

    async def counts(label, rows, version):
        count = ran(label, block_type="code", output=f'{{"rows": {rows}}}')
        await history.record(ran("choose", block_type="conditional"), count, version=version)
        return (await history.incident()).state

    history = await History.of(service, counting("read", 0))
    rules = "always: [{name: some, after: read, that: read_output.rows > 0}]"
    await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=history.workflow_id, yaml=rules))
    assert await counts("read", 0, 1) == OPEN
    await edit(history, counting("count", 0))
    assert await counts("count", 0, 2) == OPEN
    await edit(history, counting("tally", 1))
    await history.completes("choose skip", 3)
    assert (await history.incident()).state == OPEN
    assert await counts("tally", 1, 3) == RESOLVED


async def test_without_the_texts_the_versions_number_and_the_blocks_label_decide(service):
    history = await History.of(service, branching())
    await history.fails("post", engine_version=4)
    for path, version in (("choose post", 4), ("choose skip", 5), ("choose post", 0)):
        await history.completes(path, engine_version=version)
    assert (await history.incident()).state == OPEN
    await history.completes("choose post", engine_version=5)
    assert (await history.incident()).state == RESOLVED


async def test_a_run_that_fell_back_resolves_only_what_its_code_has_no_part_in(either_service):
    def with_fallback(selector, seconds):
        return workflow(
            block("read", "code", code=f"await page.click({selector!r})", continue_on_failure=True),
            fork("check", "{{ read_output.status == 'failed' }}", "agent", "post", next_block_label="post"),
            block("agent", "navigation", navigation_goal="Click"),
            block("post", wait_sec=seconds),
        )

    async def states():
        return {one.failed_block_label: one.state for one in await history.incidents()}

    history = await History.of(either_service, with_fallback("#a", 1))
    code = ran("read", "failed", block_type="code", failure_reason="No such element")
    fell_back = [code, ran("check", block_type="conditional"), ran("agent", block_type="navigation"), ran("post")]
    await history.fails("post", 1)
    await history.record(*fell_back, version=1)
    await edit(history, with_fallback("#b", 2))
    await history.record(*fell_back, version=2)
    assert await states() == {"read": OPEN, "post": RESOLVED}
    await edit(history, with_fallback("#c", 2))
    await history.completes("read check post", 3)
    assert await states() == {"read": RESOLVED, "post": RESOLVED}


@pytest.mark.slow
async def test_the_state_is_the_same_in_any_order_of_arrival(service):
    texts = [branching(), branching(2), branching(2, description="Same"), branching(), branching(3)]
    runs = list(itertools.product(["bad", "choose post", "choose skip"], range(1, 6)))
    chance, seen = random.Random(3), set()
    for _ in range(12):
        chosen, states = list(enumerate(chance.sample(runs, 3), 1)), set()
        chosen.append((4, ("bad", 1)))
        for _ in range(3):
            history = await History.of(service, texts[0])
            for text in texts[1:]:
                await edit(history, text)
            for minute, (path, version) in chance.sample(chosen, len(chosen)):
                record = history.fails("post", version, end_time={"seconds": 60 * minute}) if path == "bad" else None
                await (record or history.completes(path, version, end_time={"seconds": 60 * minute}))
            states.add((await history.incident()).state)
        assert len(states) == 1, chosen
        seen |= states
    assert seen == {OPEN, RESOLVED}


async def test_a_late_failure_of_the_text_that_seemed_fixed_reopens_it(service):
    history = await History.of(service, branching())
    await history.fails("post", 1)
    await edit(history, branching(2))
    await edit(history, branching(2, description="Same"))
    await history.completes("choose post", 3)
    await history.fails("post", 1)
    assert await history.changes() == ["OPENED", "RESOLVED"]
    await history.fails("post", 3)
    assert await history.changes() == ["OPENED", "RESOLVED", "REOPENED"]


async def resolved(account):
    """Fail on Skyvern's version 1, and resolve that with version 2."""
    account.run(failing())
    await account.sync()
    await publish(account, waiting(9))
    account.run()
    incident = await account.incident()
    assert incident.state == RESOLVED
    return incident


async def test_a_rollback_reopens_it_until_a_later_fix_runs(either_account, monkeypatch):
    account, locks = either_account, watch_locks(monkeypatch)
    await account.set(draft_fixes=True)
    await resolved(account)
    await roll_back(account)
    assert (await account.changes())[-1] == "REOPENED"
    account.run()
    account.run(version=2)
    incident = await account.incident()
    assert (incident.state, incident.restored_version.engine_version) == (OPEN, 3)
    assert "back to a text that failed, in version 3 in Skyvern" in "".join(describe(incident, Workflow()))
    await publish(account, waiting(8))
    assert (await account.incident()).state == OPEN
    account.run()
    assert (await account.incident()).state == RESOLVED
    assert ("workflows", "incidents") in locks and not out_of_order(locks)


async def test_only_publishing_a_text_that_is_the_same_where_it_failed_reopens_it(account):
    await resolved(account)
    await publish(account, waiting(10))
    await edit(account, WORKFLOW.replace("Report", "Other") + "    - {block_type: wait, label: more, wait_sec: 1}\n")
    assert (await account.incident()).state == RESOLVED
    await publish(account)
    assert (await account.changes())[-1] == "REOPENED"


@pytest.mark.parametrize("seen_by", ["sync", "pull"])
async def test_a_rollback_in_skyvern_reopens_it(account, seen_by):
    await resolved(account)
    account.skyvern.save(load(WORKFLOW) | {"description": "Back"}, account.skyvern_id)
    if seen_by == "sync":
        account.run()
        await account.sync()
    else:
        await account.import_workflow(account.skyvern_id)
    assert "REOPENED" in await account.changes() and (await account.incident()).state == OPEN


async def test_a_persons_word_stands_until_something_new_happens(account):
    incident = await resolved(account)
    await account.put_in(incident, "OPEN")
    await publish(account, waiting(9).replace("Report", "Other"))
    assert (await account.incident()).state == OPEN  # The run that had resolved it does not count again.
    await account.put_in(incident, "MUTED")
    await roll_back(account, to_skyvern_version=1)
    assert (await account.incident()).state == MUTED
    await account.put_in(incident, "RESOLVED")
    await publish(account, WORKFLOW.replace("Report", "Third"))
    assert (await account.incident()).state == RESOLVED
    await publish(account, waiting(11))
    await roll_back(account)
    assert (await account.incident()).state == OPEN


async def test_erasing_the_run_that_resolved_it_does_not_reopen_it(account):
    incident = await resolved(account)
    await account.service.activity.DeleteRun(pb.DeleteRunRequest(run_id=incident.resolving_run_id))
    await publish(account, waiting(10))
    assert (await account.incident()).state == RESOLVED


async def test_a_review_that_nobody_waits_for_is_done_in_the_background(start, database_url, monkeypatch):
    monkeypatch.setattr("workflow_copilot.incidents.review.POLL_SECONDS", 0.05)
    history = await History.of(await start(database_url), branching())
    await history.fails("post", 1)
    await edit(history, branching(2))
    await history.completes("choose post", 2)
    await history.service.database.write(
        workflows.add_version, "default", history.workflow_id, 2, branching(), Workflow(), Author()
    )

    async def is_reopened():
        return (await history.changes())[-1] == "REOPENED"

    await eventually(is_reopened)


async def test_a_good_run_asks_for_no_review_unless_it_can_show_something_new(service, monkeypatch):
    history = await History.of(service, branching())
    await history.fails("post", 1)
    await edit(history, branching(2))
    await history.completes("choose skip", 2)
    monkeypatch.setattr(incidents, "request_review", None)
    await history.completes("choose skip", 2)
    await history.completes("choose post", 1)


async def test_a_failure_that_arrives_during_a_review_keeps_it_open(either_service, monkeypatch):
    history = await History.of(either_service, branching())
    await history.fails("post", 1)
    await edit(history, branching(2))
    await history.incident()
    decide, decided, go_on = review._Review.decide, asyncio.Event(), asyncio.Event()

    async def decide_and_wait(under_way):
        verdict = await decide(under_way)
        if verdict.resolving_run_id:
            decided.set()
            await go_on.wait()
        return verdict

    monkeypatch.setattr(review._Review, "decide", decide_and_wait)
    good = asyncio.create_task(history.completes("choose post", 2))
    await decided.wait()
    await history.fails("post", 2)
    go_on.set()
    await good
    assert (await history.incident()).state == OPEN and await history.changes() == ["OPENED"]
