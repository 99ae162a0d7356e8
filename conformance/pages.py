"""Checks live pages and browser blocks against a real Skyvern server, on a site that changes between two runs.

    python -m conformance.pages

Both models are scripted, the copilot's and Skyvern's. It needs `chromium` on PATH.

Real login, navigation and extraction blocks run, the site changes, and a run fails. It checks the page and screenshot
in the copilot's request, that the site sees only GETs during a look, that the fix passes its test, and what replay
makes of those runs.
"""

import asyncio
import io
import json

from PIL import Image

from conformance import browser_model, skyvern_server
from conformance.portal import BLUE, PASSWORD, RED, Portal
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Json, Testbed, expect, open_testbed, serving
from tests.support.turns import DONE, call, seen_files, send, set_field, told
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ReplayRunsRequest
from workflow_copilot.v1.proposal_pb2 import Verification
from workflow_copilot.v1.replay_pb2 import ReplayVerdict
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest, Workflow

RUN_SECONDS = 600
"""How long to wait for a run. On busy cores, one browser block can take minutes."""
OLD_GOAL, NEW_GOAL = (f'Click "{link}". Stop at "Amount due".' for link in ("Invoices", "Billing"))


def invoices_workflow(site: str) -> Json:
    sign_in = (
        'Type "ana" into the user field. Type "{{ word }}" into the word field. Click "Sign in". Stop at "Welcome".'
    )
    extract = {
        "data_extraction_goal": 'Read the number after "Total:" as total.',
        "data_schema": {"type": "object", "properties": {"total": {"type": "integer"}}},
    }
    blocks = [
        {"block_type": "login", "label": "sign_in", "url": f"{site}/", "navigation_goal": sign_in},
        {"block_type": "navigation", "label": "find", "navigation_goal": OLD_GOAL, "max_steps_per_run": 1},
        {"block_type": "extraction", "label": "read", **extract},
    ]
    parameters = [{"parameter_type": "workflow", "key": "word", "workflow_parameter_type": "string"}]
    return {"title": "Invoices", "workflow_definition": {"parameters": parameters, "blocks": blocks}}


async def run(testbed: Testbed, skyvern_id: str) -> Json:
    started = await testbed.ask("/v1/run/workflows", {"workflow_id": skyvern_id, "parameters": {"word": PASSWORD}})
    async with asyncio.timeout(RUN_SECONDS):
        while True:
            state = await testbed.ask(f"/v1/runs/{started['run_id']}")
            if state["status"] not in ("created", "queued", "running"):
                return dict(state)
            await asyncio.sleep(1)


def shows_colour(request: Json, colour: tuple[int, int, int]) -> bool:
    """Return whether the last image in a request to the model has this background colour."""
    image = Image.open(io.BytesIO(seen_files(request)[-1][1])).convert("RGB")
    corner = image.crop((image.width - 40, image.height - 40, image.width - 39, image.height - 39)).tobytes()
    return all(abs(seen - wanted) < 10 for seen, wanted in zip(corner, colour, strict=True))


async def open_live_pages(testbed: Testbed, workflow: Workflow, portal: Portal, partner: Portal) -> None:
    portal.requests.clear()
    opens = [call("open_page", address=url) for url in (f"{portal.url}/help", f"{portal.url}/partner", partner.url)]
    testbed.model.play(*opens, call("search_page", query="owe"), DONE)
    await send(testbed.service, "What does the site say?", workflow_id=workflow.workflow_id, allow_live_pages=True)
    page, redirect, refusal, hits = map(told, testbed.model.requests[-4:])
    expect(f'"address": "{portal.url}/help", "title": "Help"' in page, "a live page has its address and title")
    expect("Click Billing" in page and '<input name="word" type="password">' in page, "and its text and controls")
    expect(shows_colour(testbed.model.requests[-1], BLUE), "and its screenshot")
    expect("Click Billing" in hits, "it can be searched")
    asked = set(portal.requests) - {"GET /favicon.ico"}
    expect(asked == {"GET /help", "GET /partner"}, f"the site saw only GETs, though its page tries to write: {asked}")
    expect(f"another host: 127.0.0.1:{partner.server_port}" in redirect, "of a redirect, the model is told the host")
    expect(refusal.startswith("Not opened") and not partner.requests, "a host that the user did not name gets nothing")
    expect(not testbed.scratch_workflows(), "no scratch workflow is left")


async def fix(testbed: Testbed, failed_id: str, portal: Portal) -> None:
    steps = call("open_page", address=f"{portal.url}/help"), set_field("find", "navigation_goal", NEW_GOAL)
    testbed.model.play(*steps, call("test_run"), DONE)
    allowed = {"allow_live_pages": True, "allow_test_run": True}
    events = await send(testbed.service, "Fix it", workflow_id="", run_id=failed_id, **allowed)
    first, proposal = testbed.model.requests[-4], events[-1].completed.proposal
    opening = told(first)
    expect('"title": "Moved"' in opening and "This page is gone" in opening, "the model gets the page after the click")
    expect(shows_colour(first, RED), "and its screenshot")
    expect(f"{portal.url}/home" in opening and "The goal names Invoices." in opening, "and where and why it clicked")
    expect("Click Billing" in told(testbed.model.requests[-3]), "the live page tells it the fix")
    expect(proposal.verification == Verification.VERIFICATION_TEST_PASSED, "the fix passes its test")
    test = (await testbed.service.activity.GetRun(GetRunRequest(run_id=proposal.test_run_id))).run
    expect(json.loads(test.blocks[-1].output)["extracted_information"] == {"total": 42}, "and extracts the total")
    expect(PASSWORD not in json.dumps(testbed.model.requests), "the model never saw what was typed as the password")


async def replay(testbed: Testbed, workflow: Workflow, run_ids: list[str]) -> None:
    async def verdicts(text: str) -> list[ReplayVerdict.ValueType]:
        request = ReplayRunsRequest(workflow_id=workflow.workflow_id, workflow_yaml=text)
        by_id = {one.run_id: one for one in (await testbed.service.activity.ReplayRuns(request)).report.runs}
        print("".join(f"         {one.reason}\n" for one in by_id.values() if one.reason), end="")
        return [by_id[run_id].verdict for run_id in run_ids]

    for run_id in run_ids:
        await testbed.service.activity.GetRun(GetRunRequest(run_id=run_id))
    same, unknown = ReplayVerdict.REPLAY_VERDICT_SAME, ReplayVerdict.REPLAY_VERDICT_UNKNOWN
    expect(await verdicts(workflow.yaml) == [same, same], "both runs replay as SAME on the untouched workflow")
    changed = workflow.yaml.replace('Click "Invoices"', 'Click "Billing"')
    expect(await verdicts(changed) == [unknown, unknown], "and as UNKNOWN where a goal changed")


async def give_up(testbed: Testbed, portal: Portal) -> None:
    """Check the page of a run that Skyvern terminates, as it does at a dead end when it has steps to spare."""
    blocks = [{"block_type": "navigation", "label": "go", "url": f"{portal.url}/invoices", "navigation_goal": OLD_GOAL}]
    document = invoices_workflow(portal.url)
    document["workflow_definition"]["blocks"] = blocks
    run_id = (await run(testbed, await testbed.create(document)))["run_id"]
    page = (await testbed.service.activity.GetRun(GetRunRequest(run_id=run_id))).run.page
    is_exact = (page.url, page.url_may_be_earlier) == (f"{portal.url}/invoices", False)
    expect(is_exact and "has no Invoices" in page.actions[-1].reasoning, "a block that gave up has its page's address")


async def check(server: SkyvernServer, portal: Portal, partner: Portal) -> None:
    async with open_testbed(server, portal.url, screenshots=True, live_page_private_hosts="127.0.0.1") as testbed:
        skyvern_id = await testbed.create(invoices_workflow(portal.url))
        imported = await testbed.service.workflows.ImportWorkflow(ImportWorkflowRequest(skyvern_workflow_id=skyvern_id))
        await open_live_pages(testbed, imported.workflow, portal, partner)

        good = await run(testbed, skyvern_id)
        expect(good["status"] == "completed", "login, navigation and extraction run to completion")
        portal.redesigned = True
        failed = await run(testbed, skyvern_id)
        expect(failed["status"] == "failed", "after the site has changed, the run fails at its step limit")
        await fix(testbed, failed["run_id"], portal)
        await replay(testbed, imported.workflow, [good["run_id"], failed["run_id"]])
        await give_up(testbed, portal)


def main() -> None:
    portal, partner = Portal(), Portal()
    portal.partner = partner.url
    with (
        serving(portal),
        serving(partner),
        browser_model.BrowserModel.serving() as model_url,
        skyvern_server.running(browser_model.environment(model_url)) as server,
    ):
        asyncio.run(check(server, portal, partner))


if __name__ == "__main__":
    main()
