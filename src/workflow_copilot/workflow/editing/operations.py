"""The edit operations, as a model or an editor sends them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..wording import advice, either, nearest, quote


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
    """Where a block goes. With nothing given, that is the end of the run, before any finally block."""

    after: str | None = Field(
        None, description="Run right after this block. After a conditional: where its branches meet."
    )
    before: str | None = Field(None, description="Run right before this block.")
    parent: str | None = Field(None, description="The loop to put it in; at its end, unless after or before is given.")
    branch: int | None = Field(None, description="With after naming a conditional: run first in this branch, from 0.")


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
    """Add a block, and link it in. One that a link already names needs no place."""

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
    | UnsetSetting,
    Field(discriminator="op"),
]
OPERATIONS: dict[str, type[Edit]] = {model.model_fields["op"].default: model for model in get_args(get_args(Edit)[0])}


def parse_edits(items: Sequence[Any]) -> list[Edit]:
    """Typed edits from JSON objects. Raises EditError."""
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
