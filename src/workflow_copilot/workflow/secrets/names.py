"""Which names say that a value is a secret: keys, headers, headings, and the same words in a sentence."""

import re
from functools import lru_cache

from .search import Search

# These mean "password" in other languages. A space stands for a space, a hyphen, an underscore or nothing.
_TRANSLATIONS = (
    *("passwort", "passwörter", "kennwort", "zugangscode", "geheimzahl", "wachtwoord", "mot de passe"),
    *("contraseña", "contrasena", "clave de acceso", "senha", "palavra passe", "parola d'ordine", "parolă"),
    *("lösenord", "losenord", "passord", "adgangskode", "kodeord", "salasana", "hasło", "haslo", "heslo", "jelszó"),
    *("şifre", "пароль", "kata sandi", "mật khẩu", "密码", "密碼", "パスワード", "暗証番号", "비밀번호"),
    *("كلمة المرور", "סיסמה", "पासवर्ड", "รหัสผ่าน"),
)
_TRANSLATED = "|".join(word.replace(" ", "[ _-]?") for word in _TRANSLATIONS)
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
    *("pass", "pw", "secret", "token", "auth", "cookie", "credentials", "pin", "cv", "session", "card"),
    *(f"{kind}{joint}key" for kind in _KINDS_OF_KEY for joint in ("", " ", "_", "-")),
    *(word.replace(" ", joint) for word in _TRANSLATIONS for joint in ("", " ", "_", "-")),
    *(
        "access code",
        "security code",
        "log in",
        "login",
        "log on",
        "sign in",
        "signin",
        "logon",
        "otp",
        "clave",
        "parola",
        "mdp",
    ),
)
"""In lower case, how each word begins that can announce a secret. Patterns are tried only where one of these stands."""
_STEM = Search(set(STEMS))

KEY_OF_DATA = re.compile(r"(?:idempotency|cache|object|file|s3|sort|partition|public|host)[_-]?key\Z", re.I)
ONLY_REFERS = re.compile(r"(?:(?:_aws|\Atotp)_secret_key|browser_session_id)\Z")  # Skyvern's, for what it keeps.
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
    """Whether a field, header, column or parameter of this name holds a secret itself."""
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
    """Where each of the `STEMS` stands in the text, in any letter case."""
    # The dotted capital I is the only letter whose lower case is longer, which would shift the offsets.
    return [start for _, start, _ in _STEM.find(text.replace("\u0130", "i").lower())]
