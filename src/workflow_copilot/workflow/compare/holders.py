"""Which secrets each part of a workflow has to send, for the risk check."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ..format.schema import BROWSER_TYPES, LOGIN_SUFFIXES, Role, fields_with
from ..model import templates
from ..model.analysis import Analysis
from ..model.parts import Block
from ..model.references import listed_keys, names_used, template_at, template_places
from ..secrets.names import names_a_secret
from ..wording import quote
from .destinations import strings_in

_ADDRESSES = fields_with(Role.ADDRESS)
_HEADERS = "extra_http_headers"


class HeldSecret(NamedTuple):
    """A secret, known by where it comes from. Its value plays no part, so a rotated key is the same secret."""

    name: str = ""
    """The parameter or block result that it is read from. Empty if it is written out."""
    place: str = ""
    """The path to it within that value, or else the field in which it is written."""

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


class Holders:
    """The secrets that each block holds, and those of the settings. Each list has the most telling first."""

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
        """Those that the browser's session may be signed in with."""
        self.any = bool(self.in_browser or self.in_addresses or any(self.in_blocks.values()))

    def in_fields(self, block: Block, fields: Collection[str]) -> list[HeldSecret]:
        """Those that the block has in these of its fields."""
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
