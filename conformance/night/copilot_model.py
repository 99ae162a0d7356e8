"""The copilot's model, scripted for the night. It knows no selector beforehand."""

import re

from conformance.testbed import Json
from tests.support.runs import verdict
from tests.support.turns import call, told
from workflow_copilot.testing import Step

_IN_THE_ERROR = re.compile(r"waiting for locator\(\W+(?P<selector>\w+(?P<id>#[\w-]+))")
_MATCH = re.compile(r'(?m)^Page \d+, ".* > (?P<selector>[^ "]+)"')


def answer(request: Json) -> Step:
    """Explain a run, or take the next step of a fix: look for the missing element by its id, and use what is found."""
    if not request.get("tools"):
        return verdict(summary="The ledger was down.", failure_category="service_error", next_step="Run it again.")
    missing = _IN_THE_ERROR.search(told({"messages": request["messages"][:1]}))
    if not missing:
        return Step(text="No page of these runs was recorded, so look at the site's table.")
    match sum(message["role"] == "assistant" for message in request["messages"]):
        case 0:
            return call("read_pages", selector=missing["id"])
        case 1 if found := _MATCH.search(told(request)):
            return call("replace_text", old=missing["selector"], new=found["selector"])
    return Step(text="The site's filters are now in another kind of element.")
