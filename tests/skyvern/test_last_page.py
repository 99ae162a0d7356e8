"""The page as it was when a block failed: which one it is, and what the model never sees."""

import json
import random

import pytest
from PIL import Image

from tests.support.calls import refused
from tests.support.pages import png
from tests.support.skyvern import Reading, entry
from tests.support.turns import DONE, WORKFLOW, call, seen_files, send, set_wait, told
from workflow_copilot.runs import views
from workflow_copilot.store import organizations
from workflow_copilot.v1.activity_pb2 import GetRunRequest, ListRunsRequest, RecordRunRequest, Run, RunPage
from workflow_copilot.workflow import load

WORD = "plum tree 47"
LIMIT = "Reached the maximum steps (1)"


def action(kind, reasoning, tag=None, text=None, **attributes):
    element = tag and {"tagName": tag, "attributes": attributes, "page_url": "https://shop.example/home"}
    return {
        "action_type": kind,
        "status": "completed",
        "reasoning": reasoning,
        "text": text,
        "skyvern_element_data": element,
    }


def artifacts(*listed):
    """Oldest first."""
    return [
        {
            "artifact_id": f"a_{n}",
            "created_at": f"{n:03}",
            "task_id": f"tsk_{label}",
            "artifact_type": kind,
            "content": content,
        }
        for n, (label, kind, content) in enumerate(listed)
    ]


CLICK = action("click", "It leads to the invoices.", "a", href="/invoices")
TYPING = action("input_text", f"The word is {WORD}.", "input", WORD, type="password")
TIMELINE = [
    entry("tidy"),
    entry("find", "failed", "navigation", failure_reason=LIMIT, actions=[CLICK]),
    entry("sign_in", block_type="login", actions=[TYPING]),
]
AT_THE_LIMIT = artifacts(
    ("find", "visible_elements_tree", "<p>Welcome</p>"),
    ("find", "screenshot_llm", png("white")),
    ("find", "html_action", f"<title>Moved &amp; gone</title><p>Not here, {WORD}</p><p hidden>Unseen</p>"),
    ("find", "screenshot_final", png("red")),
    ("tidy", "html_action", "<title>Signed out</title>"),
    ("tidy", "screenshot_final", png("blue")),
)


def add_run(skyvern, timeline=TIMELINE, listed=AT_THE_LIMIT, **more):
    return skyvern.add_run(skyvern.save(load(WORKFLOW)), Reading("failed", timeline, LIMIT), artifacts=listed, **more)


async def fetched(service, run_id):
    return (await service.activity.GetRun(GetRunRequest(run_id=run_id))).run


async def test_after_the_step_limit_the_model_gets_the_page_that_the_last_action_led_to(start, model, skyvern):
    model.play(DONE)
    await send(await start(skyvern_url=skyvern.url, screenshots=True), run_id=add_run(skyvern))
    opening = told(model.requests[0])
    assert '{"address_before_the_last_action": "https://shop.example/home", "title": "Moved & gone"}' in opening
    assert r'"element": "<a href=\"/invoices\">", "reasoning": "It leads to the invoices."' in opening
    assert "Not here" in opening and not {"Welcome", "Unseen", "Signed"} & set(opening.replace(">", " ").split())
    assert seen_files(model.requests[0]) == [("image/png", png("red"))]


async def test_a_block_that_gave_up_has_the_address_that_it_saw(connected, skyvern):
    actions = [action("terminate", "No invoices here."), CLICK]
    listed = artifacts(
        ("find", "visible_elements_tree", "<p>Moved</p>"),
        ("find", "llm_prompt", "Current URL: https://shop.example/moved\n"),
    )
    run = await fetched(connected, add_run(skyvern, [entry("find", "terminated", actions=actions)], listed))
    assert (run.page.url, run.page.url_may_be_earlier) == ("https://shop.example/moved", False)
    assert [tried.action_type for tried in run.page.actions] == ["click", "terminate"]


async def test_elements_from_an_earlier_block_are_called_that(connected, skyvern):
    listed = artifacts(("sign_in", "html_action", "<p>Welcome</p>"), ("tidy", "html_action", "<p>Bye</p>"))
    run = await fetched(connected, add_run(skyvern, listed=listed))
    assert run.page_html == "<p>Welcome</p>" and 'earlier_block": "sign_in"' in views.overview(run, [])


@pytest.mark.parametrize(("service", "own", "images"), [(False, None, 0), (False, True, 1), (True, False, 0)])
async def test_the_organization_decides_whether_screenshots_are_sent(start, model, skyvern, service, own, images):
    replica = await start(skyvern_url=skyvern.url, screenshots=service)
    await replica.database.write(organizations.update, "default", screenshots=own)
    model.play(DONE)
    await send(replica, run_id=add_run(skyvern))
    assert len(seen_files(model.requests[0])) == images


async def test_a_failed_test_shows_its_page_too(start, model, skyvern):
    skyvern.outcomes, skyvern.next_artifacts = [[Reading("failed", TIMELINE, LIMIT)]], AT_THE_LIMIT
    model.play(set_wait(9), call("test_run"), call("ask_user", question="Where is it?"))
    await send(await start(skyvern_url=skyvern.url, screenshots=True), allow_test_run=True)
    assert "Moved & gone" in told(model.requests[2]) and seen_files(model.requests[2]) == [("image/png", png("red"))]


async def test_a_large_screenshot_is_made_small_and_a_broken_one_is_left_out(start, model, skyvern, tmp_path):
    service = await start(skyvern_url=skyvern.url, screenshots=True)
    Image.frombytes("RGB", (700, 700), random.Random(0).randbytes(3 * 700**2)).save(large := tmp_path / "large.png")
    run = await fetched(service, add_run(skyvern, listed=artifacts(("find", "screenshot_final", large.read_bytes()))))
    assert 0 < len(run.page.screenshot) < 1 << 20 < large.stat().st_size
    model.play(DONE)
    await send(service, run_id=add_run(skyvern, listed=artifacts(("find", "screenshot_final", b"no image"))))
    assert not seen_files(model.requests[0])


@pytest.mark.parametrize(
    "typing",
    [
        TYPING,
        action("input_text", "Shown in the clear.", "input", WORD, type="text", name="user_password"),
        action("input_text", f"An engine that names no element types {WORD}.", text=WORD),
    ],
)
async def test_what_was_typed_as_a_password_is_redacted_wherever_it_appears(connected, model, skyvern, typing):
    timeline = [entry("sign_in", "failed", "login", failure_reason=f"{WORD} was refused", actions=[typing])]
    listed = artifacts(("sign_in", "html_action", f"<p>Wrong: {WORD}</p><a href='/?q=plum+tree+47'>"))
    run_id = add_run(skyvern, timeline, listed, parameters={"word": WORD})
    steps = call("read_run", label="sign_in"), call("search_page", query="Wrong"), call("read_lines", first=1, last=20)
    model.play(*steps, DONE)
    await send(connected, f"I use {WORD}", run_id=run_id, workflow_yaml=f"{WORKFLOW}description: Type {WORD} here\n")
    assert "plum" not in json.dumps(model.requests) and "description: Type" in told(model.requests[-1])
    (listed_run,) = (await connected.activity.ListRuns(ListRunsRequest())).runs
    assert not listed_run.typed_passwords and not (await fetched(connected, run_id)).typed_passwords


async def test_a_page_past_its_limits_is_refused_by_name(service):
    run = Run(run_id="r", status="RUN_STATUS_FAILED", page=RunPage(actions=[{}] * 31))
    with refused("INVALID_ARGUMENT", "LIMIT_EXCEEDED"):
        await service.activity.RecordRun(RecordRunRequest(run=run))
