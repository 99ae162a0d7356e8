"""Asks the Playwright of the Python that runs this script. It imports nothing of the project.

python conformance/playwright_judge.py api      # Prints the API that can be reached from a page, as JSON.
python conformance/playwright_judge.py run      # Runs the "snippets" of stdin on its "html", and prints errors.
"""

import asyncio
import collections.abc
import datetime
import gc
import inspect
import json
import pathlib
import re
import shutil
import sys
import textwrap
import types
import typing
import warnings
from importlib.metadata import version

from playwright._impl._async_base import AsyncEventContextManager
from playwright.async_api import _generated, async_playwright

CLASSES = {
    name: value
    for name, value in vars(_generated).items()
    if inspect.isclass(value) and value.__module__ == _generated.__name__
}
PLAIN = {type(None): "None", str: "str", bool: "bool", int: "number", float: "number", bytes: "bytes", dict: "dict"}


def options(hint):
    """Return the members of a union other than None, or the type itself."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return [member for member in typing.get_args(hint) if member is not type(None)]
    return [hint]


def type_name(hint):
    """Return the table's name for the type of a result, or "" for one that the checks do not follow."""
    if len(found := options(hint)) > 1:
        return ""
    hint = found[0]
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is list:
        return f"list[{type_name(arguments[0]) if arguments else ''}]"
    if origin is AsyncEventContextManager:
        return f"wait[{type_name(arguments[0]) if arguments else ''}]"
    if typing.is_typeddict(origin):
        return "dict"
    return origin.__name__ if origin in CLASSES.values() else PLAIN.get(origin, "")


def handler_argument(hint):
    """Return the type of the first argument with which Playwright calls a handler, or ""."""
    for option in options(hint):
        if typing.get_origin(option) is collections.abc.Callable:
            arguments = typing.get_args(option)
            return type_name(arguments[0][0]) if arguments and isinstance(arguments[0], list) and arguments[0] else ""
    return ""


def accepted(hint):
    """Return what a parameter takes: a list of choices, "text", "number", "handler:TYPE", or "" for anything else."""
    found = options(hint)
    if argument := handler_argument(hint):
        return f"handler:{argument}"
    if found in ([float], [float, datetime.timedelta]):
        return "number"
    items = [typing.get_args(one)[0] if typing.get_origin(one) is collections.abc.Sequence else one for one in found]
    if all(typing.get_origin(item) is typing.Literal for item in items):
        return sorted({choice for item in items for choice in typing.get_args(item)})
    texts = (str, re.Pattern, pathlib.Path, CLASSES["Locator"])
    return "text" if str in items and all((typing.get_origin(item) or item) in texts for item in items) else ""


def describe(member):
    if isinstance(member, property):
        return {"kind": "property", "gives": type_name(typing.get_type_hints(member.fget).get("return"))}
    hints = typing.get_type_hints(member)
    parameters = list(inspect.signature(member).parameters.values())[1:]
    assert not any(one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in parameters), member
    return {
        "kind": "async" if inspect.iscoroutinefunction(member) else "sync",
        "gives": type_name(hints.get("return")),
        "parameters": {one.name: accepted(hints.get(one.name)) for one in parameters},
        "positional": sum(one.kind is not one.KEYWORD_ONLY for one in parameters),
        "required": [one.name for one in parameters if one.default is one.empty],
    }


def api():
    members, events = {}, {}
    for name, owner in CLASSES.items():
        members[name] = {key: describe(value) for key, value in inspect.getmembers(owner) if key[0] != "_"}
        overloads = map(typing.get_type_hints, typing.get_overloads(owner.on))
        events[name] = {
            event: handler_argument(hints["f"]) for hints in overloads for event in typing.get_args(hints["event"])
        }
    return {"version": version("playwright"), "members": members, "events": events}


async def run(html, snippets):
    """Return, for each snippet, the first line of its error, "never awaited", or "" if nothing went wrong."""
    # A faulty snippet may leave a wait behind, whose error at the end is of no interest.
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    async with async_playwright() as playwright:
        arguments = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page = await browser.new_page(offline=True)
        page.set_default_timeout(10_000)
        await page.set_content(html)
        gc.freeze()  # Each snippet ends with a collection, which this keeps short.
        return [await error_of(snippet, page) for snippet in snippets]


async def error_of(snippet, page):
    names = {"page": page, "re": re, "json": json, "asyncio": asyncio, "sleep": asyncio.sleep}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec("async def block():\n" + textwrap.indent(snippet, "  "), names)
            await names["block"]()
            error = ""
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}".partition("\n")[0]
        names.clear()
        gc.collect()
    return error or ("never awaited" if any("never awaited" in str(one.message) for one in caught) else "")


if __name__ == "__main__":
    json.dump(api() if sys.argv[1] == "api" else asyncio.run(run(**json.load(sys.stdin))), sys.stdout)
