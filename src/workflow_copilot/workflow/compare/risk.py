"""Whether a change would send a credential or secret to a host that the workflow did not use before.

Run output and web pages can try to give the model orders. This check is made in code, so that it holds even if
the model obeys them.
"""

import re
from dataclasses import dataclass

from ..checks.read import read_or_empty
from ..format.schema import BROWSER_TYPES, Role, fields_with
from ..model import templates
from ..model.analysis import Analysis
from ..model.parts import Block, Part, Scope
from ..model.references import names_used, template_at, template_places
from ..secrets.patterns import names_a_secret
from ..wording import escaped, quote
from .changes import ChangeKind, Subject, changes_between
from .destinations import Destinations, hosts_mentioned, may_steer_others, strings_in

_ADDRESSES = fields_with(Role.ADDRESS)


@dataclass(frozen=True)
class Risk:
    message: str
    block_label: str
    """Empty for a workflow setting."""
    host: str
    """Or the template that stands for it."""


def risks(before: str, after: str) -> list[Risk]:
    return risks_between(read_or_empty(before), read_or_empty(after), before)


def risks_between(old: Analysis, new: Analysis, old_text: str) -> list[Risk]:
    """If the old workflow could not be read and so is empty, every host that `old_text` mentions counts as used."""
    if _sends_where_it_did(old, new):
        return []
    holders = _Holders(new)
    if not holders.any:
        return []
    known = _hosts_used(old, new)
    if not old.root:
        known |= {*hosts_mentioned(old_text), *re.findall(r"(?<![\w.+-])[\w.+-]++@[\w.-]+", old_text)}
    destinations = Destinations(new)
    fresh = {part: destinations.of(part) - known for part in destinations.parts}
    found: dict[tuple[str, str], Risk] = {}

    def report(part: Part, what: str, hosts: set[str]) -> None:
        label = part.label if isinstance(part, Block) else ""
        for host in sorted(hosts) if what else ():
            shown = new.secrets.redactor.redact(host, "***")
            message = f"{part} would send {what} to {quote(shown)}, which the workflow did not use before"
            host_name = escaped(shown.rpartition("@")[2][:300])
            found.setdefault((label, host), Risk(message[0].upper() + message[1:], label, host_name))

    pages = _pages(new, fresh)
    proxy = destinations.of_proxy() - known
    for block in new.blocks:
        report(block, holders.held_by(block), fresh[block] | pages.get(block, set()))
        if block.type in BROWSER_TYPES and new.settings:
            report(block, holders.in_headers, fresh[block])
            report(new.settings, holders.held_by(block) or holders.in_headers, proxy)
    if new.settings and holders.in_addresses:
        report(new.settings, "a secret", fresh[new.settings])
    return list(found.values())


def _sends_where_it_did(old: Analysis, new: Analysis) -> bool:
    """A quick answer for the usual edit, which changes fields of a few blocks. Any other gets False."""
    if not old.root or len(old.by_label) < len(old.blocks) or len(new.by_label) < len(new.blocks):
        return False
    before, after = Destinations(old), Destinations(new)
    for change in changes_between(old, new):
        if change.subject is not Subject.BLOCK or change.kind is not ChangeKind.CHANGED:
            return False
        then, now = old.by_label.get(change.name), new.by_label.get(change.name)
        if not (then and now) or may_steer_others(then) or may_steer_others(now) or after.of(now) - before.of(then):
            return False
    return True


class _Holders:
    """Which parts of a workflow have a secret to send."""

    def __init__(self, workflow: Analysis) -> None:
        self._source = workflow.source
        locations = workflow.secrets.by_location
        self._literal = {(location.kind, location.owner) for location in locations}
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
        settings = {location.path[0] for location in locations if location.kind == "settings" and location.path}
        headers = " ".join(strings_in(workflow.root.get("extra_http_headers")))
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


def _hosts_used(old: Analysis, new: Analysis) -> set[str]:
    """What `old` sends to, with its templates also as they read after the renames in `new`."""
    destinations = Destinations(old)
    known = destinations.of_proxy().union(*map(destinations.of, destinations.parts))
    if templated := [host for host in known if "{" in host]:
        renamed = [change for change in changes_between(old, new) if change.kind is ChangeKind.RENAMED]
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
            elif block.type in BROWSER_TYPES:
                pages[block] = page = set() if block.text("url") else page
                page = page | fresh[block]
            page = set(sorted(page)[:10])  # More would add nothing to the warning, and could be quadratic.
            at_any_time |= page if len(at_any_time) < 10 else set()
            for following in graph.successors(block) if block in graph.position else ():
                arriving.setdefault(following, set()).update(page)
        return at_any_time

    walk(workflow.top, set())
    return pages
