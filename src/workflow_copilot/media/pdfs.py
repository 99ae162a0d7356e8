"""Checks PDFs, extracts their text and splits them into parts. Claude reads each page as text and as a picture.

Only a worker that is given a PDF imports pypdfium2.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workflow_copilot.media import CHARS_PER_TOKEN, Media, Unreadable

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument

MEDIA_TYPE = "application/pdf"
PART_PAGES = 20
PICTURE_TOKENS = 1600


def is_pdf(content: bytes) -> bool:
    return content.lstrip().startswith(b"%PDF-")


def read(content: bytes, max_pages: int) -> tuple[Media, list[str]]:
    """Read every page of a PDF, and return the PDF and each page's text. Raises Unreadable."""
    import pypdfium2 as pdfium

    with _opened(content) as document:
        if len(document) > max_pages:
            raise Unreadable(f"has {len(document):,} pages; the limit is {max_pages:,}", max_pages)
        pages = range(len(document))
        # A PDF that only forbids printing or copying needs no password, but is encrypted, which the API refuses.
        if pdfium.raw.FPDF_GetSecurityHandlerRevision(document) >= 0:
            content = _copy(document, pages)
        texts = _texts(document, pages)
        return _media(content, texts), texts


def part(content: bytes, number: int) -> Media:
    """Return a PDF with the pages of one part. Parts count from 1, and have PART_PAGES pages each."""
    with _opened(content) as document:
        pages = range(len(document))[(number - 1) * PART_PAGES : number * PART_PAGES]
        return _media(_copy(document, pages), _texts(document, pages))


def page_texts(content: bytes) -> list[str]:
    with _opened(content) as document:
        return _texts(document, range(len(document)))


@contextlib.contextmanager
def _opened(content: bytes) -> Iterator["PdfDocument"]:
    import pypdfium2 as pdfium

    try:
        with pdfium.PdfDocument(content) as document:
            yield document
    except pdfium.PdfiumError as error:
        locked = error.err_code == pdfium.raw.FPDF_ERR_PASSWORD
        raise Unreadable("needs a password" if locked else "is not a whole PDF") from None


def _texts(document: "PdfDocument", pages: range) -> list[str]:
    texts = []
    for index in pages:
        with contextlib.closing(document[index]) as page:
            texts.append(page.get_textpage().get_text_range().replace("\r\n", "\n"))
    return texts


def _copy(document: "PdfDocument", pages: range) -> bytes:
    import pypdfium2 as pdfium

    content = io.BytesIO()
    with pdfium.PdfDocument.new() as copy:
        copy.import_pages(document, list(pages))
        copy.save(content)
    return content.getvalue()


def _media(content: bytes, texts: list[str]) -> Media:
    tokens = sum(PICTURE_TOKENS + len(text) // CHARS_PER_TOKEN for text in texts)
    return Media(content, MEDIA_TYPE, tokens, len(texts))
