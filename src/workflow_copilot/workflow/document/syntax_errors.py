"""Explains why a text cannot be parsed, in words that its author can act on."""

import json
import re

import yaml

_JSON_START = re.compile(r"\s*+[{\[/]")
_STRING_OR_COMMENT = re.compile(r'"(?>(?:[^"\\]++|\\.)*)"?|(?P<comment>//[^\r\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)
UNQUOTED_TEMPLATE = "a value that starts with {{ is read as a mapping; put it in quotes"


def explain(error: yaml.MarkedYAMLError, text: str, offset: int) -> tuple[str, int]:
    """Return a plain message for libyaml's error, and the offset to show it at.

    The message never quotes the text, which may hold secrets.
    """
    line = text[text.rfind("\n", 0, offset) + 1 : offset + 1]
    problem = error.problem or "cannot be read"
    if marker := re.search(r"^<{7} ", text, re.MULTILINE):
        return "the text has git's conflict markers; finish the merge", marker.start()
    if "tab character" in problem or ("\t" in line and not line[:-1].strip()):
        return "a tab is used for indentation; YAML allows only spaces", offset
    if text.startswith("\t", offset):
        return "a tab is not allowed here; use a space, or put the value in quotes", offset
    if text.startswith("```", offset) or "\n```" in text[: offset + 3]:
        return "the text has a Markdown code fence; remove the ``` lines", offset
    if re.search(r":\s+\{[{%]", line):
        return UNQUOTED_TEMPLATE, offset
    if "\u00a0" in text[text.rfind("\n", 0, max(0, offset - len(line))) + 1 : offset]:
        return "a no-break space (U+00A0) on this line or the one above is not a space to YAML; replace it", offset
    if problem.startswith("mapping values are not allowed"):
        return 'a ": " is not allowed here; put the value in quotes, or fix the indentation', offset
    if error.context_mark and problem.endswith(("end of stream", "expected ':'")):
        offset = error.context_mark.index
    language = "JSON" if re.match(r'\W*\{\s*"', text[:100]) else "YAML"
    context = f" {error.context}" if error.context else ""
    return f"this is not valid {language}: {problem}{context}", min(offset, len(text))


def find_json_comment(text: str) -> tuple[str, int] | None:
    """Return a message and the offset of the first comment if the text is JSON with comments, and else None."""
    if not _JSON_START.match(text):
        return None
    first = next((match for match in _STRING_OR_COMMENT.finditer(text) if match["comment"]), None)
    if first is None:
        return None
    bare = _STRING_OR_COMMENT.sub(lambda match: " " if match["comment"] else '""', text)
    try:
        json.loads(re.sub(r",(?=\s*+[}\]])", "", bare))  # YAML allows a comma after the last item.
    except (ValueError, RecursionError):
        return None
    kind = "//" if first[0].startswith("//") else "/* */"
    return f"JSON has no comments, so Skyvern reads this {kind} comment as data; remove it", first.start()
