"""Decides whether a value is a secret from its name: its key, HTTP header or column heading, and enclosing keys.

The same rules apply to a workflow and to the JSON of a run.
"""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from .search import Search
from .shapes import looks_generated, looks_issued

# These mean "password" in other languages. A space stands for a space, a hyphen, an underscore or nothing.
_TRANSLATIONS = (
    "passwort", "passwörter", "kennwort", "zugangscode", "geheimzahl", "wachtwoord", "mot de passe", "contraseña",
    "contrasena", "clave de acceso", "senha", "palavra passe", "parola d'ordine", "parolă", "lösenord", "losenord",
    "passord", "adgangskode", "kodeord", "salasana", "hasło", "haslo", "heslo", "jelszó", "şifre", "пароль",
    "kata sandi", "mật khẩu", "密码", "密碼", "パスワード", "暗証番号", "비밀번호", "كلمة المرور", "סיסמה", "पासवर्ड",
    "รหัสผ่าน", "mots de passe", "code d'accès", "paswoord", "wagwoord", "contrasenya", "contrasinal", "pasahitza",
    "jelszo", "sifre", "lozinka", "zaporka", "parool", "slaptažodis", "lykilorð", "пароли", "парола", "лозинка",
    "κωδικός πρόσβασης", "kata laluan", "nenosiri", "口令", "암호", "كلمة السر", "رمز عبور", "api schlüssel", "clé api",
)  # fmt: skip
# An accent may be a character of its own, as macOS writes it, and as Python does when it lowers a Turkish capital I.
_SPELLINGS = sorted({*_TRANSLATIONS, *(unicodedata.normalize("NFD", word) for word in _TRANSLATIONS), "ŞİFRE".lower()})
_TRANSLATED = "|".join(word.replace(" ", "[ _-]?") for word in _SPELLINGS)
_TRANSLATED = _TRANSLATED.replace("senha", "(?<![dr]e)senha")  # A "resenha" is a review.
_KINDS_OF_KEY = ("api", "access", "private", "secret", "account", "subscription", "license", "signing", "encryption")

PASSWORD_WORD = rf"(?:pass(?:word|wd|phrase|code)|pwd|{_TRANSLATED})"
# A name that ends like this holds a secret. One that goes on, such as token_url or password_key, does not.
SECRET_WORD = (
    rf"(?:password[_-]?(?:confirm(?:ation)?|again|repeat)|{PASSWORD_WORD}|secret|token"
    rf"|authorization|cookies?|credentials|(?:{'|'.join(_KINDS_OF_KEY)})[ _-]?key"
    r"|(?<![a-z])(?:pass|pin|cvv|cvc|auth|session[_-]?id|card[ _-]?number))"
)
STEMS = (
    "pass", "pw", "secret", "token", "auth", "cookie", "credential", "pin", "cv", "session", "card",
    *(f"{kind}{joint}key" for kind in _KINDS_OF_KEY for joint in ("", " ", "_", "-")),
    *(word.replace(" ", joint) for word in _SPELLINGS for joint in ("", " ", "_", "-")), "access code",
    "security code", "log in", "login", "log on", "sign in", "signin", "logon", "otp", "clave", "parola", "mdp",
    "psw", "p/w", "geslo", "parole", "κωδικός", "zugangsdaten",
)  # fmt: skip
"""The prefixes of all words that can introduce a secret. For speed, patterns are tried only where one occurs."""
_STEM = Search(set(STEMS))

KEY_OF_DATA = re.compile(r"(?:idempotency|cache|object|file|s3|sort|partition|public|host)[_-]?key\Z", re.I)
ONLY_REFERS = re.compile(r"(?:(?:_aws|\Atotp)_secret_key|browser_session_id)\Z")  # These only point to a secret.
ABOUT_A_SECRET = re.compile(
    r"(?<![a-z])(?:hint|chang|reset|forgot|updat|expir|last|date|days|age\b|count|total|length|polic|rule|status"
    r"|strength|type|method|format|url|link|id\b|name|label|field|selector|used|usage|limit|y/n|yes/no)|[%?]",
    re.I,
)
"""Beside a secret's name, these words say that the value only describes it, as in "Password (last changed)"."""

_SECRET_LIST = r"passwords|(?:api|access|private|secret|license)[_-]?keys|(?:api|access|auth|refresh)[_-]?tokens"
_SECRET_NAME = re.compile(rf"(?:{SECRET_WORD}|{_SECRET_LIST})(?:[ _-]?#?\d)?\Z", re.I)
_QUALIFIER = re.compile(
    r"(?:\s*[(\[\uff08].*[)\]\uff09]|\s(?:for|für|pour|para|voor|du|del|do|[-\u2013\u2014/])\s.*"
    r"|[ _-](?:prod|production|staging|dev|old|new))\Z",
    re.I,
)
_IN_A_FORM = re.compile(r"\w+(?:\[\w*\])*\[(\w+)\]")  # As in user[password].
_ORNAMENTS = " \t*:`\ufeff\uff1a"
_LONGEST_NAME = 80


def names_a_secret(name: object) -> bool:
    """Tell whether a field, header, column or parameter with this name holds a secret: "token", but not "token_url"."""
    return isinstance(name, str) and _names_a_secret(name[-_LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _names_a_secret(name: str) -> bool:
    if not stem_offsets(name):
        return False
    name = name.strip(_ORNAMENTS)
    if _ends_like_a_secret(name) or ((field := _IN_A_FORM.fullmatch(name)) and _ends_like_a_secret(field[1])):
        return True
    qualifier = _QUALIFIER.search(name)
    if not qualifier or ABOUT_A_SECRET.search(name):
        return False
    bare = name[: qualifier.start()].strip(_ORNAMENTS)
    return _ends_like_a_secret(bare) and not bare.lower().endswith(("pass", "auth"))  # "Pass (2024)" is a result.


def _ends_like_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name[-40:])) and not ONLY_REFERS.search(name)


def stem_offsets(text: str) -> list[int]:
    """Return the offsets at which a word such as "password" or "token" may begin: those of `STEMS`, in any case."""
    # The dotted capital I is the only letter whose lower case is longer, which would shift the offsets.
    return [start for _, start, _ in _STEM.find(text.replace("\u0130", "i").lower())]


_NAMED_BY_A_SIBLING = ("value", "default_value")
_OF_A_COOKIE = frozenset(["httpOnly", "hostOnly", "sameSite", "secure"])  # As browsers export them in JSON.
_SECRET_HEADER = re.compile(r"(?<!www-)auth(?!ority)|token|secret|session|signature|(?<!idempotency-)key\Z", re.I)

# Under a name like these only the value tells a stripe_key from a sort_key, and a password_hash from a password_hint.
_SOME_KEY = re.compile(
    r"[_-](?i:key)\Z|[a-z]Key\Z|(?i:(?:\bpw|jwt)\Z|(?:passw|secret|token)(?!.*(?:ur[li]|id|name|path|type|endpoint)\Z))"
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9]{20,}")
_PATH = re.compile(r"[^.]*\.[A-Za-z]\w{1,4}|/?[a-z_-]{3,}/.*")

# These judge the keys inside a mapping that is named like a secret.
_THE_VALUE = re.compile(r"(?:default_)?value|default|plain(?:text)?|raw|new|old|current", re.I)
_DESCRIPTION = re.compile(
    r"(?:type|kind|name|user|login|mail|host|port|domain|path|ur[li]|(?<![a-z])id|scheme|scope|site|label|title"
    r"|description|format|source|status|message|error|length)s?\Z|\Aexpir",
    re.I,
)
_ONLY_SECRETS = re.compile(
    r"(?!reset|change|forgot|update|enter|set|get).*(?:pass(?:word|wd|phrase|code)|pwd|key|cookie)s?\Z", re.I
)


class OuterKeys(NamedTuple):
    """The context of a value in nested data: whether it lies under a key such as `credentials` or `headers`."""

    secret_name: str = ""
    """This is the nearest outer key that is named like a secret."""
    in_headers: bool = False
    key_name: str = ""
    """This is the nearest outer key that is named like some kind of key, such as stripe_key."""

    def inside(self, mapping: Mapping[Any, Any], key: str) -> "OuterKeys":
        """Return the context for the values nested in `mapping[key]`."""
        name = _name_of(mapping, key)
        secret_name = name if names_a_secret(name) else self.secret_name
        return OuterKeys(
            secret_name, key.lower().endswith("headers"), name if _SOME_KEY.search(name) else self.key_name
        )


NO_OUTER_KEYS = OuterKeys()


def may_hold_secret(key: str) -> bool:
    """Tell cheaply whether `holds_secret` can be true for this key, when no enclosing key suggests a secret."""
    return key in _NAMED_BY_A_SIBLING or names_a_secret(key) or bool(_SOME_KEY.search(key))


def may_name_a_key(name: str) -> bool:
    """Tell whether a name such as stripe_key or X-Signature would make a random-looking value a secret."""
    is_header = "-" in name and _SECRET_HEADER.search(name)
    return bool(is_header or _SOME_KEY.search(name)) and not KEY_OF_DATA.search(name)


def holds_secret(mapping: Mapping[Any, Any], key: str, value: str, outer: OuterKeys) -> bool:
    """Tell whether `key`, its sibling keys or its enclosing keys say that `value` is a secret.

    `value` is the text of `mapping[key]`, or of one item if that is a list. The caller must still rule out templates
    and dummy values such as <your key>.
    """
    name, value = _name_of(mapping, key), value[:500]
    if key == "default_value" and mapping.get("workflow_parameter_type") in ("credential_id", "boolean"):
        return names_a_secret(name) and looks_generated(value)
    if key == "value" and "domain" in mapping and not _OF_A_COOKIE.isdisjoint(mapping):
        return True
    if names_a_secret(name) or (outer.in_headers and _SECRET_HEADER.search(name)):
        return True
    if _SOME_KEY.search(name) and _is_a_key(name, value, is_default=key == "default_value"):
        return True
    if outer.key_name and _is_a_key(outer.key_name, value, is_default=False):
        return True
    # An export has the parameter that names a mail server's password under `smtp_password`, not the password.
    if not outer.secret_name or (mapping.get("parameter_type") == "aws_secret" and "aws_key" in mapping):
        return False
    if key == "value" and outer.secret_name.lower().startswith("cookie"):
        return True
    if _DESCRIPTION.search(name):
        return looks_generated(value) and "/" not in value
    if _THE_VALUE.fullmatch(name):
        return True
    if _ONLY_SECRETS.match(outer.secret_name):
        return " " not in value or looks_issued(value)
    return looks_issued(value) and " " not in value and "://" not in value  # As under `auth` or `get_token`.


def _name_of(mapping: Mapping[Any, Any], key: str) -> str:
    """Return the name of `mapping[key]`. In `{name: password, value: ...}` and in a parameter, a sibling gives it."""
    if key not in _NAMED_BY_A_SIBLING:
        return key
    names = [name[-100:] for name in (mapping.get("name"), mapping.get("key")) if isinstance(name, str) and name]
    return next(filter(names_a_secret, names), names[0] if names else key)


def _is_a_key(name: str, value: str, is_default: bool) -> bool:
    if is_default and _OPAQUE.fullmatch(value):
        return True
    is_path = bool(_PATH.fullmatch(value))
    return looks_generated(value) and not is_path and not KEY_OF_DATA.search(name)


def is_password_field(attributes: Mapping[str, Any]) -> bool:
    """Tell whether a page's element takes a password. Its names count too, since a revealed one has the type "text"."""
    names = " ".join(str(attributes.get(name)) for name in ("type", "name", "id", "autocomplete"))
    is_typed_into = attributes.get("type") not in ("submit", "button", "checkbox", "radio")
    return is_typed_into and bool(re.search("passw|passcode|passphrase|pwd", names, re.I))
