"""Gives a run that breaks an `always` rule its cause, so that each rule has one incident."""

import hashlib
from dataclasses import dataclass

from workflow_copilot.incidents.data_checks.judging import NeedsWorker
from workflow_copilot.proof.rules.stored import check_run
from workflow_copilot.resources import Resources
from workflow_copilot.runs.causes import SHOWN_CHARS, Cause
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Anomaly, IncidentKind, Run


@dataclass
class BrokenRules:
    """The rules that one completed run breaks. They are checked only once its workflow is known to have any."""

    resources: Resources
    organization: str
    run: Run
    _anomalies: list[Anomaly] | None = None

    def cause(self) -> Cause | None:
        """A run is in at most one incident, so this names the first rule that it breaks. Raises NeedsWorker."""
        if self._anomalies is None:
            raise NeedsWorker(self._check)
        if not self._anomalies:
            return None
        first = self._anomalies[0]
        return Cause(
            f"rule:{hashlib.sha256(first.rule.encode()).hexdigest()[:32]}",
            one_line(first.description, SHOWN_CHARS),
            IncidentKind.INCIDENT_KIND_BROKEN_RULE,
            first.block_label,
            tuple(self._anomalies),
        )

    async def _check(self) -> None:
        self._anomalies = await check_run(self.resources, self.organization, self.run)
