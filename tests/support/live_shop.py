"""A small site on loopback, and a live browser that records chains on it as Skyvern would, and runs code on it."""

import asyncio
import contextlib
import json
import re
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from workflow_copilot.browser import chromium
from workflow_copilot.browser.chain import Action, Chain, RecordedPage, Source
from workflow_copilot.browser.tokens import hide_secrets

ORDERS = [(f"A-{number}", f"{number * 11}.50") for number in range(1, 6)]
STYLES = ".folded{display:none} h1{text-transform:uppercase} .icon{display:inline-block;width:9px;height:9px}"

_LOGIN = """<form method="post" action="/login">
<input type="hidden" name="csrf" value="Zq8xK2mVt7Lw9RbN4cYd6HsJ">
<label>User <input id="user" name="user" maxlength="5"></label>
<label for="word">Password</label> <input id="word" name="word" type="password">
<button id="enter" disabled>Sign in</button>
</form>
<script>word.oninput = () => { enter.disabled = false }</script>"""
_FILTER = """<form action="/orders">
<input id="q" name="q" placeholder="Buyer">
<select id="state" name="state"><option value="">Any</option><option value="o">Open</option>
<option value="p">Paid</option></select>
<button id="find">Find</button>
</form>"""
_ORDER = """<form method="post">
<input id="code" name="code" value="A-4" readonly>
<input id="count" name="count" type="number" value="1">
<input id="children" name="children" value="none">
<input id="old" name="old" disabled>
<div class="folded">
<label>Margin <input id="margin" name="margin" value="7"></label>
</div>
<label><input id="rush" name="rush" type="checkbox"> Rush</label>
<label><input id="air" name="by" type="radio" value="air" checked> Air</label>
<label><input id="sea" name="by" type="radio" value="sea"> Sea</label>
<textarea id="note" name="note"></textarea>
<button id="save" name="do" value="save"><b>Save</b></button>
<button id="drop" name="do" value="drop">Delete</button>
</form>"""
_APP = """<div id="root"></div><script>
const table = (rows) => rows.map(([code, sum]) => `<tr><td>${code}</td><td class="sum">${sum}</td></tr>`).join("");
async function load(page) {
  const rows = await (await fetch(`/rows?page=${page}`)).json();
  root.innerHTML = `<div><p id="page">Page ${page}</p><table><tbody>${table(rows)}</tbody></table></div>` +
    `<div><button id="more" onclick="load(${page + 1})">More</button><button onclick="load(3)">Last</button></div>`;
}
load(1)</script>"""
_STAMP = """() => {
    const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    const hasText = (one) => [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    const isListed = (one) => one.matches("a, button, select, textarea, tr, td, th, input:enabled") || hasText(one);
    const all = [...document.body.querySelectorAll(":not(option)")];
    const listed = all.filter((one) => one.checkVisibility() && isListed(one));
    for (const one of listed.filter((one) => !one.hasAttribute("unique_id"))) {
        const count = (window.stamps = (window.stamps ?? 0) + 1);
        one.setAttribute("unique_id", "AA" + digits[Math.floor(count / 62)] + digits[count % 62]);
    }
    return listed.map((one) => one.getAttribute("unique_id"));
}"""


def _orders(query):
    page = int(query.get("page", ["1"])[0])
    rows = "".join(
        f'<tr><th><a href="/orders/{code}">{code}</a></th><td class="sum">{amount}</td>'
        f'<td><a class="icon" title="Open" href="/orders/{code}"></a></td></tr>\n'
        for code, amount in ORDERS[page * 2 - 2 : page * 2]
    )
    following = f'<a rel="next" href="/orders?page={page + 1}">Next</a>' if page < 3 else ""
    return (
        f'{_FILTER}\n<table>\n<tbody>\n{rows}</tbody>\n</table>\n{following} <a id="export" href="/export">Export</a>'
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, query = urlsplit(self.path).path, parse_qs(urlsplit(self.path).query)
        if path in ("/site.css", "/favicon.ico"):
            return self._send(STYLES, {"content-type": "text/css"})
        self.server.requests.append(("GET", self.path, ""))
        if path == "/rows":
            time.sleep(0.15)  # So that code which does not wait reads the rows before.
            page = int(query["page"][0])
            return self._send(json.dumps(ORDERS[page * 2 - 2 : page * 2]), {"content-type": "application/json"})
        if path == "/export":
            return self._send("code\n", {"content-disposition": "attachment; filename=orders.csv"})
        bodies = {"/login": _LOGIN, "/orders": _orders(query), "/saved": '<p id="done">Saved 3</p>'}
        body = _APP if path == "/app" else f"\n<h1>Shop</h1>\n{bodies.get(path, _ORDER)}\n"
        head = '<title>Shop</title><link rel="stylesheet" href="/site.css">'
        return self._send(f"<!DOCTYPE html><html><head>{head}</head><body>{body}", {"content-type": "text/html"})

    def do_POST(self):
        self.server.requests.append(("POST", self.path, self.rfile.read(int(self.headers["content-length"])).decode()))
        self._send("", {"location": "/orders" if self.path == "/login" else "/saved"}, 303)

    def _send(self, body, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class LiveShop:
    def __init__(self, server, loop, page):
        self.url = f"http://127.0.0.1:{server.server_port}"
        self._server, self._loop, self._page = server, loop, page

    def record(self, path, steps, inputs):
        """Return the chain of a model that opens a path. Each step is its moves on one snapshot: (kind, css, value)."""
        pages = self._loop.run_until_complete(self._record(self.url + path, steps))
        return hide_secrets(Chain(source=Source.MODEL, pages=pages), inputs=inputs)

    async def _record(self, goto, steps):
        page, pages = self._page, []
        page.set_default_timeout(20_000)
        await page.goto(goto)
        for moves in [*steps, []]:
            await page.wait_for_load_state()
            await page.wait_for_function("!window.root || root.firstChild")
            visible, html, url, actions = await page.evaluate(_STAMP), await page.content(), page.url, []
            for kind, css, value in moves:
                stamp, download = await page.get_attribute(css, "unique_id"), ""
                if kind == "download":
                    async with page.expect_download() as event:
                        await page.click(css)
                    kind, download = "click", (await event.value).suggested_filename
                elif kind == "click":
                    await page.click(css)
                    await page.wait_for_selector(value or "body")
                else:
                    await (page.fill if kind == "fill" else page.select_option)(css, value)
                actions.append(
                    Action(kind=kind, element=stamp, value="" if kind == "click" else value, download=download)
                )
            pages.append(RecordedPage(block="model", url=url, html=html, goto=goto, visible=visible, actions=actions))
            goto = ""
        return pages

    def run(self, code, inputs, timeout):
        """Return the requests that code makes, and its output or that it raised."""
        from playwright.async_api import Error

        names = {"page": self._page, "re": re, **inputs}
        exec("async def block():\n" + textwrap.indent(code, "    "), names)
        self._loop.run_until_complete(self._page.goto("about:blank"))
        self._page.set_default_timeout(timeout)
        self._server.requests.clear()
        try:
            output = self._loop.run_until_complete(names["block"]())
        except (Error, AssertionError):
            output = "raised"
        return list(self._server.requests), output


@contextlib.contextmanager
def live_shop():
    from playwright.async_api import async_playwright

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server,
        contextlib.closing(asyncio.new_event_loop()) as loop,
    ):
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        playwright = loop.run_until_complete(async_playwright().start())
        try:
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            browser = loop.run_until_complete(
                playwright.chromium.launch(executable_path=chromium._program(), args=flags)
            )
            yield LiveShop(server, loop, loop.run_until_complete(browser.new_page()))
        finally:
            loop.run_until_complete(playwright.stop())
            server.shutdown()
