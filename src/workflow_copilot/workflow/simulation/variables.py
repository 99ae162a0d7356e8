"""Holds the variables that a run's templates see: parameters, block outputs and loop items, as Skyvern keeps them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..format.schema import LOGIN_SUFFIXES, LOOP_VARIABLES, Role, fields_with
from ..format.values import cast_default
from ..model.blocks.browser_state import of_settings
from ..model.blocks.row import Browser
from ..model.parts import Block, Parameter, Workflow
from ..model.results import label_value
from ..secrets.redact import STARS
from ..secrets.shapes import has_placeholders
from ..wording import quote
from .unknown import Unknown, map_leaves

_NOT_PART_OF_LOCATION = {"key"} | fields_with(Role.NO_EFFECT)

_SHORTEST_REDACTED_PART = 5

GIVEN_BROWSER = {
    "browser_session_id": Browser.SESSION | Browser.WINDOW | Browser.PAGE,
    "browser_profile_id": Browser.PROFILE,
}
"""What a run's browser begins with, by the names in the request for the run. They are given like parameters."""


def cast(parameter: Parameter, value: Any) -> Any:
    """Convert a value given for a parameter to its type, as Skyvern does. Raises ValueError if Skyvern refuses it."""
    kind = parameter.text("workflow_parameter_type")
    if isinstance(value, Unknown) or not kind:
        return value
    if value is None:
        value = cast_default(kind, parameter.data.get("default_value"))
    if value is None or (kind != "string" and isinstance(value, str) and not value.strip()):
        if kind == "credential_id" and parameter.data.get("default_value") is None:
            return None  # The run goes without a credential.
        raise ValueError(f"{parameter} needs a value, and Skyvern takes {quote(value)} for none")
    if kind == "json" and isinstance(value, (dict, list)):
        return value
    # Skyvern stores a run's parameters as text, true as 1, and casts what it reads back.
    text = json.dumps(value) if isinstance(value, (dict, list)) else str(value)
    try:
        if kind == "json":
            return json.loads(value)
        return cast_default(kind, int(value) if isinstance(value, bool) else text)
    except (ValueError, TypeError, RecursionError):
        advice = "; give a list, a mapping, or JSON as text" if kind == "json" else ""
        raise ValueError(f"{parameter} is of type {kind}, and {quote(value)} is not{advice}") from None


def starting_values(workflow: Workflow, given: Mapping[str, Any]) -> dict[str, Any]:
    """Make the template variables that a run starts with: its parameters and Skyvern's built-in names.

    `given` overrides them, and must already be converted to the parameters' types. It may also set a secret, a context
    parameter or a name such as `current_date`.
    """
    values: dict[str, Any] = {
        "workflow_title": workflow.title,
        "current_date": Unknown("the case gives no `today`", is_text=True),
        "browser_session_id": Unknown("only a real run has a browser session"),
    }
    for name in ("workflow_id", "workflow_permanent_id", "workflow_run_id"):
        values[name] = Unknown(f"only a real run has a {name}", is_text=True)
    for parameter in workflow.parameters:
        if parameter.type == "context":
            continue
        if parameter.type == "workflow" and parameter.text("workflow_parameter_type") != "credential_id":
            values[parameter.key] = _default(parameter)
            continue
        reason = f"{parameter} is a secret"
        source = str(given.get(parameter.key)) if parameter.type == "workflow" else where_stored(parameter)
        secret = values[parameter.key] = Unknown(reason, is_secret=True, source=source)
        for suffix in LOGIN_SUFFIXES:
            values.setdefault(parameter.key + suffix, Unknown(reason, is_secret=True, source=source + suffix))
        if parameter.type == "workflow" and isinstance(given.get(parameter.key), str):
            given = {**given, parameter.key: secret}  # What is given is an id, and a template sees the login.
    return {**values, **given}


def where_stored(parameter: Parameter) -> str:
    """Return a text that identifies which stored secret a parameter refers to, whatever the parameter's key is."""
    fields = {str(name): value for name, value in parameter.data.items() if value and name not in _NOT_PART_OF_LOCATION}
    return json.dumps(fields, sort_keys=True, default=str)


def _default(parameter: Parameter) -> Any:
    default = parameter.data.get("default_value")
    if default is None:
        return Unknown(f"{parameter} has no default, and was not given")
    if has_placeholders(str(default)):
        return Unknown(f"the default of {parameter} is a secret", is_secret=True)
    try:
        return cast(parameter, None)
    except ValueError as error:
        return Unknown(f"Skyvern starts no run with this default: {error}")


class Variables:
    """A run's template variables, new for each retry. Values are never modified in place, so they can be shared."""

    def __init__(self, workflow: Workflow, given: Mapping[str, Any]) -> None:
        self.values = starting_values(workflow, given)
        self.browser = of_settings(workflow)
        """What the browser has by now."""
        for name, state in GIVEN_BROWSER.items():
            if given.get(name) and name not in workflow.by_key:
                self.browser |= state
        if "browser_profile_id" not in workflow.by_key:
            self.values.pop("browser_profile_id", None)  # Templates do not see it.
        self.has_system_prompt = False
        """Whether the workflow's system prompt has been rendered, which Skyvern does only once."""
        self.secrets: set[str] = set()
        """The secret values that `secret_response_paths` have picked out of responses so far."""
        self.summary_errors: dict[str, str] = {}
        """By label, why an output breaks `workflow_run_summary`, which Skyvern builds before it renders any field."""
        self._given = given
        self._run_outputs: dict[str, Any] = {}
        self._loop_variables: dict[str, dict[str, Any]] = {}
        self._contexts: dict[str, list[str]] = {}
        for parameter in workflow.parameters:
            if parameter.type == "context":
                self._contexts.setdefault(parameter.text("source_parameter_key"), []).append(parameter.key)

    def enter_pass(self, block: Block, index: int, item: Any) -> None:
        """Set a loop's index and item for one block. Skyvern keeps them for each block, and not for the whole run."""
        self._loop_variables[block.label] = {"current_index": index, "current_value": item, "current_item": item}

    def seen_by(self, block: Block | None, names: Iterable[str]) -> dict[str, Any]:
        """Look up variable names as a template in `block`, or in none, would. Undefined names are left out."""
        label, values = block.label if block else "", self.values
        last = values.get(label)
        found = {}
        for name in names:
            if name == label:
                found[name] = {**self._loop_variables.get(label, {}), **(last if isinstance(last, dict) else {})}
            elif name in LOOP_VARIABLES and isinstance(last, dict) and name in last:
                found[name] = last[name]  # A key of the block's own last output hides the loop's variable.
            elif name in self._loop_variables.get(label, ()):
                found[name] = self._loop_variables[label][name]
            elif name in values:
                found[name] = values[name]
            elif name == "workflow_run_outputs":
                found[name] = dict(self._run_outputs)
            elif name == "workflow_run_summary":
                found[name] = self._summary()
        return found

    def is_shared(self, key: str) -> bool:
        """Whether a variable is a context parameter or the source of one, so that the two share data."""
        return key in self._contexts or any(key in keys for keys in self._contexts.values())

    def set_context(self, key: str, value: Any) -> None:
        if key not in self._given:
            self.values[key] = value

    def set_output(self, block: Block, output: Any) -> str:
        """Store a block's output, and set the context parameters that read it. Returns why one cannot, or ""."""
        label = block.label
        named = label_value(output, self.values.get(label))
        self.values[f"{label}_output"] = output
        self.values[label] = self._run_outputs[label] = named
        self.summary_errors.pop(label, None)
        for key in ("errors", "downloaded_files") if isinstance(named, dict) else ():
            if key in named and isinstance(named[key], (int, float)) and named[key]:
                self.summary_errors[label] = f"{key} in the output of {block} is {quote(named[key])}, and not a list"
        return self._set_context_parameters(block, output) if self._contexts else ""

    def _set_context_parameters(self, block: Block, output: Any) -> str:
        for key in self._contexts.get(f"{block.label}_output", ()):
            if isinstance(output, dict):
                if "extracted_information" in output and output.get("status", "completed") != "completed":
                    continue
                errors, data = output.get("errors"), output.get("extracted_information", output)
                # A task that completes with no data is taken to have no errors, which alone would spare it.
                if errors and not (isinstance(errors, Unknown) and data is None):
                    self.set_context(key, errors if isinstance(errors, Unknown) else None)
                    continue
                output = data  # As in Skyvern, the next parameter starts from the data, and not from the whole output.
            elif output is None:
                self.set_context(key, None)
                continue
            if not isinstance(output, (dict, list, Unknown)):
                return f"context parameter {quote(key)} needs a list or a mapping from it, and gets {quote(output)}"
            self.set_context(key, output.get(key) if isinstance(output, dict) else output)
        return ""

    def redact_secrets(self, value: Any) -> Any:
        """Replace with stars each secret that `secret_response_paths` picked out, as Skyvern does in later outputs."""
        return map_leaves(value, self._redact) if self.secrets else value

    def _redact(self, leaf: Any) -> Any:
        for secret in sorted(self.secrets, key=len, reverse=True) if isinstance(leaf, str) else ():
            if leaf == secret or len(secret) >= _SHORTEST_REDACTED_PART:
                leaf = leaf.replace(secret, STARS)
        return leaf

    def _summary(self) -> dict[str, Any]:
        """Build Skyvern's `workflow_run_summary` variable from the outputs so far."""
        status: Any = None
        reason: Any = None
        data: Any = {}
        lists: dict[str, Any] = {"downloaded_files": [], "errors": []}
        for output in self._run_outputs.values():
            if isinstance(output, Unknown):
                status = data = output
                reason = reason or output
                lists = dict.fromkeys(lists, output)
            elif isinstance(output, dict):
                if found := output.get("status"):
                    status = found if isinstance(found, Unknown) else str(found)
                reason = reason or output.get("failure_reason") or None
                more = output.get("extracted_information")
                if isinstance(more, (dict, Unknown)) and not isinstance(data, Unknown):
                    data = more if isinstance(more, Unknown) else {**data, **more}
                for key, items in lists.items():
                    if (more := output.get(key)) and not isinstance(items, Unknown):
                        lists[key] = more if isinstance(more, Unknown) else [*items, *more]
        return {
            "workflow_run_id": self.values["workflow_run_id"],
            "status": status,
            "output": {"extracted_information": data},
            **lists,
            "failure_reason": reason,
        }
