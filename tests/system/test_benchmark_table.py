"""The benchmark's table has a line for every command and every RPC."""

import importlib

import typer

from benchmarks.calls import commands, rows, rpcs
from benchmarks.calls.scene import LARGE, RPCS
from workflow_copilot import cli


def test_every_rpc_has_one_line():
    assert sorted(line.name for line in rpcs.LINES) == sorted(RPCS)


def test_every_command_has_one_line():
    app, names = typer.Typer(), []
    for module in set(cli.COMMANDS.values()):
        app.add_typer(importlib.import_module(f"{cli.__name__}.commands.{module}").app)
    for name, command in typer.main.get_command(app).commands.items():
        names += [f"{name} {inner}" for inner in getattr(command, "commands", ())] or [name]
    assert sorted(line.name for line in commands.LINES) == sorted(names)


def test_every_input_has_a_limit():
    lines = [*commands.LINES, *rpcs.LINES]
    assert [line.name for line in lines if len(line.limits) != (2 if line.large else 1)] == []


def test_a_line_is_missed_if_either_input_is_past_its_limit():
    line = rpcs.Rpc("ListRuns", "{runs} runs", (2, 10), lambda scene: {})
    _, *found = rows("RPC", [line] * 3, [[10, 50], [11, 50], [10, 51]], reference=5, scale=LARGE)
    assert [is_met for _, is_met in found] == [True, False, False]
    assert found[0][0].split() == ["ListRuns", "2.0", "10", "2", "10.0", "50", "10", "2,000", "runs"]
