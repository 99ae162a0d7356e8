import json

import pytest
import yaml

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.compare.changes import FieldChange, changes
from workflow_copilot.workflow.views.block_graph import mermaid

A, B, C, D = (block(label, wait_sec=seconds) for seconds, label in enumerate("abcd", 1))


def told(before, after):
    return [str(change) for change in changes(before, after)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([A, B], [A, block("x", "goto_url", url="u"), B], ['added block "x"']),
        ([A, B, C], [A, C], ['removed block "b"']),
        ([A, B, C, D], [B, C, D, A], ['moved block "a"']),
        ([A, B], [A, {**B, "label": "x"}], ['renamed block "b" to "x"']),
        ([A, loop("l", "x", B)], [loop("l", "x", A, B)], ['moved block "a"']),
        ([loop("l", "x", A, B)], [loop("m", "x", A, B)], ['renamed block "l" to "m"']),
        (
            [loop("l", "x", loop("m", "y", A))],
            [loop("l", "x", loop("m", "y", block("a", wait_sec=9)))],
            ['changed block "a": wait_sec'],
        ),
        ([A, {**B, "label": "a"}], [{**B, "label": "a"}], ['removed block "a"']),
        (
            [A, block("b", "navigation", navigation_goal="Open the list of invoices")],
            [A, block("x", "navigation", navigation_goal="Open the list of invoices, newest first")],
            ['renamed block "b" to "x"', 'changed block "x": navigation_goal'],
        ),
        (
            [A, block("b", "navigation", navigation_goal="Open the list of invoices")],
            [A, block("x", "navigation", navigation_goal="Sign out")],
            ['removed block "b"', 'added block "x"'],
        ),
        (
            [fork("f", "{{ x }}", "a", "b")],
            [fork("f", "{{ y }}", "a", "b")],
            ['changed block "f": branch_conditions[0].criteria.expression'],
        ),
    ],
)
def test_changes_to_blocks(before, after, expected):
    assert told(workflow(*before), workflow(*after)) == expected


def test_changes_to_settings_and_parameters():
    before = workflow(A, parameters=[parameter("p", "1"), parameter("q", "2")])
    after = workflow(A, parameters=[parameter("r", "1"), parameter("q", "3")], last="a", title="New")
    assert told(before, after) == [
        "changed the settings: title, workflow_definition.finally_block_label",
        'renamed parameter "p" to "r"',
        'changed parameter "q": default_value',
    ]


def test_field_values_are_exact_json():
    before = workflow(block("h", "http_request", body={"gone": None, "flag": 1, "big": 2**70, "odd": 1.0}))
    after = workflow(block("h", "http_request", body={"flag": True, "big": 2**70 + 1, "odd": float("inf"), 1: "é"}))
    assert changes(before, after)[0].fields == (
        FieldChange("body.gone", "null", None),
        FieldChange("body.flag", "1", "true"),
        FieldChange("body.big", str(2**70), str(2**70 + 1)),
        FieldChange("body.odd", "1.0", '"inf"'),
        FieldChange("body[1]", None, '"é"'),
    )


def test_style_and_comments_are_no_change():
    text = workflow(A, loop("l", "x", B))
    assert changes("# note\n" + text, json.dumps(yaml.safe_load(text), sort_keys=True)) == []


@pytest.mark.parametrize("unreadable", ["", "a: [", "- 1", "\0", "blocks: 3", "&a [*a]"])
def test_unreadable_text_counts_as_empty(unreadable):
    assert told(unreadable, workflow(A))[-1] == 'added block "a"'
    assert mermaid(unreadable) == "flowchart TD\n"
