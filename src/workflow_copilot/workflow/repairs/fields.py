"""Safe repairs of types and values."""

import re
from typing import Any

from ..checks.rules.block_types import needed_fields
from ..checks.rules.values import unquoted_default, unquoted_spelling
from ..checks.suggestions import holds_blocks, misspelling_of
from ..document.tree import Map, put, rename_key, span_of
from ..format.schema import BLOCK_TYPES, CRITERIA, DEFINITION, PARAMETER_TYPES, WORKFLOW, FieldKind
from ..format.spellings import fitting_types, meant_choice, typos_of, unused_name
from ..model.parts import Block, Parameter, Part
from ..stored_form.from_stored import UNTITLED
from ..wording import format_path, normalize_name, quote
from .draft import Draft

# What these hold is the user's data, which is sent on as it is.
_USER_DATA = frozenset(["body", "payload"])
_VALUE_TYPES = PARAMETER_TYPES["workflow"].fields["workflow_parameter_type"].choices


def repair_types(draft: Draft) -> None:
    parts: list[Block | Parameter] = [*draft.workflow.parameters, *draft.workflow.blocks]
    for part in (part for part in parts if not part.type):
        field, shapes = ("block_type", BLOCK_TYPES) if isinstance(part, Block) else ("parameter_type", PARAMETER_TYPES)
        data, written = part.data, part.text(field)
        if field not in data and meant_choice(field, part.text("type"), shapes):
            draft.record("unknown-type", part, ("type",), f'renamed "type" to {field} in {part}')
            rename_key(data, "type", field)
        elif field not in data and len(fitting := fitting_types(data, shapes)) == 1:
            draft.record(
                "unknown-type",
                part,
                (),
                f"gave {part} the {field} {quote(fitting[0])}, the only one that fits its fields",
            )
            put(data, field, fitting[0], after=None)
        elif meant := written and _meant(field, written, list(shapes)):
            draft.record(
                "unknown-type", part, (field,), f"changed the {field} of {part} from {quote(written)} to {quote(meant)}"
            )
            data[field] = meant
        elif (
            isinstance(part, Parameter)
            and (meant := meant_choice("workflow_parameter_type", written, _VALUE_TYPES))
            and data.get("workflow_parameter_type", meant) == meant
        ):
            draft.record("unknown-type", part, (field,), f"made {part} a workflow parameter of type {quote(meant)}")
            data[field] = "workflow"
            put(data, "workflow_parameter_type", meant, after=field)


def _meant(field: str, written: str, choices: list[str]) -> str:
    # Country codes and engine versions differ by one character from their neighbours, so no slip can be assumed.
    typos = [] if field in ("proxy_location", "engine") or len(written) < 4 else typos_of(written, choices)
    return meant_choice(field, written, choices) or (typos[0] if len(typos) == 1 else "")


def repair_values(draft: Draft) -> None:
    workflow = draft.workflow
    # Values first, since repairing a key moves its value.
    for bad in sorted(workflow.bad_values, key=lambda bad: bad.violation.is_key):
        part, value, kind = bad.part, bad.violation.value, bad.field.kinds[0]
        container, key = bad.slot
        where = f"{format_path(bad.steps)} of {part}"
        if bad.violation.steps and bad.name in _USER_DATA:
            continue
        if spelling := unquoted_spelling(workflow, bad):
            if not bad.violation.is_key:
                draft.record("unquoted-text", part, bad.steps, f"put {where} in quotes, so that it stays text")
                container[key] = spelling
            elif spelling not in container:
                draft.record(
                    "unquoted-text", part, bad.steps, f"put the key {quote(spelling)} in {bad.name} of {part} in quotes"
                )
                rename_key(container, key, spelling)
        elif bad.violation.wanted is FieldKind.TEXT and (sentence := _sentence(draft, container, key)):
            draft.record("wrong-type", part, bad.steps, f"put {where} in quotes, since its colon made it a mapping")
            container[key] = sentence
        elif bad.violation.steps:
            continue
        elif (
            bad.field.choices and isinstance(value, str) and (meant := _meant(bad.name, value, list(bad.field.choices)))
        ):
            draft.record("invalid-value", part, bad.steps, f"changed {where} from {quote(value)} to {quote(meant)}")
            container[key] = meant
        elif value is None and kind is FieldKind.PARAMETERS:
            draft.record("wrong-type", part, bad.steps, "made the empty parameters a list")
            container[key] = []
        elif value is None and not bad.field.required and bad.name not in ("wait_sec", "sender", "branch_conditions"):
            draft.record("wrong-type", part, bad.steps, f"removed the empty {where}, so that it takes its default")
            del container[key]
        elif kind is FieldKind.TEXT_LIST and isinstance(value, str) and value and not any(c in value for c in ",;\n"):
            draft.record("wrong-type", part, bad.steps, f"made {where} a list of one")
            container[key] = [value]
        elif bad.field.shape is CRITERIA and isinstance(value, str) and value.strip().startswith("{{"):
            draft.record("wrong-type", part, bad.steps, f"made the text in {where} its expression")
            container[key] = {"expression": value}
    for parameter in workflow.parameters:
        if spelling := unquoted_default(workflow, parameter):
            draft.record(
                "unquoted-text",
                parameter,
                ("default_value",),
                f"put the default of {parameter} in quotes, so that it stays as written",
            )
            parameter.data["default_value"] = spelling
    for block in workflow.of_type("code"):
        keys = block.data.get("parameters")
        if isinstance(keys, list) and all(isinstance(key, str) for key in keys) and "parameter_keys" not in block.data:
            draft.record("forbidden-field", block, ("parameters",), f"renamed parameters to parameter_keys in {block}")
            rename_key(block.data, "parameters", "parameter_keys")


def _sentence(draft: Draft, container: Any, key: Any) -> str:
    """The text of a line such as `Fill in: name`, which YAML read as a mapping."""
    value, span = container[key], span_of(container, key)
    if not (span and isinstance(value, Map) and value.origin and len(value) == 1 and not value.flow):
        return ""
    written = draft.source.text[span.start : span.end]
    return written if re.fullmatch(r"\w[^\r\n:]* [^\r\n:]*: [^\r\n]+", written) else ""


def _is_plainly_meant(draft: Draft, part: Part, written: str, name: str) -> bool:
    value = part.data[written]
    if name in ("blocks", "loop_blocks") and holds_blocks(value):
        return True
    if name == "loop_over_parameter_key" and isinstance(value, str) and value in draft.workflow.by_key:
        return True
    return normalize_name(written) == normalize_name(name) or typos_of(written, part.shape.fields) == [name]


def add_missing(draft: Draft) -> None:
    workflow = draft.workflow
    taken = {*workflow.by_label, *workflow.by_key}
    for part in workflow.all_parts:
        data: dict[Any, Any] = part.data
        for name in (name for name in needed_fields(part) if name not in data):
            written = misspelling_of(workflow, part, name)
            if written and _is_plainly_meant(draft, part, written, name):
                rule = "missing-field" if name in part.shape.required else "incomplete-block"
                draft.record(rule, part, (written,), f"renamed {quote(written)} to {name} in {part}")
                rename_key(data, written, name)
            elif written:
                continue
            elif part.shape is WORKFLOW and name == "title" and workflow.has_definition:
                draft.record("missing-field", part, (), f"added the title {quote(UNTITLED)}")
                put(data, name, UNTITLED, after=None)
            elif part.shape is DEFINITION and isinstance(workflow.root.get(name), list):
                draft.record("missing-field", part, (), f"moved the {name} under workflow_definition")
                data[name] = workflow.root.pop(name)
            elif part.shape is DEFINITION and name == "parameters" and "blocks" in data:
                draft.record("missing-field", part, (), "added an empty list of parameters")
                put(data, name, [], after="version")
            elif isinstance(part, Block) and name == "label" and part.type and not workflow.graphs[part.scope].dangling:
                label = unused_name(part.type if part.type not in taken else f"{part.type}_{len(taken)}", taken)
                taken.add(label)
                draft.record("missing-field", part, (), f"gave a block without a label the label {quote(label)}")
                put(data, name, label, after="block_type")
