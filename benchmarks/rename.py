"""The CPU time of a turn that renames a block of a workflow with 2,000 cases, beside that of a `check` of one file.

Every case names the block. So the turn rewrites the cases, runs them all on the draft, and compares each result with
that before the change. CPU counts the service and its workers, and is the median of 3 rounds, each with new cases.

- With a **warm** service, the cases were just saved, so it remembers which of them passed.
- A **cold** one was started after that, and must run them on both texts. It has run only a few other turns.
"""

import resource
import subprocess
from collections.abc import AsyncIterator
from statistics import median

from benchmarks.model import rename_message
from benchmarks.report import Finding, at_most
from benchmarks.rig import Rig, Server
from tests.support.paths import ROOT
from tests.support.service import COMMAND, environment
from tests.support.turns import send
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

MOST_ROUNDS = 3
CASES = 2000
TARGETS = {"warm": 4.8, "cold": 9}
"""The most that the turn may take, as a multiple of a `check`."""

WORKFLOW = """\
title: Book an order
workflow_definition:
  version: 2
  parameters:
    - {parameter_type: workflow, key: order, workflow_parameter_type: string}
  blocks:
    - block_type: http_request
      label: fetch
      url: https://shop.example.com/orders/{{ order }}
      next_block_label: book
    - block_type: http_request
      label: book
      method: POST
      url: https://books.example.com/totals
      body: {total: "{{ fetch_output.body.total }}"}
"""
CASE = """\
  - name: order {number}
    parameters: {{order: A{number}}}
    http:
      GET /orders/A{number}: {{body: {{total: {number}}}}}
    expect:
      path: [fetch, book]
      requests: [{{block: fetch}}, {{body: {{total: "{number}"}}}}]
"""


async def rename(rig: Rig) -> AsyncIterator[Finding]:
    """The CPU of a turn that renames a block of a workflow with 2,000 cases"""
    kind, rounds = rig.databases[0], min(rig.size.rounds, MOST_ROUNDS)
    url, times = await rig.new_database(kind), {name: [] for name in ("check", *TARGETS)}
    async with rig.service(kind, url) as service:
        workflow_ids = []
        for _ in range(rounds):
            workflow_ids.append(await _workflow_with_cases(rig, service))
            times["warm"].append(await _rename_cpu_ms(service, workflow_ids[-1]))
            times["check"].append(_check_cpu_ms())
    async with rig.service(kind, url) as service:
        for workflow_id in workflow_ids:
            times["cold"].append(await _rename_cpu_ms(service, workflow_id))
            times["check"].append(_check_cpu_ms())
    for name, target in TARGETS.items():
        yield at_most(target, f"{kind}, {name}", median(times[name]), median(times["check"]), "the CPU of a check")


async def _workflow_with_cases(rig: Rig, service: Server) -> str:
    workflows, metadata = service.stubs.workflows, service.metadata
    created = await workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW), metadata=metadata)
    cases = "cases:\n" + "".join(CASE.format(number=number) for number in rig.rng.sample(range(10_000), CASES))
    await workflows.UpdateCases(
        UpdateCasesRequest(workflow_id=created.workflow.workflow_id, yaml=cases), metadata=metadata
    )
    return created.workflow.workflow_id


async def _rename_cpu_ms(service: Server, workflow_id: str) -> float:
    """Raises unless the cases followed the rename, and all still pass."""
    before, message = service.cpu_ms(), rename_message("fetch", "get_order")
    events = await send(service.stubs, message, workflow_id=workflow_id, metadata=service.metadata)
    taken, proposal = service.cpu_ms() - before, events[-1].completed.proposal
    if proposal.replay.summary != f"{CASES:,} cases still passing" or "fetch" in proposal.cases_change.yaml:
        raise RuntimeError(f"The rename went wrong: {proposal.replay.summary}")
    return taken


def _check_cpu_ms() -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    check = [*COMMAND, "check", "examples/invoices.yaml"]
    subprocess.run(check, cwd=ROOT, env=environment(), stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1000
