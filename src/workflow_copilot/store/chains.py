"""The chains of pages of stored runs. A chain is erased with its run, and when the run is recorded anew."""

from typing import NamedTuple

from workflow_copilot.store.database import Tx, now_micros

MAX_A_WORKFLOW = 20
"""How many chains of a workflow's real runs are kept. As many of its tests are, which are counted apart."""
NONE_MICROS = 24 * 3600 * 10**6
"""How long it is believed that a run has no pages. By then the organization may be connected to another Skyvern."""


class RunChain(NamedTuple):
    """A run's chain of pages, or why it has none."""

    run_id: str
    packed: bytes = b""
    """The chain, as `browser.chain.pack` wrote it. It is empty if there is none."""
    why_none: str = ""
    """A clause, such as "Skyvern does not have the run"."""


_CURRENT = "organization = $1 AND run_id {in $2} AND (why_none = '' OR create_time > $3)"


async def find(tx: Tx, organization: str, run_ids: list[str]) -> dict[str, RunChain]:
    sql = f"SELECT run_id, chain, why_none FROM run_chains WHERE {_CURRENT}"
    rows = await tx.all(sql, organization, run_ids, now_micros() - NONE_MICROS)
    return {row["run_id"]: RunChain(row["run_id"], row["chain"], row["why_none"]) for row in rows}


async def without_pages(tx: Tx, organization: str, run_ids: list[str]) -> set[str]:
    """Return those of the runs that are known to have no pages."""
    sql = f"SELECT run_id FROM run_chains WHERE {_CURRENT} AND why_none != ''"
    return {row["run_id"] for row in await tx.all(sql, organization, run_ids, now_micros() - NONE_MICROS)}


async def latest(tx: Tx, organization: str, workflow_id: str, limit: int) -> list[str]:
    """Return the ids of a workflow's latest runs and tests whose pages are stored, newest first."""
    sql = """SELECT r.id FROM run_chains c JOIN runs r ON r.organization = c.organization AND r.id = c.run_id
             WHERE c.organization = $1 AND r.workflow_id = $2 AND c.why_none = ''
             ORDER BY r.create_time DESC, r.id DESC LIMIT $3"""
    return [row["id"] for row in await tx.all(sql, organization, workflow_id, limit)]


async def latest_tests(tx: Tx, organization: str, workflow_id: str, limit: int) -> list[str]:
    """Return the ids of a workflow's latest tests that have pages, newest first."""
    sql = """SELECT r.id FROM run_chains c JOIN runs r ON r.organization = c.organization AND r.id = c.run_id
             JOIN run_bodies b ON b.organization = c.organization AND b.run_id = c.run_id
             WHERE c.organization = $1 AND r.workflow_id = $2 AND c.why_none = '' AND b.tested_yaml IS NOT NULL
             ORDER BY r.create_time DESC, r.id DESC LIMIT $3"""
    return [row["id"] for row in await tx.all(sql, organization, workflow_id, limit)]


async def put(tx: Tx, organization: str, kept: RunChain, content_hash: str) -> bool:
    """Store a run's chain, or that it has none, and erase its workflow's oldest chains beyond the limit.

    Returns False, with nothing stored, if the run is gone or no longer has `content_hash`.
    """
    key = (organization, kept.run_id)
    sql = "SELECT workflow_id, to_backfill, content_hash FROM runs WHERE organization = $1 AND id = $2 {lock}"
    run = await tx.one(sql, *key)
    if run is None or run["content_hash"] != content_hash:
        return False
    sql = """INSERT INTO run_chains (organization, run_id, chain, why_none, create_time) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (organization, run_id) DO UPDATE SET chain = $3, why_none = $4, create_time = $5
             WHERE $4 = '' OR run_chains.why_none != ''"""
    await tx.run(sql, *key, kept.packed, kept.why_none, now_micros())
    sql = """SELECT c.run_id FROM run_chains c JOIN runs r ON r.organization = c.organization AND r.id = c.run_id
             WHERE c.organization = $1 AND coalesce(r.workflow_id, '') = $2 AND r.to_backfill = $3 AND c.why_none = ''
             ORDER BY c.create_time DESC"""
    newest_first = await tx.all(sql, organization, run["workflow_id"] or "", bool(run["to_backfill"]))
    if surplus := [row["run_id"] for row in newest_first[MAX_A_WORKFLOW:]]:
        # Waiting for another run's lock would break the order of locks. The next chain erases what is skipped.
        sql = """DELETE FROM run_chains WHERE organization = $1 AND run_id IN
                     (SELECT id FROM runs WHERE organization = $1 AND id {in $2} {skip_locked})"""
        await tx.run(sql, organization, surplus)
    return True
