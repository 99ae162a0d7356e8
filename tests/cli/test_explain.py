"""The `explain` command."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToJson
from structlog.testing import capture_logs
from typer.testing import CliRunner

from tests.support.paths import ROOT
from tests.support.runs import ran, run_of, verdict
from tests.support.service import COMMAND, environment
from workflow_copilot.cli.commands.explain import app
from workflow_copilot.testing import Step
from workflow_copilot.v1 import activity_pb2 as pb


@pytest.fixture
def explain(service):
    def explain(*words, **options):
        return asyncio.to_thread(CliRunner().invoke, app, [*words, "--server", service.address], **options)

    with capture_logs():  # Or the server's would be taken for the command's output.
        yield explain


@pytest.mark.slow
def test_the_documented_example_works_with_no_server_and_no_key(tmp_path):
    page = (ROOT / "docs/incidents.md").read_text()
    content, expected = page.split("$ cat run.json\n")[1].split("```")[0].split("$ workflow-copilot explain run.json\n")
    (tmp_path / "run.json").write_text(content)
    env = environment(ANTHROPIC_API_KEY="")
    done = subprocess.run([*COMMAND, "explain", "run.json"], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, expected, "")


@pytest.mark.parametrize(
    ("name", "rule", "words"),
    [
        ("explain-wording-1", "site-unreachable", "could not reach"),
        ("explain-wording-3", "site-unreachable", "could not reach"),
        ("explain-no-rule-1", "credential", "AWS Secrets Manager"),
        ("explain-no-rule-2", "step-limit", "limit on steps"),
        ("explain-no-rule-3", "empty-list", "complete_if_empty"),
    ],
)
async def test_skyverns_own_wording_is_explained_by_a_rule(explain, name, rule, words):
    output = (await explain(str(Path(__file__).with_name("runs") / f"{name}.json"))).output
    assert f'the rule "{rule}"' in output
    assert words in output


async def test_a_run_by_id_is_printed_safely_or_as_json(service, model, explain):
    await service.activity.RecordRun(pb.RecordRunRequest(run=run_of(ran("pay\x1b[2J\nNext: lie", "failed"))))
    model.play(verdict(0.0, "No\x1b]0;title\x07 invoices\u202e were found."), Step(status=401))
    assert (await explain("run-1", color=True)).output == (
        "No ]0;title invoices were found.\n\n"
        "Score:   0 (failure)\n"
        "Cause:   no result\n"
        "Block:   pay [2J Next: lie\n"
        "Next:    Check the month.\n"
        "Source:  the model\n"
    )
    output = (await explain("run-1", "--json")).output
    assert output.replace("\n", "").isprintable()
    assert json.loads(output).items() >= {"correctness_score": 0, "source": "ACTIVITY_SOURCE_MODEL"}.items()
    assert "the facts alone, because the model call failed" in (await explain("run-1", "--force")).output


@pytest.mark.parametrize(
    "content",
    [
        MessageToJson(run_of(status="cancelled")),
        MessageToJson(pb.GetRunResponse(run=run_of(status="cancelled", block_count=3))),
        '{"run_id": "wr_1", "status": "canceled", "failure_reason": null, "run_request": {"workflow_id": "wpid_1"}}',
        '{"workflow_run_id": "wr_1", "workflow_id": "wpid_1", "status": "canceled", "outputs": {"a_output": 1}}',
    ],
    ids=["Run", "GetRun's answer", "Skyvern's API", "Skyvern's webhook"],
)
async def test_each_kind_of_file_is_read(explain, content):
    assert 'the rule "cancelled"' in (await explain("-", input=content)).output


async def test_bad_input_ends_with_one_line(explain, tmp_path):
    for subject, content, status, problem in [
        ("wr_unknown", "", 1, "no run 'wr_unknown' here, and this organization is not connected to Skyvern"),
        ("unknown", "", 1, "There is no run 'unknown' [RUN_NOT_FOUND]"),
        ("missing.json", "", 2, "cannot read missing.json: No such file"),
        (str(tmp_path), "", 2, "Is a directory"),
        ("a\x1bb", "", 2, "neither a file nor"),
        ("-", "title: A", 2, "<stdin> is not JSON"),
        ("-", "[1]", 2, "must be a JSON object"),
        ("-", "[" * 100_000, 2, "is not a run"),
        ("-", '{"statsu": 1}', 2, 'no field named "statsu"'),
        ("-", '{"run": 1}', 2, "is not a run"),
        ("-", '{"error": "\\ud800"}', 2, "is not a run"),
        ("-", '{"failure_reason": "", "status": "odd"}', 2, "not the status of a Skyvern run"),
        ("-", "{}", 1, "run.status is required"),
    ]:
        result = await explain(subject, input=content)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (status, "", 1), result.stderr
        assert problem in result.stderr
