"""Calls any RPC of the contract by its descriptor, with a key of any scope."""

import grpc
from google.protobuf.message_factory import GetMessageClass

from tests.support.calls import collect
from workflow_copilot.store import organizations
from workflow_copilot.v1 import account_pb2, activity_pb2, conversion_pb2, copilot_pb2, event_pb2, workflow_pb2

SERVICES = [
    service
    for module in (account_pb2, activity_pb2, conversion_pb2, copilot_pb2, event_pb2, workflow_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
METHODS = [method for service in SERVICES for method in service.methods]


async def new_key(service, organization="acme", scope="full"):
    return [("x-api-key", await service.database.write(organizations.create_key, organization, "", scope))]


async def invoke(service, method, metadata=(), **fields):
    path = f"/{method.containing_service.full_name}/{method.name}"
    request = GetMessageClass(method.input_type)(**fields).SerializeToString()
    if method.server_streaming:
        return b"".join(await collect(service.channel.unary_stream(path)(request, metadata=metadata)))
    return await service.channel.unary_unary(path)(request, metadata=metadata)


async def status_of(service, method, metadata=(), **fields):
    try:
        await invoke(service, method, metadata, **fields)
    except grpc.aio.AioRpcError as error:
        return error.code().name
    return "OK"
