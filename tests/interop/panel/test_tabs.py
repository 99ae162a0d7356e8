"""Several tabs and several people at once, and connections that fail."""

import asyncio
import json
from itertools import pairwise
from statistics import median

import pytest
from playwright.async_api import expect

from scripts.panel import add_page
from tests.interop.panel.browser import until
from tests.interop.panel.network import calls_of, lose_answer
from tests.interop.panel.records import STUCK, create, fail
from tests.support.ports import free_port
from tests.support.turns import DONE, HANG, WORKFLOW, call, open_turn, send, set_wait, told, update
from workflow_copilot.store import event_log, workflows
from workflow_copilot.store.paging import LAST
from workflow_copilot.testing import Step
from workflow_copilot.v1.workflow_pb2 import Workflow

COUNTING = "".join(f"{number:05} " for number in range(5000))
COUNT = Step(text=COUNTING, chunk_chars=6, interval=0.1)
STREAMS = "navigator.locks.query().then(({ held }) => held.length)"
HIDE = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture
def pair(relay, visit, service, workflow_id):
    """`await pair()` runs a turn, and returns Ana's and Bo's tabs on its chat. With `unaware`, Bo's hears no news."""

    async def pair(unaware=False):
        chat_id = (await send(service, "Hello", workflow_id=workflow_id))[0].chat_id
        address = f"http://{relay.address}/#workflow={workflow_id}&chat={chat_id}"
        ana, bo = await visit(address, "ana"), await visit(address, "bo")
        if unaware:
            await bo.page.route("**/StreamEvents", lambda _: None)
            await bo.page.reload()
        for tab in (ana, bo):
            await expect(tab.sent).to_have_text(["Hello"])
        return ana, bo

    return pair


async def goes_on(tab):
    """More text comes, and all that is shown is the start of what the model wrote."""
    so_far = await tab.replies.text_content()
    await expect(tab.replies).to_contain_text(COUNTING[len(so_far) + 12 :][:12])
    assert COUNTING.startswith(await tab.replies.text_content())


async def rename(service, workflow_id, title):
    await update(service, workflow_id, WORKFLOW.replace("Report", title))


async def with_clock(tab):
    """Lets a test move the page's clock forward."""
    await tab.page.clock.install()
    async with tab.page.expect_response("**/StreamEvents"):
        await tab.page.reload()
    await tab.settled()


async def hurry_until(tab, locator):
    """Skip up to 40 seconds of the page's waiting. Any more passes in real time."""
    for _ in range(40):
        if await locator.count():
            return
        await tab.page.clock.fast_forward(1000)
        await asyncio.sleep(0.05)
    await expect(locator).to_be_visible()


async def until_streams(tab, count):
    await until(lambda: tab.page.evaluate(f"{STREAMS}.then((open) => open === {count})"))


async def hide(tab):
    """Headless Chromium hides no tab, so the page is only told so. Its streams last until their deadline."""
    await tab.page.evaluate(HIDE, True)
    await tab.page.clock.fast_forward(15_000)
    await until_streams(tab, 0)


# Colleagues


async def test_a_colleague_sees_a_turn_a_steer_an_answered_pause_and_an_accept(pair, model, answers):
    model.play(DONE, *STUCK, set_wait(7), DONE)
    answers.release()
    ana, bo = await pair()
    await ana.say("Wait longer")
    await expect(bo.page.locator(".bubble").last).to_have_text("Wait longerana")
    await bo.say("And be brief")
    await expect(ana.page.locator(".bubble").last).to_contain_text("And be briefboNot read yet")
    for _ in STUCK:
        answers.release()

    await expect(ana.region("Paused")).to_be_visible()
    await bo.say("Seven seconds")
    await expect(ana.region("Paused")).to_have_count(0)
    await expect(ana.page.locator(".bubble").last).to_have_text("Seven secondsbo")
    answers.release()
    answers.release()

    await expect(bo.button("Accept")).to_be_enabled()
    await ana.button("Accept").click()
    await expect(bo.proposal).to_contain_text("Accepted as version 2 by ana")
    await expect(bo.button("Accept")).to_have_count(0)


async def test_of_two_answers_to_a_question_one_is_sent_and_the_other_is_told(pair, model):
    model.play(call("ask_user", question="How long?", options=["A minute", "An hour"]), DONE, DONE)
    ana, bo = await pair(unaware=True)
    await ana.button("A minute").click()
    await expect(ana.replies.last).to_have_text("Done.")
    await bo.button("An hour").click()
    await expect(bo.alert).to_contain_text("yours was not sent")
    await expect(bo.sent).to_have_text(["Hello", "A minute"])
    await expect(bo.button("An hour")).to_have_count(0)
    assert len(model.requests) == 2


@pytest.mark.parametrize("answer", ["guidance", "Stop"])
async def test_an_answer_to_a_pause_that_was_answered_elsewhere_is_told(pair, model, answer):
    model.play(*STUCK, *STUCK, DONE)
    ana, bo = await pair(unaware=True)
    await ana.button("Continue").click()
    await expect(ana.page.locator(".step.failed")).to_have_count(6)
    await expect(ana.button("Continue")).to_be_enabled()  # A later pause, which Bo has not seen.

    await bo.box.fill("Use nine seconds")
    await (bo.box.press("Enter") if answer == "guidance" else bo.button("Stop").click())
    await expect(bo.alert).to_contain_text("your answer was not used")
    await expect(bo.box).to_have_value("Use nine seconds")
    await expect(bo.page.locator(".step.failed")).to_have_count(6)
    assert len(model.requests) == 6

    await bo.button("Send and go on").click()
    await until(lambda: len(model.requests) > 6)
    assert "Use nine seconds" in told(model.requests[6])


async def test_a_reject_that_comes_after_an_accept_is_told(pair, model):
    model.play(set_wait(7), DONE)
    ana, bo = await pair(unaware=True)
    await ana.button("Accept").click()
    await expect(ana.proposal).to_contain_text("Accepted as version 2")
    await bo.button("Reject").click()
    await expect(bo.alert).to_contain_text("decided or replaced first")
    await expect(bo.proposal).to_contain_text("Accepted as version 2 by ana")


@pytest.mark.parametrize("answer", ["guidance", "Continue"])
async def test_an_answer_whose_receipt_is_lost_is_not_taken_for_someone_elses(tab, model, answer):
    model.play(*STUCK, *STUCK)
    await tab.say("Wait longer")
    await expect(tab.button("Continue")).to_be_enabled()
    await lose_answer(tab, "ResumeTurn")
    calls = calls_of(tab)
    await (tab.say("Use nine seconds") if answer == "guidance" else tab.button("Continue").click())
    await until(lambda: calls["ResumeTurn"] > 1)
    await expect(tab.page.locator(".step.failed")).to_have_count(6)
    await tab.settled()
    await expect(tab.alert).to_have_count(0)
    await expect(tab.box).to_be_empty()
    assert json.dumps(model.requests[-1]).count("Use nine seconds") == (answer == "guidance")


# Many tabs


@pytest.mark.parametrize(("count", "turns"), [(3, 1), (8, 4)])
async def test_text_comes_and_cancel_works_in_more_tabs_than_there_are_connections(
    tab, service, workflow_id, model, count, turns
):
    model.script = lambda _: COUNT
    chat_ids = [(await open_turn(service, "Count", workflow_id=workflow_id).read()).chat_id for _ in range(turns)]
    watches = set()
    tab.page.context.on("request", lambda request: request.url.endswith("WatchTurn") and watches.add(request))
    for ending in ("requestfinished", "requestfailed"):
        tab.page.context.on(ending, lambda request: watches.discard(request))
    home = tab.page.url.partition("#")[0]
    tabs = [tab, *[await tab.another_tab() for _ in range(count - 1)]]
    for index, one in enumerate(tabs):
        await one.page.goto(f"{home}#workflow={workflow_id}&chat={chat_ids[index % turns]}")
        await expect(one.button("Cancel")).to_be_visible()
    await asyncio.gather(*map(goes_on, tabs))
    assert await tab.page.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "http/1.1"
    # At a stream's deadline even a starved call gets through, so the streams are counted too.
    counts = []
    for _ in range(3):
        await goes_on(tab)
        counts.append(len(watches))
    assert median(counts) <= 2  # One may be counted while another takes its place.
    assert await tab.page.evaluate(STREAMS) <= 4

    for one in tabs[-turns:]:
        await one.button("Cancel").click()
    for one in tabs:
        await expect(one.log).to_contain_text("Stopped.")
        await expect(one.banner).to_be_empty()
    await until(lambda: not model.open_calls)


async def test_a_hidden_tab_holds_no_stream_and_still_counts_what_waits(tab, service, workflow_id, model):
    model.play(COUNT, set_wait(7), DONE)
    await with_clock(tab)
    await tab.say("Count")
    await goes_on(tab)
    await hide(tab)
    await send(service, workflow_id=workflow_id, metadata=[("x-actor", "bo")])
    await expect(tab.page).to_have_title("(1) Workflow Copilot")

    await tab.page.evaluate(HIDE, False)
    await until_streams(tab, 2)
    await goes_on(tab)


# Connections


async def test_a_reload_or_a_lost_connection_in_mid_text_loses_and_repeats_nothing(tab, relay, model):
    model.play(COUNT)
    relay.cues = [b"turn_"]  # The message is stored, and the answer that says so is lost.
    await tab.say("Count")
    await goes_on(tab)
    assert relay.cues == []
    await tab.page.reload()
    await goes_on(tab)

    relay.down = True
    relay.cut()
    await expect(tab.banner).to_contain_text("Reconnecting")
    relay.down = False
    await goes_on(tab)
    await expect(tab.banner).to_be_empty()

    await tab.button("Cancel").click()
    await expect(tab.log).to_contain_text("Stopped.")
    await expect(tab.sent).to_have_text(["Count"])
    assert COUNTING.startswith(await tab.replies.text_content())
    assert len(model.requests) == 1


async def test_an_idle_tab_notices_that_its_connections_are_silent(tab, relay, service, workflow_id):
    await with_clock(tab)
    relay.silence()
    relay.down = True
    await rename(service, workflow_id, "Renamed")
    await hurry_until(tab, tab.banner.get_by_text("Reconnecting"))
    relay.down = False
    await hurry_until(tab, tab.lists.get_by_text("Renamed"))
    await expect(tab.banner).to_be_empty()


async def test_cancel_gets_past_silent_connections(tab, relay, model):
    model.play(COUNT)
    await with_clock(tab)
    await tab.say("Count")
    await goes_on(tab)
    relay.silence()
    await tab.button("Cancel").click()
    await hurry_until(tab, tab.log.get_by_text("Stopped."))
    await expect(tab.alert).to_have_count(0)


async def test_a_turn_is_followed_again_after_its_stream_was_refused(tab, model):
    model.play(COUNT)
    await tab.page.route("**/WatchTurn", lambda route: route.fulfill(status=401), times=1)
    await tab.say("Count")
    await goes_on(tab)
    await goes_on(tab)


async def test_a_restart_of_the_service(start, proxy, visit, model):
    listen = f"127.0.0.1:{free_port()}"
    service = await start(listen=listen, drain_seconds=0.1)
    workflow_id = await create(service)
    tab = await visit(f"http://{await proxy(service, change=add_page)}/#workflow={workflow_id}")
    model.play(HANG, DONE)
    await tab.say("Hello")
    await expect(tab.replies).to_have_text([HANG.text])
    await tab.box.fill("Half a thought")

    await service.stop()
    await expect(tab.banner).to_contain_text("Reconnecting")
    service = await start(listen=listen)
    await expect(tab.replies).to_have_text(["Done."])
    await expect(tab.banner).to_be_empty()
    await expect(tab.box).to_have_value("Half a thought")
    await rename(service, workflow_id, "Renamed")
    await expect(tab.lists).to_contain_text("Renamed")


async def test_a_tab_that_slept_until_its_events_expired_catches_up(tab, service, workflow_id):
    async def rename_and_expire(tx):  # In one transaction, so that no poll can see the event.
        text = WORKFLOW.replace("Report", "Renamed")
        await workflows.add_version(tx, "default", workflow_id, 1, text, Workflow(), event_log.Author())
        await event_log.assign_sequences(tx, "default")
        assert await event_log.expire(tx, LAST, 50)

    await with_clock(tab)
    await hide(tab)
    async with tab.page.expect_response(lambda answer: answer.headers.get("grpc-status") == "11"):  # OUT_OF_RANGE
        await service.database.write(rename_and_expire)
    await expect(tab.lists).to_contain_text("Renamed")
    await expect(tab.banner).to_be_empty()


async def test_a_tab_says_that_it_is_not_kept_up_to_date_until_the_user_has_signed_in_again(
    tab, relay, service, workflow_id
):
    await tab.page.route("**/workflow_copilot.*/*", lambda route: route.fulfill(status=401))
    relay.cut()
    await expect(tab.banner).to_contain_text("not being kept up to date. You are not signed in.")
    await rename(service, workflow_id, "Renamed")
    await tab.page.unroute_all()
    await expect(tab.lists).to_contain_text("Renamed")
    await expect(tab.banner).to_be_empty()


# Load


async def test_a_flood_of_events_is_no_flood_of_calls(tab, service, workflow_id):
    calls, now = calls_of(tab), asyncio.get_running_loop().time
    began = now()
    for _ in range(300):
        await fail(service, workflow_id)
    await expect(tab.lists).to_contain_text("300 failed runs")
    afresh = calls["StreamEvents"] + 1  # All is read again whenever a stream that was slow to answer starts afresh.
    # Each of the three lists of incidents is read twice a second at most, so a slow machine only raises the bound.
    assert calls["ListIncidents"] <= 3 * (2 * (now() - began) + 3 + afresh)
    assert calls["ListWorkflows"] <= afresh + 1


async def test_an_idle_tab_only_renews_its_stream(tab, model):
    model.play(set_wait(7), DONE)
    await tab.say("Wait longer")
    await expect(tab.button("Accept")).to_be_enabled()
    calls, now = [], asyncio.get_running_loop().time
    tab.page.on("request", lambda request: calls.append((now(), request.url.rpartition("/")[2])))
    await tab.page.reload()
    # A slow machine can only put off the long rest. A page that polled would never take one.
    after_a_rest = await until(lambda: [method for (last, _), (at, method) in pairwise(calls) if at - last > 8])
    assert after_a_rest == ["StreamEvents"]
    await expect(tab.banner).to_be_empty()
