"""The rules for what single blocks report. The texts are made up: they have only the words that the rules read."""

import pytest

from tests.support.runs import run_of
from workflow_copilot.runs.explain.rules import Rules

RULES = Rules()
FAILED = "task block failed. failure reason: "
CODE = "Failed to execute code block. Reason: "
DOWNLOAD = "Failed to download or validate file: "


def rule_for(error, status="failed"):
    return RULES.match(run_of(status=status, error=FAILED + error))


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ("No credential was provided for the 'shop' parameter, so", "missing-input"),
        ("The workflow's 'shop' credential parameter is not bound to", "unbound-login"),
        (f"{CODE}CodeBlockOTPError: OTP could not be retrieved for shop.", "one-time-code"),
        (f"{CODE}CodeBlockOTPError: Checked the inbox. Nothing came in 60 seconds.", "one-time-code"),
        (f"{CODE}CodeBlockCaptchaError: unsolved", "captcha"),
        (f"{CODE}CodeBlockDownloadClaimError: Clicking the link", "no-download"),
        (f"{CODE}ErrorCode is not declared in", "invalid-code"),
        (f"{CODE}ValueError: solve_captcha takes two", "invalid-code"),
        (f"{CODE}ValueError: open_page can only open web pages", "bad-address"),
        ("Failed to format CodeBlock parameters.", "template"),
        ("Invalid values payload: block `a` field `values` references a value that", "template"),
        ("File access denied: path is outside of it for run wr_1", "outside-downloads"),
        ("Failed to upload file to s3: File access denied: path is outside of it", "outside-downloads"),
        ("File access denied: path must not be empty for run wr_1", "empty-field"),
        ("File not found: /downloads/wr_1/a.pdf", "file-not-found"),
        (f"{DOWNLOAD}404, message='Not Found', url='https://a.example/a.csv'", "file-not-found"),
        (f"{DOWNLOAD}403, message='Forbidden', url='https://a.example/a.csv'", "file-not-shared"),
        (f"{DOWNLOAD}File URL https://a.example/a b.xlsx is not a valid excel file. Error: ?", "wrong-file-type"),
        ("Failed to parse PDF file", "wrong-file-type"),
        ("Failed to parse excel file: Worksheet 'May' was not found in the workbook at file URL", "no-worksheet"),
        ("Too many files in the directory, not uploading", "too-many-files"),
        ("Flat PDF filling supports up to 25 pages", "file-too-large"),
        ("Split PDF could not produce any file", "pdf-unusable"),
        ("Failed to extract data with AI: The model did not answer within 60 seconds during it", "time-limit"),
        ("recipient 2 of 3 is not a well-formed email address", "bad-recipient"),
        ("Failed to send human interaction email: recipient 1 of 1 has a domain that takes no email", "bad-recipient"),
        ("Path is a directory: /downloads", "bad-attachment"),
        ("Gmail rejected the message. Nothing was sent.", "mail-refused"),
        ("Gmail did not confirm whether it", "mail-unconfirmed"),
        ("The selected Google account must be reconnected", "credential"),
        ("Failed to upload file to sftp: SFTP is not configured: resolved host", "credential"),
        ("Failed to upload file to s3: S3 endpoint_url host resolves to a private one", "blocked-address"),
        ("status_changed:failed", "rejected"),
        ("data must resolve to a JSON array", "bad-rows"),
        ("Invalid values payload: not JSON", "bad-rows"),
        ("data_schema.items must be a JSON Schema object", "invalid-schema"),
        ("Could not resolve sheet_id", "invalid-setting"),
        ("secret_response_paths did not resolve: token", "secret-not-in-response"),
        ("LLM response does not match text prompt JSON schema: a", "answer-off-schema"),
        ("Failed to resolve triggered workflow: Workflow not found. workflow_permanent_id=wpid_1", "no-workflow"),
        ("Workflow trigger depth exceeds 10", "trigger-depth"),
        ("Failed to setup triggered workflow run: Missing value for parameter a in workflow wpid_1", "missing-input"),
        ("Failed to initialize or queue TaskV2: Invalid url: blocked host.", "blocked-address"),
        ("Skyvern failed to generate a task.", "model-error"),
        ("Browser profile bp_1 not found", "browser-profile"),
        ("Exa search is not configured on this server (", "not-on-this-server"),
        ("Google search failed (HTTP 503).", "service-unavailable"),
    ],
)
def test_a_blocks_words_count_only_where_they_start(error, name):
    assert rule_for(error).name == name
    for quoting in ("The page said: ", "HTTP 500: ", f"{CODE}Exception: ", "Gave up.\n"):
        assert rule_for(quoting + error) is None


@pytest.mark.parametrize(
    "error",
    [
        "No credential was provided for the supplier, said the portal",
        "The workflow's status page was empty",
        "File access denied: ask your administrator",
        "File not found: the portal lists no invoice for May",
        "Path is a directory: the tree view opened instead",
        "recipient 1 of 2 is not a customer",
        "Worksheet 'May' was not found in the list on the page",
        "Browser profile settings not found",
        "Workflow not found. The vendor's menu has changed",
        "Too many files in the list to choose from",
        "Google search failed (HTTP 400).",
        "Gmail rejected the message. It stayed in the drafts",
        f"{CODE}KeyError: 'CodeBlockOTPError'",
        f"{CODE}FileNotFoundError: a.csv",
        f"{DOWNLOAD}500, message='Oops', url='https://a.example/a.csv'",
        "Failed to upload file to s3: An error occurred (AccessDenied)",
    ],
)
def test_near_misses(error):
    assert rule_for(error) is None


@pytest.mark.parametrize(
    ("error", "category", "advice"),
    [
        ("The workflow's 'shop' credential parameter is not bound", "workflow_definition", "parameter_keys"),
        ("File access denied: path is outside of it", "workflow_definition", "SKYVERN_DOWNLOAD_DIRECTORY"),
        (f"{CODE}CodeBlockOTPError: Waited 60s for an OTP of type totp", "workflow_definition", "code ask"),
        (f"{CODE}CodeBlockOTPError: No OTP source", "one_time_code", "verification codes reach"),
    ],
)
def test_what_an_edit_can_fix_is_put_down_to_the_workflow(error, category, advice):
    rule = rule_for(error)
    assert (rule.category, advice in rule.next_step) == (category, True)
