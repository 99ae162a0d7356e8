"""A definite verdict on recorded pages is the one that live Playwright gives on the site."""

# A variant reads best on one line.
# ruff: noqa: E501

import functools

import pytest

from tests.support.browser import require_browser
from tests.support.live_shop import live_shop
from tests.support.playback import run_code
from workflow_copilot.browser.playback import Playback
from workflow_copilot.browser.tokens import secret_values

pytestmark = pytest.mark.slow

PASSWORD = "Tr0ub4dor-sample"

# Each flow has the path that the model opens, its moves on each snapshot, and right code in named parts.
FLOWS = {
    "login": (
        "/login",
        [
            [("click", "#user", ""), ("fill", "#user", "ana")],
            [("fill", "#word", PASSWORD), ("click", "#enter", "")],
            [("fill", "#q", "Acme"), ("select", "#state", "o"), ("click", "#find", "")],
        ],
        {
            "open": 'await page.goto(site + "/login")',
            "fill": 'await page.fill("#user", "ana")\nawait page.fill("#word", word)',
            "send": 'await page.click("#enter")',
            "filter": 'await page.fill("#q", "Acme")\nawait page.select_option("#state", "o")',
            "find": 'await page.click("#find")',
            "read": 'return await page.text_content(".sum")',
        },
    ),
    "order": (
        "/orders?page=2",
        [
            [("click", "text=A-4", "")],
            [("fill", "#count", "3"), ("click", "#rush", ""), ("click", "#sea", "")],
            [("fill", "#note", "a\nb"), ("click", "#save", "")],
        ],
        {
            "open": 'await page.goto(site + "/orders?page=2")',
            "row": 'await page.click("text=A-4")',
            "count": 'await page.fill("#count", "3")',
            "tick": 'await page.check("#rush")\nawait page.check("#sea")',
            "note": 'await page.fill("#note", "a\\nb")',
            "save": 'await page.click("#save")',
            "read": 'return await page.text_content("#done")',
        },
    ),
    "paging": (
        "/orders",
        [[], [("click", "[rel=next]", "")], [], [("click", "[rel=next]", "")], [("download", "#export", "")]],
        {
            "open": 'await page.goto(site + "/orders")\nsums = []\nwhile True:',
            "rows": '    sums += await page.locator(".sum").all_text_contents()',
            "last": '    if not await page.locator("[rel=next]").count():\n        break',
            "next": '    await page.click("[rel=next]")',
            "wait": "    await page.wait_for_load_state()",
            "export": 'async with page.expect_download() as event:\n    await page.click("#export")',
            "read": 'return {"sums": sums, "name": (await event.value).suggested_filename}',
        },
    ),
    "app": (
        "/app",
        [[("click", "#more", "text=Page 2")]],
        {
            "open": 'await page.goto(site + "/app")',
            "more": 'await page.click("#more")',
            "wait": 'await page.wait_for_selector("text=A-3")',
            "read": 'return await page.locator(".sum").all_text_contents()',
        },
    ),
}

ROWS = """\
    for row in await page.query_selector_all("tbody tr"):
        sums.append(await (await row.query_selector("td")).text_content())"""
BY_KEYS = """\
await page.get_by_label("User").click()
await page.keyboard.type("ana")
await page.keyboard.press("Tab")
await page.keyboard.type(word)"""
BY_HANDLES = """\
await page.locator("#save").scroll_into_view_if_needed()
assert not await page.is_disabled("#save") and len(await page.locator("#save").element_handles()) == 1
await (await page.locator("#save").element_handle()).click()"""
RETYPED = 'await page.press("#count", "Control+a")\nawait page.keyboard.press("Delete")\nawait page.type("#count", "3")'
OPTIONAL = (
    'try:\n    await page.click("#cookies", timeout=200)\nexcept Exception:\n    pass\nawait page.click("#enter")'
)
LOADED = "await page.wait_for_load_state()\n"

# A flow, the parts of its code that differ, the verdict, and a piece of its reason or of an assumption.
VARIANTS = [
    *((flow, {}, "same", "") for flow in FLOWS),
    ("login", {"fill": 'await page.fill("#word", word)\nawait page.fill("text=User", "ana")'}, "same", ""),
    ("login", {"fill": BY_KEYS}, "same", ""),
    ("login", {"send": OPTIONAL}, "same", ""),
    ("login", {"find": 'await page.press("#q", "Enter")'}, "same", "another way of making the run's request"),
    ("login", {"filter": "", "find": 'await page.goto(site + "/orders?q=Acme&state=o")'}, "same", "another way"),
    ("login", {"filter": 'await page.select_option("#state", label="Open")\nawait page.type("#q", "Acme")'}, "same", ""),
    ("login", {"find": 'await page.click("#find")\nawait page.wait_for_url("**/orders?q=*")'}, "same", ""),
    ("login", {"fill": 'await page.fill("#user", "bob")\nawait page.fill("#word", word)'}, "changed", 'with "bob"'),
    ("login", {"fill": 'await page.fill("#user", "ana")\nawait page.fill("#word", "x")'}, "changed", "another secret"),
    ("login", {"fill": 'await page.fill("#user", "ana")'}, "broken", "which is disabled"),
    ("login", {"send": 'await page.click("#entre")'}, "broken", 'the nearest thing there is "#enter"'),
    ("login", {"send": 'await page.click("[unique_id]")'}, "broken", 'the run used button "Sign in" next'),
    ("login", {"send": 'await page.click("button[")'}, "broken", "not valid"),
    ("login", {"send": 'await page.goto(site + "/orders")'}, "changed", '"Sign in", which the code leaves out'),
    ("login", {"filter": 'await page.fill("#q", "Acme")'}, "changed", 'the run left it with "Open"'),
    ("login", {"filter": 'await page.select_option("#state", "open")'}, "broken", '"Any", "Open", "Paid"'),
    ("login", {"filter": "", "find": 'await page.goto(site + "/orders?q=Acme&state=p")'}, "changed", "state=o"),
    ("login", {"find": 'await page.click("#find")\nawait page.wait_for_url("**/orders")'}, "broken", "waits for the address"),
    ("login", {"find": 'await page.focus("#q")\nawait page.keyboard.press("Enter")\nreturn page.url'}, "unknown", "without waiting"),
    ("order", {"row": 'await page.locator("tr", has_text="A-4").get_by_title("Open").click()'}, "same", "another way"),
    ("order", {"save": 'await page.locator("#save").evaluate("el => el.click()")'}, "same", "another way"),
    ("order", {"save": """await page.evaluate("document.querySelector('#save').click()")"""}, "same", "another way"),
    ("order", {"row": """await page.evaluate("document.querySelector('tr a').click()")"""}, "changed", ""),
    ("order", {"save": """await page.evaluate("document.querySelector('#save:visible').click()")"""}, "unknown", "script"),
    ("order", {"save": BY_HANDLES}, "same", ""),
    ("order", {"save": BY_HANDLES.replace("not await", "await")}, "broken", ""),
    ("order", {"count": RETYPED}, "same", ""),
    ("order", {"tick": 'await page.click("text=Sea")\nawait page.get_by_role("checkbox").click()'}, "same", ""),
    ("order", {"note": 'await page.type("#note", "a")\nawait page.keyboard.press("Enter")\nawait page.keyboard.press("b")'}, "same", ""),
    ("order", {"save": 'await page.press("#count", "Enter")'}, "same", "another way"),
    ("order", {"save": 'async with page.expect_navigation():\n    await page.click("#save b")\nassert await page.title()'}, "same", ""),
    ("order", {"count": LOADED + 'assert not await page.is_visible("#margin")\nawait page.fill("#count", "3")'}, "same", "were not recorded"),
    ("order", {"read": LOADED + "return await page.evaluate(\"document.querySelector('#done').textContent\")"}, "same", ""),
    ("order", {"row": 'await page.click("tbody a")'}, "changed", 'clicks link "A-3", but the run clicked link "A-4"'),
    ("order", {"row": 'await page.locator("tbody th a").click()'}, "broken", "finds 2 elements"),
    ("order", {"row": 'await page.click("th:has-text(\'A-4\')")'}, "unknown", "only the layout"),
    ("order", {"row": 'await page.get_by_role("cell", name="A-4").get_by_role("link").click()'}, "unknown", "1.46"),
    ("order", {"count": 'await page.type("#count", "3")'}, "changed", 'with "31"'),
    ("order", {"count": 'await page.fill("#count", "three")'}, "broken", "well-formed number"),
    ("order", {"count": 'await page.fill("#code", "3")'}, "broken", "read-only"),
    ("order", {"count": 'await page.fill("#old", "3")'}, "broken", "disabled"),
    ("order", {"count": 'await page.fill("#margin", "3")'}, "broken", "hidden"),
    ("order", {"count": 'await page.fill("#count", "3")\nawait page.fill("#children", "2")'}, "changed", "left it alone"),
    ("order", {"tick": 'await page.check("#rush")'}, "changed", '"Sea" unchecked'),
    ("order", {"tick": 'await page.click("#rush")\nawait page.click("#rush")\nawait page.check("#sea")'}, "changed", '"Rush" unchecked'),
    ("order", {"tick": 'await page.uncheck("#air")'}, "broken", "no click unchecks"),
    ("order", {"save": 'await page.click("#drop")'}, "changed", 'clicks button "Delete"'),
    ("order", {"save": 'await page.click("#save", trial=True)', "read": ""}, "changed", "leaves out"),
    ("order", {"tick": 'await page.dblclick("#rush")\nawait page.check("#sea")'}, "changed", '"Rush" unchecked'),
    ("order", {"row": 'await page.goto(site + "/orders/A-3")'}, "changed", 'the run opened "/orders/A-4"'),
    ("paging", {"export": 'await page.goto(site + "/export")', "read": ""}, "broken", "starts a download"),
    ("order", {"save": "", "read": ""}, "changed", 'the run clicked button "Save", which the code leaves out'),
    ("order", {"read": 'return await page.text_content("h1")'}, "changed", ""),
    ("order", {"row": 'link = await page.query_selector("text=A-4")\nawait link.click()\nawait link.click()'}, "broken", "is gone"),
    ("paging", {"rows": ROWS}, "same", ""),
    ("paging", {"rows": "    sums += await page.eval_on_selector_all('.sum', 'all => all.map(one => one.textContent)')"}, "same", ""),
    ("paging", {"last": '    if await page.get_by_role("link", name="Next").is_hidden():\n        break'}, "same", ""),
    ("paging", {"next": '    await page.goto(site + await page.get_attribute("[rel=next]", "href"))'}, "same", "another way"),
    ("paging", {"wait": ""}, "unknown", "without waiting"),
    ("paging", {"last": "    if len(sums) > 3:\n        break"}, "changed", 'the run clicked link "Next"'),
    ("paging", {"last": ""}, "broken", "finds nothing"),
    ("paging", {"export": "", "read": ""}, "changed", '"Export", which the code leaves out'),
    ("app", {"wait": 'await page.locator("text=A-1").wait_for(state="detached")\nawait page.wait_for_selector("td")'}, "same", ""),
    ("app", {"wait": "await page.wait_for_timeout(3000)"}, "same", "pause"),
    ("app", {"wait": ""}, "unknown", "without waiting"),
    ("app", {"wait": 'await page.wait_for_selector("td")'}, "unknown", "without waiting"),
    ("app", {"wait": 'await page.wait_for_load_state("networkidle")'}, "unknown", "without waiting"),
    ("app", {"wait": "", "read": 'return await page.text_content(".sum")'}, "unknown", "also on the page before"),
    ("app", {"wait": 'await page.wait_for_selector(".toast")'}, "unknown", "a script may draw more"),
    ("app", {"more": 'await page.click("#mores")'}, "broken", '"#more"'),
    ("app", {"more": 'await page.click("text=Last")', "wait": ""}, "changed", 'clicks button "Last"'),
]  # fmt: skip


@pytest.fixture(scope="module")
def shop():
    require_browser()
    with live_shop() as live:
        yield live


@functools.cache
def recorded(shop, flow):
    """Return a flow's inputs, its chain, and what its right code does on the live site."""
    path, steps, parts = FLOWS[flow]
    inputs = {"site": shop.url, "word": PASSWORD}
    return inputs, shop.record(path, steps, inputs), shop.run("\n".join(parts.values()), inputs, 20_000)


@pytest.mark.parametrize(("flow", "changes", "verdict", "says"), VARIANTS)
def test_verdict_is_the_live_one(shop, flow, changes, verdict, says):
    inputs, chain, (requests, output) = recorded(shop, flow)
    code = "\n".join((FLOWS[flow][2] | changes).values())
    playback = Playback(chain, secret_values(chain, inputs))

    result = run_code(playback, code, **inputs)

    told = " ".join([result.why, *playback.assumptions])
    assert ("changed" if result.verdict == "same" and result.output != output else result.verdict) == verdict, told
    assert says in told
    assert PASSWORD not in told
    if verdict != "unknown":
        live = shop.run(code, inputs, 1500 if verdict == "broken" else 20_000)
        assert (live == (requests, output)) == (verdict == "same")
        assert (live[1] == "raised") == (verdict == "broken")
