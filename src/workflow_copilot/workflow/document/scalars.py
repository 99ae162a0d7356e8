"""Reads YAML 1.1 scalars, and writes values so that they read back the same."""

import json
import math
import re
from typing import Any

from yaml import ScalarNode
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

TAG = "tag:yaml.org,2002:"

_MEANINGS = {"null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
WORDS: dict[str, bool | None] = {"": None, "~": None} | {
    spelling: meaning for word, meaning in _MEANINGS.items() for spelling in (word, word.title(), word.upper())
}
NUMBER_STARTS = frozenset("+-.0123456789")

_NUMBERS = {tag: pattern for tag, pattern in Resolver.yaml_implicit_resolvers["0"] if tag != TAG + "timestamp"}
_CONSTRUCTOR = SafeConstructor()
_LONGEST_NUMBER = 1000  # Longer integers take quadratic time to read, and Python refuses to print them.


class BareWord(str):
    """An unquoted yes, no, on or off that was read as text. It is written without quotes again."""

    @property
    def meaning(self) -> bool:
        """The boolean that YAML 1.1 makes of the word."""
        return bool(WORDS[self])

    @property
    def is_a_code(self) -> bool:
        """Whether the word more likely stands for Norway or Ontario than for a boolean."""
        return self in ("NO", "ON")


def read_plain(text: str) -> Any:
    """Return the value of an unquoted scalar. Dates stay strings, as in Skyvern. A broken number raises ValueError."""
    if text in WORDS:
        return WORDS[text]
    if text[0] in NUMBER_STARTS:
        for tag, pattern in _NUMBERS.items():
            if pattern.match(text):
                return read_tagged(tag, text)
    return text


def read_tagged(tag: str, text: str) -> Any:
    kind = tag.removeprefix(TAG)
    if kind == "str":
        return text
    if kind not in ("int", "float", "bool", "null"):
        raise ValueError("this tag is not supported; remove it, or quote the value")
    if len(text) > _LONGEST_NUMBER:
        raise ValueError("this number is too long; quote it to make it text")
    try:
        return SafeConstructor.yaml_constructors[TAG + kind](_CONSTRUCTOR, ScalarNode(tag, text))
    except (ValueError, LookupError, OverflowError):
        raise ValueError(f"this is not a valid {kind}; quote it to make it text") from None


# What YAML cannot hold unescaped, and the line breaks other than \n.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_NOT_PLAIN = re.compile(r"""^[\s\-?:,\[\]{}#&*!|>'"%@`=<~]|^\.\.\.|[\s:]$|:\s|\s#|[\t\n]""")
_NOT_PLAIN_IN_FLOW = re.compile(r"[,\[\]{}?:]")
# Other readers take these for dates or numbers.
_LOOKS_TYPED = re.compile(r"\d{4}-\d\d?-\d\d?|[-+.]?\d[\d._]*(?:[eE][-+]?\d+)?$|0o\d+$")


def write_scalar(value: Any, *, flow: bool = False, style: str = "", as_json: bool = False) -> str:
    """Write a value as one line of text, in the quoting `style` if the value allows that."""
    if not isinstance(value, str):
        return _write_float(value) if isinstance(value, float) else json.dumps(value)
    if isinstance(value, BareWord) and not as_json:
        return str(value)
    if as_json or style == '"' or _NEEDS_ESCAPE.search(value) or "\n" in value or "\t" in value:
        return _double_quoted(value)
    if style != "'" and can_be_plain(value, flow=flow):
        return value
    if style == "'" or ('"' in value and "'" not in value):
        return "'" + value.replace("'", "''") + "'"
    return _double_quoted(value)


def can_be_plain(text: str, *, flow: bool) -> bool:
    """Tell whether a string reads back the same when it is written without quotes."""
    if text.isidentifier():  # Most keys and values are one word.
        return text not in WORDS
    if _NOT_PLAIN.search(text) or _LOOKS_TYPED.match(text) or (flow and _NOT_PLAIN_IN_FLOW.search(text)):
        return False
    try:
        return isinstance(read_plain(text), str)
    except ValueError:
        return False


def literal_block(text: str) -> tuple[str, list[str]] | None:
    """Return the header and the lines that write `text` as a `|` block, or None if no such block can hold it."""
    body = text.removesuffix("\n")
    lines = body.split("\n")
    if not lines[0][:1].strip() or not lines[-1].strip() or _NEEDS_ESCAPE.search(text):
        return None
    return ("|-" if body == text else "|"), lines


def _double_quoted(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))


def _write_float(value: float) -> str:
    if not math.isfinite(value):
        return repr(value).replace("inf", ".inf").replace("nan", ".nan")
    text = repr(value)
    # YAML 1.1 reads 1e-07 as a string.
    return text if "." in text else text.replace("e", ".0e")
