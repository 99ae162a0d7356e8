"""Compares a folder and its lock with the Skyvern account, without changing the files or the account."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path

import grpc

from workflow_copilot.cli.account import lock as locks
from workflow_copilot.cli.account.lock import Entry, Lock
from workflow_copilot.cli.files import FileError, WorkflowFile, limits_from_environment, read_file, workflows_under
from workflow_copilot.cli.output import stderr
from workflow_copilot.cli.running import pages
from workflow_copilot.client import CallError, Client
from workflow_copilot.skyvern import documents
from workflow_copilot.skyvern.documents import ENCRYPTED
from workflow_copilot.skyvern.placeholders import fill
from workflow_copilot.text import one_line
from workflow_copilot.v1 import account_pb2 as pb
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.changes import are_similar
from workflow_copilot.workflow.secrets.masking import MaskError


class State(Enum):
    """How a workflow's file ("here") compares with Skyvern's copy ("there"). `status` prints the values."""

    IN_STEP = "in step"
    CHANGED_HERE = "changed here"
    CHANGED_THERE = "changed there"
    BOTH = "both changed"
    NEW_HERE = "new here"
    NEW_THERE = "new there"
    DELETED_HERE = "deleted here"
    DELETED_THERE = "deleted there"
    GONE = "deleted on both sides"
    UNREADABLE = "unreadable"


@dataclass(eq=False)
class Item:
    """One workflow in a sync: its local file, its entry in skyvern.lock and its copy in Skyvern. Each may be None."""

    name: str = ""
    file: WorkflowFile | None = None
    entry: Entry | None = None
    copy: pb.SkyvernWorkflow | None = None
    problem: str = ""
    base: pb.SkyvernWorkflow | None = None
    """The version in Skyvern that the file was last synced with.

    It is fetched only if both sides seem to have changed, or if Skyvern's copy holds an encrypted value.
    """

    @cached_property
    def file_hash(self) -> str:
        return locks.hash_of(self.file.text) if self.file else ""

    @cached_property
    def title(self) -> str:
        if self.file:
            return one_line(read_or_empty(self.file.text).title, 200)
        return self.copy.title if self.copy else ""

    @cached_property
    def state(self) -> State:
        if self.why_unreadable:
            return State.UNREADABLE
        if not self.file:
            return State.GONE if not self.copy else State.DELETED_HERE if self.entry else State.NEW_THERE
        if not self.copy:
            return State.DELETED_THERE if self.entry else State.NEW_HERE
        # A new version counts even with the old text: that is what a rollback of an uncommitted push looks like.
        there = not self.entry or self.entry.revision != self.copy.revision
        here = not self.entry or self.entry.file_hash != self.file_hash
        if not (here or there) or self.is_equivalent_to(self.copy):
            return State.IN_STEP
        return State.BOTH if here and there else State.CHANGED_HERE if here else State.CHANGED_THERE

    @property
    def why_unreadable(self) -> str:
        return self.problem or (self.copy.problem if self.copy else "")

    @property
    def has_accepted_change(self) -> bool:
        """Whether the service holds an accepted proposal that was not published."""
        return bool(self.copy and not self.why_unreadable and self.copy.has_accepted_change)

    def is_equivalent_to(self, copy: pb.SkyvernWorkflow | None) -> bool:
        """Return whether the file is the same workflow as `copy`, apart from formatting, defaults and placeholders."""
        if not self.file or not copy or copy.problem:
            return False
        try:
            text = fill(self.file.text, copy.yaml)
        except MaskError:
            return False
        theirs = WorkflowText(copy.yaml, locks.LIMITS)
        if (self.file_hash if text == self.file.text else locks.hash_of(text)) == locks.hash_of(theirs):
            return True
        return documents.is_equivalent(WorkflowText(text, limits_from_environment()), theirs)

    def __str__(self) -> str:
        if self.name or not self.copy:
            return self.name
        return f"{self.copy.title!r} ({self.copy.revision.skyvern_workflow_id})"


_Key = Callable[[Item], Hashable]


async def survey(client: Client, lock: Lock) -> list[Item]:
    """Return an Item for each workflow in the folder or in Skyvern. A moved file's entry in `lock` is renamed."""
    folder, copies = lock.folder, await _list_account(client)
    items = [_read_item(folder, name, lock.entries.get(name)) for name in sorted([*lock.entries, *_new_names(lock)])]
    for item in items:
        if item.entry:
            # Skyvern's list can omit a workflow, so only a direct read shows that it was deleted.
            item.copy = copies.pop(item.entry.id, None) or await fetch_copy(client, item.entry.id)
    items = _pair_up([*items, *(Item(copy=copy) for copy in copies.values())], lock)
    for item in items:
        await _compare_with_base(client, item)
    return items


async def survey_one(client: Client, lock: Lock, name: str, skyvern_id: str) -> Item:
    item = _read_item(lock.folder, name, lock.entries[name] if lock.file_of(skyvern_id) == name else None)
    item.copy = await fetch_copy(client, skyvern_id)
    await _compare_with_base(client, item)
    return item


async def _compare_with_base(client: Client, item: Item) -> None:
    """Fetch the last synced version into `item.base`, and correct `item.state` if the file is equivalent to it.

    A file's hash also changes when a default is spelled out, which is no change to the workflow.
    """
    is_encrypted = item.state is State.CHANGED_THERE and item.copy and ENCRYPTED in item.copy.yaml
    if (item.state is State.BOTH or is_encrypted) and item.entry:
        base = await fetch_copy(client, item.entry.id, item.entry.version)
        if base and base.revision == item.entry.revision:
            item.base = base
            item.state = State.CHANGED_THERE if item.is_equivalent_to(base) else item.state


async def fetch_copy(client: Client, skyvern_id: str, version: int = 0) -> pb.SkyvernWorkflow | None:
    """Read a version of a workflow from Skyvern, by default the latest. Returns None if there is none."""
    request = pb.GetSkyvernWorkflowRequest(skyvern_workflow_id=skyvern_id, skyvern_version=version)
    try:
        return (await client.account.GetSkyvernWorkflow(request)).workflow
    except grpc.aio.AioRpcError as raw:
        error = CallError(raw)
        if error.reason == "SKYVERN_WORKFLOW_NOT_FOUND":
            return None
        if "http_status" not in error.metadata:
            raise
        return pb.SkyvernWorkflow(problem=str(error))


async def _list_account(client: Client) -> dict[str, pb.SkyvernWorkflow]:
    copies: dict[str, pb.SkyvernWorkflow] = {}
    async for page in pages(client.account.ListSkyvernWorkflows, pb.ListSkyvernWorkflowsRequest(with_yaml=True)):
        copies |= {copy.revision.skyvern_workflow_id: copy for copy in page.workflows}
        if page.next_page_token:
            stderr(f"Read {len(copies):,} of Skyvern's workflows so far")
    # The oldest comes first, so that it gets the plain file name when two have the same title.
    return dict(sorted(copies.items(), key=lambda pair: (len(pair[0]), pair[0])))


def _new_names(lock: Lock) -> list[str]:
    """List the workflow files that the lock lacks. A subfolder with its own lock is another account's."""
    folder, listed = lock.folder, {lock.folder / name for name in lock.entries}
    paths = [path.relative_to(folder) for path in workflows_under(str(folder), but=listed)]
    return [
        path.as_posix() for path in paths if not any((folder / up / locks.NAME).exists() for up in path.parents[:-1])
    ]


def _read_item(folder: Path, name: str, entry: Entry | None) -> Item:
    item, path = Item(name, entry=entry), folder / name
    if not locks.is_lockable(name):
        item.problem = "its name cannot go into the lock file; rename it"
    elif not path.parent.resolve().is_relative_to(folder.resolve()):
        item.problem = "a symbolic link in its path leads out of the folder"
    elif os.path.lexists(path):
        try:
            item.file = read_file(path)
        except FileError as error:
            item.problem = str(error)
    return item


def _pair_up(items: list[Item], lock: Lock) -> list[Item]:
    """Merge the item of each file that skyvern.lock does not list with that of its workflow in Skyvern, if any.

    Such a file was moved, or its push or pull was interrupted. Without this, the next push would create its workflow a
    second time. The candidates are the orphans: the workflows in Skyvern that have no file.
    """
    files = [item for item in items if item.file and not item.entry]
    orphans = [item for item in items if item.copy and not item.file and not item.problem]
    paired: set[Item] = set()
    if not orphans:
        return items

    def pair(of_file: _Key, of_orphan: _Key, fits: Callable[[Item, Item], bool]) -> None:
        waiting: dict[Hashable, list[Item]] = defaultdict(list)
        for orphan in orphans:
            waiting[of_orphan(orphan)].append(orphan)
        for item in files:
            for orphan in [] if item.copy else waiting[of_file(item)]:
                if orphan not in paired and fits(item, orphan):
                    item.copy, item.entry = orphan.copy, orphan.entry
                    paired.add(orphan)
                    if orphan.entry:
                        lock.entries[item.name] = lock.entries.pop(orphan.name)
                    break

    pair(lambda item: item.file_hash, lambda orphan: orphan.entry and orphan.entry.file_hash, lambda *_: True)
    pair(lambda item: item.title, lambda orphan: orphan.title, lambda item, orphan: item.is_equivalent_to(orphan.copy))
    pair(lambda item: item.title, lambda orphan: orphan.title, _may_be_the_same)
    return [item for item in items if item not in paired]


def _may_be_the_same(item: Item, orphan: Item) -> bool:
    """Return whether a file and a Skyvern workflow without a file, whose titles match, count as one workflow.

    If the workflow is not in skyvern.lock, they do, since the user is then only shown a conflict. If it is, a push
    would overwrite it with the file, so their blocks must be similar too.
    """
    assert item.file and orphan.copy
    return not orphan.entry or are_similar(read_or_empty(item.file.text), read_or_empty(orphan.copy.yaml))
