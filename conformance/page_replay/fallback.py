"""Checks on real Skyvern what `try_code_first` builds: the old blocks take over if the code fails, and only then."""

import json

from conformance.page_replay import recording, sites
from conformance.page_replay.flows import PORTAL
from conformance.page_replay.model import FlowModel
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, expect
from workflow_copilot.workflow import apply_edits, parse_edits

CODE = """\
await page.goto(site)
await page.fill("#user", "ana")
await page.fill("#password", word)
await page.click("#sign-in")
await page.fill("#supplier", supplier)
await page.click("#search")
await page.get_by_role("link", name=number).click()
data = {name: await page.locator(f"#{name}").text_content() for name in ["number", "amount", "due"]}
return {"extracted_information": data}
"""
FAULTS = {
    "a selector finds nothing": CODE.replace('click("#search")', 'click("#renamed", timeout=1000)'),
    "it raises an error": CODE.replace("data = ", "1 / 0\ndata = "),
}
"""Skyvern leaves an output after the first, and none after the second."""


def with_fallback(code: str) -> Json:
    # With these settings and a prompt, a Skyvern that heals code blocks would have a model finish this one.
    document = PORTAL.document() | {"ai_fallback": True, "enable_self_healing": True}
    block = {"label": "fast", "code": code, "parameter_keys": list(PORTAL.parameters("", 0)), "prompt": "Heal me"}
    edit = {"op": "try_code_first", "block": block, "first": PORTAL.steps[0].label, "last": PORTAL.steps[-1].label}
    return dict(json.loads(apply_edits(json.dumps(document), parse_edits([edit]))))


def check(server: SkyvernServer) -> None:
    with sites.running(PORTAL.app) as site:

        def posted(code: str) -> list[str]:
            site.reset()
            FlowModel.prompts.clear()
            skyvern_id = recording.create(server, with_fallback(code))
            recording.run(server, skyvern_id, PORTAL.parameters(site.url, 0), max_screenshot_scrolls=0)
            return [request.body for request in site.received if request.target == sites.LEDGER]

        def was_asked(words: str) -> bool:
            return any(words in prompt for prompt in FlowModel.prompts)

        by_code = posted(CODE)
        expect(len(by_code) == 1 and "INV-1001" in by_code[0], "code with a fallback passes its data on")
        expect(not was_asked("Sign in to the portal"), "and its fallback does not run")
        for fault, code in FAULTS.items():
            expect(posted(code) == by_code, f"if {fault}, the old blocks take over, and the same data is sent once")
            expect(not was_asked("Heal me"), "and Skyvern does not heal the code itself")
