"""Defines a row of the table of block types: what the type demands before it acts, and what it yields."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any, Literal, NamedTuple, Protocol

from ...format.schema import BLOCK_TYPES, Shape
from ...wording import Path
from ..parts import Block, Workflow
from ..shapes import UNKNOWN, ValueShape


class Trait(Flag):
    """What a type of block does. Other modules select types by trait, not by name."""

    NONE = 0
    USES_THE_PAGE = auto()
    IS_A_TASK = auto()
    """The block runs as one of Skyvern's browser tasks, and gives a task's result."""
    ASKS_A_MODEL = auto()
    """The block always asks a model, which then gets the workflow's system prompt too."""
    WRITES = auto()
    """The block changes something outside the run, and what it writes is in its fields."""
    MAY_WRITE = auto()
    """The block may change something outside the run, and no record shows whether it did."""


class Left(Enum):
    """What a block that did not complete leaves as its output, where that is not a mapping with fields of its own."""

    NOTHING = auto()
    """The output is not set, so templates find it missing."""
    NULL = auto()
    """The output is null, unless the block has one from an earlier pass. An unhandled exception does this."""
    USUAL_FIELDS = auto()
    """The output has the same fields as after a success."""
    UNKNOWN = auto()
    """The output depends on how far the block got."""


@dataclass(frozen=True)
class Ending:
    """One way in which a block can end without completing."""

    output: Left | Mapping[str, Any] = Left.NOTHING
    """In a mapping, each field has its value, or its ValueShape if only a real run has the value."""
    status: Literal["failed", "terminated"] = "failed"
    can_continue: bool = True
    """Whether `continue_on_failure` and `next_loop_on_failure` get past it."""


class Situation(Protocol):
    """What is known of a block that is about to act. The checks know what is written, and a simulation knows more.

    A value that is not known is an object of no JSON type, which is true and equals nothing. It may also stand inside a
    list or mapping. So a demand that tests for `str`, or for an empty value, finds no fault with it.
    """

    @property
    def workflow(self) -> Workflow: ...

    @property
    def block(self) -> Block: ...

    def value(self, field: str) -> Any:
        """Return a field's value as the block would use it, or None if the field is left out."""

    def has_value(self, key: str) -> bool:
        """Return False if a parameter or output is sure to have no value yet."""

    def may_follow(self, test: Callable[[Block], bool]) -> bool:
        """Return False if it is sure that no block which passes the test has run before this one."""


class Unmet(NamedTuple):
    """How a block falls short of a demand."""

    at: Path
    """The path, within the block, of the value at fault."""
    fault: str
    """The fault, in words that follow the block's name or "it", such as "has no url"."""
    advice: str = ""
    suggestion: str = ""


@dataclass(frozen=True)
class Demand:
    """Something that Skyvern requires of a block before it acts, although it saves a workflow that lacks it."""

    in_words: str
    """The demand as a sentence of the model's guide."""
    test: Callable[[Situation], Unmet | None]
    """Say how the block is sure to fall short, or return None if it does not, or if that cannot be known."""
    rule: str = ""
    """The name of the rule that reports it. It is "" if only a simulation can find it."""
    ending: Ending = Ending()
    before_rendering: bool = False
    """Whether Skyvern tests it before it renders the block's fields. The test then gets them as they are written."""


@dataclass(frozen=True)
class BlockType:
    """All that is known of one type of block."""

    name: str
    purpose: str
    main_fields: str = ""
    """The optional fields that the model's short guide lists, separated by spaces."""
    notes: str = ""
    """What else the model should know of the type, beside its fields and demands."""
    traits: Trait = Trait.NONE
    demands: tuple[Demand, ...] = ()
    """They are in the order in which Skyvern tests them."""
    result: ValueShape | Callable[[Block], ValueShape] = UNKNOWN
    """The shape of `<label>_output` after a success."""
    result_in_words: str = ""
    failure: Ending = Ending(Left.UNKNOWN)
    """How the block ends if it acts, and that goes wrong."""
    other_failure_fields: tuple[str, ...] = ()
    """The fields that its output may have after other failures than those of `failure` and `demands`."""

    @property
    def shape(self) -> Shape:
        """The type's fields, each with whether and how Skyvern renders it."""
        return BLOCK_TYPES[self.name]

    @property
    def fields_after_failure(self) -> set[str]:
        endings = [self.failure, *(demand.ending for demand in self.demands)]
        return {*self.other_failure_fields}.union(*(e.output for e in endings if isinstance(e.output, Mapping)))
