"""These rules check the requirements that Skyvern has for particular types of block."""

import re
from collections.abc import Iterator

from ...diagnostics import Severity
from ...format.schema import ERROR_CODE
from ...model.analysis import Analysis, Finding
from ...model.blocks import types_with
from ...model.blocks.json_schemas import schema_fault
from ...model.blocks.row import Trait
from ...model.code.faults import has_no_controls
from ...model.parts import Block
from ...model.references import listed_keys, template_places
from ...model.templates import TAG, has_template
from ...wording import advice, escaped, quote
from ..rule import rule
from .fields import FORBIDDEN_IN_CODE

_CUSTOM_SMTP_FIELDS = [f"custom_smtp_{part}" for part in ("host", "port", "username", "password")]


@rule("forbidden-field", Severity.ERROR)
def forbidden_field(workflow: Analysis) -> Iterator[Finding]:
    """A block has a field that is not allowed on its type, or not together with another field.

    Skyvern refuses the workflow, whereas it only drops an unknown field.

    Example:
        - blocks: [{block_type: code, label: add, code: x = 1, error_code: FAILED}]
        + blocks: [{block_type: code, label: add, code: x = 1, error_code_mapping: {FAILED: The sum failed}}]
    """
    for block in workflow.of_type("code"):
        for field, meant in FORBIDDEN_IN_CODE.items():
            if field in block.data:
                yield Finding(
                    block, (field,), f"{block} is a code block and cannot have {field}; use {meant}", meant, at_key=True
                )
    for block in workflow.of_type("http_request"):
        if block.data.get("secret_response_paths") and block.flag("save_response_as_file"):
            message = f"{block} cannot have secret_response_paths together with save_response_as_file; remove one"
            yield Finding(block, ("secret_response_paths",), message, at_key=True)
    for block in workflow.of_type("send_email"):
        gmail = block.data.get("transport") == "gmail"
        for field in _CUSTOM_SMTP_FIELDS if gmail else ("cc", "bcc"):
            if _is_filled(block, field):
                message = f'{block} can have {field} only {"without" if gmail else "with"} "transport: gmail"'
                yield Finding(block, (field,), message, at_key=True)


def _is_filled(block: Block, field: str) -> bool:
    value = block.data.get(field)
    return any(item is not None and str(item).strip() for item in (value if isinstance(value, list) else [value]))


@rule("disabled-engine", Severity.ERROR)
def disabled_engine(workflow: Analysis) -> Iterator[Finding]:
    """A block uses the engine `ui-tars`.

    Skyvern refuses that engine unless its server enables it.

    Example:
        - blocks: [{block_type: task, label: buy, engine: ui-tars}]
        + blocks: [{block_type: task, label: buy, engine: skyvern-1.0}]
    """
    for block in workflow.blocks:
        if block.data.get("engine") == "ui-tars" and "engine" in block.shape.fields:
            others = [engine for engine in block.shape.fields["engine"].choices if engine != "ui-tars"]
            message = f'{block} uses the engine "ui-tars", which Skyvern refuses unless its server enables it'
            yield Finding(block, ("engine",), message + advice("", others))


@rule("invalid-error-code", Severity.ERROR)
def invalid_error_code(workflow: Analysis) -> Iterator[Finding]:
    """An error code of a terminate, code or `web_search` block is blank, too long or has a forbidden character.

    Skyvern refuses the workflow.

    Example:
        - blocks: [{block_type: terminate, label: stop, reason: Sold out, error_code: sold out}]
        + blocks: [{block_type: terminate, label: stop, reason: Sold out, error_code: sold_out}]
    """
    for block in workflow.of_type("terminate"):
        if isinstance(code := block.data.get("error_code"), str):
            code = code.strip()
            if not (has_no_controls(code) if has_template(code) else ERROR_CODE.fullmatch(code)):
                message = (
                    f"{block} has the error_code {quote(code)}; use 1 to 128 letters, digits and _.:- or a template"
                )
                yield Finding(block, ("error_code",), message)
    for block in workflow.of_type("web_search"):
        for field in ("no_results_error_code", "no_match_error_code"):
            if block.text(field).isspace():
                yield Finding(block, (field,), f"{field} of {block} is blank; write a code, or remove the field")
    for block in workflow.of_type("code"):
        if isinstance(mapping := block.data.get("error_code_mapping"), dict):
            yield from _error_mapping_findings(block, {k: v for k, v in mapping.items() if type(k) is type(v) is str})


def _error_mapping_findings(block: Block, mapping: dict[str, str]) -> Iterator[Finding]:
    if len(mapping) > 64 or sum(len((code + text).encode()) for code, text in mapping.items()) > 32768:
        message = f"error_code_mapping of {block} is too large; it may have at most 64 entries and 32,768 bytes"
        yield Finding(block, ("error_code_mapping",), message, at_key=True)
    for code, text in mapping.items():
        for what, value, most in (("code", code, 128), ("text", text, 2000)):
            if not (0 < len(value) <= most and value == value.strip() and has_no_controls(value)):
                need = f"1 to {most} characters on one line, without spaces at either end"
                yield Finding(
                    block, ("error_code_mapping", code), f"the {what} of error {quote(code)} in {block} must be {need}"
                )


@rule("invalid-json-schema", Severity.ERROR)
def invalid_json_schema(workflow: Analysis) -> Iterator[Finding]:
    """The `json_schema` of a `web_search` block is not a valid JSON Schema.

    Skyvern validates the schema of this type of block, and refuses an invalid one.

    Example:
        - blocks: [{block_type: web_search, label: find, query: milk, json_schema: {required: price}}]
        + blocks: [{block_type: web_search, label: find, query: milk, json_schema: {required: [price]}}]
    """
    for block in workflow.of_type("web_search"):
        schema = block.data.get("json_schema")
        if not re.search(r"\{[{%]", repr(schema)) and (fault := schema_fault(schema)):
            steps = ("json_schema", *fault[0])
            yield Finding(block, steps, f"{block.name_of(steps)} is not valid JSON Schema: {fault[1]}")


@rule("unsent-parameter", Severity.WARNING)
def unsent_parameter(workflow: Analysis) -> Iterator[Finding]:
    """A `text_prompt` or `web_search` block lists a key in `parameter_keys`, and none of its templates uses it.

    Unlike a browser block, it does not show its `parameter_keys` to the model, which then answers without that value.

    Example:
          parameters: [{parameter_type: workflow, key: notes, workflow_parameter_type: string}]
        - blocks: [{block_type: text_prompt, label: ask, prompt: Sum up the notes, parameter_keys: [notes]}]
        + blocks: [{block_type: text_prompt, label: ask, prompt: "Sum up {{ notes }}", parameter_keys: [notes]}]
    """
    for block in workflow.of_type(*sorted(types_with(Trait.ASKS_A_MODEL) & types_with(Trait.IGNORES_ITS_KEYS))):
        if not (keys := listed_keys(block)):
            continue
        # A key counts as used wherever its name is in a tag, however the template gets at it.
        texts = [place.text for place in template_places(block)]
        texts.append(workflow.definition.text("workflow_system_prompt"))
        words = set(re.findall(r"\w+", " ".join(tag[0] for text in texts for tag in TAG.finditer(text))))
        for index, key in enumerate(keys):
            is_known = workflow.is_key(key)
            if is_known and words.isdisjoint([key, key.removesuffix("_output"), "workflow_run_summary"]):
                message = f"{block} lists {quote(key)}, but its model sees only the prompt"
                fix = f"write {{{{ {escaped(key)} }}}} in the prompt, or take the key off the list"
                yield Finding(block, ("parameter_keys", index), f"{message}; {fix}")
