"""Whether a change would send a credential or secret somewhere that it did not go before.

Run output and web pages can try to give the model orders. This check is made in code, so that it holds even if
the model obeys them.

A host or an email address is trusted with every secret once the workflow has used it. A search, a child workflow and an
unencrypted connection are never trusted, so each secret is a risk there, unless it went there before.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ..checks.read import read_or_empty
from ..format.schema import BROWSER_TYPES, LOGIN_SUFFIXES
from ..model import templates
from ..model.analysis import Analysis
from ..model.parts import NEXT, Block, Part, Scope
from ..model.references import names_used, template_at, template_places
from ..wording import escaped, quote
from .changes import ChangeKind, Subject, changes_between
from .destinations import MAILTO, Destinations, hosts_mentioned, may_steer_others
from .holders import HeldSecret, Holders
from .hosts import is_unencrypted
from .recipients import addresses_in_words


class RiskKind(Enum):
    """Where a secret would newly go. The names are those of the contract's `RiskKind`."""

    SECRET_TO_NEW_HOST = auto()
    SECRET_TO_NEW_RECIPIENT = auto()
    SECRET_IN_SEARCH = auto()
    SECRET_TO_CHILD_WORKFLOW = auto()
    SECRET_OVER_HTTP = auto()


@dataclass(frozen=True)
class Risk:
    message: str
    block_label: str
    """Empty for a workflow setting."""
    host: str
    """The host, email address or child workflow, or the template that stands for it. Empty for a search."""
    kind: RiskKind = RiskKind.SECRET_TO_NEW_HOST


class _Flow(NamedTuple):
    """One secret that a part sends to one destination."""

    part: Part
    kind: RiskKind
    secret: HeldSecret
    destination: str
    in_session: bool = False
    """The destination gets a browser that is signed in with the secret, and not the secret itself."""


_MESSAGES = {
    RiskKind.SECRET_TO_NEW_HOST: "send {secret} to {destination}, which the workflow did not use before",
    RiskKind.SECRET_TO_NEW_RECIPIENT: "give {secret} to {destination}, which the workflow did not use before",
    RiskKind.SECRET_IN_SEARCH: "put {secret} into a search query, which the search provider sees",
    RiskKind.SECRET_TO_CHILD_WORKFLOW: "hand {secret} to the workflow {destination}, which did not get it before",
    RiskKind.SECRET_OVER_HTTP: "send {secret} to {destination} without encryption, so anyone on the way can read it",
}
_SHARED_SESSION = "share its browser session, which may be signed in with {secret}, with the workflow {destination}"
_ROUTING_FIELDS = ("block_type", NEXT, "branch_conditions")


def risks(before: str, after: str) -> list[Risk]:
    """The risks of changing the workflow text `before` into `after`."""
    return risks_between(read_or_empty(before), read_or_empty(after), before)


def risks_between(old: Analysis, new: Analysis, old_text: str) -> list[Risk]:
    """If the old workflow could not be read and so is empty, whatever `old_text` mentions counts as used."""
    if _sends_where_it_did(old, new):
        return []
    before, after = _Flows(old), _Flows(new)
    if not after.holders.any:
        return []
    renamed = _renamer(old, new)
    known = before.everywhere()
    known |= {renamed(destination) for destination in known if "{" in destination}
    if not old.root:
        known |= hosts_mentioned(old_text) | {MAILTO + address for address in addresses_in_words(old_text)}
    flows = list(
        after.to_destinations(lambda destination: destination not in known and not is_unencrypted(destination))
    )

    if exposed := after.exposed():
        had = {
            (kind, secret._replace(name=renamed(secret.name)), renamed(to) if "{" in to else to, in_session)
            for _, kind, secret, to, in_session in before.exposed()
        }
        flows += [flow for flow in exposed if flow[1:] not in had and (old.root or not _is_mentioned(flow, old_text))]

    found: dict[tuple[Part, RiskKind, str], Risk] = {}
    for flow in flows:
        if (key := (flow.part, flow.kind, flow.destination)) not in found:
            found[key] = _describe(flow, new)
    return list(found.values())


def _describe(flow: _Flow, workflow: Analysis) -> Risk:
    shown = workflow.secrets.redactor.redact(flow.destination.removeprefix(MAILTO), "***")
    wording = _SHARED_SESSION if flow.in_session else _MESSAGES[flow.kind]
    message = f"{flow.part} would {wording.format(secret=flow.secret, destination=quote(shown))}"
    host = shown.partition("://")[2] if flow.kind is RiskKind.SECRET_OVER_HTTP else shown
    if flow.kind is not RiskKind.SECRET_TO_NEW_RECIPIENT:
        host = host.rpartition("@")[2]
    label = flow.part.label if isinstance(flow.part, Block) else ""
    return Risk(message[0].upper() + message[1:], label, escaped(host[:300]), flow.kind)


def _is_mentioned(flow: _Flow, text: str) -> bool:
    """Whether a text that cannot be read seems to have this flow: it has its block's type, secret and destination."""
    block_type = flow.part.type if isinstance(flow.part, Block) else ""
    return bool(text) and all(word in text for word in (block_type, flow.secret.name, flow.destination))


def _renamer(old: Analysis, new: Analysis) -> Callable[[str], str]:
    """A function that writes a name or a template of `old` as it reads after the renames in `new`."""
    renames = [change for change in changes_between(old, new) if change.kind is ChangeKind.RENAMED]
    names = {change.old_name + end: change.name + end for change in renames for end in ("", "_output", *LOGIN_SUFFIXES)}
    return lambda text: re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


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
        # The block may stay on another page than before, or have another secret to send to where it did.
        is_rerouted = any(then.data.get(field) != now.data.get(field) for field in _ROUTING_FIELDS)
        is_rerouted = is_rerouted or bool(then.text("url") and not now.text("url"))
        if is_rerouted or now.type in ("web_search", "workflow_trigger") or _reads(new, now) - _reads(old, then):
            return False
    return new.secrets.by_location.keys() <= old.secrets.by_location.keys()


def _reads(workflow: Analysis, block: Block) -> set[tuple[str, tuple[str | int, ...]]]:
    """Each name that the block reads, by itself and with every path that it takes from it."""
    references = (found for place in template_places(block) for found in templates.references(template_at(place)[0]))
    paths = {(reference.name, reference.steps) for reference in references}
    return paths | {(name, ()) for name in names_used(workflow.source, block)}


class _Flows:
    """Where the secrets of one workflow go."""

    def __init__(self, workflow: Analysis) -> None:
        self._workflow = workflow
        self._destinations = Destinations(workflow)

    @cached_property
    def holders(self) -> Holders:
        return Holders(self._workflow)

    @cached_property
    def _by_part(self) -> dict[Part, set[str]]:
        return {part: self._destinations.of(part) for part in self._destinations.parts}

    def everywhere(self) -> set[str]:
        """Every host and email address that the workflow uses, with or without a secret."""
        return self._destinations.of_proxy().union(self._destinations.named_in_goals(), *self._by_part.values())

    def to_destinations(self, counts: Callable[[str], bool]) -> Iterator[_Flow]:
        """The flows to the hosts and email addresses for which `counts` is true."""
        holders, settings = self.holders, self._workflow.settings
        counted = {part: set(filter(counts, destinations)) for part, destinations in self._by_part.items()}
        # A proxy is reached over http as a rule, and passes on what is encrypted without reading it.
        proxy = {host for host in self._destinations.of_proxy() if counts(host) and not is_unencrypted(host)}
        if not proxy and not any(counted.values()):
            return
        pages = _pages(self._workflow, counted)
        for block, held in holders.in_blocks.items():
            yield from _flows(block, held, counted[block] | pages.get(block, set()))
            if block.type in BROWSER_TYPES and settings:
                yield from _flows(block, holders.in_headers, {to for to in counted[block] if not to.startswith(MAILTO)})
                yield from _flows(settings, held or holders.in_headers, proxy)
        if settings:
            yield from _flows(settings, holders.in_addresses, counted[settings])

    def exposed(self) -> list[_Flow]:
        """The flows over unencrypted connections, into searches and to child workflows."""
        flows = list(self.to_destinations(is_unencrypted))
        for block in self._workflow.blocks:
            if block.type == "web_search":
                secrets = self.holders.in_fields(block, ["query"])
                flows += [_Flow(block, RiskKind.SECRET_IN_SEARCH, secret, "") for secret in secrets]
            elif block.type == "workflow_trigger":
                kind, child = RiskKind.SECRET_TO_CHILD_WORKFLOW, self._destinations.child_of(block)
                secrets = self.holders.in_fields(block, ["payload", "parameter_keys"])
                flows += [_Flow(block, kind, secret, child) for secret in secrets]
                if block.flag("use_parent_browser_session") or block.text("browser_session_id"):
                    flows += [_Flow(block, kind, secret, child, in_session=True) for secret in self.holders.in_browser]
        return flows


def _flows(part: Part, secrets: list[HeldSecret], destinations: set[str]) -> Iterator[_Flow]:
    for destination in sorted(destinations):
        if is_unencrypted(destination):
            yield from (_Flow(part, RiskKind.SECRET_OVER_HTTP, secret, destination) for secret in secrets)
        elif secrets:
            kind = RiskKind.SECRET_TO_NEW_RECIPIENT if destination.startswith(MAILTO) else RiskKind.SECRET_TO_NEW_HOST
            yield _Flow(part, kind, secrets[0], destination)


def _pages(workflow: Analysis, fresh: dict[Part, set[str]]) -> dict[Block, set[str]]:
    """For each browser block without a URL, the `fresh` hosts on which earlier blocks may have left the browser."""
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
