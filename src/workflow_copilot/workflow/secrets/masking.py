"""Masks a workflow's secrets before the model sees it, and restores them in the text that the model writes.

A placeholder is restored only in the field that its secret came from, following renamed blocks and parameters, so the
model cannot move a secret to a place where it would be shown or sent. The text around a placeholder may have been
requoted or reindented. So several ways of quoting the secrets are tried in turn, until the result parses to the
intended values.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise

from ..compare.changes import ChangeKind, changes
from ..document.offsets import LINE_END, replace_spans
from ..document.scalars import write_scalar
from ..document.source import BOM, Source, SourceError
from .in_workflow import UNPARSED, Secret, Secrets
from .pieces import COMMENT, Location, Piece, Pieces, source_spans
from .redact import PASTED, REDACTED, repeats_of

_PLACEHOLDER = re.compile(r"__MASKED_(?>(?:[A-Za-z0-9]++_)*)_?", re.I)  # One in the wrong case is refused, not kept.
_LINE_SUFFIX = re.compile(r"_line\d+(?:_\d+)?__\Z")
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z0-9][\w./+=~-]*\Z")

Splice = tuple[int, int, str]
Filling = list[tuple[re.Match[str], Secret]]
"""The placeholders in one scalar or comment, each with the secret to put in its place."""


class MaskError(Exception):
    """A secret cannot be restored at its placeholder, or would be exposed. The message is written for the model."""


def mask(text: str) -> str:
    """Return the workflow with a placeholder for each literal secret. Every line keeps its number."""
    return Secrets(text).masked


def restore(new_text: str, previous: Secrets, secrets_of: Callable[[str], Secrets] = Secrets) -> str:
    """Return `new_text` with the secrets of the previous text in place of their placeholders.

    Raises MaskError if a placeholder is unknown or stands in another field than its secret did, or if the change would
    leave a secret where `mask` no longer finds it.
    """
    has_placeholders = _PLACEHOLDER.search(new_text)
    if not previous.found and not has_placeholders:
        return new_text
    if new_text == previous.masked:
        return previous.bom + previous.text
    bom = BOM if new_text.startswith(BOM) else ""
    restored = bom + _fill(new_text.removeprefix(BOM), previous) if has_placeholders else new_text
    if previous.parsed and previous.found:  # Otherwise some of what was masked may never have been a secret.
        _require_masked(secrets_of(restored), previous)
    return restored


def new_placeholders(text: str, previous_text: str) -> list[str]:
    """List the placeholders that `text` has and `previous_text` lacks. Those in both are text that the user wrote."""
    return sorted(set(_PLACEHOLDER.findall(text)) - set(_PLACEHOLDER.findall(previous_text)))


def renumbered(previous: Secrets, current: Secrets) -> list[str]:
    """Return a note for the model on each placeholder whose number changed as its field gained or lost a secret."""
    shifts = []
    for location, secrets in previous.by_location.items() if previous.parsed else ():
        now = {(s.name, s.value): placeholder for placeholder, s in current.by_location.get(location, {}).items()}
        moved = {old: now.get((secret.name, secret.value), old) for old, secret in secrets.items()}
        shifts += [f"In {location}, what was {old} is now {new}" for old, new in moved.items() if old != new]
    return shifts


def _secret_at(previous: Secrets, location: Location, placeholder: str) -> Secret | None:
    """Return the secret that a placeholder stood for in this field of the previous text, if any."""
    if previous.parsed:
        here = previous.by_location.get(location, {})
        if placeholder not in here and _LINE_SUFFIX.search(placeholder) and len(here) == 1:
            return next(iter(here.values()))  # The model saw this one before the text was repaired.
        return here.get(placeholder)
    secret = previous.by_location.get(UNPARSED, {}).get(placeholder)
    for guess in secret.locations if secret else ():
        if guess[:2] == location[:2] and set(location.path) <= set(guess.path):
            return secret
    return None


def _fill(text: str, previous: Secrets) -> str:
    """Replace each placeholder in a text by its secret from the previous version. Raises MaskError."""
    read = Pieces.of_text(text)
    if read is None:
        if not new_placeholders(text, previous.text):
            return text
        fault = ""
        try:
            Source(text)
        except SourceError as error:
            fault = str(error.diagnostic)
        raise MaskError(f"The text is not valid YAML, so its placeholders cannot be restored: {fault}")

    @cache
    def old_names() -> dict[tuple[str, str], str]:
        renames = changes(previous.masked, mask(text)) if previous.parsed and previous.found else []
        return {(c.subject.value, c.name): c.old_name for c in renames if c.kind is ChangeKind.RENAMED}

    pieces = read.all()
    fillings = {i: filling for i, piece in enumerate(pieces) if (filling := _secrets_for(piece, previous, old_names))}
    filled = _write_secrets(text, pieces, fillings, previous.text)
    if filled is None:
        raise MaskError("A secret cannot be written where its placeholder stands. Put that value in double quotes.")
    if strays := new_placeholders(filled, previous.text):
        raise MaskError(f"{strays[0]} is a placeholder, and cannot be an anchor's or a tag's name.")
    return filled


def _secrets_for(piece: Piece, previous: Secrets, old_names: Callable[[], dict[tuple[str, str], str]]) -> Filling:
    filling = []
    for match in _PLACEHOLDER.finditer(piece.value):
        secrets = {}
        # Unparsed text shows no aliases.
        for location in piece.locations if previous.parsed else piece.locations[:1]:
            before = location
            if location not in previous.by_location:
                before = location._replace(owner=old_names().get(location[:2], location.owner))
            if secret := _secret_at(previous, before, match[0]):
                secrets[secret.value] = secret
            elif match[0] not in previous.text:  # Else it is the user's own text, however odd.
                raise MaskError(_misplaced(match[0], location, previous.by_location.get(before, {})))
        if len(secrets) > 1:
            raise MaskError(f"{match[0]} stands for different secrets in the fields that share it through an alias.")
        filling += [(match, secret) for secret in secrets.values()]
    return filling


def _misplaced(placeholder: str, location: Location, allowed: Iterable[str]) -> str:
    if placeholder in (PASTED, REDACTED):
        problem = f"{placeholder} in {location} stands for a secret that was removed and cannot be recovered."
    else:
        problem = (
            f"{placeholder} cannot stand in {location}: a masked secret can only stay in the field that it came from. "
            f"That field had {', '.join(allowed) or 'none'}."
        )
    return f"{problem} To use a secret here, refer to a credential or secret parameter that the user sets up."


def _require_masked(current: Secrets, previous: Secrets) -> None:
    """Raise MaskError if a change to the words around a secret would show it to the model on its next read."""
    repeats = repeats_of(secret.value for secret in previous.found)
    found = repeats.find(current.masked)
    shown = {repeat.secret for repeat in repeats.find(previous.masked)} if found else ()
    for repeat in found:
        if repeat.secret not in shown:
            locations = {secret.locations[0] for secret in previous.found if secret.value == repeat.secret}
            fields = sorted(str(location) for location in locations - {COMMENT})
            raise MaskError(
                f"After this change, the secret in {' and '.join(fields[:3]) or 'a comment'} would no longer "
                "be recognized as one. Keep the name or words that mark it, or replace every use by a parameter."
            )


def _write_secrets(text: str, pieces: list[Piece], fillings: dict[int, Filling], previous_text: str) -> str | None:
    """Replace placeholders by secrets, trying each way of quoting until the YAML parses as intended, or return None.

    The keys of `fillings` are indexes in `pieces`.
    """
    for write in (_with_original_text, _in_current_style, _in_double_quotes):
        splices = [s for index, filling in fillings.items() for s in write(text, pieces[index], filling, previous_text)]
        filled = replace_spans(text, sorted([*splices, *_padding_deletions(text, splices)]))
        if _parses_as_intended(filled, pieces, fillings):
            return filled
    return None


def _with_original_text(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    if piece.style is not None and any(secret.style != piece.style for _, secret in filling):
        return _in_current_style(text, piece, filling, previous_text)
    return _put(text, piece, filling, lambda secret, _start: previous_text[secret.start : secret.end])


def _in_current_style(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    def written(secret: Secret, start: int) -> str:
        if piece.style == '"':
            return write_scalar(secret.value, style='"')[1:-1]
        if piece.style == "'":
            return secret.value.replace("'", "''")
        line = text[text.rfind("\n", 0, start) + 1 : start]
        return secret.value.replace("\n", ("\r\n" if "\r\n" in text else "\n") + " " * (len(line) - len(line.lstrip())))

    is_alone = piece.value == filling[0][0][0]  # Without quotes, it might turn into a number.
    if piece.style == "" and (is_alone or not all(_NEEDS_NO_QUOTES.match(secret.value) for _, secret in filling)):
        return _in_double_quotes(text, piece, filling, previous_text)
    return _put(text, piece, filling, written)


def _in_double_quotes(text: str, piece: Piece, filling: Filling, previous_text: str) -> list[Splice]:
    if piece.style in (None, '"'):
        return _in_current_style(text, piece, filling, previous_text)
    end = piece.start + len(text[piece.start : piece.end].rstrip())
    return [(piece.start, end, write_scalar(_filled_value(piece, filling), style='"'))]


def _put(text: str, piece: Piece, filling: Filling, written: Callable[[Secret, int], str]) -> list[Splice]:
    spans = source_spans(text, piece, [match.span() for match, _ in filling])
    return [(start, end, written(secret, start)) for (start, end), (_, secret) in zip(spans, filling, strict=True)]


def _padding_deletions(text: str, splices: list[Splice]) -> Iterator[Splice]:
    """Yield deletions of the blank lines that `mask` added to keep line numbers after a multiline secret."""
    added_lines = 0
    for (_, end, secret), (following, _, _) in pairwise([*splices, (len(text), 0, "")]):
        added_lines += len(LINE_END.findall(secret))
        if added_lines and (line_end := LINE_END.search(text, end, following)):
            if text.startswith(line_end[0] * (added_lines + 1), line_end.start()):
                yield line_end.start(), line_end.start() + len(line_end[0]) * added_lines, ""
            added_lines = 0


def _filled_value(piece: Piece, filling: Filling) -> str:
    return replace_spans(piece.value, [(*match.span(), secret.value) for match, secret in filling])


def _parses_as_intended(filled: str, pieces: list[Piece], fillings: dict[int, Filling]) -> bool:
    """Tell whether `filled` parses to the same scalars as `pieces` with their secrets put in, ignoring white space."""
    read = Pieces.of_text(filled)
    actual = [piece.value for piece in (read.all() if read else []) if piece.style is not None]
    intended = [(piece, fillings.get(index, [])) for index, piece in enumerate(pieces) if piece.style is not None]
    return len(actual) == len(intended) and all(
        value.split() == _filled_value(piece, filling).split() and all(secret.value in value for _, secret in filling)
        for value, (piece, filling) in zip(actual, intended, strict=True)
    )
