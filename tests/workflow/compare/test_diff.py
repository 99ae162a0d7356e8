import json
import shutil
import subprocess

import pytest
import yaml

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow.compare.changes import FieldChange, changes
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.views.block_graph import mermaid

A, B, C, D = (block(label, wait_sec=seconds) for seconds, label in enumerate("abcd", 1))


def told(before, after):
    return [str(change) for change in changes(before, after)]


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "--binary", "-p1"]])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\nb\n", "a\nc\n"),
        ("a\r\nb\r\n", "a\r\nc\r\n"),
        ("a\nb", "a\nb\n"),
        ("a\nb\n", "a\nc"),
        ("", "a\n"),
        ("\ufeffé\n@@ x\n-- y\nu\u2028v\x0cw\rz\n", "\ufeff🙂\n@@ x\nu\u2028v\x0cw\rZ\n"),
    ],
)
def test_a_unified_diff_applies(tmp_path, tool, before, after):
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    file = tmp_path / "workflow.yaml"
    file.write_bytes(before.encode())
    subprocess.run(tool, input=unified_diff(before, after).encode(), cwd=tmp_path, check=True, capture_output=True)
    assert file.read_bytes().decode() == after


def test_a_diff_of_repetitive_megabytes_is_small():
    before = "- wait_sec: 1\n  label: x\n" * 40_000
    diff = unified_diff(before, "first\n" + before + "last\n")
    assert [line for line in diff.splitlines()[2:] if line[0] in "+-"] == ["+first", "+last"]
    assert unified_diff(before, before) == ""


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


def test_a_graph_shows_run_order_loops_and_changes():
    before = workflow(A, B, D)
    inner = loop("l", "x", block("a", next_block_label="c"), C)
    after = workflow(fork("f", "{{ x > 1 }}", "b", None, next_block_label="l"), B, inner)
    assert mermaid(after, before).splitlines()[:-3] == [
        "flowchart TD",
        '  b0{"f<br/>conditional, added"}',
        "  class b0 added",
        '  b1["b<br/>wait"]',
        '  subgraph b2["l: for_loop, added"]',
        '    b3["a<br/>wait, moved, changed"]',
        "    class b3 changed",
        '    b4["c<br/>wait, added"]',
        "    class b4 added",
        "    b3 --> b4",
        "  end",
        "  class b2 added",
        '  b0 -->|"#123;#123; x #62; 1 #125;#125;"| b1',
        '  b0 -->|"otherwise"| b2',
        "  b1 --> b2",
        '  r0["d<br/>removed"]',
        "  class r0 removed",
    ]


def test_labels_stay_text_in_a_graph():
    chart = mermaid(workflow(block('"]\nclick b0 <img> `x` %%{a}%% __b__ #1;')))
    assert chart.splitlines()[1:] == [
        '  b0["#34;#93; click b0 #60;img#62; #96;x#96; '
        '#37;#37;#123;a#125;#37;#37; #95;#95;b#95;#95; #35;1#59;<br/>wait"]'
    ]
    assert '"direction#32;TB<br/>wait"' in mermaid(workflow(block("direction TB")))


def test_a_graph_shows_a_branch_that_ends_the_run_and_a_link_to_nowhere():
    chart = mermaid(workflow(fork("f", "x", "a", None), block("a", next_block_label="gone")))
    assert 'b0 -->|"otherwise"| b0_end(["end"])' in chart
    assert 'b1 -.-x b1_0(["gone<br/>not a block"])' in chart
