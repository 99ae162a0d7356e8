"""Prepares a message's attachment: checks its type, redacts its secrets, and splits it into parts for the model.

A part is as much as the model reads at once: PART_CHARS of a text, or `pdfs.PART_PAGES` pages of a PDF.
"""

import codecs
import math
import mimetypes
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from email.message import Message

from workflow_copilot.media import Unreadable, images, pdfs
from workflow_copilot.workflow.secrets.redact import Redactor, redact_and_find

PART_CHARS = 24_000
MAX_HITS = 40
_BINARY = re.compile("[\x00-\x06]")  # Later control characters, such as a bell or an escape, occur in logs.
_GARBLED = re.compile("[À-ÿ]{5}")
"""No Western word has this. Another alphabet read as Windows-1252 does, and its passwords would not be found."""
PLAIN_TEXT = "text/plain"
_NO_CLAIM = ("", "application/octet-stream")
_SPELLINGS = {"image/jpg": "image/jpeg", "application/x-pdf": pdfs.MEDIA_TYPE}
# Browsers on Windows call a CSV file application/vnd.ms-excel.
_TEXT_TYPES = re.compile(
    r"text/.+|message/rfc822|.+[/+](x-)?(json|jsonl|ndjson|xml|yaml|yml|toml|csv|sql|sh|javascript|graphql)"
    r"|application/(vnd\.ms-excel|vnd\.oai\.openapi)"
)
_IMAGE_OR_PDF = (*images.FORMATS.values(), pdfs.MEDIA_TYPE)


@dataclass(frozen=True)
class UploadLimits:
    image_bytes: int
    image_pixels: int
    pdf_pages: int


@dataclass(frozen=True)
class Upload:
    """An attached file as it is stored. Text is in UTF-8."""

    content: bytes
    media_type: str
    parts: int = 1
    pages: int = 0
    tokens: int = 0
    """The estimated tokens of an image or a PDF, and 0 for text."""
    secrets: frozenset[str] = frozenset()
    """The secrets that were found in the file, to be redacted from the rest of its message. They are not stored."""
    encoding: str = ""
    """The encoding that a text file was read in, such as "windows-1252"."""


def is_text(media_type: str) -> bool:
    return media_type not in _IMAGE_OR_PDF


def read(name: str, content: bytes, media_type: str, limits: UploadLimits, known: Redactor) -> Upload:
    """Check an attachment's type and size, and redact secrets in its text, `known` ones too. Raises Unreadable."""
    claimed, charset = _claimed_type(name, media_type)
    actual = pdfs.MEDIA_TYPE if pdfs.is_pdf(content) else images.media_type_of(content)
    if claimed and claimed not in _IMAGE_OR_PDF and not _TEXT_TYPES.fullmatch(claimed):
        raise Unreadable(f"is {claimed}; send text, a PDF, or a PNG, JPEG, GIF or WebP image")
    if claimed and actual and claimed != actual:
        raise Unreadable(f"claims to be {claimed}, but is {actual}")

    kind = actual or claimed or PLAIN_TEXT
    if is_text(kind):
        text, encoding = _decode(content, charset)
        return replace(_text_upload(*redact_and_find(text, known), kind), encoding=encoding)
    if kind == pdfs.MEDIA_TYPE:
        return _pdf_upload(content, limits, known)
    if len(content) > limits.image_bytes:
        problem = f"has {len(content):,} bytes; the limit for an image is {limits.image_bytes:,}"
        raise Unreadable(problem, limits.image_bytes)
    image = images.read(content, limits.image_pixels)
    return Upload(image.content, image.media_type, tokens=image.tokens)


def _claimed_type(name: str, media_type: str) -> tuple[str, str | None]:
    """Return the media type and charset that the sender gave. With no type, go by the file's suffix, or return ""."""
    claimed = media_type.partition(";")[0].strip().lower()
    if claimed in _NO_CLAIM:  # Only the suffixes of images and PDFs are trusted: ".ts" could be a video.
        guessed = mimetypes.guess_type(name)[0]
        claimed = guessed if guessed in _IMAGE_OR_PDF else ""
    header = Message()
    header["content-type"] = media_type
    return _SPELLINGS.get(claimed, claimed), header.get_content_charset()


def _text_upload(text: str, secrets: set[str], media_type: str) -> Upload:
    return Upload(text.encode(errors="replace"), media_type, len(_split_text(text)), secrets=frozenset(secrets))


def _pdf_upload(content: bytes, limits: UploadLimits, known: Redactor) -> Upload:
    document, pages = pdfs.read(content, limits.pdf_pages)
    text = "\n\n".join(f"[Page {number}]\n{page}" for number, page in enumerate(pages, 1))
    masked, secrets = redact_and_find(text, known)
    if masked != text:  # A page's picture cannot be redacted, so only the text is kept.
        return _text_upload(masked, secrets, PLAIN_TEXT)
    parts = math.ceil(document.pages / pdfs.PART_PAGES)
    return Upload(document.content, document.media_type, parts, document.pages, document.tokens)


def text_part(content: bytes, number: int) -> str:
    return _split_text(content.decode())[number - 1]


def search(content: bytes, media_type: str, query: str) -> str:
    """Search a text file or a PDF for `query`, and return the matching lines with their part and page."""
    if is_text(media_type):
        return _find(((f"part {n}", part) for n, part in enumerate(_split_text(content.decode()), 1)), query)
    pages = enumerate(pdfs.page_texts(content))
    return _find(((f"part {n // pdfs.PART_PAGES + 1}, page {n + 1}", page) for n, page in pages), query)


def _decode(content: bytes, charset: str | None) -> tuple[str, str]:
    """Return a text file's text, with LF for every line end, and the name of its encoding. Raises Unreadable."""
    encodings = ["utf_8", "utf_16", "utf_32", charset or "cp1252"]
    if b"\0" in content:  # ASCII text in UTF-16 is also valid UTF-8, which would come before the charset that is named.
        encodings.remove("utf_8")
    import charset_normalizer  # Only a worker that is given a text file waits for this.

    # These options take the first encoding that fits. The library's guesses by language garble or refuse short tables.
    match = charset_normalizer.from_bytes(
        content, cp_isolation=encodings, steps=1, chunk_size=1, threshold=math.inf, preemptive_behaviour=False
    ).best()
    if match is None or _BINARY.search(text := str(match)) or (match.encoding == "cp1252" and _GARBLED.search(text)):
        kinds = f"text in UTF-8, UTF-16 or {charset or 'Windows-1252'}, a PDF, or a PNG, JPEG, GIF or WebP image"
        raise Unreadable(f"is not {kinds}; if it is text, save it as UTF-8")
    if not text.strip():
        raise Unreadable("is empty")
    return re.sub("\r\n?", "\n", text), codecs.lookup(match.encoding).name.replace("cp125", "windows-125")


def _split_text(text: str) -> list[str]:
    """Split a text into parts of at most PART_CHARS. A part ends at a line end, if there is one in its second half."""
    found, start = [], 0
    while start < len(text):
        end = start + PART_CHARS
        if end < len(text):
            end = text.rfind("\n", start + PART_CHARS // 2, end) + 1 or end
        found.append(text[start:end])
        start = end
    return found


def _find(places: Iterable[tuple[str, str]], query: str) -> str:
    """Return a "place: excerpt" line for each case-insensitive match of `query` in these (place, text) pairs."""
    pattern, hits = re.compile(re.escape(query), re.IGNORECASE), list[str]()
    for place, text in places:
        for match in pattern.finditer(text):
            if len(hits) == MAX_HITS:
                return "\n".join([*hits, "and more"])
            before = text[max(match.start() - 100, 0) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + 200].partition("\n")[0]
            hits.append(f"{place}: {before}{match[0]}{after}")
    return "\n".join(hits) or "No match."
