"""The whole loop against a real Skyvern server: import, fail, explain, fix with a test run, accept, publish, run.

python -m conformance.loop [--workflows 30] [--seed 0]

It then checks that importing and publishing loses nothing. Only the model is scripted. It needs `chromium` on PATH.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx2

from conformance import skyvern_server
from conformance.conversion import differences
from conformance.skyvern_server import SkyvernServer
from tests.support import sound_workflows
from tests.support.service import COMMAND, Process, environment
from tests.support.turns import accept, call, kind, open_turn, send, set_field, told, update
from workflow_copilot.testing import ScriptedModel, Step
from workflow_copilot.v1 import workflow_pb2 as pb
from workflow_copilot.v1.activity_pb2 import GenerateActivityStatusRequest, GetRunRequest
from workflow_copilot.v1.copilot_pb2 import CancelTurnRequest
from workflow_copilot.v1.proposal_pb2 import Verification

Json = dict[str, Any]

TOKEN, CDP_KEY = "shop-7f3a9c1e5b", "browser-4d8e2a6c"
PATIENCE_SECONDS = 180


def expect(holds: object, claim: str) -> None:
    print(f"{'ok' if holds else 'FAILED':6} {claim}", flush=True)
    if not holds:
        sys.exit(1)


class Shop(BaseHTTPRequestHandler):
    """The site that the workflow visits. Its API has moved from /v1 to /v2."""

    webhooks: list[str]

    def do_GET(self) -> None:
        is_order = self.path.startswith("/v2/orders/") and self.headers.get("authorization") == f"Bearer {TOKEN}"
        self.send_response(200 if is_order or self.path == "/" else 404)
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(b"<h1>Shop</h1><p>Orders are at /v2/orders.</p><button id=enter>Sign in</button>")

    def do_POST(self) -> None:
        self.webhooks.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["run_id"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def shop(handler: type[Shop] = Shop) -> Iterator[str]:
    Shop.webhooks = []
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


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


@dataclass
class Stage:
    server: SkyvernServer
    http: httpx2.AsyncClient
    model: ScriptedModel
    service: Process
    site: str

    async def ask(self, path: str, body: Json | None = None) -> Any:
        """Skyvern itself, as its user would call it."""
        response = await self.http.request("GET" if body is None else "POST", path, json=body)
        return response.raise_for_status().json()

    async def create(self, document: Json) -> str:
        return str((await self.ask("/v1/workflows", {"json_definition": document}))["workflow_permanent_id"])

    async def run_to_its_end(self, skyvern_id: str) -> Json:
        """The webhook comes after the finally block, so it marks the real end."""
        run = await self.ask("/v1/run/workflows", {"workflow_id": skyvern_id, "parameters": {"orders": [7, 8]}})
        async for _ in polling():
            if run["run_id"] in Shop.webhooks:
                break
        return dict(await self.ask(f"/v1/runs/{run['run_id']}"))

    async def command(self, *arguments: object) -> tuple[int, str]:
        child = await asyncio.create_subprocess_exec(
            *(*COMMAND, *map(str, arguments), "--server", self.service.address),
            env=environment(),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await child.communicate())[0].decode()
        print("".join(f"         {line}\n" for line in output.splitlines()), end="")
        return await child.wait(), output

    def stored(self, sql: str, *values: object) -> list[Any]:
        """What Skyvern's API does not show is read from its database."""
        with contextlib.closing(sqlite3.connect(f"file:{self.server.database}?mode=ro", uri=True)) as database:
            return [row[0] for row in database.execute(sql, values)]

    def scratch_workflows(self) -> list[str]:
        return self.stored("SELECT title FROM workflows WHERE title LIKE 'Copilot test%' AND deleted_at IS NULL")


async def polling() -> AsyncIterator[None]:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < give_up:
        yield
        await asyncio.sleep(0.3)
    expect(False, f"Skyvern got there within {PATIENCE_SECONDS} seconds")


async def fix_a_failed_run(stage: Stage, folder: Path) -> None:
    service, model, file = stage.service, stage.model, folder / "orders.yaml"
    skyvern_id = await stage.create(orders_workflow(stage.site))
    status, _ = await stage.command("import", skyvern_id, file)
    expect(status == 0 and "output_parameter" not in file.read_text(), "the workflow is imported as clean YAML")

    failed = await stage.run_to_its_end(skyvern_id)
    expect(failed["status"] == "failed", "its run fails")
    verdict = {"summary": "The shop has no page for order 7.", "correctness_score": 0.1}
    model.play(Step(text=json.dumps(verdict)))
    request = GenerateActivityStatusRequest(run_id=failed["run_id"])
    explained = (await service.activity.GenerateActivityStatus(request)).activity_status
    expect(explained.failed_block_label == "fetch", "the failure is traced to the block inside the loop")
    status, output = await stage.command("explain", failed["run_id"])
    expect(status == 0 and verdict["summary"] in output, "the failure is explained")

    login = {"name": "Shop", "credential_type": "password", "credential": {"username": "ana", "password": TOKEN}}
    credential_id = (await stage.ask("/v1/credentials", login))["credential_id"]
    wrong, right = (set_field("fetch", "url", f"{stage.site}/{v}/orders/{{{{ current_value }}}}") for v in ("v3", "v2"))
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
    expect(not stage.scratch_workflows(), "no scratch workflow is left")

    await accept(service, proposal)
    await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=proposal.workflow_id))
    completed = await stage.run_to_its_end(skyvern_id)
    expect(completed["status"] == "completed", "once accepted and published, it runs to completion")
    expect(set(Shop.webhooks) == {failed["run_id"], completed["run_id"]}, "no test called the webhook")

    status, output = await stage.command("publish", file, "--to", skyvern_id)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in output, "the file from before the fix cannot undo it")
    await stage.command("import", skyvern_id, file, "--force")
    file.write_text(file.read_text().replace("wait_sec: 1", "wait_sec: 2"))
    status, _ = await stage.command("publish", file, "--to", skyvern_id)
    sql = "SELECT cdp_connect_headers FROM workflows WHERE workflow_permanent_id = ?"
    headers = [json.loads(row) for row in stage.stored(sql, skyvern_id)]
    expect(status == 0 and headers == [{"x-api-key": CDP_KEY}] * 3, "the masked header survives two publishes")
    await stage.ask(f"/v1/workflows/{skyvern_id}", {"json_definition": orders_workflow(stage.site)})
    status, output = await stage.command("publish", file, "--to", skyvern_id)
    expect(status == 1 and "SKYVERN_COPY_CHANGED" in output, "a change made in Skyvern stops a publish")


async def cancel_a_test(stage: Stage) -> None:
    stage.model.play(set_field("pause", "wait_sec", 600), call("test_run"))
    blocks = [{"block_type": "wait", "label": "pause", "wait_sec": 1}]
    text = json.dumps({"title": "Slow", "workflow_definition": {"parameters": [], "blocks": blocks}})
    async for event in open_turn(stage.service, workflow_yaml=text, allow_test_run=True):
        if event.progress.block_label:
            await stage.service.copilot.CancelTurn(CancelTurnRequest(turn_id=event.turn_id))
    async for _ in polling():
        statuses = stage.stored("SELECT status FROM workflow_runs ORDER BY created_at")
        if statuses[-1] != "running":
            break
    expect(kind(event) == "cancelled" and statuses[-1] == "canceled", "a cancelled turn cancels its test run")
    expect(not stage.scratch_workflows(), "and removes its scratch workflow")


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


async def lose_nothing(stage: Stage, count: int, seed: int) -> None:
    """A new title makes each publish a real one. Skyvern's reading of all else must stay the same."""
    service, rng, losses, types = stage.service, random.Random(seed), [], set()
    for number in range(count):
        document = sound_workflows.workflow(rng, 12, detail=rng.choice([0.1, 0.5, 0.9]))
        # Saving would look up the webhook's host.
        document |= {"title": "Before", "webhook_callback_url": f"{stage.site}/done"}
        types |= {
            block["block_type"] for block in sound_workflows.every_block(document["workflow_definition"]["blocks"])
        }
        skyvern_id = await stage.create(document)
        before = await stage.ask(f"/v1/workflows/{skyvern_id}")
        imported = await service.workflows.ImportWorkflow(pb.ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
        workflow_id = imported.workflow.workflow_id
        await update(service, workflow_id, imported.workflow.yaml.replace("title: Before", "title: After", 1))
        result = await service.workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow_id))
        after = await stage.ask(f"/v1/workflows/{skyvern_id}")
        wanted = without_generated(before) | {"title": "After", "version": 2}
        losses += [f"workflow {number}: {found}" for found in differences(wanted, without_generated(after))]
        if (reported := [field.field for change in result.changes for field in change.fields]) != ["title"]:
            losses.append(f"workflow {number}: the publish reported changes to {reported}")
    print("".join(f"         {loss}\n" for loss in losses[:40]), end="")
    expect(
        not losses, f"import then publish changes nothing in {count} generated workflows of {len(types)} block types"
    )


async def send_only_what_changed(stage: Stage, count: int, seed: int) -> None:
    """Without an import, the service has to tell from Skyvern's converted copy that a text says the same."""
    workflows, rng, needless = stage.service.workflows, random.Random(seed), []
    for number in range(count):
        document = sound_workflows.workflow(rng, 12)
        create = pb.CreateWorkflowRequest(yaml=sound_workflows.as_text(rng, document))
        workflow_id = (await workflows.CreateWorkflow(create)).workflow.workflow_id
        if number % 2:
            link = pb.LinkWorkflowRequest(workflow_id=workflow_id, skyvern_workflow_id=await stage.create(document))
            await workflows.LinkWorkflow(link)
        result = await workflows.PublishWorkflow(pb.PublishWorkflowRequest(workflow_id=workflow_id))
        needless += [number] if result.workflow.skyvern_link.skyvern_version != 1 else []
    expect(not needless, f"{count} linked or newly created copies get no needless version {needless or ''}")


async def read_a_page(stage: Stage) -> None:
    """With no model, Skyvern fails a navigation block, but only after it has read the page."""
    blocks = [{"block_type": "navigation", "label": "go", "url": f"{stage.site}/", "navigation_goal": "Sign in"}]
    document = {"title": "Page", "webhook_callback_url": f"{stage.site}/done"}
    skyvern_id = await stage.create(document | {"workflow_definition": {"parameters": [], "blocks": blocks}})
    run = await stage.run_to_its_end(skyvern_id)
    stage.model.play(call("search_page", query="sign in"), Step(text="There is a button."))
    await send(stage.service, "Why?", run_id=run["run_id"])
    expect('<button id="enter">Sign in' in told(stage.model.requests[-1]), "the model can search a real run's page")


async def check(server: SkyvernServer, site: str, folder: Path, options: argparse.Namespace) -> None:
    database, key = f"sqlite:///{folder / 'copilot.sqlite3'}", {"SKYVERN_API_KEY": server.key}
    async with (
        httpx2.AsyncClient(base_url=server.url, headers={"x-api-key": server.key}, timeout=60, trust_env=False) as http,
        ScriptedModel() as model,
        Process(database, model.url, key, skyvern_url=server.url) as service,
    ):
        stage = Stage(server, http, model, service, site)
        await fix_a_failed_run(stage, folder)
        await read_a_page(stage)
        await cancel_a_test(stage)
        await lose_nothing(stage, options.workflows, options.seed)
        await send_only_what_changed(stage, options.workflows, options.seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workflows", type=int, default=30, help="how many to import and publish")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with skyvern_server.running() as server, shop() as site, tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(server, site, Path(folder), options))


if __name__ == "__main__":
    main()
