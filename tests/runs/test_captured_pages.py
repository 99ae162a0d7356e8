"""The pages that code sent come into the stored run and its chain, and reach the model without their secrets."""

import json

import pytest

from tests.support.captured import carrier, kept, recorded, seen
from tests.support.portal import PortalAccount
from tests.support.sketch import block, workflow
from tests.support.skyvern import Reading, entry
from tests.support.turns import DONE, TEST, call, run_tested, send, set_field, told
from workflow_copilot.runs.explain.digest import digest
from workflow_copilot.runs.explain.status import from_facts
from workflow_copilot.v1.activity_pb2 import FallbackReason, GetRunRequest
from workflow_copilot.workflow import apply_edits, parse_edits

KEEP = {"op": "keep_last_page"}
TEXT = workflow(block("read", "code", code="await page.click('#export')\nreturn [1]"))
KEEPING = apply_edits(TEXT, parse_edits([KEEP]))
PASSWORD, CSRF = "plum tree 47", "Zk3x9Qw7Lm2Vb8Rt5Yh1Np6D"
SIGN_IN = (
    f'<input @ type="password" name="word"><input @ type="hidden" name="csrf" value="{CSRF}"><button @>Go</button>'
)
ORDERS = f"<a @>Download</a><p @>Unseen</p><p @>You typed {PASSWORD}</p>"
REASON = "Failed to execute code block. Reason: TimeoutError: Page.click: Timeout 30000ms exceeded."
CLICK = {"action_type": "click", "status": "failed"}
FAILED = entry("read", "failed", "code", failure_reason=REASON, actions=[CLICK], final_url="https://shop.example/")
GOOD = entry("read", block_type="code", output=[1], actions=[{"action_type": "click"}])
KEPT = entry("keep_last_page", block_type="code", actions=kept("<a @>Download</a><p>Unseen</p>"))


async def stored(service, skyvern, text, reading):
    account = await PortalAccount.of(service, skyvern, text)
    run_id = skyvern.add_run(account.skyvern_id, reading)
    return (await service.activity.GetRun(GetRunRequest(run_id=run_id))).run


async def test_a_test_shows_its_pages_masked(connected, model, skyvern):
    entries = [
        seen("fill", SIGN_IN, "https://shop.example/", element=1, value=PASSWORD, is_password=True),
        seen("click", SIGN_IN, "https://shop.example/", element=3),
        seen("end", ORDERS, visible="1 3"),
    ]
    skyvern.outcomes = [[Reading("completed", [entry("read", block_type="code", actions=recorded(*entries))])]]
    steps = set_field("read", "code", "await page.click('a')"), TEST, call("read_pages", page=1), DONE
    proposal = (await run_tested(connected, model, *steps, workflow_yaml=TEXT))[-1].completed.proposal
    result, page = map(told, model.requests[-2:])
    assert '{"page": 2, "block": "read", "address": "https://shop.example/orders", "title": "Orders"}' in result
    assert "Download" in result and "Unseen" not in result
    assert "captured in a test" in page and 'name="word"' in page
    ((saved,),) = skyvern.versions.values()
    assert "copilot_recorder" in json.dumps(saved) and "copilot_recorder" not in str(proposal)
    run = (await connected.activity.GetRun(GetRunRequest(run_id=proposal.test_run_id))).run
    assert not run.blocks[0].output
    assert not any(secret in json.dumps(model.requests) + run.page_html for secret in (PASSWORD, CSRF))


async def test_a_failed_run_has_the_page_that_it_kept(connected, model, skyvern):
    run = await stored(connected, skyvern, KEEPING, Reading("failed", [KEPT, FAILED], REASON))
    assert (run.page.url, run.page.title, len(run.page.actions)) == ("https://shop.example/orders", "Orders", 1)
    assert "Download" in digest(run) and "Unseen" not in digest(run)
    status = from_facts(run, FallbackReason.FALLBACK_REASON_UNSPECIFIED)
    assert "keep_last_page" not in status.next_step and "It finished" not in status.summary
    model.play(call("read_pages", page=1), DONE)
    await send(connected, workflow_id=run.workflow_id, run_id=run.run_id)
    opening, page = map(told, model.requests)
    assert "<a>Download" in opening and "was not kept" not in opening
    assert '"block": "read"' in page and "Download" in page


@pytest.mark.parametrize("html", ["", "<", "<!--", "\0", "<b>" * 5000, "<?xml version='1.0' encoding='utf-16'?>"])
async def test_no_page_keeps_a_run_from_being_read(connected, skyvern, html):
    odd = [carrier({"url": "https://shop.example/", "html": html, "is_cut": False})]
    timeline = [entry("keep_last_page", block_type="code", actions=odd), FAILED]
    assert (await stored(connected, skyvern, KEEPING, Reading("failed", timeline, REASON))).failed_block_label == "read"


async def test_without_that_page_the_edit_is_named(connected, model, skyvern):
    run = await stored(connected, skyvern, TEXT, Reading("failed", [FAILED], REASON))
    assert "keep_last_page" in from_facts(run, FallbackReason.FALLBACK_REASON_UNSPECIFIED).next_step
    model.play(call("search_page", query="Export"), DONE)
    await send(connected, workflow_id=run.workflow_id, run_id=run.run_id)
    assert all("was not kept, so do not guess" in told(request) for request in model.requests)


async def test_code_that_failed_on_no_page_gets_no_such_advice(connected, skyvern):
    failed = entry("read", "failed", "code", failure_reason="KeyError", final_url="about:blank")
    run = await stored(connected, skyvern, TEXT, Reading("failed", [failed], "KeyError"))
    assert "keep_last_page" not in from_facts(run, FallbackReason.FALLBACK_REASON_UNSPECIFIED).next_step


@pytest.mark.parametrize(
    ("text", "timeline", "edit"),
    [(TEXT, [GOOD], KEEP), (KEEPING, [KEPT, GOOD], {"op": "remove_block", "label": "keep_last_page"})],
)
async def test_a_good_run_is_the_same_with_the_block_and_without(connected, model, skyvern, text, timeline, edit):
    run = await stored(connected, skyvern, text, Reading("completed", timeline))
    model.play(call("edit_workflow", edits=[edit]), DONE)
    proposal = (await send(connected, workflow_id=run.workflow_id))[-1].completed.proposal
    assert (proposal.replay.same_count, proposal.hold_reasons, proposal.risks) == (1, [], [])


async def test_it_holds_nothing_beside_an_older_finally_block(connected, model, skyvern):
    tell = block("tell", "http_request", method="POST", url="https://chat.example/")
    edits = [{"op": "add_block", "block": tell}, {"op": "set_setting", "field": "finally_block_label", "value": "tell"}]
    told_it = entry("tell", block_type="http_request", output={"status_code": 200, "body": {}})
    run = await stored(connected, skyvern, apply_edits(TEXT, parse_edits(edits)), Reading("completed", [told_it, GOOD]))
    model.play(call("edit_workflow", edits=[KEEP]), DONE)
    proposal = (await send(connected, workflow_id=run.workflow_id))[-1].completed.proposal
    assert (proposal.replay.changed_count, proposal.hold_reasons) == (1, [])
