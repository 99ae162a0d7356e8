"""Fetches and prints a workflow's cost report."""

import typer
from google.protobuf import json_format

from workflow_copilot.cli.account.linking import find_stored, stored_or_imported
from workflow_copilot.cli.account.lock import find_target
from workflow_copilot.cli.connect import run_with_client
from workflow_copilot.cli.files import exit_on_file_error, read_file
from workflow_copilot.cli.output import bad_input, stderr, stdout, valid_text
from workflow_copilot.client import Client
from workflow_copilot.runs.costs.text import describe_report
from workflow_copilot.text import plural
from workflow_copilot.v1.activity_pb2 import GetCostsRequest, SyncRunsRequest
from workflow_copilot.v1.costs_pb2 import CostReport


@exit_on_file_error()
def costs(given: str, sync: bool, as_json: bool, server: str | None, database: str | None) -> None:
    target = find_target(given)
    text, name = read_file(given).text if target.lock else "", valid_text(target.skyvern_id)
    if target.lock and not text:
        bad_input(f"{given} is empty")

    async def main(client: Client) -> CostReport:
        own = None if name.startswith("wpid_") else await find_stored(client, workflow_id=name)
        workflow = own or await stored_or_imported(client, name)
        if sync:
            stderr("Syncing runs from Skyvern...")
            synced = await client.activity.SyncRuns(SyncRunsRequest())
            stderr(f"Synced {plural(synced.run_count, 'run')}.")
        request = GetCostsRequest(workflow_id=workflow.workflow_id, workflow_yaml=text)
        return (await client.activity.GetCosts(request)).report

    report = run_with_client(main, server, database)
    if as_json:
        typer.echo(json_format.MessageToJson(report, preserving_proto_field_name=True))
        return
    for line in describe_report(report):
        stdout(line)
    if not (report.run_count or sync):
        stdout("--sync fetches its runs from Skyvern.")
