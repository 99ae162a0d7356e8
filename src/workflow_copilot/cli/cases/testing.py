"""Runs the cases that stand beside workflow files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workflow_copilot.cli.files import WorkflowFile
from workflow_copilot.cli.folders import cases_beside
from workflow_copilot.cli.inputs import limits_from_environment
from workflow_copilot.proof.cases.results import Mistake, SuiteResult
from workflow_copilot.proof.cases.running import run_cases
from workflow_copilot.proof.cases.suite import Suite
from workflow_copilot.workers import cache
from workflow_copilot.workers.pool import Workers
from workflow_copilot.workflow import WorkflowText


@dataclass(frozen=True)
class Tested:
    """One workflow file, and what came of its cases."""

    workflow: str
    cases_file: str
    result: SuiteResult

    def file_errors(self) -> Iterator[tuple[str, Mistake]]:
        """What kept every case from running, each with the name of its file."""
        yield from ((self.workflow, mistake) for mistake in self.result.workflow_errors)
        if self.result.cases_error:
            yield self.cases_file, self.result.cases_error


def local_text(text: str) -> WorkflowText:
    return cache.take("", text, limits_from_environment())


async def run_beside(
    workers: Workers, file: WorkflowFile, is_chosen: Callable[[str], bool] | None = None
) -> Tested | None:
    """None if the workflow has no cases file. Raises FileError."""
    cases = cases_beside(file.path or Path(file.name))
    if cases is None:
        return None
    suite = Suite(local_text(file.text), local_text(cases.text))
    return Tested(file.name, cases.name, await run_cases(workers, suite, is_chosen=is_chosen))
