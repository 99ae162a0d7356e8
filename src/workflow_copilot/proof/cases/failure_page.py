"""Judges a fix's selectors on the page where a run failed, for a case that has no other page.

Most selectors of the code are for earlier or later pages, so only those that the fix brings say anything. The case
knows them by `code_that_ran`, which has a short hash of each line of the code that failed.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from workflow_copilot.browser.playback.findings import SelectorMatch
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.model.blocks.effects import is_page_code

_DIGITS = 4  # A line may hold a password that was not recognized, which a longer hash would let someone guess.
_LITERAL = re.compile(r"""(["'])((?:(?!\1).)+)\1""")
_SELECTS = re.compile(
    r"""\.(?:locator|get_by_\w+|query_selector\w*|wait_for_selector|nth|filter)\(|\.(?:first|last)\b"""
    r"""|\bpage\.(?!goto|wait_for_|expect_|evaluate|screenshot|set_)\w+\([^)]"""
)
_MAY_LEAVE_OR_RECOVER = re.compile(r"\.(?:goto|go_back|reload)\(|^\s*except\b")


class Tried(NamedTuple):
    """A selector that the code of one block tried on the page."""

    label: str
    match: SelectorMatch


class SelectorFault(NamedTuple):
    label: str
    line: int
    sentence: str
    is_sure: bool


def code_hashes(text: WorkflowText) -> str:
    """Write the `code_that_ran` of a case."""
    return " ".join(dict.fromkeys(_hash(line) for _, _, line in _lines(text)))


def selector_fault(text: WorkflowText, old_hashes: str, tried: list[Tried], error: str) -> SelectorFault | None:
    """Find a new selector that is not shown to find exactly one element. `error` is why the run failed."""
    old = set(old_hashes.split())
    new_lines = [(label, number, line) for label, number, line in _lines(text) if _hash(line) not in old]
    new: list[Tried] = []
    untried = None
    for label, number, line in new_lines:
        own = [one for one in tried if one.label == label]
        # A selector may be written on one line, and used on another.
        found = [one for one in own if one.match.line == number] or [one for one in own if _is_in(line, one.match)]
        new += found
        if not found and _SELECTS.search(line):
            untried = untried or SelectorFault(label, number, "its new selector could not be tried on it", False)
    wrong = next((one for one in new if one.match.count != 1), None)
    if wrong is None:
        return untried
    # The selector is surely for this page only if it is the whole fix, and takes the place of the one that failed.
    absent = [one.match for one in tried if one not in new and one.match.count != 1]
    names_a_selector = "locator(" in error or "get_by_" in error
    has_replaced = not absent or (names_a_selector and not any(_is_named(one, error) for one in absent))
    is_whole_fix = len({one.match.sentence for one in new}) == 1 and not untried
    is_whole_fix = is_whole_fix and not any(_MAY_LEAVE_OR_RECOVER.search(line) for _, _, line in new_lines)
    is_sure = wrong.match.raises and has_replaced and is_whole_fix
    return SelectorFault(wrong.label, wrong.match.line, wrong.match.sentence, is_sure)


def _is_named(match: SelectorMatch, error: str) -> bool:
    return all(part in error.replace("\\", "") for part in match.texts)


def _is_in(line: str, match: SelectorMatch) -> bool:
    """Whether a line has strings, and they are all part of a selector."""
    pieces = [piece for _, found in _LITERAL.findall(line) for piece in re.split(r"\{[^{}]*\}", found) if piece]
    return bool(pieces) and all(any(piece.replace("\\", "") in part for part in match.texts) for piece in pieces)


def _lines(text: WorkflowText) -> Iterator[tuple[str, int, str]]:
    """Yield each line of page code, after its label and number. Secrets are masked, as they are in a pulled file."""
    for block in filter(is_page_code, text.masked.workflow_or_empty.blocks):
        for number, line in enumerate(block.text("code").split("\n"), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                yield block.label, number, line


def _hash(line: str) -> str:
    return hashlib.sha256(line.strip().encode(errors="replace")).hexdigest()[:_DIGITS]
