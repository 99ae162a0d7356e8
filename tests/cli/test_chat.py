"""`chat` without a terminal: it prints plainly, asks nothing, and says how it went in its exit code."""

import codecs
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest
from typer.testing import CliRunner

from tests.support.calls import eventually, refused
from tests.support.paths import EXAMPLES
from tests.support.terminal import finish, piped, spawn
from tests.support.turns import DONE, HANG, WORKFLOW, call, set_field, set_wait, told, waiting
from workflow_copilot.cli.commands import chat as chat_command
from workflow_copilot.client import Client
from workflow_copilot.copilot.agent.prompt import notice
from workflow_copilot.testing import Step
from workflow_copilot.v1.workflow_pb2 import ListWorkflowsRequest

pytestmark = pytest.mark.slow


@pytest.fixture
def file(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    (tmp_path / "report.yaml").write_text(WORKFLOW)
    return tmp_path / "report.yaml"


@pytest.fixture
def chat(service, file):
    return lambda *arguments, **options: piped("chat", file, *arguments, "--server", service.address, **options)


def saved(result):
    path = Path(re.search(r"is saved in (.+)", result.err)[1])
    assert path.stat().st_mode & 0o077 == 0
    return path.read_text()


async def test_without_yes_it_shows_the_proposal_and_nothing_that_was_taken_back(chat, model, file):
    model.play(Step(text="A false start", fault="reset"), set_wait(10, "One moment."), DONE)
    result = await chat("-", "--allow-test-run", stdin=b"Wait longer, from a pipe")
    assert result.out.startswith(f"One moment.\nDone.\n--- {file}\n+++ {file}\n@@ ")
    assert result.out.endswith("-      wait_sec: 5\n+      wait_sec: 10\n")
    assert "trying again (1 of 3)" in result.err and "* set pause.wait_sec: " in result.err
    assert "from a pipe" in told(model.requests[0]) and notice("tests_allowed") in told(model.requests[0])
    assert "\x1b" not in result.out + result.err
    assert (result.code, file.read_text(), saved(result)) == (0, WORKFLOW, waiting(10))


async def test_yes_writes_the_file_as_it_was_saved_and_a_later_run_can_undo(chat, service, model, file):
    def encoded(text):
        return codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le")

    file.write_bytes(encoded(WORKFLOW))
    model.play(set_wait(10), DONE)
    result = await chat("Wait longer", "--yes")
    assert (result.code, file.read_bytes()) == (0, encoded(waiting(10))) and "\\r" not in result.out
    assert ((await chat("/undo", "--yes")).code, file.read_bytes()) == (0, encoded(WORKFLOW))
    assert [w.version for w in (await service.workflows.ListWorkflows(ListWorkflowsRequest())).workflows] == [3]


async def test_yes_does_not_write_what_the_service_holds(chat, model, file):
    file.write_text(
        before := (EXAMPLES / "invoices.yaml").read_text() + "    - {block_type: wait, label: pause, wait_sec: 0}\n"
    )
    model.play(set_field("login", "url", "https://elsewhere.example"), DONE)
    result = await chat("Sign in elsewhere", "--yes")
    assert (result.code, file.read_text()) == (3, before) and "elsewhere.example" in saved(result)
    assert re.search(r"Old error on line \d+: .*wait_sec", result.err) and re.search("Risk: .*elsewhere", result.err)
    assert "the workflow still has errors; it would send a secret somewhere new" in result.err


async def test_a_proposal_says_which_cached_scripts_it_drops(chat, model, file):
    file.write_text(
        f"run_with: code\n{WORKFLOW}    - {{block_type: action, label: save, navigation_goal: Click Save}}\n"
    )
    model.play(set_wait(10), DONE)
    assert 'drops the cached scripts of "save"' in " ".join((await chat("Wait longer", "--yes")).err.split())


async def test_a_file_that_changed_meanwhile_is_left_and_the_proposal_is_kept(chat, model, file):
    steps = iter([set_wait(10), DONE])
    model.script = lambda _: file.write_text(waiting(6)) and next(steps)
    result = await chat("Wait longer", "--yes")
    assert (result.code, file.read_text(), saved(result)) == (1, waiting(6), waiting(10))
    assert "has changed since it was read" in result.err


async def test_a_question_needs_a_person_and_its_text_stays_text(chat, model):
    model.play(
        set_wait(10),
        call("ask_user", question="[red]How\x1b]0;long\x07?[/] :smile:", options=["A\x1b[2J minute", "[b]Hours…"]),
    )
    result = await chat("Wait", PYTHONIOENCODING="ascii")
    assert result.out.startswith("[red]How\\x1b]0;long\\x07?[/] :smile:\n")
    assert result.out.endswith("  1. A [2J minute\n  2. [b]Hours\\u2026\n")
    assert (result.code, saved(result)) == (3, waiting(10))


async def test_a_pause_needs_a_person_and_its_draft_is_kept(chat, model, file):
    model.play(set_wait(0), set_wait(-1), set_wait(-2))
    result = await chat("Wait", "--yes")
    assert (result.code, file.read_text(), saved(result)) == (3, WORKFLOW, waiting(-2))
    assert 'Paused after 3 failed attempts on the block "pause"' in result.err


async def test_an_error_is_not_retried_unasked_and_its_draft_is_kept(chat, model, file):
    model.play(set_wait(10), *[Step(fault="reset")] * 4, DONE)
    result = await chat("Wait", "--yes")
    assert (result.code, result.out, file.read_text(), saved(result)) == (1, "", WORKFLOW, waiting(10))
    assert "Error: Anthropic connection interrupted — please retry\n" in result.err


@pytest.mark.parametrize(
    ("flags", "named"), [(["--run-id", "wr_nope"], "RUN_NOT_FOUND"), (["--test-parameters", "[1]"], "a JSON object")]
)
async def test_a_refusal_is_one_line(chat, flags, named):
    result = await chat("Why did it fail?", *flags)
    assert result.code == 1 and named in result.err and result.err.count("\n") == 1


async def test_a_wrong_address_is_one_line(file):
    result = await piped("chat", file, "/check", "--server", "127.0.0.1:9")
    assert result.code == 1
    assert re.fullmatch(r"workflow-copilot: cannot reach the service at 127.0.0.1:9: .*refused.*\n", result.err)


async def test_a_failed_handshake_is_one_line_that_names_it(service, file):
    result = await piped("chat", file, "/check", "--server", f"https://{service.address}")
    (line,) = result.err.splitlines()
    assert result.code == 1 and "handshake" in line.lower()


async def test_with_its_own_service_it_says_how_to_see_why_the_model_failed(model, file, monkeypatch):
    model.script = lambda _: Step(status=400, error_message="This model takes no effort")
    variable, value = re.search(r"run this with (\w+)=(\w+)", (await piped("chat", file, "Wait longer")).err).groups()
    monkeypatch.setenv(variable, value)
    assert "This model takes no effort" in (await piped("chat", file, "Wait longer")).err


async def test_its_own_service_is_private_and_gone_after_a_kill(model, file, tmp_path):
    model.play(HANG)
    child = await spawn("chat", file, "Wait")
    await eventually(lambda: model.open_calls, seconds=90)
    (folder,) = (tmp_path / "temporary").iterdir()
    assert folder.stat().st_mode & 0o077 == 0 and not (tmp_path / "data").exists()
    (port,) = {c.laddr.port for c in psutil.Process(child.pid).net_connections() if c.status == psutil.CONN_LISTEN}
    async with Client(f"127.0.0.1:{port}") as keyless:
        with refused("UNAUTHENTICATED", "UNAUTHENTICATED"):
            await keyless.workflows.ListWorkflows(ListWorkflowsRequest())
    child.send_signal(signal.SIGTERM)
    result = await finish(child)
    assert (result.code, result.err, folder.exists()) == (130, "", False)


@pytest.fixture(params=["server", "own service"])
def either_chat(request, chat, file):
    return chat if request.param == "server" else lambda *arguments, **env: piped("chat", file, *arguments, **env)


async def test_continue_builds_on_the_open_proposal_and_then_accepts_it(either_chat, model, file):
    model.play(set_wait(10), DONE, set_field("open", "url", "https://example.com/new"), DONE)
    assert "--continue --yes" in (await either_chat("Wait longer")).err
    await either_chat("And open the new page", "--continue")
    assert "Wait longer" in told(model.requests[2]) and "wait_sec: 10" in told(model.requests[2])
    assert file.read_text() == WORKFLOW
    assert (await either_chat("-c", "--yes")).code == 0 and len(model.requests) == 4
    assert "wait_sec: 10" in file.read_text() and "example.com/new" in file.read_text()


async def test_the_next_message_answers_a_question_but_never_accepts_an_earlier_proposal(either_chat, model, file):
    model.play(call("ask_user", question="How long?", options=["A minute", "An hour"]), set_wait(60), DONE, DONE)
    assert (await either_chat("Wait longer")).code == 3
    await either_chat("2")
    assert "How long?" in told(model.requests[1]) and re.search(r"<request-\w+>\s*An hour", told(model.requests[1]))
    assert (await either_chat("What does it do?", "--yes")).code == 0
    assert "How long?" not in told(model.requests[3]) and file.read_text() == WORKFLOW


async def test_continue_guides_a_paused_turn(either_chat, model, file):
    model.play(set_wait(0), set_wait(-1), set_wait(-2), set_wait(7), DONE)
    assert (await either_chat("Wait")).code == 3
    assert (await either_chat("Seven will do", "-c", "--yes")).code == 0
    assert "Seven will do" in told(model.requests[3]) and file.read_text() == waiting(7)


async def test_continue_leaves_a_file_that_changed_since_the_proposal(chat, model, file):
    assert (await chat("-c")).code == 2
    model.play(set_wait(10), DONE)
    await chat("Wait longer")
    file.write_text(waiting(6))
    result = await chat("-c", "--yes")
    assert (result.code, file.read_text()) == (3, waiting(6)) and "has changed since" in result.err


async def test_a_kept_chat_is_private_and_is_dropped_when_old_or_damaged(file, tmp_path):
    await piped("chat", file, "/check")
    (kept,) = (tmp_path / "data" / "workflow-copilot" / "chats").iterdir()
    assert (kept.stat().st_mode | kept.parent.stat().st_mode) & 0o077 == 0
    kept.write_bytes(b"damaged")
    assert (await piped("chat", file, "/check")).code == 0
    os.utime(kept, (0, 0))
    kept.with_name("0").symlink_to("gone")  # This is like a copy that another command has just moved.
    result = await piped("chat", file, "-c")
    assert result.code == 2 and "no chat to continue" in result.err and not kept.exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["report.yaml", "-c", "--incident", "inc_1"], "leave out --continue"),
        (["report.yaml"], "MESSAGE is needed"),
        (["report.yaml", " "], "MESSAGE is empty"),
        (["report.yaml", os.fsdecode(b"\xff")], "not valid UTF-8"),
        (["temporary", "Hello"], "not a regular file"),
        (["-", "Hello"], "not a regular file"),
        (["nowhere/new.yaml", "Hello"], "there is no folder nowhere"),
        ([sys.executable, "Hello"], "save the file as UTF-8"),
    ],
)
def test_wrong_usage(file, monkeypatch, arguments, named):
    monkeypatch.chdir(file.parent)
    result = CliRunner().invoke(chat_command.app, arguments)
    assert result.exit_code == 2 and named in result.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["wait longer", "report.yaml"], "The file comes first"),
        (["/fix", "report.yaml"], "The file comes first"),
        (["wait longer in report.yaml", "report.yaml"], "The file comes first"),
        (["wait longer " * 50], "The file comes first"),
        (["report.cases.yaml", "wait longer"], "holds test cases; give their workflow, report.yaml"),
        (["a new report.yaml"], "MESSAGE is needed"),
    ],
)
def test_what_is_no_workflow_file_never_reaches_the_model(file, monkeypatch, arguments, named):
    monkeypatch.chdir(file.parent)
    file.with_name("report.cases.yaml").write_text("cases: []")
    result = CliRunner().invoke(chat_command.app, arguments)
    assert result.exit_code == 2 and named in result.stderr


async def test_it_says_when_an_attachment_was_not_unicode(chat, model, file):
    table = file.with_name("prices.csv")
    table.write_bytes("name;town;price\r\nZoë Müller;Tromsø;12,50 €\r\n".encode("cp1252"))
    model.play(DONE)
    result = await chat("Read this", "--attach", table)
    assert "'prices.csv' was read as windows-1252" in result.err and "Tromsø;12,50 €" in told(model.requests[0])
