"""The copilot's answer to a task, and the helpers with which a task's check inspects it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workflow_copilot.workflow.checks.read import read_or_empty
from workflow_copilot.workflow.model.parts import Block, Parameter, Workflow
from workflow_copilot.workflow.simulation.dry_run import SampleError, dry_run
from workflow_copilot.workflow.simulation.steps import Outcome
from workflow_copilot.workflow.wording import Path, format_path

_NOT_CONTENT = ("block_type", "label", "next_block_label", "loop_blocks")


class WrongAnswer(Exception):
    """Raised by a check when the answer is wrong. The message says why, and goes into the report."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def mentions(text: str, *patterns: str) -> bool:
    """Return whether every regular expression matches `text`, ignoring case and the style of apostrophe."""
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


@dataclass(frozen=True)
class Visit:
    """One execution of a block in a dry run."""

    block: Block
    fields: dict[str, str]
    """The block's values by field path, with their templates rendered."""

    def text(self, *names: str) -> str:
        """Return the values under the named top-level fields, or under all fields, one a line."""
        return "\n".join(v for path, v in self.fields.items() if not names or re.split(r"[.\[]", path)[0] in names)


@dataclass(frozen=True)
class DryRun:
    """The block executions of a simulated run, in order, and whether the run failed."""

    visits: list[Visit]
    failed: bool

    @property
    def labels(self) -> list[str]:
        return [visit.block.label for visit in self.visits]

    def of(self, *labels: str) -> list[Visit]:
        return [visit for visit in self.visits if visit.block.label in labels]

    def of_type(self, *types: str) -> list[Visit]:
        return [visit for visit in self.visits if visit.block.type in types]

    def text(self, label: str, *fields: str) -> str:
        return "\n".join(visit.text(*fields) for visit in self.of(label))

    def require_order(self, *labels: str) -> None:
        """Raise WrongAnswer unless the run, ignoring blocks not in `labels`, executed exactly `labels` in order."""
        ran = [label for label in self.labels if label in labels]
        require(ran == list(labels), f"the order of the run is {', '.join(ran) or 'empty'}, not {', '.join(labels)}")


@dataclass(frozen=True)
class Answer:
    """What the copilot replied to a task, and the workflow's text before and after."""

    response_type: str
    reply: str
    """The reply's text. For a question, its options follow on separate lines."""
    before: str
    after: str
    """The proposed text, or the same as `before` if there was no proposal."""

    @cached_property
    def old(self) -> Workflow:
        return read_or_empty(self.before)

    @cached_property
    def new(self) -> Workflow:
        return read_or_empty(self.after)

    def block(self, label: str) -> Block:
        require(label in self.new.by_label, f"there is no block {label}")
        return self.new.by_label[label]

    def new_blocks(self, *types: str) -> list[Block]:
        added = [block for block in self.new.blocks if block.label not in self.old.by_label]
        return [block for block in added if not types or block.type in types]

    def new_inputs(self, *types: str) -> list[Parameter]:
        """Return the added input parameters whose workflow_parameter_type is one of `types`."""
        added = [parameter for parameter in self.new.parameters if parameter.key not in self.old.by_key]
        return [parameter for parameter in added if parameter.text("workflow_parameter_type") in types]

    def logins_of(self, block: Block) -> list[str]:
        """Return the credential ids in a block's `parameter_keys`, with "" for one that each run must supply."""
        given = [self.new.by_key[key] for key in block.data.get("parameter_keys") or () if key in self.new.by_key]
        return [
            parameter.text("credential_id") or parameter.text("default_value")
            for parameter in given
            if parameter.type == "credential" or parameter.text("workflow_parameter_type") == "credential_id"
        ]

    def require_value(self, label: str, field: str, wanted: object) -> None:
        """Raise WrongAnswer unless a block's field equals `wanted` as a string, since Skyvern takes "15" for 15."""
        value = self.block(label).data.get(field)
        require(str(value) == str(wanted), f"{field} of {label} is {value}, not {wanted}")

    def require_same_as(self, text: str) -> None:
        """Raise WrongAnswer unless the proposed workflow parses to the same data as `text`."""
        require(self.new.root == read_or_empty(text).root, "the result is not the workflow that was meant")

    def require_reply(self, fact: str, *patterns: str) -> None:
        """Raise WrongAnswer, as "the reply does not <fact>", unless the reply matches every regular expression."""
        require(mentions(self.reply, *patterns), f"the reply does not {fact}")

    def dry_run(self, parameters: Mapping[str, Any] | None = None, /, **outputs: Any) -> DryRun:
        """Simulate the proposed workflow with these parameters, and with these block outputs by label."""
        try:
            result = dry_run(self.after, parameters or {}, outputs)
        except SampleError as error:
            raise WrongAnswer(str(error)) from None
        require(not result.simulation.limit, result.simulation.message)
        visits = []
        for step in result.steps:
            block = self.block(step.label)
            written = dict(_leaves({key: value for key, value in block.data.items() if key not in _NOT_CONTENT}, ()))
            visits.append(Visit(block, written | {rendered.field: rendered.text for rendered in step.rendered}))
        return DryRun(visits, failed=result.outcome in (Outcome.FAILED, Outcome.INVALID))


def extracted(**data: Any) -> dict[str, Any]:
    """Build a sample output of an extraction block that extracted `data`."""
    return {"status": "completed", "extracted_information": data}


def responded(**body: Any) -> dict[str, Any]:
    """Build a sample output of an http_request block that got a 200 with `body`."""
    return {"status_code": 200, "body": body, "response_body": body}


def _leaves(value: Any, path: Path) -> Iterator[tuple[str, str]]:
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*path, key))
    elif value is not None:
        yield format_path(path), str(value)
