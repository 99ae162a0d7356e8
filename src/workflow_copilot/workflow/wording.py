"""Formats the parts of error messages: quoted values, lists of choices, field paths and "did you mean" hints."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from .secrets.patterns import find_tokens
from .secrets.shapes import replace_tokens

Path = tuple[object, ...]

_PLAIN_KEY = re.compile(r"[\w-]{1,80}")


def quote(value: object) -> str:
    """Format a value for a message: short, on one line, with no control character and no recognisable secret."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if not isinstance(value, str):
        return json.dumps(value, default=str)[:60]
    if len(value) < 20 and value.isidentifier():  # Most are short names, which cannot be a token.
        return escaped(f'"{value}"')
    text = replace_tokens(value[:1000], find_tokens(value[:1000]), "***")
    return escaped(json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False))


def escaped(text: str) -> str:
    """Return the text on one line, with each unprintable character written as its Python escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def either(choices: Collection[str], most: int = 12, word: str = "or") -> str:
    """Format choices as `"a", "b" or "c"`. Those after the first `most` are only counted."""
    shown = [quote(choice) for choice in islice(choices, most)]
    if len(choices) > most:
        shown.append(f"{len(choices) - most} more")
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def normalize_name(name: str) -> str:
    """Return a name in lower case and without separators, to compare it with other spellings."""
    return re.sub(r"[\W_]+", "", name).lower()


def nearest(name: str, choices: Iterable[str]) -> str:
    """Return the choice that `name` is most likely a misspelling of, or "" if none is close."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    found = process.extractOne(
        name[:200], list(choices), scorer=OSA.normalized_similarity, processor=str.lower, score_cutoff=0.5
    )
    if found is None or (found[1] < 0.6 and len(name) > 4):
        return ""
    return found[0]


def advice(suggestion: str, choices: Collection[str] = (), most: int = 12) -> str:
    """Return the hint that ends a message: "; did you mean ...?" if there is a suggestion, else "; use" the choices."""
    if suggestion:
        return f"; did you mean {quote(suggestion)}?"
    return f"; use {either(choices, most)}" if choices else ""


def format_path(path: Sequence[object]) -> str:
    """Format keys and indexes as a path such as `blocks[0].url`."""
    text = ""
    for step in path:
        if type(step) is int:
            text += f"[{step}]"
        elif isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
            text += f".{step}" if text else step
        else:
            text += f"[{quote(step)}]"
    return text
