"""The chat panel in real Chromium, with the parts of it that tests look at."""

import contextlib
import shutil

from playwright.async_api import async_playwright, expect

from tests.support.programs import require

PATIENCE_MS = 60_000  # A bound for each condition, not a measurement.
expect.set_options(timeout=PATIENCE_MS)


class Panel:
    def __init__(self, page):
        self.page = page
        self.box = page.get_by_role("textbox", name="Message")
        self.log = page.get_by_role("log")
        self.sent, self.replies = page.locator(".bubble"), page.locator(".reply")
        self.alert, self.status = page.get_by_role("alert"), page.get_by_role("status")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, name):
        return self.page.get_by_role("region", name=name).last

    async def settled(self):
        await expect(self.log).to_have_attribute("aria-busy", "false")

    async def say(self, text):
        await self.settled()
        await self.box.fill(text)
        await self.box.press("Enter")

    async def press_by_keyboard(self, control):
        await expect(control).to_be_enabled()
        for _ in range(60):
            if await control.evaluate("control => control === document.activeElement"):
                return await self.page.keyboard.press("Enter")
            await self.page.keyboard.press("Shift+Tab")
        raise AssertionError(f"Tab never reaches {control}")


@contextlib.asynccontextmanager
async def open_panel(url):
    """Fails if the page's code throws, or asks for anything from another origin."""
    require("chromium")
    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = await browser.new_page(viewport={"width": 1180, "height": 860})
        page.set_default_timeout(PATIENCE_MS)
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        await page.goto(url)
        yield Panel(page)
        await browser.close()
        assert faults == []
