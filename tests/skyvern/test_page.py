"""Reading a page as lines, and what outlasts a cut."""

import json

import pytest

from workflow_copilot.runs import views
from workflow_copilot.runs.record import shrink
from workflow_copilot.skyvern import page
from workflow_copilot.skyvern.page import read
from workflow_copilot.v1.activity_pb2 import Run

FILLER = "<p>A row of the table</p>" * 3000
BANNER = "<div role=dialog>" + "".join(f"<p>Cookie clause number {n}</p>" for n in range(500)) + "</div>"


@pytest.mark.parametrize(
    "notice",
    [
        "<div role=alert><b>Card declined</b></div>",
        "<dialog open><h2>Sorry</h2><p>Card declined</dialog>",
        "<span class='field-error'>Card declined</span>",
        "<input aria-invalid=true><small>Card declined</small>",
    ],
)
def test_a_notice_outlasts_every_cut(notice):
    run = Run(page_html=f"<body class=modal-open>{FILLER}{BANNER}{notice}{FILLER}")
    for cut in (run, shrink(run, 30_000)):
        shown = views.overview(cut, [])
        assert "Card declined" in shown and len(shown) < 15_000


def test_a_notice_in_skyverns_tree_outlasts_the_cut():
    alert = {"tagName": "div", "attributes": {"role": "alert"}, "children": [{"tagName": "b", "text": "Declined"}]}
    tree = [{"tagName": "p", "text": "A row of the table"}] * 3000 + [alert]
    assert views.overview(Run(page_html=json.dumps(tree)), []).endswith("further down:\n<b>Declined")


def test_a_shortened_page_reads_as_the_same_lines():
    assert page.read(page.shorten(f"<a href='/?a&amp;b'>1 &lt; 2</a>{FILLER}", 500)).lines[0] == '<a href="/?a&b">1 < 2'


TREE = [
    {
        "tagName": "form",
        "children": [
            {"tagName": "div", "children": [{"tagName": "span", "text": "Total:\n 5"}]},
            {"tagName": "input", "attributes": {"type": "password", "value": "x", "style": "y"}},
        ],
    }
]


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        (json.dumps(TREE), ["<form>", "<span>Total: 5", '<input type="password">']),
        ("<div><h1>A &amp; B</h1><a href=/x onclick=y>Go</a> on", ["<h1>A & B", '<a href="/x">Go', "on"]),
        ("Plain\n\n text < 5", ["Plain", "text", "<", "5"]),
        ("[1] Sign in", ["[1] Sign in"]),
        ("<p>Cut<script>secret(", ["<p>Cut"]),
        ("", []),
    ],
)
def test_any_page_becomes_lines(page, lines):
    assert read(page).lines == lines


def test_a_malformed_section_loses_no_text_around_it():
    text = " ".join(read("Before <![bad[ x ]]> after").lines)  # Older Pythons refuse it, and newer ones skip it.
    assert "Before" in text and "after" in text
