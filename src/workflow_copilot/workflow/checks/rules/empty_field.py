from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Block
from ..rule import rule
from ..suggestions import misspelling_of

# Of fields that are joined by "or", one is enough.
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


@rule("empty-field", Severity.WARNING)
def empty_field(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks a value that Skyvern asks for only when the block runs, such as an upload's bucket."""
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
    """Not if another rule speaks of the field."""
    value = block.data.get(field)
    if value is None:
        is_misspelled = block in workflow.unknown_fields and misspelling_of(workflow, block, field)
        return field not in block.shape.required and not is_misspelled
    return value in ("", [])
