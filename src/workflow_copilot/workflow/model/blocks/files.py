"""Lists the block types that read, make or move files."""

from ..parts import Block
from ..shapes import (
    ARTIFACT_FIELDS,
    DOWNLOAD_FIELDS,
    FILE_FIELDS,
    LIST,
    MAPPING,
    NUMBER,
    SAVED_FILE_FIELDS,
    TEXT,
    TEXTS,
    UNKNOWN,
    ValueShape,
    from_schema,
    list_of,
    record,
)
from .demands import needs, needs_by_block
from .row import BlockType, Trait

STORAGE_NEEDS = {
    "s3": ("s3_bucket", "aws_access_key_id", "aws_secret_access_key"),
    "azure": ("azure_storage_account_name", "azure_storage_account_key", "azure_blob_container_name"),
    "google_drive": ("google_credential_id",),
    "sftp": ("sftp_host", "sftp_username", "sftp_password or sftp_private_key"),
}
EXPORT = record(**SAVED_FILE_FIELDS, **FILE_FIELDS, format=TEXT, compression=TEXT, row_count=NUMBER, columns=TEXTS)
_CSV_ROWS = list_of(ValueShape("object", item=TEXT))  # Every cell is text.
_NEEDS_A_FILE = (needs("file_url"),)


def _parser_result(block: Block) -> ValueShape:
    kind, schema = _file_type(block), block.data.get("json_schema")
    if kind == "zip":
        return LIST
    if schema:
        return from_schema(schema, "json_schema")
    return {"csv": _CSV_ROWS, "excel": list_of(MAPPING), "pdf": TEXT, "docx": TEXT, "image": TEXT}.get(kind, UNKNOWN)


def _file_type(block: Block) -> str:
    """Return the type of file that a parser reads. Where Skyvern detects that, go by the ending of the URL."""
    written = block.text("file_type")
    ending = block.text("file_url").rpartition(".")[2].lower()
    if written in ("", "auto_detect", "csv"):
        endings = {"csv": "csv", "tsv": "csv", "xlsx": "excel", "xls": "excel", "pdf": "pdf", "zip": "zip"}
        return endings.get(ending, written)
    return written


_STORAGE = needs_by_block(
    "It needs the fields of its storage_type.", lambda block: STORAGE_NEEDS.get(block.text("storage_type") or "s3", ())
)

ROWS = (
    BlockType(
        "download_to_s3",
        "copies a URL into Skyvern's own storage",
        demands=(needs("url"),),
        result=TEXT,
        result_in_words="the stored file's URI",
    ),
    BlockType(
        "upload_to_s3",
        "puts downloaded files in Skyvern's own storage",
        main_fields="path",
        traits=Trait.WRITES,
        demands=(needs("path"),),
        result=TEXTS,
        result_in_words="a list of URIs",
    ),
    BlockType(
        "file_upload",
        "sends downloaded files to the user's S3, Azure, Drive or SFTP",
        main_fields="storage_type path",
        notes="Use parameters for its secrets.",
        traits=Trait.WRITES,
        demands=(_STORAGE,),
        result=TEXTS,
        result_in_words="a list of URIs",
    ),
    BlockType(
        "file_url_parser",
        "reads a CSV, Excel, PDF, Word or image file",
        main_fields="file_type json_schema",
        traits=Trait.ASKS_A_MODEL,
        demands=_NEEDS_A_FILE,
        result=_parser_result,
        result_in_words=(
            "data shaped by json_schema, or else the rows of a table (from CSV, every cell is text) or a document's "
            "text"
        ),
        other_failure_fields=("status", "errors", "failure_category"),
    ),
    BlockType(
        "pdf_parser",
        "reads a PDF; prefer file_url_parser",
        main_fields="json_schema",
        traits=Trait.ASKS_A_MODEL,
        demands=_NEEDS_A_FILE,
        result=lambda block: from_schema(block.data.get("json_schema"), "json_schema"),
        result_in_words="data shaped by json_schema",
    ),
    BlockType(
        "pdf_fill",
        "fills in a PDF form",
        main_fields="payload",
        traits=Trait.ASKS_A_MODEL,
        demands=_NEEDS_A_FILE,
        result=record(
            fill_mode=TEXT,
            fields=UNKNOWN,
            skipped_fields=UNKNOWN,
            overflowed_placements=UNKNOWN,
            **SAVED_FILE_FIELDS,
            **ARTIFACT_FIELDS,
            **DOWNLOAD_FIELDS,
        ),
        result_in_words="{fields, skipped_fields, file_name, downloaded_files}",
    ),
    BlockType(
        "split_pdf",
        "splits a PDF into documents",
        traits=Trait.ASKS_A_MODEL,
        demands=_NEEDS_A_FILE,
        result=record(
            documents=list_of(MAPPING),
            document_count=NUMBER,
            skipped=UNKNOWN,
            source_page_count=NUMBER,
            **DOWNLOAD_FIELDS,
        ),
        result_in_words="{documents, document_count, downloaded_files}",
    ),
    BlockType(
        "data_export",
        "writes records to a Parquet file",
        main_fields="file_name",
        demands=(needs("data"),),
        result=EXPORT,
        result_in_words="a description of the file",
    ),
)
