"""Finds secrets in what looks like YAML or JSON but cannot be parsed: broken text, comments, a pasted excerpt."""

import re
from collections.abc import Iterator

from .names import NO_OUTER_KEYS, holds_secret, may_name_a_key, names_a_secret
from .patterns import find_tokens
from .shapes import Token, generated_words, is_template, looks_random, secrets_named, without_overlaps

NEW_ITEM = re.compile(r"^[ \t]*(?:- +\w+:|-? *\{)", re.M)
TAIL = "_rest"
"""The suffix of `Token.name` for the part of an unquoted secret that a # has turned into a comment."""

_LINE_FIELD = re.compile(
    r"""^[ \t#-]*+["']?(?P<name>[\w-]++)["']?[ \t]*:[ \t]++
        (?:"(?P<double>(?>(?:\\.|[^"\\\n]++)*))"|'(?P<single>(?>(?:''|[^'\n]++)*))'
          |[|>][-+\d]*\s+(?P<block>[^\r\n]*)|(?!\#)["']?(?P<plain>(?>(?:[^ \r\n]++|[ ](?!\#))*)))""",
    re.M | re.X,
)
_COMMENT = re.compile(r"[ \t]*#([^\r\n]*)")
_KEY = re.compile(r"""(?<![\w-])([\w-]++)\\?["']?\s*+:(?!//)""")
_KEY_ABOVE = re.compile(r"(?<![\w-])([\w-]++):\s*\Z")
_ALIAS = re.compile(r"""(?<![\w-])([\w-]++)["']?:[ \t]++\*([\w-]++)""")
_ANCHOR = re.compile(r"""&([\w-]++)[ \t]++["']?([^\s"']++)""")
_NAME_AS_VALUE = re.compile(r"""\b(?:name|key)\\?["']?[ \t]*+:[ \t]*+\\?["']?([\w-]++)""")
_FLOW_VALUE = re.compile(r"""\s*+(?:[{\[][^}\]]{0,2000}+|"(?>(?:\\.|[^"\\]){0,2000})"(?=\s*[,}]))""", re.S)
_LINE = re.compile(r"([ \t#]*+(?:-[ \t]++)*)([^\n]*+)\n?")
_NEARBY_CHARS = 300


def tokens_in_lines(text: str) -> list[Token]:
    """Find the secrets in a text line by line, and return them in order and without overlaps."""
    tokens = [*_fields(text), *find_tokens(text), *_flow_defaults(text), *tokens_under_names(text)]
    return without_overlaps([*tokens, *_behind_aliases(text)])


def tokens_in_tail(text: str, end: int, name: str, is_cut: bool) -> list[Token]:
    """Find secrets in the comment that follows a secret's value, which ends at offset `end`.

    `is_cut` says that the value has no quotes, so the comment may be the rest of it, as in `password: abc #def`.
    """
    if not (comment := _COMMENT.match(text, end)):
        return []
    tail, start, name = comment[1], comment.start(1), name[:30] + TAIL
    if tail[:1].strip() and (is_cut or looks_random(tail.split()[0])):  # As in `password: abc #def`.
        return secrets_named(name, tail, start)
    return [Token(start + word.start(), start + word.end(), name) for word in generated_words(tail)]


def tokens_under_names(text: str) -> Iterator[Token]:
    """Find the machine-generated words in the value of each key that is named like a secret.

    Both the name and the value must suggest a secret, so this gives few false matches in prose.
    """
    position = 0
    while key := _KEY.search(text, position):
        position = key.end()
        if _may_be_secret(key):
            position = _end_of_value(key)
            for word in generated_words(text[key.end() : position]):
                yield Token(key.end() + word.start(), key.end() + word.end(), key[1])


def _may_be_secret(key: re.Match[str]) -> bool:
    """Tell whether a key is named like a secret. For `value:`, go by the `name:` or `key:` of the same list item."""
    names = [key[1]]
    if key[1] in ("value", "default_value"):
        nearby = _NAME_AS_VALUE.finditer(key.string, max(0, key.start() - _NEARBY_CHARS), key.end() + _NEARBY_CHARS)
        names = [name[1] for name in nearby if _in_one_item(name, key)]
    return any(names_a_secret(name) or may_name_a_key(name) for name in names)


def _end_of_value(key: re.Match[str]) -> int:
    """Return where a key's value ends: with its brackets or quotes, or else with the lines indented under it."""
    text = key.string
    if flow := _FLOW_VALUE.match(text, key.end()):
        return flow.end()
    column = len(text[max(0, key.start() - _NEARBY_CHARS) : key.start()].rpartition("\n")[2].rstrip("\"'"))
    lines = _LINE.finditer(text, key.end())
    end = next(lines).end()
    for line in lines:
        if line[2].strip() and len(line[1]) <= column:
            break
        end = line.end()
    return end


def _fields(text: str) -> Iterator[Token]:
    fields = list(_LINE_FIELD.finditer(text))
    for index, match in enumerate(fields):
        name, group = match["name"], match.lastgroup or ""
        if name in ("value", "default_value"):
            siblings = [near for near in fields[max(0, index - 5) : index + 6] if _in_one_item(near, match)]
            mapping = {near["name"]: near[near.lastgroup or ""].strip() for near in siblings}
            above = _KEY_ABOVE.search(text, max(0, match.start() - 100), match.start())
            is_secret = holds_secret(mapping, name, match[group], NO_OUTER_KEYS.inside({}, above[1] if above else ""))
        else:
            is_secret = names_a_secret(name) and not (name.isupper() and " " in match[group])
        if is_secret:
            tokens = secrets_named(name, match[group], match.start(group))
            is_cut = bool(tokens) and group == "plain" and not is_template(match[group])
            yield from tokens + tokens_in_tail(text, match.end(), name, is_cut)


def _in_one_item(one: re.Match[str], other: re.Match[str]) -> bool:
    return not NEW_ITEM.search(one.string, min(one.end(), other.end()), max(one.end(), other.end()))


def _behind_aliases(text: str) -> Iterator[Token]:
    names = {alias[2]: alias[1] for alias in _ALIAS.finditer(text) if names_a_secret(alias[1])}
    for anchor in _ANCHOR.finditer(text) if names else ():
        if anchor[1] in names:
            yield from secrets_named(names[anchor[1]], anchor[2], anchor.start(2))


def _flow_defaults(text: str) -> Iterator[Token]:
    """Find the secret default of each parameter that is written on one line: {key: password, default_value: ...}."""
    for mapping in re.finditer(r"\{[^{}]*+", text):
        key = re.search(r"""\bkey"?: *"?(\w+)""", mapping[0])
        default = re.search(r"""default_value"?: *["']?([^,"'\n]+)""", mapping[0])
        if key and default and names_a_secret(key[1]):
            yield from secrets_named("default_value", default[1], mapping.start() + default.start(1))
