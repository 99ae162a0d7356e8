import pytest

from workflow_copilot.store import open_database


@pytest.fixture
async def database(database_url):
    opened = await open_database(database_url, connections=5)
    yield opened
    await opened.close()
