"""When newer pages show that a site has changed, and when they only show other data."""

import pytest

from tests.support.portal import SITE, RecordedRun, act, document
from workflow_copilot.browser.chain import pack, unpack
from workflow_copilot.proof.pages.site_changes import changed_pages, page_of


def clicked(body, path="/invoices/1"):
    """The packed chain of a run that clicks the first control of one page."""
    click = act("click", "(//a | //button | //input)[1]")
    return pack(RecordedRun().block("a").step(SITE + path, document(f'<main id="m">{body}</main>'), click).chain(None))


def count_current(runs):
    return changed_pages(runs).count(set())


def form(content, action="/invoices/1/send"):
    return f'<form method="post" action="{action}">{content}</form>'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (form("<button>Submit</button>"), form("<button>Send</button>")),
        (form('<input type="submit" value="Search">'), form("<button>Find</button>")),
        (form('<button>Go</button><input name="q">', ""), form('<button>Find</button><input name="q">', "")),
        ('<button id="save">Save</button>', '<button id="store">Save</button>'),
        ('<input name="q" placeholder="Number">', '<input name="query" placeholder="Number">'),
        tuple(f'<table><tr><td><label for="{n}">User</label><td><input id="{n}"></table>' for n in ("user", "who")),
        ('<input name="q" id="q">', '<input name="q" id="search">'),
        ('<ul><li><a href="/invoices">Invoices</a></ul>', '<ul><li><a href="/invoices">Bills</a></ul>'),
    ],
)
def test_a_control_that_was_renamed_is_a_change(old, new):
    runs, page = [clicked(new, "/invoices/3"), clicked(old, "/invoices/2"), clicked(old)], page_of(f"{SITE}/invoices/9")
    assert changed_pages(runs) == [set(), {page}, {page}]


def test_a_button_is_known_by_what_it_downloads():
    def downloaded(label, name):
        chain = unpack(clicked(f"<button>{label}</button>"))
        actions = (chain.pages[0].actions[0].model_copy(update={"download": name}),)
        return pack(chain.model_copy(update={"pages": (chain.pages[0].model_copy(update={"actions": actions}),)}))

    assert count_current([downloaded("Get the PDF", "2.pdf"), downloaded("Download", "1.pdf")]) == 1
    assert count_current([downloaded("Export", "2.csv"), downloaded("Download", "1.pdf")]) == 2


def test_an_id_on_another_kind_of_element_is_a_change():
    old, new = (clicked(f'<button>Go</button><{tag} id="top"></{tag}>') for tag in ("div", "header"))
    assert count_current([new, new, old]) == 2


@pytest.mark.parametrize(("tag", "expected"), [("nav", 1), ("p", 2)])
def test_on_another_record_only_a_new_landmark_is_a_change(tag, expected):
    old = clicked('<button>Go</button><div id="top"></div>', "/invoices/1?q=Acme")
    new = clicked(f'<button>Go</button><{tag} id="top"></{tag}>', "/invoices/2?q=Brill")
    assert count_current([new, old]) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<a href="/suppliers/acme">Acme</a>', '<a href="/suppliers/brill">Brill</a>'),
        ('<a href="#">Acme</a>', '<a href="#">Brill</a>'),
        ("<table><tr><td><button>Pay Acme</button></table>", "<table><tr><td><button>Pay Brill</button></table>"),
        ('<button id="b-17">Pay INV-1001</button>', '<button id="b-9f">Pay INV-1002</button>'),
        ("<button>Pay</button>", "<button>Refund</button><button>Pay</button>"),
        ("<button>Next</button><button>Back</button>", "<button>Back</button>"),
        ('<button id="act">Pay</button>', '<button id="act">Refund</button>'),
        (form("<button>Pay</button>", ""), form("<button>Refund</button>", "")),
        (form("<button>Pay</button>", "/1/pay"), form("<button>Refund</button>", "/1/refund")),
        (form('<input type="submit" name="do" value="Pay">'), form('<input type="submit" name="do" value="Refund">')),
        (form('<button id="pay">OK</button>', "/pay"), form('<button id="refund">OK</button>', "/refund")),
        ('<input name="iban">', '<input name="card">'),
        ('<button>Go</button><a id="pdf" href="/1.pdf">PDF</a>', '<button>Go</button><span id="pdf">PDF</span>'),
        ('<button class="big">Pay</button>', '<button class="big overdue">Pay</button>'),
        ('<button>Go</button><p class="open">Open</p>', '<button>Go</button><p class="paid">Paid</p>'),
    ],
)
def test_other_data_is_no_change(old, new):
    assert count_current([clicked(new), clicked(old), clicked(old)]) == 3


def test_a_control_that_comes_and_goes_is_data():
    pay, refund = clicked(form("<button>Pay</button>")), clicked(form("<button>Refund</button>"))
    assert count_current([refund, pay, refund, pay]) == 4


def test_another_page_shows_no_change():
    old, new = '<button id="save">Save</button>', '<button id="store">Save</button>'
    assert count_current([clicked(new, "/orders/1"), clicked(old)]) == 2


def test_another_class_is_a_change_only_on_the_same_record():
    old, new = '<button class="btn save">Save</button>', '<button class="btn store">Save</button>'
    assert count_current([clicked(new), clicked(old)]) == 1
    assert count_current([clicked(new, "/invoices/2"), clicked(old)]) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('<dl><dt>Amount</dt><dd id="amount">1</dd></dl>', '<dl><dt>Amount</dt><dd id="total">2</dd></dl>'),
        ("<table><tr><th>Net<th>Tax</table>", "<table><tr><th>Tax<th>Net</table>"),
    ],
)
def test_a_field_with_another_id_or_a_column_that_moved_is_a_change(old, new):
    assert count_current([clicked(f"<button>Go</button>{body}") for body in (new, old)]) == 1
