"""Runs a code block as Skyvern wraps it, and writes what a recorder sends as it shows in a timeline."""

import asyncio
import builtins
import datetime
import html
import json
import re
import textwrap

from workflow_copilot.workflow.model.code.given_names import BUILT_INS
from workflow_copilot.workflow.model.last_page import CARRIER

MODULES = {"asyncio": asyncio, "datetime": datetime, "html": html, "json": json, "re": re}


async def run_block(code, page, **parameters):
    """Return what the code returns, or else its own variables."""
    given = {name: vars(builtins)[name] for name in (*BUILT_INS, "__build_class__", "__name__", "__import__")}
    names = {"__builtins__": given, "page": page, "__locals": locals, **MODULES, **parameters}
    exec(f"async def block():\n{textwrap.indent(textwrap.dedent(code), '    ')}\n    return __locals()", names)
    return await names["block"]()


def carrier(message):
    text = message if isinstance(message, str) else json.dumps(message)
    return {"action_type": "select_option", "status": "failed", "element_id": CARRIER, "option": {"value": text}}


def seen(call, body, url="https://shop.example/orders", **fields):
    """An entry of a recorder. Each `@` in the body becomes the next stamp, from 1."""
    stamps = iter(range(1, 1000))
    body = re.sub("@", lambda _: f'unique_id="{next(stamps)}"', body)
    page = f"<html><head><title>Orders</title></head><body>{body}</body></html>"
    return {"call": call, "on": "element", "url": url, "parts": page.split("<"), "styles": []} | fields


def recorded(*entries):
    """The actions of a block whose recorder noted these entries."""
    return [carrier({"number": 1, "entries": entries})]


def kept(body, url="https://shop.example/orders", is_cut=False):
    """The actions of the block that keeps the last page."""
    return [carrier({"url": url, "html": "<".join(seen("", body)["parts"]), "is_cut": is_cut})]
