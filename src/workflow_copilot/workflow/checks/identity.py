"""What makes an error the same error in two versions of a text."""

from typing import Any

from ..diagnostics import Identity, fingerprint
from ..document.source import Source
from ..model.analysis import Finding
from ..model.parts import Parameter

# These are shown at a block's label, but are about its place in the run.
_ABOUT_THE_BLOCK = frozenset(["block-order", "unreachable-block"])
# A parser stops at its first fault, so a change anywhere in the value may be a second one.
_ABOUT_THE_WHOLE_VALUE = frozenset(["python-syntax", "template-syntax"])


def identity_of(rule: str, finding: Finding, source: Source) -> Identity:
    part = finding.part
    owner = part.key if isinstance(part, Parameter) else part.block.label if part.block else ""
    return Identity(owner, fingerprint(_subject(rule, finding, source)))


def _subject(rule: str, finding: Finding, source: Source) -> str:
    if rule in _ABOUT_THE_WHOLE_VALUE:
        return _value(finding)
    if rule in _ABOUT_THE_BLOCK or finding.at_key:
        return ""  # The path says it all.
    if finding.offsets:
        return source.text[slice(*finding.offsets)]
    return finding.needle or _value(finding)


def _value(finding: Finding) -> str:
    """A list or mapping is at fault for being one, whatever it holds."""
    value: Any = finding.part.data
    for step in finding.steps:
        try:
            value = value[step]
        except (LookupError, TypeError):
            return ""
    return "a list" if isinstance(value, list) else "a mapping" if isinstance(value, dict) else repr(value)
