"""How long to wait before trying again. Every retry whose waits grow uses this one formula."""

import random


def backoff_seconds(failures: int, first: float, longest: float, retry_after: float | None = None) -> float:
    """Return the wait before a retry: exponential backoff with jitter. `failures` is 0 for the first retry.

    The wait starts at `first`, doubles up to `longest`, and then varies by up to 25% either way. It is never shorter
    than `retry_after`, which is the server's own request.
    """
    doubled = min(first * 2.0 ** min(failures, 64), longest)
    return max(doubled * random.uniform(0.75, 1.25), retry_after or 0)
