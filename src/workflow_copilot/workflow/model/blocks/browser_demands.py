"""Lists what Skyvern renders and demands before a browser block acts, in its order."""

from typing import Any

from ...format.schema import BLOCK_TYPES, ORIGINAL_FILENAME
from ...wording import quote
from .. import templates
from ..parts import Parameter
from ..references import listed_keys
from .browser_state import A_TASK
from .demands import CRASH, ERROR_CODES, SYSTEM_PROMPT, WITH_A_REASON, keys_have_values, web_address
from .row import Browser, Demand, Ending, Left, Renders, Situation, Unmet

_LOGIN_TYPES = ("credential", "onepassword", "azure_vault_credential", "bitwarden_login_credential")
_GOALS = ("navigation_goal", "data_extraction_goal", "complete_criterion", "terminate_criterion")
_FAILED_TASK = Ending(Left.USUAL_FIELDS)


def _is_a_key(now: Situation, field: str) -> bool:
    return now.workflow.is_key(now.block.text(field))


def address_of(now: Situation) -> Any:
    """Return a task's url, or None if it is left out or is the key of a parameter that is empty."""
    url = now.value("url") if "url" in now.block.shape.fields else None
    return None if not url and _is_a_key(now, "url") else url


def _key_has_a_value(field: str) -> Demand:
    def test(now: Situation) -> Unmet | None:
        if not _is_a_key(now, field) or now.has_value(key := now.block.text(field)):
            return None
        return Unmet((field,), f"takes its {field} from {quote(key)}, which has no value yet")

    return Demand("", test, ending=CRASH)


def _key_gives_text(field: str, refused: tuple[type, ...] = (int, float, list, dict)) -> Demand:
    def test(now: Situation) -> Unmet | None:
        key = now.block.text(field)
        value = now.variable(key) if _is_a_key(now, field) else None
        if not (isinstance(value, refused) and value):
            return None
        return Unmet((field,), f"takes its {field} from {quote(key)}, which is not text")

    return Demand("", test, ending=WITH_A_REASON)


_URL_IS_NO_COLLECTION = _key_gives_text("url", (list, dict))


def _url_crashes(now: Situation) -> Unmet | None:
    """Skyvern trips over a url that is a list or mapping as it looks for a credential's totp_identifier."""
    return None if now.block.text("totp_identifier") else _URL_IS_NO_COLLECTION.test(now)


def _keeps_the_filename(now: Situation) -> Unmet | None:
    suffix = now.block.text("download_suffix")
    if ORIGINAL_FILENAME not in suffix or ORIGINAL_FILENAME in (*now.workflow.by_key, *now.workflow.by_label):
        return None
    if templates.is_only_written_out(suffix, ORIGINAL_FILENAME):
        return None
    fault = f"changes or tests {ORIGINAL_FILENAME} in its download_suffix, which Skyvern fills in only later"
    return Unmet(("download_suffix",), fault, f"write {{{{ {ORIGINAL_FILENAME} }}}} with nothing else in the braces")


def _without_an_address(now: Situation) -> Ending:
    """Return how a task ends that has no address to open, and cannot do without one."""
    if now.may_have(Browser.WINDOW) and address_of(now) is None:
        return CRASH  # Skyvern finds the blank page before it makes the task.
    return _FAILED_TASK if now.may_have(Browser.TASK | Browser.PAGE) else Ending(Left.NULL, opens=A_TASK)


def _only_opens_nothing(now: Situation) -> Unmet | None:
    goals = (now.value(field) for field in _GOALS if field in now.block.shape.fields)
    if address_of(now) != "" or now.block.type == "login" or any(goals):  # A login has a stock goal.
        return None
    return Unmet(("url",), "has no url", "set it", ending=_without_an_address(now))


def _has_a_page(now: Situation) -> Unmet | None:
    if address_of(now) or now.may_have(Browser.PAGE) or _only_opens_nothing(now):
        return None
    ending, session = _without_an_address(now), "or give each run a browser session"
    if now.block.type != "validation":
        return Unmet(("url",), "has no url, and no page is open", f"set it, {session}", "", ending, Browser.SESSION)
    if not now.may_have(Browser.TASK):
        return None  # Skyvern has terminated it before this.
    advice = f"open one first, as with a goto_url block, {session}"
    return Unmet(("block_type",), "has no page to validate", advice, "", ending, Browser.SESSION)


def _follows_a_task(now: Situation) -> Unmet | None:
    if now.may_have(Browser.TASK):
        return None
    if now.may_have(Browser.PAGE):
        fault = "is a validation that no task precedes (a task_v2 does not count)"
        return Unmet(("block_type",), fault, "put another browser block before it, such as an extraction")
    fault = "is a validation that no browser block precedes"
    return Unmet(("block_type",), fault, "open the page first, as with a goto_url block")


def is_a_login(parameter: Parameter) -> bool:
    return parameter.type in _LOGIN_TYPES or parameter.text("workflow_parameter_type") == "credential_id"


def _has_a_credential(now: Situation) -> Unmet | None:
    block, workflow = now.block, now.workflow
    can_use_a_profile = not block.flag("skip_saved_profile")
    if can_use_a_profile and now.may_have(Browser.PROFILE):
        return None
    keys = listed_keys(block)
    if logins := [key for key in keys if key in workflow.by_key and is_a_login(workflow.by_key[key])]:
        if any(map(now.variable, logins)):
            return None
        excuse = Browser.PROFILE if can_use_a_profile else Browser.NOTHING
        return Unmet(("parameter_keys",), f"gets no credential in {quote(logins[0])}", excuse=excuse)
    if any(key != block.text("url") for key in keys) or now.may_have(Browser.SESSION):
        return None
    key = next((one.key for one in workflow.parameters if one.key not in workflow.bound_keys and is_a_login(one)), "")
    if not key:
        return None
    fault = f"has no credential, since no block is given {quote(key)} by parameter_keys"
    return Unmet(("parameter_keys",), fault, f"add {quote(key)} to its parameter_keys", key, excuse=Browser.SESSION)


def _is_no_key(now: Situation) -> Unmet | None:
    if not _is_a_key(now, "url"):
        return None
    key = now.block.text("url")
    meant = f"{{{{ {key} }}}}"
    return Unmet(("url",), f"takes {quote(key)} for a host, and not for a parameter's key", f"write {meant}", meant)


def _has_a_prompt(now: Situation) -> Unmet | None:
    return Unmet(("prompt",), "has no prompt", "set it") if now.value("prompt") == "" else None


FOLLOWS_A_TASK = Demand(
    "Code, or a browser block other than task_v2 and print_page, must run before it.",
    _follows_a_task,
    "nothing-to-validate",
    Ending(status="terminated"),
    before_rendering=True,
)
HAS_A_CREDENTIAL = Demand(
    "Its credential must be in parameter_keys, and not be null: a template binds nothing.",
    _has_a_credential,
    "unbound-login",
    WITH_A_REASON,
    before_rendering=True,
)

_KEEPS_THE_FILENAME = Demand(
    f"download_suffix may have {{{{ {ORIGINAL_FILENAME} }}}}, but with no filter or test.",
    _keeps_the_filename,
    "changed-filename",
    WITH_A_REASON,
)
_CODE_ADDRESS = (
    Renders(("totp_verification_url",), WITH_A_REASON),
    web_address("totp_verification_url", WITH_A_REASON),
)


def of_a_task(block_type: str) -> tuple[Demand | Renders, ...]:
    """List what Skyvern does before any task begins, without what concerns a field that this type does not have."""

    def about(field: str, *steps: Demand | Renders) -> tuple[Demand | Renders, ...]:
        return steps if field in BLOCK_TYPES[block_type].fields else ()

    return (
        *about("url", Demand("", _url_crashes, ending=CRASH)),
        *about("download_suffix", _key_has_a_value("download_suffix")),
        *about("url", Renders(("title", "url")), _key_gives_text("url"), web_address("url", WITH_A_REASON)),
        *about("totp_identifier", Renders(("totp_identifier",), WITH_A_REASON), _key_gives_text("totp_identifier")),
        *about("totp_verification_url", *_CODE_ADDRESS),
        *about("download_suffix", _KEEPS_THE_FILENAME, Renders(("download_suffix",))),
        *about("download_suffix", _key_gives_text("download_suffix")),
        Renders((*_GOALS, "data_schema", "error_code_mapping")),
        ERROR_CODES,
        SYSTEM_PROMPT,
        *about("export_records", Renders(("export_file_name", "export_records"))),
        *about("parameter_keys", keys_have_values(CRASH)),
        *about("url", _key_has_a_value("url"), Demand("", _only_opens_nothing, "empty-field")),
        Demand("Without a url, it needs a page that an earlier block opened.", _has_a_page, "no-page"),
    )


OF_A_TASK_V2 = (
    Renders(("prompt", "url")),
    Renders(("totp_identifier",), WITH_A_REASON),
    *_CODE_ADDRESS,
    SYSTEM_PROMPT,
    web_address("url", WITH_A_REASON),
    Demand("url is not looked up as a parameter's key; write a template.", _is_no_key, "invalid-url", WITH_A_REASON),
    Demand("", _has_a_prompt, "empty-field", _FAILED_TASK),
)
