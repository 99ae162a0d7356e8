"""Which of a server's workflows from Skyvern a file is, so that a chat on the file has that workflow's runs."""

from pathlib import Path

from workflow_copilot.cli.account.targets import locked
from workflow_copilot.cli.linking import stored_or_imported, text_of
from workflow_copilot.cli.output import in_words
from workflow_copilot.cli.running import fail
from workflow_copilot.client import Client
from workflow_copilot.text import one_line
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest, ListWorkflowVersionsRequest, VersionSource, Workflow
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import undoes
from workflow_copilot.workflow.compare.kinship import shares_blocks

NONE = "none"


async def find_linked(client: Client, path: Path, text: str, link: str | None) -> Workflow | None:
    """`link` is Skyvern's id or NONE, if the user has said. Raises FileError for a lock that cannot be read."""
    if link:
        return None if link == NONE else await stored_or_imported(client, link)
    target = locked(path)
    stored = await (stored_or_imported(client, target.skyvern_id) if target else _recognize(client, text))
    # The file's text is about to become the latest version.
    if stored and (undone := await _undone_version(client, stored, text)):
        fail(
            f"{path} would undo {undone}. Bring the file up to date, go on regardless with "
            f"--link {stored.skyvern_link.skyvern_workflow_id}, or work apart with --link {NONE}"
        )
    return stored


async def _undone_version(client: Client, stored: Workflow, text: str) -> str:
    """Names a version that `text` takes back and that did not come from a file: the latest, or an unpublished one.

    A file does not say which stored version it was edited from. One that undoes an import or an accepted proposal was
    most likely edited from before it.
    """
    link, request = stored.skyvern_link, ListWorkflowVersionsRequest(workflow_id=stored.workflow_id)
    oldest = max(min(max(link.synced_version, link.published_version) + 1, stored.version), 2)
    for version in (await client.workflows.ListWorkflowVersions(request)).versions:
        if version.version >= oldest and version.source != VersionSource.VERSION_SOURCE_WRITE:
            before, after = [await text_of(client, stored, version.version - back) for back in (1, 0)]
            if undoes(text, before, after) and not undoes(stored.yaml, before, after):
                source = in_words(VersionSource, version.source).replace(" ", "-")
                return f"version {version.version} ({source}) of {stored.workflow_id}"
    return ""


async def _recognize(client: Client, text: str) -> Workflow | None:
    """By its title and its blocks, since the file may have been edited, or imported on another machine."""
    ours, found = read_or_empty(text), []
    if not (title := one_line(ours.title, 200)):
        return None
    request = ListWorkflowsRequest(page_size=200)
    while True:
        page = await client.workflows.ListWorkflows(request)
        for workflow in page.workflows:
            if workflow.title == title and workflow.HasField("skyvern_link"):
                workflow.yaml = await text_of(client, workflow, workflow.version)
                found += [workflow] if shares_blocks(ours, read_or_empty(workflow.yaml)) else []
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token
    found = [workflow for workflow in found if workflow.yaml.splitlines() == text.splitlines()] or found
    if len(found) > 1:
        ids = ", ".join(workflow.skyvern_link.skyvern_workflow_id for workflow in found)
        fail(f"this could be any of {ids}. Say which with --link WPID, or work apart with --link {NONE}", 2)
    return found[0] if found else None
