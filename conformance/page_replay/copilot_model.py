"""The copilot's model, scripted to make the Django flow cheaper. It knows no action and no locator beforehand."""

import json
import re
from collections.abc import Iterator

from conformance.page_replay.flows import DJANGO
from conformance.testbed import Json
from tests.support.turns import call, told
from workflow_copilot.testing import Step

_OPENED = re.compile(r'Page \d+: .*"opened": "http://[^/]+(?P<path>[^"]*)"')
_ACTION = re.compile(r'- (?P<method>click|fill)(?: with the secret in (?P<secret>"\w+")| (?P<value>[^:]+))?:')
_LOCATOR = re.compile(r"  (page\..+)")
# The tools offer no locator for what an extraction reads.
_READ = """\
number = await page.input_value("#id_number")
amount = await page.input_value("#id_amount")
tax = await page.inner_text(".field-tax .readonly")
return {"extracted_information": {"number": number, "amount": amount, "tax": tax}}
"""


def answer(request: Json) -> Step:
    """Take the next step of the turn: read the costs, read the pages, write the code, replay it, and end."""
    match sum(message["role"] == "assistant" for message in request["messages"]):
        case 0:
            return call("read_costs")
        case 1:
            return call("read_pages")
        case 2:
            code = "".join(_lines(told(request))) + _READ
            block = {"label": "fast", "parameter_keys": list(DJANGO.parameters("", 0)), "code": code}
            stretch = {"first": DJANGO.steps[0].label, "last": DJANGO.steps[-1].label}
            return call("edit_workflow", edits=[{"op": "try_code_first", "block": block} | stretch])
        case 3:
            return call("replay_runs")
    return Step(text="Code now does the browser's work.")


def _lines(listing: str) -> Iterator[str]:
    """Turn each action that `read_pages` lists into a line of code, with the first locator that it offers."""
    action = None
    for line in listing.splitlines():
        if opened := _OPENED.match(line):
            yield f"await page.goto(site + {json.dumps(opened['path'])})\n"
        elif action and (locator := _LOCATOR.match(line)):
            value = json.loads(action["secret"]) if action["secret"] else action["value"] or ""
            yield f"await {locator[1]}.{action['method']}({value})\n"
            action = None
        else:
            action = _ACTION.match(line) or action
