"""Serves gRPC's two standard services: health, and reflection."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from importlib.resources import files
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.rpc import error_details_pb2  # noqa: F401 - lets grpcurl decode the details of errors
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from workflow_copilot.store import Database
from workflow_copilot.store.database import unavailable

REFLECTION_V1 = "grpc.reflection.v1.ServerReflection"
PROBE_SECONDS = 1
PROBE_TIMEOUT_SECONDS = 3


class Health:
    """Serves gRPC health. "liveness" is always SERVING; other names are not during a database outage or a shutdown."""

    def __init__(self, database: Database, service_names: Iterable[str]) -> None:
        self.servicer = health.aio.HealthServicer()
        self._database = database
        self._names = ["", "readiness", *service_names]
        self._ready: bool | None = None

    async def start(self) -> None:
        await self.servicer.set("liveness", HealthCheckResponse.SERVING)
        await self.set_ready(True)

    async def set_ready(self, ready: bool) -> None:
        if ready != self._ready:
            self._ready = ready
            for name in self._names:
                await self.servicer.set(name, HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING)

    async def probe_database(self) -> None:
        """Report the replica as ready only if the database answers a query in time."""
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
                await self._database.read(lambda tx: tx.one("SELECT 1"))
        except Exception as error:
            await self.set_ready(False)
            if isinstance(error, TimeoutError):
                raise unavailable() from error
            raise
        await self.set_ready(True)


def reflection_handlers(service_names: Iterable[str]) -> list[grpc.GenericRpcHandler]:
    """Return the handlers of server reflection, v1 and v1alpha. Their descriptors keep the .proto files' comments."""
    # The servicer is typed as Any, because its type stubs wrongly make its method a coroutine.
    servicer: Any = reflection.aio.ReflectionServicer([*service_names, reflection.SERVICE_NAME])
    described = FileDescriptorSet.FromString(files("workflow_copilot.v1").joinpath("descriptors.binpb").read_bytes())
    with_comments = {file.name: file.SerializeToString() for file in described.file}

    async def answer(requests: AsyncIterator[ServerReflectionRequest], context: Any) -> AsyncIterator[Any]:
        async for response in servicer.ServerReflectionInfo(requests, context):
            found = response.file_descriptor_response.file_descriptor_proto
            for index, file in enumerate(found):
                found[index] = with_comments.get(FileDescriptorProto.FromString(file).name, file)
            yield response

    # grpcio has only v1alpha, whose messages are the same on the wire as v1's.
    method = grpc.stream_stream_rpc_method_handler(
        answer, ServerReflectionRequest.FromString, ServerReflectionResponse.SerializeToString
    )
    return [
        grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": method})
        for name in (REFLECTION_V1, reflection.SERVICE_NAME)
    ]
