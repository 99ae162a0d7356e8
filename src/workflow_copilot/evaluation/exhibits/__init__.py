"""The files that tasks attach, and the pages that they let the model open. All are made up."""

from importlib.resources import files

from workflow_copilot.v1.copilot_pb2 import Attachment


def attached(name: str) -> Attachment:
    return Attachment(name=name, content=files(__package__).joinpath(name).read_bytes())


def page(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
