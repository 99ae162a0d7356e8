"""A noisy organization, in a process of its own so that it does not hold up the calm one's clock.

    python -m benchmarks.noise FILE

FILE is JSON with an address, keys and the name of a load. It prints a line when the load is under way, and keeps a
count of how its calls ended in FILE.ended. A refused call is sent again after 0.1 seconds.

Each safeguard of the event loop has a load that needs it. The last column is a calm turn's median with that safeguard
edited out, as a multiple of the quiet one. Most are from short runs on busy cores, so only their order of size counts.

    Safeguard                                             Load            Without it
    300 calls a second                                    small_calls     28
    30 MB of answers a second                             large_answers   4
    20 new turns a second                                 turns           3.5
    A request is read only once its call is admitted      huge_requests   40, and 2.7 GB of memory
    After a refusal for size, requests are refused unread huge_requests   27
    A request's bytes still count after its call ends     huge_requests   13 for the worst turn, against 7
    The watchers of one turn take turns                   watchers        337
"""

import asyncio
import json
import os
import random
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

import grpc
import uvloop
from google.protobuf.message import Message

from benchmarks.conversion import document
from benchmarks.model import INSTANT, Pace
from tests.support.sketch import ENDLESS
from workflow_copilot.client import CallError
from workflow_copilot.v1 import activity_pb2, conversion_pb2, copilot_pb2, turn_pb2, workflow_pb2

Call = Callable[[], Awaitable[object]]


def workflow(*blocks: dict, parameters: tuple[dict, ...] = ()) -> str:
    return json.dumps({"title": "Noise", "workflow_definition": {"parameters": parameters, "blocks": blocks}}, indent=1)


def navigation(label: str, goal: str) -> dict:
    return {"block_type": "navigation", "label": label, "url": "https://shop.example", "navigation_goal": goal}


def nested_aliases() -> str:
    """A few hundred bytes that stand for a huge text, with U+2029 where a space would be."""
    levels = [f"l{n}: &l{n} [" + ",".join([f"\u2029*l{n - 1}"] * 8) + "]" for n in range(1, 7)]
    return "\n".join(["l0: &l0 [a]", *levels, "title: Noise", "workflow_definition: {blocks: *l5}"])


def many_renames() -> conversion_pb2.EditYamlRequest:
    text = workflow(navigation("b0", "Open it"), navigation("last", "{{ b0_output }} " * 4000))
    edits = [{"rename_block": {"label": f"b{n}", "new_label": f"b{n + 1}"}} for n in range(80)]
    return conversion_pb2.EditYamlRequest(yaml=text, edits=edits)


class Noise:
    """Each public method prepares a load, and returns the calls that are then each repeated for good."""

    def __init__(self, address: str, keys: list[str]) -> None:
        self._channel = grpc.aio.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
        self._keys = keys
        self._rng = random.Random(0)

    def _unary(self, method: str, request: Message, key: int = 0, timeout: float | None = None) -> Call:
        call, body = self._channel.unary_unary(f"/workflow_copilot.v1.{method}"), request.SerializeToString()
        return lambda: call(body, metadata=[("x-api-key", self._keys[key])], timeout=timeout)

    def _open(self, method: str, request: Message) -> grpc.aio.UnaryStreamCall:
        call = self._channel.unary_stream(f"/workflow_copilot.v1.CopilotService/{method}")
        return call(request.SerializeToString(), metadata=[("x-api-key", self._keys[0])])

    def _stream(self, method: str, request: Message) -> Call:
        async def read_all() -> None:
            async for _ in self._open(method, request):
                pass

        return read_all

    async def _create(self, text: str) -> str:
        answer = await self._unary("WorkflowService/CreateWorkflow", workflow_pb2.CreateWorkflowRequest(yaml=text))()
        return workflow_pb2.CreateWorkflowResponse.FromString(answer).workflow.workflow_id

    async def aliases(self) -> list[Call]:
        return [
            self._unary("ConversionService/ConvertYaml", conversion_pb2.ConvertYamlRequest(yaml=nested_aliases()))
        ] * 4

    async def broken_texts(self) -> list[Call]:
        text = "title: Noise\nworkflow_definition:\n  blocks:\n" + "  - label: a: {{ b }}: 'c\n\t x: [\n" * 150
        request = conversion_pb2.ConvertYamlRequest(yaml=text, repair_mode="REPAIR_MODE_BEST_EFFORT")
        return [self._unary("ConversionService/ConvertYaml", request)] * 4

    async def renames(self) -> list[Call]:
        return [self._unary("ConversionService/EditYaml", many_renames())] * 4

    async def endless_templates(self, key: int = 0) -> list[Call]:
        request = conversion_pb2.DryRunRequest(yaml=workflow(navigation("open", ENDLESS)))
        return [self._unary("ConversionService/DryRun", request, key)] * 4

    async def two_organizations(self) -> list[Call]:
        return await self.endless_templates(0) + await self.endless_templates(1)

    async def abandoned_calls(self) -> list[Call]:
        return [self._unary("ConversionService/EditYaml", many_renames(), timeout=0.1)] * 4

    async def huge_requests(self) -> list[Call]:
        return [
            self._unary("ConversionService/ConvertYaml", conversion_pb2.ConvertYamlRequest(yaml="x" * 15_000_000))
        ] * 40

    async def watchers(self) -> list[Call]:
        request = copilot_pb2.SendMessageRequest(message=Pace(600).message, workflow_yaml=document(self._rng, 10))
        started = turn_pb2.TurnEvent.FromString(await self._open("SendMessage", request).read())
        return [self._stream("WatchTurn", copilot_pb2.WatchTurnRequest(turn_id=started.turn_id))] * 1000

    async def small_calls(self) -> list[Call]:
        request = workflow_pb2.GetWorkflowRequest(workflow_id=await self._create(document(self._rng, 10)))
        return [self._unary("WorkflowService/GetWorkflow", request)] * 500

    async def large_answers(self) -> list[Call]:
        request = workflow_pb2.GetWorkflowRequest(workflow_id=await self._create("title: Noise\n#" + "x" * 1_000_000))
        return [self._unary("WorkflowService/GetWorkflow", request)] * 50

    async def turns(self) -> list[Call]:
        requests = (
            copilot_pb2.SendMessageRequest(message=INSTANT.message, workflow_yaml=document(self._rng, 100))
            for _ in range(50)
        )
        return [self._stream("SendMessage", request) for request in requests]

    async def deletions(self) -> list[Call]:
        async def fill_and_delete() -> None:
            name = await self._create("title: Noise")
            for version in range(1, 100):
                text = f"# {version}" + " " * 1_000_000
                update = workflow_pb2.UpdateWorkflowRequest(workflow_id=name, base_version=version, yaml=text)
                await self._unary("WorkflowService/UpdateWorkflow", update)()
            await self._unary("WorkflowService/DeleteWorkflow", workflow_pb2.DeleteWorkflowRequest(workflow_id=name))()

        return [fill_and_delete]

    async def digests(self) -> list[Call]:
        secrets = [f"Sign in with password: {self._rng.randbytes(12).hex()}" for _ in range(250)]
        name = await self._create(workflow(*(navigation(f"b{n}", goal) for n, goal in enumerate(secrets))))
        blocks = [{"label": f"b{n}", "status": "RUN_STATUS_COMPLETED", "output": "a page " * 2000} for n in range(250)]
        run = activity_pb2.Run(workflow_id=name, status="RUN_STATUS_COMPLETED", blocks=blocks)
        request = activity_pb2.GenerateActivityStatusRequest(run=run, force=True)
        return [self._unary("ActivityService/GenerateActivityStatus", request)] * 4


LOADS = [name for name in vars(Noise) if not name.startswith("_")]
WITHOUT_THE_STORE = LOADS[: LOADS.index("huge_requests")]
"""These only keep the workers busy, so it makes no difference to them which database the service has."""


async def _repeat(call: Call, ended: Counter) -> None:
    while True:
        try:
            await call()
            ended["OK"] += 1
        except grpc.aio.AioRpcError as raw:
            error = CallError(raw)
            ended[error.reason or error.code.name] += 1
            await asyncio.sleep(0.1 if error.retry_after else 0)  # It does not wait as long as it is asked to.


async def make_noise(file: Path) -> None:
    order, ended = json.loads(file.read_text()), Counter()
    calls = await getattr(Noise(order["address"], order["keys"]), order["load"])()
    async with asyncio.TaskGroup() as group:
        for call in calls:
            group.create_task(_repeat(call, ended))
        print("under way", flush=True)
        while True:
            file.with_suffix(".new").write_text(json.dumps(ended))
            file.with_suffix(".new").replace(file.with_suffix(".ended"))
            await asyncio.sleep(0.1)


if __name__ == "__main__":
    os.nice(5)  # A real one has a machine of its own.
    uvloop.run(make_noise(Path(sys.argv[1])))
