"""The names of the files of recorded pages that cases carry."""

import re

PAGES_SUFFIX = ".pages.json"
PAGES_NAME = re.compile(rf"(?<![\w.-])\w[\w.-]{{0,150}}{re.escape(PAGES_SUFFIX)}", re.ASCII)
"""A name has no folder, and needs no quotes or escapes in YAML or JSON."""


def pages_named_in(text: str) -> list[str]:
    """List the files of pages that a cases text mentions. It need not parse, so a typo never loses a stored file."""
    return list(dict.fromkeys(PAGES_NAME.findall(text))) if PAGES_SUFFIX in text else []


def plain_name(text: str) -> str:
    """Make a part of a name from any text."""
    return re.sub(r"\W+", "-", text, flags=re.ASCII).strip("-")[:60] or "run"
