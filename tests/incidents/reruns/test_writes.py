import json

import pytest

from tests.support.repeats import findings, held
from tests.support.replay import API, ORDERS, SIGNED_IN, get, parameter, post, recorded, requested, workflow
from tests.support.runs import ran, run_of
from tests.support.sketch import fork, loop
from workflow_copilot.v1.activity_pb2 import Anomaly, RunStatus

REPEATS, INCOMPLETE = ["REPEATS_WRITE"], ["INCOMPLETE_RECORD"]
BOOK, CHECK = post("book", "/invoices", {"n": 1}), get("check", "/status")
BOOKED = requested("book", "POST", f"{API}/invoices", {"n": 1})
BROKE = requested("check", "GET", f"{API}/status", status=503)
TEXT, RUN = workflow(BOOK, CHECK), run_of(BOOKED, BROKE)
MAIL = {"block_type": "send_email", "label": "mail", "sender": "a@example.com", "recipients": ["b@example.com"]}
MAIL |= {"subject": "Done", "body": "Done."}
PAUSE = {"block_type": "wait", "label": "pause", "wait_sec": 1}


def failed(label, reason, status="failed", block_type="http_request"):
    return ran(label, status, block_type=block_type, failure_reason=reason)


def test_the_hold_says_what_would_be_sent_twice():
    rerun = findings(RUN, TEXT).rerun
    assert [hold.description for hold in rerun.holds] == [
        f'In the run, block "book" sent POST {API}/invoices. A new run would do that again.'
    ]
    (effect,) = rerun.effects
    assert (effect.block_label, effect.count, effect.repeated, effect.uncertain) == ("book", 1, True, False)


@pytest.mark.parametrize(
    "blocks",
    [
        [post("book", "/invoices", {"n": 2}), CHECK],
        [post("book", "/v2/bills"), CHECK],
        [post("send", "/invoices", {"other": 1}), CHECK],
        [CHECK, BOOK],  # On the record alone, it would fail before its write.
        [get("put", "/invoices/{{ workflow_run_id }}", method="PUT")],
        [MAIL],
        [{"block_type": "fax", "label": "send"}],
        [],
        [{"block_type": "code", "label": "send", "code": f"await page.request.post('{API}/invoices')"}],
        [{"block_type": "navigation", "label": "enter", "url": API, "navigation_goal": "Enter the invoice."}],
        [CHECK, fork("new", "{{ check_output.body.is_new }}", "book", None), BOOK],
        [CHECK, loop("each", "{{ check_output.body.rows }}", BOOK)],
    ],
)
def test_a_write_that_is_made_again_in_any_form_holds(blocks):
    assert held(RUN, TEXT, workflow(*blocks)) == REPEATS


def test_a_write_that_the_new_text_does_not_make_does_not_hold():
    report = post("report", "/reports")
    rerun = findings(RUN, workflow(BOOK, CHECK, report), workflow(CHECK, report)).rerun
    assert not rerun.holds
    assert [effect.repeated for effect in rerun.effects] == [False]


def test_another_block_with_the_same_address_but_for_an_id_repeats_it():
    first, second = post("first", "/jobs/20260101-ab12/done"), post("second", "/jobs/{{ workflow_run_id }}/done")
    run = run_of(requested("first", "POST", f"{API}/jobs/20260101-ab12/done"), BROKE)
    assert held(run, workflow(first, CHECK, second), workflow(CHECK, second)) == REPEATS


@pytest.mark.parametrize(("kind", "expected"), [("refund", []), ("sale", REPEATS)])
def test_the_inputs_decide_whether_the_new_text_comes_to_the_write(kind, expected):
    inputs = [parameter("kind")]
    new = workflow(fork("sale", "{{ kind == 'sale' }}", "book", "pause"), BOOK, PAUSE, parameters=inputs)
    run = run_of(BOOKED, BROKE, inputs_json=json.dumps({"kind": kind}))
    assert held(run, workflow(BOOK, CHECK, parameters=inputs), new) == expected


ASK, ASKED = get("ask", "/customers/7"), requested("ask", "GET", f"{API}/customers/7", answer={"due": 0, "rows": []})
STOP = {"block_type": "terminate", "label": "stop", "reason": "Nothing is due."}
PASSED = {"continue_on_failure": True}


def book_if(ask, condition):
    return [ask | {"next_block_label": "open"}, fork("open", condition, "book", "pause"), BOOK, PAUSE]


@pytest.mark.parametrize(
    "blocks",
    [
        book_if(ASK, "{{ ask_output.body.due }}"),
        book_if(ASK, "{{ ask_output.status_code == 204 }}"),
        book_if(ASK, "{{ current_date > '2999' }}"),
        book_if(PAUSE | PASSED | {"label": "ask"}, "{{ not ask_output.success }}"),
        [ASK, loop("each", "{{ ask_output.body.rows }}", BOOK) | {"complete_if_empty": True}],
        [ASK | {"next_block_label": "open"}, fork("open", "{{ not ask_output.body.due }}", "stop", "book"), STOP, BOOK],
    ],
)
def test_a_write_that_the_recorded_answers_would_skip_holds_since_todays_may_differ(blocks):
    (hold,) = findings(run_of(ASKED, BOOKED, BROKE), workflow(ASK, BOOK, CHECK), workflow(*blocks)).rerun.holds
    assert hold.description.endswith("A new run may do that again.")


def test_a_write_that_the_inputs_skip_does_not_hold_however_open_the_path_is_after_it():
    inputs, rows = [parameter("kind")], loop("each", "{{ ask_output.body.rows }}", CHECK)
    blocks = [fork("sale", "{{ kind == 'sale' }}", "book", "ask"), BOOK | {"next_block_label": "ask"}]
    new = workflow(*blocks, ASK | PASSED | {"next_block_label": "each"}, rows, parameters=inputs)
    run = run_of(BOOKED, BROKE, inputs_json='{"kind": "refund"}')
    assert held(run, workflow(BOOK, CHECK, parameters=inputs), new) == []


FORM = {"headers": {"Content-Type": "application/x-www-form-urlencoded"}}
PAGE = json.dumps({"status_code": 404, "headers": {"Content-Type": "text/html; charset=utf-8"}})


@pytest.mark.parametrize(
    ("fields", "reason", "output"),
    [
        (FORM, "HTTP 401: Sign in", ""),
        ({"files": {"scan": f"{API}/scan.pdf"}}, "HTTP 403: no", ""),
        ({}, "HTTP 404: Not here", PAGE),
        ({}, "HTTP 404: <!DOCTYPE html><h1>Not here</h1>", ""),
        ({}, "HTTP 405: {'detail': 'Method \"GET\" not allowed.'}", ""),
        ({}, "HTTP request failed: Invalid url: blocked host.", ""),
        (FORM, "HTTP request failed: Invalid url: unresolvable host.", ""),
    ],
)
def test_a_refusal_that_may_have_come_after_a_redirect_holds(fields, reason, output):
    run = run_of(ran("book", "failed", block_type="http_request", failure_reason=reason, output=output))
    assert held(run, workflow(BOOK | fields)) == REPEATS
    assert held(run, workflow(BOOK | fields | {"follow_redirects": False})) == []


def test_a_form_whose_content_was_refused_does_not_hold():
    assert held(run_of(failed("book", "HTTP 422: <html>No amount</html>")), workflow(BOOK | FORM)) == []


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("(535, b'5.7.8 Username and Password not accepted')", []),
        ("SMTP authentication failed for 'ana'.", []),
        ("Could not connect to SMTP server mail.example:587.", []),
        ("[Errno 111] Connection refused", []),
        ("[Errno 104] Connection reset by peer", REPEATS),
        ("Connection unexpectedly closed", REPEATS),
    ],
)
def test_a_failed_email_holds_unless_it_never_got_into_its_server(reason, expected):
    assert held(run_of(failed("mail", reason, block_type="send_email")), workflow(MAIL)) == expected


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        *((requested("book", "POST", f"{API}/invoices", status=code), []) for code in (400, 401, 404, 409, 429)),
        *((requested("book", "POST", f"{API}/invoices", status=code), REPEATS) for code in (302, 408, 499, 500, 504)),
        (failed("book", "HTTP 422: no"), []),
        (failed("book", "Invalid url: malformed."), []),
        (failed("book", "HTTP request failed: Cannot connect to host receipts.example:443 ssl:default"), REPEATS),
        (failed("book", "HTTP request failed: Cannot connect to host api.example:443 ssl:default"), []),
        (failed("book", "HTTP request failed: Cannot connect to host api.example:8000 ssl:default"), REPEATS),
        (failed("book", "HTTP request failed: Invalid url: unresolvable host."), []),
        (failed("book", "Failed to format jinja template: 'x' is undefined"), []),
        (failed("book", "HTTP 500: Failed to format jinja template: 'x' is undefined"), REPEATS),
        (failed("book", "HTTP request failed: Server disconnected"), REPEATS),
        (failed("book", "Request timed out after 30 seconds", "timed_out"), REPEATS),
        (failed("book", "", "running"), REPEATS),
    ],
)
def test_a_failed_write_holds_unless_it_surely_had_no_effect(ending, expected):
    rerun = findings(run_of(ending), TEXT).rerun
    assert held(run_of(ending), TEXT) == expected
    assert all("may have sent POST https://api.example/invoices" in hold.description for hold in rerun.holds)


def test_a_loop_that_stopped_half_way_says_which_items_were_sent():
    text = workflow(
        loop("each", "{{ ids }}", post("ship", "/orders/{{ current_value }}")), parameters=[parameter("ids", "json")]
    )
    sent = [requested("ship", "POST", f"{API}/orders/{n}", status=200 if n < 14 else 400) for n in (11, 12, 13, 14)]
    each = ran("each", "failed", block_type="for_loop")
    (hold,) = findings(run_of(each, *sent, inputs_json=json.dumps({"ids": list(range(11, 21))})), text).rerun.holds
    assert (
        f"POST {API}/orders/11 and 2 more like it, for 3 of 10 items (number 1 to 3: [11, 12, 13])" in hold.description
    )
    (hold,) = findings(run_of(each, sent[0], inputs_json=json.dumps({"ids": [11, 12]})), text).rerun.holds
    assert f"POST {API}/orders/11, for item 1 of 2 (11)." in hold.description


@pytest.mark.parametrize(
    "block",
    [
        MAIL,
        MAIL | {"block_type": "human_interaction"},
        {"block_type": "fax"},
        {"block_type": "workflow_trigger", "workflow_permanent_id": "wpid_1"},
        {"block_type": "upload_to_s3", "path": "SKYVERN_DOWNLOAD_DIRECTORY"},
        {"block_type": "file_upload", "storage_type": "s3", "s3_bucket": "b"},
        {"block_type": "google_sheets_write", "spreadsheet_url": "https://sheets.example/1", "values": "[[1]]"},
        *(get("", "/x", method=method) for method in ("put", "PATCH", "DELETE")),
    ],
)
def test_every_kind_of_write_holds(block):
    text = workflow(block | {"label": "act"}, CHECK)
    assert held(run_of(ran("act", block_type=block["block_type"]), BROKE), text) == REPEATS


def test_the_finally_block_and_a_failure_that_was_passed_over_count():
    assert held(run_of(BROKE, BOOKED), workflow(CHECK, BOOK, finally_block_label="book")) == REPEATS
    passed = requested("book", "POST", f"{API}/invoices", {"n": 1}, status=502)
    assert held(run_of(passed, BROKE), workflow(BOOK | {"continue_on_failure": True}, CHECK)) == REPEATS


@pytest.mark.parametrize(
    ("path", "body", "answer", "expected"),
    [
        ("/oauth/token", {"grant_type": "client_credentials"}, {}, []),
        ("/login", {"user": "ana", "password": "x"}, {}, []),
        ("/graphql", {"query": "query Orders { orders { id } }"}, {}, []),
        ("/graphql", {"query": "mutation { pay { id } }"}, {}, REPEATS),
        ("/users", {"user": "ana", "password": "x"}, {"token": "t"}, REPEATS),
        ("/token", {"card": "4111"}, {"token": "t"}, REPEATS),
        ("/search", {"query": "acme"}, {"hits": []}, REPEATS),
    ],
)
def test_a_post_is_a_write_unless_it_is_shown_to_only_ask(path, body, answer, expected):
    run = run_of(requested("ask", "POST", API + path, body, answer=answer), BROKE)
    assert held(run, workflow(post("ask", path, body), CHECK)) == expected


@pytest.mark.parametrize("label", ["book", "renamed"])
def test_a_block_is_safe_under_its_old_or_its_new_label(label):
    assert held(RUN, TEXT, workflow(BOOK | {"label": "renamed"}, CHECK), safe=[label]) == []


def test_what_an_earlier_try_did_counts():
    again = run_of(requested("book", "POST", f"{API}/invoices", {"n": 1}, status=401), run_id="run-2")
    rerun = findings(again, TEXT, earlier=[RUN]).rerun
    assert rerun.holds[0].description.startswith('In the earlier try "run-1", block "book" sent')
    assert rerun.effects[0].run_id == "run-1"


def test_a_record_that_may_lack_a_write_holds():
    text, run = workflow(CHECK, BOOK), run_of(BROKE)
    assert held(run, text) == []
    assert held(run, None, text) == INCOMPLETE
    assert held(run_of(BROKE, shortened=True), text) == INCOMPLETE
    assert held(run, TEXT) == INCOMPLETE  # It lacks the block before.
    assert held(run_of(), text) == INCOMPLETE
    assert held(run_of(error="Setup workflow failed. failure reason: no credential"), text) == []
    assert held(run_of(ran("other", "failed")), text) == INCOMPLETE
    assert held(run_of(ran("check", "unspecified")), text) == INCOMPLETE
    assert held(run, workflow(CHECK, BOOK, finally_block_label="book")) == INCOMPLETE
    assert held(run_of(requested("check", "GET", f"{API}/status"), status="completed"), text)[1:] == INCOMPLETE
    retried = {"retry_policy": {"max_retries": 1, "retry_on": [{"status": "failed"}]}}
    assert held(run, workflow(CHECK, BOOK, **retried)) == INCOMPLETE
    assert held(run, workflow(CHECK, **retried)) == []


def test_a_run_that_timed_out_before_its_write_is_safe():
    assert held(run_of(failed("check", "", "running"), status="timed_out"), workflow(CHECK, BOOK)) == []


def test_no_secret_of_an_address_is_shown():
    url = "https://ana:hunter2-sample@api.example/hooks/Zq8xK2mVt7Lw9RbN?key=k3y-sample"
    text = workflow(BOOK | {"url": url}, CHECK, parameters=[parameter("api_token")])
    run = run_of(requested("book", "POST", url), BROKE, inputs_json='{"api_token": "Zq8xK2mVt7Lw9RbN"}')
    shown = str(findings(run, text).rerun)
    assert "api.example/hooks/" in shown
    assert not any(secret in shown for secret in ("hunter2", "Zq8xK2", "k3y-sample"))


def test_runs_that_real_skyvern_made():
    good, _, broken = recorded(ORDERS)
    assert held(broken, ORDERS) == []
    assert held(good, ORDERS) == ["WORK_DONE", *REPEATS]
    good.anomalies.append(Anomaly())
    assert held(good, ORDERS) == REPEATS
    (run,) = recorded(SIGNED_IN)
    run.status = RunStatus.RUN_STATUS_FAILED
    assert [effect.block_label for effect in findings(run, SIGNED_IN).rerun.effects] == ["ship", "wrap", "report"]
