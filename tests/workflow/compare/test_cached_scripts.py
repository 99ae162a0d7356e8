"""Which blocks lose their cached scripts when a change is saved."""

import json

import pytest

from tests.support.replay import extract, parameter
from workflow_copilot.workflow.compare.cached_scripts import dropped_scripts
from workflow_copilot.workflow.text import WorkflowText

A, B, C = extract("a"), extract("b", parameter_keys=["month"]), extract("c")
PAUSE = {"block_type": "wait", "label": "pause", "wait_sec": 1}
PICK = {
    "block_type": "conditional",
    "label": "pick",
    "branch_conditions": [{"is_default": True, "next_block_label": "c"}],
}
PARAMETERS = [parameter("month"), parameter("year")]


def text(*blocks, parameters=PARAMETERS, definition=(), **settings):
    definition = {"parameters": parameters, "blocks": blocks or [A, B, C], **dict(definition)}
    return json.dumps({"title": "T", "run_with": "code", **settings, "workflow_definition": definition})


def loop(*blocks):
    return {"block_type": "for_loop", "label": "each", "loop_over_parameter_key": "year", "loop_blocks": blocks}


def dropped(before, after, **options):
    found = dropped_scripts(WorkflowText(before).workflow_or_empty, WorkflowText(after).workflow_or_empty, **options)
    return found and (" ".join(found.labels), found.cause.name, found.cause_label)


EDITED = B | {"data_extraction_goal": "Read the date"}
CHANGES = [
    (text(), text(A, EDITED, C), ("b c", "BLOCK_CHANGED", "b")),
    (text(A, PAUSE, C), text(A, PAUSE | {"wait_sec": 2}, C), ("c", "BLOCK_CHANGED", "pause")),
    (text(A, PAUSE), text(A, PAUSE | {"wait_sec": 2}), None),
    (text(), text(A, PAUSE, B, C), ("b c", "BLOCK_ADDED", "pause")),
    (text(), text(A, B, C, PAUSE), None),
    (text(), text(A, B | {"label": "d"}, C), ("c", "BLOCK_ADDED", "d")),
    (text(), text(A, C), None),
    (text(), text(A, C, B), ("a c b", "DEFINITION_CHANGED", "")),
    (text(), text(parameters=[parameter("month", default_value="May"), PARAMETERS[1]]), ("b c", "BLOCK_CHANGED", "b")),
    (text(), text(parameters=[*PARAMETERS, parameter("day")]), ("a b c", "DEFINITION_CHANGED", "")),
    (text(), text(definition={"finally_block_label": "c"}), ("a b c", "DEFINITION_CHANGED", "")),
    (text(), text(title="Other", max_screenshot_scrolls=2), None),
    (text(), text(A | {"next_block_label": "b"}, B | {"next_block_label": "c"}, C), None),
    (text(), text(A | {"model": {"model_name": "x"}, "continue_on_failure": False}, B, C), None),
    (text(), text(A | {"engine": "skyvern-1.0"}, B, C), None),
    (text(), text(A, EDITED, C | {"disable_cache": True}), ("b", "BLOCK_CHANGED", "b")),
    (text(PICK, C), text(PICK, C, title="Other"), ("c", "CONDITIONAL", "pick")),
    (text(A, loop(B)), text(A, loop(EDITED)), ("each", "BLOCK_CHANGED", "each")),
    (text(loop(PICK, C), A), text(loop(PICK, C), A, title="Other"), ("a", "CONDITIONAL", "each")),
]


@pytest.mark.parametrize(("before", "after", "expected"), CHANGES)
def test_what_a_change_drops(before, after, expected):
    assert dropped(before, after) == expected


@pytest.mark.parametrize(
    ("was", "now", "runs_ask", "is_told"),
    [
        ("code_v2", "code", False, True),
        ("agent", "agent", False, False),
        ("agent", "agent", True, True),
        ("agent", "code", False, False),
        ("code", "agent", True, False),
    ],
)
def test_it_is_told_only_where_runs_use_scripts(was, now, runs_ask, is_told):
    before, after = text(run_with=was, adaptive_caching=True), text(A, EDITED, C, run_with=now, adaptive_caching=True)
    assert bool(dropped(before, after, runs_ask_for_scripts=runs_ask)) == is_told


@pytest.mark.parametrize("broken", [text(A, {"block_type": "nope", "label": "b"}), text(parameters=[{}]), "[", ""])
def test_a_text_that_cannot_be_saved_drops_nothing(broken):
    assert dropped(text(), broken, runs_ask_for_scripts=True) is None
