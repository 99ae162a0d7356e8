"""Starts this process's Chromium, and shows recorded pages in it. It has no network, and runs no script of a page."""

import asyncio
import atexit
import functools
import importlib.util
import shutil
import threading
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from playwright.async_api import Browser, Page, Route

T = TypeVar("T")

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
CALL_SECONDS = 5

_FLAGS = [
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
]
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'"
_SWAP = """([html, url]) => {
    document.documentElement.replaceWith(new DOMParser().parseFromString(html, "text/html").documentElement);
    history.replaceState(null, "", url);
}"""


class NoBrowser(Exception):
    """There is no browser to replay pages in. The message says what would help."""


def why_unavailable() -> str:
    """Say what must be installed before pages can be replayed, or return "". This starts and imports nothing."""
    if importlib.util.find_spec("playwright") is None:
        return "the extra `browser` is not installed"
    return "" if any(map(shutil.which, PROGRAMS)) else "Chromium is not on the path"


class Tab:
    """The one tab of this process's Chromium. Playwright has a thread of its own, since the sandbox is not async."""

    page: "Page"

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._origin: tuple[str, str] | None = None
        self._is_used_up = False
        threading.Thread(target=self._loop.run_forever, name="playwright", daemon=True).start()
        self._browser = self.run(self._launch(), 60)
        self.run(self._open(), 60)

    def run(self, work: Coroutine[Any, Any, T], seconds: float = CALL_SECONDS) -> T:
        """Run a coroutine that uses `page`, and wait for its result. Raises TimeoutError."""
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, seconds), self._loop).result()

    async def show(self, html: str, url: str) -> None:
        """Put a page in the tab. The document is swapped in place, which is much quicker than a navigation."""
        if (origin := urlsplit(url)[:2]) != self._origin:
            await self.page.goto(url)
            self._origin = origin
        await self.page.evaluate(_SWAP, [html, url])

    def discard_after_use(self) -> None:
        """Have the next replay get a new tab. Call this before a user's script runs, which could leave state behind."""
        self._is_used_up = True

    def renew(self) -> None:
        if self._is_used_up:
            self.run(self.page.context.close())
            self.run(self._open(), 60)

    async def _launch(self) -> "Browser":
        from playwright.async_api import async_playwright

        playwright = await async_playwright().start()
        atexit.register(lambda: self.run(playwright.stop()))
        program = next(filter(None, map(shutil.which, PROGRAMS)))
        return await playwright.chromium.launch(executable_path=program, args=_FLAGS)

    async def _open(self) -> None:
        context = await self._browser.new_context(java_script_enabled=False, offline=True, service_workers="block")
        await context.route("**/*", _answer)
        self.page, self._origin, self._is_used_up = await context.new_page(), None, False


async def _answer(route: "Route") -> None:
    headers = {"content-type": "text/html; charset=utf-8", "content-security-policy": _POLICY}
    await route.fulfill(headers=headers, body="<!DOCTYPE html>")


_shared_tab = functools.cache(Tab)


def open_tab() -> Tab:
    """Return the tab for one replay, and start Chromium if this is the first. Raises NoBrowser."""
    if why := why_unavailable():
        raise NoBrowser(why)
    tab = _shared_tab()
    tab.renew()
    return tab
