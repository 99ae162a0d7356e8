"""The secrets of one workflow text, found once, and all that follows from them."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from ..document.offsets import Patchwork
from ..document.scalars import read_plain
from ..document.source import BOM, Source
from .pieces import Location, Pieces
from .redact import Redactor
from .shapes import looks_generated
from .sites import Secret, find_secrets, secrets_in_pieces, secrets_in_unparsed

LINE_END = re.compile(r"\r\n|\r|\n")
UNPARSED = Location("unparsed")


class Secrets:
    """Give it the `Source` if the text has been read already. It keeps no tree, so it is cheap to pickle.

    A placeholder, such as __MASKED_Authorization__, is named after the field or variable that holds the secret. It
    says nothing of the value or of the block's label and position, so it stays the same while the workflow is edited.
    Which secret it stands for follows from the field in which it is found. Those of one name in one field are numbered.
    """

    def __init__(self, source: Source | str) -> None:
        if isinstance(source, Source):
            self.bom, self.text, self.parsed = source.bom, source.text, True
            self.found = find_secrets(source)
        else:
            self.bom = BOM if source.startswith(BOM) else ""
            self.text = source.removeprefix(BOM)
            pieces = None if self.text.startswith(BOM) else Pieces.of_text(self.text)
            self.parsed = pieces is not None
            self.found = secrets_in_pieces(pieces) if pieces else secrets_in_unparsed(self.text)

    @cached_property
    def redactor(self) -> Redactor:
        """For other texts, which may quote a secret as it is meant, as it is written, or as the number YAML reads."""
        values = {secret.value for secret in self.found} | {self.text[s.start : s.end] for s in self.found}
        for secret in self.found:
            with contextlib.suppress(ValueError):
                if not secret.style and type(number := read_plain(secret.value)) in (int, float):
                    values.add(str(number))
        return Redactor(values)

    @cached_property
    def masked(self) -> str:
        """The text with a placeholder for each secret. Every line keeps its number."""
        return self.masked_but_for(())

    def masked_but_for(self, shown: Collection[str]) -> str:
        """Like `masked`, but the secrets whose values are in `shown` stay."""
        splices: list[tuple[int, int, str]] = []
        owed = 0  # The line ends inside a secret are made up for at the end of the line on which it stops.
        for index, (secret, placeholder) in enumerate(zip(self.found, self._placeholders, strict=True)):
            if secret.value not in shown:
                splices.append((secret.start, secret.end, placeholder))
                owed += len(LINE_END.findall(self.text, secret.start, secret.end))
            if owed:
                following = self.found[index + 1].start if index + 1 < len(self.found) else len(self.text)
                if line_end := LINE_END.search(self.text, secret.end, following):
                    splices.append((line_end.start(), line_end.start(), line_end[0] * owed))
                    owed = 0
        return self.bom + Patchwork.replacing(self.text, splices).text + "\n" * owed

    @property
    def redacted(self) -> str:
        """The text with a star for each character of a secret, so that columns stay too."""
        stars = [(s.start, s.end, re.sub(r"[^\r\n]", "*", self.text[s.start : s.end])) for s in self.found]
        return self.bom + Patchwork.replacing(self.text, stars).text

    @cached_property
    def by_location(self) -> dict[Location, dict[str, Secret]]:
        """Each field's secrets, by their placeholders. In a text that does not parse, all are at UNPARSED."""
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
