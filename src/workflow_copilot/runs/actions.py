"""What Skyvern did in the browser, from the blocks of a timeline. A field of another type counts as empty."""

from collections.abc import Iterable

from workflow_copilot.json_input import Json
from workflow_copilot.runs import page
from workflow_copilot.runs.record import MAX_ACTIONS, MAX_PASSWORD_CHARS, MAX_PASSWORDS
from workflow_copilot.text import clip
from workflow_copilot.v1.activity_pb2 import PageAction
from workflow_copilot.workflow.secrets.redact import REDACTED

TEXT_CHARS = 5000
"""Far more than is shown, so that a secret in what is shown is whole, and can be recognized."""


def tried(block: Json) -> list[PageAction]:
    """The block's last actions, oldest first."""
    return [
        PageAction(
            action_type=_text(action.get("action_type")),
            status=_text(action.get("status")),
            element=clip(page.element_line(element), TEXT_CHARS) if (element := _element(action)) else "",
            text=_shown_text(action),
            reasoning=_text(action.get("reasoning")),
            response=_text(action.get("response")),
        )
        for action in _actions(block)[-MAX_ACTIONS:]
    ]


def typed_passwords(blocks: Iterable[Json]) -> list[str]:
    typed = (_typed(action) for block in blocks for action in _actions(block) if _is_password(action, block))
    return list(dict.fromkeys(text[:MAX_PASSWORD_CHARS] for text in typed if text))[-MAX_PASSWORDS:]


def final_address(block: Json) -> str:
    """Skyvern notes it only for a code block."""
    return _text(block.get("final_url"))


def last_address(block: Json) -> str:
    """Where the block last acted, or else where it began. That action may have led elsewhere."""
    addresses = [block.get("url"), *(_element(action).get("page_url") for action in _actions(block))]
    return next(filter(None, map(_text, reversed(addresses))), "")


def _is_password(action: Json, block: Json) -> bool:
    if element := _element(action):
        return page.is_password_field(page.attributes_of(element))
    return block.get("block_type") == "login"  # An engine that works from screenshots names no element.


def _shown_text(action: Json) -> str:
    if not (typed := _typed(action)):
        option = action.get("option")
        return _text(option.get("label") or option.get("value")) if isinstance(option, dict) else ""
    element = _element(action)
    return typed if element and not page.is_password_field(page.attributes_of(element)) else REDACTED


def _actions(block: Json) -> list[Json]:
    actions = block.get("actions")
    return [action for action in reversed(actions) if isinstance(action, dict)] if isinstance(actions, list) else []


def _element(action: Json) -> Json:
    element = action.get("skyvern_element_data")
    return element if isinstance(element, dict) and "tagName" in element else {}


def _typed(action: Json) -> str:
    return _text(action.get("text"))


def _text(value: object) -> str:
    return clip(value, TEXT_CHARS).encode(errors="replace").decode() if isinstance(value, str) else ""
