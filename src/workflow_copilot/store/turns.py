"""Turns, with their leases, checkpoints and events. `leases` explains how a turn passes between replicas."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from workflow_copilot.errors import not_found
from workflow_copilot.store import leases
from workflow_copilot.store.database import Row, Tx, new_id, now_micros
from workflow_copilot.v1.turn_pb2 import Turn, TurnEvent, TurnState, TurnSteps

State = Literal["running", "paused", "completed", "failed", "cancelled"]


def state_to_wire(state: State) -> TurnState.ValueType:
    return TurnState.Value(f"TURN_STATE_{state.upper()}")


class EndedLease(IntEnum):
    """Special values of `lease_until` that say why a lease ended early. Read as times, both have passed."""

    HANDED_OVER = 0
    HOLDER_DEAD = 1


@dataclass(frozen=True, slots=True)
class TurnRow:
    """A stored turn. The `turns` table explains each column."""

    id: str
    organization: str
    chat_id: str
    request_hash: str
    base_proposal_id: str
    state: State
    epoch: int
    crashes: int
    create_time: int
    retain_from: int | None
    rest_sequence: int
    outcome: bytes | None

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def events_expired(self) -> bool:
        return not self.is_open and self.retain_from is None


_NOT_NEWER = "NOT EXISTS (SELECT 1 FROM checkpoints WHERE turn_id = turns.id AND schema_version > {schema_version})"
_CAN_BE_TAKEN_OVER = f"state = 'running' AND {_NOT_NEWER}"
_COLUMNS = [field.name for field in dataclasses.fields(TurnRow)]


def _turn(row: Row | None) -> TurnRow:
    assert row is not None
    return TurnRow(*(row[column] for column in _COLUMNS))


async def create(
    tx: Tx, organization: str, chat_id: str, request_id: str, request_hash: str, base_proposal_id: str, lease_ms: int
) -> TurnRow:
    """Store a new running turn, whose lease this replica holds."""
    sql = """INSERT INTO turns (id, organization, chat_id, request_id, request_hash, base_proposal_id, state, epoch,
                                lease_until, crashes, create_time, rest_sequence)
             VALUES ($1, $2, $3, $4, $5, $6, 'running', 1, {now} + $7, 0, $8, 0) RETURNING *"""
    row = await tx.one(
        sql,
        new_id("turn"),
        organization,
        chat_id,
        request_id or None,
        request_hash,
        base_proposal_id,
        lease_ms,
        now_micros(),
    )
    return _turn(row)


async def get(tx: Tx, organization: str, turn_id: str, *, lock: bool = False) -> TurnRow:
    sql = "SELECT * FROM turns WHERE organization = $1 AND id = $2" + (" {lock}" if lock else "")
    row = await tx.one(sql, organization, turn_id)
    if row is None:
        raise not_found("turn", turn_id)
    return _turn(row)


async def find_by_request(tx: Tx, organization: str, request_id: str) -> TurnRow | None:
    row = await tx.one("SELECT * FROM turns WHERE organization = $1 AND request_id = $2", organization, request_id)
    return _turn(row) if row else None


async def add_pause_answer(tx: Tx, turn: TurnRow, request_id: str, request_hash: str) -> None:
    """Store which call answered the pause that the turn is at."""
    sql = """INSERT INTO pause_answers (organization, request_id, request_hash, turn_id, sequence)
             VALUES ($1, $2, $3, $4, $5)"""
    await tx.run(sql, turn.organization, request_id, request_hash, turn.id, turn.rest_sequence)


async def find_pause_answer(tx: Tx, organization: str, request_id: str) -> tuple[int, str] | None:
    """Find the sequence number of the pause that was answered with this request id, and the hash of that request."""
    sql = "SELECT sequence, request_hash FROM pause_answers WHERE organization = $1 AND request_id = $2"
    row = await tx.one(sql, organization, request_id)
    return (row["sequence"], row["request_hash"]) if row else None


async def count_running(tx: Tx, organization: str) -> int:
    sql = "SELECT count(*) AS turns FROM turns WHERE organization = $1 AND state = 'running'"
    row = await tx.one(sql, organization)
    return row["turns"] if row else 0


async def set_running(tx: Tx, turn_id: str, base_proposal_id: str, lease_ms: int) -> TurnRow:
    """Set a paused or failed turn running again, under a new lease that this replica holds."""
    sql = """UPDATE turns SET state = 'running', epoch = epoch + 1, lease_until = {now} + $3, crashes = 0,
                              base_proposal_id = $2, retain_from = NULL, outcome = NULL WHERE id = $1 RETURNING *"""
    row = await tx.one(sql, turn_id, base_proposal_id, lease_ms)
    return _turn(row)


async def set_resting(tx: Tx, turn_id: str, state: State, sequence: int, outcome: Turn) -> None:
    """Store that a turn has paused or ended. `sequence` is the number of the event that announces this."""
    ended = None if state == "paused" else now_micros()
    if ended:
        outcome.end_time.FromMicroseconds(ended)
    sql = """UPDATE turns SET state = $2, epoch = epoch + 1, rest_sequence = $3, retain_from = $4, outcome = $5
             WHERE id = $1"""
    await tx.run(sql, turn_id, state, sequence, ended, outcome.SerializeToString())


async def epochs(tx: Tx, turn_ids: list[str]) -> dict[str, int]:
    return {row["id"]: row["epoch"] for row in await tx.all("SELECT id, epoch FROM turns WHERE id {in $1}", turn_ids)}


async def lock_available(tx: Tx, turn_ids: list[str]) -> dict[str, int]:
    """Lock the turns, skipping any that are locked already, and return the epoch (lease token) of each by its id."""
    rows = await tx.all("SELECT id, epoch FROM turns WHERE id {in $1} {skip_locked}", turn_ids)
    return {row["id"]: row["epoch"] for row in rows}


async def renew_leases(tx: Tx, held: dict[str, int], lease_ms: int) -> list[str]:
    """Renew the leases in `held`, a map from turn id to our epoch (lease token). Returns the ids that were renewed."""
    ours = [turn_id for turn_id, epoch in (await lock_available(tx, list(held))).items() if held[turn_id] == epoch]
    await tx.run("UPDATE turns SET lease_until = {now} + $2 WHERE id {in $1}", ours, lease_ms)
    return ours


async def hand_over(tx: Tx, held: dict[str, int]) -> None:
    """Release the leases in `held`, so that another replica takes the turns over at once."""
    sql = "UPDATE turns SET lease_until = $3, epoch = epoch + 1 WHERE id = $1 AND epoch = $2"
    await tx.run_many(sql, [(turn_id, epoch, EndedLease.HANDED_OVER) for turn_id, epoch in sorted(held.items())])


async def end_all_leases(tx: Tx) -> None:
    """End every running turn's lease. Only a process that has the database to itself may call this."""
    sql = "UPDATE turns SET lease_until = $1 WHERE state = 'running' AND lease_until != $2"
    await tx.run(sql, EndedLease.HOLDER_DEAD, EndedLease.HANDED_OVER)


async def any_lease_ended(tx: Tx) -> bool:
    """Return whether `claim` would find a turn, without the cost of a write transaction."""
    return await tx.one(f"SELECT 1 FROM turns WHERE {leases.ENDED} AND {_CAN_BE_TAKEN_OVER} LIMIT 1") is not None


async def claim(tx: Tx, limit: int, lease_ms: int) -> list[TurnRow]:
    """Take over running turns whose lease has ended. That counts as a crash, unless the turn was handed over."""
    crashed = f"CASE WHEN lease_until = {EndedLease.HANDED_OVER} THEN 0 ELSE 1 END"
    changes = f"epoch = epoch + 1, crashes = crashes + {crashed}"
    rows = await leases.claim_batch(tx, "turns", _CAN_BE_TAKEN_OVER, limit, lease_ms, also_set=changes)
    return [_turn(row) for row in rows]


async def require_not_newer(tx: Tx, turn_id: str) -> None:
    """Refuse to go on with a turn whose checkpoint a newer release has saved."""
    if not await tx.one(f"SELECT 1 FROM turns WHERE id = $1 AND {_NOT_NEWER}", turn_id):
        raise leases.newer_work_error()


async def reset_crashes(tx: Tx, turn_id: str) -> None:
    await tx.run("UPDATE turns SET crashes = 0 WHERE id = $1", turn_id)


async def save_checkpoint(tx: Tx, turn: TurnRow, body: bytes) -> None:
    sql = """INSERT INTO checkpoints (turn_id, organization, body, schema_version) VALUES ($1, $2, $3, {schema_version})
             ON CONFLICT (turn_id) DO UPDATE SET body = excluded.body, schema_version = excluded.schema_version"""
    await tx.run(sql, turn.id, turn.organization, body)


async def find_checkpoint(tx: Tx, turn_id: str) -> bytes | None:
    row = await tx.one("SELECT body FROM checkpoints WHERE turn_id = $1", turn_id)
    return bytes(row["body"]) if row else None


async def load_checkpoint(tx: Tx, turn_id: str) -> bytes:
    if (body := await find_checkpoint(tx, turn_id)) is None:
        raise not_found("turn", turn_id)
    return body


async def delete_checkpoint(tx: Tx, turn_id: str) -> None:
    await tx.run("DELETE FROM checkpoints WHERE turn_id = $1", turn_id)


async def add_events(tx: Tx, events: Sequence[tuple[str, TurnEvent]]) -> None:
    """Store events, each paired with its organization. The caller must hold the turns' locks."""
    sql = "INSERT INTO events (turn_id, sequence, organization, body) VALUES ($1, $2, $3, $4)"
    await tx.run_many(
        sql,
        [(event.turn_id, event.sequence, organization, event.SerializeToString()) for organization, event in events],
    )
    await tx.notify([event.turn_id for _, event in events if event.sequence > 1])  # Nobody waits for a first event.


async def events_after(tx: Tx, turn_id: str, sequence: int, limit: int = 2**31) -> list[TurnEvent]:
    sql = "SELECT body FROM events WHERE turn_id = $1 AND sequence > $2 ORDER BY sequence LIMIT $3"
    return [TurnEvent.FromString(row["body"]) for row in await tx.all(sql, turn_id, sequence, limit)]


async def last_sequence(tx: Tx, turn: TurnRow) -> int:
    if turn.state != "running":
        return turn.rest_sequence
    row = await tx.one("SELECT max(sequence) AS sequence FROM events WHERE turn_id = $1", turn.id)
    return row["sequence"] if row else 0


async def mark_expired(tx: Tx, ended_before: int, limit: int) -> list[TurnRow]:
    """Mark up to `limit` turns that ended before that time as expired. Call `replace_log` for each one returned."""
    sql = """UPDATE turns SET retain_from = NULL
             WHERE id IN (SELECT id FROM turns WHERE retain_from < $1 LIMIT $2 {skip_locked}) RETURNING *"""
    rows = await tx.all(sql, ended_before, limit)
    return [_turn(row) for row in rows]


async def replace_log(tx: Tx, turn: TurnRow, steps: TurnSteps) -> None:
    """Replace an expired turn's events and checkpoint with `steps`, a compact summary of those events."""
    sql = "INSERT INTO turn_steps (turn_id, organization, body) VALUES ($1, $2, $3)"
    await tx.run(sql, turn.id, turn.organization, steps.SerializeToString())
    await tx.run("DELETE FROM events WHERE turn_id = $1", turn.id)
    await delete_checkpoint(tx, turn.id)


async def load_steps(tx: Tx, turn_id: str) -> TurnSteps | None:
    """Return the summary that `replace_log` stored for a turn, or None if its events have not expired."""
    row = await tx.one("SELECT body FROM turn_steps WHERE turn_id = $1", turn_id)
    return TurnSteps.FromString(row["body"]) if row else None
