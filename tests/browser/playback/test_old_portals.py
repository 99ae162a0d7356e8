"""Playback on what old portals have: HTML with no line breaks, fields that send their form, overlays and the like."""

import pytest

from tests.support.playback import SITE, page, playback_of, run_code
from workflow_copilot.browser.chain import Chain, Source
from workflow_copilot.browser.playback import Playback
from workflow_copilot.browser.tokens import hide_secrets

pytestmark = pytest.mark.usefixtures("browser")

OPEN = f'await page.goto("{SITE}/")\n'
DONE = page('<p id="done">Done</p>', path="/done")
FORM = """<form method="post" action="/done">
<input id="ref" name="ref">
<select id="plants" name="plants" multiple><option>Graz<option>Brno<option>Linz</select>
<select id="year" name="year" onchange="__doPostBack('year', '')"><option>2026<option>2027</select>
<input id="undo" type="reset"> <button id="save">Save</button>
</form>"""
FILL, SAVE = 'await page.fill("#ref", "A")\n', 'await page.click("#save")\n'


def verdict(code, *actions, source=Source.MODEL):
    return run_code(playback_of(page(FORM, *actions, goto=f"{SITE}/"), DONE, source=source), OPEN + code).verdict


def choose(name, option):
    return f'await page.select_option("#{name}", {option!r})\n'


@pytest.mark.parametrize("times_hidden", [1, 2])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("<script>function post(to) { document.forms[0].to.value = to; document.forms[0].submit() }</script>", "same"),
        ("<script>document.body.innerHTML = page()</script>", "unknown"),
        ("<script> </script>", "unknown"),
        ('<script src="/app.js"> </script>', "unknown"),
    ],
)
def test_a_page_with_no_line_breaks_is_drawn_by_scripts_only_if_one_could_draw(script, expected, times_hidden):
    form = '<div><form action="/done"><p><input type="checkbox" id="all" name="all"><button id="save">Go</button>'
    first = page(form, ("click", "all"), ("click", "save"), head=script, goto=f"{SITE}/")
    chain = Chain(source=Source.MODEL, pages=(first, DONE))
    for _ in range(times_hidden):
        chain = hide_secrets(chain)
    assert run_code(Playback(chain, {}), f'{OPEN}await page.check("#all")\n{SAVE}').verdict == expected


def test_a_field_that_sends_its_form_must_be_changed_at_the_same_point():
    run = ("fill", "ref", "A"), ("select", "year", "2027")
    assert verdict(FILL + choose("year", "2027"), *run) == "same"
    assert verdict(choose("year", "2027") + FILL, *run) == "unknown"


def test_choosing_the_option_that_a_list_has_already_runs_its_script():
    code, idle = choose("year", "2026") + SAVE, ("select", "year", "2026")
    assert verdict(code, ("click", "save")) == verdict(code, idle, ("click", "save")) == "unknown"
    assert verdict(code, idle, ("click", "save"), source=Source.TEST) == "same"


def test_several_options_are_chosen_at_once():
    run = ("select", "plants", "Graz\nBrno"), ("click", "save")
    assert verdict(choose("plants", ["Brno", "Graz"]) + SAVE, *run) == "same"
    assert verdict(choose("plants", ["Graz", "Linz"]) + SAVE, *run) == "changed"


def test_a_reset_is_unknown():
    undo, run = 'await page.click("#undo")\n', [("fill", "ref", "A"), ("click", "save")]
    assert verdict(undo + FILL + SAVE, *run) == "unknown"
    assert verdict(FILL + undo + FILL + SAVE, run[0], ("click", "undo"), run[1]) == "unknown"


def on_page(body, code, *actions):
    return run_code(playback_of(page(body, *actions, goto=f"{SITE}/"), DONE), OPEN + code).verdict


@pytest.mark.parametrize(("box", "expected"), [("inset: 0", "unknown"), ("inset: auto 0 0; height: 30%", "same")])
def test_the_model_gets_past_an_overlay_and_playwright_does_not(box, expected):
    body = (
        f'<p style="height: 3000px"></p>{FORM}<p style="height: 3000px"></p><div style="position: fixed; {box}"></div>'
    )
    assert on_page(body, SAVE, ("click", "save")) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [('check("#box")', "unknown"), ('check("#box", force=True)', "same"), ('click("label")', "same")],
)
def test_a_label_over_its_check_box_takes_the_click(call, expected):
    label = '<label for="box" style="position: absolute; inset: 0">Express</label>'
    body = f'<p style="position: relative"><input type="checkbox" id="box">{label}</p>{FORM}'
    assert on_page(body, f"await page.{call}\n{SAVE}", ("click", "box"), ("click", "save")) == expected


def test_a_link_that_shows_a_file_is_no_twin_of_one_that_saves_it():
    body, run = (
        '<a id="view" href="/1.pdf">View</a> <a id="get" href="/1.pdf" download>Get</a>',
        ("click", "get", "", "1.pdf"),
    )
    assert [on_page(body, f'await page.click("#{link}")', run) for link in ("get", "view")] == ["same", "unknown"]


@pytest.mark.parametrize(("notice", "expected"), [("cookie-bar", "unknown"), ("basket", "changed")])
def test_only_a_notice_about_cookies_may_be_left_unanswered(notice, expected):
    body = f'<div class="{notice}"><button id="ok" onclick="ok()">OK</button></div>{FORM}'
    assert on_page(body, SAVE, ("click", "ok"), ("click", "save")) == expected
