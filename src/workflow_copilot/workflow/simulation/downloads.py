"""Works out what a run's download folder holds, from the outputs of the steps so far.

No step reports to it. It reads the steps only when asked, so a workflow that never uses the folder pays nothing.
"""

from collections.abc import Iterator
from typing import Any

from ..model import python_code
from ..model.blocks.storage import storage_of
from ..model.parts import Block, Workflow
from ..model.results import result_shape
from ..model.shapes import EXTRACTED
from .steps import Step
from .unknown import Unknown, map_leaves
from .world import Status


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
        """The first step that may have saved other files than those."""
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
        if not _may_save_files(block):
            return
        for name in _saved_by(block, step):
            if isinstance(name, str):
                self._names[name] = step.attempt
            elif step.attempt != self._attempt:
                continue
            # A response replaces a file of the same name, so one whose name is unknown may not add to the count.
            elif name is None or (block.type == "http_request" and (self._names or self._unnamed)):
                self._unsure_since = self._unsure_since or step
            else:
                self._unnamed.append(name)
        output = step.output
        if isinstance(output, dict):
            output = {key: value for key, value in output.items() if key != EXTRACTED}
        map_leaves(output, self._remember)

    def _remember(self, leaf: Any) -> None:
        if isinstance(leaf, str) and leaf.strip():
            self._addresses.add(leaf)


def _may_save_files(block: Block) -> bool:
    match block.type:
        case "code":
            return "page" in python_code.words(block.text("code"))
        case "email_inbox":
            return block.flag("download_attachments")
        case "http_request":
            return block.flag("save_response_as_file")
        case "workflow_trigger":
            return True
    shape = result_shape(block)
    is_unzipped = shape.item is not None and "file_path" in shape.item.fields
    return not shape.origin and ("downloaded_files" in shape.fields or is_unzipped)


def _saved_by(block: Block, step: Step) -> Iterator[str | Unknown | None]:
    """Yield the name of each file that a step saved in the folder itself, and None if it may have saved others."""
    output = step.output
    if block.type == "file_url_parser":
        return  # It unpacks a ZIP into a subfolder.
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
