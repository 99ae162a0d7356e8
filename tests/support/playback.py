"""Makes small chains of pages, and runs a piece of page code on one in the real sandbox."""

import re
import string
from types import SimpleNamespace
from typing import Any, NamedTuple

from tests.support.sketch import block, parameter, workflow
from workflow_copilot.browser.chain import STAMP, Action, Chain, RecordedPage, Source
from workflow_copilot.browser.playback import Playback
from workflow_copilot.workflow import read_workflow
from workflow_copilot.workflow.simulation.simulator import simulate
from workflow_copilot.workflow.simulation.steps import Status

SITE = "https://shop.example"

_ID = re.compile(r' id="(\w+)"')


class Result(NamedTuple):
    verdict: str
    """"same", "changed", "broken" or "unknown". It is about what the code does, not what it returns."""
    why: str
    output: Any = None


def run_code(playback, code, /, finish=True, **inputs):
    parameters = [parameter(key, value) for key, value in inputs.items()]
    read = read_workflow(workflow(block("work", "code", code=code, parameter_keys=list(inputs)), parameters=parameters))
    (step,) = simulate(read, SimpleNamespace(answer=lambda question: playback), inputs, optimistic=True).steps
    has_failed = step.status is Status.FAILED
    if finish and not (has_failed or step.unknown):
        playback.finish()
    if playback.finding:
        return Result(playback.finding.kind, playback.finding.sentence)
    if has_failed or step.unknown:
        return Result("unknown" if step.unknown else "broken", str(step.unknown or step.note))
    output = step.output
    if isinstance(output, dict):  # Skyvern adds these to the output of code that downloads.
        output = {key: value for key, value in output.items() if not key.startswith("downloaded_")}
    return Result("same", "", output)


def page(body, *actions, path="/", block="model", head="", unseen=None, **fields):
    """A recorded page. Each element with an id gets a stamp, and an action is (kind, id) or (kind, id, value).

    `unseen` gives it a style sheet that was not recorded, and lists as visible all ids but those.
    """
    stamps = {name: f"AAA{digit}" for name, digit in zip(_ID.findall(body), string.ascii_uppercase, strict=False)}
    body = _ID.sub(lambda found: f'{found[0]} {STAMP}="{stamps[found[1]]}"', body)
    if unseen is not None:
        head += '<link rel="stylesheet" href="/site.css">'
        fields["visible"] = [stamp for name, stamp in stamps.items() if name not in unseen]
    made = [
        Action(kind=kind, element=stamps.get(name, name), **dict(zip(("value", "download"), rest, strict=False)))
        for kind, name, *rest in actions
    ]
    html = f"<!DOCTYPE html><html><head>{head}</head><body>\n{body}\n</body></html>"
    return RecordedPage(block=block, url=SITE + path, html=html, actions=made, **fields)


def playback_of(*pages, secrets=None, source=Source.MODEL, **options):
    return Playback(Chain(source=source, pages=pages), secrets or {}, **options)
