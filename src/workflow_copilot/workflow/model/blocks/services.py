"""Lists the block types that call a model, an API, a mail server or another workflow, with no browser."""

from dataclasses import replace
from typing import Any

from ...wording import quote
from ..parts import Block
from ..shapes import (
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
from . import mail, sheets
from .browser_state import gets_a_session
from .demands import (
    CRASH,
    ERROR_CODES,
    SYSTEM_PROMPT,
    WITH_A_REASON,
    keys_have_values,
    needs,
    valid_json_schema,
)
from .file_addresses import usable_files
from .row import BlockType, Browser, Demand, Ending, Left, Renders, Situation, Trait, Unmet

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


def _reads_the_results(now: Situation) -> bool:
    """Return whether a search has a model read its results."""
    return bool(now.value("prompt")) or now.value("json_schema") is not None


def _search_values(now: Situation, *_: object) -> dict[str, Any]:
    query, provider = now.value("query"), now.value("provider")
    known = {"query": query.strip() if isinstance(query, str) else query}
    known |= {"provider": provider} if provider in ("google", "exa") else {}
    return known if _reads_the_results(now) else known | {"prompt_output": None}


def _search_failure(now: Situation) -> dict[str, Any]:
    """Give the output of a search that failed. It may have results, since its prompt can fail too."""
    data = now.workflow.definition.data | {name: value for name, value in now.block.data.items() if value}
    has_codes = any(data.get(name) for name in ("error_code_mapping", "no_results_error_code", "no_match_error_code"))
    failure = {"status": "failed", "failure_reason": TEXT, "errors": LIST if has_codes else []}
    return {**_SEARCH_RESULT.fields, **failure, "failure_category": LIST}


def _not_searched(now: Situation) -> dict[str, Any]:
    return _search_failure(now) | {"query": UNKNOWN, "results": [], "total_count": 0, "prompt_output": None}


def _has_a_query(now: Situation) -> Unmet | None:
    query = now.value("query")
    return Unmet(("query",), "has a blank query", "set it") if isinstance(query, str) and not query.strip() else None


def _names_a_workflow(now: Situation) -> Unmet | None:
    field = "workflow_permanent_id"
    given = now.value(field)
    if not isinstance(given, str) or not given or given.startswith("wpid_"):
        return None
    fault = f"has the {field} {quote(given)}, which does not begin with wpid_"
    if given in now.workflow.by_key:
        return Unmet((field,), fault, f"write {{{{ {given} }}}}", f"{{{{ {given} }}}}")
    return Unmet((field,), fault, "use the id that is in that workflow's address in Skyvern")


def _waits(block: Block) -> bool:
    return "wait_for_completion" not in block.data or block.flag("wait_for_completion")


def _trigger_result(block: Block) -> ValueShape:
    ended = {"failure_reason": TEXT, "outputs": MAPPING} if _waits(block) else {}
    return record(workflow_run_id=TEXT, workflow_permanent_id=TEXT, status=TEXT, **ended)


def _trigger_values(now: Situation, *_: object) -> dict[str, Any]:
    ended = {"status": "completed", "failure_reason": None} if _waits(now.block) else {"status": "queued"}
    return {"workflow_permanent_id": now.value("workflow_permanent_id"), **ended}


def _trigger_failure(now: Situation, reason: str) -> Ending:
    """Take a failure to be that of the other workflow's run, unless the block does not wait for that."""
    if not _waits(now.block):
        return WITH_A_REASON
    known = {"workflow_permanent_id": now.value("workflow_permanent_id"), "failure_reason": reason or TEXT}
    return Ending({**_trigger_result(now.block).fields, **known})


def _session_is_free(now: Situation) -> Unmet | None:
    """A session serves one run at a time. A browser that belongs to no session can be shared."""
    block, given = now.block, "".join(now.block.text("browser_session_id").split())
    field = "browser_session_id" if given else "use_parent_browser_session"
    is_shared = given == "{{browser_session_id}}" and field not in now.workflow.by_key if given else block.flag(field)
    if not (is_shared and _waits(block) and gets_a_session(now.workflow)) or now.may_have(Browser.PROFILE):
        return None
    fault = "waits for a run in the browser session that this run occupies, as it has a human_interaction block"
    output = {**_trigger_result(block).fields, **_trigger_values(now), "status": "failed", "failure_reason": TEXT}
    return Unmet((field,), fault, f"remove {field}", ending=Ending(output), excuse=Browser.PROFILE)


def _service_failure(_: Situation, reason: str) -> Ending:
    """Take a failure to be the service's, unless its reason speaks of the account, as Skyvern's does without one."""
    return Ending() if "account" in reason.lower() or "credential" in reason.lower() else Ending(Left.UNKNOWN)


def _inbox_values(now: Situation, *_: object) -> dict[str, Any]:
    client = now.value("email_client")
    known = {"email_client": client, "folder": now.value("folder") or ("INBOX" if client == "gmail" else "inbox")}
    return known | FILE_FIELDS if now.block.flag("download_attachments") else known


def _sheet_values(now: Situation, *_: object) -> dict[str, Any]:
    known: dict[str, Any] = {"spreadsheet_id": sheets.spreadsheet_id(now.value("spreadsheet_url")) or TEXT}
    if now.block.type == "google_sheets_write":
        return known | {"write_mode": now.value("write_mode") or "append"}
    has_no_header = "has_header_row" in now.block.data and not now.block.flag("has_header_row")
    return known | {"rows": None} if has_no_header else known


_NOT_SEARCHED = Ending(_not_searched)
_SEARCH_NOT_RENDERED = Ending(lambda now: _not_searched(now) | {"available_keys": LIST})


ROWS = (
    BlockType(
        "text_prompt",
        "asks a model, with no browser",
        main_fields="json_schema",
        notes="The model sees only the prompt, not parameter_keys, so write each value in it as a template. A reply "
        "that does not fit json_schema fails the block, which then leaves no output.",
        traits=Trait.ASKS_A_MODEL | Trait.IGNORES_ITS_KEYS,
        demands=(SYSTEM_PROMPT, keys_have_values(Ending()), valid_json_schema("json_schema", Ending())),
        result=_prompt_result,
        result_in_words="an object shaped by json_schema, or else {llm_response}",
        failure=Ending(),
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
        demands=(
            needs("url"),
            usable_files(
                "files",
                "Each of files is a URL or an earlier block's file_path.",
                Ending(),
                if_no_text=CRASH,
            ),
        ),
        result=lambda block: record(**SAVED_FILE_FIELDS) if block.flag("save_response_as_file") else _HTTP_RESULT,
        result_in_words="{status_code, body, headers, url}",
        other_failure_fields=("error", "error_type"),
    ),
    BlockType(
        "web_search",
        "searches the web, with no browser",
        main_fields="num_results prompt json_schema",
        notes="no_match_error_code needs prompt. The model sees the prompt and the results, not parameter_keys.",
        traits=Trait.ASKS_A_MODEL | Trait.IGNORES_ITS_KEYS,
        demands=(
            keys_have_values(_NOT_SEARCHED),
            Renders(("query",), _SEARCH_NOT_RENDERED),
            Demand("Its query must not come out blank.", _has_a_query, "empty-field", _NOT_SEARCHED),
            Renders(("error_code_mapping",), _SEARCH_NOT_RENDERED),
            replace(ERROR_CODES, ending=_SEARCH_NOT_RENDERED),
            Renders(("prompt", "json_schema"), _SEARCH_NOT_RENDERED),
            valid_json_schema("json_schema", _NOT_SEARCHED, rule=""),  # As it is written, Skyvern would not save it.
        ),
        afterwards=(replace(SYSTEM_PROMPT, ending=Ending(_search_failure), when=_reads_the_results),),
        result=_search_result,
        result_in_words="{results: [{title, link, snippet}], total_count, prompt_output}",
        known_values=_search_values,
        failure=Ending(_search_failure),
        other_endings=(Ending(lambda now: _search_failure(now) | {"status": "terminated"}, "terminated"),),
        other_failure_fields=("status", "errors", "failure_category"),
    ),
    BlockType(
        "workflow_trigger",
        "runs another workflow",
        main_fields="payload wait_for_completion",
        notes="payload has the other workflow's parameters. Its values are rendered, its keys are not, and a value "
        "that is wholly {{ x | json }} keeps x's type. If it waits, it fails unless that run completes.",
        traits=Trait.MAY_WRITE | Trait.IGNORES_ITS_KEYS,
        demands=(
            needs("workflow_permanent_id", ending=WITH_A_REASON),
            Demand(
                "That is a wpid_ id, or a template for one.", _names_a_workflow, "invalid-workflow-id", WITH_A_REASON
            ),
            Demand(
                "If it waits, it cannot share the browser of a workflow with a human_interaction.", _session_is_free
            ),
        ),
        result=_trigger_result,
        result_in_words="{workflow_run_id, status}, and if it waits, failure_reason and outputs.<its label>_output",
        known_values=_trigger_values,
        failure=_trigger_failure,
    ),
    mail.SEND_EMAIL,
    BlockType(
        "email_inbox",
        "reads matching emails",
        main_fields="credential_id sender subject prompt",
        traits=Trait.IGNORES_ITS_KEYS,
        demands=(needs("credential_id"),),
        result=record(
            FILE_FIELDS,
            emails=list_of(MAPPING),
            matched_count=NUMBER,
            candidate_count=NUMBER,
            folder=TEXT,
            email_client=TEXT,
        ),
        result_in_words="{emails, matched_count, folder}, and with download_attachments, downloaded_files",
        known_values=_inbox_values,
        failure=_service_failure,
        other_failure_fields=_API_FAILURE,
    ),
    mail.HUMAN_INTERACTION,
    BlockType(
        "google_sheets_read",
        "reads a sheet",
        main_fields="credential_id sheet_name range",
        notes="Every cell is text. Without has_header_row, rows is null.",
        traits=Trait.IGNORES_ITS_KEYS,
        demands=(needs(*_SHEET), sheets.NAMES_A_SPREADSHEET),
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
        known_values=_sheet_values,
        failure=_service_failure,
        other_failure_fields=_API_FAILURE,
    ),
    BlockType(
        "google_sheets_write",
        "appends or updates rows",
        main_fields="credential_id sheet_name values write_mode",
        notes="In values, a missing value fails the block unless it has a default.",
        traits=Trait.WRITES | Trait.IGNORES_ITS_KEYS,
        demands=(needs(*_SHEET), sheets.NAMES_A_SPREADSHEET, sheets.VALUES_ARE_ROWS),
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
        known_values=_sheet_values,
        failure=_service_failure,
        other_failure_fields=_API_FAILURE,
    ),
)
