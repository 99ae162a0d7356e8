"""The entry point: what each command imports, the lists of commands, and errors in arguments."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.service import COMMAND, environment
from tests.support.turns import WORKFLOW
from workflow_copilot import cli
from workflow_copilot.cli.choices import Repairs
from workflow_copilot.workflow import RepairMode

FAILED_RUN = Path(__file__).with_name("runs") / "explain-wording-1.json"


@pytest.fixture(autouse=True)
def _file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sound.yaml").write_text(WORKFLOW)


@pytest.fixture
def main(monkeypatch, capsys):
    """Run a command line in this process, and return its exit status and all that it printed."""

    def main(line):
        monkeypatch.setattr(sys, "argv", ["workflow-copilot", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "".join(capsys.readouterr())

    return main


@pytest.mark.parametrize(
    "command", ["check sound.yaml", "convert sound.yaml", "diff sound.yaml sound.yaml", "graph sound.yaml", "schema"]
)
def test_the_commands_start_light(command):
    program = [sys.executable, "-X", "importtime", "-m", "workflow_copilot", *command.split()]
    imports = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    assert re.search(r"\| +yaml$", imports, re.MULTILINE)
    assert not re.search(r"\| +(grpc|anthropic)$", imports, re.MULTILINE)


@pytest.mark.parametrize(("command", "also_not"), [("check sound.yaml", set()), ("--version", {"yaml", "jinja2"})])
def test_what_a_hook_runs_has_none_of_the_servers_imports(command, also_not):
    program = [sys.executable, "-X", "importtime", "-m", "workflow_copilot", *command.split()]
    imports = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in packages
    servers = {"grpc", "google", "anthropic", "httpx2", "asyncpg", "pydantic_settings", "opentelemetry", "uvloop"}
    assert not packages & (servers | also_not)


def imported_by(command, tmp_path, **variables):
    """Run a command with no server, and return the modules that its own process imported."""
    program = [sys.executable, "-X", "importtime", *COMMAND[1:], *command.split()]
    env = environment(XDG_DATA_HOME=str(tmp_path), WORKFLOW_COPILOT_DATABASE=f"sqlite:///{tmp_path}/db", **variables)
    done = subprocess.run(program, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    names = re.findall(r"(?m)\| +([\w.]+)$", done.stderr)
    return {name.removeprefix("workflow_copilot.") for name in names}


def test_help_imports_nothing_that_does_the_work(tmp_path):
    modules = imported_by("--help", tmp_path)
    assert {"cli.options", "store.organizations"} <= modules
    assert not modules & {"cli.actions", "workflow", "telemetry", "client", "grpc", "yaml", "rich"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["incidents", "chat sound.yaml /check", "pull flows", "explain run.json"])
def test_a_commands_own_service_imports_neither_the_model_nor_what_only_workers_need(command, tmp_path, skyvern):
    (tmp_path / "run.json").write_bytes(FAILED_RUN.read_bytes())
    modules = imported_by(command, tmp_path, WORKFLOW_COPILOT_SKYVERN_URL=skyvern.url, SKYVERN_API_KEY=skyvern.key)
    assert "server.app" in modules
    for_the_model = {"anthropic", "copilot.agent.loop"}
    for_workers = {"PIL", "pypdfium2", "charset_normalizer", "browser.playback", "playwright"}
    assert not modules & {*for_the_model, *for_workers, "prompt_toolkit", "rich.traceback", "asyncpg"}
    assert ("copilot.runner" in modules) is not command.startswith("pull")


@pytest.mark.slow
def test_serve_has_loaded_all_that_a_turn_needs_when_it_is_ready(sqlite_url):
    program = f"""
import asyncio, sys
from workflow_copilot.server.app import serve
from workflow_copilot.settings import Settings

async def main():
    async with serve(Settings(database={sqlite_url!r}, listen="127.0.0.1:0")) as serving:
        assert {{"anthropic", "workflow_copilot.copilot.agent.loop"}} <= set(sys.modules)
        assert serving.resources.workers._all[0].is_alive

asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", program], env=environment(), check=True)


def test_convert_offers_every_mode_of_repair():
    assert [choice.value for choice in Repairs] == [mode.value for mode in RepairMode]


def test_help_lists_every_command_in_order(main):
    assert re.findall(r"(?m)^  (\S+)", main("--help")[1].partition("Commands:")[2]) == list(cli.COMMANDS)


@pytest.mark.parametrize("group", ["", "keys", "organizations"])
def test_help_says_what_each_command_does_in_a_whole_sentence(main, group):
    listing = main(f"{group} --help")[1].partition("Commands:")[2]
    assert listing.strip() and "..." not in listing


@pytest.mark.parametrize(
    "line", ["check sound.yaml --format odd", "push . --allow odd", "keys create --organization a --scope odd"]
)
def test_a_wrong_choice_is_reported_without_pydantics_prefix(main, line):
    status, shown = main(line)
    assert status == 2 and f"Invalid value for '{line.split()[-2]}': 'odd' is not one of '" in shown
