"""Describes the result that each type of block gives in Skyvern 1.0.56, for the checks and the simulator alike.

A result has two names. `<label>_output` is the result as it is. `<label>`, and `workflow_run_outputs.<label>`, are the
same, with `output` as a second name for `extracted_information` where there is one. When a block runs again,
`<label>_output` is replaced, while `<label>` keeps the older fields that the new result lacks.
"""

import ast
import contextlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from . import python_code
from .parts import Block, Parameter

_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "unevaluatedProperties")
_COMBINING_KEYWORDS = ("allOf", "anyOf", "oneOf", "$ref", "if", "prefixItems")
_TYPES = {name: name for name in ("string", "number", "boolean", "array", "object")} | {"integer": "number"}
_IN_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "number": "a number",
    "boolean": "true or false",
}


class ValueShape(NamedTuple):
    """What is known of a value before a run: its JSON type, its fields and its items."""

    type: str = ""
    """The JSON type: string, number, boolean, array or object, or "" if unknown. Any value may also be null."""
    fields: Mapping[str, "ValueShape"] = MappingProxyType({})
    occasional: Mapping[str, "ValueShape"] = MappingProxyType({})
    """The fields that only some successful runs give."""
    is_closed: bool = False
    """Whether a mapping has no fields but those listed."""
    item: "ValueShape | None" = None
    """The shape of each item of a list, or of each unlisted field of a mapping."""
    origin: str = ""
    """The field of the block that declares this shape, such as data_schema, or "" if Skyvern fixes it."""

    @property
    def in_words(self) -> str:
        """The type in plain words for a message, such as "a list". The type must be known."""
        return _IN_WORDS[self.type]

    @property
    def is_http_result(self) -> bool:
        return "request_method" in self.fields and not self.origin

    def at(self, step: str | int) -> "ValueShape | None":
        """Return the shape of a field or item, or None if it is sure to be missing."""
        if not self.type:
            return UNKNOWN
        if isinstance(step, int):
            return {"array": self.item or UNKNOWN, "string": TEXT}.get(self.type)
        if self.type != "object":
            return None
        return self.fields.get(step) or self.occasional.get(step) or (None if self.is_closed else self.item or UNKNOWN)


UNKNOWN = ValueShape()
TEXT = ValueShape("string")
NUMBER = ValueShape("number")
BOOLEAN = ValueShape("boolean")
MAPPING = ValueShape("object")
LIST = ValueShape("array")


def record(occasional: Mapping[str, ValueShape] | None = None, /, **fields: ValueShape) -> ValueShape:
    """Return the shape of a mapping that has these fields and no others."""
    return ValueShape("object", fields, occasional or {}, is_closed=True)


def list_of(item: ValueShape) -> ValueShape:
    return ValueShape("array", item=item)


def from_schema(schema: Any, origin: str) -> ValueShape:
    """Return the shape that a JSON Schema describes. The schema may be a string of JSON."""
    if isinstance(schema, str):
        with contextlib.suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    return _from_schema(schema, origin, depth=0)


def _from_schema(schema: Any, origin: str, depth: int) -> ValueShape:
    if not isinstance(schema, dict) or depth > 20 or not schema.keys().isdisjoint(_COMBINING_KEYWORDS):
        return UNKNOWN
    written, properties = schema.get("type"), schema.get("properties")
    if isinstance(written, list):
        others = [name for name in written if name != "null"]
        written = others[0] if len(others) == 1 else ""
    if written is None and isinstance(properties, dict):
        written = "object"
    json_type = _TYPES.get(written, "") if isinstance(written, str) else ""
    if json_type == "array":
        return ValueShape("array", item=_from_schema(schema.get("items"), origin, depth + 1), origin=origin)
    if json_type == "object" and isinstance(properties, dict) and properties:
        fields = {str(name): _from_schema(inner, origin, depth + 1) for name, inner in properties.items()}
        is_open = any(schema.get(word) not in (None, False) for word in _OPEN_KEYWORDS) or any("{" in n for n in fields)
        return ValueShape("object", fields, is_closed=not is_open, origin=origin)
    return ValueShape(json_type, origin=origin)


EXTRACTED = "extracted_information"
TASK_TYPES = frozenset(
    ["task", "navigation", "action", "extraction", "login", "validation", "file_download", "goto_url"]
)
"""The types of block that run as a browser task, and give a task's result."""

_TEXTS = list_of(TEXT)
_FILES = {
    "downloaded_files": list_of(
        record(url=TEXT, checksum=TEXT, filename=TEXT, file_size=NUMBER, modified_at=UNKNOWN, artifact_id=TEXT)
    ),
    "downloaded_file_urls": _TEXTS,
}
_DOWNLOADS = _FILES | {"downloaded_file_artifact_ids": _TEXTS}
_ARTIFACT = {"artifact_uri": TEXT, "artifact_url": TEXT}
_SAVED_FILE = {"file_path": TEXT, "file_name": TEXT, "file_size": NUMBER}
_TASK_BASICS = {
    "task_id": TEXT,
    "status": TEXT,
    EXTRACTED: UNKNOWN,
    "failure_reason": TEXT,
    "failure_category": list_of(MAPPING),
    "task_screenshot_artifact_ids": _TEXTS,
    "workflow_screenshot_artifact_ids": _TEXTS,
}
_TASK = _TASK_BASICS | _DOWNLOADS | {"errors": list_of(MAPPING), "task_screenshots": LIST, "workflow_screenshots": LIST}
_EXPORT = record(**_SAVED_FILE, **_FILES, format=TEXT, compression=TEXT, row_count=NUMBER, columns=_TEXTS)
_LOOP_ENTRY = {"output_parameter": MAPPING, "output_value": UNKNOWN}

_HTTP_RESULT = record(
    status_code=NUMBER,
    body=UNKNOWN,
    headers=MAPPING,
    url=TEXT,
    response_body=UNKNOWN,
    response_headers=MAPPING,
    request_method=TEXT,
    request_url=TEXT,
    request_headers=MAPPING,
    request_body=UNKNOWN,
)
"""The result of an http_request block, even if it failed with a status outside 200 to 299."""

RUN_SUMMARY = record(
    workflow_run_id=TEXT,
    status=TEXT,
    output=record(extracted_information=MAPPING),
    downloaded_files=_FILES["downloaded_files"],
    errors=LIST,
    failure_reason=TEXT,
)
"""The shape of `workflow_run_summary`. Its status is the last `status` field of any result, and not the run's."""

_FIXED = {
    **dict.fromkeys(TASK_TYPES, record(**_TASK)),
    "extraction": record({"export": _EXPORT}, **_TASK),
    "file_download": record({"file_name": TEXT}, **_TASK),
    "task_v2": record(**_TASK_BASICS, **_FILES, summary=TEXT),
    # A list of passes, each a list with an entry for every block that ran in it.
    "for_loop": list_of(list_of(record(loop_value=UNKNOWN, **_LOOP_ENTRY))),
    "while_loop": list_of(list_of(record(**_LOOP_ENTRY))),
    "conditional": record(
        {"evaluation_error": UNKNOWN},
        branch_taken=TEXT,
        branch_index=NUMBER,
        next_block_label=TEXT,
        evaluations=list_of(MAPPING),
        branch_id=TEXT,
        branch_description=TEXT,
        criteria_type=TEXT,
        criteria_expression=TEXT,
        llm_response=UNKNOWN,
        llm_prompt=TEXT,
    ),
    "wait": record(success=BOOLEAN),
    "terminate": record({"error_code_dropped": BOOLEAN}, reason=TEXT),
    "text_prompt": record(llm_response=TEXT),
    "http_request": _HTTP_RESULT,
    "web_search": record(
        query=TEXT,
        provider=TEXT,
        results=list_of(record(title=TEXT, link=TEXT, snippet=TEXT, display_link=TEXT, position=NUMBER)),
        total_count=NUMBER,
        prompt_output=UNKNOWN,
        raw_response=MAPPING,
    ),
    "workflow_trigger": record(
        {"failure_reason": TEXT, "outputs": UNKNOWN}, workflow_run_id=TEXT, workflow_permanent_id=TEXT, status=TEXT
    ),
    "download_to_s3": TEXT,
    "upload_to_s3": _TEXTS,
    "file_upload": _TEXTS,
    "pdf_fill": record(
        fill_mode=TEXT,
        fields=UNKNOWN,
        skipped_fields=UNKNOWN,
        overflowed_placements=UNKNOWN,
        **_SAVED_FILE,
        **_ARTIFACT,
        **_DOWNLOADS,
    ),
    "split_pdf": record(
        documents=list_of(MAPPING), document_count=NUMBER, skipped=UNKNOWN, source_page_count=NUMBER, **_DOWNLOADS
    ),
    "print_page": record(filename=TEXT, file_path=TEXT, size_bytes=NUMBER, **_ARTIFACT, **_DOWNLOADS),
    "data_export": _EXPORT,
    "send_email": record(
        {"transport": TEXT, "outcome": TEXT, "provider_message_id": TEXT, "error_code": TEXT, "replayed": BOOLEAN},
        success=BOOLEAN,
    ),
    "email_inbox": record(
        _FILES, emails=list_of(MAPPING), matched_count=NUMBER, candidate_count=NUMBER, folder=TEXT, email_client=TEXT
    ),
    "human_interaction": record(success=BOOLEAN, reason=TEXT),
    "google_sheets_read": record(
        rows=list_of(MAPPING),
        values=list_of(LIST),
        cells=LIST,
        merges=LIST,
        range=TEXT,
        spreadsheet_id=TEXT,
        sheet_id=NUMBER,
        sheet_title=TEXT,
        start_row=NUMBER,
        start_column=NUMBER,
    ),
    "google_sheets_write": record(
        rows_written=NUMBER,
        updated_range=TEXT,
        spreadsheet_id=TEXT,
        write_mode=TEXT,
        requested_destination=TEXT,
        range_sent=TEXT,
        updated_range_source=TEXT,
        destination_anchor_source=TEXT,
        response=UNKNOWN,
    ),
}
_CSV_ROWS = list_of(ValueShape("object", item=TEXT))  # Every cell is text.

_API_FAILURE = ("error", "error_type", "status_code", "code")
_FAILURE_FIELDS = {
    "http_request": ("error", "error_type"),
    "send_email": ("error",),
    **dict.fromkeys(["email_inbox", "google_sheets_read", "google_sheets_write"], _API_FAILURE),
    **dict.fromkeys(["code", "file_url_parser", "web_search"], ("status", "errors", "failure_category")),
}
_PARAMETER_TYPES = {"string": TEXT, "file_url": TEXT, "integer": NUMBER, "float": NUMBER, "boolean": BOOLEAN}


def result_shape(block: Block) -> ValueShape:
    """Return the shape of `<label>_output` after the block has succeeded."""
    shape, data = _FIXED.get(block.type, UNKNOWN), block.data
    match block.type:
        case "extraction" | "task":
            return _with_field(shape, EXTRACTED, from_schema(data.get("data_schema"), "data_schema"))
        case "web_search":
            return _with_field(shape, "prompt_output", from_schema(data.get("json_schema"), "json_schema"))
        case "http_request" if block.flag("save_response_as_file"):
            return record(**_SAVED_FILE)
        case "file_url_parser" if _file_type(block) == "zip":
            return LIST
        case "text_prompt" | "pdf_parser" | "file_url_parser" if data.get("json_schema"):
            return from_schema(data["json_schema"], "json_schema")
        case "file_url_parser":
            kinds = {"csv": _CSV_ROWS, "excel": list_of(MAPPING), "pdf": TEXT, "docx": TEXT, "image": TEXT}
            return kinds.get(_file_type(block), UNKNOWN)
        case "code":
            return _code_shape(block)
    return shape


def label_shape(result: ValueShape) -> ValueShape:
    """Return the shape of the template variable `<label>`, given that of `<label>_output`."""
    return _with_field(result, "output", result.fields[EXTRACTED]) if EXTRACTED in result.fields else result


def label_value(result: Any, earlier: Any = None) -> Any:
    """Return the template variable `<label>` after its block gave `result`. `earlier` is its previous value."""
    if not isinstance(result, dict):
        return result
    if EXTRACTED in result:
        result = {**result, "output": result[EXTRACTED]}
    if isinstance(earlier, dict) and not earlier.get("failure_reason") and not result.get("failure_reason"):
        return {**earlier, **result}
    return result


def failure_fields(block: Block) -> tuple[str, ...]:
    """Return the fields that a block's result may have after a failure, in place of the usual ones."""
    return ("failure_reason", "available_keys", *_FAILURE_FIELDS.get(block.type, ()))


def parameter_shape(parameter: Parameter) -> ValueShape:
    if parameter.type != "workflow":
        return UNKNOWN
    return _PARAMETER_TYPES.get(parameter.text("workflow_parameter_type"), UNKNOWN)


def _with_field(shape: ValueShape, name: str, value: ValueShape) -> ValueShape:
    return shape._replace(fields={**shape.fields, name: value})


def _file_type(block: Block) -> str:
    """Return the type of file that a parser reads. Where Skyvern detects that, go by the ending of the URL."""
    written = block.text("file_type")
    ending = block.text("file_url").rpartition(".")[2].lower()
    if written in ("", "auto_detect", "csv"):
        endings = {"csv": "csv", "tsv": "csv", "xlsx": "excel", "xls": "excel", "pdf": "pdf", "zip": "zip"}
        return endings.get(ending, written)
    return written


def _code_shape(block: Block) -> ValueShape:
    code = block.text("code")
    tree = None if "{%" in code else python_code.parse(code)
    keys = python_code.result_keys(tree) if isinstance(tree, ast.Module) else None
    if keys is None:
        return UNKNOWN
    return ValueShape("object", dict.fromkeys(keys, UNKNOWN), _DOWNLOADS, is_closed=True, origin="code")
