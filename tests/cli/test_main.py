"""The entry point: what each command imports, the lists of commands, and errors in arguments."""

import re
import subprocess
import sys

import pytest

from tests.support.turns import WORKFLOW
from workflow_copilot import cli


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
