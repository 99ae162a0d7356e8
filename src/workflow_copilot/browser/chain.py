"""A run as a chain of pages: each page that its browser showed, and what was done on it.

The JSON of a `Chain` is a stored format. It is in the database, and in the files that cases keep their pages in.
A field that has its default is left out, so a default must never change. Unknown fields are refused, since a reader
that ignored one could give a wrong verdict. So a new field needs a new `format`.
"""

import json
import lzma
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

STAMP = "unique_id"
"""The attribute by which an action names its element. Skyvern puts it there, and a live page does not have it."""


class Source(StrEnum):
    """Where a chain's pages came from, which decides what they can show."""

    MODEL = "model"
    """Model-driven blocks. The pages can show that code does what the model did."""
    TEST = "test"
    """A test run's code. The pages can show that a later change to the code does the same."""
    FAILURE = "failure"
    """The page on which a run failed. It can show only that a selector now finds exactly one element, and which."""


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Action(_Stored):
    """One thing that was done on a page."""

    kind: Literal["click", "fill", "select", "check", "uncheck", "press", "other"]
    element: str = ""
    """The stamp of the element that was used, or "" if there was none."""
    value: str = ""
    """The text that was typed, the chosen option's value or the key that was pressed. For "other", what was done."""
    download: str = ""
    """The name of the file that the action downloaded, if it did."""


class RecordedPage(_Stored):
    """A page as it was before its actions. The next page of the chain shows what they led to."""

    block: str
    """The label of the block that saw the page."""
    execution: int = 0
    """How often that block had already run."""
    url: str
    url_is_guess: bool = False
    """The page's address was not recorded, so `url` is the last one that was known."""
    html: str
    missing: str = ""
    """Why nothing is known of what the block saw and did here, or "". Such a page has no HTML."""
    goto: str = ""
    """The address that the block opened to get here, or "" if it came by the actions of the page before."""
    follows_gap: bool = False
    """Something that was not recorded used the browser between the page before and this one."""
    visible: tuple[str, ...] | None = None
    """The stamps of the controls and texts that Skyvern saw, or None if there is no such list."""
    styles: str | None = None
    """The page's style sheets, or None if they were not recorded."""
    actions: tuple[Action, ...] = ()

    def as_missing(self, why: str, *, has_acted: bool = True) -> "RecordedPage":
        """Mark this page as not recorded. Unless the block surely did nothing on it, it gets an unknown action."""
        actions = (Action(kind="other", value="used the browser with no record"),) if has_acted else ()
        return self.model_copy(update={"missing": why, "actions": actions})


class Chain(_Stored):
    """The pages of one run, in order."""

    format: Literal[1] = 1
    source: Source
    pages: tuple[RecordedPage, ...]
    secrets: dict[str, str] = {}
    """For each token that stands for a secret, where the run got that secret: a variable such as `login.password`."""


def without_executions(chain: Chain, executions: set[tuple[str, int]]) -> tuple[Chain, set[int]]:
    """Take out the pages of some blocks' executions, so that code which failed can be run on those of its fallback.

    Also returns the new positions of the pages that came next, unless one was opened afresh at its own address.
    """
    pages: list[RecordedPage] = []
    resumed, is_next = set(), False
    for page in chain.pages:
        if (page.block, page.execution) in executions:
            is_next = True
            continue
        if is_next and page.goto != page.url:
            resumed.add(len(pages))
        pages.append(page.model_copy(update={"follows_gap": False}) if is_next else page)
        is_next = False
    return (chain.model_copy(update={"pages": tuple(pages)}), resumed) if pages else (chain, set())


def to_json(chain: Chain, indent: int | None = None) -> str:
    """Write a chain in its stored format, which always names its version."""
    fields = {"format": chain.format} | chain.model_dump(mode="json", exclude_defaults=True)
    return json.dumps(fields, indent=indent, ensure_ascii=False)


def pack(chain: Chain) -> bytes:
    """Compress a chain. A site's pages mostly repeat each other, and LZMA finds repeats that are far apart."""
    return lzma.compress(to_json(chain).encode(), preset=2)


def unpack(packed: bytes) -> Chain:
    """Read what `pack` wrote. It sets no limit on the size, so it is not for bytes that a client sent."""
    return Chain.model_validate_json(lzma.decompress(packed))
