"""Pages for the stand-in for Skyvern to serve."""

import base64
import io
from dataclasses import dataclass
from urllib.parse import urlsplit

from PIL import Image


def png(colour="red", size=(40, 30)):
    content = io.BytesIO()
    Image.new("RGB", size, colour).save(content, "PNG")
    return content.getvalue()


@dataclass
class FakePage:
    html: str = ""
    title: str = ""
    screenshot: bytes = b""
    redirect: str = ""
    server: str = ""
    """The IP address that the browser says it reached."""


def look(pages, wanted):
    """What skyvern/live_page.code returns in a real browser."""
    url = wanted["address"]
    while (page := pages.get(url)) and page.redirect:
        if not (url := page.redirect).startswith(tuple(wanted["roots"])):
            return {"redirect": url, "error": "Page.goto: net::ERR_ABORTED"}
    if urlsplit(url).netloc not in {urlsplit(known).netloc for known in pages}:
        return {"error": f"Page.goto: net::ERR_NAME_NOT_RESOLVED at {url}"}
    status, page = (200, page) if page else (404, FakePage("<h1>Not found</h1>"))
    seen = {"url": url, "status": status, "server": page.server, "title": page.title, "html": page.html}
    return seen | ({"screenshot": base64.b64encode(page.screenshot).decode()} if wanted["screenshot"] else {})
