import random

import pytest

from tests.support.histories import Row, block, completed, task
from workflow_copilot.runs.anomalies import Baseline, describe, profile_of
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import Anomaly, BlockRun, RunStatus


def rows(count: int = 10, **changed: object) -> list[Row]:
    rng = random.Random(count)
    return [{"order": f"ORD-{10001 + at}", "total": f"${rng.uniform(1e3, 9e3):,.2f}"} | changed for at in range(count)]


def anomalies_of(odd: BlockRun, usual: BlockRun | None = None, **inputs: str) -> list[Anomaly]:
    baseline, run = Baseline(), completed([odd], **inputs)
    for _ in range(30):
        baseline.learn(profile_of(completed([usual or task("read", {"rows": rows()})], **inputs)))
    baseline.observe(profile_of(run))
    return describe(run, baseline.observe(profile_of(run)), RunRedactor.of_whole_run(run))


@pytest.mark.parametrize(
    ("odd", "sentence"),
    [
        (
            [{"order": row["total"], "total": row["order"]} for row in rows()],
            '"rows[].order" holds what "rows[].total" usually does: numbers as text such as "$9,999.99" in every row, '
            'where it usually holds codes such as "AAA-99999".',
        ),
        (
            [{"order": row["order"]} for row in rows()],
            '"rows[].total" is missing in every row, where it usually holds numbers as text such as "$9,999.99".',
        ),
        (
            rows(order="n/a"),
            '"rows[].order" holds "n/a" in every row, where it usually holds codes such as "AAA-99999".',
        ),
        (rows(order="ORD-12345"), '"rows[].order" shows one value 10 times, where its values usually differ.'),
        (rows(1), '"rows" has 1 row, where it usually has about 10.'),
        ([], '"rows" has no rows, where it usually has about 10.'),
    ],
)
def test_a_sentence_says_what_is_odd_beside_what_is_usual(odd: list[Row], sentence: str) -> None:
    first = anomalies_of(task("read", {"rows": odd}))[0]

    assert first.description == sentence
    assert first.block_label == "read"
    assert first.path.startswith("extracted_information.rows")


CODES, AMOUNTS = 'codes such as "AAA-99999"', 'numbers as text such as "$9,999.99"'


@pytest.mark.parametrize(
    ("odd", "found", "usual"),
    [
        ([{"order": row["total"], "total": row["order"]} for row in rows()], f"{AMOUNTS} in every row", CODES),
        (rows(total=""), "empty in every row", AMOUNTS),
        ([*rows(5), *rows(5, order="n/a")], '"n/a" in 5 of 10 rows that were read', CODES),
        ([{"order": "Order", "total": "Total"}, *rows(9)], "its own heading in 1 of 10 rows that were read", CODES),
        (
            [row | {"total": f"2026-03-{11 + at}"} for at, row in enumerate(rows())],
            'dates such as "9999-99-99" in every row',
            AMOUNTS,
        ),
        (
            [row | {"total": str(row["total"]).replace(",", "")} for row in rows()],
            "no separator between thousands",
            "a separator between thousands",
        ),
        (
            [row | {"total": f"$4,00{at},000.00"} for at, row in enumerate(rows())],
            "numbers about 900 times larger",
            AMOUNTS,
        ),
        (rows(order="ORD-12345"), "one value 10 times", "different values"),
        (rows(1), "1 row", "about 10 rows"),
        ([], "no rows", "about 10 rows"),
    ],
)
def test_what_was_found_stands_beside_what_is_usual(odd: list[Row], found: str, usual: str) -> None:
    first = anomalies_of(task("read", {"rows": odd}))[0]

    assert (first.found, first.usual) == (found, usual)
    assert found in first.description


def test_a_repeated_file_is_told_before_its_name() -> None:
    usual = [{"filename": f"INV-{1000 + at}.pdf", "checksum": f"{at:064x}"} for at in range(10)]
    odd = [{"filename": "Your monthly statement.pdf", "checksum": "f" * 64}] * 10

    first, *others = anomalies_of(block("save", {"downloaded_files": odd}), block("save", {"downloaded_files": usual}))

    assert "shows one file 10 times" in first.description and others


def test_a_failure_names_its_block() -> None:
    (anomaly,) = anomalies_of(block("read", None, status=RunStatus.RUN_STATUS_FAILED))

    assert anomaly.description == 'The block "read" failed and the run went on, where it usually succeeds.'
    assert (anomaly.found, anomaly.usual) == ("failed", "succeeds")


def test_a_key_is_redacted_and_stays_text() -> None:
    key = 'of correct-horse-battery\n"x"'

    (anomaly,) = anomalies_of(block("read", {key: "N/A"}), block("read", {key: 5}), password="correct-horse-battery")

    assert "horse" not in str(anomaly)
    assert "\n" not in anomaly.description + anomaly.path
