"""Turns a stored definition, or a workflow that Skyvern's API returned, back into what its create API takes."""

from typing import Any

from ..document.source import Source
from ..document.splice import dump
from ..document.tree import plain, put, rename_key, same
from ..format.schema import BRANCH, DEFINITION, SMTP_FIELDS, WORKFLOW, FieldKind
from ..limits import DEPTH_CEILING
from ..model.parts import Block, Form, Parameter, Part, Workflow
from .to_stored import CONVERTED_BLOCKS, DEFAULT_MAX_STEPS, SMTP_PLACEHOLDER, platform_smtp_description

UNTITLED = "Untitled workflow"

# Skyvern adds these fields when it stores a block or a parameter.
_RECORD_FIELDS = frozenset(["workflow_id", "created_at", "modified_at", "deleted_at", "output_parameter", "id"])
_SCALARS = (str, type(None), bool, int, float)


class ExportError(ValueError):
    """The data is not a definition that can be written as a workflow."""


def form_of(root: dict[Any, Any]) -> Form:
    definition = root.get("workflow_definition", root)
    blocks = definition.get("blocks") if isinstance(definition, dict) else None
    first = blocks[0] if isinstance(blocks, list) and blocks else None
    if (isinstance(first, dict) and isinstance(first.get("output_parameter"), dict)) or (
        definition is not root and "workflow_id" in root and "organization_id" in root
    ):
        return Form.EXPORT
    return Form.DEFINITION if definition is root and ("blocks" in root or "parameters" in root) else Form.WORKFLOW


def export(definition: dict[str, Any]) -> str:
    """Return a stored definition as YAML that Skyvern accepts, without generated fields and without default values."""
    return dump(exported_data(definition))


def exported_data(definition: dict[str, Any]) -> dict[str, Any]:
    """Return the data that `export` writes. Raises ExportError."""
    _check_data(definition)
    root = plain(definition)
    workflow = Workflow(Source(""), root)
    blocks = workflow.definition.data.get("blocks")
    if not isinstance(blocks, list):
        raise ExportError('the definition has no list of "blocks", at its top or under "workflow_definition"')
    for scope in workflow.scopes:
        items = scope.owner.data.get(scope.key)
        if (
            not isinstance(items, list)
            or len(items) != len(scope.blocks)
            or not all(b.label and b.text("block_type") for b in scope.blocks)
        ):
            raise ExportError(
                f"the {scope.key} of {scope.owner} must be a list of mappings, each with a block_type and a label"
            )
    for parameter in workflow.parameters:
        if not parameter.type:
            raise ExportError(f"{parameter} has a parameter_type that Skyvern's create API does not take")
    unconvert(workflow)
    for part in workflow.parts():
        _drop_defaults(part)
    return as_whole_workflow(root)


def as_whole_workflow(root: dict[Any, Any]) -> dict[Any, Any]:
    """Wrap a bare definition in a workflow with a title. Settings written beside its blocks move to the top level."""
    if "workflow_definition" in root:
        if root.get("title") is None:
            put(root, "title", UNTITLED, after=None)
        return root
    settings = {key: root.pop(key) for key in list(root) if key in WORKFLOW.fields}
    return {"title": UNTITLED, **settings, "workflow_definition": root}


def unconvert(workflow: Workflow) -> None:
    """Undo Skyvern's stored form in place: replace embedded parameters with their keys, and drop generated fields."""
    if workflow.settings:
        root = workflow.root
        for key in [key for key in root if key not in WORKFLOW.fields]:
            del root[key]
    declared = workflow.definition.data.get("parameters")
    added = _added_parameters(workflow)
    if isinstance(declared, list):
        declared[:] = [item for item in declared if id(item) not in added]
    keys = {parameter.key for parameter in workflow.parameters if id(parameter.data) not in added}
    for part in workflow.parts():
        if isinstance(part, Block):
            _unembed_block(part, keys)
        elif isinstance(part, Parameter):
            _unembed(part.data, "source", "source_parameter_key")
        if part.shape is BRANCH or isinstance(part, Block) or (isinstance(part, Parameter) and part.type):
            for key in [key for key in part.data if key not in part.shape.fields and _is_generated(part, key)]:
                del part.data[key]


def _added_parameters(workflow: Workflow) -> set[int]:
    """Return the `id()` of each parameter that Skyvern added: outputs, and SMTP secrets that only send_email uses."""
    smtp = [p for p in workflow.parameters if p.data.get("description") == platform_smtp_description(p.key)]
    parts: list[Part] = [*workflow.blocks, *workflow.parameters] if smtp else []
    bindings = repr([[part.data.get(field) for field in ("parameters", "loop_over", "source")] for part in parts])
    outputs = [parameter for parameter in workflow.parameters if parameter.type == "output"]
    return {id(parameter.data) for parameter in (*outputs, *(p for p in smtp if repr(p.key) not in bindings))}


def _is_generated(part: Part, key: Any) -> bool:
    if key in _RECORD_FIELDS or key == "value" or str(key).endswith("_parameter_id"):
        return True
    # Any other field is kept if it holds something, since it may come from a newer Skyvern.
    return key in CONVERTED_BLOCKS.get(part.shape.name, ()) or part.data[key] is None


def _unembed_block(block: Block, declared: set[str]) -> None:
    data = block.data
    if isinstance(data.get("parameters"), list) and "parameter_keys" not in data and block.type != "wait":
        data["parameters"] = [item.get("key") if isinstance(item, dict) else item for item in data["parameters"]]
        if data["parameters"]:
            rename_key(data, "parameters", "parameter_keys")
        else:
            del data["parameters"]
    _unembed(data, "loop_over", "loop_over_parameter_key")
    for field, embedded in SMTP_FIELDS.items():
        secret = data.get(embedded)
        if isinstance(secret, dict) and (
            secret.get("aws_key") == SMTP_PLACEHOLDER or str(secret.get("key")) not in declared
        ):
            del data[embedded]
        _unembed(data, embedded, field)


def _unembed(data: dict[Any, Any], embedded: str, field: str) -> None:
    """Replace the parameter in the field `embedded` with its key, and rename that field to `field`."""
    if isinstance(data.get(embedded), dict):
        data[embedded] = data[embedded].get("key")
        rename_key(data, embedded, field)


def _drop_defaults(part: Part) -> None:
    """Remove the fields that have their default value, and put the others in the schema's order."""
    data, fields = part.data, part.shape.fields
    defaults = dict(part.shape.defaults)
    if part.shape.name in DEFAULT_MAX_STEPS:
        defaults["max_steps_per_run"] = DEFAULT_MAX_STEPS[part.shape.name]
    if part.shape.name == "send_email":
        defaults["file_attachments"] = []
        del defaults["sender"]
    if part.shape is DEFINITION:
        data.setdefault("parameters", [])
    data.pop("steps", None)
    entries = {}
    for key in (*(key for key in fields if key in data), *(key for key in data if key not in fields)):
        value, field = data[key], fields.get(key)
        # Data that has been through protobuf's Struct has only floats.
        if (
            field
            and isinstance(value, float)
            and (field.kinds[0] is FieldKind.INTEGER or data.get("workflow_parameter_type") == "integer")
        ):
            value = int(value) if value.is_integer() else value
        is_default = key in defaults and (same(value, defaults[key]) or (value is None and not fields[key].nullable))
        if not is_default or (field and field.required):
            entries[key] = value
    data.clear()
    data.update(entries)


def _check_data(definition: Any) -> None:
    """Raise ExportError unless the definition is a JSON object that is not nested too deeply."""
    if not isinstance(definition, dict):
        raise ExportError("the definition must be an object")
    level: list[Any] = [definition]
    for _ in range(DEPTH_CEILING):
        values, level = level, []
        for value in values:
            if type(value) in _SCALARS:
                continue
            if isinstance(value, (dict, list)):
                level += value
                level += value.values() if isinstance(value, dict) else ()
            elif not isinstance(value, _SCALARS):
                raise ExportError(f"the definition holds a {type(value).__name__}, which is not JSON data")
        if not level:
            return
    raise ExportError(f"the definition is nested deeper than {DEPTH_CEILING} levels")
