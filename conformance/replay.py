"""Checks replay against a real Skyvern server: record runs, replay changed texts on them, then run each for real.

    python -m conformance.replay [--record]

A verdict passes only if Skyvern, given the same parameters and the same shop, confirms it. It needs `chromium`.

The runs have two formats, a credential and a slow answer. Ten changes are replayed on them.
"""

import argparse
import asyncio
import contextlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import httpx2
from google.protobuf.json_format import MessageToDict

from conformance import skyvern_server
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Handler, expect, open_testbed, polling
from tests.support.paths import DATA, ROOT
from tests.support.service import Process
from tests.support.turns import stored, update
from workflow_copilot.skyvern.run_json import walk
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ReplayRunsRequest, Run
from workflow_copilot.v1.replay_pb2 import ReplayVerdict
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest, PublishWorkflowRequest, RefusalKind

EXAMPLE = ROOT / "examples/replay"
SIGNED_IN = DATA / "signed_in"
PASSWORD, TOKEN = "correct-horse-7", "tok-5f2c9a1e7b"


def old_format(*ids: str) -> dict[str, Any]:
    return {"orders": [{"id": order} for order in ids]}


def new_format(*ids: str) -> dict[str, Any]:
    return {"data": old_format(*ids), "version": 2}


class Shop(Handler):
    orders: ClassVar[dict[str, Any]] = {}
    received: ClassVar[list[tuple[str, str, Any]]] = []

    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length") or 0)) or "null")
        self.received.append((self.command, self.path, body))
        path = self.path.partition("?")[0]
        status, answer = 200, {"/orders": self.orders, "/session": {"token": TOKEN}}.get(path, {"ok": True})
        time.sleep(answer.get("takes_seconds", 0))
        if self.path == "/ship" and "lost" in str(body):
            status, answer = 409, {"error": "It is not in stock"}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # Skyvern hangs up at its timeout.
            self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = answer


@dataclass
class RealRun:
    """A run as Skyvern and the shop saw it. Nothing in it comes from the simulator."""

    run_id: str
    status: str
    path: list[str]
    received: list[tuple[str, str, Any]]

    def verdict_on(self, later: "RealRun") -> str:
        if (self.status == "completed") != (later.status == "completed"):
            return "BROKEN" if self.status == "completed" else "FIXED"
        is_same = (self.status, self.path, self.received) == (later.status, later.path, later.received)
        return "SAME" if is_same else "CHANGED"


@dataclass
class Trials:
    """Runs workflows on Skyvern against the shop, and compares what happens with replay's verdicts."""

    http: httpx2.AsyncClient
    service: Process
    site: str

    async def run(self, skyvern_id: str, orders: dict[str, Any]) -> RealRun:
        Shop.orders, Shop.received = orders, []
        request = {"workflow_id": skyvern_id, "parameters": {"shop": self.site}, "proxy_location": "NONE"}
        started = await self.http.post("/v1/run/workflows", json=request)
        if started.status_code == 400:
            return RealRun("", "refused", [], [])
        run_id = started.raise_for_status().json()["run_id"]
        readings: list[str] = []
        async for _ in polling():  # A run reads as ended for a moment before its finally block.
            readings.append((await self.http.get(f"/v1/runs/{run_id}")).json()["status"])
            if readings[-5:] in (["completed"] * 5, ["failed"] * 5, ["terminated"] * 5):
                break
        timeline = (await self.http.get(f"/v1/runs/{run_id}/timeline")).json()
        path = [f"{block['block_type']} {block['status']}" for block, _ in walk(timeline)]  # Labels may be renamed.
        return RealRun(run_id, readings[-1], path, Shop.received)

    async def publish(self, workflow_id: str) -> str:
        """Publish a workflow even if it breaks a run, so that Skyvern can confirm that. Returns its Skyvern id."""
        allowed = [RefusalKind.REFUSAL_KIND_BROKEN_RUN]
        request = PublishWorkflowRequest(workflow_id=workflow_id, allow=allowed)
        published = await self.service.workflows.PublishWorkflow(request)
        return str(published.workflow.skyvern_link.skyvern_workflow_id)

    async def try_changes(
        self, text: str, days: list[dict[str, Any]], changes: dict[str, tuple[dict[str, str], list[str]]]
    ) -> list[Run]:
        """Run `text` once for each of `days`, and return those runs. Then replay and really run each change.

        Each of `days` is what the shop answers in one run. A change is its text replacements, and the expected verdict
        for each day.
        """
        service = self.service
        workflow_id = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=text))).workflow.workflow_id
        skyvern_id = await self.publish(workflow_id)
        past = [await self.run(skyvern_id, orders) for orders in days]
        runs = [(await service.activity.GetRun(GetRunRequest(run_id=run.run_id))).run for run in past]
        expect(
            {run.workflow_version for run in runs} == {1}, f"runs are stored as version 1: {[r.status for r in past]}"
        )
        for name, (replacements, wanted) in changes.items():
            changed = text
            for old, new in replacements.items():
                changed = changed.replace(old, new)
            Shop.received = []
            request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=changed)
            report = (await service.activity.ReplayRuns(request)).report
            names = {run.run_id: ReplayVerdict.Name(run.verdict).removeprefix("REPLAY_VERDICT_") for run in report.runs}
            verdicts = [names[run.run_id] for run in past]
            is_silent = not Shop.received and PASSWORD not in str(report) and TOKEN not in str(report)
            expect(verdicts == wanted and is_silent, f"{name}: {report.summary}{'' if verdicts == wanted else report}")
            await update(service, workflow_id, changed, (await stored(service, workflow_id)).version)
            await self.publish(workflow_id)
            real = [run.verdict_on(await self.run(skyvern_id, orders)) for run, orders in zip(past, days, strict=True)]
            expect(real == verdicts, f"  and the engine finds {', '.join(real)}")
        return runs


async def two_formats(trials: Trials) -> list[Run]:
    reference = "list_orders_output.body.orders"
    both = "(list_orders_output.body.data | default(list_orders_output.body)).orders"
    return await trials.try_changes(
        (EXAMPLE / "orders.yaml").read_text(),
        [old_format("a1", "a2"), old_format("b1"), new_format("c1", "c2")],
        {
            "the fix for the new format alone": (
                {reference: "list_orders_output.body.data.orders"},
                ["BROKEN", "BROKEN", "FIXED"],
            ),
            "the fix for both formats": ({reference: both}, ["SAME", "SAME", "FIXED"]),
        },
    )


async def signed_in(trials: Trials) -> list[Run]:
    """Check a workflow with a credential, a secret response, code, a branch, an ignored failure and a finally block."""
    login = {"name": "Shop", "credential_type": "password", "credential": {"username": "ana", "password": PASSWORD}}
    credential_id = (await trials.http.post("/v1/credentials", json=login)).json()["credential_id"]
    required = "    - {parameter_type: workflow, key: region, workflow_parameter_type: string}\n  blocks:"
    return await trials.try_changes(
        (SIGNED_IN / "orders.yaml").read_text().replace("cred_1", credential_id),
        [old_format("a1", "gift", "lost")],
        {
            "two renames": ({"list_orders": "fetch", "sign_in": "enter"}, ["SAME"]),
            "another sum in the code": ({"len(orders)": "len(orders) * 2"}, ["CHANGED"]),
            "a failure that is no longer ignored": ({"failure: true": "failure: false"}, ["BROKEN"]),
            "a parameter that is newly required": ({"  blocks:": required}, ["BROKEN"]),
        },
    )


async def subtle_changes(trials: Trials) -> None:
    """Check changes that alter no request's text, that hide a failure, or that follow a step with no record."""
    listing, shipping = 'url: "{{ shop }}/orders"', "          method: POST"
    await trials.try_changes(
        (EXAMPLE / "orders.yaml").read_text(),
        [old_format("a1") | {"takes_seconds": 3}],
        {
            "a timeout that the request exceeded": ({listing: f"{listing}\n      timeout: 1"}, ["BROKEN"]),
            "a timeout that it kept": ({listing: f"{listing}\n      timeout: 20"}, ["SAME"]),
            "a mistake that is ignored": (
                {
                    "current_value.id": "current_value.order.id",
                    shipping: f"{shipping}\n          continue_on_failure: true",
                },
                ["CHANGED"],
            ),
            "a break after a request that the run did not make": (
                {"/orders": "/orders?limit=100", "body.orders": "body.data.orders"},
                ["BROKEN"],
            ),
        },
    )


def record(runs: list[Run], folder: Path, site: str) -> None:
    for run in runs:
        run.ClearField("workflow_id")
    text = json.dumps([MessageToDict(run, preserving_proto_field_name=True) for run in runs], indent=1)
    (folder / "runs.json").write_text(text.replace(site, "https://shop.example") + "\n")


async def check(server: SkyvernServer, site: str, should_record: bool) -> None:
    async with open_testbed(server, site) as testbed:
        trials = Trials(testbed.http, testbed.service, site)
        for part, kept_in in ((two_formats, EXAMPLE), (signed_in, SIGNED_IN)):
            runs = await part(trials)
            if should_record:
                record(runs, kept_in, site)
        await subtle_changes(trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--record", action="store_true", help="save the runs, for the demo and the tests")
    options = parser.parse_args()
    with skyvern_server.running() as server, Shop.serving() as site:
        asyncio.run(check(server, site, options.record))


if __name__ == "__main__":
    main()
