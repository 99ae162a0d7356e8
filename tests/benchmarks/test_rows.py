"""The benchmarks run. No timing is judged here."""

import sys

import pytest

from benchmarks.__main__ import ROWS
from benchmarks.model_bytes import cached_share
from benchmarks.report import QUICK, at_most, percentile_99
from benchmarks.rig import open_rig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read Linux's CPU clocks")

# `conversion` installs Skyvern, and `many-clients` is `one-client` with other numbers.
FINDINGS = {"one-client": 3, "open-turns": 1, "many-turns": 1, "large-store": 3, "stalls": 1, "model-bytes": 4}


@pytest.mark.parametrize(("row", "count"), FINDINGS.items())
async def test_a_row_runs_at_the_quick_size(row, count):
    async with open_rig(QUICK, ["SQLite"], seed=1) as rig:
        findings = [finding async for finding in ROWS[row](rig)]
    assert len(findings) == count
    if row == "model-bytes":  # These are counts, which no machine changes.
        assert [line for line, is_met in findings if not is_met] == []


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
