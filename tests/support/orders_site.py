"""A small site behind a sign-in, with a select, a check box, a style sheet and a download, for page code."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PASSWORD = "plum <tree> & 47"
CSRF = "Zk3x9Qw7Lm2Vb8Rt5Yh1Np6D"
ORDERS = {"A-1": 12, "A-2": 30}

_STYLES = ".promotion { display: none } h1 { text-transform: uppercase } @media print { table { display: none } }"
_SIGN_IN = f"""<form method=post action=/sign-in><input type=hidden name=csrf value={CSRF}>
<label>User <input name=user></label><label>Word <input name=word type=password></label>
<button>Sign in</button></form>"""
_SEARCH = """<p class=promotion>Win a prize</p><form action=/orders>
<label>Year <select name=year><option value=25>2025<option value=26>2026</select></label>
<label><input type=checkbox name=paid> Paid</label><button>Search</button></form>"""


class OrdersSite(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.export_label = "Export"
        self.other_pages = {}
        """The HTML of further paths, which need no sign-in."""


class _Pages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        path = urlsplit(self.path).path
        if path == "/site.css":
            return self._answer(_STYLES, "text/css")
        if path == "/favicon.ico":
            return self.send_error(404)
        self.server.requests.append(f"GET {self.path}")
        if path in self.server.other_pages:
            return self._page("Other", self.server.other_pages[path])
        if "signed=in" not in self.headers.get("cookie", "") or path == "/":
            return self._page("Sign in", _SIGN_IN)
        if path == "/export":
            return self._answer("A-1,12\n", "text/csv", {"content-disposition": 'attachment; filename="orders.csv"'})
        if path == "/orders":
            rows = "".join(f"<tr><td><a href=/orders/{number}>{number}</a></td></tr>" for number in ORDERS)
            return self._page("Orders", f"<table>{rows}</table><a href=/export download>{self.server.export_label}</a>")
        if (number := path.removeprefix("/orders/")) in ORDERS:
            return self._page("Order", f"<p id=total>{ORDERS[number]}</p><a href=/orders>Back</a>")
        return self._page("Search", _SEARCH)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        self.server.requests.append(f"POST {self.path} {form}")
        is_right = form.get("word") == [PASSWORD]
        self._answer("", "text/html", {"location": "/search", "set-cookie": f"signed={'in' * is_right}"}, 303)

    def _page(self, title, body):
        head = f"<!doctype html><title>{title}</title><meta name=csrf-token content={CSRF}>"
        head += '<link rel=stylesheet href="/site.css">'
        self._answer(f"{head}<h1>{title}</h1>{body}", "text/html; charset=utf-8")

    def _answer(self, body, content_type, headers=None, status=200):
        self.send_response(status)
        for name, value in {"content-type": content_type, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
