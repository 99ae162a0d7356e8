"""`make demo` both ways, the `mock-model` command that plays Claude for it, and the scripts in the docs."""

import contextlib
import re
import sys

import pytest
import yaml
from typer.testing import CliRunner

from tests.support.paths import ROOT
from tests.support.terminal import piped, spawn
from tests.support.turns import kind, resume, retry, send
from workflow_copilot.cli.commands import mock_model
from workflow_copilot.testing import Script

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


@pytest.mark.parametrize(
    ("script", "flags", "named"),
    [
        ("- txet: Hello", [], "steps.0.txet"),
        ("- fault: fire", [], "'reset'"),
        ("steps: [", [], "line 1"),
        ("Hello", [], "its top level"),
        ("[]", ["--listen", "nowhere"], "HOST:PORT"),
    ],
)
def test_mock_model_names_what_is_wrong(tmp_path, script, flags, named):
    (tmp_path / "script.yaml").write_text(script)
    result = CliRunner().invoke(mock_model.app, [str(tmp_path / "script.yaml"), *flags])
    assert result.exit_code == 2 and named in result.stderr and result.stderr.count("\n") == 1


async def test_the_scripts_in_the_docs_end_as_they_say(service, model):
    scripts = iter(re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL))

    async def play_next():
        model.script = Script(steps=yaml.safe_load(next(scripts)))
        return await send(service)

    assert "title: A new title" in (await play_next())[-1].completed.proposal.workflow_yaml
    assert (await play_next())[-1].completed.options == ["Shop", "Reports"]
    events = await play_next()
    assert "text_reset" in map(kind, events) and kind((await retry(service, events[-1]))[-1]) == "completed"
    failed = (await play_next())[-1]
    assert kind(failed) == "error" and not failed.error.retryable
    assert kind((await resume(service, (await play_next())[-1], "CONTINUE"))[-1]) == "completed"
    assert next(scripts, None) is None
