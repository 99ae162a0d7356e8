"""A proposal's card shows what Accept would store, and what that would do."""

import re

import pytest
from playwright.async_api import expect

from scripts.panel import add_page
from scripts.panel.service import scripted_demo
from tests.interop.panel.records import THEIRS
from tests.support.replay import SHIPS_NOTHING, with_runs
from tests.support.sketch import block, workflow
from tests.support.skyvern import Reading, entry
from tests.support.turns import (
    DONE,
    TEST,
    call,
    propose,
    run_tested,
    set_wait,
    stored,
    update,
    waiting,
)
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.proposal_pb2 import HoldReason

WAIT_AGAIN = call(
    "replace_text", old="wait_sec: 5", new="wait_sec: 5\n    - {block_type: wait, label: again, wait_sec: 1}"
)
WAITS_ONCE = "cases:\n  - {name: it waits once, expect: {path: [open, pause]}}\n"


async def save_cases(service, workflow_id, yaml, base_revision=0):
    request = UpdateCasesRequest(workflow_id=workflow_id, yaml=yaml, base_revision=base_revision)
    await service.workflows.UpdateCases(request)


async def ask(tab, model, *steps):
    model.play(*steps, DONE, DONE)
    await tab.say("Change it")
    await expect(tab.proposal).to_contain_text("Waiting for you")


async def whole_text(tab):
    """Unfolds the card's whole workflow, and returns its box."""
    await tab.proposal.get_by_text("The whole workflow", exact=True).click()
    return tab.proposal.get_by_label("Proposed workflow")


# Merges


async def test_a_merge_is_shown_before_it_is_accepted_and_after(tab, service, workflow_id, model):
    await ask(tab, model, set_wait(7))
    text = await whole_text(tab)
    await update(service, workflow_id, THEIRS)
    await expect(text).to_have_value(waiting(7, THEIRS))

    await tab.page.route("**/AcceptProposal", lambda _: None)
    latest = THEIRS.replace("Keep that", "Keep those")
    await update(service, workflow_id, latest, base_version=2)
    await expect(tab.proposal).to_contain_text("version 3. This still shows the proposal as it was made")
    await expect(tab.button("Merge and accept")).to_be_disabled()
    await tab.page.unroute("**/AcceptProposal")
    await save_cases(service, workflow_id, WAITS_ONCE)
    await tab.button("Check it again").click()
    await expect(text).to_have_value(waiting(7, latest))
    await expect(tab.proposal).to_contain_text("1 case still passing")
    assert (await stored(service, workflow_id)).version == 3

    await tab.button("Merge and accept").click()
    await expect(tab.proposal).to_contain_text("Accepted as version 4")
    await expect(text).to_have_value((await stored(service, workflow_id)).yaml)
    await expect(tab.proposal).to_contain_text("1 case still passing")
    await expect(tab.proposal).not_to_contain_text("Out of date")


async def test_a_merge_that_the_preview_shows_as_worse_takes_one_click(tab, service, workflow_id, model):
    await ask(tab, model, WAIT_AGAIN)
    await save_cases(service, workflow_id, WAITS_ONCE)
    await update(service, workflow_id, THEIRS)
    await expect(tab.proposal.get_by_role("heading")).to_contain_text("Breaks 1 case")
    await expect(tab.proposal).to_contain_text("Case: it waits once")
    await tab.button("Merge and accept anyway").click()
    await expect(tab.proposal).to_contain_text("Accepted as version 3")
    await expect(tab.alert).to_have_count(0)


async def test_a_merge_that_is_worse_than_its_preview_is_not_accepted(tab, service, workflow_id, model):
    await ask(tab, model, WAIT_AGAIN)
    await update(service, workflow_id, THEIRS)
    await expect(tab.button("Merge and accept")).to_be_enabled()

    async def after_a_new_case(route):
        await save_cases(service, workflow_id, WAITS_ONCE)
        await route.continue_()

    await tab.page.route("**/AcceptProposal", after_a_new_case, times=1)
    await tab.button("Merge and accept").click()
    await expect(tab.alert).to_contain_text("so it was not accepted")
    await expect(tab.proposal).to_contain_text("A merge with later changes made it worse")
    assert (await stored(service, workflow_id)).version == 2
    await tab.button("Accept anyway").click()
    await expect(tab.proposal).to_contain_text("Accepted as version 3")


async def test_a_clash_and_a_failed_preview_each_have_a_next_step(tab, service, workflow_id, model):
    await ask(tab, model, set_wait(7))
    await tab.page.route("**/AcceptProposal", lambda route: route.fulfill(status=403))
    await update(service, workflow_id, waiting(9))
    await expect(tab.proposal).to_contain_text("It could not be checked again. You are not allowed")
    await expect(tab.proposal).to_contain_text("as it was made")
    await tab.page.unroute("**/AcceptProposal")
    await tab.button("Look again").click()
    await expect(tab.proposal).to_contain_text("those changes clash with these")
    await expect(tab.proposal.get_by_role("button")).to_have_text(["Make it again on version 2", "Reject"])
    assert await tab.accessibility_faults() == []

    model.play(set_wait(7), DONE)
    await tab.button("Make it again on version 2").click()
    await expect(tab.proposal.locator(".removed")).to_have_text(["- wait_sec: 9"])
    await expect(tab.page.locator(".proposal").first).to_contain_text("Replaced")
    await tab.button("Reject").click()
    await expect(tab.proposal).to_contain_text("Rejected")
    assert (await stored(service, workflow_id)).yaml == waiting(9)


async def test_cases_that_changed_are_merged_too(tab, service, workflow_id, model):
    await ask(tab, model, call("offer_cases", cases=[{"name": "it ends", "expect": {"path": ["open", "pause"]}}]))
    await save_cases(service, workflow_id, WAITS_ONCE)
    await expect(tab.proposal).to_contain_text("The saved cases have changed. This shows the proposal merged")
    await tab.button("Merge and accept").click()
    await expect(tab.proposal).to_contain_text("Accepted")
    await expect(tab.proposal).to_contain_text("1 case still passing; adds 1 passing case")


async def test_a_turn_that_ends_between_two_reads_leaves_one_proposal_waiting(tab, model, answers):
    model.play(set_wait(7), DONE, set_wait(8), DONE)
    answers.release()
    answers.release()
    await tab.say("Wait longer")
    await expect(tab.button("Accept")).to_be_enabled()
    await tab.say("Longer still")
    await expect(tab.button("Cancel")).to_be_visible()
    other = await tab.another_tab()

    async def once_it_has_ended(route):
        await expect(tab.proposal.locator(".added")).to_have_text(["+ wait_sec: 8"])
        await route.continue_()

    await other.page.route("**/GetTurn", once_it_has_ended)
    async with other.page.expect_request("**/GetTurn"):
        await other.page.reload()
    answers.release()
    answers.release()
    await other.proposal.wait_for()
    assert await other.button("Accept").count() == 1


# Proof


async def test_an_old_replay_says_so_and_can_be_made_again(tab, service, workflow_id, model):
    await ask(tab, model, WAIT_AGAIN)
    await save_cases(service, workflow_id, WAITS_ONCE)
    await expect(tab.proposal).to_contain_text("Any newer runs or cases have not been replayed")
    await tab.button("Check it again").click()
    await expect(tab.proposal.get_by_role("heading")).to_contain_text("Breaks 1 case")
    await expect(tab.button("Accept anyway")).to_be_enabled()


async def test_a_rule_that_is_switched_off_is_not_called_a_case(tab, service, workflow_id, model):
    await save_cases(service, workflow_id, "always: [{name: it waited, after: pause, that: pause_output}]")
    await ask(tab, model, call("edit_workflow", edits=[{"op": "remove_block", "label": "pause"}]))
    await expect(tab.proposal.get_by_role("heading")).to_contain_text("Switches off 1 rule")
    await expect(tab.proposal).to_contain_text("Rule: it waited")


async def test_auto_accept_names_itself_and_says_why_it_holds_one(tab, service, model):
    await with_runs(service)
    await tab.open("Ship new orders")
    await expect(tab.main.get_by_role("heading", name="Ship new orders")).to_be_visible()
    await tab.say("/check")
    await expect(tab.replies).to_have_count(1)
    await tab.idle()
    box = tab.page.get_by_label("Auto-accept")
    await box.click()
    await expect(box).to_be_checked()
    model.play(call("edit_workflow", edits=[{"op": "set_setting", "field": "description", "value": "New"}]), DONE)
    await tab.say("Describe it")
    await expect(tab.proposal).to_contain_text("Accepted as version 2 by auto-accept")

    await ask(tab, model, call("replace_workflow", yaml=SHIPS_NOTHING))
    await expect(tab.proposal.get_by_role("heading")).to_contain_text("Does less in")
    await expect(tab.proposal).to_contain_text("Held for a person: A good run would now skip a write")
    await tab.button("Accept anyway").click()
    await expect(tab.proposal).to_contain_text("Accepted as version 3,")


async def test_each_hold_reason_has_a_sentence_of_its_own(tab, service, workflow_id, model, monkeypatch):
    reasons = [reason for reason in HoldReason.values() if reason]
    monkeypatch.setattr("workflow_copilot.proof.savings.hold_reasons", lambda _: reasons)
    await propose(service, model, workflow_id=workflow_id, auto_accept=True)
    await tab.open("Report")
    await tab.page.reload()
    held = await tab.proposal.locator(".note", has_text="Held for a person").text_content()
    assert len(set(re.findall(r"[A-Z][^.:]+\.", held))) == len(reasons)


class TestOnSkyvern:
    @pytest.fixture
    def service(self, connected):
        return connected

    async def test_a_failed_test_can_be_overruled_and_is_never_hidden(self, tab, service, workflow_id, model, skyvern):
        skyvern.outcomes = [[Reading("failed", [entry("pause", "failed")], "No table")]]
        await run_tested(service, model, set_wait(9), TEST, DONE, DONE, workflow_id=workflow_id)
        await tab.open("Report")
        await tab.page.reload()
        await tab.button("Propose it anyway").click()
        await expect(tab.proposal).to_contain_text(re.compile("Failed its test: .*No table"))
        await ask(tab, model, set_wait(10))
        await expect(tab.proposal).to_contain_text(re.compile("An earlier draft failed a test: .*No table"))
        await expect(tab.button("Accept anyway")).to_be_enabled()

    async def test_a_partial_test_shows_what_it_held_back(self, tab, service, workflow_id, model, skyvern):
        book = block("book", "http_request", method="POST", url="https://books.example/", body={"total": "12.50"})
        await update(service, workflow_id, workflow(book, block("pause"), title="Report"))
        skyvern.outcomes = [[Reading("completed", [entry("pause"), entry("book", block_type="for_loop")])]]
        await run_tested(service, model, workflow_id=workflow_id)
        await tab.open("Report")
        await tab.page.reload()
        await tab.proposal.get_by_text("Passed a partial test").click()
        await expect(tab.proposal.get_by_role("listitem").filter(has_text="held back book")).to_contain_text("12.50")
        await expect(tab.proposal).not_to_contain_text("Passed a full test")


@pytest.mark.usefixtures("browser")
async def test_the_demos_proofs_differ_in_colour_and_words(proxy, visit):
    async with scripted_demo() as demo:
        await demo.settled()
        tab = await visit(f"http://{await proxy(demo, change=lambda config: add_page(config, demo.messages))}")
        await tab.open("Refund returned parcels", under="Needs you")
        await tab.view("Chat and fix")
        await expect(tab.proposal.get_by_role("heading")).to_contain_text("Breaks 1 run")
        await expect(tab.proposal).to_contain_text("Held for a person: The copilot drafted this fix by itself.")
        await expect(tab.button("Accept anyway")).to_be_enabled()
        tags = [tab.proposal.get_by_text(word, exact=True).first for word in ("broken", "fixed")]
        assert len({await tag.evaluate("tag => getComputedStyle(tag).backgroundColor") for tag in tags}) == 2
        await expect(tab.log).to_contain_text("The copilot began this by itself")
        await expect(tab.sent).to_have_count(0)

        await tab.open("Post an invoice to the ledger")
        await tab.button("Make this cheaper to run").wait_for()
        await tab.main.get_by_role("link", name="New chat").click()
        await expect(tab.log).to_contain_text("Describe a change.")
        await tab.button("Use a wrong selector").click()
        await expect(tab.proposal.get_by_role("heading")).to_contain_text("Differs in 2 runs")
        await expect(tab.proposal.locator(".elements").first).to_contain_text(
            re.compile("found <a.*, but the run used <a")
        )
