"""Finds the secrets in a workflow's text, with the fields that hold them, and masks them with placeholders."""

import contextlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from ..document.offsets import LINE_END, replace_spans
from ..document.scalars import read_plain
from ..document.source import BOM, Source
from ..format.schema import Role, fields_with
from .patterns import find_tokens, with_clues
from .pieces import COMMENT, Location, Piece, Pieces, source_spans
from .redact import Redactor, repeats_of
from .shapes import Token, looks_generated, secrets_named, without_overlaps
from .unparsed import NEW_ITEM, TAIL, tokens_in_lines, tokens_in_tail

_NAMES = fields_with(Role.NAME)
_CODE = fields_with(Role.CODE)
_OWNER = re.compile(r"""\b(label|key)["']?[ \t]*:[ \t]*["']?([^\r\n,"'}]{1,200})""")


@dataclass(frozen=True)
class Secret:
    """One secret that is written out in a workflow. `start` and `end` are its offsets in `Source.text`."""

    path: tuple[Any, ...]
    """These keys and indexes lead from the top of the document to its scalar. They are empty in a comment."""
    value: str
    """This is the secret without the text's escapes and indentation. It may be only a part of its scalar."""
    start: int
    end: int
    name: str
    """This is what the text around the secret calls it, such as "api_key"."""
    style: str
    """The quote, | or > of its scalar, or "" if that has none."""
    locations: tuple[Location, ...]


def _in_source(source: Source) -> list[Secret]:
    """Find every literal secret, in the order of the text. Templates and credential ids are not secrets."""
    pieces = Pieces.of_source(source, only_suspects=True)
    secrets = _in_pieces(pieces)
    if secrets and repeats_of(secret.value for secret in secrets).among([" ".join(t.split()) for t in pieces.skipped]):
        return _in_pieces(Pieces.of_source(source))
    return secrets


def _in_pieces(pieces: Pieces) -> list[Secret]:
    """Find the secrets in the scalars and comments of a parsed text.

    First come those that a field's name or a pattern reveals. Next come those that continue in a comment, as in
    `password: abc #def`. Last come the other places that repeat any of them.
    """
    text, values = pieces.text, pieces.values
    suspects = pieces.scalars(pieces.named_values() | {values[index] for index in with_clues(values)})
    found = {(piece.start, piece.end): (piece, _tokens_in(piece)) for piece in suspects + pieces.comments}

    # In `password: abc #def`, the comment may be part of the secret, so it may be restored into that field too.
    comments = {comment.start: comment for comment in pieces.comments}
    cut_from: dict[int, list[Location]] = {}
    for piece in suspects if comments else ():
        if tail := _tokens_after(text, piece, found[piece.start, piece.end][1]):
            comment = comments[text.index("#", piece.end)]
            cut_from[comment.start] = piece.locations
            found[comment.start, comment.end][1].extend(
                Token(start - comment.start, end - comment.start, name) for start, end, name in tail
            )

    repeats = repeats_of(piece.value[start:end] for piece, tokens in found.values() for start, end, _ in tokens)
    for piece in pieces.scalars({values[index] for index in repeats.among(values)}) + pieces.comments:
        if not _is_name(piece):
            found.setdefault((piece.start, piece.end), (piece, []))[1].extend(_repeated(repeats, piece.value))

    secrets = []
    for piece, tokens in found.values():
        if tokens := without_overlaps(tokens):
            spans = source_spans(text, piece, [(token.start, token.end) for token in tokens])
            for (start, end, name), span in zip(tokens, spans, strict=True):
                locations = (*piece.locations, *(cut_from.get(piece.start, ()) if name.endswith(TAIL) else ()))
                secrets.append(Secret(piece.path, piece.value[start:end], *span, name, piece.style or "", locations))
    return sorted(secrets, key=lambda secret: secret.start)


def _in_unparsed(text: str) -> list[Secret]:
    """Find the secrets in a text that is not valid YAML, and guess which field holds each.

    The guess is the block or parameter of the nearest `label:` or `key:`, with every key between that line and the
    secret as the path.
    """
    tokens = tokens_in_lines(text)
    tokens = without_overlaps(tokens + _repeated(repeats_of(text[start:end] for start, end, _ in tokens), text))
    owners = list(_OWNER.finditer(text))
    secrets = []
    for start, end, name in tokens:
        index = bisect_right(owners, start, key=lambda owner: owner.start()) - 1
        before = text[max(owners[index].end() if index >= 0 else 0, start - 20_000) : start]
        if index < 0 or NEW_ITEM.search(before):  # Its label comes after it, or it is a setting.
            index += 1
        names = tuple(re.findall(r"""(?<![\w-])([\w-]++)["']?\s*:""", before))
        locations = [Location("settings", "", names)]
        for owner in owners[index : index + 1]:
            locations.append(Location("block" if owner[1] == "label" else "parameter", owner[2].strip(), names))
        if "#" in before.rpartition("\n")[2]:
            locations.append(COMMENT)
        style = text[start - 1] if text[start - 1 : start] in ("'", '"') else ""
        secrets.append(Secret((), _unescaped(text[start:end], style), start, end, name, style, tuple(locations)))
    return secrets


def _repeated(repeats: Redactor, text: str) -> list[Token]:
    return [Token(start, end, "secret") for start, end, _ in repeats.find(text)]


def _is_name(piece: Piece) -> bool:
    path = piece.locations[0].path
    return len(path) == 1 and path[0] in _NAMES


def _tokens_in(piece: Piece) -> list[Token]:
    if piece.style is None:
        return tokens_in_lines(piece.value)
    named = secrets_named(piece.secret_name, piece.value) if piece.secret_name else []
    if len(piece.value) < 6 or _is_name(piece):
        return named
    path = piece.locations[0].path
    return without_overlaps(named + find_tokens(piece.value, is_code=len(path) == 1 and path[0] in _CODE))


def _tokens_after(text: str, piece: Piece, tokens: list[Token]) -> list[Token]:
    """Find secrets in the comment that follows a secret's scalar on the same line."""
    ends_in_secret = bool(tokens) and tokens[-1].end == len(piece.value)
    if piece.style in ("|", ">") or not (piece.secret_name or ends_in_secret):
        return []
    is_cut = piece.style == "" and (ends_in_secret or not piece.value)
    return tokens_in_tail(text, piece.end, piece.secret_name or tokens[-1].name, is_cut)


def _unescaped(written: str, style: str) -> str:
    if "\n" in written or not style:
        return re.sub(r"\s*\n\s*", "\n", written)
    with contextlib.suppress(yaml.YAMLError, ValueError):
        return str(yaml.load(style + written + style, yaml.CSafeLoader))
    return written


UNPARSED = Location("unparsed")


class Secrets:
    """The secrets of one workflow text, and their placeholders. It is cheap to pickle.

    A placeholder, such as __MASKED_Authorization__, is named after the field or variable that holds the secret. It says
    nothing of the value or of the block's label and position, so it stays the same while the workflow is edited. Two
    fields may have the same placeholder for different secrets. Within one field they are numbered.
    """

    def __init__(self, source: Source | str) -> None:
        if isinstance(source, Source):
            self.bom, self.text, self.parsed = source.bom, source.text, True
            self.found = _in_source(source)
        else:
            self.bom = BOM if source.startswith(BOM) else ""
            self.text = source.removeprefix(BOM)
            pieces = None if self.text.startswith(BOM) else Pieces.of_text(self.text)
            self.parsed = pieces is not None
            self.found = _in_pieces(pieces) if pieces else _in_unparsed(self.text)

    @cached_property
    def redactor(self) -> Redactor:
        """A redactor that removes these secrets from other texts: as parsed, as written in the YAML, or as a number."""
        values = {secret.value for secret in self.found} | {self.text[s.start : s.end] for s in self.found}
        for secret in self.found:
            with contextlib.suppress(ValueError):
                if not secret.style and type(number := read_plain(secret.value)) in (int, float):
                    values.add(str(number))
        return Redactor(values)

    @cached_property
    def masked(self) -> str:
        """Return the text with a placeholder for each secret. Every line keeps its number."""
        return self.masked_but_for(())

    def masked_but_for(self, shown: Collection[str]) -> str:
        """Return the text with a placeholder for each secret whose value is not in `shown`."""
        splices: list[tuple[int, int, str]] = []
        lost_line_ends = 0  # Those inside a secret are added again at the end of the line on which it stops.
        for index, (secret, placeholder) in enumerate(zip(self.found, self._placeholders, strict=True)):
            if secret.value not in shown:
                splices.append((secret.start, secret.end, placeholder))
                lost_line_ends += len(LINE_END.findall(self.text, secret.start, secret.end))
            if lost_line_ends:
                following = self.found[index + 1].start if index + 1 < len(self.found) else len(self.text)
                if line_end := LINE_END.search(self.text, secret.end, following):
                    splices.append((line_end.start(), line_end.start(), line_end[0] * lost_line_ends))
                    lost_line_ends = 0
        return self.bom + replace_spans(self.text, splices) + "\n" * lost_line_ends

    @property
    def redacted(self) -> str:
        """Return the text with a * for each character of a secret, so that lines and columns both stay."""
        stars = [(s.start, s.end, re.sub(r"[^\r\n]", "*", self.text[s.start : s.end])) for s in self.found]
        return self.bom + replace_spans(self.text, stars)

    @cached_property
    def by_location(self) -> dict[Location, dict[str, Secret]]:
        """Map each field to its {placeholder: secret}. If the text does not parse, the only key is `UNPARSED`."""
        result: dict[Location, dict[str, Secret]] = {}
        for secret, placeholder in zip(self.found, self._placeholders, strict=True):
            for location in self._locations(secret):
                result.setdefault(location, {}).setdefault(placeholder, secret)
        return result

    def _locations(self, secret: Secret) -> tuple[Location, ...]:
        return secret.locations if self.parsed else (UNPARSED,)

    @cached_property
    def _placeholders(self) -> list[str]:
        placeholders = []
        numbers: dict[tuple[Location, str], dict[str, int]] = defaultdict(dict)
        line, counted = 1, 0
        for secret in self.found:
            name = "" if looks_generated(secret.name) else secret.name[:40]  # A key can be a secret itself.
            stem = "_".join(re.findall("[A-Za-z0-9]+", name)) or "secret"
            if not self.parsed:  # Its field is only a guess, so its line tells it from others.
                line, counted = line + self.text.count("\n", counted, secret.start), secret.start
                stem = f"{stem}_line{line}"
            taken = [numbers[location, stem] for location in self._locations(secret)]
            number = max(values.get(secret.value) or len(values) + 1 for values in taken)
            for values in taken:
                values[secret.value] = number
            placeholders.append(f"__MASKED_{stem}{f'_{number}' if number > 1 else ''}__")
        return placeholders
