"""The command `rerun`, which starts an incident's runs again."""

from typing import Annotated, Any

import typer
from google.protobuf import json_format

from workflow_copilot.cli import rerun_text
from workflow_copilot.cli.connect import ServerOption, login_name, run_with_client
from workflow_copilot.cli.output import EXIT_FAILED, bad_input, print_error, stdout
from workflow_copilot.cli.running import DatabaseOption
from workflow_copilot.client import Client
from workflow_copilot.v1 import activity_pb2 as pb

app = typer.Typer()

CALL_SECONDS = 20
"""How long each call works, so that a long batch shows its progress."""
_SETTLED = (pb.RERUN_STATE_READY, pb.RERUN_STATE_STARTED, pb.RERUN_STATE_STARTED_BEFORE)


def _repeated(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Can be repeated.")


@app.command()
def rerun(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="The incident's id, as `incidents` shows it.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and start nothing.")] = False,
    runs: Annotated[list[str] | None, _repeated("--run", "RUN", "Leave out the incident's other runs.")] = None,
    anyway: Annotated[list[str] | None, _repeated("--anyway", "RUN", "Start this run although it is held.")] = None,
    safe_blocks: Annotated[
        list[str] | None, _repeated("--safe-block", "LABEL", "This block does no harm if it is done twice.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the RerunIncidentResponse as JSON.")] = False,
    server: ServerOption = None,
    database: DatabaseOption = None,
) -> None:
    """Start an incident's runs again on the published version, except those that would do something twice.

    Each run is started at most once, so the command is safe to repeat. It exits with 1 if any run is left.
    """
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
