"""Runs a random workflow until it fails, and then another version of it, against a server that counts its writes."""

import json
import random
from collections import Counter

from tests.support.repeats import held
from tests.support.replay import API, get, parameter, post, requested, workflow
from tests.support.runs import ran, run_of
from tests.support.sketch import fork, loop
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.simulation.world import Response, Result, Status
from workflow_copilot.workflow.text import WorkflowText

PATHS = ("invoices", "orders", "notes", "mails")
FAULTS = (400, 500, "Request timed out after 30 seconds", "HTTP request failed: Cannot connect to host api.example:443")


class Server:
    """A read tells how many writes its collection has had. A write that fails may have been applied all the same."""

    def __init__(self, chance):
        self.chance, self.writes, self.fault_rate = chance, Counter(), 0.3

    def answer(self, question):
        if not (request := question.request):
            return None
        name = request.url.removeprefix(API).split("/")[1]
        fault = self.chance.choice(FAULTS) if self.chance.random() < self.fault_rate else 200
        if request.method != "GET" and fault in (200, 500, FAULTS[2]):
            self.writes[name] += 1
        if isinstance(fault, str):
            return Result(status=Status.FAILED, reason=fault)
        return Response(fault, {"count": self.writes[name], "rows": [1, 2, 3][self.writes[name] :]}, {})


def random_part(chance, number):
    """One step of a workflow: a read, a write, a loop of writes, or a write under a condition."""
    name = chance.choice(PATHS)
    ask = get(f"ask{number}", f"/{name}")
    write = post(f"write{number}", f"/{name}", continue_on_failure=chance.random() < 0.2)
    rest = {"block_type": "wait", "label": f"rest{number}", "wait_sec": 1}
    test = chance.choice(
        ["urgent", "not urgent", f"ask{number}_output.body.count", f"not ask{number}_output.body.count"]
    )
    each = write | {"url": f"{API}/{name}/{{{{ current_value }}}}"}
    return chance.choice(
        [
            [ask],
            [write],
            [ask, loop(f"each{number}", f"{{{{ ask{number}_output.body.rows }}}}", each, complete_if_empty=True)],
            [ask, fork(f"if{number}", f"{{{{ {test} }}}}", write["label"], rest["label"]), write, rest],
        ]
    )


def text_of(parts):
    blocks = [block for part in parts for block in part]
    links = [{"next_block_label": block["label"]} for block in blocks[1:]] + [{}]
    linked = [
        block if "branch_conditions" in block else block | link for block, link in zip(blocks, links, strict=True)
    ]
    return workflow(*linked, parameters=[parameter("urgent", "boolean")], version=2)


def as_recorded(step):
    if step.request and "status_code" in step.output:
        status, body = step.output["status_code"], step.output["body"]
        return requested(step.label, step.request.method, step.request.url, status=status, answer=body)
    return ran(step.label, step.status.value, block_type=step.block_type, failure_reason=step.note)


def test_no_run_that_is_let_go_repeats_a_write():
    seen = Counter()
    for seed in range(500):
        chance = random.Random(seed)
        parts = [random_part(chance, number) for number in range(chance.randint(2, 4))]
        old, inputs, server = text_of(parts), {"urgent": chance.random() < 0.5}, Server(chance)
        first = simulate(WorkflowText(old).workflow, server, inputs)
        if first.outcome is not Outcome.FAILED:
            continue
        # Each part is kept, dropped, rewritten under its labels, or replaced under new ones.
        options = ([part, None, random_part(chance, n), random_part(chance, n + 10)] for n, part in enumerate(parts))
        changed = list(filter(None, map(chance.choice, options))) or parts
        chance.shuffle(changed)
        new, before = text_of(changed), server.writes.copy()
        is_held = bool(held(run_of(*map(as_recorded, first.steps), inputs_json=json.dumps(inputs)), old, new))
        server.fault_rate = 0
        simulate(WorkflowText(new).workflow, server, inputs)
        repeats = any(server.writes[name] > count for name, count in before.items())
        assert is_held or not repeats, seed
        assert before or not is_held, seed
        seen[is_held, bool(before)] += 1
    assert min(seen[True, True], seen[False, True], seen[False, False]) >= 10, seen
