import re
from collections.abc import Iterator
from typing import Any

from ..analysis import Analysis, Finding, Use, rule
from ..diagnostics import Severity
from ..model import Block
from ..templates import references
from ..wording import advice, format_path, quote

_Steps = tuple[str | int, ...]
_METHODS = frozenset(["get", "items", "keys", "values"])
# What a block's result has besides what it extracted.
_RESULT_FIELD = re.compile(r"status|errors|output|(?:task|failure|downloaded|workflow|export|current)(?:_\w+)?")


@rule("unknown-output-field", Severity.WARNING)
def unknown_output_field(workflow: Analysis) -> Iterator[Finding]:
    """A template takes a field from an extraction that its data_schema does not have."""
    for use, maker, _ in workflow.result_uses:
        if found := _extracted(workflow, maker, use.name, use.attributes):
            schema, steps = found
            yield from _follow(workflow, use, maker, schema, steps)
            # A loop looks inside extracted_information by itself. Other templates find nothing there.
            if steps == use.attributes and use.steps != ("loop_variable_reference",) and _step(schema, steps[0]):
                meant = f"{use.name}.extracted_information.{steps[0]}"
                yield use.finding(f"which has {quote(steps[0])} only under extracted_information{advice(meant)}", meant)
    items: dict[Block, tuple[Block, Any] | None] = {}
    for use in workflow.template_uses:
        block = use.part.block
        loop = block.scope.loop if block and use.attributes and use.name in ("current_value", "current_item") else None
        if loop:
            if loop not in items:
                items[loop] = _item_schema(workflow, loop)
            if item := items[loop]:
                yield from _follow(workflow, use, *item, use.attributes)


def _extracted(workflow: Analysis, maker: Block, name: str, steps: _Steps) -> tuple[Any, _Steps] | None:
    """The schema of what a block extracts, and the steps that a reference takes into it."""
    if maker not in workflow.data_schemas or not steps:
        return None
    if steps[0] == "extracted_information" or (steps[0] == "output" and name == maker.label):
        return workflow.data_schemas[maker], steps[1:]
    is_result_field = isinstance(steps[0], int) or _RESULT_FIELD.fullmatch(steps[0])
    return None if is_result_field else (workflow.data_schemas[maker], steps)


def _item_schema(workflow: Analysis, loop: Block) -> tuple[Block, Any] | None:
    """The extraction that a for_loop goes over, and the schema of one item."""
    steps: _Steps = ("extracted_information",)
    name = loop.text("loop_over_parameter_key")
    if written := loop.text("loop_variable_reference"):
        found = references("{{" + written.strip(" {}") + "}}")
        if len(found) != 1 or "|" in written:
            return None
        name, steps = found[0].name, found[0].steps
    maker = workflow.output_of(name) or workflow.by_label.get(name)
    extracted = _extracted(workflow, maker, name, steps) if maker and loop.type == "for_loop" else None
    if maker is None or extracted is None:
        return None
    schema, rest = extracted
    for step in (*rest, 0):
        schema = _step(schema, step)
    return maker, schema


def _step(schema: Any, step: str | int) -> Any:
    if not isinstance(schema, dict):
        return None
    properties = schema.get("properties")
    return (
        schema.get("items") if isinstance(step, int) else properties.get(step) if isinstance(properties, dict) else None
    )


def _follow(workflow: Analysis, use: Use, maker: Block, schema: Any, steps: _Steps) -> Iterator[Finding]:
    for step in steps:
        properties = schema.get("properties") if isinstance(schema, dict) else None
        if isinstance(properties, dict) and properties and isinstance(step, str) and step not in properties:
            is_open = any(
                schema.get(word)
                for word in ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
            )
            if not is_open and step not in _METHODS:
                names = [name for name in properties if isinstance(name, str)]
                suggestion = workflow.nearest(step, names)
                fault = f"takes {quote(step)} from {use.name}, but the data_schema of {maker} has no such field"
                yield Finding(
                    use.part,
                    use.steps,
                    f"{format_path(use.steps)} of {use.part} {fault}{advice(suggestion, names)}",
                    suggestion,
                    needle=step,
                )
        schema = _step(schema, step)
