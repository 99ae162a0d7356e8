"""Calls Claude through the anthropic SDK: connects, builds each provider's request, streams the reply and retries.

Some models put their words before a tool call into thinking blocks, which users never see. Those that `_WRITES_UPDATES`
matches are asked, with a beta, for those words alone, and they are streamed as reply text.
"""

import asyncio
import functools
import json
import re
import time

import anthropic
import httpx2
from opentelemetry.trace import Span, SpanKind

from workflow_copilot import telemetry
from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.json_input import Json
from workflow_copilot.llm import CallTooLong, Listener, Model, ModelReply, ModelRequest, malformed, prompt_tokens
from workflow_copilot.llm.classify import classify
from workflow_copilot.llm.stream import ReplyBuilder
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.v1.turn_pb2 import Usage

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

RETRIES = 3
LONGEST_WAIT_SECONDS = 20.0
OPEN_TELEMETRY_PROVIDERS = {"anthropic": "anthropic", "bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
FREE_STREAMS = 25
"""Up to this many open streams are read with no pauses. If there are more, they share READS_A_SECOND."""
READS_A_SECOND = 1000
LONGEST_READ_PAUSE_SECONDS = 0.2
BUFFERED_SECONDS = 0.002
"""A delta that comes this soon after the last one was already in the buffer, and cost no read."""

CACHED = {"type": "ephemeral"}
UPDATES_BETA = "thinking-display-updates-2026-08-18"
# These models put their words before a tool call into a thinking block. Others may refuse the setting that shows them.
_WRITES_UPDATES = re.compile(r"claude-(fable-5|mythos-5-\d|opus-5-5|sonnet-5-5)")
_NEEDS_OLD_BEDROCK_VERSION = re.compile(r"claude-(3|[a-z]+-4(?!-[7-9]\b))")
"""Bedrock serves Claude 4.6 and earlier only under its first API version, and the SDK sends a later one."""
_END = object()
_tls_context = functools.cache(httpx2.create_ssl_context)  # Loading the certificates is slow.


def connect(settings: Settings) -> Model:
    """Make the SDK's client for the configured provider. Raises SettingsError for wrong settings."""
    provider = settings.provider
    kind = {
        "anthropic": anthropic.AsyncAnthropic,
        "bedrock": anthropic.AsyncAnthropicBedrock,
        "vertex": anthropic.AsyncAnthropicVertex,
    }[provider]
    try:
        client: Client = kind(
            max_retries=0,
            timeout=httpx2.Timeout(settings.model_stall_seconds, connect=10),  # Any byte ends a silence, a ping too.
            http_client=http_client(),
            open_telemetry=False,
        )
    except (ValueError, anthropic.AnthropicError, httpx2.InvalidURL) as error:
        raise SettingsError(f"--provider {provider}: {error}") from None
    if type(client) is anthropic.AsyncAnthropic and not (client.api_key or client.auth_token or client.credentials):
        raise SettingsError(
            "ANTHROPIC_FEDERATION_RULE_ID also needs ANTHROPIC_ORGANIZATION_ID, "
            "and ANTHROPIC_IDENTITY_TOKEN_FILE or ANTHROPIC_IDENTITY_TOKEN"
        )
    return Claude(client, settings)


def http_client() -> httpx2.AsyncClient:
    """Return an HTTP client with no limit on its connections, since --max-running-turns bounds them."""
    return anthropic.DefaultAsyncHttpxClient(limits=httpx2.Limits(max_keepalive_connections=100), verify=_tls_context())


class Claude:
    """The `Model` that calls the Messages API."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
        self._open_streams = 0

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
                must_wait_long = (fault.retry_after or 0) > LONGEST_WAIT_SECONDS  # The fault tells the caller how long.
                if not fault.retryable or isinstance(fault, CallTooLong) or must_wait_long or retry == RETRIES:
                    raise fault from None
            first = self._settings.model_backoff_seconds
            delay = backoff_seconds(retry, first, LONGEST_WAIT_SECONDS, fault.retry_after)
            retry += 1
            telemetry.log.warning("model call will be retried", code=fault.name, error=fault.raw, retry=retry)
            telemetry.MODEL_RETRIES.labels(fault.name).inc()
            await listener.retrying(retry, RETRIES, delay)
            await asyncio.sleep(delay)

    async def _call(self, request: ModelRequest, listener: Listener) -> ModelReply:
        provider = self._settings.provider
        model = _model_id(request.model, provider)
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": OPEN_TELEMETRY_PROVIDERS[provider],
            "gen_ai.request.model": model,
        }
        with telemetry.span(f"chat {model}", attributes, kind=SpanKind.CLIENT) as span:
            telemetry.log_content("model request", request.messages[-1])
            builder = ReplyBuilder(listener, _shows_updates(request))
            try:
                await self._stream(request, builder)
                reply = builder.finish()
            finally:
                _record_usage(span, builder.usage)
                listener.used(builder.usage)
            telemetry.log_content("model reply", reply.content)
            return reply

    async def _stream(self, request: ModelRequest, builder: ReplyBuilder) -> None:
        arguments = _request_arguments(request, self._settings.provider)
        last_delta = time.monotonic()
        self._open_streams += 1
        try:
            async with (
                asyncio.timeout(self._settings.model_call_seconds) as limit,
                self._client.messages.with_streaming_response.create(stream=True, **arguments) as response,
            ):
                events = await response.parse(to=anthropic.AsyncStream[object])
                while (event := await _next_event(events)) is not _END:
                    builder.add(event)
                    if isinstance(event, dict) and event.get("type") == "content_block_delta":
                        pause = read_pause_seconds(self._open_streams)
                        if pause and time.monotonic() - last_delta > BUFFERED_SECONDS:
                            await asyncio.sleep(pause)
                        last_delta = time.monotonic()
        except TimeoutError:
            if limit.expired():
                raise CallTooLong(self._settings.model_call_seconds) from None
            raise
        finally:
            self._open_streams -= 1

    async def close(self) -> None:
        await self._client.close()


def read_pause_seconds(open_streams: int) -> float:
    """Return how long to pause between reads of a reply's stream, so that each read gets several deltas.

    Each read has a fixed cost. With hundreds of streams, one read for each delta would keep new turns waiting.
    """
    return min(open_streams / READS_A_SECOND, LONGEST_READ_PAUSE_SECONDS) if open_streams > FREE_STREAMS else 0


async def _next_event(events: anthropic.AsyncStream[object]) -> object:
    try:
        return await anext(events, _END)
    except anthropic.APIError:
        raise
    except Exception as error:  # One of the SDK's decoders failed, and its message could quote the reply.
        raise malformed(f"an event cannot be decoded ({type(error).__name__})") from None


def _record_usage(span: Span, usage: Usage) -> None:
    span.set_attribute("gen_ai.usage.input_tokens", prompt_tokens(usage))
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens)
    span.set_attribute("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens)
    span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
    for kind in ("input", "output", "cache_read", "cache_write"):
        telemetry.TOKENS.labels(kind).inc(getattr(usage, f"{kind}_tokens"))


def _shows_updates(request: ModelRequest) -> bool:
    """Whether this model writes progress updates for the user into its thinking blocks, in place of its reasoning."""
    return request.effort != "none" and bool(_WRITES_UPDATES.search(request.model))


def _model_id(model: str, provider: str) -> str:
    """Return the provider's id for a model. On Bedrock that is the global inference profile, for any region."""
    return f"global.anthropic.{model}" if provider == "bedrock" and model.startswith("claude-") else model


def _request_arguments(request: ModelRequest, provider: str) -> Json:
    """Return the arguments of the SDK's `messages.create`, in the form that the provider takes."""
    system: Json = {"type": "text", "text": request.system}
    arguments: Json = {
        "model": _model_id(request.model, provider),
        "max_tokens": request.max_tokens,
        "messages": request.messages,
        "system": [system],
    }
    if request.tools:
        arguments["tools"] = request.tools
    if request.cache:
        # The first mark covers what every turn shares, the second all of this request.
        system["cache_control"] = CACHED
        if provider == "anthropic":
            arguments["cache_control"] = CACHED
        else:  # A mark on the last block works everywhere; one on the request may not.
            *earlier, last = request.messages
            *blocks, final = last["content"]
            arguments["messages"] = [*earlier, {**last, "content": [*blocks, {**final, "cache_control": CACHED}]}]
    if request.effort != "none":
        arguments["output_config"] = {"effort": request.effort}
        # A summary keeps the stream busy even through a gateway that drops pings.
        arguments["thinking"] = {"type": "adaptive", "display": "summarized"}
    if _shows_updates(request):
        arguments["thinking"]["display"] = "updates"
        arguments["extra_headers"] = {"anthropic-beta": UPDATES_BETA}
    if provider == "bedrock" and _NEEDS_OLD_BEDROCK_VERSION.search(request.model):
        arguments["extra_body"] = {"anthropic_version": "bedrock-2023-05-31"}
    if request.output_schema and provider == "bedrock":  # Bedrock refuses `format` for the newer models.
        schema = json.dumps(request.output_schema)
        system["text"] += f"\n\nAnswer with one JSON object and nothing else, with no code fence. Its schema: {schema}"
    elif request.output_schema:
        arguments.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": request.output_schema}
    return arguments
