"""Runs a workflow on real Skyvern, against a loopback API that plays a scene."""

import contextlib
import copy
import email.policy
import json
import sqlite3
import time
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from typing import Any, ClassVar
from urllib.parse import parse_qs, urlsplit

import httpx2

from conformance.simulation.scene import BROKEN_PAGE, Scene, take
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Handler, Json
from workflow_copilot.skyvern import run_json

PATIENCE_SECONDS = 600
HEADERS = {"Content-Type": "application/json"}
"""The only headers that the API sends in its responses."""


class NotRun(Exception):
    """Skyvern refused the workflow or its parameters."""


@dataclass(frozen=True)
class RealRun:
    outcome: str
    blocks: list[Json]
    """The block executions from Skyvern's timeline, oldest first."""
    requests: list[Json]
    """The requests that the API received."""
    emails: list[Json]
    prompts: list[Json]
    """The marked prompts that the model received, each with its `mark`."""
    children: list[Json]
    """The parameters of each run that a workflow_trigger block began."""
    as_read: list[str]
    """The labels of the executions that the product reads from Skyvern's API. They are of the last attempt alone."""


class Api(ThreadingHTTPServer):
    """A server that plays a scene, and keeps what one run sent. It shares no code with the simulator.

    An answer is chosen by method and path, or by method, path and query if the case has such a key.
    """

    in_use: ClassVar[list["Api"]] = []

    def __init__(self, scene: Scene) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {key: list(given) if isinstance(given, list) else [given] for key, given in scene.http.items()}
        self.scene, self.replies, self.decisions = scene, copy.deepcopy(scene.replies), copy.deepcopy(scene.decisions)
        self.sender = f"run{self.server_port}@example.com"
        """The address that marks an email as this run's."""
        self.received: list[Json] = []
        self.emails: list[Json] = []
        self.prompts: list[Json] = []
        self.in_use.append(self)

    def server_close(self) -> None:
        self.in_use.remove(self)
        super().server_close()


class _Handler(Handler):
    server: Api

    def answer(self) -> None:
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name: value.encode("latin-1").decode() for name, value in self.headers.items() if name[:2] == "X-"}
        request = {"method": self.command, "url": self.server.url + self.path, "headers": headers}
        if self.path.startswith(("/page", "/file", "/favicon.ico")):  # No http_request block asks for these.
            self.serve_site()
            return
        self.server.received.append(request | {"body": _body(sent, self.headers.get("content-type", ""))})
        known = self.server.answers
        by_path = known.get(f"{self.command} {urlsplit(self.path).path}", [{}])
        answers = known.get(f"{self.command} {self.path}", by_path)
        answer = take(answers)
        if "fails" in answer:
            self.wfile.write(b"no answer\r\n\r\n")
            return
        body = json.dumps(answer["body"]).encode() if "body" in answer else b""
        self.send_response_only(answer.get("status", 200))
        for name, value in HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve_site(self) -> None:
        """Serve a page or file of the scene. Any other page is a plain one, and any other file is missing."""
        if self.path == BROKEN_PAGE:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n")
            return
        plain = None if self.path.startswith("/file") else ("text/html", b"<h1>A page</h1>")
        found = self.server.scene.site.get(urlsplit(self.path).path, plain)
        kind, content = found or ("text/plain", b"")
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


def _body(sent: bytes, content_type: str) -> Any:
    if content_type.startswith("multipart/"):
        form = email.message_from_bytes(f"Content-Type: {content_type}\n\n".encode() + sent, policy=email.policy.HTTP)
        texts = (part for part in form.iter_parts() if not part.get_filename())
        return {part.get_param("name", header="content-disposition"): part.get_content() for part in texts}
    try:
        return json.loads(sent) if sent else None
    except ValueError:
        return {name: texts if texts[1:] else texts[0] for name, texts in parse_qs(sent.decode(), True).items()}


def client_of(server: SkyvernServer) -> httpx2.Client:
    return httpx2.Client(base_url=server.url, headers={"x-api-key": server.key}, timeout=120, trust_env=False)


def run(server: SkyvernServer, text: str, parameters: Json, api: Api) -> RealRun:
    """Save a workflow in Skyvern, run it, and wait for its end. Raises NotRun."""
    with client_of(server) as client:
        saved = _post(client, "/v1/workflows", {"yaml_definition": text})
        request = {"workflow_id": saved["workflow_permanent_id"], "parameters": parameters, "proxy_location": "NONE"}
        request |= {"browser_address": server.browser} if api.scene.has_downloads else {}
        run_id = _post(client, "/v1/run/workflows", request)["run_id"]
        last = saved["workflow_definition"].get("finally_block_label")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(2)
            _decide(client, run_id, api)
            if _outcome(client, run_id):
                timeline = client.get(f"/v1/runs/{run_id}/timeline").raise_for_status().json()
                blocks = _with_each_task_v2(server, run_id, _blocks(timeline))
                # A failed run also shows as ended for a moment just before its finally block begins.
                has_ended = not last or any(block["label"] == last or block["status"] == "canceled" for block in blocks)
                if (
                    has_ended
                    and (outcome := _outcome(client, run_id))
                    and all(b["status"] != "running" for b in blocks)
                ):
                    read = run_json.to_run(client.get(f"/v1/runs/{run_id}").raise_for_status().json(), timeline)
                    sent = api.received, api.emails, api.prompts, _children(client, blocks)
                    return RealRun(outcome, blocks, *sent, [block.label for block in read.blocks])
    raise TimeoutError(f"run {run_id} did not end in {PATIENCE_SECONDS} seconds")


def _decide(client: httpx2.Client, run_id: str, api: Api) -> None:
    """Play the person who has been asked by email to approve or reject the run."""
    message = api.emails[-1] if api.emails else {}
    if run_id in message.get("subject", "") and "approved" not in message:
        label = _blocks(client.get(f"/v1/runs/{run_id}/timeline").raise_for_status().json())[-1]["label"]
        # After a timeout, a later block may be waiting that has not sent its email yet.
        if label in api.decisions and label in message["body"]:
            message["approved"] = take(api.decisions[label])
            action = f"workflows/runs/{run_id}/continue" if message["approved"] else f"runs/{run_id}/cancel"
            client.post(f"/v1/{action}").raise_for_status()


def _children(client: httpx2.Client, blocks: list[Json]) -> list[Json]:
    outputs = [block["output"] or {} for block in blocks if block["block_type"] == "workflow_trigger"]
    # A run that finds its browser session occupied never begins.
    outputs = [output for output in outputs if "already occupied" not in (output.get("failure_reason") or "")]
    paths = [f"/api/v1/workflows/runs/{output['workflow_run_id']}" for output in outputs if "workflow_run_id" in output]
    return [client.get(path).raise_for_status().json()["parameters"] for path in paths]


def _post(client: httpx2.Client, path: str, body: Json) -> Any:
    response = client.post(path, json=body)
    if response.is_client_error:
        raise NotRun(response.text[:300])
    return response.raise_for_status().json()


def _outcome(client: httpx2.Client, run_id: str) -> str:
    state = client.get(f"/v1/runs/{run_id}").raise_for_status().json()
    is_over = state["status"] not in ("created", "queued", "running", "paused") and not state.get("retry_pending")
    return state["status"] if is_over else ""


def _blocks(timeline: list[Json]) -> list[Json]:
    found = []
    for entry in timeline:
        found += [entry["block"]] if entry.get("block") else []
        found += _blocks(entry.get("children") or [])
    return sorted(found, key=lambda block: block["created_at"])


def _with_each_task_v2(server: SkyvernServer, run_id: str, blocks: list[Json]) -> list[Json]:
    """Put back each task_v2 from Skyvern's database, since the timeline has the steps of its child run in its place."""
    query = """SELECT label, block_type, status, failure_reason, output, replace(created_at, ' ', 'T') created_at
        FROM workflow_run_blocks WHERE workflow_run_id = ? AND block_type = 'task_v2'"""
    with contextlib.closing(sqlite3.connect(f"file:{server.database}?mode=ro", uri=True, timeout=60)) as database:
        database.row_factory = sqlite3.Row
        tasks = [dict(row, output=json.loads(row["output"] or "null")) for row in database.execute(query, [run_id])]
    own = [block for block in blocks if block["workflow_run_id"] == run_id and block["block_type"] != "task_v2"]
    return sorted(own + tasks, key=lambda block: block["created_at"])
