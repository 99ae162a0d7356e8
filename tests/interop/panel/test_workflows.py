"""A workflow's page: its chats, its text and its costs, and adding one."""

import re

import pytest
from playwright.async_api import expect

from scripts.panel import add_page
from tests.interop.panel.network import hold, lose_answer
from tests.interop.panel.records import THEIRS, create, fail
from tests.support.account import Account
from tests.support.costs import TEXT, Shop, click
from tests.support.runs import ran, run_of
from tests.support.turns import DONE, WORKFLOW, propose, send, stored, update, waiting
from workflow_copilot.v1.activity_pb2 import RecordRunRequest
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest, ListWorkflowsRequest


def editor(tab):
    return tab.page.get_by_role("textbox", name="Workflow text")


async def listed(service):
    return (await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows


@pytest.fixture
async def text(tab):
    """The box with the open workflow's text."""
    await tab.view("Text")
    await expect(editor(tab)).to_have_value(WORKFLOW)
    return editor(tab)


async def test_new_renamed_and_deleted_workflows_reach_the_list_and_the_open_page(tab, service, workflow_id):
    links = tab.region("Workflows").get_by_role("listitem")
    await create(service, "Audit")
    await expect(links).to_have_text(["Audit", "Report"])
    await update(service, workflow_id, WORKFLOW.replace("Report", "Accounts"))
    await expect(links).to_have_text(["Accounts", "Audit"])
    await expect(tab.main.locator(".head")).to_contain_text("AccountsVersion 2")

    await tab.box.fill("Half a thought")
    await tab.view("Text")
    await editor(tab).fill(waiting(7))
    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    await expect(links).to_have_text(["Audit"])
    await expect(tab.page.get_by_label("Your unsent message")).to_have_value("Half a thought")
    await expect(tab.page.get_by_label("Your unsaved text")).to_have_value(waiting(7))
    await expect(tab.alert).to_have_text("This workflow was deleted, or the link is wrong.")
    assert await tab.faults_in_every_look() == []


async def test_the_text_is_copied_and_an_edit_outlasts_a_reload_and_a_lost_answer(tab, text, service, workflow_id):
    await tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await tab.button("Copy").click()
    await expect(tab.main).to_contain_text("Copied.")
    assert await tab.page.evaluate("navigator.clipboard.readText()") == WORKFLOW

    await text.fill(waiting(7))
    await tab.view("Costs")
    await expect(tab.main).to_contain_text("No run of this workflow is stored")
    await tab.page.reload()
    await tab.view("Text (not saved)")
    await expect(text).to_have_value(waiting(7))
    await lose_answer(tab, "UpdateWorkflow")
    await tab.button("Save").dblclick()
    await expect(tab.main).to_contain_text("It has no errors or warnings.")
    workflow = await stored(service, workflow_id)
    assert (workflow.version, workflow.yaml) == (2, waiting(7))
    await text.fill(waiting(8))
    await expect(tab.button("Save")).to_be_enabled()
    await expect(tab.alert).to_have_count(0)


async def test_newer_work_is_replaced_only_after_it_was_shown(tab, text, service, workflow_id):
    await text.fill(waiting(7))
    held = await hold(tab, "UpdateWorkflow")
    await tab.button("Save").click()
    route = await held()
    await update(service, workflow_id, THEIRS)
    await route.continue_()
    await expect(tab.alert).to_contain_text("nothing was stored")
    await expect(tab.main.locator(".added")).to_have_text(["+# Keep that comment."])
    await expect(tab.button("Save")).to_be_disabled()
    assert await tab.faults_in_every_look() == []

    await tab.button("Let my text replace version 2").click()
    await update(service, workflow_id, waiting(9, THEIRS), base_version=2)
    await expect(tab.main.locator(".added")).to_have_text(["+ wait_sec: 9"])
    await expect(tab.button("Save")).to_be_disabled()
    await tab.button("Let my text replace version 3").click()
    await tab.button("Save").click()
    await expect(tab.main).to_contain_text("Version 4, stored")
    assert (await stored(service, workflow_id)).yaml == waiting(7)


async def test_what_is_typed_during_a_save_is_an_edit_of_the_new_version(tab, text, service, workflow_id):
    await text.fill(waiting(7))
    held = await hold(tab, "UpdateWorkflow")
    await tab.button("Save").click()
    route = await held()
    await text.fill(waiting(78))
    await route.continue_()
    await expect(tab.main).to_contain_text("Version 2, stored")
    await tab.button("Save").click()
    await expect(tab.main).to_contain_text("Version 3, stored")
    assert [(await stored(service, workflow_id, version)).yaml for version in (2, 3)] == [waiting(7), waiting(78)]


async def test_line_ends_and_a_byte_order_mark_stay_where_nothing_was_edited(tab, service):
    texts = {"Windows": "\ufeff" + WORKFLOW.replace("\n", "\r\n"), "Mixed": WORKFLOW.replace("\n", "\r\n", 3)}
    for (title, text), line_end in zip(texts.items(), ("\r\n", "\n"), strict=True):
        workflow_id = await create(service, title, text)
        await tab.open(title)
        await expect(tab.main.get_by_role("heading", name=title)).to_be_visible()
        await tab.view("Text")
        await expect(editor(tab)).to_have_value(re.compile(title))
        for key in ("Control+End", "ArrowLeft", "0", "Enter", "#"):
            await editor(tab).press(key)
        await tab.button("Save").click()
        await expect(tab.main).to_contain_text("Version 2, stored")
        assert (await stored(service, workflow_id)).yaml == waiting(f"50{line_end}#", text.replace("Report", title))


async def test_a_paste_with_a_syntax_error_is_stored_only_on_request(tab, service):
    await tab.lists.get_by_role("link", name="Add a workflow").click()
    await editor(tab).fill("title: Broken\nworkflow_definition: [\n")
    await tab.page.reload()
    await tab.button("Add workflow").dblclick()
    await expect(tab.alert).to_have_text("It was not stored, since it had 1 error.")
    await expect(tab.main.get_by_text("Error, line")).to_be_in_viewport()
    await tab.second_click(await tab.button("Store it with its errors").bounding_box())
    assert await tab.faults_in_every_look() == [] and len(await listed(service)) == 1

    await tab.button("Store it with its errors").click()
    await expect(tab.main.get_by_role("heading", name="Broken")).to_be_focused()
    await tab.view("Text")
    await expect(tab.main.get_by_text("Error, line")).to_be_visible()


async def test_a_double_click_a_lost_answer_or_typing_on_adds_one_workflow(tab, service):
    await tab.lists.get_by_role("link", name="Add a workflow").click()
    await editor(tab).fill(WORKFLOW.replace("Report", "Second"))
    await lose_answer(tab, "CreateWorkflow")
    await tab.button("Add workflow").dblclick()
    await expect(tab.main.get_by_role("heading", name="Second")).to_be_visible()

    await tab.lists.get_by_role("link", name="Add a workflow").click()
    await expect(editor(tab)).to_have_value("")
    await editor(tab).fill(third := WORKFLOW.replace("Report", "Third"))
    held = await hold(tab, "ConvertYaml")
    await tab.button("Add workflow").click()
    route = await held()
    await editor(tab).fill(third + "unchecked: [")
    await route.continue_()
    await expect(tab.button("Save")).to_be_enabled()
    await expect(editor(tab)).to_have_value(third + "unchecked: [")
    workflows = {one.title: one.workflow_id for one in await listed(service)}
    assert len(await listed(service)) == 3 and (await stored(service, workflows["Third"])).yaml == third


async def test_it_opens_the_latest_chat_that_is_no_incidents_and_reaches_the_others(
    relay, visit, service, workflow_id, model
):
    await propose(service, model, message="The earliest", workflow_id=workflow_id)
    model.play(DONE, DONE)
    await send(service, "The latest", workflow_id=workflow_id)
    await send(service, "Of the incident", workflow_id=workflow_id, incident_id=await fail(service, workflow_id))
    tab = await visit(f"http://{relay.address}/#workflow={workflow_id}&view=unknown")
    await expect(tab.sent).to_have_text(["The latest"])

    await tab.view("All chats (3)")
    chats = tab.region("All chats").get_by_role("link")
    order = ["The earliest.*Proposal waiting", "Of the incident.*An incident's chat", "The latest"]
    await expect(chats).to_have_text([re.compile(words) for words in order])
    assert await tab.faults_in_every_look() == []
    await chats.nth(1).click()
    await expect(tab.main).to_contain_text("1 failed run")
    await tab.page.go_back()
    await chats.first.click()
    await expect(tab.main.get_by_role("heading", name="Report")).to_be_focused()
    await tab.button("Accept").click()
    await expect(tab.proposal).to_contain_text("Accepted as version 2")


async def test_costs_by_block_have_skyverns_steps_and_tokens(proxy, visit, connected, skyvern):
    shop = await Shop.of(Account(connected, skyvern))
    shop.run(shop.task("find", click("Orders"), tokens=(1200, 300), seconds=12), shop.block("post", "http_request"))
    await shop.account.sync()
    tab = await visit(f"http://{await proxy(connected, change=add_page)}/#workflow={shop.workflow_id}&view=costs")
    await expect(tab.main.get_by_role("row", name=re.compile("^find")).get_by_role("cell")).to_have_text(
        ["12", "2", "1,500"]
    )
    assert await tab.faults_in_every_look() == []


async def test_costs_without_skyvern_are_what_the_runs_hold(relay, visit, service):
    workflow_id = await create(service, text=TEXT)
    block = ran("find", block_type="navigation", start_time={"seconds": 100}, end_time={"seconds": 107})
    run = run_of(block, status="completed", error="", workflow_id=workflow_id)
    await service.activity.RecordRun(RecordRunRequest(run=run))
    tab = await visit(f"http://{relay.address}/#workflow={workflow_id}&view=costs")
    figures = tab.main.get_by_role("row", name=re.compile("^find")).get_by_role("cell")
    await expect(figures).to_have_text(["7", "\N{EN DASH}", "\N{EN DASH}"])
