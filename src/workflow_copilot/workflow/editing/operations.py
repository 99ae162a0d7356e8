"""Defines the edit operations that a model or an editor sends, and the field paths in them.

A field path is written as `headers.Accept`, `recipients[1]` or `body["a.b"]`.
"""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..wording import Path, advice, either, format_path, nearest, quote


class EditError(ValueError):
    """An edit was refused, and none of its batch was applied. `index` counts from 0."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(index, message)
        self.index, self.message = index, message

    def __str__(self) -> str:
        return f"edits[{self.index}]: {self.message}"


class _Operation(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Placement(_Operation):
    """Says where a block goes. With nothing given, that is the end of the run, before any finally block."""

    after: str | None = None
    """The block runs right after this one. After a conditional, it runs where the branches meet."""
    before: str | None = None
    parent: str | None = None
    """The block goes into this loop: at its end, unless `after` or `before` is given."""
    branch: int | None = None
    """The block runs first in this branch, counted from 0, of the conditional that `after` names."""


class SetField(_Operation):
    """Set a field of a block. The field may be a path, such as headers.Accept or branch_conditions[0].description."""

    op: Literal["set"] = "set"
    label: str
    field: str
    value: Any


class UnsetField(_Operation):
    """Remove a field of a block, or an item of one of its lists."""

    op: Literal["unset"] = "unset"
    label: str
    field: str


class AddBlock(Placement):
    """Add a block, and link it in. A block that a link already names needs no place."""

    op: Literal["add_block"] = "add_block"
    block: dict[str, Any]

    @property
    def has_place(self) -> bool:
        return any(name is not None for name in (self.after, self.before, self.parent))


class RemoveBlock(_Operation):
    """Remove a block, and link around it. A loop goes with the blocks in it."""

    op: Literal["remove_block"] = "remove_block"
    label: str


class MoveBlock(Placement):
    """Move a block. A conditional takes its branches along."""

    op: Literal["move_block"] = "move_block"
    label: str


class RenameBlock(_Operation):
    """Rename a block, with every link to it and every use of its result."""

    op: Literal["rename_block"] = "rename_block"
    label: str
    new_label: str


class PutParameter(_Operation):
    """Add a parameter, or replace the one that has its key."""

    op: Literal["put_parameter"] = "put_parameter"
    parameter: dict[str, Any]


class RemoveParameter(_Operation):
    """Remove a parameter, and take it out of every parameter_keys."""

    op: Literal["remove_parameter"] = "remove_parameter"
    key: str


class RenameParameter(_Operation):
    """Rename a parameter, with every use of it."""

    op: Literal["rename_parameter"] = "rename_parameter"
    key: str
    new_key: str


class SetSetting(_Operation):
    """Set a field of the workflow or of its definition, such as title or finally_block_label. It may be a path."""

    op: Literal["set_setting"] = "set_setting"
    field: str
    value: Any


class UnsetSetting(_Operation):
    """Remove a field of the workflow or of its definition."""

    op: Literal["unset_setting"] = "unset_setting"
    field: str


class KeepLastPage(_Operation):
    """Add a finally block that keeps the page on which a run ends, for when a code block fails."""

    op: Literal["keep_last_page"] = "keep_last_page"


class TryCodeFirst(_Operation):
    """Add a code block before some browser blocks, which from then on run only if the code fails."""

    op: Literal["try_code_first"] = "try_code_first"
    block: dict[str, Any]
    first: str
    last: str = ""


Edit = Annotated[
    SetField
    | UnsetField
    | AddBlock
    | RemoveBlock
    | MoveBlock
    | RenameBlock
    | PutParameter
    | RemoveParameter
    | RenameParameter
    | SetSetting
    | UnsetSetting
    | KeepLastPage
    | TryCodeFirst,
    Field(discriminator="op"),
]
OPERATIONS: dict[str, type[Edit]] = {model.model_fields["op"].default: model for model in get_args(get_args(Edit)[0])}


def parse_edits(items: Sequence[Any]) -> list[Edit]:
    """Validate JSON objects, and return them as typed edits. Raises EditError."""
    if not isinstance(items, (list, tuple)):
        raise EditError(0, "the edits must be a list of objects, each with an op")
    return [_parse(index, item) for index, item in enumerate(items)]


def _parse(index: int, item: Any) -> Edit:
    if not isinstance(item, dict) or not isinstance(op := item.get("op"), str):
        raise EditError(index, f"an edit is an object with an op; use {either(OPERATIONS)}")
    if op not in OPERATIONS:
        guess = advice(nearest(op, OPERATIONS))
        raise EditError(index, f"there is no op {quote(op)}{guess or '.'} The ops are {either(OPERATIONS, word='and')}")
    model = OPERATIONS[op]
    try:
        return model.model_validate(item)
    except ValidationError as error:
        fields = [name for name in model.model_fields if name != "op"]
        faults = []
        for fault in error.errors()[:5]:
            name = quote(str(fault["loc"][0]) if fault["loc"] else op)
            known = {"missing": f"{name} is missing", "extra_forbidden": f"{name} is not one of its fields"}
            faults.append(known.get(fault["type"], f"{name} is wrong ({fault['msg'].lower()})"))
        raise EditError(index, f"in {op}, {' and '.join(faults)}; it takes {either(fields, word='and')}") from None


_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(-?[0-9]{1,9})\]|\[("(?:[^"\\]|\\.)*")\]|\['([^']*)'\]""")


class InvalidEdit(Exception):
    """One edit cannot be applied. The batch catches this, and raises EditError with the edit's index."""


def parse_path(field: str) -> Path:
    steps: list[object] = []
    position = 0
    while position < len(field) and (step := _STEP.match(field, position)):
        name, index, double, single = step.groups()
        try:
            steps.append(int(index) if index else json.loads(double) if double else name or single)
        except ValueError:
            break
        position = step.end()
    if position < len(field) or not steps or not isinstance(steps[0], str):
        raise InvalidEdit(
            f"{quote(field)} is not a field; write a name, or a path such as headers.Accept or recipients[0]"
        )
    return tuple(steps)


def set_at(data: dict[Any, Any], path: Path, value: Any) -> None:
    """Set a value, making the mappings and lists on the way. The index just past a list's end appends."""
    container: Any = data
    for depth, step in enumerate(path):
        key = _key(container, step, path[:depth], may_append=True)
        if isinstance(container, list) and key == len(container):
            container.append(None)
        if depth == len(path) - 1:
            container[key] = value
        elif (container.get(key) if isinstance(container, dict) else container[key]) is None:
            container[key] = [] if isinstance(path[depth + 1], int) else {}
        container = container[key]


def unset_at(data: dict[Any, Any], path: Path, known: bool) -> None:
    """Delete the value at a path. Raises InvalidEdit if it is missing, unless it is a `known` top-level field."""
    container: Any = data
    for depth, step in enumerate(path):
        key = _key(container, step, path[:depth], may_append=False)
        if isinstance(container, dict) and key not in container:
            if known and len(path) == 1:
                return
            names = [str(name) for name in container]
            raise InvalidEdit(
                f"{format_path(path[: depth + 1])} is not set{advice(nearest(str(step), names), names, 40)}"
            )
        if depth == len(path) - 1:
            del container[key]
        else:
            container = container[key]


def _key(container: Any, step: object, before: Path, may_append: bool) -> Any:
    """Return the key or index that one step of a path means in its container. `before` is the path so far."""
    if isinstance(container, dict):
        # A key that YAML read as a number is named by its text.
        return step if step in container else next((key for key in container if str(key) == str(step)), str(step))
    if not isinstance(container, list):
        raise InvalidEdit(f"{format_path(before)} is a single value, so it has no {quote(step)}; set it whole")
    if isinstance(step, str) and re.fullmatch(r"[0-9]{1,9}", step):
        step = int(step)
    if not isinstance(step, int) or not -len(container) <= step < len(container) + may_append:
        hint = f", and [{len(container)}] adds one" if may_append else ""
        raise InvalidEdit(
            f"{format_path(before)} is a list of {len(container)}, so it has no {quote(step)}; "
            f"its items count from [0]{hint}"
        )
    return step
