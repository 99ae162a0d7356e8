"""Connecting to the model: what is refused at once, and a model that connects at its first call."""

import asyncio
import sys

import pytest

from workflow_copilot.llm import ModelFault, ModelRequest, claude
from workflow_copilot.llm.connection import connect_model
from workflow_copilot.settings import Settings, SettingsError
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


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("provider", "variable", "value"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL", "127.0.0.1:9"),
        ("bedrock", "ANTHROPIC_BEDROCK_BASE_URL", "localhost:9"),
        ("vertex", "ANTHROPIC_VERTEX_BASE_URL", "grpc://127.0.0.1:9"),
        ("anthropic", "ANTHROPIC_API_KEY", "“dummy”"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "dum\nmy"),
    ],
)
def test_a_variable_with_which_no_call_could_work_is_refused_at_once(monkeypatch, at_once, provider, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SettingsError, match=f"^{variable} ") as caught:
        connect_model(Settings(provider=provider), at_once)
    assert value not in str(caught.value)


async def test_a_key_may_end_in_the_line_break_of_the_file_that_it_came_from(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy\n")
    model.play(Step(text="Hello"))
    connected = connect_model(Settings())
    assert (await connected.complete(REQUEST)).text == "Hello"
    await connected.close()


def test_a_missing_extra_is_named_with_a_command_that_needs_no_checkout(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(SettingsError, match=r'pip install "anthropic\[bedrock\]"'):
        connect_model(Settings(provider="bedrock"))
