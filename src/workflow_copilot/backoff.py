"""How long to wait before trying again. Everything in the project that retries uses this one formula."""

import random


def backoff_seconds(failures: int, first: float, longest: float, retry_after: float | None = None) -> float:
    """Return the wait after a failure. `failures` counts the failures in a row before this one.

    The wait starts at `first` and doubles up to `longest`. It then varies by up to a quarter either way, so that those
    who failed together do not all return together. It is never shorter than a `retry_after` that the other side gave.
    """
    doubled = min(first * 2.0 ** min(failures, 64), longest)
    return max(doubled * random.uniform(0.75, 1.25), retry_after or 0)
