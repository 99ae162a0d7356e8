"""Works with offsets in a text: finds where things end, replaces spans, and maps new offsets back to old ones."""

import re
import sys
from bisect import bisect_right
from collections.abc import Iterable

LINE_END = re.compile(r"\r\n|\r|\n")
REST_OF_LINE = re.compile(r"[^\r\n]*+")


def end_of(pattern: re.Pattern[str], text: str, start: int, end: int = sys.maxsize) -> int:
    """Return where a match of `pattern` at `start` ends, or `start` if there is no match."""
    match = pattern.match(text, start, end)
    return match.end() if match else start


class EditedText:
    """A new text that is built from copies of an old one and added strings, and that maps its offsets back."""

    def __init__(self, old: str) -> None:
        self._old = old
        self._pieces: list[str] = []
        self._new_starts: list[int] = []
        self._old_spans: list[tuple[int, int]] = []
        self._length = 0

    @classmethod
    def replacing(cls, old: str, replacements: Iterable[tuple[int, int, str]]) -> "EditedText":
        """Replace each (start, end, new text) in `old`. The spans must be in order and must not overlap."""
        result, position = cls(old), 0
        for start, end, text in replacements:
            result.copy(position, start)
            result.add(text)
            position = end
        result.copy(position, len(old))
        return result

    def copy(self, start: int, end: int) -> None:
        if start < end:
            self._new_starts.append(self._length)
            self._old_spans.append((start, end))
            self.add(self._old[start:end])

    def add(self, text: str) -> None:
        self._pieces.append(text)
        self._length += len(text)

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def old_offset(self, offset: int) -> int:
        """Return where an offset of the new text was in the old. Added text maps to the place where it was put."""
        index = bisect_right(self._new_starts, offset) - 1
        if index < 0:
            return 0
        start, end = self._old_spans[index]
        return min(start + offset - self._new_starts[index], end)


def replace_spans(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Return `text` with each (start, end, new text) put in. The spans must be in order and must not overlap."""
    return EditedText.replacing(text, replacements).text
