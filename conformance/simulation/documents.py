"""Makes the small documents that the differential test's site serves, each with what is written in it."""

import io
import zipfile
from typing import Any, NamedTuple

_OFFICE = "http://schemas.openxmlformats.org"
PAGES = 2
"""How many pages the PDF has."""
FORM_FIELD = "customer"
"""The name of the PDF's one form field."""


class Document(NamedTuple):
    kind: str
    """Its `file_type`."""
    media_type: str
    content: bytes
    data: Any
    """What a reader finds in it: rows, a text, or the names of the files inside."""


def _zip(members: dict[str, str]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return packed.getvalue()


def _relation(kind: str, target: str) -> str:
    link = f'<Relationship Id="r1" Type="{_OFFICE}/officeDocument/2006/relationships/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{link}</Relationships>'


def _office(main: str, media_type: str, parts: dict[str, str]) -> bytes:
    types = (
        f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/{main}" ContentType="{media_type}.main+xml"/></Types>'
    )
    return _zip({"[Content_Types].xml": types, "_rels/.rels": _relation("officeDocument", main), **parts})


def _workbook(rows: list[dict[str, str]]) -> Document:
    media_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
    lines = [list(rows[0]), *(row.values() for row in rows)]
    cells = ["".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in line) for line in lines]
    sheet = f'<sheet name="Orders" sheetId="1" r:id="r1" xmlns:r="{_OFFICE}/officeDocument/2006/relationships"/>'
    parts = {
        "xl/workbook.xml": f"<workbook><sheets>{sheet}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _relation("worksheet", "sheet.xml"),
        "xl/sheet.xml": f"<worksheet><sheetData><row>{'</row><row>'.join(cells)}</row></sheetData></worksheet>",
    }
    return Document("excel", media_type, _office("xl/workbook.xml", media_type, parts), rows)


def _letter(text: str) -> Document:
    media_type = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
    body = f'<document xmlns="{_OFFICE}/wordprocessingml/2006/main"><body><p><r><t>{text}</t></r></p></body></document>'
    return Document("docx", media_type, _office("word/document.xml", media_type, {"word/document.xml": body}), text)


def _form(text: str) -> Document:
    """Make a PDF that has this text on each page, and a form field."""
    drawing = f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET"
    page = "/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 5 0 R /Resources << /Font << /F1 6 0 R >> >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /AcroForm << /Fields [7 0 R] /DR << /Font << /F1 6 0 R >> >> >> >>",
        f"<< /Type /Pages /Kids [3 0 R 4 0 R] /Count {PAGES} >>",
        f"<< {page} /Annots [7 0 R] >>",
        f"<< {page} >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        f"<< /Type /Annot /Subtype /Widget /FT /Tx /T ({FORM_FIELD}) /Rect [72 600 300 620] /DA (/F1 12 Tf 0 g) >>",
    ]
    written, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(written):010} 00000 n \n"
        written += f"{number} 0 obj\n{body}\nendobj\n"
    written += f"{index}trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(written)}\n%%EOF\n"
    return Document("pdf", "application/pdf", written.encode(), f"{text}\n" * PAGES)


_ROWS = [{"name": "Ada", "id": "007"}, {"name": "Bob", "id": "12"}]
DOCUMENTS = {
    "csv": Document("csv", "text/csv", b"name,id\nAda,007\nBob,12\n", _ROWS),
    "xlsx": _workbook([{"name": "Ada", "id": "a7"}, {"name": "Bob", "id": "b12"}]),
    "docx": _letter("The total is twelve."),
    "pdf": _form("The total is twelve."),
    "zip": Document("zip", "application/zip", _zip({"a.csv": "id\n1\n", "b.csv": "id\n2\n"}), ["a.csv", "b.csv"]),
}
"""The documents, by the ending of their names."""
