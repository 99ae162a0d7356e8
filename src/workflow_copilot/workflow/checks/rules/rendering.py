"""These rules find valid templates whose text does not come out as their author meant."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from ...diagnostics import Severity
from ...format.schema import WORKFLOW, FieldKind, Role, Shape, Style
from ...model.analysis import Analysis, Finding, Timing, Use
from ...model.blocks.file_addresses import reader_of
from ...model.parts import Part
from ...model.paths import DataPath, path_of
from ...model.references import key_or_text_places
from ...model.shapes import LIST, MAPPING, ValueShape
from ...model.templates import TAG, has_template, references, syntax_error
from ...wording import Path, quote
from ..rule import rule

# These hold parts of their own, whose fields are gone through in their turn.
_STRUCTURE = (FieldKind.OBJECT, FieldKind.OBJECTS, FieldKind.BLOCKS, FieldKind.PARAMETERS)
_UNCHECKED = Role.LOOSE_TEMPLATE | Role.NO_EFFECT
_GIVEN_WITH_A_RUN = frozenset([
    "webhook_callback_url", "proxy_location", "extra_http_headers", "browser_profile_id",
])  # fmt: skip


@rule("unrendered-template", Severity.WARNING)
def unrendered_template(workflow: Analysis) -> Iterator[Finding]:
    """A template stands in a field that Skyvern never fills in, such as the webhook's URL or a parameter's default.

    The braces stay, and are used as if they were the value.

    Example:
        - parameters: [{parameter_type: aws_secret, key: token, aws_key: "tokens/{{ current_date }}"}]
        + parameters: [{parameter_type: aws_secret, key: token, aws_key: tokens/latest}]
          blocks: [{block_type: http_request, label: get, url: a.com, headers: {X-Token: "{{ token }}"}}]
    """
    uses = list(unrendered_uses(workflow))
    # Other rules report a value that Skyvern refuses.
    seen: set[tuple[Part, Path]] = {(bad.part, (bad.name,)) for bad in workflow.bad_values} if uses else set()
    for use in uses:
        part, field = use.part, use.steps[0]
        if (part, (field,)) in seen or (part, use.steps) in seen or _may_be_meant(workflow, use):
            continue
        seen.add((part, use.steps))
        where = f"the keys of {field}" if _is_in_a_key(use) else field
        fault = f"but Skyvern does not fill in {where}, so the braces stay"
        yield use.finding(f"{fault}; {_what_to_write(use)}")


def unrendered_uses(workflow: Analysis) -> Iterator[Use]:
    """Yield each name in a template that Skyvern leaves as it is written, in a field that bears on a run."""
    for part in workflow.all_parts:
        rendered = part.shape.templates_in(part.data)
        for name, value in part.data.items():
            if "{" not in value if type(value) is str else not isinstance(value, (dict, list)):
                continue
            if name in rendered:
                if rendered[name] is Style.PAYLOAD:
                    yield from _uses_in(part, _templates_in_keys(value, (name,)))
                continue
            field = part.shape.fields.get(name)
            if not field or field.kinds[0] in _STRUCTURE or field.roles & _UNCHECKED:
                continue
            if field.template and Role.DESCRIBES_DATA not in field.roles:
                continue  # It is left as written only because the block does not use it.
            yield from _uses_in(part, _templates_in(value, (name,)))


def _uses_in(part: Part, templates: Iterator[tuple[Path, str]]) -> Iterator[Use]:
    for steps, text in templates:
        found = () if syntax_error(text) else references(text)
        yield from (Use(part, steps, one.name, one.steps, template=text) for one in found)


def _templates_in_keys(value: Any, steps: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _templates_in(key, (*steps, key))
            yield from _templates_in_keys(item, (*steps, key))


def _is_in_a_key(use: Use) -> bool:
    return use.template == use.steps[-1]


def _templates_in(value: Any, steps: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str) and has_template(value):
        yield steps, value
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _templates_in(item, (*steps, key))


def _may_be_meant(workflow: Analysis, use: Use) -> bool:
    """Whether the braces may be meant to stay, or another rule is about them."""
    name = str(use.steps[0])
    roles = use.part.shape.fields[name].roles
    if name != "default_value":
        return Role.NAME in roles or (Role.DESCRIBES_DATA in roles and not workflow.defines(use.name))
    # A default may be a template for another system. As in `url: portal`, a block may also take it and then render it.
    key = use.part.text("key")
    return (
        not workflow.defines(use.name)
        or use.part.text("workflow_parameter_type") not in ("string", "file_url", "json", "credential_id")
        or any(place.text == key for block in workflow.blocks for place in key_or_text_places(block))
    )


def _what_to_write(use: Use) -> str:
    name = str(use.steps[0])
    field = use.part.shape.fields[name]
    if _is_in_a_key(use):
        return "write the key itself"
    if name == "default_value":
        return "put the template in the block that needs the value"
    if Role.KEY_OR_TEXT in field.roles:
        return "write a parameter's key alone, or the value itself"
    if field.template:
        return "write the schema as one text of JSON, which is filled in"
    if use.part.shape is WORKFLOW and name in _GIVEN_WITH_A_RUN:
        return "write the value itself, or give it with the request that starts a run"
    return "write the value itself"


@rule("list-as-text", Severity.WARNING)
def list_as_text(workflow: Analysis) -> Iterator[Finding]:
    """A template writes a list or a mapping into a request, an address or a file's name.

    It comes out as Python's text for it, such as `[{'paid': True}]`, which is neither the data nor JSON.

    Example:
          parameters: [{parameter_type: workflow, key: ids, workflow_parameter_type: json, default_value: [a, b]}]
        - blocks: [{block_type: http_request, label: put, method: PUT, url: a.com, body: {ids: "{{ ids }}"}}]
        + blocks: [{block_type: http_request, label: put, method: PUT, url: a.com, body: {ids: "{{ ids | json }}"}}]
    """
    suspects: dict[tuple[Part, Path], Use] = {}
    for use in workflow.template_uses:
        if _needs_plain_text(use.part.shape, str(use.steps[0])) and _shape_of(workflow, use.path, use.part).type in (
            "array",
            "object",
        ):
            suspects.setdefault((use.part, use.steps), use)
    # A result that is not there yet is empty, and output-not-ready says so.
    too_early = {use for use, _, timing in workflow.result_uses if timing is Timing.NEVER} if suspects else set()
    for use in suspects.values():
        if use in too_early or _is_in_a_key(use):  # No filter makes a key of a list.
            continue
        text = workflow.template_to_parse(use)
        names = {reference.name for reference in references(text)}
        for tag in TAG.finditer(text):
            expression = (tag["expression"] or "").strip("-+").strip()
            path = path_of(expression) if expression and "reverse" not in expression else None  # Text reverses too.
            if path and path.name in names and (finding := _written_as_text(workflow, use, path, expression, tag[0])):
                yield finding
                break


_ADDRESSES = Role.ADDRESS | Role.EMAILS
_NAMES_OF_FILES = frozenset([
    "download_suffix", "download_filename", "custom_filename", "file_name", "export_file_name", "file_attachments",
    "path",
])  # fmt: skip


@cache
def _needs_plain_text(shape: Shape, name: str) -> bool:
    """Whether a program reads the field. A model or a person can read Python's text, and in code it is right."""
    return shape.name == "http_request" or name in _NAMES_OF_FILES or bool(shape.fields[name].roles & _ADDRESSES)


def _shape_of(workflow: Analysis, path: DataPath, part: Part) -> ValueShape:
    """Return the shape of the value at a path. A JSON parameter is taken to be of its default's type."""
    parameter = workflow.by_key.get(path.name)
    if not parameter or parameter.text("workflow_parameter_type") != "json" or path.is_list:
        return workflow.shapes.of_path(path, part.block)
    value: Any = parameter.data.get("default_value")
    for step in path.steps:
        value = value.get(step) if isinstance(value, dict) else None
    return LIST if isinstance(value, list) else MAPPING if isinstance(value, dict) else ValueShape()


def _written_as_text(workflow: Analysis, use: Use, path: DataPath, expression: str, tag: str) -> Finding | None:
    shape, field = _shape_of(workflow, path, use.part), use.steps[0]
    if shape.type not in ("array", "object"):
        return None
    reader = reader_of(use.part.block, str(field)) if use.part.block else None
    is_an_address = reader and tag == use.template.strip()
    if is_an_address and (path.name not in workflow.by_key or (field == "file_url" and shape.type == "object")):
        return None  # unusable-file judges a result there. In a parameter's mapping, Skyvern may find a file.
    item = shape.item.type if shape.type == "array" and shape.item else ""
    operand = f"({expression})" if " or " in expression else expression
    if field == "body" and tag == use.template.strip():
        meant = f"{operand} | json"
    elif field in ("body", "headers"):
        if item == "number":
            return None  # Python writes a list of numbers as JSON does.
        meant = f"{operand} | tojson"
    elif shape.type == "object" or item in ("array", "object"):
        meant = ""
    elif Role.EMAILS in use.part.shape.fields[str(field)].roles:
        meant = f"{operand} | join(',')"
    else:
        meant = f"{operand} | join(',')" if tag != use.template.strip() else f"{operand} | first"
    suggestion = meant and f"{{{{ {meant} }}}}"
    hint = f"write {quote(suggestion)}" if meant else "take the one field that is needed"
    message = f"{use.part.name_of(use.steps)} writes {quote(expression)}, which is {shape.in_words}"
    return Finding(
        use.part, use.steps, f"{message}, so it gets Python's text for it; {hint}", suggestion, needle=path.name
    )
