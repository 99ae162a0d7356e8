"""Caches the workflow texts that a process has parsed lately, so that the next job need not parse them again.

A parsed text is too slow to send between processes. So a cached text is pickled as only its string and organization,
and a worker that unpickles it looks it up in its own cache. No organization is given what was parsed for another.
"""

import threading
from collections.abc import Callable

from cachetools import TTLCache, cached

from workflow_copilot.workflow.limits import Limits
from workflow_copilot.workflow.text import WorkflowText

CACHE_CHARS = 4 << 20
"""The size of the cache, which fits the largest workflow before and after an edit, each also masked."""
MOST_TEXTS = 16
"""The most texts in the cache. Each garbage collection walks them all while a job waits, so they are few."""
KEEP_SECONDS = 300


class _CachedText(WorkflowText):
    def __init__(self, organization: str, text: str, limits: Limits) -> None:
        super().__init__(text, limits)
        self._organization = organization

    def _other(self, text: str) -> WorkflowText:
        return get_text(self._organization, text, self.limits)

    def __reduce__(self) -> tuple[Callable[..., WorkflowText], tuple[str, str, Limits]]:
        return get_text, (self._organization, self.text, self.limits)


def _size_of(entry: WorkflowText) -> int:
    return max(len(entry.text), CACHE_CHARS // MOST_TEXTS)


@cached(TTLCache(CACHE_CHARS, KEEP_SECONDS, getsizeof=_size_of), lock=threading.Lock())
def get_text(organization: str, text: str, limits: Limits) -> WorkflowText:
    """Return the cached WorkflowText for `text`, creating it if needed. It is parsed lazily, on first use."""
    return _CachedText(organization, text, limits)
