"""Condenses a run of any size into a short, redacted JSON digest for the model to explain. This runs in workers.

It has the goal, status, error and inputs; the counts and the first and last output and error of up to 40 blocks, always
with the one that ended the run; and the blocks that never ran. The stored workflow supplies each block's purpose.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from workflow_copilot.runs.record import failed_block, status_name
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.skyvern import page as pages
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.text import WorkflowText, redactor_for

MAX_BYTES = 20_000
_NOT_STARTED = {RunStatus.RUN_STATUS_SKIPPED, RunStatus.RUN_STATUS_CREATED, RunStatus.RUN_STATUS_QUEUED}
_PURPOSE_FIELDS = ("navigation_goal", "data_extraction_goal", "prompt")


@dataclass(frozen=True)
class _Detail:
    """A level of detail: how many blocks are shown, and how many characters of each text."""

    blocks: int
    chars: int


# The first that fits is used. The last always does, even if each character takes six bytes as JSON.
_DETAILS = (_Detail(40, 500), _Detail(30, 200), _Detail(15, 120), _Detail(8, 80), _Detail(3, 40))


def digest(run: Run, workflow_yaml: str = "", workflows: Sequence[WorkflowText] = ()) -> str:
    """Describe a run as a JSON object of at most MAX_BYTES, in as much detail as fits.

    `workflow_yaml` gives the goal and the planned blocks. The secrets of `workflows` are redacted.
    """
    digester = _Digester(run, workflow_yaml, workflows)
    texts = (json.dumps(digester.describe(detail), ensure_ascii=False) for detail in _DETAILS)
    return next(text for text in texts if len(text.encode()) <= MAX_BYTES)


class _Digester:
    def __init__(self, run: Run, workflow_yaml: str, workflows: Sequence[WorkflowText]) -> None:
        self._run = run
        self._workflow = read_or_empty(workflow_yaml)
        self._ended_by = failed_block(run)
        self._executions: dict[str, list[BlockRun]] = defaultdict(list)
        for block in run.blocks:
            if block.status not in _NOT_STARTED:
                self._executions[block.label].append(block)
        self._ranked = self._rank_labels()[: _DETAILS[0].blocks]
        samples = (self._outputs(label) + self._errors(label) for label in self._ranked)
        self._redactor = RunRedactor(run, redactor_for(workflows), chain.from_iterable(samples))
        # A model-driven block's failure says what the page showed, and Playwright's does not.
        has_own_page = self._ended_by and self._ended_by.block_type == "code" and not run.page.earlier_block_label
        page = pages.read(run.page_html if has_own_page else "")
        self._page_text = "\n".join(dict.fromkeys([*page.notices, *page.lines]))

    def _rank_labels(self) -> list[str]:
        """Order labels by importance: the block that ended the run, the last two, those with errors, and the rest."""
        labels = list(self._executions)
        ended_by = [self._ended_by.label] if self._ended_by else []
        with_errors = [label for label in labels if self._errors(label)]
        return list(dict.fromkeys([*ended_by, *labels[:-3:-1], *reversed(with_errors), *labels]))

    def _outputs(self, label: str) -> list[str]:
        return _first_and_last([block.output for block in self._executions[label] if block.output])

    def _errors(self, label: str) -> list[str]:
        return _first_and_last([block.failure_reason for block in self._executions[label] if block.failure_reason])

    def _never_ran(self) -> list[str]:
        run = self._run
        # A test ran a draft, not the stored text. An engine that reports no blocks says nothing of them.
        planned = self._workflow.by_label if run.blocks and not run.copilot_test else {}
        labels = dict.fromkeys([*reversed(planned), *(block.label for block in run.blocks)])
        return [label for label in labels if label not in self._executions]

    def _goal(self) -> str:
        settings = self._workflow.settings
        return self._run.goal or f"{self._workflow.title}\n{settings.text('description') if settings else ''}".strip()

    def describe(self, detail: _Detail) -> dict[str, Any]:
        run, show, chars = self._run, self._redactor.show, detail.chars
        shown = set(self._ranked[: detail.blocks])
        never_ran = self._never_ran()
        timed = run.HasField("start_time") and run.HasField("end_time")
        return _without_blanks(
            goal=show(self._goal(), 4 * chars),
            status=status_name(run.status),
            error=show(run.error, 4 * chars),
            error_codes=[show(code, chars) for code in run.error_codes[:5]],
            ended_by_block=self._ended_by and show(self._ended_by.label, chars),
            seconds=run.end_time.seconds - run.start_time.seconds if timed else None,
            page_where_code_failed=self._page_text and show(self._page_text, 4 * chars),
            inputs=self._redactor.show_data(run.inputs_json, 4 * chars),
            executions=_count(run.blocks),
            blocks=[self._describe_block(label, chars) for label in self._executions if label in shown],
            blocks_not_shown=len(self._executions) - len(shown) or None,
            never_ran=[show(label, chars) for label in never_ran[: detail.blocks]],
            never_ran_not_shown=len(never_ran[detail.blocks :]) or None,
        )

    def _describe_block(self, label: str, chars: int) -> dict[str, Any]:
        executions, show = self._executions[label], self._redactor.show
        planned = self._workflow.by_label.get(label)
        return _without_blanks(
            label=show(label, chars),
            type=show(executions[-1].block_type, 40),
            purpose=planned and show(" ".join(filter(None, map(planned.text, _PURPOSE_FIELDS))), chars),
            executions=_count(executions),
            executions_with_output=sum(bool(block.output) for block in executions),
            outputs=[self._redactor.show_data(output, chars) for output in self._outputs(label)],
            errors=[show(error, chars) for error in self._errors(label)],
        )


def _first_and_last(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*texts[:1], *texts[-1:]]))


def _count(executions: Sequence[BlockRun]) -> dict[str, int]:
    return Counter(status_name(block.status) for block in executions)


def _without_blanks(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value or value == 0}
