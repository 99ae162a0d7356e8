"""`<Chat>` alone, in a side column of somebody else's page, as the guide to embedding has it."""

import subprocess

import pytest
from playwright.async_api import expect

from scripts.panel import EXAMPLES
from tests.support.turns import DONE, set_wait

ENTRY = b"""
import { render } from "preact";
import { useState } from "preact/hooks";
import { Chat } from "./src/chat/Chat";

function Side() {
  const [chatId, setChatId] = useState("");
  return <Chat workflowId={location.hash.slice(1)} chatId={chatId} onStarted={setChatId} />;
}
render(<Side />, document.querySelector("aside"));
"""
HOST = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Orders</title>
<link rel="stylesheet" href="/panel.css"><script type="module" src="/host.js"></script>
<main><h1>Orders</h1><ul><li><a href="/">One</a></ul><button>Ship</button><p class="card bad row">Late</main>
<aside style="width: 320px; height: 400px"></aside>"""
HOST_STYLES = """() => [...document.querySelectorAll("html, body, main, main *")].map((part) => {
    const style = getComputedStyle(part);
    return [...style].map((name) => `${name}: ${style.getPropertyValue(name)}`);
})"""
# What a screen reader is given: the replies that are added or changed, unless they are silenced.
LISTEN = """() => {
    window.heard = [];
    new MutationObserver((changes) => {
        for (const { type, target, addedNodes } of changes)
            for (const node of type === "characterData" ? [target] : addedNodes) {
                const replies = node instanceof Element ? [node, ...node.querySelectorAll("*")] : [node.parentElement];
                for (const reply of replies)
                    if (reply?.matches(".reply") && !reply.closest("[aria-live=off]")) heard.push(reply.textContent);
            }
    }).observe(document.querySelector("[role=log]"), { subtree: true, childList: true, characterData: true });
}"""


@pytest.fixture(scope="module")
def script():
    panel = EXAMPLES / "panel"
    flags = ["--bundle", "--format=esm", "--loader=tsx", "--jsx=automatic", "--jsx-import-source=preact"]
    return subprocess.check_output([panel / "node_modules/.bin/esbuild", *flags], input=ENTRY, cwd=panel)


@pytest.fixture
async def tab(relay, visit, workflow_id, script):
    tab = await visit(f"http://{relay.address}")
    await tab.page.route("**/host.js", lambda route: route.fulfill(body=script, content_type="text/javascript"))
    await tab.page.route("**/host", lambda route: route.fulfill(body=HOST, content_type="text/html"))
    await tab.page.goto(f"http://{relay.address}/host#{workflow_id}")
    await tab.settled()
    return tab


async def test_it_stays_in_its_column_says_when_it_is_cut_off_and_restyles_nothing_else(tab, model, relay):
    page, column = tab.page, tab.page.get_by_role("complementary")
    model.play(set_wait(1), DONE)
    await tab.say("Wait less")
    await expect(tab.button("Accept")).to_be_in_viewport(ratio=1)
    assert await tab.log.evaluate("log => log.scrollHeight > log.clientHeight")
    assert await column.evaluate("side => [side.scrollWidth, side.scrollHeight]") == [320, 400]

    relay.down = True
    relay.cut()
    await expect(column.get_by_text("Reconnecting")).to_be_in_viewport()
    relay.down = False
    await expect(column.get_by_text("Reconnecting")).to_have_count(0)

    with_the_panels = await page.evaluate(HOST_STYLES)
    await column.evaluate("side => (side.style.overflow = 'hidden')")
    await page.locator("link").evaluate("link => link.remove()")
    assert await page.evaluate(HOST_STYLES) == with_the_panels


async def test_a_screen_reader_is_given_a_reply_once_and_whole(tab, model, answers):
    await tab.page.evaluate(LISTEN)
    model.play(set_wait(1, "I will shorten the wait."), DONE)
    await tab.say("Wait less")
    answers.release()
    await expect(tab.replies).to_have_text(["I will shorten the wait."])
    assert await tab.page.evaluate("heard") == []
    answers.release()
    await expect(tab.button("Accept")).to_be_enabled()
    assert await tab.page.evaluate("heard") == await tab.replies.all_text_contents()
