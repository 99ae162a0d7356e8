"""Reads the SQL of every write, on either database, and notes each lock that is taken out of order.

The order is the one in the docstring of `store/database.py`. Locks are told apart by table, and not by row.
"""

import re

from workflow_copilot.store.postgres import Postgres
from workflow_copilot.store.sqlite import Sqlite

ORDER = [
    "chats",
    "turns",
    "workflows",
    "organizations",
    "runs",
    "activity_statuses",
    "incidents",
    "fix_usage",
    "jobs",
    "daily_usage",
    "api_keys",
    "daily_usage of a model",
    "test_runs",
]
LOCKING = re.compile(
    r"(?s)(?:UPDATE|DELETE FROM|INSERT INTO(?=.*DO UPDATE)|.*?FROM(?=.*\{(?:lock|share|skip_locked)\})) (\w+)"
)
PLAIN_SUBQUERY = re.compile(r"\(SELECT [^(){]*\)")
"""It locks nothing, so its table must not be taken for the one that its statement locks."""


class WatchedTx:
    """A transaction that adds each pair of a held lock and an awaited lock to `seen`."""

    def __init__(self, tx, seen):
        self._tx, self._seen = tx, seen
        self._held, self._inserted, self._may_wait = [], set(), True

    def __getattr__(self, name):
        def call(*arguments):
            if name == "limit_lock_waits":
                self._may_wait = False
            elif name in ("all", "one", "run", "run_many"):
                self._note(arguments[0])
            return getattr(self._tx, name)(*arguments)

        return call

    def _note(self, sql):
        if not (found := LOCKING.match(PLAIN_SUBQUERY.sub("", sql))):
            if "ON CONFLICT" not in sql:  # Nobody else can have locked a row that is new.
                self._inserted.update(re.findall(r"^INSERT INTO (\w+)", sql))
            return
        table = "daily_usage of a model" if "input_tokens" in sql else found[1]
        if table not in ORDER or table in self._held or table in self._inserted:
            return
        if self._may_wait and "{skip_locked}" not in sql:
            self._seen.update((held, table) for held in self._held)
        self._held.append(table)


def watch_locks(monkeypatch):
    """Return a set that gains (A, B) whenever a transaction holds a lock in table A and may wait for one in B."""
    seen = set()

    def watching(write):
        async def watched(database, query, /, *args, **kwargs):
            return await write(database, lambda tx: query(WatchedTx(tx, seen), *args, **kwargs))

        return watched

    for driver in (Sqlite, Postgres):
        monkeypatch.setattr(driver, "write", watching(driver.write))
    return seen


def out_of_order(seen):
    return {(held, wanted) for held, wanted in seen if ORDER.index(held) > ORDER.index(wanted)}
