import asyncio

import pytest
import typer
from typer.testing import CliRunner

from tests.support.skyvern import KEY, FakeSkyvern
from workflow_copilot.cli.commands import import_, publish, pull, push, releases, rollback, status

APP = typer.Typer()
for module in (import_, publish, pull, push, releases, rollback, status):
    APP.add_typer(module.app)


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
        result = await asyncio.to_thread(CliRunner().invoke, APP, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    command.server = connected.address
    return command
