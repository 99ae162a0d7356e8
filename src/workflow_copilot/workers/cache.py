"""Keeps the texts that a process read lately, so that one job after another need not read them again.

A parsed text is too slow to send between processes. So a text from the cache is pickled as its words and its
organization, and a worker takes its own copy from its own cache. No organization is given what was read for another.
"""

import threading
from collections.abc import Callable

from cachetools import TTLCache, cached

from workflow_copilot.workflow.limits import Limits
from workflow_copilot.workflow.text import WorkflowText

CACHE_CHARS = 4 << 20
"""Room for the largest workflow before and after an edit, each also masked."""
MOST_TEXTS = 16
"""Few, because a worker's garbage collections walk them all, and its job waits meanwhile."""
KEEP_SECONDS = 300


class _CachedText(WorkflowText):
    def __init__(self, organization: str, text: str, limits: Limits) -> None:
        super().__init__(text, limits)
        self._organization = organization

    def _other(self, text: str) -> WorkflowText:
        return get_text(self._organization, text, self.limits)

    def __reduce__(self) -> tuple[Callable[..., WorkflowText], tuple[str, str, Limits]]:
        return get_text, (self._organization, self.text, self.limits)


def _room_for(entry: WorkflowText) -> int:
    return max(len(entry.text), CACHE_CHARS // MOST_TEXTS)


@cached(TTLCache(CACHE_CHARS, KEEP_SECONDS, getsizeof=_room_for), lock=threading.Lock())
def get_text(organization: str, text: str, limits: Limits) -> WorkflowText:
    return _CachedText(organization, text, limits)
