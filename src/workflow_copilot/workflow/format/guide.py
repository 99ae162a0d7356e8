"""The workflow format in words, for the model. Fields come from the schema, so it cannot drift from the checks."""

import json
from collections.abc import Iterator

from ..wording import advice, nearest, quote
from .descriptions import BLOCKS, PARAMETERS, SETTINGS_RULES, About
from .schema import (
    BLOCK_TYPES,
    COMMON_BLOCK_FIELDS,
    COMMON_PARAMETER_FIELDS,
    DEFINITION,
    PARAMETER_TYPES,
    WORKFLOW,
    Field,
    Shape,
)


def format_guide() -> str:
    """Every type with its required and main fields. The same bytes each time, so that a prompt can be cached."""
    value_types = ", ".join(PARAMETER_TYPES["workflow"].fields["workflow_parameter_type"].choices)
    return "\n".join(
        [
            "A workflow has title* and workflow_definition*, which has parameters* (a list, even if empty), blocks* "
            "and finally_block_label. A * marks a required field.",
            "",
            f"Block types. Every block also has {_names(COMMON_BLOCK_FIELDS)}.",
            *(_summary(BLOCK_TYPES[name], about, COMMON_BLOCK_FIELDS) for name, about in BLOCKS.items()),
            "A branch is {criteria: {criteria_type: jinja2_template or prompt, expression}, next_block_label}, or "
            "{is_default: true, next_block_label}. A while_loop's condition has the fields of criteria.",
            "",
            f"Parameter types. Every parameter also has {_names(COMMON_PARAMETER_FIELDS)}.",
            *(_summary(PARAMETER_TYPES[name], about, COMMON_PARAMETER_FIELDS) for name, about in PARAMETERS.items()),
            f"workflow_parameter_type is one of {value_types}.",
        ]
    )


def describe(name: str) -> str:
    """All about one block type, one parameter type, or "settings"."""
    if name == "settings":
        lines = ["Top-level fields:", *_fields(WORKFLOW), "Fields of workflow_definition:", *_fields(DEFINITION)]
        return "\n".join([*lines, f"Rules: {SETTINGS_RULES}"])
    for kind, shapes, abouts in (("Block", BLOCK_TYPES, BLOCKS), ("Parameter", PARAMETER_TYPES, PARAMETERS)):
        if about := abouts.get(name):
            lines = [f"{kind} type {name}: {about.purpose}.", "Fields:", *_fields(shapes[name])]
            lines += [f"Rules: {about.rules}"] if about.rules else []
            lines += [f"Its output, {{{{ <label>_output }}}}, is {about.output}."] if about.output else []
            return "\n".join(lines)
    names = [*BLOCKS, *PARAMETERS, "settings"]
    return f"There is no type {quote(name)}{advice(nearest(name, names), names, len(names))}"


def field_summary(field: Field) -> str:
    """Such as "a whole number from 1 to 100; default 10"."""
    kinds = [kind.value for kind in field.kinds]
    if field.choices:
        kinds[0] = f"one of {', '.join(field.choices)}"
    facts = [" or ".join(kinds)]
    if field.bounds and field.bounds[1]:
        facts[0] += f" {'of length' if kinds[0] == 'text' else 'from'} {field.bounds[0]} to {field.bounds[1]}"
    if field.required:
        facts.append("required")
    elif field.default or (field.default is not None and not field.bounds):
        facts.append(f"default {json.dumps(field.default)}")
    return "; ".join(facts + ["rendered as a template"] * field.template)


def _names(fields: dict[str, Field]) -> str:
    return ", ".join(name + "*" * field.required for name, field in fields.items())


def _summary(shape: Shape, about: About, common: dict[str, Field]) -> str:
    names = [*(name for name in shape.required if name not in common), *about.main_fields.split()]
    fields = _names({name: shape.fields[name] for name in names})
    return f"- {shape.name}: {about.purpose}.{f' Fields: {fields}' if fields else ''}"


def _fields(shape: Shape, indent: str = "") -> Iterator[str]:
    for name, field in shape.fields.items():
        yield f"{indent}- {name}: {field_summary(field)}"
        if field.shape:
            yield from _fields(field.shape, indent + "  ")
