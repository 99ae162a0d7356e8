"""These rules find text that YAML reads differently from what its author meant."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from ...diagnostics import Severity
from ...document.source import Source
from ...document.syntax_errors import find_json_comment
from ...document.tree import span_of
from ...model.analysis import Analysis, Finding
from ...model.parts import Part
from ...secrets.names import names_a_secret
from ...wording import Path, quote
from ..rule import rule

ESCAPE = re.compile(r"(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")
_TABS_OR_ESCAPE = re.compile(rf"(?P<tabs>\t+)|{ESCAPE.pattern}")
# Skyvern accepts a surrogate pair of escapes, except in the fields whose length it checks.
_LENGTH_CHECKED = re.compile(
    r'"(?:query|reason|\w{0,12}error_code)"\s*:\s*"(?>(?:[^"\\]++|\\.)*)"'
    r'|"error_code_mapping"\s*:\s*\{(?>(?:[^"}]++|"(?>(?:[^"\\]++|\\.)*)")*)'
)
_FAULTS = {
    "tabs": "the JSON has a tab, which Skyvern refuses since it reads the text as YAML; indent with spaces",
    "pair": "the JSON writes one character as two \\u escapes, which Skyvern refuses here; write the character itself",
}


@rule("json-not-yaml", Severity.ERROR)
def json_not_yaml(workflow: Analysis) -> Iterator[Finding]:
    r"""Valid JSON has a tab, or an emoji written as two `\u` escapes in a `query`, a `reason` or an error code.

    Skyvern reads JSON as YAML, and so refuses these.

    Example:
        - {"parameters": [], "blocks": [{"block_type": "terminate", "label": "stop", "reason": "\ud83d\ude00"}]}
        + {"parameters": [], "blocks": [{"block_type": "terminate", "label": "stop", "reason": "😀"}]}
    """
    first = {kind: (start, end) for kind, start, end, _ in reversed(json_yaml_conflicts(workflow.source))}
    for kind, offsets in first.items():
        yield Finding(workflow.outermost, (), _FAULTS[kind], offsets=offsets)


def json_yaml_conflicts(source: Source) -> list[tuple[str, int, int, str]]:
    """Return ("tabs" or "pair", start, end, replacement) for each tab or surrogate pair that YAML refuses in JSON."""
    text = source.text
    if not ("\t" in text or "\\u" in text) or not source.is_json:
        return []
    length_checked = {
        m.start() for field in _LENGTH_CHECKED.finditer(text) for m in _TABS_OR_ESCAPE.finditer(text, *field.span())
    }
    return [
        (match.lastgroup, *match.span(), "  " * len(match[0]) if match["tabs"] else json.loads(f'"{match[0]}"'))
        for match in _TABS_OR_ESCAPE.finditer(text)
        if match.lastgroup and (match["tabs"] or match.start() in length_checked)
    ]


@rule("json-comment", Severity.WARNING)
def json_comment(workflow: Analysis) -> Iterator[Finding]:
    """JSON has a `//` or `/* */` comment.

    Skyvern reads the comment as a part of a key or value. If it makes the text unreadable, `yaml-syntax` names it
    instead.

    Example:
        - {"parameters": [], "blocks": [{"block_type": "terminate", "label": "stop", "reason": null /* later */}]}
        + {"parameters": [], "blocks": [{"block_type": "terminate", "label": "stop", "reason": "Sold out"}]}
    """
    if not workflow.source.is_json and (comment := find_json_comment(workflow.source.text)):
        message, start = comment
        yield Finding(workflow.outermost, (), message, offsets=(start, start + 2))


@rule("duplicate-key", Severity.WARNING)
def duplicate_key(workflow: Analysis) -> Iterator[Finding]:
    """A key is written twice in one mapping.

    YAML silently drops the first value.

    Example:
        - blocks: [{block_type: wait, label: rest, wait_sec: 1, wait_sec: 2}]
        + blocks: [{block_type: wait, label: rest, wait_sec: 2}]
    """
    for mapping, key, earlier, later in workflow.source.repeated_keys:
        line, _ = workflow.source.lines.position(earlier.key_start)
        message = (
            f"the key {quote(key)} is written twice, so its value on line {line} is dropped; remove one of the two"
        )
        part = workflow.part_holding(mapping)
        owner, steps = (part, (key,)) if part else (workflow.outermost, ())
        yield Finding(owner, steps, message, offsets=(later.key_start, later.key_end))


# "order #42", "order # 42" and "the # key" read as text. Any other # that a space follows is taken for a comment.
_CUT = re.compile(r" #(?:[^\s#]| \d+\b(?![.):]))")
_LEADS_UP_TO_HASH = (" the", " a", " order", " invoice", " phone", " account", " item", " ticket", " tracking", " part")
_FREE_TEXT = frozenset(
    [
        "title",
        "description",
        "default_value",
        "selector",
        "workflow_system_prompt",
        "error_code_mapping",
        "custom_smtp_password",
    ]
)


@rule("cut-at-hash", Severity.WARNING)
def cut_at_hash(workflow: Analysis) -> Iterator[Finding]:
    """An unquoted text ends at a `#` that looks like a part of it.

    YAML takes the rest of the line for a comment.

    Example:
          blocks:
            - block_type: task
              label: find
        -     navigation_goal: Open order #42
        +     navigation_goal: "Open order #42"
    """
    text = workflow.source.text
    hashes = [match.start() for match in re.finditer(" #", text)]
    sorted_cuts = [
        at for at in hashes if _CUT.match(text, at) or text[max(0, at - 10) : at].lower().endswith(_LEADS_UP_TO_HASH)
    ]
    cuts = set(sorted_cuts)
    for part in _parts_containing(workflow, sorted_cuts):
        for field in part.data:
            if field in part.shape.templates or field in _FREE_TEXT:
                for steps, container, key in _scalars(part.data, field, (field,)):
                    span = None if isinstance(container[key], (int, float)) else span_of(container, key)
                    if span and not span.style and span.end in cuts:
                        fault = f'{part.name_of(steps)} ends at " #", which starts a comment'
                        message = f"{fault}; if the rest belongs to it, put the whole value in quotes"
                        yield Finding(part, steps, message, offsets=(span.end + 1, span.end + 2))


def _parts_containing(workflow: Analysis, cuts: list[int]) -> Iterator[Part]:
    """Yield the blocks and other mappings whose text may contain one of these sorted offsets. With aliases, all."""
    has_aliases = "&" in workflow.source.text
    for part in workflow.all_parts if cuts else ():
        spans = getattr(part.data, "spans", None)
        if has_aliases or not spans or workflow.source.repeated_keys:
            yield part
            continue
        first, last = next(iter(spans.values())), next(reversed(spans.values()))
        if bisect_left(cuts, first[0]) < bisect_right(cuts, last[3]):
            yield part


def _scalars(container: Any, key: Any, steps: Path) -> Iterator[tuple[Path, Any, Any]]:
    """Yield the path, container and key of each scalar at or below `container[key]`, whose path is `steps`."""
    value = container[key]
    if isinstance(value, (dict, list)):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _scalars(value, inner, (*steps, inner))
    else:
        yield steps, container, key


_CURLY_QUOTES = ("\u201c\u201d", "\u2018\u2019", "\u201e\u201c")


@rule("curly-quotes", Severity.WARNING)
def curly_quotes(workflow: Analysis) -> Iterator[Finding]:
    """A value stands in a word processor's curly quotes.

    YAML keeps them as a part of the value.

    Example:
        - blocks: [{block_type: goto_url, label: open, url: “https://example.com”}]
        + blocks: [{block_type: goto_url, label: open, url: "https://example.com"}]
    """
    if workflow.source.text.isascii():
        return
    for part in workflow.all_parts:
        for field, value in part.data.items():
            is_wrapped = (
                isinstance(value, str) and value[:1] + value[-1:] in _CURLY_QUOTES and value[0] not in value[1:-1]
            )
            if is_wrapped and (span := span_of(part.data, field)) and not span.style:
                message = f"{field} of {part} is in curly quotes, which become part of its value"
                yield Finding(part, (field,), f'{message}; use straight quotes (") or none')


# Country and state codes, numbers with leading zeros, times and phone numbers. Plain yes and no are usually meant.
_LOOKS_LIKE_TEXT = re.compile(r"NO|ON|0\d+|[\d_]+(?::\d+)+|\+\d{7,}")


@rule("ambiguous-scalar", Severity.WARNING)
def ambiguous_scalar(workflow: Analysis) -> Iterator[Finding]:
    """An HTTP body, a payload or a JSON default has an unquoted value such as NO or 0123.

    YAML reads it as a boolean or a number, so other data is sent than was written.

    Example:
        - blocks: [{block_type: http_request, label: ship, url: example.com, body: {country: NO}}]
        + blocks: [{block_type: http_request, label: ship, url: example.com, body: {country: "NO"}}]
    """
    parts: list[Part] = [*workflow.parameters, *workflow.of_type("http_request", "workflow_trigger", "pdf_fill")]
    for part in parts:
        for field in ("body", "payload", "default_value"):
            is_json = part.data.get("workflow_parameter_type") == "json"
            if field in part.data and (is_json or isinstance(part.data[field], (dict, list))):
                for steps, container, key in _scalars(part.data, field, (field,)):
                    written = isinstance(container[key], int) and workflow.source.spelling(container, key)
                    if written and _LOOKS_LIKE_TEXT.fullmatch(written):
                        secret = names_a_secret(key) or names_a_secret(part.data.get("key"))
                        change = "a secret as a number" if secret else f"{written[:80]} as {quote(container[key])}"
                        message = f"in {part.name_of(steps)}, YAML reads {change}"
                        yield Finding(part, steps, f"{message}; if it is text, put it in quotes")
