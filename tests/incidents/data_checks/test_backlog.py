"""Runs that are recorded newest first are judged once the older ones have followed."""

import pytest

from tests.support.history import edit
from tests.support.ledger import TEXT, Ledger, emptied, redated, swapped, undated, usual
from tests.support.lock_order import out_of_order, watch_locks
from workflow_copilot.incidents.data_checks import history
from workflow_copilot.store import run_data


async def record_newest_first(ledger, changes, first=1, **options):
    for number, change in reversed(list(enumerate(changes, first))):
        await ledger.reads(change, number=number, **options)


@pytest.mark.parametrize(("fault", "lasted"), [(emptied, 1), (swapped, 3), (swapped, 15)])
async def test_the_wrong_runs_open_an_incident_and_none_is_the_last_good_run(
    either_service, monkeypatch, fault, lasted
):
    seen = watch_locks(monkeypatch)
    ledger = await Ledger.of(either_service, TEXT)
    await record_newest_first(ledger, [fault] * lasted, first=13)
    assert not await ledger.incidents()
    await record_newest_first(ledger, [usual] * 12)

    incident = await ledger.incident()
    assert (incident.run_count, incident.last_good_run_id) == (lasted, "read-12")
    assert (await ledger.get("read-13")).anomalies
    assert (await ledger.reads(fault, number=40)).incident_id == incident.incident_id
    assert not await ledger.sql("SELECT 1 FROM workflows WHERE backlog > 0")
    assert not out_of_order(seen)


@pytest.mark.parametrize(("lasted", "run_count"), [(1, 1), (2, 3)])
async def test_a_doubt_in_a_backlog_is_confirmed_or_kept_from_being_the_last_good_run(service, lasted, run_count):
    ledger = await Ledger.of(service, TEXT)
    await record_newest_first(ledger, [lambda rows: rows[:1]] * 30 + [lambda rows: undated(rows[:1])] * lasted)
    await ledger.reads(lambda rows: swapped(rows[:1]), number=40)
    incidents = await ledger.incidents()
    assert sum(one.run_count for one in incidents) == run_count
    assert {one.last_good_run_id for one in incidents} == {"read-30"}


async def test_an_edit_in_a_backlog_excuses_what_it_could_have_meant(service):
    ledger = await Ledger.of(service, TEXT)
    await edit(ledger, TEXT.replace("cells[2]", "cells[2].strip()"))
    await record_newest_first(ledger, [redated] * 5, first=15, version=2)
    await record_newest_first(ledger, [usual] * 14)
    assert not await ledger.incidents()
    assert not (await ledger.reads(redated, number=20, version=2)).anomalies


async def test_a_backlog_builds_no_baseline_for_each_run_and_its_far_end_is_not_counted(service, monkeypatch):
    builds, build = [], history.build
    monkeypatch.setattr(history, "build", lambda *arguments: builds.append(1) or build(*arguments))
    monkeypatch.setattr(run_data, "RIGHT_RUNS", 15)
    ledger = await Ledger.of(service, TEXT)
    await record_newest_first(ledger, [usual] * 35 + [swapped], first=2)
    await ledger.reads(number=1)
    assert not await ledger.sql("SELECT 1 FROM workflows WHERE backlog > 30")
    assert (await ledger.incident()).run_count == 1
    assert len(builds) <= 3
