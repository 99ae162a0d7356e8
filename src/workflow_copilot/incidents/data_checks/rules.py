"""Gives a run that breaks an `always` rule its cause, so that each rule has one incident.

A muted rule ranks after the other rules and after wrong data, so that it hides neither.
"""

import hashlib
from dataclasses import dataclass

from workflow_copilot.incidents.data_checks.judging import NeedsWorker
from workflow_copilot.proof.rules.stored import check_run
from workflow_copilot.resources import Resources
from workflow_copilot.runs.causes import SHOWN_CHARS, Cause
from workflow_copilot.store import Tx, incidents
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Anomaly, IncidentKind, Run


@dataclass
class BrokenRules:
    """The rules that one completed run breaks. They are checked only once its workflow is known to have any."""

    resources: Resources
    organization: str
    run: Run
    _anomalies: list[Anomaly] | None = None

    async def cause(self, tx: Tx) -> tuple[Cause | None, bool]:
        """Name the first rule that the run breaks, and tell whether its incident is muted. Raises NeedsWorker.

        A run is in at most one incident. So muted rules come last, or they would hide the others.
        """
        if self._anomalies is None:
            raise NeedsWorker(self._check)
        for anomaly in self._anomalies:
            cause = self._cause_of(anomaly, self._anomalies)
            row = await incidents.find_by_fingerprint(tx, self.organization, self.run.workflow_id, cause.fingerprint)
            if not row or row.incident.state != incidents.MUTED:
                return cause, False
        return (self._cause_of(self._anomalies[0], self._anomalies), True) if self._anomalies else (None, False)

    @staticmethod
    def _cause_of(first: Anomaly, anomalies: list[Anomaly]) -> Cause:
        return Cause(
            f"rule:{hashlib.sha256(first.rule.encode()).hexdigest()[:32]}",
            one_line(first.description, SHOWN_CHARS),
            IncidentKind.INCIDENT_KIND_BROKEN_RULE,
            first.block_label,
            (first, *(other for other in anomalies if other is not first)),
        )

    async def _check(self) -> None:
        self._anomalies = await check_run(self.resources, self.organization, self.run)
