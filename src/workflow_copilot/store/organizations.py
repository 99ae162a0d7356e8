"""Organizations, their settings and their API keys."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from workflow_copilot.errors import ServiceError
from workflow_copilot.settings import Effort, Quota, http_url
from workflow_copilot.store import jobs
from workflow_copilot.store.database import Row, Tx, new_id, now_micros
from workflow_copilot.store.paging import PageRequest
from workflow_copilot.v1.errors_pb2 import ErrorReason

DEFAULT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@:/ -]{0,127}")
NAME_IN_WORDS = "up to 128 letters, digits, spaces and _.@:/-, starting with a letter or digit"
DAY_SECONDS = 86_400
DAILY_FIX_LIMIT = 5

Scope = Literal["full", "edit", "read", "convert"]
_WORKS = "revoke_time IS NULL AND (expire_time IS NULL OR expire_time / 1000 > {now})"


def _printable(value: str) -> str:
    if not value.isprintable():
        raise ValueError("holds a control character")
    return value


Line = Annotated[str, Field(max_length=4000), AfterValidator(_printable)]


class Organization(BaseModel):
    """An organization's own settings. Where one is None, the service's applies, or there is no limit.

    A field here is all that a setting needs: AdminService checks it by its type, and `organizations set` gets a flag,
    with its docstring as the help.
    """

    # A newer replica may have written more.
    model_config = ConfigDict(frozen=True, extra="allow", use_attribute_docstrings=True)

    name: str = Field(exclude=True)
    model: Line | None = None
    """The model that edits its workflows."""
    effort: Effort | None = None
    """How hard that model thinks."""
    extra_rules: Annotated[str, Field(max_length=200_000)] | None = None
    """Added to the system prompt, after the service's."""
    activity_status: bool = True
    """Whether its runs are explained."""
    screenshots: bool | None = None
    """Whether the model is sent screenshots, which cannot be redacted."""
    max_concurrent_turns: Quota | None = None
    """Across all replicas."""
    max_versions: Quota | None = None
    """Of all its workflows together."""
    daily_token_quota: Quota | None = None
    """For each UTC day."""
    skyvern_url: Annotated[Line, AfterValidator(http_url)] | None = None
    """Its Skyvern. Without --skyvern-key-file, SKYVERN_API_KEY is stored with it."""
    skyvern_key: Annotated[str, Field(max_length=4000)] | None = Field(None, repr=False)
    """That Skyvern's key. Once it is stored, this is the value that `encryption.encrypt` made of it."""
    skyvern_key_file: Line | None = None
    """Where each replica finds that Skyvern's key, such as a mounted secret."""
    sync_runs: bool | None = None
    """Poll its Skyvern for finished runs. Off by default."""
    draft_fixes: bool | None = None
    """Let a new incident start a turn. Off by default."""
    daily_fix_limit: Quota | None = None
    """Such turns in a UTC day; 5 by default."""

    mesh_quotas: dict[str, int] = Field(default_factory=dict)
    """The service's default quotas, as they were at its last call through the mesh. No setting of its own."""

    being_deleted: bool = Field(False, exclude=True)
    """Whether its deletion has begun, so that nobody may act for it. No setting either."""

    def quota(self, name: Literal["daily_token_quota", "max_concurrent_turns", "max_versions"]) -> int | None:
        own: int | None = getattr(self, name)
        return self.mesh_quotas.get(name) if own is None else own


_UNSET = Organization(name="")


@dataclass(frozen=True)
class ApiKey:
    id: str
    organization: str
    name: str
    scope: Scope
    create_time: int
    revoke_time: int | None
    expire_time: int | None


async def get(tx: Tx, name: str) -> Organization:
    """An organization needs no row until it has settings or a key."""
    row = await tx.one("SELECT * FROM organizations WHERE name = $1", name)
    return _parse(row) if row else _UNSET.model_copy(update={"name": name})


async def exists(tx: Tx, name: str) -> bool:
    """One that comes through a mesh may have workflows and no row."""
    sql = "SELECT 1 FROM organizations WHERE name = $1 UNION ALL SELECT 1 FROM workflows WHERE organization = $1"
    return name == DEFAULT or await tx.one(f"{sql} LIMIT 1", name) is not None


async def list_all(tx: Tx, page: PageRequest) -> tuple[list[Organization], str]:
    rows = await tx.all(
        """SELECT name FROM organizations WHERE name > $1
           UNION SELECT organization FROM workflows WHERE organization > $1 ORDER BY name LIMIT $2""",
        *(*page.cursor(""), page.limit),
    )
    rows, token = page.cut(rows, lambda row: [row["name"]])
    return [await get(tx, row["name"]) for row in rows], token


async def lock(tx: Tx, name: str) -> bool:
    """Returns whether its row is new."""
    sql = "INSERT INTO organizations (name, settings) VALUES ($1, '{{}}') ON CONFLICT DO NOTHING RETURNING name"
    is_new = await tx.one(sql, name) is not None
    await tx.run("SELECT 1 FROM organizations WHERE name = $1 {lock}", name)
    return is_new


async def update(tx: Tx, /, name: str, **changes: object) -> Organization:
    await lock(tx, name)
    changed = (await get(tx, name)).model_copy(update=changes)
    await tx.run("UPDATE organizations SET settings = $2 WHERE name = $1", name, json.dumps(changed.model_dump()))
    if changed.sync_runs:  # A poll that finds it switched off is the last.
        await jobs.schedule(tx, jobs.Job(name, "sync"))
    if changes.keys() & {"draft_fixes", "daily_fix_limit"}:
        await jobs.schedule(tx, jobs.Job(name, "fix"))
    return changed


async def list_skyvern_keys(tx: Tx) -> dict[str, str]:
    """Each stored Skyvern key as it is stored, by its organization's name."""
    rows = await tx.all("SELECT * FROM organizations WHERE settings LIKE $1", '%"skyvern_key": "%')
    return {found.name: found.skyvern_key for found in map(_parse, rows) if found.skyvern_key}


async def replace_skyvern_key(tx: Tx, name: str, old: str, new: str) -> None:
    """Store the same Skyvern key in another form, unless it has been changed meanwhile."""
    row = await tx.one("SELECT settings FROM organizations WHERE name = $1 {lock}", name)
    if row and (settings := json.loads(row["settings"])).get("skyvern_key") == old:
        changed = json.dumps(settings | {"skyvern_key": new})
        await tx.run("UPDATE organizations SET settings = $2 WHERE name = $1", name, changed)


async def rewrite_table(tx: Tx) -> None:
    """Write every row again, for SQLite. When it moves a row it can leave a copy in the page, until that is freed."""
    rows = await tx.all("SELECT name, settings, delete_time FROM organizations")
    await tx.run("DELETE FROM organizations")
    sql = "INSERT INTO organizations (name, settings, delete_time) VALUES ($1, $2, $3)"
    await tx.run_many(sql, [(row["name"], row["settings"], row["delete_time"]) for row in rows])


def _parse(row: Row) -> Organization:
    """Only changes are checked: what another version stored must still open."""
    columns = {"name": row["name"], "being_deleted": row["delete_time"] is not None}
    return _UNSET.model_copy(update=json.loads(row["settings"]) | columns)


def _hash(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


async def create_key(
    tx: Tx, organization: str, name: str = "", scope: Scope = "full", expire_time: int | None = None
) -> str:
    """Returns the key itself, which is not stored."""
    key = f"wck_{secrets.token_hex(32)}"
    await lock(tx, organization)
    await tx.run(
        """INSERT INTO api_keys (id, organization, hash, name, scope, create_time, expire_time)
           VALUES ($1, $2, $3, $4, $5, $6, $7)""",
        *(new_id("key"), organization, _hash(key), name, scope, now_micros(), expire_time),
    )
    return key


def _key(row: Row) -> ApiKey:
    return ApiKey(*(row[column] for column in ApiKey.__annotations__))


async def get_key(tx: Tx, id_or_key: str) -> ApiKey:
    sql = "SELECT * FROM api_keys WHERE (id = $1 OR hash = $2) AND organization != ''"
    row = await tx.one(sql, id_or_key, _hash(id_or_key))
    if row is None:  # What was asked for may be a secret, so it is not quoted.
        raise ServiceError(ErrorReason.ERROR_REASON_KEY_NOT_FOUND, "There is no such key")
    return _key(row)


async def list_keys(tx: Tx, organization: str, page: PageRequest) -> tuple[list[ApiKey], str]:
    """An empty `organization` means all."""
    rows = await tx.all(
        """SELECT * FROM api_keys WHERE $1 IN ('', organization) AND organization != ''
           AND (create_time, id) > ($2, $3) ORDER BY create_time, id LIMIT $4""",
        *(organization, *page.cursor(0, ""), page.limit),
    )
    rows, token = page.cut(rows, lambda row: (row["create_time"], row["id"]))
    return [_key(row) for row in rows], token


async def revoke_key(tx: Tx, id_or_key: str) -> bool:
    """False if there is no such key, or it was revoked already."""
    sql = "UPDATE api_keys SET revoke_time = $3 WHERE (id = $1 OR hash = $2) AND revoke_time IS NULL RETURNING id"
    return await tx.one(sql, id_or_key, _hash(id_or_key), now_micros()) is not None


async def erase_keys(tx: Tx, organization: str) -> None:
    """Erase an organization's keys. One revoked row of no organization stays, so that the service stays closed."""
    if await tx.all("DELETE FROM api_keys WHERE organization = $1 RETURNING id", organization):
        await tx.run(
            """INSERT INTO api_keys (id, organization, hash, name, scope, create_time, revoke_time)
               VALUES ('erased', '', '', '', '', 0, 0) ON CONFLICT DO NOTHING"""
        )


async def any_key_was_created(tx: Tx) -> bool:
    return await tx.one("SELECT 1 FROM api_keys LIMIT 1") is not None


async def find_by_key(tx: Tx, key: str) -> tuple[Organization, Scope, str] | None:
    """The key's organization, scope and id."""
    row = await tx.one(
        f"""SELECT id, scope, organizations.*
           FROM api_keys JOIN organizations ON organizations.name = organization
           WHERE hash = $1 AND {_WORKS}""",
        _hash(key),
    )
    return (_parse(row), row["scope"], row["id"]) if row else None


async def valid_keys_among(tx: Tx, key_ids: list[str]) -> set[str]:
    """The ids of those keys that exist, and are neither revoked nor expired."""
    rows = await tx.all(f"SELECT id FROM api_keys WHERE id {{in $1}} AND {_WORKS}", key_ids)
    return {row["id"] for row in rows}


async def lock_key_shared(tx: Tx, key_id: str) -> None:
    """Keep the key from being revoked until this transaction ends. Many transactions can hold one key at once."""
    await tx.run("SELECT 1 FROM api_keys WHERE id = $1 {share}", key_id)


async def being_deleted_among(tx: Tx, names: list[str]) -> set[str]:
    rows = await tx.all("SELECT name FROM organizations WHERE name {in $1} AND delete_time IS NOT NULL", names)
    return {row["name"] for row in rows}
