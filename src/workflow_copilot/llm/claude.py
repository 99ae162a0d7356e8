"""Claude through the anthropic SDK, with the service's only retry loop for model calls."""

import asyncio
import functools
import importlib.util
import os
from collections.abc import Awaitable, Callable

import anthropic
import httpx2
from opentelemetry.trace import Span, SpanKind

from workflow_copilot import telemetry
from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.llm.classify import classify
from workflow_copilot.llm.faults import CallTooLong, malformed
from workflow_copilot.llm.model import Listener, Model, ModelReply, ModelRequest, prompt_tokens
from workflow_copilot.llm.pacing import Pacer
from workflow_copilot.llm.request import model_id, request_arguments, shows_updates
from workflow_copilot.llm.stream import ReplyBuilder
from workflow_copilot.settings import Settings, SettingsError
from workflow_copilot.v1.turn_pb2 import Usage

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex

RETRIES = 3
LONGEST_WAIT_SECONDS = 20.0
# As OpenTelemetry names them.
PROVIDER_NAMES = {"anthropic": "anthropic", "bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_FEDERATION_RULE_ID",
)
"""One of these must be set. With none, the SDK would use whatever login its user has left on the disk."""
_END = object()
_tls_context = functools.cache(httpx2.create_ssl_context)  # Loading the certificates is slow.


def connect_model(settings: Settings) -> Model | None:
    """The configured model, or None if there are no credentials for it."""
    client = _client(settings)
    return Claude(client, settings) if client else None


def _client(settings: Settings) -> Client | None:
    provider = settings.provider
    if provider == "anthropic" and not any(map(os.environ.get, CREDENTIAL_VARIABLES)):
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
    return client


def http_client() -> httpx2.AsyncClient:
    """With no limit on connections, since --max-running-turns bounds them."""
    return anthropic.DefaultAsyncHttpxClient(limits=httpx2.Limits(max_keepalive_connections=100), verify=_tls_context())


class Claude:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings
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
                is_too_soon = (fault.retry_after or 0) > LONGEST_WAIT_SECONDS  # The caller is told when to return.
                if not fault.retryable or isinstance(fault, CallTooLong) or is_too_soon or retry == RETRIES:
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
        model = model_id(request.model, provider)
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": PROVIDER_NAMES[provider],
            "gen_ai.request.model": model,
        }
        with telemetry.span(f"chat {model}", attributes, kind=SpanKind.CLIENT) as span:
            telemetry.log_content("model request", request.messages[-1])
            builder = ReplyBuilder(listener, shows_updates(request))
            try:
                with self._pacer.stream() as after_delta:
                    await self._stream(request, builder, after_delta)
                reply = builder.finish()
            finally:
                _record_usage(span, builder.usage)
                listener.used(builder.usage)
            telemetry.log_content("model reply", reply.content)
            return reply

    async def _stream(
        self, request: ModelRequest, builder: ReplyBuilder, after_delta: Callable[[], Awaitable[None]]
    ) -> None:
        arguments = request_arguments(request, self._settings.provider)
        try:
            async with (
                asyncio.timeout(self._settings.model_call_seconds) as limit,
                self._client.messages.with_streaming_response.create(stream=True, **arguments) as response,
            ):
                events = await response.parse(to=anthropic.AsyncStream[object])
                while (event := await _next_event(events)) is not _END:
                    builder.add(event)
                    if isinstance(event, dict) and event.get("type") == "content_block_delta":
                        await after_delta()
        except TimeoutError:
            if limit.expired():
                raise CallTooLong(self._settings.model_call_seconds) from None
            raise

    async def close(self) -> None:
        await self._client.close()


async def _next_event(events: anthropic.AsyncStream[object]) -> object:
    try:
        return await anext(events, _END)
    except anthropic.APIError:
        raise
    except Exception as error:  # From one of the SDK's decoders. Its message could quote the reply.
        raise malformed(f"an event cannot be decoded ({type(error).__name__})") from None


def _record_usage(span: Span, usage: Usage) -> None:
    span.set_attribute("gen_ai.usage.input_tokens", prompt_tokens(usage))
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens)
    span.set_attribute("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens)
    span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
    for kind in ("input", "output", "cache_read", "cache_write"):
        telemetry.TOKENS.labels(kind).inc(getattr(usage, f"{kind}_tokens"))
