"""The client itself."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, Any, Self

import grpc

from workflow_copilot.backoff import backoff_seconds
from workflow_copilot.client.channel import open_channel
from workflow_copilot.client.errors import CallError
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

if TYPE_CHECKING:
    Stream = grpc.aio.UnaryStreamCall[Any, TurnEvent]

Events = AsyncGenerator[TurnEvent, None]


class Client:
    """Use it with `async with`.

    `send`, `watch`, `retry` and `resume` yield each event of a turn once, whatever happens to the
    connection, and raise CallError. So does `follow_events`, for the organization's event log.
    Every other RPC is on the stubs `copilot`, `workflows`, `conversion`, `activity`, `account`,
    `events` and `admin`, which raise gRPC's own errors; `CallError(error)` unpacks one.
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
        """About how many seconds a stream keeps trying to attach again, from its last event."""
        self.on_drop = on_drop
        """Called each time that a stream is about to try again."""
        self.channel = open_channel(address, {"x-api-key": api_key, "x-actor": actor}, credentials)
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
        """Start a turn. A request_id is made up if there is none."""
        identified = SendMessageRequest(request_id=str(uuid.uuid4()))
        identified.MergeFrom(request)
        return self._follow(lambda: self.copilot.SendMessage(identified))

    def watch(self, turn_id: str, after_sequence: int = 0) -> Events:
        """Replay a turn, then follow it."""
        return self._follow(None, turn_id, after_sequence)

    def retry(self, error: TurnEvent) -> Events:
        """Go on from the event that held a retryable error."""
        request = RetryTurnRequest(turn_id=error.turn_id, expected_sequence=error.sequence)
        return self._follow(lambda: self.copilot.RetryTurn(request), error.turn_id, error.sequence)

    def resume(
        self, pause: TurnEvent, action: UserAction.ValueType, message: str = "", workflow_yaml: str | None = None
    ) -> Events:
        """Answer the event that held a pause."""
        request = ResumeTurnRequest(
            turn_id=pause.turn_id,
            expected_sequence=pause.sequence,
            action=action,
            message=message,
            workflow_yaml=workflow_yaml,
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

    async def _follow(self, begin: "Callable[[], Stream] | None", turn_id: str = "", after: int = 0) -> Events:
        """Repeat `begin` until it has taken effect, and from then on watch."""
        retries, over = _Retries(self), False
        while True:
            call = begin() if begin else self.copilot.WatchTurn(WatchTurnRequest(turn_id=turn_id, after_sequence=after))
            retries.begin_call()
            try:
                async for event in call:
                    begin, turn_id, after = None, event.turn_id, event.sequence
                    retries.reset()
                    over = event.WhichOneof("event") in ("completed", "cancelled")
                    yield event
                return
            except grpc.aio.AioRpcError as raw:
                error = CallError(raw)
            finally:
                call.cancel()

            if over:  # Only the status was lost.
                return
            if retries.failures and error.reason == "STALE_SEQUENCE":  # The try whose answer was lost got through.
                begin = None
                continue
            await retries.wait_or_raise(error)


class _Retries:
    """One stream's tries to attach again, since it last heard from the service."""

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
        # A call that stayed open for long was attached to a quiet stream, so little of its time counts.
        self._spent += pause + min(time.monotonic() - self._opened, 5)
        await asyncio.sleep(pause)
