"""What each organization has used, by UTC day, and its quota of tokens."""

import secrets
import time
from collections import Counter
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
TOKEN_KINDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


@dataclass
class Bill:
    """Tokens of one model that are not stored yet."""

    model: str
    quota_tokens: int = 0
    by_kind: Counter[str] = field(default_factory=Counter)

    def add(self, usage: Usage, quota_tokens: int) -> None:
        self.quota_tokens += quota_tokens
        self.by_kind.update({kind: getattr(usage, kind) for kind in TOKEN_KINDS})


def today() -> int:
    return int(time.time() // DAY_SECONDS)


async def spend(tx: Tx, organization: str, bill: Bill) -> None:
    # One shard for both tables, so that whoever has the first row's lock never waits for the second's.
    day, shard = today(), secrets.randbelow(SHARDS)
    await tx.run(
        """INSERT INTO token_usage (organization, day, shard, tokens) VALUES ($1, $2, $3, $4)
           ON CONFLICT (organization, day, shard) DO UPDATE SET tokens = token_usage.tokens + $4""",
        *(organization, day, shard, bill.quota_tokens),
    )
    await _add(tx, organization, day, bill.model, shard, bill.by_kind)


async def count(tx: Tx, organization: str, what: Literal["turns", "accepted_proposals"]) -> None:
    await _add(tx, organization, today(), "", secrets.randbelow(SHARDS), {what: 1})


async def _add(tx: Tx, organization: str, day: int, model: str, shard: int, amounts: dict[str, int]) -> None:
    places = ", ".join(f"${number}" for number in range(5, 5 + len(amounts)))
    sums = ", ".join(f"{column} = daily_usage.{column} + excluded.{column}" for column in amounts)
    await tx.run(
        f"""INSERT INTO daily_usage (organization, day, model, shard, {", ".join(amounts)})
            VALUES ($1, $2, $3, $4, {places}) ON CONFLICT (organization, day, model, shard) DO UPDATE SET {sums}""",
        *(organization, day, model, shard, *amounts.values()),
    )


async def require_tokens(tx: Tx, organization: Organization) -> None:
    """Refuse new work for the model once the day's quota is spent."""
    quota = organization.quota("daily_token_quota")
    if quota is not None and await _quota_tokens(tx, organization.name, today()) >= quota:
        message = f"This organization's quota of {quota:,} tokens a day is spent until midnight UTC"
        reason = ErrorReason.ERROR_REASON_TOKEN_QUOTA_SPENT
        raise ServiceError(reason, message, retry_after=DAY_SECONDS - time.time() % DAY_SECONDS, limit=quota)


async def _quota_tokens(tx: Tx, organization: str, day: int) -> int:
    sql = "SELECT coalesce(sum(tokens), 0) AS tokens FROM token_usage WHERE organization = $1 AND day = $2"
    (row,) = await tx.all(sql, organization, day)
    return int(row["tokens"])


async def list_days(
    tx: Tx, organization: str, first: int, last: int, page: PageRequest
) -> tuple[list[DailyUsage], str]:
    """An empty `organization` means all. A day from before daily_usage existed has only its quota_tokens."""
    whose = "organization = $6" if organization else "$6 = ''"
    wanted = f"WHERE day BETWEEN $1 AND $2 AND (organization, day) > ($3, $4) AND {whose}"
    rows = await tx.all(
        f"""SELECT organization, day FROM token_usage {wanted} UNION SELECT organization, day FROM daily_usage {wanted}
            ORDER BY organization, day LIMIT $5""",
        *(first, last, *page.cursor("", 0), page.limit, organization),
    )
    rows, token = page.cut(rows, lambda row: (row["organization"], row["day"]))
    return [await _one_day(tx, row["organization"], row["day"]) for row in rows], token


async def _one_day(tx: Tx, organization: str, day: int) -> DailyUsage:
    used = DailyUsage(organization=organization, day=str(EPOCH + timedelta(days=day)))
    used.quota_tokens = await _quota_tokens(tx, organization, day)
    sums = ", ".join(f"sum({column}) AS {column}" for column in ("turns", "accepted_proposals", *TOKEN_KINDS))
    sql = f"SELECT model, {sums} FROM daily_usage WHERE organization = $1 AND day = $2 GROUP BY model ORDER BY model"
    for row in await tx.all(sql, organization, day):
        if row["model"]:
            used.models.append(ModelUsage(model=row["model"], **{kind: int(row[kind]) for kind in TOKEN_KINDS}))
        else:
            used.turns, used.accepted_proposals = int(row["turns"]), int(row["accepted_proposals"])
    return used
