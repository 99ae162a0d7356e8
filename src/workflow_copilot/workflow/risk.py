"""Whether a change would send a credential or secret to a host that the workflow did not use before.

Run output and web pages can try to give the model orders. This check is made in code, so that it holds even if
the model obeys them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import templates
from .analysis import Analysis
from .diff import Kind, compare
from .model import Block, Part, Scope, Workflow
from .reading import read_or_empty
from .references import names_used, template_at, template_places
from .secret_sites import find_sites, read_pieces
from .tokens import names_a_secret
from .wording import printable, quote

_BROWSER_TYPES = frozenset(
    {
        "task",
        "task_v2",
        "navigation",
        "action",
        "extraction",
        "login",
        "validation",
        "file_download",
        "goto_url",
        "code",
    }
)
_EMAILS = ("recipients", "cc", "bcc")
_URLS = ("url", "file_url", "endpoint_url", "spreadsheet_url", "totp_verification_url", "webhook_callback_url")
_ADDRESSES = (*_URLS, *_EMAILS, "sftp_host", "custom_smtp_host")
_INSTRUCTIONS = ("navigation_goal", "data_extraction_goal", "prompt", "code")  # A browser goes where these say.
_TAG = r"\{\{.{0,300}?\}\}|\{%.{0,300}?%\}"
_AUTHORITY = re.compile(rf"(?>(?:{_TAG}|[^\s/?#\\\"'<>`,;()])+)")
_SCHEME = re.compile(r"\b(?:https?|wss?|s?ftp|socks5?):[/\\]{1,2}", re.I)
_BARE_DOMAIN = re.compile(
    r"(?<![\w.@/-])(?>(?:[a-z0-9-]++\.)+)(?:com|net|org|edu|gov|info|biz|app|dev|xyz|site|top|cloud|online|example|test"
    r"|(?!js|py|md|gz|id)[a-z]{2})(?![\w(-])",
    re.I,
)
_ONE_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")


@dataclass(frozen=True)
class Risk:
    message: str
    block_label: str
    """Empty for a workflow setting."""
    host: str
    """Or the template that stands for it."""


def risks(before: str, after: str) -> list[Risk]:
    old, new = read_or_empty(before), read_or_empty(after)
    secrets, hosts = _Secrets(new, after), _Hosts(new)
    if not secrets.any:
        return []
    known = _hosts_used(old, new) if old.root else {*_hosts_in_prose(before), *re.findall(r"[\w.+-]++@[\w.-]+", before)}
    fresh = {part: hosts.of(part) - known for part in hosts.parts}
    found: dict[tuple[str, str], Risk] = {}

    def report(part: Part, what: str, destinations: set[str]) -> None:
        label = part.label if isinstance(part, Block) else ""
        for destination in sorted(destinations) if what else ():
            message = f"{part} would send {what} to {quote(destination)}, which the workflow did not use before"
            host = printable(destination.rpartition("@")[2][:300])
            found.setdefault((label, destination), Risk(message[0].upper() + message[1:], label, host))

    pages = _pages(new, fresh)
    proxy = {host for url in _strings(new.root.get("proxy_location")) for host in _hosts_in_prose(url)} - known
    for block in new.blocks:
        report(block, secrets.held_by(block), fresh[block] | pages.get(block, set()))
        if block.type in _BROWSER_TYPES and new.settings:
            report(block, secrets.in_headers, fresh[block])
            report(new.settings, secrets.held_by(block) or secrets.in_headers, proxy)
    if new.settings and secrets.in_addresses:
        report(new.settings, "a secret", fresh[new.settings])
    return list(found.values())


class _Secrets:
    """Which parts of a workflow have a secret to send."""

    def __init__(self, workflow: Workflow, text: str) -> None:
        self._source = workflow.source
        places = {place for site in find_sites(text, read_pieces(text)) for place in site.places}
        self._literal = {(place.kind, place.owner) for place in places}
        self._names = {
            parameter.key
            for parameter in workflow.parameters
            if parameter.type not in ("workflow", "context", "output")
            or parameter.text("workflow_parameter_type") == "credential_id"
            or names_a_secret(parameter.key)
            or ("parameter", parameter.key) in self._literal
        }
        for parameter in workflow.parameters:
            if parameter.text("source_parameter_key") in self._names:
                self._names.add(parameter.key)
        self._held: dict[Block, str] = {}
        for block in workflow.blocks:
            self._held[block] = self._find(block)
            if self._held[block] and block.type in ("code", "text_prompt"):  # Its output may well be the secret.
                self._names |= {block.label, f"{block.label}_output", "workflow_run_outputs"}
        settings = {place.path[0] for place in places if place.kind == "settings" and place.path}
        headers = " ".join(_strings(workflow.root.get("extra_http_headers")))
        uses_one = any(reference.name in self._names for reference in templates.references(headers))
        self.in_headers = "the secret in extra_http_headers" if uses_one or "extra_http_headers" in settings else ""
        self.in_addresses = not settings.isdisjoint(_ADDRESSES)
        self.any = bool(self.in_headers or self.in_addresses or any(self._held.values()))

    def held_by(self, block: Block) -> str:
        """What it holds, in words, or "" if nothing."""
        return self._held[block]

    def _find(self, block: Block) -> str:
        if used := names_used(self._source, block) & self._names:
            return f"the secret in {quote(min(used))}"
        if ("block", block.label) in self._literal:
            return "a secret that is written in it"
        for place in template_places(block):
            for name, steps, *_ in templates.references(template_at(place)[0]):
                if any(step == "request_headers" or names_a_secret(str(step)) for step in steps):
                    return f"a secret from {quote(name)}"
        if block.scope.loop and self._held[block.scope.loop]:
            return self._held[block.scope.loop]
        return "login details" if block.type == "login" else ""


class _Hosts:
    """Where each part of a workflow sends things: host names, email addresses, and templates that stand for one."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._behind: dict[str, set[str]] = {}
        self.parts: list[Part] = [*workflow.blocks, *([workflow.settings] if workflow.settings else [])]

    def of(self, part: Part) -> set[str]:
        found: set[str] = set()
        for field in _ADDRESSES:
            for address in _strings(part.data.get(field)):
                is_key = address in self._workflow.by_key
                address = self._with_defaults(f"{{{{ {address} }}}}" if is_key else address).strip()
                if field in _EMAILS:
                    found.update(email.strip().lower() for email in re.split("[,;]", address))
                else:
                    found.update(_hosts_in_urls(address if _SCHEME.match(address) else f"https://{address}"))
        if isinstance(part, Block) and part.type in _BROWSER_TYPES:
            for field in _INSTRUCTIONS:
                text = self._with_defaults(part.text(field))
                found.update(_hosts_in_urls(text) if field == "code" else _hosts_in_prose(text))
        for host in [host for host in found if "{" in host]:
            for reference in templates.references(host):
                found |= self._hosts_behind(reference.name, part)
        return found - {""}

    def _with_defaults(self, text: str) -> str:
        def default(match: re.Match[str]) -> str:
            parameter = self._workflow.by_key.get(match[1])
            return (parameter and parameter.text("default_value")[:2000]) or f"{{{{ {match[1]} }}}}"

        return _ONE_NAME.sub(default, text)

    def _hosts_behind(self, name: str, part: Part) -> set[str]:
        """The hosts in the defaults that a name may take its value from, through a loop or a context parameter."""
        loop = part.scope.loop if isinstance(part, Block) else None
        if loop and name in ("current_value", "current_item"):
            sources = names_used(self._workflow.source, loop)
            return {host for source in sources for host in (f"{{{{ {source} }}}}", *self._hosts_behind(source, loop))}
        if name not in self._behind:
            parameter = self._workflow.by_key.get(name)
            parameter = parameter and self._workflow.by_key.get(parameter.text("source_parameter_key"), parameter)
            defaults = _strings(parameter.data.get("default_value")) if parameter else ()
            self._behind[name] = {host for default in defaults for host in _hosts_in_prose(default)}
        return self._behind[name]


def _hosts_used(old: Workflow, new: Workflow) -> set[str]:
    """What `old` sends to, with its templates also as they read after the renames in `new`."""
    hosts = _Hosts(old)
    known = {host for part in hosts.parts for host in hosts.of(part)}
    known.update(host for url in _strings(old.root.get("proxy_location")) for host in _hosts_in_prose(url))
    if templated := [host for host in known if "{" in host]:
        renamed = [change for change in compare(old, new) if change.kind is Kind.RENAMED]
        names = {change.old_name + end: change.name + end for change in renamed for end in ("", "_output")}
        known.update(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), host) for host in templated)
    return known


def _pages(workflow: Analysis, fresh: dict[Part, set[str]]) -> dict[Block, set[str]]:
    """For each browser block without a URL, the new hosts on which the blocks before it may have left the browser."""
    pages: dict[Block, set[str]] = {}

    def walk(scope: Scope, at_start: set[str]) -> set[str]:
        graph = workflow.graphs[scope]
        arriving = {block: set(at_start) for block in graph.entries}
        at_any_time = set(at_start)
        for block in dict.fromkeys([*graph.order, *scope.blocks]):
            page = arriving.pop(block, at_any_time)  # The finally block can come after any other.
            if block.body:
                page = page | walk(block.body, page)
            elif block.type in _BROWSER_TYPES:
                pages[block] = page = set() if block.text("url") else page
                page = page | fresh[block]
            page = set(sorted(page)[:10])  # More would add nothing to the warning, and could be quadratic.
            at_any_time |= page if len(at_any_time) < 10 else set()
            for following in graph.successors(block) if block in graph.position else ():
                arriving.setdefault(following, set()).update(page)
        return at_any_time

    walk(workflow.top, set())
    return pages


def _hosts_in_urls(text: str) -> Iterator[str]:
    for scheme in _SCHEME.finditer(text):
        if authority := _AUTHORITY.match(text, scheme.end(), scheme.end() + 1000):
            host = re.sub(r":\d*\Z", "", authority[0].rpartition("@")[2].rstrip(".:"))
            yield host if "{" in host else host.lower()


def _hosts_in_prose(text: str) -> Iterator[str]:
    yield from _hosts_in_urls(text)
    yield from (domain.lower() for domain in _BARE_DOMAIN.findall(templates.TAG.sub(" ", text)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
