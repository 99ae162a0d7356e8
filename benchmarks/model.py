"""The scripted model, in a process of its own so that it does not hold up the clients' clocks.

    python -m benchmarks.model FILE

It prints its URL, and saves the first request in FILE for the relay. Each user's message says how to answer it.
"""

import asyncio
import functools
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import uvloop

from workflow_copilot.testing import ScriptedModel, Step

DELTA = "some more words "


@dataclass(frozen=True)
class Pace:
    deltas: int
    delay: float = 0.2
    interval: float = 0.02

    @property
    def message(self) -> str:
        return f"Explain this workflow. (pace {self.deltas} {self.delay} {self.interval})"

    @property
    def reply(self) -> str:
        return DELTA * self.deltas


INSTANT = Pace(deltas=10, delay=0, interval=0)


@functools.cache
def _step(deltas: str, delay: str, interval: str) -> Step:
    return Step(text=DELTA * int(deltas), chunk_chars=len(DELTA), delay=float(delay), interval=float(interval))


async def serve(first_request: Path) -> None:
    def answer(request: dict) -> Step:
        if not first_request.exists():
            first_request.write_text(json.dumps(request))
        text = request["messages"][-1]["content"][-1]["text"]
        return _step(*re.findall(r"\(pace (\S+) (\S+) (\S+)\)", text)[-1])

    async with ScriptedModel(answer, record=False) as model:
        print(model.url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1])))
