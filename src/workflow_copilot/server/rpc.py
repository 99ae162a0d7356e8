"""Binds servicers to the contract, and does what every call needs: shedding, identity, logs, spans, statuses.

A servicer's method is named like its RPC, takes (request, caller), and raises ServiceError.
For a stream, it is an async generator or returns one.
"""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry.trace import SpanKind, StatusCode

from workflow_copilot import telemetry
from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid
from workflow_copilot.resources import Resources
from workflow_copilot.server import auth, fields, statuses
from workflow_copilot.text import one_line
from workflow_copilot.v1.errors_pb2 import ErrorReason

Context = grpc.aio.ServicerContext[bytes, Message]


class Gate:
    def __init__(self, resources: Resources, own_key: str = "") -> None:
        self._resources = resources
        self._own_key = own_key
        self._open_calls = 0

    def bind(self, service: ServiceDescriptor, *servicers: object) -> grpc.GenericRpcHandler:
        """Each RPC of `service` must be a method of exactly one of `servicers`."""
        handlers = {}
        for method in service.methods:
            (serve,) = [getattr(servicer, method.name) for servicer in servicers if hasattr(servicer, method.name)]
            handlers[method.name] = self._handler(method, serve)
        return grpc.method_handlers_generic_handler(service.full_name, handlers)

    def _handler(self, method: MethodDescriptor, serve: Callable[..., Any]) -> "grpc.RpcMethodHandler[Any, Any]":
        async def unary(body: bytes, context: Context) -> Any:
            async with self._call(method, context) as caller:
                return await serve(_parse(method, body), caller)

        async def stream(body: bytes, context: Context) -> None:
            async with self._call(method, context) as caller:
                opened = serve(_parse(method, body), caller)
                async with contextlib.aclosing(await opened if inspect.isawaitable(opened) else opened) as responses:
                    async for response in responses:
                        try:
                            await context.write(response)
                        except grpc.aio.InternalError:  # The client left during the write.
                            raise asyncio.CancelledError from None

        encode = GetMessageClass(method.output_type).SerializeToString
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, response_serializer=encode)
        return grpc.unary_unary_rpc_method_handler(unary, response_serializer=encode)

    @contextlib.asynccontextmanager
    async def _call(self, method: MethodDescriptor, context: Context) -> AsyncIterator[Caller]:
        metadata = _metadata(context)
        service = method.containing_service
        began, code, refusal = time.monotonic(), grpc.StatusCode.CANCELLED, None
        self._open_calls += 1
        with telemetry.span(
            f"{service.full_name}/{method.name}", {"rpc.system": "grpc"}, parent=metadata, kind=SpanKind.SERVER
        ) as span:
            request_id = one_line(metadata.get("x-request-id", ""), 100) or telemetry.new_reference()
            telemetry.bind_log_ids(request_id=request_id)
            try:
                self._shed()
                settings = self._resources.settings
                caller = await self._resources.database.glance(auth.identify, settings, metadata, self._own_key)
                telemetry.bind_log_ids(organization=caller.org)
                auth.authorize(caller.scope, service.name, method.name)
                yield caller
                code = grpc.StatusCode.OK
            except Exception as error:
                refusal = statuses.to_status(error)
                code = refusal.code
                span.set_status(StatusCode.ERROR, code.name)
            finally:
                self._open_calls -= 1
                telemetry.CALLS.labels(method.name, code.name).inc()
                milliseconds = round((time.monotonic() - began) * 1000, 1)
                telemetry.log.info("call", method=method.name, code=code.name, milliseconds=milliseconds)
        if refusal:
            await context.abort(refusal.code, refusal.details, refusal.trailing_metadata)

    def _shed(self) -> None:
        if self._open_calls > (limit := self._resources.settings.max_open_calls):
            message = f"This replica is serving its limit of {limit:,} calls"
            raise ServiceError(ErrorReason.ERROR_REASON_OVERLOADED, message, retry_after=1, limit=limit)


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
