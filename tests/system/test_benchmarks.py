"""The benchmarks run. No timing is judged here."""

import sys
from contextlib import nullcontext

import pytest

from benchmarks import editing
from benchmarks.__main__ import ROWS
from benchmarks.calls import commands, rpcs
from benchmarks.model_bytes import cached_share
from benchmarks.report import QUICK, at_most, percentile_99
from benchmarks.rig import open_rig

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read Linux's CPU clocks"),
]

# `conversion` and `page-replay` install Skyvern and `editing` LangGraph, `huge-workflow` and two sync rows start more
# services, and `many-clients` is `one-client` again.
FINDINGS = {"one-client": 3, "open-turns": 1, "many-turns": 1, "large-store": 3, "stalls": 1, "model-bytes": 4}
FINDINGS |= {"neighbours": 3, "sync-one-cause": 1, "replay": 4, "simulation": 3, "start-up": 15}


async def test_the_rows_run_at_the_quick_size(monkeypatch):
    async with open_rig(QUICK, ["SQLite"], seed=1) as rig, rig.service("SQLite") as shared:
        # Starting a service takes longer than any quick row.
        start = rig.service
        monkeypatch.setattr(rig, "service", lambda kind, url="": start(kind, url) if url else nullcontext(shared))
        findings = {row: [finding async for finding in ROWS[row](rig)] for row in FINDINGS}
        edited = await editing.compare(rig, {"ours": editing.Service(shared)}, blocks=10)
    assert list(edited) == [("ours", editing.NEW), ("ours", editing.STORED)]
    assert {row: len(found) for row, found in findings.items()} == FINDINGS
    # These are counts, which no machine changes.
    assert [line for line, is_met in [*findings["model-bytes"], *findings["sync-one-cause"]] if not is_met] == []


@pytest.mark.parametrize(("row", "findings"), [("account", 4), ("sync-scale", 5), ("sync-data", 4)])
async def test_the_rows_on_an_account_run_at_the_quick_size(row, findings):
    async with open_rig(QUICK, ["SQLite"], seed=1) as rig:
        assert len([finding async for finding in ROWS[row](rig)]) == findings


@pytest.mark.timeout(600)
async def test_every_command_and_rpc_of_the_table_succeeds():
    async with open_rig(QUICK, ["SQLite"], seed=1) as rig:
        assert len([finding async for finding in ROWS["calls"](rig)]) == 2 + len(commands.LINES) + len(rpcs.LINES)


def test_a_figure_past_its_target_is_missed():
    assert [at_most(1.5, "CPU", ours, 10, "the relay's")[1] for ours in (15, 15.1)] == [True, False]
    assert percentile_99(range(200, 0, -1)) == 198


def test_a_request_is_cached_only_if_it_is_marked_and_repeated():
    unmarked = {"tools": [], "system": "rules", "messages": ["first"]}
    earlier = {**unmarked, "cache_control": {"type": "ephemeral"}}
    later = {**earlier, "messages": ["first", "second"]}
    assert cached_share(earlier, later) == 1
    assert 0 < cached_share(earlier, {**later, "messages": ["changed", "second"]}) < 1
    assert cached_share(earlier, {**later, "system": "other rules"}) == 0
    assert cached_share(unmarked, {**unmarked, "messages": later["messages"]}) == 0
