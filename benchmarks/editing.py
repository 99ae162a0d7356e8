"""A whole turn that changes one field, beside a minimal LangGraph agent's. They take turns, on the same workflows."""

import asyncio
import contextlib
import functools
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from statistics import median

import yaml

from benchmarks.model import EDITED_FIELD, EDITED_REPLY, edit_message
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import LARGE_BLOCKS, Rig, Server
from conformance.environments import environment_with
from tests.support.service import environment
from tests.support.turns import send

LANGGRAPH = "1.2.22"
REQUIREMENTS = (f"langgraph=={LANGGRAPH}", "langchain-anthropic==1.7.10", "pyyaml")
PEER = "LangGraph"
WARM_UP_ROUNDS = 3
LINE_BYTES = 8 << 20

Editor = Callable[[str, str], Awaitable[tuple[str, str]]]
"""From a message and a workflow to the reply and the changed workflow."""


async def editing(rig: Rig) -> AsyncIterator[Finding]:
    """A whole editing turn, beside a minimal LangGraph agent's (the first run installs it)"""
    async with contextlib.AsyncExitStack() as stack:
        editors = {PEER: await stack.enter_async_context(_langgraph_agent(rig))}
        for kind in rig.databases:
            editors[kind] = functools.partial(edit_on, await stack.enter_async_context(rig.service(kind)))
        for blocks in (10, LARGE_BLOCKS, 1000):
            progress(f"{blocks:,} blocks")
            times = await compare(rig, editors, blocks)
            for kind in rig.databases:
                target = 1 if blocks == LARGE_BLOCKS else None
                yield at_most(target, f"{kind}, {blocks:,} blocks", times[kind], times[PEER], "the agent's time")


async def compare(rig: Rig, editors: dict[str, Editor], blocks: int) -> dict[str, float]:
    """Return each editor's median time in milliseconds. Raises unless each changed that field, and no other."""
    times = {name: [] for name in editors}
    for text in rig.workflows(WARM_UP_ROUNDS + 3 * rig.size.rounds, blocks):
        expected = yaml.load(text, yaml.CSafeLoader)
        block = block_to_edit(expected)
        block[EDITED_FIELD] = True
        for name in rig.rng.sample(list(editors), len(editors)):
            began = time.perf_counter()
            reply, changed = await editors[name](edit_message(block["label"]), text)
            times[name].append((time.perf_counter() - began) * 1000)
            if (reply, yaml.load(changed, yaml.CSafeLoader)) != (EDITED_REPLY, expected):
                raise RuntimeError(f"The turn on {name} did not make the change: {reply}")
    return {name: median(taken[WARM_UP_ROUNDS:]) for name, taken in times.items()}


def block_to_edit(workflow: dict) -> dict:
    top = workflow["workflow_definition"]["blocks"]
    unset = [block for block in top if not block.get(EDITED_FIELD)]
    return unset[len(unset) // 2]


async def edit_on(service: Server, message: str, text: str) -> tuple[str, str]:
    answer = (await send(service.stubs, message, workflow_yaml=text, metadata=service.metadata))[-1].completed
    return answer.message, answer.proposal.workflow_yaml


@contextlib.asynccontextmanager
async def _langgraph_agent(rig: Rig) -> AsyncIterator[Editor]:
    python = environment_with(f"langgraph-{LANGGRAPH}", *REQUIREMENTS) / "bin" / "python"
    # With LangSmith's variables it would send its traces there.
    variables = {name: value for name, value in environment(rig.model_url).items() if not name.startswith("LANG")}
    pipe, program = asyncio.subprocess.PIPE, Path(__file__).with_name("langgraph_agent.py")
    process = await asyncio.create_subprocess_exec(
        python, "-I", program, env=variables, stdin=pipe, stdout=pipe, limit=LINE_BYTES
    )

    async def edit(message: str, text: str) -> tuple[str, str]:
        process.stdin.write(json.dumps([message, text]).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    try:
        yield edit
    finally:
        process.stdin.close()
        await process.wait()
