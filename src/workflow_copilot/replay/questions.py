"""When two executions ask the world the same. A label is no part of that, so a renamed block asks as it did."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workflow_copilot.replay.record import CUT
from workflow_copilot.workflow.format.schema import BROWSER_TYPES, LOOP_TYPES
from workflow_copilot.workflow.model.parts import Workflow
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.simulation.world import Question, Request

_READ_METHODS = frozenset(["GET", "HEAD", "OPTIONS"])
_WRITING_TYPES = frozenset(["send_email", "upload_to_s3", "file_upload", "google_sheets_write"])
_SAYS_NOTHING = frozenset(["parameter_keys", "title", "steps"])
_HANDLING = ("timeout", "secret_response_paths", "save_response_as_file")


@dataclass(slots=True)
class Asked:
    """What one execution asks."""

    parts: dict[str, Any]
    """All that it sends or shows: a request's method, URL, headers and body, or else the block's fields."""
    whole: str
    """Those, spelled so that equal parts are equal texts."""
    key: str
    """Likewise, but only what decides the answer."""
    handling: list[Any]
    """For a request, the fields that decide how its block ends, beside the answer."""
    is_write: bool
    uses_page: bool

    @property
    def depends_on_a_cut(self) -> bool:
        return CUT in self.whole


def needs_no_answer(question: Question) -> bool:
    return question.is_worked_out or question.block.type == "wait"


def asked_by(question: Question, workflow: Workflow) -> Asked:
    block, fields = question.block, question.fields
    if request := question.request:
        parts = {"method": request.method, "url": request.url, "headers": request.headers, "body": request.body}
        parts["files"] = fields.get("files") or None
        whole, is_write = spelled(parts), request.method not in _READ_METHODS
        key = whole if is_write else _key_of_a_read(request, fields)
        handling = [fields.get(name) or block.shape.defaults[name] for name in _HANDLING]
        return Asked(parts, whole, key, handling, is_write, uses_page=False)

    defaults = block.shape.defaults
    parts = {name: value for name, value in fields.items() if value is not None and value != defaults.get(name)}
    parts = {name: value for name, value in parts.items() if name not in _SAYS_NOTHING}
    if block.type in LOOP_TYPES:
        parts["loop_variable_reference"] = block.text("loop_variable_reference")
    is_write = block.type in _WRITING_TYPES
    if not is_write and block.type not in ("code", "goto_url") and not block.flag("ignore_workflow_system_prompt"):
        parts["workflow_system_prompt"] = workflow.definition.text("workflow_system_prompt")
    whole = spelled(parts)
    inputs = [_input(workflow, key, value) for key, value in question.inputs.items()]
    return Asked(parts, whole, spelled([block.type, whole, inputs]), [], is_write, block.type in BROWSER_TYPES)


def _key_of_a_read(request: Request, fields: Mapping[str, Any]) -> str:
    url = request.url if isinstance(request.url, str) else spelled(request.url)
    return f"{request.method} {fields.get('follow_redirects') is False} {url}"


def _input(workflow: Workflow, key: str, value: Any) -> Any:
    """A stored secret goes by where it is stored: a sign-in with another credential is another question."""
    parameter = workflow.by_key.get(key)
    if parameter and parameter.type != "workflow" and isinstance(value, Unknown) and value.is_secret:
        return {name: item for name, item in parameter.data.items() if item and name not in ("key", "description")}
    return value


def _spell_unknown(value: Any) -> Any:
    """One secret is like any other in the same place."""
    if not isinstance(value, Unknown):
        return str(value)
    return ["secret", value.pieces] if value.is_secret else ["unknown", value.pieces, value.text, value.reason]


_encode = json.JSONEncoder(sort_keys=True, default=_spell_unknown, check_circular=False).encode


def spelled(value: Any) -> str:
    try:
        return _encode(value)
    except TypeError:  # Keys of several types cannot be sorted.
        return json.dumps(value, default=_spell_unknown, skipkeys=True)
