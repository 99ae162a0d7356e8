"""Checks on a real Skyvern that a test holds back writes and stops where it is asked to. `loop` runs this.

Every block goes to one loopback site, which notes each request that it gets.
"""

import json
from typing import ClassVar

from conformance.testbed import Handler, Json, Testbed, expect
from tests.support.sketch import block, fork, loop, parameter, workflow
from tests.support.turns import DONE, call, send, told
from workflow_copilot.v1.proposal_pb2 import Proposal, Verification

PARTIAL = Verification.VERIFICATION_PARTIAL_TEST_PASSED
PASSWORD = "portal-5c1e9a7d"


class Books(Handler):
    got: ClassVar[list[str]] = []

    def do_GET(self) -> None:
        if self.path != "/favicon.ico":
            self.got.append(f"{self.command} {self.path}")
        self.rfile.read(int(self.headers.get("content-length") or 0))
        is_page = self.path.startswith("/login")
        self.send_response(200)
        self.send_header("content-type", "text/html" if is_page else "application/json")
        self.end_headers()
        form = b"<form method=post action=/login/done><input name=password><button>Sign in</button></form>"
        self.wfile.write(form if is_page else b'{"id": 5, "invoices": [7, 8]}')

    do_POST = do_PUT = do_GET


class Trials:
    def __init__(self, testbed: Testbed, site: str) -> None:
        self.testbed, self.site = testbed, site
        self.answer = ""
        """What the model was told of its latest test."""

    def get(self, label: str, path: str = "", **fields: object) -> Json:
        return dict(block(label, "http_request", url=f"{self.site}/{path or label}", **fields))

    def post(self, label: str, **fields: object) -> Json:
        return self.get(label, method="POST", **fields)

    async def test(self, text: str, message: str = "Write it", **reach: object) -> Proposal:
        """Have the model write a new workflow and test it."""
        Books.got.clear()
        model = self.testbed.model
        model.play(call("replace_workflow", yaml=text), call("test_run", **reach), DONE)
        events = await send(self.testbed.service, message, workflow_yaml="", allow_test_run=True)
        self.answer = told(model.requests[-1])
        return Proposal.FromString(events[-1].completed.proposal.SerializeToString())


async def hold_back(trials: Trials) -> None:
    site, get, post = trials.site, trials.get, trials.post
    child = await trials.testbed.create(
        {"title": "Child", "workflow_definition": {"parameters": [], "blocks": [get("child")]}}
    )
    mail = {"sender": "me@books.example", "recipients": ["ann@books.example"], "subject": "Done", "body": "Booked"}
    mail |= {"custom_smtp_host": "127.0.0.1", "custom_smtp_port": int(site.rpartition(":")[2])}
    bucket = {"s3_bucket": "books", "aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
    booking = [
        post("book", body={"invoice": "{{ current_value }}"}),
        get("receipt", "receipts/{{ book_output.body.id }}"),
        get("next", "next/{{ current_value }}"),
    ]
    others = [
        block("mail", "send_email", **mail),
        block("upload", "file_upload", endpoint_url=site, region_name="eu-west-1", **bucket),
        block("trigger", "workflow_trigger", workflow_permanent_id=child),
    ]
    start = [get("list"), loop("each", "list_output.body.invoices", *booking)]
    text = workflow(*start, *others, get("tidy"), last="tidy")
    proposal = await trials.test(text, f"Book at {site}, and tell ann@books.example")
    expect(Books.got == ["GET /list", "GET /next/7", "GET /next/8", "GET /tidy"], "by default a test sends no write")
    test, held = proposal.partial_test, {"book": 2, "mail": 1, "upload": 1, "trigger": 1}
    expect(proposal.verification == PARTIAL, "its proposal passed a partial test")
    expect({one.block_label: one.count for one in test.held_writes} == held, "which lists the writes")
    expect(
        [json.loads(one)["body"] for one in test.held_writes[0].samples] == [{"invoice": "7"}, {"invoice": "8"}],
        "with their data",
    )
    expect(test.skipped_block_labels == ["receipt"], "a block that needs an answer is skipped")

    proposal = await trials.test(workflow(*start), send=["*"])
    expect(Books.got.count("POST /book") == Books.got.count("GET /receipts/5") == 2, "a full test sends them")
    expect(proposal.verification == Verification.VERIFICATION_TEST_PASSED, "and its proposal says so")

    again = {"expression": "{{ current_index == 0 or book_output.status_code != 200 }}"}
    retry = block("retry", "while_loop", condition=again, loop_blocks=[post("book")], next_block_label="booked")
    decide = fork("booked", "{{ book_output.status_code == 200 }}", "good", "bad")
    test = (await trials.test(workflow(retry, decide, get("good"), get("bad")))).partial_test
    is_stopped = not Books.got and test.stopped_before_block_label == "booked" and test.held_writes[0].count == 1
    expect(is_stopped, "a retry makes one pass, and the test stops before a branch that needs an answer")


async def stop(trials: Trials) -> None:
    get, over = trials.get, {"next_loop_on_failure": True, "continue_on_failure": True}
    nested = loop("outer", "[1, 2]", loop("inner", "[1, 2]", get("a"), get("b"), **over), get("c"), **over)
    proposal = await trials.test(workflow(nested, get("d"), get("tidy"), last="tidy"), stop_after="a")
    is_stopped = Books.got == ["GET /a"] and proposal.partial_test.stopped_after_block_label == "a"
    expect(is_stopped, "a test stops inside loops that pass over failures, and runs no finally block")

    second = fork("which", "{{ current_index == 1 }}", "a", None)
    each = loop("each", "[1, 2, 3]", second, get("a", "a/{{ current_value }}"), next_block_label="b")
    proposal = await trials.test(workflow(each, get("b")), stop_after="a")
    expect(Books.got == ["GET /a/2"] and proposal.verification == PARTIAL, "it stops in the first pass that gets there")

    branches = fork("which", "{{ 1 > 2 }}", "a", None, next_block_label="b")
    proposal = await trials.test(workflow(branches, get("a"), get("b")), stop_after="a")
    is_untested = proposal.verification == Verification.VERIFICATION_CHECKED and "neither passed" in trials.answer
    expect(not Books.got and is_untested, "a run that goes round the block stops too, and has no result")


async def sign_in(trials: Trials) -> None:
    login = {"name": "Books", "credential_type": "password", "credential": {"username": "ana", "password": PASSWORD}}
    credential_id = (await trials.testbed.ask("/v1/credentials", login))["credential_id"]
    code = f"""\
await page.goto("{trials.site}/login")
await page.fill("input", login.password)
await page.click("button")
return {{"url": page.url}}"""
    blocks = [block("sign_in", "code", code=code, parameter_keys=["login"]), trials.get("after")]
    text = workflow(*blocks, parameters=[parameter("login", credential_id, "credential_id")])
    await trials.test(text, "Sign in to the books", stop_after="sign_in")
    expect(not Books.got and "Not run" in trials.answer, "a login at a host that only the model named is not tested")
    proposal = await trials.test(text, f"Sign in at {trials.site}/login", stop_after="sign_in")
    is_signed_in = Books.got == ["GET /login", "POST /login/done"] and proposal.verification == PARTIAL
    expect(is_signed_in, "a new workflow's login at a host that the user typed is")


async def check(testbed: Testbed) -> None:
    with Books.serving() as site:
        for part in (hold_back, stop, sign_in):
            await part(Trials(testbed, site))
    expect(not testbed.scratch_workflows(), "no partial test leaves a scratch workflow")
