"""These tests need more than Python, and take minutes: `make interop` runs them."""

import contextlib
from pathlib import Path

import pytest

from scripts import envoy
from tests.support.ports import free_port
from tests.support.programs import require


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(900))  # Some download and compile.


@pytest.fixture
async def proxy():
    """Starts real Envoy in front of some replicas, and returns its address. `change` edits its configuration first."""
    require(str(envoy.TESTS_BUILD))
    async with contextlib.AsyncExitStack() as stack:

        async def start(*replicas, change=lambda _: None):
            port = free_port()
            config = envoy.configuration(port, *(replica.address for replica in replicas))
            change(config)
            await stack.enter_async_context(envoy.running(config))
            return f"127.0.0.1:{port}"

        yield start
