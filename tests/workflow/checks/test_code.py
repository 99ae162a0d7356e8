"""The rules on a code block's names, credentials and errors: each fault at its line, and silence on right code."""

import json
import textwrap

import pytest

from tests.support.sketch import block, fork, loop, parameter, workflow
from workflow_copilot.workflow import check

BITWARDEN = {f"bitwarden_{part}_aws_secret_key": "k" for part in ("client_id", "client_secret", "master_password")}
PARAMETERS = [
    parameter("rows", [1], "json"),
    parameter("customer", "Ana"),
    parameter("otp", "1"),
    parameter("chosen", "cred_2", "credential_id"),
    {"parameter_type": "credential", "key": "login", "credential_id": "cred_1"},
    {"parameter_type": "aws_secret", "key": "token", "aws_key": "k"},
    {"parameter_type": "onepassword", "key": "item", "vault_id": "v", "item_id": "i"},
    {"parameter_type": "bitwarden_login_credential", "key": "warden", "bitwarden_item_id": "i", **BITWARDEN},
    {"parameter_type": "azure_vault_credential", "key": "azure"}
    | {"vault_name": "v", "username_key": "u", "password_key": "p"},
    {"parameter_type": "bitwarden_credit_card_data", "key": "card"}
    | {"bitwarden_collection_id": "c", "bitwarden_item_id": "i", **BITWARDEN},
    {"parameter_type": "bitwarden_sensitive_information", "key": "person", **BITWARDEN}
    | {"bitwarden_collection_id": "c", "bitwarden_identity_key": "k", "bitwarden_identity_fields": ["ssn", "Pin"]},
]
HEAD = f"""\
title: Test
workflow_definition:
  parameters: {json.dumps(PARAMETERS)}
  error_code_mapping: {{NO_ROWS: There are no rows}}
  blocks:
    - {{block_type: code, label: first, code: "kept = 1\\nlost = 2\\nreturn {{'kept': kept}}"}}
    - block_type: code
      label: work
      parameter_keys: [KEYS]
      code: |
"""


def findings(code, keys):
    """Return the rule, the line within the code and the message of each finding about a block with this code."""
    diagnostics = check(HEAD.replace("KEYS", keys) + textwrap.indent(code, " " * 8) + "\n").diagnostics
    return [(one.rule, one.line - HEAD.count("\n"), one.message) for one in diagnostics if one.block_label == "work"]


UNDEFINED, UNAVAILABLE, CREDENTIAL = "undefined-variable", "unavailable-name", "credential-in-code"
FAULTS = [
    (UNDEFINED, "total = 1\nreturn {'total': totl}", "", 'did you mean "total"'),
    (UNDEFINED, "x = 1\nreturn {'done': true}", "", 'did you mean "True"'),
    (UNDEFINED, "await expect(page.locator('a')).to_be_visible()", "", "wait_for"),
    (UNDEFINED, "try:\n    await page.click('a')\nexcept PlaywrightTimeoutError: pass", "", "catch Exception"),
    (UNDEFINED, "await context.new_page()", "", "page.context"),
    (UNDEFINED, "return date.today()", "", "datetime.date"),
    (UNDEFINED, "return f'{custmer}'", "customer", '"customer"'),
    (UNDEFINED, "return kept", "", """add "first_output" to parameter_keys and write "first_output['kept']\""""),
    (UNDEFINED, "return lost", "first_output", "return it there"),
    (UNDEFINED, "return first['kept']", "", '"first_output"'),
    (UNDEFINED, "return login_real_password", "login", '"login.password"'),
    (UNDEFINED, "ids = [row for row in rows]\nreturn row", "rows", "only inside"),
    (UNDEFINED, "def read():\n    value = 1\nreturn value", "", "only inside"),
    (UNDEFINED, "def read():\n    return valeu", "", "not defined"),
    (UNDEFINED, "for row in rows:\n    total += row", "rows", "before it is set"),
    (UNDEFINED, "for row in rows:\n    total = total + row", "rows", "before it is set"),
    (UNDEFINED, "n = 0\ndef count():\n    n += 1", "", "before it is set"),
    (UNDEFINED, "n = 0\ndef count():\n    global n\n    n += 1", "", "write nonlocal"),
    (UNDEFINED, "page = await open_page(page, '/a')", "", "rename"),
    (UNDEFINED, "for page in page.context.pages: pass", "", "rename"),
    (UNDEFINED, "html = html.escape('<')", "", "rename"),
    (UNDEFINED, "return email.lower()", "", "not defined"),
    (UNDEFINED, "a = '{{ customer\n }}'\nreturn b", "", "not defined"),
    (UNDEFINED, "{% if customer %}\na = 1\n{% endif %}\nreturn aa", "", '"a"'),
    (UNDEFINED, "return username", "card", 'add "chosen" to parameter_keys'),
    (UNDEFINED, "return null", "item", '"None"'),
    ("unlisted-parameter", "x = 1\ncustomer = customer.strip()", "", "parameter_keys"),
    ("unlisted-parameter", "def f(rows): pass\nreturn rows", "", "parameter_keys"),
    (UNAVAILABLE, "await asyncio.gather()", "", "one call after the other"),
    (UNAVAILABLE, "return datetime.now()", "", '"datetime.datetime.now"'),
    (UNAVAILABLE, "return json.parse('1')", "", '"json.loads"'),
    (UNAVAILABLE, "try: json.loads('1')\nexcept json.JSONDecodeError: pass", "", "ValueError"),
    (UNAVAILABLE, "return math.floor(1.5)", "", "only modules"),
    (UNAVAILABLE, "try:\n    await page.click('a')\nexcept TimeoutError: pass", "", "catch Exception"),
    (UNAVAILABLE, "await page.fill('#code', otp)", "otp", "keeps that name"),
    (CREDENTIAL, "await page.fill('#u', login['username'])", "login", 'write "login.username"'),
    (CREDENTIAL, "return chosen.get('password')", "chosen", 'write "chosen.password"'),
    (CREDENTIAL, "return 'totp' in warden", "warden", "mapping"),
    (CREDENTIAL, "return {**azure}", "azure", "azure.username"),
    (CREDENTIAL, "return dict(**item)", "item", "mapping"),
    (CREDENTIAL, "return json.dumps(card)", "card", "card.card_number"),
    (CREDENTIAL, "for name, value in login.items(): pass", "login", "mapping"),
    (CREDENTIAL, "user, word = login", "login", "mapping"),
    (CREDENTIAL, "a = login\nb = a\nreturn b['password']", "login", '"b.password"'),
    (CREDENTIAL, "a = chosen or login\nreturn a['password']", "login, chosen", '"a.password"'),
    (CREDENTIAL, "for one in (chosen, login):\n    x = one['password']", "login, chosen", "mapping"),
    (CREDENTIAL, "def use(): return read(who=login)\ndef read(who): return who['password']", "login", "mapping"),
    (CREDENTIAL, "return login.email", "login", '"login.username"'),
    (CREDENTIAL, "return login.values", "login", "no such field"),
    (CREDENTIAL, "return login.pasword", "login", '"login.password"'),
    (CREDENTIAL, "return login.totp_code", "login", '"await login.otp()"'),
    (CREDENTIAL, "return warden.card_number", "warden", "no such field"),
    (CREDENTIAL, "return azure.totp", "azure", "no such field"),
    (CREDENTIAL, "return card.cvv", "card", '"card.card_cvv"'),
    (CREDENTIAL, "return person.pin", "person", '"person.Pin"'),
    (CREDENTIAL, "return login.password()", "login", "is text"),
    (CREDENTIAL, "await page.fill('#u', login)", "login", "whole credential"),
    (CREDENTIAL, "return token['key']", "token", "json.loads"),
    (CREDENTIAL, "return token.value", "token", "is text"),
    (CREDENTIAL, "x = 1\nawait page.fill('#p', '{{ login.password }}')", "login", "placeholder"),
    (CREDENTIAL, "x = '{{ login_real_username }}'", "", 'add "login" to parameter_keys and write "login.username"'),
    (CREDENTIAL, "x = 'Bearer {{ token }}'", "token", "placeholder"),
    ("field-as-attribute", "return first_output.kept", "first_output", "first_output['kept']"),
    ("field-as-attribute", "for row in rows:\n    print(row.id)", "rows", "row['id']"),
    ("field-as-attribute", "return rows.length", "rows", "len(rows)"),
    ("unknown-output-field", "x = {'lost': 1}\nreturn first_output['lost']", "first_output", "no such field"),
    ("undeclared-error-code", "if rows:\n    raise ErrorCode('NO_ROW', 'None')", "rows", '"NO_ROWS"'),
    ("always-raises", "await page.click('a')\nraise Exception('x')", "", "every run"),
    ("always-raises", "for attempt in range(3):\n    await page.reload()\n    raise ValueError()", "", "every run"),
    (UNDEFINED, "month = 1\nreturn Math.round(month)", "", "use round"),
    ("always-raises", "if True:\n    raise ErrorCode('NO_ROWS', 'None')", "", "every run"),
    ("always-raises", "for row in rows:\n    print(row)\nelse:\n    raise ValueError()", "rows", "every run"),
    ("always-raises", "async with page.expect_download():\n    assert False", "", "every run"),
    ("always-raises", "try:\n    x = 1\nfinally:\n    raise ValueError()", "", "every run"),
    ("always-raises", "def f():\n    return 1\nraise ValueError()", "", "every run"),
    ("forbidden-code", "if rows:\n    raise ErrorCode('NO_ROWS')", "rows", "takes only"),
    ("forbidden-code", "if rows:\n    raise ErrorCode('NO_ROWS', reasoning='None')", "rows", "takes only"),
    ("forbidden-code", "if rows:\n    raise ErrorCode(customer, 'None')", "rows, customer", "takes only"),
    ("forbidden-code", "error = ErrorCode('NO_ROWS', 'None')", "", "takes only"),
    ("forbidden-code", "class ErrorCode(Exception): pass", "", "already there"),
    ("forbidden-code", "match rows:\n    case list(items): pass", "rows", "positional"),
]


@pytest.mark.parametrize(("rule", "code", "keys", "words"), FAULTS)
def test_a_fault_on_the_last_line_gets_one_finding_there(rule, code, keys, words):
    [(found, line, message)] = findings(code, keys)
    assert (found, line) == (rule, code.count("\n") + 1)
    assert words in message


RIGHT = [
    ("def fail():\n    raise ValueError()\nif not rows:\n    fail()", "rows"),
    ("def step():\n    raise ValueError()\nif rows:\n    step = list\nstep()", "rows"),
    ("def steps():\n    raise ValueError()\n    yield\nsteps()", ""),
    ("for n in range(3):\n    if rows:\n        continue\n    raise ValueError()", "rows"),
    ("for n in range(0):\n    raise ValueError()", ""),
    ("for n, row in enumerate(rows):\n    if n:\n        print(last)\n    last = row", "rows"),
    ("for n, row in enumerate(rows):\n    total = total + row if n else row", "rows"),
    ("while True:\n    if page.url and seen:\n        break\n    seen = True", ""),
    ("def f():\n    return later\nlater = 1\nreturn f()", ""),
    ("n = 0\ndef count():\n    nonlocal n\n    n += 1", ""),
    ("def f():\n    global seen\n    seen = 1\nf()\nreturn seen", ""),
    ("return found[0] if (found := re.match('a', customer)) else None", "customer"),
    ("big = [last for row in rows if (last := row)]\nreturn last", "rows"),
    ("customer = customer.strip()\nrows += [1]", "customer, rows"),
    ("ids: List[int] = []\ndef f(x: Optional[str]) -> Any: pass", ""),
    ("class Row:\n    size = len(rows)\n    rows = size\n    def get(self): return self", "rows"),
    ("match rows:\n    case [one, *rest]: return one, rest\n    case {'a': a, **more}: return a, more", "rows"),
    ("try:\n    x = maybe\nexcept NameError as error:\n    x = str(error)", ""),
    ("async with page.expect_download() as info:\n    await page.click('a')\nfile = await info.value", ""),
    ("html = await page.content()\notp = await login.otp()\nreturn html.lower()", "login"),
    ("async def go(page):\n    await page.click('a')\nawait go(page)", ""),
    ("return sorted(rows, key=lambda row, sign=len(rows): row * sign)", "rows"),
    ("n = {{ rows | length }}\nname = '{{ customer }}'\nreturn n_{{ customer }}", ""),
    ("{{ customer }}\nreturn anything", ""),
    ("x = {% if customer %}True{% else %}False{% endif %}", ""),
    ("{% raw %}\nx = f'{{a}}'\n{% endraw %}\nreturn x", ""),
    ("try:\n    await page.click('a')\nexcept TimeoutError:\n    pass\nexcept Exception:\n    pass", ""),
    ("return '{{ otp }}' + await otp(login)", "otp, login"),
    ("await page.fill('#u', username)\nawait page.fill('#p', login.password)", "login"),
    ("return login.secret_value, login.card_cvv, login.metadata_team, login.billing_address_city", "login"),
    ("return item.hostname, port", "item"),
    ("return person.ssn, Pin", "person"),
    ("await login.magic_link(page)\nif chosen:\n    x = f'{chosen.username}'", "login, chosen"),
    ("return login['username'] if isinstance(login, dict) else login.username", "login"),
    ("return login.pin if hasattr(login, 'pin') else ''", "login"),
    ("try:\n    return login['username']\nexcept TypeError:\n    return login.username", "login"),
    ("login = {'username': login.username}\nreturn login['username']", "login"),
    ("def read(login):\n    return login['a']\nreturn read({'a': login.username})", "login"),
    ("return json.loads(token)['key'], token.strip(), token[0]", "token"),
    ("{% if login %}\nx = '{{ login.card_brand }}'  # {{ login.password }}\n{% endif %}", "login"),
    (
        "return [row.get('id') for row in rows], first_output.get('kept'), customer.upper()",
        "rows, first_output, customer",
    ),
    ("if not rows:\n    raise ErrorCode('NO_ROWS', f'None for {customer}')", "rows, customer"),
    ("if not rows:\n    raise ErrorCode({{ customer | tojson }}, 'None')", "rows"),
    ("for row in rows:\n    row['day'] = datetime.date.today()\n    print(row['day'].year)", "rows"),
    ("if rows:\n    return 1\nraise Exception('x')", "rows"),
    ("for row in rows:\n    if row:\n        break\nelse:\n    raise Exception('x')", "rows"),
    ("for row in rows:\n    raise Exception('x')", "rows"),
    ("while True:\n    if rows:\n        break\n    raise Exception('x')", "rows"),
    ("try:\n    raise Exception('x')\nexcept Exception:\n    pass", ""),
    ("try:\n    await page.click('a')\nexcept Exception:\n    raise", ""),
    ("def fail():\n    raise Exception('x')", ""),
    ("if '{{ customer }}':\n    raise Exception('x')", ""),
    ("{% if customer %}\nraise Exception('x')\n{% endif %}", ""),
]


@pytest.mark.parametrize(("code", "keys"), RIGHT)
def test_right_code_gets_no_finding(code, keys):
    assert findings(code, keys) == []


def test_a_raise_is_followed_into_the_functions_that_every_run_calls():
    code = "def fail():\n    raise ValueError()\nasync def work():\n    await page.reload()\n    fail()\nawait work()"
    assert [found[:2] for found in findings(code, "")] == [("always-raises", 2)]


def rules_of(*blocks):
    return [one.rule for one in check(workflow(*blocks, parameters=[parameter("rows", [1], "json")])).diagnostics]


def in_a_branch(code):
    return fork("pick", "{{ rows }}", "fail", "rest"), block("fail", "code", code=code), block("rest")


def test_code_may_fail_a_branch_or_a_loop_on_purpose():
    shows_why = "why = await page.inner_text('.error')\nraise Exception(why)"
    assert rules_of(*in_a_branch(shows_why)) == []
    assert rules_of(loop("each", "rows", *in_a_branch(shows_why))) == []
    assert rules_of(loop("each", "rows", block("fail", "code", code="raise Exception('{{ current_value }}')"))) == []


def test_a_raise_that_cannot_be_on_purpose_is_reported_in_a_branch_or_loop():
    assert rules_of(*in_a_branch("raise Exception('x')\nreturn 1")) == ["always-raises"]
    assert rules_of(*in_a_branch("raise NotImplementedError")) == ["always-raises"]
    works = block("work", "code", code="await page.click('a')\nraise Exception('x')")
    assert rules_of(loop("each", "rows", works)) == ["always-raises"]
    branches = fork("pick", "{{ rows }}", "a", "b", next_block_label="work"), block("a"), block("b")
    assert rules_of(*branches, works) == ["always-raises"]


def test_the_message_names_the_line_where_the_text_does_not_show_it():
    [finding] = check(json.dumps({"parameters": [], "blocks": [block("a", "code", code="x = 1\ny = z")]})).diagnostics
    assert finding.message.startswith('line 2 of the code of block "a" uses "z"')


@pytest.mark.parametrize(
    "code",
    [
        "x = " + " + ".join(["a"] * 900),
        "if a == 0: raise A\n" + "".join(f"elif a == {n}: raise A\n" for n in range(1, 400)),
        "a0 = login\n" + "".join(f"a{n + 1} = a{n} or a{n}\n" for n in range(300)) + "return a300['x']",
    ],
    ids=["sum", "elif", "aliases"],
)
def test_very_deep_code_is_still_checked(code):
    assert len(findings(code, "login")) <= 3


@pytest.mark.parametrize(
    ("description", "rules"),
    [("It is gone.\nSay so.", ["undeclared-error-code"]), ("", ["undeclared-error-code"]), ("It is gone.\n", [])],
)
def test_the_description_of_a_raised_code_must_be_one_line(description, rules):
    raising = block("work", "code", code="if not page.url:\n    raise ErrorCode('GONE', 'It left')")
    text = json.dumps(
        {
            "title": "T",
            "workflow_definition": {"parameters": [], "blocks": [raising], "error_code_mapping": {"GONE": description}},
        }
    )
    assert [one.rule for one in check(text).diagnostics] == rules
