"""Describes the variables through which templates read a block's result, for the checks and the simulator alike.

A result has two names. `<label>_output` is the result as it is. `<label>`, and `workflow_run_outputs.<label>`, are the
same, with `output` as a second name for `extracted_information` where there is one. When a block runs again,
`<label>_output` is replaced, while `<label>` keeps the older fields that the new result lacks.
"""

from typing import Any

from .blocks import BLOCKS
from .parts import Block, Parameter
from .shapes import BOOLEAN, EXTRACTED, FILE_FIELDS, LIST, MAPPING, NUMBER, TEXT, UNKNOWN, ValueShape, record

RUN_SUMMARY = record(
    workflow_run_id=TEXT,
    status=TEXT,
    output=record(extracted_information=MAPPING),
    downloaded_files=FILE_FIELDS["downloaded_files"],
    errors=LIST,
    failure_reason=TEXT,
)
"""The shape of `workflow_run_summary`. Its status is the last `status` field of any result, and not the run's."""

_PARAMETER_TYPES = {"string": TEXT, "file_url": TEXT, "integer": NUMBER, "float": NUMBER, "boolean": BOOLEAN}
_OF_A_FAILED_TEMPLATE = ("failure_reason", "available_keys")
_FAILURE_FIELDS = {name: (*_OF_A_FAILED_TEMPLATE, *row.fields_after_failure) for name, row in BLOCKS.items()}


def result_shape(block: Block) -> ValueShape:
    """Return the shape of `<label>_output` after the block has succeeded."""
    result = BLOCKS[block.type].result if block.type else UNKNOWN
    return result(block) if callable(result) else result


def label_shape(result: ValueShape) -> ValueShape:
    """Return the shape of the template variable `<label>`, given that of `<label>_output`."""
    return result.with_field("output", result.fields[EXTRACTED]) if EXTRACTED in result.fields else result


def label_value(result: Any, earlier: Any = None) -> Any:
    """Return the template variable `<label>` after its block gave `result`. `earlier` is its previous value."""
    if not isinstance(result, dict):
        return result
    if EXTRACTED in result:
        result = {**result, "output": result[EXTRACTED]}
    if isinstance(earlier, dict) and not earlier.get("failure_reason") and not result.get("failure_reason"):
        return {**earlier, **result}
    return result


def failure_fields(block: Block) -> tuple[str, ...]:
    """Return the fields that a block's result may have after a failure, in place of the usual ones."""
    return _FAILURE_FIELDS.get(block.type, _OF_A_FAILED_TEMPLATE)


def parameter_shape(parameter: Parameter) -> ValueShape:
    if parameter.type != "workflow":
        return UNKNOWN
    return _PARAMETER_TYPES.get(parameter.text("workflow_parameter_type"), UNKNOWN)
