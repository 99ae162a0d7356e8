"""Calls through the real SDK: federation, Bedrock and Vertex as far as loopback can show them, and many streams."""

import asyncio
import base64
import json
import struct
import threading
import zlib
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import pytest
import trustme

from workflow_copilot.llm import Listener, ModelFault, ModelRequest, claude
from workflow_copilot.llm.classify import classify
from workflow_copilot.llm.connection import connect_model
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.testing import Step, protocol
from workflow_copilot.v1.turn_pb2 import ErrorCode


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
        self.server.authorization = self.headers["authorization"]
        status, headers, body = self.server.answers_by_path.get(self.path) or self.server.answer
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud():
    """A server that gives each request its `answer`, unless `answers_by_path` has one for it."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.answers_by_path = f"http://127.0.0.1:{server.server_port}", [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def answer(status, body, **headers):
    return status, {"content-type": "application/json", **headers}, json.dumps(body).encode()


async def fault_of(call):
    with pytest.raises(ModelFault) as caught:
        await call
    return caught.value.name


@pytest.fixture
def federation(cloud, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("identity")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", cloud.url)
    monkeypatch.setenv("ANTHROPIC_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("ANTHROPIC_FEDERATION_RULE_ID", "fdrl_1")
    monkeypatch.setenv("ANTHROPIC_ORGANIZATION_ID", "org_1")
    return cloud


async def test_an_identity_token_is_exchanged_for_the_token_of_a_call(federation, ask):
    federation.answers_by_path["/v1/oauth/token"] = answer(200, {"access_token": "exchanged", "expires_in": 600})
    events = (
        f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in protocol.events(Step(text="Hi"), {}, 0)
    )
    federation.answer = 200, {"content-type": "text/event-stream"}, "".join(events).encode()
    assert (await ask()).text == "Hi"
    assert json.loads(federation.requests[0][1])["assertion"] == "identity"
    assert federation.authorization == "Bearer exchanged"


@pytest.mark.parametrize(
    ("status", "name"),
    [(400, "model_authentication"), (401, "model_authentication"), (429, "rate_limited"), (503, "model_unavailable")],
)
async def test_a_failed_exchange_is_typed(federation, ask, status, name):
    federation.answer = answer(status, {"error": "invalid_grant"})
    assert await fault_of(ask()) == name


async def test_a_missing_identity_token_is_a_lasting_fault(federation, ask, tmp_path):
    (tmp_path / "token").unlink()
    assert await fault_of(ask()) == "model_authentication"


def test_half_of_the_variables_for_federation_stop_start_up(federation, monkeypatch, tmp_path):
    for name in ("ANTHROPIC_ORGANIZATION_ID", "ANTHROPIC_CONFIG_DIR"):
        monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(SettingsError, match="ANTHROPIC_ORGANIZATION_ID"):
        connect_model(Settings())


@pytest.fixture
def bedrock(cloud, monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION", f"test-{cloud.server_port}")  # The SDK keeps a session for each region.
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", cloud.url)
    return cloud


def frame(kind, name, payload):
    """One message of an AWS event stream."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def event_stream(*frames):
    return 200, {"content-type": "application/vnd.amazon.eventstream"}, b"".join(frames)


@pytest.mark.parametrize(
    ("model_id", "sent_id", "version"),
    [
        (Settings.model_fields["model"].default, "global.anthropic.claude-sonnet-5-6", "2026-10-21"),
        (Settings.model_fields["activity_model"].default, "global.anthropic.claude-haiku-5-5", "2026-10-21"),
        ("eu.anthropic.claude-opus-5-6", "eu.anthropic.claude-opus-5-6", "2026-10-21"),
        ("claude-opus-4-7", "global.anthropic.claude-opus-4-7", "2026-10-21"),
        ("claude-sonnet-4-6", "global.anthropic.claude-sonnet-4-6", "bedrock-2023-05-31"),
        ("claude-haiku-4-5-20251001-v1:0", "global.anthropic.claude-haiku-4-5-20251001-v1:0", "bedrock-2023-05-31"),
        ("claude-sonnet-4-20250514-v1:0", "global.anthropic.claude-sonnet-4-20250514-v1:0", "bedrock-2023-05-31"),
    ],
)
async def test_bedrock_streams_a_reply_from_its_own_model_id(bedrock, ask, model_id, sent_id, version):
    events = protocol.events(Step(text="Hi"), {}, 0)
    chunks = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events)
    bedrock.answer = event_stream(*(frame("event", "chunk", chunk) for chunk in chunks))
    request = {"model": model_id, "output_schema": {"type": "object"}}
    assert (await ask(request=request, provider="bedrock")).text == "Hi"
    ((path, body),) = bedrock.requests
    assert path == f"/model/{sent_id}/invoke-with-response-stream"
    assert json.loads(body)["anthropic_version"] == version
    assert "output_config" not in json.loads(body) and '{"type": "object"}' in json.loads(body)["system"][0]["text"]


def refusal(status, name, message="No"):
    return answer(status, {"message": message}, **{"x-amzn-errortype": f"{name}:http://internal.example/"})


def in_stream(name, message="No"):
    return event_stream(frame("exception", name, {"message": message}))


BEDROCK_FAULTS = {
    "424": (refusal(424, "ModelErrorException"), "model_unavailable"),
    "quota": (refusal(400, "ServiceQuotaExceededException"), "rate_limited"),
    "expired": (refusal(403, "ExpiredTokenException"), "model_authentication"),
    "bad id": (refusal(400, "ValidationException", "The provided model identifier is invalid."), "model_not_found"),
    "validation": (in_stream("validationException"), "model_rejected_request"),
    "too long": (in_stream("validationException", "Input is too long for requested model."), "prompt_too_long"),
    "throttling": (in_stream("throttlingException"), "rate_limited"),
    "timeout": (in_stream("modelTimeoutException"), "model_timeout"),
    "stream error": (in_stream("modelStreamErrorException"), "model_unavailable"),
    "bad checksum": (event_stream(frame("event", "chunk", {})[:-4] + b"oops"), "connection_lost"),
}


@pytest.mark.parametrize(("answered", "name"), BEDROCK_FAULTS.values(), ids=BEDROCK_FAULTS)
async def test_bedrocks_faults_are_typed(bedrock, ask, answered, name):
    bedrock.answer = answered
    assert await fault_of(ask(provider="bedrock")) == name


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"AWS_PROFILE": "absent"},
        {"AWS_ACCESS_KEY_ID": "half"},
        {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_CREDENTIAL_EXPIRATION": "2020-01-01T00:00:00Z"},
    ],
    ids=["none", "no such profile", "partial", "expired"],
)
async def test_bedrock_without_good_credentials_is_a_lasting_fault(bedrock, ask, monkeypatch, variables):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert await fault_of(ask(provider="bedrock")) == "model_authentication"
    assert not bedrock.requests


@pytest.fixture
def vertex(cloud, monkeypatch, tmp_path):
    """With a key file named, Google's library looks nowhere else."""
    account = {"type": "service_account", "client_email": "test@example.com", "project_id": "project"}
    key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
    cloud.key_file = tmp_path / "key.json"
    cloud.key_file.write_text(json.dumps({**account, "private_key": key, "token_uri": f"{cloud.url}/token"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(cloud.key_file))
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "project")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", cloud.url)
    return cloud


@pytest.fixture
def with_token(monkeypatch):
    """So that Google's library is not asked for one."""
    monkeypatch.setattr(
        anthropic, "AsyncAnthropicVertex", partial(anthropic.AsyncAnthropicVertex, access_token="dummy")
    )


async def test_vertex_streams_a_reply(vertex, with_token, model, ask, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", model.url)
    model.play(Step(text="Hi"))
    messages = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    assert (await ask(request={"messages": messages, "cache": True}, provider="vertex")).text == "Hi"
    (sent,) = model.requests
    assert "anthropic_version" in sent and not {"model", "cache_control"} & sent.keys()
    assert "cache_control" in sent["messages"][-1]["content"][-1] and "cache_control" not in str(messages)


@pytest.mark.parametrize(("status", "name"), [(429, "rate_limited"), (400, "model_rejected_request")])
async def test_vertex_tells_the_status_of_an_error_inside_a_stream(vertex, with_token, ask, status, name):
    error = json.dumps({"error": {"code": status, "message": "No"}})
    vertex.answer = 200, {"content-type": "text/event-stream"}, f"event: error\ndata: {error}\n\n".encode()
    assert await fault_of(ask(provider="vertex")) == name


async def test_vertex_with_a_revoked_or_missing_key_is_a_lasting_fault(vertex, ask, monkeypatch):
    vertex.answer = answer(400, {"error": "invalid_grant", "error_description": "Invalid JWT"})
    assert await fault_of(ask(provider="vertex")) == "model_authentication"
    assert [path for path, _ in vertex.requests] == ["/token"]
    vertex.key_file.unlink()
    assert await fault_of(ask(provider="vertex")) == "model_authentication"
    monkeypatch.delenv("ANTHROPIC_VERTEX_PROJECT_ID")
    assert await fault_of(ask(provider="vertex")) == "model_authentication"


def test_vertex_without_a_region_stops_start_up():
    with pytest.raises(SettingsError, match="CLOUD_ML_REGION"):
        connect_model(Settings(provider="vertex"))


def test_any_exception_is_judged_by_its_text_last():
    assert classify(RuntimeError("read ECONNRESET")).code == ErrorCode.ERROR_CODE_CONNECTION_LOST
    assert classify(KeyError("a bug of ours")) is None


def test_the_pause_between_reads_follows_the_number_of_open_streams():
    assert [claude.read_pause_seconds(count) for count in (1, 25, 100, 500)] == [0, 0, 0.1, 0.2]


async def test_streams_that_are_read_less_often_arrive_whole(model, monkeypatch):
    monkeypatch.setattr(claude, "FREE_STREAMS", 0)
    text, pauses, connected = " ".join(map(str, range(40))), [], connect_model(Settings())
    model.script = lambda _: Step(text=text, chunk_chars=8, interval=0.01)
    listener, request = Listener(), ModelRequest("claude-sonnet-5-6", "", [{"role": "user", "content": "Hi"}], 100)
    listener.text = lambda _: pauses.append(claude.read_pause_seconds(connected._open_streams))
    replies = await asyncio.gather(*(connected.complete(request, listener) for _ in range(20)))
    await connected.close()
    assert {reply.text for reply in replies} == {text} and min(pauses) > 0 and connected._open_streams == 0
