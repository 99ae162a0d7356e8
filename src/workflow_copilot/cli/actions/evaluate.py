"""Selects and runs the evaluation's tasks, and prints the results."""

import contextlib
import json
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

from workflow_copilot.browser import chromium
from workflow_copilot.cli.connect import connect
from workflow_copilot.cli.output import bad_input, fail, stderr
from workflow_copilot.cli.running import run
from workflow_copilot.evaluation import page_server
from workflow_copilot.evaluation.report import report, table
from workflow_copilot.evaluation.runner import Result, evaluate
from workflow_copilot.evaluation.task import Task
from workflow_copilot.evaluation.tasks import TASKS
from workflow_copilot.json_input import Json
from workflow_copilot.settings import ENV_PREFIX, flag, load_settings
from workflow_copilot.text import one_line

INTERRUPTED = 130


def measure_model(
    patterns: list[str] | None,
    only_list: bool,
    model: str | None,
    effort: str | None,
    extra_rules: str | None,
    simulator_tools: bool | None,
    recorded_pages: bool,
    concurrency: int,
    json_file: Path | None,
    server: str | None,
) -> None:
    tasks = _select(patterns or ["*"])
    if only_list:
        for task in tasks:
            typer.echo(f"{task.name:32}{one_line(' / '.join(task.messages), 88)}")
        return
    chosen = {"model": model, "effort": effort, "extra_rules": extra_rules, "simulator_tools": simulator_tools}
    given: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
    if server and given:
        bad_input(f"{flag(next(iter(given)))} cannot be used with --server, which has its own settings")
    if json_file and not _is_writable(json_file):
        bad_input(f"cannot write {json_file}")

    if server:
        why = "their pages are made up, so a server's own Skyvern does not have them"
        tasks = _leave_out(tasks, [task for task in tasks if task.pages or task.history], "with --server", why)

    setup: Json = {}
    results: list[Result] = []

    async def measure(skyvern_url: str | None) -> None:
        setup.update({"server": server} if server else load_settings(**given).model_dump(include={"provider", *chosen}))
        if why := chromium.why_unavailable():  # After the settings are read, so that a wrong one is all that is said.
            tasks[:] = _leave_out(tasks, [task for task in tasks if task.history], "without a browser", why)
        setup.update({"recorded_pages": recorded_pages} if any(task.history for task in tasks) else {})
        async with (
            connect(server, None, scratch=True, warm=True, skyvern_url=skyvern_url, **given) as client,
            contextlib.aclosing(evaluate(client, tasks, concurrency)) as finished,
        ):
            async for result in finished:
                results.append(result)
                stderr(f"[{len(results)}/{len(tasks)}] {result.outcome:6} {result.task}")

    # The results so far have cost tokens, so they are reported even after Ctrl-C.
    with contextlib.suppress(KeyboardInterrupt), _fake_skyvern(tasks, recorded_pages) as skyvern_url:
        run(measure(skyvern_url))
    if results:
        _show(setup, sorted(results, key=lambda result: list(TASKS).index(result.task)), json_file)
    if len(results) < len(tasks):
        fail(f"interrupted after {len(results)} of {len(tasks)} tasks", INTERRUPTED)
    raise typer.Exit(any(result.outcome != "passed" for result in results))


def _is_writable(path: Path) -> bool:
    return not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)


def _select(patterns: list[str]) -> list[Task]:
    chosen = set()
    for pattern in patterns:
        matches = {name for name, task in TASKS.items() if pattern == task.kind or fnmatchcase(name, pattern)}
        chosen |= matches or bad_input(f"no task matches {pattern!r}; --list shows them")
    return [task for name, task in TASKS.items() if name in chosen]


def _leave_out(tasks: list[Task], unusable: list[Task], when: str, why: str) -> list[Task]:
    """Drop some of the tasks, and say why. Exits if none is left."""
    if len(unusable) == len(tasks):
        bad_input(f"these tasks cannot be used {when}: {why}")
    if unusable:
        stderr(f"Leaving out {', '.join(task.name for task in unusable)}: {why}.")
    return [task for task in tasks if task not in unusable]


@contextlib.contextmanager
def _fake_skyvern(tasks: list[Task], recorded_pages: bool) -> Iterator[str | None]:
    """Unset the real Skyvern's URL and key. Yields a fake Skyvern's URL if a task needs one, and else None."""
    os.environ.pop(f"{ENV_PREFIX}SKYVERN_URL", None)
    os.environ["SKYVERN_API_KEY"] = "unused"
    is_needed = any(task.pages or task.history for task in tasks)
    with page_server.serving(tasks, recorded_pages) if is_needed else contextlib.nullcontext() as url:
        yield url


def _show(setup: Json, results: list[Result], json_file: Path | None) -> None:
    figures = {"setup": setup, **report(results)}
    typer.echo(one_line(", ".join(f"{name} {value}" for name, value in setup.items() if value != ""), 200))
    Console().print(table(figures))
    for result in (result for result in results if result.reasons):
        typer.echo(f"\n{result.outcome}: {result.task}")
        for reason in result.reasons:
            typer.echo(f"  {one_line(reason.message, 300)} [{reason.check}]")
    if json_file:
        try:
            json_file.write_text(json.dumps(figures, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        except OSError as error:
            bad_input(f"cannot write {json_file}: {error.strerror}")
