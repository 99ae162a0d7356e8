"""The values that a run starts with."""

import json
from collections.abc import Mapping
from typing import Any

from ..format.schema import LOGIN_SUFFIXES, Role, fields_with
from ..format.values import cast_default
from ..model.parts import Parameter, Workflow
from ..secrets.shapes import has_placeholders
from ..wording import quote
from .unknown import Unknown

_ONLY_NAME_IT = {"key"} | fields_with(Role.NO_EFFECT)


def cast(parameter: Parameter, value: Any) -> Any:
    """A value given for a run, as the run has it. Raises ValueError, with the reason, if Skyvern refuses it."""
    kind = parameter.text("workflow_parameter_type")
    if isinstance(value, Unknown) or not kind:
        return value
    if value is None:
        value = cast_default(kind, parameter.data.get("default_value"))
    if value is None and kind == "credential_id":
        return None
    if value is None or (kind != "string" and isinstance(value, str) and not value.strip()):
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
    """`given` is already cast. It may also set a secret, a context parameter or a name such as `current_date`."""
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
    """The fields of a secret parameter that say which secret it is, as text. Its key is not one of them."""
    fields = {str(name): value for name, value in parameter.data.items() if value and name not in _ONLY_NAME_IT}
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
