"""Finds secrets in free text: a chat message, a run's output, a prompt, Python code, a comment.

Each pattern starts at a fixed word and never rescans what it has passed, so the time is linear in the text.
"""

import base64
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..document.offsets import Patchwork
from .search import Search
from .shapes import is_stand_in, is_template, literals_among_templates, looks_generated, looks_issued, looks_random


class Token(NamedTuple):
    start: int
    end: int
    name: str  # What the text around it calls it, such as "api_key".


# A name that ends like this holds a secret. One that goes on, such as token_url or password_key, does not.
_SECRET_WORD = (
    r"(?:password[_-]?(?:confirm(?:ation)?|again|repeat)|pass(?:word|wd|phrase|code)|pwd|secret|token"
    r"|authorization|cookies?|credentials"
    r"|(?:api|access|private|secret|account|subscription|license|signing|encryption)[ _-]?key"
    r"|(?<![a-z])(?:pass|pin|cvv|cvc|auth|session[_-]?id|card[ _-]?number))"
)
_SECRET_LIST = r"passwords|(?:api|access|private|secret|license)[_-]?keys|(?:api|access|auth|refresh)[_-]?tokens"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|{_SECRET_LIST})[_-]?\d?\Z", re.I)
KEY_OF_DATA = re.compile(r"(?:idempotency|cache|object|file|s3|sort|partition|public|host)[_-]?key\Z", re.I)
_ONLY_REFERS = re.compile(r"(?:(?:_aws|\Atotp)_secret_key|browser_session_id)\Z")  # Skyvern's, for what it keeps.

# Every pattern below, and every name of a secret, has one of these in some letter case. Most text has none.
_CLUES = (
    *("pass", "secret", "token", "auth", "cookie", "credentials", "key", "pin", "cv", "session", "card"),
    *("bearer", "basic", "@", "hooks", "sig=", "signature=", "code=", "eyj", "sk-", "k_live_", "k_test_", "xox"),
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xapp-", "whsec_", "shpat_", "shpss_", "npm_", "hf_"),
    *("pypi-", "dop_v1_", "gocspx-", "aiza", "ya29.", "sg.", "akia", "asia", "curl", "pw", "jwt"),
)
_CLUE = Search(_CLUES)
_SELF_EVIDENT = re.compile(
    r"""
      (?P<private_key> -----BEGIN[A-Z ]{1,30}PRIVATE\ KEY(?:\ BLOCK)?-----
        (?>(?:[\sA-Za-z0-9+/=,:\#]|\\[nr]|-(?!----)){16,}) (?:-----END[A-Z ]{1,40}-----)? )
    | (?<![\w-]) (?P<token>
          eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
        | (?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|whsec_|shp(?:at|ss)_|npm_|hf_
            |pypi-|dop_v1_|GOCSPX-|AIza|ya29\.|SG\.[\w-]{16,}+\.) (?=[a-z_-]*+[A-Z0-9]) [\w-]{16,}+
        | (?:AKIA|ASIA)[A-Z0-9]{16}\b )
    | (?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/ (?P<webhook> [\w/-]{16,}+ )
    | [?&](?i:key|sig|signature|x-amz-signature|x-goog-signature|code)= (?P<key> (?=[A-Za-z%_-]*+\d) [\w%.~+/=-]{12,}+ )
    | (?:\.(?:fill|type)\(\s*\\?["'][^\n()]{0,60}?[Pp]assword[^\n()]{0,40}?["'],
        | [Pp]assword[^\n()]{0,40}?["']\)\.(?:fill|type)\() \s*\\?["'] (?P<typed_password> [^"'\\\n]++ )
    """,
    re.X | re.A,
)
_URL_USER = re.compile(r"""://(?>(?:\{\{[^{}]{0,100}\}\}|[^\s/:?#"'\[])*):""")
# A token as the user's name, or a password in a URL that lacks its scheme or is broken by a space.
_BEFORE_AT = re.compile(
    r"(?:://(?:[\w.-]++:[^\s/@]{0,99}+[ ])?|#|(?<=\w)(?<!mailto):)([\w+-]{16,}+)(?::[\w-]*+)?@", re.A
)
_URL_REST = re.compile(r"\S{1,500}")
_PLAIN_PASSWORD = re.compile(r"""[^/?#"']+(?=@)""")
_PORT = re.compile(r"""\d{1,5}[/?#"',;)<\\]""")
_AT_HOST = re.compile(r"""@(?:\{\{|(?:localhost|[\w-]++\.[\w.-]++)(?::\d++)?(?:[/?#"',;)<\\]|\Z))""")
_SCHEME = re.compile(r"\b(bearer|basic|token)[ \t]+([\w.~+/=-]{8,}+)", re.I | re.A)
_ASSIGNMENT = re.compile(
    rf"""(?P<word>{_SECRET_WORD})(?:\\?["']\]?|\*\*?|__|`)?
        (?P<sign>:[ ]str[ ]=[ ]|[ \t]{{0,9}}(?::=|=>|==|[:=])[ \t]{{0,9}}|[ ](?:is[ ]?:?[ ]|to[ ])?)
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
# A name beside a value, in a list or a call, or in a row of a table. Two names may stand like this as well.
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
_SCHEME_WORD = re.compile(r"(?:bearer|basic|token|digest|apikey)(?:\s+|\Z)", re.I)
_NAME_BEFORE = re.compile(r"[A-Za-z_-]*\Z")
_ENDS_A_VALUE = re.compile(r"[ \t]*(?:[\r\n,;}]|\Z|and\b)")

_EXPRESSION = re.compile(r"[A-Za-z_][\w.]*[(\[]|[a-z_]+(?:\.[a-z_]+)+\Z|[a-z]+(?:_[a-z]+)+\Z|https?://|[{\[]")
_ORDINARY = frozenset(
    """required optional none null nil true false yes no on off string str text integer number boolean object array
    missing invalid expired incorrect wrong empty blank unknown unset set hidden masked redacted denied failed valid
    ok error include omit same-origin""".split()  # noqa: SIM905
)
_AMBIGUOUS_WORDS = frozenset({"pass", "pin", "auth", "credentials", "secret", "cookie", "cookies"})


@lru_cache(maxsize=4096)
def _ends_like_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ONLY_REFERS.search(name)


def names_a_secret(name: object) -> bool:
    """Whether a field, header or parameter of this name holds a secret itself."""
    return isinstance(name, str) and _ends_like_a_secret(name[-40:])


def secrets_named(name: str, value: str, offset: int = 0) -> list[Token]:
    """What is written out in a value whose name says that it is a secret. `offset` is where the value starts."""
    start = len(value) - len(value.lstrip())
    if scheme := _SCHEME_WORD.match(value, start):
        start = scheme.end()
    secret = value[start:].rstrip()
    if is_template(secret):
        spans = [(low, high) for low, high in literals_among_templates(secret) if looks_issued(secret[low:high])]
    else:
        spans = [] if is_stand_in(secret) or secret.lower() in _ORDINARY else [(0, len(secret))]
    return [Token(offset + start + low, offset + start + high, name) for low, high in spans]


def find_tokens(text: str, *, is_code: bool = False) -> list[Token]:
    """In order and without overlaps. In code, a value without quotes is taken for a variable."""
    if not _CLUE.find(text.lower()):
        return []
    shaped = [*_self_evident(text), *_in_urls(text), *_after_a_scheme(text)]
    return without_overlaps([*shaped, *_assigned(text, is_code), *_labelled(text), *_beside_a_name(text)])


def with_clues(texts: list[str]) -> set[int]:
    """The indexes of the texts in which `find_tokens` may find something."""
    return _CLUE.among([text.lower() for text in texts])


def replace_tokens(text: str, tokens: list[Token], mark: str) -> str:
    return Patchwork.replacing(text, ((start, end, mark) for start, end, _ in tokens)).text if tokens else text


def without_overlaps(tokens: list[Token]) -> list[Token]:
    merged: list[Token] = []
    for token in sorted(tokens, key=lambda token: token.start):
        if merged and token.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(token.end, merged[-1].end))
        else:
            merged.append(token)
    return merged


def _is_literal(value: str) -> bool:
    return not is_template(value) and not is_stand_in(value)


def _self_evident(text: str) -> Iterator[Token]:
    for match in _SELF_EVIDENT.finditer(text):
        name = match.lastgroup or ""
        if _is_literal(match[name]):
            yield Token(match.start(name), match.start(name) + len(match[name].rstrip()), name.removeprefix("typed_"))


def _in_urls(text: str) -> Iterator[Token]:
    for login in _BEFORE_AT.finditer(text):
        if looks_generated(login[1]) and _is_literal(login[1]):
            yield Token(*login.span(1), "token")
    for user in _URL_USER.finditer(text):
        rest = _URL_REST.match(text, user.end())
        if rest and "@" in rest[0] and _is_literal(password := _url_password(rest[0])):
            yield Token(user.end(), user.end() + len(password), "password")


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


def _after_a_scheme(text: str) -> Iterator[Token]:
    for match in _SCHEME.finditer(text):
        scheme, value = match[1].lower(), match[2].rstrip(".")
        if scheme == "basic":
            is_secret = _is_user_and_password(value)
        else:
            is_secret = looks_random(value) and (scheme == "bearer" or len(value) >= 16)
        if is_secret and _is_literal(value):
            yield Token(match.start(2), match.start(2) + len(value), "token")


def _is_user_and_password(value: str) -> bool:
    try:
        decoded = base64.b64decode(value + "==").decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()


def _labelled(text: str) -> Iterator[Token]:
    for match in _CURL_LOGIN.finditer(text, text.find("curl")) if "curl" in text else ():
        yield from secrets_named("password", match[1], match.start(1))
    pairs = (match for pattern in _PAIRS for match in pattern.finditer(text) if looks_issued(match[2]))
    for match in (*_ELEMENT.finditer(text), *pairs):
        if names_a_secret(name := match[1].rstrip()):
            yield from secrets_named(name, match[2], match.start(2))


def _beside_a_name(text: str) -> Iterator[Token]:
    for match in (match for pattern in _BESIDE_A_NAME for match in pattern.finditer(text)):
        whole_name = text[max(0, match.start("name") - 20) : match.end("name")]
        is_other = KEY_OF_DATA.search(whole_name) or _ONLY_REFERS.search(whole_name)
        if looks_generated(match["value"]) and _is_literal(match["value"]) and not is_other:
            yield Token(*match.span("value"), match["name"])


def _assigned(text: str, is_code: bool) -> Iterator[Token]:
    position = 0
    while match := _ASSIGNMENT.search(text, position):
        before = text[max(0, match.start() - 30) : match.start()]
        prefix = "".join(_NAME_BEFORE.findall(before))
        in_query = match["sign"] == "=" and before.removesuffix(prefix).endswith(("?", "&"))
        start, end, is_secret = _value_after(match, in_query, is_code)
        name = prefix + match["word"]
        if is_secret and not _ONLY_REFERS.search(name):
            yield from secrets_named(name, text[start:end], start)
        # A short value may be the next name, as in "secret token: ...". Long ones are not read twice.
        position = end if end - start > 60 else match.end()


def _value_after(match: re.Match[str], in_query: bool, is_code: bool) -> tuple[int, int, bool]:
    """The span of the value that follows a secret's name, and whether it reads as a secret rather than as prose."""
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
        if scheme := _SCHEME_WORD.match(header[0]):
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
    if _EXPRESSION.match(value) or value.endswith("="):
        return start, end, value.endswith("=") and len(value) >= 16
    if is_code:
        return start, end, len(value) >= 16 and looks_random(value) and not value.islower()
    if is_prose or word in _AMBIGUOUS_WORDS:
        return start, end, looks_random(value) and (word.startswith("pass") or word == "pin" or len(value) >= 8)
    return start, end, looks_random(value) or match["sign"] == "=" or bool(_ENDS_A_VALUE.match(text, end))
