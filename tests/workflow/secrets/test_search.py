"""Secrets in Base64: known ones at any alignment, and logins that nothing else gives away."""

import base64
import json
import re
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.secret_places import KEY, STRONG, WEAK
from tests.support.sketch import block, parameter, workflow
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import BlockRun, Run
from workflow_copilot.workflow import check
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import restore
from workflow_copilot.workflow.secrets.redact import PASTED, REDACTED, Redactor, redact_message


def encoded(text):
    return base64.b64encode(text.encode()).decode()


ENCODINGS = [
    encoded,
    lambda text: encoded(text).rstrip("="),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    lambda text: quote(encoded(text), safe=""),
    lambda text: encoded(text).replace("/", "\\/"),
]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    secret=st.text("ab1?>~ÿ密", min_size=4, max_size=20),
    before=st.text("user:", max_size=8),
    after=st.text("\n}", max_size=2),
    encode=st.sampled_from(ENCODINGS),
)
def test_a_known_secret_is_found_in_base64_at_any_alignment(secret, before, after, encode):
    shown = Redactor([secret]).redact(f"É sent {encode(before + secret + after)} twice")
    assert shown.startswith("É sent ") and shown.endswith(" twice")
    left = re.sub(r"%..|\\|=", "", shown[7:-6].replace(REDACTED, ""))
    assert REDACTED in shown and len(left) <= len(before + after) * 4 // 3 + 1


def test_base64_that_is_wrapped_in_the_middle_of_the_secret():
    lines = textwrap.wrap(encoded("x" * 50 + KEY), 76)
    assert Redactor([KEY]).redact("\n".join(["Begin", *lines, "End"])) == f"Begin\n{REDACTED}\nEnd"


@pytest.mark.parametrize("secret", [STRONG, WEAK])
def test_a_workflow_s_secret_is_masked_where_the_workflow_has_it_in_base64(secret):
    login = encoded(f"Ann:{secret}")
    text = workflow(block("post", "http_request", body={"blob": login}), parameters=[parameter("password", secret)])
    secrets = Secrets(text)
    assert login.rstrip("=") not in secrets.masked + redact_message(f"Is {login} right?", secrets.redactor)
    assert restore(secrets.masked + "# note\n", secrets) == text + "# note\n"
    assert sum(diagnostic.rule == "literal-secret" for diagnostic in check(text).diagnostics) == 2


@pytest.mark.parametrize("encode", ENCODINGS)
@pytest.mark.parametrize("template", ["Basic §", "https://a.example/?h=Basic%20§&page=1", "try § first"])
def test_a_login_in_base64_whose_password_is_not_known(template, encode):
    assert redact_message(template.replace("§", encode("ann:Tr0ub4>>>???"))) == template.replace("§", PASTED)


def test_the_password_of_a_basic_login_is_known_from_then_on():
    run = Run(blocks=[BlockRun(output=json.dumps({"Authorization": f"Basic {encoded(f'ann:{STRONG}')}"}))])
    assert RunRedactor.of_whole_run(run).text(f"{STRONG} or {encoded(STRONG)}") == f"{REDACTED} or {REDACTED}"


@pytest.mark.parametrize("plain", ["Hello, world: again", "User:12345678", "cursor:5f3a9c1b", "gid://shop/Order/1"])
def test_other_base64_stays(plain):
    text = f"The id is {encoded(plain)}"
    assert redact_message(text, Redactor([STRONG, WEAK, "4711"])) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "type 'a ", "type a in the password ", "password", "pin,", "user,password\n", 'user,password\n"', "pin\n",
        "log in as ", "://a", "://a/", "/bot1", ":AA", "TRUE\t/", "Basic ", "aB", "aB/", "<td>", "<td ", "|", "pin  ",
        "\n", " ",
    ],
)  # fmt: skip
def test_repetitive_text_does_not_blow_up(unit):
    """Anything quadratic would run into the suite's timeout."""
    text = "user,password\n" + unit * (100_000 // len(unit)) + f" @ {encoded(STRONG)}"
    assert encoded(STRONG) not in redact_message(text, Redactor([STRONG]))
