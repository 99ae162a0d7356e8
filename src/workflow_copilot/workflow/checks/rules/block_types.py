"""These rules check the requirements that Skyvern has for particular types of block."""

import re
import unicodedata
from collections.abc import Iterator

from ...diagnostics import Severity
from ...document.tree import plain
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ...model.templates import has_template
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
            if not (_has_no_controls(code) if has_template(code) else re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", code)):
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
            if not (0 < len(value) <= most and value == value.strip() and _has_no_controls(value)):
                need = f"1 to {most} characters on one line, without spaces at either end"
                yield Finding(
                    block, ("error_code_mapping", code), f"the {what} of error {quote(code)} in {block} must be {need}"
                )


def _has_no_controls(text: str) -> bool:
    return text.isprintable() or not any(unicodedata.category(character)[0] == "C" for character in text)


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
        if isinstance(schema, dict) and not re.search(r"\{[{%]", repr(schema)) and not _is_simple_schema(schema):
            from jsonschema import Draft202012Validator, SchemaError

            try:
                Draft202012Validator.check_schema(plain(schema))
            except SchemaError as error:
                steps = ("json_schema", *error.absolute_path)
                yield Finding(
                    block,
                    steps,
                    f"{block.name_of(steps)} is not valid JSON Schema: {escaped(error.message[:200])}",
                )
            except (RecursionError, TypeError, OverflowError):
                yield Finding(block, ("json_schema",), f"json_schema of {block} cannot be read as a JSON Schema")


def _is_simple_schema(schema: object) -> bool:
    """Return whether a JSON Schema is valid and has only common keywords, so the slow validator can be skipped."""
    if not isinstance(schema, dict):
        return False
    for keyword, value in schema.items():
        match keyword, value:
            case "type", "object" | "array" | "string" | "number" | "integer" | "boolean" | "null":
                pass
            case "title" | "description", str():
                pass
            case "properties", dict() if all(map(_is_simple_schema, value.values())):
                pass
            case "items", dict() if _is_simple_schema(value):
                pass
            case "required", list() if all(type(name) is str for name in value) and len(set(value)) == len(value):
                pass
            case _:
                return False
    return True
