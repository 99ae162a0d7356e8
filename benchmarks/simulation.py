"""How a simulation's time grows with the steps that it takes.

There are three shapes: a chain of 200 and 2,000 requests, nested loops of 900 and 9,000 steps, and a code block in a
loop of 100 and 1,000 passes. Each request has its own answer in the case. Times are medians of 5 rounds that take
turns, in this process, with the workflow read and its templates compiled.
"""

import gc
import json
import time
from collections.abc import AsyncIterator, Callable
from statistics import median
from typing import Any

from benchmarks.report import Finding, at_most
from benchmarks.rig import Rig
from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import Limits, read_workflow
from workflow_copilot.workflow.simulation.cases.case import simulate_case
from workflow_copilot.workflow.simulation.cases.reading import read_case
from workflow_copilot.workflow.simulation.steps import Outcome

TARGET = 1.5
ROOMY = Limits(max_bytes=1 << 24)

Sample = tuple[str, dict[str, Any]]
"""A workflow and its case."""


def _send(label: str, item: str, **fields: Any) -> dict[str, Any]:
    url, body = f"https://shop.example/orders/{{{{ {item} }}}}", {"id": f"{{{{ {item} | json }}}}"}
    return dict(block(label, "http_request", method="POST", url=url, body=body, **fields))


def _answers(count: int) -> dict[str, Any]:
    return {f"POST /orders/{n}": {"body": {"next": n + 1}} for n in range(count)}


def chain(steps: int) -> Sample:
    """Make a workflow in which each request takes its URL from the answer to the one before."""
    blocks = [_send(f"b{n}", f"b{n - 1}_output.body.next" if n else "0") for n in range(steps)]
    return workflow(*blocks), {"http": _answers(steps)}


def loops(steps: int) -> Sample:
    """Make two nested loops around a branch and a request, each of which has an answer of its own."""
    inner = loop("rows", "current_value", fork("test", "{{ current_value >= 0 }}", "send", None))
    inner["loop_blocks"].append(_send("send", "current_value"))
    pages = [list(range(start, start + 12)) for start in range(0, steps // 25 * 12, 12)]
    text = workflow(loop("pages", "ids", inner), parameters=[parameter("ids", kind="json")])
    return text, {"parameters": {"ids": pages}, "http": _answers(len(pages) * 12)}


def code(steps: int) -> Sample:
    """Make a loop with a code block in each pass, with the item written into the code."""
    double = block("double", "code", code="return {'twice': {{ current_value }} * 2}")
    text = workflow(loop("each", "ids", double), parameters=[parameter("ids", kind="json")])
    return text, {"parameters": {"ids": [n % 10 for n in range(steps)]}}


def timer(sample: Sample) -> Callable[[], float]:
    """Make a function that times a step. It is wall time, since code runs in another process."""
    text, written = sample
    read = read_workflow(text, limits=ROOMY)
    case = read_case(json.dumps(written), read, limits=ROOMY)
    simulate_case(read, case)  # This compiles the templates.

    def seconds_a_step() -> float:
        gc.collect()
        gc.freeze()  # Otherwise the long run would pay for collections of all that earlier rows left in this process.
        started = time.perf_counter()
        simulation = simulate_case(read, case)
        seconds = time.perf_counter() - started
        gc.unfreeze()
        assert simulation.outcome is Outcome.COMPLETED, simulation.message
        return seconds / len(simulation.steps)

    return seconds_a_step


async def simulation(rig: Rig) -> AsyncIterator[Finding]:
    """A simulation's time for each step, at ten times the steps"""
    shapes: list[tuple[Callable[[int], Sample], int]] = [(chain, 200), (loops, 900), (code, 100)]
    for shape, steps in shapes:
        few = steps if rig.size.rounds > 1 else 25
        long, short = timer(shape(10 * few)), timer(shape(few))
        pairs = [(long(), short()) for _ in range(min(5, rig.size.rounds))]
        large, small = (median(each) * 1e6 for each in zip(*pairs, strict=True))
        yield at_most(TARGET, f"{shape.__name__}, {10 * few:,} steps", large, small, f"a step of {few:,}", "µs")
