"""The rules that explain a failure with no model call, built in and the operator's."""

import csv
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.runs import NO_CREDITS, run_of
from workflow_copilot.runs.explain.rules import Rules
from workflow_copilot.settings import SettingsError

RULES = Rules()
with Path(__file__).with_name("failures.tsv").open(newline="") as file:
    FAILURES = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

CATEGORIES = {
    "rule: credits": "out_of_credits",
    "rule: site not reached": "site_unreachable",
    "rule: time limit": "time_limit",
    "rule: request timed out": "request_timeout",
    "rule: step limit": "step_limit",
    "rule: bad address": "bad_address",
    "rule: credential": "credential",
    "rule: missing input": "missing_input",
    "rule: one-time code": "one_time_code",
    "rule: template": "template",
    "rule: workflow definition": "workflow_definition",
    "rule: cancelled": "cancelled",
    "no rule": None,
    "not credits": None,
}
FAILED = "navigation block failed. failure reason: "
NAVIGATE = "Failed to navigate to url https://shop.example/a. Error message: "


def category(error, status="failed", rules=RULES, **fields):
    rule = rules.match(run_of(status=status, error=error, **fields))
    return rule and rule.category


@pytest.mark.parametrize("row", FAILURES, ids=lambda row: f"{row['status']}: {row['error'][:70]}")
def test_real_failures(row):
    (expected,) = [name for answer, name in CATEGORIES.items() if row["right answer"].startswith(answer)]
    assert category(row["error"], row["status"], engine=row["engine"]) == expected


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (f"  \n{NO_CREDITS}\n", "out_of_credits"),
        (f"{NO_CREDITS} Please top up.", "out_of_credits"),
        (FAILED + NO_CREDITS, "out_of_credits"),
        ("Insufficient balance of $1,200.50, where this will cost $1,300.", "out_of_credits"),
        ("Insufficient balance of $-0.25, where this will cost $0.01", "out_of_credits"),
        ("Insufficient balance to run AI: Text: dynamic-cost blocks require a positive balance.", "out_of_credits"),
        ("Organization has 1 credit but needs 2", "out_of_credits"),
        ("At least 25 credits must be available to run this agent.", "out_of_credits"),
        (f"for_loop block failed. failure reason: {FAILED}Request timed out after 1.5 seconds.", "request_timeout"),
        (f"{FAILED}Reached the maximum steps (10). Possible failure reasons:\n{NO_CREDITS}", "step_limit"),
        (f"{FAILED}Reached the maximum steps (10). Possible failure reasons: {'x' * 100_000}", "step_limit"),
        ("Workflow run reached the maximum steps (50)", "step_limit"),
        (f"{NAVIGATE}Page.goto: net::ERR_SSL_PROTOCOL_ERROR at https://shop.example\nCall log:", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_TUNNEL_CONNECTION_FAILED", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_CERT_DATE_INVALID", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_CONNECTION_REFUSED", "site_unreachable"),
        (NAVIGATE.replace("/a", "/" + "a" * 5000) + "net::ERR_NAME_NOT_RESOLVED", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_CERTIFICATE_TRANSPARENCY_REQUIRED", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_NO_SSL_VERSIONS_ENABLED", "site_unreachable"),
        (f"{NAVIGATE}net::ERR_BAD_SSL_CLIENT_AUTH_CERT", "site_unreachable"),
        (NAVIGATE.replace("/a", "/my file.pdf") + "net::ERR_NAME_NOT_RESOLVED", "site_unreachable"),
        ("Invalid credential ID: cred_9. It may have been deleted.", "credential"),
        ("Failed to navigate to url see https://a.example. Error message: net::ERR_INVALID_URL", "bad_address"),
        ("Failed to navigate to url the shop. Error message: net::ERR_INVALID_URL", "bad_address"),
        ("Failed to navigate to url . Error message: net::ERR_INVALID_URL", "bad_address"),
        ("Setup workflow failed. failure reason: Missing value for parameter a in workflow wpid_1", "missing_input"),
    ],
    ids=lambda value: value[:70],
)
def test_variants(error, expected):
    assert category(error) == expected


@pytest.mark.parametrize(
    "error",
    [
        f"The page said: {NO_CREDITS}",
        f"Checkout failed\n{NO_CREDITS}",
        f"The page said: {FAILED}{NO_CREDITS}",
        f"{FAILED}Max retries per step (5) exceeded. Possible failure reasons: {NO_CREDITS}",
        f"{FAILED}Max retries per step (5) exceeded. Possible failure reasons: {NAVIGATE}net::ERR_NAME_NOT_RESOLVED",
        f"{FAILED}Insufficient balance of points",
        f"{FAILED}Insufficient balance of $5 on the gift card",
        f"{FAILED}Insufficient balance to run the payroll",
        "Stripe: Insufficient balance of $0",
        "You have no credits left to run an agent in the partner's portal, said the banner",
        "Organization has 2 members but needs 15",
        "Organization has 2 credits but needs 15 to graduate",
        "At least 1 credit card must be available to run this agent.",
        f"{FAILED}Request timed out after 30 seconds was shown in the vendor's log",
        f"{FAILED}Missing value for parameter month in the search form",
        f"{FAILED}Invalid credential ID format in the table",
        f"{FAILED}Invalid credential ID: the portal rejected the badge number",
        f"{FAILED}No TOTP secret found on the settings page",
        f"{FAILED}Reached the maximum steps of the wizard",
        f"{NAVIGATE}net::ERR_ABORTED",
        f"{NAVIGATE}Timeout 60000ms exceeded. Error message: net::ERR_INVALID_URL",
        "Failed to navigate to url https://shop.example/?e=net::ERR_CERT_X. Error message: Timeout 60000ms exceeded",
        "Failed to navigate to URL. URL:https://a.example, Error:Timeout. Error: net::ERR_NAME_NOT_RESOLVED",
        f"{FAILED}Failed to navigate to the orders page",
        f"{FAILED}Unexpected error: the form was rejected",
        f"{FAILED}Circular reference detected in cell B2",
        f"{FAILED}Captcha not solved, so the form stayed closed",
        f"{FAILED}Browser session expired, said the portal",
        f"{FAILED}No files found in the shared folder",
        f"{FAILED}Task exceeded its budget, according to the board",
        FAILED,
    ],
)
def test_near_misses(error):
    assert category(error) is None


# Made-up texts that start as Skyvern's do, and end where the rules stop reading.
@pytest.mark.parametrize(
    ("error", "name"),
    [
        (
            "Failed to navigate to URL. URL:https://a.example, Error:Page.goto: net::ERR_TIMED_OUT at",
            "site-unreachable",
        ),
        ("Failed to navigate to URL. URL:https://a.example/a b, Error:net::ERR_CERT_REVOKED", "site-unreachable"),
        (f"unexpected SkyvernException(FailedToNavigateToUrl): {NAVIGATE}net::ERR_SSL_ERROR", "site-unreachable"),
        (f"{NAVIGATE}shop.example has no DNS address record: net::ERR_FAILED", "site-unreachable"),
        ("Failed to execute code block. Reason: Error: Page.goto: net::ERR_CONNECTION_RESET", "site-unreachable"),
        ("HTTP request failed: Cannot connect to host a.example:443 ssl:default", "site-unreachable"),
        ("HTTP request failed: Invalid url: unresolvable host.", "site-unreachable"),
        ("Failed to navigate to URL. URL:x, Error:net::ERR_INVALID_URL", "bad-address"),
        ("Invalid url: malformed.", "bad-address"),
        (f"{NAVIGATE}blocked navigation destination: private", "blocked-address"),
        ("HTTP request failed: Invalid url: blocked host.", "blocked-address"),
        ("Unexpected error: SecretParameter api_key should have", "credential"),
        ("Bitwarden error: locked", "credential"),
        ("Reconnect the Gmail account: expired", "credential"),
        ("Refused to send the saved credential `shop`", "credential-refused"),
        ("Could not connect to SMTP server mail.example:587", "mail-server"),
        ("Task exceeded maximum of 10 planning iterations.", "step-limit"),
        ("Reached the max number of 25 steps. Perhaps", "step-limit"),
        ("Reached max_loop_iterations", "loop-limit"),
        ("Failed to execute code block. Reason: TimeoutError: code block exceeded 300", "time-limit"),
        ("Timeout elapsed without human interaction", "no-approval"),
        ("Invalid workflow parameter. Expected", "wrong-input"),
        ("Parameter 'a_output' is not available in this context.", "missing-value"),
        ("Step stp_1 is failed. Reason: Failed to get TOTP verification code. Perhaps", "one-time-code"),
        ("Captcha not solved for task tsk_1", "captcha"),
        ("Failed to evaluate branch 0 for pick: Failed to format Jinja style parameter '{{ a.b }}'", "template"),
        ("No iterable value for the loop block", "empty-list"),
        ("Failed to get loop values.", "no-list"),
        ("Failed to evaluate while-loop condition.", "loop-condition"),
        ("No defined blocks to loop", "empty-loop"),
        ("Circular reference detected: some blocks", "broken-links"),
        ("Required block values lack in FileUploadBlock (label: up): s3_bucket", "empty-field"),
        ("Validation block is the first block", "nothing-to-validate"),
        ("Failed to execute code block. Reason: SyntaxError: line 1", "invalid-code"),
        *[
            (f"Failed to execute code block. Reason: {reason}", "invalid-code")
            for reason in (
                "NameError: name 'totl' is not defined",
                "TypeError: 'Credential' object is not subscriptable",
                "AttributeError: 'Page' object has no attribute 'getByRole'",
                "AttributeError: 'coroutine' object has no attribute 'strip'",
                "TypeError: object RecordingLocator can't be used in 'await' expression",
                "TypeError: Page.goto() got an unexpected keyword argument 'waitUntil'",
            )
        ],
        ("Text prompt JSON schema is invalid.", "invalid-schema"),
        ("No files found in the download directory (/a)", "no-file"),
        ("File exceeds the size of 500MB", "file-too-large"),
        ("Browser session pbs_1 is closed.", "browser-lost"),
        ("Triggered workflow execution failed: LLM call failed: 500", "model-error"),
        ("Workflow run was interrupted before completion;", "interrupted"),
    ],
)
def test_skyverns_words_count_only_where_they_start(error, name):
    for text in (error, FAILED + error):
        assert RULES.match(run_of(status="failed", error=text)).name == name
    for quoting in (
        "The page said: ",
        "HTTP 500: ",
        "Failed to execute code block. Reason: ValueError: ",
        "Gave up.\n",
    ):
        assert category(FAILED + quoting + error) is None


@pytest.mark.parametrize(
    ("status", "error", "advice"),
    [
        ("terminated", "for_loop block terminated. Reason: No iterable value for the loop block", "complete_if_empty"),
        ("failed", f"{FAILED}Unexpected error: SecretParameter smtp_host should have", "custom_smtp_host"),
    ],
)
def test_the_advice_names_the_setting(status, error, advice):
    assert advice in RULES.match(run_of(status=status, error=error)).next_step


def test_the_status_counts_first_then_the_code_then_the_text():
    assert category(NO_CREDITS, "cancelled", error_codes=["OUT_OF_CREDITS"]) == "cancelled"
    assert category(NO_CREDITS, "timed_out") == "time_limit"
    assert category(NO_CREDITS, error_codes=["OTHER", "reach_max_steps"]) == "step_limit"
    assert category("Payment required", error_codes=["OUT_OF_CREDITS"]) == "out_of_credits"


def test_a_code_counts_only_whole_and_with_its_status():
    assert category("", "completed", error_codes=["OUT_OF_CREDITS"]) is None
    assert category("", error_codes=["CARD_OUT_OF_CREDITS", "REACH_MAX_RETRIES"]) is None


def operators(tmp_path, text):
    path = tmp_path / "rules.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Rules(path)


def test_an_operators_rules_come_first_and_can_be_limited_to_an_engine(tmp_path):
    rules = operators(
        tmp_path,
        r"""
        wrappers = ['Step \d+:']
        [[rules]]
        name = "ours"
        engines = ["acme"]
        patterns = ['^you have no credits', 'plan ended']
        summary = "Your plan has ended."
        """,
    )
    assert category(NO_CREDITS, rules=rules, engine="acme") == "other"
    assert category(f"Step 2: {FAILED}{NO_CREDITS}", rules=rules, engine="acme") == "other"
    assert category(f"Step 2: {NO_CREDITS}", rules=rules) == "out_of_credits"
    assert category("The plan ended", rules=rules, engine="acme") is None


def test_an_operators_rule_may_have_the_name_of_a_built_in_one(tmp_path):
    rules = operators(tmp_path, "[[rules]]\nname = 'no-list'\npatterns = ['list gone']\nsummary = 'It failed.'")
    assert category("List gone", rules=rules) == "other"
    assert category("Failed to get loop values.", rules=rules) == "workflow_definition"


def test_the_documented_example_works(tmp_path):
    page = (ROOT / "docs/incidents.md").read_text()
    rules = operators(tmp_path, page.split("```toml\n")[1].split("```")[0])
    assert category("Step 4: Portal is closed for maintenance", rules=rules, engine="acme") == "service_error"


def test_a_pattern_that_would_backtrack_for_ever_does_not(tmp_path):
    rules = operators(tmp_path, "[[rules]]\nname = 'slow'\npatterns = ['(a+)+$']\nsummary = 'It failed.'")
    assert category("a" * 5000 + "!", rules=rules) is None
    assert category("a" * 5000, rules=rules) == "other"
    assert category(FAILED * 100_000) is None


RULE = "[[rules]]\nname = 'ours'\nsummary = 'It failed.'\n"


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("rules = [", "Invalid value"),
        (b"\xff\xfe", "can't decode"),
        (RULE + "pattern = 'x'", "rules[0].pattern: Extra inputs"),
        (RULE + "patterns = ['(']", "rules[0].patterns[0]: bad regular expression: error: unclosed group"),
        (RULE + "patterns = ['a)|(b']", "bad regular expression"),
        (RULE + "patterns = ['(?=a)']", "look-around"),
        (RULE + "patterns = ['']", "rules[0].patterns[0]"),
        (RULE + "statuses = ['running']", "rules[0].statuses[0]"),
        (RULE + "category = 'money'", "must be one of"),
        (RULE + RULE, "two rules are named 'ours'"),
        ("[[rules]]\nname = 'ours'", "rules[0].summary: Field required"),
        ("[[rules]]\nname = 'ours'\nsummary = ' '", "rules[0].summary"),
    ],
)
def test_a_bad_file_is_one_clear_line(tmp_path, text, problem):
    with pytest.raises(SettingsError) as refusal:
        operators(tmp_path, text)
    message = str(refusal.value)
    assert message.startswith(f"--activity-rules-file {tmp_path}")
    assert problem in message
    assert "\n" not in message
