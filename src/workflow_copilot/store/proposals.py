"""Proposals. The body never changes; the state and the decision are kept beside it."""

from workflow_copilot.errors import not_found
from workflow_copilot.store.database import Row, Tx, now_micros, timestamp
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState


def state_name(state: ProposalState.ValueType) -> str:
    return ProposalState.Name(state).removeprefix("PROPOSAL_STATE_").lower()


def _proposal(row: Row) -> Proposal:
    proposal = Proposal.FromString(row["body"] + row["decision"])  # Concatenated messages merge.
    proposal.state = ProposalState.Value(f"PROPOSAL_STATE_{row['state'].upper()}")
    return proposal


async def get(tx: Tx, organization: str, proposal_id: str) -> Proposal:
    row = await tx.one("SELECT * FROM proposals WHERE organization = $1 AND id = $2", organization, proposal_id)
    if row is None:
        raise not_found("proposal", proposal_id)
    return _proposal(row)


async def pending(tx: Tx, chat_id: str) -> Proposal | None:
    row = await tx.one("SELECT * FROM proposals WHERE chat_id = $1 AND state = 'pending'", chat_id)
    return _proposal(row) if row else None


async def states(tx: Tx, proposal_ids: list[str]) -> dict[str, str]:
    rows = await tx.all("SELECT id, state FROM proposals WHERE id {in $1}", proposal_ids) if proposal_ids else []
    return {row["id"]: row["state"] for row in rows}


async def supersede_pending(tx: Tx, chat_id: str) -> None:
    await tx.run("UPDATE proposals SET state = 'superseded' WHERE chat_id = $1 AND state = 'pending'", chat_id)


async def add(tx: Tx, organization: str, proposal: Proposal) -> None:
    """Store `proposal` as its chat's pending one."""
    await supersede_pending(tx, proposal.chat_id)
    await tx.run(
        """INSERT INTO proposals (id, organization, chat_id, state, decision, body)
           VALUES ($1, $2, $3, 'pending', $4, $5)""",
        *(proposal.proposal_id, organization, proposal.chat_id, b"", proposal.SerializeToString()),
    )


async def decide(tx: Tx, proposal_id: str, state: ProposalState.ValueType, actor: str, version: int = 0) -> Proposal:
    """Returns the fields that changed."""
    decision = Proposal(state=state, decide_time=timestamp(now_micros()), decide_actor=actor, accepted_version=version)
    await tx.run(
        "UPDATE proposals SET state = $2, decision = $3 WHERE id = $1",
        *(proposal_id, state_name(state), decision.SerializeToString()),
    )
    return decision
