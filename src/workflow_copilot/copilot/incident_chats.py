"""Ties a new turn's chat to the incident that the turn is about, in the transaction that admits the turn."""

from workflow_copilot.caller import Caller
from workflow_copilot.copilot.checkpoint import Request
from workflow_copilot.store import Tx, incidents
from workflow_copilot.store.organizations import DAILY_FIX_LIMIT
from workflow_copilot.v1.event_pb2 import IncidentChange


class FixNotDue(Exception):
    """Meanwhile the incident got a chat, or was muted or resolved."""


class FixesSpent(Exception):
    """The organization has started its limit of fixes for this UTC day."""


async def attach(tx: Tx, caller: Caller, request: Request, chat_id: str) -> None:
    """An incident keeps its first chat. Raising takes the turn back, so an incident starts at most one."""
    row = await incidents.get(tx, caller.org, request.incident_id, lock=True)
    if request.unattended:
        if not row.fix_due:
            raise FixNotDue
        limit = caller.organization.daily_fix_limit
        if await incidents.count_fix(tx, caller.org) > (DAILY_FIX_LIMIT if limit is None else limit):
            raise FixesSpent
    if not row.incident.chat_id:
        row.incident.chat_id, row.fix_due = chat_id, False
        await incidents.save(tx, row)
        await incidents.log_change(tx, row, IncidentChange.INCIDENT_CHANGE_CHAT_STARTED, caller.author)
