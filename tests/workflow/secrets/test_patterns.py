"""Secrets that their shape, a name beside them or their place in a URL gives away in free text."""

import pytest

from tests.support.secret_places import KEY, assert_left_alone
from tests.support.sketch import block, workflow
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.redact import PASTED, redact_message

# Put together here, so that secret scanners do not take these for real ones.
RANDOM = "Zx81" + "Qw7Er6Ty5Ui4Op3As2Df1Gh0"
JWT = "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjMifQ." + RANDOM
PEM = "-----BEGIN RSA " + f"PRIVATE KEY-----\n{RANDOM}\n{RANDOM}==\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("send Authorization: Bearer § with it", RANDOM),
        ("curl -H 'authorization: bearer §' x", "opaque"),
        ("use Bearer §.", RANDOM),
        ("Basic § is the header", "Ym9iOmh1bnRlcjI="),
        ("here: § ok", JWT),
        ("the key\n§\nthanks", PEM),
        *[("try §, please", prefix + RANDOM) for prefix in ("sk-ant-api03-", "sk_live_", "ghp_", "xoxb-", "AIza")],
        ("id §", "AKIA" + "ABCDEFGHIJ234567"),
        ("password: §", "swordfish"),
        ("user bob, password: §, then submit", "x"),
        ("my password is §.", "hunter2"),
        ("change the password to § today", "N3w-pass!"),
        ("log in as bob with password § and go on", "S3cret!"),
        ('the password is "§"', "correct horse battery"),
        ("the API key is §", RANDOM),
        ("secret token: §", RANDOM),
        ('{"user": "bob", "accessToken": "§"}', "abc"),
        ('"{\\"password\\": \\"§\\"}"', "abc def"),
        ("DB_PASSWORD=§ ./run", "p4ss"),
        ("Cookie: §\nHost: x", "sid=abc; theme=dark"),
        ("Cookie: ASP.NET_SessionId2={{ id }}; sid=§; lang={{ lang }}", RANDOM + "=="),
        ("**API key:** §", RANDOM),
        ("- **Password**: §", "swordfish"),
        ("**token:** `§`", RANDOM),
        ("`api_key`: §", RANDOM),
        ("| User | bob |\n| **API key** | `§` |", RANDOM),
        ("curl -u bob:§ https://a.example", "swordfish"),
        ('curl https://a.example \\\n  --user "bob:§"', RANDOM),
        ("password_confirmation=§", "p4ss"),
        ('<wsse:Password Type="text">§</wsse:Password>', "swordfish"),
        ('{"headers": [["X-Api-Key", "§"]]}', RANDOM),
        ("postgres://bob:§@db.example.com/x", "p@ss"),
        ("https://x.example.com/?page=2&api_key=§&q=1", "abc"),
        ("https://x.example.com/f?sig=§", RANDOM),
        ("https://hooks.slack.com/services/§", f"T1/B2/{RANDOM}"),
    ],
)
def test_a_pasted_secret_is_masked(template, secret):
    text, masked = template.replace("§", secret), template.replace("§", PASTED)
    assert redact_message(text) == masked
    assert redact_message(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Use basic authentication or a bearer token, whichever works.",
        "The password is wrong. The token is expired. Reset the password to continue.",
        "Enter the password: it is in the email we sent.",
        "password: required",
        'Click the password "Reset" link, then pass 2024 as the year.',
        "Authorization: Bearer {{ api_token }}",
        'password: "{{ login.password }}"',
        "password: {{ login.password }}",
        "https://bob:{{ pw }}@example.com/?token={{ t }}",
        "credential: cred_123456789, secret: cred_42",
        "max_tokens: 4096, token_url: https://example.com/t",
        "api_key: <your key>, password: ********, token: ${TOKEN}",
        "token = response.json()['token']",
        "password = creds.password",
        "We use sk-learn-for-all-the-models and the Basic plan2024.",
        "https://example.com:8080/a@b and bob@example.com",
        "docker run -u 1000:1000 app, then curl -u bob:$PASSWORD https://a.example",
        '<password>{{ pw }}</password> and ["password", "address_line2"] and {{ token | b64encode }}',
        "| token | string |\n**Password:** required",
        "Cookie: __Secure-3PSID={{ login['session_v2'] }}; at={{ now.strftime('%Y%m%d%H%M') }}",
        "Accept the cookies: click the banner.",
        "bitwarden_client_secret_aws_secret_key: SKYVERN_BITWARDEN_2",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact_message(text) == text


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    [
        "a", "token=", "password: ", 'password="', "://a:", "eyJ", "sk-", "bearer ", "-----BEGIN A", "?key=",
        "cookie:", "cookie: a={{", "curl -u ", "<token ", "<token>", '("token", "', "| token ",
    ],
)  # fmt: skip
def test_repetitive_text_does_not_blow_up(unit):
    """Anything quadratic would run into the suite's timeout."""
    masked = redact_message(unit * (300_000 // len(unit)) + f"\n\n'\"\n. {JWT}")
    assert JWT not in masked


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
