"""Long lists, by keyboard and in a narrow window."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.interop.panel.records import create, fail
from tests.support.turns import DONE, WORKFLOW, call, propose, send

MOST_PRESSES = 14


async def shops(service, count):
    """Returns the ids of "Shop 1" and so on."""
    return [await create(service, f"Shop {number + 1}") for number in range(count)]


async def tab_to(tab, target):
    """Returns how many presses it took."""
    await expect(target).to_be_enabled()
    for presses in range(60):
        if await target.evaluate("target => target === document.activeElement"):
            return presses
        await tab.page.keyboard.press("Tab")
    raise AssertionError("The keyboard does not reach it.")


@pytest.fixture
async def busy(relay, visit, service, model):
    """The home page with 60 workflows and 100 incidents, of which the oldest has a fix waiting."""
    workflow_ids = await shops(service, 60)
    incident_id = await fail(service, workflow_ids[-1])
    await propose(service, model, workflow_id=workflow_ids[-1], incident_id=incident_id)
    for number in range(99):
        await fail(service, workflow_ids[number % 59], "It was closed" if number < 59 else "It was empty")
    tab = await visit(f"http://{relay.address}")
    await expect(tab.lists.get_by_role("heading")).to_have_text(
        ["Needs you (1)", "Other open incidents (99)", "Workflows (60)"]
    )
    return tab


async def test_a_waiting_fix_is_a_few_keys_away(busy):
    tab = busy
    assert await tab.faults_in_every_look() == []
    presses = await tab_to(tab, tab.region("Needs you").get_by_role("link", name="Shop 60"))
    await tab.page.keyboard.press("Enter")
    await expect(tab.main.get_by_role("heading", name="Shop 60")).to_be_focused()
    presses += await tab_to(tab, tab.button("Accept"))
    await tab.page.keyboard.press("Enter")
    await expect(tab.proposal).to_contain_text("Accepted as version 2")
    assert presses + 2 <= MOST_PRESSES

    await expect(tab.region("Needs you")).to_contain_text("None.")
    await tab.page.go_back()
    await expect(tab.lists).to_be_focused()  # The entry that was opened has gone.


async def test_a_narrow_window_shows_the_chat_at_once_and_goes_back_to_the_same_place(busy):
    tab = busy
    await tab.button("Show 48 more").click()
    entry = tab.region("Workflows").get_by_role("link", name="Shop 41")
    for width, go_back in (
        (380, tab.page.go_back),
        (320, tab.page.get_by_role("link", name="← Lists (1 for you)").click),
    ):
        await tab.page.set_viewport_size({"width": width, "height": 640})
        await entry.scroll_into_view_if_needed()
        place = await entry.bounding_box()
        await entry.click()
        for part in (tab.box, tab.button("Send"), tab.page.get_by_role("link", name="Lists")):
            await expect(part).to_be_in_viewport(ratio=1)
        assert await tab.too_wide() == []
        await go_back()
        await expect(entry).to_be_focused()
        assert await entry.bounding_box() == place

    await tab.open("Shop 60", under="Needs you")
    await expect(tab.button("Accept")).to_be_in_viewport(ratio=1)
    assert (await tab.log.bounding_box())["height"] > 640 / 3


async def test_600_workflows_are_in_natural_order_and_can_be_found(relay, visit, service):
    workflow_ids = await shops(service, 600)
    await create(service, "Café")
    tab = await visit(f"http://{relay.address}/#workflow={workflow_ids[399]}")
    links, search = (
        tab.region("Workflows").get_by_role("listitem").get_by_role("link"),
        tab.lists.get_by_role("searchbox"),
    )
    await expect(links).to_have_text(["Café", *(f"Shop {number}" for number in (*range(1, 12), 400))])
    await expect(links.last).to_have_attribute("aria-current", "true")

    for button, first_new in (("Show more (588 left)", 12), ("Show more (388 left)", 212), ("Show 189 more", 412)):
        await tab.button(button).press("Enter")
        await expect(tab.lists.get_by_role("link", name=f"Shop {first_new}", exact=True)).to_be_focused()

    found = {
        "CAFE": ["Café"],
        "77 shop": [f"Shop {n}77" for n in ("", 1, 2, 3, 4, 5)],
        workflow_ids[8]: ["Shop 9"],
        "zoo": [],
    }
    for words, titles in found.items():
        await search.fill(words)
        await expect(tab.region("Workflows").get_by_role("heading")).to_have_text(f"Workflows ({len(titles)})")
        await expect(links).to_have_text(titles)
    await search.fill("shop 59")
    for _ in range(2):  # The second time, it is open already.
        await search.press("Enter")
        await expect(tab.main.get_by_role("heading", name="Shop 59", exact=True)).to_be_focused()
    await tab.page.go_back()
    await expect(tab.main.get_by_role("heading", name="Shop 400")).to_be_focused()


async def test_of_100_chats_those_that_wait_come_first_and_any_can_be_found(relay, visit, service, workflow_id, model):
    await propose(service, model, message="The first", workflow_id=workflow_id)
    for number in range(99):
        await send(service, f"/check {number}", workflow_id=workflow_id)
    tab = await visit(f"http://{relay.address}/#workflow={workflow_id}&view=chats")
    await expect(tab.main).to_contain_text("All chats (100)")
    chats = tab.region("All chats").get_by_role("link")
    await expect(chats).to_have_count(20)
    await expect(chats.first).to_have_text(re.compile("The first.*Proposal waiting"))
    await tab.page.get_by_label("Search chats").fill("check 42")
    await expect(chats).to_have_count(1)
    await tab.page.keyboard.press("Enter")
    await expect(tab.sent).to_have_text(["/check 42"])
    await expect(tab.main.get_by_role("heading", name="Report")).to_be_focused()


async def test_nothing_is_counted_until_it_has_been_read(relay, visit):
    tab = await visit(f"http://{relay.address}")
    await tab.page.route("**/ListIncidents", lambda route: route.fulfill(status=403))
    await tab.page.reload()
    await expect(tab.region("Needs you").get_by_role("alert")).to_contain_text("not allowed")
    await expect(tab.lists.get_by_role("heading")).to_have_text(["Needs you", "Other open incidents", "Workflows (0)"])


async def test_by_keyboard_in_a_narrow_window_text_stays_text(relay, visit, model):
    markup = "<img src=x><b>bold</b> [link](/x) " + "long" * 30
    ask = call("ask_user", question=markup, options=[markup, "No"])
    model.play(
        ask, call("edit_workflow", markup, edits=[{"op": "set_setting", "field": "description", "value": markup}]), DONE
    )
    tab = await visit(f"http://{relay.address}")
    await tab.page.set_viewport_size({"width": 320, "height": 640})

    async def press(target, typed=""):
        await tab_to(tab, target)
        await tab.page.keyboard.insert_text(typed)
        await tab.page.keyboard.press("Enter")

    await press(tab.lists.get_by_role("link", name="Add a workflow"))
    await press(tab.page.get_by_label("Workflow text"), WORKFLOW.replace("Report", json.dumps(markup)))
    await press(tab.button("Add workflow"))
    await expect(tab.main.get_by_role("heading", level=2)).to_have_text(markup)
    await tab.settled()
    await press(tab.box, markup)
    await press(tab.button(markup))
    await press(tab.button("Accept"))
    await expect(tab.proposal).to_contain_text("Accepted")

    await expect(tab.sent).to_have_text([markup, markup])
    assert await tab.page.locator("img, b, a[href='/x']").count() == 0
    assert await tab.too_wide() == []
    await press(tab.page.get_by_role("link", name="Lists"))
    await expect(tab.region("Workflows")).to_contain_text(markup)
    assert await tab.too_wide() == []
