"""Checks the whole loop against a real Skyvern: import, fail, explain, fix with a test run, accept, publish, run.

    python -m conformance.loop [--workflows 30] [--seed 0]

It then checks partial tests, and that importing and publishing loses nothing. Only the model is scripted. It needs
`chromium` on PATH.

A loopback site counts what the partial tests send. For the round trip, Skyvern's own reading of each generated workflow
is compared before and after.
"""

import argparse
import asyncio
import json
import random
from typing import Any

from conformance import partial_tests, skyvern_server
from conformance.conversion import differences
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, Testbed, WebhookSite, expect, open_testbed, polling
from tests.support import sound_workflows
from tests.support.turns import accept, call, kind, open_turn, send, set_field, told, update
from workflow_copilot.testing import Step
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.activity_pb2 import GenerateActivityStatusRequest, GetRunRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest
from workflow_copilot.v1.proposal_pb2 import Verification

TOKEN, CDP_KEY = "shop-7f3a9c1e5b", "browser-4d8e2a6c"


class Shop(WebhookSite):
    """The site that the workflow visits. Its API has moved from /v1 to /v2."""

    def do_GET(self) -> None:
        is_order = self.path.startswith("/v2/orders/") and self.headers.get("authorization") == f"Bearer {TOKEN}"
        self.send_response(200 if is_order or self.path == "/" else 404)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<h1>Shop</h1><p>Orders are at /v2/orders.</p><button id=enter>Sign in</button>")


def orders_workflow(site: str) -> Json:
    fetch = {"block_type": "http_request", "label": "fetch", "url": f"{site}/v1/orders/{{{{ current_value }}}}"}
    fetch |= {"headers": {"Authorization": f"Bearer {TOKEN}"}}
    return {
        "title": "Orders",
        "description": "Fetch each order from the shop",
        "webhook_callback_url": f"{site}/done",
        "cdp_connect_headers": {"x-api-key": CDP_KEY},
        "extra_http_headers": {"x-team": "billing"},
        "max_elapsed_time_minutes": 10,
        "workflow_definition": {
            "finally_block_label": "tidy",
            "parameters": [{"parameter_type": "workflow", "key": "orders", "workflow_parameter_type": "json"}],
            "blocks": [
                {"block_type": "goto_url", "label": "open", "url": f"{site}/"},
                {
                    "block_type": "for_loop",
                    "label": "each",
                    "loop_over_parameter_key": "orders",
                    "loop_blocks": [fetch],
                },
                {"block_type": "wait", "label": "tidy", "wait_sec": 1},
            ],
        },
    }


async def fix_a_failed_run(testbed: Testbed) -> None:
    service, model, file = testbed.service, testbed.model, testbed.folder / "orders.yaml"
    skyvern_id = await testbed.create(orders_workflow(testbed.site))
    status, _ = await testbed.command("import", skyvern_id, file)
    expect(status == 0 and "output_parameter" not in file.read_text(), "the workflow is imported as clean YAML")

    failed = await testbed.run_to_its_end(skyvern_id)
    expect(failed["status"] == "failed", "its run fails")
    verdict = {"summary": "The shop has no page for order 7.", "correctness_score": 0.1}
    model.play(Step(text=json.dumps(verdict)))
    request = GenerateActivityStatusRequest(run_id=failed["run_id"])
    explained = (await service.activity.GenerateActivityStatus(request)).activity_status
    expect(explained.failed_block_label == "fetch", "the failure is traced to the block inside the loop")
    status, output = await testbed.command("explain", failed["run_id"])
    expect(status == 0 and verdict["summary"] in output, "the failure is explained")

    login = {"name": "Shop", "credential_type": "password", "credential": {"username": "ana", "password": TOKEN}}
    credential_id = (await testbed.ask("/v1/credentials", login))["credential_id"]
    wrong, right = (
        set_field("fetch", "url", f"{testbed.site}/{v}/orders/{{{{ current_value }}}}") for v in ("v3", "v2")
    )
    model.play(call("list_credentials"), wrong, call("test_run"), right, call("test_run"), Step(text="The API moved."))
    events = await send(service, "Fix it", workflow_id="", run_id=failed["run_id"], allow_test_run=True)
    results = [event.tool_result.ok for event in events if event.tool_result.name == "test_run"]
    proposal, seen_by_model = events[-1].completed.proposal, json.dumps(model.requests)
    expect(results == [False, True], "a wrong fix fails its test, and the right one passes")
    expect(proposal.verification == Verification.VERIFICATION_TEST_PASSED, "the proposal says that it passed")
    expect({"open", "fetch", "tidy"} <= {event.progress.block_label for event in events}, "block progress is streamed")
    expect("HTTP 404" in seen_by_model and credential_id in seen_by_model, "the model saw the run and the credential")
    expect(TOKEN not in seen_by_model and CDP_KEY not in seen_by_model, "the model saw no secret")
    test = (await service.activity.GetRun(GetRunRequest(run_id=proposal.test_run_id))).run
    expect(test.copilot_test and json.loads(test.inputs_json) == {"orders": [7, 8]}, "the test had the run's inputs")
    expect(not testbed.scratch_workflows(), "no scratch workflow is left")

    await accept(service, proposal)
    await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=proposal.workflow_id))
    completed = await testbed.run_to_its_end(skyvern_id)
    expect(completed["status"] == "completed", "once accepted and published, it runs to completion")
    expect(set(WebhookSite.webhooks) == {failed["run_id"], completed["run_id"]}, "no test called the webhook")

    status, output = await testbed.command("publish", file, "--to", skyvern_id)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in output, "the file from before the fix cannot undo it")
    await testbed.command("import", skyvern_id, file, "--force")
    file.write_text(file.read_text().replace("wait_sec: 1", "wait_sec: 2"))
    status, _ = await testbed.command("publish", file, "--to", skyvern_id)
    sql = "SELECT cdp_connect_headers FROM workflows WHERE workflow_permanent_id = ?"
    headers = [json.loads(row) for row in testbed.stored(sql, skyvern_id)]
    expect(status == 0 and headers == [{"x-api-key": CDP_KEY}] * 3, "the masked header survives two publishes")
    await testbed.ask(f"/v1/workflows/{skyvern_id}", {"json_definition": orders_workflow(testbed.site)})
    status, output = await testbed.command("publish", file, "--to", skyvern_id)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in output, "a change made in Skyvern stops a publish")


async def cancel_a_test(testbed: Testbed) -> None:
    testbed.model.play(set_field("pause", "wait_sec", 600), call("test_run"))
    blocks = [{"block_type": "wait", "label": "pause", "wait_sec": 1}]
    text = json.dumps({"title": "Slow", "workflow_definition": {"parameters": [], "blocks": blocks}})
    async for event in open_turn(testbed.service, workflow_yaml=text, allow_test_run=True):
        if event.progress.block_label:
            await testbed.service.copilot.CancelTurn(CancelTurnRequest(turn_id=event.turn_id))
    async for _ in polling():
        statuses = testbed.stored("SELECT status FROM workflow_runs ORDER BY created_at")
        if statuses[-1] != "running":
            break
    expect(kind(event) == "cancelled" and statuses[-1] == "canceled", "a cancelled turn cancels its test run")
    expect(not testbed.scratch_workflows(), "and removes its scratch workflow")


def without_generated(value: Any) -> Any:
    if isinstance(value, list):
        return [without_generated(item) for item in value]
    if not isinstance(value, dict):
        return value
    generated = ("id", "workflow_id", "created_at", "modified_at")
    kept = (key for key in value if key not in generated and not key.endswith("_parameter_id"))
    # An update stores "no browser settings" as null, where a create leaves them out.
    kept = (key for key in kept if key != "browser_settings" or value[key] is not None)
    # An update stores "no headers" as {}, and a create as null.
    return {key: (value[key] or None) if key.endswith("_headers") else without_generated(value[key]) for key in kept}


async def lose_nothing(testbed: Testbed, count: int, seed: int) -> None:
    """Check that importing a workflow and publishing it with a new title changes nothing else in Skyvern."""
    service, rng, losses, types = testbed.service, random.Random(seed), [], set()
    for number in range(count):
        document = sound_workflows.workflow(rng, 12, detail=rng.choice([0.1, 0.5, 0.9]))
        # Saving would look up the webhook's host.
        document |= {"title": "Before", "webhook_callback_url": f"{testbed.site}/done"}
        types |= {
            block["block_type"] for block in sound_workflows.every_block(document["workflow_definition"]["blocks"])
        }
        skyvern_id = await testbed.create(document)
        before = await testbed.ask(f"/v1/workflows/{skyvern_id}")
        imported = await service.workflows.ImportWorkflow(pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
        workflow_id = imported.workflow.workflow_id
        await update(service, workflow_id, imported.workflow.yaml.replace("title: Before", "title: After", 1))
        result = await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow_id))
        after = await testbed.ask(f"/v1/workflows/{skyvern_id}")
        wanted = without_generated(before) | {"title": "After", "version": 2}
        losses += [f"workflow {number}: {found}" for found in differences(wanted, without_generated(after))]
        if (reported := [field.field for change in result.changes for field in change.fields]) != ["title"]:
            losses.append(f"workflow {number}: the publish reported changes to {reported}")
    print("".join(f"         {loss}\n" for loss in losses[:40]), end="")
    expect(
        not losses, f"import then publish changes nothing in {count} generated workflows of {len(types)} block types"
    )


async def send_only_what_changed(testbed: Testbed, count: int, seed: int) -> None:
    """Check that an unchanged text gets no new version, although the service has only Skyvern's converted copy."""
    workflows, rng, needless = testbed.service.workflows, random.Random(seed), []
    for number in range(count):
        document = sound_workflows.workflow(rng, 12)
        create = pb.CreateWorkflowRequest(yaml=sound_workflows.as_text(rng, document))
        workflow_id = (await workflows.CreateWorkflow(create)).workflow.workflow_id
        if number % 2:
            link = pb.LinkWorkflowRequest(workflow_id=workflow_id, skyvern_workflow_id=await testbed.create(document))
            await workflows.LinkWorkflow(link)
        result = await workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow_id))
        needless += [number] if result.workflow.skyvern_link.skyvern_version != 1 else []
    expect(not needless, f"{count} linked or newly created copies get no needless version {needless or ''}")


async def read_a_page(testbed: Testbed) -> None:
    """Check that the model can search the page of a real run. With no model, Skyvern reads the page and then fails."""
    blocks = [{"block_type": "navigation", "label": "go", "url": f"{testbed.site}/", "navigation_goal": "Sign in"}]
    document = {"title": "Page", "webhook_callback_url": f"{testbed.site}/done"}
    skyvern_id = await testbed.create(document | {"workflow_definition": {"parameters": [], "blocks": blocks}})
    run = await testbed.run_to_its_end(skyvern_id)
    testbed.model.play(call("search_page", query="sign in"), Step(text="There is a button."))
    await send(testbed.service, "Why?", run_id=run["run_id"])
    expect('<button id="enter">Sign in' in told(testbed.model.requests[-1]), "the model can search a real run's page")


async def check(server: SkyvernServer, site: str, options: argparse.Namespace) -> None:
    async with open_testbed(server, site) as testbed:
        await fix_a_failed_run(testbed)
        await read_a_page(testbed)
        await partial_tests.check(testbed)
        await cancel_a_test(testbed)
        await lose_nothing(testbed, options.workflows, options.seed)
        await send_only_what_changed(testbed, options.workflows, options.seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workflows", type=int, default=30, help="how many to import and publish")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with skyvern_server.running() as server, Shop.serving() as site:
        asyncio.run(check(server, site, options))


if __name__ == "__main__":
    main()
