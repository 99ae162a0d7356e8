"""These rules find faults in parameters and in the references to them, and secrets that belong in a parameter."""

import re
from collections.abc import Iterator
from itertools import chain

from ...diagnostics import Severity
from ...format.schema import SMTP_FIELDS
from ...format.values import cast_default
from ...model.analysis import Analysis, Finding, Use
from ...model.blocks.browser_demands import is_a_login
from ...model.code.syntax import variables
from ...model.parts import Parameter, Part
from ...model.references import listed_keys, names_used
from ...secrets.names import names_a_secret
from ...secrets.pieces import COMMENT
from ...wording import advice, quote
from ..rule import rule
from . import demands
from .rendering import unrendered_uses
from .templates import single_braces
from .values import unquoted_default


@rule("output-parameter", Severity.ERROR)
def output_parameter(workflow: Analysis) -> Iterator[Finding]:
    """An output parameter is declared.

    Skyvern makes one for each block itself, and refuses a declared one.

    Example:
        - parameters: [{parameter_type: output, key: buy_output}]
          blocks: [{block_type: task, label: buy}]
    """
    for parameter in workflow.parameters:
        if parameter.type == "output":
            message = (
                f"{parameter} is an output parameter, which Skyvern refuses; remove it, since every block gets one"
            )
            yield Finding(parameter, ("parameter_type",), message)


@rule("invalid-default", Severity.ERROR)
def invalid_default(workflow: Analysis) -> Iterator[Finding]:
    """A parameter's default cannot be cast to its type.

    Skyvern refuses the workflow.

    Example:
        - parameters: [{parameter_type: workflow, key: gift, workflow_parameter_type: boolean, default_value: maybe}]
        + parameters: [{parameter_type: workflow, key: gift, workflow_parameter_type: boolean, default_value: true}]
          blocks: [{block_type: task, label: buy, parameter_keys: [gift]}]
    """
    for parameter in workflow.parameters:
        kind, value = parameter.data.get("workflow_parameter_type"), parameter.data.get("default_value")
        try:
            cast_default(kind, value if parameter.type == "workflow" else None)
        except ValueError:
            shown = "" if names_a_secret(parameter.key) else f" {quote(value)},"
            hint = "use true or false" if kind == "boolean" else "change the default or the workflow_parameter_type"
            yield Finding(
                parameter, ("default_value",), f"the default of {parameter} is{shown} not a valid {kind}; {hint}"
            )


@rule("changed-default", Severity.WARNING)
def changed_default(workflow: Analysis) -> Iterator[Finding]:
    """Skyvern stores a parameter's default as another value than the one written.

    Runs that rely on the default silently get the changed value.

    Example:
        - parameters: [{parameter_type: workflow, key: price, workflow_parameter_type: integer, default_value: 2.9}]
        + parameters: [{parameter_type: workflow, key: price, workflow_parameter_type: float, default_value: 2.9}]
          blocks: [{block_type: task, label: buy, parameter_keys: [price]}]
    """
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
                continue  # invalid-default reports it.
            message = f"{parameter} is of type {kind}, so its default {written or quote(value)} becomes {stored}"
            yield Finding(parameter, ("default_value",), f"{message}; change the default or the type")


@rule("unknown-parameter", Severity.ERROR)
def unknown_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A field such as `parameter_keys` names something that is not a parameter or a block's result.

    Skyvern looks these keys up when it saves the workflow, and refuses one that it cannot find.

    Example:
          blocks:
            - {block_type: task, label: find}
        -   - {block_type: task, label: buy, parameter_keys: [find]}
        +   - {block_type: task, label: buy, parameter_keys: [find_output]}
    """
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
        for field, fallback in SMTP_FIELDS.items() if _uses_platform_smtp(block) else ():
            secret = workflow.by_key.get(block.text(field) or fallback)
            if secret and secret.type not in ("aws_secret", ""):
                message = f"{block} needs {secret} to be an aws_secret, but it is of type {quote(secret.type)}"
                yield Finding(block, (field,), message)


def undeclared_keys(workflow: Analysis) -> Iterator[Use]:
    """Yield each reference, as in `parameter_keys`, that Skyvern refuses since it names no parameter or result."""
    for use in workflow.key_uses:
        field = use.steps[0]
        if workflow.is_key(use.name) or field == "url_parameter_key":
            continue
        optional = field == "loop_over_parameter_key" or field in SMTP_FIELDS
        if (use.name or not optional) and (field not in SMTP_FIELDS or _uses_platform_smtp(use.part)):
            yield use


def _uses_platform_smtp(block: Part) -> bool:
    return block.data.get("transport") != "gmail" and not block.text("custom_smtp_host").strip()


@rule("invalid-credential", Severity.ERROR)
def invalid_credential(workflow: Analysis) -> Iterator[Finding]:
    """A credential or Bitwarden parameter has fields that do not go together.

    Skyvern refuses the workflow.

    Example:
        - parameters: [{parameter_type: credential, key: shop, credential_id: cred_1, credential_ids: []}]
        + parameters: [{parameter_type: credential, key: shop, credential_id: cred_1}]
          blocks: [{block_type: login, label: sign_in, parameter_keys: [shop]}]
    """
    for parameter in workflow.parameters:
        for field, fault in _credential_faults(parameter):
            yield Finding(parameter, (field,), f"{parameter} {fault}")


def _credential_faults(parameter: Parameter) -> Iterator[tuple[str, str]]:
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
        yield "fallback_credential_ids", "cannot have both credential_ids and fallback_credential_ids; remove one"
    if pool and (strategy := parameter.text("selection_strategy")) not in ("", "round_robin", "random"):
        yield (
            "selection_strategy",
            f'has the unknown selection_strategy {quote(strategy)}; use "round_robin" or "random"',
        )
    if get("fallback_trigger") is not None and not fallbacks:
        yield "fallback_trigger", "has a fallback_trigger, but no other credential in fallback_credential_ids"


_SECRET_ADVICE = "keep it in a credential or a secret parameter"


@rule("literal-secret", Severity.WARNING)
def literal_secret(workflow: Analysis) -> Iterator[Finding]:
    """A password, key, token or cookie is written out in the workflow.

    Anyone who can read the workflow can read the secret.

    Example:
        - blocks: [{block_type: login, label: sign_in, navigation_goal: Sign in with password hunter22}]
        + parameters: [{parameter_type: credential, key: shop, credential_id: cred_1}]
        + blocks: [{block_type: login, label: sign_in, parameter_keys: [shop]}]
    """
    reported = set()
    for secret in workflow.secrets.found:
        part, steps = workflow.part_at(secret.path)
        offsets = secret.start, secret.end
        if secret.locations[0] == COMMENT:
            yield Finding(part, steps, f"a comment holds a literal secret; {_SECRET_ADVICE}", offsets=offsets)
        elif secret.path not in reported:
            reported.add(secret.path)
            where = part.name_of(steps) if steps else str(part)
            yield Finding(part, steps, f"{where} holds a literal secret; {_SECRET_ADVICE}", offsets=offsets)


@rule("unused-parameter", Severity.WARNING)
def unused_parameter(workflow: Analysis) -> Iterator[Finding]:
    """Nothing uses a parameter.

    Its value has no effect on a run, which often means that a block has a constant in its place.

    Example:
          parameters: [{parameter_type: workflow, key: product, workflow_parameter_type: string}]
        - blocks: [{block_type: task, label: buy, navigation_goal: Buy product}]
        + blocks: [{block_type: task, label: buy, navigation_goal: "Buy {{ product }}"}]
    """
    unused = workflow.by_key.keys() - {use.name for use in (*workflow.template_uses, *workflow.key_uses)}
    if workflow.of_type("send_email"):
        unused -= set(SMTP_FIELDS.values())
    if unused:  # unbound-login and invalid-url say how to use these.
        unused -= {finding.suggestion for finding in demands.unbound_login.find(workflow)}
        unused -= {block.text("url") for block in workflow.of_type("task_v2")}
    # Only a key that is written a second time can have one of the rarer kinds of use, which are slower to find.
    if len(unused) > 50 or any(workflow.source.text.count(key) > 1 for key in unused):
        for part in workflow.all_parts:
            unused -= names_used(workflow.source, part)
        unused -= {name for block in workflow.code for name, _ in variables(block.text("code"))}
        # These were meant as uses, and single-brace, unrendered-template or unknown-field reports them.
        unused -= {use.name for use in unrendered_uses(workflow)}
        unused -= {found["name"] for _, found in single_braces(workflow)}
        for part, keys in workflow.unknown_fields.items():
            unused -= {word for key in keys for word in re.findall(r"\w+", str(part.data[key]))}
    for parameter in workflow.parameters if workflow.blocks else ():
        if parameter.key in unused and parameter.type not in ("output", ""):
            yield Finding(parameter, ("key",), f"nothing uses {parameter}; {_how_to_use(workflow, parameter)}")


def _how_to_use(workflow: Analysis, parameter: Parameter) -> str:
    if is_a_login(parameter):
        for block in workflow.of_type("login"):
            if not any(is_a_login(workflow.by_key[key]) for key in listed_keys(block) if key in workflow.by_key):
                return f"add it to the parameter_keys of {block}, which has no credential to sign in with"
    return "use it in a template or in parameter_keys, or remove it"
