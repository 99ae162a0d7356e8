"""Finds the secrets stated in prose, such as a goal's "Type 'swordfish' into the password field".

Each phrasing has two patterns, for the words before and after a name such as "password". One of them captures the
value. A value in quotes is a secret. An unquoted one may be an ordinary word, as in "type it into the password field",
so it must pass further tests.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .names import PASSWORD_WORD, names_a_secret
from .shapes import Token, looks_like_password, looks_random, secrets_named

_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_NAME = re.compile(
    rf"""(?P<name> {PASSWORD_WORD} | \bpin(?:[ -](?:code|number))? | token | secret(?:[ ]key)? | \bcv[vc] | \bpw | \botp
      | (?:api|access|license|private)[ _-]?key | (?:access|security)[ ]code | \bpass(?=[ ]field) )
    (?:[ ]confirmation|feld)? (?!\w) [{_QUOTES}*]{{0,2}} (?:[ ]\([^()\n]{{1,40}}+\)(?!:))?
    (?P<field> \s++ (?:text\s?|input\s|form\s)? (?:field|box|input|prompt|area)s?\b )?""",
    re.I | re.X,
)
_VALUE = rf"""(?:(?:the\s++)?(?:value|text|string|word|code|number|digits|following):?\s++)? (?:
      (?:\\?"|[\u201c\u201e\u00ab]) (?P<double>[^"\u201c\u201d\u00bb\n]{{1,200}}?) (?:\\?"|[\u201c\u201d\u00bb])
    | (?:'{{1,2}}+|\u2018) (?P<single>(?:[^'\u2019\n]|['\u2019](?![\s,.;)])){{1,200}}?) (?:'{{1,2}}+|\u2019) (?!\w)
    | (?:`|\*\*) (?P<marked>[^`\n]{{1,200}}?) (?:`|\*\*)
    | (?P<bare>[^\s{_QUOTES}{{<\[(][^\s"`]{{0,200}}+) (?![^\s"`])
    )"""
# Up to three words such as "the portal's" may lead up to the name, but none that begins another part of the sentence.
_WHICH = rf"""\s++ (?:(?:the\s++)?(?:field|box|input)\s++(?:labell?ed|named|called|for)\s++)?
    (?:(?!(?:and|or|then|not|with|without|to|in|of|next|after|before|above|below)\b)[{_QUOTES}]?[\w'-]++\s++){{0,3}}
    [{_QUOTES}*]{{0,3}} [\w\#-]{{0,20}}"""
_ENTER = r"""(?:re-?)?(?:typ(?:e|ing)|enter(?:ing)?|input|fill|put|paste|us(?:e|ing)|write|insert|key(?=\sin)|provide
    |supply|submit|give|try)(?:\s++(?:in|out)\b)?"""
_CLAUSE_END = r"""(?=[ ]*+(?:[.,;:!)\r\n"']|\Z)|\s++(?:and|then|to|on|at|in|into|for|when|if|of)\b)"""
_ENDS_A_CLAUSE = re.compile(_CLAUSE_END, re.I)


class _Phrasing(NamedTuple):
    """One way to give a secret in a sentence, as patterns for what stands before and after the secret's name."""

    before: re.Pattern[str]
    after: re.Pattern[str]
    reach: int
    """`before` may begin this many characters before the name."""
    is_certain: bool
    """The phrasing leaves no doubt that the value is the secret, so even a plain word counts."""


def _phrasing(before: str, after: str, *, reach: int = 60, is_certain: bool = True) -> _Phrasing:
    return _Phrasing(re.compile(rf"{before}\Z", re.I | re.X), re.compile(after, re.I | re.X), reach, is_certain)


_VALUE_FIRST = (
    # Type X into the password field. Use X as the PIN. Enter ann as the user and X as the password.
    _phrasing(
        rf"""(?:\b(?:(?P<verb>{_ENTER}|with|and(?=\s\S++\sas\s)):?|and|then)|,) \s++ {_VALUE} \s++
        (?:in|into|as|for|under|(?:to|on|at)(?=\sthe\b)|(?:when|if)\s(?:\w++\s){{1,3}}?for) {_WHICH}""",
        _CLAUSE_END,
        reach=300,
    ),
    # X is the password. Gib X als Passwort ein. Saisir X dans le champ mot de passe.
    _phrasing(
        rf"""(?<!\S) {_VALUE} \s++ (?:is\s(?:the|my|our) | als | como | comme | ins | in\sdas(?:\sFeld)?
        | (?:en\sel|no|nel)\scampo(?:\sde)? | dans\sle\schamp(?:\sdu)?) \s++ [{_QUOTES}]?""",
        rf"{_CLAUSE_END}|\sein\b",
        reach=100,
        is_certain=False,
    ),
)
_NAME_FIRST = (
    # Fill the password field with X. Set the PIN to X.
    _phrasing(
        rf"""\b(?:fill(?:\s++(?:in|out))?|populate|complete|(?:re)?set|change|update)
        (?:\s[^\n]{{1,80}}?\sand)? {_WHICH}""",
        rf"\s++ (?:with|to|as|using):? \s++ {_VALUE}",
        reach=120,
    ),
    # In the password field, type X. When asked for the PIN, enter X.
    _phrasing(
        rf"\b(?:in|into|for|as|at|under|click|select|find) {_WHICH}",
        rf"""(?:[,:]? \s++ (?:(?:and|then|please)\s++)? {_ENTER}:? | :) \s++ {_VALUE}
        (?!\s++(?:in|into|as|for)\s++(?:the\s++)?(?:user|e-?mail|search|name))""",
    ),
    # Log in with user ann and password X.
    _phrasing(
        r"""\b(?:user(?:[ ]?name|[ ]id)?|login|e-?mail(?:[ ]address)?|account|as|with|using) (?::|[ ]is)? \s++
        (?P<user>[^\s,;]++) [,;]? \s++ (?:(?:and|with|using|/)\s++)? (?:the\s++)?""",
        rf"\s++ (?:is\s++)? {_VALUE}",
        reach=120,
    ),
    # My password is X.
    _phrasing(rf"\b(?:my|our) {_WHICH}", rf"\s++ is \s++ {_VALUE}"),
    # Type the password X and press Enter.
    _phrasing(r"\b(?:type|enter)(?:\sin)? \s++ the \s++", rf"\s++ {_VALUE}"),
    # Use the password X to log in.
    _phrasing(r"\b(?:use|with) \s++ (?:the\s++)?", rf"\s++ {_VALUE} \s++ to \s++ (?:log|sign)"),
    # Use the password 'X'.
    _phrasing(
        rf"\b(?:{_ENTER}|with) {_WHICH}",
        rf",? \s++ {_VALUE} (?!\s++(?:link|button|field|tab|option))",
        is_certain=False,
    ),
    # The password for the portal is X. Password field: X. Das Passwort lautet X.
    _phrasing(
        "",
        rf"""(?:\s++(?:for|of|on|to)(?:\s++[\w.@'-]++){{1,4}}?)?
        (?:[ ]*+(?:[:=]|-++>|\u2192|(?<=[ ])[-\u2013\u2014][ ])[ ]*+
          | ,?\s++(?:is(?:\s++now)?|which\s++is|(?:should|will|must)\s++be|ist|lautet|es|est|é|è):?\s++) {_VALUE}""",
        reach=0,
        is_certain=False,
    ),
)
_ASSIGNS = re.compile(r"[ ]*+[:=]")
# Log in as ann / X. Login: ann:X. Nothing here names the password, so it must look like one even in quotes.
_LOGIN = re.compile(
    rf"""\b(?:(?:(?:log|sign)[ ]?(?:in|on)|authenticate)(?:\s++(?:in)?to(?:\s++\S{{1,100}}+){{1,3}}?)?
        (?:\s++(?:as|with|using)|:) | credentials(?::|\s++are)?)
        \s++ [^\s,;:/]{{1,100}}+ (?:[ ]?/[ ]?|:|\s++(?:and|with)\s++) {_VALUE}""",
    re.I | re.X,
)
_WAY_TO_LOG_IN = re.compile(r"(?:oauth|auth|office|microsoft|saml|fido|[om])-?\d[\d.]*|1password|//.*", re.I)

_FUNCTION_WORDS = frozenset(
    """a an the it them this that these those one both each any all some my our your his her their its what whatever
    which anything something nothing everything same other another new old current correct right good bad weak strong
    is are was be not no and or but then to in into on at as for from of by with if when only also just again twice
    once here there above below now first last next later back up out please enter tab return type click press use
    field fields box input prompt value values text code codes digits number numbers characters letters data details
    name names address id user username login email account password passwords passcode passphrase pin token key secret
    credential credentials parameter parameters variable variables given shown known sent reset manager authentication
    auth sso vault bitwarden autofill keyboard keypad default random safe secure long short stale gone continue proceed
    finish match comply expire hint page form section settings screen dialog yourself today
    instead too correctly care""".split()  # noqa: SIM905
)
_INFLECTED = re.compile(r"[a-z-]+(?:[^e]ed|ly|ing|[ai]ble|tion|ive)", re.I)  # As in "the password provided".
_REFERENCE = re.compile(r"[a-z_]++(?:\.[a-z_]++)+|\w++://.*|[A-Za-z_][\w.]*+[(\[].*|.*\}\}.*|[a-z_]++=.*")


def tokens_in_sentences(text: str, stems: list[int]) -> Iterator[Token]:
    """Find the secrets stated in prose. `stems` are the offsets of words like "password". The spans may overlap."""
    for stem in stems:
        if name := _NAME.match(text, stem):
            yield from _before_the_name(name)
            if name["field"] or not _ASSIGNS.match(text, name.end()):  # `patterns` reads "password: X".
                yield from _after_the_name(name)
        elif login := _LOGIN.match(text, stem):
            value, start = _value(login)
            if looks_like_password(value) and not _WAY_TO_LOG_IN.fullmatch(value) and not _REFERENCE.fullmatch(value):
                yield from secrets_named("password", value, start)


def _before_the_name(name: re.Match[str]) -> Iterator[Token]:
    for phrasing in _VALUE_FIRST:
        is_whole_name = name["field"] or phrasing.after.match(name.string, name.end())  # Unlike "password hint".
        if is_whole_name and (before := _words_before(name, phrasing)):
            value, start = _value(before)
            if not before["bare"] or _is_secret(value, name["name"], phrasing.is_certain and bool(before["verb"])):
                yield from secrets_named(name["name"], value, start)
                return


def _after_the_name(name: re.Match[str]) -> Iterator[Token]:
    for phrasing in _NAME_FIRST:
        if not (after := phrasing.after.match(name.string, name.end())):
            continue
        value, start = _value(after)
        if after["bare"]:
            stands_alone = bool(_ENDS_A_CLAUSE.match(name.string, start + len(value)))
            is_secret = _is_secret(value, name["name"], may_be_plain=phrasing.is_certain and stands_alone)
        else:
            is_secret = phrasing.is_certain or value.count(" ") < 2  # A longer one is a message about the password.
        if is_secret and (before := _words_before(name, phrasing)):
            # In "with your email address and password today", what seemed to be the user's name is none.
            has_no_user = before.groupdict().get("user", "").lower() in _FUNCTION_WORDS
            if not has_no_user or not after["bare"] or looks_random(value):
                yield from secrets_named(name["name"], value, start)


def _words_before(name: re.Match[str], phrasing: _Phrasing) -> re.Match[str] | None:
    return phrasing.before.search(name.string, max(0, name.start() - phrasing.reach), name.start())


def _value(match: re.Match[str]) -> tuple[str, int]:
    """Return a match's value, without its quotes or the punctuation after it, and the offset at which it starts."""
    group = next(group for group in ("double", "single", "marked", "bare") if match[group])
    return match[group].rstrip(".,;:)'").removesuffix("**") if group == "bare" else match[group], match.start(group)


def _is_secret(word: str, name: str, may_be_plain: bool) -> bool:
    """Tell whether an unquoted word is the secret itself, and not an ordinary word or a parameter's key.

    Unless `may_be_plain` is set, it must be a number or look random.
    """
    if word.lower() in _FUNCTION_WORDS or _REFERENCE.fullmatch(word):
        return False
    is_issued = name.lower().endswith(("token", "key"))  # A person may choose a plain word, but no service issues one.
    if word.isdigit():
        return len(word) >= 3 if may_be_plain else len(word) >= 4 and not is_issued
    if looks_like_password(word):
        return True
    is_a_key = "_" in word and names_a_secret(word)
    return may_be_plain and len(word) >= 3 and not (is_issued or is_a_key or "@" in word or _INFLECTED.fullmatch(word))
