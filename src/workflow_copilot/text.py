"""Small helpers for text that people or the model will read."""

import re

_CONTEXT_CHARS = 40
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(text: str, limit: int) -> str:
    """Cut a text to at most `limit` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_around_difference(one: str, other: str, limit: int) -> tuple[str, str]:
    """Cut two texts to at most `limit` characters each, keeping the first place where they differ."""
    from rapidfuzz.distance import Prefix  # Slow to import, and most commands never need it.

    alike = Prefix.similarity(one, other)
    if alike > limit - _CONTEXT_CHARS and max(len(one), len(other)) > limit:
        one, other = "…" + one[alike - _CONTEXT_CHARS :], "…" + other[alike - _CONTEXT_CHARS :]
    return clip(one, limit), clip(other, limit)


def one_line(text: str, limit: int) -> str:
    """Turn a text into one line of at most `limit` characters, with no control characters."""
    return clip(" ".join("".join(c if c.isprintable() else " " for c in text[: limit * 4]).split()), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def printable(text: str) -> str:
    """Make a text safe for a terminal: escape bidi overrides, and control characters other than newline and tab."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def without_pydantic_prefix(message: str) -> str:
    """Remove the words that pydantic puts before the message of a validator's ValueError."""
    return message.removeprefix("Value error, ")
