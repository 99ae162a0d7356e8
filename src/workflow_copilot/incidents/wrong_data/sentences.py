"""Says what is odd about a run."""

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import Anomaly, AnomalyKind, Run

from .baseline import Deviation


def describe(run: Run, deviations: list[Deviation], redactor: RunRedactor) -> list[Anomaly]:
    kind = AnomalyKind.ANOMALY_KIND_OTHER_FORMAT
    return [
        Anomaly(kind=kind, block_label=one.block_label, description="A field's values look different.")
        for one in deviations
    ]
