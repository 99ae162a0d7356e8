"""A small supplier portal. Its HTML is our own, so its recordings may be committed, for the demo and for tests."""

import secrets
import sys
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PORT, _, _, PASSWORD = sys.argv[1:]
SUPPLIERS = ["Acme", "Borealis", "Cobalt", "Dunlin"]
INVOICES = {
    f"INV-{1000 + n}": (SUPPLIERS[n % 4], f"{100 + n * 37.25:.2f}", f"{20 + n * 7.45:.2f}", f"2026-03-{n + 10}")
    for n in range(1, 13)
}
STYLES = "body { font: 15px sans-serif } label { display: block } td, th { padding: 0 1em } .help { display: none }"
SIGN_IN = """<form method="post" action="/sign-in">
<input type="hidden" name="csrf" value="{token}">
<label>User name <input id="user" name="user"></label>
<label>Password <input id="password" name="password" type="password"></label>
<button id="sign-in">Sign in</button> <a href="/reset">Forgot your password?</a>
</form>"""
SEARCH = """<form action="/invoices">
<label>Supplier <input id="supplier" name="supplier" value="{supplier}"></label>
<button id="search">Search</button> <button type="reset">Clear</button>
</form>
<p class="help">Type a supplier's whole name.</p>"""
ROW = '<tr><td><a href="/invoices/{0}">{0}</a></td><td>{1}</td><td>{2}</td><td>{4}</td></tr>\n'
INVOICE = """<dl>
<dt>Number</dt><dd id="number">{0}</dd>
<dt>Supplier</dt><dd id="supplier-name">{1}</dd>
<dt>Amount</dt><dd id="amount">{2}</dd>
<dt>Tax</dt><dd id="tax">{3}</dd>
<dt>Due</dt><dd id="due">{4}</dd>
</dl>
<form method="post" action="/invoices/{0}/dispute"><button id="dispute">Dispute</button></form>
<a href="/invoices">All invoices</a>"""
SESSION = f"session={secrets.token_hex(8)}"


class Portal(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        number = address.path.removeprefix("/invoices/")
        if address.path == "/portal.css":
            self.answer(200, STYLES, {"content-type": "text/css"})
        elif address.path == "/":
            self.show("Sign in to the supplier portal", SIGN_IN.format(token=secrets.token_hex(16)))
        elif SESSION not in self.headers.get("cookie", ""):
            self.answer(303, "", {"location": "/"})
        elif address.path == "/invoices":
            supplier = dict(parse_qsl(address.query)).get("supplier", "")
            rows = "".join(ROW.format(key, *row) for key, row in INVOICES.items() if row[0] == supplier)
            head = "<thead><tr><th>Number</th><th>Supplier</th><th>Amount</th><th>Due</th></tr></thead>"
            table = f'\n<h2>Results</h2>\n<table id="results">{head}<tbody>\n{rows}</tbody></table>' if rows else ""
            self.show("Invoices", SEARCH.format(supplier=escape(supplier)) + table)
        elif number in INVOICES:
            self.show(f"Invoice {number}", INVOICE.format(number, *INVOICES[number]))
        else:
            self.answer(404, "No such page", {})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        if (form.get("user"), form.get("password")) == ("ana", PASSWORD):
            self.answer(303, "", {"location": "/invoices", "set-cookie": SESSION})
        else:
            self.answer(303, "", {"location": "/"})

    def show(self, title, body):
        head = f'<head><title>{title}</title><link rel="stylesheet" href="/portal.css"></head>'
        page = f'<!DOCTYPE html>\n<html lang="en">{head}<body>\n<h1>{title}</h1>\n{body}\n</body></html>'
        self.answer(200, page, {"content-type": "text/html; charset=utf-8"})

    def answer(self, status, text, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


ThreadingHTTPServer(("127.0.0.1", int(PORT)), Portal).serve_forever()
