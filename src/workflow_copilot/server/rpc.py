"""Binds servicers to the contract, and does what every call needs: identity, shares, masking, logs, spans, statuses.

A servicer's method is named like its RPC, takes (request, caller), and raises ServiceError.
For a stream, it is an async generator or returns one.
"""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.trace import SpanKind, StatusCode

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.copilot.runner import draining
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.revocation import RevocationWatch, require_access
from workflow_copilot.server import access, fields, redaction, statuses
from workflow_copilot.server.limits import CallAdmission
from workflow_copilot.store.database import is_outage
from workflow_copilot.text import one_line
from workflow_copilot.workers import fairness

Context = grpc.aio.ServicerContext[bytes, bytes]

QUIET_SECONDS = 0.05
MAX_LULL_WAIT_SECONDS = 1
LAST_WORDS_SECONDS = 1


class Drain:
    def __init__(self) -> None:
        self._under_way: set[asyncio.Timeout] = set()
        self._begun = False
        self._arrived = asyncio.Event()
        self._closed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Each call runs inside this."""
        if self._begun:
            self._arrived.set()
            await self._closed.wait()  # Answered now, its client would send the next call here too.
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

    async def stop(self, server: grpc.aio.Server, seconds: float) -> None:
        """Refuse new calls, and give those under way `seconds` to finish."""
        self._begun = True
        loop = asyncio.get_running_loop()
        for deadline in self._under_way:
            deadline.reschedule(loop.time() + seconds)
        await self._lull()
        loop.call_later(QUIET_SECONDS, self._closed.set)  # By then clients have been told to connect elsewhere.
        await server.stop(seconds + LAST_WORDS_SECONDS)

    async def _lull(self) -> None:
        """gRPC cancels the calls that it has received but not yet handed over, so wait until there are none."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(MAX_LULL_WAIT_SECONDS):
                while True:
                    self._arrived.clear()
                    await asyncio.sleep(QUIET_SECONDS)
                    if not self._arrived.is_set():
                        return


class Dispatcher:
    def __init__(self, resources: Resources, revocations: RevocationWatch, own_key: str = "") -> None:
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
        """gRPC is told that requests come as a stream, so that it reads none before its call has been let in."""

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
                    del request  # It may be large, and the stream may stay open for long.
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
        """A revocation cancels the key's turn, which can end the turn's stream before this replica has noticed why."""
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
        """The function through which each response of this call leaves, masked if the caller may not see secrets."""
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
                    fairness.set_tenant(caller.org, may_refuse=True)
                    with self._admission.open_call(caller.org):
                        # The operator's key is not in the database, and cannot end while the service runs.
                        async with self._revocations.guard(caller.access) if caller.org else contextlib.nullcontext():
                            yield caller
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
        await asyncio.sleep(0.01)  # If gRPC has ended the call itself, as for a request too large, that arrives now.
        raise invalid("request", "is missing")
    return body


def _metadata(context: Context) -> dict[str, str]:
    """A repeated header is joined as HTTP does, so that neither copy can pass for the only one."""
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
