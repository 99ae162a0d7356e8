"""The user's file, and the stored workflow that mirrors it. The file is the truth."""

import getpass
import hashlib
import os
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

import grpc

from workflow_copilot.cli.files import STANDARD_INPUT, FileError, WorkflowFile, read_workflow, write_workflow
from workflow_copilot.client import Client
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, GetWorkflowRequest, UpdateWorkflowRequest, Workflow


class Document:
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self.reload()

    def reload(self) -> None:
        self.is_new = not os.path.lexists(self._path)
        if self.name == STANDARD_INPUT or not (self.is_new or self._path.is_file()):
            raise FileError(f"{self.name} is not a regular file")
        if self.is_new and not self._path.parent.is_dir():
            raise FileError(f"cannot create {self.name}: there is no folder {self._path.parent}")
        self._file = WorkflowFile(self.name, "", path=self._path) if self.is_new else read_workflow(self._path)

    @property
    def text(self) -> str:
        return self._file.text

    async def mirror(self, client: Client) -> Workflow:
        """Make the file's text the stored workflow's latest version, so that /undo has the one before."""
        external_id = self._external_id()
        try:
            stored = (await client.workflows.GetWorkflow(GetWorkflowRequest(external_id=external_id))).workflow
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            create = CreateWorkflowRequest(yaml=self.text, external_id=external_id)
            return (await client.workflows.CreateWorkflow(create)).workflow
        if stored.yaml == self.text:
            return stored
        update = UpdateWorkflowRequest(workflow_id=stored.workflow_id, yaml=self.text, base_version=stored.version)
        update.allow_empty = True
        return (await client.workflows.UpdateWorkflow(update)).workflow

    def _external_id(self) -> str:
        """The same for one user's file on one machine, so that a server keeps one workflow for it."""
        user = getpass.getuser() if os.name == "nt" else os.getuid()
        place = f"{user}@{socket.gethostname()}:{self._path.resolve()}"
        return f"file:{hashlib.sha256(os.fsencode(place)).hexdigest()[:32]}"

    def write(self, proposal: Proposal) -> None:
        """Raises FileError unless the file still holds the text that the proposal was made from."""
        if self.is_new and not os.path.lexists(self._path):
            try:
                self._path.touch()
            except OSError as error:
                raise FileError(f"cannot create {self.name}: {error.strerror}") from None
        self._file = write_workflow(replace(self._file, text=proposal.base_yaml), proposal.workflow_yaml)

    def save_copy(self, text: str, kind: str) -> Path:
        """Keep a text that did not go into the file, where only this user can read it."""
        try:
            handle, name = tempfile.mkstemp(self._path.suffix, f"{self._path.stem[:40]}.{kind}-")
            with os.fdopen(handle, "wb") as copy:
                copy.write(self._file.encode(text))
        except OSError as error:
            raise FileError(f"cannot save the {kind} in {tempfile.gettempdir()}: {error.strerror}") from None
        return Path(name)
