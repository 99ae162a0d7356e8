"""A small async client of the service, which adds request ids and reconnects streams. See docs/clients.md."""

import asyncio
import contextlib
import re
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Self, cast

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.v1 import (
    account_pb2_grpc,
    activity_pb2_grpc,
    admin_pb2_grpc,
    conversion_pb2_grpc,
    copilot_pb2_grpc,
    event_pb2_grpc,
    workflow_pb2_grpc,
)
from workflow_copilot.v1.copilot_pb2 import ResumeTurnRequest, RetryTurnRequest, SendMessageRequest, WatchTurnRequest
from workflow_copilot.v1.event_pb2 import Event, StreamEventsRequest
from workflow_copilot.v1.turn_pb2 import TurnEvent, UserAction

__all__ = ["CallError", "Client"]

if TYPE_CHECKING:
    Stream = grpc.aio.UnaryStreamCall[Any, TurnEvent]

Events = AsyncGenerator[TurnEvent, None]

DOMAIN = "workflow-copilot"
# The codes that a lost connection can have, directly or through a proxy that resets the stream.
_DROPS = (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1\]):\d+")


class CallError(Exception):
    """A failed call, with the details of its gRPC status unpacked."""

    def __init__(self, error: grpc.aio.AioRpcError) -> None:
        super().__init__(error.details())
        self.code: grpc.StatusCode = error.code()
        self.reason = ""
        """An ErrorReason without its prefix, such as "STALE_VERSION". Empty if the service itself did not answer."""
        self.metadata: dict[str, str] = {}
        self.retry_after: float | None = None
        """How many seconds to wait before repeating the call, or None if the service gave no such advice."""

        packed = cast(bytes, (error.trailing_metadata() or {}).get("grpc-status-details-bin", b""))
        with contextlib.suppress(DecodeError):  # A proxy may put anything there.
            for detail in status_pb2.Status.FromString(packed).details:
                if detail.Unpack(info := error_details_pb2.ErrorInfo()) and info.domain == DOMAIN:
                    self.reason, self.metadata = info.reason, dict(info.metadata)
                elif detail.Unpack(retry := error_details_pb2.RetryInfo()):
                    self.retry_after = retry.retry_delay.ToTimedelta().total_seconds()

    @property
    def transient(self) -> bool:
        """Whether a retry may help: the connection, server or database failed. The call may still have taken effect."""
        return self.code == grpc.StatusCode.UNAVAILABLE or (self.code in _DROPS and not self.reason)


class Client:
    """A connection to the service. Use it with `async with`.

    `send`, `watch`, `retry` and `resume` yield each event of a turn once, whatever happens to the connection, and raise
    CallError. So does `follow_events`, for the organization's event log. Every other RPC is on the stubs `copilot`,
    `workflows`, `conversion`, `activity`, `account`, `events` and `admin`, which raise gRPC's own errors;
    `CallError(error)` unpacks one.
    """

    def __init__(
        self,
        address: str,
        *,
        api_key: str = "",
        actor: str = "",
        credentials: grpc.ChannelCredentials | None = None,
        patience: float = 60,
        on_drop: Callable[[CallError], object] = lambda _: None,
    ) -> None:
        self.patience = patience
        """For about how many seconds after its last event a broken stream keeps trying to reconnect."""
        self.on_drop = on_drop
        """A function that is called with the error each time that a stream is about to reconnect."""
        self.channel = _open_channel(address, {"x-api-key": api_key, "x-actor": actor}, credentials)
        self.copilot = copilot_pb2_grpc.CopilotServiceStub(self.channel)
        self.workflows = workflow_pb2_grpc.WorkflowServiceStub(self.channel)
        self.conversion = conversion_pb2_grpc.ConversionServiceStub(self.channel)
        self.activity = activity_pb2_grpc.ActivityServiceStub(self.channel)
        self.account = account_pb2_grpc.AccountServiceStub(self.channel)
        self.admin = admin_pb2_grpc.AdminServiceStub(self.channel)
        self.events = event_pb2_grpc.EventServiceStub(self.channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.channel.close()

    def send(self, request: SendMessageRequest) -> Events:
        """Start a turn, and yield its events. A request_id is generated if the request has none."""
        identified = SendMessageRequest(request_id=str(uuid.uuid4()))
        identified.MergeFrom(request)
        return self._follow(lambda: self.copilot.SendMessage(identified))

    def watch(self, turn_id: str, after_sequence: int = 0) -> Events:
        """Yield a turn's events after `after_sequence`, and then its new events until it stops running."""
        return self._follow(None, turn_id, after_sequence)

    def retry(self, error: TurnEvent) -> Events:
        """Retry a failed turn, given its event with a retryable `error`, and yield the events that follow."""
        request = RetryTurnRequest(turn_id=error.turn_id, expected_sequence=error.sequence)
        return self._follow(lambda: self.copilot.RetryTurn(request), error.turn_id, error.sequence, is_retry=True)

    def resume(
        self, pause: TurnEvent, action: UserAction.ValueType, message: str = "", workflow_yaml: str | None = None
    ) -> Events:
        """Resume a paused turn with the user's `action`, given its pause event, and yield the events that follow.

        A CallError with the reason "STALE_SEQUENCE" means that someone else answered the pause, or cancelled the turn.
        """
        request = ResumeTurnRequest(
            turn_id=pause.turn_id,
            expected_sequence=pause.sequence,
            action=action,
            message=message,
            workflow_yaml=workflow_yaml,
            request_id=str(uuid.uuid4()),
        )
        return self._follow(lambda: self.copilot.ResumeTurn(request), pause.turn_id, pause.sequence)

    async def follow_events(self, cursor: int = 0, *, from_now: bool = False) -> AsyncGenerator[Event, None]:
        """Yield the organization's events after the one whose sequence is `cursor`, and wait for more."""
        request = StreamEventsRequest(cursor=cursor, from_now=from_now, follow=True)
        retries = _Retries(self)
        while True:
            call = self.events.StreamEvents(request)
            retries.begin_call()
            try:
                async for response in call:
                    request = StreamEventsRequest(cursor=response.cursor, follow=True)
                    retries.reset()
                    for event in response.events:
                        yield event
                return
            except grpc.aio.AioRpcError as raw:
                error = CallError(raw)
            finally:
                call.cancel()
            await retries.wait_or_raise(error)

    async def _follow(
        self, begin: "Callable[[], Stream] | None", turn_id: str = "", after: int = 0, *, is_retry: bool = False
    ) -> Events:
        """Yield a turn's events, reconnecting when the stream breaks.

        `begin` makes the call that starts, retries or resumes the turn. It is repeated until it is known to have
        reached the service. From then on, or if it is None, WatchTurn reads the events after the last one received.
        """
        retries, has_ended = _Retries(self), False
        while True:
            call = begin() if begin else self.copilot.WatchTurn(WatchTurnRequest(turn_id=turn_id, after_sequence=after))
            retries.begin_call()
            try:
                async for event in call:
                    begin, turn_id, after = None, event.turn_id, event.sequence
                    retries.reset()
                    has_ended = event.WhichOneof("event") in ("completed", "cancelled")
                    yield event
                return
            except grpc.aio.AioRpcError as raw:
                error = CallError(raw)
            finally:
                call.cancel()

            if has_ended:  # The turn has ended, and only the call's final status was lost.
                return
            # RetryTurn has no request id, but one retry is like another: an earlier try or someone else's got through.
            if is_retry and retries.failures and error.reason == "STALE_SEQUENCE":
                begin = None
                continue
            await retries.wait_or_raise(error)


class _Retries:
    """The backoff for reconnecting one stream. It counts the failures and seconds since the last message arrived."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.reset()
        self.begin_call()

    def reset(self) -> None:
        self.failures, self._spent = 0, 0.0

    def begin_call(self) -> None:
        self._opened = time.monotonic()

    async def wait_or_raise(self, error: CallError) -> None:
        if not error.transient or self._spent >= self._client.patience:
            raise error from None
        self._client.on_drop(error)
        pause = backoff_seconds(self.failures, first=0.1, longest=1, retry_after=error.retry_after)
        self.failures += 1
        # A call that stayed open for long was connected to a quiet stream, so at most 5 seconds of it count.
        self._spent += pause + min(time.monotonic() - self._opened, 5)
        await asyncio.sleep(pause)


def _open_channel(
    address: str, headers: dict[str, str], credentials: grpc.ChannelCredentials | None
) -> grpc.aio.Channel:
    """Open a channel with retries and keepalive, on which every call carries the headers that are not empty."""
    options = [
        ("grpc.service_config", files(__package__).joinpath("service_config.json").read_text()),
        ("grpc.keepalive_time_ms", 10_000),  # Detects a frozen replica.
        ("grpc.keepalive_timeout_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2000),
        ("grpc.max_receive_message_length", 64 << 20),  # The operator may have raised the limits.
        ("grpc.enable_http_proxy", not _LOOPBACK.fullmatch(address)),  # gRPC would send even loopback to $https_proxy.
    ]
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"{name} goes into a header, so it must be printable ASCII")
    given = [(name, value) for name, value in headers.items() if value]
    interceptors: list[Any] = [_UnaryHeaders(given), _StreamHeaders(given)] if given else []
    if credentials:
        return grpc.aio.secure_channel(address, credentials, options, interceptors=interceptors)
    return grpc.aio.insecure_channel(address, options, interceptors=interceptors)


class _Headers:
    def __init__(self, headers: list[tuple[str, str]]) -> None:
        self._headers = headers

    async def _intercept(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        """Add the client's headers to a call, except those that the call sets itself."""
        own = list(client_call_details.metadata or ())
        ours = [(name, value) for name, value in self._headers if name not in dict(own)]
        return await continuation(client_call_details._replace(metadata=grpc.aio.Metadata(*ours, *own)), request)


# gRPC uses an interceptor for only one kind of call, so there is a class for each.
class _UnaryHeaders(_Headers, grpc.aio.UnaryUnaryClientInterceptor):
    intercept_unary_unary = _Headers._intercept


class _StreamHeaders(_Headers, grpc.aio.UnaryStreamClientInterceptor):
    intercept_unary_stream = _Headers._intercept
