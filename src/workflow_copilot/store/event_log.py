"""Each organization's event log: a numbered record of changes, such as a published workflow, that clients can follow.

An event is written without a sequence number, in the transaction that causes it, and is numbered after that has
committed. A number taken inside the transaction would either commit out of order, so that a reader skips it, or make
the organization's writers wait for one another's commits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from workflow_copilot.store.database import Tx, now_micros
from workflow_copilot.v1.event_pb2 import Event

NUMBERED_AT_ONCE = 500


@dataclass(frozen=True)
class Author:
    """The person and the API key that caused an event. `Author()` is the service itself."""

    actor: str = ""
    key_id: str = ""


async def append(tx: Tx, organization: str, author: Author, event: Event) -> None:
    """Write an event. First lock the row that it is about, so that the events about one row keep their order."""
    signed = Event(actor=author.actor, key_id=author.key_id)
    signed.MergeFrom(event)
    sql = "INSERT INTO event_log (organization, create_time, body) VALUES ($1, $2, $3)"
    await tx.run(sql, organization, now_micros(), signed.SerializeToString())


async def organizations_to_number(tx: Tx) -> list[str]:
    """List the organizations that have events without a sequence number."""
    rows = await tx.all("SELECT DISTINCT organization FROM event_log WHERE sequence IS NULL")
    return [row["organization"] for row in rows]


async def newest_unnumbered(tx: Tx, organization: str, up_to_id: int) -> int:
    """Return the row id of the newest event up to `up_to_id` that has no sequence number, or 0."""
    sql = "SELECT max(id) AS id FROM event_log WHERE organization = $1 AND sequence IS NULL AND id <= $2"
    (row,) = await tx.all(sql, organization, up_to_id)
    return row["id"] or 0


async def assign_sequences(tx: Tx, organization: str) -> int:
    """Number a batch of the committed events. Returns how many, which is 0 if another replica is doing so."""
    if not await last_sequences(tx, [organization]):
        await tx.run(  # An organization that was deleted just now has no events, and so gets no new row.
            """INSERT INTO event_log_heads SELECT organization, 0 FROM event_log
               WHERE organization = $1 AND sequence IS NULL LIMIT 1 ON CONFLICT DO NOTHING""",
            organization,
        )
    head = await tx.one("SELECT last_sequence FROM event_log_heads WHERE organization = $1 {skip_locked}", organization)
    if head is None:
        return 0
    sql = "SELECT id FROM event_log WHERE organization = $1 AND sequence IS NULL ORDER BY id LIMIT $2"
    rows = await tx.all(sql, organization, NUMBERED_AT_ONCE)
    if rows:
        numbered = [(row["id"], sequence) for sequence, row in enumerate(rows, head["last_sequence"] + 1)]
        await tx.run_many("UPDATE event_log SET sequence = $2 WHERE id = $1", numbered)
        sql = "UPDATE event_log_heads SET last_sequence = last_sequence + $2 WHERE organization = $1"
        await tx.run(sql, organization, len(rows))
    return len(rows)


async def last_sequences(tx: Tx, organizations: Sequence[str]) -> dict[str, int]:
    """Return each organization's last sequence number. One that has never had a numbered event is left out."""
    rows = await tx.all("SELECT * FROM event_log_heads WHERE organization {in $1}", list(organizations))
    return {row["organization"]: row["last_sequence"] for row in rows}


async def valid_cursors(tx: Tx, organization: str) -> range:
    """Return the sequence numbers after which a reader can resume without missing an expired event."""
    last = (await last_sequences(tx, [organization])).get(organization, 0)
    sql = "SELECT sequence FROM event_log WHERE organization = $1 AND sequence > 0 ORDER BY sequence LIMIT 1"
    oldest = await tx.one(sql, organization)
    return range(oldest["sequence"] - 1 if oldest else last, last + 1)


async def list_after(tx: Tx, organization: str, cursor: int, limit: int) -> list[Event]:
    sql = "SELECT * FROM event_log WHERE organization = $1 AND sequence > $2 ORDER BY sequence LIMIT $3"
    events = []
    for row in await tx.all(sql, organization, cursor, limit):
        event = Event.FromString(row["body"])
        event.sequence = row["sequence"]
        event.create_time.FromMicroseconds(row["create_time"])
        events.append(event)
    return events


async def expire(tx: Tx, before_micros: int, limit: int) -> int:
    """Erase about `limit` old events, and return how many. A log loses only its oldest events, so it gets no gap."""
    sql = """SELECT organization, sequence FROM event_log
             WHERE create_time < $1 AND sequence IS NOT NULL ORDER BY create_time LIMIT $2"""
    old = await tx.all(sql, before_micros, limit)
    newest = {row["organization"]: row["sequence"] for row in sorted(old, key=lambda row: row["sequence"])}
    await tx.run_many("DELETE FROM event_log WHERE organization = $1 AND sequence <= $2", sorted(newest.items()))
    return len(old)
