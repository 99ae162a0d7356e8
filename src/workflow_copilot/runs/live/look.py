"""The scratch workflow that looks at a page, and the reading of its result."""

import functools
import re
from importlib.resources import files

from ada_url import URL
from pydantic import Base64Bytes, BaseModel, ValidationError

from workflow_copilot.json_input import Json
from workflow_copilot.runs import page
from workflow_copilot.runs.live.private import LOCAL_NAME
from workflow_copilot.runs.record import status_name
from workflow_copilot.runs.scratch_copy import UNLISTED
from workflow_copilot.text import clip, one_line
from workflow_copilot.v1.activity_pb2 import Run, RunStatus

SECONDS = 180
"""For the whole run, which may have to wait for a browser."""
MAX_PAGE_CHARS = 1 << 20


class NotShown(Exception):
    """There is no page to show. The message says why, and may quote Skyvern or a site."""


class Seen(BaseModel):
    """What look.code returns."""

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
def document() -> Json:
    """The same for every page, so that no address is ever part of code or of a template."""
    code = files(__package__).joinpath("look.code").read_text(encoding="utf-8")
    definition = {
        "parameters": [{"parameter_type": "workflow", "key": "wanted", "workflow_parameter_type": "json"}],
        "blocks": [{"block_type": "code", "label": "look", "code": code, "parameter_keys": ["wanted"]}],
    }
    # To heal a failed code block, Skyvern would let a model click and type.
    no_healing = {"enable_self_healing": False, "ai_fallback": False}
    return {"title": "Copilot test: a look at a page", "workflow_definition": definition} | no_healing | UNLISTED


def parameters(address: str, screenshot: bool) -> Json:
    wanted = {"address": address, "roots": _roots(address), "local_name": LOCAL_NAME}
    return {"wanted": wanted | {"screenshot": screenshot, "max_chars": MAX_PAGE_CHARS}}


def read(run: Run, address: str) -> Seen:
    """Raises NotShown."""
    if run.status == RunStatus.RUN_STATUS_TIMED_OUT:
        raise NotShown(f"Skyvern did not open it within {SECONDS} seconds")
    if run.status != RunStatus.RUN_STATUS_COMPLETED or not run.blocks:
        raise NotShown(f"Skyvern's run ended as {status_name(run.status)}: {clip(run.error, 500) or 'no reason given'}")
    try:
        seen = Seen.model_validate_json(run.blocks[-1].output)
    except ValidationError:
        raise NotShown("Skyvern's answer holds no page") from None
    if not (seen.redirect or seen.error) and not seen.url.startswith(tuple(_roots(address))):
        seen.redirect = seen.url
    if seen.redirect:
        host = URL(seen.redirect).host if URL.can_parse(seen.redirect) else ""
        raise NotShown(f"It redirects to another host: {one_line(host, 300) or 'none that can be named'}")
    if seen.error or not seen.url:
        cause = re.search(r"net::ERR_\w+|Timeout \d+ms exceeded|Download is starting", seen.error)
        raise NotShown(f"The browser could not read it: {cause[0] if cause else one_line(seen.error, 200)}")
    seen.html = page.shorten(seen.html, MAX_PAGE_CHARS)
    return seen


def _roots(address: str) -> list[str]:
    """How each address begins to which the page may redirect."""
    url = URL(address)
    return [f"{scheme}://{url.host}/" for scheme in ("http", "https")]
