"""The chat panel in real Chromium, with the parts of it that tests look at."""

import contextlib
import shutil

from playwright.async_api import async_playwright, expect

from scripts.panel import EXAMPLES
from tests.support.calls import eventually
from tests.support.programs import require

PATIENCE_MS = 60_000  # A bound for each condition, not a measurement.
WIDE, NARROW = {"width": 1180, "height": 860}, {"width": 380, "height": 700}
AXE = EXAMPLES / "panel/node_modules/axe-core/axe.min.js"
OTHERS = "Other open incidents"
TOO_WIDE = """() => [...document.querySelectorAll("html, main, nav, .sidebar, .head, .body, .log, .composer")]
    .filter((part) => !part.matches(".home main"))  // A narrow window shrinks it to one pixel, for screen readers.
    .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.className || part.tagName)"""
COUNT_FILES = """() => new Promise((resolve) => {
    indexedDB.open("workflow-copilot").onsuccess = ({target: {result: database}}) => {
        database.transaction("files").objectStore("files").count().onsuccess = ({target}) => resolve(target.result);
    };
})"""
expect.set_options(timeout=PATIENCE_MS)


async def until(condition):
    return await eventually(condition, seconds=PATIENCE_MS / 1000)


class Tab:
    def __init__(self, page):
        self.page = page
        self.main, self.lists = page.get_by_role("main"), page.get_by_role("navigation", name="Workflows and incidents")
        self.box = page.get_by_role("textbox", name="Message", exact=True)
        self.log = page.get_by_role("log")
        self.sent, self.replies = page.locator(".bubble > p"), page.locator(".reply")
        self.proposal = page.locator(".proposal").last
        self.alert, self.banner = page.get_by_role("alert"), page.get_by_role("banner").get_by_role("status")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    async def open(self, title, under="Workflows"):
        await self.region(under).get_by_role("link", name=title).click()

    async def view(self, name):
        await self.page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()

    async def settled(self):
        await expect(self.log).to_have_attribute("aria-busy", "false")

    async def idle(self):
        """A reply is shown before its turn has ended, and a message that is sent in between would steer that turn."""
        await expect(self.button("Cancel")).to_have_count(0)
        await self.settled()

    async def say(self, text):
        await self.settled()
        await self.box.fill(text)
        await self.box.press("Enter")

    async def attach(self, name, content):
        """Returns once the browser has stored the file."""
        before = await self.page.evaluate(COUNT_FILES)
        async with self.page.expect_file_chooser() as chooser:
            await self.button("Attach").click()
        await (await chooser.value).set_files({"name": name, "mimeType": "application/vnd.ms-excel", "buffer": content})
        await until(lambda: self.page.evaluate(f"({COUNT_FILES})().then((count) => count > {before})"))

    async def second_click(self, box):
        """The second click of a slow double click, on whatever is in that place by now."""
        await self.page.mouse.move(box["x"] + 9, box["y"] + 9)
        await self.page.mouse.down(click_count=2)
        await self.page.mouse.up(click_count=2)

    async def keeps_nothing(self):
        """Whether the browser's storage is empty."""
        return await self.page.evaluate(
            f"({COUNT_FILES})().then((n) => !(n + sessionStorage.length + localStorage.length))"
        )

    async def another_tab(self):
        """At the same address, in the same browser, so that the two share its connections and its storage."""
        return await _tab(self.page.context, self.page.url)

    async def accessibility_faults(self):
        """What axe finds with all its default rules."""
        if not await self.page.evaluate("'axe' in window"):
            await self.page.evaluate(AXE.read_text())
        found = await self.page.evaluate("axe.run({resultTypes: ['violations']}).then(({violations}) => violations)")
        return [(fault["id"], node["html"][:200]) for fault in found for node in fault["nodes"]]

    async def too_wide(self):
        """The parts that scroll sideways."""
        return await self.page.evaluate(TOO_WIDE)

    async def faults_in_every_look(self, on_each=None):
        """What axe finds and what is too wide, narrow and wide, dark and light. Awaits `on_each(look)` in each."""
        faults, size_before = [], self.page.viewport_size
        for width, size in (("narrow", NARROW), ("wide", WIDE)):
            await self.page.set_viewport_size(size)
            for scheme in ("dark", "light"):
                await self.page.emulate_media(color_scheme=scheme)
                if on_each:
                    await on_each(f"{width}.{scheme}")
                faults += [(width, scheme, fault) for fault in await self.accessibility_faults()]
            faults += [(width, "too wide", part) for part in await self.too_wide()]
        await self.page.set_viewport_size(size_before)
        return faults


async def _tab(context, url):
    page = await context.new_page()
    await page.goto(url)
    return Tab(page)


@contextlib.asynccontextmanager
async def chromium():
    """Yields `visit(url, actor="")`, which opens the page as another person.

    Fails if a page's code throws, or asks for anything from another origin.
    """
    require("chromium")
    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        faults = []

        async def visit(url, actor=""):
            origin = url.partition("/#")[0]
            context = await browser.new_context(viewport=WIDE, extra_http_headers={"x-actor": actor} if actor else {})
            context.set_default_timeout(PATIENCE_MS)
            context.on("weberror", lambda fault: faults.append(fault.error))
            context.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
            return await _tab(context, url)

        yield visit
        await browser.close()
        assert faults == []
