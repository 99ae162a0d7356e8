"""The commands `schema` and `descriptors`, which export the workflow format and the API for other tools."""

import importlib
import json
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

# No proto of ours imports these, but a proxy cannot write an error's details without them.
ERRORS = ["google/rpc/status.proto", "google/rpc/error_details.proto"]

app = typer.Typer()


@app.command("schema")
def schema_command(cases: bool = typer.Option(False, "--cases", help="Print the schema of cases files.")) -> None:
    """Print the workflow format as JSON Schema, for completion and hints in an editor."""
    from workflow_copilot.workflow.simulation.cases.json_schema import cases_schema
    from workflow_copilot.workflow.views.json_schema import json_schema

    typer.echo(json.dumps(cases_schema() if cases else json_schema(), indent=2))


@app.command("descriptors")
def descriptors_command(path: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")]) -> None:
    """Write the API's protobuf descriptor set, with everything it imports, for a proxy or a code generator."""
    from workflow_copilot.cli.output import bad_input

    try:
        path.write_bytes(descriptor_set().SerializeToString())
    except OSError as error:
        bad_input(f"cannot write {path}: {error.strerror}")


def descriptor_set() -> "FileDescriptorSet":
    """Build the API's descriptor set. Each file comes after those that it imports, as Envoy needs."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

    with_comments = FileDescriptorSet.FromString(
        files("workflow_copilot.v1").joinpath("descriptors.binpb").read_bytes()
    )
    ours = {file.name: file for file in with_comments.file}
    ordered: dict[str, FileDescriptorProto] = {}

    def add(name: str) -> None:
        file = ours.get(name) or FileDescriptorProto.FromString(_from_library(name))
        for imported in file.dependency:
            add(imported)
        ordered.setdefault(name, file)

    for name in [*ours, *ERRORS]:
        add(name)
    return FileDescriptorSet(file=ordered.values())


def _from_library(name: str) -> bytes:
    module = importlib.import_module(name.replace(".proto", "_pb2").replace("/", "."))
    return bytes(module.DESCRIPTOR.serialized_pb)
