import contextlib

import pytest

from workflow_copilot.llm import ModelRequest
from workflow_copilot.llm.connection import connect_model
from workflow_copilot.settings import Settings


@pytest.fixture
def ask():
    """Makes one call, with its retries, to the model that the variables and these settings name."""

    async def ask(listener=None, request=None, **settings):
        hello = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
        fields = {"model": "claude-sonnet-5-6", "system": "Be brief.", "messages": hello, "max_tokens": 100}
        claude = connect_model(Settings(model_backoff_seconds=0.001, **settings))
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(claude.close)
            return await claude.complete(ModelRequest(**fields | (request or {})), listener)

    return ask
