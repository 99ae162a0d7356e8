"""Lists the block types that work on the browser's page, other than code."""

from dataclasses import replace

from ..loops import REFERENCE
from ..parts import Block
from ..paths import is_plain
from ..shapes import (
    ARTIFACT_FIELDS,
    DOWNLOAD_FIELDS,
    EXTRACTED,
    FILE_FIELDS,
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
from ..templates import is_one_expression
from .demands import keys_have_values, needs, needs_by_block, web_address
from .files import EXPORT, STORAGE_NEEDS
from .row import BlockType, Demand, Ending, Left, Situation, Trait, Unmet

_TASK_BASICS = {
    "task_id": TEXT,
    "status": TEXT,
    EXTRACTED: UNKNOWN,
    "failure_reason": TEXT,
    "failure_category": list_of(MAPPING),
    "task_screenshot_artifact_ids": TEXTS,
    "workflow_screenshot_artifact_ids": TEXTS,
}
_TASK = (
    _TASK_BASICS
    | DOWNLOAD_FIELDS
    | {"errors": list_of(MAPPING), "task_screenshots": LIST, "workflow_screenshots": LIST}
)
_TASK_RESULT = record(**_TASK)
_TASK_IN_WORDS = "{status, extracted_information, failure_reason, errors, downloaded_files, downloaded_file_urls}"
_TASK_FAILURE = Ending(Left.USUAL_FIELDS)
_TASK_DEMANDS = (web_address("url", Ending({"failure_reason": TEXT})), keys_have_values(Ending(Left.NULL)))

_AGENT = Trait.USES_THE_PAGE | Trait.IS_A_TASK | Trait.ASKS_A_MODEL


def _with_data(result: ValueShape, block: Block) -> ValueShape:
    return result.with_field(EXTRACTED, from_schema(block.data.get("data_schema"), "data_schema"))


def _follows_a_task(now: Situation) -> Unmet | None:
    if now.may_follow(_may_start_a_task):
        return None
    fault = "is a validation that no browser block precedes"
    return Unmet(("block_type",), fault, "open the page first, as with a goto_url block")


def _may_start_a_task(block: Block) -> bool:
    """Return whether a block may use the browser, as a loop or conditional does if a model must evaluate it."""
    if block.type == "for_loop":
        reference = block.text(REFERENCE)
        return bool(reference) and "{" not in reference and not is_plain(reference)
    if block.type in ("conditional", "while_loop"):
        criteria = (part for part in block.children() if "expression" in part.data)
        return any(c.text("criteria_type") == "prompt" or not is_one_expression(c.text("expression")) for c in criteria)
    return block.type in ("", "code") or block.type in _STARTS_A_TASK


_FOLLOWS_A_TASK = Demand(
    "A browser block must run before it.",
    _follows_a_task,
    "nothing-to-validate",
    Ending(status="terminated"),
    before_rendering=True,
)
_STORAGE = needs_by_block(
    "It needs the fields of its download_target.", lambda block: STORAGE_NEEDS.get(block.text("download_target"), ())
)

ROWS = (
    BlockType(
        "navigation",
        "an agent works toward one goal over several steps, such as filling a form",
        main_fields="url complete_criterion terminate_criterion parameter_keys",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=_TASK_DEMANDS,
        result=_TASK_RESULT,
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "action",
        "one click, input or selection",
        main_fields="navigation_goal url parameter_keys",
        notes="navigation_goal is needed.",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=_TASK_DEMANDS,
        result=_TASK_RESULT,
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "extraction",
        "reads data from the page",
        main_fields="data_schema url",
        notes="export_enabled needs export_data_schema.",
        traits=_AGENT,
        demands=_TASK_DEMANDS,
        result=lambda block: _with_data(record({"export": EXPORT}, **_TASK), block),
        result_in_words=f"{_TASK_IN_WORDS}; the data is in extracted_information, shaped by data_schema",
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "login",
        "signs in with a stored credential, two-factor codes included",
        main_fields="url parameter_keys navigation_goal totp_identifier",
        notes="List the credential parameter in parameter_keys. Without navigation_goal, a stock goal is used.",
        traits=_AGENT,
        demands=_TASK_DEMANDS,
        result=_TASK_RESULT,
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "validation",
        "checks the page, and ends the run if it is wrong",
        main_fields="complete_criterion terminate_criterion",
        notes="At least one of the two criteria is needed.",
        traits=_AGENT,
        demands=(_FOLLOWS_A_TASK, *_TASK_DEMANDS),
        result=_TASK_RESULT,
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "file_download",
        "an agent finds and downloads a file",
        main_fields="url download_suffix",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=(*_TASK_DEMANDS, _STORAGE),
        result=record({"file_name": TEXT}, **_TASK),
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "goto_url",
        "opens a URL, with no model",
        traits=Trait.USES_THE_PAGE | Trait.IS_A_TASK,
        demands=(replace(needs("url"), before_rendering=True), *_TASK_DEMANDS),
        result=_TASK_RESULT,
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "task",
        "navigates and then extracts; separate blocks are easier to debug",
        main_fields="url navigation_goal data_extraction_goal data_schema",
        traits=_AGENT | Trait.MAY_WRITE,
        demands=_TASK_DEMANDS,
        result=lambda block: _with_data(_TASK_RESULT, block),
        result_in_words=_TASK_IN_WORDS,
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "task_v2",
        "plans its own steps for an open-ended goal; slow and costly",
        main_fields="url max_steps",
        traits=Trait.USES_THE_PAGE | Trait.ASKS_A_MODEL | Trait.MAY_WRITE,
        result=record(**_TASK_BASICS, **FILE_FIELDS, summary=TEXT),
        result_in_words="{status, summary, extracted_information, failure_reason, downloaded_files}",
        failure=_TASK_FAILURE,
    ),
    BlockType(
        "print_page",
        "saves the page as a PDF",
        main_fields="custom_filename",
        result=record(filename=TEXT, file_path=TEXT, size_bytes=NUMBER, **ARTIFACT_FIELDS, **DOWNLOAD_FIELDS),
        result_in_words="{filename, file_path, downloaded_files}",
    ),
)
_STARTS_A_TASK = {row.name for row in ROWS if Trait.USES_THE_PAGE in row.traits} - {"validation"}
