"""Updates, syncs and prints incidents."""

import typer
from google.protobuf import json_format

from workflow_copilot.cli.connect import run_with_client
from workflow_copilot.cli.incident_text import describe
from workflow_copilot.cli.output import bad_input, stderr, utc_minute
from workflow_copilot.cli.running import pages
from workflow_copilot.client import Client
from workflow_copilot.text import one_line, plural
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import GetProposalRequest
from workflow_copilot.v1.workflow_pb2 import GetWorkflowRequest, Workflow


def incidents(
    sync: bool,
    everything: bool,
    mute: list[str] | None,
    resolve: list[str] | None,
    reopen: list[str] | None,
    accept_data: list[str] | None,
    as_json: bool,
    server: str | None,
    database: str | None,
) -> None:
    asked = {pb.INCIDENT_STATE_MUTED: mute, pb.INCIDENT_STATE_RESOLVED: resolve, pb.INCIDENT_STATE_OPEN: reopen}
    try:
        updates = [
            pb.UpdateIncidentRequest(incident_id=incident_id, state=state)
            for state, incident_ids in asked.items()
            for incident_id in incident_ids or ()
        ]
        updates += [pb.UpdateIncidentRequest(incident_id=one, accept_data=True) for one in accept_data or ()]
    except UnicodeError:
        bad_input("the arguments are not valid UTF-8")

    async def main(client: Client) -> None:
        for update in updates:
            await client.activity.UpdateIncident(update)
        if sync:
            await _sync(client)
        state = pb.INCIDENT_STATE_UNSPECIFIED if everything else pb.INCIDENT_STATE_OPEN
        listed = pb.ListIncidentsResponse()
        async for page in pages(client.activity.ListIncidents, pb.ListIncidentsRequest(state=state, page_size=200)):
            listed.MergeFrom(page)
        if as_json:
            for incident in listed.incidents:
                typer.echo(json_format.MessageToJson(incident, preserving_proto_field_name=True, indent=None))
        else:
            await _show(client, listed)

    run_with_client(main, server, database)


async def _sync(client: Client) -> None:
    stderr("Syncing runs from Skyvern...")
    report = await client.activity.SyncRuns(pb.SyncRunsRequest(explain=True))
    for problem in report.problems:
        again = " It will be tried again." if problem.will_retry else ""
        stderr(f"Skipped {problem.run_id or problem.workflow_id or 'a run'}: {one_line(problem.message, 600)}.{again}")
    if more := report.problem_count - len(report.problems):
        stderr(f"... and {more:,} more")
    stderr(f"Synced {plural(report.run_count, 'run')}.")


async def _show(client: Client, listed: pb.ListIncidentsResponse) -> None:
    typer.echo(_headline(listed))
    workflows: dict[str, Workflow] = {}
    for incident in listed.incidents:
        if (workflow_id := incident.workflow_id) not in workflows:
            found = await client.workflows.GetWorkflow(GetWorkflowRequest(workflow_id=workflow_id))
            workflows[workflow_id] = found.workflow
        proposal = None
        if incident.fix_state == pb.FIX_STATE_WAITING:
            proposal = (await client.copilot.GetProposal(GetProposalRequest(proposal_id=incident.proposal_id))).proposal
        typer.echo("\n".join(["", *describe(incident, workflows[workflow_id], proposal)]))


def _headline(listed: pb.ListIncidentsResponse) -> str:
    count = plural(len(listed.incidents), "incident") if listed.incidents else "No incidents"
    waiting = sum(incident.fix_state == pb.FIX_STATE_WAITING for incident in listed.incidents)
    fixes = f"; {waiting:,} {'has' if waiting == 1 else 'have'} a fix waiting" if waiting else ""
    if not listed.HasField("sync_time"):
        return f"{count}{fixes}. Runs have never been synced; --sync does it now."
    return f"{count}{fixes}. Synced {utc_minute(listed.sync_time.ToDatetime())}."
