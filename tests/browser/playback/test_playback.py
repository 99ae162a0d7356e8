"""What a chain can and cannot show. test_playback_live.py compares the common cases with a live site."""

import pytest

from tests.support.playback import SITE, page, playback_of, run_code
from workflow_copilot.browser import chromium
from workflow_copilot.browser.chain import RecordedPage, Source
from workflow_copilot.browser.playback.findings import Assumption
from workflow_copilot.workflow.simulation.page_driver import PAGE, PageCall, PageStop
from workflow_copilot.workflow.simulation.unknown import Unknown

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("browser")]

SCRIPT = '<script src="/site.js"></script>'
FORM = '<form method="post">\n<input id="a" name="a"> <input id="b" name="b"> <button id="save">Save</button></form>'
DONE = page('<p id="done">Saved</p>', path="/done")
SAVE = 'await page.click("#save")\n'
FILL = 'await page.fill("#a", "1")\n'
TOKEN, OTHER_TOKEN = "__MASKED_page_0123456789ab__", "__MASKED_page_ba9876543210__"


def check(playback, code, verdict, says="", **inputs):
    result = run_code(playback, code, **inputs)
    assert result.verdict == verdict, result.why
    assert says in result.why
    return result.output


@pytest.mark.parametrize(
    "code",
    [
        'await page.screenshot(path="shot.png")',
        'await page.set_input_files("#a", "notes.txt")',
        f'await page.request.get("{SITE}")',
        "await page.context.cookies()",
        'await page.unroute("**")',
        'await page.add_script_tag(path="notes.js")',
        'await page.frame_locator("iframe").locator("a").click()',
        "async with page.expect_popup():\n    pass",
        'await page.click("#save", button="right")',
        'await page.dblclick("#save")',
        'await page.click("#save", timeout=1)',
        'await page.click("button:right-of(#a)")',
        'await page.locator("button").filter(visible=True).click()',
    ],
)
def test_what_is_not_replayed_is_unknown_even_if_the_code_catches_it(code):
    guarded = "try:\n" + "".join(f"    {line}\n" for line in code.splitlines()) + "except Exception:\n    pass\n"
    playback = playback_of(page(FORM, ("click", "save")), DONE)
    check(playback, guarded + SAVE, "unknown")
    assert playback.finding.line == 2


def test_a_finding_has_the_line_and_the_page():
    playback = playback_of(page(FORM, ("fill", "a", "1"), ("click", "save"), path="/new"), DONE)
    check(
        playback,
        FILL + 'await page.fill("#b", "2")\n' + SAVE,
        "changed",
        'field "b" with "2", but the run left it alone',
    )
    assert (playback.finding.line, playback.finding.url) == (3, SITE + "/new")


@pytest.mark.parametrize("after", [[], [page(FORM + "Saved")]])
def test_a_second_click_on_save_is_a_change(after):
    check(playback_of(page(FORM, ("click", "save")), *after), SAVE + SAVE, "changed")


def test_nothing_can_be_read_after_the_last_snapshot():
    check(playback_of(page(FORM, ("click", "save"))), SAVE + "await page.wait_for_load_state()", "same")
    check(playback_of(page(FORM, ("click", "save"))), SAVE + 'await page.inner_text("p")', "unknown", "no snapshot")


def test_the_code_sees_no_stamp_and_no_noscript():
    body = '<div id="all"><b id="x" style="">1</b><noscript><b>2</b></noscript></div>'
    code = 'return [await page.inner_html("#all"), await page.locator("b").count(), await page.content()]'
    html, count, content = check(playback_of(page(body, unseen=[])), code, "same")
    assert (html, count) == ('<b id="x">1</b><noscript></noscript>', 1)
    assert "unique_id" not in content
    assert "<style" not in content


class TestStyles:
    BODY = '<p id="p">Log out <span id="tip">soon</span></p> <p id="n">12.50</p> <div class="spinner"></div>'

    def test_recorded_styles_decide_and_need_no_assumption(self):
        playback = playback_of(page(self.BODY, unseen=[], styles="p{text-transform:uppercase} span{display:none}"))
        assert check(playback, 'return await page.inner_text("#p")', "same") == "LOG OUT"
        assert playback.assumptions == []

    def test_without_them_text_rests_on_an_assumption_but_a_number_does_not(self):
        playback = playback_of(page(self.BODY, unseen=["tip"]))
        assert check(playback, 'return await page.inner_text("#n")', "same") == "12.50"
        assert playback.assumptions == []
        assert check(playback, 'return await page.inner_text("#p")', "same") == "Log out"
        assert playback.assumptions == [Assumption.TEXT_STYLES]

    def test_what_skyvern_would_not_list_anyway_is_undecided(self):
        playback = playback_of(page(self.BODY, unseen=[]))
        check(playback, 'return await page.is_visible(".spinner")', "unknown", "styles")


class TestSnapshotsOfOnePage:
    LISTS = """<form method="post">
        <select id="land" name="land"><option>DE<option>FR</select> <input id="a" name="a">
        <select id="town" name="town"><option>-{}</select> <button id="save">Save</button></form>"""
    LAND, TOWN = 'await page.select_option("#land", "FR")\n', 'await page.select_option("#town", "Nice")\n'

    @pytest.mark.parametrize(
        ("code", "verdict", "says"),
        [
            (LAND + TOWN + FILL + SAVE, "same", ""),
            (FILL + LAND + TOWN + SAVE, "same", ""),
            (LAND + FILL + SAVE, "changed", '"Nice"'),
            (FILL + SAVE, "changed", '"FR"'),
            (TOWN + LAND + FILL + SAVE, "broken", "no such option"),
        ],
    )
    def test_a_script_redraws_the_form(self, code, verdict, says):
        first = page(self.LISTS.format(""), ("select", "land", "FR"), head=SCRIPT)
        actions = ("select", "town", "Nice"), ("fill", "a", "1"), ("click", "save")
        check(
            playback_of(first, page(self.LISTS.format("<option>Nice"), *actions, head=SCRIPT), DONE),
            code,
            verdict,
            says,
        )

    def test_the_code_may_leave_out_a_value_that_the_model_corrected(self):
        pages = page(FORM, ("click", "a"), ("fill", "a", "0")), page(FORM, ("fill", "a", "1"), ("click", "save")), DONE
        check(playback_of(*pages), FILL + SAVE, "same")
        check(playback_of(*pages), 'await page.fill("#a", "0")\n' + SAVE, "changed")

    def test_a_script_may_act_on_a_choice_that_the_code_corrects(self):
        body = '<select id="s"><option>A<option>B<option>C</select>'
        code = 'await page.select_option("#s", "C")\nawait page.select_option("#s", "B")'
        check(playback_of(page(body, ("select", "s", "B"))), code, "same")
        check(playback_of(page(body, ("select", "s", "B"), head=SCRIPT)), code, "unknown", "first gives")

    def test_leaving_out_a_retry_is_unknown(self):
        pages = page(FORM, ("click", "save")), page(FORM, ("click", "save")), DONE
        check(playback_of(*pages), SAVE + SAVE, "same")
        check(playback_of(*pages), SAVE, "unknown", "seems to have done nothing")
        check(playback_of(*pages), SAVE + 'await page.inner_text("#done")', "unknown", "repeated")

    def test_leaving_out_a_detour_is_unknown(self):
        menu = '<a id="help" href="/help">Help</a> <a id="go" href="/done">Go</a> <a id="out" href="/out">Out</a>'
        detour = page('<a id="back" href="/">Back</a>', ("click", "back"), path="/help")
        pages = page(menu, ("click", "help")), detour, page(menu, ("click", "go")), DONE
        check(playback_of(*pages), 'await page.click("#go")', "unknown", "left out")
        check(playback_of(*pages), 'await page.click("#out")', "changed")

    def test_a_page_that_changed_by_itself_must_be_waited_for(self):
        pages = page('<p id="n">0</p>', head=SCRIPT), page('<p id="n">42</p> <p id="end">End</p>', head=SCRIPT)
        read = 'return await page.text_content("#n")'
        check(playback_of(*pages), read, "unknown", "page before")
        assert check(playback_of(*pages), 'await page.wait_for_selector("#end")\n' + read, "same") == "42"


class TestOtherWays:
    def test_going_back_counts_as_the_runs_link(self):
        start = page('<a id="go" href="/item">Go</a>', ("click", "go"), goto=SITE + "/")
        item = page('<a id="up" href="/">Up</a>', ("click", "up"), path="/item")
        playback = playback_of(start, item, page("<p>List</p>"))
        check(playback, f'await page.goto("{SITE}")\nawait page.click("#go")\nawait page.go_back()', "same")
        assert Assumption.SAME_REQUEST in playback.assumptions

    def test_a_reload_empties_the_form(self):
        pages = page(FORM, ("fill", "a", "1"), ("click", "save"), goto=SITE + "/"), DONE
        goto, reload = f'await page.goto("{SITE}")\n', "await page.reload()\n"
        check(playback_of(*pages), goto + reload + FILL + SAVE, "same")
        check(playback_of(*pages), goto + FILL + reload + SAVE, "changed", "empty")

    def test_a_message_may_be_gone_after_a_reload(self):
        code = SAVE + 'await page.reload()\nreturn await page.text_content("#done")'
        check(playback_of(page(FORM, ("click", "save")), DONE), code, "unknown", "opens the page again")

    @pytest.mark.parametrize(
        ("body", "code"),
        [
            ('<a id="go" href="/done">A</a> <a id="twin" href="/done" data-method="delete">B</a>', 'click("#twin")'),
            ('<a id="go" href="/done" onclick="mark()">A</a>', f'goto("{SITE}/done")'),
            ('<form>\n<button id="go">Keep</button> <button id="twin">Drop</button></form>', 'click("#twin")'),
            ('<a id="go" href="/done" onclick="return confirm(1)">A</a>', 'click("#go")'),
        ],
    )
    def test_one_request_is_not_enough_where_a_script_may_step_in(self, body, code):
        check(playback_of(page(body, ("click", "go"), head=SCRIPT), DONE), f"await page.{code}", "unknown")

    def test_the_wrong_row_is_named(self):
        row = '<tr><td>{0}<td><form method="post"><input type="hidden" name="id" value="{1}">'
        row += '<button id="{0}">Pay</button></form>'
        table = page(f"<table>{row.format('A1', TOKEN)}{row.format('A2', OTHER_TOKEN)}</table>", ("click", "A2"))
        check(playback_of(table, DONE), 'await page.click("text=Pay")', "changed", 'in the row "A1Pay"')

    def test_a_goto_is_compared_with_the_values_that_hidden_inputs_had(self):
        form = f'<form action="/done"><input type="hidden" name="v" value="{TOKEN}"><button id="go">Go</button></form>'
        pages = page(form, ("click", "go")), page("", path="/done?v=2")
        check(playback_of(*pages), f'await page.goto("{SITE}/done?v=2")', "same")
        check(playback_of(*pages), f'await page.goto("{SITE}/done?v=3")', "unknown", "both come to the same")
        check(playback_of(*pages), f'await page.goto("{SITE}/done?w=2")', "changed")

    def test_a_goto_does_not_excuse_a_field_that_its_address_lacks(self):
        start = page('<input id="a"> <a id="go" href="/done">Go</a>', ("fill", "a", "1"), ("click", "go"))
        check(playback_of(start, DONE), f'await page.goto("{SITE}/done")', "changed", "empty")


class TestWhatASnapshotLacks:
    def test_a_new_tab(self):
        pages = page('<a id="go" href="/done" target="_blank">Go</a>', ("click", "go")), DONE
        check(playback_of(*pages), 'await page.click("#go")\nawait page.inner_text("#done")', "unknown", "another tab")

    def test_a_shadow_root(self):
        body = '<pay-button id="host"></pay-button>'
        check(playback_of(page(body, head=SCRIPT, unseen=[])), SAVE, "unknown", "shadow root")
        check(playback_of(page(body, head=SCRIPT, unseen=["host"])), SAVE, "broken")

    @pytest.mark.parametrize("action", [("click", "BAAA"), ("other", "", "uploaded a file")])
    @pytest.mark.parametrize("code", [SAVE, 'await page.text_content("#save")'])
    def test_an_action_in_a_frame_or_of_another_kind(self, action, code):
        check(playback_of(page(FORM, action), DONE), code, "unknown", "replayed")

    def test_the_page_between_two_actions(self):
        code = SAVE + 'await page.text_content("#save")'
        check(playback_of(page(FORM, ("click", "save"), ("fill", "a", "1"))), code, "unknown", "between two")
        check(playback_of(page(FORM, ("click", "save"), ("other", "", "hovered"))), code, "unknown", "hovered")

    def test_a_value_that_a_script_keeps_out_of_the_html(self):
        drawn = page('<div><div><p><input id="a" type="checkbox"></p></div></div>', ("click", "a"), head=SCRIPT)
        check(playback_of(drawn), 'await page.click("#a")', "same")
        check(playback_of(drawn), 'await page.check("#a")', "unknown", "held at first")
        check(playback_of(drawn), 'await page.is_checked("#a")', "unknown", "a script may have given")

    @pytest.mark.parametrize(("awaited", "verdict"), [("table", "unknown"), ("tr", "unknown"), ("td", "same")])
    def test_whether_a_tables_rows_had_come_with_its_head(self, awaited, verdict):
        drawn = page("<div><table><tr><th>Sum<tr><td>1<tr><td>2</table></div>", head=SCRIPT)
        code = f'await page.wait_for_selector("{awaited}")\nawait page.is_visible("table")\n'
        check(playback_of(drawn), code + 'await page.locator("tr").count()', verdict)

    def test_an_address(self):
        pages = page(FORM, ("click", "save")), page("Saved", url_is_guess=True)
        check(playback_of(*pages), SAVE + "return page.url", "unknown", "address")


class TestScripts:
    PAGE = page(f'<p id="p" data-n="3">One</p> <input id="a"> <input id="h" type="hidden" value="{TOKEN}">')

    @pytest.mark.parametrize(
        ("call", "result"),
        [
            ('evaluate("window.location.pathname")', "/"),
            ("evaluate(\"id => document.getElementById(id).dataset.n\", 'p')", "3"),
            ('locator("#p").evaluate("p => [{total: p.textContent}].map(row => row.total)")', ["One"]),
        ],
    )
    def test_a_read_works(self, call, result):
        assert check(playback_of(self.PAGE), f"return await page.{call}", "same") == result

    @pytest.mark.parametrize(
        "script",
        [
            "p => typeof jQuery",
            "p => window.total",
            "p => p.offsetWidth",
            "p => p['offsetWidth']",
            "p => ({hidden: p.hidden})",
            "p => p.click()",
            "p => { p.textContent = 'Two' }",
            "p => { p['text' + 'Content'] = 'Two' }",
            "p => p.nextElementSibling.nextElementSibling.value.length",
            "p => { try { localStorage } catch {} }",
            "p => p",
            "p => p.parentNode.querySelector('b').id",
            "p => (",
        ],
    )
    def test_anything_else_is_unknown(self, script):
        check(playback_of(self.PAGE), f'return await page.locator("#p").evaluate("{script}")', "unknown")

    def test_a_hang_is_unknown_and_the_next_replay_works(self):
        check(playback_of(self.PAGE), 'await page.evaluate("() => { while (true) {} }")', "unknown", "seconds")
        assert check(playback_of(self.PAGE), 'return await page.text_content("#p")', "same") == "One"


class TestSecrets:
    @staticmethod
    def secret(source):
        return Unknown("a secret", is_secret=True, is_text=True, source=source)

    @pytest.mark.parametrize(
        ("source", "typed", "kind"),
        [
            ("login.password", "", None),
            ("login.username", "", "changed"),
            ("other", "", "unknown"),
            ("", "x", "unknown"),
        ],
    )
    def test_a_credential_is_compared_by_where_it_comes_from(self, source, typed, kind):
        secrets = {TOKEN: self.secret("login.password"), OTHER_TOKEN: self.secret("login.username")}
        playback = playback_of(page('<input id="a" maxlength="8">', ("fill", "a", TOKEN)), secrets=secrets)
        playback.call(PageCall(PAGE, "fill", ("#a", typed or self.secret(source))))
        playback.finish()
        assert (playback.finding and playback.finding.kind) == kind

    def test_a_known_secret_is_on_the_page_but_in_no_message(self):
        secret = "hunter<2>" * 12
        pages = [page(f'<a id="me" href="/me">{TOKEN}</a> <a id="go" href="/done">Go</a>', ("click", "go"))]
        playback = playback_of(*pages, secrets={TOKEN: secret})
        check(playback, "await page.get_by_text(word).click()", "changed", 'clicks link "***"', word=secret)
        result = run_code(
            playback_of(*pages, secrets={TOKEN: secret}), 'await page.get_by_text("x" + word).click()', word=secret
        )
        assert result.verdict == "broken"
        assert "hunter" not in result.why

    def test_a_token_is_never_read(self):
        hidden = page(f'<input id="h" type="hidden" value="{TOKEN}">')
        check(playback_of(hidden), 'return await page.input_value("#h")', "unknown", "token")

    @pytest.mark.parametrize(
        ("selector", "verdict"),
        [
            ("[value=yes]", "unknown"),
            ("//input[contains(@value, 'ye')]", "unknown"),
            ("[value*=Save]", "unknown"),
            ("[type=radio][value=yes]", "same"),
            ("[value=Save]", "same"),
        ],
    )
    def test_a_token_may_stand_for_the_value_that_a_selector_tests(self, selector, verdict):
        body = f'<input type="hidden" name="h" value="{TOKEN}"><input type="radio" value="yes">'
        code = f'await page.locator("{selector}").count()'
        check(playback_of(page(body + '<input type="submit" value="Save">')), code, verdict)

    def test_a_text_behind_a_token_may_be_the_one_that_is_sought(self):
        playback = playback_of(page(f"<p>Hello {TOKEN}</p>"), secrets={TOKEN: self.secret("login.username")})
        check(playback, 'await page.get_by_text("Hello ana").wait_for()', "unknown", "token")


class TestBlocks:
    PAGES = (
        page(FORM, ("fill", "a", "1"), block="fill", goto=SITE + "/"),
        page(FORM, ("click", "save"), block="save"),
        page('<p id="done">Saved</p>', path="/done", block="read"),
    )

    def test_code_goes_on_from_what_a_kept_block_typed(self):
        playback = playback_of(*self.PAGES)
        playback.pass_over("fill", 0)
        assert run_code(playback, 'a = await page.input_value("#a")\n' + SAVE + "return a", finish=False).output == "1"
        playback.pass_over("read", 0)
        playback.finish()
        assert (playback.finding, playback.next_page) == (None, 3)
        assert playback.used_blocks == {("fill", 0), ("save", 0), ("read", 0)}

    @pytest.mark.parametrize(("rest", "kind"), [(FILL, None), ("", "changed"), (FILL + SAVE, "unknown")])
    def test_a_kept_block_must_start_where_it_did(self, rest, kind):
        playback = playback_of(*self.PAGES)
        run_code(playback, f'await page.goto("{SITE}")\n{rest}', finish=False)
        playback.pass_over("save", 0)
        assert (playback.finding and playback.finding.kind) == kind

    def test_passing_over_needs_no_browser(self, monkeypatch):
        monkeypatch.delattr(chromium, "open_tab")
        playback = playback_of(*self.PAGES)
        for label in ("fill", "has_no_pages", "read"):
            playback.pass_over(label, 0)
        assert playback.finding.sentence == f'block "save" used "{SITE}/", and now nothing does'

    def test_only_a_kept_block_crosses_a_gap(self):
        missing = RecordedPage(block="old", url=SITE, html="", missing="Skyvern keeps no pages of code")
        pages = missing, page(FORM, ("click", "save"), follows_gap=True), DONE
        check(playback_of(*pages), SAVE, "unknown", "keeps no pages")
        playback = playback_of(*pages)
        playback.pass_over("old", 0)
        check(playback, SAVE, "same")

    def test_code_cannot_skip_a_gap(self):
        pages = page(FORM, ("click", "save")), page("", path="/x", goto=SITE + "/x", follows_gap=True)
        check(playback_of(*pages), SAVE + f'await page.goto("{SITE}/x")', "unknown", "not recorded")

    def test_differing_where_the_run_failed_may_be_the_fix(self):
        playback = playback_of(*self.PAGES[:2], run_failed=True)
        playback.pass_over("fill", 0)
        check(playback, 'await page.fill("#b", "2")\n' + SAVE, "unknown", "the run failed here")


@pytest.mark.parametrize(("name", "verdict"), [("a b.pdf", "same"), ("a%20b.pdf", "unknown"), ("", "unknown")])
def test_skyverns_own_download_gives_the_files_name(name, verdict):
    playback = playback_of(page('<a id="get" href="/file">Get</a>', ("click", "get", "", name)))
    output = check(playback, 'return {"name": await click_and_claim_download(page, "#get")}', verdict)
    assert output == ({"name": name} if verdict == "same" else None)


def test_the_page_of_a_failure_shows_only_what_selectors_find():
    playback = playback_of(page(FORM), source=Source.FAILURE)
    code = f'await page.goto("{SITE}/login")\nawait page.click("#sav")\nawait page.fill("input", "1")\n' + SAVE
    check(playback, code, "unknown", "only the page on which the run failed")
    assert [(one.line, one.count) for one in playback.selector_matches] == [(2, 0), (3, 2), (4, 1)]
    assert playback.selector_matches[-1].sentence == 'locator("#save") finds exactly one element, button "Save"'
    with pytest.raises(PageStop):
        playback.call(PageCall(PAGE, "click", ("#save",)))
