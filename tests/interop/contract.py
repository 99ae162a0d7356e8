"""The contract, as the descriptors that ship in the package have it."""

from importlib.resources import files

from google.protobuf.descriptor_pb2 import FileDescriptorSet

PACKAGE = "workflow_copilot.v1"
FILES = FileDescriptorSet.FromString(files(PACKAGE).joinpath("descriptors.binpb").read_bytes()).file


def methods():
    """Each RPC by its full name, such as "workflow_copilot.v1.CopilotService/GetTurn"."""
    services = [service for file in FILES for service in file.service]
    return {f"{PACKAGE}.{service.name}/{method.name}": method for service in services for method in service.method}


def routed_services():
    """Those that a proxy offers to browsers and to other networks."""
    return {name.partition("/")[0] for name in methods()} - {f"{PACKAGE}.AdminService"}
