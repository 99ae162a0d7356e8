"""Defines the `World` interface, through which the simulator gets results that it cannot compute.

These objects are never modified. The classes are not frozen only because that would make them slow to build.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from ..model.parts import Block
from .page_driver import PageDriver
from .unknown import Unknown


class Status(Enum):
    COMPLETED = "completed"
    FAILED = "failed"
    TERMINATED = "terminated"
    CANCELLED = "canceled"  # The value is spelled as in Skyvern.


class _Absent(Enum):
    NO_OUTPUT = "no output"


NO_OUTPUT: Any = _Absent.NO_OUTPUT
"""This marks a block that left no output. It differs from None, since null is a valid output."""


@dataclass(slots=True)
class Request:
    """A request that an http_request block sends. Any part but the method may be unknown."""

    method: str
    """The method, in capitals."""
    url: str | Unknown
    """The URL as rendered, before any percent-encoding."""
    headers: Mapping[str, Any] | Unknown
    body: Any
    """The body, or None. A GET never has one, whatever its block says."""


@dataclass(slots=True)
class Response:
    """A server's response to a request. The simulator derives the block's output and status from it."""

    status: int
    body: Any
    headers: Any
    assumed: str = ""


@dataclass(slots=True)
class Result:
    """A block's status and output, as a world supplies them. The simulator adds Skyvern's standard output fields.

    The output can also steer the run: with `branch_index` for a conditional, `loop_values` for a for_loop, and `passes`
    for a while_loop.
    """

    output: Any = NO_OUTPUT
    status: Status = Status.COMPLETED
    reason: str = ""
    """Why the block did not complete."""
    assumed: str = ""


@dataclass(slots=True)
class Question:
    """The simulator's request to the world for the result of one execution of a block."""

    block: Block
    number: int
    """The index of the execution among all steps of the simulation."""
    passes: tuple[int, ...]
    """The iteration number, from 0, of each loop around the block, outermost first."""
    fields: Mapping[str, Any]
    """The block's own fields, rendered, without its label, links and failure flags."""
    request: Request | None
    inputs: Mapping[str, Any]
    """The values of the block's `parameter_keys`, which a model or the code sees beside the fields."""
    is_computed: bool
    """The simulator needs no reply, because the code ran in the sandbox, or the branch or list is known."""


Reply = Result | Response | PageDriver | Unknown | None


class World(Protocol):
    def answer(self, question: Question) -> Reply:
        """Say what happens in one execution of a block. It is called for each block that gets as far as acting.

        None leaves the result to the simulator, which computes it or else assumes success with unknown data. An Unknown
        makes the run's outcome unknown. A Response is valid only for a question that has a request. A PageDriver is
        valid only for a code block, whose code then runs against it, unless the question says that it is computed.
        """
