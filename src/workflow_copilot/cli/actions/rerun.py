"""Calls RerunIncident until every run is reached, and prints what was done."""

import typer
from google.protobuf import json_format

from workflow_copilot.cli import rerun_text
from workflow_copilot.cli.connect import login_name, run_with_client
from workflow_copilot.cli.output import EXIT_FAILED, bad_input, print_error, stdout
from workflow_copilot.client import Client
from workflow_copilot.v1 import activity_pb2 as pb

CALL_SECONDS = 20
"""How long each call works, so that a long batch shows its progress."""
_SETTLED = (pb.RERUN_STATE_READY, pb.RERUN_STATE_STARTED, pb.RERUN_STATE_STARTED_BEFORE)


def rerun(
    incident: str,
    dry_run: bool,
    runs: list[str] | None,
    anyway: list[str] | None,
    safe_blocks: list[str] | None,
    as_json: bool,
    server: str | None,
    database: str | None,
) -> None:
    try:
        request = pb.RerunIncidentRequest(
            incident_id=incident,
            validate_only=dry_run,
            run_ids=runs,
            start_anyway_run_ids=anyway,
            safe_block_labels=safe_blocks,
            max_seconds=CALL_SECONDS,
        )
    except UnicodeError:
        bad_input("the arguments are not valid UTF-8")
    whole = pb.RerunIncidentResponse()

    async def main(client: Client) -> None:
        try:
            await _call_until_done(client, request, whole, quiet=as_json)
        except BaseException:  # Ctrl-C too.
            if whole.reruns and not dry_run:
                print_error("more runs may have been started than were shown; --dry-run lists them")
            raise

    run_with_client(main, server, database, actor=login_name())
    _finish(whole, dry_run, as_json)
    if whole.omitted_run_count or any(rerun.state not in _SETTLED for rerun in whole.reruns):
        raise typer.Exit(EXIT_FAILED)


async def _call_until_done(
    client: Client, request: pb.RerunIncidentRequest, whole: pb.RerunIncidentResponse, *, quiet: bool
) -> None:
    """Call again for the runs that a call did not reach, and gather the answers in `whole`."""
    whole.CopyFrom(response := await client.activity.RerunIncident(request))
    by_id, lines = {rerun.run_id: rerun for rerun in whole.reruns}, list(rerun_text.heading(response))
    request.published_digest, anyway = response.published_digest, set(request.start_anyway_run_ids)
    while True:
        left = [rerun.run_id for rerun in response.reruns if rerun.state == pb.RERUN_STATE_NOT_REACHED]
        for rerun in response.reruns:
            by_id[rerun.run_id].CopyFrom(rerun)
            if rerun.state != pb.RERUN_STATE_NOT_REACHED:
                lines += ["", *rerun_text.describe(rerun)]
        for line in () if quiet else lines:
            stdout(line)
        whole.stop_reason, lines = response.stop_reason, []
        if response.stop_reason or not left:
            return
        request.run_ids[:], request.start_anyway_run_ids[:] = left, anyway.intersection(left)
        response = await client.activity.RerunIncident(request)


def _finish(whole: pb.RerunIncidentResponse, is_dry_run: bool, as_json: bool) -> None:
    if as_json:
        typer.echo(json_format.MessageToJson(whole, preserving_proto_field_name=True, indent=None))
        return
    for line in ["", *rerun_text.summary(whole.reruns, is_dry_run)]:
        stdout(line)
    if whole.stop_reason:
        print_error(f"stopped early: {whole.stop_reason}")
    if whole.omitted_run_count:
        print_error(f"{whole.omitted_run_count:,} more runs are not listed; name them with --run")
