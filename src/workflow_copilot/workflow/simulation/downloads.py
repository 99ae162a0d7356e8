"""Works out what a run's download folder holds, from the outputs of the steps so far.

No step reports to it. It reads the steps only when asked, so a workflow that never uses the folder pays nothing.
"""

from collections.abc import Iterator
from typing import Any

from ..model.blocks.files import file_type
from ..model.blocks.storage import storage_of
from ..model.code import syntax
from ..model.parts import Block, Workflow
from ..model.results import result_shape
from ..model.shapes import EXTRACTED
from .steps import Step
from .unknown import Unknown
from .world import Status

_ADDRESS_FIELDS = frozenset(["url", "downloaded_file_urls", "file_path", "artifact_url", "artifact_uri"])


class Downloads:
    """The download folder as it is before the run's latest step."""

    def __init__(self, workflow: Workflow, steps: list[Step]) -> None:
        self._workflow, self._steps = workflow, steps
        self._steps_read = self._attempt = 0
        self._names: dict[str, int] = {}
        """Each known name, with the last attempt that saved it. A retry keeps older files, but does not send them."""
        self._unnamed: list[Unknown] = []
        self._unsure_since: Step | None = None
        self._addresses: set[str] = set()

    @property
    def files(self) -> list[str | Unknown]:
        """The names of the files that it is sure to hold, outside its subfolders."""
        self._read_steps()
        return [*(name for name, attempt in self._names.items() if attempt == self._attempt), *self._unnamed]

    @property
    def unsure_since(self) -> Step | None:
        """A step that may have saved other files than those: the first download, or else the first of all."""
        self._read_steps()
        return self._unsure_since

    @property
    def is_empty(self) -> bool:
        return not self.files and not self.unsure_since

    def has(self, name: str) -> bool:
        self._read_steps()
        return name in self._names

    def gave(self, address: str) -> bool:
        """Whether a block that saves files has this text in its output. A case may make up such a path or URL."""
        self._read_steps()
        return address in self._addresses

    def _read_steps(self) -> None:
        if self._steps[-1].attempt != self._attempt:
            self._attempt, self._unnamed, self._unsure_since = self._steps[-1].attempt, [], None
        for step in self._steps[self._steps_read : -1]:
            self._read(self._workflow.by_label[step.label], step)
        self._steps_read = len(self._steps) - 1

    def _read(self, block: Block, step: Step) -> None:
        if block.type == "file_url_parser":  # It unpacks a ZIP into a subfolder, which no block sends.
            if file_type(block, (step.fields or {}).get("file_url")) == "zip":
                self._addresses.update(_addresses_in(step.output, in_any_field=False))
            return
        if not _may_save_files(block):
            return
        for name in _saved_by(block, step):
            if isinstance(name, str):
                self._names[name] = step.attempt
            elif step.attempt != self._attempt:
                continue
            # A response replaces a file of the same name, so one whose name is unknown may not add to the count.
            elif name is None or (block.type == "http_request" and (self._names or self._unnamed)):
                known = self._unsure_since
                if not known or (block.type == "file_download" and known.block_type != block.type):
                    self._unsure_since = step
            else:
                self._unnamed.append(name)
        self._addresses.update(_addresses_in(step.output, in_any_field=block.type == "code"))


def _addresses_in(value: Any, *, in_any_field: bool) -> Iterator[str]:
    if isinstance(value, str) and in_any_field and value.strip():
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _addresses_in(item, in_any_field=in_any_field)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key != EXTRACTED:
                yield from _addresses_in(item, in_any_field=in_any_field or key in _ADDRESS_FIELDS)


def _may_save_files(block: Block) -> bool:
    match block.type:
        case "code":
            return "page" in syntax.words(block.text("code"))
        case "email_inbox":
            return block.flag("download_attachments")
        case "http_request":
            return block.flag("save_response_as_file")
        case "workflow_trigger":
            return True
    shape = result_shape(block)
    return not shape.origin and "downloaded_files" in shape.fields


def _saved_by(block: Block, step: Step) -> Iterator[str | Unknown | None]:
    """Yield the name of each file that a step saved in the folder itself, and None if it may have saved others."""
    output = step.output
    # A file_download that could not send its files on has lost its output, and not its files.
    is_lost = output is None and step.fields is not None and bool(storage_of(block))
    if is_lost or isinstance(output, Unknown) or (block.type == "workflow_trigger" and step.status is Status.COMPLETED):
        yield None
    if not isinstance(output, dict):
        return
    for part in (output, output.get("export")):
        if isinstance(part, dict) and "file_path" in part and block.type != "code":
            yield _name(part.get("file_name", part.get("filename")))
            if part is output:
                return
    files = output.get("documents" if block.type == "split_pdf" else "downloaded_files")
    if isinstance(files, Unknown) or (block.type == "email_inbox" and files is None):
        yield None
    for file in files if isinstance(files, list) else ():
        if isinstance(file, dict) and not (isinstance(file.get("folder"), str) and file["folder"]):
            yield _name(file.get("filename", file.get("file_name")))


def _name(given: Any) -> str | Unknown:
    return given if isinstance(given, str) else Unknown("the file's name is not known", is_text=True)
