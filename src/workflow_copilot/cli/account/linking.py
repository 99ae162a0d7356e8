"""Finds the workflow in the service's database that corresponds to a local file or to a workflow in Skyvern.

A file's Skyvern id is given on the command line, or is in `skyvern.lock`. An id inside the file would travel with every
copy of it, and one that the service remembered by path would be missing from every other checkout.
"""

from pathlib import Path
from typing import Any

from workflow_copilot.catalog.warnings import undone_change
from workflow_copilot.cli.account.lock import find_locked
from workflow_copilot.cli.connect import ignoring
from workflow_copilot.cli.output import bad_input, fail, in_words
from workflow_copilot.cli.running import pages
from workflow_copilot.client import Client
from workflow_copilot.text import one_line
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import are_similar

NONE = "none"
"""The value of `chat --link` that keeps a file from being linked."""


async def find_stored(client: Client, **fields: Any) -> pb.Workflow | None:
    """Call GetWorkflow with these request fields, and return the workflow, or None if it is not found."""
    with ignoring("WORKFLOW_NOT_FOUND"):
        return (await client.workflows.GetWorkflow(pb.GetWorkflowRequest(**fields))).workflow
    return None


async def stored_or_imported(client: Client, skyvern_id: str) -> pb.Workflow:
    if stored := await find_stored(client, skyvern_workflow_id=skyvern_id):
        return stored
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id)
    return (await client.workflows.ImportWorkflow(request)).workflow


async def text_of(client: Client, workflow: pb.Workflow, version: int) -> str:
    request = pb.GetWorkflowRequest(workflow_id=workflow.workflow_id, version=version)
    return (await client.workflows.GetWorkflow(request)).workflow.yaml


async def find_linked(client: Client, path: Path, text: str, link: str | None) -> pb.Workflow | None:
    """Return the service's copy of the Skyvern workflow that a file holds, or None. A chat on it can see its runs.

    `link` is the value of --link: Skyvern's id, or NONE. Without it, the file is looked up in skyvern.lock, or else
    matched by its content. Exits if the file is out of date, and raises FileError if the lock cannot be read.
    """
    if link:
        return None if link == NONE else await stored_or_imported(client, link)
    target = find_locked(path)
    stored = await (stored_or_imported(client, target.skyvern_id) if target else _find_by_content(client, text))
    # The file's text is about to become the latest version, so it must not undo another's work.
    if stored and (undone := await _undone_version(client, stored, text)):
        fail(
            f"{path} would undo {undone}. Bring the file up to date, use it anyway with "
            f"--link {stored.skyvern_link.skyvern_workflow_id}, or chat on an unlinked copy with --link {NONE}"
        )
    return stored


async def _undone_version(client: Client, stored: pb.Workflow, text: str) -> str:
    """If storing `text` would revert the change made by a recent version, describe that version. Else return "".

    A file does not say which stored version it was edited from. If it undoes an import, an accepted proposal or a
    restore, it was most likely edited from an older one. Only the latest and the unpublished versions are looked at.
    """
    link, request = stored.skyvern_link, pb.ListWorkflowVersionsRequest(workflow_id=stored.workflow_id)
    oldest = max(min(max(link.synced_version, link.published_version) + 1, stored.version), 2)
    for version in (await client.workflows.ListWorkflowVersions(request)).versions:
        if version.version >= oldest and version.source != pb.VersionSource.VERSION_SOURCE_WRITE:
            before = await text_of(client, stored, version.version - 1)
            version.yaml = await text_of(client, stored, version.version)
            if undone_change(text, stored.yaml, before, version):
                source = in_words(pb.VersionSource, version.source).replace(" ", "-")
                return f"version {version.version} ({source}) of {stored.workflow_id}"
    return ""


async def _find_by_content(client: Client, text: str) -> pb.Workflow | None:
    """Find the stored workflow that is linked to Skyvern and has this text's title and similar blocks.

    The texts need not be equal, since the file may have been edited, or imported on another machine.
    """
    ours, found = read_or_empty(text), []
    if not (title := one_line(ours.title, 200)):
        return None
    async for page in pages(client.workflows.ListWorkflows, pb.ListWorkflowsRequest(page_size=200)):
        for workflow in page.workflows:
            if workflow.title == title and workflow.HasField("skyvern_link"):
                workflow.yaml = await text_of(client, workflow, workflow.version)
                found += [workflow] if are_similar(ours, read_or_empty(workflow.yaml)) else []
    found = [workflow for workflow in found if workflow.yaml.splitlines() == text.splitlines()] or found
    if len(found) > 1:
        ids = ", ".join(workflow.skyvern_link.skyvern_workflow_id for workflow in found)
        bad_input(f"the file could be any of {ids}. Choose one with --link WPID, or none with --link {NONE}")
    return found[0] if found else None
