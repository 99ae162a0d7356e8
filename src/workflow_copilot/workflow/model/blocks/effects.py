"""Says what one block does outside its run, where its type's traits alone do not."""

from functools import lru_cache

from ..code import syntax
from ..code.given_names import BROWSER_NAMES
from ..last_page import is_keeper
from ..parts import Block
from . import BLOCKS, BROWSER_TYPES
from .row import Trait

READ_METHODS = frozenset(["GET", "HEAD", "OPTIONS"])


def writes(block: Block) -> bool:
    """Return whether a block may change something outside the run, other than through the browser."""
    if block.type == "http_request":
        return (block.text("method") or "GET").upper() not in READ_METHODS
    if block.type in BROWSER_TYPES:
        return sends_files_on(block)
    return block.type == "human_interaction" or bool(BLOCKS[block.type].traits & (Trait.WRITES | Trait.MAY_WRITE))


def sends_files_on(block: Block) -> bool:
    """Return whether a block downloads files in the browser, and then uploads them to a storage."""
    return block.type == "file_download" and block.text("download_target") not in ("", "website")


def is_page_code(block: Block) -> bool:
    """Return whether a block is code that uses the browser. The block that only keeps the last page does not count."""
    return block.type == "code" and _names_the_browser(block.text("code")) and not is_keeper(block)


def uses_browser(block: Block) -> bool:
    """Return whether a block of any type uses the browser."""
    return is_page_code(block) if block.type == "code" else block.type in BROWSER_TYPES


@lru_cache(256)
def _names_the_browser(code: str) -> bool:
    return any(name in BROWSER_NAMES for name, _ in syntax.variables(code))
