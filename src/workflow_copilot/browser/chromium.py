"""Starts this process's Chromium, and shows recorded pages in it. Only the workers of `Workers.browsers` do so.

Both the pages and the code that is replayed on them come from outside, so the browser is shut in several times over.
No name or address resolves, the context is offline, and we answer every request ourselves. A page's scripts never run,
and its policy lets it load nothing. Only web addresses are opened, from which Chromium allows no step to a file. The
process that holds the page has a cap on its memory, and is ended when a call takes too long.
"""

import asyncio
import atexit
import contextlib
import importlib.util
import os
import resource
import shutil
import sys
import threading
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from ada_url import URL

from workflow_copilot.workers.main import data_size, memory_cap
from workflow_copilot.workers.pool import CapExceeded, WorkerDied, Workers

if TYPE_CHECKING:
    from playwright.async_api import Browser, Page, Playwright, Route

T = TypeVar("T")

PATH_VARIABLE = "WORKFLOW_COPILOT_CHROMIUM"
SANDBOX_VARIABLE = "WORKFLOW_COPILOT_CHROMIUM_SANDBOX"
PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
CALL_SECONDS = 5
START_SECONDS = 25
PAGE_BYTES = 512 << 20
"""How much the process that holds the page may grow."""
RESERVED_BYTES = 1 << 30
"""The part of the service's memory limit that is kept for its two browsers, if it can start any."""

_FLAGS = [
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--js-flags=--jitless",  # Most attacks on V8 go through its compilers, and nothing here runs long enough to gain.
]
_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'",
}
_BLANK = "http://blank.invalid/"
# A meta tag can navigate, or add to the policy, even with scripts off.
_SWAP = """([html, url]) => {
    const root = new DOMParser().parseFromString(html, "text/html").documentElement;
    for (const meta of root.querySelectorAll("meta[http-equiv]")) meta.removeAttribute("http-equiv");
    document.documentElement.replaceWith(root);
    history.replaceState(null, "", url);
}"""


class NoBrowser(Exception):
    """There is no browser to replay pages in. The message is a clause that says what would help."""


def why_unavailable() -> str:
    """Say what must be installed before pages can be replayed, or return "". This starts and imports nothing."""
    if importlib.util.find_spec("playwright") is None:
        return "the extra `browser` is not installed (pip install playwright)"
    if _program():
        return ""
    if os.environ.get(PATH_VARIABLE):
        return f"{PATH_VARIABLE} does not name a program"
    return f"Chromium is not on the path (install it, or name it in {PATH_VARIABLE})"


def _program() -> str | None:
    named = os.environ.get(PATH_VARIABLE)
    return next(filter(None, map(shutil.which, [named] if named else PROGRAMS)), None)


class Tab:
    """The one tab of this process's Chromium. Playwright has a thread of its own, since the sandbox is not async."""

    page: "Page"

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._is_clean = False
        threading.Thread(target=self._loop.run_forever, name="playwright", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, T], seconds: float = CALL_SECONDS) -> T:
        """Run a coroutine that uses `page`, and wait for its result. After a TimeoutError, the page is closed."""
        try:
            return self._wait(work, seconds)
        except TimeoutError:
            self._is_clean = False
            self._wait(self._close_page(), START_SECONDS)  # Otherwise an endless script would keep a core busy.
            raise

    async def show(self, html: str, url: str) -> None:
        """Put a page in the tab. The document is swapped in place, which is much quicker than a navigation."""
        address = URL(url if URL.can_parse(url) and URL(url).protocol in ("http:", "https:") else _BLANK)
        address.username = address.password = ""
        if not self.page.url.startswith(f"{address.origin}/"):
            await self.page.goto(f"{address.origin}/")
            await self._cap_memory()  # Each site gets a new process.
        await self.page.evaluate(_SWAP, [html, address.href])

    def discard_after_use(self) -> None:
        """Have the next replay get a new tab. Call this before a user's script runs, which could leave state behind."""
        self._is_clean = False

    def renew(self) -> None:
        """Make the tab ready for a replay. Starts Chromium if it is not running. Raises NoBrowser."""
        if self._is_clean and not self.page.is_closed():
            return
        from playwright.async_api import Error

        try:
            self._wait(self._open_page(), START_SECONDS)
        except TimeoutError:
            raise NoBrowser(f"Chromium did not start within {START_SECONDS} seconds") from None
        except Error as error:
            raise NoBrowser(_why_it_did_not_start(error.message)) from None
        self._is_clean = True

    def _wait(self, work: Coroutine[Any, Any, T], seconds: float) -> T:
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, seconds), self._loop).result()

    async def _open_page(self) -> None:
        if not (self._browser and self._browser.is_connected()):
            self._browser = await self._launch()
        await self._close_page()
        context = await self._browser.new_context(
            java_script_enabled=False, offline=True, service_workers="block", accept_downloads=False
        )
        await context.route("**/*", _answer)
        self.page = await context.new_page()
        self.page.on("crash", lambda _: self.discard_after_use())

    async def _close_page(self) -> None:
        for context in self._browser.contexts if self._browser else ():
            await context.close()

    async def _launch(self) -> "Browser":
        from playwright.async_api import async_playwright

        if self._playwright is None:
            with memory_cap(None):  # Chromium would inherit the job's cap, which its threads exceed on a large machine.
                self._playwright = playwright = await async_playwright().start()
            atexit.register(lambda: self._wait(playwright.stop(), START_SECONDS))
        return await self._playwright.chromium.launch(
            executable_path=_program(),
            args=_FLAGS,
            # Chromium refuses to use its sandbox as root.
            chromium_sandbox=os.geteuid() != 0 and os.environ.get(SANDBOX_VARIABLE, "").lower() != "false",
            # A crash report would keep a part of the page in the user's home folder.
            env={**os.environ, "CHROME_CONFIG_HOME": os.devnull},
            handle_sigint=False,
        )

    async def _cap_memory(self) -> None:
        if sys.platform != "linux" or self._browser is None:
            return
        session = await self._browser.new_browser_cdp_session()
        found = await session.send("SystemInfo.getProcessInfo")
        await session.detach()
        for pid in (process["id"] for process in found["processInfo"] if process["type"] == "renderer"):
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # It held the site before, and has ended.
                cap = min(data_size(pid) + PAGE_BYTES, resource.prlimit(pid, resource.RLIMIT_DATA)[1] % 2**64)
                resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))


async def _answer(route: "Route") -> None:
    await route.fulfill(headers=_HEADERS, body="<!DOCTYPE html>")


def _why_it_did_not_start(message: str) -> str:
    if "sandbox" in message.replace("--no-sandbox", "").lower():
        return f"Chromium cannot use its sandbox here (allow user namespaces, or set {SANDBOX_VARIABLE}=false)"
    return f"Chromium did not start ({message.splitlines()[0]})"


_tab: Tab | None = None


def open_tab() -> Tab:
    """Return the tab for one replay, and start Chromium if this is the first. Raises NoBrowser."""
    global _tab
    if _tab is None:
        if why := why_unavailable():
            raise NoBrowser(why)
        _tab = Tab()
    _tab.renew()
    return _tab


def start() -> None:
    """Start this process's Chromium. Raises NoBrowser."""
    open_tab()


async def start_in(browsers: Workers) -> None:
    """Start Chromium in a worker, as a job of its own, so that no replay's time limit covers that. Raises NoBrowser."""
    if why := why_unavailable():
        raise NoBrowser(why)
    try:
        await browsers.run(start)
    except (CapExceeded, WorkerDied) as error:
        raise NoBrowser(f"Chromium did not start ({error})") from None
