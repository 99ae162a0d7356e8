"""When newer pages show that a site has changed, and when they only show other data."""

import pytest

from tests.support.portal import SITE, RecordedRun, act, document
from workflow_copilot.browser.chain import pack
from workflow_copilot.proof.pages.site_changes import count_current


def clicked(body, path="/invoices/1"):
    """The packed chain of a run that clicks the first control of one page."""
    click = act("click", "(//a | //button | //input)[1]")
    return pack(RecordedRun().block("a").step(SITE + path, document(f'<main id="m">{body}</main>'), click).chain(None))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<button>Download</button>", "<button>Get the PDF</button>"),
        ('<button id="save">Save</button>', '<button id="store">Save</button>'),
        ('<input type="submit" value="Search">', "<button>Find</button>"),
        ('<input name="q">', '<input name="query">'),
        ('<ul><li><a href="/invoices">Invoices</a></ul>', '<ul><li><a href="/invoices">Bills</a></ul>'),
    ],
)
def test_a_control_that_was_replaced_is_a_change(old, new):
    assert count_current([clicked(new, "/invoices/3"), clicked(old, "/invoices/2"), clicked(old)]) == 1


def test_an_id_on_another_kind_of_element_is_a_change():
    old, new = (clicked(f'<button>Go</button><{tag} id="top"></{tag}>') for tag in ("div", "header"))
    assert count_current([new, new, old]) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<a href="/suppliers/acme">Acme</a>', '<a href="/suppliers/brill">Brill</a>'),
        ('<a href="#">Acme</a>', '<a href="#">Brill</a>'),
        ("<table><tr><td><button>Pay Acme</button></table>", "<table><tr><td><button>Pay Brill</button></table>"),
        ('<button id="b-17">Pay INV-1001</button>', '<button id="b-9f">Pay INV-1002</button>'),
        ("<button>Pay</button>", "<button>Refund</button><button>Pay</button>"),
        ("<button>Next</button><button>Back</button>", "<button>Back</button>"),
    ],
)
def test_other_data_is_no_change(old, new):
    assert count_current([clicked(new), clicked(old)]) == 2


def test_a_control_that_comes_and_goes_is_data():
    pay, refund = clicked("<button>Pay</button>"), clicked("<button>Refund</button>")
    assert count_current([refund, pay, refund, pay]) == 4


def test_another_page_shows_no_change():
    assert count_current([clicked("<button>Order</button>", "/orders/1"), clicked("<button>Pay</button>")]) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<dl><dt>Amount</dt><dd id="amount">1</dd></dl>', '<dl><dt>Amount</dt><dd id="total">2</dd></dl>'),
        ("<table><tr><th>Net<th>Tax</table>", "<table><tr><th>Tax<th>Net</table>"),
    ],
)
def test_a_field_with_another_id_or_a_column_that_moved_is_a_change(old, new):
    assert count_current([clicked(f"<button>Go</button>{body}") for body in (new, old)]) == 1
