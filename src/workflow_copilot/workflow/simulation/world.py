"""What the simulator asks of the world outside a workflow, and the answers that it takes.

Nothing here is changed once it is made. The classes are not frozen only because that makes them slow to build.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from ..model.parts import Block
from .unknown import Unknown


class Status(Enum):
    COMPLETED = "completed"
    FAILED = "failed"
    TERMINATED = "terminated"


class _Absent(Enum):
    NO_OUTPUT = "no output"


NO_OUTPUT: Any = _Absent.NO_OUTPUT
"""Not the same as null, which is an output."""


@dataclass(slots=True)
class Request:
    """What an http_request block sends. Any part but the method may be unknown."""

    method: str
    """In capitals."""
    url: str | Unknown
    """As rendered, before any percent-encoding."""
    headers: Mapping[str, Any] | Unknown
    body: Any
    """None if there is none. A GET never has one, whatever its block says."""


@dataclass(slots=True)
class Response:
    """What a server answers. The simulator works out the block's output and status from it."""

    status: int
    body: Any
    headers: Any
    assumed: str = ""


@dataclass(slots=True)
class Result:
    """How a block ended. The simulator adds what Skyvern always puts in such a block's output, if it is left out.

    Where the path is not worked out, the output decides it: `branch_index` for a conditional, `loop_values` for a
    for_loop, and `passes` for a while_loop.
    """

    output: Any = NO_OUTPUT
    status: Status = Status.COMPLETED
    reason: str = ""
    """Why it did not complete."""
    assumed: str = ""


@dataclass(slots=True)
class Question:
    block: Block
    number: int
    """Its step's place among all the steps, from 0."""
    passes: tuple[int, ...]
    """For each loop around the block, outermost first, the pass from 0."""
    fields: Mapping[str, Any]
    """The block's own fields, rendered, without its label, links and failure flags."""
    request: Request | None
    inputs: Mapping[str, Any]
    """The values of its `parameter_keys`, which a model or the code sees beside the fields."""
    is_computed: bool
    """The simulator needs no answer: the code ran in the sandbox, or the branch or list is known."""


Reply = Result | Response | Unknown | None


class World(Protocol):
    def answer(self, question: Question) -> Reply:
        """Asked once for each execution of a block that gets as far as acting, other than `terminate`.

        None leaves it to the simulator, which works the result out or else takes the block to succeed with unknown
        data. Unknown makes the run's outcome unknown, for its reason. A Response is only for a question with a request.
        """
