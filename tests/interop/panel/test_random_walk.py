"""Two tabs of one person and a colleague do random things, while calls fail and the workflows change under them.

PANEL_WALKS=1-20 takes those seeds. A seed fixes the dice but not the timing, so a failure prints what was done.
"""

import asyncio
import contextlib
import os
import random
import re
from collections import Counter
from urllib.parse import parse_qsl

import grpc
import pytest
from playwright.async_api import expect

from scripts.panel import add_page
from tests.interop.panel.browser import until
from tests.interop.panel.records import STUCK, create
from tests.support.relay import Relay
from tests.support.turns import DONE, call, history, set_wait, stored, update
from workflow_copilot.testing import Step
from workflow_copilot.v1.copilot_pb2 import SENDER_USER, ListChatsRequest
from workflow_copilot.v1.turn_pb2 import TURN_STATE_RUNNING

FIRST, _, LAST = os.environ.get("PANEL_WALKS", "1").partition("-")
STEPS = 150
MARK = re.compile(r"<\d+>")

# Each entry of `faults` spoils one of the page's next writes. `mend()` ends those that hang.
# While `weather` is set, every call is slow or fails.
SPOIL_CALLS = """{
    const real = fetch, wait = (ms) => new Promise((wake) => setTimeout(wake, ms));
    const mended = new Promise((wake) => (window.mend = wake));
    window.faults = [];
    window.fetch = async (url, request) => {
        if (window.weather === "offline") throw new TypeError("Failed to fetch");
        if (window.weather === "lag") return real(url, request).finally(() => wait(1500));
        const fault = /(Message|(Steer|Resume|Retry|Cancel)Turn|(Accept|Reject)Proposal)$/.test(url) && faults.shift();
        if (!fault) return real(url, request);
        if (fault.includes("late")) await wait(1000);
        const answer = fault.includes("arrives") && await real(url, {...request, signal: null});
        if (fault.includes("hangs")) await Promise.race([mended, new Promise((end) => (request.signal.onabort = end))]);
        if (fault.includes("slow")) await wait(1000);
        if (fault.includes("answered")) return answer;
        answer.body?.cancel();
        if (fault.includes("signed out")) return new Response("", {status: 401});
        throw new TypeError("Failed to fetch");
    };
}"""
FAULTS = ["hangs", "arrives", "arrives, hangs", "late, arrives, answered", "arrives, slow, answered"]
FAULTS += ["arrives, signed out"]

# The page changes all the time, so each of these finds its element and uses it in one go.
TYPE = """async (mark) => {
    await new Promise((wake) => setTimeout(wake));
    const box = document.querySelector("[aria-label=Message]");
    if (!box) return null;
    box.focus();
    box.setSelectionRange(box.value.length, box.value.length);
    box.setRangeText(box.value ? `\\n${mark}` : mark);
    box.dispatchEvent(new Event("input"));
    return location.hash;
}"""
CLICK = """([selector, dice]) => {
    const found = [...document.querySelectorAll(selector)].filter((one) => !one.matches(":disabled"));
    const chosen = found[Math.floor(dice * found.length)];
    chosen?.click();
    return chosen?.textContent;
}"""
SEND = ".composer button.primary"
CLICKS = {SEND: 3, ".log button, .composer button:not(.primary)": 6, ".head a": 1, "main .entries a, .sidebar li a": 2}
# What only one tab knows, such as its unsent text, is left out. Its entries can push others behind "Show more".
SHOWN = """() => [...document.querySelectorAll(".banner, .head, .log, .log button:enabled, .body, .sidebar li")]
    .map((part) => part.innerText.replaceAll(" · Has unsent text", ""))
    .filter((text) => !text.includes("Not sent"))"""
KEPT = """(kind) => Object.keys(sessionStorage).filter((key) => key.includes(`/${kind}/`))
    .map((key) => JSON.parse(key.slice(key.indexOf("{"))))"""


def improvise(dice):
    """A model that replies, asks, proposes, gets stuck or fails."""
    steps = []

    def script(_request):
        if not steps:
            plans = [
                [Step(text="Let me think about that for a while.", chunk_chars=4, interval=0.2)],
                [call("ask_user", question="How?", options=["By email", "By post"])],
                [set_wait(dice.randint(6, 999), "Changing it."), DONE],
                [set_wait(dice.randint(6, 999)), Step(text="Done.", delay=1)],
                STUCK,
                [Step(status=529)] * 5,
            ]
            steps.extend(dice.choice(plans))
        return steps.pop(0)

    return script


class Walk:
    def __init__(self, seed, service, relay, tabs, workflow_ids):
        self.dice, self.service, self.relay = random.Random(seed), service, relay
        self.tabs, self.workflow_ids = tabs, workflow_ids
        self.typed = {}
        """The address at which each mark was typed."""

    async def step(self):
        moves = {self.type: 4, self.say: 8, self.click: 14, self.spoil: 4, self.cut: 1, self.edit: 1}
        moves |= {self.back: 1, self.reload: 1, self.replace: 1, self.join: 1, self.storm: 1}
        (move,) = self.dice.choices(list(moves), list(moves.values()))
        index = self.dice.randrange(len(self.tabs))
        print(f"tab {index}:", move.__name__, await move(self.tabs[index]))
        await asyncio.sleep(self.dice.choice([0, 0.02, 0.2]))

    async def type(self, tab):
        mark = f"<{len(self.typed)}>"
        if address := await tab.page.evaluate(TYPE, mark):
            self.typed[mark] = dict(parse_qsl(address[1:]))
        return mark, address

    async def say(self, tab):
        return await self.type(tab), await tab.page.evaluate(CLICK, [SEND, 0])

    async def click(self, tab):
        (selector,) = self.dice.choices(list(CLICKS), list(CLICKS.values()))
        return await tab.page.evaluate(CLICK, [selector, self.dice.random()])

    async def spoil(self, tab):
        fault = self.dice.choice(FAULTS)
        await tab.page.evaluate("(fault) => faults.push(fault)", fault)
        return fault

    async def storm(self, tab):
        weather = self.dice.choice(["offline", "lag"])
        await tab.page.evaluate("(now) => { weather = now; setTimeout(() => (weather = ''), 4000); }", weather)
        return weather

    async def cut(self, _tab):
        self.relay.cut()

    async def edit(self, _tab):
        """Some edits clash with every proposal, and others merge."""
        old = await stored(self.service, self.dice.choice(self.workflow_ids))
        clashing = re.sub(r"wait_sec: \d+", f"wait_sec: {1000 + old.version}", old.yaml)
        text = self.dice.choice([clashing, f"# {old.version}\n{old.yaml}"])
        with contextlib.suppress(grpc.aio.AioRpcError):  # An accept came first.
            await update(self.service, old.workflow_id, text, old.version)

    async def back(self, tab):
        await tab.page.go_back()
        if tab.page.url == "about:blank":
            await tab.page.go_forward()

    async def reload(self, tab):
        await tab.page.reload()

    async def replace(self, tab):
        await tab.page.close(run_before_unload=True)
        await until(tab.page.is_closed)
        self.tabs[self.tabs.index(tab)] = await tab.another_tab()

    async def join(self, tab):
        """Follows a link to what another tab shows."""
        address = self.dice.choice(self.tabs).page.url.partition("#")[2]
        await tab.page.evaluate("(address) => (location.hash = address)", address)
        return address

    async def come_to_rest(self):
        for tab in self.tabs:
            await tab.page.evaluate("faults.length = 0, weather = '', mend()")
        for tab in self.tabs:
            await tab.page.wait_for_function(f"() => !({KEPT})('sending').length")
            await expect(tab.page.locator("[aria-busy=true]")).to_have_count(0)

        async def no_turn_runs():
            return all(chat.turn_state != TURN_STATE_RUNNING for chat in await self.chats())

        await until(no_turn_runs)

    async def chats(self):
        return (await self.service.copilot.ListChats(ListChatsRequest(page_size=200))).chats

    async def stored_marks(self):
        return [
            (mark, chat.workflow_id, chat.chat_id)
            for chat in await self.chats()
            for message in (await history(self.service, chat.chat_id, page_size=200)).messages
            if message.sender == SENDER_USER
            for mark in MARK.findall(message.content)
        ]

    async def unsent_marks(self):
        """Those in the boxes of the open tabs, and of the new tabs that take over what closed ones left."""
        found, tabs = [], list(self.tabs)
        for tab in self.tabs:
            while await tab.page.evaluate("localStorage.length"):
                tabs.append(tab := await tab.another_tab())
        for tab in tabs:
            for place in await tab.page.evaluate(KEPT, "typed"):
                address = f"workflow={place['workflowId']}&chat={place['chatId'] or 'new'}"
                await tab.page.evaluate("(address) => (location.hash = address)", address)
                await tab.page.evaluate("new Promise(requestAnimationFrame)")
                await tab.settled()
                text = await tab.box.input_value()
                found += [(mark, place["workflowId"], place["chatId"]) for mark in MARK.findall(text)]
                if text:
                    await expect(tab.page.locator(SEND)).to_be_enabled()
        return found


async def shows_the_same(tab, fresh):
    await fresh.page.goto("about:blank")
    await fresh.page.goto(tab.page.url)
    seen = []

    async def agree():
        for one in (tab, fresh):
            await one.page.evaluate(CLICK, [".sidebar li > button", 0])
        seen[:] = [await one.page.evaluate(SHOWN) for one in (tab, fresh)]
        return seen[0] == seen[1] and "Loading…" not in str(seen)

    with contextlib.suppress(AssertionError):
        await until(agree)
    assert seen[0] == seen[1]


@pytest.fixture
async def replicas(start, request):
    """With PANEL_WALKS_REPLICAS set, there are that many, on PostgreSQL."""
    if count := int(os.environ.get("PANEL_WALKS_REPLICAS", "0")):
        database = await request.getfixturevalue("postgres").new_database()
        return [await start(database) for _ in range(count)]
    return [await start()]


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
async def test_nothing_is_lost_sent_twice_or_stale_after_a_random_walk(seed, replicas, proxy, visit, model):
    service, model.script = replicas[0], improvise(random.Random(seed))
    workflow_ids = [await create(service, title) for title in ("Report", "Other")]
    async with Relay(await proxy(*replicas, change=add_page)) as relay:
        url = f"http://{relay.address}/#workflow={workflow_ids[0]}"
        ana, ben = await visit(url, "ana"), await visit(url, "ben")
        for tab in (ana, ben):
            await tab.page.context.add_init_script(SPOIL_CALLS)
            await tab.page.reload()
        walk = Walk(seed, service, relay, [ana, await ana.another_tab(), ben], workflow_ids)
        for _ in range(STEPS):
            await walk.step()
        await walk.come_to_rest()

        fresh = {actor: await visit(url, actor) for actor in ("ana", "ben")}
        for tab, actor in zip(walk.tabs, ("ana", "ana", "ben"), strict=True):
            await shows_the_same(tab, fresh[actor])
        sent, unsent = await walk.stored_marks(), await walk.unsent_marks()

    print(f"{len(walk.typed)} typed, {len(sent)} stored, {len(unsent)} in boxes")
    assert [mark for mark, count in Counter(mark for mark, *_ in sent).items() if count > 1] == [], "Stored twice"
    assert walk.typed.keys() - {mark for mark, *_ in sent + unsent} == set(), "Lost"
    # A new chat's page cannot see that its message has arrived, until that is sent again or its chat is opened.
    assert {mark for mark, *_ in sent} & {mark for mark, _, chat_id in unsent if chat_id} == set(), "Sent, yet unsent"
    for mark, workflow_id, chat_id in sent + unsent:
        at = walk.typed[mark]
        assert at["workflow"] == workflow_id, mark
        assert at.get("chat", "new") in (chat_id, "new"), mark
