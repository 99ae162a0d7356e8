"""Runs a flow on real Skyvern, and saves all that Skyvern gives about the run.

A recording is a folder: workflow.json, run.json, timeline.json, artifacts.json, steps.json (by task), the artifacts
that are text in files/, and received.json, the requests that the site got.
"""

import dataclasses
import json
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2

from conformance import skyvern_server
from conformance.page_replay.flows import Flow
from conformance.page_replay.sites import Site
from conformance.simulation.engine import client_of
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, expect

RUN_SECONDS = 1800
"""How long to wait for a run. On busy cores, one browser block can take minutes."""
QUICK = {"max_screenshot_scrolls": 0}
"""Options for a run that is not timed. Scrolling for screenshots is slow, and the scripted model looks at none."""
_KEPT = ("html_", "visible_elements_", "llm_prompt", "llm_response")


@dataclasses.dataclass(frozen=True)
class Recording:
    folder: Path

    @classmethod
    def of(cls, flow: Flow, number: int, recordings: Path) -> "Recording":
        return cls(recordings / f"{flow.name}-{number + 1}")

    @property
    def exists(self) -> bool:
        return (self.folder / "run.json").exists()

    def read(self, part: str) -> Any:
        return json.loads((self.folder / f"{part}.json").read_text())

    def content_of(self, artifact: Json) -> bytes:
        return file.read_bytes() if (file := self.file_of(artifact)).exists() else b""

    def file_of(self, artifact: Json) -> Path:
        return self.folder / "files" / f"{artifact['artifact_id']}.{artifact['artifact_type']}"


def create(server: SkyvernServer, document: Json) -> str:
    with client_of(server) as client:
        return str(_ask(client, "/v1/workflows", {"json_definition": document})["workflow_permanent_id"])


def run(server: SkyvernServer, skyvern_id: str, parameters: Json, **options: object) -> Json:
    """Run a workflow to its end. It gets a Chromium of its own, so that runs can overlap and a click can download."""
    with client_of(server) as client, skyvern_server.chromium() as browser:
        request = {"workflow_id": skyvern_id, "parameters": parameters, "proxy_location": "NONE"}
        state = _ask(client, "/v1/run/workflows", request | {"browser_address": browser} | options)
        give_up = time.monotonic() + RUN_SECONDS
        while state["status"] in ("created", "queued", "running") and time.monotonic() < give_up:
            time.sleep(3)
            state = _ask(client, f"/v1/runs/{state['run_id']}")
    if state["status"] != "completed":
        expect(False, f"a run with {parameters} completes. It is {state['status']}: {state['failure_reason']}")
    return dict(state)


def record(server: SkyvernServer, skyvern_id: str, flow: Flow, number: int, site: Site, into: Recording) -> None:
    """Run a flow with one of its sets of inputs, and save the recording."""
    site.reset()
    state = run(server, skyvern_id, flow.parameters(site.url, number), **QUICK)
    with client_of(server) as client:
        timeline = _ask(client, f"/v1/runs/{state['run_id']}/timeline")
        artifacts = _ask(client, f"/v1/runs/{state['run_id']}/artifacts")
        tasks = [task for item in timeline if (task := item["block"]["task_id"])]
        parts = {
            "workflow": _ask(client, f"/v1/workflows/{skyvern_id}"),
            "timeline": timeline,
            "artifacts": artifacts,
            "steps": {task: _ask(client, f"/api/v1/tasks/{task}/steps") for task in tasks},
            "received": [dataclasses.asdict(request) for request in site.received],
            "run": state,  # The last, since it marks a recording as whole.
        }
    (into.folder / "files").mkdir(parents=True, exist_ok=True)
    for artifact in artifacts:
        if artifact["artifact_type"].startswith(_KEPT):
            content = Path(unquote(urlsplit(artifact["uri"]).path)).read_bytes()
            into.file_of(artifact).write_bytes(content)
    for name, part in parts.items():
        (into.folder / f"{name}.json").write_text(json.dumps(part, indent=1))


def _ask(client: httpx2.Client, path: str, body: Json | None = None) -> Any:
    response = client.request("GET" if body is None else "POST", path, json=body)
    if response.is_error:
        expect(False, f"Skyvern answers {path}: {response.text}")
    return response.json()
