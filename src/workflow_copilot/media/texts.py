"""Text files, as people's programs save them."""

import json
import re
from collections.abc import Iterable

from workflow_copilot.media import Unreadable

PART_CHARS = 24_000
MAX_HITS = 40
_BINARY = re.compile("[\x00-\x06]")  # Logs hold the later ones, such as a bell or an escape.


def read(content: bytes, charset: str | None) -> str:
    """With no byte order mark, and with LF for every line end. Raises Unreadable."""
    detected = json.detect_encoding(content)
    encoding = charset if charset and detected == "utf-8" else detected  # A mark outranks what was claimed.
    try:
        text = content.decode(encoding)
    except LookupError:
        raise Unreadable(f"names the unknown charset {encoding!r}") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError) and b"\0" not in content:
            line = content[: error.start].count(b"\n") + 1
            problem = f"byte 0x{content[error.start]:02X} on line {line} is not {encoding.upper()}"
            raise Unreadable(f"cannot be read as text: {problem}; save it as UTF-8") from None
        text = "\0"
    if _BINARY.search(text):
        raise Unreadable("is not text, a PDF, or a PNG, JPEG, GIF or WebP image")
    if not text.strip():
        raise Unreadable("is empty")
    return re.sub("\r\n?", "\n", text)


def parts(text: str) -> list[str]:
    """Each ends with a line, unless that would halve it."""
    found, start = [], 0
    while start < len(text):
        end = start + PART_CHARS
        if end < len(text):
            end = text.rfind("\n", start + PART_CHARS // 2, end) + 1 or end
        found.append(text[start:end])
        start = end
    return found


def search(places: Iterable[tuple[str, str]], query: str) -> str:
    """Where `query` stands, in any letter case. Each text comes after the name of its place."""
    pattern, hits = re.compile(re.escape(query), re.IGNORECASE), list[str]()
    for place, text in places:
        for match in pattern.finditer(text):
            if len(hits) == MAX_HITS:
                return "\n".join([*hits, "and more"])
            before = text[max(match.start() - 100, 0) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + 200].partition("\n")[0]
            hits.append(f"{place}: {before}{match[0]}{after}")
    return "\n".join(hits) or "No match."
