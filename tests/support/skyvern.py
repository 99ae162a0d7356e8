"""A small stand-in for Skyvern's API on loopback, with the shapes and habits of a real 1.0.56 server."""

import copy
import hashlib
import itertools
import json
import re
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support.pages import FakePage, look

KEY = "fake-skyvern-key"
NO_SUCH_ROUTE = {"detail": "Not Found"}
UPDATE = r"PUT /api/v1/workflows/\w+"
KEPT_IF_OMITTED = ("proxy_location", "webhook_callback_url", "extra_http_headers", "cdp_connect_headers")


@dataclass
class Fault:
    """A fault that strikes the requests whose "METHOD /path" matches."""

    pattern: str
    status: int = 503
    body: object = None
    headers: dict = field(default_factory=dict)
    times: int = 10**9
    delay: float = 0
    """With this, the request is slow, and is then served as usual."""
    until: threading.Event | None = None
    """The fault's answer waits for this."""
    lose_answer: bool = False
    """The request takes effect, and the connection is then dropped."""


def ago(**duration):
    """A time as Skyvern writes it."""
    return (datetime.now(UTC) - timedelta(**duration)).replace(tzinfo=None).isoformat(timespec="microseconds")


def entry(label, status="completed", block_type="wait", children=(), **fields):
    """One entry of a timeline."""
    block = {"task_id": f"tsk_{label}", "label": label, "block_type": block_type, "status": status}
    block |= {"output": None, "failure_reason": None, "error_codes": [], "created_at": "2026-01-01T10:00:00.5"}
    return {"type": "block", "attempt": 1, "block": block | fields, "thought": None, "children": list(children)}


@dataclass
class Reading:
    """What one poll of a run sees. The timeline has the newest first."""

    status: str
    timeline: list = field(default_factory=list)
    failure_reason: str | None = None
    retry_pending: bool = False
    fields: dict = field(default_factory=dict)
    """More fields of the run's state."""


@dataclass
class FakeRun:
    request: dict
    readings: list[Reading]
    """Each poll moves on to the next, and the last one stays."""
    polled: bool = False
    artifacts: list[dict] = field(default_factory=list)
    version: int = 1
    started_at: str | None = None
    finished_at: str | None = None
    created_at: str = field(default_factory=ago)
    listed: dict = field(default_factory=dict)
    """More fields for its item in the lists."""
    details: dict = field(default_factory=dict)
    """The fields that only the older route for a run gives."""


class _Conflict(Exception):
    pass


class FakeSkyvern:
    def __init__(self):
        self.key = KEY
        self.versions: dict[str, list[dict]] = {}
        """Each workflow's versions as they were posted, with the real values of their headers."""
        self.deleted: set[str] = set()
        self.gaps: set[tuple[str, int]] = set()
        """Versions that cannot be read, as when Skyvern's own copilot has reserved their numbers."""
        self.on_save = lambda saved: None
        """Changes each version before it is stored, as another release of Skyvern would."""
        self.checks_version = True
        """Older releases of Skyvern ignore the version that an update expects."""
        self.runs: dict[str, FakeRun] = {}
        self.outcomes: list[list[Reading]] = []
        """How the next runs go. With none left, a run completes."""
        self.next_artifacts: list[dict] = []
        """Those of the next runs."""
        self.child_artifacts: dict[str, list[dict]] = {}
        """Those of the child run of each task_v2, by that run's id."""
        self.pages: dict[str, FakePage] = {}
        """What a look at a live page finds, by its whole address. Nothing is fetched."""
        self.steps: dict[str, list[dict]] = {}
        """The steps of each task, by its id."""
        self.credentials: list[dict] = []
        self.schedules: dict[str, list[dict]] = {}
        self.faults: list[Fault] = []
        self.requests: list[tuple[str, object]] = []
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self._server.handle_error = lambda *_: None  # Clients hang up on slow answers.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def live(self):
        return [skyvern_id for skyvern_id in self.versions if skyvern_id not in self.deleted]

    def sent(self, pattern):
        return [body for line, body in self.requests if re.fullmatch(pattern, line)]

    def save(self, document, skyvern_id=None):
        """Create or update a workflow, as someone in Skyvern's own editor would."""
        skyvern_id = skyvern_id or f"wpid_{next(self._numbers)}"
        versions = self.versions.setdefault(skyvern_id, [])
        before = versions[-1] if versions else {}
        saved = {name: before.get(name) for name in KEPT_IF_OMITTED} | copy.deepcopy(document)
        stored = before.get("cdp_connect_headers") or {}
        headers = saved["cdp_connect_headers"] or {}
        saved["cdp_connect_headers"] = {
            name: stored[name] if value == "***" else value
            for name, value in headers.items()
            if value != "***" or name in stored
        }
        saved["code_version"] = saved.get("code_version") or before.get("code_version", 2)
        if kept := before.get("workflow_definition", {}).get("browser_settings"):
            saved["workflow_definition"].setdefault("browser_settings", kept)
        self.on_save(saved)
        versions.append(saved)
        self.deleted.discard(skyvern_id)
        return skyvern_id

    def add_run(self, skyvern_id, *readings, parameters=None, artifacts=()):
        run_id = f"wr_{next(self._numbers)}"
        request = {"workflow_id": skyvern_id, "parameters": parameters or {}}
        self.runs[run_id] = FakeRun(request, list(readings), artifacts=list(artifacts))
        self.runs[run_id].version = len(self.versions.get(skyvern_id, ()))
        return run_id

    def answer(self, line, query, headers, body):
        if headers.get("x-api-key") != self.key:
            return 403, {"detail": "Could not validate credentials"}
        routes = {
            r"POST /v1/workflows": lambda: self._create(body["json_definition"], headers.get("idempotency-key")),
            r"POST /v1/workflows/(\w+)": lambda id: self._read(self.save(body["json_definition"], id)),
            r"PUT /api/v1/workflows/(\w+)": lambda id: self._update(id, body, int(query["expected_version"][0])),
            r"GET /v1/workflows/(\w+)": lambda id: self._get(id, int(query.get("version", [0])[0])),
            r"GET /v1/workflows": lambda: self._list_workflows(int(query["page"][0]), int(query["page_size"][0])),
            r"GET /v1/workflows/(\w+)/schedules": lambda id: {"schedules": self.schedules.get(id, [])},
            r"GET /v1/workflows/(\w+)/versions": self._list_versions,
            r"POST /v1/agents/(\w+)/delete": self.deleted.add,
            r"GET /v1/workflows/(\w+)/runs": lambda id: self._list_runs(query, id),
            r"GET /v1/agents/runs": lambda: self._page_of_runs(query),
            r"GET /v1/agents/(\w+)/runs": lambda id: self._page_of_runs(query, id),
            r"GET /v1/workflows/runs/(\w+)": lambda id: self._poll(id) | {"run_request": None} | self.runs[id].details,
            r"GET /api/v1/workflows/\w+/runs/(\w+)/timeline": lambda id: self.runs[id].readings[0].timeline,
            r"POST /v1/run/workflows": lambda: self._start(body),
            r"POST /api/v1/workflows/(\w+)/run": lambda id: self._start_version(id, int(query["version"][0]), body),
            r"GET /v1/runs/(\w+)/tags": lambda id: {"tags": [{"key": k, "value": v} for k, v in self._tags(id)]},
            r"GET /v1/runs/(\w+)": self._poll,
            r"POST /v1/runs/(\w+)/cancel": self._cancel,
            r"GET /v1/runs/(\w+)/timeline": lambda id: self.runs[id].readings[0].timeline,
            r"GET /v1/runs/(\w+)/artifacts": lambda id: [item | {"content": None} for item in self._artifacts()[id]],
            r"GET /v1/artifacts/(\w+)/content": self._artifact,
            r"GET /api/v1/tasks/(\w+)/steps": lambda id: self.steps.get(id, []),
            r"GET /v1/credentials": lambda: self._list_credentials(query),
        }
        for pattern, serve in routes.items():
            if match := re.fullmatch(pattern, line):
                try:
                    with self._lock:
                        return 200, serve(*match.groups())
                except _Conflict:
                    return 409, {"detail": "Another save came first"}
                except LookupError:
                    kind = "Artifact" if " /v1/artifacts/" in line else "Run" if "/runs/" in line else "Workflow"
                    return 404, {"detail": f"{kind} not found"}
        return 404, NO_SUCH_ROUTE

    def _get(self, skyvern_id, version):
        if (skyvern_id, version) in self.gaps:
            raise KeyError(version)
        return self._read(self._require_live(skyvern_id), version)

    def _require_live(self, skyvern_id):
        if skyvern_id not in self.live:
            raise KeyError(skyvern_id)
        return skyvern_id

    def _create(self, document, key):
        skyvern_id = key and f"wpid_{hashlib.sha256(key.encode()).hexdigest()}"
        return self._read(skyvern_id if skyvern_id in self.versions else self.save(document, skyvern_id), version=1)

    def _update(self, skyvern_id, document, expected):
        later = range(expected + 1, len(self.versions[self._require_live(skyvern_id)]) + 1)
        if self.checks_version and any((skyvern_id, number) not in self.gaps for number in later):
            raise _Conflict
        return self._read(self.save(document, skyvern_id))

    def _read(self, skyvern_id, version=None):
        version = version or len(self.versions[skyvern_id])
        saved = copy.deepcopy(self.versions[skyvern_id][version - 1])
        return saved | {
            "workflow_id": f"w_{version}",
            "workflow_permanent_id": skyvern_id,
            "organization_id": "o_1",
            "version": version,
            "cdp_connect_headers": dict.fromkeys(saved["cdp_connect_headers"], "***"),
            "workflow_definition": _converted(saved["workflow_definition"]),
            "deleted_at": "2026-01-01T10:00:00" if skyvern_id in self.deleted else None,
        }

    def _list_workflows(self, page, size):
        listed = [id for id in reversed(self.live) if self.versions[id][-1].get("status") != "auto_generated"]
        return [self._read(skyvern_id) for skyvern_id in listed[(page - 1) * size : page * size]]

    def _list_versions(self, skyvern_id):
        numbers = range(len(self.versions[skyvern_id]), 0, -1)
        return [self._read(skyvern_id, number) for number in numbers if (skyvern_id, number) not in self.gaps]

    def _start(self, request):
        wanted = request.get("parameters", {}).get("wanted")
        timeline = [entry("look", block_type="code", output=look(self.pages, wanted))] if wanted else []
        readings = self.outcomes.pop(0) if self.outcomes else [Reading("completed", timeline)]
        run_id = self.add_run(self._require_live(request["workflow_id"]), *readings, artifacts=self.next_artifacts)
        self.runs[run_id].request = request
        return {"run_id": run_id, "status": "created"}

    def _start_version(self, skyvern_id, version, request):
        run_id = self._start(request | {"workflow_id": skyvern_id, "parameters": request["data"]})["run_id"]
        self.runs[run_id].version = version
        return {"workflow_id": skyvern_id, "workflow_run_id": run_id}

    def _tags(self, run_id):
        return self.runs[run_id].request.get("run_metadata", {}).items()

    def _poll(self, run_id):
        run = self.runs[run_id]
        self._require_live(run.request["workflow_id"])
        if run.polled and len(run.readings) > 1:
            del run.readings[0]
        run.polled, now = True, run.readings[0]
        state = {"status": now.status, "failure_reason": now.failure_reason, "retry_pending": now.retry_pending}
        state |= {"started_at": run.started_at, "finished_at": run.finished_at} | now.fields
        return {"run_id": run_id, "run_type": "workflow_run", "run_request": run.request, "output": None} | state

    def _cancel(self, run_id):
        self.runs[run_id].readings = [Reading("canceled", self.runs[run_id].readings[0].timeline)]

    def _list_runs(self, query, skyvern_id):
        if "page" in query:
            return self._page_of_runs(query, skyvern_id)
        own = {run_id: run for run_id, run in self.runs.items() if run.request["workflow_id"] == skyvern_id}
        return [
            {"workflow_run_id": run_id, "workflow_id": f"w_{run.version}", "status": run.readings[0].status}
            for run_id, run in own.items()
        ]

    def _page_of_runs(self, query, skyvern_id=None):
        page, size = int(query["page"][0]), int(query["page_size"][0])
        since = query.get("created_at_start", [""])[0] if skyvern_id else ""
        newest_first = sorted(self.runs.items(), key=lambda item: item[1].created_at, reverse=True)
        items = (
            {
                "workflow_run_id": run_id,
                "workflow_permanent_id": run.request["workflow_id"],
                "workflow_id": f"w_{run.version}",
                "status": run.readings[0].status,
                "retry_pending": run.readings[0].retry_pending,
                "created_at": run.created_at,
            }
            | run.listed
            for run_id, run in newest_first
            if skyvern_id in (None, run.request["workflow_id"]) and run.created_at >= since
            if run.readings[0].status in query.get("status", [run.readings[0].status])
            if set(query.get("tags", [])) <= {f"{key}:{value}" for key, value in self._tags(run_id)}
            if "include_child_runs" in query or "parent_workflow_run_id" not in run.listed
        )
        return list(itertools.islice(items, (page - 1) * size, page * size))

    def _artifacts(self):
        return {run_id: run.artifacts for run_id, run in self.runs.items()} | self.child_artifacts

    def _artifact(self, artifact_id):
        contents = {item["artifact_id"]: item["content"] for items in self._artifacts().values() for item in items}
        content = contents[artifact_id]
        return content if isinstance(content, bytes) else content.encode()

    def _list_credentials(self, query):
        page, size = int(query["page"][0]), int(query["page_size"][0])
        found = [item for item in self.credentials if query.get("search", [""])[0] in item["name"]]
        return found[(page - 1) * size : page * size]


def _converted(definition):
    """Convert a definition as Skyvern does.

    Top-level blocks gain an output parameter, and hold the parameters that they name.
    """
    outputs = [{"parameter_type": "output", "key": f"{block['label']}_output"} for block in definition["blocks"]]
    parameters = {parameter["key"]: parameter for parameter in [*outputs, *definition["parameters"]]}
    for block, output in zip(definition["blocks"], outputs, strict=True):
        block["output_parameter"] = output
        block["parameters"] = [parameters[key] for key in block.pop("parameter_keys", None) or []]
    version = 2 if any(block.get("next_block_label") for block in definition["blocks"]) else 1
    return {"version": version} | definition | {"parameters": list(parameters.values())}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fake, url = self.server.fake, urlsplit(self.path)
        line = f"{self.command} {url.path}"
        content = self.rfile.read(int(self.headers.get("content-length", 0))) or "null"
        body = yaml.load(content, yaml.CSafeLoader) if self.command == "PUT" else json.loads(content)
        fake.requests.append((line, body))
        fault = next((fault for fault in fake.faults if fault.times and re.fullmatch(fault.pattern, line)), None)
        if fault:
            fault.times -= 1
            time.sleep(fault.delay)
            if fault.until:
                fault.until.wait(20)
            if not (fault.delay or fault.lose_answer):
                self._send(fault.status, fault.body, fault.headers)
                return
        status, answer = fake.answer(line, parse_qs(url.query), self.headers, body)
        if not (fault and fault.lose_answer):
            self._send(status, answer, {})

    do_POST = do_PUT = do_GET

    def _send(self, status, answer, headers):
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"content-length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
