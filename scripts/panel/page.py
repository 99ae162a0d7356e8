"""Adds the panel's page to Envoy's configuration."""

import html
import json
from collections.abc import Mapping, Sequence

from scripts import envoy
from workflow_copilot.json_input import Json

EXAMPLES = envoy.ROOT / "examples"


def add_page(config: Json, scripted_messages: Mapping[str, Sequence[str]] | None = None) -> None:
    """Have Envoy serve the panel's three files itself, so that the page and the API have one origin.

    `scripted_messages` has the messages that fit each workflow, by its title. Those under "" fit any.
    """
    panel = EXAMPLES / "panel"
    page = (panel / "index.html").read_text()
    if scripted_messages:
        page = page.replace('id="panel"', f'id="panel" data-script="{html.escape(json.dumps(scripted_messages))}"')
    files = {
        "/": ("text/html", page),
        "/main.js": ("text/javascript", (panel / "dist/main.js").read_text()),
        "/panel.css": ("text/css", (panel / "dist/panel.css").read_text()),
    }
    envoy.http(config)["route_config"]["max_direct_response_body_size_bytes"] = 4 << 20
    envoy.virtual_host(config)["routes"][:0] = [
        {
            "match": {"path": path},
            "direct_response": {"status": 200, "body": {"inline_string": text}},
            "response_headers_to_add": [{"header": {"key": "content-type", "value": f"{kind}; charset=utf-8"}}],
        }
        for path, (kind, text) in files.items()
    ]
