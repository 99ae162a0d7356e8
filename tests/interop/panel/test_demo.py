"""`make panel` as a newcomer sees it, and the guide's commands."""

import asyncio
import contextlib
import os
import re
import shutil

import httpx2
from playwright.async_api import expect

from scripts import envoy
from scripts.panel import EXAMPLES
from tests.interop.panel.browser import OTHERS
from tests.support.guides import Page
from tests.support.paths import ROOT
from tests.support.programs import require
from tests.support.service import environment
from tests.support.turns import DONE, WORKFLOW


@contextlib.asynccontextmanager
async def make_panel(env):
    """Yields what it printed, up to its address."""
    child = await asyncio.create_subprocess_exec("make", "panel", cwd=ROOT, env=env, stdout=asyncio.subprocess.PIPE)
    try:
        yield (await child.stdout.readuntil(b"Open ") + await child.stdout.readline()).decode()
    finally:
        child.terminate()
        await child.wait()


async def test_with_no_key_it_shows_each_kind_of_proof_and_each_state(browser, visit):
    async with make_panel(environment(ANTHROPIC_API_KEY="")) as printed:
        assert re.search(r"a script plays the model(?s:.*)\nOpen http://127\.0\.0\.1:\d+\n", printed)
        tab = await visit(printed.split()[-1])
        await expect(tab.page.get_by_role("banner")).to_contain_text("Scripted demo. Claude and Skyvern are stand-ins.")
        await see_the_incidents(tab)
        await see_the_proofs(tab)
        await see_the_turns(tab)


async def see_the_incidents(tab):
    await tab.open(re.compile("Ship new orders.*Fix waiting$"), under="Needs you")
    await expect(tab.proposal).to_contain_text("fixes 4 failed runs")
    await tab.open(re.compile("Refund.*Fix waiting, but does harm"), under="Needs you")
    await expect(tab.proposal).to_contain_text(re.compile("Breaks 1 run.*Held.*It would break", re.S))
    await tab.open("Collect supplier prices", under=OTHERS)
    await expect(tab.main.locator(".beside").first).to_contain_text(re.compile("Latest run: numbers.*Usually: codes"))
    await tab.open("Download supplier invoices", under=OTHERS)
    await expect(tab.main).to_contain_text("Today's automatic fixes are used up.")

    await tab.open("Bill a customer's orders", under=OTHERS)
    await tab.button("Run again…").click()
    await expect(tab.region("Runs to start again")).to_contain_text("2 held, 2 ready")
    await tab.button("Start 2 runs on the real site").click()
    await expect(tab.main).to_contain_text("Runs that were started again: 2 completed.")
    await tab.lists.get_by_text("Muted and resolved incidents (2)").click()
    await tab.lists.get_by_role("link", name="Muted").click()
    await expect(tab.main).to_contain_text("closed for maintenance")


async def see_the_proofs(tab):
    await tab.open("Post an invoice to the ledger", under="Needs you")
    await expect(tab.proposal.locator(".elements").first).to_contain_text(re.compile("found <input"))
    assert await tab.faults_in_every_look() == []
    await tab.view("Costs")
    await expect(tab.main.get_by_role("row", name="A whole run")).to_contain_text("25,200")

    await tab.open("Bill a customer's orders")
    await tab.button("Bill only the first order").click()
    await expect(tab.proposal).to_contain_text("Does less in 4 runs")  # Two are those that were started again.
    await tab.button("Report each run to our dashboard").click()
    for part in ("Risk:", "Warning, line", "Replay:"):
        await expect(tab.proposal).to_contain_text(part)


async def see_the_turns(tab):
    await tab.main.get_by_role("link", name="New chat").click()
    await expect(tab.sent).to_have_count(0)
    await tab.button("Ask me a question").click()
    await tab.button("By email").click()
    await expect(tab.replies.last).to_contain_text("I am a script")
    await tab.button("Show an error that lasts").click()
    await expect(tab.log).to_contain_text("credentials")
    await expect(tab.button("Try again")).to_have_count(0)
    await tab.button("Show an error that passes").click()
    await tab.button("Try again").click()
    await expect(tab.replies.last).to_have_text("This time the model answered.")
    await tab.button("Get stuck and pause").click()
    await tab.button("Continue").click()
    await expect(tab.proposal).to_contain_text("Edited after a pause")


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
