"""examples/panel in real Chromium, through real Envoy, against the real service."""

import asyncio
import contextlib
import json
import os
import re
import shutil

import httpx2
import pytest
from playwright.async_api import expect

from scripts import envoy
from scripts.panel import EXAMPLES, add_page
from tests.interop.browser import open_panel
from tests.support.calls import eventually
from tests.support.guides import Page
from tests.support.paths import ROOT
from tests.support.programs import require
from tests.support.relay import Relay
from tests.support.service import environment
from tests.support.turns import DONE, HANG, WORKFLOW, call, set_field, set_wait, stored, told, update, waiting
from workflow_copilot.testing import Step
from workflow_copilot.v1.activity_pb2 import ListIncidentsRequest, RecordRunRequest, Run, UpdateIncidentRequest
from workflow_copilot.v1.cases_pb2 import UpdateCasesRequest
from workflow_copilot.v1.workflow_pb2 import CreateWorkflowRequest


@pytest.fixture
async def panel(proxy, service):
    """With a workflow open. The browser's connections go through `panel.relay`."""
    workflow = (await service.workflows.CreateWorkflow(CreateWorkflowRequest(yaml=WORKFLOW))).workflow
    async with Relay(await proxy(service, change=add_page)) as relay, open_panel(f"http://{relay.address}") as panel:
        panel.relay, panel.workflow_id = relay, workflow.workflow_id
        await panel.button("Report").click()
        await panel.settled()
        yield panel


@pytest.fixture
def answers(model, monkeypatch):
    """The model answers one call for each `answers.release()`."""
    allowed, answer = asyncio.Semaphore(0), model._answer

    async def when_allowed(*arguments):
        await allowed.acquire()
        await answer(*arguments)

    monkeypatch.setattr(model, "_answer", when_allowed)
    return allowed


async def test_the_diff_grows_and_steering_is_read_once(panel, service, model, answers):
    retitle = call("edit_workflow", edits=[{"op": "set_setting", "field": "title", "value": "Slow report"}])
    model.play(set_wait(7, "First the wait."), retitle, DONE)
    await panel.say("Wait longer")
    await expect(panel.page.locator(".progress")).to_be_visible()
    answers.release()
    await expect(panel.card("Draft").locator(".added")).to_have_text(["+ wait_sec: 7"])
    await expect(panel.replies).to_have_text(["First the wait."])
    await eventually(lambda: model.open_calls)

    await panel.say("And be brief")
    await expect(panel.sent.last).to_contain_text("Not read yet")
    answers.release()
    await expect(panel.card("Draft").locator(".added")).to_have_text(["+title: Slow report", "+ wait_sec: 7"])
    await expect(panel.sent).to_have_text(["Wait longer", "And be brief"])
    answers.release()

    await expect(panel.button("Accept")).to_be_enabled()
    assert json.dumps(model.requests[-1]).count("And be brief") == 1
    assert (await stored(service, panel.workflow_id)).version == 1
    await panel.button("Accept").click()
    await expect(panel.card("Proposal")).to_contain_text("Accepted as version 2")
    assert "wait_sec: 7" in (await stored(service, panel.workflow_id)).yaml


async def test_a_stale_accept_offers_the_merge_and_a_conflict_can_be_rejected(panel, service, model):
    model.play(set_wait(7), DONE, set_wait(8), DONE)
    await panel.say("Wait longer")
    await expect(panel.button("Accept")).to_be_enabled()
    await update(service, panel.workflow_id, WORKFLOW.replace("Keep this", "Keep that"))
    await panel.button("Accept").click()
    await panel.button("Merge and accept").click()
    await expect(panel.card("Proposal")).to_contain_text("Accepted as version 3")
    assert (await stored(service, panel.workflow_id)).yaml == waiting(7).replace("Keep this", "Keep that")

    await panel.say("Longer still")
    await expect(panel.button("Accept")).to_be_enabled()
    await update(service, panel.workflow_id, waiting(9), base_version=3)
    await panel.button("Accept").click()
    await panel.button("Merge and accept").click()
    await expect(panel.alert).to_be_visible()
    await panel.button("Reject").click()
    await expect(panel.card("Proposal")).to_contain_text("Rejected")
    assert (await stored(service, panel.workflow_id)).yaml == waiting(9)


async def test_a_merge_that_breaks_a_case_is_shown_and_can_then_be_accepted(panel, service, model):
    again = "wait_sec: 5\n    - {block_type: wait, label: again, wait_sec: 1}"
    model.play(call("replace_text", old="wait_sec: 5", new=again), DONE)
    await panel.say("Wait again")
    await expect(panel.button("Accept")).to_be_enabled()
    await update(service, panel.workflow_id, WORKFLOW.replace("Keep this", "Keep that"))
    cases = "cases: [{name: it waits once, expect: {path: [open, pause]}}]"
    await service.workflows.UpdateCases(UpdateCasesRequest(workflow_id=panel.workflow_id, yaml=cases))
    await panel.button("Accept").click()
    await panel.button("Merge and accept").click()
    await expect(panel.card("Proposal")).to_contain_text("breaks 1 case")
    await panel.button("Accept").click()
    await expect(panel.card("Proposal")).to_contain_text("Accepted as version 3")


async def test_a_pause_survives_a_reload_and_takes_each_answer(panel, model):
    stuck = [set_field("no_such_block", "url", "x")] * 3
    model.play(*stuck, *stuck, *stuck, *stuck)
    await panel.say("Go")
    await expect(panel.card("Paused").get_by_role("button")).to_have_text(["Stop", "Intervene", "Continue"])
    await panel.page.reload()
    await panel.button("Continue").click()
    await expect(panel.page.locator(".steps .failed")).to_have_count(6)

    await panel.button("Intervene").click()
    await panel.page.get_by_label("Guidance").fill("The block is called pause")
    await panel.button("Go on with this").click()
    await expect(panel.page.locator(".steps .failed")).to_have_count(9)
    assert "The block is called pause" in told(model.requests[6])
    await panel.button("Stop").click()
    await expect(panel.log).to_contain_text("Stopped.")

    await panel.say("Again")
    await panel.button("Intervene").click()
    await panel.page.get_by_text("Correct the draft yourself").click()
    await panel.page.get_by_label("Corrected draft").fill(waiting(42))
    await panel.button("Go on with this").click()
    await expect(panel.card("Proposal").locator(".added")).to_have_text(["+ wait_sec: 42"])


async def test_a_reload_or_a_lost_connection_in_mid_text_loses_and_repeats_nothing(panel, model):
    endless = "".join(f"{number:05} " for number in range(10_000))
    model.play(Step(text=endless, chunk_chars=6, interval=0.05))

    async def goes_on():
        """More text comes, and all that is shown is the start of what the model wrote."""
        so_far = await panel.replies.text_content()
        await expect(panel.replies).to_contain_text(endless[len(so_far) + 30 :][:12])
        assert endless.startswith(await panel.replies.text_content())

    panel.relay.cues = [b"turn_"]  # The message is stored, and the answer that says so is lost.
    await panel.say("Count")
    await goes_on()
    assert panel.relay.cues == []
    await panel.page.reload()
    await goes_on()

    panel.relay.down = True
    panel.relay.cut()
    await expect(panel.status).to_contain_text("Reconnecting")
    panel.relay.down = False
    await goes_on()
    await expect(panel.status).to_be_empty()

    await panel.button("Cancel").click()
    await expect(panel.log).to_contain_text("Stopped.")
    await expect(panel.sent).to_have_text(["Count"])
    assert endless.startswith(await panel.replies.text_content())
    assert len(model.requests) == 1


@pytest.mark.parametrize("arrives", [False, True])
async def test_a_message_that_is_on_its_way_at_a_reload_is_sent_once(panel, model, arrives):
    model.play(HANG)
    held = asyncio.Queue()
    await panel.page.route("**/SendMessage", lambda route: held.put_nowait(route), times=1)
    await panel.say("Only once")
    route = await held.get()
    if arrives:  # The service gets it, and the page never hears.
        forwarding = asyncio.create_task(route.fetch())
        await eventually(lambda: model.requests, seconds=60)
        forwarding.cancel()
    await panel.page.reload()
    await expect(panel.replies).to_have_text([HANG.text])
    await panel.page.wait_for_function("() => sessionStorage.length === 0")
    await expect(panel.sent).to_have_text(["Only once"])
    assert len(model.requests) == 1


async def test_a_file_reaches_the_model_and_a_refused_one_loses_no_message(panel, model):
    async def attach(name, content):
        async with panel.page.expect_file_chooser() as chooser:
            await panel.button("Attach").click()
        await (await chooser.value).set_files({"name": name, "mimeType": "application/vnd.ms-excel", "buffer": content})
        await expect(panel.button(f"Remove {name}")).to_be_visible()

    model.play(DONE)
    await attach("orders.csv", b"order,total\nA17,30\n")
    await attach("page.png", b"not a picture")
    await panel.say("Use these")
    await expect(panel.alert).to_contain_text("page.png")
    await expect(panel.box).to_have_value("Use these")
    await panel.button("Remove page.png").click()
    await panel.button("Send").click()
    await expect(panel.replies).to_have_text(["Done."])
    await expect(panel.sent).to_contain_text(["Attached: orders.csv"])
    assert "A17,30" in told(model.requests[0])


async def test_incidents_come_and_go_live_and_each_opens_its_chat(panel, service, model):
    incidents = panel.page.get_by_role("navigation", name="Incidents")
    await expect(incidents).to_contain_text("None is open.")
    run = Run(run_id="run-1", workflow_id=panel.workflow_id, status="RUN_STATUS_TIMED_OUT")
    await service.activity.RecordRun(RecordRunRequest(run=run))
    model.play(set_wait(1), DONE)
    await incidents.get_by_role("button").click()
    await panel.button("Why do these runs fail? Fix it if you can.").click()
    await expect(incidents).to_contain_text("Fix waiting")

    await panel.button("New chat").click()
    await expect(panel.sent).to_have_count(0)
    await incidents.get_by_role("button").click()
    await panel.button("Accept").click()
    await expect(incidents).to_contain_text("Fix accepted")

    panel.relay.down = True
    panel.relay.cut()
    (incident,) = (await service.activity.ListIncidents(ListIncidentsRequest())).incidents
    resolve = UpdateIncidentRequest(incident_id=incident.incident_id, state="INCIDENT_STATE_RESOLVED")
    await service.activity.UpdateIncident(resolve)
    panel.relay.down = False
    await expect(incidents).to_contain_text("None is open.")


async def test_by_keyboard_in_a_narrow_window_and_text_stays_text(panel, model):
    markup = "<img src=x><b>bold</b> [link](/x) " + "long" * 30
    await panel.page.set_viewport_size({"width": 320, "height": 640})
    ask = call("ask_user", question=markup, options=[markup, "No"])
    edit = call("edit_workflow", markup, edits=[{"op": "set_setting", "field": "description", "value": markup}])
    model.play(ask, edit, DONE)

    await panel.press_by_keyboard(panel.page.get_by_text("Paste a workflow"))
    await panel.page.keyboard.press("Tab")
    await panel.page.keyboard.insert_text(WORKFLOW.replace("Report", json.dumps(markup)))
    await panel.press_by_keyboard(panel.button("Add workflow"))
    await expect(panel.page.locator("header h2")).to_have_text(markup)
    await expect(panel.box).to_be_focused()
    await panel.page.keyboard.insert_text(markup)
    await panel.page.keyboard.press("Enter")
    await panel.press_by_keyboard(panel.page.get_by_role("group", name="Options").get_by_role("button").first)
    await panel.press_by_keyboard(panel.button("Accept"))
    await expect(panel.card("Proposal")).to_contain_text("Accepted")

    await expect(panel.sent).to_have_text([markup, markup])
    await expect(panel.replies).to_contain_text([markup, markup])
    await expect(panel.card("Proposal").locator(".added")).to_contain_text([markup])
    assert await panel.page.locator("img, b, a").count() == 0
    for part in (panel.page.locator("html"), panel.log, panel.page.locator("aside")):
        assert await part.evaluate("part => part.scrollWidth <= part.clientWidth")


@contextlib.asynccontextmanager
async def make_panel(env):
    """Yields what it printed, up to its address."""
    child = await asyncio.create_subprocess_exec("make", "panel", cwd=ROOT, env=env, stdout=asyncio.subprocess.PIPE)
    try:
        yield (await child.stdout.readuntil(b"Open ") + await child.stdout.readline()).decode()
    finally:
        child.terminate()
        await child.wait()


async def test_make_panel_shows_each_state_with_no_key():
    async with make_panel(environment(ANTHROPIC_API_KEY="")) as printed, open_panel(printed.split()[-1]) as panel:
        assert re.search(r"a script plays the model(?s:.*)\nOpen http://127\.0\.0\.1:\d+\n", printed)
        await expect(panel.page.get_by_text("A script plays the model")).to_be_visible()

        await panel.page.get_by_text("Fix waiting").click()
        await expect(panel.card("Proposal")).to_contain_text("fixes 1 failed run; 2 good runs unchanged")
        await panel.button("New chat").click()
        await panel.button("Report each run to our dashboard").click()
        for part in ("Risk:", "Warning, line", "Replay:"):
            await expect(panel.card("Proposal")).to_contain_text(part)

        await panel.button("Ask me a question").click()
        await panel.button("By email").click()
        await expect(panel.replies.last).to_contain_text("I am a script")
        await panel.button("Show an error that lasts").click()
        await expect(panel.card("Error")).to_contain_text("credentials")
        await expect(panel.button("Try again")).to_have_count(0)
        await panel.button("Show an error that passes").click()
        await panel.button("Try again").click()
        await expect(panel.replies.last).to_have_text("This time the model answered.")
        await panel.button("Get stuck and pause").click()
        await panel.button("Continue").click()
        await expect(panel.card("Proposal")).to_contain_text("Edited after a pause")


async def test_with_a_key_make_panel_uses_that_model_and_the_envoy_on_the_path(model):
    model.play(DONE)
    env = environment(model.url, PATH=f"{envoy.TESTS_BUILD.parent}{os.pathsep}{os.environ['PATH']}")
    async with make_panel(env) as printed, httpx2.AsyncClient(base_url=printed.split()[-1], timeout=60) as client:
        assert f"Using {envoy.TESTS_BUILD}." in printed
        assert "data-script" not in (await client.get("/")).text
        assert (await client.get("/", headers={"host": "other.example"})).status_code == 404
        request = {"message": "Hello", "workflow_yaml": WORKFLOW}
        assert "Done." in (await client.post("/workflow_copilot.v1.CopilotService/SendMessage", json=request)).text
    assert len(model.requests) == 1  # The example's incident spent nothing.


async def test_the_guides_commands_build_a_copy(tmp_path):
    require("npm")
    copy = shutil.copytree(
        EXAMPLES / "panel", tmp_path / "copy", ignore=shutil.ignore_patterns("node_modules", "gen", "dist")
    )
    page = Page("guides/embedding-the-panel.md")
    await page.follow("Copy it", cwd=copy)
    assert page.not_run == []
    assert {file.name for file in (copy / "dist").iterdir()} == {"main.js", "panel.css"}
