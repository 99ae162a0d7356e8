"""Finds the secrets in tables: a column under a heading such as "Password", and the values of a cookies.txt.

A table may stand anywhere in a text, and nothing says where it begins or ends. So each line that has a secret's name is
tried as a header, and the lines below it are read as rows for as long as they can be. Where the header is beyond doubt,
every cell of the column is a secret. Where it might be prose or data, only a cell that looks like a password is.

The `csv` module is not used because it gives no offsets, and a short password can be masked only by its place.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..document.offsets import LINE_END, REST_OF_LINE, end_of
from .names import ABOUT_A_SECRET, PASSWORD_WORD, names_a_secret
from .shapes import Token, looks_like_password, secrets_named

CELL = "cell"
"""The `Token.name` of a secret that was found in a table's column."""
COOKIE_CLUES = tuple(f"{flag}{gap}" for flag in ("true", "false") for gap in ("\t/", " /", "  "))
"""Every line of a cookies.txt has one of these in lower case, even if its tabs were turned into spaces."""
_COOKIE = re.compile(
    r"(?:TRUE|FALSE|true|false)[ \t]++/\S*+[ \t]++(?i:true|false)[ \t]++-?[\d.]*+[ \t]*+\S++[ \t]++(\S[^\t\r\n]*+)"
)

_DELIMITERS = ("\t", "|", "\u2502", ";", ",")
_SPACES = "  "
"""This is the delimiter of a table that is aligned with spaces, or that has only one column."""
_RULE = re.compile(r"[ \t]*+[-=:|+\u2500-\u257f][-=:|+\u2500-\u257f \t]{2,}+(?![^\r\n])")
_ENCLOSED = re.compile(r'"[^"]*+"|\([^()]*+\)')
_LEADING_BAR = re.compile(r" *+[|\u2502]?")
_LONGEST_HEADER = 10_000
_MOST_SHIFT = 8  # A ragged row is searched this many cells from the column, which keeps a wide table linear.
_CODE_OR_DATA = re.compile(r"""[={}]|://|["']:""")
_HEADING = re.compile(r"[^()\[\]]{1,40}+(?:[(\[][^()\[\]]{1,40}+[)\]][*: ]*+)?")
_HINTS_AT_A_SECRET = re.compile(rf"{PASSWORD_WORD}|\b(?:pw|mdp|clave|parola|api[ _-]?key|secret)\b", re.I)
_AMBIGUOUS = re.compile(r"(?:.*\W)?(?:pass|auth)", re.I)  # A column "Pass" may hold the results of tests.
_ACTION = re.compile(r"(?:reset|change|forgot|update|has|uses?|needs?|requires?)(?![^\W\d_])", re.I)
_USER = (
    r"user[ _]?(?:name|id)?|login|benutzer(?:name)?|(?:nutzer|anmelde)name|usuario|usuário|utilizador|identifiant"
    r"|(?:nom d')?utilisateur|(?:nome )?utente|gebruiker(?:snaam)?|användar(?:e|namn)|bruger(?:navn)?|bruker(?:navn)?"
    r"|käyttäjä(?:tunnus)?|użytkownik|uživatel|uporabnik|lietotājs|kullan\u0131c\u0131(?: ad\u0131)?"
    r"|логин|пользователь|χρήστης|用户名?|ユーザー名?"
)
_LOGIN_HEADER = re.compile(rf"(?:{_USER}|e-?mail):{PASSWORD_WORD}", re.I)
_USER_HEADING = re.compile(_USER, re.I)
_USUAL_HEADING = re.compile(
    rf"{_USER}|(?:account|first|last)?[ _]?(?:name|id)|account|e-?mail|url|site|host|date|city|status|title|item"
    r"|portal|customer|cliente?|kunde|konto|compte|cuenta|nom|nombre|nome|naam|correo|courriel",
    re.I,
)
# Over a column these mean a secret, although as the name of a field or in a sentence they may not.
_SECRET_HEADING = re.compile(
    r"(?:\w+[ _-])?(?:pw|psw|pswd|pword|p/w|passw\.?|pass word|mdp)|(?:pin|access|security)[ _-]?code|zugangsdaten"
    rf"|{PASSWORD_WORD}(?:s|en|[ _-](?:neu|alt|aktuell|nieuw|initial|inicial|actu[ae]l|nuev[ao]|(?:tempor|provis)\w+))",
    re.I,
)
_SECRET_BESIDE_USERS = frozenset(["pass", "passkey", "credential", "clave", "parola", "parole", "geslo", "κωδικός"])
_HTML_ROW_OR_CELL = re.compile(
    r"<(?P<table>table)\b|<(?P<row>tr)\b|<t[dh]\b[^<>]{0,300}+>(?:\s*+<(?!/?t[dhr]\b)[^<>]{1,300}+>){0,3}(?P<cell>[^<]*+)",
    re.I,
)


class _Cell(NamedTuple):
    value: str
    start: int


class _Table(NamedTuple):
    delimiter: str
    headings: list[str]
    columns: dict[int, bool]
    """This maps the index of each column of secrets to whether it is one beyond doubt."""
    is_spaced: bool
    """This says that a space follows each comma or semicolon of the header."""


def tokens_in_cookie_files(text: str) -> Iterator[Token]:
    """Find the value of each cookie in the Netscape format, which curl, wget and browser extensions write."""
    for match in _COOKIE.finditer(text) if "\t/" in text or " /" in text else ():
        yield from secrets_named("cookie", match[1], match.start(1))


def tokens_in_tables(text: str, stems: list[int]) -> Iterator[Token]:
    """Find the secrets in CSV, Markdown and aligned tables. `stems` are the offsets of words like "password"."""
    position = 0
    for stem in stems:
        if stem < position:
            continue
        start = max(text.rfind("\n", position, stem), text.rfind("\r", position, stem), position - 1) + 1
        line = _line_at(text, start)
        position = start + len(line)
        if len(line) > _LONGEST_HEADER or _CODE_OR_DATA.search(line):
            continue
        delimiter = _delimiter_of(line)
        if (delimiter == _SPACES and _SPACES not in line.strip()) and len(line.split()) > 3:
            continue  # It is a sentence, as most lines are.
        cells, below = _read_row(text, start, delimiter)
        if beside := list(_beside_their_names(cells)):
            yield from beside
        elif table := _table_with_header(cells, delimiter, line, above=_line_above(text, start)):
            tokens, position = _read_table(text, below, table)
            yield from tokens


def tokens_in_html_tables(text: str) -> Iterator[Token]:
    """Find the secrets of HTML tables, whose first row is taken for the header."""
    row, column, secret_columns = 0, 0, set[int]()
    for match in _HTML_ROW_OR_CELL.finditer(text):
        if match["table"]:
            row, secret_columns = 0, set()
        elif match["row"]:
            row, column = row + 1, 0
        else:
            column, value = column + 1, match["cell"].strip()
            if row == 1 and _heads_secrets(value) and not (_AMBIGUOUS.fullmatch(value) or _ACTION.match(value)):
                secret_columns.add(column)
            elif row > 1 and column in secret_columns and (column > 1 or looks_like_password(value)):
                yield from secrets_named(CELL, match["cell"], match.start("cell"))  # A form has its labels first.


def secrets_in_rows(rows: list[list[object]]) -> Iterator[str]:
    """Find the secrets of a table that is a list of rows, such as a spreadsheet's values, with a header first."""
    for column, heading in enumerate(rows[0]):
        if isinstance(heading, str) and _heads_secrets(heading) and not _AMBIGUOUS.fullmatch(heading):
            is_header = any(other and _USUAL_HEADING.fullmatch(str(other)) for other in rows[0])
            for value in (str(row[column]) for row in rows[1:] if column < len(row) and is_header):
                yield from (value[start:end] for start, end, _ in secrets_named(heading, value))


def _heads_secrets(heading: str) -> bool:
    return names_a_secret(heading) or bool(_SECRET_HEADING.fullmatch(heading))


def _delimiter_of(line: str) -> str:
    unquoted = _ENCLOSED.sub("", line)
    # Beside another delimiter, a comma with a space after it is part of a heading, as in "Price, net".
    delimiter = max(_DELIMITERS, key=unquoted.replace(", ", "").count)
    if delimiter in unquoted:
        return delimiter
    return "," if "," in unquoted else ":" if _LOGIN_HEADER.fullmatch(line.strip()) else _SPACES


def _beside_their_names(cells: list[_Cell]) -> Iterator[Token]:
    """Find the secret of a row such as `Password;Tr0ub4dor`, in a table that has its names down the side."""
    filled = [cell for cell in cells if cell.value]
    if len(filled) > 1 and _is_heading(name := filled[0].value) and names_a_secret(name):
        value, start = filled[1]
        is_a_heading_too = names_a_secret(value) or (re.fullmatch(r"[A-Za-z][a-z]++\d", value) and len(filled) > 2)
        if (looks_like_password(value) or (value.isdigit() and len(value) >= 4)) and not is_a_heading_too:
            yield from secrets_named(name, value, start)


def _table_with_header(cells: list[_Cell], delimiter: str, line: str, above: str) -> _Table | None:
    """Read a line as a table's header, and return the table's layout, or None if no column is named like a secret."""
    headings = [cell.value.rpartition(": ")[2].strip("*_' \ufeff") for cell in cells]  # Words may lead up to it.
    filled = [heading for heading in headings if heading]
    has_one_column = delimiter == _SPACES or line.lstrip().startswith("|")
    is_spaced = _is_spaced(line, delimiter)
    if (len(filled) < 2 and not has_one_column) or (is_spaced and not _could_be_headings(headings)):
        return None
    has_usual_heading = any(map(_USUAL_HEADING.fullmatch, filled))
    has_users = any(map(_USER_HEADING.fullmatch, filled))
    is_a_row = not has_usual_heading and _is_part_of_a_table(above, delimiter)
    is_certain = not is_a_row and (has_usual_heading or not (is_spaced or delimiter == _SPACES))

    columns = {}
    for column, heading in enumerate(headings):
        if not _is_heading(heading) or (is_a_row and not re.fullmatch(PASSWORD_WORD, heading, re.I)):
            continue
        if heading.lower() in _SECRET_BESIDE_USERS and has_users:
            columns[column] = True
        elif _heads_secrets(heading) and not _ACTION.match(heading):
            columns[column] = is_certain and not _AMBIGUOUS.fullmatch(heading)
        elif _HINTS_AT_A_SECRET.search(heading) and not ABOUT_A_SECRET.search(heading) and is_certain:
            columns[column] = False
    return _Table(delimiter, headings, columns, is_spaced) if columns else None


def _is_spaced(line: str, delimiter: str) -> bool:
    """Tell whether a space follows each comma or semicolon of a line, as it does in prose and code."""
    return delimiter in ",;" and line.rstrip(f" {delimiter}").count(delimiter) == line.rstrip().count(f"{delimiter} ")


def _could_be_headings(values: list[str]) -> bool:
    """Tell whether values may be headings, and are not the parts of a sentence or of a list of arguments."""
    return all(_is_heading(value) and len(value.split()) <= 3 and not value.endswith((".", ":")) for value in values)


def _is_part_of_a_table(line: str, delimiter: str) -> bool:
    """Tell whether a line is a row, or the rule below a Markdown header. A title or a top border is neither."""
    if _RULE.match(line):
        return line.lstrip().startswith("|")
    return sum(bool(part.strip()) for part in line.split(delimiter)) > 1 and not _is_spaced(line, delimiter)


def _is_heading(value: str) -> bool:
    return bool(_HEADING.fullmatch(value))


def _read_table(text: str, position: int, table: _Table) -> tuple[list[Token], int]:
    """Return the secrets in the rows from `position` on, and the offset at which the table ends."""
    tokens: list[Token] = []
    is_certain, after_gap = any(table.columns.values()), False
    while position < len(text):
        line = _line_at(text, position)
        cells, following = _read_row(text, position, table.delimiter)
        if _RULE.match(line):
            pass
        elif not line.strip(f" {table.delimiter}"):
            after_gap = True
        elif _begins_another_table(text, cells, following, table, after_gap):
            break
        elif len(cells) == 1 and len(table.headings) > 1:  # It is a note, or a row with nothing but its first cell.
            if not is_certain or table.is_spaced or _HINTS_AT_A_SECRET.search(line):
                break
            tokens += _secrets_in_row(cells, table, is_row=False) if 0 in table.columns else []
            after_gap = after_gap or " " in line.strip()
        else:
            is_prose = _is_spaced(line, table.delimiter)
            fits = len(cells) == len(table.headings)
            is_row = (
                (fits or not is_prose) if not after_gap else not (is_prose or (not fits and _CODE_OR_DATA.search(line)))
            )
            found = [] if is_prose and not fits and after_gap else _secrets_in_row(cells, table, is_row)
            if not found and (len(table.headings) == 1 or (not is_row and (table.is_spaced or not is_certain))):
                break
            tokens += found
            after_gap = not is_row
        position = following
    return tokens, position


def _begins_another_table(text: str, cells: list[_Cell], following: int, table: _Table, after_gap: bool) -> bool:
    """Tell whether a row is the header of a new table. Directly under another row, "admin,password" is just data."""
    values = [cell.value for cell in cells if cell.value]
    has_usual_heading = any(map(_USUAL_HEADING.fullmatch, values))
    if not after_gap:
        return has_usual_heading and any(
            names_a_secret(cell.value) for column, cell in enumerate(cells) if column not in table.columns
        )
    if any(map(looks_like_password, values)):
        return False
    return has_usual_heading or bool(_RULE.match(text, following)) or any(map(names_a_secret, values))


def _secrets_in_row(cells: list[_Cell], table: _Table, is_row: bool) -> list[Token]:
    """Find the secrets in a table's line. If `is_row` is false it may be prose, so only random-looking cells count."""
    tokens = []
    extra = max(-_MOST_SHIFT, min(_MOST_SHIFT, len(cells) - len(table.headings)))
    for column, is_certain in table.columns.items():
        if column + min(extra, 0) >= len(cells):
            break
        own = cells[column].value if column < len(cells) else ""
        # In a ragged row, a delimiter too many or too few may have moved the secret by as many cells.
        for index in range(max(0, column + min(extra, 0)), min(len(cells), column + max(extra, 0) + 1)):
            value, start = cells[index]
            if index == column:
                is_secret = is_certain and is_row and not (extra and value.count(" ") > 1)
            else:
                is_secret = is_certain and is_row and index > column and " " not in value
                is_secret = is_secret and not looks_like_password(own)
            is_in_place = index >= column or (index > 0 and not looks_like_password(own))
            if is_secret or (is_in_place and looks_like_password(value)):
                tokens += secrets_named(CELL, value, start)
    return tokens


def _read_row(text: str, position: int, delimiter: str) -> tuple[list[_Cell], int]:
    """Return the cells of the row at `position`, and where the next row starts. A cell in quotes may span lines."""
    cells = []
    if delimiter == _SPACES or delimiter in "|\u2502":  # Markdown's bar at the start of a row is optional.
        position = end_of(_LEADING_BAR, text, position)
    while match := _cell_pattern(delimiter).match(text, position):
        group = "quoted" if match["quoted"] is not None else "plain"
        value, start = match[group].rstrip(), match.start(group)
        if len(value) > 2 and value[0] == value[-1] and value[0] in "`'":
            value, start = value[1:-1], start + 1
        cells.append(_Cell(value, start))
        position = match.end()
        if not match["delimiter"]:
            break
    if delimiter in "|\u2502" and len(cells) > 1 and not cells[-1].value:  # The bar at the end is optional too.
        cells.pop()
    return cells, end_of(LINE_END, text, position)


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    if delimiter == _SPACES:
        separator, plain = r"[ ]{2,}+(?=\S)", r"(?>(?:[^ \r\n]++|[ ](?![ ]++\S)[ ]*+)*)"
    else:
        separator = re.escape(delimiter)
        plain = r"(?>(?:\\\||[^|\r\n])*)" if delimiter == "|" else rf"[^{separator}\r\n]*+"
    quoted = rf'"(?P<quoted>(?>(?:[^"]++|""){{0,200}}))"[ ]*?(?={separator}|[\r\n]|\Z)'
    return re.compile(rf"[ ]*+(?:{quoted}|(?P<plain>{plain}))(?P<delimiter>{separator})?")


def _line_at(text: str, start: int) -> str:
    return text[start : end_of(REST_OF_LINE, text, start)]


def _line_above(text: str, start: int) -> str:
    """Return the last 300 characters at most of the line above the one that begins at `start`."""
    lines = LINE_END.split(text[max(0, start - 300) : start])
    return lines[-2] if len(lines) > 1 else ""
