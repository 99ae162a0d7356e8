"""`workflow-copilot descriptors`."""

import importlib
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from workflow_copilot.cli.running import fail

# No proto of ours imports these, but a proxy cannot write an error's details without them.
ERRORS = ["google/rpc/status.proto", "google/rpc/error_details.proto"]

app = typer.Typer()


@app.command("descriptors")
def descriptors_command(path: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")]) -> None:
    """Write the API's descriptor set, with its imports and the error details, for a proxy or a code generator."""
    try:
        path.write_bytes(descriptor_set().SerializeToString())
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}", 2)


def descriptor_set() -> FileDescriptorSet:
    """Each file comes after those that it imports, as Envoy needs."""
    with_comments = FileDescriptorSet.FromString(
        files("workflow_copilot.v1").joinpath("descriptors.binpb").read_bytes()
    )
    ours = {file.name: file for file in with_comments.file}
    ordered: dict[str, FileDescriptorProto] = {}

    def add(name: str) -> None:
        file = ours.get(name) or _from_library(name)
        for imported in file.dependency:
            add(imported)
        ordered.setdefault(name, file)

    for name in [*ours, *ERRORS]:
        add(name)
    return FileDescriptorSet(file=ordered.values())


def _from_library(name: str) -> FileDescriptorProto:
    module = importlib.import_module(name.replace(".proto", "_pb2").replace("/", "."))
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
