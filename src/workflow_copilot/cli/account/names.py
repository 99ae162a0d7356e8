"""File names for workflows that have none yet."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

_LONGEST_BYTES = 80
_DEVICES = re.compile(r"con|prn|aux|nul|(?:com|lpt)\d")  # On Windows, whatever the suffix.


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        # By stem, since `orders.json` and `orders.yaml` would share `orders.cases.yaml`.
        self._taken = {_slug(name.partition(".")[0]) for name in taken}

    def new(self, title: str, skyvern_id: str) -> str:
        """Letters, digits and dashes only, and unlike every other name even where case does not count."""
        stem = _slug(title).encode()[:_LONGEST_BYTES].decode(errors="ignore").strip("-") or "workflow"
        # The id and not a count, so that two branches give one workflow the same name.
        with_id = f"{stem}-{_slug(skyvern_id)[-24:]}"
        candidates = itertools.chain([stem, with_id], (f"{with_id}-{number}" for number in itertools.count(2)))
        free = next(each for each in candidates if _slug(each) not in self._taken and not _DEVICES.fullmatch(each))
        self._taken.add(_slug(free))
        return f"{free}.yaml"


def _slug(text: str) -> str:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return "-".join("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split())
