"""Every state of a chat and of an incident: in a second tab, after a reload, after a lost connection, and for axe.

With PANEL_SCREENSHOTS set to a folder, a picture of each state is saved there, light and dark, wide and narrow.
"""

import contextlib
import os
import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.interop.panel.browser import until
from tests.support.account import TEMPLATE, Account, failing
from tests.support.relay import Relay
from tests.support.replay import EITHER_LIST, NEW_LIST, ORDERS, changed, with_runs
from tests.support.turns import DONE, HANG, call, send, set_field, set_wait, update
from workflow_copilot.testing import Step
from workflow_copilot.v1.copilot_pb2 import DeleteChatRequest

SCREENSHOTS = os.environ.get("PANEL_SCREENSHOTS")
TYPED = "Half a thought"
SHOWN = """() => [
  ...document.body.innerText.split("\\n"),
  ...[...document.querySelectorAll("[role=log] button:enabled")].map((button) => `Offered: ${button.innerText}`),
]"""
IS_AT_ITS_END = """() => [...document.querySelectorAll(".log")]
  .every((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2)"""


@pytest.fixture
async def service(connected):
    return connected


async def show_the_same(first, *others):
    """Wait until the tabs have the same words, lists and banner included, and offer the same choices."""
    seen = []

    async def agree():
        seen[:] = [await tab.page.evaluate(SHOWN) for tab in (first, *others)]
        return all(one == seen[0] for one in seen) and "Loading…" not in seen[0]

    with contextlib.suppress(AssertionError):
        await until(agree)
    assert seen[1:] == [seen[0]] * len(others)
    assert "Loading…" not in seen[0]


async def inspect(tab, name):
    async def on_each(look):
        await tab.page.wait_for_function(IS_AT_ITS_END)
        if SCREENSHOTS:
            await tab.page.screenshot(path=Path(SCREENSHOTS, f"{name.replace(' ', '-')}.{look}.png"))

    assert await tab.faults_in_every_look(on_each) == [], name


@contextlib.asynccontextmanager
async def disconnected(tab, relay):
    relay.down = True
    relay.cut()
    await expect(tab.banner).to_contain_text("Reconnecting")
    yield
    await expect(tab.banner).to_contain_text("Reconnecting")
    relay.down = False


@pytest.fixture
async def walk(relay, visit):
    """`await walk(address)` returns the tab that acts, and `state`, whose block leads to the next state.

    Two more tabs are open all along. One loses its connection during each block. The other is reloaded after it.
    """
    async with Relay(relay.address) as weak_link:

        async def begin(address):
            first = await visit(f"http://{relay.address}/#{address}", "ana")
            second, lost = await first.another_tab(), await visit(f"http://{weak_link.address}/#{address}", "ana")
            await show_the_same(first, second, lost)

            @contextlib.asynccontextmanager
            async def state(name):
                async with disconnected(lost, weak_link):
                    if has_box := await lost.box.count():
                        await lost.box.fill(f"{TYPED} on {name}")
                    yield
                await show_the_same(first, second)
                await second.page.reload()
                await inspect(first, name)
                await show_the_same(first, second, lost)
                if has_box:
                    await expect(lost.box).to_have_value(f"{TYPED} on {name}")

            return first, state

        yield begin


async def chat_about(service, model, workflow_id):
    """Start a chat, and return its id."""
    model.play(Step(text="Hello. What should change?"))
    return (await send(service, "Hello", workflow_id=workflow_id, metadata=[("x-actor", "ana")]))[0].chat_id


async def test_a_new_chat_and_a_message_on_its_way(tab, relay, model):
    """The service has nothing of these two states, so another tab shows the chat once the message is stored."""
    second = await tab.another_tab()
    await expect(tab.log).to_contain_text("Describe a change.")
    await show_the_same(tab, second)
    await inspect(tab, "new")
    await tab.page.reload()
    await show_the_same(tab, second)
    async with disconnected(tab, relay):
        await tab.box.fill(TYPED)
        await inspect(tab, "disconnected")
    await show_the_same(tab, second)
    await expect(tab.box).to_have_value(TYPED)

    model.play(DONE)
    await tab.page.route("**/SendMessage", lambda _: None)
    await tab.box.press("Enter")
    await expect(tab.sent).to_have_text([TYPED])
    await inspect(tab, "sending")
    await tab.page.reload()
    await expect(tab.sent).to_have_text([TYPED])
    await expect(second.sent).to_have_count(0)
    async with disconnected(tab, relay):
        await tab.page.unroute("**/SendMessage")
        await expect(tab.sent).to_have_text([TYPED])
    await expect(second.replies).to_have_text(["Done."])
    await show_the_same(tab, second)
    assert len(model.requests) == 1


async def test_each_state_of_a_turn(walk, service, workflow_id, model):
    tab, state = await walk(f"workflow={workflow_id}&chat={await chat_about(service, model, workflow_id)}")

    async with state("running"):
        model.play(set_wait(7, "First I will lengthen the wait."), HANG)
        await tab.say("Wait longer")
        await expect(tab.replies.last).to_have_text(HANG.text)
        await expect(tab.region("Draft").locator(".added")).to_have_text(["+ wait_sec: 7"])

    async with state("steered"):
        await tab.say("And be brief")
        await expect(tab.log).to_contain_text("Not read yet")

    async with state("cancelled"):
        await tab.button("Cancel").click()
        await expect(tab.log).to_contain_text("Stopped.")

    async with state("question"):
        model.play(call("ask_user", question="How long should it wait?", options=["A minute", "An hour"]))
        await tab.say("Ask me first")
        await expect(tab.button("An hour")).to_be_enabled()

    async with state("paused"):
        model.play(*[set_wait(0)] * 3)
        await tab.button("An hour").click()
        await expect(tab.button("Continue")).to_be_enabled()

    async with state("retryable error"):
        model.script = lambda _: Step(status=529)
        await tab.button("Continue").click()
        await expect(tab.button("Try again")).to_be_enabled()

    async with state("reply"):
        model.play(set_wait(5), Step(text="The wait is right as it is."))
        await tab.button("Try again").click()
        await expect(tab.replies.last).to_have_text("The wait is right as it is.")
        await expect(tab.button("Cancel")).to_have_count(0)

    async with state("lasting error"):
        model.play(Step(status=401))
        await tab.say("And now?")
        await expect(tab.log).to_contain_text("credentials")
        await expect(tab.button("Try again")).to_have_count(0)


async def test_each_state_of_a_proposal(walk, service, model):
    workflow_id = await with_runs(service)
    chat_id = await chat_about(service, model, workflow_id)
    tab, state = await walk(f"workflow={workflow_id}&chat={chat_id}")

    async def propose(message, reference):
        insists = Step(text="I have left it so.")  # The model is asked again if its edit does harm.
        model.play(set_field("each_order", "loop_variable_reference", reference), DONE, insists)
        await tab.say(message)
        await expect(tab.proposal.locator(".added")).to_have_text([re.compile(f": {re.escape(reference)}$")])

    async with state("harmful"):
        await propose("Read the new format", NEW_LIST)
        await expect(tab.button("Accept anyway")).to_be_enabled()

    async with state("replaced"):
        await propose("Read the items", "list_orders_output.body.items_to_ship")
        await expect(tab.page.locator(".proposal").first).to_contain_text("Replaced")

    async with state("rejected"):
        await tab.button("Reject").click()
        await expect(tab.proposal).to_contain_text("Rejected by ana")

    async with state("proposal waiting"):
        await propose("Take both formats", EITHER_LIST)
        await expect(tab.button("Accept")).to_be_enabled()

    async with state("clash"):
        await update(service, workflow_id, changed(ORDERS, {"body.orders": "body.open_orders"}))
        await expect(tab.button("Make it again on version 2")).to_be_enabled()

    async with state("merged preview"):
        await update(service, workflow_id, changed(ORDERS, {"title: ": "title: Daily, "}), 2)
        await expect(tab.button("Merge and accept")).to_be_enabled()

    async with state("accepted"):
        await tab.button("Merge and accept").click()
        await expect(tab.proposal).to_contain_text("Accepted as version 4 by ana")

    async with state("chat deleted"):
        await service.copilot.DeleteChat(DeleteChatRequest(chat_id=chat_id))
        await expect(tab.alert).to_contain_text("This chat was deleted")


async def test_each_state_of_an_incident(walk, service, skyvern, model):
    account = await Account.of(service, skyvern)
    account.run(failing(TEMPLATE))
    await account.sync()
    (incident,) = await account.incidents()
    tab, state = await walk(f"incident={incident.incident_id}")

    async with state("incident open"):
        account.run(failing(TEMPLATE))
        await account.sync()
        await expect(tab.main).to_contain_text("2 failed runs")

    async with state("incident queued"):
        await account.set(draft_fixes=True, daily_fix_limit=0)
        await account.put_in(incident, "RESOLVED")
        account.run(failing(TEMPLATE))  # It reopens the incident, which calls for a fix.
        await account.sync(explain=True)
        await expect(tab.main).to_contain_text("Today's automatic fixes are used up.")

    async with state("incident fix waiting"):
        model.play(set_wait(7), DONE)
        await account.set(daily_fix_limit=1)
        await expect(tab.region("Needs you")).to_contain_text("Fix waiting")

    async with state("incident muted"):
        await tab.button("Mute").click()
        await expect(tab.main.get_by_text("Muted", exact=True)).to_be_visible()

    async with state("incident resolved"):
        await tab.button("Resolve").click()
        await expect(tab.main.get_by_text("Resolved", exact=True)).to_be_visible()
