"""The names that Skyvern 1.0.56 gives the Python of a code block, and those that it refuses.

The checks and the simulator's sandbox both read this table, and `make conformance` compares it with real Skyvern.
Besides these names, code sees only the keys in its `parameter_keys`, and each field of a credential among them.
"""

import builtins
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

WITHHELD_BUILT_INS = frozenset(
    {"eval", "exec", "compile", "open", "input", "breakpoint", "help", "exit", "quit", "copyright", "credits"}
    | {"license", "format", "memoryview", "getattr", "setattr", "delattr", "vars", "globals", "locals", "type", "super"}
    | {"staticmethod", "classmethod", "property", "BaseException", "BaseExceptionGroup", "GeneratorExit"}
    | {"KeyboardInterrupt", "SystemExit"}
)
BUILT_INS = frozenset(name for name in vars(builtins) if not name.startswith("_")) - WITHHELD_BUILT_INS

MODULES: Mapping[str, tuple[str, ...]] = {
    "asyncio": ("sleep",),
    "datetime": ("datetime", "date", "timedelta", "timezone", "UTC"),
    "html": ("escape",),
    "json": ("dumps", "loads"),
    "re": (
        *("match", "search", "findall", "finditer", "fullmatch", "sub", "compile", "split", "escape"),
        *("I", "S", "IGNORECASE", "MULTILINE", "DOTALL"),
    ),
}
"""The modules that code has without an import, each with the only members that it has there."""


class Helper(NamedTuple):
    """One of Skyvern's own functions. Every one is a coroutine function, so a call does nothing unless awaited."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    keyword_only: tuple[str, ...] = ()
    gives: str = "None"
    """The name of the type that awaiting a call gives."""
    takes_anything: bool = False


SLEEP = Helper(("delay",), ("result",))
"""The signature of `sleep`, which is also `asyncio.sleep`."""
HELPERS: Mapping[str, Helper] = {
    "otp": Helper(("credential",), keyword_only=("organization_id", "workflow_run_id"), gives="str"),
    "solve_captcha": Helper(("page",), keyword_only=("image", "input"), gives="bool"),
    "click_and_claim_download": Helper(("page", "selector"), gives="str"),
    "attach_authorized_file": Helper(("page", "file", "selector"), ("mode",), gives="dict"),
    "open_page": Helper(("target_page", "url"), gives="Page"),
    "set_dialog_policy": Helper(("target_page", "action"), ("prompt_text",), gives="list"),
    "clear_browser_data": Helper(("page",)),
    "search_web": Helper(("query",), ("max_results",), gives="dict"),
    # A self-hosted Skyvern has the name, but raises on any call.
    "publish_file": Helper(gives="dict", takes_anything=True),
}
"""The functions that reach the browser or a service, which a simulation cannot run."""

BROWSER_NAMES = frozenset({"page", *HELPERS})
GIVEN_NAMES = BUILT_INS | BROWSER_NAMES | {*MODULES, "sleep", "ErrorCode"}
"""Every name that all code has."""

_HIDDEN_BY_PARAMETERS = BUILT_INS - {"print"} | {
    *("datetime", "html", "attach_authorized_file", "clear_browser_data", "open_page", "publish_file")
}
KEPT_NAMES = GIVEN_NAMES - _HIDDEN_BY_PARAMETERS
"""The names that keep Skyvern's meaning even if a parameter has the same key, so code cannot read that parameter."""

REFUSED_ATTRIBUTES = re.compile(
    r"_\w*|v?format(?:_map)?|get_field|get_type_hints|std(?:in|out|err)|[gs]etattr|delattr|globals|locals|vars|eval|mro"
    r"|modules|builtins|codecs|listdir|makedirs|rmdir|system|[pP]open|check_(?:call|output)|fork(?:pty)?|fexecve"
    r"|exec(?:[lv]p?e?)?|spawn(?:[lv]p?e?)?|posix_spawnp?|(?:create_)?subprocess_(?:exec|shell)|(?:dict|file)Config"
    r"|(?:open|create)_connection|(?:start|create)_server|f_(?:globals|locals|builtins|code)"
    r"|co_(?:code|consts|names|varnames)|(?:gi|cr)_(?:frame|code)|tb_(?:frame|next)"
)
"""Skyvern refuses these attributes by name, on any object."""


CREDENTIAL_METHODS: Mapping[str, Helper] = {"otp": Helper(gives="str"), "magic_link": Helper(("page",))}


class Credential(NamedTuple):
    """What code gets for a credential parameter: an object with the real values as attributes, and no mapping.

    It also has CREDENTIAL_METHODS. Each of its fields is a variable too, so `username` is `login.username`.
    """

    fields: tuple[str, ...] = ()
    """The fields that it may have. Which of them it has depends on what is stored."""
    prefixes: tuple[str, ...] = ()
    """A field may also have any name that starts with one of these."""
    is_open: bool = False
    """Whether it may have other fields too, of any name."""

    def may_have(self, field: str) -> bool:
        return field in self.fields or field.startswith(self.prefixes)


_LOGIN = ("username", "password", "totp")
_CARD = (
    *("card_number", "card_cvv", "card_exp_month", "card_exp_year", "card_brand", "card_holder_name"),
    *("billing_email", "billing_phone"),
)
_CARD_PREFIXES = ("billing_address_", "metadata_")
# Only its id is written in a workflow, so it may be a login, a card or a single secret.
_STORED_BY_SKYVERN = Credential((*_LOGIN, "totp_identifier", "secret_value", "secret_label", *_CARD), _CARD_PREFIXES)
_CREDENTIALS = {
    "credential": _STORED_BY_SKYVERN,
    "bitwarden_login_credential": Credential(_LOGIN),
    "azure_vault_credential": Credential(_LOGIN),
    "bitwarden_credit_card_data": Credential(_CARD, _CARD_PREFIXES),
    "onepassword": Credential((*_LOGIN, "notes", "credential"), ("card_",), is_open=True),
}


def credential_of(parameter: Mapping[Any, Any]) -> Credential | None:
    """Return what code gets for the parameter that has this data, or None if that is a plain value."""
    match parameter:
        case {"parameter_type": "workflow", "workflow_parameter_type": "credential_id"}:
            return _STORED_BY_SKYVERN
        case {"parameter_type": "bitwarden_sensitive_information", "bitwarden_identity_fields": list(fields)}:
            return Credential(tuple(map(str, fields)))
        case {"parameter_type": "azure_vault_credential"} if not parameter.get("totp_secret_key"):
            return Credential(("username", "password"))
        case {"parameter_type": str(kind)}:
            return _CREDENTIALS.get(kind)
    return None
