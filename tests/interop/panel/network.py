"""Holds, loses and counts a page's calls."""

import asyncio
from collections import Counter

from tests.interop.panel.browser import PATIENCE_MS


async def hold(tab, method, times=1):
    """Keeps the page's next calls of a method from the service. Returns a function that waits for one's route."""
    held = asyncio.Queue()
    await tab.page.route(f"**/{method}", lambda route: held.put_nowait(route), times=times)
    return lambda: asyncio.wait_for(held.get(), PATIENCE_MS / 1000)


async def lose_answer(tab, method):
    """The service gets the page's next call of a method, and the page never hears."""

    async def forward(route):
        await route.fetch()
        await route.abort()

    await tab.page.route(f"**/{method}", forward, times=1)


def calls_of(tab):
    """Counts the tab's calls from now on, by method."""
    calls = Counter()
    tab.page.on("request", lambda request: calls.update([request.url.rpartition("/")[2]]))
    return calls
