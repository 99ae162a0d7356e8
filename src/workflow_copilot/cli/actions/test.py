"""Finds workflows' cases files, runs them, and prints the results."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import typer

from workflow_copilot.cli.cases import TestedFile, as_annotations, as_json, as_junit, as_text, run_cases_of, totals
from workflow_copilot.cli.choices import TestFormat
from workflow_copilot.cli.files import (
    STANDARD_INPUT,
    FileError,
    cases_beside,
    cases_path,
    cases_under,
    is_cases_file,
    read_file,
    workflow_beside,
    workflows_under,
)
from workflow_copilot.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, print_error
from workflow_copilot.text import plural
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow.simulation.cases.judging import Verdict
from workflow_copilot.workflow.simulation.cases.page_names import PAGES_SUFFIX, pages_named_in
from workflow_copilot.workflow.wording import advice, nearest, quote


def run_tests(
    paths: list[str],
    output: TestFormat,
    names: list[str] | None,
    fail_on_unreached: bool,
    fail_on_unrun_code: bool,
    allow_no_cases: bool,
) -> None:
    test_run = _TestRun(names or [], allow_no_cases)
    asyncio.run(test_run.run(paths))
    files, errors = test_run.tested, test_run.errors
    for error in errors:
        print_error(error)
    results = [tested.result for tested in files]
    failed = any(not result.passed or (fail_on_unreached and result.unreached) for result in results)
    failed = failed or (fail_on_unrun_code and any(result.unrun_code for result in results))
    unreadable = bool(errors) or any(map(_has_mistake, files))

    if output is TestFormat.JSON:
        lines = [as_json(files, errors, passed=not failed and not unreadable)]
    elif output is TestFormat.JUNIT:
        lines = [as_junit(files, errors, fail_on_unrun_code=fail_on_unrun_code)]
    else:
        show = as_text if output is TestFormat.TEXT else partial(as_annotations, fail_on_unrun_code=fail_on_unrun_code)
        unreached, unrun = fail_on_unreached or not names, fail_on_unrun_code or not names
        lines = [line for tested in files for line in show(tested, with_unreached=unreached, with_unrun_code=unrun)]
        lines += [totals(files)] if files else []
        if failed and all(result.passed for result in results):
            unreached = fail_on_unreached and any(result.unreached for result in results)
            lines.append(
                f"It fails all the same, for {'--fail-on-unreached' if unreached else '--fail-on-unrun-code'}."
            )
        lines += [f"{plural(test_run.without_cases, 'workflow')} without cases."] if test_run.without_cases else []
    for line in lines:
        typer.echo(line)
    raise typer.Exit(EXIT_BAD_INPUT if unreadable else EXIT_FAILED if failed else 0)


def _has_mistake(tested: TestedFile) -> bool:
    result = tested.result
    is_any_invalid = bool(result.invalid_rules) or any(case.verdict is Verdict.INVALID for case in result.cases)
    return result.is_workflow_unreadable or result.cases_error is not None or is_any_invalid


@dataclass
class _TestRun:
    """One run of `test`: finds the cases under the given paths, runs them, and collects results and file errors."""

    wanted: list[str]
    allow_no_cases: bool
    tested: list[TestedFile] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    without_cases: int = 0
    _seen_names: list[str] = field(default_factory=list)

    async def run(self, paths: list[str]) -> None:
        workflows: dict[Path, Path] = {}
        for path in paths:
            with self._collecting_errors():
                workflows |= {found.absolute(): found for found in self._workflows_at(path)}
        workers = Workers(1)
        try:
            for workflow in workflows.values():
                with self._collecting_errors():
                    await self._test(workers, workflow)
        finally:
            await workers.close()
        for wanted in self.wanted:
            if not any(wanted.casefold() in name.casefold() for name in self._seen_names):
                hint = advice(nearest(wanted, self._seen_names), self._seen_names)
                self.errors.append(f"no case has {quote(wanted)} in its name{hint}")

    def _workflows_at(self, given: str) -> list[Path]:
        path = Path(given)
        if given == STANDARD_INPUT:
            raise FileError("standard input has no cases file beside it; name a file or a folder")
        if path.is_dir():
            return self._workflows_under(given)
        read_file(path)  # A path that is wrong should say so, and not that it has no cases.
        if path.name.endswith(PAGES_SUFFIX):  # A pre-commit hook names each file that changed.
            return self._workflows_that_use(path)
        if is_cases_file(path):
            return [workflow_beside(path)]
        if not self.allow_no_cases and not cases_beside(path):
            raise FileError(f"{path} has no cases; they go in {cases_path(path)}")
        return [path]

    def _workflows_that_use(self, pages: Path) -> list[Path]:
        beside = filter(is_cases_file, sorted(pages.parent.iterdir()))
        found = [workflow_beside(cases) for cases in beside if pages.name in pages_named_in(read_file(cases).text)]
        if not found and not self.allow_no_cases:
            raise FileError(f"no cases file beside {pages} names it")
        return found

    def _workflows_under(self, folder: str) -> list[Path]:
        cases_files, workflows = cases_under(folder), set(workflows_under(folder))
        if not cases_files and not self.allow_no_cases:
            raise FileError(f"{folder} holds no cases; those of x.yaml go in x.cases.yaml, beside it")
        for cases in cases_files:
            with self._collecting_errors():
                workflows.add(workflow_beside(cases))
        return sorted(workflows)

    async def _test(self, workers: Workers, workflow: Path) -> None:
        tested = await run_cases_of(workers, read_file(workflow), self._is_chosen)
        if tested is None:
            self.without_cases += 1
        elif tested.result.cases or (tested.result.rules and not self.wanted) or not tested.result.passed:
            self.tested.append(tested)

    def _is_chosen(self, name: str) -> bool:
        self._seen_names.append(name)
        return not self.wanted or any(wanted.casefold() in name.casefold() for wanted in self.wanted)

    @contextlib.contextmanager
    def _collecting_errors(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            if str(error) not in self.errors:
                self.errors.append(str(error))
