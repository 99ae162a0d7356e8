"""Secrets in sentences, tables, cookie files, URLs and Base64, each beside the near misses that must stay."""

import base64
import json
import re
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import BlockRun, Run
from workflow_copilot.workflow import check
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.masking import restore
from workflow_copilot.workflow.secrets.names import names_a_secret
from workflow_copilot.workflow.secrets.redact import PASTED, REDACTED, Redactor, redact_message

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


@pytest.mark.parametrize("secret", [STRONG, WEAK, "4711"])
@pytest.mark.parametrize(
    "template",
    [
        "Type '§' into the password field",
        'Enter "§" in the "Password" box and press Enter.',
        "Enter \u201c§\u201d into the portal's password input",
        "type § into the password field",
        "Put `§` in the field labeled Password.",
        "Type 'ann' in the username field and '§' in the password field",
        "Enter ann as the user and § as the password.",
        "Use § as the password",
        "use § for the passcode, then go on",
        "Key in § at the PIN prompt",
        "Paste the value '§' into the API token field",
        "Type '§' into the\nconfirm password field",
        "Type '§' into the Passwort field",
        "Fill in the password field with §.",
        "Fill the PIN with '§'",
        "Fill username with ann and password with §",
        "Type § when asked for a password",
        "Type the password § and press Enter",
        "Enter the following into the password field: §",
        "Type '§' into input#password",
        "'§' is my password",
        "Gib '§' in das Passwortfeld ein",
        "Set the password to '§'",
        "In the password field, type §",
        "Click the password field and enter '§'",
        "When asked for the PIN, enter § and go on",
        "For the password use §",
        "Log in with user ann and password §",
        "Sign in as ann@mail.example with the password §, then open Orders",
        "username 'ann', password '§'",
        "machine portal.example login ann password §",
        "Enter the password '§' and submit",
        "Use the password § to log in",
        "My password is §.",
        "The password for the portal is '§'",
        "Password (portal): §",
        "Passwort: §",
        "密码\uff1a§",
    ],
)
def test_a_sentence_that_gives_a_secret(template, secret):
    assert_masked(template, secret)


@pytest.mark.parametrize(
    "template",
    [
        "Log in as ann / §",
        "Sign in to the portal with ann and §.",
        "Authenticate with ann and §",
        "Login: ann:§",
        "The password for ann is §",
        "Das Passwort lautet §",
        "Password field: §",
        "Password - §",
    ],
)
def test_a_sentence_that_only_hints_at_one(template):
    assert_masked(template, STRONG)


@pytest.mark.parametrize("secret", ["correct horse battery", "it's me", "a b, c."])
def test_a_secret_in_quotes_may_be_several_words(secret):
    assert_masked("Type '§' into the password field", secret)


@pytest.mark.parametrize(
    "text",
    [
        "Type 'shoes' into the search field",
        "Type '{{ login.password }}' into the password field",
        "Type {{ password }} into the password field, and {{pin}} into the PIN field",
        "Enter portal_password into the password field",
        "Type it into the password field. Enter the password into the password field.",
        "Enter your credentials in the password field, typing slowly in the password box",
        "Click 'Show' in the password field, and press 'Enter' in the password box",
        "Enter 'ann@mail.example' in the password reset form",
        "Type 'first pet' into the password hint field",
        "Type 'ann' into the field above the password field",
        "Type 'ann' in the username and password fields are shown",
        "Log in with the username and password provided.",
        "Log in with your email address and password when asked",
        "Log in using username and password from the vault",
        "Log in as ann with OAuth2, or sign in with Google and Office365",
        "Log in with https://portal2.example/login",
        "In the password field, type the stored password. For the token use whatever is there.",
        "Fill in the password field with {{ password }}. Set the password to something new.",
        "Terminate if the password is rejected. My password is expired.",
        "Use the password 'Reset' link",
        "Use 'Forgot password' to reset the password.",
        "Pin the tab, then type 2024 into the shipping field",
        "Paste output into the token field, and enter the password again.",
        "Use Bitwarden for the password",
        "Password (last changed): 2024-01-05",
        "The token for this step is step_2",
    ],
)
def test_a_sentence_that_gives_none(text):
    assert_left_alone(text)


@pytest.mark.parametrize("secret", [STRONG, WEAK])
@pytest.mark.parametrize(
    "template",
    [
        "Benutzer;Passwort\nann;§\n",
        "user,Password (portal),note\nann,§,hello\n",
        "user\tMot de passe\r\nann\t§\r\n",
        "Usuario,Contraseña *\nann,§",
        "Имя;Пароль\nann;§",
        "user,password,note\nann,§\nbob,§,paid late,once again\n",
        "name,password\nSmith,§\n\n,\nJones,§\n",
        "user,password\nann\nbob,§\n",
        'user,note,password\nann,"two\nlines, too","§"\n',
        "Our users,,\nExported,2024-01-05,\nuser,password,city\nann,§,Bonn",
        "Use these logins: user,password\nann,§\n\nThanks, friend",
        "Please add these.\nuser, password\nann, §\n",
        "| User | **Password** |\n|:--|--:|\n| ann | § |\n| bob | `§` |\n\n| City | Land |\n|--|--|\n| Bonn | NRW |",
        "User | PIN (card)\n--- | ---\nann | §",
        "+------+-----+\n| host | pwd |\n+------+-----+\n| db | § |\n+------+-----+",
        "usuario,clave\n\nann,§,un día más",
        "<table><tr><th>User</th><th><b>Password</b></th></tr>\n<tr><td>ann</td><td> § </td></tr></table>",
        "user    password\nann     §\n",
        "user,password\nann,§\n\nname,city\nZoë,Köln\n",
        "user,password\nann,§\n\npassword,user\n§,bob\n",
        "user,password,note\nann,§,still uses § there\n",
        ".portal.example\tTRUE\t/\tFALSE\t1893456000\tsid\t§\n",
        "# Netscape HTTP Cookie File\n#HttpOnly_portal.example  FALSE  /app  TRUE  0  sid  §",
    ],
)
def test_a_column_of_secrets(template, secret):
    assert redact_message(template.replace("§", secret)) == template.replace("§", PASTED)


@pytest.mark.parametrize(
    "template",
    [
        "name,email,password\nann,§\n",
        "name,password\nSmith,§\n",
        "user;Passwort Portal\nann;§",
        "user,ann\npassword,§\nhost,db1.example",
        "Password\n§\n",
        "| Setting | Value |\n|---|---|\n| Kennwort | § |\n| Region | europe-west1 |",
    ],
)
def test_a_cell_that_is_a_secret_by_its_looks_too(template):
    assert_masked(template, STRONG)


def test_an_unquoted_delimiter_does_not_move_a_password_out_of_sight():
    assert WEAK not in redact_message(f"name,password\nSmith, Ann,{WEAK}\n")


@pytest.mark.parametrize(
    "text",
    [
        "user,password hint,Password (last changed),password_url\nann,pet,2024-01-05T10:00Z,https://a.example/1",
        "test,pass,fail\nlogin,1200,3\nsearch,passed,0",
        "id,subject,state\n1,Reset password,open\n2,Printer-HP2,open\n3,Invoice,closed",
        "| Field | Type |\n|---|---|\n| password | string |\n| address | address_line2 |",
        "Enter the username, password\nthen click, submit",
        "user,password\nann,{{ password }}\nbob,\ncy,n/a",
        "model,tokens,Token (count)\nsmall,12000,4000",
        "Produto;Resenha\nCafé;Excelente",
        "connect(user, password,\n    host, port)",
        "def login(self, user,\n        password, realm,\n        proxy, timeout):",
        "<table><tr><td>Password</td><td><input></td></tr><tr><td>Language</td><td>German</td></tr></table>",
        "TRUE\t/\tis a path, and FALSE is not",
    ],
)
def test_a_table_without_secrets(text):
    assert_left_alone(text)


@pytest.mark.parametrize(
    "name",
    [
        *("Passwort", "Password (portal)", "password [prod]", "Password*", "Password for the portal", "user[password]"),
        *("db_wachtwoord", "mot_de_passe", "HASŁO", "パスワード", "API key - live", "password_prod", "Password #2"),
    ],
)
def test_a_key_in_another_language_or_with_a_note(name):
    assert names_a_secret(name)
    assert redact_message(json.dumps({name: STRONG}, ensure_ascii=False)).count(PASTED) == 1
    assert WEAK not in Secrets(workflow(block("post", "http_request", body={name: WEAK}))).masked


@pytest.mark.parametrize("name", ["Password (hint)", "Pass (2024)", "Pass / Fail", "resenha", "Passwort vergessen?"])
def test_a_key_that_only_resembles_one(name):
    assert not names_a_secret(name)


def test_tables_and_cookies_in_json():
    cookies = [{"domain": ".portal.example", "httpOnly": True, "name": "sid", "value": STRONG}]
    assert STRONG not in redact_message(json.dumps(cookies))
    values = RunRedactor(Run()).data([["user", "Password"], ["ann", WEAK]])
    assert values == [["user", "Password"], ["ann", REDACTED]]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("https://api.telegram.org/bot§/sendMessage?chat_id=5", f"123456789:AA{KEY}-_abc"),
        ("https://api.telegram.org/file/bot§/photo.jpg", "123456%3AABC-DEF1234ghIkl"),
        ("The bot is § now", f"123456789:AA{KEY}-_abc"),
        ("https://hooks.slack.com/triggers/§", f"T01/123/{KEY}"),
        ("https://discord.com/api/v10/webhooks/§?wait=true", f"1234/{KEY}"),
        ("https://acme.webhook.office.com/webhookb2/§", f"a1-b2@c3-d4/IncomingWebhook/{KEY}/e5"),
        ("https://hooks.zapier.com/hooks/catch/§/", "123456/b7x9k2q"),
        ("https://hook.eu1.make.com/§", KEY.lower()),
        ("https://maker.ifttt.com/trigger/done/with/key/§", KEY),
        ("https://chat.example/hooks/§", KEY.lower()[:26]),
        *[("git clone https://§@git.example/a.git", token) for token in ("a1b2c3", "xKfPqz", "ab/Cd+12", "9f3/x")],
        ("https://§:x-oauth-basic@git.example", "abcdef"),
        ("https://§:@api.example/v1", "abcdef"),
    ],
)
def test_a_secret_in_a_url(template, secret):
    masked = redact_message(template.replace("§", secret))
    assert masked.replace(f"{PASTED}:{PASTED}", f"{PASTED}:x-oauth-basic") == template.replace("§", PASTED)
    assert secret not in Secrets(workflow(block("post", "http_request", url=template.replace("§", secret)))).masked


@pytest.mark.parametrize(
    "text",
    [
        "https://api.telegram.org/bot{{ bot_token }}/sendMessage and https://core.telegram.org/bots/api",
        "https://hooks.slack.com/services/{{ hook }} and https://api.example/webhooks/12345678901234567",
        "ssh://git@git.example/a, https://ann@git.example/a, sftp://user01@files.example, ssh://ec2-user@host",
        "https://medium.com/@ann2, https://unpkg.com/react@18.2.0, http://localhost/u/ann2@mail.example",
        "http://intranet/people/ann@mail.example and https://{{ token }}@git.example",
    ],
)
def test_a_url_without_one(text):
    assert_left_alone(text)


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


@pytest.mark.parametrize(
    "unit",
    [
        *("type 'a ", "type a in the password ", "password", "pin,", "user,password\n", 'user,password\n"', "pin\n"),
        *(
            "log in as ",
            "://a",
            "://a/",
            "/bot1",
            ":AA",
            "TRUE\t/",
            "Basic ",
            "aB",
            "aB/",
            "<td>",
            "<td ",
            "|",
            "pin  ",
            "\n",
            " ",
        ),
    ],
)
def test_repetitive_text_does_not_blow_up(unit):
    """Anything quadratic would run into the suite's timeout."""
    text = "user,password\n" + unit * (100_000 // len(unit)) + f" @ {encoded(STRONG)}"
    assert encoded(STRONG) not in redact_message(text, Redactor([STRONG]))
