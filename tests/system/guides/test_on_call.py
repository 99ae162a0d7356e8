"""The guide to a night on call: its commands, and the output that it shows."""

import pytest

from tests.support import booking
from tests.support.account import Account
from tests.support.booking import Job
from tests.support.calls import eventually
from tests.support.guides import Page
from tests.support.programs import require
from tests.support.runs import verdict
from tests.support.skyvern import Reading, ago, entry
from tests.support.terminal import piped
from tests.support.turns import DONE, call
from workflow_copilot.runs.anomalies import MIN_RUNS
from workflow_copilot.v1 import activity_pb2 as pb
from workflow_copilot.workflow import load

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # The guide starts many processes.


@pytest.fixture(autouse=True)
def _the_machine_may_be_busy(monkeypatch, _no_inherited_settings):
    monkeypatch.setenv("WORKFLOW_COPILOT_MAX_JOB_SECONDS", "300")


def reading_of(run):
    last = run.timeline[0]["block"]
    return Reading(last["status"], run.timeline, last["failure_reason"])


@pytest.mark.usefixtures("browser")
async def test_a_night_on_call(start, skyvern, model, sqlite_url, tmp_path):
    require("jq")
    service = await start(skyvern_url=skyvern.url, sync_interval_seconds=1, page_replay_seconds=120, replay_seconds=60)
    account, skyvern_id = Account(service, skyvern), skyvern.save(load(booking.MODEL_DRIVEN))
    page, file = Page("guides/on-call.md"), tmp_path / "workflows/book-invoices.yaml"
    set_up, selector, keep, release, column, half_way, roll_back = page.commands

    def ran(*runs):
        for run in runs:
            run_id = skyvern.add_run(skyvern_id, reading_of(run), parameters=run.inputs, artifacts=run.artifacts)
            vars(skyvern.runs[run_id]).update(started_at=ago(), finished_at=ago())

    async def follow(*headings):
        return await page.follow(*headings, cwd=tmp_path, WORKFLOW_COPILOT_SERVER=service.address)

    async def push(text):
        file.write_text(text)
        pushed = await piped("push", file.parent, "--server", service.address)
        assert pushed.code == 0, pushed.out + pushed.err

    async def a_fix_was_tried():
        return any(incident.fix_state >= pb.FIX_STATE_WAITING for incident in await account.incidents())

    ran(Job(1).by_model())
    replace = {"localhost:50051": service.address}
    await page.follow(set_up, cwd=tmp_path, replace=replace, WORKFLOW_COPILOT_DATABASE=sqlite_url)
    await push(booking.with_code(file.read_text()))
    model.play(call("replace_text", old="div#", new="nav#"), DONE)
    ran(*(Job(2 + number).by_code() for number in range(MIN_RUNS)), Job(20).by_fallback())
    await eventually(a_fix_was_tried, seconds=240)
    await follow(selector, keep, release)

    model.script = lambda request: DONE if request.get("tools") else verdict(failure_category="service_error")
    ran(Job(21).by_code(), Job(22).by_code(is_shifted=True))
    assert (await follow(column)).count('"rows[].amount" holds') == 1
    await push(file.read_text().replace("cells[1]", 'await row.locator(".amount").text_content()'))

    safe, held = [Job(15), Job(16)], Job(17)
    ran(*(job.by_code(down_at=0) for job in safe), held.by_code(down_at=1))
    skyvern.outcomes += [[reading_of(job.by_code())] for job in safe]
    await follow(half_way, roll_back)

    assert page.not_printed == []
    inputs = [run.request["parameters"] for run in skyvern.runs.values()]
    assert [inputs.count(job.inputs) for job in (*safe, held)] == [2, 2, 1]
    assert "div#" in file.read_text() and "div#" in str(skyvern.versions[skyvern_id][-1])
    (healed,) = [incident for incident in await account.incidents() if incident.kind == pb.INCIDENT_KIND_FELL_BACK]
    assert healed.state == pb.INCIDENT_STATE_OPEN


IN_THE_BROWSER = """\
title: Book invoices
workflow_definition:
  parameters: []
  blocks:
    - {block_type: navigation, label: open_orders, url: https://shop.example, navigation_goal: Press Orders}
    - {block_type: http_request, label: ship, method: POST, url: https://depot.example/ship}
"""


async def test_a_night_when_a_page_changed(start, skyvern, sqlite_url, tmp_path):
    require("jq")
    service = await start(skyvern_url=skyvern.url, sync_interval_seconds=1)
    account, skyvern_id = Account(service, skyvern), skyvern.save(load(IN_THE_BROWSER))
    failed = entry("open_orders", "failed", "navigation", failure_reason="Reached the maximum steps (10)")
    account.run(Reading("failed", [failed], "navigation block failed"), skyvern_id)
    page, file = Page("guides/on-call.md"), tmp_path / "workflows/book-invoices.yaml"
    set_up, see, keep, *_ = page.commands
    replace = {"localhost:50051": service.address, " --draft-fixes": ""}
    await page.follow(set_up, cwd=tmp_path, replace=replace, WORKFLOW_COPILOT_DATABASE=sqlite_url)
    await eventually(account.incidents, seconds=120)
    await page.follow(see, keep, cwd=tmp_path, WORKFLOW_COPILOT_SERVER=service.address)
    pulled = file.read_text()

    async def push(old, new):
        file.write_text(pulled.replace(old, new))
        return await piped("push", file.parent, "--server", service.address)

    no_fix = await push("method: POST", "method: PUT")
    assert no_fix.code == 1 and "failing-case" in no_fix.out + no_fix.err
    fix = await push("Press Orders", "Open the menu, and press Sales")
    assert fix.code == 0 and "pushed as version 2" in fix.out
    assert 'fixes 1 case; for "open_orders", success is only assumed' in fix.out + fix.err
