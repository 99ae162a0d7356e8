import pytest

from tests.support.sketch import block, parameter, sketch_of, workflow
from workflow_copilot.workflow import EditError, apply_edits, check, parse_edits, read_workflow
from workflow_copilot.workflow.model.last_page import is_keeper

READ = block("read", "code", code="return await page.title()")


def keeping(text):
    return apply_edits(text, parse_edits([{"op": "keep_last_page"}]))


def with_finally(label, *blocks):
    return apply_edits(
        workflow(*blocks), parse_edits([{"op": "set_setting", "field": "finally_block_label", "value": label}])
    )


@pytest.mark.parametrize("links", [{}, {"next_block_label": "pause"}])
def test_the_block_is_added_once_and_draws_no_warning(links):
    before = workflow(READ | links, block("pause"))
    text = keeping(before)
    found = read_workflow(text)
    assert is_keeper(found.by_label[found.finally_label]) and keeping(text) == text
    assert not check(text).diagnostics and sketch_of(text).startswith(sketch_of(before))


@pytest.mark.parametrize("links", [{}, {"next_block_label": "pause"}])
@pytest.mark.parametrize("position", [0, 2])
def test_an_older_finally_block_runs_after_it(links, position):
    blocks = [READ | links, block("pause")]
    blocks.insert(position, block("tidy", "goto_url", url="https://shop.example/out"))
    text = keeping(with_finally("tidy", *blocks))
    found = read_workflow(text)
    assert [one.label for one in found.by_label[found.finally_label].walk()] == ["finish", "keep_last_page", "tidy"]
    assert found.by_label["pause"].data.get("next_block_label") is None
    assert not check(text).diagnostics and keeping(text) == text


def test_a_label_that_is_taken_is_not_used():
    text = keeping(workflow(READ, block("keep_last_page"), parameters=[parameter("keep_last_page_2")]))
    assert read_workflow(text).finally_label == "keep_last_page_3"


def test_a_workflow_with_no_page_is_not_made_to_start_a_browser():
    with pytest.raises(EditError, match="no block uses a page"):
        keeping(workflow(block("sum", "code", code="return 1")))


@pytest.mark.parametrize(
    ("old", "new", "is_still"),
    [
        ("Change nothing here.", "", True),
        ("return None", "await page.click('a')", False),
        ("const withheld = [];", "const withheld = []; root.click();", False),
    ],
)
def test_changed_code_is_code_like_any_other(old, new, is_still):
    text = keeping(workflow(READ))
    assert old in text and is_keeper(read_workflow(text.replace(old, new)).blocks[-1]) is is_still
