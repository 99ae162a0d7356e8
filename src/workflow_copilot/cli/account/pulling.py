"""Writes Skyvern's changes into the files of a folder, for `pull` and `import`.

A file keeps its comments, layout and encoding. A new one is named after its title, in letters, digits and dashes, with
Skyvern's id if that name is taken. Scratch workflows are skipped.
"""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workflow_copilot.catalog.copies import last_seen
from workflow_copilot.cli.account.cases_file import CasesFile
from workflow_copilot.cli.account.linking import find_stored, text_of
from workflow_copilot.cli.account.lock import LIMITS, hash_of, place_for
from workflow_copilot.cli.account.reports import describe_revision
from workflow_copilot.cli.account.session import ACCEPTED_CHANGE_WAITS, Session
from workflow_copilot.cli.account.survey import Item, State, survey_one
from workflow_copilot.cli.connect import ignoring
from workflow_copilot.cli.files import FileError, WorkflowFile, create_file, limits_from_environment, write_file
from workflow_copilot.cli.output import fail, stderr, write_output
from workflow_copilot.client import Client
from workflow_copilot.errors import wrong_kind_hint
from workflow_copilot.skyvern.placeholders import mask
from workflow_copilot.skyvern.refreshing import NotRefreshed, for_file, merged, refreshed
from workflow_copilot.text import plural
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.account_pb2 import SkyvernWorkflow
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.checks.read import read_or_empty

_MAX_STEM_BYTES = 80
_DEVICES = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d")  # Windows reserves these names, with any suffix.


@dataclass(frozen=True)
class PullOptions:
    """The flags of `pull`. `take` and `keep` hold paths relative to the folder."""

    merge: bool = False
    take: frozenset[str] = frozenset()
    keep: frozenset[str] = frozenset()
    accepted: bool = False
    with_secrets: bool = False


class Puller:
    """Updates a folder's workflow files and its skyvern.lock from Skyvern."""

    def __init__(self, session: Session, options: PullOptions) -> None:
        self._session, self._lock, self._options = session, session.lock, options
        self._names = FileNames([*self._lock.entries, *(path.name for path in session.lock.folder.iterdir())])
        self._limits = limits_from_environment()
        self._written: set[str] = set()

    async def pull_all(self) -> None:
        try:
            for item in self._session.with_progress([item for item in self._session.items if self._needs_work(item)]):
                with self._session.skipping_on_error(item):
                    await self.pull(item)
        finally:
            self._lock.save()
        left = self._session.skipped
        self._session.report(f"Wrote {plural(len(self._written), 'file')}{f'; {left:,} not pulled' if left else ''}.")

    def _needs_work(self, item: Item) -> bool:
        if item.state is not State.IN_STEP or not item.copy or not item.entry:
            return item.state is not State.NEW_HERE
        is_recorded = (item.entry.revision, item.entry.file_hash) == (item.copy.revision, item.file_hash)
        # An accepted proposal that only adds cases makes no version, so --accepted must look at every workflow.
        return self._options.accepted or not is_recorded or not _is_imported(item.copy) or item.has_accepted_change

    async def pull(self, item: Item) -> None:
        if item.state is State.UNREADABLE:
            self._session.skip(item, f"skipped: {item.why_unreadable}")
        elif not item.copy:
            self._handle_deletion(item)
        else:
            file = self._update(item, item.file, item.copy) if item.file else self._create(item, item.copy)
            if file and item.has_accepted_change:
                await self._take_accepted(item, file, item.copy)
            elif file and self._options.accepted and item.copy.stored.workflow_id:
                await self._take_cases(file, file.text, item.copy.stored.workflow_id)
            if file and not _is_imported(item.copy):
                await self._import(file, item.copy)

    def _handle_deletion(self, item: Item) -> None:
        if item.state is State.GONE or item.name in self._options.keep:
            del self._lock.entries[item.name]
        else:
            self._session.report(
                f"{item}: deleted in Skyvern. Delete the file, or `pull --keep` it so that `push` creates it again"
            )

    def _create(self, item: Item, copy: SkyvernWorkflow) -> WorkflowFile:
        name = item.name or self._names.new(copy.title, copy.revision.skyvern_workflow_id)
        path = self._lock.folder / name
        text = WorkflowText(copy.yaml, LIMITS)
        text = text if self._options.with_secrets else text.masked
        file = create_file(path, _as_json(text.text) if path.suffix.lower() == ".json" else text.text)
        text = text.changed_to(file.text)
        self._lock.record(name, copy.revision, hash_of(text))
        self._report(name, file, text, "restored, since Skyvern still has it" if item.entry else "new")
        return file

    def _update(self, item: Item, file: WorkflowFile, copy: SkyvernWorkflow) -> WorkflowFile | None:
        """Update an existing file from Skyvern's copy, and return it. Returns None if their changes conflict."""
        version, agrees = copy.revision.skyvern_version, True
        if item.state is State.IN_STEP:
            pass
        elif item.name in self._options.keep:
            agrees = False
            self._session.report(f"{item}: kept; `push` will send it in place of Skyvern's version {version}")
        elif item.state is State.CHANGED_THERE or item.name in self._options.take:
            file = self._write(item, file, self._refreshed(item, file, copy), f"updated to version {version}")
        elif item.state is State.CHANGED_HERE:
            return file
        else:
            try:
                text = self._merged(item, file, copy)
            except NotRefreshed as why:
                self._session.skip(item, f"{why}. Choose with `pull --take` (Skyvern's) or `pull --keep` (the file)")
                return None
            file, agrees = self._write(item, file, text, f"merged with version {version}"), False
        self._lock.record(item.name, copy.revision, hash_of(file.text) if agrees else "")
        return file

    def _for_file(self, text: str, file_text: str, item: Item) -> str:
        """Prepare an incoming text for writing, by masking each secret that the file does not already hold."""
        return text if self._options.with_secrets else for_file(text, file_text, item.base.yaml if item.base else "")

    def _refreshed(self, item: Item, file: WorkflowFile, copy: SkyvernWorkflow) -> str:
        """Return Skyvern's version of the workflow, written with the file's comments and layout."""
        theirs = self._for_file(copy.yaml, file.text, item)
        if not read_or_empty(file.text).has_definition:  # There is no workflow in it whose comments could be kept.
            return _as_json(theirs) if file.name.lower().endswith(".json") else theirs
        try:
            return refreshed(file.text, theirs, self._limits)
        except NotRefreshed as why:
            raise FileError(f"its comments cannot be kept, as {why}. Move the file away, and pull again") from None

    def _merged(self, item: Item, file: WorkflowFile, copy: SkyvernWorkflow) -> str:
        """Return a three-way merge of the file and Skyvern's copy, or raise NotRefreshed with the reason why not."""
        if not item.entry:
            raise NotRefreshed(
                f"{copy.revision.skyvern_workflow_id} has the same title; if it is another workflow, retitle one"
            )
        if not self._options.merge:
            raise NotRefreshed("both changed, so it was left as it is. `pull --merge` tries to combine the changes")
        if not item.base:
            raise NotRefreshed(f"not merged: Skyvern no longer has version {item.entry.version} as it was")
        try:
            base, theirs = (self._for_file(side.yaml, file.text, item) for side in (item.base, copy))
            return merged(file.text, base, theirs, self._limits)
        except NotRefreshed as why:
            raise NotRefreshed(f"not merged: {why}") from None

    async def _take_accepted(self, item: Item, file: WorkflowFile, copy: SkyvernWorkflow) -> None:
        """With --accepted, merge the service's accepted but unpublished proposal into the file. Else mention it."""
        client, stored = self._session.client, copy.stored
        synced = stored.skyvern_link.synced_version
        sides = (
            await text_of(client, stored, synced) if synced else copy.yaml,
            await text_of(client, stored, stored.version),
        )
        try:
            base, accepted = (self._for_file(side, file.text, item) for side in sides)
            text = merged(file.text, base, accepted, self._limits)
        except NotRefreshed as why:
            problem = f"the accepted change in version {stored.version} of {stored.workflow_id} cannot be merged: {why}"
            if self._options.accepted:
                self._session.skip(item, problem)
            else:
                self._session.report(f"{item}: {problem}")
            return
        if self._options.accepted:
            self._write(item, file, text, "updated with the accepted change; `push` sends it")
            await self._take_cases(file, text, stored.workflow_id)
        elif text != file.text:
            self._session.report(f"{item}: {ACCEPTED_CHANGE_WAITS}")

    async def _take_cases(self, file: WorkflowFile, new_text: str, workflow_id: str) -> None:
        cases = CasesFile(Path(file.name))
        text = await cases.with_accepted(self._session.client, workflow_id, file.text, new_text)
        for path in await cases.fetch_pages(self._session.client, workflow_id, text):
            self._written.add(str(path))
            self._session.report(f"{path}: written, with the pages of one of its cases")
        if text != cases.text:
            what = "updated with the accepted change's renames and cases" if cases.text else "new, from the service"
            cases.write(text)
            self._written.add(str(cases.path))
            self._session.report(f"{cases.path}: {what}")
            # The cases now belong to the file, so deleting one there deletes it in the service.
            await cases.mirror(self._session.client, workflow_id, self._session.report, is_shared=True)

    async def _import(self, file: WorkflowFile, copy: SkyvernWorkflow) -> None:
        """Store the file's text in the service, which then syncs the workflow's runs and keeps the file's comments."""
        request = pb.ImportWorkflowRequest(skyvern_workflow_id=copy.revision.skyvern_workflow_id, yaml=file.text)
        with ignoring("STALE_VERSION"):  # The service has unpublished versions, which must not be overwritten.
            await self._session.client.workflows.ImportWorkflow(request)

    def _write(self, item: Item, file: WorkflowFile, text: str, what: str) -> WorkflowFile:
        # A block that was renamed in Skyvern may have brought along an encrypted value.
        text = text if self._options.with_secrets else mask(text, file.text)
        if text != file.text:
            file = write_file(file, text)
            self._report(item.name, file, WorkflowText(file.text, LIMITS), what)
        return file

    def _report(self, name: str, file: WorkflowFile, text: WorkflowText, what: str) -> None:
        self._written.add(name)
        self._session.report(f"{name}: {what}")
        for found in text.diagnostics if text.secrets.found else ():
            if found.rule == "literal-secret":
                stderr(f"{file.name}:{found.line}:{found.column}: warning: {found.message}. It would go into git")


async def import_to_file(client: Client, skyvern_id: str, path: Path, force: bool, with_secrets: bool) -> None:
    lock, name = place_for(path)
    if (other := lock.file_of(skyvern_id)) not in ("", name):
        if (lock.folder / other).exists():
            fail(f"{lock.path} already lists {skyvern_id} as {other}; import into that file, or into another folder")
        del lock.entries[other]
    if force:
        await _import_into_service(client, skyvern_id, force)
    item = await survey_one(client, lock, name, skyvern_id)
    if item.copy is None:
        hint = wrong_kind_hint("skyvern_workflow_id", skyvern_id)
        fail(f"Skyvern has no workflow {skyvern_id!r}{hint} [SKYVERN_WORKFLOW_NOT_FOUND]")
    if item.state is State.UNREADABLE:
        fail(item.why_unreadable)
    is_blank = item.file is not None and not item.file.text.strip()
    if item.state in (State.CHANGED_HERE, State.BOTH) and not (force or is_blank):
        fail(f"{path} has changes that were not published; commit them, then replace them with --force")
    options = PullOptions(take=frozenset([name]), with_secrets=with_secrets)
    await Puller(Session(client, lock, [item], stderr), options).pull(item)
    lock.save()
    stderr(
        f"{'Up to date with' if item.state is State.IN_STEP else 'Imported'} {describe_revision(item.copy.revision)}."
    )


async def import_to_stdout(client: Client, skyvern_id: str, force: bool, with_secrets: bool) -> None:
    workflow = await _import_into_service(client, skyvern_id, force)
    write_output(workflow.yaml if with_secrets else mask(workflow.yaml))
    where = f"{workflow.workflow_id}, version {workflow.version}"
    stderr(f"Imported {describe_revision(last_seen(workflow.skyvern_link))} (stored as {where}).")


async def _import_into_service(client: Client, skyvern_id: str, force: bool) -> pb.Workflow:
    stored = await find_stored(client, skyvern_workflow_id=skyvern_id) if force else None
    request = pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id, base_version=stored.version if stored else 0)
    imported = None
    with ignoring("STALE_VERSION"):
        imported = (await client.workflows.ImportWorkflow(request)).workflow
    return imported or fail(
        "the service has an unpublished version of this workflow; --force imports over it [STALE_VERSION]"
    )


def _is_imported(copy: SkyvernWorkflow) -> bool:
    """Return whether the service already has this revision of the Skyvern workflow."""
    return last_seen(copy.stored.skyvern_link) == copy.revision


def _as_json(yaml: str) -> str:
    return json.dumps(read_or_empty(yaml).root, indent=2, ensure_ascii=False) + "\n"


class FileNames:
    """Chooses a name for each newly pulled file, avoiding the names that are in use in the folder."""

    def __init__(self, taken: Iterable[str]) -> None:
        # Names are compared by stem, since `orders.json` and `orders.yaml` would share `orders.cases.yaml`.
        self._taken = {_slug(name.partition(".")[0]) for name in taken}

    def new(self, title: str, skyvern_id: str) -> str:
        """Return a file name made from a title. It has only letters, digits and dashes, and is unique ignoring case."""
        stem = _slug(title).encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("-") or "workflow"
        # A clash is settled with the id rather than a counter, so that two git branches choose the same name.
        with_id = f"{stem}-{_slug(skyvern_id)[-24:]}"
        candidates = itertools.chain([stem, with_id], (f"{with_id}-{number}" for number in itertools.count(2)))
        free = next(each for each in candidates if _slug(each) not in self._taken and not _DEVICES.fullmatch(each))
        self._taken.add(_slug(free))
        return f"{free}.yaml"


def _slug(text: str) -> str:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return "-".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split())
