"""What a task is."""

from collections.abc import Callable
from dataclasses import dataclass

from workflow_copilot.evaluation.answer import Answer
from workflow_copilot.v1.activity_pb2 import Run

PROPOSAL, REPLY, QUESTION = "proposal", "reply", "question"

Check = Callable[[Answer], None]


@dataclass(frozen=True)
class Task:
    name: str
    """KIND/NAME."""
    workflow: str
    messages: tuple[str, ...]
    """One turn each, in one chat. The answer to the last is judged."""
    check: Check
    """Raises WrongAnswer unless what was asked for was done."""
    may_touch: tuple[str, ...]
    """All that an answer may change, as `scope` names it."""
    expects: tuple[str, ...]
    """The response types that are right."""
    baseline: str
    """What changes are measured from: the workflow, or for a damaged one, what its author meant."""
    run: Run | None

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


def task(
    workflow: str,
    *messages: str,
    may_touch: tuple[str, ...] = (),
    expects: tuple[str, ...] = (PROPOSAL,),
    meant: str | None = None,
    run: Run | None = None,
) -> Callable[[Check], Task]:
    """Make a task of its check. `longer_wait` in tasks/edit.py is named edit/longer-wait."""

    def define(check: Check) -> Task:
        name = f"{check.__module__.rpartition('.')[2]}/{check.__name__}".replace("_", "-")
        return Task(name, workflow, messages, check, may_touch, expects, meant or workflow, run)

    return define
