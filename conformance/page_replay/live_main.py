"""Runs pieces of page code with Skyvern's Playwright, in Skyvern's environment. Its argument is a Chromium's address.

Each line of its input is a job in JSON, and gets a line with the result.
"""

import asyncio
import json
import re
import sys
import textwrap

from playwright.async_api import async_playwright

WINDOW = {"width": 780, "height": 493}
"""That of the Chromium in which Skyvern makes the recordings."""
TIMEOUT_MS = 10_000
"""Playwright's own 30 seconds would only make wrong code slower to fail."""
LAST_REQUESTS_SECONDS = 0.7
JOB_SECONDS = 120


async def run(context, code, parameters):
    context.set_default_timeout(TIMEOUT_MS)
    page, downloads = await context.new_page(), []
    page.on("download", lambda download: downloads.append(download))
    names = {"page": page, "asyncio": asyncio, "json": json, "re": re, **parameters}
    exec(f"async def block():\n{textwrap.indent(code, '    ')}", names)
    output = await names["block"]()
    await asyncio.sleep(LAST_REQUESTS_SECONDS)  # In a run, the page stays open while the next block starts.
    await page.wait_for_load_state()
    return {"output": output, "files": [(await one.path()).read_text() for one in downloads]}


async def main():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(sys.argv[1])
        for line in sys.stdin:
            context = await browser.new_context(viewport=WINDOW)
            try:
                result = await asyncio.wait_for(run(context, **json.loads(line)), JOB_SECONDS)
            except Exception as error:
                result = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
            # Playwright can hang if the page is in the middle of a navigation, and cannot have a call cancelled.
            await asyncio.wait([asyncio.create_task(context.close())], timeout=TIMEOUT_MS / 1000)
            print(json.dumps(result), flush=True)


asyncio.run(main())
