"""ReplayRuns on a warm service, for 20 stored runs and for 200, beside the least that any replay of them must do.

Each run has 100 block executions: it lists 49 orders, and then reads and posts each. One text renames a block, so that
every run is SAME. Another changes what is posted, so that every run is CHANGED and its difference has to be redacted.
Each call has a new text, and no simulation is cached: every run is simulated on the text that ran and on the new one.

The reference parses each run's outputs and renders its templates in Jinja's sandbox, once for each of the two texts.
It uses no code of the service, so it follows the machine alone. Figures are CPU times, of the service with its workers,
as medians of 7 rounds that take turns with the reference. The 200 runs are replayed in the first 2 of them.
"""

import json
import time
from collections.abc import AsyncIterator
from statistics import median

from jinja2.sandbox import SandboxedEnvironment

from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import Rig, Server
from tests.support.replay import ORDERS, changed, requested, with_runs
from tests.support.runs import ran, run_of
from workflow_copilot.v1.activity_pb2 import ReplayRunsRequest, Run

SHOP = "https://shop.example"
ORDERS_IN_A_RUN = 49
TARGETS = {"same": 5, "changed": 6}
"""The most CPU that a replay may take, as a multiple of the reference's."""
SCALING_TARGET = 13
SHIP = "        - block_type: http_request\n          label: ship\n"
READ = '        - {block_type: http_request, label: read, url: "{{ shop }}/orders/{{ current_value.id }}"}\n'
WORKFLOW = changed(ORDERS, {SHIP: READ + SHIP, '"{{ current_value.id }}"\n': '"{{ read_output.body.code }}"\n'})
EDITS = {"same": {"list_orders": "fetch"}, "changed": {"body.code }}": "body.code | upper }}"}}
TEMPLATES = ("{{ shop }}/orders/{{ current_value.id }}", "{{ shop }}/ship", "{{ read_output.body.code }}")


def _run(number: int) -> Run:
    """Make a run with 100 block executions, and ids that no other run has."""
    ids = [f"r{number}o{index}" for index in range(ORDERS_IN_A_RUN)]
    blocks = [requested("list_orders", "GET", f"{SHOP}/orders", answer={"orders": [{"id": id} for id in ids]})]
    blocks.append(ran("each_order", block_type="for_loop"))
    for order in ids:
        blocks.append(requested("read", "GET", f"{SHOP}/orders/{order}", answer={"code": f"c-{order}", "items": 3}))
        blocks.append(requested("ship", "POST", f"{SHOP}/ship", {"order": f"c-{order}"}, answer={"ok": True}))
    return run_of(*blocks, run_id=f"run-{number}", status="completed", error="", inputs_json=json.dumps({"shop": SHOP}))


def _reference_ms(runs: list[Run]) -> float:
    templates = [SandboxedEnvironment().from_string(source) for source in TEMPLATES]
    began = time.process_time()
    for run in runs:
        listed, *outputs = (json.loads(block.output) for block in run.blocks if block.output)
        for order, read in 2 * list(zip(listed["body"]["orders"], outputs[::2], strict=True)):
            for template in templates:
                template.render(shop=SHOP, current_value=order, read_output=read)
    return (time.process_time() - began) * 1000


async def _replay_ms(service: Server, workflow_id: str, verdict: str, runs: int) -> tuple[float, float]:
    """Return the service's CPU time for one call, and the time at the client."""
    text = changed(WORKFLOW, EDITS[verdict]) + f"# {time.monotonic_ns()}\n"  # As a draft would be, each text is new.
    request = ReplayRunsRequest(workflow_id=workflow_id, workflow_yaml=text)
    cpu_ms, began = service.cpu_ms(), time.perf_counter()
    report = (await service.stubs.activity.ReplayRuns(request, metadata=service.metadata)).report
    wall_ms = (time.perf_counter() - began) * 1000
    if getattr(report, f"{verdict}_count") != runs:
        raise RuntimeError(f"Not all {runs} runs came out as {verdict}: {report.summary}")
    return service.cpu_ms() - cpu_ms, wall_ms


async def replay(rig: Rig) -> AsyncIterator[Finding]:
    """Replaying runs of 100 block executions, beside only rendering their templates, and ten times as many runs"""
    few, many = rig.size.replayed_runs, 10 * rig.size.replayed_runs
    runs = [_run(number) for number in range(few + many)]
    for kind in rig.databases:
        async with rig.service(kind) as service:
            small = await with_runs(service.stubs, WORKFLOW, runs[:few], service.metadata)
            large = await with_runs(service.stubs, WORKFLOW, runs[few:], service.metadata)
            for verdict, target in TARGETS.items():
                progress(f"{kind}: {verdict}")
                await _replay_ms(service, small, verdict, few)  # The workers load what a replay needs.
                rounds, long = [], []
                for number in range(min(7, rig.size.rounds)):
                    rounds.append((_reference_ms(runs[:few]), *await _replay_ms(service, small, verdict, few)))
                    if number < 2:
                        long.append((await _replay_ms(service, large, verdict, many))[0])
                reference, short, wall = map(median, zip(*rounds, strict=True))
                what = f"{kind}, {few} runs, all {verdict}, in {wall:.0f} ms, CPU"
                yield at_most(target, what, short, reference, "that of parsing and rendering alone")
                what = f"{kind}, {many} runs, all {verdict}, CPU"
                yield at_most(SCALING_TARGET, what, median(long), short, f"that of {few}")
