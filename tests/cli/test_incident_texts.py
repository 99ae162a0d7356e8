"""What `incidents` and `rerun` leave unsaid."""

from workflow_copilot.cli import incident_text, rerun_text
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import Workflow


def test_a_resolved_incident_asks_for_no_fix():
    def asks(state):
        incident = pb.Incident(kind=pb.INCIDENT_KIND_FELL_BACK, state=state)
        incident.explanation.next_step = "Fix the code."
        return any("Fix the code." in line for line in incident_text.describe(incident, Workflow()))

    assert asks(pb.INCIDENT_STATE_OPEN) and not asks(pb.INCIDENT_STATE_RESOLVED)


def test_each_write_is_told_once():
    rerun = pb.Rerun(run_id="wr_1", state=pb.RERUN_STATE_HELD, held=True)
    rerun.effects.add(block_label="book", description="POST /entries", repeated=True)
    rerun.effects.add(block_label="log", description="POST /log")
    rerun.holds.add(block_label="book", description="It sent POST /entries.")
    assert list(rerun_text.describe(rerun))[1:] == [
        "  Had done: POST /log (block log)",
        "  Held:     It sent POST /entries.",
    ]
