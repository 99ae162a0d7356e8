"""These rules find values that Skyvern refuses or does not use."""

import re
from collections.abc import Iterator
from functools import cache

from ...diagnostics import Severity
from ...document.tree import span_of
from ...format.schema import BROWSER_SETTINGS, COUNTRIES, RETRY_POLICY, RETRY_RULE, FieldKind
from ...format.spellings import meant_choice
from ...model.analysis import Analysis, BadValue, Finding
from ...model.parts import Parameter, Part, mappings_in
from ...model.templates import has_template
from ...secrets.names import names_a_secret
from ...wording import advice, nearest, quote
from ..rule import rule


@rule("wrong-type", Severity.ERROR)
def wrong_type(workflow: Analysis) -> Iterator[Finding]:
    """A value is of the wrong kind, such as a list where text belongs.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: http_request, label: get, url: example.com, headers: {Accept: [text/csv]}}]
        + blocks: [{block_type: http_request, label: get, url: example.com, headers: {Accept: text/csv}}]
    """
    for bad in workflow.bad_values:
        wanted, value = bad.violation.wanted, bad.violation.value
        if wanted is None or unquoted_spelling(workflow, bad):
            continue
        kinds = [wanted] if bad.violation.steps else bad.field.kinds
        message = f"{bad}, but must be {' or '.join(kind.value for kind in kinds)}"
        if (
            isinstance(value, str)
            and has_template(value)
            and wanted in (FieldKind.INTEGER, FieldKind.NUMBER, FieldKind.BOOLEAN)
        ):
            message += "; this field does not take a template"
        elif bad.violation.steps and bad.field.kinds[0] is FieldKind.BLOCKS:
            message += "; a block has a block_type, a label and the fields of its type"
        yield Finding(bad.part, bad.steps, message, at_key=bad.violation.is_key)


_TEXT_TYPES = ("string", "file_url", "credential_id")


@rule("unquoted-text", Severity.ERROR)
def unquoted_text(workflow: Analysis) -> Iterator[Finding]:
    """A value that must be text is written so that YAML reads a boolean or number, as NO and 0123 are.

    Skyvern refuses such a value, or stores other text than was written if it is a parameter's default.

    Example:
        - blocks: [{block_type: task, label: buy, error_code_mapping: {404: Not found}}]
        + blocks: [{block_type: task, label: buy, error_code_mapping: {"404": Not found}}]
    """
    for bad in workflow.bad_values:
        if spelling := unquoted_spelling(workflow, bad):
            shown = "" if names_a_secret(bad.steps[-1]) else quote(spelling)
            message = f"{bad}, but must be text; put it in quotes{f': {shown}' if shown else ''}"
            yield Finding(bad.part, bad.steps, message, shown, at_key=bad.violation.is_key)
    for parameter in workflow.parameters:
        if spelling := unquoted_default(workflow, parameter):
            stored = quote(str(parameter.data["default_value"]))
            is_secret = names_a_secret(parameter.key)
            change = (
                f"of {parameter} is stored as other text"
                if is_secret
                else f"{spelling} becomes {stored} in {parameter}"
            )
            message = f"without quotes, the default {change}; put it in quotes"
            yield Finding(parameter, ("default_value",), message, "" if is_secret else quote(spelling))


def unquoted_spelling(workflow: Analysis, bad: BadValue) -> str | None:
    """Return the source text of a value, such as `NO`, that YAML read as a boolean or number in a text field."""
    takes_text = bad.violation.wanted is FieldKind.TEXT or (
        not bad.violation.steps and FieldKind.TEXT in bad.field.kinds
    )
    if not takes_text or not isinstance(bad.violation.value, (bool, int, float)):
        return None
    if bad.violation.is_key:
        span = span_of(*bad.slot)
        written = workflow.source.text[span.key_start : span.key_end] if span else ""
        return written if written[:1] not in "*&!" else None
    return workflow.source.spelling(*bad.slot)


def unquoted_default(workflow: Analysis, parameter: Parameter) -> str | None:
    """Return the source text of a string parameter's unquoted default, such as `0123`, if YAML would change it."""
    value = parameter.data.get("default_value")
    if parameter.type != "workflow" or parameter.text("workflow_parameter_type") not in _TEXT_TYPES:
        return None
    if not isinstance(value, (bool, int, float)) or workflow.source.is_json:
        return None
    spelling = workflow.source.spelling(parameter.data, "default_value")
    return spelling if spelling != str(value) else None


@rule("invalid-value", Severity.ERROR)
def invalid_value(workflow: Analysis) -> Iterator[Finding]:
    """A value is out of range, or is not among the field's choices.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: wait, label: rest, wait_sec: 3600}]
        + blocks: [{block_type: wait, label: rest, wait_sec: 1800}]
    """
    for bad in workflow.bad_values:
        field, suggestion = bad.field, ""
        if bad.violation.wanted is not None:
            continue
        if field.choices:
            written = bad.violation.value
            suggestion = meant_choice(bad.name, written, field.choices) or nearest(written, field.choices)
            fault = f"which is not one of its choices{advice(suggestion, field.choices, 40)}"
        elif field.bounds and field.bounds[1] is not None:
            unit = " characters long" if field.kinds[0] is FieldKind.TEXT else ""
            fault = f"but must be from {field.bounds[0]} to {field.bounds[1]}{unit}"
        else:
            fault = "but must not be empty"
        yield Finding(bad.part, bad.steps, f"{bad}, {fault}", suggestion)


_WEB_ADDRESS = re.compile(
    r"(?:https?://|(?![a-z][a-z0-9+.-]*://))(?:[^\s/?#@]*@)?(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?#].*)?",
    re.IGNORECASE,
)


@rule("invalid-setting", Severity.ERROR)
def invalid_setting(workflow: Analysis) -> Iterator[Finding]:
    """A time zone, webhook address, proxy target or retry rule is not valid.

    Skyvern refuses the workflow.

    Example:
        - browser_settings: {timezone_id: Europe/Berln}
        + browser_settings: {timezone_id: Europe/Berlin}
          blocks: [{block_type: wait, label: rest, wait_sec: 1}]
    """
    if settings := workflow.settings:
        address = settings.text("webhook_callback_url").strip()
        if address and not _WEB_ADDRESS.fullmatch(address):
            message = f"webhook_callback_url is {quote(address)}, which is not an http or https address"
            yield Finding(settings, ("webhook_callback_url",), message)
        if isinstance(limit := settings.data.get("max_elapsed_time_minutes"), bool) and limit:
            message = "max_elapsed_time_minutes is true, but must be a whole number of minutes"
            yield Finding(settings, ("max_elapsed_time_minutes",), message)
        target = settings.data.get("proxy_location")
        if isinstance(target, dict) and "country" in target and str(target["country"]).upper() not in COUNTRIES:
            message = f"Skyvern has no proxy in the country {quote(target['country'])}{advice('', COUNTRIES, 40)}"
            yield Finding(settings, ("proxy_location", "country"), message)
    for part in workflow.definition.children():
        zone = part.data.get("timezone_id")
        if part.shape is BROWSER_SETTINGS and isinstance(zone, str) and zone not in _time_zones():
            suggestion = nearest(zone, sorted(_time_zones()))
            hint = advice(suggestion) or '; use a name such as "Europe/Berlin"'
            yield Finding(part, ("timezone_id",), f"{quote(zone)} is not a time zone{hint}", suggestion)
        elif part.shape is RETRY_POLICY:
            yield from _repeated_statuses(part)
        elif part.shape is RETRY_RULE and isinstance(codes := part.data.get("error_codes"), list) and "" in codes:
            yield Finding(part, ("error_codes", codes.index("")), f"{part} has an empty error code; remove it")


def _repeated_statuses(policy: Part) -> Iterator[Finding]:
    seen = set()
    for index, retry in mappings_in(policy.data.get("retry_on")):
        if isinstance(status := retry.get("status"), str):
            if status in seen:
                yield Finding(
                    policy, ("retry_on", index, "status"), f"retry_on lists {quote(status)} twice; keep one rule"
                )
            seen.add(status)


@cache
def _time_zones() -> frozenset[str]:
    from zoneinfo import available_timezones

    return frozenset(available_timezones() - {"localtime"})


_DROPPED = {"file_upload": "azure_folder_path", "validation": "disable_cache", "task_v2": "disable_cache"}


@rule("ignored-value", Severity.WARNING)
def ignored_value(workflow: Analysis) -> Iterator[Finding]:
    """A field has a value that Skyvern accepts and then does not use.

    The workflow runs as if the field were not set.

    Example:
        - blocks: [{block_type: task_v2, label: buy, prompt: Buy milk, disable_cache: true}]
        + blocks: [{block_type: task_v2, label: buy, prompt: Buy milk}]
    """
    for block in workflow.of_type(*_DROPPED):
        if block.data.get(field := _DROPPED[block.type]):
            yield Finding(
                block, (field,), f"Skyvern drops the {field} of {block} when it saves; remove the field", at_key=True
            )
    runner = workflow.settings.text("run_with") if workflow.settings else ""
    if workflow.settings and runner not in ("", "agent", "code", "ai", "code_v2"):
        message = f'run_with is {quote(runner)}, which Skyvern takes for "agent"; use "agent" or "code"'
        yield Finding(workflow.settings, ("run_with",), message)
