import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.page_code import FAULTY_SELECTORS, RIGHT_SELECTORS
from workflow_copilot.workflow.model.code.page.selectors import fault
from workflow_copilot.workflow.model.code.page.values import HOLE


@pytest.mark.parametrize("selector", RIGHT_SELECTORS)
def test_a_selector_that_playwright_parses_has_no_fault(selector):
    assert fault(selector) == ""


@pytest.mark.parametrize(("selector", "words"), FAULTY_SELECTORS)
def test_a_fault_names_its_cause(selector, words):
    assert words in fault(selector)


@pytest.mark.parametrize(
    "selector", ["%", "%]", "#%", "#row-%", "a:%", "a[href%]", "li:nth-child(%)", "a:has-text(%)", "//a[%]", "xpath=%"]
)
def test_a_hole_may_hold_whatever_makes_the_selector_right(selector):
    assert fault(selector.replace("%", HOLE)) == ""


@pytest.mark.parametrize("selector", ["a[href='%'", "a:contains('%')", "#row-% td:eq(1)", "//a[text()=='%']"])
def test_a_fault_is_found_around_a_hole(selector):
    assert fault(selector.replace("%", HOLE))


PIECES = [
    *"[]()'\"#.:>,=*/@ \\1-+n\n\0\ud800é",
    ">>",
    "//",
    "role=",
    "text=/",
    ":not(",
    ":nth-child(",
    ":near(",
    ":light",
    "url(",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gets_a_verdict(selector):
    assert isinstance(fault(selector), str)


def test_a_selector_that_is_nested_too_deeply_to_judge_has_no_fault():
    assert fault(":not(" * 2000 + "a" + ")" * 2000) == ""
