"""Proposals. The state and the decision have their own columns, so that deciding does not rewrite the large body."""

from workflow_copilot.errors import not_found
from workflow_copilot.store import event_log, incidents, usage
from workflow_copilot.store.database import Row, Tx, now_micros, timestamp
from workflow_copilot.store.event_log import Author
from workflow_copilot.v1.event_pb2 import Event, ProposalDecided, ProposalMade
from workflow_copilot.v1.proposal_pb2 import Proposal, ProposalState


def state_name(state: ProposalState.ValueType) -> str:
    return ProposalState.Name(state).removeprefix("PROPOSAL_STATE_").lower()


def _proposal(row: Row) -> Proposal:
    proposal = Proposal.FromString(row["body"] + row["decision"])  # Protobuf merges concatenated messages.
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
    """Return each proposal's state, by its id."""
    rows = await tx.all("SELECT id, state FROM proposals WHERE id {in $1}", proposal_ids) if proposal_ids else []
    return {row["id"]: row["state"] for row in rows}


async def supersede_pending(tx: Tx, chat_id: str, author: Author) -> None:
    sql = "UPDATE proposals SET state = 'superseded' WHERE chat_id = $1 AND state = 'pending' RETURNING id"
    if row := await tx.one(sql, chat_id):
        state = ProposalState.PROPOSAL_STATE_SUPERSEDED
        await _log_decision(tx, author, ProposalDecided(proposal_id=row["id"], chat_id=chat_id, state=state))


async def add(tx: Tx, organization: str, proposal: Proposal, author: Author) -> None:
    """Store `proposal` as its chat's pending one, which supersedes any other."""
    await supersede_pending(tx, proposal.chat_id, author)
    sql = """INSERT INTO proposals (id, organization, chat_id, state, decision, body)
             VALUES ($1, $2, $3, 'pending', $4, $5)"""
    await tx.run(sql, proposal.proposal_id, organization, proposal.chat_id, b"", proposal.SerializeToString())
    await incidents.note_proposal(tx, proposal.chat_id, is_new=True)
    made = ProposalMade(proposal_id=proposal.proposal_id, chat_id=proposal.chat_id, turn_id=proposal.turn_id)
    await event_log.append(tx, organization, author, Event(workflow_id=proposal.workflow_id, proposal_made=made))


async def rebase(tx: Tx, proposal: Proposal) -> None:
    """Replace a pending proposal with the result of merging it onto a newer version."""
    await tx.run("UPDATE proposals SET body = $2 WHERE id = $1", proposal.proposal_id, proposal.SerializeToString())


async def decide(
    tx: Tx, proposal_id: str, state: ProposalState.ValueType, author: Author, version: int = 0, auto: bool = False
) -> Proposal:
    """Accept or reject a proposal, and return a Proposal with only the fields that this changed.

    `version` is the workflow version that an accepted proposal became.
    """
    now = timestamp(now_micros())
    decision = Proposal(
        state=state, decide_time=now, decide_actor=author.actor, accepted_version=version, auto_accepted=auto
    )
    sql = "UPDATE proposals SET state = $2, decision = $3 WHERE id = $1 RETURNING organization, chat_id"
    (row,) = await tx.all(sql, proposal_id, state_name(state), decision.SerializeToString())
    decided = ProposalDecided(
        proposal_id=proposal_id, chat_id=row["chat_id"], state=state, accepted_version=version, auto_accepted=auto
    )
    await _log_decision(tx, author, decided)
    if state == ProposalState.PROPOSAL_STATE_ACCEPTED:
        await usage.count(tx, row["organization"], "accepted_proposals")
    return decision


async def _log_decision(tx: Tx, author: Author, decided: ProposalDecided) -> None:
    (chat,) = await tx.all("SELECT organization, workflow_id FROM chats WHERE id = $1", decided.chat_id)
    await incidents.note_proposal(tx, decided.chat_id, is_new=False)
    event = Event(workflow_id=chat["workflow_id"], proposal_decided=decided)
    await event_log.append(tx, chat["organization"], author, event)
