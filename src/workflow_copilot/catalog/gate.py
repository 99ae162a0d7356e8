"""The checks that a text must pass before it is published to Skyvern.

Only a rollback in Skyvern's latest version can be undone, unless the sender has not seen that version. Then any of the
versions before it counts, up to VERSIONS_LOOKED_AT in all.
"""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from workflow_copilot.caller import Caller
from workflow_copilot.catalog import copies, warnings
from workflow_copilot.errors import ServiceError
from workflow_copilot.json_input import Json
from workflow_copilot.proof import report as reports
from workflow_copilot.proof.cases.saved import WorkflowCases
from workflow_copilot.proof.prover import replay_runs
from workflow_copilot.resources import Resources
from workflow_copilot.runs import repository
from workflow_copilot.runs.fetch import RunFetcher
from workflow_copilot.skyvern import documents, placeholders
from workflow_copilot.skyvern.client import Skyvern
from workflow_copilot.skyvern.documents import Copy
from workflow_copilot.skyvern.errors import is_transient
from workflow_copilot.skyvern.run_json import read_listed
from workflow_copilot.store import Tx, runs, workflows
from workflow_copilot.v1.change_pb2 import Change, ChangeSubject
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.replay_pb2 import ReplayReport
from workflow_copilot.v1.workflow_pb2 import (
    PublishWarning,
    PublishWorkflowRequest,
    PublishWorkflowResponse,
    Refusal,
    RefusalKind,
    Workflow,
)
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.diagnostics import new_errors

_ALLOWED_BY_FORCE = (
    RefusalKind.REFUSAL_KIND_STALE_BASE,
    RefusalKind.REFUSAL_KIND_UNKNOWN_BASE,
    RefusalKind.REFUSAL_KIND_UNDOES_ACCEPTED,
)
GOOD_RUNS_FETCHED, FAILED_RUNS_FETCHED = 5, 3
VERSIONS_LOOKED_AT = 20

_ABOUT_THE_BASE = (RefusalKind.REFUSAL_KIND_STALE_BASE, RefusalKind.REFUSAL_KIND_UNKNOWN_BASE)
# If Skyvern's copy has one of these errors too, then that Skyvern accepts a value that our schema does not know.
_ABOUT_VALUES = ("invalid-value", "unknown-type", "wrong-type")
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass
class Gate:
    """Checks whether one text is safe to publish to Skyvern.

    Each `check_*` method adds its refusals to `response`. `decide` then raises unless the caller overrode them all.
    """

    resources: Resources
    caller: Caller
    skyvern: Skyvern
    request: PublishWorkflowRequest
    copy: Copy | None
    """Skyvern's latest version, or None if the text is to create the workflow there."""
    restoring: Copy | None = None
    """For a rollback, the version in Skyvern that is being restored."""
    response: PublishWorkflowResponse = field(default_factory=PublishWorkflowResponse)

    def check_base(self, workflow: Workflow) -> None:
        """Raise if the text was not based on Skyvern's latest version, unless the caller overrode that."""
        assert self.copy
        copy, link = self.copy, workflow.skyvern_link
        seen = self.request.seen if self.request.HasField("seen") else copies.last_seen(link)
        newest = max(link.synced_version, link.published_version)
        if not seen.skyvern_version:
            problem = f"Nothing says which version of Skyvern's {copy.id!r}, {copy.title!r}, this text was made from"
            self._refuse(RefusalKind.REFUSAL_KIND_UNKNOWN_BASE, problem)
        elif seen != copies.revision_of(copy):
            problem = f"Skyvern's copy {copy.id!r} was changed since it was last seen at version {seen.skyvern_version}"
            self._refuse(RefusalKind.REFUSAL_KIND_STALE_BASE, f"{problem}, and is now at version {copy.version}")
        elif workflow.version < newest and not (self.request.HasField("seen") or self.request.HasField("yaml")):
            problem = f"Skyvern's copy {copy.id!r} has our version {newest}, which is later than {workflow.version}"
            self._refuse(RefusalKind.REFUSAL_KIND_STALE_BASE, problem)
        versions = {"seen_skyvern_version": seen.skyvern_version, "skyvern_version": copy.version}
        self._raise_if_refused(workflow, title=copy.title, **versions)

    async def check_errors(self, workflow: Workflow) -> None:
        """Raise if the text has validation errors, unless the caller overrode that. Later checks need a valid text."""
        accepted = self.restoring or self.copy
        texts = self._text(workflow.yaml), self._text(accepted.yaml if accepted else "")
        if problem := await self.resources.workers.run(_errors, *texts):
            self._refuse(RefusalKind.REFUSAL_KIND_ERRORS, problem[0].upper() + problem[1:])
        self._raise_if_refused(workflow)

    async def check_placeholders(self, as_written: str, filled: str) -> None:
        """Refuse a text in which a placeholder, once filled in, would send its secret to another host."""
        if self.copy and as_written != filled:
            run = self.resources.workers.run
            for problem in await run(placeholders.where_secrets_move, as_written, filled, self.copy.yaml):
                self._refuse(RefusalKind.REFUSAL_KIND_MOVES_SECRET, problem)

    async def check_warnings(self, workflow: Workflow, changes: Sequence[Change]) -> None:
        assert self.copy
        run, copy, text, link = self.resources.workers.run, self.copy, workflow.yaml, workflow.skyvern_link
        found = await run(warnings.exposed_secrets, self._text(text), self._text(copy.yaml))
        if not self.restoring:
            known_version = link.published_version or link.synced_version
            known_version = self.request.seen.skyvern_version if self.request.HasField("seen") else known_version
            found += await run(
                warnings.unrelated, self._text(text), self._text(copy.yaml), copy.id, bool(known_version)
            )
            found += await self._undone_rollback(workflow)
            if self.request.HasField("yaml"):
                found += await self._undone_changes(workflow)
        if any(change.subject == ChangeSubject.CHANGE_SUBJECT_PARAMETER for change in changes):
            found += await run(warnings.broken_schedules, text, copy, await self._schedules())
        self.response.warnings.extend(found)
        for warning in found:
            self._refuse(warnings.REFUSAL_KINDS[warning.kind], warning.message)

    async def check_runs_and_cases(self, workflow: Workflow) -> None:
        report = await self._replay(workflow)
        if not reports.is_empty(report):
            self.response.replay.CopyFrom(report)
        for kind, message in reports.refusals(
            report, strict=self.request.strict, refuse_broken=self.request.refuse_broken
        ):
            self._refuse(kind, message)

    def decide(self, workflow: Workflow) -> None:
        """Raise if there is a refusal that the caller did not override. A dry run only reports them in `response`."""
        if not self.request.validate_only:
            self._raise_if_refused(workflow)

    @property
    def overridden(self) -> list[RefusalKind.ValueType]:
        """The kinds of refusal found so far. If `decide` did not raise, the caller overrode them all."""
        return sorted({refusal.kind for refusal in self.response.refusals})

    def _text(self, text: str) -> WorkflowText:
        return self.resources.text(self.caller.org, text)

    def _refuse(self, kind: RefusalKind.ValueType, message: str) -> None:
        allowed = kind in self.request.allow or (self.request.force and kind in _ALLOWED_BY_FORCE)
        self.response.refusals.add(kind=kind, message=message, allowed=allowed)

    def _raise_if_refused(self, workflow: Workflow, **metadata: object) -> None:
        if refusals := sorted((one for one in self.response.refusals if not one.allowed), key=lambda one: one.kind):
            kinds = ",".join(
                dict.fromkeys(RefusalKind.Name(one.kind).removeprefix("REFUSAL_KIND_") for one in refusals)
            )
            raise ServiceError(
                _reason_for(refusals[0]),
                f"Nothing was published. {refusals[0].message.removesuffix('.')}. If that is meant, allow {kinds}",
                retry_after=None,
                kinds=kinds,
                workflow_id=workflow.workflow_id,
                version=workflow.version,
                skyvern_workflow_id=self.copy.id if self.copy else "",
                **metadata,
            )

    async def _undone_rollback(self, workflow: Workflow) -> list[PublishWarning]:
        """Warn if the text brings back something that a rollback or a fix in Skyvern took away."""
        assert self.copy
        run, text, link = self.resources.workers.run, self._text(workflow.yaml), workflow.skyvern_link
        earlier = copies.EarlierVersions(self.resources, self.skyvern, self.copy.id, self.copy.version)
        if (previous := await earlier.next()) is None:
            return []
        # A caller who has seen Skyvern's latest change may undo it on purpose, unless it was itself a rollback.
        is_our_own = copies.is_as_seen(link, self.copy) and 0 < link.published_version == link.synced_version
        overwrites_it = RefusalKind.REFUSAL_KIND_STALE_BASE in self.overridden
        has_seen_it = self.request.seen == copies.revision_of(self.copy) or is_our_own or overwrites_it
        latest_change = self._text(previous.yaml), self._text(self.copy.yaml)
        if has_seen_it and not await run(warnings.brings_back, text, *latest_change):
            return []
        history = [previous, *await earlier.take(VERSIONS_LOOKED_AT - 2)]
        if has_seen_it and not await run(warnings.restored_by, self.copy, history):
            return []
        return await run(warnings.undone_rollback, text, [self.copy, *history])

    async def _undone_changes(self, workflow: Workflow) -> list[PublishWarning]:
        """Warn of each accepted but unpublished change that the text lacks.

        This is for a text from a user's file, which does not say which stored version it was based on.
        """

        async def read(tx: Tx) -> tuple[str, list[tuple[str, Workflow]]]:
            def version(number: int = 0) -> Awaitable[Workflow]:
                return workflows.get(tx, self.caller.org, workflow.workflow_id, number)

            numbers = (await workflows.accepted_unpublished(tx, workflow))[:VERSIONS_LOOKED_AT]
            return (await version()).yaml, [((await version(n - 1)).yaml, await version(n)) for n in numbers]

        latest, accepted = await self.resources.database.read(read)
        run = self.resources.workers.run
        return [one for pair in accepted for one in await run(warnings.undone_change, workflow.yaml, latest, *pair)]

    async def _schedules(self) -> list[Json]:
        """Fetch the workflow's schedules from Skyvern. Returns an empty list if Skyvern refuses the request."""
        assert self.copy
        try:
            return await self.skyvern.list_schedules(self.copy.id)
        except ServiceError as error:
            if is_transient(error):
                raise
            return []

    async def _replay(self, workflow: Workflow) -> ReplayReport:
        text, base = workflow.yaml, self.copy.yaml if self.copy else None
        cases = WorkflowCases(self.resources, self.caller.org, workflow.workflow_id)
        if self.request.HasField("cases_yaml") or not workflow.workflow_id:
            pages = {file.name: file.content for file in self.request.cases_pages}
            rebased = await cases.rebase_given(base, text, self.request.cases_yaml, pages)
        else:
            rebased = await cases.rebase(text if base is None else base, text)
        if self.copy is None:
            return reports.make_report([], 0, await cases.judge(text, rebased), stopped_early=False)
        if not await self.resources.database.read(runs.has_completed_run, workflow.workflow_id):
            await self._fetch_latest_runs(self.copy.id)
        return await replay_runs(self.resources, self.caller.org, workflow.workflow_id, text, base, rebased=rebased)

    async def _fetch_latest_runs(self, skyvern_id: str) -> None:
        """Fetch and store the workflow's latest runs, so that a CI job with an empty database has some to replay.

        Good and failed runs have separate limits, since during an incident the latest runs have all failed.
        """
        items = map(read_listed, await self.skyvern.list_workflow_runs(skyvern_id, _LONG_AGO, 1))
        listed = [run for run in items if run and not (run.unfinished or run.is_test)]
        erased = await self.resources.database.read(runs.deleted_among, self.caller.org, [run.run_id for run in listed])
        good, failed = ([r for r in listed if r.completed == ok and r.run_id not in erased] for ok in (True, False))
        fetcher = RunFetcher(self.resources, self.caller.organization, self.skyvern)
        for one in [*good[:GOOD_RUNS_FETCHED], *failed[:FAILED_RUNS_FETCHED]]:
            if run := await fetcher.fetch(one.run_id, one.version_id, skyvern_id):
                await repository.store_fetched(self.resources, self.caller.organization, run)


def _reason_for(refusal: Refusal) -> ErrorReason.ValueType:
    if refusal.kind in _ABOUT_THE_BASE:
        return ErrorReason.ERROR_REASON_SKYVERN_COPY_CHANGED
    if refusal.kind == RefusalKind.REFUSAL_KIND_ERRORS:
        return ErrorReason.ERROR_REASON_WORKFLOW_INVALID
    if refusal.kind in warnings.REFUSAL_KINDS.values():
        return ErrorReason.ERROR_REASON_PUBLISH_HAS_WARNINGS
    return ErrorReason.ERROR_REASON_PUBLISH_REFUSED


def _errors(text: WorkflowText, accepted: WorkflowText) -> str:
    """Summarize a text's errors, or return "" if it has none.

    A value that our schema rejects is no error if `accepted`, a text that Skyvern has saved, has it too.
    """
    known = [error for error in accepted.errors if error.rule in _ABOUT_VALUES] if text.errors else []
    errors = new_errors(known, text.errors)
    return documents.first_of(errors) if errors else ""
