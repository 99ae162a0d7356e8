import json
import random
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.histories import block, completed, invoices, task
from workflow_copilot.runs.anomalies import Baseline, Profile, describe, profile_of
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import BlockRun, Run

ROWS = [{"customer": "Zelda Marchetti", "pin": 739184, "token": "Hunter2!x", "born": "1987-06-23", "iban": "DE8937"}]


def test_neither_a_profile_nor_a_baseline_holds_a_value() -> None:
    output = {"rows": ROWS, "by_name": {"Zelda Marchetti": 3, "Quentin": "x"}, "by_mail": {"zelda@example.com": 1}}
    profile, baseline = profile_of(completed([block("read", output)], password="Hunter2!x")), Baseline()
    baseline.observe(profile)

    stored = (profile.to_bytes() + baseline.to_bytes()).decode().lower()

    assert "customer" in stored
    assert not profile.inputs
    for value in ("zelda", "marchetti", "739184", "hunter", "aaaaaa9!a", "1987", "de8937", "quentin"):
        assert value not in stored


def test_what_is_stored_reads_back_unless_its_version_is_unknown() -> None:
    profile = profile_of(completed([block("read", ROWS)], region="EU"))

    assert Profile.from_bytes(profile.to_bytes()) == profile
    assert Profile.from_bytes(b"2" + profile.to_bytes()[1:]) == Profile.from_bytes(b"") == Profile()


def test_renaming_keeps_only_the_named_blocks() -> None:
    profile = profile_of(completed([block("read", ROWS), block("post", 1)]))

    assert profile.renamed({"read": "load"}).blocks == {"load": profile.blocks["read"]}


def test_skyverns_own_fields_are_not_read() -> None:
    plain = task("read", ROWS)
    more = json.loads(plain.output) | {"task_screenshots": ["a"], "errors": [{"error_code": "X"}], "task_id": None}

    assert profile_of(completed([block("read", more, "extraction")])) == profile_of(completed([plain]))


@pytest.mark.parametrize("output", ['{"rows": [{"a": 1}, {"a…', '[{"a": 1}, {"a"', "A long text…"])
def test_output_that_was_cut_short_is_not_read(output: str) -> None:
    run = Run(blocks=[BlockRun(label="read", output=output)], shortened=True)

    assert list(profile_of(run).blocks["read"].columns) == ["passes"]


def test_a_huge_run_has_a_small_profile() -> None:
    rows = [{f"field_{'x' * at}": row * at for at in range(40)} for row in range(300)]
    blocks = [block(f"read{at}", {"rows": rows}) for at in range(12)] + [block(f"b{at}", 1) for at in range(500)]

    assert len(profile_of(completed(blocks)).to_bytes()) < 120_000


def test_a_sample_does_not_fall_in_step_with_the_rows() -> None:
    rows = [{"kind": None if at % 2 else "a"} for at in range(4800)]

    column = next(
        one for one in profile_of(completed([block("read", rows)])).blocks["read"].columns.values() if one.looks
    )

    assert 0.3 < column.filled / column.count < 0.7


_TEXTS = st.text("0123456789.,-/: aA$€²٣年\ud800{[", max_size=14) | st.sampled_from(
    ["1/2/2024", "May 1 2024", "1e-05", "1a+9"]
)
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | _TEXTS,
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from(["rows", "checksum", "url", "amount", "", "\ud800"]), inner, max_size=4)
    ),
)
_HISTORY = Baseline()
for _rows in islice(invoices(random.Random(1), "three"), 12):
    _HISTORY.learn(profile_of(completed([block("read", {"rows": _rows})])))


@settings(max_examples=150, deadline=None)
@given(_JSON, _JSON)
def test_any_json_can_be_profiled_judged_stored_and_described(output: object, value: object) -> None:
    run = completed([block("read", output), block("read", {"rows": [{"amount": value}]})], given=value)
    profile, baseline = Profile.from_bytes(profile_of(run).to_bytes()), Baseline.from_bytes(_HISTORY.to_bytes())
    for _ in range(2):
        deviations = baseline.observe(profile)
        assert len(describe(run, deviations, RunRedactor(run))) == len(deviations)
    baseline.accept(profile)

    assert Baseline.from_bytes(baseline.to_bytes()).compare(profile) == []
