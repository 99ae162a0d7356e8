"""What sets a run beside its workflow and that workflow's other runs, for the model. Pure, for workers."""

import json

from google.protobuf.json_format import MessageToDict

from workflow_copilot.runs.record import status_name
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import Incident, Run
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.compare.lines import unified_diff
from workflow_copilot.workflow.secrets.in_workflow import Secrets

DIFF_CHARS = 6000
_SHOWN = (
    "run_count",
    "first_time",
    "last_time",
    "sample_run_ids",
    "last_good_run_id",
    "version_change",
    "shape_changes",
    "failure_category",
)


def missing_labels(labels: set[str], text: str) -> set[str]:
    """Of a text that has no readable blocks, nothing can be said."""
    present = {block.label for block in read_or_empty(text).blocks}
    return labels - present if present else set()


def incident_overview(incident: Incident, good_text: str | None, failed_text: str | None) -> str:
    """The texts are those that the last good run and the latest failure ran, where they are known."""
    fields = MessageToDict(incident, preserving_proto_field_name=True)
    parts = [json.dumps({name: fields[name] for name in _SHOWN if name in fields}, ensure_ascii=False)]
    if good_text and failed_text and (diff := unified_diff(Secrets(good_text).redacted, Secrets(failed_text).redacted)):
        parts += ["From the version of the last good run to the version that failed:", clip(diff, DIFF_CHARS)]
    return "\n".join(parts)


def run_line(header: Run) -> str:
    """It quotes no error, since only a whole run tells which secrets that may hold."""
    facts = {
        "run_id": header.run_id,
        "status": status_name(header.status),
        "ended": header.end_time.ToJsonString() if header.HasField("end_time") else "",
        "version": header.workflow_version,
        "failed_block": header.failed_block_label,
        "test": header.copilot_test,
    }
    return json.dumps({name: value for name, value in facts.items() if value}, ensure_ascii=False)
