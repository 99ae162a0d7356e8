"""Reduces a run to statistics of its blocks' outputs. Workers run this."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from typing import Any

from workflow_copilot.runs.fallbacks import detours
from workflow_copilot.runs.record import WENT_WRONG
from workflow_copilot.runs.shapes import Parser
from workflow_copilot.v1.activity_pb2 import BlockRun, Run, RunStatus
from workflow_copilot.workflow.format.schema import LOOP_TYPES
from workflow_copilot.workflow.secrets.names import names_a_secret
from workflow_copilot.workflow.secrets.redact import parse

from . import columns, forms, presence
from .columns import ASKED, FAILED, Column, Reader, bucket_of
from .fields import Field, fields_of, sample
from .stored import Stored

MAX_BLOCKS = 60
MAX_FIELDS = 300
MAX_FIELDS_OF_A_BLOCK = 80
MAX_INPUTS = 8
LABEL_CHARS = 200
PASSES = "passes"
"""The id of the field that stands for a block's executions."""

_WENT_WELL = (RunStatus.RUN_STATUS_COMPLETED, RunStatus.RUN_STATUS_UNSPECIFIED)
_CUT_SHORT = object()


@dataclass(slots=True)
class BlockProfile:
    columns: dict[str, Column] = field(default_factory=dict)
    branch: int | None = None
    """The branch that a conditional took, if it ran once."""
    after_fallback: bool = False
    """Whether its data may come from a model in place of code. It is then judged, but not learned."""


@dataclass
class Profile(Stored):
    """What one run's data looked like. It is bounded in size, and holds no value of the run."""

    blocks: dict[str, BlockProfile] = field(default_factory=dict)
    """By label, in the order in which they first ran."""
    inputs: dict[str, int] = field(default_factory=dict)
    """One of 1,024 buckets for each input that may decide what the data is like, by a hash of its name."""

    def summed_up(self, labels: Collection[str]) -> "Profile":
        """Keep, of the blocks with these labels, only whether they had rows and data."""
        blocks = self.blocks.items()
        less = {
            label: replace(one, columns=presence.summed_up(one.columns)) for label, one in blocks if label in labels
        }
        return Profile(self.blocks | less, self.inputs)

    def renamed(self, labels: Mapping[str, str]) -> "Profile":
        """Keep only the blocks that `labels` names, under the labels that it gives."""
        return Profile({labels[old]: block for old, block in self.blocks.items() if old in labels}, self.inputs)


def profile_of(run: Run, fell_back: Collection[str] = (), parse: Parser = parse) -> Profile:
    """Profile a completed run. `fell_back` names the blocks of page code whose fallback ran."""
    inputs = parse(run.inputs_json)
    inputs = dict(sorted(inputs.items())) if isinstance(inputs, dict) else {}
    profile = Profile(inputs=dict(islice(_buckets(inputs), MAX_INPUTS)))
    asked = {len(one) if isinstance(one, list) else one for one in inputs.values() if not isinstance(one, dict)}
    for label, executions, fields in read_blocks(run, columns.read, parse):
        block = profile.blocks[label] = BlockProfile({one.id: one.reading.column for one in fields})
        for column in block.columns.values():
            if column.rows and column.rows > 1 and (column.rows in asked or f"{column.rows:g}" in asked):
                column.traits[ASKED] = 1
        lengths = [[column.rows] for column in block.columns.values() if column.rows and column.rows > 1]
        for one in fields:
            if one.reading.values in lengths:  # It counts the rows of a list, and may swing as they do.
                one.reading.column.scale = None
            if one.key == "checksum":  # Its looks mean nothing. Only whether it repeats does.
                column, (value, *others) = one.reading.column, one.reading.values
                column.traits = {name: column.traits[name] for name in {columns.SAME, columns.TWICE} & {*column.traits}}
                column.looks, column.example, column.scale = {}, "", None
                column.file = f"{bucket_of(value, 2**24):x}" if isinstance(value, str) and value and not others else ""
        if executions[0].block_type == "conditional" and len(executions) == 1:
            output = parse(executions[0].output)
            index = output.get("branch_index") if isinstance(output, dict) else None
            block.branch = index % 256 if isinstance(index, int) else None
    if fell_back:
        _leave_out_detours(profile, run)
    return profile


def _leave_out_detours(profile: Profile, run: Run) -> None:
    """Keep the blocks that any run has. The conditional goes too, since a rare branch would excuse an empty table."""
    labels = {block.label[:LABEL_CHARS] for detour in detours(run) for block in detour}
    for label in list(dropwhile(lambda label: label not in labels, profile.blocks)):
        profile.blocks[label].after_fallback = True
        if label in labels:
            del profile.blocks[label]


def read_blocks(
    run: Run, read: Reader = columns.skim, parse: Parser = parse
) -> Iterator[tuple[str, list[BlockRun], list[Field]]]:
    """Yield the label, the executions and the fields of each block that ran. By default, no traits are counted."""
    by_label: dict[str, list[BlockRun]] = {}
    for block in run.blocks:
        if block.status in _WENT_WELL or block.status in WENT_WRONG:
            by_label.setdefault(block.label[:LABEL_CHARS], []).append(block)
    room = MAX_FIELDS
    for label, executions in islice(by_label.items(), MAX_BLOCKS):
        fields = [_passes(run, executions, by_label)]
        # A loop's output only repeats those of its blocks.
        if room > 0 and executions[0].block_type not in LOOP_TYPES and executions[0].block_type != "conditional":
            outputs = [_output(run, one.output, parse) for one in sample(executions) if one.status in _WENT_WELL]
            if outputs and _CUT_SHORT not in outputs:
                fields += fields_of(outputs, min(room, MAX_FIELDS_OF_A_BLOCK), read)
                room -= len(fields)
        yield label, executions, fields


def _passes(run: Run, executions: list[BlockRun], by_label: dict[str, list[BlockRun]]) -> Field:
    first, failed = executions[0], sum(one.status in WENT_WRONG for one in executions)
    column = Column(count=len(executions), traits={FAILED: failed} if failed else {})
    if first.status != RunStatus.RUN_STATUS_UNSPECIFIED and not run.shortened:  # Or else not all are listed.
        if first.block_type not in LOOP_TYPES:
            column.rows = None if first.parent_label else len(executions)
        elif isinstance(items := parse(first.loop_values_json), list) and len(executions) == 1:
            column.rows = len(items)
        else:
            inside = (len(others) for others in by_label.values() if others[0].parent_label == first.label)
            column.rows = max(inside, default=0) / len(executions)
    return Field(PASSES, "", "", columns.Reading(column, []))


def _output(run: Run, text: str, parse: Parser) -> Any:
    if text.endswith("…") and (run.shortened or text.startswith(("{", "["))):
        return _CUT_SHORT
    if isinstance(output := parse(text), dict | list):
        return output
    try:
        output = json.loads(text)
    except (ValueError, RecursionError):
        return _CUT_SHORT if text.startswith(('{"', '["', "[{", "[[")) else text
    return parse(output) if isinstance(output, str) else output


def _buckets(inputs: dict[str, Any]) -> Iterator[tuple[str, int]]:
    """Hash the inputs, except secrets, and dates, which differ in each run whatever the data is like."""
    for name, value in inputs.items():
        is_date = isinstance(value, str) and forms.form_of(forms.mask_of(value[:40])).family == forms.DATE
        if not is_date and not names_a_secret(name):
            bucket = len(value).bit_length() if isinstance(value, list) else bucket_of(ascii(value), 1024)
            yield f"{bucket_of(name, 2**16):x}", bucket
