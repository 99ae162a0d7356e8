import pytest

from tests.skyvern.conftest import skyvern  # noqa: F401
from tests.support.on_call import Account


@pytest.fixture
async def account(start, skyvern):  # noqa: F811
    return await Account.of(await start(skyvern_url=skyvern.url), skyvern)


@pytest.fixture
async def either_account(start, skyvern, database_url):  # noqa: F811
    """The test runs once on each database."""
    return await Account.of(await start(database_url, skyvern_url=skyvern.url), skyvern)
