"""What programs can depend on, as lists of lines. A later release may add lines, but must keep these."""

import enum
import hashlib
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import typer
from pydantic import BaseModel

import workflow_copilot
from tests.support.service import COMMAND, environment
from tests.support.turns import WORKFLOW, waiting
from workflow_copilot import cli, v1
from workflow_copilot.settings import ENV_PREFIX, Settings
from workflow_copilot.workflow import RULE_NAMES

PACKAGE = Path(workflow_copilot.__file__).parent
DOCS = PACKAGE.parent.parent / "docs"

FILES = {"good.yaml": WORKFLOW, "other.yaml": waiting(9), "bad.yaml": waiting(0)}
COMMAND_LINES = [
    "--version",
    "check good.yaml",
    "check bad.yaml",
    "check absent.yaml",
    "check --no-such-flag good.yaml",
    "convert good.yaml",
    "convert bad.yaml",
    "diff good.yaml good.yaml",
    "diff good.yaml other.yaml",
    "graph good.yaml",
    "serve --max-retries 0",
    "eval --task no-such-task",
    "chat good.yaml /help",
    "chat good.yaml hello",
]


def migration_files():
    return sorted(PACKAGE.rglob("migrations/*.sql"))


def _toml(name):
    (path,) = PACKAGE.rglob(name)
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _run(line):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        env = environment(XDG_DATA_HOME=folder, WORKFLOW_COPILOT_MODEL_BACKOFF_SECONDS="0.01")
        return subprocess.run([*COMMAND, *line.split()], cwd=folder, env=env, input="", capture_output=True, text=True)


def commands():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as run, mock.patch.object(sys, "argv", ["-"]):
        cli.main()
    return _command_lines("workflow-copilot", typer.main.get_command(run.call_args.args[0]))


def _command_lines(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        for spelling in spellings:
            yield f"{name} {spelling}"
            yield from (f"{name} {spelling} takes {_typed(each)}" for each in parameter.type_descriptor.choices or ())
            if not parameter.required:
                yield f"{name} {spelling} is {_typed(parameter.default)} by default"
            if parameter.envvar:
                yield f"{name} {spelling} reads {parameter.envvar}"
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _command_lines(f"{name} {word}", subcommand)


def _typed(value):
    return value.value if isinstance(value, enum.Enum) else value


def variables():
    for name, field in Settings.model_fields.items():
        default = "" if field.default_factory else f" is {field.default!r} by default"
        yield f"{ENV_PREFIX}{name.upper()}{default}"
    # The commands that call a service read their variables one by one, so only the manual lists those.
    for page in DOCS.rglob("*.md"):
        yield from re.findall(rf"{ENV_PREFIX}[A-Z_]+", page.read_text(encoding="utf-8"))


def exit_codes():
    return (f"{line} exits with {_run(line).returncode}" for line in COMMAND_LINES)


def python_names():
    for module in map(importlib.import_module, ["workflow_copilot.client", "workflow_copilot.testing"]):
        for name in module.__all__:
            yield from _class_lines(f"{module.__name__}.{name}", getattr(module, name))
    for found in pkgutil.iter_modules(v1.__path__, f"{v1.__name__}."):
        module = importlib.import_module(found.name)
        yield from (f"{found.name}.{name}" for name in vars(module) if re.fullmatch(r"[A-Z][a-z][A-Za-z]+", name))


def _class_lines(name, public):
    yield from _signature_lines(name, public)
    if not issubclass(public, BaseModel):  # A model's fields are in its signature.
        for attribute, member in vars(public).items():
            if not attribute.startswith("_"):
                yield f"{name}.{attribute}"
                if inspect.isfunction(member):
                    yield from _signature_lines(f"{name}.{attribute}", member)


def _signature_lines(name, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{name} needs ({', '.join(each.name for each in parameters if each.default is each.empty)})"
    for position, each in enumerate(parameters):
        place = "by name" if each.kind is each.KEYWORD_ONLY else f"at {position}"
        default = "" if each.default is each.empty or callable(each.default) else f", {each.default!r} by default"
        yield f"{name} takes {each.name} {place}{default}"


def rules():
    return RULE_NAMES


def repairs():
    """List the repairs from the manual, which alone names them all.

    Each is named after the rule whose error it repairs.
    """
    section = (DOCS / "rules.md").read_text(encoding="utf-8").partition("\n## Repairs")[2].partition("\n## ")[0]
    return re.findall(r"(?m)^\| `([a-z-]+)`", section)


def failure_rules():
    return (rule["name"] for path in PACKAGE.rglob("*rules.toml") for rule in _toml(path.name)["rules"])


def eval_tasks():
    return (line.split()[0] for line in _run("eval --list").stdout.splitlines())


def notices():
    return _toml("notices.toml")


def migrations():
    for path in migration_files():
        yield f"{path.name} {hashlib.sha256(path.read_text(encoding='utf-8').encode()).hexdigest()}"


PARTS = {
    part.__name__: part
    for part in (
        commands,
        variables,
        exit_codes,
        python_names,
        rules,
        repairs,
        failure_rules,
        eval_tasks,
        notices,
        migrations,
    )
}
