import random
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

import pytest

from tests.support.baselines import PEOPLE, PLACES, Workflow, table
from tests.support.data_faults import score_of_made_up
from tests.support.histories import LAYOUTS, Row, block, completed, in_a_loop, saved_file, task
from workflow_copilot.runs.anomalies import MIN_RUNS, Deviation, fingerprint
from workflow_copilot.runs.anomalies.faults import Symptoms, identify, symptoms_of
from workflow_copilot.v1.activity_pb2 import AnomalyKind, Run, RunStatus

FAILED = RunStatus.RUN_STATUS_FAILED


@pytest.fixture
def flow() -> Workflow:
    return Workflow()


def change(key: str, to: Callable[[Any], Any]) -> Callable[[list[Row]], list[Row]]:
    return lambda rows: [row | {key: to(row[key])} for row in rows]


def swap(one: str, other: str) -> Callable[[list[Row]], list[Row]]:
    return lambda rows: [row | {one: row[other], other: row[one]} for row in rows]


FAULTS: dict[str, tuple[str, Callable[[list[Row]], list[Row]]]] = {
    "amounts as order numbers": ("MOVED_FIELD", swap("number", "total")),
    "two numbers": ("MOVED_FIELD", swap("quantity", "price")),
    "two texts": ("MOVED_FIELD", swap("customer", "city")),
    "two dates": ("MOVED_FIELD", swap("issued", "due")),
    "a column twice": ("MOVED_FIELD", lambda rows: [row | {"city": row["customer"]} for row in rows]),
    "empty": ("EMPTY_FIELD", change("total", lambda _: " ")),
    "missing": ("EMPTY_FIELD", lambda rows: [{key: row[key] for key in row if key != "city"} for row in rows]),
    "N/A": ("NOT_A_VALUE", change("customer", lambda _: "N/A")),
    "own headings": ("NOT_A_VALUE", lambda rows: [{key: key.upper() for key in rows[0]}, *rows]),
    "other headings": ("NOT_A_VALUE", lambda rows: [dict.fromkeys(rows[0], "Some title"), *rows]),
    "date format": ("OTHER_FORMAT", change("due", lambda text: text.replace("/", "."))),
    "day and month": ("OTHER_FORMAT", change("due", lambda text: f"{text[3:6]}{text[:3]}{text[6:]}")),
    "decimal comma": ("OTHER_FORMAT", change("total", lambda text: text.replace(",", "").replace(".", ","))),
    "no grouping": ("OTHER_FORMAT", change("total", lambda text: text.replace(",", ""))),
    "a currency": ("OTHER_FORMAT", change("total", "€{}".format)),
    "cents": ("OTHER_FORMAT", change("price", lambda price: round(price * 100))),
    "number as text": ("OTHER_FORMAT", change("price", str)),
    "one value": ("REPEATED_VALUE", change("number", lambda _: "ORD-1234")),
    "one name": ("REPEATED_VALUE", change("customer", lambda _: "Ann Ng")),
    "a page thrice": ("REPEATED_VALUE", lambda rows: rows[:7] * 3),
    "no rows": ("TOO_FEW_ROWS", lambda rows: []),
    "one row": ("TOO_FEW_ROWS", lambda rows: rows[:1]),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_is_one_incident_and_is_quiet_once_accepted(flow: Workflow, name: str) -> None:
    kind, fault = FAULTS[name]
    flow.is_quiet_on(30)

    runs = [fault(flow.rows()) for _ in range(8)]
    first, *later = map(flow.observe, runs)

    assert all(later)
    assert AnomalyKind.Name(later[0][0].kind) == f"ANOMALY_KIND_{kind}"
    assert len({fingerprint(found) for found in (first, *later) if found}) == 1
    flow.is_quiet_on(3)
    flow.accept(runs[-1])
    flow.is_quiet_on(15, lambda _: fault(flow.rows()))


@pytest.mark.parametrize("name", FAULTS)
def test_one_accepted_run_outweighs_a_long_history_and_hides_no_other_fault(flow: Workflow, name: str) -> None:
    fault = FAULTS[name][1]
    flow.is_quiet_on(120)

    flow.accept(fault(flow.rows()))

    flow.is_quiet_on(20, lambda _: fault(flow.rows()))
    if name != "no rows":
        emptied = change("due", lambda _: None)
        assert any(flow.observe(emptied(fault(flow.rows()))) for _ in range(2))


def test_different_faults_have_different_fingerprints(flow: Workflow) -> None:
    flow.is_quiet_on(30)
    found = {}
    for name, (_, fault) in FAULTS.items():
        flow.observe(fault(flow.rows()))
        found[name] = fingerprint(flow.observe(fault(flow.rows())))
        flow.is_quiet_on(2)

    assert found.pop("no rows") == found["one row"]
    del found["other headings"], found["a page thrice"]
    assert len(set(found.values())) == len(found)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", [2, 3, 20])
def test_a_moved_column_is_found_at_once_with_the_least_history(flow: Workflow, layout: str, count: int) -> None:
    flow.is_quiet_on(MIN_RUNS, lambda _: completed(LAYOUTS[layout](flow.rows(count))))

    found = flow.observe(completed(LAYOUTS[layout](swap("number", "total")(flow.rows(count)))))

    assert found[0].block_label == "read"


def test_nothing_is_said_of_a_young_workflow(flow: Workflow) -> None:
    flow.is_quiet_on(MIN_RUNS - 1)
    assert flow.observe([]) == []


def test_a_single_record_is_doubted_once_and_the_doubted_run_teaches_nothing(flow: Workflow) -> None:
    def run(**changed: object) -> Run:
        return completed([task("read", flow.row() | changed)])

    flow.is_quiet_on(20, lambda _: run())

    assert [bool(flow.observe(run(total=None))) for _ in range(30)] == [False] + [True] * 29


def test_a_doubt_that_does_not_last_is_learned(flow: Workflow) -> None:
    flow.is_quiet_on(
        120, lambda at: completed([task("read", flow.row() | {"city": None if at in (20, 40, 60, 61) else "Oslo"})])
    )


def test_one_file_in_every_pass(flow: Workflow) -> None:
    def run(contents: list[object]) -> Run:
        return completed([task("get", None, [saved_file(one)], parent_label="each") for one in contents])

    flow.is_quiet_on(20, lambda _: run(list(flow.rows(5))))

    assert flow.observe(run(["statement"] * 5))[0].kind == AnomalyKind.ANOMALY_KIND_REPEATED_VALUE


def test_one_file_in_every_run_is_wrong_only_if_the_inputs_differ(flow: Workflow) -> None:
    def run(content: object, invoice: int) -> Run:
        return completed([task("get", None, [saved_file(content)])], invoice=invoice)

    flow.is_quiet_on(40, lambda at: run(at // 2, at // 2))

    assert [bool(flow.observe(run("statement", 100 + at))) for at in range(4)] == [False, True, True, True]


def test_a_failure_is_wrong_only_if_it_is_new(flow: Workflow) -> None:
    def run(post_fails: bool, banner_fails: bool) -> Run:
        banner = block("banner", None, **{"status": FAILED} if banner_fails else {})
        return completed([banner, block("post", {"id": 1}, **{"status": FAILED} if post_fails else {})])

    flow.is_quiet_on(20, lambda at: run(False, at % 4 == 0))

    (found,) = flow.observe(run(True, True))
    assert (found.block_label, found.kind) == ("post", AnomalyKind.ANOMALY_KIND_IGNORED_FAILURE)


def test_a_loop_with_no_passes(flow: Workflow) -> None:
    flow.is_quiet_on(20, lambda _: completed(in_a_loop(flow.rows())))

    assert flow.observe(completed(in_a_loop([])))[0].block_label == "each"


def test_inputs_decide_the_size_and_a_known_input_is_held_to_its_own(flow: Workflow) -> None:
    def run(customer: str) -> Run:
        return table(flow.rows({"a": 40, "b": 30, "c": 2, "d": 0, "e": 1}[customer]), customer=customer)

    flow.is_quiet_on(30, lambda at: run("ab"[at % 2]))
    flow.is_quiet_on(40, lambda at: run("cccdddeeab"[at % 10]))

    assert flow.observe(table([], customer="a"))


def test_inputs_decide_the_format_and_only_for_themselves(flow: Workflow) -> None:
    dotted = FAULTS["date format"][1]
    flow.is_quiet_on(30, lambda _: table(flow.rows(), country="US"))
    flow.is_quiet_on(5, lambda _: table(dotted(flow.rows()), country="DE"))

    assert flow.observe(table(dotted(flow.rows()), country="US"))


@pytest.mark.parametrize("fault", [change("due", lambda _: "Paid"), FAULTS["one value"][1], FAULTS["N/A"][1]])
def test_a_new_input_does_not_explain_everything(flow: Workflow, fault: Callable[[list[Row]], list[Row]]) -> None:
    flow.is_quiet_on(20, lambda _: table(flow.rows(), country="US"))

    assert flow.observe(table(fault(flow.rows()), country="DE"))


@pytest.mark.parametrize("history", [12, 40])
@pytest.mark.parametrize("name", ["no rows", "empty", "date format", "one row"])
def test_an_input_that_always_differs_explains_nothing(flow: Workflow, name: str, history: int) -> None:
    flow.is_quiet_on(history, lambda at: table(flow.rows(), batch=at))

    assert any(flow.observe(table(FAULTS[name][1](flow.rows()), batch=100 + at)) for at in range(2))


def test_a_count_may_sink_slowly(flow: Workflow) -> None:
    sizes = [40] * 30 + list(range(40, 0, -3))
    flow.is_quiet_on(len(sizes), lambda at: flow.rows(sizes[at]))


def test_a_backlog_may_drain_to_nothing(flow: Workflow) -> None:
    def run(at: int) -> Run:
        rows = flow.rows(max(0, 100 - at + flow.rng.randint(-3, 3)))
        return completed([block("read", {"rows": rows, "count": len(rows)})])

    flow.is_quiet_on(115, run)


def test_far_fewer_rows_where_the_count_swings_upwards(flow: Workflow) -> None:
    flow.is_quiet_on(30, lambda at: flow.rows((12, 20, 30, 110, 16, 60)[at % 6]))

    assert any(flow.observe(flow.rows(2)) for _ in range(2))


def test_a_slow_weekend_may_be_empty(flow: Workflow) -> None:
    sizes = [35, 42, 38, 45, 36, 2, 3] * 2 + [40, 0, 0]
    flow.is_quiet_on(len(sizes), lambda at: flow.rows(sizes[at]))


def test_a_count_of_the_rows_may_leap_with_them(flow: Workflow) -> None:
    sizes = [5, 8, 6] * 8 + [250] * 3
    flow.is_quiet_on(len(sizes), lambda at: completed([block("read", {"rows": flow.rows(sizes[at]), "n": sizes[at]})]))


def test_a_search_may_find_nothing_once_but_not_each_time(flow: Workflow) -> None:
    sizes = [25, 25, 8, 25, 25, 25] * 5 + [0, 25]
    flow.is_quiet_on(len(sizes), lambda at: table(flow.rows(sizes[at]), query=at))

    assert any(flow.observe(table([], query=100 + at)) for at in range(3))


@pytest.mark.parametrize(("name", "between"), [("empty", 0), ("one value", 1)])
def test_a_doubt_outlasts_runs_that_cannot_show_the_fault(flow: Workflow, name: str, between: int) -> None:
    fault, count = FAULTS[name][1], 1 + between
    flow.is_quiet_on(40, lambda at: flow.rows(at % 5))

    found = [flow.observe(fault(flow.rows(rows))) for rows in (count, between, between, count)]

    assert list(map(bool, found)) == [False, False, False, True]


def test_a_small_batch_may_be_one_customers(flow: Workflow) -> None:
    def rows(at: int) -> list[Row]:
        names = ["Ann Ng"] * 6 if at in (20, 28, 40) else flow.rng.sample(PEOPLE, 6)
        return [flow.row() | {"customer": name} for name in names]

    flow.is_quiet_on(45, rows)


def test_one_item_of_a_loop_may_fail_once_but_not_in_each_run(flow: Workflow) -> None:
    def run(failures: int) -> Run:
        states = [{"status": FAILED}] * failures + [{}] * (10 - failures)
        return completed([block("post", None, parent_label="each", **state) for state in states])

    flow.is_quiet_on(20, lambda _: run(0))
    healthy = flow.stored
    flow.is_quiet_on(20, lambda at: run(at % 5 == 0))

    flow.stored = healthy
    assert [bool(flow.observe(run(1))) for _ in range(3)] == [False, True, True]


def test_an_optional_field_may_be_filled_less_often(flow: Workflow) -> None:
    def rows(empty: int) -> list[Row]:
        return [row | {"city": None} if at < empty else row for at, row in enumerate(flow.rows(20))]

    flow.is_quiet_on(50, lambda at: rows(1 if at < 40 else 14))


def test_names_in_capitals_may_have_two_words(flow: Workflow) -> None:
    names = ["ALGERIA", "ANGOLA", "BENIN", "BOTSWANA"] * 8 + ["BURKINA FASO"] * 3
    flow.is_quiet_on(len(names), lambda at: [row | {"city": names[at]} for row in flow.rows()])


def test_a_month_in_words_becomes_one_in_digits(flow: Workflow) -> None:
    flow.is_quiet_on(20, lambda at: [{"period": f"{date(2024, 1 + at % 12, 1):%B %Y}"}])

    assert any(flow.observe([{"period": text}]) for text in ("09/2024", "10/2024"))


def test_two_amounts_whose_ranges_overlap_are_swapped(flow: Workflow) -> None:
    def rows(billed: int, paid: int) -> list[Row]:
        sizes = {"billed": billed, "paid": paid}
        return [{key: f"${sizes[key] * flow.rng.lognormvariate(0, 1):,.2f}" for key in sizes} for _ in range(15)]

    flow.is_quiet_on(100, lambda _: rows(900, 200))

    assert all(flow.observe(rows(200, 900)) for _ in range(5))


def test_a_shift_is_one_fault_whichever_field_a_column_seems_to_hold() -> None:
    def symptoms(other: str) -> Symptoms:
        return symptoms_of([Deviation(AnomalyKind.ANOMALY_KIND_MOVED_FIELD, "a", "is:number", 0, 0, other_id=other)])

    assert identify("read", symptoms("b"), {"known": symptoms("c")}) == "known"


def test_one_empty_run_in_the_history_does_not_hide_a_table_that_stays_empty(flow: Workflow) -> None:
    flow.is_quiet_on(40, lambda at: flow.rows() if at else [])

    assert [bool(flow.observe([])) for _ in range(4)] == [False, False, True, True]


def test_a_single_record_of_amounts_under_a_sites_own_headings(flow: Workflow) -> None:
    def run(*headings: str) -> Run:
        net = flow.rng.uniform(20, 900)
        amounts = [round(net * rate, 2) for rate in (1, 1.2, 0.2, 0.01)]
        return completed([task("read", dict(zip([*headings, "Tax", "Bank fee"], amounts, strict=True)))])

    flow.is_quiet_on(30, lambda _: run("Net amount", "Gross amount"))

    assert any(flow.observe(run("Gross amount", "Net amount")) for _ in range(2))


def test_a_list_may_be_as_short_as_an_input_asks(flow: Workflow) -> None:
    sizes = [*range(30, 60), 2, 3, 1, 2]
    flow.is_quiet_on(len(sizes), lambda at: table(flow.rows(sizes[at]), limit=sizes[at]))


def test_a_branch_that_is_seldom_taken_may_give_other_data(flow: Workflow) -> None:
    def run(branch: int) -> Run:
        choice = block("choose", {"branch_index": branch}, "conditional")
        return completed([choice, block("report", []) if branch else block("report", flow.rows())])

    flow.is_quiet_on(40, lambda at: run(int(at in (25, 26, 27, 35))))


VARIATIONS: dict[str, Callable[[int, random.Random], object]] = {
    "ids gain a digit": lambda at, rng: 9980 + at,
    "codes gain a digit": lambda at, rng: f"A-{980 + at}",
    "amounts pass a thousand": lambda at, rng: f"${950 + 2 * at + rng.random():,.2f}",
    "days pass the twelfth": lambda at, rng: "{0.month}/{0.day}/{0.year}".format(date(2023, 12, 1) + timedelta(at)),
    "months have names": lambda at, rng: f"{date(2023, 4, 1) + timedelta(at * 2):%B %d, %Y}",
    "times cross noon": lambda at, rng: f"{1 + at % 12}:30 {'AM' if at < 30 else 'PM'}",
    "negative amounts": lambda at, rng: (
        f"({rng.uniform(1, 99):.2f})" if at in (30, 31) else f"{rng.uniform(1, 99):.2f}"
    ),
    "names in another script": lambda at, rng: rng.choice(
        PEOPLE if at < 30 else ["王伟", "Иван Петров", "अनिल", "محمد"]
    ),
    "a new status": lambda at, rng: "paid" if at < 30 else rng.choice(["refunded", "on hold", "2nd notice"]),
    "tiny numbers as text": lambda at, rng: str(round(rng.uniform(1, 2) * 0.97**at / 3000, 12)),
    "more precision": lambda at, rng: round(rng.uniform(900, 1100), None if at < 30 else 1),
    "a flag turns": lambda at, rng: at > 30,
    "random ids": lambda at, rng: f"{rng.getrandbits(32):08x}",
    "a balance of zero": lambda at, rng: 0 if at > 30 and rng.random() < 0.2 else round(rng.uniform(1, 500), 2),
    "keys that are names": lambda at, rng: {name: rng.randint(1, 9) for name in rng.sample(PEOPLE, rng.randint(1, 7))},
    "keys that are dates": lambda at, rng: {f"{date(2024, 1, 1) + timedelta(at)}": rng.random()},
    "ragged lists": lambda at, rng: [rng.sample(PLACES, rng.randrange(4)) for _ in range(3)],
}


@pytest.mark.parametrize("name", VARIATIONS)
@pytest.mark.parametrize("count", [1, 6])
def test_what_only_varies_is_quiet(flow: Workflow, name: str, count: int) -> None:
    flow.is_quiet_on(60, lambda at: [{"value": VARIATIONS[name](at, flow.rng)} for _ in range(count)])


def test_the_baseline_stays_bounded_when_every_run_has_new_fields_blocks_and_inputs(flow: Workflow) -> None:
    sizes = []
    for at in range(120):
        name = "".join(flow.rng.choices("abcdefgh", k=8))
        output = {f"{name}_{letter}": [at, name][at % 2] for letter in "abcdefghijklmnopqrst"}
        flow.observe(completed([block("same", output), block(name, output), block(name + "2", output)], **{name: at}))
        sizes.append(len(flow.stored))

    assert sizes[-1] < 1.2 * sizes[70] < 250_000


def test_seeded_faults_are_found_with_few_false_alarms() -> None:
    score = score_of_made_up("quick", histories=8, later_runs=20)

    assert score.found >= 0.95 * score.seeded.total() > 0, score.missed
    assert score.false_alarms == []
