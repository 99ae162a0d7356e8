"""What a new version of a workflow keeps of the history of the earlier ones."""

import json

import pytest

from tests.support.history import OPEN, RESOLVED, edit
from tests.support.ledger import TEXT, Ledger, emptied, invoices, redated, swapped, undated, usual
from tests.support.runs import ran
from workflow_copilot.incidents.data_checks.history import LASTING_RUNS, RUNS_AFTER_AN_EDIT

OTHER_SELECTOR = TEXT.replace("table#open", "table.open")
REWRITTEN = TEXT.replace("cells[2]", "cells[2].strip()")
REDEFINED = TEXT.replace('"amount": cells[1], "due"', '"total": cells[1], "due"')


def with_total(rows):
    return [{"order": row["order"], "total": float(row["amount"][1:]), "due": row["due"]} for row in redated(rows[:2])]


@pytest.mark.parametrize(
    ("text", "change", "is_noticed"),
    [
        pytest.param(TEXT + "description: Nightly\n", redated, True, id="a description"),
        pytest.param(TEXT.replace("wait_sec: 1", "wait_sec: 2"), redated, True, id="another block"),
        pytest.param(OTHER_SELECTOR, redated, True, id="a selector"),
        pytest.param(REWRITTEN, redated, False, id="new code, another format"),
        pytest.param(REWRITTEN, swapped, True, id="new code, swapped columns"),
        pytest.param(REWRITTEN, emptied, True, id="new code, no rows"),
        pytest.param(REWRITTEN, undated, True, id="new code, an empty field"),
        pytest.param(REDEFINED, with_total, False, id="other fields"),
    ],
)
async def test_only_a_change_that_an_edit_could_have_meant_is_followed(service, text, change, is_noticed):
    ledger = await Ledger.with_history(service)
    await edit(ledger, text)
    found = [bool((await ledger.reads(change, version=2)).anomalies) for _ in range(RUNS_AFTER_AN_EDIT + 2)]
    assert found[1:] == [is_noticed] * len(found[1:])


async def test_an_edit_excuses_only_its_first_runs_and_that_outlasts_the_baseline(either_service):
    ledger = await Ledger.with_history(either_service)
    await edit(ledger, REWRITTEN)
    for _ in range(RUNS_AFTER_AN_EDIT):
        await ledger.reads(redated, version=2)
    await ledger.sql("DELETE FROM baselines")
    assert not (await ledger.reads(redated, version=2)).anomalies
    assert (await ledger.reads(lambda rows: redated(rows, "%d %B %Y"), version=2)).anomalies


async def test_history_follows_a_rename(service):
    ledger = await Ledger.with_history(service)
    await edit(ledger, TEXT.replace("label: read", "label: read_rows"))
    assert (await ledger.reads(redated, version=2, label="read_rows")).anomalies[0].block_label == "read_rows"


@pytest.mark.parametrize("fix", [OTHER_SELECTOR, REWRITTEN, REDEFINED])
async def test_a_fix_that_fails_is_not_learned_and_resolves_nothing(service, fix):
    ledger = await Ledger.with_history(service)
    await ledger.reads(redated)
    await edit(ledger, fix)
    for _ in range(2):
        await ledger.reads(redated, version=2)
    incident = await ledger.incident()
    assert (incident.state, incident.run_count) == (OPEN, 3)

    await edit(ledger, TEXT.replace("cells[2]", "cells[3]"))
    await ledger.reads(version=3)
    assert (await ledger.incident()).state == RESOLVED


async def test_a_slow_run_of_an_old_version_neither_resets_nor_teaches_the_new_one(either_service):
    ledger = await Ledger.with_history(either_service)
    await edit(ledger, REDEFINED)
    for _ in range(14):
        await ledger.reads(with_total, version=2)
        await ledger.reads(version=1)
    assert not await ledger.incidents()
    await ledger.sql("DELETE FROM baselines")
    assert (await ledger.reads(version=2)).anomalies


@pytest.mark.parametrize(
    ("change", "is_noticed"), [(with_total, False), (redated, False), (swapped, True), (emptied, True)]
)
async def test_an_edit_whose_text_is_not_known_is_judged_by_the_fields_of_its_data(service, change, is_noticed):
    ledger = await Ledger.of(service, TEXT)
    for _ in range(14):
        await ledger.reads(version=0, engine_version=1)
    for _ in range(2):
        await ledger.reads(change, version=0, engine_version=2)
    assert bool(await ledger.incidents()) == is_noticed


@pytest.mark.parametrize(("lasted", "is_noticed"), [(0, True), (3, True), (LASTING_RUNS, False)])
async def test_runs_from_before_the_upgrade_give_the_first_baseline(either_service, lasted, is_noticed):
    ledger = await Ledger.of(either_service, TEXT)
    for change in [usual] * 14 + [redated] * lasted:
        await ledger.reads(change)
        await ledger.sql("DELETE FROM baselines")
        await ledger.sql("DELETE FROM run_data")
    await ledger.sql(
        """INSERT INTO run_data (organization, run_id, workflow_id, end_time, accepted)
           SELECT organization, run_id, workflow_id, end_time, FALSE FROM run_outcomes"""
    )
    assert bool((await ledger.reads(redated)).anomalies) == is_noticed
    assert not await ledger.sql("SELECT 1 FROM run_data WHERE profile IS NULL")


FETCHING = """\
title: Book the invoices
workflow_definition:
  parameters: []
  blocks:
    - {block_type: http_request, label: fetch, url: "https://shop.example/invoices"}
    - block_type: for_loop
      label: each
      loop_variable_reference: fetch_output.body.invoices
      loop_blocks: [{block_type: wait, label: pause, wait_sec: 1}]
"""


async def fetches(ledger, key, version, loop="completed", passes=1):
    """Record a run in which the API gave its rows under this key."""
    run = ledger.run_of(version=version)
    rows = json.loads(run.blocks.pop().output)["rows"]
    run.blocks.append(ran("fetch", block_type="http_request", output=json.dumps({"body": {key: rows}})))
    run.blocks.append(ran("each", loop, block_type="for_loop", loop_values_json=json.dumps(rows * passes)))
    run.blocks.extend(ran("pause", block_type="wait", parent_label="each") for _ in rows * passes)
    run.status = run.blocks[1].status
    return await ledger.put(run)


@pytest.mark.parametrize("loop", ["failed", "completed"])
@pytest.mark.parametrize(
    ("text", "is_fixed"),
    [(FETCHING.replace("body.invoices", "body.data"), True), (FETCHING + "description: Nightly\n", False)],
    ids=["the loop", "a description"],
)
async def test_a_fix_that_follows_an_api_to_its_new_shape_makes_that_shape_right(service, loop, text, is_fixed):
    ledger = await Ledger.of(service, FETCHING)
    for _ in range(14):
        await fetches(ledger, "invoices", 1)
    await fetches(ledger, "data", 1, loop, passes=0)
    await edit(ledger, text)
    runs = [await fetches(ledger, "data", 2) for _ in range(2)]
    assert [not run.anomalies for run in runs] == [is_fixed] * 2
    assert {one.state for one in await ledger.incidents()} == {RESOLVED if is_fixed else OPEN}


async def test_a_block_that_the_text_lacks_keeps_its_history(service):
    ledger = await Ledger.of(service, TEXT)
    for change in [usual] * 14 + [swapped]:
        await ledger.reads(change, label="scrape")
    await edit(ledger, TEXT + "description: Nightly\n")
    await ledger.reads(swapped, version=2, label="scrape")
    incident = await ledger.incident()
    assert (incident.state, incident.run_count) == (OPEN, 2)


async def test_a_run_that_turns_out_to_be_wrong_has_resolved_nothing(either_service):
    ledger = await Ledger.with_history(either_service)
    incident_id = (await ledger.reads(swapped)).incident_id

    async def state():
        return next(one.state for one in await ledger.incidents() if one.incident_id == incident_id)

    await edit(ledger, OTHER_SELECTOR)
    await ledger.reads(version=2)
    assert await state() == RESOLVED
    await ledger.reads(emptied, version=2, number=ledger.count)
    assert await state() == OPEN
    await ledger.reads(version=2)
    assert await state() == RESOLVED


SHAPING = (
    FETCHING.partition("    - block_type: for_loop")[0]
    + """\
    - block_type: code
      label: read
      parameter_keys: [fetch_output]
      code: 'rows = [{"order": row[0], "amount": row[1]} for row in fetch_output["body"]]'
"""
)


@pytest.mark.parametrize("is_fixed", [True, False])
async def test_a_fix_in_the_reader_of_moved_columns_is_judged_by_the_readers_data(service, is_fixed):
    ledger = await Ledger.of(service, SHAPING)

    async def reads(fetched, shaped, version):
        run = ledger.run_of(shaped, version=version)
        table = [[row["order"], row["amount"]] for row in fetched(invoices(ledger.count))]
        run.blocks.insert(0, ran("fetch", block_type="http_request", output=json.dumps({"body": table})))
        return await ledger.put(run)

    for change in [usual] * 14 + [swapped]:
        await reads(change, change, 1)
    await edit(ledger, SHAPING.replace('row[0], "amount": row[1]', 'row[1], "amount": row[0]'))
    for _ in range(2):
        assert bool((await reads(swapped, usual if is_fixed else swapped, 2)).anomalies) != is_fixed
    assert {one.state for one in await ledger.incidents()} == {RESOLVED if is_fixed else OPEN}
    await edit(ledger, SHAPING)
    assert {one.state for one in await ledger.incidents()} == {OPEN}


async def test_a_swap_beside_a_known_fault_is_another_incident(service):
    ledger = await Ledger.with_history(service)
    both = [await ledger.reads(change) for change in (undated, undated, lambda rows: swapped(undated(rows)), undated)]
    assert both[1].incident_id == both[3].incident_id != both[2].incident_id != ""
