"""The table of what can be reached from `page`: each class's members, their parameters and their results.

Skyvern's `page` is a proxy that records calls and passes them on, so its API is Playwright's. The table is in
playwright.json, which `python -m conformance.playwright_table` generates from the oldest and the newest Playwright
that Skyvern may have. It allows whatever either allows.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from ..given_names import Helper


@dataclass(frozen=True, eq=False)
class Member:
    """A method or property of one of Playwright's classes, or one of Skyvern's own functions."""

    owner: str
    """The class, or "" for a function of Skyvern's."""
    name: str
    kind: Literal["async", "sync", "property", "varies"]
    gives: str = ""
    """The type of the result, such as "Locator", "list[str]" or "wait[Download]". It is "" if that is not known."""
    parameters: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """What each parameter takes: a list of choices, "text", "number", "handler:TYPE", or "" for anything else."""
    positional: int = 0
    """How many of the first parameters may be given by position."""
    required: Sequence[str] = ()
    takes_anything: bool = False


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_name("playwright.json").read_bytes())


@cache
def members(owner: str) -> Mapping[str, Member]:
    """Return the members of a class by name. Any other type has none."""
    # What is declared as a JSHandle is an ElementHandle whenever it refers to an element.
    prefix = "ElementHandle." if owner == "JSHandle" else f"{owner}."
    entries = (
        (key.removeprefix(prefix), entry) for key, entry in _table()["members"].items() if key.startswith(prefix)
    )
    return {name: Member(owner, name, **entry) for name, entry in entries}


def events(owner: str) -> Mapping[str, str]:
    """Return the events that a class is known to emit, each with the type that its handler gets."""
    found: Mapping[str, str] = _table()["events"].get(owner, {})
    return found


@cache
def helper_member(name: str, helper: Helper) -> Member:
    """Return one of Skyvern's functions in the table's form."""
    positional = (*helper.required, *helper.optional)
    parameters = dict.fromkeys((*positional, *helper.keyword_only), "")
    return Member("", name, "async", helper.gives, parameters, len(positional), helper.required, helper.takes_anything)


def python_spelling(name: str) -> str:
    """Return a name of Playwright for JavaScript as Playwright for Python spells it: `innerHTML` is `inner_html`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


# Playwright's signatures do not show the facts below. `python -m conformance.playwright_code` tries them.

SELECTOR_PARAMETERS = frozenset({"selector", "selector_or_locator", "source", "target"})
UNDECLARED_CHOICES: Mapping[str, tuple[str, ...]] = {"button": ("mark",), "networkidle": ("commit", "networkidle0")}
"""A parameter that takes the key as a choice also takes these, though its signature leaves them out."""
KEYS = (
    *("Enter", "Tab", "Escape", "Backspace", "Delete", "Space", "Home", "End", "PageUp", "PageDown", "Insert"),
    *("ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "ControlOrMeta", "AltGraph", "ContextMenu"),
    *(f"{key}{side}" for key in ("Control", "Shift", "Alt", "Meta") for side in ("", "Left", "Right")),
    *("Backquote", "Minus", "Equal", "Backslash", "BracketLeft", "BracketRight", "Semicolon", "Quote", "Comma"),
    *("Period", "Slash", "CapsLock", "NumLock", "ScrollLock", "PrintScreen", "Pause"),
    *("AudioVolumeMute", "AudioVolumeDown", "AudioVolumeUp", "MediaTrackNext", "MediaTrackPrevious", "MediaPlayPause"),
    *(f"Numpad{key}" for key in (*range(10), "Divide", "Multiply", "Subtract", "Add", "Decimal", "Enter")),
    *(f"F{number}" for number in range(1, 13)),
    *(f"Digit{digit}" for digit in range(10)),
    *(f"Key{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
)
"""The names of the keys that can be pressed. Any character of a US keyboard is a key too."""
