"""The guides to a first change, to CI and to a night on call: their commands, and the output that they show."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.account import Account
from tests.support.calls import eventually
from tests.support.guides import Page
from tests.support.paths import ROOT
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.skyvern import Reading, ago, entry
from tests.support.terminal import piped
from workflow_copilot.testing import Script
from workflow_copilot.v1.activity_pb2 import FIX_STATE_WAITING
from workflow_copilot.workflow import load

SHOP = ROOT / "examples/replay"

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]  # Each guide starts many processes.


@pytest.fixture(autouse=True)
def _the_machine_may_be_busy(monkeypatch, _no_inherited_settings):
    monkeypatch.setenv("WORKFLOW_COPILOT_MAX_JOB_SECONDS", "300")


@pytest.fixture
def checkout(tmp_path):
    """What a reader has at the top of the repository."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    (tmp_path / ".venv").symlink_to(Path(sys.prefix))
    return tmp_path


async def test_a_first_change(checkout):
    page, address = Page("guides/first-change.md"), f"127.0.0.1:{free_port()}"
    in_the_background = f" --listen {address} &\ntrap 'kill %1' EXIT\n"
    await page.follow(*page.commands, cwd=checkout, replace={"127.0.0.1:8090": address, " &\n": in_the_background})
    assert page.not_printed == []


async def test_testing_workflows_in_ci(checkout, skyvern):
    page = Page("guides/ci.md")
    await page.follow(*page.commands, cwd=checkout, WORKFLOW_COPILOT_SKYVERN_URL=skyvern.url)
    assert page.not_printed == []
    assert [case.get("name") for case in ElementTree.parse(checkout / "cases.xml").iter("testcase")] == [
        "each order is shipped"
    ]
    (pushed,) = skyvern.live
    assert "current_value.id" in str(skyvern.versions[pushed])
    assert pushed in (checkout / "workflows/skyvern.lock").read_text()


def timeline(blocks, parent=None):
    """A recorded run's blocks as Skyvern lists them."""
    return [
        entry(
            block["label"],
            block["status"].removeprefix("RUN_STATUS_").lower(),
            block["block_type"],
            timeline(blocks, block["label"]),
            output=json.loads(block.get("output", "null")),
            loop_values=json.loads(block.get("loop_values_json", "null")),
            failure_reason=block.get("failure_reason"),
        )
        for block in reversed(blocks)
        if block.get("parent_label") == parent
    ]


def run_in_skyvern(account, skyvern_id, recorded):
    status = recorded["status"].removeprefix("RUN_STATUS_").lower()
    run_id = account.run(Reading(status, timeline(recorded["blocks"]), recorded.get("error")), skyvern_id)
    account.skyvern.runs[run_id].request["parameters"] = json.loads(recorded["inputs_json"])
    account.skyvern.runs[run_id].started_at = ago()


async def test_a_night_on_call(start, skyvern, model, sqlite_url, tmp_path):
    require("jq")
    model.script = Script.model_validate(yaml.safe_load((SHOP / "script.yaml").read_text()))
    service = await start(skyvern_url=skyvern.url, sync_interval_seconds=1)
    account, skyvern_id = Account(service, skyvern), skyvern.save(load((SHOP / "orders.yaml").read_text()))
    for recorded in json.loads((SHOP / "runs.json").read_text()):
        run_in_skyvern(account, skyvern_id, recorded)
    page = Page("guides/on-call.md")
    set_up, *morning = page.commands

    async def a_fix_is_waiting():
        return [incident.fix_state for incident in await account.incidents()] == [FIX_STATE_WAITING]

    replace = {"localhost:50051": service.address}
    await page.follow(set_up, cwd=tmp_path, replace=replace, WORKFLOW_COPILOT_DATABASE=sqlite_url)
    await eventually(a_fix_is_waiting, seconds=120)
    await page.follow(*morning, cwd=tmp_path, WORKFLOW_COPILOT_SERVER=service.address)

    assert page.not_printed == []
    first, fixed, restored = [version["workflow_definition"]["blocks"][1] for version in skyvern.versions[skyvern_id]]
    assert first["loop_variable_reference"] == restored["loop_variable_reference"] != fixed["loop_variable_reference"]
    assert "default(" not in (tmp_path / "workflows/ship-new-orders.yaml").read_text()


IN_THE_BROWSER = """\
title: Ship new orders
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
    page, file = Page("guides/on-call.md"), tmp_path / "workflows/ship-new-orders.yaml"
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
