"""Lists the block types that read, make or move files."""

import posixpath
from dataclasses import replace

from ...wording import quote
from ..parts import Block
from ..shapes import (
    ARTIFACT_FIELDS,
    DOWNLOAD_FIELDS,
    FILE_NAME,
    FILE_URL,
    LIST,
    MAPPING,
    NUMBER,
    SAVED_FILE,
    SAVED_FILE_FIELDS,
    TEXT,
    TEXTS,
    UNKNOWN,
    ValueShape,
    from_schema,
    list_of,
    record,
)
from .demands import CRASH, SYSTEM_PROMPT, WITH_A_REASON, needs, valid_json_schema
from .exports import EXPORT, list_of_records, table_schema
from .file_addresses import DOWNLOAD_FOLDER, path_read_by, usable_files
from .row import BlockType, Demand, Ending, Renders, Situation, Trait, Unmet
from .storage import storage_is_named, storage_is_usable

_PARSER_ERROR = {"error_code": "FILE_PARSER_ERROR", "reasoning": TEXT, "confidence_float": 1.0}
_PARSER_FAILURE = {"status": "failed", "failure_reason": TEXT, "errors": [_PARSER_ERROR]}
_NOT_PARSED = Ending(_PARSER_FAILURE)

_ONE_FILE = (
    "a URL or one file of the run, such as {{ LABEL_output.downloaded_file_urls[0] }}, and never a name or a path"
)
_TYPES_BY_ENDING = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".xlsx", ".xls", ".xlsm"], "excel"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tiff", ".tif"], "image"),
    **{f".{kind}": kind for kind in ("pdf", "docx", "doc", "zip")},
}
UNZIPPED_FILE = record(**SAVED_FILE_FIELDS)
_CONTENTS = {
    "csv": list_of(ValueShape("object", item=TEXT)),  # Every cell is text.
    "excel": list_of(MAPPING),
    "zip": list_of(UNZIPPED_FILE),
    **dict.fromkeys(["pdf", "docx", "image"], TEXT),
}
_DOCUMENT = record(
    name=FILE_NAME,
    folder=TEXT,
    page_range=list_of(NUMBER),
    page_count=NUMBER,
    **SAVED_FILE_FIELDS,
    artifact_id=TEXT,
    **ARTIFACT_FIELDS,
)


def file_type(block: Block, address: object) -> str:
    """Return the type of file that a parser reads. Skyvern takes `csv` for `auto_detect`, and goes by the ending."""
    written = block.text("file_type")
    if written not in ("", "auto_detect", "csv") or not isinstance(address, str):
        return written
    ending = posixpath.splitext(address.partition("?")[0].partition("#")[0])[1].lower()
    return _TYPES_BY_ENDING.get(ending, written)


def _parser_result(block: Block) -> ValueShape:
    kind, schema = file_type(block, block.text("file_url")), block.data.get("json_schema")
    return from_schema(schema, "json_schema") if schema and kind != "zip" else _CONTENTS.get(kind, UNKNOWN)


def _has_a_readable_type(now: Situation) -> Unmet | None:
    block, written = now.block, now.block.text("file_url")
    path = path_read_by(now, "file_url", written)
    producer = path and now.workflow.producer_of(path.name)
    if path and producer and (producer.type == "data_export" or path.steps[:1] == ("export",)):
        return Unmet(("file_url",), f"reads the Parquet file of {producer}", "use the records that went into it")
    if block.type == "file_url_parser" and file_type(block, now.value("file_url") or written) == "doc":
        return Unmet(("file_url",), f"reads {quote(written)}, in Word's old format", "give it a .docx file")
    return None


def _reads_a_file(ending: Ending, if_no_text: Ending = WITH_A_REASON) -> tuple[Demand, ...]:
    return (
        usable_files("file_url", f"file_url is {_ONE_FILE}.", ending, if_no_text=if_no_text),
        needs("file_url", ending=ending),
        Demand("", _has_a_readable_type, "unusable-file", ending),
    )


def _unless_zip(demand: Demand) -> Demand:
    """A parser only unpacks a ZIP, and ignores its schema."""

    def test(now: Situation) -> Unmet | None:
        address = now.value("file_url")
        kind = file_type(now.block, address if isinstance(address, str) else now.block.text("file_url"))
        return None if kind == "zip" else demand.test(now)

    return replace(demand, test=test)


ROWS = (
    BlockType(
        "download_to_s3",
        "copies a URL into Skyvern's own storage",
        notes="The file may have at most 10 MB.",
        demands=(
            usable_files("url", f"url is {_ONE_FILE}.", CRASH, if_no_text=WITH_A_REASON),
            needs("url", ending=CRASH),
        ),
        result=FILE_URL,
        result_in_words="the stored file's URI",
        failure=CRASH,
    ),
    BlockType(
        "upload_to_s3",
        "puts downloaded files in Skyvern's own storage",
        main_fields="path",
        traits=Trait.WRITES,
        demands=(
            usable_files(
                "path",
                f"path is {DOWNLOAD_FOLDER}, with no braces, or an earlier block's file_path.",
                CRASH,
                if_no_text=WITH_A_REASON,
            ),
            needs("path", ending=CRASH),
        ),
        result=list_of(FILE_URL),
        result_in_words="a list of URIs, which is empty if the run downloaded nothing",
        failure=CRASH,
    ),
    BlockType(
        "file_upload",
        "sends downloaded files to the user's S3, Azure, Drive or SFTP",
        main_fields="storage_type path",
        notes=(
            "It sends all that the run has downloaded, or those that prompt chooses. path is the folder in S3 or "
            "Azure that they go to. Use parameters for its secrets."
        ),
        traits=Trait.WRITES,
        demands=(storage_is_named(Ending()), SYSTEM_PROMPT, storage_is_usable(Ending())),
        result=TEXTS,
        result_in_words="a list of URIs, which is empty if the run downloaded nothing",
        failure=Ending(),
    ),
    BlockType(
        "file_url_parser",
        "reads a CSV, Excel, PDF, Word or image file",
        main_fields="file_type json_schema",
        notes="json_schema is not rendered.",
        traits=Trait.ASKS_A_MODEL,
        demands=(
            Renders(("file_url", "worksheet")),
            replace(SYSTEM_PROMPT, ending=_NOT_PARSED),
            *_reads_a_file(_NOT_PARSED, _NOT_PARSED),
            _unless_zip(valid_json_schema("json_schema", _NOT_PARSED)),
        ),
        result=_parser_result,
        result_in_words=(
            "data shaped by json_schema, or else the rows of a table (from CSV, every cell is text), a document's "
            "text, or for a ZIP [{file_name, file_path}]"
        ),
        failure=_NOT_PARSED,
        after_a_bad_template=_PARSER_FAILURE,
    ),
    BlockType(
        "pdf_parser",
        "reads a PDF; prefer file_url_parser",
        main_fields="json_schema",
        notes="json_schema is not rendered.",
        traits=Trait.ASKS_A_MODEL,
        demands=(SYSTEM_PROMPT, *_reads_a_file(Ending()), valid_json_schema("json_schema", Ending())),
        result=lambda block: from_schema(block.data.get("json_schema"), "json_schema"),
        result_in_words="data shaped by json_schema",
        failure=Ending(),
    ),
    BlockType(
        "pdf_fill",
        "fills in a PDF form",
        main_fields="payload",
        traits=Trait.ASKS_A_MODEL,
        demands=(Renders(("file_url", "prompt", "llm_key", "payload")), SYSTEM_PROMPT, *_reads_a_file(CRASH)),
        result=record(
            fill_mode=TEXT,
            fields=UNKNOWN,
            skipped_fields=UNKNOWN,
            overflowed_placements=UNKNOWN,
            **SAVED_FILE_FIELDS,
            **ARTIFACT_FIELDS,
            **DOWNLOAD_FIELDS,
        ),
        result_in_words="{fields, skipped_fields, file_path, downloaded_file_urls}",
        failure=CRASH,
    ),
    BlockType(
        "split_pdf",
        "splits a PDF into documents",
        traits=Trait.ASKS_A_MODEL,
        demands=(Renders(("file_url", "prompt", "llm_key")), SYSTEM_PROMPT, *_reads_a_file(CRASH)),
        result=record(
            documents=list_of(_DOCUMENT),
            document_count=NUMBER,
            skipped=LIST,
            source_page_count=NUMBER,
            # Its files, unlike those of other blocks, have no time of change.
            **DOWNLOAD_FIELDS | {"downloaded_files": list_of(SAVED_FILE.with_field("modified_at", UNKNOWN))},
        ),
        result_in_words="{documents: [{name, page_range, file_path}], document_count, downloaded_file_urls}",
        failure=CRASH,
    ),
    BlockType(
        "data_export",
        "writes records to a Parquet file",
        main_fields="file_name",
        demands=(
            Renders(("data", "file_name")),
            needs("data"),
            list_of_records("data", Ending()),
            table_schema("data_schema", Ending()),
        ),
        result=EXPORT,
        result_in_words="{file_name, file_path, row_count, columns, downloaded_file_urls}",
        failure=Ending(),
    ),
)
