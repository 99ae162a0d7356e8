"""Which failures are one cause."""

import csv
import hashlib
import json
from pathlib import Path

import pytest

from tests.support.runs import ran, run_of
from workflow_copilot.runs.causes import Cause, describe_cause, fingerprint_of
from workflow_copilot.workflow import WorkflowText

CODE = "Failed to execute code block. Reason: "
RETRIES = "Max retries per step (3) exceeded. Possible failure reasons: "


def waiting(locator, log=""):
    return f"{CODE}TimeoutError: Locator.click: Timeout 30000ms exceeded.\nCall log:\n  - waiting for {locator}\n{log}"


# The texts in a row are one cause. No two rows are.
CAUSES = [
    ["HTTP 404: Order 14041 not found", "HTTP 404: Order 7 not found", "HTTP 404: order  A-99.1 not found."],
    ["HTTP 500: Order 7 not found"],
    ["HTTP 400: {'error': 'bad token', 'request': 'req_8f3a'}", "HTTP 400: {'error': 'bad token', 'request': 'x9'}"],
    ["HTTP 400: {'error': 'no such field'}"],
    ["Server answered with status 503", "Server answered with status 503."],
    ["Server answered with status 401"],
    ["Failed to format jinja template: 'order' is undefined"],
    ["Failed to format jinja template: 'total' is undefined"],
    [
        f"Failed to navigate to url {url}. Error: net::ERR_NAME_NOT_RESOLVED"
        for url in ("https://a.example/x?q=ann", "http://10.0.0.1:80")
    ],
    ["Failed to navigate to url https://a.example/x. Error: net::ERR_CERT_AUTHORITY_INVALID"],
    [
        f"Cannot connect to host {host} ssl:default"
        for host in ("shop.example:443", "api.acme.com:8443", "10.1.2.3:80", "[::1]:80")
    ],
    [f"No mailbox {who}" for who in ("ann@a.example", "bo.b+x@mail.example.org")],
    [f"No file {path}" for path in ("/tmp/ann/report.pdf", "/var/b.csv")],
    [f"Task {id} was lost" for id in ("tsk_481", "3f2b8c1e-9d4a-4e6b-8f00-5a1b2c3d4e5f", "deadbeefcafe", "#12", "-4")],
    [f"Orders {ids} are late" for ids in ("[1]", "[2, 3, 4]", "['a1', 'b2']")],
    [
        f"Closed since {when}"
        for when in ("Tue, 29 Dec 2026 10:00:01", "2026-03-01T10:00:00Z", "March 3, 2026", "9:30 pm")
    ],
    ["Timed out after 1 second", "Timed out after 30.5 seconds"],
    [
        f"Reached the maximum steps ({n}). Possible failure reasons: {guess}"
        for n, guess in [(10, "a popup"), (25, "slow")]
    ],
    ["", " "],
    [f"{RETRIES}{guess}" for guess in ("A Turnstile box is shown.", "It asks to verify you are human.")],
    [f"{RETRIES}{guess}" for guess in ("The password was rejected.", "It says: invalid username or password")],
    [f"{RETRIES}The task failed due to LLM service errors: {why}" for why in ("429", "a captcha model timed out")],
    [f"{RETRIES}{guess}" for guess in ("The site is down for maintenance.", "It shows 502 Bad Gateway.")],
    [waiting(f'locator("#order-{id} .pay")') for id in ("7", "48213", "3f2b8c1e-9d4a", "af2b8c1e")],
    [waiting('locator("#order-7 .cancel")')],
    [waiting('locator("#line1")')],
    [waiting('locator("#line2")')],
    [waiting('locator("#line2")', "  - element is not enabled\n" * times) for times in (1, 30)],
    [waiting('locator("#line2")', "  - <div></div> intercepts pointer events\n" + tail) for tail in ("", "  - retry")],
    [waiting(f'locator("//table/tr[{row}]/td[2]")') for row in (1, 12)],
    [waiting('locator("//table/tr[1]/td[3]")')],
    [waiting(f"locator(\"tr:has-text('{who}') a\")") for who in ("Ann", "Bo Larsen")],
    [waiting(f'locator("tr").filter(has_text="{who}").nth({n})') for who, n in (("Ann", 0), ("O'Hara (UK)", 3))],
    [waiting(f'locator("[data-id=\\"{id}\\"]")') for id in ("5", "1204")],
    [waiting(f'get_by_text("{who}")') for who in ("Ann Smith", "Åsa Öberg")],
    [waiting('get_by_text("Download Invoice")')],
    [waiting('get_by_text("Sign In")')],
    [waiting('get_by_role("button", name="Save")')],
    [waiting('get_by_role("button", name="Export")')],
    [waiting(f'get_by_role("link", name="Invoice {number}")') for number in ("7", "A-1204")],
    [waiting('get_by_label("First Name")')],
    [waiting('get_by_label("Last Name")')],
    [f"{CODE}KeyError: 'total'"],
    [f"{CODE}KeyError: 'Order Date'"],
    [f"{CODE}AttributeError: 'NoneType' object has no attribute 'text'"],
    [f"{CODE}AttributeError: 'list' object has no attribute 'text'"],
    [f"{CODE}ValueError: invalid literal for int() with base 10: '{value}'" for value in ("", "none", "1 204")],
    [f"{CODE}ValueError: time data '{value}' does not match format '%Y-%m-%d'" for value in ("soon", "3 Mar 2026")],
    [f"{CODE}Exception: No invoice for {who}." for who in ("Ann Smith", "Acme Tools LLC", "Łukasz Nowak")],
    [f"{CODE}OSError: [Errno 28] failed"],
    [f"{CODE}OSError: [Errno 13] failed"],
    [f"HTTP 409: Customer {who} already exists" for who in ("Ann", "Bo Larsen", "'acme'", "'O'Hara'", '"李明"')],
    [f'HTTP 422: {{"error": {{"code": "E1004", "customer": "{who}"}}, "trace": "{who}"}}' for who in ("Ann", "bo")],
    ['HTTP 422: {"error": {"code": "E1005", "customer": "Ann"}}'],
    [
        "HTTP 422: {'errors': {'email': ['is not valid']}}",
        "HTTP 422: {'errors': {'email': ['is not valid']}, 'at': '20",
    ],
    ["HTTP 422: {'errors': {'phone': ['is not valid']}}"],
    ["HTTP 422: {'error': \"Missing field 'email'\"}"],
    ["HTTP 422: {'error': \"Missing field 'phone'\"}"],
    [f"HTTP 429: slow down, request id: {id}" for id in ("qwhzkrpt", "8f3a")],
    [f"HTTP 429: slow down ({id})" for id in ("req_QWHzkrptx", "KpWzXbTnQa", "req_8f3a")],
    [f"HTTP 503: <html><title>{title}</title><p>{title}" for title in ("Unavailable", "shop | 503")],
    [f"HTTP 403: <!DOCTYPE html><title>Just a moment</title><p>{edge}" for edge in ("Paris", "Oslo")],
    ["HTTP 403: <!DOCTYPE html><title>Forbidden</title>"],
    [f"HTTP 500: Key (name)=({who}) already exists." for who in ("Ola Nordmann", "zenith")],
    ["HTTP 500: Key (email)=(ola) already exists."],
    [f"HTTP 400: Currency {code} is not enabled" for code in ("NOK", "CHF")],
    [f"HTTP 403: <Error><Code>AccessDenied</Code><HostId>{id}</HostId></Error>" for id in ("kQx+aa/R=", "TXJW")],
    ["HTTP 403: <Error><Code>SignatureDoesNotMatch</Code><HostId>TXJW</HostId></Error>"],
    [f"HTTP 500: <s:Fault><faultstring>Period is closed</faultstring><node>{at}</node>" for at in ("Oslo", "Rome")],
    ["HTTP 500: <s:Fault><faultstring>Ledger is locked</faultstring><node>Oslo</node>"],
    [waiting(f"locator(\"//td[text()='{who}']/../td[4]/a\")") for who in ("Maria Garcia", "Umbrella")],
    [waiting("locator(\"//button[text()='Save']\")")],
    [waiting("locator(\"//button[text()='Export']\")")],
    [f"{CODE}Exception: No open bills for {who}" for who in ("Cyberdyne", "Jean-Luc O'Neil", "McCoy Tools")],
    ["HTTP 500: <s:Fault><faultstring>Timeout</faultstring></s:Fault>"],
    ["HTTP 500: <s:Fault><faultstring>Unauthorized</faultstring></s:Fault>"],
    [f"{CODE}ValueError: '{who}' is not in list" for who in ("Ann Lee", "Vandelay")],
    [f'Timeout\n===== logs =====\nwaiting for navigation to "**/orders/{id}" until' for id in (7, 4821)],
    ['Timeout\n===== logs =====\nwaiting for navigation to "**/receipt" until'],
    [f"{CODE}Exception: No value for Amount"],
    [f"{CODE}Exception: No value for Date"],
]


def cause(reason, label="fetch", workflow="", **fields):
    run = run_of(ran(label, "failed", failure_reason=reason, **fields), error="")
    return Cause(fingerprint_of(run), describe_cause(run, [WorkflowText(workflow)]))


@pytest.mark.parametrize("texts", CAUSES)
def test_ids_numbers_and_addresses_make_no_new_cause(texts):
    assert len({cause(text).fingerprint for text in texts}) == 1, [cause(text).text for text in texts]


def test_other_words_or_another_block_do():
    assert len({cause(texts[0], label).fingerprint for texts in CAUSES for label in "ab"}) == 2 * len(CAUSES)


def test_real_errors_are_grouped_by_their_causes():
    files = sorted(Path(__file__).with_name("failures").glob("*.tsv"))
    rows = [row for file in files for row in csv.DictReader(file.read_text().splitlines(), delimiter="\t")]
    found = {
        (row["cause"], cause(row["text"].replace("\\n", "\n"), block_type=row["block_type"]).fingerprint)
        for row in rows
    }
    assert len(found) == len(dict(found)) == len({fingerprint for _, fingerprint in found}) == 17


@pytest.mark.parametrize(
    "error",
    [
        "Nothing was found: NAME",
        "KeyError: 'NAME'",
        waiting('get_by_role("button", name="NAME")'),
        waiting('locator("text=NAME")'),
    ],
)
def test_a_value_that_the_run_worked_on_makes_no_new_cause(error):
    def failure(name):
        return ran("fetch", "failed", failure_reason=error.replace("NAME", name))

    as_input = run_of(failure("Ann"), inputs_json=json.dumps({"who": {"name": "Ann"}}))
    in_a_loop = run_of(ran("each", "failed", loop_values_json='["Cy", "Bo & Co"]'), failure("Bo & Co"))
    assert fingerprint_of(as_input) == fingerprint_of(in_a_loop) != fingerprint_of(run_of(failure("Ann")))


def test_a_models_own_words_are_grouped_by_their_topic():
    worded = ["The page shows a CAPTCHA.", "I cannot pass the reCAPTCHA", "The password is wrong."]
    one, same, other = (cause(reason, block_type="login").fingerprint for reason in worded)
    assert one == same != other


def test_a_code_that_only_names_a_limit_does_not_join_causes():
    one, other = (cause(RETRIES + guess, error_codes=["REACH_MAX_RETRIES"]) for guess in ("A captcha", "LLM errors"))
    assert one.fingerprint != other.fingerprint
    assert one.text == "Max retries per step (#) exceeded. Likely cause: a captcha, or another check for bots."


def test_the_text_names_the_selector_and_what_stood_in_the_way():
    shown = cause(waiting('locator("#pay2")', "  - element is not enabled")).text
    assert shown.endswith('Timeout # exceeded. Waiting for locator("#pay2"), but it is disabled')


def test_a_code_stands_for_a_models_words():
    worded = [("The password was refused", "LOGIN"), ("Could not sign in", "LOGIN"), ("Could not sign in", "CAPTCHA")]
    one, same, other = (cause(reason, error_codes=[code]).fingerprint for reason, code in worded)
    assert one == same != other


def test_the_text_has_no_varying_part_and_no_secret():
    workflow = "workflow_definition: {blocks: [{block_type: http_request, headers: {x-api-key: correcthorse}}]}"
    shown = cause("HTTP 401: correcthorse may not read order 7 at https://shop.example/7", workflow=workflow).text
    assert shown == "HTTP 401: __MASKED_redacted__ may not read order # at #"


def test_fingerprints_are_stable():
    """If this fails, stored incidents would split. A new grouping needs a new GROUPING_VERSION."""
    whole = "".join(cause(text).fingerprint for texts in CAUSES for text in texts)
    assert hashlib.sha256(whole.encode()).hexdigest()[:16] == "68b5f229a05c6741"


def test_a_models_sentence_may_have_a_colon_and_the_engines_error_is_not_read_for_a_topic():
    causes = [
        ["The login failed: it says 'Incorrect username or password'.", "The credentials were rejected."],
        ["The account has been locked by an administrator.", "Cannot go on: this account is locked."],
        ["It asks for a 6-digit code.", "No TOTP verification code found."],
        ["The session has expired.", "The portal logged out the user."],
        ["Failed to format jinja template: there is no filter for the verification code."],
    ]
    found = [{cause(reason, block_type="login").fingerprint for reason in texts} for texts in causes]
    assert [len(one) for one in found] == [1] * len(causes) == [1] * len(set().union(*found))
