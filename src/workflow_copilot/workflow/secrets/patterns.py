"""Finds secrets in free text: a chat message, a run's output, a prompt, Python code, a comment.

Each pattern starts at a fixed word and never rescans what it has passed, so the time is linear in the text.
"""

import re
from collections.abc import Iterator

from .names import KEY_OF_DATA, ONLY_REFERS, SECRET_WORD, STEMS, names_a_secret, stem_offsets
from .search import BASE64, Search, decoded_login, indexes_at
from .sentences import tokens_in_sentences
from .shapes import (
    SCHEME_WORD,
    Token,
    is_literal,
    looks_generated,
    looks_issued,
    looks_like_password,
    looks_random,
    secrets_named,
    without_overlaps,
)
from .tables import COOKIE_CLUES, tokens_in_cookie_files, tokens_in_html_tables, tokens_in_tables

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

_URL_CLUES = ("@", "/bot", ":aa", *_SECRET_PATHS)
"""Every URL with a secret has one of these, in lower case."""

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


# Every pattern below, and every name of a secret, has one of these in some letter case. Most text has none.
_CLUES = (
    *STEMS, *_URL_CLUES, *COOKIE_CLUES, "key", "bearer", "basic", "sig=", "signature=", "code=", "eyj", "sk-",
    "k_live_", "k_test_", "xox", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xapp-", "whsec_",
    "shpat_", "shpss_", "npm_", "hf_", "pypi-", "dop_v1_", "gocspx-", "aiza", "ya29.", "sg.", "akia", "asia", "curl",
    "jwt",
)  # fmt: skip
_CLUE = Search(set(_CLUES))
_KNOWN_FORMAT = re.compile(
    r"""
      (?P<private_key> -----BEGIN[A-Z ]{1,30}PRIVATE\ KEY(?:\ BLOCK)?-----
        (?>(?:[\sA-Za-z0-9+/=,:\#]|\\[nr]|-(?!----)){16,}) (?:-----END[A-Z ]{1,40}-----)? )
    | (?<![\w-]) (?P<token>
          eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
        | (?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|whsec_|shp(?:at|ss)_|npm_|hf_
            |pypi-|dop_v1_|GOCSPX-|AIza|ya29\.|SG\.[\w-]{16,}+\.) (?=[a-z_-]*+[A-Z0-9]) [\w-]{16,}+
        | (?:AKIA|ASIA)[A-Z0-9]{16}\b )
    | [?&](?i:key|sig|signature|x-amz-signature|x-goog-signature|code)= (?P<key> (?=[A-Za-z%_-]*+\d) [\w%.~+/=-]{12,}+ )
    | (?:\.(?:fill|type)\(\s*\\?["'][^\n()]{0,60}?[Pp]assword[^\n()]{0,40}?["'],
        | [Pp]assword[^\n()]{0,40}?["']\)\.(?:fill|type)\() \s*\\?["'] (?P<typed_password> [^"'\\\n]++ )
    """,
    re.X | re.A,
)
_SCHEME = re.compile(r"\b(bearer|token)[ \t]+([\w.~+/=-]{8,}+)", re.I | re.A)
_ASSIGNMENT = re.compile(
    rf"""(?P<word>{SECRET_WORD})(?P<note>[ ][(\[][^()\[\]\n]{{1,40}}+[)\]](?=[\\"'*]{{0,2}}:[ "]))?
        (?:\\?["']\]?|\*\*?|__|`)?
        (?P<sign>:[ ]str[ ]=[ ]|[ \t]{{0,9}}(?::=|=>|==|[:=\uff1a])[ \t]{{0,9}}|[ ](?:is[ ]?:?[ ]|to[ ])?)
        (?:(?<=:)(?:\*\*?|__)[ ]{{1,9}})?  # Markdown's emphasis may end before the colon, or after it.
    """,
    re.I | re.X,
)
# Only a generated value is taken for a secret in these, so any quotes, brackets or line ends may stand between.
_BESIDE_A_NAME = (
    re.compile(
        r"""(?P<name>passw(?:or)?d|secret|token|bearer|api[ _-]?key|[_-]key)[\s"'`()\[\]+=:]{1,60}+
            (?P<value>[\w+/-]{16,}+=*)""",
        re.I | re.X | re.A,
    ),
    re.compile(r"(?<![\w+/-])(?P<value>[\w+/-]{16,}+=*)\W{1,2}(?:in|into|as) (?:the |your )?(?P<name>password)", re.I),
)
_CURL_LOGIN = re.compile(r"""(?<!\S)(?:-u|--user|--proxy-user)[ =]["']?[^\s:"']*+:([^\s"']++)""")
_ELEMENT = re.compile(r"<([\w:-]{1,60}+)(?:\s[^<>]{0,200}+)?>([^<>]++)</\1>")
# A name beside a value, in a list or a call, or in a row of a table. The value may be another name.
_PAIRS = (
    re.compile(r"""[\[(]\s{0,20}\\?["']([\w-]{1,60}+)\\?["'],\s{0,20}\\?["']([^"'\\\n]++)"""),
    re.compile(r"^\|[ *`]{0,20}+([\w -]{1,60}+)[ *`]{0,20}+\|[ `]{0,20}+([^\s|`]++)", re.M),
)
_QUOTED = re.compile(
    r"""\\"(.{0,2000}?)\\"|[bfr]?(?:"((?>(?:\\.|[^"\\\n]++)*))"|'((?>(?:\\.|[^'\\\n]++)*))'|`([^`\n]*+)`)"""
)
_BARE = re.compile(r"[^\s\"'`]++")
_IN_QUERY = re.compile(r"[^\s\"'`&#<>]++")
_REST_OF_HEADER = re.compile(r"[^\r\n\"'`\\]++")
_NAME_BEFORE = re.compile(r"[A-Za-z_-]*\Z")
_ENDS_A_VALUE = re.compile(r"[ \t]*(?:[\r\n,;}]|\Z|and\b)")

_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[]|[a-z_]+(?:\.[a-z_]+)+\Z|[a-z]+(?:_[a-z]+)+\Z|https?://|[{\[]")
_EMAIL = re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)*\.[A-Za-z]{2,}")
_AMBIGUOUS_WORDS = frozenset({"pass", "pin", "auth", "credentials", "secret", "cookie", "cookies"})


def find_tokens(text: str, *, is_code: bool = False) -> list[Token]:
    """Find the spans of the secrets in a text, sorted and merged. With `is_code`, an unquoted word is a variable."""
    tokens = list(_bare_logins(text))
    if _CLUE.find(text.lower()):
        stems = stem_offsets(text)
        tokens += [*_by_format(text), *_in_url_paths(text)]
        tokens += _in_url_logins(text) if "@" in text else []
        tokens += [*_after_a_scheme(text), *_basic_logins(text)]
        tokens += [*_assigned(text, stems, is_code), *_labelled(text), *_beside_a_name(text)]
        tokens += [*tokens_in_sentences(text, stems), *tokens_in_cookie_files(text)]
        tokens += [] if is_code else [*tokens_in_tables(text, stems), *tokens_in_html_tables(text)]
    return without_overlaps(tokens)


def with_clues(texts: list[str]) -> set[int]:
    """Return the indexes of the texts that are worth passing to `find_tokens`, by one quick search for keywords."""
    with_logins = indexes_at(texts, (login.start for login in _bare_logins("\n".join(texts))))
    return with_logins | _CLUE.among([text.lower() for text in texts])


def _by_format(text: str) -> Iterator[Token]:
    """Find secrets by their format: private keys, tokens like ghp_..., signed URLs, `fill("#password", ...)`."""
    for match in _KNOWN_FORMAT.finditer(text):
        name = match.lastgroup or ""
        if is_literal(match[name]):
            yield Token(match.start(name), match.start(name) + len(match[name].rstrip()), name.removeprefix("typed_"))


def _after_a_scheme(text: str) -> Iterator[Token]:
    for match in _SCHEME.finditer(text):
        scheme, value = match[1].lower(), match[2].rstrip(".")
        if looks_random(value) and (scheme == "bearer" or len(value) >= 16) and is_literal(value):
            yield Token(match.start(2), match.start(2) + len(value), "token")


def _labelled(text: str) -> Iterator[Token]:
    """Find the secrets after curl's --user, in XML elements, and in pairs of a name and a value."""
    for match in _CURL_LOGIN.finditer(text, text.find("curl")) if "curl" in text else ():
        yield from secrets_named("password", match[1], match.start(1))
    pairs = (match for pattern in _PAIRS for match in pattern.finditer(text) if looks_issued(match[2]))
    for match in (*_ELEMENT.finditer(text), *pairs):
        if names_a_secret(name := match[1].rstrip()):
            yield from secrets_named(name, match[2], match.start(2))


def _beside_a_name(text: str) -> Iterator[Token]:
    for match in (match for pattern in _BESIDE_A_NAME for match in pattern.finditer(text)):
        whole_name = text[max(0, match.start("name") - 20) : match.end("name")]
        is_other = KEY_OF_DATA.search(whole_name) or ONLY_REFERS.search(whole_name)
        if looks_generated(match["value"]) and is_literal(match["value"]) and not is_other:
            yield Token(*match.span("value"), match["name"])


def _assigned(text: str, stems: list[int], is_code: bool) -> Iterator[Token]:
    """Find the secrets that follow their name, as in `password: ...`, `token=...` or "the PIN is ..."."""
    position = 0
    for stem in stems:
        if stem < position or not (match := _ASSIGNMENT.match(text, stem)):
            continue
        before = text[max(0, match.start() - 30) : match.start()]
        prefix = "".join(_NAME_BEFORE.findall(before))
        in_query = match["sign"] == "=" and before.removesuffix(prefix).endswith(("?", "&"))
        start, end, is_secret = _value_after(match, in_query, is_code)
        name = prefix + match["word"]
        if is_secret and not ONLY_REFERS.search(name) and (not match["note"] or names_a_secret(name + match["note"])):
            yield from secrets_named(name, text[start:end], start)
        # A short value may be the next name, as in "secret token: ...". Long ones are not read twice.
        position = end if end - start > 60 else match.end()


def _value_after(match: re.Match[str], in_query: bool, is_code: bool) -> tuple[int, int, bool]:
    """Return the span of the value after a name such as `password:`, and whether it is a secret rather than prose."""
    text, start = match.string, match.end()
    word, sign = match["word"].lower(), match["sign"].strip()
    is_prose = sign in ("", "is", "to")
    if is_prose and word in _AMBIGUOUS_WORDS - {"pin", "secret"}:
        return start, start, False
    if quoted := _QUOTED.match(text, start):
        start, end = quoted.span(quoted.lastindex or 0)
        value = text[start:end]
        is_sentence = value.count(" ") > 1 and match["word"].isupper() and sign == ":"  # An error code's meaning.
        is_f_string = quoted[0].startswith("f") and "{" in value
        return start, end, (sign not in ("", "to") or looks_random(value)) and not is_sentence and not is_f_string
    if sign == ":" and word in ("authorization", "cookie") and (header := _REST_OF_HEADER.match(text, start)):
        if scheme := SCHEME_WORD.match(header[0]):
            bare = _BARE.match(text, start + scheme.end())
            return start, bare.end() if bare else start, bool(bare) and not is_code
        if word == "cookie" and "=" in header[0]:
            return start, header.end(), True
    if not (bare := (_IN_QUERY if in_query else _BARE).match(text, start)):
        return start, start, False
    if in_query:
        return start, bare.end(), True
    value = bare[0] if bare[0].startswith(("{", "$", "[")) or "{{" in bare[0] else bare[0].rstrip(".,;:)]}")
    end = start + len(value)
    if value.startswith("}}") or (sign == "to" and _EMAIL.fullmatch(value)):  # As in "send the password to ...".
        return start, end, False
    if _EXPRESSION.match(value) or value.endswith("="):
        return start, end, value.endswith("=") and len(value) >= 16
    if is_code:
        return start, end, len(value) >= 16 and looks_random(value) and not value.islower()
    if is_prose or word in _AMBIGUOUS_WORDS:
        return start, end, looks_random(value) and (word.startswith("pass") or word == "pin" or len(value) >= 8)
    return start, end, looks_random(value) or match["sign"] == "=" or bool(_ENDS_A_VALUE.match(text, end))


def _in_url_paths(text: str) -> Iterator[Token]:
    """Find the secret paths that let anyone call a webhook or a bot."""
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


def _in_url_logins(text: str) -> Iterator[Token]:
    """Find the passwords and access tokens before the @ of a URL."""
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
    """Tell whether the `user` of `://user@host` is an access token, not an account name or a path like /react@18."""
    user = login["user"]
    if _HOST_AND_PATH.fullmatch(user) or _ACCOUNT.fullmatch(user):
        return False
    if not _TAKES_A_TOKEN.search(login.string, max(0, login.start() - 6), login.start()):
        return looks_random(user) and not re.fullmatch(r"[A-Za-z]++\d*+(?:[_-][a-z]++\d*+)*", user)
    has_capitals = sum(map(str.isupper, user[1:])) > 1
    return bool(login["filler"]) or has_capitals or looks_random(user) or any(map(str.isdigit, user))


def _url_password(rest: str) -> str:
    """Return the password from the text after `://user:`. It may hold an unescaped # or /, so look for the @host."""
    plain = _PLAIN_PASSWORD.match(rest)
    at_host = _AT_HOST.search(rest, plain.end() if plain else 0)
    password = rest[: at_host.start()] if at_host else rest.rpartition("@")[0]
    if looks_generated(password) and not _PORT.match(rest.replace("#", " ")):
        return password
    if plain:
        return plain[0]
    return "" if _PORT.match(rest) else password


_AFTER_BASIC = re.compile(rf"[Bb](?i:asic)(?:[ \t+]++|%20)({BASE64})", re.A)
# Encoded text has capitals in its middle, which spares most long words from being decoded.
_ALONE = re.compile(rf"\b(?=[A-Za-z\d]{{8}})\w[a-z\d]*+[A-Z]{BASE64}", re.A)
# An API's opaque ids look like "User:17" or "cursor:5f3a", and are no logins.
_PLAIN_LOGIN = re.compile(r"[a-z][\w.@+-]++:(?![\da-f-]++\Z|//)([^\s:]{6,})")


def _basic_logins(text: str) -> Iterator[Token]:
    """Find each Base64 `user:password` that follows the word "Basic", in a header or in a URL."""
    for match in _AFTER_BASIC.finditer(text):
        if decoded_login(match[1]):
            yield Token(*match.span(1), "token")


def _bare_logins(text: str) -> Iterator[Token]:
    """Find each Base64 `user:password` with no "Basic" before it, if the decoded password looks random."""
    for match in _ALONE.finditer(text):
        if (login := _PLAIN_LOGIN.fullmatch(decoded_login(match[0]))) and looks_like_password(login[1]):
            yield Token(*match.span(), "login")
