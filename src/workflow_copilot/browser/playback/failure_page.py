"""Tries code's selectors on the page where a run failed. That page has no actions, so it can prove nothing more."""

import re
from collections.abc import Iterator

from workflow_copilot.browser.playback.cursor import Cursor
from workflow_copilot.browser.playback.finder import Finder, Target
from workflow_copilot.browser.playback.findings import SelectorMatch
from workflow_copilot.browser.playback.queries import Query

ONLY_SELECTORS = (
    "only the page on which the run failed was kept, which can show no more than what a selector finds there"
)

_TAKE_ANY_NUMBER = ("all", "count", "evaluate_all", "is_hidden", "is_visible", "query_selector", "wait_for")
"""How the names of the methods begin that need not find one element. A wait may be for it to go."""


def try_selector(cursor: Cursor, finder: Finder, target: Target, call: str, line: int) -> SelectorMatch:
    """Say what a target finds on the page, for the method `call` on the code's `line`."""
    query = target.query
    found, shown = finder.look(query), finder.show(query)
    names = [cursor.secrets.name(element.label) for element in found.elements[:2]]
    if len(found.numbers) == 1:
        sentence = f"{shown} finds exactly one element, {names[0]}"
    elif names:
        sentence = f"{shown} finds {len(found.numbers)} elements, such as {' and '.join(names)}"
    else:
        sentence = f"{shown} finds nothing{finder.hint(query)}"
    count = len(found.numbers)
    raises = not call.startswith(_TAKE_ANY_NUMBER) and (count == 0 or (count > 1 and target.is_strict))
    return SelectorMatch(line, count, sentence, tuple(_texts_of(query)), raises)


def _texts_of(query: Query) -> Iterator[str]:
    for _, args, kwargs in query.calls:
        for value in (*args, *kwargs.values()):
            if isinstance(value, Query):
                yield from _texts_of(value)
            elif isinstance(value, str | re.Pattern):
                yield value if isinstance(value, str) else value.pattern
