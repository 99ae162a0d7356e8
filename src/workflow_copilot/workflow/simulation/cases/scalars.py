"""Keeps the unquoted values of a cases file as they were typed.

YAML 1.1, in which Skyvern reads a workflow, turns `NO` into false, `01234` into 668 and `12:30` into 750. Skyvern never
reads a cases file, so here those are text. Only true, false, null and decimal numbers are anything else.
"""

import re
from typing import Any

from ...document.scalars import NUMBER_STARTS, WORDS, BareWord
from ...document.source import Source
from ...limits import Limits
from ...model.shapes import UNKNOWN, ValueShape

_BARE_WORDS = frozenset(word for word in WORDS if word.lower() in ("yes", "no", "on", "off"))
_PLAIN_NUMBER = re.compile(r"-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]\d+)?|-?\.(?i:inf|nan)")


class CasesSource(Source):
    """The YAML or JSON of a cases file."""

    def _typed(self, event: Any, is_key: bool) -> Any:
        text = event.value
        if event.tag is None and text in _BARE_WORDS:
            return text if is_key else BareWord(text)
        if event.tag is None and text[:1] in NUMBER_STARTS and not _PLAIN_NUMBER.fullmatch(text):
            return text
        return super()._typed(event, is_key)


CasesText = str | CasesSource
"""The text of a cases file, which a caller may have parsed already."""


def source_of(text: CasesText, limits: Limits) -> CasesSource:
    """Parse a cases text, unless that was done. Raises SourceError."""
    return CasesSource(text, limits) if isinstance(text, str) else text


def settled(value: Any, shape: ValueShape = UNKNOWN) -> Any:
    """Make each bare yes or no in a value a boolean where `shape` calls for one, and ordinary text elsewhere."""
    if isinstance(value, dict):
        return {key: settled(item, shape.at(key) or UNKNOWN) for key, item in value.items()}
    if isinstance(value, list):
        return [settled(item, shape.at(0) or UNKNOWN) for item in value]
    if isinstance(value, BareWord):
        return value.meaning if shape.type == "boolean" else str(value)
    return value


def means(expected: Any, got: Any) -> bool:
    """Tell whether an expectation is a bare yes or no, and `got` is the boolean that it stands for."""
    return isinstance(expected, BareWord) and not expected.is_a_code and got is expected.meaning
