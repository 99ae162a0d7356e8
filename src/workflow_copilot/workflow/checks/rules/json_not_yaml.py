import json
import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.source import Source
from ...model.analysis import Analysis, Finding
from ..rule import rule

ESCAPE = re.compile(r"(?P<pair>\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\.")
_TABS_OR_ESCAPE = re.compile(rf"(?P<tabs>\t+)|{ESCAPE.pattern}")
# Skyvern lets the halves of a pair through, except in the texts that it measures.
_MEASURED = re.compile(
    r'"(?:query|reason|\w{0,12}error_code)"\s*:\s*"(?>(?:[^"\\]++|\\.)*)"'
    r'|"error_code_mapping"\s*:\s*\{(?>(?:[^"}]++|"(?>(?:[^"\\]++|\\.)*)")*)'
)
_FAULTS = {
    "tabs": "the JSON has a tab, which Skyvern refuses since it reads the text as YAML; indent with spaces",
    "pair": "the JSON writes a character as two \\u escapes, which Skyvern reads as two halves; write the character",
}


@rule("json-not-yaml", Severity.ERROR)
def json_not_yaml(workflow: Analysis) -> Iterator[Finding]:
    """Valid JSON that Skyvern, which reads it as YAML, refuses: a tab, or in some fields an escaped emoji."""
    first = {kind: (start, end) for kind, start, end, _ in reversed(json_slips(workflow.source))}
    for kind, offsets in first.items():
        yield Finding(workflow.settings or workflow.definition, (), _FAULTS[kind], offsets=offsets)


def json_slips(source: Source) -> list[tuple[str, int, int, str]]:
    """The kind, start and end of each such place, and the text that means the same in both languages."""
    text = source.text
    if not ("\t" in text or "\\u" in text) or not source.is_json:
        return []
    measured = {m.start() for field in _MEASURED.finditer(text) for m in _TABS_OR_ESCAPE.finditer(text, *field.span())}
    return [
        (match.lastgroup, *match.span(), "  " * len(match[0]) if match["tabs"] else json.loads(f'"{match[0]}"'))
        for match in _TABS_OR_ESCAPE.finditer(text)
        if match.lastgroup and (match["tabs"] or match.start() in measured)
    ]
