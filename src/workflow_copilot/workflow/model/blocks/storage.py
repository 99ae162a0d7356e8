"""Says what Skyvern demands of the place to which a file_upload or file_download block sends files."""

import re
from dataclasses import replace

from ...format.schema import BLOCK_TYPES
from ...wording import quote
from ..parts import Block
from .demands import needs_by_block
from .row import Demand, Ending, Situation, Unmet

STORAGE_FIELDS = tuple(
    name for name in BLOCK_TYPES["file_upload"].templates if name in BLOCK_TYPES["file_download"].fields
)
"""The rendered fields that say where files go."""

_NEEDS = {
    "s3": ("s3_bucket", "aws_access_key_id", "aws_secret_access_key"),
    "azure": ("azure_storage_account_name", "azure_storage_account_key", "azure_blob_container_name"),
    "google_drive": ("google_credential_id",),
    "sftp": ("sftp_host", "sftp_username", "sftp_password or sftp_private_key"),
}
_FORMS = {
    "s3": {
        "s3_bucket": (r"(?:[\w.-]+|arn:.*)(?:/.*)?", "write the bucket's name alone, without s3://"),
        "endpoint_url": (r"(?i)\s*https?://[^/\s].*", "write an https address"),
    },
    "azure": {"azure_storage_account_name": (r"[a-z0-9]{3,24}", "write 3 to 24 small letters and digits")},
}
"""For each kind of storage, the patterns that its fields must match if they are filled, each with advice."""


def storage_of(block: Block) -> str:
    """Return the kind of storage that a block sends files to, or "" if it sends none."""
    kind = (block.text("storage_type") or "s3") if block.type == "file_upload" else block.text("download_target")
    return kind if kind in _NEEDS else ""


def storage_is_named(ending: Ending) -> Demand:
    """Demand the fields of the block's kind of storage. Skyvern tests them as they are written."""
    in_words = "; ".join(f"{kind} needs {', '.join(fields)}" for kind, fields in _NEEDS.items())
    demand = needs_by_block(f"To send files, {in_words}.", lambda b: _NEEDS.get(storage_of(b), ()), ending=ending)
    return replace(demand, before_rendering=True)


def _has_nothing_to_send(now: Situation) -> bool:
    if now.block.type == "file_upload":
        return bool(now.downloads and now.downloads.is_empty)
    output = now.variable(f"{now.block.label}_output")
    return isinstance(output, dict) and output.get("downloaded_files") == []


def storage_is_usable(ending: Ending) -> Demand:
    """Demand that those fields render to values which can work. That matters only once there is a file to send."""

    def fault(now: Situation) -> Unmet | None:
        block, kind = now.block, storage_of(now.block)
        if now.downloads and (_has_nothing_to_send(now) or block.text("prompt").strip()):
            return None  # With a prompt, a model may choose none of the files.
        for need in _NEEDS.get(kind, ()):
            fields = [field for field in need.split(" or ") if block.data.get(field)]
            if fields and all(isinstance(value := now.value(field), str) and not value.strip() for field in fields):
                return Unmet((fields[0],), f"has a {fields[0]} that comes out blank", "give it a value")
        for field, (pattern, advice) in _FORMS.get(kind, {}).items():
            value = now.value(field)
            if isinstance(value, str) and value.strip() and not re.fullmatch(pattern, value, re.DOTALL):
                return Unmet((field,), f"has {quote(value)} as its {field}, which Skyvern cannot use", advice)
        return None

    def test(now: Situation) -> Unmet | None:
        unmet = fault(now)
        may_have_none = unmet and now.block.type == "file_upload" and now.downloads and not now.downloads.files
        return unmet._replace(unless="the run has downloaded no file") if unmet and may_have_none else unmet

    return Demand("A key or name of the storage must not render blank.", test, "invalid-storage", ending)
