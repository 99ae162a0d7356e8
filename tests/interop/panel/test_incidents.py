"""Incidents in the lists and on their own page."""

import re

import pytest
from playwright.async_api import expect

from scripts.panel import add_page
from tests.interop.panel.browser import OTHERS
from tests.interop.panel.network import lose_answer
from tests.interop.panel.records import STUCK, fail
from tests.support.access import new_key
from tests.support.account import TEMPLATE, Account, answered, failing
from tests.support.ledger import Ledger, swapped
from tests.support.reruns import INVOICES, Invoices
from tests.support.skyvern import Reading, ago, entry
from tests.support.turns import DONE, WORKFLOW, call, send, set_wait, update
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.v1.workflow_pb2 import PublishWorkflowRequest
from workflow_copilot.workflow import load


async def get(service, incident_id):
    return (await service.activity.GetIncident(pb.GetIncidentRequest(incident_id=incident_id))).incident


@pytest.fixture
async def address(proxy, connected):
    return f"http://{await proxy(connected, change=add_page)}"


async def test_the_list_and_the_page_follow_failures_a_rename_and_a_fix(tab, service, workflow_id, model, relay):
    await expect(tab.region(OTHERS)).to_contain_text("None.")
    incident_id = await fail(service, workflow_id, run_id="first")
    await tab.open("1 failed run", under=OTHERS)
    await fail(service, workflow_id, run_id="second")
    await update(service, workflow_id, WORKFLOW.replace("Report", "Digest"))
    for part in (tab.region(OTHERS), tab.main):
        await expect(part).to_contain_text(re.compile("Digest.*2 failed runs"))
    await expect(tab.region("Incident").get_by_role("listitem").locator("code")).to_have_text(["second", "first"])

    model.play(set_wait(1), DONE)
    await tab.main.get_by_role("link", name="Start a chat about it").click()
    await tab.button("Why do these runs fail? Fix it if you can.").click()
    await expect(tab.region("Needs you")).to_contain_text("Fix waiting")
    await expect(tab.page).to_have_title("(1) Workflow Copilot")
    await tab.button("Accept").click()
    await expect(tab.region(OTHERS)).to_contain_text("Fix accepted")

    relay.down = True
    relay.cut()
    await service.activity.UpdateIncident(
        pb.UpdateIncidentRequest(incident_id=incident_id, state="INCIDENT_STATE_RESOLVED")
    )
    relay.down = False
    await expect(tab.region(OTHERS)).to_contain_text("None.")
    await expect(tab.main.get_by_text("Resolved", exact=True)).to_be_in_viewport()


async def test_a_link_finds_a_chat_that_was_started_later(relay, visit, service, workflow_id, model):
    incident_id = await fail(service, workflow_id)
    links = [f"incident={incident_id}&view=chat", f"workflow={workflow_id}&incident={incident_id}"]
    tabs = [await visit(f"http://{relay.address}/#{link}") for link in links]
    for tab in tabs:
        await tab.settled()
    model.play(DONE)
    await send(service, "What happened?", workflow_id=workflow_id, incident_id=incident_id)
    for tab in tabs:
        await expect(tab.sent).to_have_text(["What happened?"])

    await tab.page.goto(f"http://{relay.address}/#incident=inc_none")
    await expect(tab.alert).to_have_text("This incident was deleted, or the link is wrong.")


async def test_its_page_says_what_went_wrong_what_changed_and_why_its_fix_is_queued(address, visit, connected, skyvern):
    account = await Account.of(connected, skyvern)
    await account.set(draft_fixes=True, daily_fix_limit=0)
    good = account.run(Reading("completed", [entry("pause"), answered({"orders": [1]})]), created_at=ago(minutes=9))
    account.edit_in_skyvern()
    failed = account.run(failing(TEMPLATE, before=[answered({"data": [1]})]))
    incident = await account.incident()
    tab = await visit(f"{address}/#incident={incident.incident_id}")
    page = tab.region("Incident")
    await expect(page.locator(".cause")).to_contain_text(TEMPLATE)
    for words in (
        f"Last good run{good}",
        "The workflow went from version 1 to Skyvern's version 2.",
        "In open, body.orders is gone (list).",
        "One is queued. Today's automatic fixes are used up.",
        failed,
    ):
        await expect(page).to_contain_text(words)
    times = [await time.get_attribute("datetime") for time in await page.locator("dd time").all()]
    assert [time[:19] for time in times] == [at.ToJsonString()[:19] for at in (incident.first_time, incident.last_time)]
    assert await tab.faults_in_every_look() == []


async def test_it_is_muted_reopened_and_resolved_once_by_a_double_click_and_stays_in_sight(tab, service, workflow_id):
    cause = "The page said: " + "<b>we are closed</b> and " * 12 + "that is all"
    incident_id = await fail(service, workflow_id, cause)
    await tab.open("Report", under=OTHERS)
    await expect(tab.main.locator(".cause")).to_have_text(cause)
    assert await tab.main.locator(".cause").evaluate("cause => cause.scrollHeight <= cause.clientHeight")

    for button, state in (("Mute", "Muted"), ("Reopen", "Open"), ("Resolve", "Resolved")):
        box = await tab.button(button).bounding_box()
        await tab.button(button).click()
        await expect(tab.main.get_by_text(state, exact=True)).to_be_visible()
        await expect(tab.main.locator(".head button").last).to_be_enabled()
        await tab.second_click(box)
        await tab.view("Chat and fix")
        await tab.settled()
        assert (await get(service, incident_id)).state == pb.IncidentState.Value(f"INCIDENT_STATE_{state.upper()}")
        await expect(tab.main.get_by_text(state, exact=True)).to_be_in_viewport()
        await expect(tab.lists.locator("[aria-current=true]")).to_be_visible()
        await tab.view("Incident")
    await expect(tab.main).to_contain_text("A person resolved it")
    await expect(tab.lists).to_contain_text("Muted and resolved incidents (1)")
    assert await tab.faults_in_every_look() == []


async def test_wrong_data_stands_beside_the_usual_and_can_be_accepted(relay, visit, service):
    ledger = await Ledger.with_history(service)
    await ledger.reads(swapped)
    tab = await visit(f"http://{relay.address}")
    await tab.open("1 run with wrong data", under=OTHERS)
    await expect(tab.main.locator(".beside").first.locator(".note")).to_have_text(
        ['Latest run: numbers as text such as "$999.99" in every row', 'Usually: codes such as "AA-99999"']
    )
    await tab.main.get_by_text("Is the new data right?").click()
    assert await tab.faults_in_every_look() == []

    await tab.button("Accept the data as right").dblclick()
    await expect(tab.main).to_contain_text("A person said that the data is right")
    await expect(tab.main.get_by_role("button")).to_have_count(0)
    await expect(tab.main).not_to_contain_text("accept it")
    assert not (await ledger.reads(swapped)).anomalies


async def test_one_whose_chat_asks_or_is_paused_needs_a_person_unless_it_is_muted(tab, service, workflow_id, model):
    incident_id = await fail(service, workflow_id)
    model.play(call("ask_user", question="Which table?", options=["Orders", "Bills"]), *STUCK)
    await send(service, workflow_id=workflow_id, incident_id=incident_id)
    await tab.open("Asks a question", under="Needs you")
    await expect(tab.region(OTHERS)).to_contain_text("None.")
    await tab.button("Orders").click()
    await expect(tab.region("Needs you").get_by_role("link")).to_have_text([re.compile("1 failed run Paused")])

    await tab.view("Incident")
    await tab.button("Mute").click()
    await expect(tab.region("Needs you")).to_contain_text("None.")


async def test_an_accepted_fix_needs_a_person_until_it_is_published(address, visit, connected, skyvern, model):
    account = await Account.of(connected, skyvern)
    account.run(failing())
    incident = await account.incident()
    tab = await visit(f"{address}/#incident={incident.incident_id}&view=chat")
    model.play(set_wait(1), DONE)
    await tab.say("Fix it")
    await tab.button("Accept").click()
    await expect(tab.region("Needs you")).to_contain_text("Fix accepted, changes not published")

    await connected.workflows.PublishWorkflow(PublishWorkflowRequest(workflow_id=incident.workflow_id))
    await expect(tab.region(OTHERS).get_by_text("Fix accepted", exact=True)).to_be_visible()


@pytest.fixture
async def invoices(connected, skyvern):
    account = await Invoices.of(connected, skyvern)
    for order in ("A-1", "A-2"):
        account.ran(order)
    await account.opened()
    return account


@pytest.fixture
async def previewed(address, visit, invoices):
    """A tab that shows which of the incident's runs would be started."""
    tab = await visit(f"{address}/#incident={invoices.incident_id}")
    await tab.button("Run again…").click()
    await expect(tab.region("Runs to start again")).to_contain_text("On version 1, which Skyvern runs now: 2 ready.")
    return tab


async def test_run_again_starts_what_was_shown_once_even_if_the_answer_is_lost(previewed, invoices):
    tab = previewed
    await expect(tab.region("Runs to start again")).to_be_focused()
    assert await tab.faults_in_every_look() == [] and not invoices.started
    await lose_answer(tab, "RerunIncident")
    await tab.page.route("**/GetIncident", lambda _: None)  # The tab does not hear of the third run.
    invoices.ran("A-3")
    await invoices.sync()
    await tab.button("Start 2 runs on the real site").dblclick()
    await expect(tab.region("Runs to start again")).to_contain_text("2 started before")
    assert invoices.started == ["A-1", "A-2"]


async def test_a_preview_that_is_old_starts_nothing(previewed, invoices):
    tab, start = previewed, previewed.page.get_by_role("button", name="on the real site")
    invoices.skyvern.save(load(INVOICES.replace("ledger", "other")), invoices.skyvern_id)
    await start.click()
    await expect(tab.alert).to_contain_text("changed in Skyvern")
    await expect(start).to_have_count(0)
    assert not invoices.started

    await tab.button("Run again…").click()
    await expect(tab.region("Runs to start again")).to_contain_text("On Skyvern's version 2")
    first = (await invoices.rerun(validate_only=True))[0].run_id
    await invoices.rerun(run_ids=[first])  # A colleague was quicker.
    await expect(tab.main).to_contain_text("The incident has changed since that preview.")
    await expect(start).to_have_count(0)
    await expect(tab.main).to_contain_text("Runs that were started again: 1 ")

    await tab.button("Run again…").click()
    await tab.button("Start 1 run on the real site").click()
    await expect(tab.region("Runs to start again")).to_contain_text("1 started.")
    assert invoices.started == ["A-1", "A-2"]


async def test_every_run_is_listed_and_one_that_would_write_twice_is_held(address, visit, connected, skyvern):
    invoices = await Invoices.of(connected, skyvern)
    for number in range(7):
        invoices.ran(f"A-{number}", "confirm")
    await invoices.opened("confirm")
    tab = await visit(f"{address}/#incident={invoices.incident_id}")
    await tab.button("Run again…").click()
    preview = tab.region("Runs to start again")
    await expect(preview.get_by_role("listitem")).to_have_text([re.compile("^held.*ledger.test/invoices")] * 7)
    await expect(preview.get_by_role("button")).to_have_count(0)


async def test_run_again_says_why_it_cannot(tab, service, workflow_id):
    await fail(service, workflow_id)
    await tab.open("Report", under=OTHERS)
    await tab.button("Run again…").click()
    await expect(tab.alert).to_have_text("Skyvern does not have this workflow.")

    await tab.page.context.set_extra_http_headers(dict(await new_key(service, "default", "edit")))
    await tab.page.reload()
    await tab.button("Run again…").click()
    await expect(tab.alert).to_contain_text("not allowed")
