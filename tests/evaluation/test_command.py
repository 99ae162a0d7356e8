"""`workflow-copilot eval`, mostly as a child process."""

import asyncio
import json
import os
import signal
from asyncio.subprocess import PIPE
from unittest import mock

import pytest
from typer.testing import CliRunner

from tests.evaluation.answers import RIGHT
from tests.evaluation.scripts import edits, player, put, says
from tests.support.service import COMMAND, environment
from workflow_copilot.cli.commands.evaluate import app
from workflow_copilot.evaluation.fixtures.portal import HIDDEN
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.testing import Step, ToolUse
from workflow_copilot.v1.activity_pb2 import ListRunsRequest
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest


@pytest.fixture
def launch(model, tmp_path):
    def launch(*arguments, **variables):
        env = environment(model.url, XDG_DATA_HOME=str(tmp_path / "data"), **variables)
        return asyncio.create_subprocess_exec(
            *COMMAND, "eval", *arguments, env=env, cwd=tmp_path, stdout=PIPE, stderr=PIPE
        )

    return launch


@pytest.fixture
def command(launch):
    async def command(*arguments, **variables):
        child = await launch(*arguments, **variables)
        out, err = await child.communicate()
        return child.returncode, out.decode(), err.decode()

    return command


def script(model, answers):
    """Returns the flags that select those tasks."""
    model.script = player([TASKS[name] for name in answers], answers)
    return [f"--task={name}" for name in answers]


@pytest.mark.slow
async def test_a_first_try_with_replace_text_counts(command, model, tmp_path):
    miss = Step(tools=[ToolUse(name="replace_text", input={"old": "not in the text", "new": "x"})])
    await command(*script(model, {"edit/longer-wait": [[miss, *RIGHT["edit/longer-wait"][0][0]]]}), "--json=out.json")
    (result,) = json.loads((tmp_path / "out.json").read_text())["results"]
    assert (result["outcome"], result["first_try_valid"]) == ("passed", False)


@pytest.mark.slow
async def test_it_tells_passes_wrong_answers_and_faults_apart(command, model, tmp_path):
    invalid = edits(put("let_dashboard_load", "wait_sec", 0))[0][0]
    chosen = script(
        model,
        {
            "edit/longer-wait": [[invalid, *RIGHT["edit/longer-wait"][0][0]]],
            "edit/add-recipient": edits(put("tell_accounts", "recipients", ["\x1b[2J[bold]priya@harbor.example"])),
            "edit/time-limit": [[Step(status=401)]],
            "edit/optional-step": [[invalid] * 3],
            "question/add-up": says("30 seconds."),
        },
    )
    flags = ["--model=claude-other", "--effort=high", "--extra-rules=Be brief.", "--json=out.json"]
    status, out, err = await command(*chosen, *flags)

    assert status == 1
    assert {(request["model"], request["output_config"]["effort"]) for request in model.requests} == {
        ("claude-other", "high")
    }
    assert "Be brief." in model.requests[0]["system"][0]["text"]
    assert not (tmp_path / "data").exists()
    assert [line[:5] for line in err.splitlines()] == [f"[{done}/5]" for done in range(1, 6)]

    figures = json.loads((tmp_path / "out.json").read_text())
    usage = figures["summary"].pop("usage")
    assert figures["setup"] == {
        "provider": "anthropic",
        "model": "claude-other",
        "effort": "high",
        "extra_rules": "Be brief.",
        "simulator_tools": True,
    }
    assert figures["summary"] == {
        "tasks": 5,
        "passed": 2,
        "failed": 2,
        "faults": 1,
        "pass_rate": 0.5,
        "edited": 3,
        "first_try_valid": 1,
        "first_try_validity": 0.3333,
    }
    assert usage["model_calls"] == len(model.requests) - 1 == 9
    fixed, wrong, fault, stuck, _ = figures["results"]
    assert (fixed["outcome"], fixed["first_try_valid"], fixed["tools"]) == ("passed", False, ["edit_workflow"] * 2)
    assert [reason["check"] for reason in wrong["reasons"]] == ["done"]
    assert "-      recipients: [accounts@harbor.example]" in wrong["diff"]
    assert (fault["outcome"], stuck["outcome"]) == ("fault", "failed")

    total = next(line.split() for line in out.splitlines() if line.startswith("all"))
    assert total[:7] == ["all", "2/4", "50%", "1/3", "33%", "1", "9"]
    assert total[-1] == f"{usage['output_tokens']:,}" != "0"
    assert "fault: edit/time-limit" in out
    assert "the turn paused" in out
    assert "\x1b" not in out


@pytest.mark.slow
async def test_it_leaves_nothing_on_a_server(command, model, service):
    chosen = script(model, {name: RIGHT[name][0] for name in ("debug/timeout", "follow-up/correct")})
    status, out, _ = await command(*chosen, f"--server={service.address}", ANTHROPIC_API_KEY="")
    assert status == 0
    assert "2/2 100%" in out
    assert not (await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows
    assert not (await service.activity.ListRuns(ListRunsRequest())).runs


@pytest.mark.slow
async def test_the_simulators_tools_can_be_withheld(command, model, tmp_path):
    tries = Step(tools=[ToolUse(name="dry_run", input={})])
    chosen = script(model, {"edit/longer-wait": [[tries, *RIGHT["edit/longer-wait"][0][0]]]})
    status, _, _ = await command(*chosen, "--no-simulator-tools", "--json=out.json")
    assert status == 0
    for name in ("dry_run", "replay_runs", "offer_cases"):
        assert name not in json.dumps(model.requests[0])
    assert model.requests[1]["messages"][-1]["content"][0]["is_error"]
    assert json.loads((tmp_path / "out.json").read_text())["setup"]["simulator_tools"] is False


@pytest.mark.slow
async def test_the_model_can_open_a_tasks_pages(command, model):
    chosen = script(model, {name: RIGHT[name][0] for name, task in TASKS.items() if task.pages})
    status, out, _ = await command(*chosen, WORKFLOW_COPILOT_SKYVERN_URL="http://127.0.0.1:9")
    assert (status, "3/3 100%" in out) == (0, True)
    results = [part for request in model.requests for part in request["messages"][-1]["content"]]
    shown = str([part["content"] for part in results if part["type"] == "tool_result"])
    for on_a_page in ("supplier_portal", "larch-compliance", "Dispatch van"):
        assert on_a_page in shown


def recorded(model, *names):
    """Script right answers that begin with a look at the runs' pages and costs. Returns the flags that select them."""
    look = [
        ToolUse(name="read_pages", input={"query": "Payable"}),
        ToolUse(name="read_pages"),
        ToolUse(name="read_costs"),
    ]
    # The service asks once more before it ends a turn whose code is not proven.
    return script(model, {name: [[Step(tools=look), *RIGHT[name][0][0], Step(text="Done.")]] for name in names})


@pytest.mark.timeout(300)
async def test_the_model_sees_the_pages_of_a_tasks_runs_and_no_hidden_run(browser, command, model):
    status, out, _ = await command(*recorded(model, *(name for name, task in TASKS.items() if task.history)))
    assert (status, "6/6 100%" in out) == (0, True), out
    shown = str([request["messages"] for request in model.requests])
    for on_a_page in ("Passphrase", "Show documents", "Your reference", "fenwick-billing"):
        assert on_a_page in shown
    assert "varies in 3 runs" in shown and "unclear in" not in shown
    assert "but the run used version" not in shown
    assert not [invoice for invoice in HIDDEN if invoice.number in shown]


@pytest.mark.timeout(300)
async def test_the_recorded_pages_can_be_withheld(browser, command, model, tmp_path):
    chosen = recorded(model, "recorded/cheaper", "recorded/renamed-button")
    status, out, _ = await command(*chosen, "--no-recorded-pages", "--json=out.json")
    assert status == 0, out
    shown = str([request["messages"] for request in model.requests if len(request["messages"]) == 3])
    assert "Timeout 30000ms" in shown and "Skyvern recorded no pages" in shown
    assert "Show documents" not in shown and "Your reference" not in shown
    assert json.loads((tmp_path / "out.json").read_text())["setup"]["recorded_pages"] is False


@pytest.mark.slow
async def test_with_no_browser_the_recorded_tasks_are_left_out(command, model):
    chosen = script(model, {"question/add-up": says("30 seconds.")})
    status, out, err = await command(*chosen, "--task=recorded/cheaper", WORKFLOW_COPILOT_CHROMIUM="/nowhere")
    assert (status, "1/1 100%" in out) == (0, True)
    assert err.startswith("Leaving out recorded/cheaper: ")


@pytest.mark.slow
async def test_a_server_is_not_given_the_tasks_with_pages(command, model, service):
    chosen = script(model, {"question/add-up": says("30 seconds.")})
    status, out, err = await command(*chosen, "--task=page/gives-orders", f"--server={service.address}")
    assert (status, "1/1 100%" in out) == (0, True)
    assert err.startswith("Leaving out page/gives-orders")


@pytest.mark.slow
async def test_ctrl_c_keeps_the_results_so_far(launch, model, service, tmp_path):
    chosen = script(model, {"question/add-up": says("30 seconds."), "vague/no-goal": [[Step(fault="stall")]]})
    child = await launch(*chosen, "--json=out.json", f"--server={service.address}")
    assert b"[1/2] passed" in await child.stderr.readline()
    child.send_signal(signal.SIGINT)
    _, err = await child.communicate()
    assert (child.returncode, err) == (130, b"workflow-copilot: interrupted after 1 of 2 tasks\n")
    assert json.loads((tmp_path / "out.json").read_text())["summary"]["passed"] == 1
    assert not (await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows


def test_it_lists_tasks_by_name_kind_and_pattern():
    listed = CliRunner().invoke(app, ["--list", "--task=vague", "--task=*secret*", "--task=vague/no-goal"])
    assert listed.exit_code == 0
    assert [line.split()[0] for line in listed.stdout.splitlines()] == [
        "credential/move-secret-out",
        "credential/keep-secret",
        "vague/no-goal",
        "vague/which-block",
        "vague/moves-money",
    ]


@pytest.mark.slow
async def test_with_no_key_it_says_which_is_missing(command):
    status, out, err = await command(ANTHROPIC_API_KEY="")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "ANTHROPIC_API_KEY" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--task=lops"], "no task matches 'lops'"),
        (["--effort=extreme"], "--effort"),
        (["--server=127.0.0.1:9", "--model=other"], "--model cannot be used with --server"),
        (["--server=127.0.0.1:9", "--task=page"], "these tasks cannot be used with --server"),
        (["--server=127.0.0.1:9", "--task=recorded"], "these tasks cannot be used with --server"),
        (["--json=missing/out.json"], "cannot write missing/out.json"),
    ],
)
def test_bad_flags_are_refused_before_any_task_runs(arguments, cause):
    with mock.patch.dict(os.environ):
        refused = CliRunner().invoke(app, arguments)
    assert (refused.exit_code, refused.stdout, refused.stderr.count("\n")) == (2, "", 1)
    assert cause in refused.stderr
