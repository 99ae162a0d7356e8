"""The supervisor's policy, and that every background loop of the service runs under it."""

import ast
import asyncio
import dataclasses
import json
from pathlib import Path

import asyncpg
from prometheus_client import REGISTRY

import workflow_copilot
from tests.support.account import Account
from tests.support.calls import eventually
from tests.support.paths import ROOT
from workflow_copilot.background import scheduler, supervisor
from workflow_copilot.background.supervisor import Loop, supervise
from workflow_copilot.server import app, turn_services
from workflow_copilot.store.database import unavailable

PACKAGE = Path(workflow_copilot.__file__).parent


def rounds(name, outcome):
    return REGISTRY.get_sample_value("workflow_copilot_loop_rounds_total", {"loop": name, "outcome": outcome}) or 0


def logged(capsys):
    return [line for line in map(json.loads, capsys.readouterr().err.splitlines()) if "loop" in line]


async def test_a_loop_outlives_its_errors_and_logs_ever_fewer_of_them(capsys):
    errors = [unavailable(), asyncio.CancelledError(), *[KeyError()] * 8]

    async def run_round():
        if errors:
            raise errors.pop(0)

    async with supervise(Loop("flaky", run_round, 0)):
        await eventually(lambda: rounds("flaky", "ok"))
    assert (rounds("flaky", "outage"), rounds("flaky", "failed")) == (1, 9)
    *failures, recovery = logged(capsys)
    assert [(line["in_a_row"], line["exception"]) for line in failures] == [
        (1, "CancelledError"),
        (2, "KeyError"),
        (4, "KeyError"),
        (8, "KeyError"),
    ]
    assert recovery["event"] == "a background loop has recovered"


async def test_at_shutdown_a_loop_gets_its_last_round_but_only_for_so_long():
    began = []

    async def hang():
        began.append(True)
        await asyncio.Future()

    async with supervise(Loop("cancelled", hang, None), Loop("last_round", hang, None, shutdown_seconds=0.05)):
        await asyncio.sleep(0)
    assert len(began) == 1


async def test_every_loop_of_the_service_is_logged_counted_and_run_again(start, database_url, monkeypatch, capsys):
    failed_before, run_again = {}, set()

    def failing_once(loop):
        errors = [asyncpg.LockNotAvailableError()]
        failed_before[loop.name] = rounds(loop.name, "failed")

        async def run_round():
            if errors:
                loop.wake.set()
                raise errors.pop()
            run_again.add(loop.name)
            await loop.run_round()

        return dataclasses.replace(loop, run_round=run_round, starts_at_once=True)

    for module in (app, turn_services):
        monkeypatch.setattr(module, "supervise", lambda *loops: supervise(*map(failing_once, loops)))
    service = await start(database_url)
    await eventually(lambda: run_again == failed_before.keys())
    await service.stop()

    assert {rounds(name, "failed") - before for name, before in failed_before.items()} == {1}
    errors = {line["loop"]: line["exception"] for line in logged(capsys) if line["level"] == "error"}
    assert errors == dict.fromkeys(run_again, "LockNotAvailableError")
    documented = (ROOT / "docs/deployment.md").read_text()
    assert not [name for name in run_again if f"| `{name}` |" not in documented]


async def test_an_idle_service_has_no_task_outside_the_supervisor(start, database_url):
    before = asyncio.all_tasks()
    await start(database_url)

    def files_of_tasks():
        files = (Path(task.get_coro().cr_code.co_filename) for task in asyncio.all_tasks() - before)
        return {file for file in files if file.is_relative_to(PACKAGE)}

    await eventually(lambda: files_of_tasks() == {Path(supervisor.__file__)})


def test_no_coroutine_has_an_endless_loop_of_its_own():
    """This finds a loop that starts only later, which an idle service would not show."""

    def is_endless(node):
        exits = (ast.Return, ast.Break, ast.Raise, ast.Yield)
        is_while_true = isinstance(node, ast.While) and isinstance(node.test, ast.Constant)
        return is_while_true and not any(isinstance(inner, exits) for inner in ast.walk(node))

    endless = {
        function.name
        for file in PACKAGE.rglob("*.py")
        if "while True" in (source := file.read_text()) and not file.is_relative_to(PACKAGE / "cli")
        for function in ast.walk(ast.parse(source))
        if isinstance(function, ast.AsyncFunctionDef) and any(map(is_endless, ast.walk(function)))
    }
    assert endless == {"listen"}  # That is one supervised round, which lasts as long as its connection.


async def test_sync_goes_on_after_a_database_error_and_its_lag_grows_meanwhile(
    start, database_url, skyvern, monkeypatch
):
    def lag():
        return REGISTRY.get_sample_value("workflow_copilot_sync_lag_seconds", {"organization": "default"})

    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.02)
    service = await start(database_url, skyvern_url=skyvern.url, sync_interval_seconds=0.02)
    account = await Account.of(service, skyvern)
    await account.set(sync_runs=True)
    await eventually(lag)

    await service.database.write(lambda tx: tx.run("ALTER TABLE jobs RENAME TO missing"))
    before = {name: rounds(name, "failed") for name in ("jobs", "sync_lag")}
    await eventually(lambda: all(rounds(name, "failed") > count for name, count in before.items()))
    last_measured = lag()
    await eventually(lambda: lag() > last_measured)

    await service.database.write(lambda tx: tx.run("ALTER TABLE missing RENAME TO jobs"))
    await service.database.write(lambda tx: tx.run("UPDATE jobs SET lease_until = 0"))  # Not to wait for a lease.
    account.run()
    await eventually(account.stored)
