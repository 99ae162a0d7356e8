"""Keeps literal secrets from the model, and puts them back in what it writes.

A placeholder, such as __MASKED_Authorization__, is named after the field or variable that holds the secret. It says
nothing of the value or of the block's label and position, so it stays the same while the workflow is edited. Which
secret it stands for follows from the field in which it is found. Those of one name in one field are numbered in order.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from urllib.parse import quote

from .checking import check
from .diff import Kind, changes
from .offsets import Patchwork
from .secret_sites import COMMENT, Echoes, Piece, Place, Site, find_sites, read_pieces
from .secret_writing import LINE_END, Filling, Splice, write_secrets
from .tokens import Token, find_tokens, looks_random, without_overlaps

PASTED = "__MASKED_pasted_secret__"
REDACTED = "__MASKED_redacted__"
_PLACEHOLDER = re.compile(r"__MASKED_(?>(?:[A-Za-z0-9]++_)*)_?", re.I)  # One in the wrong case is refused, not kept.
_LINE_SUFFIX = re.compile(r"_line\d+(?:_\d+)?__\Z")


class MaskError(Exception):
    """A placeholder stands where its secret cannot be put. The message is for the model."""


def mask(text: str) -> str:
    """The workflow with a placeholder for each literal secret. Every line keeps its number."""
    return _Secrets(text).masked()


def mask_tokens(text: str) -> tuple[str, int]:
    """Free text, such as a chat message, without the secrets that were pasted into it, and how many there were."""
    tokens = find_tokens(text)
    return _splice(text, ((start, end, PASTED) for start, end, _ in tokens)), len(tokens)


def redact(text: str, workflow_text: str) -> str:
    """`text` without that workflow's secrets, also where they are escaped, or cut short."""
    spellings: set[str] = set()
    for site in _Secrets(workflow_text).sites:
        value = site.value
        spellings |= {value, workflow_text[site.start : site.end], json.dumps(value)[1:-1], repr(value)[1:-1]}
        spellings |= {quote(value, safe="", errors="replace"), *(line for line in value.split("\n") if len(line) > 15)}
    patterns = [re.escape(whole) for whole in spellings if len(whole) >= 4 and whole in text]
    starts = {whole[:12] for whole in spellings if len(whole) > 12 and looks_random(whole[:12])}
    patterns += [re.escape(start) + r"[\w+/=%-]*" for start in starts if start in text]
    found = [Token(*match.span(), "") for pattern in patterns for match in re.finditer(pattern, text)]
    return _splice(text, ((start, end, REDACTED) for start, end, _ in without_overlaps(found)))


def restore(new_text: str, previous_text: str) -> str:
    """`new_text` with the secrets of `previous_text` in place of their placeholders.

    Raises MaskError if a placeholder is unknown or stands in another field than its secret did, or if the change
    would leave a secret where `mask` no longer finds it.
    """
    previous = _Secrets(previous_text)
    has_placeholders = _PLACEHOLDER.search(new_text)
    if not previous.sites and not has_placeholders:
        return new_text
    if new_text == previous.masked():
        return previous_text
    restored = _fill(new_text, previous) if has_placeholders else new_text
    if previous.parsed:  # Otherwise some of what was masked may never have been a secret.
        _require_hidden(restored, previous)
    return restored


def new_placeholders(text: str, previous_text: str) -> list[str]:
    """Those in `text` that were not in `previous_text`, where they were the user's own words."""
    return sorted(set(_PLACEHOLDER.findall(text)) - set(_PLACEHOLDER.findall(previous_text)))


def renumbered(previous_text: str, text: str) -> list[str]:
    """Which numbered placeholders an edit has shifted, by adding or removing a secret ahead of them."""
    previous = _Secrets(previous_text)
    crowded = {place: sites for place, sites in previous.by_place.items() if len(sites) > 1}
    if not crowded or not previous.parsed:
        return []
    shifts, current = [], _Secrets(text)
    for place, sites in crowded.items():
        now = {(site.name, site.value): placeholder for placeholder, site in current.by_place[place].items()}
        moved = {old: now.get((site.name, site.value), old) for old, site in sites.items()}
        shifts += [f"In {place}, what was {old} is now {new}" for old, new in moved.items() if old != new]
    return shifts


class _Secrets:
    """The secrets of one text, each with its placeholder."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = read_pieces(text)
        self.parsed = pieces is not None
        self.sites = find_sites(text, pieces)
        self.by_place: dict[Place, dict[str, Site]] = defaultdict(dict)
        self.placeholders: list[str] = []
        numbers: dict[tuple[Place, str], dict[str, int]] = defaultdict(dict)
        line, counted = 1, 0
        for site in self.sites:
            stem = "_".join(re.findall("[A-Za-z0-9]+", site.name[:40])) or "secret"
            places = site.places
            if not self.parsed:  # Its field is only a guess, so its line tells it from others.
                line, counted = line + text.count("\n", counted, site.start), site.start
                stem, places = f"{stem}_line{line}", [Place("unparsed")]
            # Secrets of one name in one field are numbered.
            number = max(numbers[p, stem].get(site.value) or len(numbers[p, stem]) + 1 for p in places)
            placeholder = f"__MASKED_{stem}{f'_{number}' if number > 1 else ''}__"
            self.placeholders.append(placeholder)
            for place in places:
                numbers[place, stem][site.value] = number
                self.by_place[place].setdefault(placeholder, site)

    def masked(self) -> str:
        splices: list[Splice] = []
        owed = 0  # The line ends inside a secret are made up for at the end of the line on which it stops.
        for index, (site, placeholder) in enumerate(zip(self.sites, self.placeholders, strict=True)):
            splices.append((site.start, site.end, placeholder))
            if owed := owed + len(LINE_END.findall(self.text, site.start, site.end)):
                following = self.sites[index + 1].start if index + 1 < len(self.sites) else len(self.text)
                if line_end := LINE_END.search(self.text, site.end, following):
                    splices.append((line_end.start(), line_end.start(), line_end[0] * owed))
                    owed = 0
        return _splice(self.text, splices) + "\n" * owed

    def at(self, place: Place, placeholder: str) -> Site | None:
        """The secret that this placeholder stood for in that field."""
        if self.parsed:
            here = self.by_place.get(place, {})
            if placeholder not in here and _LINE_SUFFIX.search(placeholder) and len(here) == 1:
                return next(iter(here.values()))  # The model saw this one before the text was mended.
            return here.get(placeholder)
        site = self.by_place[Place("unparsed")].get(placeholder)
        fits = site and any(guess[:2] == place[:2] and set(place.path) <= set(guess.path) for guess in site.places)
        return site if fits else None


def _fill(text: str, previous: _Secrets) -> str:
    pieces = read_pieces(text)
    if pieces is None:
        if not new_placeholders(text, previous.text):
            return text
        fault = "".join(map(str, check(text).errors[:1]))
        raise MaskError(f"The text is not valid YAML, so its placeholders cannot be restored: {fault}")

    @cache
    def old_names() -> dict[tuple[str, str], str]:
        renames = changes(previous.masked(), mask(text)) if previous.parsed and previous.sites else []
        return {(c.subject.value, c.name): c.old_name for c in renames if c.kind is Kind.RENAMED}

    fillings = {i: filling for i, piece in enumerate(pieces) if (filling := _secrets_for(piece, previous, old_names))}
    filled = write_secrets(text, pieces, fillings, previous.text)
    if filled is None:
        raise MaskError("A secret cannot be written where its placeholder stands. Put that value in double quotes.")
    if strays := new_placeholders(filled, previous.text):
        raise MaskError(f"{strays[0]} is a placeholder, and cannot be an anchor's or a tag's name.")
    return filled


def _secrets_for(piece: Piece, previous: _Secrets, old_names: Callable[[], dict[tuple[str, str], str]]) -> Filling:
    filling = []
    for match in _PLACEHOLDER.finditer(piece.value):
        sites = {}
        for place in piece.places if previous.parsed else piece.places[:1]:  # Unparsed text shows no aliases.
            before = place
            if place not in previous.by_place:
                before = place._replace(owner=old_names().get(place[:2], place.owner))
            if site := previous.at(before, match[0]):
                sites[site.value] = site
            elif match[0] not in previous.text:  # Else it is the user's own text, however odd.
                raise MaskError(_misplaced(match[0], place, previous.by_place.get(before, {})))
        if len(sites) > 1:
            raise MaskError(f"{match[0]} stands for different secrets in the fields that share it through an alias.")
        filling += [(match, site) for site in sites.values()]
    return filling


def _misplaced(placeholder: str, place: Place, allowed: Iterable[str]) -> str:
    if placeholder in (PASTED, REDACTED):
        problem = f"{placeholder} in {place} stands for a secret that was removed and cannot be recovered."
    else:
        problem = (
            f"{placeholder} cannot stand in {place}: a masked secret can only stay in the field that it came from. "
            f"That field had {', '.join(allowed) or 'none'}."
        )
    return f"{problem} To use a secret here, refer to a credential or secret parameter that the user sets up."


def _require_hidden(text: str, previous: _Secrets) -> None:
    """A secret is known by what surrounds it, so a change around it could show it to the model on its next read."""
    echoes = Echoes({site.value for site in previous.sites})
    was_masked, now_masked = previous.masked(), mask(text)
    shown = {was_masked[start:end] for start, end, _ in echoes.find(was_masked)}
    for start, end, _ in echoes.find(now_masked):
        if now_masked[start:end] not in shown:
            site = next(site for site in previous.sites if site.value == now_masked[start:end])
            places = {str(s.places[0]) for s in previous.sites if s.value == site.value and s.places[0] != COMMENT}
            raise MaskError(
                f"After this change, the secret in {' and '.join(sorted(places)[:3]) or 'a comment'} would no longer "
                "be recognized as one. Keep the name or words that mark it, or replace every use by a parameter."
            )


def _splice(text: str, splices: Iterable[Splice]) -> str:
    return Patchwork.replacing(text, splices).text
