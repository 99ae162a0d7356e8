"""Says which paths and URLs Skyvern takes in a field that names a file.

Skyvern reads a file from the web, from its own storage, or from the run's download folder. That folder is named after
the run, so a path with a fixed folder is never inside it. Each field has a `Reader`, since they differ in the details.

An address is judged by what its template reads, where that is one field of a result, and then by its text. In a text
that is only partly known, `_HOLE` stands for each part that a template fills in.

A self-hosted Skyvern lets pdf_fill and split_pdf read any path of its machine, and that is assumed here. If it keeps
files on its own disk, it refuses their `file://` URLs as attachments, which is not modelled.
"""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...format.schema import Role
from ...wording import Path, format_path, quote
from ..parts import Block
from ..paths import DataPath, path_of
from ..shapes import FILE_NAME, FILE_PATH, FILE_URL, SAVED_FILE, UNKNOWN, ValueShape
from ..templates import TAG, has_template, is_one_expression
from .demands import uses_gmail, why_not_a_web_address
from .row import Demand, Ending, Situation, Unmet

DOWNLOAD_FOLDER = "SKYVERN_DOWNLOAD_DIRECTORY"
"""In a few fields this word, with nothing around it, stands for all the files that the run has downloaded."""

_HOLE = "\uffff"
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+.-]*):", re.IGNORECASE)
_WINDOWS_PATH = re.compile(r"[a-z]:[\\/]|\\\\", re.IGNORECASE)
_WEB_PREFIXES = ("http://", "https://", "www.")
_STORAGE_PREFIXES = ("s3://", "gs://", "azure://")
_UPLOAD_ID = re.compile(r"\s*file_\d{1,20}\s*")
_SKYVERNS_FOLDER = re.compile(rf"/(?:wr|o|tsk|tsk_v2)_\d+(?:/|$)|{_HOLE}[^/{_HOLE}]*+/|^(?:file://)?/?{_HOLE}")
"""This finds a folder that is named after a run or an organization, or that a template fills in."""
_HOST = re.compile(r"(?:[^\s/]*@)?(?:[\w-]+\.)+[\w-]+\.?(?::\d+)?")
_FILE_ENDING = re.compile(r"csv|tsv|txt|json|xml|pdf|docx?|xls[xm]?|png|jpe?g|gif|tiff?|parquet")
_NOT_IN_A_FILENAME = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')
_WAYS_TO_AN_ADDRESS: list[tuple[str | int, ...]] = [
    (0,), ("file_path",), ("url",), (0, "file_path"), (0, "url"), ("downloaded_file_urls", 0),
]  # fmt: skip
_ADDRESS_FIELDS = ("artifact_url", "file_url", "file_path")


class Reader(NamedTuple):
    """The kinds of address that one field takes. Each takes a path in the run's download folder."""

    advice: str
    urls: bool = True
    bare_hosts: bool = False
    """It puts https:// before an address that has no scheme, as in `example.com/a.pdf`."""
    file_urls: bool = False
    upload_ids: bool = False
    folder: bool = False
    """It takes DOWNLOAD_FOLDER."""
    outputs: bool = False
    """It finds the first file in a block's whole output."""
    own_disk: bool = False
    """On a self-hosted Skyvern, it reads any path of that machine."""


_A_URL = "give a URL, or an earlier block's file, as in {{ LABEL_output.downloaded_file_urls[0] }}"
DOWNLOADER = Reader(_A_URL, bare_hosts=True, file_urls=True, upload_ids=True)
PARSER = DOWNLOADER._replace(outputs=True)
PDF_EDITOR = PARSER._replace(own_disk=True)
FORM_UPLOAD = Reader(_A_URL, file_urls=True)
GMAIL_ATTACHMENT = Reader(_A_URL, upload_ids=True)
ATTACHMENT = Reader(f"write {DOWNLOAD_FOLDER} for all the files that the run downloaded, or give a URL", folder=True)
FOLDER_UPLOAD = Reader(
    f"write {DOWNLOAD_FOLDER} for all the files that the run downloaded, or give an earlier block's file_path",
    urls=False,
    folder=True,
)


def reader_of(block: Block, field: str) -> Reader | None:
    """Return the reader of a block's field, or None if the field does not name a file."""
    if (block.type, field) == ("send_email", "file_attachments"):
        return GMAIL_ATTACHMENT if uses_gmail(block) else ATTACHMENT
    return _READERS.get((block.type, field))


_READERS = {
    ("file_url_parser", "file_url"): PARSER,
    ("pdf_parser", "file_url"): DOWNLOADER,
    ("pdf_fill", "file_url"): PDF_EDITOR,
    ("split_pdf", "file_url"): PDF_EDITOR,
    ("download_to_s3", "url"): DOWNLOADER,
    ("upload_to_s3", "path"): FOLDER_UPLOAD,
    ("http_request", "files"): FORM_UPLOAD,
}


def usable_files(field: str, in_words: str, ending: Ending, *, if_no_text: Ending | None = None) -> Demand:
    """Demand that Skyvern takes each address in a field, which holds one, or a list or mapping of them.

    `if_no_text` is how the block ends if a key or `| json` gives it a value of another type.
    """

    def test(now: Situation) -> Unmet | None:
        written = now.block.data.get(field)
        if not written or not (reader := reader_of(now.block, field)):
            return None
        for at, text, value in _entries(field, written, now.value(field)):
            address = address_in(value) if reader.outputs else value
            if unmet := _judge(now, reader, at, text, address):
                is_no_text = address and isinstance(address, (dict, list, int, float))
                return unmet._replace(ending=if_no_text) if is_no_text else unmet
        return None

    return Demand(in_words, test, "unusable-file", ending)


def _entries(field: str, written: Any, value: Any) -> Iterator[tuple[Path, str, Any]]:
    """Yield each address of a field: where it is, how it is written, and its value."""
    if isinstance(written, str):
        yield (field,), written, value
    elif isinstance(written, list) and isinstance(value, list):
        pairs = enumerate(zip(written, value, strict=False))
        yield from (((field, i), text, item) for i, (text, item) in pairs if isinstance(text, str) and text.strip())
    elif isinstance(written, dict) and isinstance(value, dict) and len(written) == len(value):
        for (key, text), item in zip(written.items(), value.values(), strict=True):
            yield from [((field, key), text, item)] if isinstance(text, str) else []


def _judge(now: Situation, reader: Reader, at: Path, written: str, value: Any) -> Unmet | None:
    name = format_path(at)
    path = path_read_by(now, str(at[0]), written)
    shape = now.workflow.shapes.of_path(path, now.block) if path else UNKNOWN
    if fault := _why_not_a_file(reader, shape, is_key=not has_template(written)):
        meant = _meant_instead(reader, path, shape) if path else ""
        advice = f"write {quote(meant)}" if meant else reader.advice
        return Unmet(at, f"has {quote(written)} as its {name}, which {fault}", advice, meant)
    if isinstance(value, str):
        if (now.downloads and now.downloads.gave(value)) or "workflow_run_id" in written:
            return None
        # As a path to upload, the word counts only where it is written, and not as a parameter's value.
        if value == DOWNLOAD_FOLDER and reader.folder and (value == written or (reader.urls and "{" not in written)):
            return None
        text, shown = value, value
    elif value is None or isinstance(value, (dict, list, int, float)):
        return Unmet(at, f"gets no file's path or URL as its {name}, {quote(written)}", reader.advice)
    elif has_template(written) and all(tag["expression"] for tag in TAG.finditer(written)):
        text, shown = TAG.sub(_HOLE, written), written
    else:
        return None
    if not text.strip() and written != text:
        return Unmet(at, f"has {quote(written)} as its {name}, which comes out empty", reader.advice)
    # Whether that machine has the file is for the world to say. But "/bill.pdf" comes of a folder that rendered empty.
    if reader.own_disk and now.downloads and text.startswith("/") and "/" in text[1:]:
        return None
    fault = _why_refused(reader, text)
    suggestion = DOWNLOAD_FOLDER if reader.folder else ""
    return Unmet(at, f"has {quote(shown)} as its {name}, which {fault}", reader.advice, suggestion) if fault else None


def path_read_by(now: Situation, field: str, written: str) -> DataPath | None:
    """Return the data that an address is taken from, if it is written as one expression or as a key."""
    if is_one_expression(written):
        return path_of(written.strip()[2:-2].strip("-"))
    is_key = now.workflow.is_key(written) and now.block.shape.has_role(field, Role.KEY_OR_TEXT)
    return DataPath(written) if is_key else None


def _why_not_a_file(reader: Reader, shape: ValueShape, *, is_key: bool) -> str:
    """Say why no value of this shape is an address that the reader takes, or return ""."""
    if shape == FILE_NAME:
        return "is only a file's name"
    if shape == FILE_URL and not reader.urls:
        return "is a URL, and not a path"
    if shape.type in ("", "string"):
        return ""
    if shape.type == "object" and reader.outputs:
        files = shape.at("downloaded_files")
        if files and files.item == SAVED_FILE and "downloaded_files" in shape.fields and not is_key:
            return "makes a text of the output, in which Skyvern finds no file"  # The text has Python's objects in it.
        if files or any(map(shape.at, _ADDRESS_FIELDS)):
            return ""
    return f"is {shape.in_words}, and not one file's path or URL"


def _meant_instead(reader: Reader, path: DataPath, shape: ValueShape) -> str:
    """Return the template that gives a file's address from the same data, or ""."""
    usable = (FILE_PATH, FILE_URL) if reader.urls else (FILE_PATH,)
    if shape == FILE_NAME:
        beside = "url" if "downloaded_files" in path.steps else "file_path"
        is_usable = path.steps and (reader.urls or beside != "url")
        return f"{{{{ {DataPath(path.name, (*path.steps[:-1], beside))} }}}}" if is_usable else ""
    for way in _WAYS_TO_AN_ADDRESS:
        inner: ValueShape | None = shape
        for step in way:
            inner = inner and inner.at(step)
        if inner in usable and not path.is_list:
            return f"{{{{ {DataPath(path.name, (*path.steps, *way))} }}}}"
    return ""


def _why_refused(reader: Reader, text: str) -> str:
    """Say why Skyvern is sure not to get a file from this text, in words that follow it, or return ""."""
    if text.startswith(_HOLE) or (reader.upload_ids and _UPLOAD_ID.fullmatch(text)):
        return ""
    if text.startswith(DOWNLOAD_FOLDER):
        return (
            "stands for the download folder only when it is alone"
            if reader.folder
            else "is not the download folder in that field"
        )
    if _WINDOWS_PATH.match(text):
        return "is a Windows path, and not an address that Skyvern can read"
    if text.startswith("/") or (reader.file_urls and text.startswith("file://")):
        if _SKYVERNS_FOLDER.search(text) or (text.startswith("file:") and "/downloads/" in text):
            return ""
        on_disk = ", where only a self-hosted Skyvern on that machine can read" if reader.own_disk else ""
        return f"is outside the run's download folder{on_disk}"
    if reader.urls and text.startswith(_STORAGE_PREFIXES):
        is_own = _HOLE in text.split("/")[2] or re.search(r"/o_\d+/", text) or ("skyvern" in text and _HOLE in text)
        return "" if is_own else "is not in Skyvern's own storage, the only one that it reads from"
    if reader.urls and text.startswith(_WEB_PREFIXES):
        return "has no host" if re.fullmatch(r"https?:/+", text) else why_not_a_web_address(text.replace(_HOLE, "1"))
    if scheme := _SCHEME.match(text):
        is_web = reader.bare_hosts and scheme[1].lower() in ("http", "https")
        return "" if is_web else f"has the scheme {quote(scheme[1])}, which that field does not take"
    first, slash, _ = text.strip().partition("/")
    host = _HOST.fullmatch(re.split(r"[?#]", first)[0].replace(_HOLE, "x"))
    ending = first.rpartition(".")[2].lower()
    if not reader.bare_hosts or _FILE_ENDING.fullmatch(ending) or (ending == "zip" and not slash):
        return "is neither a URL nor a path inside the run's download folder"
    return "" if host or _HOLE in first else "is neither a URL nor a path inside the run's download folder"


def safe_filename(name: str) -> str:
    """Return the name that Skyvern gives to a file which it writes itself, such as an export or a printed page."""
    return _NOT_IN_A_FILENAME.sub("_", name).strip(". ")[:200] or "document"


def address_in(value: Any) -> Any:
    """Return the address of the first file in a block's output, or in its text. Return any other value as it is."""
    data = value
    if isinstance(value, str) and value.lstrip().startswith("{"):
        readers: tuple[Callable[[str], Any], ...] = (ast.literal_eval, json.loads)
        for read in readers:
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                data = read(value)
    if not isinstance(data, dict):
        return value
    files = data.get("downloaded_files")
    if isinstance(files, list) and files and isinstance(files[0], dict):
        return files[0].get("url") or files[0].get("file_path") or value
    if files and not isinstance(files, (list, dict, str, int, float)):
        return files  # The files are not known, and so neither is the address.
    return next(filter(None, map(data.get, _ADDRESS_FIELDS)), value)
