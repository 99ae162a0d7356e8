"""Wherever a secret is put, and however it is spelled, nothing that is made from the workflow shows it."""

import pytest
from hypothesis import assume, given, settings

from tests.support.secret_places import FIELDS, INSIDE_TEXT, SPELLINGS, is_in, placed_secrets, spelled, workflow_with
from tests.support.sketch import block, parameter, workflow
from workflow_copilot.workflow import RepairMode, Source, WorkflowText, check, repair
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import restore
from workflow_copilot.workflow.secrets.redact import redact_message

S = "q7Zk29xWm4Lp8Rt5Vb1NaUe3"


def what_is_shown(text, secret):
    secrets, repaired = Secrets(text), repair(text, RepairMode.SAFE)
    return {
        "masked": secrets.masked,
        "redacted": secrets.redacted,
        "diagnostics": repr(check(text).diagnostics),
        "repairs": repr((repaired.repairs, repaired.diagnostics)),
        "masked after repair": Secrets(repaired.text).masked,
        "message": redact_message(f"Is {secret} right?", secrets.redactor),
    }


def leaks(text, secret):
    return {name: shown for name, shown in what_is_shown(text, secret).items() if is_in(shown, secret)}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(placed_secrets())
def test_any_secret_in_any_place_and_spelling(case):
    secret, text = case
    assert leaks(text, secret) == {}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(placed_secrets())
def test_checks_and_masking_find_the_same(case):
    secret, text = case
    text = text.replace("wait_sec: 5", f"wait_sec: {secret}")  # In a block that has no sign of a secret.
    assume(WorkflowText(text).parses)  # Hypothesis fails the test if too few texts do.
    assert Secrets(Source(text)).masked == Secrets(text).masked


def test_every_spelling_of_a_password():
    places = [spelled(("block", "body:\n  password: ¶"), spelling) for spelling in SPELLINGS]
    assert [place for place in places + INSIDE_TEXT if leaks(workflow_with(S, place), S)] == []


@pytest.mark.parametrize("spelling", ["§", "'ab{%§'", "abc1 #§", "{value: §}", "|§", "!§"])
def test_what_is_masked_comes_back_after_a_rewrite_and_check_warns_of_it(spelling):
    for field in FIELDS:
        text = workflow_with(S, spelled(field, spelling))
        secrets = Secrets(text)
        assert restore(secrets.masked.replace("Report", "New"), secrets) == text.replace("Report", "New")
        assert {"literal-secret", "yaml-syntax"} & {diagnostic.rule for diagnostic in check(text).diagnostics}


def test_a_secret_with_slashes_is_found_in_a_longer_one():
    secret = "XRI6y+Rt9cx0VDj/guNGHz/+4c70g33r"
    for spelling in ("'ab{%§'", "abc1 # §", "'${§}'"):
        assert leaks(workflow_with(secret, spelled(("block", "body:\n  password: ¶"), spelling)), secret) == {}


def test_a_template_s_syntax_error_quotes_no_word_of_a_secret():
    secret = "PD+6MX7AjrzyX+hWK3jR8KW4K0Nukd+Z"
    assert leaks(workflow_with(secret, ("block", "body: {api_key: '{{§}}'}")), secret) == {}


def test_a_value_that_nothing_marks_as_a_secret_is_shown():
    assert "masked" in leaks(workflow_with(S, ("block", "body: {order: §}")), S)


def test_ordinary_values_are_not_masked():
    body = {
        "sort_key": "created_at desc",
        "report_key": "reports/8f3a9c1b2d4e5f60718293a4b5c6d7e8.pdf",
        "idempotency_key": "8f3a9c1b2d4e5f60718293a4b5c6d7e8",
        "group_key": {"value": "price"},
        "password": "{{ login.password }}",
        "token_url": "https://id.example/oauth2/v1/token",
        "token_id": "8f3a9c1b2d4e5f60718293a4b5c6d7e8",
        "password_hint": "the first pet",
        "note": "Write to mailto:8f3a9c1b2d4e5f60@in.example, with cache_key = 8f3a9c1b2d4e5f60718293a4",
        "repository": "ssh://continuous-integration@git.example/a",
    }
    text = workflow(block("post", "http_request", body=body), parameters=[parameter("use_token", True, "boolean")])
    assert Secrets(text).found == []


@pytest.mark.parametrize("list_name", ["blocks", "cases"])
def test_an_exported_cookie_is_found_where_no_word_hints_at_a_secret(list_name):
    text = f"{list_name}:\n  - body: [{{domain: shop.example, httpOnly: true, name: sid, value: hunter22}}]\n"
    assert [secret.value for secret in Secrets(Source(text)).found] == ["hunter22"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(placed_secrets())
def test_skipping_the_cases_that_show_no_sign_of_a_secret_loses_none(case):
    text = case[1].replace("blocks:", "cases:", 1)
    assume(WorkflowText(text).parses)
    assert Secrets(Source(text)).masked == Secrets(text).masked
