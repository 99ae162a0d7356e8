"""The event that shows an edit while its turn runs. Pure, so that workers can run it."""

from workflow_copilot import wire
from workflow_copilot.v1.turn_pb2 import DraftChanged
from workflow_copilot.workflow import WorkflowText
from workflow_copilot.workflow.compare.changes import changes_between
from workflow_copilot.workflow.compare.lines import unified_diff

MAX_BYTES = (64 << 10) - 256  # The rest is for the event's ids and time.


def describe(draft: WorkflowText, users_text: str, before: str) -> bytes:
    """A DraftChanged, serialized."""
    changes = changes_between(draft.changed_to(before).workflow_or_empty, draft.workflow_or_empty)
    event = DraftChanged(unified_diff=unified_diff(users_text, draft.text), changes=wire.changes(changes))
    if event.ByteSize() > MAX_BYTES:
        omit_diff(event)
    if event.ByteSize() > MAX_BYTES:
        omit_changes(event)
    return event.SerializeToString()


def omit_diff(event: DraftChanged) -> None:
    event.unified_diff, event.diff_omitted = "", True


def omit_changes(event: DraftChanged) -> None:
    event.ClearField("changes")
    event.changes_omitted = True
