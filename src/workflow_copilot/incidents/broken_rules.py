"""Gives a run that breaks an `always` rule its cause, so that each rule has one incident."""

import hashlib

from workflow_copilot.incidents.causes import SHOWN_CHARS, Cause
from workflow_copilot.proof.rules.stored import check_run
from workflow_copilot.resources import Resources
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import IncidentKind, Run


async def find_broken_rule(resources: Resources, organization: str, run: Run) -> Cause | None:
    """A run is in at most one incident: that of the first rule which it breaks. Its anomalies name them all."""
    if not (anomalies := await check_run(resources, organization, run)):
        return None
    first = anomalies[0]
    return Cause(
        f"rule:{hashlib.sha256(first.rule.encode()).hexdigest()[:32]}",
        one_line(first.description, SHOWN_CHARS),
        IncidentKind.INCIDENT_KIND_BROKEN_RULE,
        first.block_label,
        tuple(anomalies),
    )
