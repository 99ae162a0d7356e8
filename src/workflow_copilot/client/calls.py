"""The client itself."""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Callable
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Self

import grpc

from workflow_copilot.client.errors import CallError
from workflow_copilot.v1 import activity_pb2_grpc, conversion_pb2_grpc, copilot_pb2_grpc, workflow_pb2_grpc
from workflow_copilot.v1.copilot_pb2 import ResumeTurnRequest, RetryTurnRequest, SendMessageRequest, WatchTurnRequest
from workflow_copilot.v1.turn_pb2 import TurnEvent, UserAction

if TYPE_CHECKING:
    Stream = grpc.aio.UnaryStreamCall[Any, TurnEvent]

# How a lost connection shows, directly or through a proxy that resets the stream.
_DROPS = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)


class Client:
    """Use it with `async with`.

    `send`, `watch`, `retry` and `resume` yield each event of a turn once, whatever happens to the
    connection, and raise CallError. Every other RPC is on the stubs `copilot`, `workflows`,
    `conversion` and `activity`, which raise gRPC's own errors; `CallError(error)` unpacks one.
    """

    def __init__(
        self,
        address: str,
        *,
        api_key: str = "",
        actor: str = "",
        credentials: grpc.ChannelCredentials | None = None,
        patience: float = 60,
    ) -> None:
        """`patience` is how many seconds a stream keeps trying to attach again."""
        self._patience = patience
        options = [
            ("grpc.service_config", files(__package__).joinpath("service_config.json").read_text()),
            ("grpc.keepalive_time_ms", 10_000),  # Finds out that a replica has frozen.
            ("grpc.keepalive_timeout_ms", 10_000),
            ("grpc.http2.ping_timeout_ms", 10_000),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.initial_reconnect_backoff_ms", 200),
            ("grpc.max_reconnect_backoff_ms", 2000),
            ("grpc.max_receive_message_length", 64 << 20),  # The operator may have raised the limits.
        ]
        headers = [(name, value) for name, value in (("x-api-key", api_key), ("x-actor", actor)) if value]
        interceptors: list[Any] = [_UnaryHeaders(headers), _StreamHeaders(headers)] if headers else []
        if credentials:
            self.channel = grpc.aio.secure_channel(address, credentials, options, interceptors=interceptors)
        else:
            self.channel = grpc.aio.insecure_channel(address, options, interceptors=interceptors)
        self.copilot = copilot_pb2_grpc.CopilotServiceStub(self.channel)
        self.workflows = workflow_pb2_grpc.WorkflowServiceStub(self.channel)
        self.conversion = conversion_pb2_grpc.ConversionServiceStub(self.channel)
        self.activity = activity_pb2_grpc.ActivityServiceStub(self.channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.channel.close()

    def send(self, request: SendMessageRequest) -> AsyncIterator[TurnEvent]:
        """Start a turn. A request_id is made up if there is none."""
        identified = SendMessageRequest(request_id=str(uuid.uuid4()))
        identified.MergeFrom(request)
        return self._follow(lambda: self.copilot.SendMessage(identified))

    def watch(self, turn_id: str, after_sequence: int = 0) -> AsyncIterator[TurnEvent]:
        return self._follow(None, turn_id, after_sequence)

    def retry(self, error: TurnEvent) -> AsyncIterator[TurnEvent]:
        """Go on from the event that held a retryable error."""
        request = RetryTurnRequest(turn_id=error.turn_id, expected_sequence=error.sequence)
        return self._follow(lambda: self.copilot.RetryTurn(request), error.turn_id, error.sequence)

    def resume(
        self, pause: TurnEvent, action: UserAction.ValueType, message: str = "", workflow_yaml: str | None = None
    ) -> AsyncIterator[TurnEvent]:
        """Answer the event that held a pause."""
        request = ResumeTurnRequest(
            turn_id=pause.turn_id,
            expected_sequence=pause.sequence,
            action=action,
            message=message,
            workflow_yaml=workflow_yaml,
        )
        return self._follow(lambda: self.copilot.ResumeTurn(request), pause.turn_id, pause.sequence)

    async def _follow(
        self, begin: "Callable[[], Stream] | None", turn_id: str = "", after: int = 0
    ) -> AsyncIterator[TurnEvent]:
        """Repeat `begin` until it has taken effect, and from then on watch."""
        failures, failing_since = 0, 0.0
        while True:
            call = begin() if begin else self.copilot.WatchTurn(WatchTurnRequest(turn_id=turn_id, after_sequence=after))
            opened = time.monotonic()
            try:
                async for event in call:
                    begin, turn_id, after, failures = None, event.turn_id, event.sequence, 0
                    yield event
                return
            except grpc.aio.AioRpcError as raw:
                error = CallError(raw)
            finally:
                call.cancel()

            if failures and error.reason == "STALE_SEQUENCE":  # The try whose answer was lost got through.
                begin = None
                continue
            # A stream that stayed open for a while was attached, though its turn was quiet.
            if not failures or time.monotonic() - opened > self._patience:
                failing_since = time.monotonic()
            dropped = error.code == grpc.StatusCode.UNAVAILABLE or (error.code in _DROPS and not error.reason)
            if not dropped or time.monotonic() - failing_since >= self._patience:
                raise error from None
            failures += 1
            await asyncio.sleep(max(error.retry_after or 0, min(0.1 * 2 ** min(failures, 5), 2) * random.random()))


class _Headers:
    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self._headers = headers

    async def _intercept(self, continuation: Any, details: Any, request: Any) -> Any:
        metadata = grpc.aio.Metadata(*self._headers, *(details.metadata or ()))
        return await continuation(details._replace(metadata=metadata), request)


# gRPC gives each interceptor only one role.
class _UnaryHeaders(_Headers, grpc.aio.UnaryUnaryClientInterceptor):
    intercept_unary_unary = _Headers._intercept


class _StreamHeaders(_Headers, grpc.aio.UnaryStreamClientInterceptor):
    intercept_unary_stream = _Headers._intercept
