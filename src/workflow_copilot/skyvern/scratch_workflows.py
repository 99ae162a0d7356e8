"""Builds the temporary ("scratch") workflows that test a draft or open a web page, and reads the opened page.

A scratch workflow runs once, and leaves the rest of the user's Skyvern as it is. `runs/scratch.py` runs them.
"""

import functools
import math
import re
from dataclasses import dataclass
from importlib.resources import files

from ada_url import URL
from pydantic import Base64Bytes, BaseModel, ValidationError

from workflow_copilot.json_input import Json
from workflow_copilot.skyvern import page
from workflow_copilot.skyvern.capture.rewrite import add_recorders
from workflow_copilot.skyvern.documents import CDP_HEADERS, keeping_masked_headers, to_document
from workflow_copilot.skyvern.partial_tests import Plan, Reach, restrict
from workflow_copilot.text import clip, one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus
from workflow_copilot.workflow import Limits, WorkflowText

EMPTY_WORKFLOW = {"title": "Copilot test", "workflow_definition": {"parameters": [], "blocks": []}}
"""What is sent with an old idempotency key, only to learn the id of the workflow that the key created."""
UNLISTED = {"status": "auto_generated", "is_saved_task": False, "folder_id": None}
"""The settings with which Skyvern's list of workflows leaves one out."""

# Skyvern keeps a profile or a live browser for a workflow that asks for one, even once the workflow is deleted.
# A profile that is only named may be written to as well, and no option makes it read-only.
_FRESH_BROWSER = {
    "persist_browser_session": False,
    "reuse_browser_session": False,
    "pin_saved_session_ip": False,
    "browser_profile_id": None,
    "browser_profile_key": None,
}
_SAVED_BROWSER = ("persist_browser_session", "reuse_browser_session", "browser_profile_id")

LIVE_PAGE_SECONDS = 180
"""The time limit for opening a live page. The run may have to wait for a browser."""
MAX_PAGE_CHARS = 1 << 20
LOCAL_NAME = r"[^.]+|.+\.(?:localhost|localdomain|local|internal|intranet|lan|home|corp|svc|arpa)"
"""A pattern for host names that belong to a local network."""


@dataclass(frozen=True)
class ScratchCopy:
    """A draft, converted to a temporary workflow that is safe to run as a test."""

    document: Json
    differences: list[str]
    """Sentences for the model on how the test may differ from a real run."""
    plan: Plan
    recorded: list[str]
    """The labels of the code blocks that capture their pages."""


def for_test(text: str, limits: Limits, reach: Reach) -> ScratchCopy:
    """Build the scratch workflow that tests a draft. Raises Unsendable."""
    document = to_document(WorkflowText(text, limits))
    plan = restrict(document, reach)

    differences = []
    if _remove_retries(document["workflow_definition"]):
        differences.append("It ran once, with no retry_policy and no fallback credentials.")
    if any(document[setting] for setting in _SAVED_BROWSER):
        differences.append("It had no saved browser profile or session, so it began signed out.")
    document |= _FRESH_BROWSER | UNLISTED
    document |= {"title": f"Copilot test: {document['title']}", "webhook_callback_url": None, "recording_id": None}
    document.pop(CDP_HEADERS, None)  # These are for a remote browser that a run names, and a test names none.
    recorded = add_recorders(document)
    return ScratchCopy(keeping_masked_headers(document, None), differences, plan, recorded)


def run_options(document: Json, parameters: Json, seconds: float) -> Json:
    """Build the options with which a scratch workflow's run is started. `seconds` is our time limit for it."""
    # Skyvern's own limit ends the run even if no replica is left to cancel it.
    minutes = min(math.ceil(seconds / 60) + 1, 480)
    options = {
        "parameters": parameters,
        "max_elapsed_time_minutes": min(minutes, int(document.get("max_elapsed_time_minutes") or minutes)),
    }
    if document.get("proxy_location"):  # A run's default would override the workflow's.
        options["proxy_location"] = document["proxy_location"]
    return options


def _remove_retries(definition: Json) -> bool:
    """Remove the settings that make Skyvern run a workflow again, side effects and all. Returns whether any was set."""
    removed = [definition.pop("retry_policy", None)]
    for parameter in definition["parameters"]:
        removed += [parameter.pop("fallback_credential_ids", None), parameter.pop("fallback_trigger", None)]
    return any(removed)


class PageNotShown(Exception):
    """There is no page to show. The message says why, and may quote Skyvern or a site."""


class LivePage(BaseModel):
    """The result of live_page.code, the code block that opens a page."""

    url: str = ""
    status: int = 0
    server: str = ""
    """The IP address that answered."""
    title: str = ""
    html: str = ""
    screenshot: Base64Bytes = b""
    blocked_writes: int = 0
    redirect: str = ""
    """Where the page wanted to go, if that is another host."""
    error: str = ""


@functools.cache
def for_live_page() -> Json:
    """Build the scratch workflow that opens a page. The address is a parameter, so it is never code or a template."""
    code = files(__package__).joinpath("live_page.code").read_text(encoding="utf-8")
    definition = {
        "parameters": [{"parameter_type": "workflow", "key": "wanted", "workflow_parameter_type": "json"}],
        "blocks": [{"block_type": "code", "label": "look", "code": code, "parameter_keys": ["wanted"]}],
    }
    # To heal a failed code block, Skyvern would let a model click and type.
    no_healing = {"enable_self_healing": False, "ai_fallback": False}
    return {"title": "Copilot test: a look at a page", "workflow_definition": definition} | no_healing | UNLISTED


def live_page_parameters(address: str, screenshot: bool) -> Json:
    wanted = {"address": address, "roots": _allowed_prefixes(address), "local_name": LOCAL_NAME}
    return {"wanted": wanted | {"screenshot": screenshot, "max_chars": MAX_PAGE_CHARS}}


def read_live_page(run: Run, address: str) -> LivePage:
    """Read the page from the ended run that opened it. Raises PageNotShown."""
    if run.status == RunStatus.RUN_STATUS_TIMED_OUT:
        raise PageNotShown(f"Skyvern did not open it within {LIVE_PAGE_SECONDS} seconds")
    if run.status != RunStatus.RUN_STATUS_COMPLETED or not run.blocks:
        status = RunStatus.Name(run.status).removeprefix("RUN_STATUS_").lower()
        raise PageNotShown(f"Skyvern's run ended as {status}: {clip(run.error, 500) or 'no reason given'}")
    try:
        found = LivePage.model_validate_json(run.blocks[-1].output)
    except ValidationError:
        raise PageNotShown("Skyvern's answer holds no page") from None
    if not (found.redirect or found.error) and not found.url.startswith(tuple(_allowed_prefixes(address))):
        found.redirect = found.url
    if found.redirect:
        host = URL(found.redirect).host if URL.can_parse(found.redirect) else ""
        raise PageNotShown(f"It redirects to another host: {one_line(host, 300) or 'none that can be named'}")
    if found.error or not found.url:
        cause = re.search(r"net::ERR_\w+|Timeout \d+ms exceeded|Download is starting", found.error)
        raise PageNotShown(f"The browser could not read it: {cause[0] if cause else one_line(found.error, 200)}")
    found.html = page.shorten(found.html, MAX_PAGE_CHARS)
    return found


def _allowed_prefixes(address: str) -> list[str]:
    """List the URL prefixes to which the page may redirect: its own host, over http or https."""
    url = URL(address)
    return [f"{scheme}://{url.host}/" for scheme in ("http", "https")]
