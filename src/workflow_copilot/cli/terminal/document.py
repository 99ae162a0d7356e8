"""The workflow file that a chat edits, and its copy in the service, which is updated from the file at each message."""

import hashlib
import os
import socket
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.account.linking import find_stored
from workflow_copilot.cli.files import (
    STANDARD_INPUT,
    FileError,
    WorkflowFile,
    read_file,
    save_temporary_copy,
    write_file,
)
from workflow_copilot.client import Client
from workflow_copilot.skyvern.placeholders import fill, mask
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, GetWorkflowRequest, UpdateWorkflowRequest, Workflow
from workflow_copilot.workflow.secrets.masking import MaskError


class Document:
    """The workflow file that a chat edits, with its cases file. `note` is a function that prints a message."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self._note = note
        self.name = str(path)
        self._path = path
        self.linked_id = ""
        """The id of the stored workflow, linked to Skyvern, that this file belongs to. Empty if there is none."""
        self._secrets_from = ""
        """The text of that stored workflow, from which the file's placeholders are filled in."""
        self.reload()

    def reload(self) -> None:
        self.is_new = not os.path.lexists(self._path)
        if self.name == STANDARD_INPUT or not (self.is_new or self._path.is_file()):
            raise FileError(f"{self.name} is not a regular file")
        if self.is_new and not self._path.parent.is_dir():
            raise FileError(f"cannot create {self.name}: there is no folder {self._path.parent}")
        self._file = WorkflowFile(self.name, "", path=self._path) if self.is_new else read_file(self._path)
        self._cases = CasesFile(self._path)

    @property
    def text(self) -> str:
        """The file's text, with the service's secrets in place of its placeholders."""
        try:
            return fill(self._file.text, self._secrets_from) if self._secrets_from else self._file.text
        except MaskError:  # The placeholder stays as plain text, and publishing refuses it.
            return self._file.text

    def link(self, workflow: Workflow) -> None:
        """Use this stored workflow, which other people share, as the file's copy instead of a private one."""
        self.linked_id, self._secrets_from = workflow.workflow_id, workflow.yaml

    async def mirror(self, client: Client) -> Workflow:
        """Upload the file and its cases to the service, as a new version if they changed, and return the workflow."""
        workflow = await self._mirror_text(client)
        try:
            await self._cases.mirror(client, workflow.workflow_id, self._note, is_shared=bool(self.linked_id))
        except FileError as error:
            self._note(f"The service's cases were left as they are: {error}")
        return workflow

    async def match_cases(self, client: Client) -> None:
        """Get ready to write a proposal that was made with no `mirror`, as a drafted fix is."""
        await self._cases.match_with(client, self.linked_id)

    async def stored(self, client: Client) -> Workflow | None:
        """Return the file's copy in the service, as it is there, or None if there is none yet."""
        if self.linked_id:
            return (await client.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=self.linked_id))).workflow
        return await find_stored(client, external_id=self.external_id)

    async def _mirror_text(self, client: Client) -> Workflow:
        if not (stored := await self.stored(client)):
            create = CreateWorkflowRequest(yaml=self.text, external_id=self.external_id)
            return (await client.workflows.CreateWorkflow(create)).workflow
        if stored.yaml == self.text:
            return stored
        update = UpdateWorkflowRequest(workflow_id=stored.workflow_id, yaml=self.text, base_version=stored.version)
        update.allow_empty = True
        return (await client.workflows.UpdateWorkflow(update)).workflow

    @property
    def external_id(self) -> str:
        """The external id of the file's private copy in the service: a hash of the user, host and path."""
        place = f"{os.getuid()}@{socket.gethostname()}:{self._path.resolve()}"
        return f"file:{hashlib.sha256(os.fsencode(place)).hexdigest()[:32]}"

    def write(self, proposal: Proposal) -> None:
        """Write a proposal into the file and its cases file. Raises FileError if either was edited in the meantime."""
        if proposal.HasField("cases_change"):
            self._cases.require_base_of(proposal.cases_change)
        if self.is_new and not os.path.lexists(self._path):
            try:
                self._path.touch()
            except OSError as error:
                raise FileError(f"cannot create {self.name}: {error.strerror}") from None
        base = self._file.text if proposal.base_yaml == self.text else proposal.base_yaml
        self._file = write_file(replace(self._file, text=base), self._for_file(proposal.workflow_yaml))
        if proposal.HasField("cases_change"):
            self._cases.write(proposal.cases_change.yaml)
            self._note(f"Wrote {self._cases.path}.")

    async def write_pages(self, client: Client, proposal: Proposal) -> None:
        """Write the files of pages that a proposal's cases name and the folder lacks. Raises FileError."""
        for path in await self._cases.fetch_pages(client, proposal.workflow_id, proposal.cases_change.yaml):
            self._note(f"Wrote {path}. Secrets are removed, but look it over for personal data.")

    def save_copy(self, text: str, kind: str) -> Path:
        return save_temporary_copy(self._path, kind, self._file.encode(self._for_file(text)))

    def _for_file(self, text: str) -> str:
        """Mask the secrets in `text` that a linked file does not already hold, since such a file is kept in git."""
        return mask(text, self._file.text) if self._secrets_from else text
