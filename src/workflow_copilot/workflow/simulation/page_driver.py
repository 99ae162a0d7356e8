"""Defines the `PageDriver` interface, through which simulated code reaches a browser.

The code never holds one of Playwright's objects. It holds a `Handle`, and the sandbox passes each use of one to the
driver, which decides what is allowed.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Handle:
    """A reference to one of the driver's objects."""

    kind: str
    """Playwright's name for the object's class, such as "Locator"."""
    number: int


PAGE = Handle("Page", 0)


@dataclass(frozen=True, slots=True)
class PageCall:
    """One use of the browser by code.

    An argument is JSON data, a Handle, a compiled pattern, or an Unknown that stands for a secret.
    """

    target: Handle | None
    """The object that is used, or None for one of Skyvern's functions, such as `click_and_claim_download`."""
    name: str
    """The method or property. An `async with` calls "__aenter__", and "__aexit__" with whether its body raised."""
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    line: int = 0
    """The line of the block's code, from 1."""


class PageError(Exception):
    """Playwright would raise an error on the real page, and the code may catch it.

    The message is our own. It begins with "Timeout" if the error is one, since Skyvern then keeps an output.
    """


class PageStop(Exception):
    """The pages cannot show what happens next, so the code must not go on. The message says why."""


class PageDriver(ABC):
    """A browser for one execution of a code block. A world replies with one to have the block's code run."""

    @abstractmethod
    def call(self, call: PageCall) -> Any:
        """Return what the call gives once awaited: JSON data, or Handles. Raises PageError or PageStop."""

    def downloaded_files(self) -> list[Any]:
        """Return the items of `downloaded_files` that Skyvern would add to the output of the code that just ran."""
        return []
