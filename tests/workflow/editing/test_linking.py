"""The order in which blocks run after an edit or a repair, on generated graphs."""

import json
from itertools import pairwise, permutations, product

import pytest

from tests.support.generate import blocks_in, seeds
from tests.support.sketch import block, fork, loop, workflow
from workflow_copilot.workflow import EditError, apply_edits, check, load, parse_edits, read_workflow, repair
from workflow_copilot.workflow.editing.index import BlockIndex
from workflow_copilot.workflow.editing.linking import Linker

NEXT = "next_block_label"
CYCLE = "and so on for ever"


def tangle(rng, prefix, links, depth):
    """A list whose links all lead forward. Some skip blocks, some are left out, and it may be listed out of order."""
    labels = [f"{prefix}{number}" for number in range(rng.randint(1, 5))]
    blocks = []
    for number, label in enumerate(labels):
        ahead = labels[number + 1 :]
        targets = [*ahead[:1] * 4, *ahead, None] if links else [None]
        link = {NEXT: target} if (target := rng.choice(targets)) else {}
        roll = rng.random()
        if links and ahead and roll < 0.35:
            blocks.append(fork(label, "{{ 1 }}", rng.choice([*ahead[:1] * 3, *ahead]), rng.choice(targets), **link))
        elif depth and roll > 0.7:
            body = tangle(rng, f"{label}x", links or rng.random() < 0.6, depth - 1)
            blocks.append(loop(label, "{{ [1] }}", *body, **link))
        else:
            blocks.append(block(label, **link))
    if links and rng.random() < 0.3:
        rng.shuffle(blocks)
    return blocks


def valid_workflow(rng):
    while True:
        definition = {"parameters": [], "blocks": tangle(rng, "b", links=rng.random() < 0.6, depth=1)}
        if rng.random() < 0.2:
            last = definition["blocks"][-1]
            if rng.random() < 0.5:
                last.setdefault(NEXT, "tidy")
            definition["blocks"].insert(rng.choice([0, len(definition["blocks"])]), block("tidy"))
            definition["finally_block_label"] = "tidy"
        data = {"title": "Test", "workflow_definition": definition}
        if check(json.dumps(data)).valid and not any(CYCLE in path for path in runs(data)):
            return data


def runs(data):
    """Every way through each list, as (its loop, label, label, ...). A conditional is followed by its branch's number.

    This follows Skyvern's rules by itself, so that it shares no mistake with the editor.
    """
    definition = data["workflow_definition"]
    lists = {"": definition["blocks"]} | {b["label"]: b["loop_blocks"] for b in blocks_in(data) if "loop_blocks" in b}
    found = set()
    for owner, listed in lists.items():
        blocks = {b["label"]: b for b in listed if b["label"] != definition.get("finally_block_label")}
        following = {label: b.get(NEXT) if b.get(NEXT) in blocks else None for label, b in blocks.items()}
        heads = {
            label: [branch.get(NEXT) if branch.get(NEXT) in blocks else None for branch in b["branch_conditions"]]
            for label, b in blocks.items()
            if "branch_conditions" in b
        }
        if not heads:
            for label, neighbour in pairwise(blocks):
                following[label] = following[label] or neighbour
        for _, conditional in product(heads, heads):
            merge = following[conditional]
            for label in heads[conditional] if merge else ():
                while label not in (None, merge):
                    following[label] = following[label] or merge
                    label = following[label]
        reached = {target for label in blocks for target in heads.get(label, [following[label]])}
        todo = [(label, (owner,)) for label in blocks if label not in reached]
        while todo:
            label, path = todo.pop()
            if label is None:
                found.add(path)
            elif label in path:
                found.add((*path, CYCLE))
            elif label in heads:
                otherwise = None if owner else following[label]
                todo += [(head or otherwise, (*path, label, number)) for number, head in enumerate(heads[label])]
            else:
                todo.append((following[label], (*path, label)))
    return found


def without(paths, labels):
    """The paths as they would be without those blocks, and without the branches that those take."""
    left = set()
    for path in (path for path in paths if path[0] not in labels):
        steps = pairwise(path)
        left.add((path[0], *(now for was, now in steps if (was if type(now) is int else now) not in labels)))
    return {path for path in left if len(path) > 1}


def any_place(rng, data):
    other = rng.choice(blocks_in(data))
    places = [{}, {"after": other["label"]}, {"before": other["label"]}]
    if "loop_blocks" in other:
        places += [{"parent": other["label"]}] * 2
    if "branch_conditions" in other:
        places += [{"after": other["label"], "branch": number} for number in (0, 1)]
    return rng.choice(places)


def assert_placed(paths, label, place, data):
    through = [path for path in paths if label in path[1:]]
    assert through
    conditionals = {b["label"] for b in blocks_in(data) if "branch_conditions" in b}
    if "branch" in place:
        lead = (place["after"], place["branch"])
        assert all(path[path.index(label) - 2 : path.index(label)] == lead for path in through)
    elif place.get("after") in conditionals:
        assert all(place["after"] in path[: path.index(label)] for path in through)
    elif "after" in place:
        assert all(path[path.index(label) - 1] == place["after"] for path in through)
        assert all(label in path for path in paths if place["after"] in path[1:])
    elif place.get("before", "tidy") != "tidy":
        assert all(label in path for path in paths if place["before"] in path[1:])
        assert label in conditionals or all(path[path.index(label) + 1] == place["before"] for path in through)
    else:
        assert all(path[0] == place.get("parent", "") for path in through)
        assert label in conditionals or all(path[-1] == label for path in through)


def edited(data, edit):
    try:
        text = apply_edits(json.dumps(data), parse_edits([edit]))
    except EditError:
        return None
    assert {error.rule for error in check(text).errors} <= {"no-blocks"}
    return json.loads(text)


def taken_along(data, label):
    """The labels of a block and of those that move with it: a loop's body, and a conditional's branches."""
    view = read_workflow(json.dumps(data))
    region = Linker(view, BlockIndex(view)).region(view.by_label[label])
    return {inner.label for outer in region.blocks for inner in outer.walk()}


def may_end_early(data, moving, place):
    """Whether the move involves a branch without a target. What such a branch skips depends on what stands around."""
    branches = {b["label"]: b["branch_conditions"] for b in blocks_in(data) if "branch_conditions" in b}
    involved = [branch for label in moving for branch in branches.get(label, [])]
    involved += [branches[place["after"]][place["branch"]]] if "branch" in place else []
    return any(branch[NEXT] is None for branch in involved)


def assert_moves(data, label, place):
    after = edited(data, {"op": "move_block", "label": label, **place})
    if after is None:
        return False
    moving = taken_along(data, label)
    assert_placed(runs(after), label, place, data)
    assert not any(CYCLE in path for path in runs(after))
    if not may_end_early(data, moving, place):
        assert without(runs(after), moving) == without(runs(data), moving)
        assert within(runs(after), moving) == within(runs(data), moving)
    return True


def within(paths, labels):
    """The ways through those blocks alone, wherever they are."""
    others = {step for path in paths for step in path[1:] if type(step) is str} - labels
    return {path[1:] for path in without({("", *path[1:]) for path in paths}, others)}


def test_a_moved_block_runs_where_it_was_put_and_the_others_as_before():
    moved = 0
    for rng in seeds(400):
        data = valid_workflow(rng)
        moved += assert_moves(data, rng.choice(blocks_in(data))["label"], any_place(rng, data))
    assert moved > 150


def test_an_added_block_runs_where_it_was_put_and_the_others_as_before():
    for rng in seeds(150):
        data = valid_workflow(rng)
        place = any_place(rng, data)
        after = edited(data, {"op": "add_block", "block": block("new"), **place})
        assert (after is None) == (place == {"after": "tidy"}), "only a place after the finally block is refused"
        if after:
            assert_placed(runs(after), "new", place, data)
            assert may_end_early(data, (), place) or without(runs(after), {"new"}) == runs(data)


def stops_in_loops(data):
    """Each branch that ends a loop's pass, as (its conditional, its number)."""
    return {path[-2:] for path in runs(data) if path[0] and type(path[-1]) is int}


def test_a_branch_that_ends_a_pass_still_does_after_any_edit_of_other_blocks():
    tried = 0
    for rng in seeds(600):
        data = valid_workflow(rng)
        inner = [item["label"] for item in blocks_in(data) if "x" in item["label"]]
        if not (stops := stops_in_loops(data)):
            continue
        for label in inner:
            place = rng.choice([{"after": label}, {"before": label}, {"parent": label.partition("x")[0]}])
            other = rng.choice(inner)
            for edit in (
                {"op": "add_block", "block": block("new"), **place},
                {"op": "move_block", "label": other, **place},
                {"op": "remove_block", "label": other},
            ):
                if after := edited(data, edit):
                    left = {item["label"] for item in blocks_in(after)}
                    assert {stop for stop in stops if stop[0] in left} <= stops_in_loops(after), edit
                    tried += 1
    assert tried > 100


def body_of(text):
    return load(text)["workflow_definition"]["blocks"][0]["loop_blocks"]


def in_version_1_loop(blocks):
    return workflow(loop("each", "{{ [1] }}", *blocks))


CHAIN = [block("a", next_block_label="b"), block("b", next_block_label="c"), block("c")]


@pytest.mark.parametrize("listed", list(permutations(CHAIN)), ids=lambda listed: "".join(b["label"] for b in listed))
def test_a_chain_in_a_version_1_loop_follows_its_links_however_it_is_listed(listed):
    text = in_version_1_loop([*listed, block("d")])
    repaired = repair(text)
    assert repaired.valid and runs(load(repaired.text)) == {("", "each"), ("each", *"abcd")}
    for label, place, order in [
        ("a", {"before": "b"}, "abc"),
        ("c", {"after": "b"}, "abc"),
        ("c", {"before": "a"}, "cab"),
    ]:
        moved = edited(load(in_version_1_loop(listed)), {"op": "move_block", "label": label, **place})
        assert ("each", *order) in runs(moved)


def test_a_written_cycle_in_a_version_1_loop_is_still_cut():
    repaired = repair(in_version_1_loop([*CHAIN[:2], block("c", next_block_label="a")]))
    assert body_of(repaired.text) == CHAIN
