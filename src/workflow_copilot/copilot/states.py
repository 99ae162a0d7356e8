"""The turn's state machine. Every change of state is looked up here.

A turn comes to rest by writing one closing event, and the change is named after that event.
"""

from workflow_copilot.store.turns import State
from workflow_copilot.v1.turn_pb2 import TurnState

TRANSITIONS: dict[tuple[State, str], State] = {
    ("running", "completed"): "completed",
    ("running", "error"): "failed",
    ("running", "user_action_required"): "paused",
    ("running", "cancelled"): "cancelled",
    ("paused", "cancelled"): "cancelled",
    ("paused", "resume"): "running",
    ("failed", "retry"): "running",
}


def allows(state: State, change: str) -> bool:
    return (state, change) in TRANSITIONS


def to_wire(state: State) -> TurnState.ValueType:
    return TurnState.Value(f"TURN_STATE_{state.upper()}")
