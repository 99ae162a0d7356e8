"""Finds where each part of a workflow sends data: to hosts, to email addresses, or to templates that stand for one.

A destination is a string. A host is written as `hosts.py` gives it, and an email address has `MAILTO` before it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ..format.schema import Role, fields_with
from ..model import templates
from ..model.blocks import BROWSER_TYPES
from ..model.parts import Block, Part, Workflow
from ..model.references import names_used
from .code_hosts import hosts_in_code, hosts_made_by
from .hosts import Unknowns, hosts_in_address, hosts_in_words, undisguised

MAILTO = "mailto:"
_ADDRESSES = fields_with(Role.ADDRESS)
_EMAILS = fields_with(Role.EMAILS)
_INSTRUCTIONS = fields_with(Role.INSTRUCTIONS)
_CODE = fields_with(Role.CODE)
_ONE_NAME = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class Destinations:
    """Finds the hosts and email addresses that a workflow's blocks and settings send to, using parameters' defaults."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._behind: dict[str, set[str]] = {}
        self.parts: list[Part] = [*workflow.blocks, *([workflow.settings] if workflow.settings else [])]
        self._in_address, self._in_goal = cache(_in_address), cache(_in_goal)

    def in_version(self, workflow: Workflow) -> "Destinations":
        """Return the destinations of another version. The two share most addresses and goals, and read each once."""
        other = Destinations(workflow)
        other._in_address, other._in_goal = self._in_address, self._in_goal
        return other

    def of(self, part: Part) -> set[str]:
        found: set[str] = set()
        for field in _ADDRESSES.intersection(part.data):
            for address in self._addresses(part, field):
                found |= self._in_address(address)
        for field in _EMAILS.intersection(part.data):
            for emails in self._addresses(part, field):
                found.update(MAILTO + email.strip().lower() for email in re.split("[,;]", emails) if email.strip())
        if isinstance(part, Block) and part.type in BROWSER_TYPES:
            for goal in self._goals(part):
                found |= self._in_goal(goal)
            for field in _CODE.intersection(part.data):
                found |= hosts_in_code(self._with_defaults(part.text(field)), self._default_of)
        for host in [host for host in found if "{" in host]:
            for reference in templates.references(host):
                found |= self._hosts_behind(reference.name, part)
        return found - {""}

    def of_proxy(self) -> set[str]:
        return {host for url in strings_in(self._workflow.root.get("proxy_location")) for host in hosts_mentioned(url)}

    def named_in_goals(self) -> set[str]:
        """Return every email address in the workflow's goals as a destination, even those used only to sign in."""
        goals = (goal for block in self._workflow.blocks for goal in self._goals(block))
        return {MAILTO + address for goal in goals for address in addresses_in_words(goal)}

    def child_of(self, block: Block) -> str:
        """Return the id of the workflow that a `workflow_trigger` block starts."""
        return self._with_defaults(block.text("workflow_permanent_id")).strip()

    def _goals(self, block: Block) -> Iterator[str]:
        for part in (block, self._workflow.definition):  # The system prompt goes to every browser block.
            for field in _INSTRUCTIONS.intersection(part.data):
                yield self._with_defaults(part.text(field))

    def _addresses(self, part: Part, field: str) -> Iterator[str]:
        for address in strings_in(part.data[field]):
            is_key = address in self._workflow.by_key
            yield self._with_defaults(f"{{{{ {address} }}}}" if is_key else address)

    def _default_of(self, key: str) -> str:
        parameter = self._workflow.by_key.get(key)
        return parameter.text("default_value")[:2000] if parameter else ""

    def _with_defaults(self, text: str) -> str:
        return _ONE_NAME.sub(lambda match: self._default_of(match[1]) or f"{{{{ {match[1]} }}}}", text)

    def _hosts_behind(self, name: str, part: Part) -> set[str]:
        """Return the hosts that a template variable may hold, from its default, its loop or its source block."""
        loop = part.scope.loop if isinstance(part, Block) else None
        if loop and name in ("current_value", "current_item"):
            sources = names_used(self._workflow.source, loop)
            return {host for source in sources for host in (f"{{{{ {source} }}}}", *self._hosts_behind(source, loop))}
        if name not in self._behind:
            parameter = self._workflow.by_key.get(name)
            source = (parameter and parameter.text("source_parameter_key")) or name
            parameter = self._workflow.by_key.get(source)
            defaults = strings_in(parameter.data.get("default_value")) if parameter else ()
            found = {host for default in defaults for host in hosts_mentioned(default)}
            if maker := self._workflow.output_of(source) or self._workflow.by_label.get(source):
                found |= hosts_made_by(self._with_defaults(maker.text("code")), self._default_of)
                found |= hosts_mentioned(self._with_defaults(maker.text("prompt")))
            self._behind[name] = found
        return self._behind[name]


def supplies_other_hosts(then: Block, now: Block) -> bool:
    """Tell whether a block's code or prompt has changed, so that it may produce other URLs for blocks to go to."""
    return any(then.text(field) != now.text(field) for field in ("code", "prompt"))


def _in_address(address: str) -> set[str]:
    unknowns = Unknowns()
    return hosts_in_address(unknowns.mask(address), unknowns)


def _in_goal(goal: str) -> set[str]:
    return hosts_mentioned(goal) | {MAILTO + address for address in recipients_in_words(goal)}


def hosts_mentioned(text: str) -> set[str]:
    unknowns = Unknowns()
    return hosts_in_words(unknowns.mask(text), unknowns)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


_ADDRESS = re.compile(r"(?<![\w.+%-])[\w.+%-]++@(?:[\w-]++(?>(?:\.[\w-]++)+)|zq\d+qz)")
_AFTER_TO = re.compile(r"\b(?:to|with|b?cc):?\s++[\"']?(\w++)", re.I)
_NAMES_A_RECIPIENT = re.compile(r"mail|recipient", re.I)
_SENDS = re.compile(
    r"\b(?:send|forward|share|give|invite|reply|compose|message|notify|recipient|b?cc)|\b(?:e-?)?mail\s++(?:it|the)\b",
    re.I,
)
_QUOTE = r"[\s\"'`<(]*\Z"
# What stands before an address that only says who signs in, or whose mail to read.
_IDENTITY = re.compile(
    rf"""\b(?: (?<!such[ ])as | from | user(?:[ ]?name)?(?:[ ]is)?:?
        | (?:log|sign)[ ]?(?:in|on)\b (?:(?!\b(?:and|then)\b)[^,;\n]){{0,60}}? \b(?:with|using)
          (?:[ ](?:the|your))? (?:[ ](?:e-?mail|account|login))? (?:[ ]address)?:? ){_QUOTE}""",
    re.I | re.X,
)
# A form's field for an address may ask for either. It is taken for the login's if the goal sends nothing.
_FIELD_BEFORE = re.compile(
    rf"(?:e-?mail|login|user ?name)(?: address| field)?(?::| is| with|,? (?:type|enter)){_QUOTE}", re.I
)
_FIELD_AFTER = re.compile(r"""["'`]?\s+(?:in|into|as|for)\s+(?:the\s+|your\s+)?["']?(?:e-?mail|login|user)""", re.I)


def addresses_in_words(text: str) -> set[str]:
    """Return every email address in a text, in lower case."""
    return {match[0].lower() for match in _ADDRESS.finditer(text)} if "@" in text else set()


def recipients_in_words(text: str) -> set[str]:
    """Return the email addresses that a goal may send to, leaving out those used to sign in. Some may be templates."""
    unknowns = Unknowns()
    text = undisguised(unknowns.mask(text))
    sends = bool(_SENDS.search(text))
    found = set()
    for match in _ADDRESS.finditer(text) if "@" in text else ():
        before = text[max(0, match.start() - 100) : match.start()]
        is_in_a_url = re.search(r"//[^\s/]*\Z", before)
        is_in_a_field = _FIELD_BEFORE.search(before) or _FIELD_AFTER.match(text, match.end())
        if not (is_in_a_url or _IDENTITY.search(before) or (is_in_a_field and not sends)):
            found.add(unknowns.restore(match[0].lower()))
    for match in _AFTER_TO.finditer(text) if sends else ():
        is_identity = _IDENTITY.search(text[max(0, match.start(1) - 100) : match.start(1)])
        if unknowns.is_mark(match[1]) and _NAMES_A_RECIPIENT.search(unknowns.restore(match[1])) and not is_identity:
            found.add(unknowns.restore(match[1]))
    return found
