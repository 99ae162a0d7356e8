"""Applies the edits of parameters and settings."""

from typing import Any

from ..document.tree import index_of, put
from ..format.schema import DEFINITION, WORKFLOW
from ..format.values import as_integer
from ..model.parts import Parameter, Part
from ..model.references import key_names
from ..stored_form.from_stored import as_whole_workflow
from ..wording import Path, advice, nearest, quote
from .batch import Batch
from .operations import (
    InvalidEdit,
    PutParameter,
    RemoveParameter,
    RenameParameter,
    SetSetting,
    UnsetSetting,
    parse_path,
    set_at,
    unset_at,
)

_NOT_SETTINGS = {"blocks": "add_block", "parameters": "put_parameter", "workflow_definition": "add_block"}
_SETTINGS = [name for name in (*WORKFLOW.fields, *DEFINITION.fields) if name not in _NOT_SETTINGS]


def put_parameter(batch: Batch, edit: PutParameter) -> None:
    workflow, data = batch.workflow, batch.checked_copy(edit.parameter)
    if not isinstance(key := data.get("key"), str) or not key:
        raise InvalidEdit("the parameter needs a key, as text")
    definition = workflow.definition.data
    if definition.get("parameters") is None:
        put(definition, "parameters", [], after="version")
    if not isinstance(definition["parameters"], list):
        raise InvalidEdit("parameters is not a list, so no parameter can be put there")
    if old := workflow.by_key.get(key):
        # Changing it in place keeps its comments, and the order of its fields.
        for field in old.data.keys() - data.keys():
            del old.data[field]
        old.data.update(data)
        workflow.by_key[key] = workflow.parameters[workflow.parameters.index(old)] = _parameter_of(batch, old.data)
    else:
        definition["parameters"].append(data)
        workflow.by_key[key] = _parameter_of(batch, data)
        workflow.parameters.append(workflow.by_key[key])


def _parameter_of(batch: Batch, data: dict[str, Any]) -> Parameter:
    return Parameter(data, batch.workflow.definition, (), batch.workflow.source)


def _find(batch: Batch, key: str) -> Parameter:
    """Find the parameter that an edit names. `k#2` is the second with the key k, and `#1` the first with no key."""
    workflow = batch.workflow
    name, _, number = key.rpartition("#")
    if key not in workflow.by_key:
        for count, parameter in enumerate((other for other in workflow.parameters if other.key == name), 1):
            if str(count) == number and "#" in key:
                return parameter
        hint = advice(nearest(key, workflow.by_key), workflow.by_key, 40) or "; the workflow has none"
        raise InvalidEdit(f"there is no parameter {quote(key)}{hint}")
    if sum(parameter.key == key for parameter in workflow.parameters) > 1:
        raise InvalidEdit(
            f"several parameters have the key {quote(key)}; name one as {quote(key + '#1')} or {quote(key + '#2')}"
        )
    return workflow.by_key[key]


def _release_key(batch: Batch, key: str) -> bool:
    """Update `by_key` after a parameter has lost this key, and tell whether no other parameter has the key."""
    workflow = batch.workflow
    workflow.by_key.pop(key, None)
    if namesake := next((parameter for parameter in workflow.parameters if key and parameter.key == key), None):
        workflow.by_key[key] = namesake
    return namesake is None


def remove_parameter(batch: Batch, edit: RemoveParameter) -> None:
    parameter, items = _find(batch, edit.key), batch.workflow.definition.data["parameters"]
    del items[index_of(items, parameter.data)]
    batch.workflow.parameters.remove(parameter)
    _release_key(batch, parameter.key)
    batch.removed_names.add(parameter.key)


def rename_parameter(batch: Batch, edit: RenameParameter) -> None:
    parameter, new = _find(batch, edit.key), edit.new_key
    old = parameter.key
    if new != old:
        batch.check_new_name(new, "key")
    parameter.key = parameter.data["key"] = new
    batch.workflow.by_key[new] = parameter
    if _release_key(batch, old) and old:
        names = key_names(batch.workflow, {old: new})
        mentioning = batch.index.mentioning(*names)
        batch.follow_rename(mentioning, names, {})
        for block in mentioning:
            batch.index.changed(block)


def set_setting(batch: Batch, edit: SetSetting) -> None:
    owner, path = _locate_setting(batch, edit.field, must_exist=False)
    value = batch.checked_copy(edit.value)
    if path == ("finally_block_label",):
        _change_finally(batch, value)
    elif path == ("version",) and (as_integer(value) or 0) >= 2:
        batch.linker.start_linking(batch.workflow.top)
    if path[0] not in owner.data:
        # Before the blocks, where a reader looks for settings.
        keys = [key for key in owner.data if key not in ("workflow_definition", "parameters", "blocks")]
        put(owner.data, path[0], None, after=keys[-1] if keys and path[0] != "title" else None)
    set_at(owner.data, path, value)


def unset_setting(batch: Batch, edit: UnsetSetting) -> None:
    owner, path = _locate_setting(batch, edit.field, must_exist=True)
    if path == ("title",):
        raise InvalidEdit("every workflow has a title; use set_setting to change it")
    if path == ("finally_block_label",):
        _change_finally(batch, None)
    unset_at(owner.data, path, known=True)


def _locate_setting(batch: Batch, field: str, must_exist: bool) -> tuple[Part, Path]:
    """Return the part that holds a setting, which is the workflow or its definition, and the path within it."""
    workflow, path = batch.workflow, parse_path(field)
    path = path[1:] if path[0] == "workflow_definition" and path[1:] else path
    name = str(path[0])
    if must_exist:
        # A field that is unknown, or in the wrong place, is removed from where it stands.
        for part in filter(None, (workflow.settings, workflow.definition)):
            if name in part.data and name not in part.shape.fields:
                return part, path
    if name in _NOT_SETTINGS:
        raise InvalidEdit(f"{name} is not a setting; use {_NOT_SETTINGS[name]} and the edits like it")
    if name not in _SETTINGS:
        raise InvalidEdit(f"there is no setting {quote(name)}{advice(nearest(name, _SETTINGS), _SETTINGS, 50)}")
    if name in DEFINITION.fields or (must_exist and workflow.settings is None):
        return workflow.definition, path
    if workflow.settings is None:
        workflow.root = as_whole_workflow(workflow.root)
        workflow.settings = Part(workflow.root, WORKFLOW, None, ())
    return workflow.settings, path


def _change_finally(batch: Batch, label: Any) -> None:
    """Make `label` the finally block: unlink it from the run order, and append the old finally block to the run."""
    workflow, linker = batch.workflow, batch.linker
    if label is not None and not isinstance(label, str):
        raise InvalidEdit("finally_block_label must be the label of a block")
    old, new = (batch.index.in_scope(workflow.top, name) for name in (workflow.finally_label, label))
    if label and not new:
        batch.at_end(lambda: _check_finally(batch, label))
    if old is new:
        return
    if new and new.branches is not None:
        raise InvalidEdit(f"{new} is a conditional, which cannot be the finally block")
    if old:
        for link in batch.index.links_to(workflow.top, old.label):
            linker.point(link, None)
        linker.take_out([old])
        linker.insert([old], linker.end_of(workflow.top), [old])
    if new:
        linker.bypass(new, workflow.target(new), [new])
        new.data.pop("next_block_label", None)


def _check_finally(batch: Batch, label: str) -> None:
    if batch.workflow.finally_label == label and batch.index.find(label).scope.loop:
        raise InvalidEdit(f"the finally block must be at the top level, and {quote(label)} is inside a loop")
