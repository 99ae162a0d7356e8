"""Says what a text looks like: its family, such as dates, and its form within the family, such as 9999-99-99."""

import re
import string
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

NUMBER, NUMERAL, DATE, CODE, TEXT = "number", "numeral", "date", "code", "text"
"""Families. A numeral is a number that is written as text."""
EMAIL, URL, FLAG, LIST, OBJECT = "email", "url", "flag", "list", "object"
WORDS_AND_DIGITS = "words with digits"

GROUPED, UNGROUPED, DAY_FIRST, MONTH_FIRST = "grouped", "ungrouped", "day first", "month first"
RIVALS = {GROUPED: UNGROUPED, UNGROUPED: GROUPED, DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}
"""Styles that only some values reveal: 999 does not say how 1000 is written, nor 01/02 which part is the day."""

_PLACEHOLDERS = (
    "n/a|n.a.|na|#n/a|#ref!|#value!|#div/0!|-|--|---|\u2013|\u2014|?|...|none|null|nil|undefined|nan|unknown|tbd|"
    "loading|loading...|loading…|not available|not found|not provided|not specified|unavailable|no data|"
    "invalid date|[object object]|$nan"
)
PLACEHOLDERS = frozenset(_PLACEHOLDERS.split("|"))

_MASK = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"9" * 10 + b"a" * 26 + b"A" * 26)
_BY_CATEGORY = {"Lu": "A", "Nd": "9", "Zs": " ", "Pf": "'"}
_CURRENCY = "[$¢-¥\u20a0-\u20c0]"
_NUMERAL = re.compile(
    rf"[-+\u2212(]?(?P<before>A?A?{_CURRENCY} ?|AAA )?[-+\u2212(]?(?P<body>9[9.,' ]*?(?<=9)|\.9+)"
    rf"(?: ?(?P<after>{_CURRENCY})|(?P<unit> ?%| [Aax]{{1,4}}))?[-)]?"
)
_SCIENTIFIC = re.compile(r"-?9(?:\.9+)?[Aa][-+]9{1,3}")
_BODIES = [
    (re.compile(r"9{1,3}(?:[,' ]999?)*[,' ]999|9{1,3}(?:\.999){2,}"), "9", GROUPED),
    (re.compile(r"9{1,3}\.999"), "", ""),  # Three decimals, or thousands.
    (re.compile(r"9{1,3}"), "9", ""),
    (re.compile(r"9+"), "9", UNGROUPED),
    (re.compile(r"9{0,3}\.9+"), "9.99", ""),
    (re.compile(r"9+\.9+"), "9.99", UNGROUPED),
    (re.compile(r"9{1,3}(?:[,' ]999?)*[,' ]999\.9+"), "9.99", GROUPED),
    (re.compile(r"9{1,3},9+"), "9,99", ""),
    (re.compile(r"9+,9+"), "9,99", UNGROUPED),
    (re.compile(r"9{1,3}(?:[.' ]999)+,9+"), "9,99", GROUPED),
]
_WORD = r"[Aax]{3,10}\.?"
_DATES = [
    *((rf"9999{re.escape(mark)}99?{re.escape(mark)}99?", f"9999{mark}99{mark}99") for mark in "-/."),
    *((rf"99?{re.escape(mark)}99?{re.escape(mark)}9999", f"99{mark}99{mark}9999") for mark in "-/."),
    (r"99?/99?/99", "99/99/99"),
    (r"9999x99?x99?x", "9999年99月99日"),
    (rf"{_WORD} 99?(?:aa)?,? 9999", "Month 99, 9999"),
    (rf"99?(?:aa|\.)?[ -]{_WORD},?[ -]9999", "99 Month 9999"),
]
_ANY_DATE = "|".join(f"({pattern})" for pattern, _ in _DATES)
_DATE = re.compile(rf"(?:{_WORD},? )??(?:{_ANY_DATE})(?:[Aa ,.]{{1,4}}99?:99.{{0,20}})?")
_DATE_IN_TEXT = re.compile(rf"(?<!9)(?:{_ANY_DATE})(?!9)")
_PLAIN_CODE = re.compile(r"[A9#_./:() +-]{1,24}")
_RUNS = re.compile(r"(.)\1+")
_DIGITS = re.compile(r"\d+")
_NOT_DIGITS = re.compile(r"[^\d.]")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class Form(NamedTuple):
    family: str
    form: str = ""
    """Empty if the text could be of several forms. Numbers of digits and signs are no part of it."""
    style: str = ""
    example: str = ""
    """The mask, unless that could tell something of a password or a name."""
    size: str = ""
    """Roughly how long the text is, and in how many words."""


def mask_of(text: str) -> str:
    """Write 9 for each digit, A or a for each letter, and x for a small or caseless letter outside ASCII."""
    mask = text.encode(errors="replace").translate(_MASK).decode()  # Bytes translate several times as fast.
    return mask if mask.isascii() else "".join(map(_mask_of_character, mask))


@lru_cache(maxsize=4096)
def _mask_of_character(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii():
        return character
    return "x" if category[0] in "LM" and category != "Lu" else _BY_CATEGORY.get(category, character)


@lru_cache(maxsize=8192)
def form_of(mask: str) -> Form:
    """Classify a text by its mask."""
    if found := _NUMERAL.fullmatch(mask):
        for pattern, form, style in _BODIES:
            if pattern.fullmatch(found["body"]):
                unit = (
                    "$" if found["before"] or found["after"] else "%" if "%" in mask else "a" if found["unit"] else ""
                )
                return Form(NUMERAL, form and form + unit, style, mask[:24])
    if _SCIENTIFIC.fullmatch(mask):
        return Form(NUMERAL)
    if found := _DATE.fullmatch(mask):
        form = _DATES[(found.lastindex or 1) - 1][1] + (" 99:99" if ":" in mask else "")
        return Form(DATE, form, example=form)
    size = f"{min(mask.count(' '), 4)}{'x' if 'xxx' in mask else ' '}{(len(mask) ** 2).bit_length()}"
    if "://" in mask[:12] and " " not in mask:
        return Form(URL, size=size)
    if "@" in mask and "." in mask and " " not in mask:
        return Form(EMAIL, size=size)
    has_letters = "A" in mask or "a" in mask or "x" in mask
    is_word = " " not in mask and "x" not in mask and ("9" in mask or "a" not in mask)
    if is_word or not has_letters:
        form = _RUNS.sub(r"\1", mask.replace("a", "A"))
        is_plain = bool(_PLAIN_CODE.fullmatch(form)) and form.count("A") <= 2 and len(form) <= 8
        example = mask if _PLAIN_CODE.fullmatch(mask) else ""
        form = "" if len(mask) <= 4 and "9" in mask else form if is_plain else "mixed"  # 0A2 and 01G are alike.
        return Form(CODE, form, example=example, size=f"c{len(mask)}")
    if found := _DATE_IN_TEXT.search(mask):
        return Form(TEXT, f"words with {_DATES[(found.lastindex or 1) - 1][1]}", size=size)
    return Form(TEXT, WORDS_AND_DIGITS if "9" in mask else "words", size=size)


def number_in(text: str, form: Form) -> float:
    """Read a numeral, without its sign."""
    if not form.example:  # It has an exponent.
        with suppress(ValueError):
            return min(abs(float(text)), 1e300)
    if form.form.startswith("9,"):
        text = text.replace(".", "").replace(",", ".")
    elif text.count(".") > 1:
        text = text.replace(".", "")
    return float(_NOT_DIGITS.sub("", text))


def read_dates(texts: Iterable[str], form: str) -> tuple[str, dict[str, int]]:
    """Return which of day and month comes first in dates of one form, and a number by which to order each date.

    Either is empty if the dates do not show it.
    """
    parts = {text: list(map(int, _DIGITS.findall(text)[:3])) for text in texts}
    if "Month" in form:
        months = {text: next((at for at, name in enumerate(_MONTHS) if name in text.lower()), 0) for text in parts}
        return "", {text: found[1] * 400 + months[text] * 32 + found[0] for text, found in parts.items()}
    year, first, second = (0, 1, 2) if form.startswith("9999") else (2, 0, 1)
    firsts, seconds = ({found[at] for found in parts.values()} for at in (first, second))
    if (max(firsts) > 12) != (max(seconds) > 12):
        style = DAY_FIRST if max(firsts) > 12 else MONTH_FIRST
    elif min(len(firsts), len(seconds)) == 1 and max(len(firsts), len(seconds)) > 3 and {1} not in (firsts, seconds):
        style = DAY_FIRST if len(seconds) == 1 else MONTH_FIRST  # Days of one month, unless each is a month's first.
    else:
        style = ""
    if not style and year:
        return "", {}
    day, month = (first, second) if style == DAY_FIRST else (second, first)
    return style, {text: at[year] * 400 + at[month] * 32 + at[day] for text, at in parts.items()}
