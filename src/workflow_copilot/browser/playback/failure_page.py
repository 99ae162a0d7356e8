"""Tries code's selectors on the page where a run failed. That page has no actions, so it can prove nothing more."""

from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.finder import Finder
from workflow_copilot.browser.playback.findings import SelectorMatch
from workflow_copilot.browser.playback.queries import Query

ONLY_SELECTORS = (
    "only the page on which the run failed was kept, which can show no more than what a selector finds there"
)


def try_selector(cursor: Cursor, finder: Finder, query: Query, line: int) -> SelectorMatch:
    """Say what a query finds on the page, for the code's `line`."""
    found, shown = finder.look(query), finder.show(query)
    names = [cursor.secrets.name(element.label) for element in found.elements[:2]]
    if len(found.numbers) == 1:
        sentence = f"{shown} finds exactly one element, {names[0]}"
    elif names:
        sentence = f"{shown} finds {len(found.numbers)} elements, such as {' and '.join(names)}"
    else:
        sentence = f"{shown} finds nothing{finder.hint(query)}"
    return SelectorMatch(line, len(found.numbers), sentence)
