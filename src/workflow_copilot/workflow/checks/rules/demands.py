"""These rules report the demands in `model.blocks` that a block, as it is written, is sure not to meet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from ...diagnostics import Severity
from ...format.schema import Role
from ...model.analysis import Analysis, Finding, Timing
from ...model.blocks import BLOCKS
from ...model.blocks.row import Demand
from ...model.parts import Block
from ...model.templates import has_template
from ..rule import rule
from .fields import misspelling_of

_NOT_KNOWN = object()
_MOST_TRIED = 50  # Each question of order compares a pair of blocks, so past this many the answer is "it may".
_CONSEQUENCES = {"failed": "it fails when it runs", "terminated": "Skyvern terminates it"}


@dataclass(slots=True)
class _AsWritten:
    """The `Situation` of a block before any run. Whatever a template or a parameter fills in is not known."""

    workflow: Analysis
    block: Block

    def value(self, field: str) -> Any:
        workflow, block = self.workflow, self.block
        value = block.data.get(field)
        if value is None:
            # Other rules report a required field that is missing, and a field that is misspelled.
            is_misspelled = block in workflow.unknown_fields and misspelling_of(workflow, block, field)
            return _NOT_KNOWN if field in block.shape.required or is_misspelled else None
        declared = block.shape.fields.get(field)
        is_rendered = bool(declared and (declared.template or Role.LOOSE_TEMPLATE in declared.roles))
        may_be_a_key = bool(declared and Role.KEY_OR_TEXT in declared.roles)

        def known(item: Any) -> Any:
            if isinstance(item, list):
                return [known(inner) for inner in item]
            if isinstance(item, dict):
                return {key: known(inner) for key, inner in item.items()}
            is_filled_in = isinstance(item, str) and (
                (is_rendered and has_template(item))
                or (may_be_a_key and (item in workflow.by_key or workflow.output_of(item)))
            )
            return _NOT_KNOWN if is_filled_in else item

        return known(value) if is_rendered or may_be_a_key else value

    def has_value(self, key: str) -> bool:
        return True

    def may_follow(self, test: Callable[[Block], bool]) -> bool:
        workflow, block = self.workflow, self.block
        others = list(islice((one for one in workflow.blocks if one is not block and test(one)), _MOST_TRIED + 1))
        return len(others) > _MOST_TRIED or any(
            other in block.loops or workflow.timing(other, block) not in (Timing.NEVER, Timing.EARLIER_PASS)
            for other in others
        )


@cache
def _demands_of(rule_name: str) -> list[tuple[str, Demand]]:
    return [(row.name, demand) for row in BLOCKS.values() for demand in row.demands if demand.rule == rule_name]


def _unmet(workflow: Analysis, rule_name: str) -> Iterator[Finding]:
    for block_type, demand in _demands_of(rule_name):
        for block in workflow.by_type.get(block_type, ()):
            if unmet := demand.test(_AsWritten(workflow, block)):
                message = f"{block} {unmet.fault}, so {_CONSEQUENCES[demand.ending.status]}; {unmet.advice}"
                yield Finding(block, unmet.at, message, unmet.suggestion)


@rule("empty-field", Severity.WARNING)
def empty_field(workflow: Analysis) -> Iterator[Finding]:
    """A block lacks a value such as an address, a recipient, an upload's bucket and keys, or a sheet's credential.

    Skyvern saves the workflow, but the block fails when it runs.

    Example:
        - blocks: [{block_type: http_request, label: get}]
        + blocks: [{block_type: http_request, label: get, url: example.com}]
    """
    return _unmet(workflow, "empty-field")


@rule("nothing-to-validate", Severity.WARNING)
def nothing_to_validate(workflow: Analysis) -> Iterator[Finding]:
    """No browser block runs before a validation block.

    With no page to validate, Skyvern terminates the block.

    Example:
          blocks:
        +   - {block_type: goto_url, label: open, url: example.com}
            - {block_type: validation, label: check, complete_criterion: The cart is empty}
    """
    return _unmet(workflow, "nothing-to-validate")
