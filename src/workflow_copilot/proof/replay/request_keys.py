"""Makes the keys by which a replay looks up the recorded response to each request.

A request here is anything that a block asks of the outside: an HTTP request, a browser step or a prompt. The block's
label is no part of the key, so a renamed block still finds its responses.
"""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from workflow_copilot.proof.replay.record import TRUNCATED
from workflow_copilot.workflow.format.schema import LOOP_TYPES, Role, Shape, fields_with
from workflow_copilot.workflow.format.values import as_integer
from workflow_copilot.workflow.model.blocks import BROWSER_TYPES, types_with
from workflow_copilot.workflow.model.blocks.effects import READ_METHODS, is_page_code
from workflow_copilot.workflow.model.blocks.row import Trait
from workflow_copilot.workflow.model.code import syntax
from workflow_copilot.workflow.model.code.results import returned_fields
from workflow_copilot.workflow.model.parts import Block, Workflow
from workflow_copilot.workflow.simulation.unknown import Unknown
from workflow_copilot.workflow.simulation.world import Question, Request

RenamedVariables = tuple[tuple[str, str], ...]
"""The variables that were renamed, each as its new name and its old one."""

_WRITING_TYPES = types_with(Trait.WRITES)
_ACTING_TYPES = types_with(Trait.MAY_WRITE)
_TYPES_THAT_ASK_A_MODEL = types_with(Trait.ASKS_A_MODEL)
_MAY_ASK_A_MODEL = LOOP_TYPES | {"conditional"}  # They come here only where a model decides.
_NO_EFFECT = fields_with(Role.NO_EFFECT)
_TIME_LIMITS = fields_with(Role.TIME_LIMIT)
_COMPARED_APART = _TIME_LIMITS | {"parameter_keys"}
_IN_THE_REQUEST = _COMPARED_APART | {"method", "url", "headers", "body", "files", "follow_redirects"}
_UNKNOWN_PART = "__unknown__"
_AROUND_THE_PATH = re.compile(r"^[^/]*//[^/?#]*|[?#].*")


@dataclass(slots=True)
class RequestKey:
    """What one execution of a block sends out (an HTTP request, a goal or a prompt), in a comparable form."""

    block: Block
    parts: dict[str, Any]
    """What the block sends: an HTTP request's method, URL, headers and body, or else the block's rendered fields."""
    exact: str
    """The `parts` as canonical JSON, so that equal parts are equal strings."""
    lookup: str
    """The string by which a recorded response is found. For an HTTP read it leaves out the headers."""
    handling: str = ""
    """For an HTTP request, the block's other fields, which decide what it does with the response."""
    is_write: bool = False
    page: str = ""
    """For a browser block, the `lookup` of the browser block before it, which stands for the page that it finds."""
    waited: int = 0
    """The seconds spent in wait blocks since the previous request."""

    @property
    def depends_on_truncated(self) -> bool:
        return TRUNCATED in self.exact

    @property
    def acts(self) -> bool:
        """Whether the request may have side effects. A browser step counts, since its effects are not recorded."""
        return self.is_write or self.block.type in _ACTING_TYPES or is_page_code(self.block)

    @property
    def time_limit(self) -> int | None:
        for name in _TIME_LIMITS:
            if name in self.block.shape.fields:
                return as_integer(self.block.data.get(name)) or int(self.block.shape.defaults[name])
        return None

    @property
    def shape(self) -> Any:
        """The part of the request that decides which fields its result has, such as a URL's path or a schema."""
        block, parts = self.block, self.parts
        if block.type == "http_request":
            return parts["method"], _AROUND_THE_PATH.sub("", str(parts["url"]))
        if block.type == "code":
            return returned_fields(block.text("code"))
        if block.branches is not None:
            return len(block.branches)
        if schema := parts.get("data_schema") or parts.get("json_schema"):
            return canonical_json(schema)
        # With no schema, a model names the fields after the words of its goal.
        return re.findall(r"\w+", str(parts.get("data_extraction_goal") or parts.get("prompt") or "").lower())


class RequestKeys:
    """Makes and keeps the RequestKey of each step of one simulation. The steps must be passed in order."""

    def __init__(self, workflow: Workflow, renamed: RenamedVariables = ()) -> None:
        self.by_step: dict[int, RequestKey] = {}
        self._workflow, self._renamed = workflow, renamed
        self._page, self._waited = "", 0

    def read(self, question: Question) -> RequestKey | None:
        """Make and keep the key of a step's request. Returns None if the step sends nothing out, as a wait does."""
        block = question.block
        self._waited += seconds_of_waiting(block)
        if question.is_computed or block.type == "wait":
            return None
        key = _http_key(question, question.request) if question.request else self._block_key(question)
        key.waited, self._waited = self._waited, 0
        if block.type in BROWSER_TYPES:
            key.page, self._page = self._page, key.lookup
        self.by_step[question.number] = key
        return key

    def _block_key(self, question: Question) -> RequestKey:
        block = question.block
        parts = effective_fields(question.fields, block.shape, _COMPARED_APART)
        if block.type in LOOP_TYPES:
            parts["loop_variable_reference"] = block.text("loop_variable_reference")
        if block.type == "code":
            parts["code"] = _normal_code(question.fields["code"], self._renamed)
        is_write = block.type in _WRITING_TYPES
        asks_a_model = "prompt" in parts or block.type in _TYPES_THAT_ASK_A_MODEL or block.type in _MAY_ASK_A_MODEL
        system_prompt = self._workflow.definition.text("workflow_system_prompt")
        if asks_a_model and system_prompt and not block.flag("ignore_workflow_system_prompt"):
            parts["workflow_system_prompt"] = system_prompt
        exact = canonical_json(parts)
        return RequestKey(
            block, parts, exact, canonical_json([block.type, exact, [*question.inputs.values()]]), is_write=is_write
        )


def _http_key(question: Question, request: Request) -> RequestKey:
    block, fields = question.block, question.fields
    parts = {"method": request.method, "url": request.url, "headers": request.headers, "body": request.body}
    parts["files"] = fields.get("files") or None
    if fields.get("follow_redirects") is False:
        parts["follow_redirects"] = False
    exact, is_write = canonical_json(parts), request.method not in READ_METHODS
    url = request.url if isinstance(request.url, str) else canonical_json(request.url)
    lookup = exact if is_write else f"{request.method} {'follow_redirects' in parts} {url}"
    handling = effective_fields(fields, block.shape, _IN_THE_REQUEST)
    # Skyvern fetches a stored secret only for a block that lists it.
    if sources := sorted(value.source for value in question.inputs.values() if isinstance(value, Unknown)):
        handling["parameter_keys"] = sources
    return RequestKey(block, parts, exact, lookup, canonical_json(handling) if handling else "", is_write)


def effective_fields(fields: Mapping[str, Any], shape: Shape, left_out: Collection[str] = ()) -> dict[str, Any]:
    """Pick the fields that can affect a run, leaving out those that are empty or have their default value."""
    return {
        name: value
        for name, value in fields.items()
        if name not in left_out and name not in _NO_EFFECT and not _is_default(value, shape.defaults.get(name))
    }


def _is_default(value: Any, default: Any) -> bool:
    return value is None or value == default or (not default and (value is False or value in ("", [], {})))


def seconds_of_waiting(block: Block) -> int:
    return (as_integer(block.data.get("wait_sec")) or 0) if block.type == "wait" else 0


def _normal_code(code: str | Unknown, renamed: RenamedVariables) -> str | Unknown:
    """Remove comments and formatting from rendered code, so that it can be compared, even if it holds a secret."""
    if isinstance(code, str):
        return syntax.normal_form(code, renamed)
    if not code.is_secret:
        return code
    pieces = syntax.normal_form(_UNKNOWN_PART.join(code.pieces), renamed).split(_UNKNOWN_PART)
    return Unknown(code.reason, text="<secret>".join(pieces), pieces=tuple(pieces), is_secret=True, source=code.source)


def _unknown_as_json(value: Any) -> Any:
    if not isinstance(value, Unknown):
        return str(value)
    if value.is_secret:
        return ["secret", value.pieces, value.source]
    return ["unknown", value.pieces, value.text, value.reason]


_encode = json.JSONEncoder(sort_keys=True, default=_unknown_as_json, check_circular=False).encode


def canonical_json(value: Any) -> str:
    """Write a value as JSON with sorted keys, so that equal values, and secrets from one source, give equal strings."""
    try:
        return _encode(value)
    except TypeError:  # Keys of several types cannot be sorted.
        return json.dumps(value, default=_unknown_as_json, skipkeys=True)
