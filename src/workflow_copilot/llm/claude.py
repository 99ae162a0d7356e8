"""Claude through the anthropic SDK, with the service's only retry loop for model calls."""

import asyncio
import importlib.util
import json
import os
import random
from collections.abc import Awaitable, Callable
from typing import Any, cast

import anthropic
import httpx2
from opentelemetry.trace import SpanKind

from workflow_copilot import telemetry
from workflow_copilot.llm.faults import ModelFault, classify
from workflow_copilot.llm.model import Json, Listener, Model, ModelReply, ModelRequest
from workflow_copilot.llm.pacing import Pacer
from workflow_copilot.llm.stream import ReplyBuilder
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.v1.turn_pb2 import ErrorCode, Usage

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

RETRIES = 3
LONGEST_WAIT_SECONDS = 20.0
CACHED = {"type": "ephemeral"}


def connect_model(settings: Settings) -> Model | None:
    """The configured model, or None if there are no credentials for it."""
    client = _client(settings)
    return Claude(client, settings.model_stall_seconds, settings.model_backoff_seconds) if client else None


def _client(settings: Settings) -> Client | None:
    provider = settings.provider
    if provider == "anthropic" and not (os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN")):
        return None
    needed = {"bedrock": "botocore", "vertex": "google.auth"}.get(provider)
    if needed and not importlib.util.find_spec(needed):
        raise SettingsError(f"--provider {provider} needs the package's [{provider}] extra")
    kind = {
        "anthropic": anthropic.AsyncAnthropic,
        "bedrock": anthropic.AsyncAnthropicBedrock,
        "vertex": anthropic.AsyncAnthropicVertex,
    }[provider]
    try:
        client: Client = kind(
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),  # Silence is timed in _stream, where pings do not count.
            http_client=http_client(),
            open_telemetry=False,
        )
    except (ValueError, anthropic.AnthropicError, httpx2.InvalidURL) as error:
        raise SettingsError(f"--provider {provider}: {error}") from None
    return client


def http_client() -> httpx2.AsyncClient:
    """With no limit on connections, since --max-running-turns bounds them."""
    return anthropic.DefaultAsyncHttpxClient(limits=httpx2.Limits(max_keepalive_connections=100))


class Claude:
    def __init__(self, client: Client, stall_seconds: float, backoff_seconds: float) -> None:
        self._client = client
        self._stall_seconds = stall_seconds
        self._backoff_seconds = backoff_seconds
        self._pacer = Pacer()

    async def complete(self, request: ModelRequest, listener: Listener | None = None) -> ModelReply:
        listener = listener or Listener()
        retry = 0
        while True:
            try:
                return await self._call(request, listener)
            except Exception as error:
                fault = classify(error)
                if fault is None:
                    raise
                if not fault.retryable or retry == RETRIES:
                    raise fault from None
            delay = self._backoff_seconds * 2**retry * random.uniform(0.75, 1.25)
            delay = min(max(delay, fault.retry_after or 0), LONGEST_WAIT_SECONDS)
            retry += 1
            telemetry.log.warning("model call will be retried", code=fault.name, error=fault.raw, retry=retry)
            telemetry.MODEL_RETRIES.labels(fault.name).inc()
            await listener.retrying(retry, RETRIES, delay)
            await asyncio.sleep(delay)

    async def _call(self, request: ModelRequest, listener: Listener) -> ModelReply:
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": request.model}
        with telemetry.span(f"chat {request.model}", attributes, kind=SpanKind.CLIENT) as span:
            telemetry.log_content("model request", request.messages[-1])
            builder = ReplyBuilder(listener)
            try:
                with self._pacer.stream() as after_delta:
                    await self._stream(request, builder, after_delta)
                reply = builder.finish()
            finally:
                span.set_attribute("gen_ai.usage.input_tokens", builder.usage.input_tokens)
                span.set_attribute("gen_ai.usage.output_tokens", builder.usage.output_tokens)
                _count_tokens(builder.usage)
                listener.used(builder.usage)
            telemetry.log_content("model reply", reply.content)
            return reply

    async def _stream(
        self, request: ModelRequest, builder: ReplyBuilder, after_delta: Callable[[], Awaitable[None]]
    ) -> None:
        clock = asyncio.get_running_loop().time
        heard = clock()
        body = request_body(request, on_cloud=not isinstance(self._client, anthropic.AsyncAnthropic))
        try:
            async with (
                asyncio.timeout(self._stall_seconds) as stall,
                self._client.messages.with_streaming_response.create(stream=True, **body) as response,
            ):
                async for event in await response.parse(to=anthropic.AsyncStream[object]):
                    builder.add(cast(Json, event))
                    # Moving the timer at every delta would cost as much as the delta.
                    if (now := clock()) - heard > self._stall_seconds / 20 and not stall.expired():
                        heard = now
                        stall.reschedule(now + self._stall_seconds)
                    if cast(Json, event).get("type") == "content_block_delta":
                        await after_delta()
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise ModelFault(ErrorCode.ERROR_CODE_CONNECTION_LOST, "the stream held a broken event") from None

    async def close(self) -> None:
        await self._client.close()


def request_body(request: ModelRequest, on_cloud: bool = False) -> dict[str, Any]:
    body: dict[str, Any] = {"model": request.model, "max_tokens": request.max_tokens, "messages": request.messages}
    body["system"] = [{"type": "text", "text": request.system}]
    if request.tools:
        body["tools"] = request.tools
    if request.cache:
        # The first mark covers what every turn shares, the second all of this request.
        body["system"][0]["cache_control"] = CACHED
        if on_cloud:  # A mark on the last block works everywhere; one on the request may not.
            *earlier, last = request.messages
            *blocks, final = last["content"]
            body["messages"] = [*earlier, {**last, "content": [*blocks, {**final, "cache_control": CACHED}]}]
        else:
            body["cache_control"] = CACHED
    if request.effort != "none":
        body["output_config"] = {"effort": request.effort}
        # By default thinking streams nothing, and a long think would look like a stall.
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    if request.output_schema:
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.output_schema}
    return body


def _count_tokens(usage: Usage) -> None:
    for kind in ("input", "output", "cache_read", "cache_write"):
        telemetry.TOKENS.labels(kind).inc(getattr(usage, f"{kind}_tokens"))
