"""What a recorder sent becomes pages, and whatever it could not send is marked as missing."""

import pytest

from tests.support.captured import carrier, recorded, seen
from workflow_copilot.skyvern.capture import pages
from workflow_copilot.skyvern.capture.messages import own_actions

FORM = '<input @ name="a"{}><input @ name="b"{}><button @>Go</button>'
EMPTY, END = FORM.format("", ""), seen("end", "<p @>Done</p>")


def read(*entries, status="completed", reader=None):
    return (reader or pages.Reader()).pages_of({"label": "b", "status": status, "actions": recorded(*entries)}, 0)


def kinds(found):
    return [[action.kind for action in page.actions] for page in found]


def test_filling_in_a_form_is_one_page_unless_something_else_changes():
    fill = seen("fill", EMPTY, element=1, value="x")
    assert kinds(read(fill, seen("click", FORM.format(' value="x"', ""), element=3), END)) == [["fill", "click"], []]
    computed = seen("click", FORM.format(' value="x"', ' value="y"'), element=3)
    assert kinds(read(fill, computed, END)) == [["fill"], ["click"], []]
    click = seen("click", EMPTY, element=3)
    assert kinds(read(click, click, END)) == [["click"], ["click"], []]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"call": "click", "options": ["timeout"]}, ["click"]),
        ({"call": "click", "options": ["button"]}, ["other"]),
        ({"call": "click", "element": -1}, ["other"]),
        ({"call": "click", "failed": True}, ["other"]),
        ({"call": "click", "failed": True, "never_ready": True}, []),
        ({"call": "type", "value": "x"}, ["fill"]),
        ({"call": "type", "value": "x", "had_text": True}, ["other"]),
        ({"call": "type", "value": "x\n"}, ["other"]),
        ({"call": "select_option", "chosen": ["1", "2"]}, ["other"]),
        ({"call": "set_checked", "value": "False"}, ["uncheck"]),
        ({"call": "click", "on": ""}, ["other"]),
    ],
)
def test_only_a_plain_action_is_given_as_one(fields, expected):
    assert kinds(read(seen("", EMPTY, element=1) | fields, END))[0] == expected


def test_styles_are_sent_once_in_a_run():
    reader, styled = pages.Reader(), END | {"styles": ["1"], "visible": "1"}
    assert read(styled | {"sheets": [["1", "p {}"]]}, reader=reader)[0].styles == "p {}"
    assert read(styled, reader=reader)[0].styles == "p {}"
    (lost,) = read(styled)
    assert (lost.styles, lost.visible) == (None, ("1",))


@pytest.mark.parametrize(
    ("entries", "why"),
    [
        ([seen("click", EMPTY, element=3)], "ended before"),
        ([{"call": "", "missing": "limit"}], "as much as it may"),
        ([END | {"failed": True}], "model finished"),
        ([seen("click", "", url="about:blank")], "ended before"),
    ],
)
def test_what_was_not_captured_is_missing(entries, why):
    last = read(*entries)[-1]
    assert why in last.missing and kinds([last]) == [["other"]]


def test_pages_that_are_too_large_together_are_missing(monkeypatch):
    monkeypatch.setattr(pages, "MAX_CHARS", 10)
    assert [bool(page.missing) for page in read(seen("click", EMPTY, element=3), END)] == [False, True]


def test_masked_values_never_equal_each_other():
    (page,) = read(*(seen("fill", EMPTY, element=n, value="*****") for n in (1, 2)), seen("end", EMPTY))
    assert len({action.value for action in page.actions} - {"*****"}) == 2


@pytest.mark.parametrize("message", ["", "{", "[]", '{"number": 1, "entries": [{"call": 5}]}', "[" * 9999])
def test_a_malformed_message_gives_no_pages(message):
    block = {"actions": [carrier(message)]}
    assert pages.Reader().pages_of(block, 0) is pages.last_page(block) is pages.kept_page(block) is None


def test_a_block_is_shown_with_its_own_actions():
    click = {"action_type": "click", "status": "failed", "response": "Timeout 501ms exceeded"}
    assert own_actions([click, *recorded(END), {"action_type": "null_action"}]) == [
        click | {"response": "Timeout exceeded"}
    ]
