"""Makes the demands of the blocks that read and write Google Sheets. A block that fails one leaves no output."""

import json
import re
from typing import Any

from ...wording import quote
from .row import Demand, Situation, Unmet

_SPREADSHEET = re.compile(r"/spreadsheets(?:/u/\d+)?/d/([\w-]+)|^([\w-]{20,})$", re.ASCII)
_COLUMN = re.compile("[A-Z]{1,3}")
_FIRST_COLUMN = re.compile(r"\s*([A-Z]+)\d*\s*(?::|$)")


def spreadsheet_id(url: Any) -> str:
    """Return the id that Skyvern takes from a `spreadsheet_url`, or "" if it has none or is not known."""
    found = _SPREADSHEET.search(url) if isinstance(url, str) else None
    return found[1] or found[2] if found else ""


def _names_a_spreadsheet(now: Situation) -> Unmet | None:
    url = now.value("spreadsheet_url")
    if not isinstance(url, str) or not url or spreadsheet_id(url):
        return None
    fault = f"has the spreadsheet_url {quote(url)}, which names no spreadsheet"
    return Unmet(("spreadsheet_url",), fault, "give the address that has /spreadsheets/d/ in it, or the id after that")


def _values_are_rows(now: Situation) -> Unmet | None:
    text = now.value("values")
    if not isinstance(text, str) or not text:
        return None
    try:
        rows = _rows_in(json.loads(text))
    except (ValueError, RecursionError):
        advice = 'write rows such as [["a", 1]], and each filled-in cell as {{ x | tojson }}'
        return Unmet(("values",), f"has the values {quote(text)}, which are not JSON", advice)
    if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return None
    if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        return _mapping_fits(now, {key for row in rows for key in row})
    return Unmet(("values",), "has values that are not a list of rows", 'write each row as a list, as in [["a", 1]]')


def _rows_in(values: Any) -> Any:
    """Find the rows in what may be a sheet's own result, or a single row that is a mapping."""
    if not isinstance(values, dict):
        return values
    if (cells := values.get("cells")) and isinstance(cells, list) and all(isinstance(row, list) for row in cells):
        return cells
    return next((values[key] for key in ("values", "rows") if isinstance(values.get(key), list)), [values])


def _mapping_fits(now: Situation, fields: set[str]) -> Unmet | None:
    """Test the `column_mapping` of a block whose rows are mappings, with these fields between them."""
    mapping, cells = now.value("column_mapping"), now.value("range")
    if not mapping:
        advice = "add one such as {name: A, total: B}, or write each row as a list"
        return Unmet(("values",), "has rows that are mappings, and no column_mapping", advice)
    if not isinstance(mapping, dict):
        return None
    found = _FIRST_COLUMN.match(cells.rpartition("!")[2].upper()) if isinstance(cells, str) else None
    first, taken = found[1] if found else "A", set()
    for field, written in mapping.items():
        column, at = str(written).strip().upper(), ("column_mapping", field)
        puts = f"puts {quote(field)} in the column {quote(written)}"
        if not _COLUMN.fullmatch(column):
            return Unmet(at, f"{puts}, which is no column's letters", "write the letters alone, such as A or AB")
        if column in taken:
            return Unmet(at, f"{puts}, which has another field already", "give each field a column of its own")
        if (len(column), column) < (len(first), first):
            return Unmet(at, f"{puts}, which is left of its range", "widen the range, or choose another column")
        taken.add(column)
    if fields.isdisjoint(mapping):
        fault = "has a column_mapping that names no field of its rows"
        return Unmet(("column_mapping",), fault, "use the rows' fields as its keys, in the same case")
    return None


NAMES_A_SPREADSHEET = Demand("spreadsheet_url is a sheet's address or id.", _names_a_spreadsheet, "invalid-sheet")
VALUES_ARE_ROWS = Demand(
    "values must come out as JSON: a list of lists, or of mappings with a column_mapping such as {name: A}. Write each "
    "filled-in cell as {{ x | tojson }}.",
    _values_are_rows,
    "invalid-sheet",
)
