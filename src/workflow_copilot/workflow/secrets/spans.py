"""Where a part of a scalar's value is written, past its quotes, escapes and indentation."""

import re
from bisect import bisect_right

from .pieces import Piece, body_start

_NOT_SPACE = re.compile(r"\S")
# One character of a scalar's value, as each style writes it.
_CHARACTER = {
    "'": re.compile(r"''|\S"),
    '"': re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|x..|u.{4}|U.{8}|[\s\S])|\S"),
}


def source_spans(text: str, piece: Piece, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """From spans of a piece's value to spans of the text. Only white space is folded, so the rest lines up."""
    start = body_start(text, piece) + (piece.style in _CHARACTER)
    if text.startswith(piece.value, start) and piece.style not in _CHARACTER:
        return [(start + low, start + high) for low, high in spans]
    characters = _CHARACTER.get(piece.style or "", _NOT_SPACE).finditer(text, start, piece.end)
    written = [match.span() for match in characters if not _is_escaped_space(match[0])]
    offsets = [match.start() for match in _NOT_SPACE.finditer(piece.value)]
    return [
        (written[bisect_right(offsets, low - 1)][0], written[bisect_right(offsets, high - 1) - 1][1])
        for low, high in spans
    ]


def _is_escaped_space(written: str) -> bool:
    if len(written) < 2 or written[0] != "\\":
        return False
    return (
        chr(int(written[2:].partition("\\")[0], 16)).isspace() if written[1] in "xuU" else written[1] not in '0abe"/\\'
    )
