"""Defines what a replay on recorded pages finds, and the assumptions that it can rest on."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """Why code is not the same as the run. Code that is broken gets a `PageError` instead, which it may catch."""

    kind: Literal["changed", "unknown"]
    line: int
    """The line of the code, or 0 if it is about none."""
    url: str
    sentence: str
    """A clause that names neither the line nor the page, and holds no secret."""


@dataclass(frozen=True)
class SelectorMatch:
    """What one selector finds on the page where a run failed."""

    line: int
    count: int
    sentence: str
    texts: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """The strings that the selector is made of. They may hold a secret."""
    raises: bool = field(default=False, compare=False)
    """The code's call would raise on this page, for want of exactly one element."""


class Changed(Exception):
    """The code does something else on the site than the run did."""


class Unsure(Exception):
    """The recorded pages cannot show what the code would do."""


class Assumption(StrEnum):
    """Clauses that follow "it is assumed that"."""

    TEXT_STYLES = "the site's styles, which were not recorded, keep the case and spacing of the text that is read"
    HIDING_STYLES = "the site's styles, which were not recorded, hide just what Skyvern did not see, and add no text"
    UNCOVERED = "the site's styles, which were not recorded, put nothing over what the code clicks"
    SAME_REQUEST = "another way of making the run's request does the same, though a script could tell them apart"
    SAME_HANDLER = "a click inside the element that the run clicked does the same as the run's"
    REOPENING = "opening a page again shows the same, and changes nothing on the site"
    TYPING = "the page's scripts react to the code's way of filling in a form as they did to the run's"
    NO_REACTION = "filling in the form did not make a script change what the code then reads"
    LOADED = "the page's scripts had drawn what the code reads by the time that it does"
    DRAWN_WHOLE = "what the page's scripts draw has its final content as soon as it appears"
    PAUSE = "the code's pause is long enough for the page"
    NO_SHADOW = "no shadow root, which is never recorded, holds another match for a selector"
