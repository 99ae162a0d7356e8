"""Which recorded actions are not safe to repeat. The element that was used is marked with a star."""

import pytest

from tests.support.portal import portal_run
from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage, Source
from workflow_copilot.browser.submissions import submissions

LOGIN = "<input name=user><input type=password name=secret>"


def found(html, kind="click", value="", then="https://portal.example/"):
    action = Action(kind=kind, element="A" if "*" in html else "", value=value)
    page = RecordedPage(block="step", url=then, html=html.replace("*", f"{STAMP}=A"), actions=(action,))
    chain = Chain(source=Source.MODEL, pages=(page, RecordedPage(block="step", url=then, html="")))
    return [one.what for one in submissions(chain)]


@pytest.mark.parametrize(
    "html",
    [
        '<a href="/invoices/7"><b *>Pay later</b></a>',
        '<a href="#/invoices" *>Invoices</a>',
        "<form method=GET><input name=month><button *>Send</button></form>",
        "<form method=post><input name=month><button formmethod=get *>Show</button></form>",
        "<form method=post><input name=number><input type=submit value=Search *></form>",
        f"<form method=post>{LOGIN}<button *>Anmelden</button></form>",
        "<form method=post action=/login/code><input name=code><button *>Go on</button></form>",
        "<div><button *>Log in</button></div>",
        "<ul class=pagination><li><button *>2</button></li></ul>",
        "<button role=tab *>Paid</button>",
        "<form method=post><input type=checkbox *></form>",
    ],
)
def test_a_click_that_is_safe_to_repeat(html):
    assert not found(html)


@pytest.mark.parametrize(
    "html",
    [
        "<form method=post><button *>Pay</button></form>",
        "<form method=post id=f></form><form method=get><button form=f *>Pay</button></form>",
        "<form method=get><button formmethod=post *>Pay</button></form>",
        "<form method=get><button type=button *>Pay</button></form>",
        "<form><input name=amount><button *>Pay</button></form>",
        "<form method=post><input type=password><button *>Confirm</button></form>",
        "<form method=post><input name=amount><input type=password><button *>Confirm</button></form>",
        f"<form method=post action=/login>{LOGIN}<button *>Register</button></form>",
        f"<form method=post>{LOGIN}<input type=password><button *>OK</button></form>",
        "<form method=post action='/send?next=/login'><button *>OK</button></form>",
        "<form method=post action=/catalogin><button *>Next</button></form>",
        "<form method=post><button *>Find and delete</button></form>",
        "<form method=post><ul class=pager><li><button *>Finish</button></ul></form>",
        "<form method=post><button aria-expanded=false *>Approve</button></form>",
        "<form method=post><input type=checkbox onchange='this.form.submit()' *></form>",
        '<a href="#" *>Approve</a>',
        '<a href="/invoices/7" data-method=delete *>Remove</a>',
        "<div *>Approve</div>",
    ],
)
def test_a_click_that_may_submit(html):
    assert len(found(html)) == 1


def test_a_form_with_no_method_was_a_get_if_the_next_address_shows_it():
    assert not found("<form><input name=q><button *>Go</button></form>", then="https://portal.example/?q=7")


def test_enter_is_judged_by_the_form_that_it_sends():
    assert not found("<form method=get><input *></form>", "press", "Enter")
    assert not found("<input type=search *>", "press", "Enter")
    assert found("<form method=post><input *><button>Pay</button></form>", "press", "Enter")
    assert found("<p>No focus is known</p>", "press", "Enter") == ['pressed "Enter"']
    assert not found("<p>No focus is known</p>", "press", "Escape")


def test_what_was_not_recorded_may_have_submitted():
    assert not found("<p></p>", "other", "scrolled")
    assert found("<p></p>", "other", "uploaded a file") == ["uploaded a file"]
    gap = RecordedPage(block="step", url="", html="", missing="it is code")
    assert list(submissions(Chain(source=Source.MODEL, pages=(gap,))))


def test_signing_in_and_opening_an_invoice_submits_nothing():
    assert not list(submissions(portal_run().chain()))
