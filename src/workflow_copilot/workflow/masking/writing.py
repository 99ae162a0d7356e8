"""Writes secrets back over their placeholders, in whatever style the text around them now has."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from ..document.offsets import Patchwork
from ..document.scalars import write_scalar
from ..secrets.found import LINE_END
from ..secrets.pieces import Piece, Pieces
from ..secrets.sites import Secret
from ..secrets.spans import source_spans

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9][\w./+=~-]*\Z")

Splice = tuple[int, int, str]
Filling = list[tuple[re.Match[str], Secret]]
"""The placeholders in one piece's value, each with its secret."""


def write_secrets(text: str, pieces: list[Piece], fillings: dict[int, Filling], previous_text: str) -> str | None:
    """`fillings` are by index in `pieces`. Of the ways to write them, the first that reads back right is taken."""
    for write in (_as_they_were, _in_this_style, _quoted):
        splices = [s for index, filling in fillings.items() for s in write(text, pieces[index], filling, previous_text)]
        filled = Patchwork.replacing(text, sorted([*splices, *_padding(text, splices)])).text
        if _reads_as(filled, pieces, fillings):
            return filled
    return None


def _as_they_were(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    if piece.style is not None and any(secret.style != piece.style for _, secret in filling):
        return _in_this_style(text, piece, filling, previous_text)
    return _put(text, piece, filling, lambda secret, _start: previous_text[secret.start : secret.end])


def _in_this_style(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    def written(secret: Secret, start: int) -> str:
        if piece.style == '"':
            return write_scalar(secret.value, style='"')[1:-1]
        if piece.style == "'":
            return secret.value.replace("'", "''")
        line = text[text.rfind("\n", 0, start) + 1 : start]
        return secret.value.replace("\n", ("\r\n" if "\r\n" in text else "\n") + " " * (len(line) - len(line.lstrip())))

    is_alone = piece.value == filling[0][0][0]  # Without quotes, it might turn into a number.
    if piece.style == "" and (is_alone or not all(_NEEDS_NO_QUOTES.match(secret.value) for _, secret in filling)):
        return _quoted(text, piece, filling, previous_text)
    return _put(text, piece, filling, written)


def _quoted(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    if piece.style in (None, '"'):
        return _in_this_style(text, piece, filling, previous_text)
    end = piece.start + len(text[piece.start : piece.end].rstrip())
    return [(piece.start, end, write_scalar(_filled_value(piece, filling), style='"'))]


def _put(text: str, piece: Piece, filling: Filling, written: Callable[[Secret, int], str]) -> list[Splice]:
    spans = source_spans(text, piece, [match.span() for match, _ in filling])
    return [(start, end, written(secret, start)) for (start, end), (_, secret) in zip(spans, filling, strict=True)]


def _padding(text: str, splices: list[Splice]) -> Iterator[Splice]:
    """Takes back the blank lines that `mask` added for secrets of several lines, where they are still there."""
    owed = 0
    for (_, end, secret), (following, _, _) in pairwise([*splices, (len(text), 0, "")]):
        owed += len(LINE_END.findall(secret))
        if owed and (line_end := LINE_END.search(text, end, following)):
            if text.startswith(line_end[0] * (owed + 1), line_end.start()):
                yield line_end.start(), line_end.start() + len(line_end[0]) * owed, ""
            owed = 0


def _filled_value(piece: Piece, filling: Filling) -> str:
    return Patchwork.replacing(piece.value, [(*match.span(), secret.value) for match, secret in filling]).text


def _reads_as(filled: str, pieces: list[Piece], fillings: dict[int, Filling]) -> bool:
    """Whether each scalar of `filled` is the intended one, but for blank lines around its secrets."""
    read = Pieces.of_text(filled)
    actual = [piece.value for piece in (read.all() if read else []) if piece.style is not None]
    intended = [(piece, fillings.get(index, [])) for index, piece in enumerate(pieces) if piece.style is not None]
    return len(actual) == len(intended) and all(
        value.split() == _filled_value(piece, filling).split() and all(secret.value in value for _, secret in filling)
        for value, (piece, filling) in zip(actual, intended, strict=True)
    )
