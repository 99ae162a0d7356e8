"""Builds a new text from pieces of an old one, and remembers where each piece came from."""

from bisect import bisect_right
from collections.abc import Iterable


class EditedText:
    def __init__(self, old: str) -> None:
        self._old = old
        self._pieces: list[str] = []
        self._new_starts: list[int] = []
        self._old_spans: list[tuple[int, int]] = []
        self._length = 0

    @classmethod
    def replacing(cls, old: str, replacements: Iterable[tuple[int, int, str]]) -> "EditedText":
        """`old` with each (start, end, text) put in. They must be in order and must not overlap."""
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
        """Where an offset of the new text was in the old. Added text counts as being where it was put."""
        index = bisect_right(self._new_starts, offset) - 1
        if index < 0:
            return 0
        start, end = self._old_spans[index]
        return min(start + offset - self._new_starts[index], end)


def replace_spans(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Replace each (start, end, new text) in `text`. The spans must be in order and must not overlap."""
    return EditedText.replacing(text, replacements).text
