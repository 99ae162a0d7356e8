"""A file that came with a message: checked against what it claims to be, masked, and read in parts."""

import math
import mimetypes
import re
from dataclasses import dataclass
from email.message import Message

from workflow_copilot.media import Unreadable, images, pdfs, texts
from workflow_copilot.workflow.secrets.redact import Redactor, redact_and_find

PLAIN_TEXT = "text/plain"
_NO_CLAIM = ("", "application/octet-stream")
_SPELLINGS = {"image/jpg": "image/jpeg", "application/x-pdf": pdfs.MEDIA_TYPE}
# Browsers on Windows call a CSV file application/vnd.ms-excel.
_TEXT_TYPES = re.compile(
    r"text/.+|message/rfc822|.+[/+](x-)?(json|jsonl|ndjson|xml|yaml|yml|toml|csv|sql|sh|javascript|graphql)"
    r"|application/(vnd\.ms-excel|vnd\.oai\.openapi)"
)
_PICTURED = (*images.FORMATS.values(), pdfs.MEDIA_TYPE)


@dataclass(frozen=True)
class UploadLimits:
    image_bytes: int
    image_pixels: int
    pdf_pages: int


@dataclass(frozen=True)
class Upload:
    """As it is stored. Text is in UTF-8."""

    content: bytes
    media_type: str
    parts: int = 1
    pages: int = 0
    tokens: int = 0
    """Of an image or a PDF."""
    secrets: frozenset[str] = frozenset()
    """Those of its secrets that the rest of its message may quote. They are not stored."""


def is_text(media_type: str) -> bool:
    return media_type not in _PICTURED


def read(name: str, content: bytes, media_type: str, limits: UploadLimits, known: Redactor) -> Upload:
    """Raises Unreadable."""
    claimed, charset = _claim(name, media_type)
    actual = pdfs.MEDIA_TYPE if pdfs.is_pdf(content) else images.media_type_of(content)
    if claimed and claimed not in _PICTURED and not _TEXT_TYPES.fullmatch(claimed):
        raise Unreadable(f"is {claimed}; send text, a PDF, or a PNG, JPEG, GIF or WebP image")
    if claimed and actual and claimed != actual:
        raise Unreadable(f"claims to be {claimed}, but is {actual}")

    kind = actual or claimed or PLAIN_TEXT
    if is_text(kind):
        text = texts.read(content, charset)
        return _text(*redact_and_find(text, known), kind)
    if kind == pdfs.MEDIA_TYPE:
        return _pdf(content, limits, known)
    if len(content) > limits.image_bytes:
        problem = f"has {len(content):,} bytes; the limit for an image is {limits.image_bytes:,}"
        raise Unreadable(problem, limits.image_bytes)
    image = images.read(content, limits.image_pixels)
    return Upload(image.content, image.media_type, tokens=image.tokens)


def _claim(name: str, media_type: str) -> tuple[str, str | None]:
    """The media type, which may be empty, and its charset."""
    claimed = media_type.partition(";")[0].strip().lower()
    if claimed in _NO_CLAIM:  # Of the endings, only those of images and PDFs are sure: ".ts" is also a video's.
        guessed = mimetypes.guess_type(name)[0]
        claimed = guessed if guessed in _PICTURED else ""
    header = Message()
    header["content-type"] = media_type
    return _SPELLINGS.get(claimed, claimed), header.get_content_charset()


def _text(text: str, secrets: set[str], media_type: str) -> Upload:
    return Upload(text.encode(errors="replace"), media_type, len(texts.parts(text)), secrets=frozenset(secrets))


def _pdf(content: bytes, limits: UploadLimits, known: Redactor) -> Upload:
    document, pages = pdfs.read(content, limits.pdf_pages)
    text = "\n\n".join(f"[Page {number}]\n{page}" for number, page in enumerate(pages, 1))
    masked, secrets = redact_and_find(text, known)
    if masked != text:  # A page's picture cannot be masked, so only its text is kept.
        return _text(masked, secrets, PLAIN_TEXT)
    parts = math.ceil(document.pages / pdfs.PART_PAGES)
    return Upload(document.content, document.media_type, parts, document.pages, document.tokens)


def text_part(content: bytes, number: int) -> str:
    return texts.parts(content.decode())[number - 1]


def search(content: bytes, media_type: str, query: str) -> str:
    """In a text or a PDF."""
    if is_text(media_type):
        return texts.search(((f"part {n}", part) for n, part in enumerate(texts.parts(content.decode()), 1)), query)
    pages = enumerate(pdfs.page_texts(content))
    return texts.search(((f"part {n // pdfs.PART_PAGES + 1}, page {n + 1}", page) for n, page in pages), query)
