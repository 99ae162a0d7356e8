"""What each organization has used, by UTC day, and its daily quota of tokens."""

import secrets
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal

from workflow_copilot.errors import ServiceError
from workflow_copilot.store.database import Tx
from workflow_copilot.store.organizations import DAY_SECONDS, Organization
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.v1.admin_pb2 import DailyUsage, ModelUsage
from workflow_copilot.v1.errors_pb2 import ErrorReason
from workflow_copilot.v1.turn_pb2 import Usage

EPOCH = date(1970, 1, 1)
SHARDS = 64
"""A day's count is spread over this many rows, so that turns do not queue for one row's lock."""
TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


@dataclass
class Bill:
    """A running total of one model's tokens, which `spend` adds to an organization's stored usage."""

    model: str
    quota_tokens: int = 0
    by_kind: Counter[str] = field(default_factory=Counter)

    def add(self, usage: Usage, quota_tokens: int) -> None:
        self.quota_tokens += quota_tokens
        self.by_kind.update({kind: getattr(usage, kind) for kind in TOKEN_KINDS})


def today() -> int:
    """Return the number of UTC days since 1970."""
    return int(time.time() // DAY_SECONDS)


def seconds_until_tomorrow() -> float:
    """Return the time until midnight UTC, when the daily quotas start again."""
    return DAY_SECONDS - time.time() % DAY_SECONDS


async def spend(tx: Tx, organization: str, bill: Bill) -> None:
    """Add the bill's tokens to today's usage."""
    await _add(tx, organization, bill.model, {"quota_tokens": bill.quota_tokens, **bill.by_kind})


async def count(tx: Tx, organization: str, what: Literal["turns", "accepted_proposals"]) -> None:
    """Add one turn or one accepted proposal to today's usage."""
    await _add(tx, organization, "", {what: 1})


async def _add(tx: Tx, organization: str, model: str, amounts: Mapping[str, int]) -> None:
    places = ", ".join(f"${number}" for number in range(5, 5 + len(amounts)))
    sums = ", ".join(f"{column} = daily_usage.{column} + excluded.{column}" for column in amounts)
    sql = f"""INSERT INTO daily_usage (organization, day, model, shard, {", ".join(amounts)})
              VALUES ($1, $2, $3, $4, {places}) ON CONFLICT (organization, day, model, shard) DO UPDATE SET {sums}"""
    await tx.run(sql, organization, today(), model, secrets.randbelow(SHARDS), *amounts.values())


async def require_tokens(tx: Tx, organization: Organization) -> None:
    """Refuse new work for the model once the day's quota is spent."""
    if (quota := organization.quota("daily_token_quota")) is None:
        return
    sql = "SELECT coalesce(sum(quota_tokens), 0) AS tokens FROM daily_usage WHERE organization = $1 AND day = $2"
    (spent,) = await tx.all(sql, organization.name, today())
    if spent["tokens"] >= quota:
        message = f"This organization's quota of {quota:,} tokens a day is spent until midnight UTC"
        reason = ErrorReason.ERROR_REASON_TOKEN_QUOTA_SPENT
        raise ServiceError(reason, message, retry_after=seconds_until_tomorrow(), limit=quota)


async def list_days(
    tx: Tx, organization: str, first: int, last: int, page: PageRequest
) -> tuple[list[DailyUsage], str]:
    """List the usage from day `first` to day `last`, of one organization or, if that is empty, of all."""
    whose = "organization = $6" if organization else "$6 = ''"
    sql = f"""SELECT DISTINCT organization, day FROM daily_usage
              WHERE day BETWEEN $1 AND $2 AND (organization, day) > ($3, $4) AND {whose}
              ORDER BY organization, day LIMIT $5"""
    rows = await tx.all(sql, first, last, *page.cursor("", 0), page.limit, organization)
    rows, token = page.cut(rows, lambda row: (row["organization"], row["day"]))
    return [await _one_day(tx, row["organization"], row["day"]) for row in rows], token


async def _one_day(tx: Tx, organization: str, day: int) -> DailyUsage:
    used = DailyUsage(organization=organization, day=str(EPOCH + timedelta(days=day)))
    sums = ", ".join(f"sum({name}) AS {name}" for name in ("turns", "accepted_proposals", "quota_tokens", *TOKEN_KINDS))
    sql = f"SELECT model, {sums} FROM daily_usage WHERE organization = $1 AND day = $2 GROUP BY model ORDER BY model"
    for row in await tx.all(sql, organization, day):
        used.quota_tokens += int(row["quota_tokens"])
        if row["model"]:
            used.models.append(ModelUsage(model=row["model"], **{kind: int(row[kind]) for kind in TOKEN_KINDS}))
        else:
            used.turns, used.accepted_proposals = int(row["turns"]), int(row["accepted_proposals"])
    return used
