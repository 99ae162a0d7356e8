"""Finds the secrets in URLs: a login before the host, or the part of a path that lets anyone call a webhook."""

import re
from collections.abc import Iterator

from .shapes import is_literal, looks_generated, looks_random
from .tokens import Token

# Each pattern ends where the secret part of the path begins. Its key is a word that every such URL has.
_SECRET_PATHS = {
    "hooks.slack.com": r"hooks\.slack\.com/(?:services|workflows|triggers)/",
    "discord": r"discord(?:app)?\.com/api/(?:v\d++/)?webhooks/",
    ".office": r"\.office(?:365)?\.com/webhook(?:b2)?/",
    "hooks.zapier.com": r"hooks\.zapier\.com/hooks/(?:catch|standard)/",
    "hooks.airtable.com": r"hooks\.airtable\.com/workflows/v1/genericWebhook/",
    "hook.": r"hook\.(?:\w++\.)?(?:make|integromat)\.com/",
    "ifttt.com": r"ifttt\.com/(?:use|trigger/[^/\s]{1,100}+/(?:json/)?with/key)/",
    "/bot/v2/hook/": r"/bot/v2/hook/",  # Feishu and Lark.
    "pagerduty.com": r"events\.(?:eu\.)?pagerduty\.com/integration/",
    "hc-ping.com": r"hc-ping\.com/",
    "infura.io": r"infura\.io/(?:ws/)?v3/",
    "alchemy.com": r"\.g\.alchemy\.com/v2/",
    "/hooks/": r"/hooks/(?=[a-z\d]{26}\b|[A-Za-z\d]{17,24}/[A-Za-z\d]{40})",  # Mattermost and Rocket.Chat.
    "/webhook": r"/webhook(?:-test)?/(?=[\da-f]{8}-[\da-f-]{27}\b)",  # n8n.
}
_WEBHOOKS = {clue: re.compile(rf"{start}(\w[\w/@-]{{10,}}\w)", re.A) for clue, start in _SECRET_PATHS.items()}
# A Telegram bot's token is its number and a key. Outside a URL, only the key's usual start and length give it away.
_BOT_IN_URL = re.compile(r"/bot(\d{3,16}+(?::|%3[Aa])[\w-]{8,}+)", re.A)
_BOT_KEY = re.compile(r":AA[\w-]{30,}+", re.A)
_BOT_NUMBER = re.compile(r"\d{6,16}\Z")

URL_CLUES = ("@", "/bot", ":aa", *_SECRET_PATHS)
"""In lower case. Every URL with a secret has one of these."""

_URL_USER = re.compile(r"""://(?>(?:\{\{[^{}]{0,100}\}\}|[^\s/:?#"'\[])*):""")
# A long token as the user's name, or a password in a URL that lacks its scheme or is broken by a space.
_BEFORE_AT = re.compile(
    r"(?:://(?:[\w.-]++:[^\s/@]{0,99}+[ ])?|#|(?<=\w)(?<!mailto):)([\w+-]{16,}+)(?::[\w-]*+)?@", re.A
)
# A user's name with no password, or with one of those that services ask for beside a token.
_USER_ALONE = re.compile(
    r"://(?P<user>[\w+/=%~!$*-][\w+/=%~!$*.-]{2,200}+)(?P<filler>:(?:[xX]|x-oauth-basic|api_token)?)?@(?=[\w{\[])", re.A
)
_TAKES_A_TOKEN = re.compile(r"(?:https?|wss?|rediss?)\Z", re.I)
_ACCOUNT = re.compile(r"(?:user|admin|test|dev|deploy)[_-]?\d{1,3}|[a-z]++(?:[._-][a-z]++)+\d?|.*%40.*", re.I)
_HOST_AND_PATH = re.compile(r"(?:[^/.]*+\.[^/]*+|localhost)/.*|.*/|[a-z-]++(?:/[a-z._-]++\d?)+")
_URL_REST = re.compile(r"\S{1,500}")
_PLAIN_PASSWORD = re.compile(r"""[^/?#"']+(?=@)""")
_PORT = re.compile(r"""\d{1,5}[/?#"',;)<\\]""")
_AT_HOST = re.compile(r"""@(?:\{\{|(?:localhost|[\w-]++\.[\w.-]++)(?::\d++)?(?:[/?#"',;)<\\]|\Z))""")


def tokens_in_urls(text: str) -> Iterator[Token]:
    """The secrets in the URLs of a text. They may overlap."""
    yield from _in_paths(text)
    if "@" in text:
        yield from _before_hosts(text)


def _in_paths(text: str) -> Iterator[Token]:
    for clue, pattern in _WEBHOOKS.items():
        for match in pattern.finditer(text) if clue in text else ():
            if is_literal(match[1]):
                yield Token(*match.span(1), "webhook")
    for match in _BOT_IN_URL.finditer(text):
        if is_literal(match[1]):
            yield Token(*match.span(1), "bot_token")
    for key in _BOT_KEY.finditer(text):
        if number := _BOT_NUMBER.search(text, max(0, key.start() - 16), key.start()):
            yield Token(number.start(), key.end(), "bot_token")


def _before_hosts(text: str) -> Iterator[Token]:
    for login in _BEFORE_AT.finditer(text):
        if looks_generated(login[1]) and is_literal(login[1]):
            yield Token(*login.span(1), "token")
    for login in _USER_ALONE.finditer(text):
        if _is_a_token(login) and is_literal(login["user"]):
            yield Token(*login.span("user"), "token")
    for user in _URL_USER.finditer(text):
        rest = _URL_REST.match(text, user.end())
        if rest and "@" in rest[0] and is_literal(password := _url_password(rest[0])):
            yield Token(user.end(), user.end() + len(password), "password")


def _is_a_token(login: re.Match[str]) -> bool:
    """Whether a URL's user is a token. It may be an account's name, or the @ may stand in a path, as in /react@18."""
    user = login["user"]
    if _HOST_AND_PATH.fullmatch(user) or _ACCOUNT.fullmatch(user):
        return False
    if not _TAKES_A_TOKEN.search(login.string, max(0, login.start() - 6), login.start()):
        return looks_random(user) and not re.fullmatch(r"[A-Za-z]++\d*+(?:[_-][a-z]++\d*+)*", user)
    has_capitals = sum(map(str.isupper, user[1:])) > 1
    return bool(login["filler"]) or has_capitals or looks_random(user) or any(map(str.isdigit, user))


def _url_password(rest: str) -> str:
    """In what follows `://user:`. People leave characters such as # and / unescaped, so it ends where a host begins."""
    plain = _PLAIN_PASSWORD.match(rest)
    at_host = _AT_HOST.search(rest, plain.end() if plain else 0)
    password = rest[: at_host.start()] if at_host else rest.rpartition("@")[0]
    if looks_generated(password) and not _PORT.match(rest.replace("#", " ")):
        return password
    if plain:
        return plain[0]
    return "" if _PORT.match(rest) else password
