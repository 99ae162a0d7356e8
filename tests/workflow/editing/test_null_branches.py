"""What a branch with no link means after an edit. `c?x,y>m` is a conditional whose default leads to y."""

import pytest

from tests.support.sketch import block, fork, loop, sketch_of, wired, workflow
from workflow_copilot.workflow import EditError, apply_edits, check, load, parse_edits
from workflow_copilot.workflow.simulation.dry_run import dry_run


def add(item, **place):
    return {"op": "add_block", "block": block(item) if isinstance(item, str) else item, **place}


def ask(then, otherwise, label="c", **place):
    return add(fork(label, "{{ current_index == 0 }}", then, otherwise), **place)


def move(label, **place):
    return {"op": "move_block", "label": label, **place}


def remove(label):
    return {"op": "remove_block", "label": label}


def edit(text, *edits):
    return apply_edits(text, parse_edits(list(edits)))


def blocks(text):
    return load(text)["workflow_definition"]["blocks"]


def in_loop(sketch):
    return workflow(loop("each", "{{ [1, 2] }}", *blocks(wired(sketch))))


def body_of(text):
    return sketch_of(workflow(*next(item for item in blocks(text) if item["label"] == "each")["loop_blocks"]))


SKIP = block("skip", "conditional", branch_conditions=[{"is_default": True}])


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a>b b", [ask("b", None, after="a")], "a>c c?b, b"),
        ("a>b b", [ask(None, "b", after="a")], "a>c c?,b b"),
        ("a>b b", [ask("x", None, after="a"), add("x")], "a>c c?x, b x>b"),
        ("a>b b", [ask("x", None, after="a"), add("x", after="c"), add("y", after="x")], "a>c c?x, x>y y>b b"),
        ("a>b b", [ask(None, None, after="a"), add("x", after="c", branch=0)], "a>c c?x, x>b b"),
        ("a", [ask("x", None, after="a"), add("x"), add("n", parent="each")], "a>c c?x, x>n n"),
        ("a>b b", [ask("x", "b", after="a"), add("x", after="c"), add(SKIP, after="x")], "a>c c?x,b>b x>skip skip b"),
        ("a>b b", [ask(None, None, after="a")], "a>c c?b,b>b b"),
        ("a>c c?,", [add("n", parent="each")], "a>c c?n,n>n n"),
        ("c?b, b", [add("n", parent="each")], "c?b, b>n n"),
        ("c?b, b", [add("n", after="c")], "c?b, b>n n"),
        ("c?,b b>d d", [add("n", parent="each")], "c?,b b>d d>n n"),
        ("c?,b b>d d", [add("n", after="c")], "c?,n n>b b>d d"),
        ("a>c c?,b b", [move("c", before="a")], "c?,a a>b b"),
        ("a>c c?,b b", [move("a", parent="each")], "c?,b b>a a"),
        ("a>c c?,b b", [remove("c")], "a>b b"),
        ("o?c,m>m c?,x x m", [remove("o")], "c?,x x>m m"),
        # A branch that led to the last block is no stop, although for a moment nothing follows it.
        ("c?x,m>m x m", [move("m", parent="each")], "c?x,m>m x m"),
        ("c?x,m>m x m", [remove("m"), add("n", parent="each")], "c?x,n>n x n"),
    ],
)
def test_in_a_loop_it_still_ends_the_pass(before, changes, after):
    text = edit(in_loop(before), *changes)
    assert sorted(body_of(text).split()) == sorted(after.split())
    assert not check(text).diagnostics


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a>b b", [ask(None, "b", after="a")], "a>c c?,b b"),
        ("c?b, b", [add("n")], "c?b, b>n n"),
        ("c?,b b", [add("n")], "c?,b b>n n"),
        ("c?,b b", [add("n", after="c")], "c?,n n>b b"),
        ("a>c c?,b b", [move("c", before="a")], "c?,a a>b b"),
        ("a>c c?b, b", [move("a")], "c?b, b>a a"),
    ],
)
def test_a_branch_that_ends_the_run_still_does(before, changes, after):
    assert sketch_of(edit(wired(before), *changes)) == after


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a>b b", [ask("x", None, after="a"), add("x", after="c")], "a>c c?x,>b x b"),
        ("a>b b", [ask(None, "b", after="a"), add("x", after="c", branch=0)], "a>c c?x,b>b x b"),
        ("a", [ask("x", None), add("x"), add("n")], "a>c c?x,>n x n"),
        ("c?x, x", [add("n", after="c")], "c?x,>n x n"),
        ("a>c c?x, x", [move("c", before="a")], "c?x,>a x a"),
        ("o?c,m>m c?,x x m", [add("n", after="c")], "o?c,m>m c?,x>n x n m"),
    ],
)
def test_outside_a_loop_it_goes_on_to_where_the_branches_meet(before, changes, after):
    assert sketch_of(edit(wired(before), *changes)) == after


def test_a_branch_that_went_on_still_does_when_its_blocks_are_wrapped_in_a_loop():
    wrap = [add(loop("each", "{{ [1] }}"), before="c"), move("c", parent="each"), move("m", parent="each")]
    assert body_of(edit(wired("c?x,>m x m"), *wrap)) == "c?x,m>m x m"


def test_a_branch_that_ended_a_pass_does_not_end_the_run_when_it_leaves_its_loop():
    text = edit(in_loop("a>c c?x, x"), add("z"), move("c", before="z"))
    assert sketch_of(text) == "each>c c?x,>z x>z z"


def test_nothing_is_put_where_every_branch_has_ended_the_pass():
    with pytest.raises(EditError, match='every branch of block "skip" ends the pass'):
        edit(edit(in_loop("a"), add(SKIP, after="a")), add("n", parent="each"))


def test_a_skipped_pass_runs_none_of_the_later_blocks_and_the_next_pass_runs():
    text = edit(in_loop("a>b b"), ask(None, "b", after="a"), add("n", parent="each"))
    steps = dry_run(text, {}, {}).simulation.steps
    assert [step.label for step in steps] == ["each", "a", "c", "a", "c", "b", "n"]


@pytest.mark.parametrize("code", ["raise Exception('No total')", "why = 'No total'\nraise ValueError(why)"])
def test_code_that_only_fails_a_branch_is_an_end_like_terminate(code):
    fail, read = block("fail", "code", code=code), block("read", "http_request", url="https://example.com")
    send = block("send", "http_request", url="https://example.com/{{ read_output.body.id }}")
    text = edit(
        workflow(send), add(fork("c", "{{ workflow_run_id }}", "fail", "read"), before="send"), add(fail), add(read)
    )
    assert not check(text).diagnostics
    run = dry_run(text, {}, {}, '{"blocks": {"c": {"output": {"branch_index": 0}}}}')
    assert run.outcome.value == "failed" and "Where the workflow ends the run itself:\nfail" in str(run)
    passed_over = edit(text, {"op": "set", "label": "fail", "field": "continue_on_failure", "value": True})
    assert "output-may-be-missing" in [found.rule for found in check(passed_over).diagnostics]
