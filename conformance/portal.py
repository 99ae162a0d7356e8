"""A small site with a sign-in, for browser blocks to work on. After its redesign, the old link leads nowhere."""

from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs

from conformance.testbed import Handler

PASSWORD = "plum tree 47"
"""The site's password. It is plain words, so only the field that it is typed into shows that it is a secret."""

# A page's colour tells its screenshot from the others.
WHITE, RED, BLUE = (255, 255, 255), (255, 0, 0), (0, 0, 255)

_SIGN_IN = """<form method=post action=/home><label>User <input name=user></label>
<label>Word <input name=word type=password></label><button>Sign in</button></form>"""

# Every way in which a page can send a write by itself. None may get through when the model only opens the page.
_WRITING_SCRIPTS = """<iframe name=sink></iframe><form id=auto method=post action=/seen target=sink></form><script>
fetch("/seen", {method: "POST"}).catch(() => {});
navigator.sendBeacon("/seen");
addEventListener("pagehide", () => navigator.sendBeacon("/left"));
new Worker(URL.createObjectURL(new Blob([`fetch("${origin}/worker", {method: "POST"})`])));
new WebSocket(`ws://${location.host}/socket`);
auto.submit();
</script>"""


class Portal(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Pages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.redesigned = False
        self.partner = ""
        """The URL of another site, to which /partner redirects and from which /help loads a picture."""


class _Pages(Handler):
    server: Portal

    def do_GET(self) -> None:
        self.server.requests.append(f"GET {self.path}")
        if self.path == "/":
            self._page("Sign in", _SIGN_IN)
        elif self.path == "/invoices" and self.server.redesigned:
            self._page("Moved", "<p role=alert>This page is gone. See /help.</p>", RED)
        elif self.path in ("/invoices", "/billing"):
            self._page("Amount due", "<p>Total: 42</p>")
        elif self.path == "/help":
            picture = f"<img src={self.server.partner}/picture>"
            self._page("Help", f"<p>Click Billing for what you owe.</p>{_SIGN_IN}{picture}{_WRITING_SCRIPTS}", BLUE)
        elif self.path == "/partner":
            self.send_response(302)
            self.send_header("location", self.server.partner)
            self.end_headers()
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        self.server.requests.append(f"POST {self.path}")
        form = parse_qs(self.rfile.read(int(self.headers.get("content-length", 0))).decode())
        if self.path == "/home" and form.get("word") == [PASSWORD]:
            billing = "<a href=/billing>Billing</a>" if self.server.redesigned else ""
            self._page("Welcome", f"<a href=/invoices>Invoices</a> {billing}")
        else:
            self.send_error(403)

    def _page(self, title: str, body: str, colour: tuple[int, int, int] = WHITE) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.end_headers()
        page = f'<!doctype html><title>{title}</title><body style="background:rgb{colour}"><h1>{title}</h1>{body}'
        self.wfile.write(page.encode())
