"""Looks for many fixed strings at once, in one pass however many there are."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind


class Search:
    def __init__(self, strings: Iterable[str]) -> None:
        self._strings = list(strings)
        self._automaton = AhoCorasick(
            map(_encodable, self._strings),
            MatchKind.LeftmostLongest,
            store_patterns=False,
            implementation=Implementation.ContiguousNFA,  # A DFA takes a kilobyte for each character.
        )

    def find(self, text: str) -> list[tuple[str, int, int]]:
        """Each string with its start and end, in order and without overlaps. At one start, the longest wins."""
        matches = self._automaton.find_matches_as_indexes(_encodable(text))
        return [(self._strings[index], start, end) for index, start, end in matches]

    def among(self, texts: list[str]) -> set[int]:
        """The indexes of the texts that hold any of the strings. It is far quicker than a search of each."""
        return indexes_at(texts, (start for _, start, _ in self.find("\0".join(texts))))


def indexes_at(texts: list[str], offsets: Iterable[int]) -> set[int]:
    """The indexes of the texts in which the offsets lie, when the texts are joined by one character."""
    ends = list(accumulate([len(text) + 1 for text in texts]))
    return {bisect_right(ends, offset) for offset in offsets}


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which UTF-8 cannot. A question mark keeps the offsets."""
    return text if text.isascii() else text.encode(errors="replace").decode()
