"""The recorder, and the block that keeps the last page, in a real browser on a loopback site."""

import asyncio
import json
import shutil
import threading
from types import SimpleNamespace

import pytest

from tests.support.browser import require_browser
from tests.support.captured import carrier, run_block
from tests.support.orders_site import CSRF, PASSWORD, OrdersSite
from tests.support.playback import playback_of, run_code
from workflow_copilot.browser.chain import Source
from workflow_copilot.browser.chromium import PROGRAMS
from workflow_copilot.skyvern.capture import pages
from workflow_copilot.skyvern.capture.rewrite import recording
from workflow_copilot.workflow.model.last_page import CARRIER, keeper_code

pytestmark = pytest.mark.slow

SIGN_IN = """await page.goto(site + "/")
await page.get_by_label("User").fill("ana")
await page.get_by_label("Word").fill(login.password)
"""


class Timeline:
    """A page that notes what is sent on it, as Skyvern's does."""

    def __init__(self, page, site):
        self._page, self.site, self.actions = page, site, []

    def __getattr__(self, name):
        return getattr(self._page, name)

    def locator(self, selector):
        async def note(message, **_):
            self.actions.insert(0, carrier(message))

        return SimpleNamespace(select_option=note) if selector == CARRIER else self._page.locator(selector)

    async def record(self, code, body=None):
        """Run code with a recorder, on `body` if that is given. Returns its result or error, and its pages."""
        if body is not None:
            self.site.other_pages["/other"] = body
            await self.goto(f"{self.site.url}/other")
        self.actions, status = [], "completed"
        given = {"site": self.site.url, "login": SimpleNamespace(password=PASSWORD)}
        try:
            result = await run_block(recording(code, ["login.password", "login.absent"], ()), self, **given)
        except Exception as error:
            result, status = str(error), "failed"
        return result, pages.Reader().pages_of({"status": status, "actions": self.actions}, 0)


@pytest.fixture
async def tab():
    require_browser()
    from playwright.async_api import async_playwright

    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with OrdersSite() as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        async with async_playwright() as playwright:
            program = next(filter(None, map(shutil.which, PROGRAMS)))
            browser = await playwright.chromium.launch(executable_path=program, args=flags)
            yield Timeline(await browser.new_page(), site)
        site.shutdown()


def actions(found):
    return [[(action.kind, action.value) for action in page.actions] for page in found]


async def test_a_signed_in_flow(tab):
    code = f"""{SIGN_IN}await page.keyboard.press("Enter")
await page.select_option("select", label="2026")
await page.get_by_label("Paid").set_checked(True)
await page.get_by_role("button").click()
async with page.expect_download():
    await page.get_by_text("Export").click()
return await page.evaluate("() => document.querySelectorAll('[unique_id]').length")"""
    stamps, found = await tab.record(code)
    assert stamps == 0 and "plum" not in json.dumps(tab.actions)
    assert actions(found) == [
        [("fill", "ana"), ("fill", "__stored(login.password)__"), ("press", "Enter")],
        [("select", "26"), ("check", ""), ("click", "")],
        [("click", "")],
        [],
    ]
    assert found[0].goto == f"{tab.site.url}/" and found[2].actions[0].download == "orders.csv"
    assert f'<a href="/export" download="" unique_id="{found[2].actions[0].element}">' in found[2].html
    assert "uppercase" in found[3].styles and "table" not in found[3].styles
    assert json.dumps(tab.actions).count("uppercase") == 1

    _, (again,) = await tab.record("await page.title()")
    assert "uppercase" not in json.dumps(tab.actions) and again.visible


async def test_an_action_is_captured_on_the_page_that_it_waited_for(tab):
    body = (
        "<button id=b hidden disabled>Go</button><script>setTimeout(() => b.hidden = b.disabled = false, 1000)</script>"
    )
    _, found = await tab.record("await page.click('#b')", body)
    assert '<button id="b" unique_id' in found[0].html


async def test_a_replay_tells_the_state_of_a_field_from_its_attribute(tab):
    body = """<input id=a><input id=b value=old><input id=c type=checkbox checked><textarea id=d>old</textarea>
    <select id=e><option selected>1<option>2</select><input id=empty>
    <script>a.value = b.value = d.value = "new"; c.checked = false; e.value = 2</script>"""
    code = """return [await page.input_value(name) for name in ("#a", "#b", "#d", "#e", "#empty")] + [
        await page.get_attribute("#a", "value"), await page.get_attribute("#b", "value"), await page.text_content("#d"),
        await page.is_checked("#c"), await page.get_attribute("#c", "checked"), await page.text_content("[selected]"),
    ]"""
    live, found = await tab.record(code, body)
    assert live == ["new", "new", "new", "2", "", None, "old", "old", False, "", "1"]
    assert await asyncio.to_thread(run_code, playback_of(*found, source=Source.TEST), code) == ("same", "", live)


async def test_failures_keep_their_words_and_their_page(tab):
    body = "<p>One<p>Two<button>Go</button><div style='position: fixed; inset: 0'></div>"
    for code, words, done in [
        ("page.click('#none', timeout=700)", "Page.click: Timeout 700ms exceeded", []),
        ("page.locator('p').click()", "Locator.click: Error: strict mode violation", []),
        ("page.inner_text('#none', timeout=1)", "Timeout 1ms exceeded", []),
        ("page.click('button', timeout=2000)", "Timeout 2000ms exceeded", [("other", "called click, which failed")]),
    ]:
        error, (page,) = await tab.record(f"await {code}", body)
        assert words in error and "Two" in page.html and actions([page]) == [done]


async def test_scripts_and_frames_are_no_silent_omission(tab):
    body = "<input id=a value=1><iframe srcdoc='<input>'></iframe><div id=host></div>"
    for script in (
        "a.click()",
        "() => { a.value = 2 }",
        "location = '#x'",
        "document.forms[0]?.submit()",
        "scrollTo(0, 9)",
    ):
        assert actions((await tab.record(f"await page.evaluate({script!r})", body))[1])[0] == [
            ("other", "called evaluate")
        ]
    for script in (
        "() => a.value === '1'",
        "() => [...document.links].map(one => one.href)",
        "() => { const n = 1; return n }",
    ):
        assert actions((await tab.record(f"await page.evaluate({script!r})", body))[1]) == [[]]
    _, found = await tab.record("await page.frame_locator('iframe').locator('input').fill('x')", body)
    assert found[0].missing and found[1].follows_gap
    for code in ("page.once('dialog', print)", "await page.drag_and_drop(source='#a', target='#a')"):
        assert (await tab.record(code, body))[1][0].missing
    await tab.evaluate("host.attachShadow({mode: 'open'}).innerHTML = '<b>Inside</b>'")
    assert actions((await tab.record("await page.click('b')"))[1])[0] == [("other", "called click")]


async def test_a_sheet_that_cannot_be_read_leaves_a_list_of_what_is_visible(tab):
    with OrdersSite() as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        body = f"<link rel=stylesheet href={other.url}/site.css><p>Seen<p class=promotion>Unseen"
        _, (page,) = await tab.record("await page.title()", body)
        other.shutdown()
    shown = [part for part in page.html.split("<p")[1:] if any(f'"{stamp}"' in part for stamp in page.visible)]
    assert page.styles is None and len(shown) == 1 and ">Seen" in shown[0]


async def test_the_last_page_is_kept_without_passwords_or_hidden_values(tab):
    await run_block(SIGN_IN, tab, site=tab.site.url, login=SimpleNamespace(password=PASSWORD))
    await tab.evaluate("document.querySelectorAll('input').forEach(one => one.setAttribute('value', one.value))")
    await tab.evaluate(f"document.body.insertAdjacentHTML('beforeend', '<a href=/out?t={CSRF}>Out</a><p hidden>No')")
    assert await run_block(keeper_code(), tab) is None
    page = pages.kept_page({"actions": tab.actions})
    assert "plum" not in page.html and CSRF not in page.html
    assert '">Out</a><p hidden="">No' in page.html and page.visible
    await tab.close()
    assert await run_block(keeper_code(), tab) is None
