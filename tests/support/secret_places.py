"""Workflows with a secret in some place and some spelling. § stands for the secret."""

import random
import string
import textwrap

from hypothesis import strategies as st

from tests.support.sketch import block, workflow
from workflow_copilot.workflow import check
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import restore
from workflow_copilot.workflow.secrets.redact import PASTED, redact_message

# What follows the key. A | starts a new line, one level deeper.
SPELLINGS = [
    "§", "'§'", '"§"', "!!str §", "&pw §", "! §", "|§", "|'§'", "? §", "- §", "§ # mine", "ab cd §", "§: x", ">-|§",
    ">+|§|", ">2|§", "ab|§", '"ab\\|§"', '"\\x41§"', '"It\\x92s §"', "'it''s §'", "é§", '"ab\\t§"', "'ab{%§'",
    "'ab{{§'", "'{{§}}'", "'{#§'", "'{% § %}'", "'${§}'", "'<§>'", "'§{{ x }}'", "'{{ x }}§'", "\"{{ '§' }}\"",
    "\"{{ x | default('§') }}\"", "{{§}}", "'§}}'", "'$§'", "'%§'", "'https://§'", "'[§]'", "abc1 #§", "abc1 # §",
    "#§", "'abc1' #§", "abc1 #x §", "a #b #§", "{value: §}", "{§}", "[§]", "[ab, §]", "|value: §", "|- §",
    "|- value: §", "{a: {b: [§]}}", "{§: 1}", "*§", "&§", "!§", "!!§", "@§", "%§", "`§`", "'§", '"§', "§'", "[§", "{§",
    "a: §", "\t§", "“§”", "!!int §", "!!binary §", "!vault §", "'Bearer §'", "Basic §", ">§", ",§",
]  # fmt: skip

# Lines of the workflow, by the part that they are put in. ¶ stands for a spelling.
FIELDS = [
    ("settings", "extra_http_headers:\n  X-Api-Key: ¶"),
    ("settings", "cdp_connect_headers:\n  Cookie: ¶"),
    ("settings", "proxy_location:\n  password: ¶"),
    ("settings", "password: ¶"),
    ("parameter", "key: db_password\nworkflow_parameter_type: string\ndefault_value: ¶"),
    ("parameter", "default_value: ¶\nworkflow_parameter_type: boolean\nkey: apiToken"),
    ("parameter", "key: stripe_key\nworkflow_parameter_type: integer\ndefault_value: ¶"),
    ("parameter", "key: login\nworkflow_parameter_type: json\ndefault_value:\n  password: ¶"),
    ("block", "headers:\n  Authorization: ¶"),
    ("block", "headers:\n  X-Auth-Token: ¶\n  X-Auth-Token: again"),
    ("block", "body:\n  password: ¶"),
    ("block", "body:\n  'client_secret' : ¶"),
    ("block", "body:\n  users:\n    - name: bo\n      PASSWD: ¶"),
    ("block", "body:\n  fields:\n    - name: password\n      value: ¶"),
    ("block", "body:\n  <<:\n    api_key: ¶"),
    ("block", "sftp_password: ¶"),
    ("block", "# password: ¶"),
]
_URL_PASSWORDS = ["§", *(f"a{odd}§" for odd in "#/?@:%&;[\\"), *(f"§{odd}a" for odd in "#/?@:"), "12#§", "{%§"]
INSIDE_TEXT = [
    *(("block", f"download_filename: https://bo:{password}@files.example/a") for password in _URL_PASSWORDS),
    *(("settings", f"webhook_callback_url: 'https://bo:{password}@10.0.0.1'") for password in _URL_PASSWORDS),
    ("settings", "webhook_callback_url: https://§@hooks.example/a"),
    ("settings", "webhook_callback_url: https://hooks.example/a?b=1&access_token=§"),
    ("settings", "description: The password is §."),
    ("settings", "max_screenshot_scrolls: password=§"),
    ("settings", "status: 'token: §'"),
    ("settings", "description: uses §\nextra_http_headers: {X-Token: §}"),
    ("settings", "description: &pw §\nextra_http_headers: {X-Token: *pw}"),
    ("settings", "extra_http_headers: {Cookie: sid=§; a=b}\nrun_sequentially: §"),
    ("settings", "? password\n: §"),
    ("block", 'body: \'{"password": "§"}\''),
    ("block", 'body: "{\\"password\\": \\"§\\"}"'),
    ("block", "body: {password: ab,§}"),
    ("block", "body: {password: §}\n§: 1"),
    ("block", "body: {password: §}\ndownload_filename: '{{ § }}'"),
    ("block", "headers: ['Authorization: Bearer §']"),
    ("block", "headers:\n  Authorization:Bearer §"),
    ("block", "body:\n  password:§"),
    ("block", "body:\n  password = §"),
    *(("block", f"url: {url}@new.example/") for url in ("https://bo:a #§", "https://{{ user }}:§", "bo:§")),
    *(("block", f"body: {{'{name}': §}}") for name in ("pw", "jwt", "user[password]", "secret_value")),
    ("block", "data_schema: {password: {type: string, default: §}}"),
    ("block", "navigation_goal: |\n  Password:\n  §"),
    ("block", "navigation_goal: Type § in the password field"),
    ("block", "code: |\n  headers = {'Authorization': 'Bearer ' + '§'}"),
    ("block", "code: |\n  stripe_key = (\n    '''§'''\n  )"),
]

_WORKFLOW = """\
title: Report
{settings}
workflow_definition:
  parameters:
    - parameter_type: workflow
{parameter}
  blocks:
    - block_type: http_request
      label: post
      url: https://api.example/in
{block}
    - block_type: wait
      label: pause
      wait_sec: 5
"""
SAVINGS = [
    lambda text: text,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text + "  oops: [\n",
    lambda text: text + "---\ntitle: Second\n",
    lambda text: text + "# \x92\n",
]


def spelled(field, spelling):
    part, lines = field
    key_line = next(line for line in lines.split("\n") if "¶" in line)
    margin = key_line[: len(key_line) - len(key_line.lstrip(" #"))]
    return part, lines.replace("¶", spelling.replace("|", f"\n{margin}  "))


def workflow_with(secret, place):
    parts = {"settings": "", "parameter": "key: month\nworkflow_parameter_type: string", "block": ""}
    parts[place[0]] = place[1].replace("§", secret)
    indented = {name: textwrap.indent(lines, "" if name == "settings" else " " * 6) for name, lines in parts.items()}
    return _WORKFLOW.format(**indented)


def is_in(text, secret):
    """Whether any eight characters of it are, in any letter case."""
    return any(secret[start : start + 8].lower() in text.lower() for start in range(len(secret) - 7))


PLACES = [spelled(field, spelling) for field in FIELDS for spelling in SPELLINGS] + INSIDE_TEXT


def random_secret(seed):
    chance = random.Random(seed)
    alphabet = chance.choice([string.ascii_letters + string.digits, string.hexdigits[:16], string.hexdigits])
    return "".join(chance.choices(alphabet, k=chance.randint(24, 48)))


@st.composite
def placed_secrets(draw):
    """A secret, and a workflow that holds it."""
    secret = random_secret(draw(st.integers(0, 2**32)))
    place = draw(st.sampled_from(PLACES) | st.sampled_from(INSIDE_TEXT))
    return secret, draw(st.sampled_from(SAVINGS))(workflow_with(secret, place))


STRONG, WEAK = "Tr0ub4dor&3x", "swordfish"
KEY = "Zx81" + "Qw7Er6Ty5Ui4Op3As2Df1Gh0"  # Put together here, so that secret scanners do not take it for a real one.


def with_goal(goal):
    return workflow(block("go", "navigation", navigation_goal=goal))


def assert_masked(template, secret):
    """In a message and in a goal, only the secret is masked. In the goal `check` warns of it, and it comes back."""
    text = template.replace("§", secret)
    assert redact_message(text) == template.replace("§", PASTED)
    written = with_goal(text)
    secrets = Secrets(written)
    assert {found.value for found in secrets.found} == {secret}
    assert "literal-secret" in {diagnostic.rule for diagnostic in check(written).diagnostics}
    assert restore(secrets.masked.replace("Test", "New", 1), secrets) == written.replace("Test", "New", 1)


def assert_left_alone(text):
    assert redact_message(text) == text
    assert Secrets(with_goal(text)).found == []
