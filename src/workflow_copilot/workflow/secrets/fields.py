"""Whether a value is a secret by the keys around it. It is the same for a workflow and for a run's JSON."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .names import KEY_OF_DATA, names_a_secret
from .shapes import looks_generated, looks_issued

_NAMED_BY_A_SIBLING = ("value", "default_value")
_OF_A_COOKIE = frozenset(["httpOnly", "hostOnly", "sameSite", "secure"])  # As browsers export them in JSON.
_SECRET_HEADER = re.compile(r"(?<!www-)auth(?!ority)|token|secret|session|signature|(?<!idempotency-)key\Z", re.I)

# Its value tells a stripe_key from a sort_key, and a password_hash from a password_hint.
_SOME_KEY = re.compile(
    r"[_-](?i:key)\Z|[a-z]Key\Z|(?i:(?:\bpw|jwt)\Z|(?:passw|secret|token)(?!.*(?:ur[li]|id|name|path|type|endpoint)\Z))"
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9]{20,}")
_PATH = re.compile(r"[^.]*\.[A-Za-z]\w{1,4}|/?[a-z_-]{3,}/.*")

# Inside a mapping that is named like a secret.
_THE_VALUE = re.compile(r"(?:default_)?value|default|plain(?:text)?|raw|new|old|current", re.I)
_DESCRIPTION = re.compile(
    r"(?:type|kind|name|user|login|mail|host|port|domain|path|ur[li]|(?<![a-z])id|scheme|scope|site|label|title"
    r"|description|format|source|status|message|error|length)s?\Z|\Aexpir",
    re.I,
)
_ONLY_SECRETS = re.compile(
    r"(?!reset|change|forgot|update|enter|set|get).*(?:pass(?:word|wd|phrase|code)|pwd|key|cookie)s?\Z", re.I
)


class Around(NamedTuple):
    """What the keys above a value say of it."""

    secret_name: str = ""
    """The nearest that is named like a secret."""
    in_headers: bool = False
    key_name: str = ""
    """The nearest that is named like some key, such as stripe_key."""

    def inside(self, mapping: Mapping[Any, Any], key: str) -> "Around":
        """What is around the entries of `mapping[key]`."""
        name = _name_of(mapping, key)
        secret_name = name if names_a_secret(name) else self.secret_name
        return Around(secret_name, key.lower().endswith("headers"), name if _SOME_KEY.search(name) else self.key_name)


NOTHING_AROUND = Around()


def may_hold_secret(key: str) -> bool:
    """False if `holds_secret` is false for every value, given nothing around it."""
    return key in _NAMED_BY_A_SIBLING or names_a_secret(key) or bool(_SOME_KEY.search(key))


def may_name_a_key(name: str) -> bool:
    """Whether a generated value is a secret under this name, as under stripe_key or the header X-Signature."""
    is_header = "-" in name and _SECRET_HEADER.search(name)
    return bool(is_header or _SOME_KEY.search(name)) and not KEY_OF_DATA.search(name)


def holds_secret(mapping: Mapping[Any, Any], key: str, value: str, around: Around) -> bool:
    """`value` is the text of `mapping[key]`, or of an item of that list. It may yet be a template or a stand-in."""
    name, value = _name_of(mapping, key), value[:500]
    if key == "default_value" and mapping.get("workflow_parameter_type") in ("credential_id", "boolean"):
        return names_a_secret(name) and looks_generated(value)
    if key == "value" and "domain" in mapping and not _OF_A_COOKIE.isdisjoint(mapping):
        return True
    if names_a_secret(name) or (around.in_headers and _SECRET_HEADER.search(name)):
        return True
    if _SOME_KEY.search(name) and _is_a_key(name, value, is_default=key == "default_value"):
        return True
    if around.key_name and _is_a_key(around.key_name, value, is_default=False):
        return True
    # An export has the parameter that names a mail server's password under `smtp_password`, not the password.
    if not around.secret_name or (mapping.get("parameter_type") == "aws_secret" and "aws_key" in mapping):
        return False
    if key == "value" and around.secret_name.lower().startswith("cookie"):
        return True
    if _DESCRIPTION.search(name):
        return looks_generated(value) and "/" not in value
    if _THE_VALUE.fullmatch(name):
        return True
    if _ONLY_SECRETS.match(around.secret_name):
        return " " not in value or looks_issued(value)
    return looks_issued(value) and " " not in value and "://" not in value  # As under `auth` or `get_token`.


def _name_of(mapping: Mapping[Any, Any], key: str) -> str:
    """In `{name: password, value: ...}` and in a parameter, a sibling says what the value is."""
    if key not in _NAMED_BY_A_SIBLING:
        return key
    names = [name[-100:] for name in (mapping.get("name"), mapping.get("key")) if isinstance(name, str) and name]
    return next(filter(names_a_secret, names), names[0] if names else key)


def _is_a_key(name: str, value: str, is_default: bool) -> bool:
    if is_default and _OPAQUE.fullmatch(value):
        return True
    is_path = bool(_PATH.fullmatch(value))
    return looks_generated(value) and not is_path and not KEY_OF_DATA.search(name)
