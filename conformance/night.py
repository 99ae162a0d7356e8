"""Plays a night on call against a real Skyvern server, from the first failure to a rollback.

python -m conformance.night

Runs fail for two causes, sync finds two incidents, a fix is drafted, replayed, accepted and pushed, the next run
succeeds, the incident resolves, and a rollback brings it back. Only the model is scripted. It needs `chromium` on PATH.
"""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path

from conformance import skyvern_server
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, Testbed, WebhookSite, expect, open_testbed, polling
from tests.support.runs import verdict
from tests.support.turns import call, set_field, told
from workflow_copilot.store import open_database, organizations
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.copilot_pb2 import GetProposalRequest
from workflow_copilot.v1.proposal_pb2 import ProposalState

BEFORE = {"orders": [{"id": 7}]}
AFTER = {"data": {"orders": [{"id": 8}]}}
FIXED_URL = "/orders/{{ (list_output.body.data | default(list_output.body)).orders[0].id }}"


class Api(WebhookSite):
    """The shop's API. During the night it is down for a while, and afterwards its response has another shape."""

    orders: Json | None = BEFORE

    def do_GET(self) -> None:
        body = self.orders if self.path == "/orders" else {"shipped": True}
        self.send_response(200 if body else 503)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body or {"error": f"Down for maintenance, ticket {len(self.webhooks)}"}).encode())

    def do_POST(self) -> None:
        if self.path == "/done":
            super().do_POST()
        else:
            self.do_GET()


def workflow(site: str) -> Json:
    request = {"block_type": "http_request"}
    blocks = [
        request | {"label": "list", "method": "GET", "url": f"{site}/orders"},
        request | {"label": "ship", "method": "POST", "url": f"{site}/orders/{{{{ list_output.body.orders[0].id }}}}"},
    ]
    definition = {"parameters": [], "blocks": blocks}
    return {"title": "Ship the first order", "webhook_callback_url": f"{site}/done", "workflow_definition": definition}


async def wait_for_incidents(
    testbed: Testbed, holds: Callable[[dict[str, pb.Incident]], object]
) -> dict[str, pb.Incident]:
    """Wait until `holds` is true of the incidents, and return them by the label of the block that failed."""
    async for _ in polling():
        listed = (await testbed.service.activity.ListIncidents(pb.ListIncidentsRequest())).incidents
        if holds(found := {incident.failed_block_label: incident for incident in listed}):
            break
    return found


async def night(testbed: Testbed, folder: Path) -> None:
    async def run(orders: Json | None) -> Json:
        Api.orders = orders
        return await testbed.run_to_its_end(skyvern_id)

    skyvern_id = await testbed.create(workflow(testbed.site))
    status, _ = await testbed.command("pull", folder)
    (file,) = folder.glob("*.yaml")
    expect(status == 0, "the account is pulled into a folder")
    good, *failed = [await run(orders) for orders in (BEFORE, None, None, AFTER, AFTER)]
    expect([ran["status"] for ran in (good, *failed)] == ["completed"] + ["failed"] * 4, "one run completes, four fail")

    outage = verdict(summary="The shop was down.", failure_category="service_error", next_step="Try again.")
    fix = [call("read_run", run_id=good["run_id"]), set_field("ship", "url", testbed.site + FIXED_URL)]
    testbed.model.play(outage, *fix, Step(text="The orders are now under data."))
    database = await open_database(testbed.database)
    await database.write(organizations.update, "default", sync_runs=True, draft_fixes=True)
    await database.close()
    found = await wait_for_incidents(
        testbed, lambda now: any(i.fix_state == pb.FIX_STATE_WAITING for i in now.values())
    )
    counts = {label: incident.run_count for label, incident in found.items()}
    expect(counts == {"list": 2, "ship": 2}, "a poll finds two incidents, of two runs each")
    down, changed = found["list"], found["ship"]
    expect(down.explanation.summary == "The shop was down." and not down.chat_id, "the outage is explained, not fixed")
    expect(changed.failure_category == pb.FAILURE_CATEGORY_FORMAT_CHANGED, "the other is a changed format")
    expect(changed.last_good_run_id == good["run_id"], "it names the last good run")
    expect("/orders/7" in told(testbed.model.requests[2]), "the model read that run")

    proposal = (await testbed.service.copilot.GetProposal(GetProposalRequest(proposal_id=changed.proposal_id))).proposal
    replay = proposal.replay
    expect(proposal.state == ProposalState.PROPOSAL_STATE_PENDING, "a fix is waiting")
    expect(replay.fixed_count and replay.same_count and not replay.broken_count, f"its replay: {replay.summary}")
    status, output = await testbed.command("incidents")
    expect(status == 0 and "2 incidents; 1 has a fix waiting" in output, "the morning begins with that")

    status, _ = await testbed.command("chat", file, "--incident", changed.incident_id, "--yes")
    expect(status == 0 and FIXED_URL in file.read_text(), "the fix is accepted into the file")
    status, _ = await testbed.command("push", folder)
    fixed = await run(AFTER)
    expect(status == 0 and fixed["status"] == "completed", "once it is pushed, the next run completes")
    found = await wait_for_incidents(testbed, lambda now: now["ship"].state == pb.INCIDENT_STATE_RESOLVED)
    expect(found["ship"].resolving_run_id == fixed["run_id"], "that run resolves the incident")

    status, _ = await testbed.command("rollback", file)
    expect(status == 0 and FIXED_URL not in file.read_text(), "a rollback takes the fix out of the file")
    expect((await run(AFTER))["status"] == "failed", "and out of Skyvern, so the next run fails as before")
    found = await wait_for_incidents(testbed, lambda now: now["ship"].state == pb.INCIDENT_STATE_OPEN)
    expect(found["ship"].incident_id == changed.incident_id and found["ship"].run_count == 3, "the incident reopens")
    expect((await testbed.command("status", folder))[0] == 0, "the folder is in step with Skyvern")
    expect(len(testbed.model.requests) == 4, "all that took one model call to explain, and three for the fix")


async def check(server: SkyvernServer, site: str) -> None:
    async with open_testbed(server, site, sync_interval_seconds=1) as testbed:
        await night(testbed, testbed.folder)


def main() -> None:
    with skyvern_server.running() as server, Api.serving() as site:
        asyncio.run(check(server, site))


if __name__ == "__main__":
    main()
