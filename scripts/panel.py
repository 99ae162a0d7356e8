"""`make panel`: runs the chat panel, the service and Envoy on loopback, with a scratch database."""

import asyncio
import contextlib
import html
import itertools
import json
import os
import re
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator, Sequence

import yaml
from google.protobuf.json_format import ParseDict

from scripts import envoy
from workflow_copilot import telemetry
from workflow_copilot.client import Client
from workflow_copilot.incidents import triage
from workflow_copilot.json_input import Json
from workflow_copilot.server.app import serve
from workflow_copilot.settings import ENV_PREFIX, load_settings
from workflow_copilot.store import organizations
from workflow_copilot.testing import ScriptedModel, Step
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, Run
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

EXAMPLES = envoy.ROOT / "examples"
PACE = {"chunk_chars": 6, "interval": 0.03}


class PanelScript:
    """Plays examples/panel/script.yaml in the model's place, choosing the scene by the user's message."""

    def __init__(self) -> None:
        script = yaml.safe_load((EXAMPLES / "panel/script.yaml").read_text())
        self.messages = list(script["scenes"])
        scenes = script["scenes"] | {triage.FIX_MESSAGE: script["fix"]}
        self._scenes = {_words(message): [_variants(step) for step in steps] for message, steps in scenes.items()}
        self._otherwise, self._refused = (Step(**PACE | script[name]) for name in ("otherwise", "refused"))

    def __call__(self, request: Json) -> Step:
        opening, *since = request["messages"]
        text = "".join(block.get("text", "") for block in opening["content"])
        asked = re.search(r"(?s)<request-\w+>(.*?)</request-", text)
        scene = self._scenes.get(_words(asked[1]), []) if asked else []
        position = sum(message["role"] == "assistant" for message in since)
        if position >= len(scene):
            return self._otherwise
        step = next(scene[position])
        was_refused = any(block.get("is_error") for block in request["messages"][-1]["content"])
        return self._refused if was_refused and not step.tools else step


def _words(message: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", message.lower()))


def _variants(step: Json | list[Json]) -> Iterator[Step]:
    """Cycle through a step's alternatives, so that a retry can get another answer than the first try."""
    return itertools.cycle(Step(**PACE | each) for each in (step if isinstance(step, list) else [step]))


async def main() -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    telemetry.configure_logs("error")

    async with contextlib.AsyncExitStack() as stack:
        script = None if os.environ.get("ANTHROPIC_API_KEY") else PanelScript()
        if script:
            print("ANTHROPIC_API_KEY is not set, so a script plays the model. Set it to talk to Claude.")
            _use_only(await stack.enter_async_context(ScriptedModel(script, record=False)))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="workflow-copilot-"))
        settings = load_settings(listen="127.0.0.1:0", database=f"sqlite:///{folder}/panel.sqlite3")
        private = dict.fromkeys(["tls_cert", "tls_key", "tls_client_ca", "organization_header", "metrics_listen"])
        service = await stack.enter_async_context(serve(settings.model_copy(update=private)))
        if script:  # With a real model, drafting fixes would spend tokens unasked.
            await service.resources.database.write(lambda tx: organizations.update(tx, "default", draft_fixes=True))
        await store_examples(service.address)

        program = shutil.which("envoy")
        print(f"Using {program}." if program else "There is no envoy on PATH, so this uses the tests' build from PyPI.")
        port = _free_port()
        config = envoy.configuration(port, service.address)
        add_page(config, script.messages if script else ())
        # Without this, another site could reach the service by pointing its own name at this address.
        envoy.virtual_host(config)["domains"] = [f"127.0.0.1:{port}", f"localhost:{port}"]
        await stack.enter_async_context(envoy.running(config, program or envoy.TESTS_BUILD))
        print(f"Ctrl-C ends it, and erases what it stored.\nOpen http://127.0.0.1:{port}", flush=True)
        await stopped.wait()


def _use_only(model: ScriptedModel) -> None:
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "SKYVERN_", ENV_PREFIX))]:
        del os.environ[name]
    os.environ.update(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="unused")
    os.environ[f"{ENV_PREFIX}MODEL_BACKOFF_SECONDS"] = "0.3"


async def store_examples(address: str) -> None:
    """Store two example workflows. The second gets recorded runs, of which the last failed and opens an incident."""
    async with Client(address) as client:
        for name in ("invoices.yaml", "replay/orders.yaml"):
            made = await client.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=(EXAMPLES / name).read_text()))
        for recorded in json.loads((EXAMPLES / "replay/runs.json").read_text()):
            run = ParseDict(recorded, Run(workflow_id=made.workflow.workflow_id))
            await client.activity.RecordRun(RecordRunRequest(run=run))


def add_page(config: Json, scripted_messages: Sequence[str] = ()) -> None:
    """Have Envoy serve the panel's three files itself, so that the page and the API have one origin."""
    panel = EXAMPLES / "panel"
    page = (panel / "index.html").read_text()
    if scripted_messages:
        page = page.replace('id="panel"', f'id="panel" data-script="{html.escape(json.dumps(scripted_messages))}"')
    files = {
        "/": ("text/html", page),
        "/main.js": ("text/javascript", (panel / "dist/main.js").read_text()),
        "/panel.css": ("text/css", (panel / "dist/panel.css").read_text()),
    }
    envoy.http(config)["route_config"]["max_direct_response_body_size_bytes"] = 4 << 20
    envoy.virtual_host(config)["routes"][:0] = [
        {
            "match": {"path": path},
            "direct_response": {"status": 200, "body": {"inline_string": text}},
            "response_headers_to_add": [{"header": {"key": "content-type", "value": f"{kind}; charset=utf-8"}}],
        }
        for path, (kind, text) in files.items()
    ]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


if __name__ == "__main__":
    asyncio.run(main())
