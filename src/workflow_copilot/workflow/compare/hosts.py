"""Finds the hosts in an address, or in the instructions for a browser.

A host that cannot be worked out is given as the text that stands for it, such as `{{ site }}.example.com`. A host that
is reached without encryption is given twice, the second time with its scheme, as in `http://example.com`.

Each function that takes `unknowns` expects a text that has been through `unknowns.mask`.
"""

import contextlib
import ipaddress
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from urllib.parse import urlsplit

from ada_url import URL
from publicsuffixlist import PublicSuffixList

from ..document.offsets import end_of
from ..model import templates

_MARK = r"zq\d{1,6}qz"
_SCHEME = re.compile(rf"(?:https?|wss?|s?ftp|socks[45]?h?):[/\\]*+|(?:[a-z]*+(?:{_MARK})[a-z]*+|[a-z]++)://|//", re.I)
_UNENCRYPTED = re.compile(r"(?:http|ws|ftp)(?=:)", re.I)
_PUNCTUATION = r"""\s,;"'`<>()|*“”‘’"""  # noqa: RUF001
# A user's name may hold any punctuation, so that all up to an @ looks like a known host.
_AFTER_SCHEME = rf"(?:[^\s/?#]{{0,500}}@)?[^{_PUNCTUATION}]++"
_IN_WORDS = re.compile(
    rf"""(?P<url> \b(?:https?|wss?|s?ftp|socks[45]?h?):(?=\S) {_AFTER_SCHEME} )
      | (?<![\w.-])
        (?P<host> [\w-]++(?>(?:[.。][\w-]++)+) | \[[\da-f]*+:[\da-f:.]++\] | localhost\b
          | {_MARK}(?![\w-]) | [a-z][\w-]*+(?=:\d{{2,5}}/) | (?:\d{{8,10}}|0x[\da-f]{{7,8}})(?=[/:]) )
        (?P<rest> (?::\d++)? (?:[/?][^{_PUNCTUATION}]*+)? )""",
    re.I | re.X,
)
_GO_TO = re.compile(
    r"\b(?:(?:go|navigate|browse|head)(?: back)? to|visit|(?P<open>open|load)|(?P<at>at|(?<!click )on))[\s:\"'`]*\Z",
    re.I,
)
_NUMBERS_A_THING = re.compile(
    r"\b(?:version|ver|v|release|build|firmware|revision|rev|section|clause|chapter|paragraph|article)s?"
    r"(?: number| is)?[\s.:=#\"'`]*\Z",
    re.I,
)
# A model reads these as a dot or an @. A browser drops the invisible ones, and emphasis is no part of a name.
_SPELLED_DOT = re.compile(r"\[\.\]|\(\.\)|\[dot\]|\(dot\)", re.I)
_SPELLED_AT = re.compile(r" ?\[(?:at|@)\] ?|\((?:at|@)\)", re.I)
_NO_PART = re.compile(r"[\u00ad\u200b-\u200f\u2060\ufeff]|(?<!\w)_++|(?<!_)_++(?!\w)")
_LOGIN = re.compile(r"\S*[.;,]\S*@\Z")  # As in good.example;@new.example.
_NAMES_AN_ADDRESS = re.compile(r"""url|uri|link|href|site|host|domain|portal|["']""", re.I)
_UNLISTED_SUFFIXES = frozenset(["example", "test", "invalid", "internal", "local", "localhost", "onion"])
# These are public suffixes too, but report.zip and user.name are seldom hosts.
_OTHER_ENDINGS = frozenset(["py", "md", "sh", "zip", "mov", "id", "name", "date", "total", "email", "data", "phone"])


class Unknowns:
    """Swaps templates and other unknown values for marker words like zq0qz and back, so that a URL can be parsed."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def mark(self, text: str) -> str:
        word = f"zq{len(self._texts)}qz"
        self._texts[word] = text
        return word

    def mask(self, text: str) -> str:
        return templates.TAG.sub(lambda tag: self.mark(tag[0]), text)

    def restore(self, text: str) -> str:
        return re.sub(_MARK, lambda word: self._texts.get(word[0], word[0]), text)

    def is_mark(self, word: str) -> bool:
        return word in self._texts

    def end_of_statements(self, text: str) -> int:
        """Return the offset after the last marker of a {% %} tag, or 0. A slash before it may be inside an {% if %}."""
        words = re.finditer(_MARK, text)
        return max((word.end() for word in words if self._texts.get(word[0], "").startswith("{%")), default=0)


def hosts_in_address(address: str, unknowns: Unknowns) -> set[str]:
    """Return the hosts that a URL or a bare host name may reach."""
    address = re.sub(r"[\t\r\n]", "", address.strip())
    hosts = _hosts(address, unknowns)
    if scheme := _UNENCRYPTED.match(address):
        return hosts | {f"{scheme[0].lower()}://{host}" for host in hosts if not _is_loopback(host)}
    return hosts


def is_unencrypted(host: str) -> bool:
    """Tell whether a host from this module has a scheme such as http://, which marks an unencrypted connection."""
    return host.startswith(("http://", "ws://", "ftp://"))


def undisguised(text: str) -> str:
    """Undo obfuscation such as `example[dot]com` or invisible characters, since an LLM would still read the address."""
    text = _SPELLED_DOT.sub(".", unicodedata.normalize("NFKC", text))
    return _NO_PART.sub("", _SPELLED_AT.sub("@", text))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.rpartition(".")[2] == "localhost" and "{" not in host


def _hosts(address: str, unknowns: Unknowns) -> set[str]:
    scheme = _SCHEME.match(address)
    rest = address[scheme.end() :] if scheme else address
    authority = _authority(rest, 0)
    found = {unknowns.restore(scheme[0])} if scheme and re.search(_MARK, scheme[0]) else set()
    if re.search(_MARK, authority):
        if unknowns.end_of_statements(authority):
            authority = _authority(rest, unknowns.end_of_statements(rest))
        return found | {unknowns.restore(re.sub(r":\d*\Z", "", authority))}
    if not authority:
        return found
    # A browser ends the host at a backslash. Python's clients do not, and so can reach another.
    readings = {_browser_host(rest)}
    with contextlib.suppress(ValueError):
        readings.add(_browser_host(urlsplit(f"//{rest}").hostname or ""))
    return found | (readings - {""} or {rest.rpartition("@")[2].partition("/")[0].lower()})


def hosts_in_urls(text: str, unknowns: Unknowns) -> set[str]:
    """Return the hosts of the URLs in a text that have a scheme."""
    urls = (match["url"].rstrip(".:!?]}") for match in _IN_WORDS.finditer(text) if match["url"])
    return {host for url in urls for host in hosts_in_address(url, unknowns)}


def hosts_in_words(text: str, unknowns: Unknowns) -> set[str]:
    """Return the hosts in a text, also those without a scheme, such as www.example.com or 203.0.113.9/login."""
    text = undisguised(text)
    bare = {host for address in _bare_addresses(text, unknowns) for host in hosts_in_address(address, unknowns)}
    return bare | hosts_in_urls(text, unknowns)


def _bare_addresses(text: str, unknowns: Unknowns) -> Iterator[str]:
    for match in _IN_WORDS.finditer(text):
        if not (host := match["host"]):
            continue
        before = text[max(0, match.start() - 100) : match.start()]
        verb = _GO_TO.search(_LOGIN.sub("", before))
        is_in_path_or_email = before.endswith(("/", "@")) and not before.endswith("//")
        if is_in_path_or_email and not (match["rest"] or verb):
            continue
        if host.replace(".", "").isdigit() and not match["rest"] and _NUMBERS_A_THING.search(before):
            continue  # Version 1.2.3.4 only looks like an IP address.
        if re.search(_MARK, host.rpartition(".")[2]):
            names_an_address = "." in host or _NAMES_AN_ADDRESS.search(unknowns.restore(host))
            is_address = host.startswith("www.") or bool(verb and (names_an_address or not verb.lastgroup))
        else:
            is_address = _is_host(host, is_used_as_one=bool(match["rest"] or (verb and not verb["at"])))
        if is_address:
            yield host


def _is_host(word: str, is_used_as_one: bool) -> bool:
    labels = re.split("[.。]", word.lower())
    if len(labels) == 1:  # localhost, a name with a port, or an IP address without dots.
        return bool(_browser_host(word))
    if labels[-1].isdigit():
        return len(labels) == 4 and bool(_browser_host(word))
    if labels[-1] in _OTHER_ENDINGS and not is_used_as_one and labels[0] != "www":
        return False
    return labels[-1] in _UNLISTED_SUFFIXES or _suffixes().publicsuffix(".".join(labels)) is not None


def _authority(rest: str, start: int) -> str:
    return rest[: end_of(re.compile(r"[^/?#]*"), rest, start)]


def _browser_host(address: str) -> str:
    """Return the host as a browser reads it, so that 0x7f.1 is 127.0.0.1, or "" if no browser could open it."""
    try:
        return URL(f"https://{address}").hostname.removesuffix(".")
    except ValueError:
        return ""


@cache
def _suffixes() -> PublicSuffixList:
    """Load the list of public suffixes. It comes with its package, and is never fetched."""
    return PublicSuffixList(accept_unknown=False, only_icann=True)
