"""`make demo`, with and without a key. `mock-model` plays Claude for it."""

import contextlib
import re
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.terminal import piped, spawn
from workflow_copilot.browser.chromium import PATH_VARIABLE, why_unavailable

pytestmark = pytest.mark.slow

DEMO = [sys.executable, ROOT / "scripts/demo.py"]


@pytest.fixture(autouse=True)
def _examples_stay_as_they_are():
    before = {path: path.read_bytes() for path in (ROOT / "examples").glob("*.yaml")}
    yield
    assert {path: path.read_bytes() for path in (ROOT / "examples").glob("*.yaml")} == before


async def test_without_a_key_the_demo_is_a_repair_and_a_replay(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    result = await piped(command=DEMO)
    assert result.out.startswith("ANTHROPIC_API_KEY is not set, so this is /fix")
    assert "+      next_block_label: choose_country" in result.out
    assert result.code == 0 and result.err.startswith("Accepted. Wrote broken.yaml.\n")
    assert "Replay past runs: breaks 2, at each_order; fixes 1 failed run" in result.err
    assert "is accepted.\n  FIXED wr_" in result.err
    assert "Replay: fixes 1 failed run; 2 good runs unchanged; " in result.err
    caught = [why] if (why := why_unavailable()) else lines_in_the_readme("text")
    assert [line for line in caught if line not in result.out] == []


def lines_in_the_readme(language):
    return re.search(rf"(?ms)^```{language}\n(.+?)^```", (ROOT / "README.md").read_text())[1].splitlines()


def test_the_readme_shows_the_change_that_the_demo_tests():
    files = {"-": "invoice.yaml", "+": "invoice-as-code.yaml"}
    lines = {sign: (ROOT / "examples/pages" / name).read_text().splitlines() for sign, name in files.items()}
    assert [line for line in lines_in_the_readme("diff") if line[1:] not in lines[line[0]]] == []


async def test_without_chromium_the_demo_says_what_it_leaves_out():
    result = await piped(
        command=[sys.executable, ROOT / "scripts/demo_pages.py"], **{PATH_VARIABLE: "/no/such/program"}
    )
    assert result.code == 0 and "1 passed" in result.out and "That is left out, since" in result.out


async def test_with_a_key_the_demo_adds_the_webhook_as_the_example_script_plays_it():
    async with contextlib.AsyncExitStack() as stack:
        mock = await spawn("mock-model", ROOT / "examples/mock-script.yaml", "--listen", "127.0.0.1:0")
        stack.push_async_callback(mock.communicate)
        stack.callback(mock.terminate)
        url = (await mock.stdout.readline()).decode().strip()
        assert url.startswith("http://127.0.0.1:")
        result = await piped(command=DEMO, ANTHROPIC_BASE_URL=url)
    assert result.out.startswith("ANTHROPIC_API_KEY is set, so this is a turn with Claude")
    assert "+        - block_type: http_request\n+          label: post_invoice\n" in result.out
    first_turn = result.out.partition("Next, a replay")[0]
    assert [line for line in first_turn.splitlines() if line.startswith("-")] == ["--- invoices.yaml"]
    assert result.code == 0 and "Accepted. Wrote invoices.yaml.\n" in result.err and "Warning" not in result.err
