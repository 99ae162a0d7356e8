"""ReplayRuns on a warm service, for some runs and for ten times as many."""

import json
import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, Server
from tests.support.replay import ORDERS, changed, requested, with_runs
from tests.support.runs import ran, run_of
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest, Run

SHOP = "https://shop.example"
ORDERS_IN_A_RUN = 49
TARGET_MS = 200
SHIP = "        - block_type: http_request\n          label: ship\n"
READ = '        - {block_type: http_request, label: read, url: "{{ shop }}/orders/{{ current_value.id }}"}\n'
WORKFLOW = changed(ORDERS, {SHIP: READ + SHIP, '"{{ current_value.id }}"\n': '"{{ read_output.body.code }}"\n'})
EDITS = {"same": {"list_orders": "fetch"}, "changed": {"body.code }}": "body.code | upper }}"}}


def _run(number: int) -> Run:
    """Make a run with 100 block executions, and ids that no other run has."""
    ids = [f"r{number}o{index}" for index in range(ORDERS_IN_A_RUN)]
    blocks = [requested("list_orders", "GET", f"{SHOP}/orders", answer={"orders": [{"id": id} for id in ids]})]
    blocks.append(ran("each_order", block_type="for_loop"))
    for order in ids:
        blocks.append(requested("read", "GET", f"{SHOP}/orders/{order}", answer={"code": f"c-{order}", "items": 3}))
        blocks.append(requested("ship", "POST", f"{SHOP}/ship", {"order": f"c-{order}"}, answer={"ok": True}))
    return run_of(*blocks, run_id=f"run-{number}", status="completed", error="", inputs_json=json.dumps({"shop": SHOP}))


async def _milliseconds(service: Server, workflow_id: str, verdict: str, runs: int, rounds: int) -> float:
    times = []
    for number in range(rounds + 1):
        text = changed(WORKFLOW, EDITS[verdict]) + f"# {number}\n"  # As a draft would be, each text is new.
        request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=text)
        began = time.perf_counter()
        report = (await service.stubs.activity.ReplayRuns(request, metadata=service.metadata)).report
        times.append((time.perf_counter() - began) * 1000)
        if getattr(report, f"{verdict}_count") != runs:
            raise RuntimeError(f"Not all {runs} runs came out as {verdict}: {report.summary}")
    return median(times[1:])


async def replay(rig: Rig) -> AsyncIterator[Finding]:
    """Replaying runs of 100 block executions, and ten times as many"""
    few, many = rig.size.replayed_runs, 10 * rig.size.replayed_runs
    for kind in rig.databases:
        async with rig.service(kind) as service:
            small = await with_runs(service.stubs, WORKFLOW, map(_run, range(few)), service.metadata)
            large = await with_runs(service.stubs, WORKFLOW, map(_run, range(few, few + many)), service.metadata)
            for verdict in EDITS:
                progress(f"{kind}: {verdict}")
                short = await _milliseconds(service, small, verdict, few, rig.size.rounds)
                long = await _milliseconds(service, large, verdict, many, rig.size.burst_rounds)
                yield f"{kind}, {few} runs, all {verdict}: {short:.0f} ms; target under {TARGET_MS}", short < TARGET_MS
                yield at_most(12, f"{kind}, {many} runs, all {verdict}", long, short, f"that of {few}")
