"""Defines a row of the table of block types: what the type demands before it acts, and what it yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from ...format.schema import BLOCK_TYPES, Shape
from ...wording import Path
from ..parts import Block
from ..shapes import TEXT, UNKNOWN, ValueShape

if TYPE_CHECKING:
    from ..analysis import Analysis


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
    IGNORES_ITS_KEYS = auto()
    """The values of the block's `parameter_keys` go to no model or service, unless a template puts them there."""


class Browser(Flag):
    """What a run's browser has, from earlier blocks or from the request that began the run."""

    NOTHING = 0
    WINDOW = auto()
    """The browser has been started, though its page may be blank."""
    PAGE = auto()
    """It has been sent to an address, whether or not that loaded."""
    TASK = auto()
    """Skyvern has made a task in this run. Those of a task_v2 belong to a run of their own, and do not count."""
    SESSION = auto()
    """The run was given a browser session, which may be signed in already."""
    PROFILE = auto()
    """The run was given a saved profile, which may be signed in already."""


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

    output: Left | Mapping[str, Any] | Callable[["Situation"], Mapping[str, Any]] = Left.NOTHING
    """In a mapping, each field has its value, or its ValueShape if only a real run has the value."""
    status: Literal["failed", "terminated", "canceled"] = "failed"
    can_continue: bool = True
    """Whether `continue_on_failure` and `next_loop_on_failure` get past it."""
    opens: Browser = Browser.NOTHING
    """What the block has left in the browser by then."""


class DownloadFolder(Protocol):
    @property
    def files(self) -> Sequence[object]:
        """The files that it is sure to hold."""

    @property
    def is_empty(self) -> bool:
        """Whether it is sure to hold no file."""

    def gave(self, address: str) -> bool:
        """Return whether an earlier block that saves files has this text in its output."""


class Situation(Protocol):
    """What is known of a block that is about to act. The checks know what is written, and a simulation knows more.

    A value that is not known is an object of no JSON type, which is true and equals nothing. It may also stand inside a
    list or mapping. So a demand that tests for `str`, or for an empty value, finds no fault with it.
    """

    @property
    def workflow(self) -> "Analysis": ...

    @property
    def downloads(self) -> DownloadFolder | None:
        """The run's download folder, or None before any run."""

    @property
    def block(self) -> Block: ...

    def value(self, field: str) -> Any:
        """Return a field's value as the block would use it, or None if the field is left out."""

    def has_value(self, key: str) -> bool:
        """Return False if a parameter or output is sure to have no value yet."""

    def variable(self, key: str) -> Any:
        """Return the value of a parameter or output, or None if it has none."""

    def may_have(self, wanted: Browser) -> bool:
        """Return False if it is sure that the browser has none of these."""


class Unmet(NamedTuple):
    """How a block falls short of a demand."""

    at: Path
    """The path, within the block, of the value at fault."""
    fault: str
    """The fault, in words that follow the block's name or "it", such as "has no url"."""
    advice: str = ""
    suggestion: str = ""
    ending: Ending | None = None
    """How the block then ends, if that is not as the demand says."""
    excuse: Browser = Browser.NOTHING
    """SESSION or PROFILE, if a run that is given one is excused."""
    unless: str = ""
    """What would spare the block, if a simulation cannot tell whether that is so."""
    consequence: str = ""
    """What follows, in words that follow "so", if the block goes on in spite of it."""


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
class Renders:
    """The point among a block's demands at which Skyvern renders some fields. Earlier demands get them as written."""

    fields: tuple[str, ...]
    ending: Ending | None = None
    """How the block ends if a template fails, if not with the usual `failure_reason` and `available_keys`."""
    is_inherited: bool = False
    """Whether these are fields of the workflow's definition, which Skyvern renders for the block."""
    when: Callable[[Situation], bool] | None = None
    """A test of the block, if Skyvern renders the fields only sometimes."""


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
    demands: tuple[Demand | Renders, ...] = ()
    """They are in Skyvern's order. Fields that no `Renders` names are rendered after the demands `before_rendering`."""
    afterwards: tuple[Demand | Renders, ...] = ()
    """What Skyvern renders and demands only once the block has acted, and succeeded."""
    result: ValueShape | Callable[[Block], ValueShape] = UNKNOWN
    """The shape of `<label>_output` after a success."""
    result_in_words: str = ""
    known_values: Callable[[Situation, str, Any], Mapping[str, Any]] | None = None
    """Give the values of the result's fields that follow from the block, its status and the reason for a failure."""
    failure: Ending | Callable[[Situation, str], Ending] = Ending(Left.UNKNOWN)
    """How the block ends if it acts, and that goes wrong. It may depend on the reason."""
    other_endings: tuple[Ending, ...] = ()
    """How the block ends if it is terminated or cancelled as it acts, where that is not as after a failure."""
    after_a_bad_template: Mapping[str, Any] = field(default_factory=lambda: {"failure_reason": TEXT})
    """The output if a template fails, unless a `Renders` says otherwise. Skyvern may add `available_keys`."""
    other_failure_fields: tuple[str, ...] = ()
    """The fields that its output may have after other failures than those of `failure` and `demands`."""

    @property
    def shape(self) -> Shape:
        """The type's fields, each with whether and how Skyvern renders it."""
        return BLOCK_TYPES[self.name]

    def ending(self, now: Situation, status: str, reason: str) -> Ending:
        """Say how the block ends if it acts, and gets this status, which is not "completed"."""
        other = next((ending for ending in self.other_endings if ending.status == status), None)
        return other or (self.failure(now, reason) if callable(self.failure) else self.failure)

    @cached_property
    def all_demands(self) -> list[Demand]:
        return [one for one in (*self.demands, *self.afterwards) if isinstance(one, Demand)]

    @cached_property
    def early_demands(self) -> list[Demand]:
        """The demands that Skyvern tests before it renders any field."""
        return [one for one in self.demands if isinstance(one, Demand) and one.before_rendering]

    @cached_property
    def later_demands(self) -> list[Demand | Renders]:
        return [one for one in self.demands if one not in self.early_demands]

    @cached_property
    def rendered_in_turn(self) -> frozenset[str]:
        """The fields that a `Renders` names."""
        renders = (
            one for one in (*self.demands, *self.afterwards) if isinstance(one, Renders) and not one.is_inherited
        )
        return frozenset(name for one in renders for name in one.fields)

    @property
    def fields_after_failure(self) -> set[str]:
        endings = [self.failure, *(one.ending for one in (*self.demands, *self.afterwards))]
        outputs = (ending.output for ending in endings if isinstance(ending, Ending))
        return {*self.other_failure_fields}.union(*(output for output in outputs if isinstance(output, Mapping)))
