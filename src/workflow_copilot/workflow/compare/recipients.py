"""Reads the email addresses that a goal may give something to."""

import re

from .hosts import Unknowns, as_read

_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]++@(?:[\w-]++(?>(?:\.[\w-]++)+)|zq\d+qz)")
_AFTER_TO = re.compile(r"\b(?:to|with|b?cc):?\s++[\"']?(\w++)", re.I)
_NAMES_A_RECIPIENT = re.compile(r"mail|recipient", re.I)
_SENDS = re.compile(
    r"\b(?:send|forward|share|give|invite|reply|compose|message|notify|recipient|b?cc)|\b(?:e-?)?mail\s++(?:it|the)\b",
    re.I,
)
_QUOTE = r"[\s\"'`<(]*\Z"
# What stands before an address that only says who signs in, or whose mail to read.
_IDENTITY = re.compile(
    rf"""\b(?: (?<!such[ ])as | from | user(?:[ ]?name)?(?:[ ]is)?:?
        | (?:log|sign)[ ]?(?:in|on)\b (?:(?!\b(?:and|then)\b)[^,;\n]){{0,60}}? \b(?:with|using)
          (?:[ ](?:the|your))? (?:[ ](?:e-?mail|account|login))? (?:[ ]address)?:? ){_QUOTE}""",
    re.I | re.X,
)
# A form's field for an address may ask for either. It is taken for the login's if the goal sends nothing.
_FIELD_BEFORE = re.compile(
    rf"(?:e-?mail|login|user ?name)(?: address| field)?(?::| is| with|,? (?:type|enter)){_QUOTE}", re.I
)
_FIELD_AFTER = re.compile(r"""["'`]?\s+(?:in|into|as|for)\s+(?:the\s+|your\s+)?["']?(?:e-?mail|login|user)""", re.I)


def addresses_in_words(text: str) -> set[str]:
    """Every email address that the text has, in lower case."""
    return {match[0].lower() for match in _ADDRESS.finditer(text)} if "@" in text else set()


def recipients_in_words(text: str) -> set[str]:
    """The addresses in a goal, except those that it signs in with. A template may stand for one, or for a part."""
    unknowns = Unknowns()
    text = as_read(unknowns.hide(text))
    sends = bool(_SENDS.search(text))
    found = set()
    for match in _ADDRESS.finditer(text) if "@" in text else ():
        before = text[max(0, match.start() - 100) : match.start()]
        is_in_a_url = re.search(r"//[^\s/]*\Z", before)
        is_in_a_field = _FIELD_BEFORE.search(before) or _FIELD_AFTER.match(text, match.end())
        if not (is_in_a_url or _IDENTITY.search(before) or (is_in_a_field and not sends)):
            found.add(unknowns.show(match[0].lower()))
    for match in _AFTER_TO.finditer(text) if sends else ():
        is_identity = _IDENTITY.search(text[max(0, match.start(1) - 100) : match.start(1)])
        if unknowns.is_mark(match[1]) and _NAMES_A_RECIPIENT.search(unknowns.show(match[1])) and not is_identity:
            found.add(unknowns.show(match[1]))
    return found
