"""Works out the settings of a run that is started again, from the first run's item in Skyvern's list of runs.

Skyvern copies a workflow's settings into each run, so the item does not say which of them the caller gave. A value that
differs from the workflow's was given, and is kept. The others are left out, so that the published version's apply.
"""

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern.documents import CDP_HEADERS
from workflow_copilot.skyvern.lenient import as_mapping

_KEPT = (
    "proxy_location",
    "webhook_callback_url",
    "totp_verification_url",
    "totp_identifier",
    "extra_http_headers",
    "browser_address",
    "browser_profile_id",
    "browser_type",
    "reuse_browser_session",
    "max_screenshot_scrolls",
    "max_elapsed_time_minutes",
    "run_with",
    "ai_fallback",
)


def given_settings(listed: Json, ran: Json) -> Json:
    """Return the settings that a run was given. `ran` is Skyvern's JSON for the workflow version that it ran."""
    given = {name: listed[name] for name in _KEPT if listed.get(name) not in (None, "", ran.get(name))}
    if listed.get("browser_session_id"):  # The session has ended or moved on, and the address was the session's.
        given.pop("browser_address", None)
    if listed.get("browser_seed_source") not in ("override", None):  # Skyvern chose the profile, and will do so again.
        given.pop("browser_profile_id", None)
    if listed.get("start_fresh_browser"):
        given.pop("browser_profile_id", None)
        given["start_fresh_browser"] = True
    return given


def lacks_browser_headers(listed: Json, published: Json) -> bool:
    """Tell whether a run reached its remote browser with headers of its own, whose values Skyvern does not show."""
    own = as_mapping(listed.get(CDP_HEADERS)).keys() - as_mapping(published.get(CDP_HEADERS)).keys()
    return bool(own and listed.get("browser_address") and not listed.get("browser_session_id"))
