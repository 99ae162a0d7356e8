"""Which locators are offered for a recorded action."""

import pytest

from tests.support.portal import SITE, RecordedRun, act, document
from workflow_copilot.browser.inspection.locator_checks import PagesOfRun, offers


def run_on(body, xpath="//*[@target]", before=(), **variables):
    actions = [*before, act("click", xpath)]
    chain = RecordedRun().block("a").step(SITE, document(body), *actions).chain()
    return PagesOfRun(chain, lambda *_: variables)


def offered(*runs, with_browser=False):
    *_, (_, offer) = sorted(offers(runs, {0}, with_browser).items())
    return list(map(str, offer.locators)), offer.held, offer.compared


def table(number):
    rows = "".join(
        f'<tr><td><a href="/{index}">{one}</a></td><td><a class="get" href="/{index}.pdf">PDF</a></td></tr>'
        for index, one in enumerate(["INV-1", "INV-10", "INV-2"])
    )
    return f"<table><tbody>{rows}</tbody></table>", f"//tr[td/a='{number}']"


def opening(number, cell=1):
    body, row = table(number)
    return run_on(body, f"{row}/td[{cell}]/a", number=number)


@pytest.mark.parametrize(
    ("body", "best"),
    [
        ('<input target id="user" name="u">', '"#user"'),
        ('<input target id="user" data-qa="name">', """'input[data-qa="name"]'"""),
        ('<input target id="mat-input-3" name="u">', """'input[name="u"]'"""),
        ('<input target id=":r1:" placeholder="Name">', """'input[placeholder="Name"]'"""),
        ('<input target id="twice" name="u"><input id="twice">', """'input[name="u"]'"""),
        ('<input type="radio" name="r" value="a"><input target type="radio" name="r" value="b">', '[value="b"]\''),
        ('<a href="/">Home</a><p id="menu"><a target href="/">Home</a></p>', """'#menu a[href="/"]'"""),
        ("<i></i><i target></i>", '"body > i:nth-child(2)"'),
    ],
)
def test_without_a_browser_the_most_lasting_selector_comes_first(body, best):
    locators, *counts = offered(run_on(body))
    assert locators[0].endswith(f"{best})") and counts == [1, 1] and "unique_id" not in str(locators)


def test_an_id_that_differs_between_runs_is_not_offered():
    runs = [run_on(f'<input target id="{name}" name="q"><input>') for name in ("first", "second")]
    locators, *counts = offered(*runs)
    assert locators[0] == """page.locator('input[name="q"]')""" and "#" not in str(locators) and counts == [2, 2]


@pytest.mark.parametrize("numbers", [["INV-1"], ["INV-1", "INV-1"], ["INV-1", "INV-2"]])
def test_an_element_that_depends_on_an_input_gets_no_fixed_locator(numbers):
    locators, *counts = offered(*map(opening, numbers))
    assert locators == ["""page.locator('//a[normalize-space()="' + str(number) + '"]')"""]
    assert counts == [len(numbers)] * 2


def test_a_run_that_did_something_more_first_is_still_compared():
    body = '<button id="accept">Accept</button><a target id="go">Go</a>'
    assert offered(run_on(body), run_on(body, before=[act("click", "//button")]))[1:] == (2, 2)


def test_after_the_site_has_changed_the_offer_says_in_how_many_runs_it_holds():
    new, old = run_on('<button target id="send">Send</button>'), run_on('<p><input target type="submit"></p>')
    locators, *counts = offered(new, new, old)
    assert locators[0] == 'page.locator("#send")' and counts == [2, 3]


@pytest.mark.parametrize(
    ("path", "code"),
    [("order.lines.0", 'str(order["lines"][0])'), ("current_value.no", "{{ current_value['no'] }}")],
)
def test_a_variable_is_written_as_code_can_use_it(path, code):
    body, row = table("INV-2")
    assert code in offered(run_on(body, f"{row}/td[1]/a", **{path: "INV-2"}))[0][0]


@pytest.mark.slow
@pytest.mark.usefixtures("browser")
@pytest.mark.parametrize(
    ("runs", "best"),
    [
        ([run_on('<button target id="go">Save</button>')], 'get_by_role("button", name="Save")'),
        ([run_on("<button target>Save</button><button>Save all</button>")], 'name="Save", exact=True)'),
        ([run_on('<label>Word <input target type="password"></label>')], 'get_by_label("Word")'),
        ([run_on('<label>File <input target type="file"></label>')], 'get_by_label("File")'),
        ([run_on("<table><tr><th target>Total</th><td>1</td></tr></table>")], 'get_by_text("Total", exact=True)'),
        ([run_on('<b target data-testid="x"></b>')], 'get_by_test_id("x")'),
        ([opening("INV-1"), opening("INV-2")], 'get_by_role("link", name=str(number), exact=True)'),
        (
            [opening("INV-1", cell=2), opening("INV-2", cell=2)],
            'locator("tr").filter(has=page.get_by_text(str(number), exact=True)).get_by_role("link", name="PDF")',
        ),
    ],
)
def test_with_a_browser_what_a_person_would_call_the_element_comes_first(runs, best):
    locators, *counts = offered(*runs, with_browser=True)
    assert locators[0].endswith(best) and counts == [len(runs)] * 2
