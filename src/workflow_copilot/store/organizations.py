"""Organizations, their API keys and their token usage."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from workflow_copilot.errors import ServiceError
from workflow_copilot.store.database import Tx, new_id, now_micros
from workflow_copilot.v1.errors_pb2 import ErrorReason

DEFAULT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@:/ -]{0,127}")
DAY_SECONDS = 86_400
USAGE_SHARDS = 64

Scope = Literal["full", "edit", "convert"]


class Organization(BaseModel):
    """An organization's own settings. Where one is None, the service's applies, or there is no limit."""

    model_config = ConfigDict(frozen=True, extra="allow")  # A newer replica may have written more.

    name: str = Field(exclude=True)
    model: str | None = None
    effort: str | None = None
    extra_rules: str | None = None
    activity_status: bool = True
    max_concurrent_turns: int | None = None
    daily_token_quota: int | None = None
    skyvern_url: str | None = None
    skyvern_key: str | None = Field(None, repr=False)
    skyvern_key_file: str | None = None


@dataclass(frozen=True)
class ApiKey:
    id: str
    organization: str
    name: str
    scope: Scope
    create_time: int
    revoke_time: int | None


async def get(tx: Tx, name: str) -> Organization:
    """An organization needs no row until it has settings or a key."""
    row = await tx.one("SELECT settings FROM organizations WHERE name = $1", name)
    return _parse(name, row["settings"] if row else "{}")


async def list_all(tx: Tx) -> list[Organization]:
    return [_parse(row["name"], row["settings"]) for row in await tx.all("SELECT * FROM organizations ORDER BY name")]


async def lock(tx: Tx, name: str) -> None:
    await tx.run("INSERT INTO organizations (name, settings) VALUES ($1, '{{}}') ON CONFLICT DO NOTHING", name)
    await tx.run("SELECT 1 FROM organizations WHERE name = $1 {lock}", name)


async def update(tx: Tx, name: str, **changes: object) -> Organization:
    await lock(tx, name)
    changed = (await get(tx, name)).model_copy(update=changes)
    await tx.run("UPDATE organizations SET settings = $2 WHERE name = $1", name, changed.model_dump_json())
    return changed


def _parse(name: str, settings: str) -> Organization:
    return Organization(name=name, **json.loads(settings))


def _hash(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


async def create_key(tx: Tx, organization: str, name: str = "", scope: Scope = "full") -> str:
    """Returns the key itself, which is not stored."""
    key = f"wck_{secrets.token_hex(32)}"
    await lock(tx, organization)
    await tx.run(
        "INSERT INTO api_keys (id, organization, hash, name, scope, create_time) VALUES ($1, $2, $3, $4, $5, $6)",
        *(new_id("key"), organization, _hash(key), name, scope, now_micros()),
    )
    return key


async def list_keys(tx: Tx, organization: str | None = None) -> Sequence[ApiKey]:
    rows = await tx.all("SELECT * FROM api_keys ORDER BY create_time")
    keys = [ApiKey(*(row[column] for column in ApiKey.__annotations__)) for row in rows]
    return [key for key in keys if organization in (None, key.organization)]


async def revoke_key(tx: Tx, id_or_key: str) -> bool:
    sql = "UPDATE api_keys SET revoke_time = coalesce(revoke_time, $3) WHERE id = $1 OR hash = $2 RETURNING id"
    return await tx.one(sql, id_or_key, _hash(id_or_key), now_micros()) is not None


async def any_key_was_created(tx: Tx) -> bool:
    return await tx.one("SELECT 1 FROM api_keys LIMIT 1") is not None


async def find_by_key(tx: Tx, key: str) -> tuple[Organization, Scope] | None:
    row = await tx.one(
        """SELECT organization, scope, settings FROM api_keys JOIN organizations ON organizations.name = organization
           WHERE hash = $1 AND revoke_time IS NULL""",
        _hash(key),
    )
    return (_parse(row["organization"], row["settings"]), row["scope"]) if row else None


async def spend_tokens(tx: Tx, organization: str, tokens: int) -> None:
    await tx.run(
        """INSERT INTO token_usage (organization, day, shard, tokens) VALUES ($1, $2, $3, $4)
           ON CONFLICT (organization, day, shard) DO UPDATE SET tokens = token_usage.tokens + $4""",
        *(organization, int(time.time() // DAY_SECONDS), secrets.randbelow(USAGE_SHARDS), tokens),
    )


async def require_tokens(tx: Tx, organization: Organization) -> None:
    """Refuse new work for the model once the day's quota is spent."""
    quota = organization.daily_token_quota
    if quota is None:
        return
    day, elapsed = divmod(time.time(), DAY_SECONDS)
    sql = "SELECT coalesce(sum(tokens), 0) AS tokens FROM token_usage WHERE organization = $1 AND day = $2"
    row = await tx.one(sql, organization.name, int(day))
    if (row["tokens"] if row else 0) >= quota:
        message = f"This organization's quota of {quota:,} tokens a day is spent until midnight UTC"
        reason = ErrorReason.ERROR_REASON_TOKEN_QUOTA_SPENT
        raise ServiceError(reason, message, retry_after=DAY_SECONDS - elapsed, limit=quota)
