"""Says what the objects are that page code can hold: Playwright's, as Skyvern wraps them, and secrets."""

from collections.abc import Mapping
from typing import Any

from ...model.code import syntax
from ...model.code.faults import Inputs
from ...model.code.given_names import CREDENTIAL_METHODS, HELPERS, KEPT_NAMES, SLEEP, Credential
from ...model.code.page.api import Member, helper_member, members
from ...wording import quote
from ..page_driver import Handle
from ..unknown import Unknown

USUAL_FIELDS = ("username", "password")
"""Every login has these fields."""

_WRAPPERS = dict.fromkeys(("Locator", "ElementHandle", "FrameLocator"), "Locator") | {
    "Page": "Page",
    "Keyboard": "Keyboard",
}
# The table lacks the object that `async with` takes, and the one that it gives.
_OF_A_WAIT = {
    "__aenter__": Member("", "__aenter__", "async"),
    "__aexit__": Member("", "__aexit__", "async", takes_anything=True),
    "value": Member("", "value", "property"),
    "is_done": Member("", "is_done", "sync"),
}


def secret_field(credential: Unknown, name: str) -> Unknown:
    """Return one field of a credential. Its source is the credential's, a dot and the name."""
    return Unknown(credential.reason, is_secret=True, is_text=True, source=f"{credential.source}.{name}")


class Login(Unknown):
    """A credential as code gets it: an object with the fields as attributes."""

    def __init__(self, key: str, kind: Credential, value: Unknown | dict[str, Any]) -> None:
        reason, source = (value.reason, value.source) if isinstance(value, Unknown) else ("", key)
        super().__init__(reason or f"{quote(key)} is a secret", is_secret=True, source=source)
        self.key, self._kind, self._given = key, kind, value if isinstance(value, dict) else None
        self.is_open = kind.is_open and self._given is None

    def may_have(self, name: str) -> bool:
        if self._given is not None:
            return name in self._given
        return name not in CREDENTIAL_METHODS and self._kind.may_have(name)

    def field(self, name: str) -> Any:
        return secret_field(self, name) if self._given is None else self._given[name]


def page_inputs(inputs: Inputs, values: Mapping[str, Any], code: str) -> dict[str, Any]:
    """Return the variables that a block's `parameter_keys` give its code, with the fields of credentials it names."""
    kinds, found = dict(inputs.credentials), {}
    names = {name for name, _ in syntax.variables(code)}
    for key in dict.fromkeys(inputs.keys):
        value = values[key]
        if key in kinds and isinstance(value, (Unknown, dict)):
            value = Login(key, kinds[key], value)
            for name in filter(value.may_have, sorted(names)):
                # A later field replaces an earlier variable, but only if the credential has that field.
                clash = Unknown(f"{quote(name)} may be a field of {quote(key)}, or an earlier input")
                is_sure = name not in found or (name in USUAL_FIELDS and len(kinds[key].fields) <= 3)
                found[name] = value.field(name) if is_sure else clash
        found[key] = value
    return {name: value for name, value in found.items() if name not in KEPT_NAMES}


def member_of(target: Handle | None, name: str) -> Member | None:
    """Return a member of one of Playwright's objects, or one of Skyvern's functions."""
    if target is None:
        return helper_member(name, SLEEP if name == "sleep" else HELPERS[name])
    return (members(target.kind) or _OF_A_WAIT).get(name)


def signature_fault(member: Member, positional: int, keywords: list[str]) -> str:
    """Say why Python refuses a call with so many arguments by position and with these keywords, or return ""."""
    if member.takes_anything:
        return ""
    if positional > member.positional:
        return f"gives {quote(member.name)} too many arguments by position"
    filled = list(member.parameters)[:positional]
    for name in keywords:
        if name in filled or name not in member.parameters:
            return f"gives {quote(member.name)} the keyword {quote(name)}, which it " + (
                "has already" if name in filled else "does not have"
            )
    missing = [name for name in member.required if name not in (*filled, *keywords)]
    return f"calls {quote(member.name)} without its argument {quote(missing[0])}" if missing else ""


def text_fault(member: Member, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
    """Say why Playwright refuses a value that an action needs as text, or return ""."""
    given = dict(zip(member.parameters, args, strict=False)) | dict(kwargs)
    for name in member.required if member.kind == "async" else ():
        if member.parameters[name] == "text" and isinstance(given[name], (int, float, type(None))):
            return f"gives {quote(member.name)} {given[name]} as {quote(name)}, which must be text"
    return ""


def wrapper_name(handle: Handle) -> str:
    """Return the text that Skyvern puts in an output in place of an object that it wraps, or "" for any other."""
    return f"<Recording{_WRAPPERS[handle.kind]}>" if handle.kind in _WRAPPERS else ""
