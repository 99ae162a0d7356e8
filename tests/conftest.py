import asyncio
import contextlib
import gc
import os
import signal

import pytest
from hypothesis import settings as hypothesis_settings
from typer.testing import CliRunner

from tests.support import postgres as postgres_support
from tests.support.account import Account
from tests.support.browser import require_browser
from tests.support.service import NOWHERE, Stubs, is_cleared
from tests.support.skyvern import KEY, FakeSkyvern
from workflow_copilot import telemetry
from workflow_copilot.cli.commands import account as account_commands
from workflow_copilot.server.app import serve
from workflow_copilot.settings import Settings
from workflow_copilot.testing import ScriptedModel

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_itemcollected(item):
    if {"postgres", "browser"}.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spare the garbage collector the modules and the collected tests, as the server does with its own."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _no_inherited_settings(monkeypatch, tmp_path):
    """No test can reach a real model, Skyvern or collector, or the user's own database."""
    for name in filter(is_cleared, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", NOWHERE)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def _logs():
    telemetry.configure_logs("info")


@pytest.fixture
async def model(monkeypatch):
    async with ScriptedModel() as scripted:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
        yield scripted


@pytest.fixture(scope="session")
def postgres():
    if not postgres_support.binaries():
        why = "no PostgreSQL server is installed (initdb was not found)"
        pytest.fail(why) if os.environ.get("REQUIRE_POSTGRES") else pytest.skip(why)
    with postgres_support.Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def browser():
    """The test replays pages, so it needs Playwright and Chromium."""
    require_browser()


@pytest.fixture
async def postgres_url(postgres):
    return await postgres.new_database()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'copilot.sqlite3'}"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def start(model, sqlite_url):
    """Starts the real server in this process, on a real socket. `await replica.stop()` drains it early.

    A SQLite file has one `serve`, so another on it is started as a command starts its own: it takes over no turns.
    """
    served = set()
    async with contextlib.AsyncExitStack() as everything:

        async def start(database=sqlite_url, **settings):
            stack = await everything.enter_async_context(contextlib.AsyncExitStack())
            quick = {"listen": "127.0.0.1:0", "model_backoff_seconds": 0.01, "drain_seconds": 2}
            quick |= {"max_job_seconds": 300, "model_stall_seconds": 300}  # The machine may be busy.
            take_over = database not in served
            serving = await stack.enter_async_context(serve(Settings(database=database, **quick | settings), take_over))
            if take_over and not serving.resources.database.shared:
                served.add(database)
                stack.callback(served.remove, database)
            stubs = Stubs(serving.address)
            everything.push_async_callback(stubs.channel.close)
            stubs.resources, stubs.database, stubs.stop = serving.resources, serving.resources.database, stack.aclose
            return stubs

        yield start


@pytest.fixture
async def service(start):
    return await start()


@pytest.fixture
async def either_service(start, database_url):
    """The test runs once on each database."""
    return await start(database_url)


@pytest.fixture
def skyvern(monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    with FakeSkyvern() as fake:
        yield fake


@pytest.fixture
async def connected(start, skyvern):
    """The service, with its default organization connected to the fake."""
    return await start(skyvern_url=skyvern.url)


@pytest.fixture
def command(connected):
    """Runs a command against `command.server`, and checks its exit status."""

    async def command(*arguments, status=0):
        words = [*map(str, arguments), "--server", command.server]
        result = await asyncio.to_thread(CliRunner().invoke, account_commands.app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    command.server = connected.address
    return command


@pytest.fixture
async def account(start, skyvern):
    return await Account.of(await start(skyvern_url=skyvern.url), skyvern)


@pytest.fixture
async def either_account(start, skyvern, database_url):
    """The test runs once on each database."""
    return await Account.of(await start(database_url, skyvern_url=skyvern.url), skyvern)
