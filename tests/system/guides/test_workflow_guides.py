"""The guides to a first change and to CI: their commands, and the output that they show."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.guides import Page
from tests.support.paths import ROOT
from tests.support.ports import free_port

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
