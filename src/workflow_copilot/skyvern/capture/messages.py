"""Says how the recorder's work shows in a timeline, and tells the actions that carry pages from a block's own."""

import re

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.lenient import as_list, as_mapping, as_text
from workflow_copilot.workflow.model.last_page import CARRIER

LAST_TRY_MS = 501
"""The time that an action gets once the recorder has waited out its timeout. No author would choose this number."""
SECRET = re.compile(r"__stored\(([\w.]*)(?:#\d+)?\)__")
"""What stands for a secret that Skyvern stores. It names the variable, such as `login.password`, if that is known."""


def messages_of(block: Json) -> list[str]:
    """List what a block of a timeline sent."""
    actions = filter(_is_carrier, map(as_mapping, as_list(block.get("actions"))))
    return [as_text(as_mapping(action.get("option")).get("value")) for action in actions]


def own_actions(actions: list[Json]) -> list[Json]:
    """Return a block's actions, oldest first, as they would have been without a recorder."""
    if not any(map(_is_carrier, actions)):
        return actions
    own = [action for action in actions if not _is_carrier(action)]
    # Skyvern notes a failure once more if the failed call was not the block's last.
    if len(own) > 1 and own[-1].get("action_type") == "null_action" and own[-2].get("status") == "failed":
        own.pop()
    return [
        one | {"response": as_text(one.get("response")).replace(f"Timeout {LAST_TRY_MS}ms", "Timeout")} for one in own
    ]


def _is_carrier(action: Json) -> bool:
    return action.get("action_type") == "select_option" and action.get("element_id") == CARRIER
