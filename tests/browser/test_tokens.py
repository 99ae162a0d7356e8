"""What becomes a token in a chain of pages, what stays, and how a replay gets the values back."""

import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest

from tests.support.portal import CSRF, SITE
from workflow_copilot.browser.chain import Action, Chain, RecordedPage, Source
from workflow_copilot.browser.tokens import TOKEN, TYPED, hide_secrets, secret_values
from workflow_copilot.workflow.simulation.unknown import Unknown

WORD = 'plum & <tree> "47"/é'
FIELD = '<input type="password" unique_id="A">'


def hidden(*pages, typed=None, url=SITE, **options):
    actions = (Action(kind="fill", element="A", value=typed),) if typed else ()
    recorded = [RecordedPage(block="b", url=url, goto=url, html=page, actions=actions) for page in pages]
    return hide_secrets(Chain(source=Source.MODEL, pages=tuple(recorded)), **options)


def shape(text):
    """Number the tokens of a text by their first appearance."""
    numbers = {}
    return TOKEN.sub(lambda token: f"#{numbers.setdefault(token[0], len(numbers) + 1)}", text)


def field(value, name="state"):
    return f'<input type="hidden" name="{name}" value="{value}">'


def test_tokens_are_equal_only_for_equal_values_and_differ_from_chain_to_chain():
    chain = hidden(field("1") + field("2") + field(""), field("2") + "<p>1 of 2</p>")
    found = shape("".join(page.html for page in chain.pages))
    assert found == field("#1") + field("#2") + field("") + field("#2") + "<p>1 of 2</p>"
    assert hidden(field("1")) != hidden(field("1"))


@pytest.mark.parametrize(
    ("spelling", "is_the_same_token"),
    [
        (WORD, True),
        (quote(WORD, ""), True),
        (quote_plus(WORD), True),
        (json.dumps(WORD)[1:-1], False),
        (base64.b64encode(WORD.encode()).decode(), False),
        (f"x{WORD}x", False),
    ],
)
def test_a_typed_password_goes_wherever_and_however_the_page_repeats_it(spelling, is_the_same_token):
    escaped = html.escape(spelling)
    chain = hidden(FIELD, f'<p title="{escaped}">{escaped}</p><!-- {spelling} -->', typed=WORD)
    (token, again) = TOKEN.findall(chain.pages[1].html)
    assert re.fullmatch('<p title="x?#x?">x?#x?</p><!---->', TOKEN.sub("#", chain.pages[1].html))
    assert (token == chain.pages[0].actions[0].value, token) == (is_the_same_token, again)


def test_a_password_that_is_a_common_word_goes_only_where_it_is_a_whole_value():
    page = FIELD + '<input name="again" value="admin"><a href="/admin/?p=admin">Site admin</a>'
    (found,) = hidden(page, typed="admin", url=f"{SITE}/admin/?p=admin&q=1").pages
    assert shape(found.html) == FIELD + '<input name="again" value="#1"><a href="/admin/?p=#1">Site admin</a>'
    assert found.url == found.goto == f"{SITE}/admin/?p={found.actions[0].value}&q=1"


def test_a_csrf_value_goes_from_every_place_that_repeats_it():
    page = """<meta name="x" content="{0}">{1}<a href="/out?t={0}" onclick="go('{0}')">Out</a><script>{2}</script>"""
    (found,) = hidden(page.format(CSRF, field(CSRF), f"t = '{CSRF}'")).pages
    assert html.unescape(shape(found.html)) == page.format("#1", field("#1"), "#2/* draws nothing */")


@pytest.mark.parametrize(
    "page",
    [
        f'<meta name="csrf-token" content="{CSRF}">',
        f'<body data-csrf="{CSRF}">',
        f'<body hx-headers="{html.escape(json.dumps({"X-CSRFToken": CSRF}))}">',
        f'<div data-page="{html.escape(json.dumps({"user": {"api_token": CSRF}}))}">',
        f'<a href="/report?access_token={CSRF}">',
        f'<a href="/list;jsessionid={CSRF}">',
        f'<a href="https://ana:{CSRF}@portal.example/">',
        f'<input type="text" name="new_password" value="{CSRF}">',
        f'<input autocomplete="one-time-code" value="{CSRF}">',
        f'<iframe srcdoc="{html.escape(field(CSRF))}"></iframe>',
        f"<template>{field(CSRF)}</template>",
        f"<noscript>{field(CSRF)}</noscript>",
        f"<INPUT TYPE=Hidden VALUE={CSRF}>",
        f"<p>API key: {CSRF}</p>",
        f"<script>const key = '{CSRF}'",
    ],
)
def test_a_secret_that_only_the_page_has_goes_too(page):
    assert CSRF not in hidden(page).model_dump_json()


@pytest.mark.parametrize("value", ["INV-1003", "/admin/billing/", "3f2b8c1e-9a47-4d05-b6e1-7c0d52a8f913"])
def test_a_records_id_stays_outside_the_hidden_input_that_holds_it(value):
    rest = f'<a href="/open/{value}">{value}</a>'
    assert shape(hidden(field(value) + rest).pages[0].html) == field("#1") + rest


@pytest.mark.parametrize(
    "page",
    [
        '<!DOCTYPE html><p><a href="/a?b=1&amp;c=2"><div>In a link</div></a></p><svg><path d="M1 1"/></svg> end',
        "<style>a > b { content: '&' }</style><textarea>\n&lt;b&gt;</textarea><pre>  a\n b</pre>",
        '<label for="p">Password: Forgotten?</label><input id="p" type="password" value="">',
        '<meta name="csrf-param" content="authenticity_token"><b data-token-field="authenticity_token">a</b>',
        '<tr data-session-date="2026-01-05"><td>2026-01-05</td></tr>',
    ],
)
def test_all_else_stays_as_it_was(page):
    assert hidden(page).pages[0].html == page


def test_a_replay_gets_each_secret_from_where_the_run_got_it():
    def value(variables, typed_passwords=(), **options):
        chain = hidden(FIELD + field("1"), typed=WORD, **options)
        (found,) = secret_values(chain, variables, typed_passwords).values()
        return found

    assert value({"login": [{"word": "other"}]}, inputs={"login": [{"word": WORD}]}) == "other"
    assert value({}, ["first", WORD], sources={WORD: f"{TYPED}.1"}) == WORD
    stored = value({"login": Unknown("", is_secret=True, source="cred_1")}, sources={WORD: "login.password"})
    assert stored.is_secret and stored.source == "cred_1.password"
    for options in ({}, {"inputs": {"gone": WORD}}, {"sources": {WORD: f"{TYPED}.0"}}):
        unknown = value({}, **options)
        assert isinstance(unknown, Unknown) and not unknown.source


def test_a_hidden_input_keeps_a_value_that_is_a_buttons_caption():
    button = '<input type="submit" value="Send">'
    first, second = hidden(field("Send") + button, field("Send")).pages
    assert (first.html, shape(second.html)) == (field("Send") + button, field("#1"))
