"""The web apps that are driven. Each runs in an environment of its own, behind a relay that notes what it receives."""

import contextlib
import http.client
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

from conformance.environments import environment_with
from conformance.skyvern_server import process
from conformance.testbed import Handler, serving
from tests.support.ports import free_port

PASSWORD = "Tr0ub4dor-sample"
"""That of the user `ana`, on every site."""
LEDGER = "/ledger"
"""Where workflows post what they read. The relay answers there, and not the app."""


@dataclass(frozen=True)
class App:
    name: str
    script: str
    """A file in apps/. Its arguments are a port, the relay's URL, a folder for its data, and the password."""
    requirements: tuple[str, ...] = ()
    drawn_by_scripts: bool = False


PORTAL = App("portal", "portal.py")
DJANGO_4 = App("django-4.2", "django_admin.py", ("django==4.2.30", "swagger-ui-bundle==1.1.0"))
DJANGO_5 = App("django-5.2", "django_admin.py", ("django==5.2.7", "swagger-ui-bundle==1.1.0"))
SWAGGER_UI = App("swagger-ui-4.15", DJANGO_4.script, DJANGO_4.requirements, drawn_by_scripts=True)
ROUNDUP = App("roundup-2.6", "roundup_tracker.py", ("roundup==2.6.0",))
PICCOLO = App(
    "piccolo-admin-1.14",
    "piccolo_shop.py",
    (
        *("piccolo-admin==1.14.0", "piccolo-api==1.11.0", "piccolo[sqlite]==1.40.0"),
        *("fastapi==0.170.9", "starlette==1.11.2", "uvicorn==0.58.0"),
    ),
    drawn_by_scripts=True,
)


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    content_type: str
    body: str


class Site(ThreadingHTTPServer):
    """The relay in front of an app."""

    request_queue_size = 64

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.app_port = free_port()
        self.data, self.first_data = folder / "data", folder / "first-data"
        self.received: list[Request] = []

    def reset(self) -> None:
        """Put the app's data back as it was at the start, and forget what was received."""
        shutil.rmtree(self.data)
        shutil.copytree(self.first_data, self.data)
        self.received.clear()


class _Relay(Handler):
    server: Site

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers.get("content-type", ""), body.decode(errors="replace"))
        self.server.received.append(request)
        status, headers, content = 200, [("content-type", "application/json")], b"{}"
        if self.path != LEDGER:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.app_port)) as app:
                app.request(self.command, self.path, body, dict(self.headers))
                response = app.getresponse()
                status, headers, content = response.status, response.getheaders(), response.read()
        with contextlib.suppress(ConnectionError):  # A browser hangs up on a page that it has left.
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay


@contextlib.contextmanager
def running(app: App) -> Iterator[Site]:
    """Install an app if need be, and serve it on loopback with fresh data."""
    python = environment_with(app.name, *app.requirements) / "bin" / "python" if app.requirements else sys.executable
    with tempfile.TemporaryDirectory(prefix="site-") as scratch:
        folder = Path(scratch)
        site = Site(folder)
        site.data.mkdir()
        script = Path(__file__).with_name("apps") / app.script
        command = [str(part) for part in (python, "-B", script, site.app_port, site.url, site.data, PASSWORD)]
        with serving(site), process(app.name, command, folder, lambda: _listens(site.app_port)):
            shutil.copytree(site.data, site.first_data)
            yield site


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
