"""Creates, reads, updates and deletes stored workflows and their versions, for clients."""

import contextlib
import re
from dataclasses import dataclass
from typing import Literal

from workflow_copilot.caller import Caller
from workflow_copilot.errors import ServiceError, invalid, wrong_kind_hint
from workflow_copilot.resources import Resources
from workflow_copilot.store import Tx, deletion, workflows
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.text import one_line
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.workflow_pb2 import VersionSource, Workflow
from workflow_copilot.workflow.checks.read import read_or_empty

IdName = Literal["workflow_id", "external_id", "skyvern_workflow_id"]

_FIND_BY = {"external_id": workflows.find_by_external_id, "skyvern_workflow_id": workflows.find_by_skyvern_id}
_CHARS_IN_A_JOB = 100_000
_TITLE_LINE = re.compile(r"^title:.*", re.MULTILINE)


@dataclass(frozen=True)
class StoredWorkflows:
    resources: Resources

    async def create(self, caller: Caller, yaml: str, note: str, external_id: str) -> Workflow:
        origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_WRITE, note=note)
        return await self.resources.database.write(
            workflows.create, caller.org, yaml, origin, caller.author, external_id
        )

    async def get(self, caller: Caller, id_name: IdName, id_value: str, version: int) -> Workflow:
        async def read(tx: Tx) -> Workflow:
            workflow_id = await _FIND_BY[id_name](tx, caller.org, id_value) if id_name in _FIND_BY else id_value
            if not workflow_id:
                message = f"There is no workflow with the {id_name} {id_value!r}{wrong_kind_hint(id_name, id_value)}"
                error = ServiceError(ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND, message)
                error.metadata[id_name] = id_value
                raise error
            return await workflows.get(tx, caller.org, workflow_id, version)

        return await self.resources.database.read(read)

    async def update(self, caller: Caller, workflow_id: str, base_version: int, yaml: str, note: str) -> Workflow:
        origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_WRITE, note=note)
        return await self.resources.database.write(_add_version, caller, workflow_id, base_version, yaml, origin)

    async def restore(self, caller: Caller, workflow_id: str, base_version: int, version: int, note: str) -> Workflow:
        note = note or f"Restored version {version}"
        origin = Workflow(actor=caller.actor, source=VersionSource.VERSION_SOURCE_RESTORE, note=note)

        async def write(tx: Tx) -> Workflow:
            earlier = await workflows.get(tx, caller.org, workflow_id, version)
            return await _add_version(tx, caller, workflow_id, base_version, earlier.yaml, origin)

        return await self.resources.database.write(write)

    async def list_latest(self, caller: Caller, changed_since: int, page: PageRequest) -> tuple[list[Workflow], str]:
        found, token = await self.resources.database.read(workflows.list_latest, caller.org, changed_since, page)
        await self._fill_titles(caller, found)
        return found, token

    async def _fill_titles(self, caller: Caller, found: list[Workflow]) -> None:
        """Set the title of each listed workflow. A title is read from a version's text once, and then stored."""
        database = self.resources.database
        known = await database.read(workflows.get_titles, caller.org, [workflow.workflow_id for workflow in found])
        unknown = [key for workflow in found if (key := (workflow.workflow_id, workflow.version)) not in known]
        new: dict[tuple[str, int], str] = {}
        while left := unknown[len(new) :]:
            texts = await database.read(_first_texts, caller.org, left)
            new.update(zip(left, await self.resources.workers.run(_titles_in, texts), strict=False))
        known |= new
        for workflow in found:
            workflow.title = known[workflow.workflow_id, workflow.version]
        if new:
            with contextlib.suppress(ServiceError):  # A database that is full can still be listed.
                await database.write(workflows.save_titles, caller.org, new)

    async def list_versions(self, caller: Caller, workflow_id: str, page: PageRequest) -> tuple[list[Workflow], str]:
        return await self.resources.database.read(workflows.list_versions, caller.org, workflow_id, page)

    async def delete(self, caller: Caller, workflow_id: str, base_version: int) -> None:
        await deletion.delete_workflow(self.resources.database, caller.org, workflow_id, base_version, caller.author)


def _titles_in(texts: list[str]) -> list[str]:
    return [_title_in(text) for text in texts]


def _title_in(text: str) -> str:
    """Return a text's title. A text that cannot be read as a whole may still have a line that gives it."""
    workflow = read_or_empty(text)
    if not workflow.root and (line := _TITLE_LINE.search(text)):
        workflow = read_or_empty(line[0])
    return one_line(workflow.title, 200)


async def _first_texts(tx: Tx, organization: str, versions: list[tuple[str, int]]) -> list[str]:
    """Read the texts of the first few versions, as many as make one short job."""
    texts, chars = [], 0
    for version in versions:
        texts.append(await _text_if_stored(tx, organization, *version))
        if (chars := chars + len(texts[-1])) >= _CHARS_IN_A_JOB:
            break
    return texts


async def _text_if_stored(tx: Tx, organization: str, workflow_id: str, version: int) -> str:
    try:
        return (await workflows.get(tx, organization, workflow_id, version)).yaml
    except ServiceError as error:
        if error.reason != ErrorReason.ERROR_REASON_WORKFLOW_NOT_FOUND:
            raise
        return ""  # It was deleted a moment ago.


async def _add_version(
    tx: Tx, caller: Caller, workflow_id: str, base_version: int, yaml: str, origin: Workflow
) -> Workflow:
    if not base_version:
        latest = await workflows.latest_version(tx, caller.org, workflow_id)
        raise invalid("base_version", f"is needed, so that newer work is never overwritten; the latest is {latest}")
    return await workflows.add_version(tx, caller.org, workflow_id, base_version, yaml, origin, caller.author)
