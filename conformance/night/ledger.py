"""The ledger into which the workflow books invoices. It takes whatever it is sent, as often as it is sent."""

import json
from http.server import ThreadingHTTPServer

from conformance.testbed import Handler, Json


class Ledger(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Api)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.entries: list[Json] = []
        self.down_at: set[str] = set()
        """The invoices whose rate it cannot give. That stands for an outage, at a known point of each run."""

    @property
    def numbers(self) -> list[str]:
        return [entry["number"] for entry in self.entries]


class _Api(Handler):
    server: Ledger

    def do_GET(self) -> None:
        if self.path.rpartition("=")[2] in self.server.down_at:
            self._answer(503, {"error": "Down for maintenance"})
        else:
            self._answer(200, {"rate": 1.08})

    def do_POST(self) -> None:
        self.server.entries.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self._answer(201, {"entry": len(self.server.entries)})

    def _answer(self, status: int, body: Json) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
