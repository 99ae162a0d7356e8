"""The copilot's answer, with the ways in which a check can look at it."""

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
    """The message says what is wrong, for the report."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def mentions(text: str, *patterns: str) -> bool:
    """Whether each of these regular expressions is found, in any letter case and with either apostrophe."""
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


@dataclass(frozen=True)
class Visit:
    """One execution of a block in a dry run."""

    block: Block
    fields: dict[str, str]
    """Every value by its path, with templates filled in."""

    def text(self, *names: str) -> str:
        """The values in these fields, or in all, one a line."""
        return "\n".join(v for path, v in self.fields.items() if not names or re.split(r"[.\[]", path)[0] in names)


@dataclass(frozen=True)
class Walk:
    """A dry run."""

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
        """These blocks run just so often and in just this order, whatever runs between them."""
        ran = [label for label in self.labels if label in labels]
        require(ran == list(labels), f"the order of the run is {', '.join(ran) or 'empty'}, not {', '.join(labels)}")


@dataclass(frozen=True)
class Answer:
    response_type: str
    reply: str
    """With a question's options."""
    before: str
    after: str
    """The proposed text. With no proposal, the same as `before`."""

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
        """The added parameters that a run can be given, by workflow_parameter_type."""
        added = [parameter for parameter in self.new.parameters if parameter.key not in self.old.by_key]
        return [parameter for parameter in added if parameter.text("workflow_parameter_type") in types]

    def logins_of(self, block: Block) -> list[str]:
        """The ids of the saved logins that a block is given. One that each run must supply is ""."""
        given = [self.new.by_key[key] for key in block.data.get("parameter_keys") or () if key in self.new.by_key]
        return [
            parameter.text("credential_id") or parameter.text("default_value")
            for parameter in given
            if parameter.type == "credential" or parameter.text("workflow_parameter_type") == "credential_id"
        ]

    def require_value(self, label: str, field: str, wanted: object) -> None:
        """Skyvern takes "15" for 15, so values are compared as text."""
        value = self.block(label).data.get(field)
        require(str(value) == str(wanted), f"{field} of {label} is {value}, not {wanted}")

    def require_same_as(self, text: str) -> None:
        """The same data, however it is written."""
        require(self.new.root == read_or_empty(text).root, "the result is not the workflow that was meant")

    def require_reply(self, fact: str, *patterns: str) -> None:
        require(mentions(self.reply, *patterns), f"the reply does not {fact}")

    def walk(self, parameters: Mapping[str, Any] | None = None, /, **outputs: Any) -> Walk:
        """Dry-run the workflow with these parameters, and these results of blocks by label."""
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
        return Walk(visits, failed=result.outcome in (Outcome.FAILED, Outcome.INVALID))


def extracted(**data: Any) -> dict[str, Any]:
    """The result of an extraction block."""
    return {"status": "completed", "extracted_information": data}


def responded(**body: Any) -> dict[str, Any]:
    """The result of an http_request block."""
    return {"status_code": 200, "body": body, "response_body": body}


def _leaves(value: Any, path: Path) -> Iterator[tuple[str, str]]:
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*path, key))
    elif value is not None:
        yield format_path(path), str(value)
