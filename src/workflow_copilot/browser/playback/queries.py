"""Holds a locator as data, so that it can be described, and built with Playwright each time that it is used."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from workflow_copilot.workflow.wording import nearest

BUILDERS = frozenset(
    {"locator", "filter", "nth", "first", "last", "or_", "and_"}
    | {f"get_by_{what}" for what in ("role", "text", "label", "placeholder", "title", "alt_text", "test_id")}
)
_PROPERTIES = ("first", "last")
_FIRST_PARAMETERS = ("selector", "selector_or_locator", "role", "text")
_VALUE_TEST = re.compile(
    r"""[\[@]\s*value\)?\s*(?P<by>[~|^$*]?=|,)\s*(?P<text>"[^"]*"|'[^']*'|[^\]\s)]+)(?P<any_case>\s*i\s*\])?"""
)
_NAMES_IN_SELECTOR = re.compile(r"""["']([^"']+)["']|([#.][A-Za-z_][\w-]*)|=([\w -]+)""")


@dataclass(frozen=True)
class Query:
    """The calls that lead from the page to a locator. An argument may be another Query."""

    calls: tuple[tuple[str, tuple[Any, ...], dict[str, Any]], ...] = ()
    epoch: int | None = None
    """If it starts from one element and not from the page, the cursor's epoch when that element was found."""

    @classmethod
    def of_element(cls, number: int, epoch: int) -> "Query":
        return cls((("locator", (f"xpath=(//*)[{number + 1}]",), {}),), epoch)

    def then(self, method: str, /, *args: Any, **kwargs: Any) -> "Query":
        return Query((*self.calls, (method, args, kwargs)), self.epoch)

    def build(self, page: Any) -> Any:
        """Return Playwright's locator. That takes no round trip to the browser."""

        def built(value: Any) -> Any:
            return value.build(page) if isinstance(value, Query) else value

        found = page
        for method, args, kwargs in self.calls:
            found = getattr(found, method)
            if method not in _PROPERTIES:
                found = found(*map(built, args), **{name: built(value) for name, value in kwargs.items()})
        return found

    def describe(self, quote: Callable[[str], str]) -> str:
        """Spell the query as code would, with its texts formatted by `quote`."""

        def show(value: Any) -> str:
            if isinstance(value, Query):
                return value.describe(quote)
            if isinstance(value, re.Pattern):
                return f"re.compile({quote(value.pattern)})"
            return quote(value) if isinstance(value, str) else str(value)

        parts = [] if self.epoch is None else ["element"]
        for method, args, kwargs in self.calls[len(parts) :]:
            shown = [*map(show, args), *(f"{name}={show(value)}" for name, value in kwargs.items())]
            parts.append(method if method in _PROPERTIES else f"{method}({', '.join(shown)})")
        return ".".join(parts)[:300]

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield each text in the query, after the method or keyword that takes it."""
        for method, args, kwargs in self.calls:
            for name, value in (*((method, arg) for arg in args), *kwargs.items()):
                name = method if name in _FIRST_PARAMETERS else name
                if isinstance(value, Query):
                    yield from value.texts()
                elif isinstance(value, str | re.Pattern):
                    yield name, value if isinstance(value, str) else value.pattern

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, f"{name} {text}") for name, text in self.texts())

    @property
    def depends_on_styles(self) -> bool:
        """Whether it leaves hidden elements out, as a search by role does."""
        return self.mentions(r"^get_by_role|\brole=(?![^\[]*\])|:visible|\bvisible=")

    @property
    def needs_a_live_page(self) -> bool:
        """Whether it goes by the layout, the pointer or the focus, or enters a frame."""
        return self.mentions(
            r"^locator .*(:(right-of|left-of|above|below|near)\(|:(hover|focus|target)\b|internal:control)"
        )

    def value_tests(self) -> list[tuple[str, bool]]:
        """List the texts that it compares `value` attributes with, each with whether it must be the whole value."""
        tests = (test for taker, text in self.texts() if taker == "locator" for test in _VALUE_TEST.finditer(text))
        return [(test["text"].strip("\"'"), test["by"] == "=" and not test["any_case"]) for test in tests]

    def nearest_name(self, names: Iterable[str]) -> str:
        """Return the id, class or text of a page that the query most likely meant, or ""."""
        names = list(names)
        for taker, text in self.texts():
            is_selector = taker == "locator"
            for part in map("".join, _NAMES_IN_SELECTOR.findall(text)) if is_selector else [text]:
                if taker != "get_by_role" and part not in names and (found := nearest(part, names)):
                    return found
        return ""
