"""`workflow-copilot releases`.

`workflow-copilot rollback`.
"""

from typing import Annotated

import grpc
import typer

from workflow_copilot.cli.account.linking import copy_of, describe, stored_or_imported
from workflow_copilot.cli.account.lock import Target, TargetArgument, find_target
from workflow_copilot.cli.account.pulling import Choices, Puller
from workflow_copilot.cli.account.pushing import (
    AllowOption,
    AllowWarningsOption,
    NoteOption,
    Refused,
    allowed_kinds,
    flag_value,
    report_findings,
    report_outcome,
    what_was_not_kept,
)
from workflow_copilot.cli.account.session import Session
from workflow_copilot.cli.account.survey import survey_one
from workflow_copilot.cli.connect import ServerOption, connect, login_name
from workflow_copilot.cli.output import fail, say
from workflow_copilot.cli.running import DatabaseOption, run_on_files
from workflow_copilot.client import CallError, Client
from workflow_copilot.text import one_line
from workflow_copilot.v1 import account_pb2 as pb
from workflow_copilot.v1.account_pb2 import ListReleasesRequest, Release
from workflow_copilot.v1.workflow_pb2 import REFUSAL_KIND_STALE_BASE, PublishOutcome

app = typer.Typer()


@app.command()
def releases(
    workflow: TargetArgument,
    limit: Annotated[int, typer.Option(min=1, max=200, help="How many to show.")] = 20,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """List a workflow's versions in Skyvern, newest first: what changed, who published it, and when."""

    async def main() -> None:
        request = ListReleasesRequest(skyvern_workflow_id=find_target(workflow).skyvern_id, page_size=limit)
        async with connect(server, database) as client:
            page = await client.account.ListReleases(request)
        for release in page.releases:
            say(_headline(release))
            for change in release.changes:
                say(f"  {describe(change)}")

    run_on_files(main)


def _headline(release: Release) -> str:
    parts = [f"version {release.skyvern_version}"]
    if release.HasField("create_time"):
        parts.append(f"{release.create_time.ToDatetime():%Y-%m-%d %H:%M} UTC")
    if not release.version:
        parts.append("not through this service")
    parts += [release.actor, release.key_id and f"key {release.key_id}"]
    parts.append(f"back to {release.restored_skyvern_version}" if release.restored_skyvern_version else "")
    parts.append(f"allowed {', '.join(map(flag_value, release.overridden))}" if release.overridden else "")
    return "  ".join(filter(None, [*parts, one_line(release.note, 200)]))


_ADVICE = {
    "SKYVERN_COPY_CHANGED": "Skyvern's copy changed since it was last seen; see `releases`, or use --force",
    "STALE_VERSION": "the service has a version of this workflow that was not published; --force rolls back over it",
}


@app.command()
def rollback(
    workflow: TargetArgument,
    to: Annotated[
        int | None,
        typer.Option(
            metavar="VERSION", min=1, max=2**32 - 1, help="As `releases` shows it. By default, the one before."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change, and leave Skyvern alone.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Roll back over changes that you have not seen.")] = False,
    allow: AllowOption = None,
    allow_warnings: AllowWarningsOption = False,
    note: NoteOption = "",
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Publish an earlier release again, and bring the file and its lock up to date."""

    async def main() -> None:
        target = find_target(workflow)
        async with connect(server, database, actor=login_name()) as client:
            stored = await stored_or_imported(client, target.skyvern_id)
            request = pb.RollBackWorkflowRequest(
                workflow_id=stored.workflow_id,
                to_skyvern_version=to or 0,
                note=note,
                allow=allowed_kinds(allow, allow_warnings),
                validate_only=True,
            )
            if force:
                request.allow.append(REFUSAL_KIND_STALE_BASE)
                request.base_version = stored.version
            if target.lock:
                request.seen.CopyFrom(target.lock.entries[target.name].revision)
            try:
                answer = await client.account.RollBackWorkflow(request)
                report_findings(answer.publish, say)
                if not dry_run:
                    request.validate_only, request.to_skyvern_version = False, answer.restored_skyvern_version
                    answer = await client.account.RollBackWorkflow(request)
            except Refused as why:
                fail(f"nothing was rolled back: {why}")
            except grpc.aio.AioRpcError as raw:
                error = CallError(raw)
                if error.transient and not request.validate_only:
                    fail(f"{error}. It may have been rolled back; the same command finds out, and does not do it twice")
                if error.reason not in _ADVICE:
                    raise
                fail(f"{_ADVICE[error.reason]} [{error.reason}]")
            _report(answer, dry_run)
            if not dry_run:
                await _update_file(client, target)
            if problem := what_was_not_kept(answer.publish):
                fail(problem)

    run_on_files(main)


def _report(answer: pb.RollBackWorkflowResponse, dry_run: bool) -> None:
    result, restored = answer.publish, answer.restored_skyvern_version
    if result.outcome == PublishOutcome.PUBLISH_OUTCOME_UNCHANGED:
        say(f"Nothing to roll back: Skyvern's copy is the same as its version {restored}.")
    elif dry_run:
        say(f"Would roll back to version {restored}:")
    else:
        say(f"Rolled back to version {restored}, which is now {copy_of(result.revision)}:")
    report_outcome(result, say)


async def _update_file(client: Client, target: Target) -> None:
    if lock := target.lock:
        folder = lock.path.parent
        item = await survey_one(client, folder, target.name, target.skyvern_id, lock.entries[target.name])
        await Puller(Session(client, folder, lock, [item]), Choices()).pull(item)
        lock.save()
