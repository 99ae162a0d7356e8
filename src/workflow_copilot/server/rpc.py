"""Dispatches gRPC calls to the servicers, and does what every call needs on the way.

A call is authenticated, authorized and rate-limited before its request is read. Its responses are redacted if its key
may not see secrets. It is logged and traced, its error becomes a status, and it ends early on a revocation or a drain.

A servicer's method is named like its RPC, takes (request, caller), and raises ServiceError. For a streaming RPC, the
method is an async generator or returns one.
"""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.trace import SpanKind, StatusCode

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, draining, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch, require_access
from workflow_copilot.server import access, fields, id_hints, redaction, statuses
from workflow_copilot.server.limits import CallAdmission
from workflow_copilot.store.database import is_outage
from workflow_copilot.text import one_line
from workflow_copilot.workers import fairness

Context = grpc.aio.ServicerContext[bytes, bytes]

QUIET_SECONDS = 0.05
MAX_WAIT_FOR_QUIET_SECONDS = 1
STATUS_SECONDS = 1
"""The time that a call gets, once a drain has cut it short, to send its status."""


class Drain:
    """Shuts the server down gracefully, so that unfinished calls end with DRAINING and not a bare CANCELLED."""

    def __init__(self) -> None:
        self._under_way: set[asyncio.Timeout] = set()
        self._begun = False
        self._arrived = asyncio.Event()
        self._closed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Wrap a call. Raises DRAINING if shutdown has begun, or if the call outlasts the shutdown's grace period."""
        if self._begun:
            self._arrived.set()
            await self._closed.wait()  # If it were refused now, the client would send its retry here too.
            raise draining()
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._under_way.add(deadline)
                yield
        except TimeoutError:
            if deadline.expired():
                raise draining() from None
            raise
        finally:
            self._under_way.discard(deadline)

    async def stop(self, server: grpc.aio.Server, seconds: float, expects_calls: bool = True) -> None:
        """Refuse new calls, and give those under way `seconds` to finish."""
        self._begun = True
        loop = asyncio.get_running_loop()
        for deadline in self._under_way:
            deadline.reschedule(loop.time() + seconds)
        if expects_calls:
            await self._wait_for_quiet()
        loop.call_later(QUIET_SECONDS, self._closed.set)  # By then clients have been told to connect elsewhere.
        await server.stop(seconds + STATUS_SECONDS)

    async def _wait_for_quiet(self) -> None:
        """Wait until calls stop arriving, since stopping the server cancels those not yet given to a handler."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(MAX_WAIT_FOR_QUIET_SECONDS):
                while True:
                    self._arrived.clear()
                    await asyncio.sleep(QUIET_SECONDS)
                    if not self._arrived.is_set():
                        return


class Dispatcher:
    """Turns servicers into gRPC handlers. For `own_key`, see `app.serve`."""

    def __init__(self, resources: Resources, revocations: RevocationWatch, own_key: str) -> None:
        self._resources = resources
        self._revocations = revocations
        self._own_key = own_key
        self._admission = CallAdmission(resources.settings, resources.tenants)
        self._redactor = redaction.AnswerRedactor(resources)
        self._unidentified = 0
        self.drain = Drain()

    def bind(self, service: ServiceDescriptor, servicer: object) -> grpc.GenericRpcHandler:
        """Return the gRPC handler that serves each RPC of `service` with the method of that name on `servicer`."""
        handlers = {method.name: self._handler(method, getattr(servicer, method.name)) for method in service.methods}
        return grpc.method_handlers_generic_handler(service.full_name, handlers)

    def _handler(self, method: MethodDescriptor, serve: Callable[..., Any]) -> "grpc.RpcMethodHandler[Any, Any]":
        """Return the gRPC handler of one RPC.

        The RPC is registered as client-streaming, which is the same on the wire. Otherwise gRPC would read each whole
        request before its call is admitted, and a flood of large requests would take gigabytes.
        """

        async def unary(_: object, context: Context) -> bytes:
            async with self._call(method, context) as caller:
                with contextlib.ExitStack() as held:
                    request = await self._receive(method, context, caller, held)
                    encode = await self._encoder(method, request, caller)
                    return await encode(await serve(request, caller))

        async def stream(_: object, context: Context) -> None:
            async with self._call(method, context) as caller:
                with contextlib.ExitStack() as held:
                    request = await self._receive(method, context, caller, held)
                    encode, opened = await self._encoder(method, request, caller), serve(request, caller)
                    del request  # The request may be large, and the stream may stay open for long.
                    responses = await opened if inspect.isawaitable(opened) else opened
                async with contextlib.aclosing(responses):
                    async for response in responses:
                        try:
                            await context.write(await encode(response))
                        except grpc.aio.InternalError:  # The client left during the write.
                            raise asyncio.CancelledError from None
                await self._check_key_at_end(caller)

        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(stream)
        return grpc.stream_unary_rpc_method_handler(unary)

    async def _check_key_at_end(self, caller: Caller) -> None:
        """Raise AccessEnded if the key was revoked, so that a stream cut short by that does not end with OK."""
        try:
            if caller.key_id:
                await self._resources.database.read_committed(require_access, caller.access)
        except ServiceError as error:
            if not is_outage(error):  # The stream is whole, so an outage is no reason to fail it.
                raise

    async def _receive(
        self, method: MethodDescriptor, context: Context, caller: Caller, held: contextlib.ExitStack
    ) -> Message:
        return _parse(method, await self._admission.receive(caller.org, method.name, lambda: _read(context), held))

    async def _encoder(
        self, method: MethodDescriptor, request: Message, caller: Caller
    ) -> Callable[[Message], Awaitable[bytes]]:
        """Return the function that serializes this call's responses, and redacts them if the caller sees no secrets."""
        is_redacted = redaction.is_needed(caller, method)
        known = await self._redactor.secrets_of_request(caller.org, request) if is_redacted else set()

        async def encode(response: Message) -> bytes:
            body = (
                await self._redactor.redact(caller.org, response, known)
                if is_redacted
                else response.SerializeToString()
            )
            await self._admission.before_sending(caller.org, len(body))
            return body

        return encode

    @contextlib.asynccontextmanager
    async def _call(self, method: MethodDescriptor, context: Context) -> AsyncIterator[Caller]:
        """Wrap a call: authenticate it, apply limits and yield its caller, then log it and map errors to statuses."""
        metadata = _metadata(context)
        service = method.containing_service
        began, code, refusal = time.monotonic(), grpc.StatusCode.CANCELLED, None
        with telemetry.span(
            f"{service.full_name}/{method.name}", {"rpc.system": "grpc"}, parent=metadata, kind=SpanKind.SERVER
        ) as span:
            request_id = one_line(metadata.get("x-request-id", ""), 100) or telemetry.new_reference()
            telemetry.bind_log_ids(request_id=request_id)
            try:
                async with self.drain.guard():
                    caller = await self._authenticate(method, metadata)
                    if (seconds := context.time_remaining()) is not None:
                        caller = replace(caller, deadline=time.monotonic() + seconds)
                    fairness.set_tenant(caller.org, may_refuse=True)
                    with self._admission.open_call(caller.org):
                        # The operator's key is not in the database, and cannot end while the service runs.
                        async with self._revocations.guard(caller.access) if caller.org else contextlib.nullcontext():
                            try:
                                yield caller
                            except ServiceError as error:
                                await id_hints.name_the_right_id(self._resources.database, caller.org, error)
                                raise
                code = grpc.StatusCode.OK
            except Exception as error:
                refusal = statuses.to_status(error)
                code = refusal.code
                span.set_status(StatusCode.ERROR, code.name)
            finally:
                telemetry.CALLS.labels(method.name, code.name).inc()
                milliseconds = round((time.monotonic() - began) * 1000, 1)
                telemetry.log.info("call", method=method.name, code=code.name, milliseconds=milliseconds)
        if refusal:
            await context.abort(refusal.code, refusal.details, refusal.trailing_metadata)

    async def _authenticate(self, method: MethodDescriptor, metadata: dict[str, str]) -> Caller:
        if method.containing_service.name == "AdminService":
            return access.identify_operator(self._resources.settings, metadata)
        caller = await self._identify(metadata)
        telemetry.bind_log_ids(organization=caller.org)
        access.authorize(caller.scope, method.name)
        return caller

    async def _identify(self, metadata: dict[str, str]) -> Caller:
        """Look up the caller. No organization's limit applies yet, so at most --max-open-calls run at once."""
        settings = self._resources.settings
        if self._unidentified >= settings.max_open_calls:
            raise fairness.overloaded("calls", settings.max_open_calls)
        self._unidentified += 1
        try:
            return await access.identify(self._resources.database, settings, metadata, self._own_key)
        finally:
            self._unidentified -= 1


async def _read(context: Context) -> bytes:
    body = await context.read()
    if not isinstance(body, bytes):
        await asyncio.sleep(0.01)  # If gRPC has ended the call, as for an oversized request, this is cancelled.
        raise invalid("request", "is missing")
    return body


def _metadata(context: Context) -> dict[str, str]:
    """Return the call's text headers. Repeats are joined by commas, so that a forged copy cannot replace a real one."""
    metadata: dict[str, str] = {}
    for key, value in context.invocation_metadata() or ():
        if isinstance(value, str):
            metadata[key] = f"{metadata[key]},{value}" if key in metadata else value
    return metadata


def _parse(method: MethodDescriptor, body: bytes) -> Message:
    try:
        request: Message = GetMessageClass(method.input_type).FromString(body)
    except DecodeError:
        raise invalid("request", f"is not a valid {method.input_type.name}; its strings must be UTF-8") from None
    fields.check_ids(request)
    return request
