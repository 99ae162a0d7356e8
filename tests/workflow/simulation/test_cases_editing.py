"""Renames and new cases go into a cases text, and nothing else in it changes."""

import json

import pytest

from tests.support.orders import CASES, ORDERS
from workflow_copilot.workflow import load, read_workflow
from workflow_copilot.workflow.limits import DEFAULT_LIMITS
from workflow_copilot.workflow.simulation.cases.editing import add_cases, follow_renames

EVERYWHERE = """\
cases:
  - name: send  # send
    parameters: {"KEY": send}
    blocks:
      LABEL: &down {fails: send}
    expect:
      path: &path ['LABEL', LABEL]
      ends_at: LABEL
      never_ran: LABEL_output
      outputs: {LABEL: {send: send}, any: {next_block_label: LABEL}}
      requests: [{block: LABEL, body: {send: 007, api: no}}]
  - {blocks: {LABEL_output: *down}, expect: {path: *path}}
  - [a mistake]
"""


def spelled(label, key):
    return EVERYWHERE.replace("LABEL", label).replace("KEY", key)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_rename_reaches_every_name_and_no_data(newline):
    new = read_workflow(ORDERS.replace("label: send", "label: ship").replace("api", "shop"))
    before, after = (text.replace("\n", newline) for text in (spelled("send", "api"), spelled("ship", "shop")))
    result = follow_renames(before, read_workflow(ORDERS), new, DEFAULT_LIMITS)
    assert result == after


@pytest.mark.parametrize(
    "text",
    [CASES, CASES.rstrip(), CASES.replace("\n", "\r\n"), json.dumps(load(CASES), indent=2), "cases: [{name: a}] # b"],
    ids=["plain", "no last line end", "windows", "json", "flow"],
)
def test_cases_are_added_after_the_others(text):
    more = "cases:\n  - {name: new, expect: {outcome: failed}}\n"
    result = add_cases(text, more, DEFAULT_LIMITS)
    assert load(result)["cases"] == load(text)["cases"] + load(more)["cases"]
    assert result.count("#") == text.count("#") and ("\r\n" not in text or result.count("\n") == result.count("\r\n"))
    if text.startswith("{"):
        json.loads(result)
