"""Which errors of a changed text are new."""

import pytest

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import check, new_errors

SOUND = workflow(block("a"), block("b", wait_sec=2))


def goal(text, label="a"):
    return workflow(block(label, "task", navigation_goal=text))


def code(text):
    return f"title: t\nparameters: []\nblocks:\n- block_type: code\n  label: a\n  code: |\n    {text}\n"


def added(before, after):
    old, new = check(before).errors, check(after).errors
    assert old and new
    return [error.rule for error in new_errors(old, new)]


@pytest.mark.parametrize(
    ("before", "after", "rule"),
    [
        (SOUND.replace("sec: 1", "sec: a: 1"), SOUND.replace("sec: 2", "sec: a: 2"), "yaml-syntax"),
        (SOUND.replace("sec: 1", "sec: a: 1"), SOUND.replace("sec: ", "sec: a: "), "yaml-syntax"),
        (SOUND + "x: [1\n", SOUND + "y: [2\n", "yaml-syntax"),
        (goal("{{ a"), goal("{{ a }} and {{ b"), "template-syntax"),
        (code("x = = 1"), code("y = = 2"), "python-syntax"),
        (code("x = = 1"), code("x = = 1\n    y = = 2"), "python-syntax"),
        (code("import os"), code("import sys"), "forbidden-code"),
        (
            workflow(block("a"), parameters=[parameter("p", "x", "integer")]),
            workflow(block("a"), parameters=[parameter("p", 1, "integer"), parameter("q", "x", "integer")]),
            "invalid-default",
        ),
    ],
)
def test_another_fault_is_new_even_in_the_same_words(before, after, rule):
    assert added(before, after) == [rule]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SOUND + "x: a: 1\n", "# A note.\n" + SOUND.replace("Test", "Other") + "x: a: 1\n"),
        (goal("{{ a"), goal("{{ a", label="renamed")),
        (code("import os"), code("x = 1\n    import os")),
        (
            workflow(block("a", next_block_label="b"), block("b"), block("lost")),
            workflow(block("first", next_block_label="b"), block("b"), block("renamed")),
        ),
        (
            workflow(block("a", "task", parameter_keys=["nope"])),
            workflow(block("a", "task", parameter_keys=["nope"]), parameters=[parameter("note")]),
        ),
    ],
)
def test_the_same_fault_is_old_even_in_other_words(before, after):
    assert added(before, after) == []


def test_an_old_error_is_not_new_when_it_moves_or_its_block_is_renamed():
    def errors(*blocks):
        return check(workflow(*blocks)).errors

    before = errors(block("a", "task", parameter_keys=["nope"]))
    assert new_errors(before, errors(block("nop"), block("a", "task", parameter_keys=["nop_output", "nope"]))) == []
    assert new_errors(before, errors(block("renamed", "task", parameter_keys=["nope"]))) == []
    assert len(new_errors(before, errors(block("a", "task", parameter_keys=["nope", "nope"])))) == 1
    assert len(new_errors(before, errors(block("a", "task", parameter_keys=["other"])))) == 1
    assert len(new_errors(before, errors(block("a", "task"), block("b", "task", parameter_keys=["nope"])))) == 1
