"""Lists a workflow's releases and rolls one back, for `releases` and `rollback`."""

import grpc

from workflow_copilot.cli.account.kinds import kind_name
from workflow_copilot.cli.account.linking import stored_or_imported
from workflow_copilot.cli.account.lock import Target
from workflow_copilot.cli.account.pulling import Puller, PullOptions
from workflow_copilot.cli.account.reports import (
    Refused,
    describe_change,
    describe_revision,
    report_findings,
    report_outcome,
    what_was_not_kept,
)
from workflow_copilot.cli.account.session import Session
from workflow_copilot.cli.account.survey import survey_one
from workflow_copilot.cli.output import fail, stdout, utc_minute
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import one_line
from workflow_copilot.v1 import account_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import REFUSAL_KIND_STALE_BASE, PublishOutcome

_ADVICE = {
    "SKYVERN_COPY_CHANGED": "Skyvern's copy changed since it was last seen; see `releases`, or use --force",
    "STALE_VERSION": "the service has a version of this workflow that was not published; --force rolls back over it",
}


async def show_releases(client: Client, skyvern_id: str, limit: int) -> None:
    page = await client.account.ListReleases(pb.ListReleasesRequest(skyvern_workflow_id=skyvern_id, page_size=limit))
    for release in page.releases:
        stdout(_headline(release))
        for change in release.changes:
            stdout(f"  {describe_change(change)}")


def _headline(release: pb.Release) -> str:
    parts = [f"version {release.skyvern_version}"]
    if release.HasField("create_time"):
        parts.append(utc_minute(release.create_time.ToDatetime()))
    if not release.version:
        parts.append("not through this service")
    parts += [release.actor, release.key_id and f"key {release.key_id}"]
    parts.append(f"back to {release.restored_skyvern_version}" if release.restored_skyvern_version else "")
    parts.append(f"allowed {', '.join(map(kind_name, release.overridden))}" if release.overridden else "")
    return "  ".join(filter(None, [*parts, one_line(release.note, 200)]))


async def roll_back(client: Client, target: Target, request: pb.RollBackWorkflowRequest, force: bool) -> None:
    """Roll a workflow back, and update its file if it has one. `request` holds the command's flags.

    A dry run always comes first. It returns every reason to refuse, where an error would have only one. It also pins
    the version to restore, so that a retry of the real call cannot go back twice.
    """
    stored, dry_run = await stored_or_imported(client, target.skyvern_id), request.validate_only
    request.workflow_id, request.validate_only = stored.workflow_id, True
    if force:
        request.allow.append(REFUSAL_KIND_STALE_BASE)
        request.base_version = stored.version
    if lock := target.lock:
        request.seen.CopyFrom(lock.entries[target.name].revision)
    try:
        answer = await client.account.RollBackWorkflow(request)
        report_findings(answer.publish, stdout)
        if not dry_run:
            request.validate_only, request.to_skyvern_version = False, answer.restored_skyvern_version
            answer = await client.account.RollBackWorkflow(request)
    except Refused as why:
        fail(f"nothing was rolled back: {why}")
    except grpc.aio.AioRpcError as raw:
        error = CallError(raw)
        if error.transient and not request.validate_only:
            fail(f"{error}. It may have been rolled back. Repeat the command: it will not roll back twice")
        if error.reason not in _ADVICE:
            raise
        fail(f"{_ADVICE[error.reason]} [{error.reason}]")
    _report(answer, dry_run)
    if lock and not dry_run:
        item = await survey_one(client, lock, target.name, target.skyvern_id)
        await Puller(Session(client, lock, [item]), PullOptions()).pull(item)
        lock.save()
    if problem := what_was_not_kept(answer.publish):
        fail(problem)


def _report(answer: pb.RollBackWorkflowResponse, dry_run: bool) -> None:
    result, restored = answer.publish, answer.restored_skyvern_version
    if result.outcome == PublishOutcome.PUBLISH_OUTCOME_UNCHANGED:
        stdout(f"Nothing to roll back: Skyvern's copy is the same as its version {restored}.")
    elif dry_run:
        stdout(f"Would roll back to version {restored}:")
    else:
        stdout(f"Rolled back to version {restored}, which is now {describe_revision(result.revision)}:")
    report_outcome(result, stdout)
