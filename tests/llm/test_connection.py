"""A model that connects at its first call."""

import asyncio

import pytest

from workflow_copilot.llm import ModelFault, ModelRequest, claude
from workflow_copilot.llm.connection import connect_model
from workflow_copilot.settings import Settings
from workflow_copilot.testing import Step

REQUEST = ModelRequest("claude-sonnet-5-6", "", [{"role": "user", "content": "Hi"}], 100)


async def test_first_calls_that_come_together_share_one_client(model, monkeypatch):
    clients, connect = [], claude.connect
    monkeypatch.setattr(claude, "connect", lambda settings: clients.append(connect(settings)) or clients[-1])
    model.script = lambda _: Step(text="Hello")
    deferred = connect_model(Settings(), at_once=False)
    assert not clients
    replies = await asyncio.gather(*(deferred.complete(REQUEST) for _ in range(3)))
    await deferred.close()
    assert [reply.text for reply in replies] == ["Hello"] * 3
    assert [client._client.is_closed() for client in clients] == [True]


async def test_a_setting_that_the_sdk_refuses_fails_the_first_call():
    deferred = connect_model(Settings(provider="vertex"), at_once=False)
    with pytest.raises(ModelFault) as caught:
        await deferred.complete(REQUEST)
    assert "CLOUD_ML_REGION" in caught.value.raw and not caught.value.retryable
    await deferred.close()


def test_with_no_credentials_there_is_no_model_to_defer(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert connect_model(Settings(), at_once=False) is None
