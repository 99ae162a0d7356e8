"""What the model must write and read to change one field, and how much of that can come from the prompt cache.

The model is scripted, so this is what the tools make possible: it reads the block, sets the field, and says so.
"""

import json
import random
from collections.abc import AsyncIterator

import yaml

from benchmarks.conversion import document
from benchmarks.report import Finding, at_most
from benchmarks.rig import Rig
from tests.support.service import Process
from tests.support.turns import DONE, call, send, set_field
from workflow_copilot.testing import ScriptedModel, Step


async def model_bytes(rig: Rig) -> AsyncIterator[Finding]:
    """Bytes that the model writes and reads for a one-field change"""
    async with ScriptedModel() as model, Process(await rig.new_database("SQLite"), model.url) as service:

        async def play(text: str, steps: list[Step]) -> tuple[str, list[dict]]:
            model.requests.clear()
            model.play(*steps)
            events = await send(service, "Do not stop when that block fails", workflow_yaml=text)
            if not (changed := events[-1].completed.proposal.workflow_yaml):
                raise RuntimeError(f"The change was not proposed: {events[-1]}")
            return changed, list(model.requests)

        (small, small_edit), (large, large_edit) = _task(rig.rng, 100), _task(rig.rng, 1000)
        changed, small_requests = await play(small, small_edit)
        _, large_requests = await play(large, large_edit)
        rewrite = [call("replace_workflow", yaml=changed), DONE]
        if (await play(small, rewrite))[0] != changed:
            raise RuntimeError("The edit and the rewrite gave different workflows")

    edit_bytes, rewrite_bytes = _written(small_edit), _written(rewrite)
    figures = f"{edit_bytes:,} against {rewrite_bytes:,} bytes; target at most 1/50"
    share = rewrite_bytes / edit_bytes
    yield f"written at 100 blocks: 1/{share:.0f} of a rewrite ({figures})", share >= 50

    for what, parts in (("read", ("tools", "system", "messages")), ("read, messages alone,", ("messages",))):
        sizes = [sum(_size(r[part]) for r in turn for part in parts) for turn in (large_requests, small_requests)]
        yield at_most(3, f"{what} at 1,000 blocks", *sizes, "that at 100", "bytes")

    shares = [cached_share(*turn[at : at + 2]) for turn in (small_requests, large_requests) for at in (0, 1)]
    line = f"repeated by the next request and marked for caching: {min(shares):.0%} of a request"
    yield f"{line} (the least of {len(shares)}; target 100%)", min(shares) == 1


def _task(rng: random.Random, blocks: int) -> tuple[str, list[Step]]:
    text = document(rng, blocks)
    top = yaml.load(text, yaml.CSafeLoader)["workflow_definition"]["blocks"]
    plain = [block for block in top if "loop_blocks" not in block and not block.get("continue_on_failure")]
    label = plain[len(plain) // 2]["label"]
    return text, [call("read_blocks", labels=[label]), set_field(label, "continue_on_failure", True), DONE]


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def _written(steps: list[Step]) -> int:
    return sum(len(step.text) + sum(len(tool.name) + _size(tool.input) for tool in step.tools) for step in steps)


def cached_share(earlier: dict, later: dict) -> float:
    """Return the share of the earlier request that the later one can read from the prompt cache.

    The API's cache matches a prefix of tools, system and messages. A mark on the request covers all of it.
    """
    settings = [{name: value for name, value in request.items() if name != "messages"} for request in (earlier, later)]
    if "cache_control" not in earlier or settings[0] != settings[1]:
        return 0
    before, after = ([json.dumps(p) for p in (r["tools"], r["system"], *r["messages"])] for r in (earlier, later))
    repeated = 0
    for part, again in zip(before, after, strict=False):
        if part != again:
            break
        repeated += len(part)
    return repeated / sum(map(len, before))
