"""Holds the safe repairs of single fields: types, values, missing fields, labels, keys and parameters."""

import re
from collections import Counter
from typing import Any

from ..checks.rules.fields import holds_blocks, misspelling_of, needed_fields
from ..checks.rules.names import broken_names
from ..checks.rules.parameters import undeclared_keys
from ..checks.rules.values import unquoted_default, unquoted_spelling
from ..document.tree import Map, put, rename_key, same, span_of
from ..format.schema import BLOCK_TYPES, CRITERIA, DEFINITION, PARAMETER_TYPES, RESERVED_KEYS, WORKFLOW, FieldKind
from ..format.spellings import fitting_types, meant_choice, stable_name, typos_of, unused_name
from ..model.parts import Block, Parameter, Part, Scope
from ..model.references import key_names, label_names, names_used, rename_links, rename_uses
from ..stored_form.from_stored import UNTITLED
from ..wording import format_path, normalize_name, quote
from .working_copy import WorkingCopy

# What these fields hold is the user's data, which is sent on as it is.
_USER_DATA = frozenset(["body", "payload"])
_VALUE_TYPES = PARAMETER_TYPES["workflow"].fields["workflow_parameter_type"].choices


def repair_types(copy: WorkingCopy) -> None:
    """Correct each `block_type` or `parameter_type` that is misspelled or misnamed, or infer it if only one fits."""
    parts: list[Block | Parameter] = [*copy.workflow.parameters, *copy.workflow.blocks]
    for part in (part for part in parts if not part.type):
        field, shapes = ("block_type", BLOCK_TYPES) if isinstance(part, Block) else ("parameter_type", PARAMETER_TYPES)
        data, written = part.data, part.text(field)
        if field not in data and meant_choice(field, part.text("type"), shapes):
            copy.record("unknown-type", part, ("type",), f'renamed "type" to {field} in {part}')
            rename_key(data, "type", field)
        elif field not in data and len(fitting := fitting_types(data, shapes)) == 1:
            message = f"gave {part} the {field} {quote(fitting[0])}, the only one that fits its fields"
            copy.record("unknown-type", part, (), message)
            put(data, field, fitting[0], after=None)
        elif meant := written and _meant_choice(field, written, list(shapes)):
            message = f"changed the {field} of {part} from {quote(written)} to {quote(meant)}"
            copy.record("unknown-type", part, (field,), message)
            data[field] = meant
        elif (
            isinstance(part, Parameter)
            and (meant := meant_choice("workflow_parameter_type", written, _VALUE_TYPES))
            and data.get("workflow_parameter_type", meant) == meant
        ):
            copy.record("unknown-type", part, (field,), f"made {part} a workflow parameter of type {quote(meant)}")
            data[field] = "workflow"
            put(data, "workflow_parameter_type", meant, after=field)


def _meant_choice(field: str, written: str, choices: list[str]) -> str:
    # Country codes and engine versions differ by one character from their neighbours, so no typo can be assumed.
    typos = [] if field in ("proxy_location", "engine") or len(written) < 4 else typos_of(written, choices)
    return meant_choice(field, written, choices) or (typos[0] if len(typos) == 1 else "")


def repair_values(copy: WorkingCopy) -> None:
    """Correct each value that has the wrong type or is misspelled, if only one correction makes sense."""
    workflow = copy.workflow
    # Values first, since repairing a key moves its value.
    for bad in sorted(workflow.bad_values, key=lambda bad: bad.violation.is_key):
        part, value, kind = bad.part, bad.violation.value, bad.field.kinds[0]
        container, key = bad.slot
        where = f"{format_path(bad.steps)} of {part}"
        if bad.violation.steps and bad.name in _USER_DATA:
            continue
        if spelling := unquoted_spelling(workflow, bad):
            if not bad.violation.is_key:
                copy.record("unquoted-text", part, bad.steps, f"put {where} in quotes, so that it stays text")
                container[key] = spelling
            elif spelling not in container:
                message = f"put the key {quote(spelling)} in {bad.name} of {part} in quotes"
                copy.record("unquoted-text", part, bad.steps, message)
                rename_key(container, key, spelling)
        elif bad.violation.wanted is FieldKind.TEXT and (sentence := _misread_sentence(copy, container, key)):
            copy.record("wrong-type", part, bad.steps, f"put {where} in quotes, since its colon made it a mapping")
            container[key] = sentence
        elif bad.violation.steps:
            continue
        elif (
            bad.field.choices
            and isinstance(value, str)
            and (meant := _meant_choice(bad.name, value, list(bad.field.choices)))
        ):
            copy.record("invalid-value", part, bad.steps, f"changed {where} from {quote(value)} to {quote(meant)}")
            container[key] = meant
        elif value is None and kind is FieldKind.PARAMETERS:
            copy.record("wrong-type", part, bad.steps, "made the empty parameters a list")
            container[key] = []
        elif value is None and not bad.field.required and bad.name not in ("wait_sec", "sender", "branch_conditions"):
            copy.record("wrong-type", part, bad.steps, f"removed the empty {where}, so that it takes its default")
            del container[key]
        elif kind is FieldKind.TEXT_LIST and isinstance(value, str) and value and not any(c in value for c in ",;\n"):
            copy.record("wrong-type", part, bad.steps, f"made {where} a list of one")
            container[key] = [value]
        elif bad.field.shape is CRITERIA and isinstance(value, str) and value.strip().startswith("{{"):
            copy.record("wrong-type", part, bad.steps, f"made the text in {where} its expression")
            container[key] = {"expression": value}
    for parameter in workflow.parameters:
        if spelling := unquoted_default(workflow, parameter):
            message = f"put the default of {parameter} in quotes, so that it stays as written"
            copy.record("unquoted-text", parameter, ("default_value",), message)
            parameter.data["default_value"] = spelling
    for block in workflow.of_type("code"):
        keys = block.data.get("parameters")
        if isinstance(keys, list) and all(isinstance(key, str) for key in keys) and "parameter_keys" not in block.data:
            copy.record("forbidden-field", block, ("parameters",), f"renamed parameters to parameter_keys in {block}")
            rename_key(block.data, "parameters", "parameter_keys")


def _misread_sentence(copy: WorkingCopy, container: Any, key: Any) -> str:
    """Return the source text of a sentence such as `Fill in: name` that YAML parsed as a mapping, or else ""."""
    value, span = container[key], span_of(container, key)
    if not (span and isinstance(value, Map) and value.origin and len(value) == 1 and not value.flow):
        return ""
    written = copy.source.text[span.start : span.end]
    return written if re.fullmatch(r"\w[^\r\n:]* [^\r\n:]*: [^\r\n]+", written) else ""


def _is_plainly_meant(copy: WorkingCopy, part: Part, written: str, name: str) -> bool:
    value = part.data[written]
    if name in ("blocks", "loop_blocks") and holds_blocks(value):
        return True
    if name == "loop_over_parameter_key" and isinstance(value, str) and value in copy.workflow.by_key:
        return True
    return normalize_name(written) == normalize_name(name) or typos_of(written, part.shape.fields) == [name]


def add_missing(copy: WorkingCopy) -> None:
    """Supply each required field that is misspelled, misplaced, or has an obvious value."""
    workflow = copy.workflow
    taken = {*workflow.by_label, *workflow.by_key}
    for part in workflow.all_parts:
        data: dict[Any, Any] = part.data
        for name in (name for name in needed_fields(part) if name not in data):
            written = misspelling_of(workflow, part, name)
            if written and _is_plainly_meant(copy, part, written, name):
                rule = "missing-field" if name in part.shape.required else "incomplete-block"
                copy.record(rule, part, (written,), f"renamed {quote(written)} to {name} in {part}")
                rename_key(data, written, name)
            elif written:
                continue
            elif part.shape is WORKFLOW and name == "title" and workflow.has_definition:
                copy.record("missing-field", part, (), f"added the title {quote(UNTITLED)}")
                put(data, name, UNTITLED, after=None)
            elif part.shape is DEFINITION and isinstance(workflow.root.get(name), list):
                copy.record("missing-field", part, (), f"moved the {name} under workflow_definition")
                data[name] = workflow.root.pop(name)
            elif part.shape is DEFINITION and name == "parameters" and "blocks" in data:
                copy.record("missing-field", part, (), "added an empty list of parameters")
                put(data, name, [], after="version")
            elif isinstance(part, Block) and name == "label" and part.type and not workflow.graphs[part.scope].dangling:
                label = unused_name(part.type if part.type not in taken else f"{part.type}_{len(taken)}", taken)
                taken.add(label)
                copy.record("missing-field", part, (), f"gave a block without a label the label {quote(label)}")
                put(data, name, label, after="block_type")


def repair_names(copy: WorkingCopy) -> None:
    """Rename each label and key that Skyvern would refuse, together with its references."""
    workflow = copy.workflow
    labels: dict[str, str] = {}
    keys: dict[str, str] = {}
    broken = list(broken_names(workflow))
    taken = _taken_names(copy) if broken else set()
    for part, field, name, _ in broken:
        renamed = labels if isinstance(part, Block) else keys
        if name not in renamed:
            renamed[name] = unused_name(stable_name(name, field), taken)
            taken.add(renamed[name])
        message = f"renamed the {field} {quote(name)} to {quote(renamed[name])}, with its references"
        copy.record("invalid-name", part, (field,), message)
        part.data[field] = renamed[name]
    labels.pop("", None)
    keys.pop("", None)
    if labels or keys:
        rename_links(workflow, workflow.blocks, labels)
        if workflow.finally_label in labels:
            workflow.definition.data["finally_block_label"] = labels[workflow.finally_label]
        rename_uses(copy.source, workflow.all_parts, label_names(workflow, labels) | key_names(workflow, keys), labels)


def _taken_names(copy: WorkingCopy) -> set[str]:
    labels, keys = copy.workflow.by_label, copy.workflow.by_key
    return {
        *labels,
        *keys,
        *RESERVED_KEYS,
        *(f"{label}_output" for label in labels),
        *(key.removesuffix("_output") for key in keys),
    }


def repair_duplicates(copy: WorkingCopy, *, guess: bool = False) -> None:
    """Give a new label to each block that repeats an earlier block's.

    Unless `guess` is set, skip a label that a link or a template refers to ambiguously.
    """
    workflow = copy.workflow
    later = [block for block in workflow.blocks if block.label and workflow.by_label[block.label] is not block]
    if not later:
        return
    used = {name.removesuffix("_output") for part in workflow.all_parts for name in names_used(copy.source, part)}
    linked = {(block.scope, workflow.target(link)) for block in workflow.blocks for link in block.links}
    linked.add((workflow.top, workflow.finally_label))
    counts = Counter((block.scope, block.label) for block in workflow.blocks)
    taken, numbers = _taken_names(copy), Counter[str]()
    relinks: dict[Scope, dict[str, str]] = {}
    for block in later:
        place = (block.scope, block.label)
        if not guess and (block.label in used or (counts[place] > 1 and place in linked)):
            continue
        numbers[block.label] += 1
        label = unused_name(f"{block.label}_{numbers[block.label] + 1}", taken)
        taken.add(label)
        report = copy.guess if guess else copy.record
        report("duplicate-label", block, ("label",), f"renamed a later {block} to {quote(label)}")
        block.data["label"] = label
        if counts[place] == 1:
            relinks.setdefault(block.scope, {})[block.label] = label
    for scope, labels in relinks.items():
        rename_links(workflow, scope.blocks, labels)
    if new := relinks.get(workflow.top, {}).get(workflow.finally_label):
        workflow.definition.data["finally_block_label"] = new


def repair_parameters(copy: WorkingCopy) -> None:
    """Remove declared output parameters and duplicates, and correct the case and separators in references to keys."""
    workflow = copy.workflow
    named = {use.name for use in workflow.key_uses}
    dropped = set()
    for parameter in workflow.parameters:
        first = workflow.by_key.get(parameter.key, parameter)
        if parameter.type == "output" and (workflow.output_of(parameter.key) or parameter.key not in named):
            message = f"removed the output {parameter}, since Skyvern makes these itself"
            copy.record("output-parameter", parameter, (), message)
        elif first is not parameter and same(first.data, parameter.data):
            copy.record("duplicate-parameter", parameter, (), f"removed an exact copy of {parameter}")
        else:
            continue
        dropped.add(id(parameter.data))
    if dropped:
        items = workflow.definition.data["parameters"]
        items[:] = [item for item in items if id(item) not in dropped]
    uses = list(undeclared_keys(workflow))
    # Only another spelling of the same name is repaired: a near miss could bind the wrong credential.
    spellings: dict[str, set[str]] = {}
    for key in (*workflow.by_key, *(f"{label}_output" for label in workflow.by_label)) if uses else ():
        spellings.setdefault(normalize_name(key), set()).add(key)
    for use in uses:
        found = spellings.get(normalize_name(use.name)) or spellings.get(normalize_name(use.name) + "output", set())
        if len(found) == 1 and normalize_name(use.name):
            (meant,) = found
            message = f"changed {quote(use.name)} to {quote(meant)} in {use.steps[0]} of {use.part}"
            copy.record("unknown-parameter", use.part, use.steps, message)
            container = use.part.data[use.steps[0]] if use.steps[1:] else use.part.data
            container[use.steps[-1]] = meant
