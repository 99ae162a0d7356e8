"""One person in one tab, from a message to its accepted proposal."""

import json

from playwright.async_api import expect

from tests.support.calls import eventually
from tests.support.turns import DONE, call, set_wait, stored


async def test_the_diff_grows_and_steering_is_read_once(tab, service, workflow_id, model, answers):
    retitle = call("edit_workflow", edits=[{"op": "set_setting", "field": "title", "value": "Slow report"}])
    model.play(set_wait(7, "First the wait."), retitle, DONE)
    await tab.say("Wait longer")
    await expect(tab.page.locator(".progress")).to_be_visible()
    answers.release()
    await expect(tab.region("Draft").locator(".added")).to_have_text(["+ wait_sec: 7"])
    await expect(tab.replies).to_have_text(["First the wait."])
    await eventually(lambda: model.open_calls)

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
