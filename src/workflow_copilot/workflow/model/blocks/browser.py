"""Lists the block types that work on the browser's page, other than code."""

import re
from enum import StrEnum
from functools import partial
from typing import Any

from ..parts import Block
from ..shapes import (
    ARTIFACT_FIELDS,
    DOWNLOAD_FIELDS,
    EXTRACTED,
    FILE_FIELDS,
    FILE_NAME,
    FILE_PATH,
    LIST,
    MAPPING,
    NUMBER,
    TEXT,
    TEXTS,
    UNKNOWN,
    ValueShape,
    from_schema,
    list_of,
    record,
)
from .browser_demands import FOLLOWS_A_TASK, HAS_A_CREDENTIAL, OF_A_TASK_V2, address_of, of_a_task
from .demands import CRASH, WITH_A_REASON
from .exports import EXPORT, list_of_records, table_schema
from .file_addresses import safe_filename
from .row import BlockType, Browser, Ending, Left, Renders, Situation, Trait
from .storage import STORAGE_FIELDS, storage_is_named, storage_is_usable

_SCREENSHOTS = {"task_screenshot_artifact_ids": TEXTS, "workflow_screenshot_artifact_ids": TEXTS}
_TASK = {
    "task_id": TEXT,
    "status": TEXT,
    EXTRACTED: UNKNOWN,
    "failure_reason": TEXT,
    "errors": list_of(MAPPING),
    "failure_category": list_of(MAPPING),
    **DOWNLOAD_FIELDS,
    "task_screenshots": LIST,
    "workflow_screenshots": LIST,
    **_SCREENSHOTS,
}
_TASK_RESULT = record(**_TASK)
_TASK_V2_RESULT = record(
    task_id=TEXT,
    status=TEXT,
    summary=TEXT,
    extracted_information=UNKNOWN,
    failure_reason=TEXT,
    failure_category=list_of(MAPPING),
    **FILE_FIELDS,
    **_SCREENSHOTS,
)
_TASK_IN_WORDS = (
    "{status, extracted_information, failure_reason, errors, downloaded_files, downloaded_file_urls}, "
    "or null if its page does not load"
)
_AGENT = Trait.USES_THE_PAGE | Trait.IS_A_TASK | Trait.ASKS_A_MODEL

# A status is one of these enums in Skyvern, which shows in a template that writes a whole result as text.
TaskStatus = StrEnum("TaskStatus", "completed failed terminated canceled")
TaskV2Status = StrEnum("TaskV2Status", "completed failed terminated canceled")

_CANCELLED = Ending(status="canceled")
_DID_NOT_LOAD = re.compile(r"net::ERR_|Failed to navigate to url ")


def _with_data(result: ValueShape, block: Block) -> ValueShape:
    return result.with_field(EXTRACTED, from_schema(block.data.get("data_schema"), "data_schema"))


def _task_failure(now: Situation, reason: str) -> Ending:
    """A page that does not load fails the block before its task begins, and so leaves no result of a task."""
    is_loading = now.block.type == "goto_url" or _DID_NOT_LOAD.search(reason)
    # A run's first task keeps a page that is already open. A goto_url then loads its own as part of the task.
    keeps_the_page = now.may_have(Browser.PAGE) and not now.may_have(Browser.TASK) and now.block.type != "file_download"
    return Ending(Left.NULL if is_loading and address_of(now) and not keeps_the_page else Left.USUAL_FIELDS)


def _status_values(now: Situation, status: str, reason: Any) -> dict[str, Any]:
    status = (TaskV2Status if now.block.type == "task_v2" else TaskStatus)[status]
    if status == "completed":
        return {"status": status, "failure_reason": None, "failure_category": None}
    return {"status": status, "failure_reason": reason or None, EXTRACTED: None}


def extracts_nothing(task: Block) -> bool:
    """Return whether a task's extracted_information is sure to be null. Other engines may put closing words there."""
    if task.type in ("extraction", "task") and task.data.get("data_extraction_goal"):
        return False
    return task.type == "goto_url" or task.text("engine") in ("", "skyvern-1.0", "skyvern-2.0")


def _task_values(now: Situation, status: str, reason: Any) -> dict[str, Any]:
    block = now.block
    known = _status_values(now, status, reason) | {"task_screenshots": None, "workflow_screenshots": None}
    if extracts_nothing(block):
        known[EXTRACTED] = None
    if status == "completed":
        has_codes = block.data.get("error_code_mapping") or now.workflow.definition.data.get("error_code_mapping")
        if block.type == "goto_url" or not has_codes:
            known["errors"] = []
    return known


def _printed_values(now: Situation, *_: Any) -> dict[str, Any]:
    if not (now.block.text("custom_filename") and isinstance(name := now.value("custom_filename"), str)):
        return {}
    name = safe_filename(name)
    return {"filename": name if name.endswith(".pdf") else f"{name}.pdf"}


_task_type = partial(
    BlockType,
    result=_TASK_RESULT,
    result_in_words=_TASK_IN_WORDS,
    known_values=_task_values,
    failure=_task_failure,
    other_endings=(_CANCELLED,),
)
"""Makes the row of a type that runs as a task. They all end alike."""

ROWS = (
    _task_type(
        "navigation",
        "an agent works toward one goal over several steps, such as filling a form",
        main_fields="url complete_criterion terminate_criterion parameter_keys",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=of_a_task("navigation"),
    ),
    _task_type(
        "action",
        "one click, input or selection",
        main_fields="navigation_goal url parameter_keys",
        notes="navigation_goal is needed.",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=of_a_task("action"),
    ),
    _task_type(
        "extraction",
        "reads data from the page",
        main_fields="data_schema url",
        notes=(
            "A data_schema is rendered only if it is a text. export_enabled needs export_data_schema. export_records "
            "cannot read this block's result; leave it out to export the extracted data."
        ),
        traits=_AGENT,
        demands=of_a_task("extraction"),
        afterwards=(
            list_of_records("export_records", WITH_A_REASON),
            table_schema("export_data_schema", WITH_A_REASON),
        ),
        result=lambda block: _with_data(record({"export": EXPORT}, **_TASK), block),
        result_in_words=f"{_TASK_IN_WORDS}; the data is in extracted_information, shaped by data_schema",
    ),
    _task_type(
        "login",
        "signs in with a stored credential, two-factor codes included",
        main_fields="url parameter_keys navigation_goal totp_identifier",
        notes="Without navigation_goal, a stock goal is used.",
        traits=_AGENT,
        demands=(HAS_A_CREDENTIAL, *of_a_task("login")),
    ),
    _task_type(
        "validation",
        "checks the page, and ends the run if it is wrong",
        main_fields="complete_criterion terminate_criterion",
        notes="At least one of the two criteria is needed.",
        traits=_AGENT,
        demands=(FOLLOWS_A_TASK, *of_a_task("validation")),
    ),
    _task_type(
        "file_download",
        "an agent finds and downloads a file",
        main_fields="url download_suffix",
        notes=(
            "Loop over its downloaded_file_urls, since a loop over downloaded_files fails. With a download_target "
            "other than website, it sends its files on."
        ),
        traits=_AGENT | Trait.MAY_WRITE,
        demands=(storage_is_named(CRASH), *of_a_task("file_download")),
        afterwards=(Renders(STORAGE_FIELDS, CRASH), storage_is_usable(CRASH)),
        result=record({"file_name": FILE_NAME}, **_TASK),
    ),
    _task_type(
        "goto_url",
        "opens a URL, with no model",
        traits=Trait.USES_THE_PAGE | Trait.IS_A_TASK,
        demands=of_a_task("goto_url"),
    ),
    _task_type(
        "task",
        "navigates and then extracts; separate blocks are easier to debug",
        main_fields="url navigation_goal data_extraction_goal data_schema",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=of_a_task("task"),
        result=lambda block: _with_data(_TASK_RESULT, block),
    ),
    BlockType(
        "task_v2",
        "plans its own steps for an open-ended goal; slow and costly",
        main_fields="url max_steps",
        notes="If it is the first browser block, the next one ignores its own url; put a goto_url between them.",
        traits=Trait.USES_THE_PAGE | Trait.ASKS_A_MODEL | Trait.MAY_WRITE,
        demands=OF_A_TASK_V2,
        result=_TASK_V2_RESULT,
        result_in_words="{status, summary, extracted_information, failure_reason, downloaded_files}",
        known_values=_status_values,
        failure=Ending(Left.USUAL_FIELDS),
    ),
    BlockType(
        "print_page",
        "saves the page as a PDF",
        main_fields="custom_filename",
        demands=(Renders(("custom_filename",), Ending(Left.NULL, opens=Browser.WINDOW)),),
        result=record(filename=FILE_NAME, file_path=FILE_PATH, size_bytes=NUMBER, **ARTIFACT_FIELDS, **DOWNLOAD_FIELDS),
        result_in_words="{filename, file_path, downloaded_files}",
        known_values=_printed_values,
        failure=Ending(),
    ),
)
