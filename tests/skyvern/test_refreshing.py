"""Taking Skyvern's change into a text, and keeping the rest as it was written."""

import json
import random

import pytest

from tests.support.generate import sound, written
from workflow_copilot.skyvern import documents
from workflow_copilot.skyvern.refreshing import NotRefreshed, merged, refreshed
from workflow_copilot.workflow import Limits, WorkflowText, load
from workflow_copilot.workflow.document.splice import dump

LIMITS = Limits()
TEXT = """\
# Owned by billing.
workflow_definition:
    parameters:
        # First, though Skyvern lists it last.
        - {key: row, parameter_type: context, source_parameter_key: rows}
        - key: rows   # All of them.
          parameter_type: workflow
          workflow_parameter_type: json
    blocks:
        # Signs in.
        - label: sign_in
          block_type: login
          url: 'https://shop.example/login'

        # The shop is slow.
        - label: pause
          wait_sec: 5  # Seconds.
          block_type: wait
          continue_on_failure: false

        - label: send
          block_type: http_request
          method: POST
          url: https://shop.example/send
          body:
              tags: [a, b]  # Sorted.
              note: >-
                  Folded
                  text.
title: "Orders"
cdp_connect_headers: {x-token: ours}
"""


def shown(text):
    """As Skyvern would give it back."""
    document = documents.to_document(WorkflowText(text))
    if headers := document.get("cdp_connect_headers"):
        document["cdp_connect_headers"] = dict.fromkeys(headers, "***")
    return dump(documents.as_published(WorkflowText(dump(document | {"code_version": 2}))).root)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("wait_sec: 5", "wait_sec: 9"),
        ("label: pause", "label: rest"),
        ("rows", "lines"),
        ('"Orders"', '"Orders, daily"'),
        ("[a, b]", "[a, x, b]"),
        ("continue_on_failure: false", "continue_on_failure: true"),
        ("          method: POST\n", ""),
        ("/send\n", "/send\n          headers:\n              accept: text/csv\n"),
        (
            "\n        - label: send",
            "\n        - block_type: wait\n          label: more\n          wait_sec: 1\n\n        - label: send",
        ),
    ],
)
def test_only_what_skyvern_changed_is_changed(old, new, newline):
    wanted = TEXT.replace(old, new)
    assert refreshed(TEXT.replace("\n", newline), shown(wanted), LIMITS) == wanted.replace("\n", newline)


def test_a_block_that_moves_into_a_new_loop_keeps_its_comments():
    data = load(TEXT)
    blocks = data["workflow_definition"]["blocks"]
    blocks[1:] = [
        {"block_type": "for_loop", "label": "each", "loop_over_parameter_key": "rows", "loop_blocks": blocks[1:]}
    ]
    result = refreshed(TEXT, shown(dump(data)), LIMITS)
    assert load(result) == data
    assert all(comment in result for comment in ("# Signs in.", "# The shop is slow.", "5  # Seconds.", "# Sorted."))


def test_json_stays_json():
    text = json.dumps(load(TEXT), indent=3)
    assert refreshed(text, shown(TEXT.replace("wait_sec: 5", "wait_sec: 9")), LIMITS) == text.replace(": 5", ": 9")


def test_a_workflow_that_our_checks_refuse_keeps_its_comments_too():
    theirs = shown(TEXT).replace("wait_sec: 5", "wait_sec: -1")
    ours = theirs.replace("wait_sec: -1", "wait_sec: -1  # No wait.\n      continue_on_failure: false")
    assert refreshed(ours, theirs.replace("Orders", "Sales"), LIMITS) == ours.replace("Orders", "Sales")


def test_changes_in_different_places_are_merged_and_others_are_not():
    ours, theirs = TEXT.replace("wait_sec: 5", "wait_sec: 9"), shown(TEXT.replace("/login", "/enter"))
    assert merged(ours, shown(TEXT), theirs, LIMITS) == ours.replace("/login", "/enter")
    with pytest.raises(NotRefreshed, match="same place"):
        merged(ours, shown(TEXT), shown(TEXT.replace("wait_sec: 5", "wait_sec: 7")), LIMITS)


@pytest.mark.parametrize("seed", range(25))
def test_any_workflow_can_become_any_other(seed):
    rng = random.Random(seed)
    ours, theirs = written(rng, sound(rng)), dump(sound(rng))
    theirs = dump(documents.as_published(WorkflowText(theirs)).root)
    assert documents.is_equivalent(WorkflowText(refreshed(ours, theirs, LIMITS)), WorkflowText(theirs))
