"""Syncs a workflow's cases file with the cases that the service stores. Where both have a case, the file's is used."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import grpc

from workflow_copilot.cli.files import (
    FileError,
    cases_beside,
    cases_path,
    create_file,
    limits_from_environment,
    write_file,
)
from workflow_copilot.cli.pages_files import pages_to_send, write_pages
from workflow_copilot.client import CallError, Client
from workflow_copilot.proof.cases.saved import MAX_BYTES
from workflow_copilot.proof.report import case_lines
from workflow_copilot.proof.rules.stored import past_runs_line
from workflow_copilot.store.case_pages import digest_of
from workflow_copilot.v1.cases_pb2 import (
    CasePages,
    Cases,
    CasesChange,
    CaseVerdict,
    GetCasesRequest,
    UpdateCasesRequest,
)
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.simulation.cases.editing import add_cases, follow_renames, named_entries
from workflow_copilot.workflow.simulation.cases.nodes import CaseError
from workflow_copilot.workflow.simulation.cases.page_names import pages_named_in
from workflow_copilot.workflow.wording import either


class CasesFile:
    """A workflow's cases file (x.cases.yaml for x.yaml), read once when this is created. The file need not exist.

    The constructor and the methods raise FileError.
    """

    def __init__(self, workflow: Path) -> None:
        self._workflow = workflow
        self._file = cases_beside(workflow)
        self._revision: int | None = None

    @cached_property
    def path(self) -> Path:
        return cases_path(self._workflow)

    @property
    def text(self) -> str:
        return self._file.text if self._file else ""

    async def mirror(self, client: Client, workflow_id: str, note: Callable[[str], None], *, is_shared: bool) -> None:
        """Upload the file's cases and their pages to the stored workflow, and print any problem with `note`.

        `is_shared` means that other people use that workflow too. The service then keeps the cases that did not come
        from a file, instead of replacing them all.
        """
        if is_shared and not self._file:
            return
        if len(self.text.encode()) > MAX_BYTES:
            note(f"{self.path} is over the service's limit of {MAX_BYTES >> 10} KiB, so it is not saved there")
            return
        stored = await _stored(client, workflow_id)
        self._revision = stored.revision
        known = {(file.name, file.digest) for file in stored.pages}
        pages = [file for file in self.pages(note) if (file.name, digest_of(file.content)) not in known]
        if stored.yaml == self.text and (stored.matches_file or not is_shared) and not pages:
            return
        update = UpdateCasesRequest(workflow_id=workflow_id, yaml=self.text, base_revision=stored.revision)
        update.allow_empty, update.from_file = True, is_shared
        update.pages.extend(pages)
        try:
            updated = await client.workflows.UpdateCases(update)
        except grpc.aio.AioRpcError as raw:
            if (error := CallError(raw)).reason != "INVALID_FIELD":
                raise
            raise FileError(f"{self.path} {str(error).removeprefix('yaml ').removeprefix('pages ')}") from None
        self._revision = updated.cases.revision
        own = _entries(self.text)
        if kept := [name for key, name in _entries(updated.cases.yaml) if (key, name) not in own]:
            note(f"The service keeps {either(kept, word='and')}, which {self.path} lacks; `pull --accepted` adds them")
        for line in case_lines(one for one in updated.results if one.verdict == CaseVerdict.CASE_VERDICT_INVALID):
            note(f"{self.path}: {line}")
        for rule in updated.broken_rules:
            note(f"{self.path}: {past_runs_line(rule)} Each new run that breaks it will be in an incident.")

    def pages(self, note: Callable[[str], None]) -> list[CasePages]:
        """Read the files of pages that the cases name, for the service, and `note` each that cannot be sent."""
        files = pages_to_send(self.path, self.text, note)
        return [CasePages(name=name, content=content) for name, content in files.items()]

    async def fetch_pages(self, client: Client, workflow_id: str, text: str) -> list[Path]:
        """Write the service's files of pages that the cases `text` names and the folder lacks. Returns their paths."""
        written = []
        for name in pages_named_in(text):
            if not os.path.lexists(self.path.with_name(name)):
                request = GetCasesRequest(workflow_id=workflow_id, pages_name=name)
                if packed := (await client.workflows.GetCases(request)).pages:
                    written.append(write_pages(self.path, name, packed))
        return written

    async def match_with(self, client: Client, workflow_id: str) -> None:
        """Note the revision of the stored cases if they are the file's, so that a change to them can be written."""
        if (stored := await _stored(client, workflow_id)).yaml == self.text:
            self._revision = stored.revision

    def require_base_of(self, change: CasesChange) -> None:
        """Raise FileError if the cases file has changed since the proposal with this change to it was made."""
        is_base = self._file is None or self._revision == change.base_revision
        if not is_base or CasesFile(self._workflow).text != self.text:
            raise FileError(f"{self.path} has changed since the proposal was made, so nothing was written")

    def write(self, text: str) -> None:
        self._file = write_file(self._file, text) if self._file else create_file(self.path, text)

    async def with_accepted(self, client: Client, workflow_id: str, old_text: str, new_text: str) -> str:
        """Return the file's text, updated for an accepted proposal that turned the workflow `old_text` into `new_text`.

        Renamed blocks and parameters are renamed in the cases, and saved cases that the file lacks are added.
        """
        limits, stored = limits_from_environment(), await _stored(client, workflow_id)
        text = follow_renames(self.text, read_or_empty(old_text), read_or_empty(new_text), limits) if self.text else ""
        try:
            return add_cases(text, stored.yaml, limits, skip_known=True) if stored.yaml else text
        except CaseError as error:
            raise FileError(f"the service's cases cannot be added to {self.path}: {error}") from None


async def _stored(client: Client, workflow_id: str) -> Cases:
    return (await client.workflows.GetCases(GetCasesRequest(workflow_id=workflow_id))).cases


def _entries(text: str) -> list[tuple[str, str]]:
    try:
        return list(named_entries(text, limits_from_environment()))
    except CaseError:
        return []
