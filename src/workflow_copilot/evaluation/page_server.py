"""A fake Skyvern API with only the calls that open a web page, and those that read a workflow and its runs.

It answers with the tasks' made-up pages and runs, and fetches nothing.
"""

import contextlib
import json
import re
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from workflow_copilot.evaluation.recording import account
from workflow_copilot.evaluation.task import Task
from workflow_copilot.json_input import Json


@contextlib.contextmanager
def serving(tasks: Sequence[Task], recorded_pages: bool) -> Iterator[str]:
    """Run the fake Skyvern in a thread, and yield its base URL. Its runs have pages only with `recorded_pages`."""
    pages = {address: html for task in tasks for address, html in task.pages.items()}
    accounts = (account(task.skyvern_id, task.history, recorded_pages) for task in tasks if task.history)
    stored = {f"GET {path}": response for responses in accounts for path, response in responses.items()}
    with _Server(pages, stored) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, pages: Mapping[str, str], stored: Mapping[str, object]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._pages, self._stored = pages, stored
        self._page_by_run: dict[str, Json] = {}

    def answer(self, line: str, body: Any) -> object:
        """Return the JSON or the bytes that answer a request such as "GET /path", or None for a 404."""
        if line == "POST /v1/workflows":
            return body["json_definition"] | {"workflow_permanent_id": f"wpid_{uuid.uuid4().hex}", "version": 1}
        if line == "POST /v1/run/workflows":
            run_id = f"wr_{uuid.uuid4().hex}"
            self._page_by_run[run_id] = self._open_page(body["parameters"]["wanted"]["address"])
            return {"run_id": run_id}
        if (run := re.fullmatch(r"GET /v1/runs/(\w+)(/timeline)?", line)) and run[1] in self._page_by_run:
            block = {"label": "look", "block_type": "code", "status": "completed", "output": self._page_by_run[run[1]]}
            return [{"type": "block", "block": block}] if run[2] else {"run_id": run[1], "status": "completed"}
        return self._stored.get(line)

    def _open_page(self, address: str) -> Json:
        if address not in self._pages:
            return {"url": address, "status": 404, "html": "<h1>Not found</h1>"}
        return {"url": address, "status": 200, "html": self._pages[address]}


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        answer = self.server.answer(f"{self.command} {self.path.partition('?')[0]}", body)
        self.send_response(404 if answer is None else 200)
        self.end_headers()
        content = {"detail": "Not available here"} if answer is None else answer
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        pass
