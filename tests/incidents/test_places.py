"""What counts as the same place in two versions, and what takes the place of a block."""

import json

import pytest

from tests.support.history import executions
from tests.support.runs import run_of
from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.incidents.places import are_same, went_through
from workflow_copilot.workflow import WorkflowText

A, B, C = block("a"), block("b", wait_sec=2), block("c", wait_sec=3)


def request(label, **fields):
    return block(label, "http_request", url=f"https://{label}.example/", **fields)


def code(label, text="await page.click('#a')", **fields):
    return block(label, "code", code=text, **fields)


def to(following, one):
    return one | {"next_block_label": following}


def text(*blocks, **settings):
    return WorkflowText(workflow(*blocks, **settings))


def forked(then, otherwise, *blocks):
    """A choice between two branches, which meet at `c`."""
    return text(fork("if", "{{ 1 }}", then, otherwise, next_block_label="c"), *blocks, C)


def with_fallback(label):
    check = fork("check", f"{{{{ {label}_output.status == 'failed' }}}}", "open", "c", next_block_label="c")
    first = to("check", code(label, continue_on_failure=True))
    start = to("agent", block("open", "goto_url", url="https://a.example/"))
    return text(to(label, A), first, check, start, AGENT, C)


AGENT = block("agent", "navigation", navigation_goal="Click")
LINE, FORKED = text(A, B, C), forked("b", "a", B, A)
REPLACEMENTS = {
    "renamed": (LINE, text(A, B | {"label": "x"}, C), ["a x c"], ["a c", "a x:failed c"]),
    "replaced": (LINE, text(A, request("x"), C), ["a x c"], ["a c", "a x:failed c"]),
    "split": (LINE, text(A, request("x"), code("y"), C), ["a x y c"], ["a x y:failed c", "a x c"]),
    "merged with the one before": (LINE, text(request("x"), C), ["x c"], ["c"]),
    "merged into the next": (LINE, text(A, C | {"wait_sec": 5}), ["a c"], ["a c:failed"]),
    "removed": (LINE, text(A, C), ["a c"], ["c"]),
    "removed, and first": (text(B, C), text(C), ["c"], ["c:failed"]),
    "by alternatives": (
        LINE,
        text(to("if", A), fork("if", "{{ 1 }}", "x", "y", next_block_label="c"), request("x"), code("y"), C),
        ["a if x c", "a if y c"],
        ["a if c"],
    ),
    "behind a guard": (
        LINE,
        text(to("y", A), to("if", code("y")), fork("if", "{{ 1 }}", "x", "c", next_block_label="c"), request("x"), C),
        ["a y if x c"],
        ["a y if c"],
    ),
    "by a loop": (LINE, text(A, loop("each", "rows", request("x")), C), ["a each x c"], ["a each c"]),
    "on a branch": (FORKED, forked("x", "a", request("x"), A), ["if x c"], ["if a c"]),
    "with the other branch": (FORKED, forked("x", "y", request("x"), code("y")), ["if x c"], ["if y c"]),
    "removed from a branch": (FORKED, forked("c", "a", A), ["if/0 c"], ["if/1 a c"]),
    "removed from a loop": (text(loop("each", "rows", B, C)), text(loop("each", "rows", C)), ["each c"], ["each"]),
    "with its loop": (text(A, loop("each", "rows", B)), text(A, request("x")), ["a x"], ["a"]),
    "as the finally block": (text(A, B, last="b"), text(A, request("x"), last="x"), ["a x"], ["a x:failed", "a"]),
    "by code with a fallback": (LINE, with_fallback("x"), ["a x check c"], ["a x:failed check open agent c"]),
}


def passes(path, label, old, new):
    """`if/0` is a conditional that took its first branch."""
    run = run_of(*executions(path), status="completed")
    for one in run.blocks:
        one.label, _, index = one.label.partition("/")
        one.output = json.dumps({"branch_index": int(index)}) if index else ""
    return went_through(run, label, [old], new)


@pytest.mark.parametrize("name", REPLACEMENTS)
def test_a_run_must_complete_what_took_the_blocks_place(name):
    old, new, through, not_through = REPLACEMENTS[name]
    assert [path for path in (*through, *not_through) if passes(path, "b", old, new)] == through


def test_code_takes_the_place_of_the_block_that_became_its_fallback():
    old, new = text(A, AGENT, C), with_fallback("x")
    assert passes("a x check c", "agent", old, new)
    assert not passes("a x:failed check open agent:failed c", "agent", old, new)


def test_a_loop_must_have_a_pass_unless_it_was_itself_changed():
    old = text(A, loop("each", "rows", B))
    new = text(A | {"wait_sec": 9}, loop("each", "rows", B))
    assert [passes(path, "each", old, new) for path in ("a each b", "a each", "a each b:failed")] == [
        True,
        False,
        False,
    ]
    assert passes("a each", "each", old, text(A, loop("each", "rows", B, complete_if_empty=True)))


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        (text(A, code("b"), C, description="New", title="New", webhook_callback_url="https://a.example/"), True),
        (text(A | {"label": "first"}, code("b", '# Why\nawait page.click("#a")'), request("x")), True),
        (text(to("b", A), to("c", code("b", continue_on_failure=False)), C, ai_fallback=True), True),
        (text(A, code("b", "await page.click('#b')"), C), False),
        (text(A | {"wait_sec": 9}, code("b"), C), False),
        (text(A, C, code("b")), False),
        (text(A, code("renamed"), C), False),
        (text(A, code("b"), C, parameters=[parameter("month")]), False),
        (text(A, code("b"), C, max_elapsed_time_minutes=9), False),
        (WorkflowText("not: [yaml"), False),
    ],
    ids=range(10),
)
def test_only_what_can_bear_on_the_block_makes_another_place(other, is_same):
    assert are_same([other], [text(A, code("b"), C)], "b") == [is_same]


def test_a_branchs_condition_bears_on_its_block_but_its_description_does_not():
    choice = fork("if", "{{ 1 }}", "b", "a", next_block_label="c")
    choice["branch_conditions"][0]["description"] = "Why"
    others = [text(choice, B, A, C), text(fork("if", "{{ 2 }}", "b", "a", next_block_label="c"), B, A, C)]
    assert are_same(others, [FORKED], "b") == [True, False]
