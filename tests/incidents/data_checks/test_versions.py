"""How far an edit was meant to change each block's output."""

import pytest

from workflow_copilot.incidents.data_checks.versions import Intent, successors
from workflow_copilot.workflow import WorkflowText

TEXT = """\
title: Book the invoices
workflow_definition:
  parameters:
    - {key: month, parameter_type: workflow, workflow_parameter_type: string, default_value: May}
  blocks:
    - {block_type: navigation, label: open, url: "https://portal.example", navigation_goal: Open the list}
    - block_type: extraction
      label: read
      data_extraction_goal: Read the invoices
      data_schema: {type: object, properties: {rows: {type: array, items: {properties: {id: {type: string}}}}}}
    - block_type: for_loop
      label: each
      loop_variable_reference: "{{ read_output.extracted_information.rows }}"
      loop_blocks:
        - {block_type: http_request, label: rate, url: "https://rates.example/v1?for={{ current_value.id }}"}
        - {block_type: text_prompt, label: note, prompt: "Write a note on {{ month }}"}
    - block_type: code
      label: total
      parameter_keys: [each_output]
      code: |
        await page.click("#sum", timeout=500)
        cells = await page.locator("td.sum").first.all_inner_texts()
        return {"count": len(each_output), "sum": cells[0], "on": "{{ current_date }}"}
"""
ALL_AFTER_READ = "read each rate note total"


def fates(old, new):
    assert old in TEXT
    return successors(
        WorkflowText(TEXT).workflow, WorkflowText(TEXT.replace(old, new)).workflow, lambda *_: False, set()
    )


@pytest.mark.parametrize(
    ("old", "new", "edited", "redefined"),
    [
        ("Book the invoices", "Book them", "", ""),
        ("label: read\n", "label: read\n      max_retries: 2\n      continue_on_failure: true\n", "", ""),
        ("label: rate,", "label: rate, method: GET, timeout: 90,", "", ""),
        ('"#sum", timeout=500)', '"#total")\n        await page.wait_for_load_state()  # Slow.', "", ""),
        ('locator("td.sum").first', 'get_by_role("row").nth(2).locator("td")', "", ""),
        ("cells[0]", "cells[-1]", "", ""),
        ("cells[0]", "float(cells[0])", "total", ""),
        ("{{ current_date }}", "{{ month }}", "total", ""),
        ('"sum": cells[0]', '"sum": cells[0], "tax": cells[1]', "total", ""),
        ('"sum":', '"amount":', "", "total"),
        ("default_value: May", "default_value: June", "each note total", ""),
        ("?for=", "?fresh=1&for=", "each rate total", ""),
        ("/v1?", "/taxes?", "", "each rate total"),
        ("Read the invoices", "Read the open invoices", ALL_AFTER_READ, ""),
        ("Open the list", "Open the archive", f"open {ALL_AFTER_READ}", ""),
        ("id: {type: string}", "id: {type: string}, due: {type: string}", ALL_AFTER_READ, ""),
        ("id: {type: string}", "id: {type: integer}", "", ALL_AFTER_READ),
        ("block_type: extraction", "block_type: task", "", ALL_AFTER_READ),
    ],
)
def test_an_edit_reaches_its_block_and_those_that_read_from_it(old, new, edited, redefined):
    found = fates(old, new).values()
    levels = (Intent.EDITED, Intent.REDEFINED)
    assert [" ".join(label for label, intent in found if intent == level) for level in levels] == [edited, redefined]


def test_a_prompt_with_no_schema_is_reworded():
    found = fates("Write a note", "Write a list").values()
    assert [label for label, intent in found if intent is Intent.REWORDED] == ["each", "note", "total"]


@pytest.mark.parametrize(("old", "new"), [("read", "fetch"), ("each", "every"), ("month", "period")])
def test_a_rename_changes_no_output(old, new):
    found = fates(old, new)
    assert {label: tuple(fate) for label, fate in found.items()} == {
        label: (label.replace(old, new), 0) for label in ("open", *ALL_AFTER_READ.split())
    }
