"""What is typed or attached stays in its own box until it is sent."""

import base64

from playwright.async_api import expect

from tests.interop.panel.browser import OTHERS, Tab, until
from tests.interop.panel.records import STUCK, create, fail
from tests.support.turns import DONE, WORKFLOW, send, told, waiting
from workflow_copilot.v1.copilot_pb2 import DeleteChatRequest
from workflow_copilot.v1.workflow_pb2 import DeleteWorkflowRequest

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PASTE = """(box, [bytes, text]) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png", {type: "image/png"}));
    if (text) clipboardData.setData("text/plain", text);
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
}"""


async def test_text_and_files_outlast_every_way_of_leaving(tab, service, model):
    await create(service, "Other")
    model.play(DONE, DONE)
    await tab.say("Hello")
    await expect(tab.replies).to_have_text(["Done."])
    text, page = "Half a thought 🙂\n  and its second line", tab.page
    await tab.box.fill(text)
    await tab.attach("orders.csv", b"order,total\nA17,30\n")

    async def is_there():
        await expect(tab.sent).to_have_text(["Hello"])
        await expect(tab.box).to_have_value(text)
        await expect(tab.button("Remove orders.csv")).to_be_visible()

    await tab.open("Report")
    await is_there()
    await tab.open("Other")
    await expect(tab.box).to_have_value("")
    await tab.box.fill("For the other")
    await page.go_back()
    await is_there()
    await page.go_forward()
    await expect(tab.box).to_have_value("For the other")
    await tab.open("Report")
    await is_there()
    await tab.view("Costs")
    await expect(tab.box).to_have_count(0)
    await page.go_back()
    await tab.main.get_by_role("link", name="New chat").click()
    await expect(tab.box).to_have_value("")
    await page.go_back()
    await page.reload()
    await is_there()
    await page.goto("about:blank")
    await page.go_back()
    await is_there()

    await page.close(run_before_unload=True)
    await until(page.is_closed)
    tab = await tab.another_tab()
    await is_there()
    await tab.button("Send").click()
    await expect(tab.replies).to_have_count(2)
    assert text in told(model.requests[1])
    assert "A17,30" in told(model.requests[1])
    await tab.open("Other")
    await expect(tab.box).to_have_value("For the other")
    await tab.box.fill("")
    await until(tab.keeps_nothing)


async def test_each_tab_has_its_own_text_and_a_closed_tabs_waits_for_the_next(tab):
    other = await tab.another_tab()
    await tab.box.fill("First")
    async with tab.page.expect_popup() as opened:  # It starts with a copy of sessionStorage, as a duplicate does.
        await tab.page.evaluate("void open(location.href)")
    duplicate = Tab(await opened.value)
    await expect(duplicate.box).to_have_value("First")
    await duplicate.box.fill("Second")
    await other.box.fill("Third")
    await duplicate.page.goto("about:blank")
    await duplicate.page.close()

    for each, text in ((tab, "First"), (other, "Third")):
        await each.page.reload()
        await expect(each.box).to_have_value(text)
    await expect((await tab.another_tab()).box).to_have_value("Second")


async def test_the_next_person_at_the_browser_neither_sees_nor_sends_what_was_typed(tab, model):
    await tab.page.route("**/SendMessage", lambda route: route.abort())
    await tab.say("On its way")
    await expect(tab.sent).to_have_text(["On its way"])
    await tab.box.fill("A secret")

    await tab.page.context.set_extra_http_headers({"x-actor": "bo"})
    await tab.page.reload()
    for each in (tab, await tab.another_tab()):
        await each.settled()
        await expect(each.box).to_have_value("")
        await expect(each.sent).to_have_count(0)
    await each.page.close()

    model.play(DONE)
    await tab.page.context.set_extra_http_headers({})
    await tab.page.unroute("**/SendMessage")
    await tab.page.reload()
    await expect(tab.replies).to_have_text(["Done."])
    await expect(tab.box).to_have_value("A secret")


async def test_a_sign_out_that_clears_the_storage_leaves_no_copy(tab):
    await tab.box.fill("A secret")
    await tab.page.evaluate("sessionStorage.clear()")
    await tab.page.reload()
    await tab.settled()
    assert await tab.keeps_nothing()


async def test_a_full_storage_loses_no_text_and_no_file(tab, model):
    model.play(DONE)
    await tab.box.fill("Short")
    await tab.page.evaluate("""() => {
        for (let size = 1 << 22, n = 0; size; n++) {
            try { sessionStorage.setItem(n, "x".repeat(size)); } catch { size >>= 1; }
        }
    }""")
    text = "Much longer than the room that is left"
    await tab.box.fill(text)
    await tab.box.click()
    tab.page.on("dialog", lambda dialog: dialog.accept())
    await tab.page.reload()
    await expect(tab.box).to_have_value(text)

    await tab.page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new DOMException('Full'); }; }")
    await tab.page.locator("[type=file]").set_input_files({"name": "a.txt", "mimeType": "", "buffer": b"A17"})
    await expect(tab.button("Remove a.txt")).to_be_visible()
    await tab.button("Send").click()
    await expect(tab.replies).to_have_text(["Done."])
    assert "A17" in told(model.requests[0])


async def test_guidance_and_a_correction_are_kept_and_only_what_is_shown_is_sent(tab, model):
    model.play(*STUCK, *STUCK, *STUCK, DONE)
    draft, failed = tab.page.get_by_label("Corrected draft"), tab.page.locator(".step.failed")
    await tab.say("Go")
    await tab.button("Correct the draft").click()
    await draft.fill(waiting(41))
    await tab.box.fill("The block is called pause")
    await tab.page.reload()
    await expect(draft).to_have_value(waiting(41))
    await tab.button("Discard the correction").click()
    await tab.button("Send and go on").click()
    await expect(failed).to_have_count(6)
    assert "The block is called pause" in told(model.requests[3])
    assert "wait_sec: 41" not in str(model.requests[3])
    await expect(tab.box).to_have_value("")

    await tab.button("Correct the draft").click()
    await expect(draft).to_have_value(WORKFLOW)
    await draft.fill(waiting(42))
    await tab.button("Continue").click()
    await expect(failed).to_have_count(9)
    await tab.box.fill("Use mine")
    await expect(tab.main.get_by_text("Discard the old correction first.")).to_be_visible()
    await expect(tab.main.get_by_text("That pause is over")).to_be_visible()
    await expect(tab.button("Send and go on")).to_be_disabled()
    await expect(draft).to_have_value(waiting(42))

    await tab.button("Discard the correction").click()
    await tab.button("Correct the draft").click()
    await draft.fill(waiting(43))
    await tab.box.fill("")
    await tab.page.route("**/GetChatHistory", lambda route: route.abort())
    await tab.page.reload()
    await expect(draft).to_have_value(waiting(43))
    assert await tab.main.get_by_text("That pause is over").count() == 0  # The page does not know yet.
    await tab.page.unroute("**/GetChatHistory")
    await tab.button("Send and go on").click()
    await expect(tab.proposal.locator(".added")).to_have_text(["+ wait_sec: 43"])
    await until(tab.keeps_nothing)


async def test_text_can_be_had_after_its_chat_incident_or_workflow_is_deleted(tab, service, workflow_id, model):
    model.play(DONE)
    await fail(service, workflow_id)
    chat_id = (await send(service, workflow_id=workflow_id))[0].chat_id
    await expect(tab.replies).to_have_text(["Done."])
    await tab.box.fill("For the chat")
    await service.copilot.DeleteChat(DeleteChatRequest(chat_id=chat_id))
    await expect(tab.alert).to_contain_text("This chat was deleted")
    await expect(tab.box).to_have_value("For the chat")
    await tab.box.fill("")

    await tab.main.get_by_role("link", name="New chat").click()
    await expect(tab.alert).to_have_count(0)
    await tab.box.fill("For the workflow")
    await tab.open("Report", under=OTHERS)
    await tab.view("Chat and fix")
    await tab.box.fill("For the incident")
    await service.workflows.DeleteWorkflow(DeleteWorkflowRequest(workflow_id=workflow_id))
    await expect(tab.page.get_by_label("Your unsent message")).to_have_value("For the incident")
    await tab.button("Discard it").click()

    unsent = tab.lists.get_by_role("link", name="Not sent")
    await unsent.click()
    left = tab.main.get_by_role("textbox")
    await expect(left).to_have_value("For the workflow")
    await tab.button("Discard it").click()
    await expect(unsent).to_have_count(0)
    await until(tab.keeps_nothing)


async def test_keys_and_clicks_send_only_what_was_meant(tab, model):
    model.play(DONE)
    keyboard = tab.page.keyboard
    await tab.say(" \u3000\n ")
    await expect(tab.button("Send")).to_be_disabled()

    await tab.box.fill("")
    browser = await tab.page.context.new_cdp_session(tab.page)
    await browser.send("Input.imeSetComposition", {"text": "まつ", "selectionStart": 2, "selectionEnd": 2})
    await browser.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    await keyboard.insert_text("待つ")
    await browser.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229})
    await keyboard.press("Shift+Enter")
    await keyboard.insert_text("👩‍👩‍👧")
    await keyboard.down("Enter")
    await expect(tab.replies).to_have_text(["Done."])
    assert "待つ\n👩‍👩‍👧" in told(model.requests[0])

    await tab.idle()
    await tab.box.fill("Not yet")
    await keyboard.down("Enter")  # It is still held.
    await keyboard.up("Enter")
    await expect(tab.box).to_have_value("Not yet")

    await tab.box.fill("/ch")
    await tab.page.get_by_role("button", name="/check").dblclick()
    await expect(tab.replies).to_have_count(2)
    await tab.idle()
    await tab.box.fill("/help")
    await tab.button("Send").dblclick()
    await expect(tab.replies).to_have_count(3)
    await expect(tab.sent).to_have_text(["待つ 👩‍👩‍👧", "/check", "/help"])
    await expect(tab.box).to_have_value("")


async def test_a_pasted_image_is_attached_but_not_the_picture_of_pasted_text(tab, model):
    model.play(DONE)
    picture, removers = list(base64.b64decode(PNG)), tab.page.get_by_role("button", name="Remove")
    await tab.box.evaluate(PASTE, [picture, "A17\t30"])
    for _ in range(2):
        await tab.box.evaluate(PASTE, [picture, ""])
    await expect(tab.main.get_by_text("Say what to do with the files.")).to_be_visible()
    await expect(removers).to_have_count(2)
    await removers.first.dblclick()
    await expect(removers).to_have_count(1)

    await tab.page.locator("[type=file]").set_input_files({"name": "a.pdf", "mimeType": "", "buffer": bytes(15 << 20)})
    await expect(tab.alert).to_contain_text("a.pdf was not attached")
    await expect(tab.lists.get_by_text("Not sent")).to_have_count(0)
    await tab.say("Look")
    await expect(tab.replies).to_have_count(1)
    await expect(tab.log).to_contain_text("Attached: image.png")
