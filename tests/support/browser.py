"""Says whether the tests that replay pages can run on this machine."""

import os

import pytest

from workflow_copilot.browser import chromium


def require_browser():
    if why := chromium.why_unavailable():
        pytest.fail(why) if os.environ.get("REQUIRE_BROWSER") else pytest.skip(why)
