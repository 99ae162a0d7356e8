"""A long chat and a long diff stay short on the screen, and can be read whole."""

from playwright.async_api import expect

from tests.interop.panel.browser import NARROW
from tests.support.turns import WORKFLOW, propose, send, update


async def test_a_diff_of_2000_blocks_is_short_and_can_be_read_whole(tab, service, workflow_id):
    blocks = (f"    - block_type: wait\n      label: wait_{n}\n      wait_sec: 1\n" for n in range(2000))
    await update(service, workflow_id, WORKFLOW + "".join(blocks))
    await tab.page.set_viewport_size(NARROW)
    await tab.say("/undo")
    await expect(tab.proposal).to_contain_text("0 lines added, 6,000 removed")
    await expect(tab.proposal.locator(".diff")).to_contain_text("more lines")
    await expect(tab.button("Accept")).to_be_in_viewport()
    await tab.button("This is its start. Show all 6,004 lines").click()
    last = tab.proposal.get_by_text("label: wait_1999")
    await last.scroll_into_view_if_needed()
    await expect(last).to_be_in_viewport()
    assert (await tab.proposal.bounding_box())["height"] < NARROW["height"]

    await tab.button("Accept").click()
    await expect(tab.proposal.get_by_text("Accepted as version 3")).to_be_in_viewport(ratio=0.99)


async def test_a_proposal_far_up_in_150_turns_can_be_reached_and_accepted(tab, service, workflow_id, model):
    chat_id = (await propose(service, model, workflow_id=workflow_id)).chat_id
    for _ in range(149):
        await send(service, "/help", chat_id=chat_id)
    await tab.open("Report")
    await tab.page.set_viewport_size(NARROW)
    await tab.page.reload()
    await expect(tab.sent).to_have_count(20)
    await expect(tab.replies.last).to_be_in_viewport()

    await tab.button("Show earlier messages").click()
    await expect(tab.sent).to_have_count(40)
    await expect(tab.sent.nth(20)).to_be_in_viewport()  # The user's place is kept.
    await tab.button("Go to the proposal above, which still waits for you").click()
    await expect(tab.button("Accept")).to_be_in_viewport()
    await expect(tab.sent).to_have_count(150)
    await tab.button("Accept").click()
    await expect(tab.proposal.get_by_text("Accepted as version 2")).to_be_in_viewport(ratio=0.99)
