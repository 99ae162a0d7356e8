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
_IS_VALID = "revoke_time IS NULL AND (expire_time IS NULL OR expire_time / 1000 > {now})"


def _printable(value: str) -> str:
    if not value.isprintable():
        raise ValueError("holds a control character")
    return value


Line = Annotated[str, Field(max_length=4000), AfterValidator(_printable)]


class Organization(BaseModel):
    """An organization's own settings. Where one is None, the service's setting applies, or there is no limit.

    A new setting needs only a field here. AdminService checks a value by the field's type, and `organizations set` gets
    a flag whose help is the field's docstring.
    """

    # A newer release may have stored more settings.
    model_config = ConfigDict(frozen=True, extra="allow", use_attribute_docstrings=True)

    name: str = Field(exclude=True)
    model: Line | None = None
    """The model that edits the organization's workflows."""
    effort: Effort | None = None
    """How hard the model thinks."""
    extra_rules: Annotated[str, Field(max_length=200_000)] | None = None
    """Text that is added to the system prompt, after the service's own extra rules."""
    activity_status: bool = True
    """Whether the organization's runs are explained."""
    screenshots: bool | None = None
    """Whether the model is sent screenshots, which cannot be redacted."""
    max_concurrent_turns: Quota | None = None
    """The most turns that the organization may run at once, across all replicas."""
    max_versions: Quota | None = None
    """The most versions that all the organization's workflows may have together."""
    daily_token_quota: Quota | None = None
    """The most tokens that the organization may use in a UTC day."""
    skyvern_url: Annotated[Line, AfterValidator(http_url)] | None = None
    """The URL of the organization's Skyvern. Without --skyvern-key-file, SKYVERN_API_KEY is stored with it."""
    skyvern_key: Annotated[str, Field(max_length=4000)] | None = Field(None, repr=False)
    """The API key of the organization's Skyvern. Once stored, it is in the form that `encryption.encrypt` returns."""
    skyvern_key_file: Line | None = None
    """The file in which each replica finds the organization's Skyvern key, such as a mounted secret."""
    sync_runs: bool | None = None
    """Poll the organization's Skyvern for finished runs. Off by default."""
    draft_fixes: bool | None = None
    """Let a new incident start a turn that drafts a fix. Off by default."""
    daily_fix_limit: Quota | None = None
    """The most fixes that incidents may draft in a UTC day; 5 by default."""

    mesh_quotas: dict[str, int] = Field(default_factory=dict)
    """The service's default quotas when a service mesh last authenticated the organization. This is not a setting."""

    being_deleted: bool = Field(False, exclude=True)
    """Whether the organization's deletion has begun, so that nobody may act for it. This is not a setting."""

    def quota(self, name: Literal["daily_token_quota", "max_concurrent_turns", "max_versions"]) -> int | None:
        """Return the organization's own quota, or else its default from `mesh_quotas`. None means no limit."""
        own: int | None = getattr(self, name)
        return self.mesh_quotas.get(name) if own is None else own


_NOT_SETTINGS = ("name", "mesh_quotas", "being_deleted")
SETTINGS = {name: field for name, field in Organization.model_fields.items() if name not in _NOT_SETTINGS}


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
    """Get an organization. One that has no row yet, since it has no settings or keys, gets the defaults."""
    row = await tx.one("SELECT * FROM organizations WHERE name = $1", name)
    return _parse(row) if row else _UNSET.model_copy(update={"name": name})


async def exists(tx: Tx, name: str) -> bool:
    """Return whether the organization exists. One that a service mesh authenticates may have workflows but no row."""
    sql = "SELECT 1 FROM organizations WHERE name = $1 UNION ALL SELECT 1 FROM workflows WHERE organization = $1"
    return name == DEFAULT or await tx.one(f"{sql} LIMIT 1", name) is not None


async def list_all(tx: Tx, page: PageRequest) -> tuple[list[Organization], str]:
    sql = """SELECT name FROM organizations WHERE name > $1
             UNION SELECT organization FROM workflows WHERE organization > $1 ORDER BY name LIMIT $2"""
    rows = await tx.all(sql, *page.cursor(""), page.limit)
    rows, token = page.cut(rows, lambda row: [row["name"]])
    return [await get(tx, row["name"]) for row in rows], token


async def lock(tx: Tx, name: str) -> bool:
    """Lock the organization's row, creating it if need be. Returns whether it was created."""
    sql = "INSERT INTO organizations (name, settings) VALUES ($1, '{{}}') ON CONFLICT DO NOTHING RETURNING name"
    is_new = await tx.one(sql, name) is not None
    await tx.run("SELECT 1 FROM organizations WHERE name = $1 {lock}", name)
    return is_new


async def update(tx: Tx, /, name: str, **changes: object) -> Organization:
    """Change some settings, and schedule the background jobs that they affect."""
    await lock(tx, name)
    changed = (await get(tx, name)).model_copy(update=changes)
    await tx.run("UPDATE organizations SET settings = $2 WHERE name = $1", name, json.dumps(changed.model_dump()))
    if changed.sync_runs:  # Switching it off needs nothing here: the next sync sees that, and is the last.
        await jobs.schedule(tx, jobs.Job(name, "sync"))
    if changes.keys() & {"draft_fixes", "daily_fix_limit", "daily_token_quota"}:
        await jobs.schedule(tx, jobs.Job(name, "fix"))
    return changed


async def list_skyvern_keys(tx: Tx) -> dict[str, str]:
    """Return each organization's Skyvern key in its stored form, by the organization's name."""
    rows = await tx.all("SELECT * FROM organizations WHERE settings LIKE $1", '%"skyvern_key": "%')
    return {found.name: found.skyvern_key for found in map(_parse, rows) if found.skyvern_key}


async def replace_skyvern_key(tx: Tx, name: str, old: str, new: str) -> None:
    """Store a Skyvern key with new encryption, unless the key has been changed since `old` was read."""
    row = await tx.one("SELECT settings FROM organizations WHERE name = $1 {lock}", name)
    if row and (settings := json.loads(row["settings"])).get("skyvern_key") == old:
        changed = json.dumps(settings | {"skyvern_key": new})
        await tx.run("UPDATE organizations SET settings = $2 WHERE name = $1", name, changed)


async def rewrite_table(tx: Tx) -> None:
    """Write every row again, to erase old Skyvern keys: SQLite can leave a row's old copy in a page still in use."""
    rows = await tx.all("SELECT name, settings, delete_time FROM organizations")
    await tx.run("DELETE FROM organizations")
    sql = "INSERT INTO organizations (name, settings, delete_time) VALUES ($1, $2, $3)"
    await tx.run_many(sql, [(row["name"], row["settings"], row["delete_time"]) for row in rows])


def _parse(row: Row) -> Organization:
    """Read a row without validating it, since settings that another release stored must still open."""
    columns = {"name": row["name"], "being_deleted": row["delete_time"] is not None}
    return _UNSET.model_copy(update=json.loads(row["settings"]) | columns)


def _hash(key: str) -> str:
    # A key is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


async def create_key(
    tx: Tx, organization: str, name: str = "", scope: Scope = "full", expire_time: int | None = None
) -> str:
    """Create an API key and return its secret. Only the secret's hash is stored."""
    key = f"wck_{secrets.token_hex(32)}"
    await lock(tx, organization)
    sql = """INSERT INTO api_keys (id, organization, hash, name, scope, create_time, expire_time)
             VALUES ($1, $2, $3, $4, $5, $6, $7)"""
    await tx.run(sql, new_id("key"), organization, _hash(key), name, scope, now_micros(), expire_time)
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
    """List the API keys of one organization or, if that is empty, of all."""
    sql = """SELECT * FROM api_keys WHERE $1 IN ('', organization) AND organization != ''
             AND (create_time, id) > ($2, $3) ORDER BY create_time, id LIMIT $4"""
    rows = await tx.all(sql, organization, *page.cursor(0, ""), page.limit)
    rows, token = page.cut(rows, lambda row: (row["create_time"], row["id"]))
    return [_key(row) for row in rows], token


async def revoke_key(tx: Tx, id_or_key: str) -> bool:
    """Revoke an API key. Returns False if there is no such key, or it was revoked already."""
    sql = "UPDATE api_keys SET revoke_time = $3 WHERE (id = $1 OR hash = $2) AND revoke_time IS NULL RETURNING id"
    return await tx.one(sql, id_or_key, _hash(id_or_key), now_micros()) is not None


async def erase_keys(tx: Tx, organization: str) -> None:
    """Erase an organization's API keys.

    A revoked dummy row takes their place, since a service with an empty table of keys admits anonymous callers.
    """
    if await tx.all("DELETE FROM api_keys WHERE organization = $1 RETURNING id", organization):
        sql = """INSERT INTO api_keys (id, organization, hash, name, scope, create_time, revoke_time)
                 VALUES ('erased', '', '', '', '', 0, 0) ON CONFLICT DO NOTHING"""
        await tx.run(sql)


async def any_key_was_created(tx: Tx) -> bool:
    return await tx.one("SELECT 1 FROM api_keys LIMIT 1") is not None


async def find_by_key(tx: Tx, key: str) -> tuple[Organization, Scope, str] | None:
    """Return the organization, scope and id of an API key, or None if the key is not valid."""
    sql = f"""SELECT id, scope, organizations.*
             FROM api_keys JOIN organizations ON organizations.name = organization
             WHERE hash = $1 AND {_IS_VALID}"""
    row = await tx.one(sql, _hash(key))
    return (_parse(row), row["scope"], row["id"]) if row else None


async def valid_keys_among(tx: Tx, key_ids: list[str]) -> set[str]:
    """Return the ids of those keys that exist, and are neither revoked nor expired."""
    rows = await tx.all(f"SELECT id FROM api_keys WHERE id {{in $1}} AND {_IS_VALID}", key_ids)
    return {row["id"] for row in rows}


async def lock_key_shared(tx: Tx, key_id: str) -> None:
    """Keep the key from being revoked until this transaction ends. Many transactions can do so at once."""
    await tx.run("SELECT 1 FROM api_keys WHERE id = $1 {share}", key_id)


async def being_deleted_among(tx: Tx, names: list[str]) -> set[str]:
    rows = await tx.all("SELECT name FROM organizations WHERE name {in $1} AND delete_time IS NOT NULL", names)
    return {row["name"] for row in rows}
