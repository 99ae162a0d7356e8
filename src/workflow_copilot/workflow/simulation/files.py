"""Works out the parts of a block's output that describe files, so that a case need not give them."""

import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..model.blocks.exports import records_in
from ..model.blocks.file_addresses import DOWNLOAD_FOLDER, safe_filename
from ..model.blocks.files import UNZIPPED_FILE, file_type
from ..model.blocks.storage import storage_of
from ..model.parts import Block
from ..model.results import result_shape
from ..model.shapes import EXTRACTED, SAVED_FILE, ValueShape
from .run import SimulatedRun
from .steps import Step
from .unknown import SavedFile, Unknown
from .world import NO_OUTPUT, Status

Fields = Mapping[str, Any]


def with_files(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    """Return the output that the world gave a step, with what Skyvern says of its files added."""
    has_downloaded = isinstance(given, dict) and given.get("status") == "completed"
    if step.status is Status.FAILED and has_downloaded and storage_of(block):
        return None  # It failed to send its files on. The record keeps the task's output, but later blocks see null.
    if step.assumed and "downloaded_file" in block.text("url" if block.type == "download_to_s3" else "file_url"):
        _assume_a_download(run, step)
    if step.status is Status.COMPLETED and (complete := _BY_TYPE.get(block.type)):
        given = complete(run, block, step, fields, given)
    return _with_file_lists(block, given)


def _beneath(given: Any, found: dict[str, Any]) -> Any:
    """Add the fields that were worked out to those that the world gave, which take precedence."""
    if not isinstance(given, dict):
        return found if given is NO_OUTPUT else given
    if "downloaded_file_urls" in given or "downloaded_files" in given:
        found = {name: value for name, value in found.items() if not name.startswith("downloaded_")}
    return found | given


def _with_file_lists(block: Block, output: Any) -> Any:
    """Make `downloaded_files` and `downloaded_file_urls` agree, where an output gives only one, or part of a file."""
    if not isinstance(output, dict) or not {"downloaded_files", "downloaded_file_urls"} & output.keys():
        return output
    shape = result_shape(block)
    if shape.origin or not shape.is_closed or not (listed := shape.at("downloaded_files")):
        return output
    files, urls = output.get("downloaded_files"), output.get("downloaded_file_urls")
    if "downloaded_files" not in output and not isinstance(urls, Unknown):
        files = [{"url": url} for url in urls] if isinstance(urls, list) else []
    if not isinstance(files, list) or not all(isinstance(file, dict) for file in files):
        return output
    files = [_filled(block, file, SAVED_FILE) for file in files]
    if listed.item == SAVED_FILE:
        files = [file if file["modified_at"] is None else SavedFile(file) for file in files]
    # A task that downloads nothing has null for its URLs.
    urls = [file["url"] for file in files] if files or "task_id" not in shape.fields else None
    return {"downloaded_file_urls": urls} | output | {"downloaded_files": files}


def _filled(block: Block, given: Any, shape: ValueShape) -> Any:
    """Add the fields of a fixed shape that a given mapping leaves out, as unknown values."""
    if not isinstance(given, dict):
        return given
    reason = f"only a real run of {block} can tell"
    return {name: Unknown(reason, is_text=one.type == "string") for name, one in shape.fields.items()} | given


def _export(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    if given is NO_OUTPUT and isinstance(fields["data"], str):
        step.assumed = ""  # Nothing outside the run has a say in it.
    return _beneath(given, _parquet(run, block, step, fields["data"], fields["data_schema"], fields.get("file_name")))


def _extract(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    if not block.flag("export_enabled"):
        return given
    data = given.get(EXTRACTED, NO_OUTPUT) if isinstance(given, dict) else NO_OUTPUT
    records = fields.get("export_records") or ([data] if isinstance(data, dict) else [] if data is None else data)
    file = _parquet(run, block, step, records, fields.get("export_data_schema"), fields.get("export_file_name"))
    return _beneath(given, {"export": file})


def _parquet(run: SimulatedRun, block: Block, step: Step, data: Any, schema: Any, name: Any) -> dict[str, Any]:
    """Describe the Parquet file to which a step writes records. `data` is their list, or its text."""
    records = records_in(data) if isinstance(data, str) else data
    if not isinstance(name, Unknown):
        stem = safe_filename(name or block.label)
        stem = re.sub(r"(?i)\.parquet\Z", "", stem) + (f"-{step.passes[-1] + 1:04}" if step.passes else "")
        name, copies = f"{stem}.parquet", 1
        while run.downloads.has(name):
            copies += 1
            name = f"{stem}-{copies:04}.parquet"
    file = SavedFile(_filled(block, {"filename": name}, SAVED_FILE))
    item = schema.get("items") if isinstance(schema, dict) else None
    columns = item.get("properties") if isinstance(item, dict) else None
    return {
        "file_name": name,
        "file_path": _made_up(block, "path"),
        "file_size": Unknown(f"{block} writes no file here"),
        "format": "parquet",
        "compression": "snappy",
        "row_count": len(records) if isinstance(records, list) else Unknown(f"the records of {block} are not known"),
        "columns": list(columns) if isinstance(columns, dict) else [],
        "downloaded_files": [file],
        "downloaded_file_urls": [file["url"]],
    }


def _made_up(block: Block, what: str) -> Unknown:
    return Unknown(f"Skyvern makes up the {what} of each file of {block}", is_text=True)


def _filled_form(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    _assume_own_disk(run, step, fields)
    name = given.get("file_name") if isinstance(given, dict) else None
    name = name or _made_up(block, "name")
    found = {"file_name": name, "file_path": _made_up(block, "path"), "downloaded_files": [{"filename": name}]}
    return _beneath(given, found)


def _split(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    _assume_own_disk(run, step, fields)
    documents = given.get("documents") if isinstance(given, dict) else None
    if not isinstance(documents, list) or not all(isinstance(one, dict) for one in documents):
        return given
    shape = result_shape(block).fields["documents"].item or SAVED_FILE
    named = [{"file_name": one["name"]} | one if "name" in one else one for one in documents]
    documents = [_filled(block, one, shape) for one in named]
    files = [{"filename": one["file_name"], "modified_at": None} for one in documents]
    return _beneath(given | {"documents": documents}, {"document_count": len(documents), "downloaded_files": files})


def _unzipped(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    if isinstance(given, list) and file_type(block, fields.get("file_url")) == "zip":
        return [_filled(block, file, UNZIPPED_FILE) for file in given]
    return given


def saved_response(block: Block, fields: Fields) -> dict[str, Any]:
    """Make the output of an http_request block that saved its response as a file."""
    name = fields.get("download_filename")
    if isinstance(name, str) and posixpath.splitext(name)[1]:
        name = re.sub(r"[^\w.% -]", "", name)
    else:
        name = Unknown(f"the response decides the name of the file of {block}", is_text=True)
    size = Unknown(f"{block} saves no file here")
    return {"file_path": _made_up(block, "path"), "file_name": name, "file_size": size}


def _assume_own_disk(run: SimulatedRun, step: Step, fields: Fields) -> None:
    address = fields.get("file_url")
    is_a_path = isinstance(address, str) and address.startswith("/")
    if step.assumed and is_a_path and not run.downloads.gave(str(address)):
        step.assumed += ", and Skyvern is self-hosted on the machine that has that file"


def _stored(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    return _made_up(block, "URI") if given is NO_OUTPUT else given


def _uploaded(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    """List a URI for each file that an upload sends."""
    if given is not NO_OUTPUT and not isinstance(given, Unknown):  # A record has nothing for an empty list.
        return given
    if block.type == "upload_to_s3" and block.text("path") != DOWNLOAD_FOLDER:
        is_one_file = "file_path" in block.text("path") or posixpath.splitext(str(fields["path"]))[1]
        return [_made_up(block, "URI")] if is_one_file else given
    downloads = run.downloads
    _assume_about_the_folder(run, step, "sends nothing")
    if downloads.unsure_since:
        return Unknown(f"it is not known which files {downloads.unsure_since} downloads")
    if downloads.files and block.text("prompt").strip():
        return Unknown(f"a model chooses the files that {block} sends")
    return [_made_up(block, "URI") for _ in downloads.files]


def _mailed(run: SimulatedRun, block: Block, step: Step, fields: Fields, given: Any) -> Any:
    if DOWNLOAD_FOLDER in (fields.get("file_attachments") or ()):
        _assume_about_the_folder(run, step, "attaches nothing from it")
    return given


def _assume_about_the_folder(run: SimulatedRun, step: Step, if_empty: str) -> None:
    if run.downloads.is_empty:
        step.note = f"the run has downloaded no file, so it {if_empty}"
    elif step.assumed:
        _assume_a_download(run, step)


def _assume_a_download(run: SimulatedRun, step: Step) -> None:
    if (unsure := run.downloads.unsure_since) and not run.downloads.files:
        step.assumed += f", and {unsure} has put a file in the download folder"


_BY_TYPE: dict[str, Callable[[SimulatedRun, Block, Step, Fields, Any], Any]] = {
    "data_export": _export,
    "download_to_s3": _stored,
    "extraction": _extract,
    "file_upload": _uploaded,
    "file_url_parser": _unzipped,
    "pdf_fill": _filled_form,
    "send_email": _mailed,
    "split_pdf": _split,
    "upload_to_s3": _uploaded,
}
