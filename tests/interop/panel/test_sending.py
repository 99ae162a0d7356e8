"""A message is stored once, in its own chat, or comes back to its box with the reason."""

import random
import struct
import zlib

import pytest
from playwright.async_api import expect

from tests.interop.panel.browser import OTHERS, until
from tests.interop.panel.network import hold
from tests.interop.panel.records import STUCK, create, fail, stored_messages
from tests.support.turns import DONE, call, told, waiting
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest


async def send_unanswered(tab, text, *, arrives):
    """The page never hears of this message, whether or not the service gets it."""
    await tab.page.evaluate(
        """(arrives) => {
            const real = fetch;
            window.fetch = (url, request) => {
                if (!url.endsWith("SendMessage")) return real(url, request);
                window.fetch = real;
                if (arrives) real(url, {...request, signal: null});
                return new Promise((_, reject) => request.signal.addEventListener("abort", reject));
            };
        }""",
        arrives,
    )
    await tab.say(text)
    await expect(tab.box).to_have_value("")


def large_picture():
    """A PNG of one pixel, padded to 3.4 MB."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, pixel = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)), chunk(b"IDAT", zlib.compress(b"\0\0"))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"paDd", random.randbytes(3_400_000)) + pixel + chunk(b"IEND", b"")


@pytest.mark.parametrize("arrives", [False, True])
async def test_a_message_with_10_mb_of_files_that_is_on_its_way_at_a_reload_is_sent_once(tab, service, model, arrives):
    model.play(DONE)
    for name in ("a.png", "b.png", "c.png"):
        await tab.attach(name, large_picture())
    await send_unanswered(tab, "Only once", arrives=arrives)
    if arrives:
        await until(lambda: model.requests)
    await tab.page.reload()
    await expect(tab.replies).to_have_text(["Done."])
    await expect(tab.log).to_contain_text("Attached: c.png")
    await until(tab.keeps_nothing)
    assert await stored_messages(service) == [["Only once"]]


@pytest.mark.parametrize("arrives", [False, True])
async def test_a_message_with_no_answer_can_be_taken_back_and_sent_again(tab, service, model, arrives):
    model.play(DONE, DONE)
    for count, text in enumerate(["In a new chat", "In that chat"], 1):
        await send_unanswered(tab, text, arrives=arrives)
        if arrives:
            await until(lambda count=count: len(model.requests) == count)
        if count == 1 or not arrives:  # A chat that shows the message needs no answer.
            await expect(tab.log).to_contain_text("The service has not confirmed this yet")
            await tab.button("Stop trying").click()
            await expect(tab.alert).to_contain_text("never confirmed")
            await expect(tab.box).to_have_value(text)
            await tab.box.press("Enter")
        await until(tab.keeps_nothing)
        await expect(tab.replies).to_have_count(count)
        await tab.idle()
    assert await stored_messages(service) == [["In a new chat", "In that chat"]]


async def test_a_closed_tabs_message_comes_back_and_cannot_start_a_second_chat_unnoticed(tab, service, model):
    model.play(DONE)
    await send_unanswered(tab, "Wait longer", arrives=True)
    await until(lambda: model.requests)
    await tab.page.close(run_before_unload=True)
    await until(tab.page.is_closed)
    tab = await tab.another_tab()
    await expect(tab.alert).to_contain_text("never confirmed")
    await expect(tab.box).to_have_value("Wait longer")
    await tab.say("Wait longer, please")
    await expect(tab.alert).to_contain_text("did arrive")
    await expect(tab.box).to_have_value("Wait longer, please")
    assert await stored_messages(service) == [["Wait longer"]]


async def test_a_refusal_by_the_proxy_after_a_lost_answer_does_not_lead_to_a_second_chat(tab, service, model):
    model.play(DONE)
    held = await hold(tab, "SendMessage", times=2)
    await tab.say("Only once")
    first = await held()
    await first.fetch()
    await first.abort()
    await (await held()).fulfill(status=401)
    await expect(tab.alert).to_contain_text("Sign in")
    await tab.button("Send").click()
    await expect(tab.replies).to_have_text(["Done."])
    assert await stored_messages(service) == [["Only once"]]


async def test_a_refused_suggestion_is_found_and_can_be_discarded_once_its_page_is_gone(tab, service, workflow_id):
    await fail(service, workflow_id)
    await tab.open("Report", under=OTHERS)
    await tab.view("Chat and fix")
    held = await hold(tab, "SendMessage")
    await tab.button("Why do these runs fail? Fix it if you can.").click()
    route = await held()
    await tab.open("Report")
    await route.fulfill(status=403)
    unsent = tab.lists.get_by_role("link", name="Not sent")
    await expect(unsent).to_contain_text("not allowed")
    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    await unsent.click()
    await tab.button("Discard it").click()
    await expect(unsent).to_have_count(0)


async def test_a_refusal_is_found_from_elsewhere_and_after_a_reload(tab, service):
    await create(service, "Other")
    held, text = await hold(tab, "SendMessage"), "x" * 100_001
    await tab.say(text)
    route = await held()
    await tab.box.fill("And more")
    await tab.open("Other")
    await route.continue_()
    unsent = tab.lists.get_by_role("link", name="Not sent")
    await expect(unsent).to_contain_text("100,001 characters")
    await expect(tab.box).to_have_value("")

    await tab.page.reload()
    await unsent.click()
    await expect(tab.alert).to_contain_text("the limit is 100,000")
    await expect(tab.box).to_have_value(f"{text}\nAnd more")
    await tab.button("Dismiss").click()
    await expect(unsent).to_have_count(0)


async def test_a_file_reaches_the_model_and_a_refused_one_loses_no_message(tab, model):
    model.play(DONE)
    await tab.attach("orders.csv", b"order,total\nA17,30\n")
    await tab.attach("page.png", b"not a picture")
    await tab.say("Use these")
    await expect(tab.alert).to_contain_text("page.png")
    await expect(tab.box).to_have_value("Use these")
    await tab.button("Remove page.png").click()
    await tab.button("Send").click()
    await expect(tab.replies).to_have_text(["Done."])
    await expect(tab.log).to_contain_text("Attached: orders.csv")
    assert "A17,30" in told(model.requests[0])
    await until(tab.keeps_nothing)


async def test_typing_goes_on_while_a_chat_starts_and_an_option_leaves_the_box_alone(tab, service, model):
    model.play(call("ask_user", question="How?", options=["By email", "By post"]), DONE)
    held = await hold(tab, "SendMessage")
    await tab.say("Tell me")
    route = await held()
    await tab.page.keyboard.type("And then")
    await route.continue_()
    await expect(tab.button("By email")).to_be_enabled()
    await tab.page.keyboard.type(" some more")
    await expect(tab.box).to_have_value("And then some more")

    await tab.button("By email").dblclick()
    await expect(tab.replies.last).to_have_text("Done.")
    await expect(tab.box).to_have_value("And then some more")
    assert await stored_messages(service) == [["Tell me", "By email"]]
    await tab.main.get_by_role("link", name="New chat").click()
    await expect(tab.box).to_have_value("")


async def test_a_chat_that_started_behind_another_view_is_the_one_that_opens(tab, service, model):
    model.play(DONE)
    held = await hold(tab, "SendMessage")
    await tab.say("Hello")
    route = await held()
    await tab.view("Costs")
    await expect(tab.box).to_have_count(0)
    await route.continue_()
    await until(tab.keeps_nothing)
    await tab.page.get_by_role("link", name="Chat", exact=True).click()
    await expect(tab.replies).to_have_text(["Done."])


async def test_guidance_for_a_pause_that_was_answered_first_comes_back_with_its_correction(tab, service, model):
    model.play(*STUCK)
    await tab.say("Go")
    await tab.button("Correct the draft").click()
    await tab.page.get_by_label("Corrected draft").fill(waiting(42))
    other = await tab.another_tab()
    await expect(other.button("Stop")).to_be_enabled()
    held = await hold(tab, "ResumeTurn")
    await tab.say("Use mine")
    route = await held()
    await other.button("Stop").click()
    await expect(other.log).to_contain_text("Stopped.")
    await route.continue_()
    await expect(tab.alert).to_contain_text("was not used")
    await expect(tab.box).to_have_value("Use mine")
    await expect(tab.page.get_by_label("Corrected draft")).to_have_value(waiting(42))
    assert await stored_messages(service) == [["Go"]]


async def test_a_late_steer_gets_its_own_turn_and_one_that_meets_a_pause_is_read_after_it(tab, service, model, answers):
    model.play(DONE, *STUCK, DONE)

    async def steer_as_the_turn_stops(text, calls, shown):
        await expect(tab.button("Steer")).to_be_visible()
        held = await hold(tab, "SteerTurn")
        await tab.say(text)
        route = await held()
        for _ in range(calls):
            answers.release()
        await expect(shown).to_be_visible()
        await expect(tab.button("Cancel")).to_have_count(0)
        await route.continue_()

    await tab.say("First")
    await steer_as_the_turn_stops("Too late", 1, tab.replies)
    await steer_as_the_turn_stops("At the pause", 3, tab.region("Paused"))
    await expect(tab.log).to_contain_text("It is read when the turn goes on")
    await tab.button("Continue").click()
    answers.release()
    await expect(tab.replies).to_have_text(["Done.", "Done."])
    assert str(model.requests[-1]).count("At the pause") == 1
    assert await stored_messages(service) == [["First", "Too late", "At the pause"]]
