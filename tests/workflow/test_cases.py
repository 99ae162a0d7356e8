"""The inputs in cases/, each with the result that its README describes."""

import csv
from pathlib import Path

import pytest

from tests.support.paths import EXAMPLES
from workflow_copilot.workflow import RepairMode, check, convert, load, repair

CASES = Path(__file__).parent / "cases"
ROWS = list(csv.DictReader((CASES / "expected.tsv").read_text().splitlines(), delimiter="\t"))

# For each input that is not clean, the rule that reports it and a part of what it must say.
REPORTS = {
    "undefined_var": ("undefined-name", '"nope"'),
    "forward_ref": ("output-not-ready", '"b" has not run'),
    "typo_field": ("unknown-field", 'did you mean "method"'),
    "hash_in_goal": ("cut-at-hash", "navigation_goal"),
    "dup_keys": ("duplicate-key", "line 4"),
    "label_equals_param": ("shadowed-name", "overwrites the parameter"),
    "label_reserved": ("shadowed-name", '"current_value"'),
    "branch_expr_bare": ("model-judged-branch", "{{ 1 == 1 }}"),
    "no_default_no_match": ("no-default-branch", "fails"),
    "loop_missing_type": ("unknown-type", '"navigation"'),
    "dup_nested": ("duplicate-label", '"a"'),
    "tabs": ("yaml-syntax", "tab"),
    "multi_doc": ("multiple-documents", "bundle"),
    "branch_orphan": ("unreachable-block", 'from "reject" or from "approve"'),
    "branch_null_target": ("unreachable-block", "branch_conditions[0]"),
    "retry_backedge": ("cycle", "while_loop"),
    "orphan_join": ("unreachable-block", 'starts at "a"'),
    "dup_labels": ("duplicate-label", '"b"'),
    "loop_jump_out": ("cross-loop-link", "may not leave a loop"),
    "dangling_last": ("unknown-target", '"ghost"'),
    "bad_default": ("invalid-default", '"abc"'),
    "bad_jinja": ("template-syntax", "url"),
    "bad_python": ("python-syntax", "invalid syntax"),
    "code_import": ("forbidden-code", '"os"'),
    "block_is_string": ("wrong-type", '"open the page"'),
    "empty_doc": ("not-a-workflow", "empty"),
    "blocks_empty": ("no-blocks", "no blocks"),
    "loop_bad_field": ("missing-field", "navigation_goal"),
    "undefined_param_key": ("unknown-parameter", '"nope"'),
    "wait_zero": ("incomplete-block", "1 to 1800"),
    "alias_bomb": ("limit-exceeded", "500,000"),
}


def cases(kind):
    return pytest.mark.parametrize("row", [row for row in ROWS if row["kind"] == kind], ids=lambda row: row["file"])


def text_of(name):
    return (CASES / name).read_bytes().decode()


def is_reported(row, diagnostics):
    rule, words = REPORTS[row["file"].removesuffix(".yaml")]
    return any(diagnostic.rule == rule and words in diagnostic.message for diagnostic in diagnostics)


def assert_order(row, result):
    """Blocks are listed in the order they run, so each must lead to the next of its list."""
    if row["order"]:
        assert [node.label for node in result.blocks] == row["order"].split()
        for parent in {node.parent_label for node in result.blocks}:
            nodes = [node for node in result.blocks if node.parent_label == parent]
            assert [edge.target for node in nodes for edge in node.edges] == [node.label for node in nodes[1:]]


@cases("clean")
def test_clean(row):
    result = convert(text_of(row["file"]))
    assert (result.text, result.repairs, result.diagnostics) == (text_of(row["file"]), (), ())
    assert_order(row, result)


@cases("flag")
def test_flag(row):
    assert is_reported(row, check(text_of(row["file"])).diagnostics)


@cases("fix")
def test_fix(row):
    result = convert(text_of(row["file"]))
    assert result.repairs and not result.input_valid and not any(item.guessed for item in result.repairs)
    assert check(result.text, whole=True).valid
    assert_order(row, result)


@cases("ask")
def test_ask(row):
    text = text_of(row["file"])
    safe, best = repair(text), repair(text, RepairMode.BEST_EFFORT)
    assert safe.text == text and len(safe.errors) == 1 and is_reported(row, safe.errors)
    assert check(best.text).valid and all(item.guessed for item in best.repairs)


@cases("error")
def test_error(row):
    errors = repair(text_of(row["file"]), RepairMode.BEST_EFFORT).errors
    assert len(errors) == 1 and is_reported(row, errors)


@pytest.mark.parametrize(
    ("name", "defaults"),
    [("norway.yaml", ["NO", "on", "off"]), ("scalars.yaml", ["0123", "12:30", "1.10", "2026-01-02", "+15550100", 2])],
)
def test_defaults_keep_their_text(name, defaults):
    parameters = convert(text_of(name)).definition["parameters"]
    assert [item["default_value"] for item in parameters if item["parameter_type"] == "workflow"] == defaults


def test_a_guess_does_not_put_a_block_on_the_default_branch():
    fork, delete_all, keep = convert(text_of("branch_null_target.yaml"), RepairMode.BEST_EFFORT).blocks
    assert [edge.target for edge in fork.edges] == ["delete_all", "keep"]
    assert delete_all.edges == keep.edges == ()


def test_a_goal_keeps_its_colon():
    repaired = load(repair(text_of("colon_in_goal.yaml")).text)
    assert repaired["workflow_definition"]["blocks"][0]["navigation_goal"] == "Fill in: name"


@pytest.mark.parametrize("name", ["invoices.yaml", "restock.yaml"])
def test_the_sound_examples_have_no_diagnostics(name):
    assert check((EXAMPLES / name).read_text(), whole=True).diagnostics == ()


def test_safe_repair_makes_the_broken_example_valid():
    result = repair((EXAMPLES / "broken.yaml").read_text())
    assert len(result.repairs) == 5 and result.diagnostics == ()
