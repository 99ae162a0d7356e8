"""What was typed is neither lost nor stored twice when one mishap follows another."""

import pytest
from playwright.async_api import expect

from tests.interop.panel.browser import OTHERS, Tab, until
from tests.interop.panel.network import hold
from tests.interop.panel.records import fail, stored_messages
from tests.support.turns import DONE, HANG, call, send, told
from workflow_copilot.v1.activity_pb2 import DeleteRunRequest
from workflow_copilot.v1.copilot_pb2 import DeleteChatRequest


async def say_unconfirmed(tab, text, rpc="SendMessage"):
    """The message comes back to its box. The function that is returned lets it arrive after all."""
    requests = []

    async def refuse(route):
        requests.append(route.request)
        await route.fulfill(status=401)

    await tab.page.route(f"**/{rpc}", refuse, times=1)
    await tab.say(text)
    await expect(tab.alert).to_contain_text("Sign in")

    async def arrive():
        await tab.page.evaluate(
            "([url, headers, body]) => fetch(url, {method: 'POST', headers, body: new Uint8Array(body)})",
            [requests[0].url, requests[0].headers, list(requests[0].post_data_buffer)],
        )

    return arrive


@pytest.mark.parametrize(("first", "rpc"), [(DONE, "SendMessage"), (HANG, "SteerTurn")], ids=["message", "steering"])
async def test_a_message_that_arrives_after_it_came_back_leaves_the_box(tab, model, first, rpc):
    model.play(first, DONE)
    await tab.say("Hello")
    await expect(tab.replies).to_have_text([first.text])
    await expect(tab.button("Steer" if first is HANG else "Send")).to_be_visible()
    arrive = await say_unconfirmed(tab, "Only once", rpc)
    await tab.box.fill("Only once\nAnd more")
    await arrive()
    await expect(tab.box).to_have_value("And more")
    await expect(tab.sent).to_have_text(["Hello", "Only once"])
    await expect(tab.alert).to_have_count(0)
    await expect(tab.lists.get_by_text("Not sent")).to_have_count(0)


async def test_a_reworded_message_stays_when_the_first_arrives(tab, model):
    model.play(DONE, DONE)
    await tab.say("Hello")
    await expect(tab.replies).to_have_text(["Done."])
    await tab.idle()
    arrive = await say_unconfirmed(tab, "Wait 1")
    await tab.box.fill("Wait 15")
    await arrive()
    await expect(tab.alert).to_contain_text("did arrive")
    await expect(tab.box).to_have_value("Wait 15")


async def test_only_what_was_added_is_left_of_a_message_that_had_started_a_chat(tab, service, model):
    model.play(DONE)
    await tab.attach("orders.csv", b"A17")
    arrive = await say_unconfirmed(tab, "Only once")
    await arrive()
    await tab.say("Only once\nAnd more")
    await expect(tab.alert).to_contain_text("did arrive")
    await expect(tab.box).to_have_value("And more")
    await expect(tab.button("Remove orders.csv")).to_have_count(0)
    assert await stored_messages(service) == [["Only once"]]


async def test_an_option_does_not_make_the_box_forget_that_its_text_may_be_stored(tab, model):
    model.play(call("ask_user", question="How?", options=["By post"]), DONE)
    await tab.say("Hello")
    await expect(tab.button("By post")).to_be_enabled()
    arrive = await say_unconfirmed(tab, "By hand")
    sent = await hold(tab, "SendMessage")
    await tab.button("By post").click()
    route = await sent()
    await arrive()
    await route.continue_()
    await expect(tab.sent).to_have_text(["Hello", "By hand"])
    await expect(tab.box).to_have_value("")


async def test_a_duplicated_tab_keeps_a_file_that_the_original_removes(tab, model):
    model.play(DONE)
    await tab.attach("orders.csv", b"A17")
    async with tab.page.expect_popup() as opened:
        await tab.page.evaluate("void open(location.href)")
    duplicate = Tab(await opened.value)
    await duplicate.settled()
    await tab.button("Remove orders.csv").click()
    await duplicate.say("Use it")
    await expect(duplicate.replies).to_have_text(["Done."])
    assert "A17" in told(model.requests[0])
    await until(duplicate.keeps_nothing)


async def test_text_for_a_deleted_chat_can_start_a_new_one(tab, service, workflow_id, model):
    model.play(DONE, DONE)
    chat_id = (await send(service, workflow_id=workflow_id))[0].chat_id
    await expect(tab.replies).to_have_text(["Done."])
    await tab.box.fill("Still wanted")
    await service.copilot.DeleteChat(DeleteChatRequest(chat_id=chat_id))
    await tab.button("Send as a new chat").click()
    await expect(tab.replies).to_have_text(["Done."])
    await until(tab.keeps_nothing)
    assert await stored_messages(service) == [["Still wanted"]]


async def test_text_for_a_deleted_incident_is_listed(tab, service, workflow_id):
    await fail(service, workflow_id, run_id="run-1")
    await tab.open("Report", under=OTHERS)
    await tab.view("Chat and fix")
    await tab.box.fill("For the incident")
    await tab.open("Report")
    await service.activity.DeleteRun(DeleteRunRequest(run_id="run-1"))
    await tab.lists.get_by_role("link", name="Not sent").click()
    await expect(tab.page.get_by_label("Your unsent message")).to_have_value("For the incident")


async def test_text_follows_a_chat_that_turns_out_to_be_an_incidents(tab, service, workflow_id, model):
    model.play(DONE)
    incident_id = await fail(service, workflow_id)
    chat_id = (await send(service, workflow_id=workflow_id, incident_id=incident_id))[0].chat_id
    await tab.page.route("**/ListChats", lambda route: route.abort())
    await tab.page.goto(f"{tab.page.url.partition('#')[0]}#workflow={workflow_id}&chat={chat_id}")
    await tab.page.reload()
    await tab.box.fill("Typed early")
    await tab.page.unroute("**/ListChats")
    await expect(tab.main.get_by_role("link", name="Chat and fix")).to_be_visible()
    await expect(tab.box).to_have_value("Typed early")
