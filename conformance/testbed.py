"""What the checks against a real Skyvern server share: the service under test, loopback sites and reporting."""

import asyncio
import contextlib
import json
import sqlite3
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar

import httpx2

from conformance.skyvern_server import SkyvernServer
from tests.support.service import COMMAND, Process, environment
from workflow_copilot.testing import ScriptedModel

Json = dict[str, Any]

PATIENCE_SECONDS = 180


def expect(holds: object, claim: str) -> None:
    """Print a claim and whether it holds. If it does not, exit with 1."""
    print(f"{'ok' if holds else 'FAILED':6} {claim}", flush=True)
    if not holds:
        sys.exit(1)


async def polling(seconds: float = PATIENCE_SECONDS) -> AsyncIterator[None]:
    """Yield every 0.3 seconds, for a caller that breaks out once its condition holds. Fails after `seconds`."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        yield
        await asyncio.sleep(0.3)
    expect(False, f"Skyvern got there within {seconds} seconds")


@contextlib.contextmanager
def serving(server: ThreadingHTTPServer) -> Iterator[str]:
    """Run a server in a thread, and yield its URL."""
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    """A request handler that logs nothing."""

    @classmethod
    def serving(cls) -> contextlib.AbstractContextManager[str]:
        """Serve this handler on a free loopback port. The context's value is the URL."""
        return serving(ThreadingHTTPServer(("127.0.0.1", 0), cls))

    def log_message(self, *_: object) -> None:
        pass


class WebhookSite(Handler):
    """A site that takes Skyvern's webhooks, and records the id of the run in each."""

    webhooks: ClassVar[list[str]] = []

    def do_POST(self) -> None:
        self.webhooks.append(json.loads(self.rfile.read(int(self.headers["content-length"])))["run_id"])
        self.send_response(200)
        self.end_headers()


@dataclass
class Testbed:
    """A real Skyvern server, and the service connected to it with a scripted model."""

    server: SkyvernServer
    http: httpx2.AsyncClient
    model: ScriptedModel
    service: Process
    site: str
    """The URL of the site that the workflows visit."""
    database: str
    """The URL of the service's database."""
    folder: Path
    """An empty folder for workflow files."""

    async def ask(self, path: str, body: Json | None = None) -> Any:
        """Call Skyvern's API directly: a GET, or a POST if there is a body."""
        response = await self.http.request("GET" if body is None else "POST", path, json=body)
        return response.raise_for_status().json()

    async def create(self, document: Json) -> str:
        return str((await self.ask("/v1/workflows", {"json_definition": document}))["workflow_permanent_id"])

    async def run_to_its_end(self, skyvern_id: str) -> Json:
        """Run a workflow, and wait for its webhook, which comes after the finally block and so marks the real end."""
        run = await self.ask("/v1/run/workflows", {"workflow_id": skyvern_id, "parameters": {"orders": [7, 8]}})
        async for _ in polling():
            if run["run_id"] in WebhookSite.webhooks:
                break
        return dict(await self.ask(f"/v1/runs/{run['run_id']}"))

    async def command(self, *arguments: object) -> tuple[int, str]:
        """Run a command against the service, print its output, and return its exit status and output."""
        child = await asyncio.create_subprocess_exec(
            *COMMAND,
            *map(str, arguments),
            "--server",
            self.service.address,
            env=environment(),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output = (await child.communicate())[0].decode()
        print("".join(f"         {line}\n" for line in output.splitlines()), end="")
        return await child.wait(), output

    def stored(self, sql: str, *values: object) -> list[Any]:
        """Query Skyvern's database, for what its API does not show. Returns the first column."""
        with contextlib.closing(sqlite3.connect(f"file:{self.server.database}?mode=ro", uri=True)) as database:
            return [row[0] for row in database.execute(sql, values)]

    def scratch_workflows(self) -> list[str]:
        return self.stored("SELECT title FROM workflows WHERE title LIKE 'Copilot test%' AND deleted_at IS NULL")


@contextlib.asynccontextmanager
async def open_testbed(server: SkyvernServer, site: str = "", **settings: object) -> AsyncIterator[Testbed]:
    """Start a scripted model, and a service with these settings, an empty database and a connection to `server`."""
    headers, variables = {"x-api-key": server.key}, {"SKYVERN_API_KEY": server.key}
    with tempfile.TemporaryDirectory() as scratch:
        database = f"sqlite:///{scratch}/copilot.sqlite3"
        (folder := Path(scratch, "workflows")).mkdir()
        async with (
            httpx2.AsyncClient(base_url=server.url, headers=headers, timeout=60, trust_env=False) as http,
            ScriptedModel() as model,
            Process(database, model.url, variables, skyvern_url=server.url, **settings) as service,
        ):
            yield Testbed(server, http, model, service, site, database, folder)
