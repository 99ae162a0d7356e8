"""A fake Skyvern API with only the calls that the model's tool for opening a web page makes.

It answers with the tasks' made-up pages, and fetches nothing.
"""

import contextlib
import json
import re
import threading
import uuid
from collections.abc import Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from workflow_copilot.json_input import Json


@contextlib.contextmanager
def serving(pages: Mapping[str, str]) -> Iterator[str]:
    """Run the fake Skyvern in a thread, with `pages` as HTML by URL, and yield its base URL."""
    with _Server(pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    def __init__(self, pages: Mapping[str, str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._pages = pages
        self._page_by_run: dict[str, Json] = {}

    def answer(self, line: str, body: Any) -> object:
        """Return the JSON response to a request such as "GET /path", or None for a 404."""
        if line == "POST /v1/workflows":
            return body["json_definition"] | {"workflow_permanent_id": f"wpid_{uuid.uuid4().hex}", "version": 1}
        if line == "POST /v1/run/workflows":
            run_id = f"wr_{uuid.uuid4().hex}"
            self._page_by_run[run_id] = self._open_page(body["parameters"]["wanted"]["address"])
            return {"run_id": run_id}
        if (run := re.fullmatch(r"GET /v1/runs/(\w+)(/timeline)?", line)) and run[1] in self._page_by_run:
            block = {"label": "look", "block_type": "code", "status": "completed", "output": self._page_by_run[run[1]]}
            return [{"type": "block", "block": block}] if run[2] else {"run_id": run[1], "status": "completed"}
        return None

    def _open_page(self, address: str) -> Json:
        if address not in self._pages:
            return {"url": address, "status": 404, "html": "<h1>Not found</h1>"}
        return {"url": address, "status": 200, "html": self._pages[address]}


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        answer = self.server.answer(f"{self.command} {self.path}", body)
        self.send_response(404 if answer is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"detail": "Not available here"} if answer is None else answer).encode())

    do_GET = do_POST

    def log_message(self, *_: Any) -> None:
        pass
