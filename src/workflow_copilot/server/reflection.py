"""Server reflection, v1 and v1alpha, with the contract's comments."""

from collections.abc import AsyncIterator, Iterable
from importlib.resources import files
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.rpc import error_details_pb2  # noqa: F401 - lets grpcurl decode the details of errors
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

V1 = "grpc.reflection.v1.ServerReflection"


def handlers(service_names: Iterable[str]) -> list[grpc.GenericRpcHandler]:
    # Any, because the stubs give its method the type of a coroutine.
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
        for name in (V1, reflection.SERVICE_NAME)
    ]
