import pytest

from tests.support.skyvern import KEY, FakeSkyvern


@pytest.fixture
def skyvern(monkeypatch):
    monkeypatch.setenv("SKYVERN_API_KEY", KEY)
    with FakeSkyvern() as fake:
        yield fake


@pytest.fixture
async def connected(start, skyvern):
    """The service, with its default organization connected to the fake."""
    return await start(skyvern_url=skyvern.url)
