"""Finds where a change would send a credential or a secret that it did not send there before.

Run output and web pages can carry prompt injections. This check is made in code, so that it holds even if the
model obeys them.

A host or an email address is trusted with every secret once the workflow has used it. A search, a child workflow and an
unencrypted connection are never trusted, so each secret is a risk there, unless it went there before.

URLs are read as a browser reads them, by `ada-url`. A word in a goal is a host if it is an IP address or ends in a
public suffix, from a list that comes with `publicsuffixlist` and is never fetched. Code is read, not run.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from ..format.schema import LOGIN_SUFFIXES, Role, fields_with
from ..model import templates
from ..model.analysis import Analysis
from ..model.blocks import BROWSER_TYPES
from ..model.parts import NEXT, Block, Part, Scope
from ..model.references import listed_keys, names_used, template_at, template_places
from ..secrets.names import names_a_secret
from ..wording import escaped, quote
from .changes import ChangeKind, Subject, changes_between
from .destinations import MAILTO, Destinations, addresses_in_words, hosts_mentioned, strings_in, supplies_other_hosts
from .hosts import Unknowns, hosts_in_words, is_unencrypted


class RiskKind(Enum):
    """The kinds of place that a secret could newly go to. The names are those of the API's `RiskKind`."""

    SECRET_TO_NEW_HOST = auto()
    SECRET_TO_NEW_RECIPIENT = auto()
    SECRET_IN_SEARCH = auto()
    SECRET_TO_CHILD_WORKFLOW = auto()
    SECRET_OVER_HTTP = auto()


@dataclass(frozen=True)
class Risk:
    message: str
    block_label: str
    """The label is empty if the risk lies in a setting of the workflow."""
    host: str
    """This is the host, email address or child workflow, or the template for it. It is empty for a search."""
    kind: RiskKind = RiskKind.SECRET_TO_NEW_HOST


_ADDRESSES = fields_with(Role.ADDRESS)
_HEADERS = "extra_http_headers"


class HeldSecret(NamedTuple):
    """A secret, identified by where it comes from and not by its value, so a rotated key is the same secret."""

    name: str = ""
    """The secret is read from this parameter or block result. The name is empty if the secret is written out."""
    place: str = ""
    """This is the path to the secret within that value, or else the field in which it is written."""

    def __str__(self) -> str:
        if self.name:
            return f"a secret from {quote(self.name)}" if self.place else f"the secret in {quote(self.name)}"
        return _IN_WORDS.get(self, "a secret that is written in it")


_LOGIN = HeldSecret(place="a login")
_IN_HEADERS = HeldSecret(place=_HEADERS)
_IN_ADDRESSES = HeldSecret(place="the settings")
_IN_PROFILE = HeldSecret(place="a saved browser profile")
_IN_WORDS = {
    _LOGIN: "login details",
    _IN_HEADERS: f"the secret in {_HEADERS}",
    _IN_ADDRESSES: "a secret",
    _IN_PROFILE: "the logins of its saved profile",
}


class _Flow(NamedTuple):
    """One secret that one part of a workflow sends to one destination."""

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


def risks_between(old: Analysis, new: Analysis, old_text: str, trusted: Collection[str] = ()) -> list[Risk]:
    """List the risks of changing `old` into `new`. Any secret may go to the destinations that are `trusted`.

    If the old workflow could not be parsed, and so is empty, whatever `old_text` mentions counts as used.
    """
    if _is_clearly_safe(old, new):
        return []
    before = _Flows(old, Destinations(old))
    after = _Flows(new, before.destinations.in_version(new))
    if not after.held.any:
        return []
    renamed = _renamer(old, new)
    known = before.everywhere().union(trusted)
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
        is_trusted = flow.kind is RiskKind.SECRET_OVER_HTTP and flow.destination in trusted
        if not is_trusted and (key := (flow.part, flow.kind, flow.destination)) not in found:
            found[key] = _describe(flow, new)
    return list(found.values())


def hosts_of_user(workflow: Analysis, messages: Iterable[str], inputs: Mapping[str, Any]) -> set[str]:
    """Return the destinations that a user typed: in their messages, or as the `inputs` of a run of this workflow."""
    found = {host for text in (*messages, *strings_in(dict(inputs))) for host in hosts_in_words(text, Unknowns())}
    for key, value in inputs.items():
        is_input = key in workflow.by_key and workflow.by_key[key].type == "workflow" and key not in workflow.by_label
        if is_input and isinstance(value, str) and hosts_in_words(value, Unknowns()):
            found.add(f"{{{{ {key} }}}}")
    return found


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
    """Tell whether an unparsable text seems to have this flow already: it names the block type, secret and host."""
    block_type = flow.part.type if isinstance(flow.part, Block) else ""
    return bool(text) and all(word in text for word in (block_type, flow.secret.name, flow.destination))


def _renamer(old: Analysis, new: Analysis) -> Callable[[str], str]:
    """Return a function that replaces the old names of renamed blocks and parameters in a string by the new ones."""
    renames = [change for change in changes_between(old, new) if change.kind is ChangeKind.RENAMED]
    names = {change.old_name + end: change.name + end for change in renames for end in ("", "_output", *LOGIN_SUFFIXES)}
    return lambda text: re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


def _is_clearly_safe(old: Analysis, new: Analysis) -> bool:
    """Tell cheaply that an edit adds no destination and no use of a secret. If False, the full check is needed."""
    if not old.root or len(old.by_label) < len(old.blocks) or len(new.by_label) < len(new.blocks):
        return False
    before, after = Destinations(old), Destinations(new)
    for change in changes_between(old, new):
        if change.subject is not Subject.BLOCK or change.kind is not ChangeKind.CHANGED:
            return False
        then, now = old.by_label.get(change.name), new.by_label.get(change.name)
        if not (then and now) or supplies_other_hosts(then, now) or after.of(now) - before.of(then):
            return False
        # The block may stay on another page than before, or have another secret to send to where it did.
        is_rerouted = any(then.data.get(field) != now.data.get(field) for field in _ROUTING_FIELDS)
        is_rerouted = is_rerouted or bool(then.text("url") and not now.text("url"))
        if is_rerouted or now.type in ("web_search", "workflow_trigger") or _reads(new, now) - _reads(old, then):
            return False
    return new.secrets.by_location.keys() <= old.secrets.by_location.keys()


def _reads(workflow: Analysis, block: Block) -> set[tuple[str, tuple[str | int, ...]]]:
    """Return the variables that a block reads, as (name, path): `{{ a.b }}` gives ("a", ()) and ("a", ("b",))."""
    references = (found for place in template_places(block) for found in templates.references(template_at(place)[0]))
    paths = {(reference.name, reference.steps) for reference in references}
    return paths | {(name, ()) for name in names_used(workflow.source, block)}


class _HeldSecrets:
    """Works out which secrets each block, the browser session and the workflow's settings have access to.

    The most specific secret comes first in each list, since a warning names only the first.
    """

    def __init__(self, workflow: Analysis) -> None:
        self._source = workflow.source
        self._written: dict[tuple[str, str], list[tuple[str, ...]]] = defaultdict(list)
        for location in workflow.secrets.by_location:
            self._written[location.kind, location.owner].append(location.path)
        self._names = self._secret_parameters(workflow)
        self.in_blocks: dict[Block, list[HeldSecret]] = {}
        for block in workflow.blocks:
            self.in_blocks[block] = self._find(block)
            if self.in_blocks[block] and block.type in ("code", "text_prompt"):  # Its output may well be the secret.
                self._names |= {block.label, f"{block.label}_output", "workflow_run_outputs"}

        settings = {path[0] for path in self._written["settings", ""] if path}
        headers = " ".join(strings_in(workflow.root.get(_HEADERS)))
        uses_one = any(reference.name in self._names for reference in templates.references(headers))
        self.in_headers = [_IN_HEADERS] if uses_one or _HEADERS in settings else []
        self.in_addresses = [] if settings.isdisjoint(_ADDRESSES) else [_IN_ADDRESSES]
        has_profile = any(workflow.root.get(field) for field in ("browser_profile_id", "persist_browser_session"))
        used = [secret for block, held in self.in_blocks.items() if block.type in BROWSER_TYPES for secret in held]
        self.in_browser = list(dict.fromkeys([*used, *self.in_headers, *([_IN_PROFILE] if has_profile else [])]))
        """The browser's session may be signed in with these secrets."""
        self.any = bool(self.in_browser or self.in_addresses or any(self.in_blocks.values()))

    def in_fields(self, block: Block, fields: Collection[str]) -> list[HeldSecret]:
        """Return the secrets that these fields of a block contain or refer to."""
        places = [place for place in template_places(block) if place.steps[0] in fields]
        references = [reference for place in places for reference in templates.references(template_at(place)[0])]
        names = {reference.name for reference in references}
        names.update(listed_keys(block) if "parameter_keys" in fields else ())
        found = [HeldSecret(name) for name in sorted(names & self._names)]
        found += [HeldSecret(place=".".join(p)) for p in self._written["block", block.label] if p and p[0] in fields]
        found += [
            HeldSecret(name, ".".join(map(str, steps)))
            for name, steps, *_ in references
            if name not in self._names and any(step == "request_headers" or names_a_secret(step) for step in steps)
        ]
        if block.scope.loop and not names.isdisjoint(("current_value", "current_item")):
            found += self.in_blocks[block.scope.loop]
        return found

    def _find(self, block: Block) -> list[HeldSecret]:
        found = [HeldSecret(name) for name in sorted(names_used(self._source, block) & self._names)]
        found += self.in_fields(block, block.data.keys())
        found += self.in_blocks[block.scope.loop] if block.scope.loop else []
        return list(dict.fromkeys(found or ([_LOGIN] if block.type == "login" else [])))

    def _secret_parameters(self, workflow: Analysis) -> set[str]:
        names = {
            parameter.key
            for parameter in workflow.parameters
            if parameter.type not in ("workflow", "context", "output")
            or parameter.text("workflow_parameter_type") == "credential_id"
            or names_a_secret(parameter.key)
            or ("parameter", parameter.key) in self._written
        }
        for parameter in workflow.parameters:
            if parameter.text("source_parameter_key") in names:
                names.add(parameter.key)
        return names | {name + suffix for name in names for suffix in LOGIN_SUFFIXES}


class _Flows:
    """Works out where the secrets of one workflow go."""

    def __init__(self, workflow: Analysis, destinations: Destinations) -> None:
        self._workflow = workflow
        self.destinations = destinations

    @cached_property
    def held(self) -> _HeldSecrets:
        return _HeldSecrets(self._workflow)

    @cached_property
    def _by_part(self) -> dict[Part, set[str]]:
        return {part: self.destinations.of(part) for part in self.destinations.parts}

    def everywhere(self) -> set[str]:
        """Return every host and email address that the workflow uses, with or without a secret."""
        return self.destinations.of_proxy().union(self.destinations.named_in_goals(), *self._by_part.values())

    def to_destinations(self, counts: Callable[[str], bool]) -> Iterator[_Flow]:
        """Yield the flows of secrets to the hosts and email addresses that pass the filter `counts`."""
        held, settings = self.held, self._workflow.settings
        counted = {part: set(filter(counts, destinations)) for part, destinations in self._by_part.items()}
        # A proxy is reached over http as a rule, and passes on what is encrypted without reading it.
        proxy = {host for host in self.destinations.of_proxy() if counts(host) and not is_unencrypted(host)}
        if not proxy and not any(counted.values()):
            return
        pages = _inherited_hosts(self._workflow, counted)
        for block, secrets in held.in_blocks.items():
            yield from _flows(block, secrets, counted[block] | pages.get(block, set()))
            if block.type in BROWSER_TYPES and settings:
                yield from _flows(block, held.in_headers, {to for to in counted[block] if not to.startswith(MAILTO)})
                yield from _flows(settings, secrets or held.in_headers, proxy)
        if settings:
            yield from _flows(settings, held.in_addresses, counted[settings])

    def exposed(self) -> list[_Flow]:
        """List the flows to places that are never trusted: unencrypted hosts, search queries and child workflows."""
        flows = list(self.to_destinations(is_unencrypted))
        for block in self._workflow.blocks:
            if block.type == "web_search":
                secrets = self.held.in_fields(block, ["query"])
                flows += [_Flow(block, RiskKind.SECRET_IN_SEARCH, secret, "") for secret in secrets]
            elif block.type == "workflow_trigger":
                kind, child = RiskKind.SECRET_TO_CHILD_WORKFLOW, self.destinations.child_of(block)
                secrets = self.held.in_fields(block, ["payload", "parameter_keys"])
                flows += [_Flow(block, kind, secret, child) for secret in secrets]
                if block.flag("use_parent_browser_session") or block.text("browser_session_id"):
                    flows += [_Flow(block, kind, secret, child, in_session=True) for secret in self.held.in_browser]
        return flows


def _flows(part: Part, secrets: list[HeldSecret], destinations: set[str]) -> Iterator[_Flow]:
    for destination in sorted(destinations):
        if is_unencrypted(destination):
            yield from (_Flow(part, RiskKind.SECRET_OVER_HTTP, secret, destination) for secret in secrets)
        elif secrets:
            kind = RiskKind.SECRET_TO_NEW_RECIPIENT if destination.startswith(MAILTO) else RiskKind.SECRET_TO_NEW_HOST
            yield _Flow(part, kind, secrets[0], destination)


def _inherited_hosts(workflow: Analysis, hosts: dict[Part, set[str]]) -> dict[Block, set[str]]:
    """Map each browser block that has no URL to those of `hosts` that earlier blocks may have left the browser on."""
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
                page = page | hosts[block]
            page = set(sorted(page)[:10])  # More would add nothing to the warning, and could be quadratic.
            at_any_time |= page if len(at_any_time) < 10 else set()
            for following in graph.successors(block) if block in graph.position else ():
                arriving.setdefault(following, set()).update(page)
        return at_any_time

    walk(workflow.top, set())
    return pages
