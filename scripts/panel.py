"""`make panel`: the chat panel, the service and Envoy, all on loopback, with a scratch database."""

import asyncio
import contextlib
import html
import json
import os
import shutil
import signal
import socket
import tempfile
from collections.abc import Sequence

from google.protobuf.json_format import ParseDict

from scripts import envoy
from scripts.panel_script import PanelScript
from workflow_copilot import telemetry
from workflow_copilot.client import Client
from workflow_copilot.json_input import Json
from workflow_copilot.server.app import serve
from workflow_copilot.settings import ENV_PREFIX, load_settings
from workflow_copilot.store import organizations
from workflow_copilot.testing import ScriptedModel
from workflow_copilot.v1.activity_pb2 import RecordRunRequest, Run
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest

EXAMPLES = envoy.ROOT / "examples"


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
        if script:  # With a key, this would spend tokens unasked.
            await service.resources.database.write(lambda tx: organizations.update(tx, "default", draft_fixes=True))
        await store_examples(service.address)

        program = shutil.which("envoy")
        print(f"Using {program}." if program else "There is no envoy on PATH, so this uses the tests' build from PyPI.")
        port = _free_port()
        config = envoy.configuration(port, service.address)
        add_page(config, script.messages if script else ())
        # Or another site could reach the service, by pointing a name of its own at this address.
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
    """Two workflows. One has recorded runs, of which the last failed and opens an incident."""
    async with Client(address) as client:
        for name in ("invoices.yaml", "replay/orders.yaml"):
            made = await client.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=(EXAMPLES / name).read_text()))
        for recorded in json.loads((EXAMPLES / "replay/runs.json").read_text()):
            run = ParseDict(recorded, Run(workflow_id=made.workflow.workflow_id))
            await client.activity.RecordRun(RecordRunRequest(run=run))


def add_page(config: Json, scripted_messages: Sequence[str] = ()) -> None:
    """Envoy serves the three files itself, so the page and the API have one origin."""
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
