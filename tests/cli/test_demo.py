"""`make demo` both ways, and the `mock-model` command, which plays Claude for it."""

import contextlib
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.terminal import piped, spawn
from workflow_copilot.cli import mock_model

ROOT = Path(__file__).parents[2]
DEMO = [sys.executable, ROOT / "scripts/demo.py"]


@pytest.fixture(autouse=True)
def _examples_stay_as_they_are():
    before = {path: path.read_bytes() for path in (ROOT / "examples").glob("*.yaml")}
    yield
    assert {path: path.read_bytes() for path in (ROOT / "examples").glob("*.yaml")} == before


async def test_without_a_key_the_demo_is_a_repair(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    result = await piped(command=DEMO)
    assert result.out.startswith("ANTHROPIC_API_KEY is not set, so this is /fix")
    assert "+      next_block_label: choose_country" in result.out
    assert (result.code, result.err) == (0, "Accepted. Wrote broken.yaml.\n")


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
    assert [line for line in result.out.splitlines() if line.startswith("-")] == ["--- invoices.yaml"]
    assert result.code == 0 and result.err.endswith("Accepted. Wrote invoices.yaml.\n") and "Warning" not in result.err


@pytest.mark.parametrize(
    ("script", "flags", "named"),
    [
        ("- txet: Hello", [], "steps.0.txet"),
        ("- fault: fire", [], "'reset'"),
        ("steps: [", [], "line 1"),
        ("Hello", [], "the script"),
        ("[]", ["--listen", "nowhere"], "HOST:PORT"),
    ],
)
def test_mock_model_names_what_is_wrong(tmp_path, script, flags, named):
    (tmp_path / "script.yaml").write_text(script)
    result = CliRunner().invoke(mock_model.app, [str(tmp_path / "script.yaml"), *flags])
    assert result.exit_code == 2 and named in result.stderr and result.stderr.count("\n") == 1
