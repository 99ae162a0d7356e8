"""The rules on parameters."""

import re
from collections.abc import Iterator
from itertools import chain

from ...diagnostics import Severity
from ...format.schema import SMTP_FIELDS
from ...format.values import cast_default
from ...model.analysis import Analysis, Finding, Use
from ...model.parts import Parameter, Part
from ...model.python_code import variables
from ...model.references import names_used
from ...secrets.names import names_a_secret
from ...secrets.pieces import COMMENT
from ...wording import advice, quote
from ..rule import rule
from .templates import single_braces
from .values import unquoted_default


@rule("output-parameter", Severity.ERROR)
def output_parameter(workflow: Analysis) -> Iterator[Finding]:
    """An output parameter is declared. Skyvern makes these itself."""
    for parameter in workflow.parameters:
        if parameter.type == "output":
            message = (
                f"{parameter} is an output parameter, which Skyvern refuses; remove it, since every block gets one"
            )
            yield Finding(parameter, ("parameter_type",), message)


@rule("invalid-default", Severity.ERROR)
def invalid_default(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's default cannot be cast to its type."""
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        try:
            cast_default(kind, value if parameter.type == "workflow" else None)
        except ValueError:
            shown = "" if names_a_secret(parameter.key) else f" {quote(value)},"
            hint = "; use true or false" if kind == "boolean" else ""
            yield Finding(
                parameter, ("default_value",), f"the default of {parameter} is{shown} not a valid {kind}{hint}"
            )


@rule("changed-default", Severity.WARNING)
def changed_default(workflow: Analysis) -> Iterator[Finding]:
    """Skyvern stores a parameter's default as another value than the one written."""
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        if parameter.type != "workflow" or names_a_secret(parameter.key) or unquoted_default(workflow, parameter):
            continue
        written = workflow.source.spelling(parameter.data, "default_value") or ""
        rounded = kind == "integer" and (isinstance(value, bool) or (isinstance(value, float) and value % 1 > 0))
        other_base = kind in ("integer", "float") and type(value) is int and re.search(r"^[-+]?0+[1-7][0-7]|:", written)
        stringified = kind == "string" and isinstance(value, (bool, dict, list)) and written != str(value)
        if rounded or other_base or stringified:
            try:
                stored = (
                    "text in Python's notation" if isinstance(value, (dict, list)) else quote(cast_default(kind, value))
                )
            except ValueError:
                continue  # invalid-default says so.
            yield Finding(
                parameter,
                ("default_value",),
                f"{parameter} is of type {kind}, so its default {written or quote(value)} becomes {stored}",
            )


@rule("unknown-parameter", Severity.ERROR)
def unknown_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A field such as parameter_keys names something that is not a parameter or a block's result."""
    for use in undeclared_keys(workflow):
        results = (f"{label}_output" for label in workflow.by_label)
        suggestion = f"{use.name}_output" if use.name in workflow.by_label else ""
        suggestion = suggestion or workflow.nearest(use.name, chain(workflow.by_key, results))
        hint = advice(suggestion, workflow.by_key) or "; declare it under parameters"
        yield use.finding(f"which is not a parameter{hint}", suggestion)
    declared: set[str] = set()
    for parameter in workflow.parameters:
        source = workflow.by_key.get(parameter.text("source_parameter_key")) if parameter.type == "context" else None
        if source and source.type == "context" and source.key not in declared:
            message = f"{parameter} takes its value from the context {source}, which must be declared before it"
            yield Finding(parameter, ("source_parameter_key",), message)
        declared.add(parameter.key)
    for block in workflow.of_type("send_email"):
        for field, fallback in SMTP_FIELDS.items() if uses_platform_smtp(block) else ():
            secret = workflow.by_key.get(block.text(field) or fallback)
            if secret and secret.type not in ("aws_secret", ""):
                yield Finding(
                    block,
                    (field,),
                    f"{block} needs {secret} to be an aws_secret, and it is of type {quote(secret.type)}",
                )


def undeclared_keys(workflow: Analysis) -> Iterator[Use]:
    for use in workflow.key_uses:
        field = use.steps[0]
        if use.name in workflow.by_key or workflow.output_of(use.name) or field == "url_parameter_key":
            continue
        optional = field == "loop_over_parameter_key" or field in SMTP_FIELDS
        if (use.name or not optional) and (field not in SMTP_FIELDS or uses_platform_smtp(use.part)):
            yield use


def uses_platform_smtp(block: Part) -> bool:
    return block.data.get("transport") != "gmail" and not block.text("custom_smtp_host").strip()


@rule("invalid-credential", Severity.ERROR)
def invalid_credential(workflow: Analysis) -> Iterator[Finding]:
    """A credential or Bitwarden parameter has fields that do not go together."""
    for parameter in workflow.parameters:
        for field, fault in _faults(parameter):
            yield Finding(parameter, (field,), f"{parameter} {fault}")


def _faults(parameter: Parameter) -> Iterator[tuple[str, str]]:
    get = parameter.data.get
    if parameter.type == "bitwarden_login_credential" and not get("bitwarden_item_id"):
        if not get("bitwarden_collection_id"):
            yield "bitwarden_item_id", "needs a bitwarden_item_id or a bitwarden_collection_id"
        elif not get("url_parameter_key"):
            yield (
                "url_parameter_key",
                "needs a url_parameter_key to find a login in its collection, or a bitwarden_item_id",
            )
    if parameter.type != "credential":
        return
    pool, fallbacks = get("credential_ids"), get("fallback_credential_ids")
    if pool is None and isinstance(fallbacks, list):
        fallbacks = [other for other in fallbacks if other != get("credential_id")]
    if pool == []:
        yield "credential_ids", "has an empty credential_ids; list at least one, or remove the field"
    if pool and fallbacks:
        yield "fallback_credential_ids", "cannot have both credential_ids and fallback_credential_ids"
    if pool and parameter.text("selection_strategy") not in ("", "round_robin", "random"):
        yield "selection_strategy", 'has an unknown selection_strategy; use "round_robin" or "random"'
    if get("fallback_trigger") is not None and not fallbacks:
        yield "fallback_trigger", "has a fallback_trigger, but no other credential in fallback_credential_ids"


_ADVICE = "keep it in a credential or a secret parameter"


@rule("literal-secret", Severity.WARNING)
def literal_secret(workflow: Analysis) -> Iterator[Finding]:
    """A password, key, token or cookie is written out in the workflow."""
    reported = set()
    for secret in workflow.secrets.found:
        part, steps = workflow.part_at(secret.path)
        offsets = secret.start, secret.end
        if secret.locations[0] == COMMENT:
            yield Finding(part, steps, f"a comment holds a literal secret; {_ADVICE}", offsets=offsets)
        elif secret.path not in reported:
            reported.add(secret.path)
            where = f"{part.name_of(steps)}" if steps else str(part)
            yield Finding(part, steps, f"{where} holds a literal secret; {_ADVICE}", offsets=offsets)


@rule("unused-parameter", Severity.WARNING)
def unused_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Nothing uses a parameter."""
    unused = workflow.by_key.keys() - {use.name for use in (*workflow.template_uses, *workflow.key_uses)}
    if workflow.of_type("send_email"):
        unused -= set(SMTP_FIELDS.values())
    # Only a key that is written a second time can have one of the rarer kinds of use, which are slower to find.
    if len(unused) > 50 or any(workflow.source.text.count(key) > 1 for key in unused):
        for part in workflow.all_parts:
            unused -= names_used(workflow.source, part)
        unused -= {name for block in workflow.code for name, _ in variables(block.text("code"))}
        # These were meant as uses, and other rules say why they are none.
        unused -= {found["name"] for _, found in single_braces(workflow)}
        for part, keys in workflow.unknown_fields.items():
            unused -= {word for key in keys for word in re.findall(r"\w+", str(part.data[key]))}
    for parameter in workflow.parameters if workflow.blocks else ():
        if parameter.key in unused and parameter.type not in ("output", ""):
            yield Finding(
                parameter,
                ("key",),
                f"nothing uses {parameter}; use it in a template or in parameter_keys, or remove it",
            )
