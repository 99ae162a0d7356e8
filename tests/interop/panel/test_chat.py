"""What one person's chat says about its turns: their order, pauses, errors, questions and commands."""

import json
import re

from playwright.async_api import expect

from tests.interop.panel.browser import NARROW, until
from tests.interop.panel.records import STUCK
from tests.support.turns import DONE, HANG, call, set_wait, stored, told, waiting
from workflow_copilot.copilot.events import expire_events
from workflow_copilot.store.database import now_micros
from workflow_copilot.testing import Step

LINES = ".bubble > p, .reply, .step"


async def test_the_diff_grows_and_steering_is_read_once(tab, service, workflow_id, model, answers):
    retitle = call("edit_workflow", edits=[{"op": "set_setting", "field": "title", "value": "Slow report"}])
    model.play(set_wait(7, "First the wait."), retitle, DONE)
    await tab.say("Wait longer")
    await expect(tab.page.locator(".progress")).to_be_visible()
    answers.release()
    await expect(tab.region("Draft").locator(".added")).to_have_text(["+ wait_sec: 7"])
    await expect(tab.replies).to_have_text(["First the wait."])
    await until(lambda: model.open_calls)

    await tab.say("And be brief")
    await expect(tab.log.get_by_text("Not read yet")).to_be_in_viewport()
    answers.release()
    await expect(tab.region("Draft").locator(".added")).to_have_text(["+title: Slow report", "+ wait_sec: 7"])
    await expect(tab.sent).to_have_text(["Wait longer", "And be brief"])
    answers.release()

    await expect(tab.button("Accept")).to_be_enabled()
    assert json.dumps(model.requests[-1]).count("And be brief") == 1
    assert (await stored(service, workflow_id)).version == 1
    assert await tab.accessibility_faults() == []
    await tab.button("Accept").click()
    await expect(tab.proposal.get_by_text("Accepted as version 2")).to_be_in_viewport()
    assert "wait_sec: 7" in (await stored(service, workflow_id)).yaml


async def test_steers_and_guidance_keep_their_places_after_a_reload_and_an_expiry(tab, service, model, answers):
    model.play(set_wait(7, "First the wait."), *STUCK, DONE)
    await tab.say("Wait longer")
    await until(lambda: model.open_calls)
    await tab.say("And be brief")  # It is stored before the first text, and read after it.
    await expect(tab.log).to_contain_text("Not read yet")
    for _ in range(5):
        answers.release()
    await expect(tab.region("Paused")).to_be_visible()
    order = ["Wait longer", "First the wait.", re.compile("^✓"), "And be brief", *[re.compile("^✕")] * 3]
    await expect(tab.page.locator(LINES)).to_have_text(order)

    await tab.say("The block is called pause")
    await expect(tab.button("Accept")).to_be_enabled()
    assert "The block is called pause" in told(model.requests[-1])
    order += ["The block is called pause", "Done."]
    await expect(tab.page.locator(LINES)).to_have_text(order)
    await tab.page.reload()
    await expect(tab.page.locator(LINES)).to_have_text(order)
    assert await service.database.write(expire_events, now_micros(), 10) == 1
    await tab.page.reload()
    await expect(tab.page.locator(LINES)).to_have_text(order)
    await expect(tab.button("Accept")).to_be_enabled()


async def test_a_steer_is_in_sight_under_a_long_draft_in_a_narrow_window(tab, model, answers):
    comments = "".join(f"\n# Line {number}" for number in range(200))
    longer = call("replace_text", "Words. " * 200, old="# Keep this comment.", new=f"# Keep this comment.{comments}")
    model.play(longer, call("keep_notes", notes="Brief"), HANG)
    await tab.page.set_viewport_size(NARROW)
    await tab.say("Add comments")
    answers.release()
    await expect(tab.region("Draft")).to_be_in_viewport()
    await until(lambda: model.open_calls)
    await tab.log.press("Home")
    await expect(tab.sent.first).to_be_in_viewport(ratio=1)

    await tab.say("And be brief")
    await expect(tab.log.get_by_text("Not read yet")).to_be_in_viewport(ratio=1)
    answers.release()
    answers.release()
    await expect(tab.replies.last).to_have_text(HANG.text)
    await expect(tab.log).not_to_contain_text("Not read yet")
    await expect(tab.sent.last).to_be_in_viewport(ratio=1)


async def test_a_pause_takes_each_answer(tab, model):
    model.play(*STUCK * 3)
    await tab.say("Go")
    pause = tab.region("Paused")
    await expect(pause).to_contain_text("It failed 3 times in a row")
    await expect(pause.get_by_role("button")).to_have_text(["Continue", "Stop", "Correct the draft"])
    await tab.button("Continue").click()
    await expect(tab.page.locator(".step.failed")).to_have_count(6)
    await tab.settled()
    await tab.button("Stop").click()
    await expect(tab.log).to_contain_text("Stopped.")

    await tab.say("Again")
    await tab.button("Correct the draft").click()
    await tab.page.get_by_label("Corrected draft").fill(waiting(42))
    await tab.button("Send and go on").click()
    await expect(tab.proposal.locator(".added")).to_have_text(["+ wait_sec: 42"])
    assert len(model.requests) == 9


async def test_a_failed_turn_keeps_its_text_and_offers_a_retry_only_while_one_can_work(tab, service, model):
    broken_off = [Step(text="Let me look", fault="cut")] * 4
    model.play(set_wait(7, "First the wait."), *broken_off, DONE, Step(status=401), *broken_off)
    await tab.say("Wait longer")
    await expect(tab.button("Try again")).to_be_enabled()
    await expect(tab.replies.first).to_have_text("First the wait.")
    await tab.button("Try again").click()
    await expect(tab.button("Accept")).to_be_enabled()
    await expect(tab.replies).to_have_text(["First the wait.", "Done."])
    await expect(tab.log).not_to_contain_text("This turn failed")

    await tab.say("More")
    await expect(tab.log).to_contain_text("credentials")
    await expect(tab.button("Try again")).to_have_count(0)

    await tab.say("Once more")
    await expect(tab.button("Try again")).to_be_enabled()
    await service.database.write(expire_events, now_micros(), 10)
    await tab.page.reload()
    await expect(tab.log.get_by_text("This turn failed")).to_have_count(2)
    await expect(tab.button("Try again")).to_have_count(0)


async def test_a_cancelled_turn_keeps_its_text_and_the_next_turn_reads_its_steer(tab, model):
    model.play(HANG, HANG)
    await tab.say("Wait longer")
    await expect(tab.replies).to_have_text([HANG.text])
    await tab.say("And be brief")
    await expect(tab.log).to_contain_text("Not read yet")
    await tab.button("Cancel").click()
    await expect(tab.log).to_contain_text("The next turn reads it")
    await expect(tab.page.locator(LINES)).to_have_text(["Wait longer", HANG.text, "And be brief"])

    await tab.say("Go on")
    await expect(tab.page.locator(LINES)).to_have_text(["Wait longer", HANG.text, "And be brief", "Go on", HANG.text])
    await expect(tab.log).not_to_contain_text("Not read yet")
    assert "And be brief" in json.dumps(model.requests[-1])


async def test_a_question_after_edits_says_that_they_are_not_kept(tab, model):
    model.play(set_wait(7), call("ask_user", question="How long?", options=["Ten", "Twenty"]), DONE)
    await tab.say("Wait longer")
    await expect(tab.button("Ten")).to_be_enabled()
    await expect(tab.log).to_contain_text("edits are not kept")
    await expect(tab.region("Draft")).to_have_count(0)
    await tab.button("Ten").click()
    await expect(tab.replies.last).to_have_text("Done.")
    await expect(tab.button("Twenty")).to_have_count(0)
    assert "wait_sec: 5" in json.dumps(model.requests[-1]) and not await tab.proposal.count()


async def test_the_commands_are_those_of_the_services_help(tab, model):
    await expect(tab.box).to_have_attribute("placeholder", re.compile("/ for commands"))
    await tab.box.fill("/")
    commands = tab.page.get_by_role("group", name="Commands")
    await expect(commands).to_be_visible()
    offered = await commands.locator("strong").all_text_contents()
    await commands.get_by_role("button", name="/help").click()
    await expect(tab.replies).to_contain_text(["/help shows this."])
    assert offered == re.findall(r"^- (/\w+)", await tab.replies.text_content(), re.MULTILINE)

    await tab.idle()
    model.play(DONE)
    await tab.say("/cart is wrong")
    await expect(tab.replies.last).to_have_text("Done.")
    assert "/cart is wrong" in told(model.requests[0])


async def test_text_stays_text_and_a_diff_hides_nothing(tab, model):
    markup = "<img src=x><b>bold</b> [link](/x) " + "long" * 30
    comment = f"# {markup} \u202eesrever\u202c \u200b"
    edit = call("replace_text", markup, old="# Keep this comment.", new=comment)
    model.play(call("ask_user", question=markup, options=[markup, "\u202eseY"]), edit, DONE)
    await tab.page.set_viewport_size(NARROW)
    await tab.say(markup)
    await expect(tab.button("<U+202E>seY")).to_be_enabled()
    await tab.button(markup).click()
    await expect(tab.proposal.locator(".added")).to_have_text([f"+# {markup} <U+202E>esrever<U+202C> <U+200B>"])
    await expect(tab.sent).to_have_text([markup, markup])
    await expect(tab.replies).to_have_text([markup, markup, "Done."])
    assert await tab.log.locator("img, b, a").count() == 0
    assert await tab.too_wide() == []
