"""The inputs of the table: an organization with a Skyvern account and a history, generated at a given scale."""

import random
import string
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from google.protobuf.message_factory import GetMessageClass

from benchmarks import account_workflows
from benchmarks.conversion import document
from tests.support.access import METHODS
from tests.support.account import TEMPLATE, failing
from tests.support.admin import OPERATOR
from tests.support.replay import completed, requested
from tests.support.reruns import INVOICES, went
from tests.support.runs import verdict
from tests.support.service import Stubs
from tests.support.skyvern import KEY, FakeSkyvern, ago
from tests.support.turns import DONE, HANG, set_field
from workflow_copilot.testing import Step
from workflow_copilot.v1 import admin_pb2
from workflow_copilot.workflow import load

ADMIN = admin_pb2.DESCRIPTOR.services_by_name["AdminService"]
RPCS = {method.name: method for method in [*METHODS, *ADMIN.methods]}


@dataclass(frozen=True)
class Scale:
    """How much of each thing a scene has. The defaults are the small input."""

    blocks: int = 10
    workflows: int = 2
    versions: int = 2
    releases: int = 2
    cases: int = 2
    runs: int = 4
    new_runs: int = 2
    incidents: int = 1
    turns: int = 1
    passwords: int = 10
    keys: int = 2


LARGE = Scale(
    blocks=1000,
    workflows=500,
    versions=200,
    releases=10,
    cases=500,
    runs=2000,
    new_runs=200,
    incidents=50,
    turns=200,
    passwords=20_000,
    keys=200,
)


class Model:
    """Answers a turn with the next of its `steps`, and has a last word when none is left."""

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def __call__(self, request: dict) -> Step:
        if "tools" not in request:  # A run is to be explained.
            return verdict()
        return self.steps.pop(0) if self.steps else DONE


@dataclass
class Scene:
    """One organization. After `fill` it has these, each as large as its scale says:

    - `big`, a workflow with many blocks and releases, and `chain`, one whose blocks all ran in `long_run_id`
    - `busy`, a workflow of three blocks with many versions and runs. Most failed, and are in `incident_id`
    - workflows that have an incident with a fix that waits, and spare ones
    - `chat_id`, a chat of many turns
    """

    name: str
    scale: Scale
    rng: random.Random
    service: Stubs
    skyvern: FakeSkyvern
    model: Model
    folder: Path
    environment: dict[str, str]
    """That of its commands."""
    key: str = ""
    answers: dict[str, Any] = field(default_factory=dict)
    """The latest answer of each RPC, from which later calls take their ids."""

    def start(self, rpc: str, **fields: Any) -> Any:
        method = RPCS[rpc]
        path = f"/{method.containing_service.full_name}/{rpc}"
        request, response = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
        kind = self.service.channel.unary_stream if method.server_streaming else self.service.channel.unary_unary
        metadata = OPERATOR if method.containing_service is ADMIN else [("x-api-key", self.key)]
        return kind(path, request.SerializeToString, response.FromString)(request(**fields), metadata=metadata)

    async def call(self, rpc: str, **fields: Any) -> Any:
        """Call an RPC, and return its answer, or the last message of its stream."""
        started = self.start(rpc, **fields)
        self.answers[rpc] = [one async for one in started][-1] if RPCS[rpc].server_streaming else await started
        return self.answers[rpc]

    # What is stored before anything is timed

    async def fill(self) -> None:
        scale = self.scale
        settings = {"skyvern_url": self.skyvern.url, "skyvern_key": KEY}
        await self.call("UpdateOrganization", organization=self.name, settings=settings)
        keys = [(await self.call("CreateKey", organization=self.name)).secret for _ in range(scale.keys)]
        self.key, self.spare_key = keys[:2]

        self.big = await self._import(self.in_skyvern())
        self.busy = await self._import(self.skyvern.save(load(INVOICES)))
        broken = [await self._import(self.in_skyvern(max(scale.blocks // 10, 10))) for _ in range(scale.incidents)]
        for number in range(scale.workflows - len(broken)):
            await self._import(self.in_skyvern(10, title=f"Spare {number}"))
        for _ in range(scale.versions - 1):
            await self.call("UpdateWorkflow", **await self.base(self.busy), yaml=f"{INVOICES}# {self.word()}\n")
        for _ in range(scale.releases - 1):
            self.skyvern.save(load(self.big.yaml) | {"title": self.word()}, self.big.skyvern_link.skyvern_workflow_id)
        await self.call("ImportWorkflow", skyvern_workflow_id=self.big.skyvern_link.skyvern_workflow_id, base_version=1)

        self.add_runs(scale.runs)
        for workflow in broken:
            self._add_run(workflow, failing(TEMPLATE, first_label(workflow.yaml)))
        await self.call("SyncRuns", explain=True)
        self.incident_id = await self._incident_of(self.busy)
        for workflow in broken:
            await self.turn(edit(workflow.yaml), incident_id=await self._incident_of(workflow))

        self.chain = (await self.call("CreateWorkflow", yaml=self.chain_text())).workflow
        self.long_run_id = (await self.call("RecordRun", run=self.long_run())).run.run_id
        self.chat_id = (await self.turn(workflow_yaml=self.text(10))).chat_id
        for _ in range(scale.turns - 1):
            await self.turn(chat_id=self.chat_id)

    async def _import(self, skyvern_id: str) -> Any:
        return (await self.call("ImportWorkflow", skyvern_workflow_id=skyvern_id)).workflow

    async def _incident_of(self, workflow: Any) -> str:
        return (await self.call("ListIncidents", workflow_id=workflow.workflow_id)).incidents[0].incident_id

    def add_runs(self, count: int) -> None:
        """Have Skyvern run `busy`, each time for a new order."""
        for number in range(count):
            order = self.word()
            self._add_run(self.busy, went(order, "read" if number >= count / 10 else ""), order=order)

    def _add_run(self, workflow: Any, reading: Any, **parameters: str) -> None:
        run_id = self.skyvern.add_run(workflow.skyvern_link.skyvern_workflow_id, reading, parameters=parameters)
        self.skyvern.runs[run_id].started_at = self.skyvern.runs[run_id].finished_at = ago()

    # New inputs, which no cache has seen

    def word(self) -> str:
        return "".join(self.rng.choices(string.ascii_lowercase, k=10))

    def text(self, blocks: int = 0) -> str:
        return document(self.rng, blocks or self.scale.blocks)

    def in_skyvern(self, blocks: int = 0, **settings: str) -> str:
        """Save a new workflow in Skyvern. It has only common blocks, since the scripted one cannot convert all."""
        workflow = account_workflows.workflow(self.rng, len(self.skyvern.versions), blocks or self.scale.blocks)
        return self.skyvern.save(workflow | settings)

    def chain_text(self) -> str:
        """Generate a workflow that a simulation runs to its end, which one of all block types would not."""
        blocks = [
            {"block_type": "http_request", "label": f"get_{number}", "url": f"https://shop.test/{self.word()}"}
            for number in range(self.scale.blocks)
        ]
        return yaml.dump({"title": self.word(), "workflow_definition": {"parameters": [], "blocks": blocks}})

    def long_run(self) -> Any:
        blocks = load(self.chain.yaml)["workflow_definition"]["blocks"]
        ran = [requested(block["label"], "GET", block["url"], answer={"code": self.word()}) for block in blocks]
        return completed(*ran, run_id=self.word(), workflow_id=self.chain.workflow_id, workflow_version=1)

    def cases(self) -> str:
        """Generate cases that `busy` passes."""
        cases = [
            {"name": order, "parameters": {"order": order}, "expect": {"outcome": "completed"}}
            | {"http": {f"GET /orders/{order}": {}, "POST /invoices": {}, f"GET /invoices/{order}": {}}}
            for order in (self.word() for _ in range(self.scale.cases))
        ]
        return yaml.dump({"cases": cases}, Dumper=yaml.CSafeDumper)

    def passwords(self) -> dict[str, Any]:
        letters = string.ascii_letters + string.digits + "!#&"
        rows = (f"{self.word()},{''.join(self.rng.choices(letters, k=16))}\n" for _ in range(self.scale.passwords))
        return {"name": "accounts.csv", "content": f"username,password\n{''.join(rows)}".encode()}

    def file(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    async def base(self, workflow: Any) -> dict[str, Any]:
        """Return the fields with which a request names a workflow's latest version."""
        latest = (await self.call("GetWorkflow", workflow_id=workflow.workflow_id)).workflow
        return {"workflow_id": latest.workflow_id, "base_version": latest.version}

    async def turn(self, *steps: Step, **fields: Any) -> Any:
        self.model.steps = list(steps)
        return await self.call("SendMessage", message="Do not stop when the first block fails", **fields)

    async def proposal(self) -> str:
        text = self.text()
        return (await self.turn(edit(text), workflow_yaml=text)).completed.proposal.proposal_id

    async def ended_turn(self, *steps: Step) -> str:
        return (await self.turn(*steps, workflow_yaml=self.text())).turn_id

    async def running_turn(self) -> str:
        self.model.steps = [HANG]
        events: AsyncIterator[Any] = self.start("SendMessage", message="Explain it", workflow_yaml=self.text())
        return await anext(event.turn_id async for event in events if event.HasField("text_delta"))


def first_label(text: str) -> str:
    return load(text)["workflow_definition"]["blocks"][0]["label"]


def edit(text: str) -> Step:
    return set_field(first_label(text), "model", {"model_name": "another"})


def reworded(text: str) -> str:
    """Change a harmless field in every third block."""
    workflow = load(text)
    for block in workflow["workflow_definition"]["blocks"][::3]:
        block["ignore_workflow_system_prompt"] = not block.get("ignore_workflow_system_prompt")
    return yaml.dump(workflow, Dumper=yaml.CSafeDumper, sort_keys=False)
