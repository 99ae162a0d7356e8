"""Bedrock and Vertex through the real SDK, as far as a loopback server can show."""

import pytest

from workflow_copilot.llm import ModelFault, ModelRequest, connect_model
from workflow_copilot.llm.faults import classify
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.testing import Step
from workflow_copilot.v1.turn_pb2 import ErrorCode

MESSAGES = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
REQUEST = ModelRequest("claude-sonnet-5-6", "Be brief.", MESSAGES, max_tokens=100, cache=True)


async def test_vertex_streams_a_reply(model, monkeypatch):
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "project")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", model.url)
    claude = connect_model(Settings(provider="vertex"))
    claude._client.access_token = "dummy"  # So that Google's library looks for no credentials.
    model.play(Step(text="Hi"))
    assert (await claude.complete(REQUEST)).text == "Hi"
    await claude.close()
    (sent,) = model.requests
    assert "anthropic_version" in sent and not {"model", "cache_control"} & sent.keys()
    assert "cache_control" in sent["messages"][-1]["content"][-1] and "cache_control" not in str(MESSAGES)


async def test_bedrock_sends_its_own_request_and_classifies_the_answer(model, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", model.url)
    claude = connect_model(Settings(provider="bedrock"))
    with pytest.raises(ModelFault) as caught:  # The scripted model does not speak Bedrock's event stream.
        await claude.complete(REQUEST)
    await claude.close()
    assert caught.value.code == ErrorCode.ERROR_CODE_MODEL_REJECTED_REQUEST
    assert "anthropic_version" in model.requests[0] and not {"model", "stream"} & model.requests[0].keys()


def test_vertex_without_a_region_stops_start_up():
    with pytest.raises(SettingsError, match="CLOUD_ML_REGION"):
        connect_model(Settings(provider="vertex"))


def test_any_exception_is_judged_by_its_text_last():
    assert classify(RuntimeError("read ECONNRESET")).code == ErrorCode.ERROR_CODE_CONNECTION_LOST
    assert classify(KeyError("a bug of ours")) is None
