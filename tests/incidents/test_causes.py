"""Which failures are one cause."""

import hashlib

import pytest

from tests.support.runs import ran, run_of
from workflow_copilot.incidents.causes import Cause, describe_cause, fingerprint_of
from workflow_copilot.workflow import WorkflowText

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
]


def cause(reason, label="fetch", workflow="", **fields):
    run = run_of(ran(label, "failed", failure_reason=reason, **fields), error="")
    return Cause(fingerprint_of(run), describe_cause(run, [WorkflowText(workflow)]))


@pytest.mark.parametrize("texts", CAUSES)
def test_ids_numbers_and_addresses_make_no_new_cause(texts):
    assert len({cause(text).fingerprint for text in texts}) == 1, [cause(text).text for text in texts]


def test_other_words_or_another_block_do():
    assert len({cause(texts[0], label).fingerprint for texts in CAUSES for label in "ab"}) == 2 * len(CAUSES)


def test_a_code_stands_for_a_models_words():
    worded = [("The password was refused", "LOGIN"), ("Could not sign in", "LOGIN"), ("Could not sign in", "CAPTCHA")]
    one, same, other = (cause(reason, error_codes=[code]).fingerprint for reason, code in worded)
    assert one == same != other


def test_the_text_has_no_varying_part_and_no_secret():
    workflow = "workflow_definition: {blocks: [{block_type: http_request, headers: {x-api-key: correcthorse}}]}"
    shown = cause("HTTP 401: correcthorse may not read order 7 at https://shop.example/7", workflow=workflow).text
    assert shown == "HTTP 401: __MASKED_redacted__ may not read order # at #"


def test_fingerprints_are_as_they_were_released():
    """If this fails, stored incidents would split. A new grouping needs a migration."""
    whole = "".join(cause(text).fingerprint for texts in CAUSES for text in texts)
    assert hashlib.sha256(whole.encode()).hexdigest()[:16] == "e08ea297502c5658"
