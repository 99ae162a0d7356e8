"""Lists the block types that call a model, an API, a mail server or another workflow, with no browser."""

from ..parts import Block
from ..shapes import (
    BOOLEAN,
    FILE_FIELDS,
    LIST,
    MAPPING,
    NUMBER,
    SAVED_FILE_FIELDS,
    TEXT,
    UNKNOWN,
    ValueShape,
    from_schema,
    list_of,
    record,
)
from .demands import keys_have_values, needs, needs_by_block
from .row import BlockType, Ending, Trait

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

_SEARCH_RESULT = record(
    query=TEXT,
    provider=TEXT,
    results=list_of(record(title=TEXT, link=TEXT, snippet=TEXT, display_link=TEXT, position=NUMBER)),
    total_count=NUMBER,
    prompt_output=UNKNOWN,
    raw_response=MAPPING,
)
_API_FAILURE = ("error", "error_type", "status_code", "code")
_SHEET = ("spreadsheet_url", "credential_id", "sheet_name or range")


def _prompt_result(block: Block) -> ValueShape:
    schema = block.data.get("json_schema")
    return from_schema(schema, "json_schema") if schema else record(llm_response=TEXT)


def _search_result(block: Block) -> ValueShape:
    return _SEARCH_RESULT.with_field("prompt_output", from_schema(block.data.get("json_schema"), "json_schema"))


def _email_needs(block: Block) -> tuple[str, ...]:
    is_gmail = block.data.get("transport") == "gmail"
    return ("credential_id", "recipients or cc or bcc") if is_gmail else ("recipients",)


ROWS = (
    BlockType(
        "text_prompt",
        "asks a model, with no browser",
        main_fields="json_schema parameter_keys",
        traits=Trait.ASKS_A_MODEL,
        demands=(keys_have_values(Ending()),),
        result=_prompt_result,
        result_in_words="an object shaped by json_schema, or else {llm_response}",
    ),
    BlockType(
        "http_request",
        "calls an API",
        main_fields="method url headers body parameter_keys",
        notes=(
            "body is a mapping; a value that is wholly {{ x | json }} keeps x's type. A secret parameter is rendered "
            "only if parameter_keys lists it. secret_response_paths cannot go with save_response_as_file. A status "
            "outside 200 to 299 fails the block, but its output still has status_code and body."
        ),
        demands=(needs("url"),),
        result=lambda block: record(**SAVED_FILE_FIELDS) if block.flag("save_response_as_file") else _HTTP_RESULT,
        result_in_words="{status_code, body, headers, url}",
        other_failure_fields=("error", "error_type"),
    ),
    BlockType(
        "web_search",
        "searches the web, with no browser",
        main_fields="num_results prompt json_schema",
        notes="no_match_error_code needs prompt. json_schema must be valid JSON Schema.",
        traits=Trait.ASKS_A_MODEL,
        result=_search_result,
        result_in_words="{results: [{title, link, snippet}], total_count, prompt_output}",
        other_failure_fields=("status", "errors", "failure_category"),
    ),
    BlockType(
        "workflow_trigger",
        "runs another workflow",
        main_fields="payload wait_for_completion",
        traits=Trait.MAY_WRITE,
        demands=(needs("workflow_permanent_id"),),
        result=record(
            {"failure_reason": TEXT, "outputs": UNKNOWN}, workflow_run_id=TEXT, workflow_permanent_id=TEXT, status=TEXT
        ),
        result_in_words="{workflow_run_id, workflow_permanent_id, status, failure_reason}",
    ),
    BlockType(
        "send_email",
        "sends an email",
        main_fields="sender file_attachments",
        notes=(
            "Unless transport is gmail, sender is needed and cc and bcc must be empty; with gmail, no custom_smtp_* "
            "field is allowed. Each smtp_*_secret_parameter_key that is written must name an aws_secret parameter."
        ),
        traits=Trait.WRITES,
        demands=(needs_by_block("It needs a recipient, and with gmail a credential_id.", _email_needs),),
        result=record(
            {"transport": TEXT, "outcome": TEXT, "provider_message_id": TEXT, "error_code": TEXT, "replayed": BOOLEAN},
            success=BOOLEAN,
        ),
        result_in_words="{success}",
        other_failure_fields=("error",),
    ),
    BlockType(
        "email_inbox",
        "reads matching emails",
        main_fields="credential_id sender subject prompt",
        demands=(needs("credential_id"),),
        result=record(
            FILE_FIELDS,
            emails=list_of(MAPPING),
            matched_count=NUMBER,
            candidate_count=NUMBER,
            folder=TEXT,
            email_client=TEXT,
        ),
        result_in_words="{emails, matched_count, candidate_count, folder}",
        other_failure_fields=_API_FAILURE,
    ),
    BlockType(
        "human_interaction",
        "emails a person and waits for approval",
        main_fields="instructions timeout_seconds",
        demands=(needs("recipients"),),
        result=record(success=BOOLEAN, reason=TEXT),
        result_in_words="{success, reason}",
    ),
    BlockType(
        "google_sheets_read",
        "reads a sheet",
        main_fields="credential_id sheet_name range",
        demands=(needs(*_SHEET),),
        result=record(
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
        result_in_words="{rows, values, cells, range}",
        other_failure_fields=_API_FAILURE,
    ),
    BlockType(
        "google_sheets_write",
        "appends or updates rows",
        main_fields="credential_id sheet_name values write_mode",
        traits=Trait.WRITES,
        demands=(needs(*_SHEET, "values"),),
        result=record(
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
        result_in_words="{rows_written, updated_range, spreadsheet_id}",
        other_failure_fields=_API_FAILURE,
    ),
)
