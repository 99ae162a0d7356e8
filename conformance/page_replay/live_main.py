"""Runs pieces of page code with Skyvern's Playwright, in Skyvern's environment. Its argument is a Chromium's address.

Each line of its input is a job in JSON, and gets a line with the result.
"""

import asyncio
import contextlib
import json
import re
import sys
import textwrap

from playwright.async_api import async_playwright

WINDOW = {"width": 780, "height": 493}
"""That of the Chromium in which Skyvern makes the recordings."""
TIMEOUT_MS = 8000
"""Playwright's own 30 seconds would only make wrong code slower to fail."""
LAST_REQUESTS_SECONDS = 0.7


async def run(browser, code, parameters):
    async with await browser.new_context(viewport=WINDOW) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page, downloads = await context.new_page(), []
        page.on("download", lambda download: downloads.append(download))
        names = {"page": page, "asyncio": asyncio, "json": json, "re": re, **parameters}
        exec(f"async def block():\n{textwrap.indent(code, '    ')}", names)
        try:
            output = await asyncio.wait_for(names["block"](), 60)
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        await asyncio.sleep(LAST_REQUESTS_SECONDS)  # In a run, the page stays open while the next block starts.
        with contextlib.suppress(Exception):
            await page.wait_for_load_state()
        return {"output": output, "files": [(await one.path()).read_text() for one in downloads]}


async def main():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(sys.argv[1])
        for line in sys.stdin:
            print(json.dumps(await run(browser, **json.loads(line))), flush=True)


asyncio.run(main())
