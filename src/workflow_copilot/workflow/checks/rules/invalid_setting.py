import re
from collections.abc import Iterator
from functools import cache

from ...diagnostics import Severity
from ...format.schema import BROWSER_SETTINGS, COUNTRIES, RETRY_POLICY, RETRY_RULE
from ...model.analysis import Analysis, Finding
from ...model.parts import Part, mappings_in
from ...wording import advice, nearest, quote
from ..rule import rule

_WEB_ADDRESS = re.compile(
    r"(?:https?://|(?![a-z][a-z0-9+.-]*://))(?:[^\s/?#@]*@)?(?:[\w.-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?#].*)?",
    re.IGNORECASE,
)


@rule("invalid-setting", Severity.ERROR)
def invalid_setting(workflow: Analysis) -> Iterator[Finding]:
    """A time zone, webhook address, proxy target or retry rule that Skyvern refuses."""
    if settings := workflow.settings:
        address = settings.text("webhook_callback_url").strip()
        if address and not _WEB_ADDRESS.fullmatch(address):
            message = f"webhook_callback_url is {quote(address)}, which is not an http or https address"
            yield Finding(settings, ("webhook_callback_url",), message)
        if isinstance(limit := settings.data.get("max_elapsed_time_minutes"), bool) and limit:
            yield Finding(settings, ("max_elapsed_time_minutes",), "max_elapsed_time_minutes must be a whole number")
        target = settings.data.get("proxy_location")
        if isinstance(target, dict) and "country" in target and str(target["country"]).upper() not in COUNTRIES:
            message = f"Skyvern has no proxy in the country {quote(target['country'])}{advice('', COUNTRIES, 40)}"
            yield Finding(settings, ("proxy_location", "country"), message)
    for part in workflow.definition.children():
        zone = part.data.get("timezone_id")
        if part.shape is BROWSER_SETTINGS and isinstance(zone, str) and zone not in _time_zones():
            suggestion = nearest(zone, sorted(_time_zones()))
            hint = advice(suggestion) or '; use a name such as "Europe/Berlin"'
            yield Finding(part, ("timezone_id",), f"{quote(zone)} is not a time zone{hint}", suggestion)
        elif part.shape is RETRY_POLICY:
            yield from _repeated_statuses(part)
        elif part.shape is RETRY_RULE and isinstance(codes := part.data.get("error_codes"), list) and "" in codes:
            yield Finding(part, ("error_codes", codes.index("")), f"{part} has an empty error code")


def _repeated_statuses(policy: Part) -> Iterator[Finding]:
    seen = set()
    for index, retry in mappings_in(policy.data.get("retry_on")):
        if isinstance(status := retry.get("status"), str):
            if status in seen:
                yield Finding(policy, ("retry_on", index, "status"), f"retry_on lists {quote(status)} twice")
            seen.add(status)


@cache
def _time_zones() -> frozenset[str]:
    from zoneinfo import available_timezones

    return frozenset(available_timezones() - {"localtime"})
