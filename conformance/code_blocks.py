"""Compares what we know of the Python in code blocks with real Skyvern.

    python -m conformance.code_blocks

It compares the table of names with Skyvern's own, and then runs the examples of the model's guide, and the faults that
the checks report, on a server. That needs `chromium` on PATH.

The examples run on a loopback site, with a stored login. Credentials in Bitwarden, 1Password, Azure and AWS were only
read in Skyvern's source.
"""

import ast
import time
from typing import ClassVar
from urllib.parse import parse_qs

from conformance import skyvern_judge, skyvern_server
from conformance.simulation.engine import client_of
from conformance.skyvern_judge import Judge
from conformance.testbed import Handler, Json, expect
from tests.support.code_topic import examples_as_workflow
from tests.support.sketch import block
from workflow_copilot.workflow import check
from workflow_copilot.workflow.model.code import given_names
from workflow_copilot.workflow.model.code.given_names import Helper
from workflow_copilot.workflow.model.code.refusals import SUSPECT, refusals

RUN_SECONDS = 900
LOGIN = {"username": "ana", "password": "plum tree 47", "totp": "JBSWY3DPEHPK3PXP"}

MAYBE_REFUSED = [
    *("import json", "x = page._a", "x = __name__", "x = '{}'.format(1)", "x = _a", "x = page.formats"),
    *("class A(metaclass=B): pass", "class A(B): pass"),
    *(f"match 1:\n    case {pattern}: pass" for pattern in ("int(n)", "int(real=n)", "int(format=n)", "int() as n")),
    *(
        f"raise ErrorCode{rest}"
        for rest in ("", "('A')", "('A', b)", "(a, 'b')", "(f'A', 'b')", "('A', reasoning='b')")
    ),
    *("e = ErrorCode('A', 'b')", "E = ErrorCode", "ErrorCode = 1", "class ErrorCode: pass"),
    "try: pass\nexcept ErrorCode: raise",
]
# Each block has this code, gets this finding from the checks, and fails in Skyvern with these words.
FAULTS = {
    "subscript": ("return login['username']", "credential-in-code", "not subscriptable"),
    "get": ("return login.get('username')", "credential-in-code", "no attribute 'get'"),
    "field": ("return login.email", "credential-in-code", "no attribute 'email'"),
    "template": ("raise Exception('{{ login.password }}'[:11])", "credential-in-code", "placeholder"),
    "earlier_variable": ("return name", "undefined-variable", "'name' is not defined"),
    "own_page": ("page = await open_page(page, '/')", "undefined-variable", "local variable 'page'"),
    "member": ("await asyncio.gather()", "unavailable-name", "no attribute 'gather'"),
    "timeout": (
        "try:\n    await page.click('#none', timeout=100)\nexcept TimeoutError:\n    pass",
        "unavailable-name",
        "Timeout 100ms exceeded",
    ),
    "dot": ("return read_output.invoices", "field-as-attribute", "no attribute 'invoices'"),
    "undeclared": ("if page: raise ErrorCode('GONE', 'It is gone')", "undeclared-error-code", "not declared"),
}
# Each block has this code, gets no finding, and gives this output.
RIGHT = {
    "bare_field": ("return {'same': username == login.username}", {"same": True}),
    "annotations": ("def f(n: Optional[int]): return n\nx: List[int] = f(1)\nreturn [x]", [1]),
    "variables": ("ids = [n for n in (1, 2)]\nread_output = None", {"ids": [1, 2]}),
}

_SIGN_IN = """<form method=post action=/home><label>User <input name=user></label><label>Code <input name=code></label>
<label>Password <input name=word type=password></label><button>Sign in</button></form>"""
_HOME = """<table aria-label=Invoices><tr><td>Acme 1</td></tr><tr><td>Bolt 2</td></tr></table>
<a id=export href=/all.csv download>Export</a>
<form method=post action=/sent enctype=multipart/form-data><input name=file type=file><button>Send</button></form>"""


class Site(Handler):
    posts: ClassVar[dict[str, str]] = {}
    PAGES: ClassVar = {"/": _SIGN_IN, "/home": _HOME, "/sent": "Received", "/all.csv": "a,b", "/receipt.txt": "Paid 12"}

    def do_GET(self) -> None:
        body = self.PAGES.get(self.path, "").encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain" if "." in self.path else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def do_POST(self) -> None:
        self.posts[self.path] = self.rfile.read(int(self.headers["content-length"])).decode()
        self.do_GET()


def compare_the_table(judge: Judge) -> None:
    theirs = judge.code_names()
    expect(set(theirs["names"]) == given_names.GIVEN_NAMES, f"code is given the same {len(theirs['names'])} names")
    expect(set(theirs["kept"]) == given_names.KEPT_NAMES, "the same names win over a parameter's key")
    expect(set(theirs["withheld"]) == given_names.WITHHELD_BUILT_INS, "the same built-ins are withheld")
    modules = {name: sorted(members) for name, members in given_names.MODULES.items()}
    expect(theirs["modules"] == modules, "the modules have the same members")

    def signatures(helpers: dict[str, Helper]) -> Json:
        return {name: [*map(list, helper[:3]), helper.takes_anything] for name, helper in helpers.items()}

    helpers = {**given_names.HELPERS, "sleep": given_names.SLEEP}
    expect(theirs["coroutines"] == signatures(helpers), "the same functions are awaited, with the same parameters")
    expect(theirs["methods"] == signatures({**given_names.CREDENTIAL_METHODS}), "a credential has the same methods")
    stored = given_names.credential_of({"parameter_type": "credential"})
    ours = stored and {*stored.fields, *(prefix.rstrip("_") for prefix in stored.prefixes)}
    expect(set(theirs["credential_fields"]) == ours, "a stored credential has the same fields")

    snippets = [*MAYBE_REFUSED, *(f"x = page.{name}" for name in theirs["refused_attributes"])]
    for code in snippets:
        if judge.refuses_code(code) != bool(SUSPECT.search(code) and any(refusals(ast.parse(code)))):
            expect(False, f"we agree on whether this is refused: {code!r}")
    expect(True, f"we agree on which of {len(snippets)} snippets are refused")


def run_on_a_server() -> None:
    more = [
        block(label, "code", code=code, parameter_keys=["login", "read_output"], continue_on_failure=True)
        for label, (code, *_) in (FAULTS | RIGHT).items()
    ]
    with (
        Site.serving() as site,
        skyvern_server.running({"ENABLE_LOCAL_CREDENTIAL_VAULT": "true"}) as server,
        client_of(server) as client,
    ):

        def post(path: str, **body: object) -> Json:
            return dict(client.post(path, json=body).raise_for_status().json())

        credential = post("/v1/credentials", name="Portal", credential_type="password", credential=LOGIN)
        text = examples_as_workflow(site, credential["credential_id"], *more)
        saved = post("/v1/workflows", yaml_definition=text)["workflow_permanent_id"]
        run = post("/v1/run/workflows", workflow_id=saved, proxy_location="NONE", browser_address=server.browser)
        deadline = time.monotonic() + RUN_SECONDS
        while run["status"] in ("created", "queued", "running") and time.monotonic() < deadline:
            time.sleep(2)
            run = client.get(f"/v1/runs/{run['run_id']}").raise_for_status().json()
        timeline = client.get(f"/v1/runs/{run['run_id']}/timeline").raise_for_status().json()
    blocks = {item["block"]["label"]: item["block"] for item in timeline}
    expect(run["status"] == "completed", f"the run completes {run['failure_reason'] or ''}")
    judge_the_examples(blocks)

    found = {(one.block_label, one.rule) for one in check(text).diagnostics}
    for label, (code, rule, words) in FAULTS.items():
        reason = blocks[label]["failure_reason"] or ""
        expect((label, rule) in found and words in reason, f"{rule} reports {code!r}, which fails: {reason[:150]!r}")
    for label, (code, output) in RIGHT.items():
        is_silent = all(label != at for at, rule in found if rule != "output-may-be-missing")
        expect(is_silent and blocks[label]["output"] == output, f"{code!r} gives {blocks[label]['output']}")


def judge_the_examples(blocks: dict[str, Json]) -> None:
    form = {name: values[0] for name, values in parse_qs(Site.posts["/home"]).items()}
    expect((form["user"], form["word"]) == (LOGIN["username"], LOGIN["password"]), "the guide's example signs in")
    expect(len(form["code"]) == 6 and form["code"].isdigit(), "it types a one-time code")
    expect(blocks["read"]["output"] == {"invoices": ["Acme 1"]}, "the guide's example waits for a table, and reads it")
    export = blocks["export"]["output"]
    names = [export["file_name"], *(file["filename"] for file in export["downloaded_files"])]
    expect(names[:1] == ["all.csv"] and "all.csv" in names[1:], f"the guide's example downloads a file: {names}")
    expect("Paid 12" in Site.posts["/sent"], "the guide's example uploads a file")


if __name__ == "__main__":
    with skyvern_judge.start() as peer:
        compare_the_table(peer)
    run_on_a_server()
