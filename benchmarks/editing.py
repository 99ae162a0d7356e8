"""A whole turn that changes one field, beside that of a deployed LangGraph agent (see `langgraph_agent`).

The model answers at once: it sets one field, and then says so. A turn is timed at the client, from the request to the
changed workflow, and each result is compared with the expected one. Each round is a chat of two turns on a newly
generated workflow, and the servers take turns. Times are medians of 27 rounds.

- The first turn sends a **new text**, which the service must store, read and check.
- Its proposal is accepted, off the clock. The second turn sends only a message, and edits the **stored workflow**.
  The cache is warm: a worker still holds that version, read and checked, as it does for five minutes. A stored workflow
  that has left the cache must be read again, like a new text.

In both turns the service also checks the changed text, keeps comments and layout, and looks for risks. So it cannot
be much faster than the agent: one check costs more than the agent's loading and dumping with libyaml, and
both pay for two calls through the same SDK and for several commits.
"""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Protocol

import httpx2
import yaml

from benchmarks.model import EDITED_FIELD, EDITED_REPLY, edit_message
from benchmarks.report import Finding, at_most, progress
from benchmarks.rig import LARGE_BLOCKS, ORDINARY_BLOCKS, Rig, Server
from conformance.environments import environment_with
from tests.support.service import environment
from tests.support.turns import send
from workflow_copilot.copilot.agent.prompt import system_prompt
from workflow_copilot.v1.copilot_pb2 import AcceptProposalRequest

LANGGRAPH = "1.2.22"
REQUIREMENTS = (
    f"langgraph=={LANGGRAPH}",
    "langgraph-checkpoint-sqlite==3.2.0",
    "langchain-anthropic==1.7.10",
    "fastapi==0.170.9",
    "uvicorn[standard]==0.58.0",
    "pyyaml",
)
PEER = "LangGraph"
WARM_UP_ROUNDS = 3
NEW, STORED = "a new text", "stored and cached"
TARGETS = {
    ORDINARY_BLOCKS: {NEW: {"SQLite": 1.35, "PostgreSQL": 1.8}, STORED: {"SQLite": 1.25, "PostgreSQL": 1.7}},
    LARGE_BLOCKS: {NEW: {"SQLite": 1.85, "PostgreSQL": 2.2}, STORED: {"SQLite": 1.35, "PostgreSQL": 1.75}},
    1000: {NEW: {"SQLite": 2.4, "PostgreSQL": 2.6}, STORED: {"SQLite": 1.6, "PostgreSQL": 1.8}},
}
"""The most that a turn may take, as a multiple of the agent's: what holds, with about a quarter more for noise.

At 1,000 blocks the agent's own median is about 165 ms in some runs and 260 in others, so those allow for the lower.
"""


class Editor(Protocol):
    async def edit(self, message: str, text: str) -> tuple[str, str]:
        """Return the reply and the changed workflow. A `text` starts a new chat, and "" goes on with the last one."""

    async def accept(self) -> None:
        """Store the last change."""


@dataclass
class Service:
    server: Server
    chat_id: str = ""
    proposal_id: str = ""

    async def edit(self, message: str, text: str) -> tuple[str, str]:
        fields = {"workflow_yaml": text} if text else {"chat_id": self.chat_id}
        last = (await send(self.server.stubs, message, metadata=self.server.metadata, **fields))[-1]
        self.chat_id, self.proposal_id = last.chat_id, last.completed.proposal.proposal_id
        return last.completed.message, last.completed.proposal.workflow_yaml

    async def accept(self) -> None:
        request = AcceptProposalRequest(proposal_id=self.proposal_id)
        await self.server.stubs.copilot.AcceptProposal(request, metadata=self.server.metadata)


@dataclass
class Agent:
    client: httpx2.AsyncClient
    chat_id: str = ""

    async def edit(self, message: str, text: str) -> tuple[str, str]:
        if text:
            self.chat_id = uuid.uuid4().hex
        response = await self.client.post(f"/chats/{self.chat_id}", json={"message": message, "workflow": text})
        *pieces, last = map(json.loads, response.raise_for_status().content.splitlines())
        return "".join(piece["text"] for piece in pieces), last["workflow"]

    async def accept(self) -> None:
        """Do nothing, since the agent's checkpoint has the change already."""


async def editing(rig: Rig) -> AsyncIterator[Finding]:
    """A whole editing turn, beside a deployed LangGraph agent's (the first run installs it)"""
    async with contextlib.AsyncExitStack() as stack:
        editors: dict[str, Editor] = {PEER: await stack.enter_async_context(langgraph_agent(rig))}
        for kind in rig.databases:
            editors[kind] = Service(await stack.enter_async_context(rig.service(kind)))
        for blocks, targets in TARGETS.items():
            progress(f"{blocks:,} blocks")
            times = await compare(rig, editors, blocks)
            for turn, by_database in targets.items():
                for kind in rig.databases:
                    what = f"{kind}, {blocks:,} blocks, {turn}"
                    yield at_most(by_database[kind], what, times[kind, turn], times[PEER, turn], "the agent's time")


async def compare(rig: Rig, editors: dict[str, Editor], blocks: int) -> dict[tuple[str, str], float]:
    """Return the median milliseconds by editor and kind of turn. Raises unless each changed its field, and no other."""
    times = {(name, turn): [] for name in editors for turn in (NEW, STORED)}
    for _ in range(WARM_UP_ROUNDS + 3 * rig.size.rounds):
        text, expected = _workflow_for_two_edits(rig, blocks)
        for turn in (NEW, STORED):
            block = block_to_edit(expected)
            block[EDITED_FIELD] = True
            for name in rig.rng.sample(list(editors), len(editors)):
                began = time.perf_counter()
                reply, changed = await editors[name].edit(edit_message(block["label"]), text if turn == NEW else "")
                times[name, turn].append((time.perf_counter() - began) * 1000)
                await editors[name].accept()
                if (reply, yaml.load(changed, yaml.CSafeLoader)) != (EDITED_REPLY, expected):
                    raise RuntimeError(f"The turn on {name} did not make the change: {reply}")
    return {key: median(taken[WARM_UP_ROUNDS:]) for key, taken in times.items()}


def _workflow_for_two_edits(rig: Rig, blocks: int) -> tuple[str, dict]:
    while True:
        (text,) = rig.workflows(1, blocks)
        if len(_editable_blocks(workflow := yaml.load(text, yaml.CSafeLoader))) >= 2:
            return text, workflow


def _editable_blocks(workflow: dict) -> list[dict]:
    return [block for block in workflow["workflow_definition"]["blocks"] if not block.get(EDITED_FIELD)]


def block_to_edit(workflow: dict) -> dict:
    unset = _editable_blocks(workflow)
    return unset[len(unset) // 2]


@contextlib.asynccontextmanager
async def langgraph_agent(rig: Rig) -> AsyncIterator[Agent]:
    python = environment_with(f"langgraph-server-{LANGGRAPH}", *REQUIREMENTS) / "bin" / "python"
    # With LangSmith's variables it would send its traces there.
    variables = {name: value for name, value in environment(rig.model_url).items() if not name.startswith("LANG")}
    program, prompt = Path(__file__).with_name("langgraph_agent.py"), rig.folder / "prompt.txt"
    prompt.write_text(system_prompt(simulator_tools=True))
    process = await asyncio.create_subprocess_exec(
        python, "-I", program, prompt, rig.folder / "agent.sqlite3", env=variables, stdout=asyncio.subprocess.PIPE
    )
    try:
        if not (url := (await process.stdout.readline()).decode().strip()):
            raise RuntimeError("The LangGraph agent did not start")
        async with httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False) as client:
            yield Agent(client)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
