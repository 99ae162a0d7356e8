import json

import pytest
import yaml

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.views.outline import block_source, outline, search

TEXT = """\
title: Invoices
workflow_definition:
  parameters: []
  blocks:
    # One at a time.
    - block_type: for_loop
      label: each
      loop_blocks:
        - block_type: navigation
          label: fetch
          navigation_goal: |
            Find the INVOICE.

    - {block_type: wait, label: pause, wait_sec: 2}
"""


def test_an_outline_shows_settings_parameters_nesting_and_links():
    text = workflow(
        fork("pick", "{{ x }}", "each", None, next_block_label="done"),
        loop("each", "{{ rows }}", block("open", "goto_url", url="https://example.com/\nx")),
        block("done"),
        parameters=[parameter("rows", [1], "json")],
        last="done",
    )
    assert outline(WorkflowText(text), 2000).splitlines() == [
        "title: Test",
        "finally_block_label: done",
        "Parameters (1):",
        "  rows (json) = [1]",
        "Blocks (4), indented inside loops:",
        "  pick (conditional) branches: each | none -> done",
        "  each (for_loop): {{ rows }}",
        "    open (goto_url): https://example.com/ x",
        "  done (wait): 1",
    ]


@pytest.mark.parametrize(
    ("count", "last_line"),
    [(50, "  b49 (goto_url): https://example.com"), (200, "  b199 (goto_url)"), (500, "  b499"), (5000, "  b4999")],
)
def test_an_outline_gives_up_detail_before_blocks(count, last_line):
    shown = outline(
        WorkflowText(workflow(*(block(f"b{n}", "goto_url", url="https://example.com") for n in range(count)))), 5000
    )
    assert len(shown) <= 5000
    assert shown.splitlines()[-1] == last_line
    assert ("more blocks" in shown) == (count == 5000)


def test_block_source_is_the_text_as_written():
    assert block_source(WorkflowText(TEXT), ["fetch", "pause", "fech"]).split("\n\n") == [
        '# block "fetch", lines 9 to 12, inside block "each"\n' + "\n".join(TEXT.splitlines()[8:12]),
        '# block "pause", lines 14 to 14\n    - {block_type: wait, label: pause, wait_sec: 2}',
        'There is no block "fech"; did you mean "fetch"?',
    ]
    assert "# One at a time." in block_source(WorkflowText(TEXT), ["each"])


def test_block_source_in_json():
    source = block_source(WorkflowText(json.dumps(yaml.safe_load(TEXT))), ["pause"]).splitlines()[1]
    assert json.loads(source) == {"block_type": "wait", "label": "pause", "wait_sec": 2}


def test_search_names_lines_and_blocks():
    assert (
        search(WorkflowText(TEXT), "invoice", 5)
        == 'line 1: title: Invoices\nline 12 in block "fetch": Find the INVOICE.'
    )
    assert search(WorkflowText(TEXT), "label", 1).endswith("and 2 more. Narrow the query to see them.")
    assert search(WorkflowText(TEXT), ".*", 5) == 'No line holds ".*".'


def test_text_that_does_not_parse_can_still_be_seen():
    assert search(WorkflowText(TEXT + "]"), "pause", 5).startswith("line 14: - {block_type")
    assert "title: Invoices" in outline(WorkflowText(TEXT + "]"), 200)
    assert "cannot be read" in block_source(WorkflowText(TEXT + "]"), ["pause"])
