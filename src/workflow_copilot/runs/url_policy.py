"""Decides which URLs the model may open in Skyvern's browser.

A page or a run may hold a prompt injection, so the model is not trusted. `check` allows only hosts that the user named,
and no URL that could leak a secret or a run's data to them. `PrivateHosts` keeps Skyvern's browser away from private
networks, except those that the operator allows.
"""

import asyncio
import contextlib
import json
import re
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import unescape
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote

from ada_url import URL

from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.skyvern.scratch_workflows import LOCAL_NAME
from workflow_copilot.text import one_line
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.compare.hosts import Unknowns, hosts_in_words
from workflow_copilot.workflow.secrets.redact import parse
from workflow_copilot.workflow.text import WorkflowText, redactor_for

# An address of the model's own making is short and plain, so that it cannot carry data in disguise.
MAX_OWN_CHARS = 100
MAX_OWN_WORDS = 8
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,15}(?:[A-Z][a-z]{1,12}){0,2}\d?|[A-Z]{2,4}|\d{1,2}")
_WORD = re.compile(r"[^\W_]+")
_LINK = re.compile(r' href="([^"]+)"')
_PROSE_WORDS = 8
"""A value in a run with more words than this is taken as prose, whose single words give no data away."""

LOOKUP_SECONDS = 5

_NAT64 = ip_network("64:ff9b::/96")


class NotAllowed(Exception):
    """The model may not open an address. The message says why, and quotes no secret."""


@dataclass(frozen=True)
class UrlPolicy:
    """The facts of a turn that decide whether the model may open an address."""

    users_texts: Sequence[str]
    """The user's own messages and workflow text. Never the draft, or anything from a page or a run."""
    workflows: Sequence[WorkflowText]
    """The workflows whose secrets an address must not hold."""
    runs: Sequence[Run]
    """The runs whose data an address must not hold."""
    pages: Sequence[str]
    """The HTML of the live pages that were opened. Their links may be followed, on a host that the user names."""


def check(address: str, policy: UrlPolicy) -> str:
    """Raise NotAllowed unless the model may open this URL. Returns it normalized; open only that form."""
    url = _parse(address)
    known = redactor_for(policy.workflows)
    redactors = [RunRedactor.of_whole_run(run, known) for run in policy.runs or [Run()]]
    if any(redactor.text(text) != text for redactor in redactors for text in (url.href, unquote(url.href))):
        raise NotAllowed("the address holds a secret")

    # Redacted, so that no answer from here confirms a guess at the start of a secret.
    users_text = known.redact("\n".join(policy.users_texts))
    named = hosts_in_words(users_text, Unknowns())
    is_port_named = not url.port or re.search(rf"{re.escape(url.host)}(?!\d)", users_text, re.I)
    if host_of(url) not in named or not is_port_named:
        raise NotAllowed(f"the user's own message and workflow do not name {one_line(url.host, 300)}. Ask them for it")

    rest = unquote(url.pathname + url.search + url.hash)
    is_link = any(url.href == unescape(link) for page in policy.pages for link in _LINK.findall(page))
    if not (is_link or rest in unquote(users_text)):
        _check_made_up(rest, users_text, policy.runs)
    return url.href


def host_of(url: URL) -> str:
    return url.hostname.removesuffix(".")


def _parse(address: str) -> URL:
    if re.search(r"\{[{%#]|__MASKED_", unquote(address)):
        raise NotAllowed("an address cannot hold a template or a placeholder")
    try:
        url = URL(address if re.match(r"\s*[A-Za-z][\w+.-]*:(?!\d)", address) else f"https://{address.strip()}")
    except ValueError:
        raise NotAllowed("that is not an address") from None
    if url.protocol not in ("http:", "https:"):
        raise NotAllowed("only http and https addresses can be opened")
    if url.username or url.password:
        raise NotAllowed("an address cannot hold a user's name or a password")
    return url


def _check_made_up(rest: str, users_text: str, runs: Sequence[Run]) -> None:
    """Refuse a path and query that the model made up, unless they are a few plain words that quote no run's data."""
    words, users_words = _WORD.findall(rest), set(_WORD.findall(users_text.lower()))
    own = [word for word in words if word.lower() not in users_words]
    data = {word for run in runs for word in _data_words(run)}
    if any(len(word) > 2 and word.lower() in data for word in own):
        raise NotAllowed("the address holds data of a run")
    if len(rest) > MAX_OWN_CHARS or len(words) > MAX_OWN_WORDS or not all(map(_PLAIN_WORD.fullmatch, own)):
        raise NotAllowed(
            "an address must be one that the user wrote, a link on a live page, or a few plain words after the host"
        )


def _data_words(run: Run) -> Iterator[str]:
    texts = [run.inputs_json, *(action.text for action in run.page.actions), *(block.output for block in run.blocks)]
    pending = [parse(text) for text in texts]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif (
            len(words := _WORD.findall((value if isinstance(value, str) else json.dumps(value)).lower()))
            <= _PROSE_WORDS
        ):
            yield from words


class PrivateHosts:
    """Blocks hosts on private networks, except `allowed`: the operator's comma-separated names, IPs and networks."""

    def __init__(self, allowed: str) -> None:
        entries = allowed.lower().replace(",", " ").split()
        self._names = {entry.removesuffix(".") for entry in entries}
        self._networks = []
        for entry in entries:
            with contextlib.suppress(ValueError):
                self._networks.append(ip_network(entry.strip("[]"), strict=False))

    async def forbid(self, host: str) -> bool:
        """Tell whether a host is, or resolves to, a private address that the operator has not allowed.

        Skyvern's DNS may give another answer than ours, so also call `forbid_server` once the page has been opened.
        """
        if host in self._names:
            return False
        if _as_address(host):
            return self.forbid_server(host, host)
        if re.fullmatch(LOCAL_NAME, host):
            return True
        return any(self.forbid_server(host, found) for found in await _look_up(host))

    def forbid_server(self, host: str, server: str) -> bool:
        """Tell whether `server`, the IP address that served `host`, is private and not allowed by the operator."""
        address = _as_address(server)
        if address is None or host in self._names or any(address in network for network in self._networks):
            return False
        return not address.is_global or address.is_multicast


def _as_address(host: str) -> IPv4Address | IPv6Address | None:
    """Parse an IP address, or return None for a name. An IPv6 address that wraps an IPv4 one gives the latter."""
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        return None
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


async def _look_up(host: str) -> list[str]:
    if host.endswith((".example", ".invalid")):  # Reserved for names that nobody can look up.
        return []
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):  # This service may have no way out, where Skyvern has.
        return []
    return [str(item[4][0]) for item in found]
