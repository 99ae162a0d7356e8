"""A case beside the same run on a real Skyvern. It needs `chromium`.

The workflow lists 2 or 20 orders from a loopback API, and posts each. Skyvern is timed by its own clock, from the start
of a run to its end. Ours is the wall time of a file of 20 such cases, divided by 20: reading and checking both texts,
and running the cases in a worker. They expect the requests that the API has just received from Skyvern. Neither side
counts starting its process. Times are medians of 7 rounds that take turns.
"""

import json
import time
from collections.abc import AsyncIterator
from datetime import datetime
from statistics import median
from typing import Any

import httpx2

from benchmarks.report import Finding, progress
from benchmarks.rig import Rig
from conformance import skyvern_server
from conformance.replay import EXAMPLE, Shop, old_format
from conformance.testbed import polling
from workflow_copilot.proof.cases.suite import Suite, run_cases
from workflow_copilot.workers import cache
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import Limits

TARGET = 150
"""A case is about 200 times as fast. The rest is room for noise, which the two sides do not share."""
ORDERS = (2, 20)
CASES_IN_A_FILE = 20


async def _on_skyvern(http: httpx2.AsyncClient, skyvern_id: str, site: str, orders: dict[str, Any]) -> float:
    """Run the workflow on Skyvern, and return its time by Skyvern's own clock.

    Neither its queue nor our polling counts.
    """
    Shop.orders, Shop.received = orders, []
    request = {"workflow_id": skyvern_id, "parameters": {"shop": site}, "proxy_location": "NONE"}
    run = (await http.post("/v1/run/workflows", json=request)).raise_for_status().json()
    async for _ in polling():
        run = (await http.get(f"/v1/runs/{run['run_id']}")).json()
        if run["finished_at"]:
            break
    if run["status"] != "completed":
        raise RuntimeError(f"The run on Skyvern is {run['status']}: {run['failure_reason']}")
    return (datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["started_at"])).total_seconds()


async def _as_cases(workers: Workers, text: str, site: str, orders: dict[str, Any], number: int) -> float:
    """Return the time for each case of a file. The cases expect what the shop has just received from Skyvern."""
    requests = [{"method": method, "url": site + path, "body": body} for method, path, body in Shop.received]
    case = {"parameters": {"shop": site}, "http": {"GET /orders": {"body": orders}}}
    cases = json.dumps({"cases": [case | {"expect": {"outcome": "completed", "requests": requests}}] * CASES_IN_A_FILE})
    workflow = cache.get_text("", f"{text}# {number}\n", Limits())  # A new text, so it is read and checked afresh.
    suite = Suite(workflow, workflow.changed_to(cases))
    began = time.perf_counter()
    result = await run_cases(workers, suite)
    seconds = time.perf_counter() - began
    if not result.passed:
        raise RuntimeError(f"A case did not do what Skyvern did: {result}")
    return seconds / CASES_IN_A_FILE


async def cases(rig: Rig) -> AsyncIterator[Finding]:
    """A case beside the same run on Skyvern (the first run installs it, about 1 GB)"""
    progress("starting Skyvern")
    text, workers = (EXAMPLE / "orders.yaml").read_text(), Workers(1)
    with skyvern_server.running() as server, Shop.serving() as site:
        headers = {"x-api-key": server.key}
        async with httpx2.AsyncClient(base_url=server.url, headers=headers, timeout=60, trust_env=False) as http:
            created = (await http.post("/v1/workflows", json={"yaml_definition": text})).raise_for_status()
            skyvern_id = created.json()["workflow_permanent_id"]
            try:
                for count in ORDERS:
                    progress(f"{count} orders")
                    pairs = []
                    for number in range(min(7, rig.size.rounds) + 1):
                        orders = old_format(*(f"r{number}o{index}" for index in range(count)))
                        real = await _on_skyvern(http, skyvern_id, site, orders)
                        pairs.append((real, await _as_cases(workers, text, site, orders, number)))
                    theirs, ours = (median(each) * 1000 for each in zip(*pairs[1:], strict=True))  # The first warms up.
                    figures = f"{ours:.2f} against {theirs:,.0f} ms; target at least {TARGET}"
                    yield f"{count} orders: {theirs / ours:,.0f} times as fast ({figures})", theirs >= TARGET * ours
            finally:
                await workers.close()
