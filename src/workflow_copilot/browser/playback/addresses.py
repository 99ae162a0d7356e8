"""Compares addresses with each other, and with Playwright's patterns for them."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from ada_url import URL

from workflow_copilot.browser.playback.findings import Unsure
from workflow_copilot.browser.tokens import TOKEN

_GLOB_PART = re.compile(r"\\.|(?:(?<=/)|^)\*{2,}(?:/|$)|\*+|.", re.S)
_GLOB_GROUP = {"{": "(", "}": ")"}


def _parts(address: str) -> tuple[str, list[tuple[str, str]], str]:
    """Split an address into its path with the host, its query, and a fragment that a script may route by."""
    if not URL.can_parse(address):
        return address, [], ""
    url = URL(address)
    query = sorted(parse_qsl(url.search[1:], keep_blank_values=True), key=lambda pair: pair[0])
    return url.origin + unquote(url.pathname), query, url.hash


def is_same(one: str, other: str) -> bool:
    return _parts(one) == _parts(other)


def has_same_path(one: str, other: str) -> bool:
    return _parts(one)[0] == _parts(other)[0]


def has_same_origin(one: str, other: str) -> bool:
    return URL.can_parse(one) and URL.can_parse(other) and URL(one).origin == URL(other).origin


def differs_only_in_tokens(masked: str, plain: str) -> bool:
    (path, query, _), (plain_path, plain_query, _) = _parts(masked), _parts(plain)
    if path != plain_path or [name for name, _ in query] != [name for name, _ in plain_query]:
        return False
    return query != plain_query and all(
        one == other or TOKEN.search(one[1]) for one, other in zip(query, plain_query, strict=True)
    )


def from_path(address: str) -> str:
    """Return an address without its host, which a message has no room for."""
    return re.sub(r"^\w+://[^/]*(?=/)", "", address)


def matches(pattern: Any, address: str) -> bool:
    """Whether `wait_for_url` would accept an address. Raises Unsure if Playwright's versions disagree."""
    if isinstance(pattern, re.Pattern):
        return pattern.search(address) is not None
    if not isinstance(pattern, str):
        raise Unsure("the code waits for an address in a way that is not replayed")
    try:
        old, new = (re.fullmatch(_translate(pattern, is_old), address) is not None for is_old in (True, False))
    except re.error:
        raise Unsure("the pattern for the address is not valid") from None
    if old != new:
        raise Unsure("the pattern matches the address in only some of the versions of Playwright that Skyvern may have")
    return old


def _translate(glob: str, is_old: bool) -> str:
    """Turn a glob into a pattern. In 1.46, `**` crosses a slash only as a whole segment, and `?[]` are special."""

    def translate(found: re.Match[str]) -> str:
        part, before = found[0], glob[: found.start()]
        if part.startswith("**") and before[-1:] in ("", "/") and (part[-1] == "/" or found.end() == len(glob)):
            return ".*" if part[-1] == "*" else "(?:.*(?:/|$))?" if is_old else "(?:.*/)?"
        if part.startswith("*"):
            return "[^/]*" if is_old or part == "*" else ".*"
        if part == "," and before.count("{") > before.count("}"):
            return "|"
        if is_old and part in "?[]-":
            return "." if part == "?" else part
        return _GLOB_GROUP.get(part) or re.escape(part[-1])

    return _GLOB_PART.sub(translate, glob)
