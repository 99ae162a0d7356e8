from collections.abc import Iterator
from itertools import chain

from ...diagnostics import Severity
from ...format.schema import SMTP_FIELDS
from ...model.analysis import Analysis, Finding, Use
from ...model.parts import Part
from ...wording import advice, quote
from ..rule import rule


@rule("unknown-parameter", Severity.ERROR)
def unknown_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A field such as parameter_keys names something that is not a parameter or a block's result."""
    for use in undeclared(workflow):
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


def undeclared(workflow: Analysis) -> Iterator[Use]:
    for use in workflow.key_uses:
        field = use.steps[0]
        if use.name in workflow.by_key or workflow.output_of(use.name) or field == "url_parameter_key":
            continue
        optional = field == "loop_over_parameter_key" or field in SMTP_FIELDS
        if (use.name or not optional) and (field not in SMTP_FIELDS or uses_platform_smtp(use.part)):
            yield use


def uses_platform_smtp(block: Part) -> bool:
    return block.data.get("transport") != "gmail" and not block.text("custom_smtp_host").strip()
