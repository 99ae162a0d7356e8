"""examples/panel in real Chromium, through real Envoy, against the real service."""

import asyncio

import pytest

from scripts.panel import add_page
from tests.interop.panel.browser import chromium
from tests.interop.panel.records import create
from tests.support.relay import Relay


@pytest.fixture
async def visit():
    async with chromium() as visit:
        yield visit


@pytest.fixture
async def relay(proxy, service):
    """The browser's connections go through it."""
    async with Relay(await proxy(service, change=add_page)) as relay:
        yield relay


@pytest.fixture
async def workflow_id(service):
    return await create(service)


@pytest.fixture
async def tab(relay, visit, workflow_id):
    """With a workflow open."""
    tab = await visit(f"http://{relay.address}")
    await tab.open("Report")
    await tab.settled()
    return tab


@pytest.fixture
def answers(model, monkeypatch):
    """The model answers one call for each `answers.release()`."""
    allowed, answer = asyncio.Semaphore(0), model._answer

    async def when_allowed(*arguments):
        await allowed.acquire()
        await answer(*arguments)

    monkeypatch.setattr(model, "_answer", when_allowed)
    return allowed
