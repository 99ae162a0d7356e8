"""Checks, on a real Skyvern server, that a test captures its code's pages and that a failed run keeps its last one.

    python -m conformance.capture

The copilot's model is scripted. It needs `chromium` on PATH, and the extra `browser`.

The code signs in with a stored login, selects, checks, loops and downloads. The test's requests and outputs must be
those of a real run, and eight changes are replayed on its pages. Then a run fails, and its last page must reach the
model.
"""

import asyncio
import json
import re
from typing import Any, ClassVar

from conformance import skyvern_server
from conformance.skyvern_server import SkyvernServer
from conformance.testbed import Handler, Json, Testbed, expect, open_testbed, polling, serving
from tests.support.orders_site import CSRF, PASSWORD, OrdersSite
from tests.support.turns import DONE, call, send, told
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ReplayRunsRequest, Run, RunStatus
from workflow_copilot.v1.proposal_pb2 import Proposal
from workflow_copilot.v1.replay_pb2 import PageSource, ReplayVerdict, RunReplay
from workflow_copilot.v1.workflow_pb2 import ImportWorkflowRequest, Workflow
from workflow_copilot.workflow.document.source import load
from workflow_copilot.workflow.editing import apply_edits, parse_edits

SIGN_IN = """await page.goto("{{ site }}/")
await page.get_by_label("User").fill(login.username)
await page.get_by_label("Word").fill(login.password)
await page.get_by_role("button", name="Sign in").click()
await page.get_by_label("Year").select_option(label="2026")
await page.get_by_label("Paid").check()
await page.get_by_role("button", name="Search").click()
await page.get_by_role("table").wait_for()
return {"numbers": await page.locator("td").all_inner_texts()}
"""
READ = """await page.get_by_role("link", name="{{ current_value }}").click()
total = int(await page.locator("#total").inner_text())
heading = await page.locator("h1").inner_text()
await page.get_by_role("link", name="Back").click()
"""
EXPORT = """async with page.expect_download() as download:
    await page.get_by_role("link", name="Export").click(timeout=4000)
return (await download.value).suggested_filename
"""
REWRITES = [
    ("SAME", "the same calls", "read", "total = int", "total = 0 + int"),
    ("SAME", "a harmless rewrite", "sign_in", 'get_by_label("Word")', 'locator("[type=password]")'),
    ("SAME", "and one in the loop", "read", 'locator("h1")', 'get_by_role("heading")'),
    ("SAME", "and one of the download", "export", 'get_by_role("link", name="Export")', 'locator("a[download]")'),
    ("BROKEN", "a wrong selector", "read", "#total", "#sum"),
    (
        "BROKEN",
        "an element that a style sheet hides",
        "sign_in",
        'get_by_role("button", name="Search")',
        'locator("p")',
    ),
    ("CHANGED", "another option", "sign_in", "2026", "2025"),
    ("CHANGED", "a box left unchecked", "sign_in", 'await page.get_by_label("Paid").check()\n', ""),
]
CODE = {"sign_in": SIGN_IN, "read": READ, "export": EXPORT}
KEEP = {"op": "keep_last_page"}


class Receiver(Handler):
    """Takes Skyvern's webhooks, which come after the finally block and so mark a run's real end."""

    webhooks: ClassVar[dict[str, Json]] = {}

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.webhooks[body["run_id"]] = body
        self.send_response(200)
        self.end_headers()


def code(label: str, text: str, **fields: object) -> Json:
    return {"block_type": "code", "label": label, "code": text, **fields}


def orders_workflow(site: str, credential_id: str) -> Json:
    parameters = [
        {"parameter_type": "workflow", "key": "site", "workflow_parameter_type": "string", "default_value": site},
        {"parameter_type": "credential", "key": "login", "credential_id": credential_id},
    ]
    loop = {"block_type": "for_loop", "label": "each", "loop_variable_reference": "{{ sign_in_output.numbers }}"}
    blocks = [code("sign_in", SIGN_IN, parameter_keys=["login"]), loop | {"loop_blocks": [code("read", READ)]}]
    definition = {"parameters": parameters, "blocks": [*blocks, code("export", EXPORT)]}
    return {"title": "Orders", "workflow_definition": definition}


def edited(text: str, *edits: Json) -> str:
    return apply_edits(text, parse_edits(edits))


def set_code(label: str, text: str) -> Json:
    return {"op": "set", "label": label, "field": "code", "value": text}


async def imported(testbed: Testbed, document: Json) -> Workflow:
    request = ImportWorkflowRequest(skyvern_workflow_id=await testbed.create(document))
    workflow: Workflow = (await testbed.service.workflows.ImportWorkflow(request)).workflow
    return workflow


async def run(testbed: Testbed, workflow: Workflow) -> Run:
    options = {"workflow_id": workflow.skyvern_link.skyvern_workflow_id, "webhook_url": testbed.site}
    run_id = (await testbed.ask("/v1/run/workflows", options))["run_id"]
    async for _ in polling():
        if run_id in Receiver.webhooks:
            break
    return await stored(testbed, run_id)


async def stored(testbed: Testbed, run_id: str) -> Run:
    found: Run = (await testbed.service.activity.GetRun(GetRunRequest(run_id=run_id))).run
    return found


async def turn(testbed: Testbed, workflow: Workflow, *steps: Any, **fields: Any) -> tuple[Proposal, list[str]]:
    """Play the model's steps. Returns the proposal, and what the model was told at first and after each step."""
    count = len(testbed.model.requests)
    testbed.model.play(*steps, DONE)
    events = await send(testbed.service, "Go on", workflow_id=workflow.workflow_id, **fields)
    return events[-1].completed.proposal, list(map(told, testbed.model.requests[count:]))


async def replay(testbed: Testbed, workflow: Workflow, text: str, run_id: str) -> RunReplay:
    request = ReplayRunsRequest(workflow_id=workflow.workflow_id, workflow_yaml=text)
    report = (await testbed.service.activity.ReplayRuns(request)).report
    found = next((one for one in report.runs if one.run_id == run_id), RunReplay())
    print(f"         {found.reason}\n" * bool(found.reason), end="")
    return found


def outputs(run: Run) -> list[tuple[str, str]]:
    """List the outputs of a run's code, without the ids and times of its files."""
    found = [block for block in run.blocks if block.block_type == "code"]
    return [(block.label, re.sub(r"(wr|a)_\d+|\d{4}-[-\d:.T]+", "", block.output)) for block in found]


async def capture(testbed: Testbed, workflow: Workflow, site: OrdersSite, good: Run) -> None:
    requests, site.requests = site.requests, []
    steps = call("test_run"), call("read_pages"), call("read_pages", selector="#total")
    _, (_, result, actions, hits) = await turn(testbed, workflow, *steps, allow_test_run=True)
    expect(result.startswith("The test ran to completion"), "a test with recorders passes")
    test = await stored(testbed, re.findall(r"wr_\d+", result)[0])
    expect(site.requests == requests, "the site gets the same requests as in a real run")
    expect(outputs(test) == outputs(good), "and the blocks have the same outputs")
    expect(f"{site.url}/orders/A-2" in result, "its result lists the pages behind the sign-in")
    expect("Paid" in actions and "orders.csv" in actions and ">30<" in hits, "the model can read and search them")
    for verdict, claim, label, old, new in REWRITES:
        text = edited(workflow.yaml, set_code(label, CODE[label].replace(old, new)))
        found = await replay(testbed, workflow, text, test.run_id)
        is_right = found.verdict == ReplayVerdict.Value(f"REPLAY_VERDICT_{verdict}")
        expect(is_right and found.pages.source == PageSource.PAGE_SOURCE_TEST, f"on those pages, {claim} is {verdict}")


async def keep_last_page(testbed: Testbed, workflow: Workflow, site: OrdersSite) -> None:
    proposal, _ = await turn(testbed, workflow, call("edit_workflow", edits=[KEEP]))
    is_harmless = proposal.replay.same_count == 1 and not (proposal.hold_reasons or proposal.diagnostics)
    expect(is_harmless, "adding the block that keeps the last page is SAME on a good run, and nothing holds it")

    site.export_label = "Download"
    keeping = await imported(testbed, load(edited(workflow.yaml, KEEP)))
    failed = await run(testbed, keeping)
    is_failed = failed.status == RunStatus.RUN_STATUS_FAILED and failed.failed_block_label == "export"
    expect(is_failed and failed.page.title == "Orders", "after a link is renamed, the run fails and has its page")
    timeline = json.dumps(await testbed.ask(f"/v1/runs/{failed.run_id}/timeline"))
    expect(CSRF not in timeline and not failed.blocks[-1].output, "Skyvern has no token of it, and no output")
    fix = set_code("export", EXPORT.replace("Export", "Download"))
    _, (opening, _) = await turn(testbed, keeping, call("edit_workflow", edits=[fix]), run_id=failed.run_id)
    expect('<a href="/export" download>Download' in opening, "the model that debugs it sees the new name")
    found = await replay(testbed, keeping, edited(keeping.yaml, fix), failed.run_id)
    is_seen = found.pages.source == PageSource.PAGE_SOURCE_FAILURE and "Download" in found.reason
    expect(is_seen, "and the fix's selector is tried on that page")


async def with_a_finally_block(testbed: Testbed, site: OrdersSite) -> None:
    opens = f'await page.goto("{site.url}/")\n'
    definition = {"parameters": [], "blocks": [code("opens", f"{opens}return [1]"), code("tidy", "return [2]")]}
    document = {"title": "Tidy", "workflow_definition": definition | {"finally_block_label": "tidy"}}
    good = await run(testbed, await imported(testbed, load(edited(json.dumps(document), KEEP))))
    webhook = Receiver.webhooks[good.run_id]
    sent = {name: webhook["output"][f"{name}_output"] for name in ("opens", "tidy", "keep_last_page")}
    expect(webhook["status"] == "completed", "with an older finally block, a good run still completes")
    expect(sent == {"opens": [1], "tidy": [2], "keep_last_page": None}, "its outputs stay, and the new one is null")
    expect("<form" not in json.dumps(webhook), "its webhook has no page")

    definition["blocks"] = [code("opens", f'{opens}await page.click("#none", timeout=100)')]
    workflow = await imported(testbed, document | {"workflow_definition": definition})
    _, (opening,) = await turn(testbed, workflow, run_id=(await run(testbed, workflow)).run_id)
    expect("keep_last_page" in opening, "where no page was kept, the model is told of the edit")


async def check(server: SkyvernServer, site: OrdersSite, receiver: str) -> None:
    async with open_testbed(server, receiver) as testbed:
        login = {
            "name": "Orders",
            "credential_type": "password",
            "credential": {"username": "ana", "password": PASSWORD},
        }
        credential_id = (await testbed.ask("/v1/credentials", login))["credential_id"]
        workflow = await imported(testbed, orders_workflow(site.url, credential_id))
        good = await run(testbed, workflow)
        expect(good.status == RunStatus.RUN_STATUS_COMPLETED, f"the plain workflow completes {good.error}")
        await capture(testbed, workflow, site, good)
        await keep_last_page(testbed, workflow, site)
        await with_a_finally_block(testbed, site)
        seen = json.dumps(testbed.model.requests)
        expect("plum" not in seen and CSRF not in seen, "the model never saw the password or the site's token")
        leaks = testbed.stored("SELECT 1 FROM actions WHERE action_json LIKE '%plum%'")
        expect(not leaks, "and the stored password is in none of Skyvern's actions")


def main() -> None:
    site = OrdersSite()
    with (
        serving(site),
        Receiver.serving() as receiver,
        skyvern_server.running({"ENABLE_LOCAL_CREDENTIAL_VAULT": "true"}) as server,
    ):
        asyncio.run(check(server, site, receiver))


if __name__ == "__main__":
    main()
