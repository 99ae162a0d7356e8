"""These rules check the requirements that Skyvern has for particular types of block."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

from ...diagnostics import Severity
from ...document.tree import plain
from ...format.schema import BROWSER_TYPES
from ...model import loops
from ...model.analysis import Analysis, Finding, Timing
from ...model.parts import Block
from ...model.paths import is_plain
from ...model.templates import has_template, is_one_expression
from ...wording import advice, escaped, quote
from ..rule import rule
from .fields import FORBIDDEN_IN_CODE, misspelling_of

_CUSTOM_SMTP_FIELDS = [f"custom_smtp_{part}" for part in ("host", "port", "username", "password")]
# The fields that a block needs at run time, by its type. Of fields that are joined by "or", one is enough.
_SHEET = ("spreadsheet_url", "credential_id", "sheet_name or range")
_NEEDS = {
    **dict.fromkeys(["http_request", "goto_url", "download_to_s3"], ("url",)),
    **dict.fromkeys(["file_url_parser", "pdf_parser", "pdf_fill", "split_pdf"], ("file_url",)),
    **dict.fromkeys(["send_email", "human_interaction"], ("recipients",)),
    "upload_to_s3": ("path",),
    "email_inbox": ("credential_id",),
    "google_sheets_read": _SHEET,
    "google_sheets_write": (*_SHEET, "values"),
    "workflow_trigger": ("workflow_permanent_id",),
    "data_export": ("data",),
}
_STORAGE_NEEDS = {
    "s3": ("s3_bucket", "aws_access_key_id", "aws_secret_access_key"),
    "azure": ("azure_storage_account_name", "azure_storage_account_key", "azure_blob_container_name"),
    "google_drive": ("google_credential_id",),
    "sftp": ("sftp_host", "sftp_username", "sftp_password or sftp_private_key"),
}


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


@rule("empty-field", Severity.WARNING)
def empty_field(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks a value such as an address, a recipient, an upload's bucket and keys, or a sheet's credential.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
        - blocks: [{block_type: http_request, label: get}]
        + blocks: [{block_type: http_request, label: get, url: example.com}]
    """
    for block in workflow.of_type(*_NEEDS, "file_upload", "file_download"):
        lacking = [
            need
            for need in _needs(block)
            if not block.data.get(need) and all(_is_empty(workflow, block, f) for f in need.split(" or "))
        ]
        if lacking:
            them = "it" if len(lacking) == 1 else "them"
            message = f"{block} has no {', no '.join(lacking)}, so it fails when it runs; set {them}"
            yield Finding(block, (lacking[0].split()[0],), message)


def _needs(block: Block) -> tuple[str, ...]:
    match block.type:
        case "file_upload":
            return _STORAGE_NEEDS.get(block.text("storage_type") or "s3", ())
        case "file_download":
            return _STORAGE_NEEDS.get(block.text("download_target"), ())
        case "send_email" if block.data.get("transport") == "gmail":
            return ("credential_id", "recipients or cc or bcc")
    return _NEEDS[block.type]


def _is_empty(workflow: Analysis, block: Block, field: str) -> bool:
    """Return whether a field is empty, and no other rule reports it as missing or misspelled."""
    value = block.data.get(field)
    if value is None:
        is_misspelled = block in workflow.unknown_fields and misspelling_of(workflow, block, field)
        return field not in block.shape.required and not is_misspelled
    return value in ("", [])


_MOST_TRIED = 50  # With more browser blocks than this, the rule is skipped, since it compares pairs of blocks.


@rule("nothing-to-validate", Severity.WARNING)
def nothing_to_validate(workflow: Analysis) -> Iterator[Finding]:
    """No browser block runs before a validation block.

    With no page to validate, Skyvern terminates the block.

    Example:
          blocks:
        +   - {block_type: goto_url, label: open, url: example.com}
            - {block_type: validation, label: check, complete_criterion: The cart is empty}
    """
    validations = workflow.of_type("validation")
    tasks = list(islice(filter(_may_start_a_task, workflow.blocks), _MOST_TRIED + 1)) if validations else []
    for block in validations if len(tasks) <= _MOST_TRIED else ():
        if not any(
            task in block.loops or workflow.timing(task, block) not in (Timing.NEVER, Timing.EARLIER_PASS)
            for task in tasks
        ):
            message = f"{block} is a validation that no browser block precedes, so Skyvern terminates it"
            yield Finding(block, ("block_type",), f"{message}; open the page first, as with a goto_url block")


def _may_start_a_task(block: Block) -> bool:
    """Return whether a block may use the browser, as a loop or conditional does if a model must evaluate it."""
    if block.type == "for_loop":
        reference = block.text(loops.REFERENCE)
        return bool(reference) and "{" not in reference and not is_plain(reference)
    if block.type in ("conditional", "while_loop"):
        criteria = (part for part in block.children() if "expression" in part.data)
        return any(c.text("criteria_type") == "prompt" or not is_one_expression(c.text("expression")) for c in criteria)
    return not block.type or (block.type in BROWSER_TYPES and block.type != "validation")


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
