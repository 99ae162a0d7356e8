"""Runs a workflow on real Skyvern, against a loopback API that plays a case's answers."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx2

from conformance.skyvern_server import SkyvernServer

Json = dict[str, Any]

PATIENCE_SECONDS = 600
HEADERS = {"Content-Type": "application/json"}
"""All that the API answers with."""


class NotRun(Exception):
    """Skyvern refused the workflow or its parameters."""


@dataclass(frozen=True)
class RealRun:
    outcome: str
    blocks: list[Json]
    """From the timeline, oldest first."""
    requests: list[Json]
    """As the API received them."""


class Api(ThreadingHTTPServer):
    """It goes by method and path, with the whole query if a key has it, and shares no code with the simulator."""

    def __init__(self, http: Json) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {key: list(given) if isinstance(given, list) else [given] for key, given in http.items()}
        self.received: list[Json] = []


class _Handler(BaseHTTPRequestHandler):
    server: Api

    def answer(self) -> None:
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name: value.encode("latin-1").decode() for name, value in self.headers.items() if name[:2] == "X-"}
        request = {"method": self.command, "url": self.server.url + self.path, "headers": headers}
        if self.path.startswith(("/page", "/favicon.ico")):  # The browser's, and not a block's.
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<h1>A page</h1>")
            return
        self.server.received.append(request | {"body": _body(sent)})
        known = self.server.answers
        by_path = known.get(f"{self.command} {urlsplit(self.path).path}", [{}])
        answers = known.get(f"{self.command} {self.path}", by_path)
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if "fails" in answer:
            self.wfile.write(b"no answer\r\n\r\n")
            return
        body = json.dumps(answer["body"]).encode() if "body" in answer else b""
        self.send_response_only(answer.get("status", 200))
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_: object) -> None:
        pass


def _body(sent: bytes) -> Any:
    try:
        return json.loads(sent) if sent else None
    except ValueError:
        return {name: texts if texts[1:] else texts[0] for name, texts in parse_qs(sent.decode(), True).items()}


@contextlib.contextmanager
def serving(http: Json) -> Iterator[Api]:
    with Api(http) as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        try:
            yield api
        finally:
            api.shutdown()


def run(server: SkyvernServer, text: str, parameters: Json, api: Api) -> RealRun:
    """Raises NotRun."""
    with httpx2.Client(base_url=server.url, headers={"x-api-key": server.key}, timeout=120, trust_env=False) as client:
        saved = _post(client, "/v1/workflows", {"yaml_definition": text})
        request = {"workflow_id": saved["workflow_permanent_id"], "parameters": parameters, "proxy_location": "NONE"}
        run_id = _post(client, "/v1/run/workflows", request)["run_id"]
        last = saved["workflow_definition"].get("finally_block_label")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(2)
            if _outcome(client, run_id):
                blocks = _blocks(client.get(f"/v1/runs/{run_id}/timeline").raise_for_status().json())
                # A run that failed reads as ended just before its finally block begins, too.
                has_ended = not last or any(block["label"] == last for block in blocks)
                if (
                    has_ended
                    and (outcome := _outcome(client, run_id))
                    and all(b["status"] != "running" for b in blocks)
                ):
                    return RealRun(outcome, blocks, api.received)
    raise TimeoutError(f"run {run_id} did not end in {PATIENCE_SECONDS} seconds")


def _post(client: httpx2.Client, path: str, body: Json) -> Any:
    response = client.post(path, json=body)
    if response.is_client_error:
        raise NotRun(response.text[:300])
    return response.raise_for_status().json()


def _outcome(client: httpx2.Client, run_id: str) -> str:
    state = client.get(f"/v1/runs/{run_id}").raise_for_status().json()
    is_over = state["status"] not in ("created", "queued", "running") and not state.get("retry_pending")
    return state["status"] if is_over else ""


def _blocks(timeline: list[Json]) -> list[Json]:
    found = []
    for entry in timeline:
        found += [entry["block"]] if entry.get("block") else []
        found += _blocks(entry.get("children") or [])
    return sorted(found, key=lambda block: block["created_at"])
