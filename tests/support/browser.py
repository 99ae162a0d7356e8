"""Says whether the tests that replay pages can run on this machine, and has jobs for a browser's worker."""

import os

import pytest

from workflow_copilot.browser import chromium


def require_browser():
    if why := chromium.why_unavailable():
        pytest.fail(why) if os.environ.get("REQUIRE_BROWSER") else pytest.skip(why)


def evaluate(script, html="<p>Hello", url="https://shop.example/", seconds=30):
    """Run a script on a page as a replay would. Returns its result, or the name of the error that it ended with."""
    tab = chromium.open_tab()
    tab.run(tab.show(html, url), 30)
    tab.discard_after_use()
    try:
        return tab.run(tab.page.evaluate(script), seconds)
    except Exception as error:
        return type(error).__name__
